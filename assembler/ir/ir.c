#include "assembler/ir/ir.h"

#include <xxhash.h>

#include "assembler/ir/types.h"

void ir_open(IrProgram *program, Context *context, const OpTable *ops, Source source) {
    *program = (IrProgram){.context = context,
                           .ops = ops,
                           .source = source,
                           .code = {.context = context},
                           .arena = {.context = context},
                           .types = {.arena = &program->arena}};
}

void ir_close(IrProgram *program) {
    for (size_t i = 0; i < program->tensors.count; i++) {
        tensor_release(program->tensors.items[i]);
    }
    arena_release(&program->code);
    arena_release(&program->arena);
}

void ir_discard_code(IrProgram *program) {
    program->globals.count = 0;
    arena_release(&program->code);
}

const Op *ir_find_op(IrProgram *program, const char *name, size_t length) {
    MapEntry *entry = map_find(&program->operators_by_name, name, length);
    if (entry) {
        return entry->constant;
    }
    Label terminated = {""};
    label_append(&terminated, "%.*s", (int)min_int((int64_t)length, sizeof terminated), name);
    return op_find(program->ops, terminated.text);
}

static void append_attr_key(Text *key, const Attr *value) {
    text_append(key, &value->kind, sizeof value->kind);
    if (value->kind == ATTR_STRING) {
        text_append(key, value->string, strlen(value->string) + 1);
    } else if (value->kind == ATTR_INTS || value->kind == ATTR_REALS || value->kind == ATTR_PAIRS) {
        text_append(key, &value->count, sizeof value->count);
        text_append(key, value->ints, (size_t)value->count * sizeof *value->ints);
    } else if (value->kind != ATTR_NONE) {
        text_append(key, &value->integer, sizeof value->integer);
    }
}

static const IrOperation *new_operation(IrProgram *program, const Op *op, const Attr *attrs) {
    int count = schema_size(op->attrs);
    Attr *kept = arena_copy(&program->arena, attrs, (size_t)count, sizeof *attrs);
    bool done = kept;
    for (int i = 0; done && i < count; i++) {
        done = attr_check(program->context, STATUS_PROGRAM, op->name, &op->attrs[i], &kept[i]) &&
               attr_keep(&program->arena, &kept[i]);
    }
    MapEntry *named =
        done ? map_insert(&program->arena, &program->operators_by_name, op->name, strlen(op->name))
             : NULL;
    if (!named) {
        return NULL;
    }
    named->constant = op;
    return arena_copy(&program->arena, &(IrOperation){op, kept}, 1, sizeof(IrOperation));
}

const IrOperation *ir_operation(IrProgram *program, const Op *op, const Attr *attrs) {
    Text key = {.context = program->context};
    text_append(&key, &op, sizeof op);
    for (int i = 0, count = schema_size(op->attrs); i < count; i++) {
        append_attr_key(&key, &attrs[i]);
    }
    MapEntry *entry =
        key.failed ? NULL : map_insert(&program->arena, &program->operations, key.data, key.size);
    text_release(&key);
    if (entry && !entry->constant) {
        entry->constant = new_operation(program, op, attrs);
    }
    return entry ? entry->constant : NULL;
}

// Weights are told apart by samples, since a match is compared in full anyway.
static uint64_t fingerprint(const char *bytes, size_t size) {
    enum { SAMPLES = 64, SAMPLE_SIZE = 1024 };
    if (size <= (size_t)SAMPLES * SAMPLE_SIZE) {
        return XXH3_64bits(bytes, size);
    }
    uint64_t hash = 0;
    for (size_t i = 0; i < SAMPLES; i++) {
        size_t offset = (size - SAMPLE_SIZE) / (SAMPLES - 1) * i;
        hash = XXH3_64bits_withSeed(bytes + offset, SAMPLE_SIZE, hash);
    }
    return hash;
}

// Pools `view`, which is the tensor's if there is one.
static IrValue *pool_constant(IrProgram *program, const Tensor *view, TensorObject *tensor) {
    const Type *type = type_tensor(&program->types, view->dtype, view->rank, view->dims);
    if (!type) {
        return NULL;
    }
    size_t size = tensor_bytes(view);
    uint64_t key[] = {type->index, fingerprint(view->data, size)};
    MapEntry *entry = map_insert(&program->arena, &program->constants_by_content, key, sizeof key);
    if (!entry) {
        return NULL;
    }
    IrValue *value = entry->pointer;
    if (value && (!size || memcmp(value->tensor->tensor.data, view->data, size) == 0)) {
        return value;
    }
    tensor = tensor ? object_retain(&tensor->object) : tensor_clone(program->context, view);
    if (!tensor || !ARRAY_PUSH(&program->arena, &program->tensors, tensor)) {
        tensor_release(tensor);
        return NULL;
    }
    IrValue constant = {.kind = IR_CONSTANT, .type = type, .tensor = tensor};

    return entry->pointer = arena_copy(&program->arena, &constant, 1, sizeof constant);
}

IrValue *ir_adopt_constant(IrProgram *program, TensorObject *tensor) {
    IrValue *value = tensor ? pool_constant(program, &tensor->tensor, tensor) : NULL;
    tensor_release(tensor);
    return value;
}

IrValue *ir_constant(IrProgram *program, const Tensor *view) {
    return pool_constant(program, view, NULL);
}

IrValue *ir_bool(IrProgram *program, bool truth) {
    Tensor view = tensor_view(DTYPE_BOOL, 0, NULL, &truth);
    return ir_constant(program, &view);
}

Tensor ir_tensor(const IrValue *value) {
    if (value->kind == IR_CONSTANT) {
        return value->tensor->tensor;
    }
    Tensor tensor = value->type->tensor;
    tensor.elements = value->elements;
    return tensor;
}

bool ir_has_effects(const IrValue *value) {
    switch (value->kind) {
    case IR_REF_WRITE:
    case IR_CALL:
    case IR_FAIL:
        return true;
    case IR_OPERATOR:
        return value->operation->op->traits & OP_IS_RANDOM;
    case IR_CHECK:
        return type_narrows(value->operands[0]->type, value->type);
    case IR_IF:
        return value->branches[0]->has_effects || value->branches[1]->has_effects;
    default:
        return false;
    }
}
