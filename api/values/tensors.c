// Tensors, as hosts make, read and convert them.
#include "api/values/values.h"
#include "vm/value/open_types.h"

_Static_assert((int)TL_BOOL == DTYPE_BOOL && (int)TL_UINT8 == DTYPE_UINT8 &&
                   (int)TL_FLOAT16 == DTYPE_FLOAT16 && (int)TL_UTF8 == DTYPE_COUNT - 1,
               "a DType is its own tl_dtype");

static bool is_dtype(tl_dtype dtype) { return (unsigned)dtype < DTYPE_COUNT; }

static bool check_dtype(Context *context, tl_dtype dtype) {
    return is_dtype(dtype) ||
           fail(context, STATUS_USAGE, "there is no dtype number %d", (int)dtype);
}

const char *tl_dtype_name(tl_dtype dtype) {
    return is_dtype(dtype) ? dtype_name((DType)dtype) : NULL;
}

size_t tl_dtype_size(tl_dtype dtype) { return is_dtype(dtype) ? dtype_size((DType)dtype) : 0; }

bool tensor_from_host(Context *context, const tl_tensor *tensor, Tensor *out_view) {
    if (!REQUIRE(tensor) || !check_dtype(context, tensor->dtype) ||
        (tensor->rank > 0 && !REQUIRE(tensor->dims))) {
        return false;
    }
    if (tensor->rank < 0 || tensor->rank > context->limits.rank) {
        return fail(context, STATUS_INPUT, "a tensor has %d dimensions, but the rank limit is %d",
                    tensor->rank, context->limits.rank);
    }
    *out_view = tensor_view((DType)tensor->dtype, tensor->rank, tensor->dims, tensor->data);
    const char *fault = tensor_is_static(out_view)
                            ? dims_fault(out_view->dtype, tensor->rank, tensor->dims)
                            : "has a negative dimension";
    return !fault || fail(context, STATUS_INPUT, "the shape %s %s",
                          dims_label(tensor->dims, tensor->rank).text, fault);
}

static bool check_host_data(Context *context, const Tensor *tensor) {
    size_t size = dtype_size(tensor->dtype);
    return tensor->count == 0 ||
           (REQUIRE(tensor->data) &&
            ((uintptr_t)tensor->data % size == 0 ||
             fail(context, STATUS_USAGE, "the data of %s is not aligned to %zu bytes",
                  tensor_label(tensor).text, size)));
}

// Accepts NULL.
static TensorObject *give_to_write(TensorObject *tensor) {
    if (tensor) {
        tensor_storage(tensor)->is_host_writable = true;
    }
    return tensor;
}

static TensorObject *create(Context *context, const tl_tensor *tensor) {
    Tensor view;
    if (!tensor_from_host(context, tensor, &view)) {
        return NULL;
    }
    TensorObject *created = view.data ? tensor_clone(context, &view)
                                      : tensor_create(context, view.dtype, view.rank, view.dims);
    if (created && !view.data) {
        memset(created->tensor.data, 0, tensor_bytes(&view));
    }
    return give_to_write(created);
}

tl_status tl_tensor_create(tl_vm *vm, const tl_tensor *tensor, tl_value **out_value) {
    API_GIVE(vm, out_value, create(context, tensor));
}

typedef struct HostBuffer {
    Resource resource;
    void (*release)(void *user);
    void *user;
} HostBuffer;

static void dispose_host_buffer(Resource *resource) {
    HostBuffer *buffer = (HostBuffer *)resource;
    if (buffer->release) {
        buffer->release(buffer->user);
    }
}

TensorObject *tensor_over_host(Context *context, const Tensor *view, void (*release)(void *user),
                               void *user) {
    HostBuffer *buffer = resource_create(context, sizeof *buffer, dispose_host_buffer);
    TensorObject *tensor = buffer ? tensor_share(context, view, (Object *)buffer) : NULL;
    if (tensor) {
        buffer->release = release;
        buffer->user = user;
        // To shape rules, a NULL would mean that the elements are unknown.
        tensor->tensor.data = view->count ? view->data : buffer;
    }
    object_release((Object *)buffer);
    return give_to_write(tensor);
}

bool tensor_is_over_host(const TensorObject *tensor) {
    const Object *owner = tensor->object.owner;
    return owner && owner->kind == VALUE_RESOURCE &&
           ((const Resource *)owner)->dispose == dispose_host_buffer;
}

tl_status tl_tensor_wrap(tl_vm *vm, const tl_tensor *tensor, void (*release)(void *user),
                         void *user, tl_value **out_value) {
    Tensor view;
    API_GIVE(vm, out_value,
             tensor_from_host(context, tensor, &view) && check_host_data(context, &view)
                 ? tensor_over_host(context, &view, release, user)
                 : NULL);
}

