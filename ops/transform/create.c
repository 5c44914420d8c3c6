// Operators that make a tensor from scalars or from a shape.
#include <math.h>

#include "ops/transform/results.h"
#include "ops/transform/views.h"
#include "vm/core/processor.h"
#include "vm/op/arguments.h"

// The variant of a filling operator is its value.
static bool constant_kernel(OpCall *call) {
    return fill_result(call, element_from_real(call, call->op->variant));
}

static bool constant_shape(OpCall *call) {
    Shape shape;
    return read_shape(call, "shape", 0, &shape) &&
           op_yield(call, attr_dtype(call, "dtype", DTYPE_FLOAT32), &shape);
}

static bool full_shape(OpCall *call) {
    Shape shape;
    return expect_scalar(call, 0) && read_shape(call, "shape", 1, &shape) &&
           op_yield(call, attr_dtype(call, "dtype", call->in[0].dtype), &shape);
}

static bool full_kernel(OpCall *call) { return fill_result(call, element_from_operand(call, 0)); }

static bool full_like_shape(OpCall *call) {
    return expect_scalar(call, 1) && shape_like_first(call);
}

static bool full_like_kernel(OpCall *call) {
    return fill_result(call, element_from_operand(call, 1));
}

enum { START, STOP, STEP };

static int64_t count_real_steps(const Tensor *in) {
    double start = element_as_real(in[START].data, in->dtype, 0);
    double stop = element_as_real(in[STOP].data, in->dtype, 0);
    double count = ceil((stop - start) / element_as_real(in[STEP].data, in->dtype, 0));
    if (count <= 0) {
        return 0;
    }
    return count < 0x1p63 ? (int64_t)count : DIM_TOO_LARGE;
}

// In unsigned arithmetic, where the distance between any two integers of one dtype fits.
static int64_t count_integer_steps(const Tensor *in) {
    uint64_t sign = dtype_in(in->dtype, SIGNED_INTEGERS) ? UINT64_C(1) << 63 : 0;
    uint64_t start = (uint64_t)element_as_int(in[START].data, in->dtype, 0) ^ sign;
    uint64_t stop = (uint64_t)element_as_int(in[STOP].data, in->dtype, 0) ^ sign;
    uint64_t step = (uint64_t)element_as_int(in[STEP].data, in->dtype, 0);
    bool descends = step & sign;
    if (descends ? start <= stop : start >= stop) {
        return 0;
    }
    uint64_t count = descends ? (start - stop - 1) / -step + 1 : (stop - start - 1) / step + 1;
    return count < INT64_MAX ? (int64_t)count : DIM_TOO_LARGE;
}

// Counting from 0 to a named dimension gives that dimension.
static bool count_unknown_steps(OpCall *call, int64_t *out_count) {
    int64_t values[] = {DIM_ANY, DIM_ANY, DIM_ANY};
    for (int i = START; i <= STEP && dtype_in(call->in[0].dtype, INTEGERS); i++) {
        if (!read_integer(call, "", i, &values[i])) {
            return false;
        }
    }
    bool is_dimension = values[START] == 0 && dim_is_named(values[STOP]) && values[STEP] == 1;
    *out_count = is_dimension ? values[STOP] : DIM_ANY;
    return true;
}

static bool check_range_value(const OpCall *call, int index) {
    double value = element_as_real(call->in[index].data, call->in[index].dtype, 0);
    return (isfinite(value) && (index != STEP || value != 0)) ||
           op_fail(call, "expected %s to be finite%s, but found %g", call->op->operands[index].name,
                   index == STEP ? " and not zero" : "", value);
}

static bool arange_shape(OpCall *call) {
    const Tensor *in = call->in;
    bool is_known = true;
    for (int i = START; i <= STEP; i++) {
        if (!expect_scalar(call, i) || (in[i].data && !check_range_value(call, i))) {
            return false;
        }
        is_known &= op_has_values(call, i);
    }
    Shape shape = {.rank = 1};
    if (is_known) {
        shape.dims[0] =
            dtype_in(in->dtype, FLOATS) ? count_real_steps(in) : count_integer_steps(in);
    } else if (!count_unknown_steps(call, &shape.dims[0])) {
        return false;
    }
    return op_yield(call, attr_dtype(call, "dtype", in->dtype), &shape);
}

enum { RANGE_CHUNK = 512 };

typedef struct Progression {
    DType dtype; // in which it is computed
    Element start;
    Element step;
    const Tensor *out;
} Progression;

