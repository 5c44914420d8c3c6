#include "vm/value/type_copier.h"

static const void *recall(const TypeCopier *copier, const void *original) {
    const MapEntry *entry = map_find(&copier->copies, &original, sizeof original);
    return entry ? entry->constant : NULL;
}

static const void *remember(TypeCopier *copier, const void *original, const void *copy) {
    MapEntry *entry =
        copy ? map_insert(copier->arena, &copier->copies, &original, sizeof original) : NULL;
    return entry ? entry->constant = copy : NULL;
}

// Leaves the constructors for later, since declarations refer to each other in chains and cycles.
static const DataDeclaration *copy_declaration(TypeCopier *copier,
                                               const DataDeclaration *original) {
    const DataDeclaration *known = recall(copier, original);
    if (known) {
        return known;
    }
    Arena *arena = copier->arena;
    MapEntry *entry =
        copier->shared ? map_insert(arena, copier->shared, original->name, strlen(original->name))
                       : &(MapEntry){0};
    if (entry && !entry->pointer) {
        entry->pointer = type_declare(copier->table, original->name, original->parameter_count);
    }
    CopiedDeclaration copied = {original, entry ? entry->pointer : NULL};
    bool is_queued = copied.copy && ARRAY_PUSH(arena, &copier->unfinished, copied);
    return is_queued ? remember(copier, original, copied.copy) : NULL;
}

static bool fail_to_match(const TypeCopier *copier, const DataDeclaration *declaration) {
    return fail(copier->arena->context, copier->blame,
                "two programs declare the type %s differently", declaration->name);
}

static const Type *copy_type(TypeCopier *copier, const Type *type);

static const Type **copy_types(TypeCopier *copier, Arena *arena, const Type *const *types,
                               size_t count) {
    const Type **copies = arena_new(arena, count, sizeof *copies);
    for (size_t i = 0; copies && i < count; i++) {
        copies[i] = copy_type(copier, types[i]);
        if (!copies[i]) {
            return NULL;
        }
    }
    return copies;
}

static const Type *copy_tensor_type(const TypeCopier *copier, const Type *type) {
    Shape shape = tensor_shape(&type->tensor);
    for (int i = 0; i < shape.rank; i++) {
        int64_t *dim = &shape.dims[i];
        if (copier->drops_names) {
            *dim = dim_is_known(*dim) ? *dim : DIM_ANY;
        } else if (dim_is_named(*dim)) {
            const char *name = type->table->dim_names.items[dim_name_index(*dim)];
            if (!type_name_dim(copier->table, name, strlen(name), dim)) {
                return NULL;
            }
        }
    }
    return type_tensor(copier->table, type->tensor.dtype, shape.rank, shape.dims);
}

static const Type *copy_compound_type(TypeCopier *copier, const Type *type) {
    const Type **items = copy_types(copier, copier->arena, type->items, type->count);
    if (!items || type->kind != TYPE_DATA) {
        return items ? type_compound(copier->table, type->kind, items, type->count) : NULL;
    }
    const DataDeclaration *declaration = copy_declaration(copier, type->declaration);
    bool fits = declaration &&
                (declaration->parameter_count == type->count || fail_to_match(copier, declaration));
    return fits ? type_data(copier->table, declaration, items) : NULL;
}

static const Type *copy_type(TypeCopier *copier, const Type *type) {
    const Type *copy = type->table == copier->table ? type : recall(copier, type);
    if (copy) {
        return copy;
    }
    copy = type->kind == TYPE_TENSOR      ? copy_tensor_type(copier, type)
           : type->kind == TYPE_PARAMETER ? type_parameter(copier->table, type->parameter)
                                          : copy_compound_type(copier, type);
    return remember(copier, type, copy);
}

// Apart from the names of dimensions.
static bool same_types(const Type *a, const Type *b) {
    bool same = a->kind == b->kind && a->count == b->count && a->declaration == b->declaration &&
                a->parameter == b->parameter && a->tensor.dtype == b->tensor.dtype &&
                a->tensor.rank == b->tensor.rank;
    for (int i = 0; same && i < a->tensor.rank; i++) {
        int64_t first = a->tensor.dims[i];
        int64_t second = b->tensor.dims[i];
        same = first == second || (!dim_is_known(first) && !dim_is_known(second));
    }
    for (uint32_t i = 0; same && a != b && i < a->count; i++) {
        same = same_types(a->items[i], b->items[i]);
    }
    return same;
}

static bool same_constructors(const DataDeclaration *declaration, const Constructor *others,
                              uint32_t count) {
    bool same = declaration->constructor_count == count;
    for (uint32_t tag = 0; same && tag < count; tag++) {
        const Constructor *a = &declaration->constructors[tag];
        const Constructor *b = &others[tag];
        same = strcmp(a->name, b->name) == 0 && a->field_count == b->field_count;
        for (uint32_t i = 0; same && i < a->field_count; i++) {
            same = same_types(a->fields[i], b->fields[i]);
        }
    }
    return same;
}

// The first declaration of a name gives the constructors, and later ones must agree.
static bool finish_declaration(TypeCopier *copier, CopiedDeclaration copied) {
    Arena *arena = copier->table->arena;
    uint32_t count = copied.original->constructor_count;
    Constructor *constructors =
        arena_copy(arena, copied.original->constructors, count, sizeof *constructors);
    for (uint32_t tag = 0; constructors && tag < count; tag++) {
        Constructor *constructor = &constructors[tag];
        constructor->declaration = copied.copy;
        constructor->name = arena_string(arena, constructor->name, strlen(constructor->name));
        constructor->fields =
            copy_types(copier, arena, constructor->fields, constructor->field_count);
        if (!constructor->name || !constructor->fields) {
            return false;
        }
    }
    if (!constructors || !copied.copy->constructors) {
        copied.copy->constructors = constructors;
        copied.copy->constructor_count = constructors ? count : 0;
        return constructors;
    }
    return (copied.copy->parameter_count == copied.original->parameter_count &&
            same_constructors(copied.copy, constructors, count)) ||
           fail_to_match(copier, copied.copy);
}

static bool finish_declarations(TypeCopier *copier) {
    for (size_t i = 0; i < copier->unfinished.count; i++) {
        if (!finish_declaration(copier, copier->unfinished.items[i])) {
            return false;
        }
    }
    copier->unfinished.count = 0;
    return true;
}

const Type *type_copy(TypeCopier *copier, const Type *type) {
    const Type *copy = copy_type(copier, type);
    return copy && finish_declarations(copier) ? copy : NULL;
}

const DataDeclaration *declaration_copy(TypeCopier *copier, const DataDeclaration *declaration) {
    const DataDeclaration *copy = copy_declaration(copier, declaration);
    return copy && finish_declarations(copier) ? copy : NULL;
}

bool type_copier_share_all(TypeCopier *copier) {
    for (size_t i = copier->table->declarations.count; i-- > 0;) {
        DataDeclaration *declaration = copier->table->declarations.items[i];
        const char *name = declaration->name;
        MapEntry *entry = map_insert(copier->arena, copier->shared, name, strlen(name));
        if (!entry) {
            return false;
        }
        entry->pointer = declaration;
    }
    return true;
}
