#include "ops/index/scatter.h"
#include "ops/transform/results.h"

// Part of a scatter: `width` elements of each of `count` runs, which lie `pitch` apart in `from`.
typedef struct Piece {
    char *to;
    const char *from;
    const int64_t *offsets;
    int64_t count;
    int64_t width;
    int64_t pitch;
} Piece;

static inline __attribute__((always_inline)) void update_runs(Piece piece, int64_t scale,
                                                              int64_t size) {
    for (int64_t i = 0; i < piece.count; i++) {
        copy_run(piece.to + piece.offsets[i] * scale, piece.from + i * piece.pitch * scale, size);
    }
}

#define COMBINE(Type, expression)                                                                  \
    for (int64_t i = 0; i < piece.count; i++) {                                                    \
        Type *restrict to = (Type *)piece.to + piece.offsets[i];                                   \
        const Type *from = (const Type *)piece.from + i * piece.pitch;                             \
        for (int64_t j = 0; j < piece.width; j++) {                                                \
            Type a = to[j];                                                                        \
            Type b = from[j];                                                                      \
            to[j] = (Type)(expression);                                                            \
        }                                                                                          \
    }                                                                                              \
    return

// Integer arithmetic is unsigned, so that it wraps.
#define DEFINE_COMBINER(name, Type, Arithmetic)                                                    \
    static void name(Piece piece, Combination combination) {                                       \
        switch (combination) {                                                                     \
        case COMBINE_ADD:                                                                          \
            COMBINE(Type, (Arithmetic)a + (Arithmetic)b);                                          \
        case COMBINE_MULTIPLY:                                                                     \
            COMBINE(Type, (Arithmetic)a *(Arithmetic)b);                                           \
        case COMBINE_MIN:                                                                          \
            COMBINE(Type, b < a || b != b ? b : a);                                                \
        case COMBINE_MAX:                                                                          \
            COMBINE(Type, b > a || b != b ? b : a);                                                \
        default:                                                                                   \
            COMBINE(Type, ((Arithmetic)a + (Arithmetic)b) / 2);                                    \
        }                                                                                          \
    }

DEFINE_COMBINER(combine_int32, int32_t, uint32_t)
DEFINE_COMBINER(combine_int64, int64_t, uint64_t)
DEFINE_COMBINER(combine_uint64, uint64_t, uint64_t)
DEFINE_COMBINER(combine_float32, float, float)
DEFINE_COMBINER(combine_float64, double, double)

// Other dtypes are combined in one of these.
static void (*const COMBINERS[DTYPE_COUNT])(Piece, Combination) = {
    [DTYPE_INT32] = combine_int32,     [DTYPE_INT64] = combine_int64,
    [DTYPE_UINT64] = combine_uint64,   [DTYPE_FLOAT32] = combine_float32,
    [DTYPE_FLOAT64] = combine_float64,
};

static bool scatter_pieces(Context *context, const Tensor *target, Offsets offsets,
                           const Tensor *updates, Combination combination) {
    int64_t size = element_size(target);
    Piece piece = {.pitch = updates->count / offsets.count};
    for (int64_t column = 0; column < piece.pitch; column += piece.width) {
        piece.width = min_int(piece.pitch - column, ITEMS_PER_POLL);
        piece.to = (char *)target->data + column * size;
        for (int64_t run = 0; run < offsets.count; run += piece.count) {
            piece.count = min_int(offsets.count - run, ITEMS_PER_POLL / piece.width);
            piece.from = (const char *)updates->data + (run * piece.pitch + column) * size;
            piece.offsets = offsets.items + run;
            if (combination == COMBINE_UPDATE) {
                SPECIALISE_BY_SIZE(piece.width * size, update_runs, piece, size);
            } else {
                COMBINERS[target->dtype](piece, combination);
            }
            if (!context_poll(context)) {
                return false;
            }
        }
    }
    return true;
}

static bool convert_runs(Context *context, const Tensor *to, const Tensor *from, Offsets offsets,
                         int64_t length) {
    int64_t runs_per_poll = ceil_divide(ITEMS_PER_POLL, length);
    for (int64_t i = 0; i < offsets.count; i++) {
        dtype_convert((char *)to->data + offsets.items[i] * element_size(to), to->dtype,
                      (const char *)from->data + offsets.items[i] * element_size(from), from->dtype,
                      (size_t)length);
        if (i % runs_per_poll == 0 && !context_poll(context)) {
            return false;
        }
    }
    return true;
}

static bool save_runs(Journal *journal, const Tensor *target, Offsets offsets,
                      const Tensor *updates) {
    if (is_large_update(target, updates)) {
        return journal_save(journal, target->data, tensor_bytes(target));
    }
    size_t size = tensor_bytes(updates) / (size_t)offsets.count;
    bool done = true;
    for (int64_t i = 0; done && journal && i < offsets.count; i++) {
        done = journal_save(journal, (char *)target->data + offsets.items[i] * element_size(target),
                            size);
    }
    return done;
}

