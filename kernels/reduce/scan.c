// A long float sum would lose each small term to the rounding of its large total. So it goes by
// blocks: each result is the one before its block, plus a partial sum within the block. What
// rounding drops from a block's last result starts the next partial sum, as in Kahan's summation.
#include "kernels/reduce/scan.h"

#include <math.h>

#include "kernels/copy/strided.h"
#include "kernels/math/operation.h"
#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

// A short sum has too little error to repay the blocks.
enum { BLOCK_ROWS = 32, LONGEST_PLAIN_SUM = 256 };

// Narrow slabs are scanned a line at a time, and wide ones a row of a strip at a time.
enum { WIDEST_NARROW_ROW = 7, STRIP_WIDTH = 2048 };

// The axis is scanned in segments, so that a stop is noticed between them. The lines of a narrow
// slab take turns, so its segment must also stay in the cache.
enum { SEGMENT_ELEMENTS = 1 << 20, NARROW_SEGMENT_ELEMENTS = 4096 };

typedef struct Scan Scan;

// Scans the current segment of some narrow slabs.
typedef void SlabScan(const Scan *scan, int64_t begin, int64_t end);

// Continues `width` columns for some rows. The row before `out` holds their results so far.
typedef void StripScan(const Scan *scan, void *out, const void *in, void *partials, int64_t rows,
                       int64_t width);

struct Scan {
    ElementKernel combine;
    SlabScan *scan_slabs;
    StripScan *scan_strip;
    AxisSplit split;
    int64_t strips;
    int64_t size; // of an element
    bool is_exclusive;
    uint64_t identity;
    const char *in;
    char *out;
    char *partials;    // of a sum by blocks, one for each line; otherwise NULL
    int64_t first_row; // of the segment
    int64_t end_row;
};

// `continuation` takes a line on from `running`, over the elements from `i` to `stop`.
#define SLAB_SCAN(name, Number, continuation)                                                      \
    static void name(const Scan *shared, int64_t begin, int64_t end) {                             \
        typedef Number Element;                                                                    \
        const Scan scan = *shared;                                                                 \
        const int64_t inner = scan.split.inner;                                                    \
        const int64_t lag = scan.is_exclusive ? inner : 0;                                         \
        const int64_t stop = scan.end_row * inner;                                                 \
        Element identity;                                                                          \
        memcpy(&identity, &scan.identity, sizeof identity);                                        \
        for (int64_t slab = begin; slab < end; slab++) {                                           \
            const Element *in = (const Element *)scan.in + slab * scan.split.length * inner;       \
            Element *out = (Element *)scan.out + slab * scan.split.length * inner;                 \
            for (int64_t column = 0; column < inner; column++) {                                   \
                int64_t i = max_int(scan.first_row - 1, 0) * inner + column;                       \
                Element running = out[i] = scan.first_row ? out[i] : lag ? identity : in[i];       \
                i += inner;                                                                        \
                continuation                                                                       \
            }                                                                                      \
        }                                                                                          \
    }

#define IN_TURN(operator)                                                                          \
    _Pragma("GCC unroll 2") for (; i < stop; i += inner) {                                         \
        out[i] = running = running operator in[i - lag];                                           \
    }

// Exactly what rounding dropped from `a + b`, by Knuth's TwoSum, so that sums of positive terms
// never fall. A zero is negative, since adding that changes nothing, not even the sign of a zero.
#define ROUNDING_ERROR(name, Element, unused)                                                      \
    static inline Element name(Element a, Element b) {                                             \
        const Element sum = a + b;                                                                 \
        const Element from_b = sum - a;                                                            \
        return isfinite(sum) ? -((sum - from_b - a) + (from_b - b)) : (Element)-0.0;               \
    }
FLOAT_LOOPS(ROUNDING_ERROR, rounding_error, )
#define rounding_error(a, b)                                                                       \
    _Generic(a, float : rounding_error_float32, double : rounding_error_float64)(a, b)

// A block's own sum starts from nothing, so that the processor can overlap neighbouring blocks.
#define BY_BLOCKS                                                                                  \
    Element *kept = (Element *)scan.partials + slab * inner + column;                              \
    Element error = *kept;                                                                         \
    while (i < stop) {                                                                             \
        const Element base = running;                                                              \
        const int64_t block_end = min_int(i + BLOCK_ROWS * inner, stop);                           \
        Element own = (Element)-0.0;                                                               \
        _Pragma("GCC unroll 2") for (; i < block_end; i += inner) {                                \
            own += in[i - lag];                                                                    \
            out[i] = running = base + (error + own);                                               \
        }                                                                                          \
        error = rounding_error(base, error + own);                                                 \
    }                                                                                              \
    *kept = error;

