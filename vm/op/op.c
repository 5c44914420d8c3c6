#include "vm/op/op.h"

#include "vm/op/authoring.h"

const Op *op_find(const OpTable *table, const char *name) {
    for (const Op *const *family = table->families; *family; family++) {
        for (const Op *op = *family; op->name; op++) {
            if (*op->name == *name && strcmp(op->name, name) == 0) {
                return op;
            }
        }
    }
    return NULL;
}

const Op *op_with_id(const OpTable *table, OpId id) {
    for (const Op *const *family = table->families;; family++) {
        for (const Op *op = *family; op->name; op++) {
            if (op->id == id) {
                return op;
            }
        }
    }
}

const Op *op_with_variant(const OpTable *table, OpId id, int variant) {
    const Op *op = op_with_id(table, id);
    while (op->id != id || op->variant != variant) {
        op++;
    }
    return op;
}

const Op *op_at(const OpTable *table, size_t index) {
    for (const Op *const *family = table->families; *family; family++) {
        for (const Op *op = *family; op->name; op++) {
            if (index-- == 0) {
                return op;
            }
        }
    }
    return NULL;
}

static int count_operands(const Op *op, unsigned with_flags) {
    int count = 0;
    for (const OperandSpec *spec = op->operands; spec && spec->name; spec++) {
        count += (spec->flags & with_flags) == with_flags;
    }
    return count;
}

int op_operand_count(const Op *op) { return count_operands(op, 0); }

const OperandSpec *op_operand_spec(const Op *op, int count, int index) {
    int tuples = count_operands(op, OPERAND_TUPLE);
    if (!tuples) {
        return &op->operands[index];
    }
    int tuple_length = (count - (op_operand_count(op) - tuples)) / tuples;
    const OperandSpec *spec = op->operands;
    while ((index -= spec->flags & OPERAND_TUPLE ? tuple_length : 1) >= 0) {
        spec++;
    }
    return spec;
}

static bool check_operand_count(OpCall *call) {
    int declared = op_operand_count(call->op);
    int tuples = count_operands(call->op, OPERAND_TUPLE);
    if (tuples && call->in_count < declared) {
        return op_fail(call, "expected a tuple of at least one tensor, but found an empty one");
    }
    if (tuples) {
        return (call->in_count - declared) % tuples == 0 ||
               op_fail(call, "expected tuples of the same length");
    }
    int required = declared - count_operands(call->op, OPERAND_OPTIONAL);
    int nearest = call->in_count < required ? required : declared;
    return (call->in_count >= required && call->in_count <= declared) ||
           op_fail(call, "expected %d argument%s, but found %d", nearest, nearest == 1 ? "" : "s",
                   call->in_count);
}

Label dtypes_label(unsigned dtypes) {
    static const struct {
        unsigned set;
        const char *name;
    } GROUPS[] = {{INTEGERS, "an integer dtype"}, {FLOATS, "a float dtype"}};
    Label label = {""};
    for (size_t i = 0; i < COUNT_OF(GROUPS); i++) {
        if ((dtypes & GROUPS[i].set) == GROUPS[i].set) {
            label_append(&label, "%s%s", label.text[0] ? " or " : "", GROUPS[i].name);
            dtypes &= ~GROUPS[i].set;
        }
    }
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (dtype_in(dtype, dtypes)) {
            label_append(&label, "%s%s", label.text[0] ? " or " : "", dtype_name(dtype));
        }
    }
    return label;
}

static bool check_dtype(OpCall *call, int index) {
    const OperandSpec *spec = op_operand_spec(call->op, call->in_count, index);
    DType dtype = call->in[index].dtype;
    if (spec->flags & OPERAND_LIKE_FIRST && dtype != call->in[0].dtype) {
        return op_fail(call, "expected operands of one dtype, but found %s and %s",
                       dtype_name(call->in[0].dtype), dtype_name(dtype));
    }
    return dtype_in(dtype, spec->dtypes) ||
           op_fail(call, "expected %s to have %s, but found %s", spec->name,
                   dtypes_label(spec->dtypes).text, dtype_name(dtype));
}

