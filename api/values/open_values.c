// The recursion here follows types, whose depth is bounded. A program may have declared look-alikes
// of the open types, so nothing is taken for granted of a value's fields.
#include "api/values/open_values.h"

#include "vm/value/open_types.h"

enum { ITEMS_BETWEEN_POLLS = 1024 };

static const DataDeclaration HOST_SEQUENCE = {"Sequence"};
static const DataDeclaration HOST_NONE = {"None"};
static const Constructor MAKE_SEQUENCE = {&HOST_SEQUENCE, "Sequence"};
static const Constructor MAKE_NONE = {&HOST_NONE, "None"};

tl_kind data_kind(const Record *record) {
    return record->constructor == &MAKE_SEQUENCE ? TL_SEQUENCE
           : record->constructor == &MAKE_NONE   ? TL_NONE
                                                 : TL_DATA;
}

static Record *create_data(Context *context, const Constructor *constructor, size_t count,
                           Module *module) {
    Record *record = record_create(context, VALUE_DATA, count, (Object *)module);
    if (record) {
        record->constructor = constructor;
    }
    return record;
}

Record *host_sequence_create(Context *context, size_t count) {
    return create_data(context, &MAKE_SEQUENCE, count, NULL);
}

static Value value_of(Record *record) {
    return record ? (Value){.kind = record->object.kind, .record = record} : (Value){0};
}

// Takes the replacement over, unless it is empty after a failure.
static bool replace(Value *value, Value replacement) {
    if (replacement.kind != VALUE_EMPTY) {
        value_clear(value);
        *value = replacement;
    }
    return replacement.kind != VALUE_EMPTY;
}

static bool poll_now_and_then(Context *context, size_t index) {
    return (index + 1) % ITEMS_BETWEEN_POLLS != 0 || context_poll(context);
}

// ---- From the host ----------------------------------------------------------------------------

static bool is_meant_as(const Type *type, Value *value) {
    tl_kind kind = value->kind == VALUE_DATA ? data_kind(value->record) : TL_NOTHING;
    if (value->kind == VALUE_SCALAR || value->kind == VALUE_TENSOR) {
        return type->kind == TYPE_TENSOR && type->tensor.rank == value_tensor(value).rank &&
               type->tensor.dtype == value_tensor(value).dtype;
    }
    return kind == TL_SEQUENCE
               ? type_is_open(type, OPEN_SEQUENCE)
               : (kind == TL_NONE || value->kind == VALUE_EMPTY) && type_is_open(type, OPEN_NONE);
}

static Record *construct(Context *context, Module *module, const Type *type, uint32_t tag) {
    const Constructor *constructor = &type->declaration->constructors[tag];
    return create_data(context, constructor, constructor->field_count, module);
}

// Takes the item and the rest over.
static void fill_cell(Record *cell, Value item, Value rest, size_t length) {
    Value jump = rest;
    if (sequence_jump(length) != length - 1) {
        jump = rest.record->fields[CELL_JUMP].record->fields[CELL_JUMP];
    }
    Value count = {VALUE_SCALAR, DTYPE_INT64};
    memcpy(count.scalar, &(int64_t){(int64_t)length}, sizeof(int64_t));
    record_fill(cell, CELL_ITEM, item);
    record_fill(cell, CELL_LENGTH, count);
    record_fill(cell, CELL_REST, rest);
    record_fill(cell, CELL_JUMP, value_retain(jump));
}

static bool sequence_from_host(Context *context, Module *module, const Type *type, Value *value) {
    const Record *given = value->record;
    Value sequence = value_of(construct(context, module, type, SEQUENCE_END));
    for (size_t i = 0; sequence.kind != VALUE_EMPTY && i < given->count; i++) {
        Value item = value_retain(given->fields[i]);
        Record *cell =
            value_from_host(context, module, type->items[0], &item) && poll_now_and_then(context, i)
                ? construct(context, module, type, SEQUENCE_CELL)
                : NULL;
        if (cell) {
            fill_cell(cell, item, sequence, i + 1);
        } else {
            value_clear(&item);
            value_clear(&sequence);
        }
        sequence = value_of(cell);
    }
    return replace(value, sequence);
}

