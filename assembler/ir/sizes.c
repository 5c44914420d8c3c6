#include "assembler/ir/sizes.h"

#include "assembler/ir/fold.h"
#include "vm/op/authoring.h"

enum { MAX_PARTS = 8, MAX_DERIVATION_DEPTH = 3 };

typedef struct SizeSymbol {
    // The size is 0 if one of these is. They are in ascending order.
    int count;
    int64_t parts[MAX_PARTS];
    bool is_broadcast;  // it is exactly its parts broadcast together, and none of them is such
    int64_t factors[2]; // if it is their product, and otherwise 0
    int64_t requested;  // if a reshape gives it when asked for this size, and otherwise 0
} SizeSymbol;

static void *keep(Sizes *sizes, const void *items, size_t count, size_t item_size) {
    void *copy = arena_copy(&sizes->arena, items, count, item_size);
    sizes->failed |= !copy;
    return copy;
}

static int64_t new_symbol(Sizes *sizes, const SizeSymbol *symbol) {
    SizeSymbol *kept = keep(sizes, symbol, 1, sizeof *symbol);
    sizes->failed |= kept && !ARRAY_PUSH(&sizes->arena, &sizes->symbols, kept);
    return sizes->failed ? DIM_ANY : dim_from_name(FIRST_SYMBOL + sizes->symbols.count - 1);
}

int64_t sizes_new_symbol(Sizes *sizes) { return new_symbol(sizes, &(SizeSymbol){0}); }

// Equal keys give the same symbol. A key is the `OpId` that computes the size, and its operands.
static int64_t shared_symbol(Sizes *sizes, const int64_t *key, size_t count,
                             const SizeSymbol *symbol) {
    MapEntry *entry =
        map_insert(&sizes->arena, &sizes->symbols_by_origin, key, count * sizeof *key);
    if (entry && !entry->index) {
        new_symbol(sizes, symbol);
        entry->index = sizes->symbols.count;
    }
    sizes->failed |= !entry;
    return sizes->failed ? DIM_ANY : dim_from_name(FIRST_SYMBOL + entry->index - 1);
}

static const SizeSymbol *symbol_of(const Sizes *sizes, int64_t dim) {
    static const SizeSymbol NONE = {0};
    return is_symbol(dim) ? sizes->symbols.items[symbol_index(dim)] : &NONE;
}

// False if there is no room.
static bool add_part(SizeSymbol *symbol, int64_t part) {
    int at = 0;
    while (at < symbol->count && symbol->parts[at] < part) {
        at++;
    }
    if (at < symbol->count && symbol->parts[at] == part) {
        return true;
    }
    if (symbol->count == MAX_PARTS) {
        return false;
    }
    memmove(symbol->parts + at + 1, symbol->parts + at,
            (size_t)(symbol->count++ - at) * sizeof part);
    symbol->parts[at] = part;
    return true;
}

static bool broadcast_with(const Sizes *sizes, SizeSymbol *broadcast, int64_t dim) {
    if (!dim_is_named(dim)) {
        return dim == 1;
    }
    const SizeSymbol *symbol = symbol_of(sizes, dim);
    bool fits = symbol->is_broadcast || add_part(broadcast, dim);
    for (int i = 0; symbol->is_broadcast && i < symbol->count; i++) {
        fits &= add_part(broadcast, symbol->parts[i]);
    }
    return fits;
}

static bool is_zero_with(const Sizes *sizes, int64_t dim, int64_t cause, int depth) {
    if (dim == cause || !dim_is_named(dim) || depth == 0) {
        return dim == cause;
    }
    const SizeSymbol *symbol = symbol_of(sizes, dim);
    SizeSymbol both = *symbol;
    bool is_zero =
        symbol->is_broadcast && broadcast_with(sizes, &both, cause) && both.count == symbol->count;
    for (int i = 0; !is_zero && i < symbol->count; i++) {
        is_zero = is_zero_with(sizes, symbol->parts[i], cause, depth - 1);
    }
    return is_zero;
}

bool sizes_zero_with(const Sizes *sizes, int64_t size, int64_t cause) {
    return size == 0 || is_zero_with(sizes, size, cause, MAX_DERIVATION_DEPTH);
}

bool sizes_may_copy(const Sizes *sizes, const Tensor *data, int axis, int64_t size) {
    return dim_is_named(size) &&
           (axis >= data->rank || !sizes_zero_with(sizes, data->dims[axis], size));
}

