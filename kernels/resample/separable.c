#include "kernels/resample/separable.h"

#include "kernels/copy/strided.h"
#include "vm/core/thread_pool.h"
#include "vm/value/broadcast.h"

// Rows are cut into tiles of about this many elements, so that the lines in use stay in the cache.
enum { TILE_ELEMENTS = 4096, STAGING_BYTES = TILE_ELEMENTS * sizeof(float) };

#define SPECIALISED static inline __attribute__((always_inline))

// A worker's tiles of source rows that are already filtered along their columns.
typedef struct LineCache {
    float *lines;
    const float **origins; // the source row that each line holds
    const float **chosen;  // the line for each tap of the row being made
} LineCache;

// Filters up to two neighbouring axes of a tensor that is seen as (planes, rows, columns, depth).
typedef struct Pass {
    const AxisFilter *rows; // NULL where the axis passes through
    const AxisFilter *columns;
    const float *row_weights; // the filters', rounded
    const float *column_weights;
    int64_t in_rows, out_rows;
    int64_t in_columns, out_columns;
    int64_t depth;
    int64_t tile_columns;
    int64_t tiles;
    size_t pixel_bytes;
    bool doubles_columns;
    const char *in;
    char *out;
    LineCache *caches;
    size_t out_pixel_bytes; // from one pixel to the next
    // Each worker has a tile's row here, if rows cannot be made where they belong, or read back.
    char *staging;
    const ElementRun *post_ops;
} Pass;

// Some columns of some rows of one plane.
typedef struct Strip {
    int64_t first_row, end_row;
    int64_t first_column, columns;
    const char *in;      // the plane
    int64_t first_pixel; // of the result: the first column of its row 0
    int worker;
    char *staging; // or NULL
} Strip;

SPECIALISED void gather_sized(char *restrict out, const char *restrict row, const int64_t *sources,
                              int64_t count, size_t size) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        memcpy(out + i * size, row + sources[i] * size, size);
    }
}

static void double_words(char *restrict out, const char *restrict row, int64_t count) {
    enum { WORD = sizeof(uint32_t) };
    for (int64_t i = 0; i < count / 2; i++) {
        memcpy(out + 2 * i * WORD, row + i * WORD, WORD);
        memcpy(out + (2 * i + 1) * WORD, row + i * WORD, WORD);
    }
}

static int64_t pixel_at(const Pass *pass, const Strip *strip, int64_t row) {
    return strip->first_pixel + row * pass->out_columns;
}

// Where to make a row.
static void *open_row(const Pass *pass, const Strip *strip, int64_t row) {
    return strip->staging ? strip->staging
                          : pass->out + pixel_at(pass, strip, row) * pass->out_pixel_bytes;
}

// Completes a row of the result, which was made at `made`.
static void close_row(const Pass *pass, const Strip *strip, int64_t row, const char *made) {
    int64_t pixel = pixel_at(pass, strip, row);
    char *out = pass->out + pixel * pass->out_pixel_bytes;
    if (pass->out_pixel_bytes != pass->pixel_bytes) {
        for (int64_t i = 0; i < strip->columns; i++) {
            memcpy(out + i * pass->out_pixel_bytes, made + i * pass->pixel_bytes,
                   pass->pixel_bytes);
        }
    } else if (made != out) {
        memcpy(out, made, strip->columns * pass->pixel_bytes);
    }
    if (pass->post_ops) {
        element_run_range((void *)pass->post_ops, pixel * pass->depth,
                          (pixel + strip->columns) * pass->depth, strip->worker);
    }
}

static void move_columns(const Pass *pass, const Strip *strip, const char *row, char *out) {
    size_t size = pass->pixel_bytes;
    if (!pass->columns) {
        memcpy(out, row + strip->first_column * size, strip->columns * size);
        return;
    }
    const int64_t *sources = pass->columns->sources + strip->first_column;
    if (pass->doubles_columns) {
        double_words(out, row + sources[0] * size, strip->columns);
    } else {
        SPECIALISE_BY_SIZE(size, gather_sized, out, row, sources, strip->columns);
    }
}

static void move_strip(const Pass *pass, const Strip *strip) {
    size_t in_stride = pass->in_columns * pass->pixel_bytes;
    int64_t previous = -1;
    char *made = NULL;
    for (int64_t row = strip->first_row; row < strip->end_row; row++) {
        int64_t source = pass->rows ? pass->rows->sources[row] : row;
        if (!made || source != previous) {
            made = open_row(pass, strip, row);
            move_columns(pass, strip, strip->in + source * in_stride, made);
        }
        close_row(pass, strip, row, made);
        previous = source;
    }
}

