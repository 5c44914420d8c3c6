// The operators on tensors of strings. Any other moves strings by moving their positions.
#include "ops/tabular/strings.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_NUMBER = 20, POLL_INTERVAL = 1 << 10 };

Shape outline_of(const Tensor *strings) {
    Tensor outline = strings_outline(strings);
    return tensor_shape(&outline);
}

bool yield_strings(OpCall *call, Shape outline, int64_t width) {
    shape_push(&outline, width);
    return op_yield(call, DTYPE_UTF8, &outline);
}

void set_string(const Tensor *strings, int64_t index, String head, String tail) {
    char *to = (char *)strings->data + index * strings_width(strings);
    memcpy(to, head.bytes, head.size);
    memcpy(to + head.size, tail.bytes, tail.size);
    memset(to + head.size + tail.size, 0, (size_t)strings_width(strings) - head.size - tail.size);
}

bool for_each_string(OpCall *call, int64_t count, StringVisitor *visit, void *state) {
    bool done = true;
    for (int64_t i = 0; done && i < count; i++) {
        done = visit(call, i, state) && ((i + 1) % POLL_INTERVAL || context_poll(call->context));
    }
    return done;
}

static bool from_bytes_shape(OpCall *call) { return op_yield_like(call, DTYPE_UTF8, &call->in[0]); }

static bool from_bytes_kernel(OpCall *call) {
    Tensor bytes = call->out[0];
    bytes.dtype = DTYPE_UINT8;
    return op_convert_into(call, &call->in[0], &bytes);
}

static bool positions_shape(OpCall *call) {
    Shape shape = outline_of(&call->in[0]);
    return op_yield(call, DTYPE_INT64, &shape);
}

static bool positions_kernel(OpCall *call) {
    int64_t first = attr_int(call, "first");
    int64_t step = attr_int(call, "step");
    for (int64_t i = 0; i < call->out[0].count; i++) {
        ((uint64_t *)call->out[0].data)[i] = (uint64_t)first + (uint64_t)i * (uint64_t)step;
    }
    return true;
}

static bool take_shape(OpCall *call) {
    int64_t width = strings_width(&call->in[0]);
    for (int i = 1; i < call->in_count - 1; i++) {
        int64_t other = strings_width(&call->in[i]);
        width = dim_is_known(width) && dim_is_known(other) ? max_int(width, other) : DIM_ANY;
    }
    return yield_strings(call, tensor_shape(&call->in[call->in_count - 1]), width);
}

static bool take_string(OpCall *call, int64_t index, void *state) {
    (void)state;
    int sources = call->in_count - 1;
    int64_t position = ((const int64_t *)call->in[sources].data)[index];
    const Tensor *source = position < 0 ? NULL : &call->in[position % sources];
    if (!source || position / sources >= source->count / strings_width(source)) {
        return op_fail(call, "has no string at position %" PRId64, position);
    }
    set_string(&call->out[0], index, string_at(source, position / sources), EMPTY_STRING);
    return true;
}

static bool take_kernel(OpCall *call) {
    return for_each_string(call, call->in[call->in_count - 1].count, take_string, NULL);
}

enum { EQUAL, CONCATENATE };

static bool pairs_shape(OpCall *call) {
    const Tensor *in = call->in;
    Shape shape = outline_of(&in[0]);
    return op_broadcast(call, &shape, in[1].dims, in[1].rank - 1) &&
           (call->op->variant == EQUAL
                ? op_yield(call, DTYPE_BOOL, &shape)
                : yield_strings(call, shape,
                                dim_add(strings_width(&in[0]), strings_width(&in[1]))));
}

// The operand's string that is broadcast to this element of the result.
static String broadcast_string(const OpCall *call, int operand, int64_t index) {
    const Tensor *strings = &call->in[operand];
    const int64_t *out_dim =
        call->out[0].dims + call->out[0].rank - (call->op->variant == CONCATENATE);
    int64_t offset = 0;
    int64_t stride = 1;
    for (int axis = strings->rank - 1; axis-- > 0; stride *= strings->dims[axis]) {
        offset += strings->dims[axis] > 1 ? index % out_dim[-1] * stride : 0;
        index /= *--out_dim;
    }
    return string_at(strings, offset);
}

static bool combine_pair(OpCall *call, int64_t index, void *state) {
    (void)state;
    String a = broadcast_string(call, 0, index);
    String b = broadcast_string(call, 1, index);
    if (call->op->variant == EQUAL) {
        ((bool *)call->out[0].data)[index] = string_compare(a, b) == 0;
    } else {
        set_string(&call->out[0], index, a, b);
    }
    return true;
}

static bool pairs_kernel(OpCall *call) {
    const Tensor *out = &call->out[0];
    return for_each_string(call,
                           call->op->variant == EQUAL ? out->count : strings_outline(out).count,
                           combine_pair, NULL);
}