bool scatter_runs(const OpCall *call, const Tensor *target, Offsets offsets, const Tensor *updates,
                  Combination combination) {
    if (updates->count == 0) {
        return true;
    }
    DType dtype = target->dtype;
    if (combination != COMBINE_UPDATE && !COMBINERS[dtype]) {
        dtype = dtype_in(dtype, FLOATS) ? DTYPE_FLOAT32
                : dtype == DTYPE_UINT32 ? DTYPE_INT64
                                        : DTYPE_INT32;
    }
    Tensor wide_target;
    Tensor wide_updates;
    if (!save_runs(call->journal, target, offsets, updates) ||
        !op_convert(call, updates, dtype, &wide_updates)) {
        return false;
    }
    if (dtype != target->dtype && !is_large_update(target, updates)) {
        int64_t length = updates->count / offsets.count;
        return op_stage(call, target, dtype, &wide_target) &&
               convert_runs(call->context, &wide_target, target, offsets, length) &&
               scatter_pieces(call->context, &wide_target, offsets, &wide_updates, combination) &&
               convert_runs(call->context, target, &wide_target, offsets, length);
    }
    return op_convert(call, target, dtype, &wide_target) &&
           scatter_pieces(call->context, &wide_target, offsets, &wide_updates, combination) &&
           op_convert_into(call, &wide_target, target);
}

static bool scatter_elements_shape(OpCall *call) {
    DType dtype = call->in[0].dtype;
    if (attr_is(call, "reduction", "mean") && !dtype_in(dtype, FLOATS)) {
        return op_fail(call, "expected a float dtype for the reduction \"mean\", but found %s",
                       dtype_name(dtype));
    }
    int axis;
    int rank = call->in[0].rank;
    bool fits = expect_indices_along_axis(call, &axis) && op_expect_rank(call, 2, rank, rank);
    for (int i = 0; fits && i < rank; i++) {
        fits = expect_within(call, 1, 2, i);
    }
    return fits && shape_like_first(call);
}

static bool scatter_elements_kernel(OpCall *call) {
    Combination combination = (Combination)attr_choice(call, "reduction");
    int axis;
    Offsets offsets;
    Shape used = tensor_shape(&call->in[1]);
    Tensor updates;
    return expect_indices_along_axis(call, &axis) &&
           crop_to_shape(call, &call->in[2], &used, &updates) &&
           offsets_along_axis(call, &call->in[1], &call->in[0], axis, &offsets) &&
           copy_to_result(call, 0) &&
           scatter_runs(call, &call->out[0], offsets, &updates, combination);
}

static bool scatter_nd_shape(OpCall *call) {
    Shape shape;
    return shape_selected_by_rows(call, 0, &shape) && expect_shape(call, 2, &shape) &&
           expect_indexable(call, &call->in[0], &call->in[2]) && shape_like_first(call);
}

static bool scatter_nd_kernel(OpCall *call) {
    const Tensor *indices = &call->in[1];
    Combination combination = (Combination)attr_choice(call, "mode");
    Offsets offsets = {.count = dims_product(indices->dims + 1, indices->rank - 1)};
    return offsets_advance_rows(call, &offsets, indices, &call->in[0], 0) &&
           copy_to_result(call, 0) &&
           scatter_runs(call, &call->out[0], offsets, &call->in[2], combination);
}

static const OperandSpec SCATTER_OPERANDS[] = {
    DATA_OPERAND,
    {"indices", INTEGERS},
    {"updates", ANY_DTYPE, OPERAND_LIKE_FIRST},
    {0},
};

const Op scatter_ops[] = {
    {
        .name = "scatter_elements",
        .summary = "A copy of the data with updates combined, in order, where gather would read.",
        .operands = SCATTER_OPERANDS,
        .attrs = ATTRS(INT_ATTR("axis", 0, 0),
                       CHOICE_ATTR("reduction", "update", "add", "mul", "min", "max", "mean")),
        .shape = scatter_elements_shape,
        .kernel = scatter_elements_kernel,
        .traits = OP_UPDATES,
    },
    {
        .name = "scatter_nd",
        .summary =
            "A copy of the data with updates combined, in order, where gather_nd would read.",
        .operands = SCATTER_OPERANDS,
        .attrs = ATTRS(CHOICE_ATTR("mode", "update", "add", "mul", "min", "max")),
        .shape = scatter_nd_shape,
        .kernel = scatter_nd_kernel,
        .traits = OP_UPDATES,
    },
    {0},
};
