#include "vm/op/authoring.h"

#include "vm/value/broadcast.h"
#include "vm/value/scratch.h"

#include <stdio.h>

// Operands that rules read are shapes, axes and the like.
enum { MAX_OPERAND_INTS = 1 << 16 };

void op_report(const OpCall *call, const char *format, ...) {
    char message[STATUS_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    context_report(call->context, call->blame, "%s %s", call->op->name, message);
}

const Attr *attr_get(const OpCall *call, const char *name) {
    static const Attr NONE = {0};
    int index = schema_find(call->op->attrs, name);
    return index < 0 || call->attrs[index].kind == ATTR_NONE ? &NONE : &call->attrs[index];
}

bool attr_is_set(const OpCall *call, const char *name) {
    return attr_get(call, name)->kind != ATTR_NONE;
}

int64_t attr_int(const OpCall *call, const char *name) { return attr_get(call, name)->integer; }

bool attr_bool(const OpCall *call, const char *name) { return attr_int(call, name) != 0; }

double attr_real(const OpCall *call, const char *name) { return attr_get(call, name)->real; }

const char *attr_string(const OpCall *call, const char *name) {
    const Attr *attr = attr_get(call, name);
    return attr->kind == ATTR_STRING ? attr->string : "";
}

bool attr_is(const OpCall *call, const char *name, const char *choice) {
    return strcmp(attr_string(call, name), choice) == 0;
}

int attr_choice(const OpCall *call, const char *name) {
    int index = schema_find(call->op->attrs, name);
    int choice = 0;
    while (index >= 0 &&
           strcmp(call->op->attrs[index].choices[choice], call->attrs[index].string) != 0) {
        choice++;
    }
    return choice;
}

DType attr_dtype(const OpCall *call, const char *name, DType if_none) {
    const Attr *attr = attr_get(call, name);
    return attr->kind == ATTR_DTYPE ? (DType)attr->integer : if_none;
}

Ints attr_ints(const OpCall *call, const char *name) {
    const Attr *attr = attr_get(call, name);
    return attr->kind == ATTR_INT ? (Ints){&attr->integer, 1} : (Ints){attr->ints, attr->count};
}

static const char *operand_name(const OpCall *call, int index) {
    return op_operand_spec(call->op, call->in_count, index)->name;
}

bool op_has_values(OpCall *call, int index) {
    bool known = call->in[index].data || call->in[index].count == 0;
    call->lacks_values |= !known;
    return known;
}

bool op_operand_ints(OpCall *call, int index, Ints *out_ints) {
    const Tensor *tensor = &call->in[index];
    if (!tensor_is_static(tensor) || tensor->count > MAX_OPERAND_INTS) {
        return op_fail(call, "expected %s to be a short list of known length, but found %s",
                       operand_name(call, index), tensor_label(tensor).text);
    }
    int64_t *items = op_scratch(call, tensor->count, sizeof *items);
    if (!items) {
        return false;
    }
    bool known = op_has_values(call, index);
    if (known) {
        dtype_convert(items, DTYPE_INT64, tensor->data, tensor->dtype, (size_t)tensor->count);
    }
    for (int64_t i = 0; i < tensor->count; i++) {
        if (!known) {
            items[i] = tensor->elements ? tensor->elements[i] : DIM_ANY;
        } else {
            bool wrapped = tensor->dtype == DTYPE_UINT64 && items[i] < 0;
            items[i] = wrapped ? DIM_TOO_LARGE : dim_from_int(items[i]);
        }
    }
    *out_ints = (Ints){items, (int)tensor->count};
    return true;
}

bool op_axis(const OpCall *call, int64_t axis, int rank, int *out_axis) {
    if (rank == 0) {
        return op_fail(call, "was given axis %" PRId64 ", but a scalar has no axis", axis);
    }
    if (axis < -rank || axis >= rank) {
        return op_fail(call, "expected an axis from %d to %d, but found axis %" PRId64, -rank,
                       rank - 1, axis);
    }
    *out_axis = (int)(axis < 0 ? axis + rank : axis);
    return true;
}

bool op_expect_rank(const OpCall *call, int index, int lowest, int highest) {
    const Tensor *tensor = &call->in[index];
    if (tensor->rank >= lowest && tensor->rank <= highest) {
        return true;
    }
    bool too_low = tensor->rank < lowest;
    const char *bound = too_low ? "at least " : "at most ";
    return op_fail(call, "expected %s to have rank %s%d, but found shape %s",
                   operand_name(call, index), lowest == highest ? "" : bound,
                   too_low ? lowest : highest, dims_label(tensor->dims, tensor->rank).text);
}

bool op_expect_dim(const OpCall *call, const char *what, int64_t expected, int64_t found) {
    return !dims_differ(expected, found) ||
           op_fail(call, "expected %s to be %" PRId64 ", but found %" PRId64, what, expected,
                   found);
}

// An unknown dimension may turn out to be 1, so it only survives beside itself or a 1.
static int64_t broadcast_dim(int64_t a, int64_t b) {
    if (a == 1 || b == 1 || a == b) {
        return a == 1 ? b : a;
    }
    return dim_is_known(a) || dim_is_known(b) ? dim_merge(a, b) : DIM_ANY;
}

bool op_broadcast(const OpCall *call, Shape *shape, const int64_t *dims, int rank) {
    Shape result = {.rank = (int)max_int(shape->rank, rank)};
    for (int back = 1; back <= result.rank; back++) {
        int64_t a = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
        int64_t b = back <= rank ? dims[rank - back] : 1;
        if (a != 1 && b != 1 && dims_differ(a, b)) {
            return op_fail(call, "expected shapes that broadcast, but found %s and %s",
                           dims_label(shape->dims, shape->rank).text, dims_label(dims, rank).text);
        }
        result.dims[result.rank - back] = broadcast_dim(a, b);
    }
    *shape = result;
    return true;
}

static bool describe(const OpCall *call, DType dtype, const Shape *shape, Tensor *out_tensor) {
    const char *fault = dims_fault(dtype, shape->rank, shape->dims);
    if (fault) {
        return op_fail(call, "would make a tensor of shape %s, which %s",
                       dims_label(shape->dims, shape->rank).text, fault);
    }
    const int64_t *dims =
        arena_copy(&call->context->scratch, shape->dims, (size_t)shape->rank, sizeof *dims);
    if (dims) {
        *out_tensor = tensor_view(dtype, shape->rank, dims, NULL);
    }
    return dims;
}

bool op_yield(OpCall *call, DType dtype, const Shape *shape) {
    size_t count = (size_t)call->out_count;
    if (count == MAX_RESULTS) {
        return op_fail(call, "would make more results than the limit of %d", MAX_RESULTS);
    }
    bool is_full = count == 0 || (count >= 4 && (count & (count - 1)) == 0);
    if (is_full && !arena_grow(&call->context->scratch, &call->out, &count, sizeof(Tensor))) {
        return false;
    }
    return describe(call, dtype, shape, &call->out[call->out_count++]);
}

bool op_yield_like(OpCall *call, DType dtype, const Tensor *tensor) {
    Shape shape = tensor_shape(tensor);
    return op_yield(call, dtype, &shape);
}

bool shape_like_first(OpCall *call) { return op_yield_like(call, call->in[0].dtype, &call->in[0]); }

bool kernel_copy_first(OpCall *call) {
    memcpy(call->out[0].data, call->in[0].data, tensor_bytes(&call->out[0]));
    return true;
}

void *op_scratch(const OpCall *call, int64_t count, size_t item_size) {
    return scratch_buffer(call->context, count, item_size);
}

static bool give_scratch_data(const OpCall *call, Tensor *tensor) {
    tensor->data = op_scratch(call, tensor->count, dtype_size(tensor->dtype));
    return tensor->data;
}

bool op_temporary(const OpCall *call, DType dtype, const Shape *shape, Tensor *out_tensor) {
    return describe(call, dtype, shape, out_tensor) && give_scratch_data(call, out_tensor);
}

bool op_stage(const OpCall *call, const Tensor *result, DType dtype, Tensor *out_tensor) {
    bool is_ready = result->dtype == dtype;
    *out_tensor = *result;
    out_tensor->dtype = dtype;
    return is_ready || give_scratch_data(call, out_tensor);
}

bool op_convert_into(const OpCall *call, const Tensor *from, const Tensor *to) {
    return tensor_convert(call->context, from, to);
}

bool op_convert(const OpCall *call, const Tensor *tensor, DType dtype, Tensor *out_tensor) {
    return scratch_converted(call->context, tensor, dtype, out_tensor);
}

bool op_allocate(OpCall *call, int index, const Shape *shape) {
    Tensor result;
    if (!describe(call, call->out[index].dtype, shape, &result)) {
        return false;
    }
    tensor_release(call->owned[index]);
    call->owned[index] = tensor_create(call->context, result.dtype, result.rank, result.dims);
    if (call->owned[index]) {
        call->out[index] = call->owned[index]->tensor;
    }
    return call->owned[index];
}

bool op_apply(const OpCall *call, const Op *op, const Tensor *in, int in_count,
              const NamedAttr *attrs, Tensor *result) {
    OpCall part = {.context = call->context, .op = op, .in = in, .in_count = in_count};
    part.tuned = call->tuned;
    part.blame = call->blame;
    part.attrs = op_attrs(&call->context->scratch, op, attrs);
    if (!part.attrs || !op_check(&part) || !op_infer(&part)) {
        return false;
    }
    part.out[0].data = result->data;
    if (!result->data && !give_scratch_data(call, &part.out[0])) {
        return false;
    }
    *result = part.out[0];
    return result->count == 0 || op->kernel(&part);
}

bool op_run_elementwise(OpCall *call, const ElementKernel *kernel) {
    ElementStep step = {*kernel, call->out[0].dtype, (uint8_t)call->in_count, {0, 1, 2}};
    ElementProgram program = {call->in_count, 1, &step};
    return element_program_run(call->context, &program, call->in, &call->out[0]);
}

bool kernel_elementwise(OpCall *call) {
    ElementKernel kernel = {0};
    call->op->choose(call, &kernel);
    return op_run_elementwise(call, &kernel);
}
