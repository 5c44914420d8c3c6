// Runs the steps that check, build and take apart values.
#include <inttypes.h>
#include <stdlib.h>

#include "vm/run/interpreter.h"
#include "vm/value/open_types.h"

Value *name_cell(const Activation *at, int64_t name) {
    const Routine *routine = at->routine;
    const int64_t *found =
        bsearch(&name, routine->names, routine->name_count, sizeof name, compare_names);
    uint32_t index = (uint32_t)(found - routine->names);
    return &at->registers[routine->register_count - routine->name_count + index];
}

// The first tensor to show a named dimension sets it for the rest of the call.
static bool check_name(const Activation *at, int64_t name, int64_t size) {
    Value *cell = name_cell(at, name);
    if (cell->kind == VALUE_EMPTY) {
        cell->kind = VALUE_SCALAR;
        memcpy(cell->scalar, &size, sizeof size);
    }
    int64_t earlier;
    memcpy(&earlier, cell->scalar, sizeof earlier);
    return earlier == size ||
           fail(&at->vm->context, STATUS_RUNTIME,
                "expected the dimension %s to be %" PRId64 " as before, but found %" PRId64,
                at->routine->module->types.dim_names.items[dim_name_index(name)], earlier, size);
}

static bool check_shapes(const Activation *at, const Value *value, const Type *type) {
    if (value->kind == VALUE_TUPLE) {
        bool fits = true;
        for (uint32_t i = 0; fits && i < type->count; i++) {
            fits = check_shapes(at, &value->record->fields[i], type->items[i]);
        }
        return fits;
    }
    if (value->kind != VALUE_TENSOR) {
        return true;
    }
    const Tensor *tensor = &value->boxed->tensor;
    if (!tensors_agree(&type->tensor, tensor)) {
        return fail(&at->vm->context, STATUS_RUNTIME, "expected a tensor of shape %s, but found %s",
                    dims_label(type->tensor.dims, type->tensor.rank).text,
                    dims_label(tensor->dims, tensor->rank).text);
    }
    for (int i = 0; at->step->kind == STEP_CHECK && i < tensor->rank; i++) {
        if (dim_is_named(type->tensor.dims[i]) &&
            !check_name(at, type->tensor.dims[i], tensor->dims[i])) {
            return false;
        }
    }
    return true;
}

static bool make_record(const Activation *at, Value *result) {
    const Step *step = at->step;
    ValueKind kind = step->record_kind;
    Object *owner = kind == VALUE_TUPLE ? NULL : &at->routine->module->resource.object;
    Record *record = record_create(&at->vm->context, kind, step->in_count, owner);
    if (!record) {
        return false;
    }
    *result = (Value){.kind = kind, .record = record};
    for (uint32_t i = 0; i < step->in_count; i++) {
        record_fill(record, i, slot_take(&step->slots[i], at->registers));
    }
    if (kind == VALUE_DATA) {
        record->constructor = step->constructor;
    } else if (kind == VALUE_CLOSURE) {
        record->routine = step->routine;
    } else if (kind == VALUE_REFERENCE) {
        record->type = step->type;
        record->object.may_cycle = !step->type->items[0]->is_plain;
    }
    return true;
}

static bool write_reference(const Activation *at, Record *reference, Value *result) {
    Record *unit = record_create(&at->vm->context, VALUE_TUPLE, 0, NULL);
    if (!unit) {
        return false;
    }
    *result = (Value){.kind = VALUE_TUPLE, .record = unit};
    if (value_may_cycle(slot_value(&at->step->slots[1], at->registers)) &&
        !reference->object.is_tracked &&
        !cycles_track(&at->vm->context, &at->vm->cycles, reference)) {
        return false;
    }
    Value previous = reference->fields[0];
    reference->fields[0] = slot_take(&at->step->slots[1], at->registers);
    value_clear(&previous);
    return true;
}

