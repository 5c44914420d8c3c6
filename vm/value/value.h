// Run-time values: scalars held in place, and counted objects that any thread may release.
#pragma once

#include "vm/core/context.h"
#include "vm/value/tensor.h"

typedef struct Constructor Constructor;
typedef struct Routine Routine;
typedef struct Type Type;

typedef enum ValueKind {
    VALUE_EMPTY,
    VALUE_SCALAR,
    VALUE_TENSOR, // this and the rest are objects
    VALUE_TUPLE,
    VALUE_DATA,
    VALUE_CLOSURE,
    VALUE_REFERENCE,
    VALUE_RESOURCE,
} ValueKind;

typedef struct Object {
    union {
        atomic_size_t references;
        struct Object *next_dead;
    };
    ValueKind kind;
    union {
        bool is_host_writable; // on the last owner of a tensor's elements: the host may change them
        bool leads_to_reference; // on a record, which may be one itself
    };
    // For vm/run/cycles.c.
    bool may_cycle;  // it is, or leads to, a reference to more than tensors and tuples
    bool is_tracked; // by a VM, as a reference that may close a cycle
    bool is_marked;
    // What the object points into and keeps alive: a view's base, a closure's module. May be NULL.
    struct Object *owner;
} Object;

// A heap block that needs work before it is freed: a module, or a host's buffer.
typedef struct Resource {
    Object object;
    void (*dispose)(struct Resource *resource);
} Resource;

// Whether the running call may update a tensor that its lender holds too (vm/run/loans.c).
typedef enum Loan {
    LOAN_NONE,
    LOAN_FIXED,       // its elements must stay where they are
    LOAN_MOVABLE,     // they may also move, to make room for more
    LOAN_LENGTHENED,  // likewise, but only along the axis that `row_axes` leads to
    LOAN_OVERWRITTEN, // like LOAN_FIXED, once the call has changed some
} Loan;

// Its elements never change once anything else can see it.
typedef struct TensorObject {
    Object object;
    Tensor tensor;
    size_t capacity; // the bytes that its elements may grow to; 0 unless an append made it
    size_t hidden;   // for a view of a part: the other bytes that it keeps alive
    Loan loan;
    int64_t zero_rows; // only during a loan: as in OpCall
} TensorObject;

typedef struct Record Record;

// Inside registers and records, a tensor of rank 0 is always a VALUE_SCALAR, so that loops and
// counters allocate nothing. Empty when zeroed.
typedef struct Value {
    ValueKind kind;
    DType dtype; // of a scalar
    union {
        Object *object;
        TensorObject *boxed;
        Record *record;
        unsigned char scalar[8];
    };
} Value;

// A tuple, a constructor's fields, a closure's captures, or the one cell of a reference.
struct Record {
    Object object;
    union {
        const Constructor *constructor; // VALUE_DATA
        const Routine *routine;         // VALUE_CLOSURE
        const Type *type;               // VALUE_REFERENCE: the type of the reference itself
    };
    Record *next_visited; // these two are the cycle collector's
    uint32_t holders;
    uint32_t count;
    Value fields[];
};

static inline void *object_retain(Object *object) {
    if (object) {
        atomic_fetch_add_explicit(&object->references, 1, memory_order_relaxed);
    }
    return object;
}

// Accepts NULL. Frees a list of any length without recursion.
void object_release(Object *object);

static inline bool object_is_unique(const Object *object) {
    return atomic_load_explicit(&object->references, memory_order_acquire) == 1;
}

static inline Value value_retain(Value value) {
    if (value.kind >= VALUE_TENSOR) {
        object_retain(value.object);
    }
    return value;
}

// Releases the value and leaves it empty.
static inline void value_clear(Value *value) {
    if (value->kind >= VALUE_TENSOR) {
        object_release(value->object);
    }
    value->kind = VALUE_EMPTY;
}

// Takes over a reference. A tensor of rank 0 is unboxed.
Value value_adopt(Object *object);

// A new reference to the value as an object, which boxes a scalar.
Object *value_box(Context *context, Value value);

// A view of a scalar or tensor. A scalar's view points into `value`.
static inline Tensor value_tensor(Value *value) {
    if (value->kind == VALUE_SCALAR) {
        return (Tensor){.dtype = value->dtype, .count = 1, .data = value->scalar};
    }
    return value->boxed->tensor;
}

// A tensor with uninitialised elements. An impossible shape fails as STATUS_INPUT.
TensorObject *tensor_create(Context *context, DType dtype, int rank, const int64_t *dims);
TensorObject *tensor_create_for(Context *context, DType dtype, int rank, const int64_t *dims,
                                Lifetime lifetime);

// The same for a valid shape, with a capacity of `room` bytes more than it needs.
TensorObject *tensor_create_with_room(Context *context, const Tensor *like, size_t room);

// Gives a private tensor other dimensions, of the same rank and within its capacity.
void tensor_grow(TensorObject *tensor, const Tensor *like);

// Moves the elements to memory that has room for `length` items along an axis. Only the caller may
// be using the object.
bool tensor_move(Context *context, TensorObject *tensor, int axis, int64_t length);

// A view of the first `length` items along an axis, which has the rest as room to grow. It is a
// view of a copy if the tensor's rows begin at another axis.
TensorObject *tensor_shortened(Context *context, TensorObject *tensor, int axis, int64_t length);

// Whether the caller's reference is the only way to the elements.
bool object_is_private(const Object *object);

static inline bool tensor_is_private(const TensorObject *tensor) {
    return object_is_private(&tensor->object);
}

// The object that holds the elements.
Object *tensor_storage(TensorObject *tensor);

// Frees a large tensor's elements and sets its data to NULL, if the caller alone can see them.
bool tensor_give_up_elements(TensorObject *tensor);

// A dense copy.
TensorObject *tensor_clone(Context *context, const Tensor *tensor);

// Replaces each tensor that has a row stride with a dense copy, also inside tuples.
bool value_make_dense(Context *context, Value *value);

// A tensor over the view's data, which `owner` (retained, or NULL) keeps alive.
TensorObject *tensor_share(Context *context, const Tensor *view, Object *owner);

static inline void tensor_release(TensorObject *tensor) { object_release((Object *)tensor); }

// A record with empty fields, which retains `owner`.
Record *record_create(Context *context, ValueKind kind, size_t count, Object *owner);

static inline bool value_may_cycle(const Value *value) {
    return value->kind > VALUE_TENSOR && value->object->may_cycle;
}

static inline bool value_leads_to_reference(const Value *value) {
    return value->kind > VALUE_TENSOR && value->object->leads_to_reference;
}

// Gives a new record one of its fields, and takes the value over.
static inline void record_fill(Record *record, size_t index, Value value) {
    record->fields[index] = value;
    record->object.may_cycle |= value_may_cycle(&value);
    record->object.leads_to_reference |= value_leads_to_reference(&value);
}

// A zeroed block of `size` bytes that starts with a Resource.
void *resource_create(Context *context, size_t size, void (*dispose)(Resource *resource));
