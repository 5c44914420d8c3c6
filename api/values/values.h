// What the API's files share about the values that hosts hold.
#pragma once

#include "api/entry.h"

// The object as a value, with no reference of its own.
static inline Value value_borrow(Object *object) {
    Value value = {.kind = object->kind, .object = object};
    bool is_scalar = value.kind == VALUE_TENSOR && value.boxed->tensor.rank == 0;
    return is_scalar ? value_adopt(object_retain(object)) : value;
}

static inline Value value_of_tensor(TensorObject *tensor) { return value_borrow(&tensor->object); }

// "Tensor[(2), int8]", "a tuple of 3 fields", "a function"...
Label value_label(Value value);

// The type that a closure or a reference carries. NULL for other values.
const Type *value_own_type(Value value);

// The value's tensor. Fails as STATUS_USAGE on NULL and on other kinds.
TensorObject *require_tensor(Context *context, const tl_value *value);

static inline tl_tensor tensor_for_host(const Tensor *tensor) {
    return (tl_tensor){(tl_dtype)tensor->dtype, tensor->rank, tensor->dims, tensor->data,
                       tensor->count};
}

// Checks a host's dtype and shape, but not its data.
bool tensor_from_host(Context *context, const tl_tensor *tensor, Tensor *out_view);

// A tensor over a host's buffer. `release` is called only after a success.
TensorObject *tensor_over_host(Context *context, const Tensor *view, void (*release)(void *user),
                               void *user);

bool tensor_is_over_host(const TensorObject *tensor);

// Stands in a tuple for a field that tl_field_get refuses with this message. To all else it is ().
Record *refused_field_create(Context *context, const char *message);

// Visits a value and the fields of its tuples and data values, depth first and without recursion.
typedef struct WalkLevel {
    Record *record;
    size_t next;
} WalkLevel;

typedef struct Walk {
    Arena *arena;
    ARRAY(WalkLevel) levels; // the records that are open
    // Both return false to end the walk. `visit` sees each value before its fields, and `close`,
    // which may be NULL, sees each record after them.
    bool (*visit)(struct Walk *walk, Value *value);
    bool (*close)(struct Walk *walk, const Record *record);
} Walk;

bool walk_value(Walk *walk, Value root);
