#include "ops/elementwise/operation.h"

enum { WIDENED_BYTES = 4096 };

static const float CONVERSION_COST = 0.5F;

// Roughly how many times faster a vector loop is than a plain one that calls libm.
static const float VECTOR_GAIN = 16;

bool shape_elementwise(OpCall *call) {
    const Operation *operation = call->op->detail;
    Shape shape = tensor_shape(&call->in[0]);
    for (int i = 1; i < call->in_count; i++) {
        if (!op_broadcast(call, &shape, call->in[i].dims, call->in[i].rank)) {
            return false;
        }
    }
    bool is_predicate = operation && operation->is_predicate;
    return op_yield(call, is_predicate ? DTYPE_BOOL : call->in[call->in_count - 1].dtype, &shape);
}

void convert_loop(void *out, const void *const *in, size_t count, const ElementKernel *self) {
    dtype_convert(out, self->dtypes[1], in[0], self->dtypes[0], count);
}

ElementKernel cast_kernel(DType from, DType to) {
    return (ElementKernel){convert_loop, CONVERSION_COST, .dtypes = {from, to}};
}

bool run_kernel_on(const OpCall *call, const ElementKernel *kernel, const Tensor *in, int in_count,
                   const Tensor *out) {
    Tensor result = *out;
    OpCall part = {.context = call->context, .in = in, .in_count = in_count, .out = &result};
    return op_run_elementwise(&part, kernel);
}

bool run_cast(const OpCall *call, const Tensor *from, const Tensor *to) {
    ElementKernel kernel = cast_kernel(from->dtype, to->dtype);
    return run_kernel_on(call, &kernel, from, 1, to);
}

bool fill_with_bool(const OpCall *call, const Tensor *tensor, bool value) {
    const Tensor scalar = tensor_view(DTYPE_BOOL, 0, NULL, &value);
    return run_cast(call, &scalar, tensor);
}

// The type in which a dtype without a loop is computed.
static DType widened(const Operation *operation, DType dtype) {
    if (dtype_in(dtype, FLOATS)) {
        return DTYPE_FLOAT32;
    }
    bool fits = dtype_size(dtype) < sizeof(int32_t) && operation->loops[DTYPE_INT32];
    return fits ? DTYPE_INT32 : DTYPE_INT64;
}

static void run_widened(void *out, const void *const *in, size_t count, const ElementKernel *self,
                        int operand_count) {
    DType dtype = self->dtypes[0];
    DType result = self->dtypes[1];
    DType wide = self->inner_dtype;
    _Alignas(CACHE_LINE) char buffers[2][WIDENED_BYTES];
    size_t most = WIDENED_BYTES / dtype_size(wide);
    for (size_t done = 0; done < count; done += most) {
        size_t batch = (size_t)min_int((int64_t)most, (int64_t)(count - done));
        char *to = (char *)out + done * dtype_size(result);
        for (int i = 0; i < operand_count; i++) {
            dtype_convert(buffers[i], wide, (const char *)in[i] + done * dtype_size(dtype), dtype,
                          batch);
        }
        self->inner(result == DTYPE_BOOL ? to : buffers[0],
                    (const void *[]){buffers[0], buffers[1]}, batch, self);
        if (result != DTYPE_BOOL) {
            dtype_convert(to, result, buffers[0], wide, batch);
        }
    }
}

static void widened_unary(void *out, const void *const *in, size_t count,
                          const ElementKernel *self) {
    run_widened(out, in, count, self, 1);
}

static void widened_binary(void *out, const void *const *in, size_t count,
                           const ElementKernel *self) {
    run_widened(out, in, count, self, 2);
}

static ElementLoop *vector_loop(VectorOperation operation, DType dtype) {
    if (dtype == DTYPE_FLOAT32) {
        return elementwise_loops()->functions[operation].float32;
    }
    return dtype == DTYPE_FLOAT64 ? elementwise_loops()->functions[operation].float64 : NULL;
}

void operation_choose(const Operation *operation, DType dtype, int operand_count, bool tuned,
                      ElementKernel *kernel) {
    DType computed = operation->loops[dtype] ? dtype : widened(operation, dtype);
    ElementLoop *vector = tuned ? vector_loop(operation->vector, computed) : NULL;
    kernel->loop = vector ? vector : operation->loops[computed];
    kernel->cost = vector ? operation->cost / VECTOR_GAIN : operation->cost;
    kernel->dtypes[0] = dtype;
    kernel->dtypes[1] = operation->is_predicate ? DTYPE_BOOL : dtype;
    if (tuned && dtype == DTYPE_FLOAT32 && can_chain(operation->vector)) {
        kernel->chain = elementwise_loops()->chain;
        kernel->chain_code = operation->vector;
    }
    if (computed != dtype) {
        kernel->inner = kernel->loop;
        kernel->inner_dtype = computed;
        kernel->loop = operand_count == 1 ? widened_unary : widened_binary;
        kernel->cost += CONVERSION_COST;
    }
}

bool choose_operation(const OpCall *call, ElementKernel *out_kernel) {
    const Operation *operation = call->op->detail;
    // On scalars a plain loop is quicker than a masked vector.
    bool is_scalar = call->in[0].count == 1 && call->in[call->in_count - 1].count == 1;
    bool tuned = call->tuned && !(is_scalar && can_chain(operation->vector));
    *out_kernel = (ElementKernel){0};
    operation_choose(operation, call->in[0].dtype, call->in_count, tuned, out_kernel);
    return true;
}

void kernel_set_parameter(ElementKernel *kernel, int index, DType dtype, double value) {
    _Alignas(double) char element[sizeof(double)];
    element_set_real(element, dtype, 0, value);
    if (dtype_in(dtype, FLOATS)) {
        kernel->reals[index] = element_as_real(element, dtype, 0);
    } else {
        kernel->ints[index] = element_as_int(element, dtype, 0);
    }
}
