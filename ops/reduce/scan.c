// Running sums and products.
#include "kernels/copy/strided.h"
#include "kernels/reduce/reduce.h"
#include "ops/elementwise/operation.h"
#include "vm/op/arguments.h"

// Long split are scanned a stretch at a time, so that a stop is noticed between stretches.
enum { STRETCH_ELEMENTS = 1 << 20, STRIP_WIDTH = 2048, WIDEST_NARROW_ROW = 7 };

// The split of a narrow slab take turns, so its stretch should stay in the cache.
enum { NARROW_STRETCH = 4096 };

typedef struct Scan Scan;

// Scans the stretch of each lane in some narrow slabs.
typedef void LaneScan(const Scan *scan, int64_t begin, int64_t end);

struct Scan {
    ElementKernel combine;
    LaneScan *scan_lanes;
    AxisSplit split;
    int64_t strips;
    int64_t size;
    bool is_exclusive;
    Element identity;
    const char *in;
    char *out;
    int64_t first_row; // of the stretch
    int64_t end_row;
};

#define LANE_SCAN(name, Number, operator)                                                          \
    static void name(const Scan *shared, int64_t begin, int64_t end) {                             \
        const Scan scan = *shared;                                                                 \
        const int64_t inner = scan.split.inner;                                                    \
        const int64_t lag = scan.is_exclusive ? inner : 0;                                         \
        Number identity;                                                                           \
        memcpy(&identity, &scan.identity, sizeof identity);                                        \
        for (int64_t slab = begin; slab < end; slab++) {                                           \
            const Number *in = (const Number *)scan.in + slab * scan.split.length * inner;         \
            Number *out = (Number *)scan.out + slab * scan.split.length * inner;                   \
            for (int64_t column = 0; column < inner; column++) {                                   \
                int64_t i = max_int(scan.first_row - 1, 0) * inner + column;                       \
                Number running = out[i] = scan.first_row ? out[i] : lag ? identity : in[i];        \
                _Pragma("GCC unroll 2") for (i += inner; i < scan.end_row * inner; i += inner) {   \
                    out[i] = running = running operator in[i - lag];                               \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
    }
#define LANE_SCANS(name, operator)                                                                 \
    LANE_SCAN(name##_uint32, uint32_t, operator)                                                   \
    LANE_SCAN(name##_uint64, uint64_t, operator)                                                   \
    FLOAT_LOOPS(LANE_SCAN, name, operator)                                                         \
    static LaneScan *const name[DTYPE_COUNT] = {                                                   \
        FOR_FLOATS(name), [DTYPE_INT32] = name##_uint32, [DTYPE_INT64] = name##_uint64};
LANE_SCANS(running_sums, +)
LANE_SCANS(running_products, *)

static void scan_strip(const Scan *scan, char *out, const char *in, int64_t width) {
    int64_t size = scan->size;
    int64_t row_size = scan->split.inner * size;
    int64_t row = scan->first_row;
    if (row == 0) {
        memcpy(out, in, (size_t)(width * size));
        for (int64_t i = 0; scan->is_exclusive && i < width; i++) {
            copy_run(out + i * size, (const char *)&scan->identity, size);
        }
        row++;
    }
    int64_t rows = scan->end_row - row;
    out += row * row_size;
    in += (row - scan->is_exclusive) * row_size;
    for (int64_t at = 0; at < rows * row_size; at += row_size) {
        scan->combine.loop(out + at, (const void *[]){out + at - row_size, in + at}, (size_t)width,
                           &scan->combine);
    }
}

static void scan_strips(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Scan *scan = data;
    const AxisSplit split = scan->split;
    if (split.inner <= WIDEST_NARROW_ROW) {
        scan->scan_lanes(scan, begin, end);
        return;
    }
    for (int64_t item = begin; item < end; item++) {
        int64_t column = item % scan->strips * STRIP_WIDTH;
        int64_t offset = (item / scan->strips * split.length * split.inner + column) * scan->size;
        scan_strip(scan, scan->out + offset, scan->in + offset,
                   min_int(STRIP_WIDTH, split.inner - column));
    }
}

static bool shape_scan(OpCall *call) {
    DType dtype = attr_dtype(call, "dtype", call->in[0].dtype);
    Tensor data;
    int axis;
    if (dtype == DTYPE_BOOL) {
        return op_fail(call, "expected an integer or float dtype for the result, but found bool");
    }
    return read_axis_or_flatten(call, &data, &axis) && op_yield_like(call, dtype, &data);
}

static bool scan_into(const OpCall *call, const Tensor *in, int axis, const Tensor *out) {
    bool sums = call->op->variant == REDUCE_SUM;
    Scan scan = {.combine = {reduction_combiner(call->op->variant, in->dtype)},
                 .scan_lanes = (sums ? running_sums : running_products)[in->dtype],
                 .split = split_at_axis(in, axis),
                 .size = (int64_t)dtype_size(in->dtype),
                 .is_exclusive = attr_bool(call, "exclusive"),
                 .in = in->data,
                 .out = out->data};
    element_set_int(&scan.identity, in->dtype, 0, !sums);
    scan.strips = ceil_divide(scan.split.inner, STRIP_WIDTH);
    int64_t width = min_int(scan.split.inner, STRIP_WIDTH);
    int64_t stretch = width > 1 && width <= WIDEST_NARROW_ROW ? NARROW_STRETCH : STRETCH_ELEMENTS;
    for (; scan.first_row < scan.split.length; scan.first_row = scan.end_row) {
        int64_t rows = min_int(scan.split.length - scan.first_row, stretch / width);
        scan.end_row = scan.first_row + rows;
        if (!parallel_for(call->context, scan.split.outer * scan.strips,
                          20 + 2 * (double)(rows * width), scan_strips, &scan) ||
            !context_poll(call->context)) {
            return false;
        }
    }
    return true;
}

// The low bits of a wrapping sum or product do not depend on the width that it is found in.
static DType running_dtype(DType dtype) {
    bool is_wide = dtype_size(dtype) == sizeof(int64_t);
    if (dtype_in(dtype, FLOATS)) {
        return is_wide ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
    }
    return is_wide ? DTYPE_INT64 : DTYPE_INT32;
}

static bool kernel_scan(OpCall *call) {
    const Tensor *result = &call->out[0];
    DType running = running_dtype(result->dtype);
    Tensor in;
    Tensor out;
    int axis;
    return read_axis_or_flatten(call, &in, &axis) && op_convert(call, &in, result->dtype, &in) &&
           op_convert(call, &in, running, &in) && op_stage(call, result, running, &out) &&
           scan_into(call, &in, axis, &out) && op_convert_into(call, &out, result);
}

#define SCAN(reduction)                                                                            \
    ONE_OPERAND(ANY_DTYPE),                                                                        \
        ATTRS(OPTIONAL_ATTR("axis", ATTR_INT, 0), OPTIONAL_ATTR("dtype", ATTR_DTYPE, 0),           \
              BOOL_ATTR("exclusive", false)),                                                      \
        shape_scan, kernel_scan, .variant = reduction

const Op scan_ops[] = {
    {"cumsum", "Running sums along an axis, or over the flattened tensor.", SCAN(REDUCE_SUM)},
    {"cumprod", "Running products along an axis, or over the flattened tensor.",
     SCAN(REDUCE_PRODUCT)},
    {0},
};