static void vacate_reference(const Activation *at, Record *reference) {
    bool may_be_seen = at->vm->shares_references;
    for (uint32_t i = 1; i < at->step->in_count; i++) {
        may_be_seen |= slot_value(&at->step->slots[i], at->registers)->record == reference;
    }
    if (!may_be_seen) {
        value_clear(&reference->fields[0]);
    }
}

// Users do not know the constructors of ONNX's unions, so those speak of what they hold.
static bool fail_to_take_field(Context *context, const Constructor *expected,
                               const Record *record) {
    if (!declaration_is_open(expected->declaration, OPEN_UNION)) {
        return fail(context, STATUS_RUNTIME, "expected a value made by %s, but found %s",
                    expected->name, record->constructor->name);
    }
    Value held = record->fields[0];
    while (held.kind == VALUE_DATA &&
           declaration_is_open(held.record->constructor->declaration, OPEN_UNION)) {
        held = held.record->fields[0];
    }
    Label found = {"None or a sequence"};
    if (held.kind == VALUE_TENSOR || held.kind == VALUE_SCALAR) {
        Tensor tensor = value_tensor(&held);
        found = tensor_label(&tensor);
    }
    return fail(context, STATUS_RUNTIME, "expected a value of the declared type, but found %s",
                found.text);
}

static Value read_field(const Step *step, Record *record) {
    Value field = record->fields[step->field];
    if (!step->reuses_operand || !object_is_unique(&record->object)) {
        return value_retain(field);
    }
    record->fields[step->field].kind = VALUE_EMPTY;
    return field;
}

static bool fail_to_match(Context *context, const Value *value) {
    if (value->kind == VALUE_DATA) {
        return fail(context, STATUS_RUNTIME,
                    "no arm of this match fits the value, which was made by %s",
                    value->record->constructor->name);
    }
    return fail(context, STATUS_RUNTIME, "no arm of this match fits the value");
}

static bool read_value(const Activation *at, const Value *operand, Value *result) {
    const Step *step = at->step;
    Context *context = &at->vm->context;
    Record *record = operand->record;
    switch (step->kind) {
    case STEP_IS:
        *result = (Value){VALUE_SCALAR, DTYPE_BOOL,
                          .scalar = {record->constructor->tag == step->constructor->tag}};
        return true;
    case STEP_FIELD:
        if (record->constructor->tag != step->constructor->tag) {
            return fail_to_take_field(context, step->constructor, record);
        }
        *result = read_field(step, record);
        return true;
    case STEP_PROJECT:
        *result = read_field(step, record);
        return true;
    case STEP_REF_VACATE:
        vacate_reference(at, record);
        return true;
    case STEP_RELEASE:
        return true;
    case STEP_REF_READ:
        *result = value_retain(record->fields[0]);
        return result->kind != VALUE_EMPTY ||
               fail(context, STATUS_RUNTIME,
                    "this reference was in a cycle, and was emptied when its VM was released");
    case STEP_REF_WRITE:
        return write_reference(at, record, result);
    default:
        return fail_to_match(context, operand);
    }
}

bool run_value_step(const Activation *at) {
    const Step *step = at->step;
    Value unused;
    Value *result = step->out_count ? &at->registers[step->slots[step->in_count].index] : &unused;
    if (step->kind == STEP_RECORD) {
        return make_record(at, result);
    }
    Value *operand = slot_value(step->slots, at->registers);
    if (step->kind == STEP_GUARD || step->kind == STEP_CHECK) {
        // Later steps take a tensor of known size to be dense.
        bool is_sized = operand->kind == VALUE_TENSOR && tensor_is_static(&step->type->tensor);
        bool fits = check_shapes(at, operand, step->type) &&
                    (!is_sized || value_make_dense(&at->vm->context, operand));
        if (fits && step->out_count) {
            *result = slot_take(step->slots, at->registers);
        }
        return fits;
    }
    bool done = read_value(at, operand, result);
    release_last_uses(at);
    return done;
}