#define TERMS(Number, position)                                                                    \
    do {                                                                                           \
        Number start;                                                                              \
        Number step;                                                                               \
        memcpy(&start, &range->start, sizeof start);                                               \
        memcpy(&step, &range->step, sizeof step);                                                  \
        _Pragma("omp simd") for (int32_t i = (int32_t)begin; i < (int32_t)end; i++) {              \
            ((Number *)terms)[i] = start + step * (Number)(position);                              \
        }                                                                                          \
    } while (false)

WIDE_LOOP(write_terms, WIDEST_VECTOR / sizeof(float),
          (void *terms, const Progression *range, int64_t first), (terms, range, first)) {
    if (range->dtype == DTYPE_FLOAT32) {
        TERMS(float, (double)first + i);
    } else if (range->dtype == DTYPE_FLOAT64) {
        TERMS(double, (double)first + i);
    } else if (range->dtype == DTYPE_INT32) {
        TERMS(uint32_t, (uint32_t)first + (uint32_t)i);
    } else {
        TERMS(uint64_t, first + i);
    }
}

static void arange_range(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Progression *range = data;
    const Tensor *out = range->out;
    _Alignas(WIDEST_VECTOR) char terms[RANGE_CHUNK * sizeof(double)];
    for (; begin < end; begin += RANGE_CHUNK) {
        int64_t count = min_int(RANGE_CHUNK, end - begin);
        char *to = (char *)out->data + begin * element_size(out);
        write_terms(out->dtype == range->dtype ? to : terms, range, begin, count);
        if (out->dtype != range->dtype) {
            dtype_convert(to, out->dtype, terms, range->dtype, (size_t)count);
        }
    }
}

// Floats below 64 bits round as float32 at each step, as in TVM. Integers are exact.
static DType progression_dtype(DType operands) {
    if (dtype_size(operands) == sizeof(int64_t)) {
        return operands;
    }
    return dtype_in(operands, FLOATS) ? DTYPE_FLOAT32
           : operands == DTYPE_UINT32 ? DTYPE_INT64
                                      : DTYPE_INT32;
}

static bool arange_kernel(OpCall *call) {
    const Tensor *in = call->in;
    Progression range = {progression_dtype(in->dtype), .out = &call->out[0]};
    dtype_convert(&range.start, range.dtype, in[START].data, in->dtype, 1);
    dtype_convert(&range.step, range.dtype, in[STEP].data, in->dtype, 1);
    return parallel_for(call->context, call->out[0].count, 0.5, arange_range, &range);
}

// Yields a tensor of sizes, unless its integer dtype would wrap one.
static bool yield_sizes(OpCall *call, const int64_t *sizes, int count, const Shape *shape) {
    DType dtype = attr_dtype(call, "dtype", DTYPE_INT32);
    int bits = 8 * (int)dtype_size(dtype) - dtype_in(dtype, SIGNED_INTEGERS);
    for (int i = 0; dtype_in(dtype, INTEGERS) && bits < 63 && i < count; i++) {
        if (sizes[i] >= INT64_C(1) << bits) {
            return op_fail(call, "expected sizes that fit the dtype %s, but found %" PRId64,
                           dtype_name(dtype), sizes[i]);
        }
    }
    return op_yield(call, dtype, shape);
}

static bool write_sizes(OpCall *call, const int64_t *sizes) {
    Tensor *out = &call->out[0];
    dtype_convert(out->data, out->dtype, sizes, DTYPE_INT64, (size_t)out->count);
    return true;
}

static bool shape_of_shape(OpCall *call) {
    const Tensor *data = &call->in[0];
    return yield_sizes(call, data->dims, data->rank, &(Shape){1, {data->rank}});
}

static bool shape_of_kernel(OpCall *call) { return write_sizes(call, call->in[0].dims); }

static bool size_shape(OpCall *call) {
    return yield_sizes(call, &call->in[0].count, 1, &(Shape){0});
}

static bool size_kernel(OpCall *call) { return write_sizes(call, &call->in[0].count); }

