#include "assembler/onnx/unions.h"

#include "assembler/ir/types.h"
#include "assembler/onnx/graph/graph.h"
#include "assembler/onnx/sequences.h"

// A union has at most one alternative in each place, in this order. Tensors go by rank.
enum { SEQUENCE_PLACE = MAX_RANK + 1, NONE_PLACE, PLACE_COUNT };

static int place_of(const Type *type) {
    return type->kind == TYPE_TENSOR       ? type->tensor.rank
           : type_is_open(type, OPEN_NONE) ? NONE_PLACE
                                           : SEQUENCE_PLACE;
}

static const Type *checked(OnnxNode *node, const Type *type) {
    return type && !node->failed ? type : (void *)node_check(node, NULL);
}

// Symbols stay out of the arguments, since they speak of one tensor and not of all that a type has.
const Type *open_type_of(OnnxNode *node, OpenKind kind, const Type *const *arguments) {
    IrProgram *program = node->builder.program;
    const DataDeclaration **declaration = &node->scope->importer->open_declarations[kind];
    if (!node->failed && !*declaration) {
        *declaration = open_type_declare(&program->types, kind);
        node->failed =
            !*declaration || !ARRAY_PUSH(&program->arena, &program->declarations, *declaration);
    }
    const Type *type = node->failed ? NULL : type_data(&program->types, *declaration, arguments);
    return checked(node, type ? type_without_names(&program->types, type) : NULL);
}

const Type *none_type(OnnxNode *node) {
    return open_type_of(node, OPEN_NONE, (const Type *[]){NULL});
}

static const Type *refuse_to_unite(OnnxNode *node, const Type *a, const Type *b) {
    return node_refuse(node, "expected values of one dtype, but found %s and %s",
                       type_label(a).text, type_label(b).text);
}

// For two types of one place. Only the first may be NULL.
static const Type *share_place(OnnxNode *node, const Type *a, const Type *b) {
    if (!a || types_alike(a, b)) {
        return a ? checked(node, type_join(&node->builder.program->types, a, b)) : b;
    }
    if (a->kind == TYPE_TENSOR) {
        return refuse_to_unite(node, a, b);
    }
    const Type *item = unite_items(node, unite_items(node, NULL, a), b);
    return open_type_of(node, OPEN_SEQUENCE, &item);
}

static void add_alternatives(OnnxNode *node, const Type **places, const Type *type) {
    const Type *alternative;
    for (size_t i = 0; !node->failed && (alternative = type_alternative(type, i)); i++) {
        const Type **place = &places[place_of(alternative)];
        *place = share_place(node, *place, alternative);
    }
}

const Type *union_of(OnnxNode *node, const Type *a, const Type *b) {
    if (node->failed || a == b) {
        return checked(node, a);
    }
    const Type *places[PLACE_COUNT] = {0};
    add_alternatives(node, places, a);
    add_alternatives(node, places, b);
    const Type *all = NULL;
    const Type *tensor = NULL;
    for (int i = PLACE_COUNT; !node->failed && i-- > 0;) {
        const Type *type = places[i];
        if (type && i < SEQUENCE_PLACE) {
            if (tensor && tensor->tensor.dtype != type->tensor.dtype) {
                return refuse_to_unite(node, type, tensor);
            }
            tensor = type;
        }
        if (type) {
            all = all ? open_type_of(node, OPEN_UNION, (const Type *[]){type, all}) : type;
        }
    }
    return checked(node, all);
}

void expect_tensor(OnnxNode *node, const IrValue *value, const char *what) {
    const Type *type;
    for (size_t i = 0; value && (type = type_alternative(value->type, i)); i++) {
        if (type->kind != TYPE_TENSOR) {
            node_refuse(node, "expected a tensor as %s, but found %s", what, type_label(type).text);
        }
    }
}

static const Constructor *constructor_of(const Type *type, int tag) {
    return &type->declaration->constructors[tag];
}

IrValue *build_construct(OnnxNode *node, const Type *type, int tag, IrValue *const *fields) {
    return node->failed ? NULL
                        : node_check(node, ir_construct(&node->builder, type,
                                                        constructor_of(type, tag), fields));
}

IrValue *build_is(OnnxNode *node, IrValue *value, int tag) {
    return node->failed
               ? NULL
               : node_check(node, ir_is(&node->builder, value, constructor_of(value->type, tag)));
}

IrValue *build_data_field(OnnxNode *node, IrValue *value, int tag, int field) {
    return node->failed
               ? NULL
               : node_check(node, ir_field(&node->builder, value, constructor_of(value->type, tag),
                                           (uint32_t)field));
}

IrValue *build_none(OnnxNode *node) { return build_construct(node, none_type(node), 0, NULL); }

IrValue *end_uniting_if(OnnxNode *node, Conditional *conditional, IrValue *false_result) {
    if (!node->failed) {
        IrBlock *if_true = conditional->if_true;
        IrBlock *if_false = node->builder.block;
        const Type *type = union_of(node, if_true->result->type, false_result->type);
        node->builder.block = if_true;
        if_true->result = build_as(node, if_true->result, type);
        node->builder.block = if_false;
        false_result = build_as(node, false_result, type);
    }
    return end_if(node, conditional, false_result);
}

IrValue *build_match(OnnxNode *node, IrValue *value, MatchArm *arm, const void *state) {
    if (node->failed || !is_open(value, OPEN_UNION)) {
        return node->failed ? NULL : node_check(node, arm(node, value, state));
    }
    Conditional is_first = begin_if(node, build_is(node, value, UNION_FIRST));
    begin_else(node, &is_first,
               build_match(node, build_data_field(node, value, UNION_FIRST, 0), arm, state));
    return end_uniting_if(
        node, &is_first,
        build_match(node, build_data_field(node, value, UNION_OTHER, 0), arm, state));
}

static IrValue *inject(OnnxNode *node, IrValue *alternative, const void *state) {
    const Type *type = state;
    if (!type_is_open(type, OPEN_UNION)) {
        return types_alike(alternative->type, type) ? alternative
                                                    : build_sequence_as(node, alternative, type);
    }
    bool is_first = place_of(alternative->type) == place_of(type->items[UNION_FIRST]);
    int tag = is_first ? UNION_FIRST : UNION_OTHER;
    IrValue *field = inject(node, alternative, type->items[tag]);
    return build_construct(node, type, tag, &field);
}

IrValue *build_as(OnnxNode *node, IrValue *value, const Type *type) {
    note_read(value);
    return node->failed                     ? NULL
           : types_alike(value->type, type) ? value
                                            : build_match(node, value, inject, type);
}

IrValue *build_narrowed(OnnxNode *node, IrValue *value, const Type *type, const char *message) {
    while (is_open(value, OPEN_UNION)) {
        int tag = types_alike(value->type->items[UNION_FIRST], type) ? UNION_FIRST : UNION_OTHER;
        build_require(node, build_is(node, value, tag), message);
        value = build_data_field(node, value, tag, 0);
    }
    return value;
}
