#include "vm/value/value.h"

enum { LARGE_TENSOR_BYTES = 128 << 10 };

static void start_object(Object *object, ValueKind kind, Object *owner) {
    *object = (Object){.references = 1, .kind = kind, .owner = object_retain(owner)};
}

// Drops a reference, and puts an object that has none left on the list of the dead.
static void drop(Object *object, Object **dead) {
    if (object && (object_is_unique(object) ||
                   atomic_fetch_sub_explicit(&object->references, 1, memory_order_acq_rel) == 1)) {
        object->next_dead = *dead;
        *dead = object;
    }
}

void object_release(Object *object) {
    Object *dead = NULL;
    drop(object, &dead);
    while (dead) {
        object = dead;
        dead = object->next_dead;
        if (object->kind == VALUE_RESOURCE) {
            ((Resource *)object)->dispose((Resource *)object);
        } else if (object->kind != VALUE_TENSOR) {
            Record *record = (Record *)object;
            for (size_t i = 0; i < record->count; i++) {
                drop(record->fields[i].kind >= VALUE_TENSOR ? record->fields[i].object : NULL,
                     &dead);
            }
        }
        drop(object->owner, &dead);
        heap_free(object);
    }
}

Value value_adopt(Object *object) {
    Value value = {.kind = object->kind, .object = object};
    if (object->kind != VALUE_TENSOR || value.boxed->tensor.rank > 0) {
        return value;
    }
    const Tensor *tensor = &value.boxed->tensor;
    Value scalar = {.kind = VALUE_SCALAR, .dtype = tensor->dtype};
    memcpy(scalar.scalar, tensor->data, dtype_size(tensor->dtype));
    object_release(object);
    return scalar;
}

Object *value_box(Context *context, Value value) {
    if (value.kind != VALUE_SCALAR) {
        return object_retain(value.object);
    }
    Tensor view = value_tensor(&value);
    return (Object *)tensor_clone(context, &view);
}

// One block holds the object, its dimensions, and `room` bytes more.
static TensorObject *allocate_tensor(Context *context, const Tensor *view, size_t room,
                                     Object *owner) {
    size_t header = sizeof(TensorObject) + (size_t)view->rank * sizeof(int64_t);
    TensorObject *object = context_allocate(context, header + room);
    if (!object) {
        return NULL;
    }
    start_object(&object->object, VALUE_TENSOR, owner);
    int64_t *dims = (int64_t *)(object + 1);
    for (int i = 0; i < view->rank; i++) {
        dims[i] = view->dims[i];
    }
    object->tensor = (Tensor){view->dtype, view->rank, dims, view->count, view->data, NULL};
    tensor_lay_over(&object->tensor, view);
    object->loan = LOAN_NONE;
    object->capacity = object->hidden = 0;
    return object;
}

static void dispose_elements(Resource *resource) { (void)resource; }

static void *align(void *memory, size_t alignment) {
    return (char *)memory + (-(uintptr_t)memory & (alignment - 1));
}

// Takes a block that has room for the elements after a Resource and a cache line. Accepts NULL.
static void *start_elements(Resource *elements) {
    if (!elements) {
        return NULL;
    }
    start_object(&elements->object, VALUE_RESOURCE, NULL);
    elements->dispose = dispose_elements;
    return align(elements + 1, CACHE_LINE);
}

// The elements get a block of their own, which `tensor_give_up_elements` can free.
static TensorObject *allocate_large_tensor(Context *context, Tensor view, size_t bytes,
                                           Lifetime lifetime) {
    Resource *elements =
        context_allocate_for(context, sizeof *elements + bytes + CACHE_LINE, lifetime);
    view.data = start_elements(elements);
    if (!view.data) {
        return NULL;
    }
    TensorObject *object = allocate_tensor(context, &view, 0, &elements->object);
    object_release(&elements->object);
    return object;
}

bool object_is_private(const Object *object) {
    for (; object; object = object->owner) {
        bool is_foreign = object->kind == VALUE_RESOURCE &&
                          ((const Resource *)object)->dispose != dispose_elements;
        if (is_foreign || !object_is_unique(object)) {
            return false;
        }
    }
    return true;
}

Object *tensor_storage(TensorObject *tensor) {
    Object *storage = &tensor->object;
    while (storage->owner) {
        storage = storage->owner;
    }
    return storage;
}

bool tensor_give_up_elements(TensorObject *tensor) {
    Object *owner = tensor->object.owner;
    bool is_private = owner && owner->kind == VALUE_RESOURCE && tensor_is_private(tensor);
    if (is_private) {
        tensor->object.owner = NULL;
        tensor->tensor.data = NULL;
        object_release(owner);
    }
    return is_private;
}

static TensorObject *allocate_with_elements(Context *context, const Tensor *view, size_t bytes,
                                            Lifetime lifetime) {
    if (bytes >= (lifetime == LIVES_BRIEFLY ? SMALLEST_BORROWER : LARGE_TENSOR_BYTES)) {
        return allocate_large_tensor(context, *view, bytes, lifetime);
    }
    size_t alignment = bytes > CACHE_LINE ? CACHE_LINE : sizeof(int64_t);
    TensorObject *object =
        allocate_tensor(context, view, bytes + alignment - sizeof(int64_t), NULL);
    if (object) {
        object->tensor.data = align((int64_t *)(object + 1) + view->rank, alignment);
    }
    return object;
}

TensorObject *tensor_create(Context *context, DType dtype, int rank, const int64_t *dims) {
    return tensor_create_for(context, dtype, rank, dims, LIVES_ON);
}

