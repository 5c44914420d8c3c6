// Arithmetic that is undefined for some integers: division, powers and shifts. The operands are
// checked first, so the loops meet only values that have a result.
#include <tgmath.h>

#include "kernels/math/scalar_division.h"
#include "ops/elementwise/operation.h"

// What the second operand's integers must be.
typedef enum Requirement { QUOTIENT_FITS, NOT_ZERO, NOT_NEGATIVE, WITHIN_WIDTH } Requirement;

// The `variant` is a requirement, with this flag on a division that rounds down.
enum { FLOORS = 4 };

static Requirement requirement_of(const OpCall *call) { return call->op->variant & ~FLOORS; }

enum { CHECK_BATCH = 2048, LARGE_OPERAND = 1 << 16, POLL_INTERVAL = 1 << 20 };

// Narrower integers are computed as int32, and uint32 as int64.
#define FOR_WIDE(name, unsigned_loop)                                                              \
    [DTYPE_INT32] = name##_int32, [DTYPE_INT64] = name##_int64, [DTYPE_UINT64] = unsigned_loop

// The processor traps on the lowest integer modulo -1.
static inline int64_t truncated_remainder(int64_t a, int64_t b) { return b == -1 ? 0 : a % b; }

static inline int64_t floored_remainder(int64_t a, int64_t b) {
    int64_t rest = truncated_remainder(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// While the quotient is this small, every step is exact in double, and far quicker than fmod.
static inline double float_remainder(double a, double b) {
    double quotient = a / b;
    return fabs(quotient) < 0x1p28 && isfinite(b) ? copysign(a - (int32_t)quotient * b, a)
                                                  : fmod(a, b);
}

static inline uint64_t wrapping_power(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base) {
        result *= exponent & 1 ? base : 1;
    }
    return result;
}

// Doubles have a vector division, and it is exact here: a quotient of int32 that is not whole lies
// further from a whole number than their rounding.
BINARY(divide_int32, int32_t, (double)a / b)
BINARY(floor_divide_int32, int32_t, floor((double)a / b))
BINARY(mod_int32, int32_t, a - trunc((double)a / b) * b)
BINARY(floor_mod_int32, int32_t, a - floor((double)a / b) * b)
PLAIN_BINARY(any_power, uint32_t, wrapping_power(a, b))
BINARY(low_power, uint32_t, (b & 1 ? a : 1) * (b & 2 ? a * a : 1) * (b & 4 ? a * a * (a * a) : 1))

static void power_int32(void *out, const void *const *in, size_t count, const ElementKernel *self) {
    uint32_t bits = 0;
    for (size_t i = 0; i < count; i++) {
        bits |= ((const uint32_t *)in[1])[i];
    }
    (bits < 8 ? low_power : any_power)(out, in, count, self);
}

PLAIN_BINARY(divide_int64, int64_t, a / b)
PLAIN_BINARY(floor_divide_int64, int64_t, a / b - (a % b != 0 && (a < 0) != (b < 0)))
PLAIN_BINARY(mod_int64, int64_t, truncated_remainder(a, b))
PLAIN_BINARY(floor_mod_int64, int64_t, floored_remainder(a, b))
PLAIN_BINARY(power_int64, uint64_t, wrapping_power(a, b))
PLAIN_BINARY(divide_uint64, uint64_t, a / b)
PLAIN_BINARY(mod_uint64, uint64_t, a % b)
UNSIGNED_LOOPS(BINARY, left_shift, 1U * a << b)
UNSIGNED_LOOPS(BINARY, right_shift, a >> b)
SIGNED_LOOPS(BINARY, right_shift, a >> b)

FLOAT_LOOPS(BINARY, divide, a / b)
FLOAT_LOOPS(BINARY, trunc_divide, trunc(a / b))
FLOAT_LOOPS(BINARY, floor_divide, floor(a / b))
PLAIN_BINARY(mod_float32, float, float_remainder(a, b))
PLAIN_BINARY(mod_float64, double, fmod(a, b))
FLOAT_LOOPS(BINARY, trunc_mod, a - trunc(a / b) * b)
FLOAT_LOOPS(BINARY, floor_mod, a - floor(a / b) * b)
FLOAT_LOOPS(PLAIN_BINARY, power, b == 2 ? a * a : pow(a, b))

COMPARISON(overflows_int32, int32_t, (a == (Element)kernel.ints[0]) & (b == -1))
COMPARISON(overflows_int64, int64_t, (a == kernel.ints[0]) & (b == -1))
UNSIGNED_LOOPS(TEST, within, (Element)(a - (Element)kernel.ints[0]) < (Element)kernel.ints[1])

// A run of integers, in the wrapping order of the unsigned type of their width.
typedef struct Range {
    uint64_t first;
    uint64_t length;
} Range;

static int bit_width(DType dtype) { return (int)dtype_size(dtype) * 8; }

// The values of the second operand that fail, or with -1 as a divisor may do so.
static Range suspect_values(Requirement requirement, DType dtype) {
    bool is_signed = dtype_in(dtype, SIGNED_INTEGERS);
    uint64_t width = (uint64_t)bit_width(dtype);
    uint64_t half = 1ULL << (width - 1);
    switch (requirement) {
    case NOT_NEGATIVE:
        return (Range){half, is_signed ? half : 0};
    case WITHIN_WIDTH:
        return (Range){width, 0 - width};
    default:
        return requirement == QUOTIENT_FITS && is_signed ? (Range){UINT64_MAX, 2} : (Range){0, 1};
    }
}

// The index of the first element in `range` among [begin, end), or `end`.
static int64_t find_within(const Tensor *tensor, Range range, int64_t begin, int64_t end) {
    static ElementLoop *const LOOPS[DTYPE_COUNT] = {FOR_BITS(within), [DTYPE_BOOL] = within_uint8};
    const ElementKernel bounds = {.ints = {(int64_t)range.first, (int64_t)range.length}};
    for (; begin < end; begin += CHECK_BATCH) {
        _Alignas(CACHE_LINE) char flags[CHECK_BATCH];
        size_t count = (size_t)min_int(CHECK_BATCH, end - begin);
        const void *elements = (const char *)tensor->data + begin * dtype_size(tensor->dtype);
        LOOPS[tensor->dtype](flags, &elements, count, &bounds);
        const char *found = memchr(flags, true, count);
        if (found) {
            return begin + (found - flags);
        }
    }
    return end;
}

// Gives the tensor's count if no element is in `range`.
static bool find_first(const OpCall *call, const Tensor *tensor, Range range, int64_t *out_index) {
    for (int64_t begin = 0;; begin += POLL_INTERVAL) {
        int64_t end = min_int(begin + POLL_INTERVAL, tensor->count);
        *out_index = find_within(tensor, range, begin, end);
        if (*out_index < end || end == tensor->count) {
            return true;
        }
        if (!context_poll(call->context)) {
            return false;
        }
    }
}

// "element [1] of the divisor", or for a scalar "the divisor".
static Label element_label(const Tensor *tensor, int64_t index, const char *role) {
    Label label = {""};
    if (tensor->rank > 0) {
        label_append(&label, "element %s of ", position_label(tensor, index).text);
    }
    label_append(&label, "the %s", role);
    return label;
}

static bool check_quotients_fit(OpCall *call) {
    static const Operation OVERFLOWS = {
        .loops = {[DTYPE_INT32] = overflows_int32, [DTYPE_INT64] = overflows_int64},
        .is_predicate = true};
    DType dtype = call->in[0].dtype;
    ElementKernel kernel = {.ints = {INT64_MIN >> (64 - bit_width(dtype))}};
    operation_choose(&OVERFLOWS, dtype, 2, false, &kernel);
    Shape shape = tensor_shape(&call->out[0]);
    Tensor flags;
    int64_t index;
    if (!op_temporary(call, DTYPE_BOOL, &shape, &flags) ||
        !run_kernel_on(call, &kernel, call->in, call->in_count, &flags) ||
        !find_first(call, &flags, (Range){1, 1}, &index)) {
        return false;
    }
    return index == flags.count ||
           fail(call->context, call->blame,
                "integer overflow in division: %s is %" PRId64 " / -1, which does not fit %s",
                element_label(&flags, index, "quotient").text, kernel.ints[0], dtype_name(dtype));
}

static bool check_divisors(OpCall *call) {
    const Tensor *divisor = &call->in[1];
    int64_t index;
    if (!find_first(call, divisor, suspect_values(NOT_ZERO, divisor->dtype), &index)) {
        return false;
    }
    if (index == divisor->count) {
        return check_quotients_fit(call);
    }
    return fail(call->context, call->blame, "integer %s by zero: %s is 0",
                requirement_of(call) == NOT_ZERO ? "modulo" : "division",
                element_label(divisor, index, "divisor").text);
}

static bool check_operands(OpCall *call) {
    const Tensor *operand = &call->in[1];
    int64_t index;
    if (!find_first(call, operand, suspect_values(requirement_of(call), operand->dtype), &index)) {
        return false;
    }
    if (index == operand->count) {
        return true;
    }
    double value = element_as_real(operand->data, operand->dtype, index);
    switch (requirement_of(call)) {
    case NOT_NEGATIVE:
        return fail(call->context, call->blame,
                    "integer power with a negative exponent: %s is %.0f",
                    element_label(operand, index, "exponent").text, value);
    case WITHIN_WIDTH:
        return op_fail(call, "expected a count from 0 to %d, but %s is %s%.0f",
                       bit_width(operand->dtype) - 1, element_label(operand, index, "count").text,
                       value < 0 ? "negative: " : "", value);
    default:
        return check_divisors(call);
    }
}

static void choose_loop(const OpCall *call, ElementKernel *out_kernel) {
    const Requirement requirement = requirement_of(call);
    const DType dtype = call->in[0].dtype;
    if (call->tuned && requirement <= NOT_ZERO && dtype_in(dtype, INTEGERS) &&
        call->in[1].count == 1 && call->in[0].count != 1) {
        *out_kernel = (ElementKernel){scalar_division()->loop, .dtypes = {dtype, dtype}};
        out_kernel->ints[DIVISION_FLOORS] = call->op->variant & FLOORS;
        out_kernel->ints[DIVISION_GIVES_REMAINDER] = requirement == NOT_ZERO;
    } else {
        choose_operation(call, out_kernel);
    }
}

typedef struct CheckedRun {
    ElementRun run;
    const Tensor *operand;
    Range suspects;
    atomic_bool met_suspect;
} CheckedRun;

static void check_and_run(void *data, int64_t begin, int64_t end, int worker) {
    CheckedRun *job = data;
    for (int64_t stop; begin < end && !job->met_suspect; begin = stop) {
        stop = min_int(begin + CHECK_BATCH, end);
        if (find_within(job->operand, job->suspects, begin, stop) < stop) {
            job->met_suspect = true;
        } else {
            element_run_range(&job->run, begin, stop, worker);
        }
    }
}

// Reads a large second operand from memory only once. It gives up at a suspect value, so the result
// must not take an operand's place.
static bool run_while_checking(OpCall *call, const ElementKernel *kernel, bool *out_is_done) {
    const Tensor *out = &call->out[0];
    const ElementStep step = {*kernel, out->dtype, 2, {0, 1}};
    const ElementProgram program = {2, 1, &step};
    CheckedRun job = {.operand = &call->in[1],
                      .suspects = suspect_values(requirement_of(call), out->dtype)};
    bool ok = element_run_prepare(call->context, &program, call->in, out, &job.run) &&
              parallel_for(call->context, out->count, job.run.cost, check_and_run, &job);
    *out_is_done = !job.met_suspect;
    return ok;
}

static bool kernel_checked(OpCall *call) {
    const Tensor *in = call->in;
    const Tensor *out = &call->out[0];
    ElementKernel kernel;
    choose_loop(call, &kernel);
    bool is_done = false;
    if (dtype_in(out->dtype, FLOATS)) {
        return op_run_elementwise(call, &kernel);
    }
    if (in[1].count == out->count && out->count >= LARGE_OPERAND && out->data != in[0].data &&
        out->data != in[1].data && !run_while_checking(call, &kernel, &is_done)) {
        return false;
    }
    return is_done || (check_operands(call) && op_run_elementwise(call, &kernel));
}

// Integers cannot fail either when the second operand is a harmless constant, as in `x / 2`.
static bool choose_checked(const OpCall *call, ElementKernel *out_kernel) {
    const Tensor *operand = &call->in[1];
    choose_loop(call, out_kernel);
    if (dtype_in(operand->dtype, FLOATS)) {
        return true;
    }
    Range suspects = suspect_values(requirement_of(call), operand->dtype);
    return operand->data && operand->count <= POLL_INTERVAL &&
           find_within(operand, suspects, 0, operand->count) == operand->count;
}

#define CHECKED(requirement, ...)                                                                  \
    .shape = shape_elementwise, .kernel = kernel_checked, .fusion = FUSION_ELEMENTWISE,            \
    .choose = choose_checked, .variant = requirement, OPERATION(__VA_ARGS__)

const Op checked_ops[] = {
    {"divide", "Divides the first tensor by the second; integers round toward zero.",
     TWO_OPERANDS(NUMBERS),
     CHECKED(QUOTIENT_FITS, VECTOR_DIVIDE, {FOR_WIDE(divide, divide_uint64), FOR_FLOATS(divide)},
             1),
     .id = OP_DIVIDE},
    {"trunc_divide", "Divides, and rounds toward zero.", TWO_OPERANDS(NUMBERS),
     CHECKED(QUOTIENT_FITS, VECTOR_NONE,
             {FOR_WIDE(divide, divide_uint64), FOR_FLOATS(trunc_divide)}, 2)},
    {"floor_divide", "Divides, and rounds down.", TWO_OPERANDS(NUMBERS),
     CHECKED(QUOTIENT_FITS | FLOORS, VECTOR_NONE,
             {FOR_WIDE(floor_divide, divide_uint64), FOR_FLOATS(floor_divide)}, 2),
     .id = OP_FLOOR_DIVIDE},
    {"mod", "The exact remainder, with the sign of the dividend.", TWO_OPERANDS(NUMBERS),
     CHECKED(NOT_ZERO, VECTOR_NONE, {FOR_WIDE(mod, mod_uint64), FOR_FLOATS(mod)}, 30)},
    {"trunc_mod", "What trunc_divide leaves over, with the sign of the dividend.",
     TWO_OPERANDS(NUMBERS),
     CHECKED(NOT_ZERO, VECTOR_NONE, {FOR_WIDE(mod, mod_uint64), FOR_FLOATS(trunc_mod)}, 2)},
    {"floor_mod", "What floor_divide leaves over, with the sign of the divisor.",
     TWO_OPERANDS(NUMBERS),
     CHECKED(NOT_ZERO | FLOORS, VECTOR_NONE,
             {FOR_WIDE(floor_mod, mod_uint64), FOR_FLOATS(floor_mod)}, 2)},
    {"power", "Raises the first tensor to the power of the second.", TWO_OPERANDS(NUMBERS),
     CHECKED(NOT_NEGATIVE, VECTOR_POWER, {FOR_WIDE(power, power_int64), FOR_FLOATS(power)}, 60),
     .id = OP_POWER},
    {"left_shift", "Shifts bits up, by a count below the dtype's width.", TWO_OPERANDS(INTEGERS),
     CHECKED(WITHIN_WIDTH, VECTOR_NONE, {FOR_BITS(left_shift)}, 1)},
    {"right_shift", "Shifts bits down, by a count below the dtype's width, and keeps the sign.",
     TWO_OPERANDS(INTEGERS),
     CHECKED(WITHIN_WIDTH, VECTOR_NONE, {FOR_SIGNED(right_shift), FOR_UNSIGNED(right_shift)}, 1)},
    {0},
};
