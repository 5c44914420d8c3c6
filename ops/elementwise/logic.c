// Comparisons, logical and bitwise operators, and selection.
#include <tgmath.h>

#include "ops/elementwise/operation.h"

enum { CONDITION_BATCH = 512 };

UNSIGNED_LOOPS(COMPARISON, equal, a == b)
FLOAT_LOOPS(COMPARISON, equal, a == b)
UNSIGNED_LOOPS(COMPARISON, not_equal, a != b)
FLOAT_LOOPS(COMPARISON, not_equal, a != b)
ALL_LOOPS(COMPARISON, less, a < b)
ALL_LOOPS(COMPARISON, less_equal, a <= b)

// Defines `mirrored_NAME`, which is the same loop with its operands exchanged.
#define MIRROR(name, Element, unused)                                                              \
    static void mirrored_##name(void *out, const void *const *in, size_t count,                    \
                                const ElementKernel *self) {                                       \
        name(out, (const void *[]){in[1], in[0]}, count, self);                                    \
    }
ALL_LOOPS(MIRROR, less, )
ALL_LOOPS(MIRROR, less_equal, )

FLOAT_LOOPS(TEST, isnan, a != a)
FLOAT_LOOPS(TEST, isinf, fabs(a) == INFINITY)
FLOAT_LOOPS(TEST, isfinite, a - a == 0)
TEST(isnan_float16, uint16_t, (a & 0x7fff) > 0x7c00)
TEST(isinf_float16, uint16_t, (a & 0x7fff) == 0x7c00)
TEST(isfinite_float16, uint16_t, (a & 0x7fff) < 0x7c00)
TEST(never_int64, int64_t, false)
TEST(always_int64, int64_t, true)

UNSIGNED_LOOPS(BINARY, both, (a & b))
UNSIGNED_LOOPS(BINARY, either, a | b)
UNSIGNED_LOOPS(BINARY, differing, a ^ b)
UNSIGNED_LOOPS(UNARY, inverted, ~a)
UNARY(inverted_bool, uint8_t, a ^ 1)

UNSIGNED_LOOPS(SELECTION, where, )

static void where_nonzero(void *out, const void *const *in, size_t count,
                          const ElementKernel *self) {
    for (size_t done = 0; done < count; done += CONDITION_BATCH) {
        size_t batch = (size_t)min_int(CONDITION_BATCH, (int64_t)(count - done));
        size_t offset = done * dtype_size(self->dtypes[1]);
        uint8_t condition[CONDITION_BATCH];
        dtype_convert(condition, DTYPE_BOOL,
                      (const char *)in[0] + done * dtype_size(self->dtypes[0]), self->dtypes[0],
                      batch);
        const void *operands[] = {condition, (const char *)in[1] + offset,
                                  (const char *)in[2] + offset};
        self->inner((char *)out + offset, operands, batch, self);
    }
}

static bool shape_where(OpCall *call) {
    if (call->in[1].dtype != call->in[2].dtype) {
        return op_fail(call, "expected x and y to have one dtype, but found %s and %s",
                       dtype_name(call->in[1].dtype), dtype_name(call->in[2].dtype));
    }
    return shape_elementwise(call);
}

static bool choose_where(const OpCall *call, ElementKernel *out_kernel) {
    *out_kernel = (ElementKernel){0};
    operation_choose(call->op->detail, call->in[1].dtype, call->in_count, call->tuned, out_kernel);
    if (call->in[0].dtype != DTYPE_BOOL) {
        out_kernel->inner = out_kernel->loop;
        out_kernel->loop = where_nonzero;
        out_kernel->dtypes[0] = call->in[0].dtype;
        out_kernel->cost = 2;
    }
    return true;
}