TensorObject *require_tensor(Context *context, const tl_value *value) {
    if (REQUIRE(value) && tl_value_kind(value) != TL_TENSOR) {
        context_report(context, STATUS_USAGE, "expected a tensor, but found %s",
                       value_label(value_borrow(object_of(value))).text);
        return NULL;
    }
    return (TensorObject *)value;
}

static bool describe(const Tensor *tensor, tl_tensor *out_tensor) {
    *out_tensor = tensor_for_host(tensor);
    return true;
}

tl_status tl_tensor_view(tl_vm *vm, const tl_value *value, tl_tensor *out_tensor) {
    API_RUN(vm, REQUIRE(out_tensor) && require_tensor(context, value) &&
                    describe(&((const TensorObject *)value)->tensor, out_tensor));
}

static bool unshare_tensor(Context *context, tl_value **value, tl_tensor *out_tensor) {
    TensorObject *tensor = require_tensor(context, *value);
    if (tensor && !tensor_is_private(tensor)) {
        tensor = tensor_clone(context, &tensor->tensor);
        if (tensor) {
            tl_value_release(*value);
            *value = (tl_value *)tensor;
        }
    }
    return give_to_write(tensor) && describe(&tensor->tensor, out_tensor);
}

tl_status tl_tensor_unshare(tl_vm *vm, tl_value **value, tl_tensor *out_tensor) {
    API_RUN(vm,
            REQUIRE(value) && REQUIRE(out_tensor) && unshare_tensor(context, value, out_tensor));
}

static bool describe_type(Context *context, const Type *type, tl_tensor *out_tensor) {
    const Type *first = type_alternative(type, 0);
    const Type *second = type_alternative(type, 1);
    Tensor any_rank = {.dtype = first->tensor.dtype, .rank = -1, .count = -1};
    return first->kind == TYPE_TENSOR
               ? describe(second && second->kind == TYPE_TENSOR ? &any_rank : &first->tensor,
                          out_tensor)
               : fail(context, STATUS_USAGE, "expected a tensor type, but found %s",
                      type_label(type).text);
}

tl_status tl_type_view(tl_vm *vm, const tl_type *type, tl_tensor *out_tensor) {
    API_RUN(vm, REQUIRE(type) && REQUIRE(out_tensor) &&
                    describe_type(context, type_of(type), out_tensor));
}

static void *element_at(const Tensor *tensor, int64_t index) {
    return (char *)tensor->data + (size_t)index * dtype_size(tensor->dtype);
}

enum { BATCH = 512 };

// Wrapping, saturating and truncating all change an element's nearest double, except where the
// float just past a 64-bit integer's range saturates.
static bool has_changed(DType from, DType to, double before, double after) {
    double past_end = to == DTYPE_INT64 ? 0x1p63 : 0x1p64;
    return before != after || (dtype_in(from, FLOATS) && before == past_end);
}

static bool convert_batch(Context *context, const Tensor *to, const Tensor *from, int64_t start) {
    size_t count = (size_t)min_int(BATCH, from->count - start);
    dtype_convert(element_at(to, start), to->dtype, element_at(from, start), from->dtype, count);
    if (!dtype_in(to->dtype, FLOATS)) {
        double before[BATCH];
        double after[BATCH];
        dtype_convert(before, DTYPE_FLOAT64, element_at(from, start), from->dtype, count);
        dtype_convert(after, DTYPE_FLOAT64, element_at(to, start), to->dtype, count);
        for (size_t i = 0; i < count; i++) {
            if (has_changed(from->dtype, to->dtype, before[i], after[i])) {
                return fail(context, STATUS_INPUT, "element %s is %.16g, which does not fit %s",
                            position_label(from, start + (int64_t)i).text, before[i],
                            dtype_name(to->dtype));
            }
        }
    }
    return context_poll(context);
}

static TensorObject *convert(Context *context, TensorObject *source, DType dtype) {
    const Tensor *from = &source->tensor;
    if (from->dtype == dtype) {
        return object_retain(&source->object);
    }
    if (from->dtype == DTYPE_UTF8 || dtype == DTYPE_UTF8) {
        context_report(context, STATUS_INPUT, "expected %s, but found %s",
                       dtype == DTYPE_UTF8 ? "strings" : dtype_name(dtype),
                       dtype == DTYPE_UTF8 ? dtype_name(from->dtype) : "strings");
        return NULL;
    }
    TensorObject *result = tensor_create(context, dtype, from->rank, from->dims);
    for (int64_t start = 0; result && start < from->count; start += BATCH) {
        if (!convert_batch(context, &result->tensor, from, start)) {
            tensor_release(result);
            return NULL;
        }
    }
    return result;
}

tl_status tl_tensor_convert(tl_vm *vm, tl_value *value, tl_dtype dtype, tl_value **out_value) {
    API_GIVE(vm, out_value,
             require_tensor(context, value) && check_dtype(context, dtype) && api_hold(vm, value)
                 ? convert(context, (TensorObject *)value, (DType)dtype)
                 : NULL);
}
