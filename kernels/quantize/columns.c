#include "kernels/quantize/columns.h"

#include <math.h>

#include "vm/value/scratch.h"

// A magnified column's extremes stay within so many typical deviations.
enum { FARTHEST_DEVIATIONS = 16 };

static const double SMALLEST_SPREAD = 0x1p-20;

typedef struct Moments {
    double sum;
    double squares;
    float low;
    float high;
} Moments;

static inline void add_weight(Moments *moments, float weight) {
    moments->sum += weight;
    moments->squares += (double)weight * weight;
    moments->low = weight < moments->low ? weight : moments->low;
    moments->high = weight > moments->high ? weight : moments->high;
}

static bool add_weights(Context *context, const BlockEncoding *encoding, Moments *columns) {
    bool is_transposed = encoding->is_transposed;
    int64_t width = is_transposed ? encoding->rows : encoding->length;
    int64_t pitch = width * (int64_t)dtype_size(encoding->dtype);
    float *line = scratch_buffer(context, width, sizeof *line);
    bool done = line;
    for (int64_t i = 0; done && i < (is_transposed ? encoding->length : encoding->rows); i++) {
        dtype_convert(line, DTYPE_FLOAT32, (const char *)encoding->weights + i * pitch,
                      encoding->dtype, (size_t)width);
        for (int64_t k = 0; k < width; k++) {
            add_weight(&columns[is_transposed ? i : k], line[k]);
        }
        done = context_poll(context);
    }
    return done;
}

static double deviation_of(const Moments *moments, double count) {
    double mean = moments->sum / count;
    return sqrt(fmax(moments->squares / count - mean * mean, 0));
}

static bool choose_centres(const BlockEncoding *encoding, const Moments *columns) {
    double count = (double)encoding->rows;
    double typical = 0;
    for (int64_t k = 0; k < encoding->length; k++) {
        typical += deviation_of(&columns[k], count) / (double)encoding->length;
    }
    bool any_is_constant = false;
    for (int64_t k = 0; k < encoding->length; k++) {
        const Moments *column = &columns[k];
        double mean = column->sum / count;
        double deviation = deviation_of(column, count);
        double peak = fmax(column->high - mean, mean - column->low);
        double spread = fmax(deviation, peak / FARTHEST_DEVIATIONS) / typical;
        bool is_constant = 2 * deviation < fabs(mean) && fabs(mean) + peak <= LARGEST_WEIGHT;
        encoding->centres[k] = is_constant ? (float)mean : 0;
        encoding->spreads[k] = is_constant ? (float)fmin(fmax(spread, SMALLEST_SPREAD), 1) : 1;
        any_is_constant |= is_constant;
    }
    return any_is_constant;
}

bool measure_columns(Context *context, const BlockEncoding *encoding, bool *out_any_is_constant) {
    Arena mark = context->scratch;
    Moments *columns = scratch_buffer(context, encoding->length, sizeof *columns);
    for (int64_t k = 0; columns && k < encoding->length; k++) {
        columns[k] = (Moments){.low = INFINITY, .high = -INFINITY};
    }
    bool done = columns && add_weights(context, encoding, columns);
    *out_any_is_constant = done && choose_centres(encoding, columns);
    arena_rewind(&context->scratch, mark);
    return done;
}
