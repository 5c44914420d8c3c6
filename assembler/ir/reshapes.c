#include "assembler/ir/reshapes.h"

#include "vm/op/authoring.h"

enum { MAX_FACTOR_DEPTH = 2 };

// A count of elements: a number times some symbols.
typedef struct Count {
    int64_t number;
    Shape symbols;
} Count;

static void multiply(const Sizes *sizes, Count *count, const int64_t *dims, int rank, int depth) {
    for (int i = 0; i < rank; i++) {
        const int64_t *factors = depth ? sizes_factors(sizes, dims[i]) : NULL;
        if (factors) {
            multiply(sizes, count, factors, 2, depth - 1);
        } else if (!dim_is_known(dims[i])) {
            shape_push(&count->symbols, dims[i]);
        } else if (dims[i] != TARGET_INFER) {
            count->number = dim_multiply(count->number, dims[i]);
        }
    }
}

// The counts of the data and of a target without its -1, less the symbols that they share.
typedef struct Ratio {
    Count data;
    Count target;
} Ratio;

// Symbols that are products are split into their factors, `depth` times over.
static Ratio reduced_ratio(const Sizes *sizes, const Tensor *data, const Shape *target, int depth) {
    Ratio ratio = {{1}, {1}};
    multiply(sizes, &ratio.data, data->dims, data->rank, depth);
    multiply(sizes, &ratio.target, target->dims, target->rank, depth);
    Shape *above = &ratio.data.symbols;
    Shape *below = &ratio.target.symbols;
    for (int i = above->rank; max_int(above->rank, below->rank) <= MAX_RANK && i-- > 0;) {
        int at = 0;
        while (at < below->rank && !same_size(below->dims[at], above->dims[i])) {
            at++;
        }
        if (at < below->rank) {
            below->dims[at] = below->dims[--below->rank];
            above->dims[i] = above->dims[--above->rank];
        }
    }
    return ratio;
}

static bool is_number(const Ratio *ratio) {
    return !ratio->data.symbols.rank && !ratio->target.symbols.rank;
}

static bool divides(const Ratio *ratio) {
    return ratio->data.number != DIM_TOO_LARGE && ratio->target.number > 0 &&
           ratio->data.number % ratio->target.number == 0;
}

static bool is_one(const Ratio *ratio) {
    return is_number(ratio) && ratio->data.number == ratio->target.number;
}

bool is_view(const IrValue *value) {
    return value && value->kind == IR_OPERATOR && value->operation->op->fusion == FUSION_VIEW &&
           value->operation->op->traits & OP_MOVES_DATA;
}

Reshape reshape_of(const IrValue *dyn_reshape) {
    return (Reshape){dyn_reshape->operands[0], dyn_reshape->operands[1],
                     attr_bool(CALL_OF(dyn_reshape), "allowzero")};
}

bool view_infers_size(Sizes *sizes, const IrValue *view) {
    Shape held = {0};
    Ints asked = attr_ints(CALL_OF(view), "newshape");
    if (is_op(view, OP_DYN_RESHAPE)) {
        sizes_held_by(sizes, view->operands[1], &held);
        asked = (Ints){held.dims, held.rank};
    }
    bool infers = is_op(view, OP_BATCH_FLATTEN);
    for (int i = 0; i < asked.count; i++) {
        infers |= asked.items[i] == TARGET_INFER || asked.items[i] == TARGET_MERGE_TWO;
    }
    return infers;
}

bool view_fits_if_nonzero(Sizes *sizes, const IrValue *view, int64_t symbol) {
    Tensor data = sizes_of(sizes, view->operands[0]);
    Tensor result = sizes_of(sizes, view);
    Shape asked = tensor_shape(&result);
    Shape held = {0};
    if (is_op(view, OP_DYN_RESHAPE) && !sizes_held_by(sizes, view->operands[1], &held)) {
        return false;
    }
    for (int i = 0; i < held.rank; i++) {
        if (held.dims[i] != symbol && !reshape_of(view).allows_zero &&
            sizes_may_copy(sizes, &data, i, held.dims[i])) {
            return false;
        }
        asked.dims[i] = dim_is_named(held.dims[i]) ? held.dims[i] : asked.dims[i];
    }
    Ratio ratio = reduced_ratio(sizes, &data, &asked, MAX_FACTOR_DEPTH);
    return is_one(&ratio) ||
           (ratio.target.symbols.rank == 1 && divides(&ratio) && view_infers_size(sizes, view));
}

bool view_always_fits(Sizes *sizes, const IrValue *view) {
    return view_fits_if_nonzero(sizes, view, DIM_ANY);
}

// Gives the sizes in the shape, with the data's dimensions for zeros that copy them. False if one
// is unknown, or may be read as a copy.
static bool resolve_copies(Sizes *sizes, Reshape reshape, Shape *out_target) {
    Tensor data = sizes_of(sizes, reshape.data);
    bool is_certain = sizes_held_by(sizes, reshape.shape, out_target);
    for (int i = 0; is_certain && !reshape.allows_zero && i < out_target->rank; i++) {
        int64_t *dim = &out_target->dims[i];
        is_certain = *dim == TARGET_COPY ? i < data.rank : !sizes_may_copy(sizes, &data, i, *dim);
        *dim = is_certain && *dim == TARGET_COPY ? data.dims[i] : *dim;
    }
    return is_certain;
}

int64_t reshape_inferred_size(Sizes *sizes, Reshape reshape) {
    Tensor data = sizes_of(sizes, reshape.data);
    Shape target;
    if (!resolve_copies(sizes, reshape, &target)) {
        return TARGET_INFER;
    }
    Ratio ratio = reduced_ratio(sizes, &data, &target, 0);
    return is_number(&ratio) && divides(&ratio) && ratio.data.number > 0
               ? ratio.data.number / ratio.target.number
               : TARGET_INFER;
}

// A size that stays on its axis is written as 0. One that moves is written as -1, if that is sure
// to give the same.
bool reshape_static_target(Sizes *sizes, Reshape reshape, Shape *out_target) {
    Tensor data = sizes_of(sizes, reshape.data);
    if (!resolve_copies(sizes, reshape, out_target)) {
        return false;
    }
    int wildcards = 0;
    for (int i = 0; i < out_target->rank; i++) {
        if (out_target->dims[i] == TARGET_INFER) {
            out_target->dims[i] = reshape_inferred_size(sizes, reshape);
            wildcards++;
        }
    }
    Ratio ratio = reduced_ratio(sizes, &data, out_target, 0);
    int inferred = 0;
    for (int i = 0; i < out_target->rank; i++) {
        int64_t *dim = &out_target->dims[i];
        if (*dim <= 0 && i < data.rank && same_size(*dim, data.dims[i])) {
            *dim = TARGET_COPY;
        } else if (*dim == TARGET_INFER ||
                   (dim_is_named(*dim) && is_one(&ratio) && ratio.data.number > 0)) {
            *dim = TARGET_INFER;
            inferred++;
        } else if (*dim <= 0) {
            return false;
        }
    }
    return wildcards <= 1 && inferred <= 1;
}