SPECIALISED void blend_pixels(float *restrict out, const float *restrict row, const Pass *pass,
                              const Strip *strip, int64_t taps, int64_t depth) {
    const int64_t *sources = pass->columns->sources + strip->first_column * taps;
    const float *weights = pass->column_weights + strip->first_column * taps;
    for (int64_t i = 0; i < strip->columns; i++, sources += taps, weights += taps, out += depth) {
        for (int64_t d = 0; d < depth; d++) {
            float sum = row[sources[0] * depth + d] * weights[0];
            for (int64_t k = 1; k < taps; k++) {
                sum += row[sources[k] * depth + d] * weights[k];
            }
            out[d] = sum;
        }
    }
}

SPECIALISED void blend_pixels_by_taps(float *out, const float *row, const Pass *pass,
                                      const Strip *strip, int64_t depth) {
    if (pass->columns->taps == 2) {
        blend_pixels(out, row, pass, strip, 2, depth);
    } else if (pass->columns->taps == 4) {
        blend_pixels(out, row, pass, strip, 4, depth);
    } else {
        blend_pixels(out, row, pass, strip, pass->columns->taps, depth);
    }
}

WIDE_LOOP(blend_pairs, 8,
          (float *restrict out, const float *restrict row, const Pass *pass, const Strip *strip),
          (out, row, pass, strip)) {
    const int64_t *sources = pass->columns->sources + strip->first_column * 2;
    const float *weights = pass->column_weights + strip->first_column * 2;
    int64_t depth = pass->depth;
    for (int64_t i = 0; begin < end && i < strip->columns; i++) {
        const float *left = row + sources[2 * i] * depth;
        const float *right = row + sources[2 * i + 1] * depth;
        for (int64_t d = begin; d < end; d++) {
            out[i * depth + d] = left[d] * weights[2 * i] + right[d] * weights[2 * i + 1];
        }
    }
}

static void blend_columns(const Pass *pass, const Strip *strip, const float *row, float *out) {
    if (pass->depth == 1) {
        blend_pixels_by_taps(out, row, pass, strip, 1);
    } else if (pass->depth == 3) {
        blend_pixels_by_taps(out, row, pass, strip, 3);
    } else if (pass->columns->taps == 2) {
        blend_pairs(out, row, pass, strip, pass->depth);
    } else {
        blend_pixels(out, row, pass, strip, pass->columns->taps, pass->depth);
    }
}

WIDE_LOOP(blend_two_lines, 16,
          (float *restrict out, const float *const *lines, const float *weights),
          (out, lines, weights)) {
    for (int64_t i = begin; i < end; i++) {
        out[i] = lines[0][i] * weights[0] + lines[1][i] * weights[1];
    }
}

// There are at least two taps.
static void blend_lines(float *restrict out, const float *const *lines, const float *weights,
                        int64_t taps, int64_t count) {
    blend_two_lines(out, lines, weights, count);
    for (int64_t k = 2; k < taps; k++) {
        for (int64_t i = 0; i < count; i++) {
            out[i] += lines[k][i] * weights[k];
        }
    }
}

// A position's sources are neighbours, so they never compete for a line of the cache.
static const float *filtered_line(const Pass *pass, const Strip *strip, LineCache *cache,
                                  int64_t source) {
    const float *row = (const float *)strip->in + source * pass->in_columns * pass->depth;
    if (!pass->columns) {
        return row + strip->first_column;
    }
    int64_t taps = pass->rows->taps;
    int64_t slot = taps & (taps - 1) ? source % taps : source & (taps - 1);
    float *line = cache->lines + slot * pass->tile_columns * pass->depth;
    if (cache->origins[slot] != row) {
        blend_columns(pass, strip, row, line);
        cache->origins[slot] = row;
    }
    return line;
}

