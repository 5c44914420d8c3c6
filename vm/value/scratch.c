#include "vm/value/scratch.h"

#include "vm/core/thread_pool.h"

bool scratch_tensor(Context *context, DType dtype, const Shape *shape, Tensor *out_tensor) {
    const char *fault = dims_fault(dtype, shape->rank, shape->dims);
    if (fault) {
        return fail(context, STATUS_RUNTIME, "would make a tensor of shape %s, which %s",
                    dims_label(shape->dims, shape->rank).text, fault);
    }
    const int64_t *dims =
        arena_copy(&context->scratch, shape->dims, (size_t)shape->rank, sizeof *dims);
    if (!dims) {
        return false;
    }
    *out_tensor = tensor_view(dtype, shape->rank, dims, NULL);
    out_tensor->data = scratch_buffer(context, out_tensor->count, dtype_size(dtype));
    return out_tensor->data;
}

bool scratch_converted(Context *context, const Tensor *tensor, DType dtype, Tensor *out_tensor) {
    Tensor from = *tensor;
    *out_tensor = from;
    if (from.dtype == dtype) {
        return true;
    }
    out_tensor->dtype = dtype;
    out_tensor->data = scratch_buffer(context, from.count, dtype_size(dtype));
    return out_tensor->data && tensor_convert(context, &from, out_tensor);
}

typedef struct Conversion {
    Tensor to;
    Tensor from;
} Conversion;

static void convert_range(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Conversion *job = data;
    dtype_convert((char *)job->to.data + begin * dtype_size(job->to.dtype), job->to.dtype,
                  (const char *)job->from.data + begin * dtype_size(job->from.dtype),
                  job->from.dtype, (size_t)(end - begin));
}

bool tensor_convert(Context *context, const Tensor *from, const Tensor *to) {
    Conversion job = {.to = *to, .from = *from};
    return from->data == to->data || parallel_for(context, from->count, 0.5, convert_range, &job);
}