#define SLAB_SCANS(name, operator)                                                                 \
    SLAB_SCAN(name##_uint32, uint32_t, IN_TURN(operator))                                          \
    SLAB_SCAN(name##_uint64, uint64_t, IN_TURN(operator))                                          \
    FLOAT_LOOPS(SLAB_SCAN, name, IN_TURN(operator))                                                \
    static SlabScan *const name[DTYPE_COUNT] = {                                                   \
        FOR_FLOATS(name), [DTYPE_INT32] = name##_uint32, [DTYPE_INT64] = name##_uint64};
SLAB_SCANS(slab_sums, +)
SLAB_SCANS(slab_products, *)
FLOAT_LOOPS(SLAB_SCAN, slabs_by_blocks, BY_BLOCKS)

static void strip_in_turn(const Scan *scan, void *out, const void *in, void *partials, int64_t rows,
                          int64_t width) {
    (void)partials;
    const int64_t pitch = scan->split.inner * scan->size;
    for (int64_t at = 0; at < rows * pitch; at += pitch) {
        char *row = (char *)out + at;
        scan->combine.loop(row, (const void *[]){row - pitch, (const char *)in + at}, (size_t)width,
                           &scan->combine);
    }
}

#define STRIP_BY_BLOCKS(name, Element, unused)                                                     \
    WIDE_LOOP(name##_block, WIDEST_VECTOR / sizeof(Element),                                       \
              (Element * out, const Element *in, Element *partials, int64_t rows, int64_t pitch),  \
              (out, in, partials, rows, pitch)) {                                                  \
        const Element *base = out - pitch;                                                         \
        for (int64_t at = 0; begin < end && at < rows * pitch; at += pitch) {                      \
            _Pragma("omp simd") for (int64_t i = begin; i < end; i++) {                            \
                partials[i] += in[at + i];                                                         \
                out[at + i] = base[i] + partials[i];                                               \
            }                                                                                      \
        }                                                                                          \
        _Pragma("omp simd") for (int64_t i = begin; i < end; i++) {                                \
            partials[i] = rounding_error(base[i], partials[i]);                                    \
        }                                                                                          \
    }                                                                                              \
    static void name(const Scan *scan, void *out, const void *in, void *partials, int64_t rows,    \
                     int64_t width) {                                                              \
        const int64_t pitch = scan->split.inner;                                                   \
        for (int64_t row = 0; row < rows; row += BLOCK_ROWS) {                                     \
            name##_block((Element *)out + row * pitch, (const Element *)in + row * pitch,          \
                         partials, min_int(BLOCK_ROWS, rows - row), pitch, width);                 \
        }                                                                                          \
    }
FLOAT_LOOPS(STRIP_BY_BLOCKS, strip_by_blocks, )

static void scan_one_strip(const Scan *scan, int64_t slab, int64_t column) {
    const int64_t size = scan->size;
    const int64_t inner = scan->split.inner;
    const int64_t width = min_int(STRIP_WIDTH, inner - column);
    const int64_t start = (slab * scan->split.length * inner + column) * size;
    char *out = scan->out + start;
    const char *in = scan->in + start;
    if (scan->first_row == 0) {
        memcpy(out, in, (size_t)(width * size));
        for (int64_t i = 0; scan->is_exclusive && i < width; i++) {
            copy_run(out + i * size, (const char *)&scan->identity, size);
        }
    }
    const int64_t row = max_int(scan->first_row, 1);
    if (row < scan->end_row) {
        scan->scan_strip(scan, out + row * inner * size,
                         in + (row - scan->is_exclusive) * inner * size,
                         scan->partials ? scan->partials + (slab * inner + column) * size : NULL,
                         scan->end_row - row, width);
    }
}

static void scan_segment(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Scan *scan = data;
    if (scan->split.inner <= WIDEST_NARROW_ROW) {
        scan->scan_slabs(scan, begin, end);
        return;
    }
    for (int64_t item = begin; item < end; item++) {
        scan_one_strip(scan, item / scan->strips, item % scan->strips * STRIP_WIDTH);
    }
}

static bool sum_by_blocks(Context *context, DType dtype, Scan *scan) {
    bool is_single = dtype == DTYPE_FLOAT32;
    scan->scan_slabs = is_single ? slabs_by_blocks_float32 : slabs_by_blocks_float64;
    scan->scan_strip = is_single ? strip_by_blocks_float32 : strip_by_blocks_float64;
    Tensor partials;
    uint64_t zero;
    element_set_real(&zero, dtype, 0, -0.0);
    if (!scratch_tensor(context, dtype, &(Shape){2, {scan->split.outer, scan->split.inner}},
                        &partials)) {
        return false;
    }
    scan->partials = partials.data;
    return fill_tensor(context, &partials, &zero);
}

bool scan_into(Context *context, Reduction reduction, const Tensor *tensor, int axis,
               bool is_exclusive, void *out) {
    const bool sums = reduction == REDUCE_SUM;
    const AxisSplit split = split_at_axis(tensor, axis);
    Scan scan = {.combine = {reduction_combiner(reduction, tensor->dtype)},
                 .scan_slabs = (sums ? slab_sums : slab_products)[tensor->dtype],
                 .scan_strip = strip_in_turn,
                 .split = split,
                 .strips = ceil_divide(split.inner, STRIP_WIDTH),
                 .size = (int64_t)dtype_size(tensor->dtype),
                 .is_exclusive = is_exclusive,
                 .in = tensor->data,
                 .out = out};
    element_set_int(&scan.identity, tensor->dtype, 0, !sums);
    if (sums && dtype_in(tensor->dtype, FLOATS) && split.length > LONGEST_PLAIN_SUM &&
        !sum_by_blocks(context, tensor->dtype, &scan)) {
        return false;
    }
    int64_t width = min_int(split.inner, STRIP_WIDTH);
    int64_t segment =
        width > 1 && width <= WIDEST_NARROW_ROW ? NARROW_SEGMENT_ELEMENTS : SEGMENT_ELEMENTS;
    for (; scan.first_row < split.length; scan.first_row = scan.end_row) {
        int64_t rows = min_int(split.length - scan.first_row, segment / width);
        scan.end_row = scan.first_row + rows;
        if (!parallel_for(context, split.outer * scan.strips, 20 + 2 * (double)(rows * width),
                          scan_segment, &scan) ||
            !context_poll(context)) {
            return false;
        }
    }
    return true;
}