static bool union_from_host(Context *context, Module *module, const Type *type, Value *value) {
    uint32_t tag = is_meant_as(type->items[UNION_FIRST], value) ? UNION_FIRST : UNION_OTHER;
    Record *wrapper = value_from_host(context, module, type->items[tag], value)
                          ? construct(context, module, type, tag)
                          : NULL;
    if (wrapper) {
        record_fill(wrapper, 0, *value);
        *value = value_of(wrapper);
    }
    return wrapper;
}

bool value_from_host(Context *context, Module *module, const Type *type, Value *value) {
    bool fits = false;
    const Type *alternative;
    for (size_t i = 0; !fits && (alternative = type_alternative(type, i)); i++) {
        fits = is_meant_as(alternative, value);
    }
    if (!fits || type->kind == TYPE_TENSOR) {
        return true;
    }
    if (type_is_open(type, OPEN_UNION)) {
        return union_from_host(context, module, type, value);
    }
    return type_is_open(type, OPEN_SEQUENCE)
               ? sequence_from_host(context, module, type, value)
               : replace(value, value_of(construct(context, module, type, 0)));
}

// ---- To the host ------------------------------------------------------------------------------

static bool has_type(const Value *value, const Type *type) {
    return value->kind == VALUE_DATA &&
           value->record->constructor->declaration == type->declaration;
}

static bool is_cell(const Value *value, const Type *type) {
    return has_type(value, type) && value->record->constructor->tag == SEQUENCE_CELL;
}

// Gives a new record a field of another, as the host sees it.
static bool fill_for_host(Context *context, Record *record, size_t index, const Type *type,
                          Value field) {
    value_retain(field);
    bool done = value_to_host(context, type, &field) && poll_now_and_then(context, index);
    record_fill(record, index, field);
    return done;
}

static bool finish(Value *value, Record *record, bool is_filled) {
    if (!is_filled) {
        object_release((Object *)record);
    }
    return is_filled && replace(value, value_of(record));
}

static bool sequence_to_host(Context *context, const Type *type, Value *value) {
    size_t count = 0;
    for (const Value *at = value; is_cell(at, type); at = &at->record->fields[CELL_REST]) {
        count++;
    }
    Record *sequence = host_sequence_create(context, count);
    bool done = sequence;
    for (const Value *at = value; done && count; at = &at->record->fields[CELL_REST]) {
        done = fill_for_host(context, sequence, --count, type->items[0],
                             at->record->fields[CELL_ITEM]);
    }
    return finish(value, sequence, done);
}

static bool tuple_to_host(Context *context, const Type *type, Value *value) {
    Record *tuple = record_create(context, VALUE_TUPLE, type->count, NULL);
    bool done = tuple;
    for (size_t i = 0; done && i < type->count; i++) {
        done = fill_for_host(context, tuple, i, type->items[i], value->record->fields[i]);
    }
    return finish(value, tuple, done);
}

bool value_to_host(Context *context, const Type *type, Value *value) {
    while (type_is_open(type, OPEN_UNION) && has_type(value, type)) {
        type = type->items[value->record->constructor->tag];
        replace(value, value_retain(value->record->fields[0]));
    }
    if (type->is_plain) {
        return true;
    }
    if (type->kind == TYPE_TUPLE && value->kind == VALUE_TUPLE &&
        value->record->count == type->count) {
        return tuple_to_host(context, type, value);
    }
    if (type_is_open(type, OPEN_SEQUENCE)) {
        return sequence_to_host(context, type, value);
    }
    return !type_is_open(type, OPEN_NONE) ||
           replace(value, value_of(create_data(context, &MAKE_NONE, 0, NULL)));
}
