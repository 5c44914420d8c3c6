#include "assembler/onnx/graph/symbols.h"

#include "assembler/ir/types.h"

bool symbols_hint(Symbols *symbols, int64_t dim, const char *hint) {
    if (!hint[0] || !is_symbol(dim)) {
        return true;
    }
    while (symbols->hints.count <= symbol_index(dim)) {
        if (!ARRAY_PUSH(&symbols->sizes.arena, &symbols->hints, DIM_ANY)) {
            return false;
        }
    }
    int64_t *name = &symbols->hints.items[symbol_index(dim)];
    return *name != DIM_ANY ||
           type_name_dim(&symbols->sizes.program->types, hint, strlen(hint), name);
}

bool symbols_add(Symbols *symbols, const char *hint, int64_t *out_dim) {
    *out_dim = sizes_new_symbol(&symbols->sizes);
    return !symbols->sizes.failed && symbols_hint(symbols, *out_dim, hint);
}

bool symbols_name(Symbols *symbols, IrValue *value) {
    IrProgram *program = symbols->sizes.program;
    Tensor known = sizes_of(&symbols->sizes, value);
    if (symbols->sizes.failed || value->type->kind != TYPE_TENSOR || value->kind == IR_CONSTANT) {
        return !symbols->sizes.failed;
    }
    const Type *type = type_tensor(&program->types, known.dtype, known.rank, known.dims);
    value->type = type ? type : value->type;
    if (type && known.elements && value->kind == IR_OPERATOR) {
        value->elements =
            arena_copy(&program->code, known.elements, (size_t)known.count, sizeof *known.elements);
        return value->elements;
    }
    return type;
}

IrValue *symbols_share(Symbols *symbols, IrValue *value) {
    IrValue **holder = value->elements ? sizes_holder(&symbols->sizes, value) : NULL;
    if (holder && !*holder && !value->block->depth && !value->block->function->parent) {
        *holder = value;
    }
    return symbols->sizes.failed ? NULL : holder && *holder ? *holder : value;
}

static void put_hints(const Symbols *symbols, int64_t *dims, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (is_symbol(dims[i])) {
            size_t index = symbol_index(dims[i]);
            dims[i] = index < symbols->hints.count ? symbols->hints.items[index] : DIM_ANY;
        }
    }
}

static const Type *with_hints(void *state, const Type *type, const Type *other) {
    Symbols *symbols = state;
    TypeTable *types = &symbols->sizes.program->types;
    if (!type->has_names) {
        return type;
    }
    if (type->kind != TYPE_TENSOR) {
        return type_map_items(types, type, other, with_hints, state);
    }
    Shape shape = tensor_shape(&type->tensor);
    put_hints(symbols, shape.dims, shape.rank);
    return type_tensor(types, type->tensor.dtype, shape.rank, shape.dims);
}

static bool remove_from_value(Symbols *symbols, IrValue *value) {
    if (value->elements) {
        put_hints(symbols, (int64_t *)value->elements, value->type->tensor.count);
    }
    value->type = with_hints(symbols, value->type, NULL);
    return value->type;
}

static bool remove_from_block(Symbols *symbols, const IrBlock *block) {
    bool done = true;
    for (size_t i = 0; done && i < block->values.count; i++) {
        IrValue *value = block->values.items[i];
        if (value->kind == IR_IF) {
            done = remove_from_block(symbols, value->branches[0]) &&
                   remove_from_block(symbols, value->branches[1]);
        }
        done = done && (value->kind == IR_FUNCTION ? symbols_remove(symbols, value->function)
                                                   : remove_from_value(symbols, value));
    }
    return done;
}

bool symbols_remove(Symbols *symbols, IrFunction *function) {
    bool done = remove_from_value(symbols, function->value);
    for (size_t i = 0; done && i < function->parameters.count; i++) {
        done = remove_from_value(symbols, function->parameters.items[i]);
    }
    return done && remove_from_block(symbols, function->body);
}