int64_t sizes_requested(const Sizes *sizes, int64_t size) {
    int64_t requested = symbol_of(sizes, size)->requested;
    return requested ? requested : size;
}

const int64_t *sizes_factors(const Sizes *sizes, int64_t size) {
    const int64_t *factors = symbol_of(sizes, size)->factors;
    return *factors ? factors : NULL;
}

// Whether an operand is broadcast along the result's axis that is `back` from the end.
static bool is_broadcast_along(const OpCall *call, int index, int back) {
    if (call->op->id == OP_PRODUCT) {
        return back > 2 && call->op->variant >= PRODUCT_BATCH && call->in[0].rank > 1 &&
               call->in[1].rank > 1;
    }
    if (call->op->id == OP_ATTENTION) {
        bool is_key_or_value = index == 1 || index == 2;
        return back == 4 || (back == 3 && attr_int(call, "repeats") == 1) ||
               (back == 2 && !is_key_or_value);
    }
    return call->op->id == OP_ROTARY || (call->op->id == OP_EXPAND && index == 0) ||
           (call->op->fusion == FUSION_ELEMENTWISE &&
            !(op_operand_spec(call->op, call->in_count, index)->flags & OPERAND_SHAPE_ONLY));
}

static int64_t element_of(const Tensor *tensor, int64_t index) {
    if (!tensor->data) {
        return tensor->elements ? tensor->elements[index] : DIM_ANY;
    }
    int64_t number = element_as_int(tensor->data, tensor->dtype, index);
    return dim_is_known(number) ? number : DIM_ANY;
}

// The size that -1 stands for is 0 if a dimension of the data is, unless the result has that too.
static SizeSymbol inferred_size(const OpCall *call) {
    SizeSymbol inferred = {0};
    for (int i = 0; i < call->in->rank; i++) {
        bool is_left = dim_is_named(call->in->dims[i]);
        for (int j = 0; j < call->out->rank; j++) {
            is_left &= call->out->dims[j] != call->in->dims[i];
        }
        if (is_left) {
            add_part(&inferred, call->in->dims[i]);
        }
    }
    return inferred;
}

// A symbol for a dimension of a result, which the shape rule cannot tell.
static int64_t name_dim(Sizes *sizes, const OpCall *call, int back) {
    if (call->op->fusion == FUSION_VIEW) {
        SizeSymbol inferred = inferred_size(call);
        return new_symbol(sizes, &inferred);
    }
    SizeSymbol broadcast = {.is_broadcast = true};
    bool fits = true;
    for (int i = 0; i < call->in_count; i++) {
        const Tensor *operand = &call->in[i];
        if (back <= operand->rank && is_broadcast_along(call, i, back)) {
            fits &= broadcast_with(sizes, &broadcast, operand->dims[operand->rank - back]);
        }
    }
    if (call->op->id == OP_EXPAND && back <= call->in[1].count) {
        fits &=
            broadcast_with(sizes, &broadcast, element_of(&call->in[1], call->in[1].count - back));
    }
    if (!fits || broadcast.count <= 1) {
        return fits && broadcast.count ? broadcast.parts[0] : sizes_new_symbol(sizes);
    }
    int64_t key[1 + MAX_PARTS] = {OP_EXPAND};
    memcpy(key + 1, broadcast.parts, sizeof broadcast.parts);
    return shared_symbol(sizes, key, COUNT_OF(key), &broadcast);
}

static bool is_small_list(const Tensor *tensor) {
    return tensor_is_static(tensor) && tensor->count <= MAX_RANK &&
           (tensor->dtype == DTYPE_INT64 || tensor->dtype == DTYPE_INT32);
}

// Symbols are never negative, so only arithmetic that keeps to that gets one. The bound on a
// constant keeps sums and products from wrapping.
static int64_t name_element(Sizes *sizes, const OpCall *call, int64_t index) {
    OpId id = call->op->id;
    bool can_grow = id == OP_ADD || id == OP_MULTIPLY;
    if (call->out->dtype != DTYPE_INT64 ||
        !(can_grow || id == OP_DIVIDE || id == OP_MAXIMUM || id == OP_MINIMUM)) {
        return DIM_ANY;
    }
    int64_t terms[2];
    SizeSymbol result = {0};
    for (int i = 0; i < 2; i++) {
        const Tensor *operand = &call->in[i];
        bool is_aligned = operand->count == 1 || operand->count == call->out->count;
        terms[i] = is_aligned ? element_of(operand, index % operand->count) : DIM_ANY;
        if (!dim_is_named(terms[i]) && (terms[i] < 0 || (can_grow && terms[i] > UINT16_MAX))) {
            return DIM_ANY;
        }
        result.factors[i] = id == OP_MULTIPLY ? terms[i] : 0;
        if (id == OP_MULTIPLY && dim_is_named(terms[i])) {
            add_part(&result, terms[i]);
        }
    }
    bool swaps = id != OP_DIVIDE && terms[0] > terms[1];
    int64_t key[] = {id, terms[swaps], terms[!swaps]};
    return shared_symbol(sizes, key, COUNT_OF(key), &result);
}