TensorObject *tensor_create_for(Context *context, DType dtype, int rank, const int64_t *dims,
                                Lifetime lifetime) {
    const char *fault = dims_fault(dtype, rank, dims);
    Tensor view = tensor_view(dtype, fault ? 0 : rank, dims, NULL);
    if (fault || !tensor_is_static(&view)) {
        context_report(context, STATUS_INPUT, "the shape %s %s", dims_label(dims, rank).text,
                       fault ? fault : "has a negative dimension");
        return NULL;
    }
    return allocate_with_elements(context, &view, tensor_bytes(&view), lifetime);
}

TensorObject *tensor_create_with_room(Context *context, const Tensor *like, size_t room) {
    size_t capacity = tensor_bytes(like) + room;
    TensorObject *tensor = allocate_with_elements(context, like, capacity, LIVES_ON);
    if (tensor) {
        tensor->capacity = capacity;
    }
    return tensor;
}

void tensor_grow(TensorObject *tensor, const Tensor *like) {
    memcpy(tensor + 1, like->dims, (size_t)like->rank * sizeof(int64_t));
    tensor->tensor.count = like->count;
}

// Lays the tensor's elements out as in a dense one that has `length` items along the axis, and
// gives the bytes that this takes.
static size_t space_rows(Tensor *tensor, int axis, int64_t length) {
    int64_t rows = dims_product(tensor->dims, axis);
    int64_t stride = length * dims_product(tensor->dims + axis + 1, tensor->rank - axis - 1);
    tensor->row_stride = rows > 1 ? stride : 0;
    tensor->row_axes = tensor->rank - axis - 1;
    return (size_t)(rows * stride) * dtype_size(tensor->dtype);
}

bool tensor_move(Context *context, TensorObject *tensor, int axis, int64_t length) {
    Tensor moved = tensor->tensor;
    size_t bytes = space_rows(&moved, axis, length);
    // The next move asks for more, so the heap's cache would only hoard this block.
    Resource *elements =
        context_allocate_for(context, sizeof *elements + bytes + CACHE_LINE, LIVES_ONCE);
    moved.data = start_elements(elements);
    if (!moved.data) {
        return false;
    }
    tensor_copy_rows(&moved, &tensor->tensor);
    object_release(tensor->object.owner);
    tensor->object.owner = &elements->object;
    tensor->tensor = moved;
    tensor->capacity = moved.row_stride ? 0 : bytes;
    tensor->hidden = 0;
    return true;
}

TensorObject *tensor_shortened(Context *context, TensorObject *tensor, int axis, int64_t length) {
    const Tensor *whole = &tensor->tensor;
    bool is_aligned =
        !whole->row_stride ||
        tensor_row_length(whole) == dims_product(whole->dims + axis, whole->rank - axis);
    TensorObject *base = is_aligned ? object_retain(&tensor->object) : tensor_clone(context, whole);
    if (!base) {
        return NULL;
    }
    Shape shape = tensor_shape(whole);
    shape.dims[axis] = length;
    Tensor view = tensor_view(whole->dtype, shape.rank, shape.dims, base->tensor.data);
    size_t bytes = space_rows(&view, axis, whole->dims[axis]);
    view.row_stride = base->tensor.row_stride ? base->tensor.row_stride : view.row_stride;
    TensorObject *part = tensor_share(context, &view, &base->object);
    if (part && !view.row_stride) {
        part->capacity = base->capacity > bytes ? base->capacity : bytes;
    }
    tensor_release(base);
    return part;
}

TensorObject *tensor_clone(Context *context, const Tensor *tensor) {
    TensorObject *clone = tensor_create(context, tensor->dtype, tensor->rank, tensor->dims);
    if (clone && tensor->count) {
        tensor_copy_rows(&clone->tensor, tensor);
    }
    return clone;
}

// A tuple that holds such a tensor was made by the running call, so no other thread sees it change.
// The recursion is bounded by the depth that a type may have.
bool value_make_dense(Context *context, Value *value) {
    bool done = true;
    for (uint32_t i = 0; done && value->kind == VALUE_TUPLE && i < value->record->count; i++) {
        done = value_make_dense(context, &value->record->fields[i]);
    }
    if (value->kind != VALUE_TENSOR || !value->boxed->tensor.row_stride) {
        return done;
    }
    TensorObject *dense = tensor_clone(context, &value->boxed->tensor);
    if (dense) {
        tensor_release(value->boxed);
        value->boxed = dense;
    }
    return dense;
}

TensorObject *tensor_share(Context *context, const Tensor *view, Object *owner) {
    // A view of a view refers to the base, so that a loop of reshapes builds no chain.
    bool is_view = owner && owner->kind == VALUE_TENSOR && owner->owner;
    return allocate_tensor(context, view, 0, is_view ? owner->owner : owner);
}

Record *record_create(Context *context, ValueKind kind, size_t count, Object *owner) {
    if (count > UINT32_MAX) {
        context_report(context, STATUS_INPUT, "%zu fields are too many for one value", count);
        return NULL;
    }
    Record *record = context_allocate(context, sizeof(Record) + count * sizeof(Value));
    if (record) {
        start_object(&record->object, kind, owner);
        record->object.leads_to_reference = kind == VALUE_REFERENCE;
        record->constructor = NULL;
        record->count = (uint32_t)count;
        memset(record->fields, 0, count * sizeof(Value));
    }
    return record;
}

void *resource_create(Context *context, size_t size, void (*dispose)(Resource *resource)) {
    Resource *resource = context_allocate(context, size);
    if (resource) {
        memset(resource, 0, size);
        start_object(&resource->object, VALUE_RESOURCE, NULL);
        resource->dispose = dispose;
    }
    return resource;
}
