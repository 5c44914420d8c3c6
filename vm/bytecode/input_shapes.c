#include "vm/bytecode/input_shapes.h"

#include "vm/bytecode/verify.h"
#include "vm/value/open_types.h"

const InputShape *input_shape_find(const InputShapes *shapes, const char *name) {
    for (size_t i = 0; i < shapes->count; i++) {
        if (shapes->items[i].name && strcmp(shapes->items[i].name, name) == 0) {
            return &shapes->items[i];
        }
    }
    return NULL;
}

const InputShape *input_shape_at(const InputShapes *shapes, size_t position) {
    for (size_t i = 0; i < shapes->count; i++) {
        if (!shapes->items[i].name && shapes->items[i].position == position) {
            return &shapes->items[i];
        }
    }
    return NULL;
}

bool fail_to_find_input(Context *context, const char *name) {
    return fail(context, STATUS_INPUT, "@main has no input %%%s to give a shape", name);
}

static bool shape_fits(const Shape *given, const Shape *stated) {
    bool fits = given->rank == stated->rank;
    for (int i = 0; fits && i < given->rank; i++) {
        fits = !dims_differ(given->dims[i], stated->dims[i]);
    }
    return fits;
}

bool input_shape_apply(Context *context, const InputShape *given, Shape *stated) {
    const Shape *shape = &given->shape;
    if (!shape_fits(shape, stated)) {
        return !given->name ||
               fail(context, STATUS_INPUT, "cannot give %%%s the shape %s, since it has %s",
                    given->name, dims_label(shape->dims, shape->rank).text,
                    dims_label(stated->dims, stated->rank).text);
    }
    for (int i = 0; i < shape->rank; i++) {
        stated->dims[i] = dim_is_known(shape->dims[i]) ? shape->dims[i] : stated->dims[i];
    }
    return true;
}

// Bytecode has its ranks already, so an open type stays as it is. A name stays too, since it ties
// the dimension to others.
static bool fix_type(Module *module, const InputShape *given, const Type **type) {
    Context *context = module->arena.context;
    if (type_is_open(*type, OPEN_UNION) || type_is_open(*type, OPEN_SEQUENCE)) {
        return true;
    }
    if ((*type)->kind != TYPE_TENSOR) {
        return fail(context, STATUS_INPUT, "cannot give %%%s a shape, since it is %s", given->name,
                    type_kind_phrase((*type)->kind));
    }
    const Tensor *stated = &(*type)->tensor;
    Shape shape = tensor_shape(stated);
    shape.rank -= stated->dtype == DTYPE_UTF8; // a shape counts strings, and not their bytes
    if (!input_shape_apply(context, given, &shape)) {
        return false;
    }
    shape.rank = stated->rank;
    for (int i = 0; !module->names_are_hints && i < shape.rank; i++) {
        shape.dims[i] = dim_is_named(stated->dims[i]) ? stated->dims[i] : shape.dims[i];
    }
    *type = type_tensor(&module->types, stated->dtype, shape.rank, shape.dims);
    return *type;
}

static bool has_branch(const Function *function) {
    bool has = false;
    for (uint32_t i = 0; i < function->instruction_count; i++) {
        has |= function->instructions[i].opcode == OPCODE_BRANCH;
    }
    return has;
}

// A branch that these shapes never take need not fit them. The code then keeps the types that it
// had, and only the signature has the shapes.
static bool narrow_registers(Module *module, Function *function, const Type **narrowed) {
    Context *context = module->arena.context;
    const Type *const *stated = function->register_types;
    function->register_types = narrowed;
    if (module_verify(context, module)) {
        return true;
    }
    if (context->status.code != STATUS_PROGRAM || !has_branch(function)) {
        return false;
    }
    status_clear(&context->status);
    function->register_types = stated;
    return module_verify(context, module);
}

static bool fix_function(Module *module, Function *function, const InputShapes *shapes) {
    Arena *arena = &module->arena;
    uint32_t arity = function_arity(function);
    const Type **items = arena_copy(arena, function->type->items, arity + 1, sizeof(const Type *));
    const Type **registers =
        arena_copy(arena, function->register_types, function->register_count, sizeof(const Type *));
    bool done = items && registers;
    for (uint32_t i = 0; done && i < arity; i++) {
        const InputShape *given = input_shape_find(shapes, function->parameter_names[i]);
        done = !given || fix_type(module, given, &items[i]);
        registers[i] = items[i];
    }
    const Type *type = done ? type_compound(&module->types, TYPE_FUNCTION, items, arity + 1) : NULL;
    if (type) {
        function->type = type;
    }
    return type && narrow_registers(module, function, registers);
}

static bool has_parameter(const Function *function, const char *name) {
    bool has = false;
    for (uint32_t i = 0; i < function_arity(function); i++) {
        has |= strcmp(function->parameter_names[i], name) == 0;
    }
    return has;
}

bool module_is_main(const Module *module, size_t index) {
    const Function *function = &module->functions.items[index];
    bool is_twin = module->defaults.count && index == module->defaults.unfolded;
    return strcmp(function->name, "main") == 0 && !function->is_extern &&
           (function->is_public || is_twin);
}

bool module_fix_shapes(Context *context, Module *module, const InputShapes *shapes) {
    if (!shapes->count) {
        return true;
    }
    module->arena.context = context;
    const Function *entry = NULL;
    for (size_t i = 0; i < module->functions.count; i++) {
        Function *function = &module->functions.items[i];
        if (module_is_main(module, i)) {
            entry = function->is_public ? function : entry;
            if (!fix_function(module, function, shapes)) {
                return false;
            }
        }
    }
    for (size_t i = 0; i < shapes->count; i++) {
        if (!entry || !has_parameter(entry, shapes->items[i].name)) {
            return fail_to_find_input(context, shapes->items[i].name);
        }
    }
    return true;
}