static const AttrSpec FILL_ATTRS[] = {
    REQUIRED_ATTR("shape", ATTR_INTS, ATTR_WIDE),
    OPTIONAL_ATTR("dtype", ATTR_DTYPE, 0),
    {0},
};
static const AttrSpec DYNAMIC_FILL_ATTRS[] = {
    UNUSED_ATTR("shape"),
    OPTIONAL_ATTR("dtype", ATTR_DTYPE, 0),
    {0},
};
static const AttrSpec SIZE_ATTRS[] = {OPTIONAL_ATTR("dtype", ATTR_DTYPE, 0), {0}};
static const OperandSpec SHAPE_OPERAND[] = {{"shape", INTEGERS}, {0}};
static const OperandSpec MODEL_OPERAND[] = {{"data", ANY_DTYPE, OPERAND_SHAPE_ONLY}, {0}};

const Op create_ops[] = {
    {
        .name = "zeros",
        .summary = "A tensor of zeros, of float32 unless dtype is given.",
        .attrs = FILL_ATTRS,
        .shape = constant_shape,
        .kernel = constant_kernel,
    },
    {
        .name = "ones",
        .id = OP_ONES,
        .summary = "A tensor of ones, of float32 unless dtype is given.",
        .attrs = FILL_ATTRS,
        .shape = constant_shape,
        .kernel = constant_kernel,
        .variant = 1,
    },
    {
        .name = "full",
        .summary = "A tensor that repeats one value, cast to dtype if that is given.",
        .operands = OPERANDS({"fill_value", ANY_DTYPE}),
        .attrs = FILL_ATTRS,
        .shape = full_shape,
        .kernel = full_kernel,
    },
    {
        .name = "dyn.zeros",
        .summary = "Like zeros, with the shape as an operand.",
        .operands = SHAPE_OPERAND,
        .attrs = DYNAMIC_FILL_ATTRS,
        .shape = constant_shape,
        .kernel = constant_kernel,
    },
    {
        .name = "dyn.ones",
        .summary = "Like ones, with the shape as an operand.",
        .operands = SHAPE_OPERAND,
        .attrs = DYNAMIC_FILL_ATTRS,
        .shape = constant_shape,
        .kernel = constant_kernel,
        .variant = 1,
    },
    {
        .name = "dyn.full",
        .summary = "Like full, with the shape as an operand.",
        .operands = OPERANDS({"fill_value", ANY_DTYPE}, {"shape", INTEGERS}),
        .attrs = DYNAMIC_FILL_ATTRS,
        .shape = full_shape,
        .kernel = full_kernel,
    },
    {
        .name = "zeros_like",
        .summary = "Zeros of the operand's shape and dtype.",
        .operands = MODEL_OPERAND,
        .shape = shape_like_first,
        .kernel = constant_kernel,
    },
    {
        .name = "ones_like",
        .id = OP_ONES_LIKE,
        .summary = "Ones of the operand's shape and dtype.",
        .operands = MODEL_OPERAND,
        .shape = shape_like_first,
        .kernel = constant_kernel,
        .variant = 1,
    },
    {
        .name = "full_like",
        .summary = "One value, repeated in the first operand's shape and dtype.",
        .operands = OPERANDS({"data", ANY_DTYPE, OPERAND_SHAPE_ONLY}, {"fill_value", ANY_DTYPE}),
        .shape = full_like_shape,
        .kernel = full_like_kernel,
    },
    {
        .name = "arange",
        .summary = "The numbers from start up to, but not including, stop, a step apart.",
        .operands = OPERANDS({"start", NUMBERS}, {"stop", NUMBERS, OPERAND_LIKE_FIRST},
                             {"step", NUMBERS, OPERAND_LIKE_FIRST}),
        .attrs = ATTRS(UNUSED_ATTR("start"), UNUSED_ATTR("stop"), UNUSED_ATTR("step"),
                       OPTIONAL_ATTR("dtype", ATTR_DTYPE, 0)),
        .shape = arange_shape,
        .kernel = arange_kernel,
    },
    {
        .name = "shape_of",
        .id = OP_SHAPE_OF,
        .summary = "The operand's dimensions, as int32 unless dtype is given.",
        .operands = MODEL_OPERAND,
        .attrs = SIZE_ATTRS,
        .shape = shape_of_shape,
        .kernel = shape_of_kernel,
        .takes_stride = takes_any_stride,
        .viewed_operands = 1,
    },
    {
        .name = "ndarray_size",
        .id = OP_NDARRAY_SIZE,
        .summary = "The number of the operand's elements, as int32 unless dtype is given.",
        .operands = MODEL_OPERAND,
        .attrs = SIZE_ATTRS,
        .shape = size_shape,
        .kernel = size_kernel,
        .viewed_operands = 1,
    },
    {0},
};
