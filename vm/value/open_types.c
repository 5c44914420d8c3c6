#include "vm/value/open_types.h"

typedef struct Outline {
    const char *name;
    uint32_t parameter_count;
    uint32_t constructor_count;
    const char *constructors[2];
    uint32_t field_counts[2];
} Outline;

static const Outline OUTLINES[OPEN_KIND_COUNT] = {
    [OPEN_UNION] = {"OnnxUnion", 2, 2, {"OnnxFirst", "OnnxOther"}, {1, 1}},
    [OPEN_SEQUENCE] = {"OnnxSequence", 1, 2, {"OnnxEnd", "OnnxCell"}, {0, CELL_FIELD_COUNT}},
    [OPEN_NONE] = {"OnnxNone", 0, 1, {"OnnxAbsent"}},
};

// It drops the last term of the length as a skew binary number.
size_t sequence_jump(size_t length) {
    size_t rest = length;
    for (size_t term = SIZE_MAX; term; term /= 2) {
        while (rest > term) {
            rest -= term;
        }
        if (rest == term) {
            break;
        }
    }
    return length - rest;
}

static const Type *field_type(TypeTable *table, const DataDeclaration *declaration, OpenKind kind,
                              uint32_t tag, uint32_t field) {
    const Type *parameter = type_parameter(table, kind == OPEN_UNION ? tag : 0);
    if (!parameter || field == CELL_ITEM) {
        return parameter;
    }
    return field == CELL_LENGTH ? type_tensor(table, DTYPE_INT64, 0, NULL)
                                : type_data(table, declaration, &parameter);
}

const DataDeclaration *open_type_declare(TypeTable *table, OpenKind kind) {
    const Outline *outline = &OUTLINES[kind];
    DataDeclaration *declaration = type_declare(table, outline->name, outline->parameter_count);
    Constructor *constructors =
        declaration ? arena_new(table->arena, outline->constructor_count, sizeof *constructors)
                    : NULL;
    bool done = constructors;
    for (uint32_t tag = 0; done && tag < outline->constructor_count; tag++) {
        uint32_t count = outline->field_counts[tag];
        const Type **fields = arena_new(table->arena, count, sizeof(const Type *));
        done = fields;
        for (uint32_t i = 0; done && i < count; i++) {
            fields[i] = field_type(table, declaration, kind, tag, i);
            done = fields[i];
        }
        constructors[tag] =
            (Constructor){declaration, outline->constructors[tag], tag, count, fields};
    }
    if (!done) {
        return NULL;
    }
    declaration->constructors = constructors;
    declaration->constructor_count = outline->constructor_count;
    return declaration;
}

bool declaration_is_open(const DataDeclaration *declaration, OpenKind kind) {
    const Outline *outline = &OUTLINES[kind];
    bool is = declaration->parameter_count == outline->parameter_count &&
              declaration->constructor_count == outline->constructor_count &&
              strcmp(declaration->name, outline->name) == 0;
    for (uint32_t tag = 0; is && tag < outline->constructor_count; tag++) {
        is = declaration->constructors[tag].field_count == outline->field_counts[tag];
    }
    return is;
}

bool type_is_open(const Type *type, OpenKind kind) {
    return type->kind == TYPE_DATA && declaration_is_open(type->declaration, kind);
}

const Type *type_alternative(const Type *type, size_t index) {
    for (; type_is_open(type, OPEN_UNION); type = type->items[UNION_OTHER]) {
        if (index-- == 0) {
            return type->items[UNION_FIRST];
        }
    }
    return index ? NULL : type;
}

bool type_is_optional(const Type *type) {
    while (type_is_open(type, OPEN_UNION)) {
        type = type->items[UNION_OTHER];
    }
    return type_is_open(type, OPEN_NONE);
}