static const int64_t *name_elements(Sizes *sizes, const OpCall *call) {
    int64_t elements[MAX_RANK];
    for (int64_t i = 0; i < call->out->count; i++) {
        elements[i] = element_of(call->out, i);
        elements[i] = elements[i] == DIM_ANY ? name_element(sizes, call, i) : elements[i];
    }
    return keep(sizes, elements, (size_t)call->out->count, sizeof *elements);
}

// Names are checked when a function is called, and mean something only within that call.
static int64_t name_parameter_dim(Sizes *sizes, const IrValue *parameter, int64_t dim) {
    if (dim == DIM_ANY || sizes->program->names_are_hints) {
        return sizes_new_symbol(sizes);
    }
    int64_t key[] = {OP_OTHER, (int64_t)(intptr_t)parameter->block, dim};
    return shared_symbol(sizes, key, COUNT_OF(key), &(SizeSymbol){0});
}

// Fills in a type's unknown dimensions from result `index` of the call, which may be NULL.
static Tensor describe(Sizes *sizes, const IrValue *value, const Tensor *declared,
                       const OpCall *call, int index) {
    Shape shape = tensor_shape(declared);
    for (int i = 0; i < shape.rank; i++) {
        int64_t *dim = &shape.dims[i];
        if (dim_is_known(*dim)) {
            continue;
        }
        if (call) {
            *dim = call->out[index].dims[i];
            *dim = *dim == DIM_ANY ? name_dim(sizes, call, shape.rank - i) : *dim;
        } else if (!is_symbol(*dim)) {
            *dim = name_parameter_dim(sizes, value, value->kind == IR_PARAMETER ? *dim : DIM_ANY);
        }
    }
    const int64_t *dims = keep(sizes, shape.dims, (size_t)shape.rank, sizeof *dims);
    Tensor tensor = dims ? tensor_view(declared->dtype, shape.rank, dims, NULL) : *declared;
    if (call && !call->yields_tuple && is_small_list(call->out) && is_small_list(&tensor) &&
        tensor.count == call->out->count) {
        tensor.elements = name_elements(sizes, call);
    }
    return tensor;
}

// One for a tensor, and one for each result of an operator. NULL if it has not been worked out.
static const Tensor *recall(const Sizes *sizes, const IrValue *value) {
    if (value->kind == IR_CONSTANT) {
        return &value->tensor->tensor;
    }
    const MapEntry *entry = map_find(&sizes->tensors, &value, sizeof(IrValue *));
    return entry ? entry->constant : NULL;
}

static const Tensor *remember(Sizes *sizes, const IrValue *value, const Tensor *tensors) {
    MapEntry *entry = map_insert(&sizes->arena, &sizes->tensors, &value, sizeof(IrValue *));
    sizes->failed |= !entry || !tensors;
    return sizes->failed ? NULL : (entry->constant = tensors);
}

// Records a value's tensors. The call may be NULL.
static const Tensor *learn(Sizes *sizes, const IrValue *value, const OpCall *call) {
    const Type *type = value->type;
    uint32_t count = type->kind == TYPE_TUPLE ? type->count : 1;
    Tensor *tensors = arena_new(&sizes->arena, count, sizeof *tensors);
    for (uint32_t i = 0; tensors && i < count; i++) {
        const Type *item = type->kind == TYPE_TUPLE ? type->items[i] : type;
        tensors[i] = describe(sizes, value, &item->tensor, call, (int)i);
    }
    return remember(sizes, value, tensors);
}

// Replaces each size that may turn into a copy. Past the data's last axis, a 0 is an error instead.
static void name_copies(Sizes *sizes, const Tensor *data, Tensor *shape) {
    int64_t *elements = keep(sizes, shape->elements, (size_t)shape->count, sizeof *elements);
    for (int i = 0; elements && i < min_int(shape->count, data->rank); i++) {
        if (sizes_may_copy(sizes, data, i, elements[i])) {
            int64_t key[] = {OP_DYN_RESHAPE, elements[i], data->dims[i]};
            elements[i] =
                shared_symbol(sizes, key, COUNT_OF(key), &(SizeSymbol){.requested = elements[i]});
        }
    }
    shape->elements = elements;
}