static bool format_shape(OpCall *call) {
    return yield_strings(call, tensor_shape(&call->in[0]), LONGEST_NUMBER);
}

// Eight digits, and these words, are ONNX Runtime's.
static bool format_number(OpCall *call, int64_t index, void *state) {
    (void)state;
    const Tensor *numbers = &call->in[0];
    char text[LONGEST_NUMBER + 1];
    double real = element_as_real(numbers->data, numbers->dtype, index);
    int64_t integer = element_as_int(numbers->data, numbers->dtype, index);
    int size =
        numbers->dtype == DTYPE_UINT64 ? snprintf(text, sizeof text, "%" PRIu64, (uint64_t)integer)
        : !dtype_in(numbers->dtype, FLOATS) ? snprintf(text, sizeof text, "%" PRId64, integer)
        : isfinite(real)                    ? snprintf(text, sizeof text, "%.8g", real)
                                            : snprintf(text, sizeof text, "%s",
                                    isnan(real) ? "NaN"
                                                       : real > 0  ? "INF"
                                                                   : "-INF");
    set_string(&call->out[0], index, (String){text, (size_t)size}, EMPTY_STRING);
    return true;
}

static bool format_kernel(OpCall *call) {
    return for_each_string(call, call->in[0].count, format_number, NULL);
}

static bool parse_shape(OpCall *call) {
    Shape shape = outline_of(&call->in[0]);
    return op_yield(call, attr_dtype(call, "dtype", DTYPE_FLOAT32), &shape);
}

static bool is_whole(const char *text, size_t size, const char *end) {
    return end != text && end + strspn(end, " \t\r\n") == text + size;
}

// Integers keep all their digits. Anything else is read as float64, and then cast.
static bool parse_number(OpCall *call, int64_t index, void *state) {
    (void)state;
    const Tensor *out = &call->out[0];
    String string = string_at(&call->in[0], index);
    Arena mark = call->context->scratch;
    const char *text = arena_string(&call->context->scratch, string.bytes, string.size);
    if (!text) {
        return false;
    }
    char *end;
    errno = 0;
    int64_t integer =
        out->dtype == DTYPE_UINT64 ? (int64_t)strtoull(text, &end, 10) : strtoll(text, &end, 10);
    bool is_number = !errno && is_whole(text, string.size, end) && !dtype_in(out->dtype, FLOATS);
    if (is_number) {
        element_set_int(out->data, out->dtype, index, integer);
    } else {
        element_set_real(out->data, out->dtype, index, strtod(text, &end));
        is_number = is_whole(text, string.size, end) ||
                    op_fail(call, "expected element %s to be a number, but found \"%.40s\"",
                            position_label(out, index).text, text);
    }
    arena_rewind(&call->context->scratch, mark);
    return is_number;
}

static bool parse_kernel(OpCall *call) {
    return for_each_string(call, call->out[0].count, parse_number, NULL);
}

const Op strings_ops[] = {
    {"strings.concatenate", "Each string of `lhs`, followed by that of `rhs`. They broadcast.",
     OPERANDS({"lhs", STRINGS}, {"rhs", STRINGS}), NULL, pairs_shape, pairs_kernel,
     .traits = OP_IS_INTERNAL, .variant = CONCATENATE},
    {"strings.equal", "Whether the strings are equal. They broadcast.",
     OPERANDS({"lhs", STRINGS}, {"rhs", STRINGS}), NULL, pairs_shape, pairs_kernel,
     .traits = OP_IS_INTERNAL, .variant = EQUAL},
    {"strings.format", "Each number as a string, with up to eight digits of a float.",
     OPERANDS({"data", ANY_DTYPE}), NULL, format_shape, format_kernel, .traits = OP_IS_INTERNAL},
    {"strings.from_bytes",
     "The strings whose UTF-8 bytes, padded with zeros, lie along the last axis.",
     OPERANDS({"data", 1 << DTYPE_UINT8}), NULL, from_bytes_shape, from_bytes_kernel,
     .traits = OP_IS_INTERNAL},
    {"strings.parse", "The number that each string spells.", OPERANDS({"data", STRINGS}),
     ATTRS(DTYPE_ATTR("dtype", DTYPE_FLOAT32)), parse_shape, parse_kernel,
     .traits = OP_IS_INTERNAL},
    {"strings.positions",
     "Numbers the strings in row-major order, from `first` in steps of `step`.",
     OPERANDS({"data", STRINGS, OPERAND_SHAPE_ONLY}),
     ATTRS(INT_ATTR("first", 0, 0), INT_ATTR("step", 0, 1)), positions_shape, positions_kernel,
     .traits = OP_IS_INTERNAL},
    {"strings.take",
     "The string at each position. Of n tensors, position p is string p / n of tensor p % n.",
     OPERANDS({"data", STRINGS, OPERAND_TUPLE}, {"positions", 1 << DTYPE_INT64}), NULL, take_shape,
     take_kernel, .traits = OP_IS_INTERNAL},
    {0},
};