#define PREDICATE(...) ELEMENTWISE(__VA_ARGS__, .is_predicate = true)
#define FOR_BITS_AND_BOOL(name) FOR_BITS(name), [DTYPE_BOOL] = name##_uint8
#define CLASSIFICATION(name, of_integers)                                                          \
    ONE_OPERAND(ANY_DTYPE),                                                                        \
        PREDICATE(                                                                                 \
            VECTOR_NONE,                                                                           \
            {FOR_FLOATS(name), [DTYPE_FLOAT16] = name##_float16, [DTYPE_INT64] = of_integers})

const Op logic_ops[] = {
    {"equal", "Whether elements are equal; NaN equals nothing.", TWO_OPERANDS(ANY_DTYPE),
     PREDICATE(VECTOR_NONE, {FOR_BITS_AND_BOOL(equal), FOR_FLOATS(equal)}), .id = OP_EQUAL},
    {"not_equal", "Whether elements differ; NaN differs from everything.", TWO_OPERANDS(ANY_DTYPE),
     PREDICATE(VECTOR_NONE, {FOR_BITS_AND_BOOL(not_equal), FOR_FLOATS(not_equal)})},
    {"less", "Whether lhs < rhs.", TWO_OPERANDS(ANY_DTYPE), PREDICATE(VECTOR_NONE, {FOR_ALL(less)}),
     .id = OP_LESS},
    {"less_equal", "Whether lhs <= rhs.", TWO_OPERANDS(ANY_DTYPE),
     PREDICATE(VECTOR_NONE, {FOR_ALL(less_equal)})},
    {"greater", "Whether lhs > rhs.", TWO_OPERANDS(ANY_DTYPE),
     PREDICATE(VECTOR_NONE, {FOR_ALL(mirrored_less)})},
    {"greater_equal", "Whether lhs >= rhs.", TWO_OPERANDS(ANY_DTYPE),
     PREDICATE(VECTOR_NONE, {FOR_ALL(mirrored_less_equal)})},
    {"isnan", "Whether each element is NaN.", CLASSIFICATION(isnan, never_int64), .id = OP_ISNAN},
    {"isinf", "Whether each element is infinite.", CLASSIFICATION(isinf, never_int64)},
    {"isfinite", "Whether each element is neither infinite nor NaN.",
     CLASSIFICATION(isfinite, always_int64), .id = OP_ISFINITE},
    {"logical_and", "Whether both elements are true.", TWO_OPERANDS(BOOLS),
     ELEMENTWISE(VECTOR_NONE, {[DTYPE_BOOL] = both_uint8})},
    {"logical_or", "Whether either element is true.", TWO_OPERANDS(BOOLS),
     ELEMENTWISE(VECTOR_NONE, {[DTYPE_BOOL] = either_uint8})},
    {"logical_xor", "Whether exactly one of two elements is true.", TWO_OPERANDS(BOOLS),
     ELEMENTWISE(VECTOR_NONE, {[DTYPE_BOOL] = differing_uint8})},
    {"logical_not", "Whether each element is false.", ONE_OPERAND(BOOLS),
     ELEMENTWISE(VECTOR_NONE, {[DTYPE_BOOL] = inverted_bool}), .id = OP_LOGICAL_NOT},
    {"bitwise_and", "The bits that are set in both elements.", TWO_OPERANDS(BOOLS | INTEGERS),
     ELEMENTWISE(VECTOR_NONE, {FOR_BITS_AND_BOOL(both)})},
    {"bitwise_or", "The bits that are set in either element.", TWO_OPERANDS(BOOLS | INTEGERS),
     ELEMENTWISE(VECTOR_NONE, {FOR_BITS_AND_BOOL(either)})},
    {"bitwise_xor", "The bits in which two elements differ.", TWO_OPERANDS(BOOLS | INTEGERS),
     ELEMENTWISE(VECTOR_NONE, {FOR_BITS_AND_BOOL(differing)})},
    {"bitwise_not", "Inverts every bit.", ONE_OPERAND(BOOLS | INTEGERS),
     ELEMENTWISE(VECTOR_NONE, {FOR_BITS(inverted), [DTYPE_BOOL] = inverted_bool})},
    {"where", "Takes x where the condition is not zero, and y elsewhere.",
     OPERANDS({"condition", ANY_DTYPE}, {"x", ANY_DTYPE}, {"y", ANY_DTYPE}),
     ELEMENTWISE_WITH(shape_where, choose_where),
     OPERATION(
         VECTOR_NONE,
         {FOR_BITS_AND_BOOL(where), [DTYPE_FLOAT16] = where_uint16, [DTYPE_BFLOAT16] = where_uint16,
          [DTYPE_FLOAT32] = where_uint32, [DTYPE_FLOAT64] = where_uint64}),
     .id = OP_WHERE},
    {0},
};