static bool infer(Sizes *sizes, const IrValue *value, OpCall *call) {
    Tensor *in = arena_new(&call->context->scratch, value->count, sizeof *in);
    for (uint32_t i = 0; in && i < value->count; i++) {
        const Tensor *known = recall(sizes, value->operands[i]);
        known = known ? known : learn(sizes, value->operands[i], NULL);
        if (!known) {
            return false;
        }
        in[i] = *known;
    }
    call->in = in;
    if (in && call->op->id == OP_DYN_RESHAPE && !attr_bool(call, "allowzero") && in[1].elements) {
        name_copies(sizes, &in[0], &in[1]);
    }
    return in && op_infer(call) &&
           (call->yields_tuple || !is_small_list(call->out) || fold_call(call));
}

static const Tensor *derive(Sizes *sizes, const IrValue *value) {
    Context *context = sizes->program->context;
    Arena mark = context->scratch;
    OpCall call = {context, value->operation->op, value->operation->attrs,
                   .in_count = (int)value->count, .blame = STATUS_PROGRAM};
    bool is_inferred = infer(sizes, value, &call);
    // A value that is bound to fail may never be reached.
    if (!is_inferred && !sizes->failed && context->status.code == STATUS_PROGRAM) {
        status_clear(&context->status);
    } else {
        sizes->failed |= !is_inferred;
    }
    const Tensor *tensors = learn(sizes, value, is_inferred ? &call : NULL);
    arena_rewind(&context->scratch, mark);
    return tensors;
}

static const Tensor *infer_value(Sizes *sizes, const IrValue *value) {
    const Type *type = value->type;
    if (value->kind == IR_OPERATOR) {
        return derive(sizes, value);
    }
    const Tensor *fields = value->kind == IR_PROJECT ? recall(sizes, value->operands[0]) : NULL;
    if (fields) {
        return remember(sizes, value, &fields[value->index]);
    }
    return type->kind == TYPE_TENSOR ? learn(sizes, value, NULL) : NULL;
}

Tensor sizes_of(Sizes *sizes, const IrValue *value) {
    const Tensor *typed = &value->type->tensor;
    if (value->kind == IR_OPERATOR && value->type->kind == TYPE_TENSOR && tensor_is_static(typed) &&
        !is_small_list(typed)) {
        return *typed;
    }
    const Tensor *known = recall(sizes, value);
    known = known || sizes->failed ? known : infer_value(sizes, value);
    return known && value->type->kind == TYPE_TENSOR ? *known : *typed;
}

bool same_sizes(const int64_t *a, const int64_t *b, int count) {
    bool same = true;
    for (int i = 0; same && i < count; i++) {
        same = same_size(a[i], b[i]);
    }
    return same;
}

bool same_shape(Sizes *sizes, const IrValue *a, const IrValue *b) {
    Tensor first = sizes_of(sizes, a);
    Tensor second = sizes_of(sizes, b);
    return first.rank == second.rank && same_sizes(first.dims, second.dims, first.rank);
}

bool sizes_held_by(Sizes *sizes, const IrValue *value, Shape *out_elements) {
    Tensor tensor = sizes_of(sizes, value);
    bool is_held = value->type->kind == TYPE_TENSOR && is_small_list(&tensor);
    out_elements->rank = is_held ? (int)tensor.count : 0;
    for (int i = 0; i < out_elements->rank; i++) {
        out_elements->dims[i] = element_of(&tensor, i);
        is_held &= out_elements->dims[i] != DIM_ANY;
    }
    return is_held;
}

IrValue **sizes_holder(Sizes *sizes, const IrValue *value) {
    Shape held;
    if (!sizes_held_by(sizes, value, &held) || held.rank == 0) {
        return NULL;
    }
    int64_t key[1 + MAX_RANK] = {value->type->index};
    memcpy(key + 1, held.dims, (size_t)held.rank * sizeof *key);
    MapEntry *entry =
        map_insert(&sizes->arena, &sizes->holders, key, (size_t)(1 + held.rank) * sizeof *key);
    if (entry && !entry->pointer) {
        entry->pointer = keep(sizes, &(IrValue *){NULL}, 1, sizeof(IrValue *));
    }
    sizes->failed |= !entry;
    return entry ? entry->pointer : NULL;
}