static void blend_strip(const Pass *pass, const Strip *strip) {
    if (!pass->rows) {
        for (int64_t row = strip->first_row; row < strip->end_row; row++) {
            const float *in = (const float *)strip->in + row * pass->in_columns * pass->depth;
            void *made = open_row(pass, strip, row);
            blend_columns(pass, strip, in, made);
            close_row(pass, strip, row, made);
        }
        return;
    }
    LineCache *cache = &pass->caches[strip->worker];
    int64_t taps = pass->rows->taps;
    memset(cache->origins, 0, taps * sizeof *cache->origins);
    for (int64_t row = strip->first_row; row < strip->end_row; row++) {
        for (int64_t k = 0; k < taps; k++) {
            cache->chosen[k] =
                filtered_line(pass, strip, cache, pass->rows->sources[row * taps + k]);
        }
        void *made = open_row(pass, strip, row);
        blend_lines(made, cache->chosen, pass->row_weights + row * taps, taps,
                    strip->columns * pass->depth);
        close_row(pass, strip, row, made);
    }
}

static bool is_weighted(const Pass *pass) {
    return (pass->rows ? pass->rows : pass->columns)->weights;
}

// An item is one row of one tile of one plane.
static void run_strips(void *data, int64_t begin, int64_t end, int worker) {
    const Pass *pass = data;
    while (begin < end) {
        int64_t plane = begin / pass->out_rows / pass->tiles;
        Strip strip = {.first_row = begin % pass->out_rows, .worker = worker};
        strip.end_row = min_int(pass->out_rows, strip.first_row + end - begin);
        strip.first_column = begin / pass->out_rows % pass->tiles * pass->tile_columns;
        strip.columns = min_int(pass->tile_columns, pass->out_columns - strip.first_column);
        strip.in = pass->in + plane * pass->in_rows * pass->in_columns * pass->pixel_bytes;
        strip.first_pixel = plane * pass->out_rows * pass->out_columns + strip.first_column;
        strip.staging = pass->staging ? pass->staging + worker * STAGING_BYTES : NULL;
        if (is_weighted(pass)) {
            blend_strip(pass, &strip);
        } else {
            move_strip(pass, &strip);
        }
        begin += strip.end_row - strip.first_row;
    }
}

static bool make_caches(Context *context, Pass *pass) {
    int64_t taps = pass->rows->taps;
    int64_t line = pass->columns ? pass->tile_columns * pass->depth : 0;
    pass->caches = scratch_buffer(context, context->thread_count, sizeof *pass->caches);
    for (int i = 0; pass->caches && i < context->thread_count; i++) {
        LineCache *cache = &pass->caches[i];
        if (!(cache->lines = scratch_buffer(context, taps, line * sizeof(float))) ||
            !(cache->origins = scratch_buffer(context, taps, 2 * sizeof(float *)))) {
            return false;
        }
        cache->chosen = cache->origins + taps;
    }
    return pass->caches;
}

static bool doubles_axis(const AxisFilter *filter) {
    bool doubles = filter->size % 2 == 0;
    for (int64_t i = 0; doubles && i < filter->size; i++) {
        doubles = filter->sources[i] == i / 2;
    }
    return doubles;
}

// Takes the last filter, and the one before it if its axis is next to that one's. Returns how many.
static int choose_filters(Pass *pass, const Tensor *in, const AxisFilter *filters, int count) {
    const AxisFilter *last = &filters[count - 1];
    int64_t inner = dims_product(in->dims + last->axis + 1, in->rank - last->axis - 1);
    if (inner > TILE_ELEMENTS) {
        *pass = (Pass){.rows = last, .in_columns = inner, .out_columns = inner, .depth = 1};
    } else {
        *pass = (Pass){.columns = last, .out_columns = last->size, .depth = inner};
        pass->in_columns = in->dims[last->axis];
        pass->rows = count > 1 && last[-1].axis == last->axis - 1 ? last - 1 : NULL;
    }
    pass->in_rows = pass->rows ? in->dims[pass->rows->axis] : dims_product(in->dims, last->axis);
    pass->out_rows = pass->rows ? pass->rows->size : pass->in_rows;
    return pass->rows && pass->columns ? 2 : 1;
}

static bool round_weights(Context *context, const AxisFilter *filter, const float **out_weights) {
    if (!filter || !filter->weights) {
        return true;
    }
    int64_t count = filter->size * filter->taps;
    Tensor precise = tensor_view(DTYPE_FLOAT64, 1, &count, (void *)filter->weights);
    Tensor rounded = {0};
    bool done = scratch_converted(context, &precise, DTYPE_FLOAT32, &rounded);
    *out_weights = rounded.data;
    return done;
}