bool op_check(OpCall *call) {
    const Op *op = call->op;
    for (int i = 0; op->attrs && op->attrs[i].name; i++) {
        if (!attr_check(call->context, call->blame, op->name, &op->attrs[i], &call->attrs[i])) {
            return false;
        }
    }
    bool fits = check_operand_count(call);
    for (int i = 0; fits && i < call->in_count; i++) {
        fits = check_dtype(call, i);
    }
    return fits;
}

bool op_infer(OpCall *call) {
    call->out = NULL;
    call->out_count = 0;
    call->yields_tuple = false;
    call->lacks_values = false;
    if (!call->op->shape(call)) {
        return false;
    }
    call->yields_tuple |= call->out_count != 1;
    return true;
}

bool op_is_static(const OpCall *call) {
    bool settled = !call->lacks_values;
    for (int i = 0; i < call->in_count; i++) {
        settled &= tensor_is_static(&call->in[i]);
    }
    for (int i = 0; i < call->out_count; i++) {
        settled &= tensor_is_static(&call->out[i]);
    }
    return settled;
}

static bool allocate_and_run(OpCall *call) {
    bool has_work = false;
    for (int i = 0; i < call->out_count; i++) {
        const Tensor *result = &call->out[i];
        has_work |= result->count != 0;
        if (tensor_is_static(result)) {
            call->owned[i] =
                tensor_create(call->context, result->dtype, result->rank, result->dims);
            if (!call->owned[i]) {
                return false;
            }
            call->out[i] = call->owned[i]->tensor;
        }
    }
    if (has_work && !call->op->kernel(call)) {
        return false;
    }
    for (int i = 0; i < call->out_count; i++) {
        if (!call->owned[i]) {
            return op_fail(call, "cannot work out the shape of result %d from these operands", i);
        }
    }
    return true;
}

bool op_run(OpCall *call) {
    call->owned =
        arena_new(&call->context->scratch, (size_t)call->out_count, sizeof(TensorObject *));
    if (call->owned && allocate_and_run(call)) {
        return true;
    }
    op_release_results(call);
    return false;
}

void op_release_results(OpCall *call) {
    for (int i = 0; call->owned && i < call->out_count; i++) {
        tensor_release(call->owned[i]);
    }
    call->owned = NULL;
}

double op_flops(const OpCall *call) {
    if (call->op->flops) {
        return call->op->flops(call);
    }
    return call->op->fusion == FUSION_ELEMENTWISE ? (double)call->out[0].count : 0;
}

bool op_fail_within(const OpCall *call) {
    Label operands = {""};
    for (int i = 0; i < call->in_count && i < MAX_RANK; i++) {
        label_append(&operands, "%s%s", i ? ", " : "", tensor_label(&call->in[i]).text);
    }
    return fail_within(call->context, "in %s(%s%s)", call->op->name, operands.text,
                       call->in_count > MAX_RANK ? ", ..." : "");
}

Attr *op_attrs(Arena *arena, const Op *op, const NamedAttr *given) {
    int count = schema_size(op->attrs);
    Attr *attrs = arena_new(arena, (size_t)count, sizeof *attrs);
    for (int i = 0; attrs && i < count; i++) {
        attrs[i] = op->attrs[i].fallback;
    }
    for (; attrs && given && given->name; given++) {
        int index = schema_find(op->attrs, given->name);
        if (index < 0) {
            context_report(arena->context, STATUS_PROGRAM, "%s has no attribute %s", op->name,
                           given->name);
            return NULL;
        }
        attrs[index] = given->value;
        if (!attr_keep(arena, &attrs[index])) {
            return NULL;
        }
    }
    return attrs;
}
