#include "assembler/emit/tables.h"

static MapEntry *entry_for(Tables *tables, Map *map, const void *pointer) {
    return map_insert(&tables->arena, map, &pointer, sizeof pointer);
}

const char *tables_string(Tables *tables, const char *string) {
    return arena_string(&tables->module->arena, string, strlen(string));
}

static const DataDeclaration *copy_declaration(Tables *tables, const DataDeclaration *declaration) {
    MapEntry *entry = entry_for(tables, &tables->declarations, declaration);
    if (entry && !entry->constant && ARRAY_PUSH(&tables->arena, &tables->declared, declaration)) {
        entry->constant =
            type_declare(&tables->module->types, declaration->name, declaration->parameter_count);
    }
    return entry ? entry->constant : NULL;
}

static const Type *copy_tensor_type(Tables *tables, const Tensor *tensor) {
    TypeTable *types = &tables->module->types;
    Shape shape = tensor_shape(tensor);
    for (int i = 0; i < shape.rank; i++) {
        if (dim_is_named(shape.dims[i])) {
            const char *name =
                tables->program->types.dim_names.items[dim_name_index(shape.dims[i])];
            if (!type_name_dim(types, name, strlen(name), &shape.dims[i])) {
                return NULL;
            }
        }
    }
    return type_tensor(types, tensor->dtype, shape.rank, shape.dims);
}

static const Type **copy_types(Tables *tables, Arena *arena, const Type *const *types,
                               size_t count) {
    const Type **copies = arena_new(arena, count, sizeof(const Type *));
    for (size_t i = 0; copies && i < count; i++) {
        copies[i] = tables_type(tables, types[i]);
        copies = copies[i] ? copies : NULL;
    }
    return copies;
}

static const Type *copy_type(Tables *tables, const Type *type) {
    TypeTable *types = &tables->module->types;
    if (type->kind == TYPE_TENSOR) {
        return copy_tensor_type(tables, &type->tensor);
    }
    if (type->kind == TYPE_PARAMETER) {
        return type_parameter(types, type->parameter);
    }
    const Type **items = copy_types(tables, &tables->arena, type->items, type->count);
    if (!items || type->kind != TYPE_DATA) {
        return items ? type_compound(types, type->kind, items, type->count) : NULL;
    }
    const DataDeclaration *declaration = copy_declaration(tables, type->declaration);
    return declaration ? type_data(types, declaration, items) : NULL;
}

const Type *tables_type(Tables *tables, const Type *type) {
    MapEntry *entry = map_find(&tables->types, &type, sizeof type);
    if (entry) {
        return entry->constant;
    }
    const Type *copy = copy_type(tables, type);
    entry = copy ? entry_for(tables, &tables->types, type) : NULL;
    return entry ? (entry->constant = copy) : NULL;
}

static bool add_operator(Module *module, const IrOperation *operation) {
    int count = schema_size(operation->op->attrs);
    Attr *attrs = arena_copy(&module->arena, operation->attrs, (size_t)count, sizeof *attrs);
    bool done = attrs;
    for (int i = 0; done && i < count; i++) {
        done = attr_keep(&module->arena, &attrs[i]);
    }
    return done &&
           ARRAY_PUSH(&module->arena, &module->operators, (OperatorUse){operation->op, attrs});
}

// The entries of operations and constants hold an index plus one, since new ones hold zero.
bool tables_operation(Tables *tables, const IrOperation *operation, uint32_t *out_index) {
    MapEntry *entry = entry_for(tables, &tables->operations, operation);
    if (entry && !entry->index && add_operator(tables->module, operation)) {
        entry->index = tables->module->operators.count;
    }
    *out_index = entry ? (uint32_t)entry->index - 1 : NO_INDEX;
    return *out_index != NO_INDEX;
}

bool tables_constant(Tables *tables, TensorObject *tensor, uint32_t *out_index) {
    MapEntry *entry = entry_for(tables, &tables->constants, tensor);
    if (entry && !entry->index && module_add_constant(tables->module, tensor, out_index)) {
        entry->index = tables->module->constants.count;
    }
    *out_index = entry ? (uint32_t)entry->index - 1 : NO_INDEX;
    return *out_index != NO_INDEX;
}

// What all sites in a frame share. Inlining keeps the chain of callers short.
static const Site *site_template(Tables *tables, const IrFrame *frame) {
    MapEntry *entry = map_find(&tables->frames, &frame, sizeof frame);
    if (entry) {
        return entry->constant;
    }
    Site site = {.function = tables_string(tables, frame->function), .caller = NO_INDEX};
    if (!site.function ||
        (frame->caller && !tables_site(tables, frame->caller, frame->call, &site.caller))) {
        return NULL;
    }
    entry = entry_for(tables, &tables->frames, frame);
    return entry ? (entry->constant = arena_copy(&tables->arena, &site, 1, sizeof site)) : NULL;
}

bool tables_site(Tables *tables, const IrFrame *frame, Span span, uint32_t *out_index) {
    Module *module = tables->module;
    const Site *shared = site_template(tables, frame);
    if (!shared) {
        return false;
    }
    size_t count = module->sites.count;
    const Site *sites = module->sites.items;
    bool repeats = count && sites[count - 1].function == shared->function &&
                   memcmp(&sites[count - 1].span, &span, sizeof span) == 0;
    *out_index = (uint32_t)count - repeats;
    return repeats || ARRAY_PUSH(&module->arena, &module->sites,
                                 (Site){span, shared->function, shared->caller});
}

static bool copy_constructors(Tables *tables, const DataDeclaration *from, DataDeclaration *to) {
    Arena *arena = &tables->module->arena;
    Constructor *constructors =
        arena_copy(arena, from->constructors, from->constructor_count, sizeof *constructors);
    bool done = constructors;
    for (uint32_t i = 0; done && i < from->constructor_count; i++) {
        Constructor *copy = &constructors[i];
        copy->declaration = to;
        copy->name = tables_string(tables, copy->name);
        copy->fields = copy_types(tables, arena, copy->fields, copy->field_count);
        done = copy->name && copy->fields;
    }
    to->constructors = constructors;
    to->constructor_count = done ? from->constructor_count : 0;
    return done;
}

bool tables_finish(Tables *tables) {
    Module *module = tables->module;
    // The fields of one declaration may bring in more.
    for (size_t i = 0; i < tables->declared.count; i++) {
        if (!copy_constructors(tables, tables->declared.items[i],
                               module->types.declarations.items[i])) {
            return false;
        }
    }
    const Source *source = &tables->program->source;
    module->names_are_hints = tables->program->names_are_hints;
    module->source = *source;
    module->source.name = tables_string(tables, source->name);
    module->source.text = arena_string(&module->arena, source->text, source->size);
    return module->source.name && module->source.text &&
           properties_copy(&module->properties, &module->arena, &tables->program->properties);
}