static bool run_pass(Context *context, Pass *pass, const Tensor *in, const Tensor *out) {
    pass->in = in->data;
    pass->out = out->data;
    pass->pixel_bytes = pass->depth * dtype_size(in->dtype);
    pass->out_pixel_bytes = out->row_stride ? out->row_stride * sizeof(float) : pass->pixel_bytes;
    if ((out->row_stride || (pass->post_ops && !is_weighted(pass))) &&
        !(pass->staging = scratch_buffer(context, context->thread_count, STAGING_BYTES))) {
        return false;
    }
    pass->tile_columns = min_int(TILE_ELEMENTS / pass->depth, pass->out_columns);
    pass->tiles = ceil_divide(pass->out_columns, pass->tile_columns);
    // A tile of four-byte pixels has an even number of columns, as `double_words` needs.
    pass->doubles_columns = !is_weighted(pass) && pass->columns && pass->pixel_bytes == 4 &&
                            doubles_axis(pass->columns);
    int64_t taps = (pass->rows ? pass->rows->taps : 0) + (pass->columns ? pass->columns->taps : 0);
    int64_t items = out->count / (pass->out_columns * pass->depth) * pass->tiles;
    double cost = 20 + 0.4 * (double)(pass->tile_columns * pass->depth * taps);
    return round_weights(context, pass->rows, &pass->row_weights) &&
           round_weights(context, pass->columns, &pass->column_weights) &&
           (!is_weighted(pass) || !pass->rows || make_caches(context, pass)) &&
           parallel_for(context, items, cost, run_strips, pass);
}

// One filter on float64, for a tensor that is seen as (planes, length, depth).
typedef struct PrecisePass {
    const AxisFilter *filter;
    int64_t length, depth;
    const double *in;
    double *out;
} PrecisePass;

static void blend_precisely(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const PrecisePass *pass = data;
    const AxisFilter *filter = pass->filter;
    for (int64_t i = begin; i < end; i++) {
        int64_t line = i / pass->depth;
        int64_t first = line % filter->size * filter->taps;
        const double *lane =
            pass->in + line / filter->size * pass->length * pass->depth + i % pass->depth;
        double sum = 0;
        for (int64_t k = first; k < first + filter->taps; k++) {
            sum += lane[filter->sources[k] * pass->depth] * filter->weights[k];
        }
        pass->out[i] = sum;
    }
}

static bool run_precise_pass(Context *context, const AxisFilter *filter, const Tensor *in,
                             const Tensor *out) {
    int axis = filter->axis;
    PrecisePass pass = {filter, in->dims[axis],
                        dims_product(in->dims + axis + 1, in->rank - axis - 1), in->data,
                        out->data};
    return parallel_for(context, out->count, 40 + 2 * (double)filter->taps, blend_precisely, &pass);
}

// For a result that the last pass could not write itself.
static bool deliver(Context *context, const Tensor *made, const ElementRun *post_ops,
                    const Tensor *out) {
    View place = view_of(out);
    return (out->row_stride ? view_unpack(context, &place, made->data)
                            : tensor_convert(context, made, out)) &&
           (!post_ops ||
            parallel_for(context, out->count, post_ops->cost, element_run_range, (void *)post_ops));
}

bool separable_apply(Context *context, const Tensor *in, const AxisFilter *filters, int count,
                     DType working, const ElementRun *post_ops, const Tensor *out) {
    bool is_precise = count && filters->weights && working == DTYPE_FLOAT64;
    Tensor current;
    if (!scratch_converted(context, in, count && filters->weights ? working : in->dtype,
                           &current)) {
        return false;
    }
    Shape shape = tensor_shape(in);
    while (count > 0) {
        Pass pass = {0};
        for (int taken = is_precise ? 1 : choose_filters(&pass, &current, filters, count);
             taken > 0; taken--) {
            count--;
            shape.dims[filters[count].axis] = filters[count].size;
        }
        Tensor next = *out;
        bool is_result = count == 0 && current.dtype == out->dtype &&
                         (!out->row_stride || pass.depth == tensor_width(out));
        pass.post_ops = is_result ? post_ops : NULL;
        if (!(is_result || scratch_tensor(context, current.dtype, &shape, &next)) ||
            !(is_precise ? run_precise_pass(context, &filters[count], &current, &next)
                         : run_pass(context, &pass, &current, &next))) {
            return false;
        }
        current = next;
    }
    return current.data == out->data || deliver(context, &current, post_ops, out);
}
