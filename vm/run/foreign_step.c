// Calls the C function behind an extern function, through libffi.
#include "vm/plan/foreign.h"
#include "vm/run/interpreter.h"
#include "vm/value/dlpack.h"

// One argument of the C function that is not passed by value.
typedef struct Passed {
    DLTensor tensor;
    DLTensor *pointer;
    int64_t shape_and_strides[2 * MAX_RANK];
} Passed;

// Zeroed, since the function may leave elements unwritten.
static bool open_foreign_result(const Activation *at, uint32_t index) {
    const Tensor *declared = &at->step->views[index];
    Shape shape = tensor_shape(declared);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (dim_is_named(shape.dims[axis])) {
            memcpy(&shape.dims[axis], name_cell(at, shape.dims[axis])->scalar, sizeof(int64_t));
        }
    }
    const char *fault = dims_fault(declared->dtype, shape.rank, shape.dims);
    if (fault) {
        return fail(&at->vm->context, STATUS_RUNTIME, "no result can have the shape %s: %s",
                    dims_label(shape.dims, shape.rank).text, fault);
    }
    Tensor view = tensor_view(declared->dtype, shape.rank, shape.dims, NULL);
    void *data = open_result(at, &at->step->slots[index], &view);
    return data && memset(data, 0, tensor_bytes(&view));
}

static Tensor tensor_in(const Activation *at, uint32_t index) {
    return value_tensor(&at->registers[at->step->slots[index].index]);
}

// libffi widens an integer result to a whole word.
typedef union Returned {
    ffi_arg word;
    uint64_t widest;
} Returned;

static void store_returned(const Tensor *result, const Returned *returned) {
    if (dtype_in(result->dtype, FLOATS) || tensor_bytes(result) > sizeof returned->word) {
        memcpy(result->data, returned, tensor_bytes(result));
    } else {
        bool is_bool = result->dtype == DTYPE_BOOL;
        element_set_int(result->data, is_bool ? DTYPE_UINT8 : result->dtype, 0,
                        (int64_t)returned->word);
    }
}

// The other operators rely on a bool being 0 or 1.
static void settle_bools(const Tensor *result) {
    uint8_t *bytes = result->data;
    for (int64_t i = 0; result->dtype == DTYPE_BOOL && i < result->count; i++) {
        bytes[i] = bytes[i] != 0;
    }
}

static bool call_foreign(const Activation *at, Passed *passed) {
    const Step *step = at->step;
    const Foreign *foreign = step->state;
    uint32_t count = step->in_count + step->out_count;
    void *arguments[MAX_FOREIGN_TENSORS + 1];
    for (uint32_t i = 0; i < count; i++) {
        if (i < step->in_count
                ? !value_make_dense(&at->vm->context, &at->registers[step->slots[i].index])
                : !open_foreign_result(at, i)) {
            return false;
        }
        Tensor tensor = tensor_in(at, i);
        passed[i].tensor = dlpack_view(&tensor, passed[i].shape_and_strides);
        passed[i].pointer = &passed[i].tensor;
        arguments[i] = i < step->in_count && !tensor.rank ? tensor.data : &passed[i].pointer;
    }
    char message[FOREIGN_MESSAGE_SIZE] = "";
    char *error = message;
    arguments[count - foreign->returns_scalar] = &error;
    Returned returned = {0};
    ffi_call(foreign->interface, foreign->function, &returned, arguments);
    for (uint32_t i = step->in_count; i < count; i++) {
        Tensor result = tensor_in(at, i);
        if (foreign->returns_scalar) {
            store_returned(&result, &returned);
        }
        settle_bools(&result);
    }
    return !*message ||
           fail(&at->vm->context, STATUS_RUNTIME, "%.*s", (int)sizeof message, message);
}

bool run_foreign_step(const Activation *at) {
    Context *context = &at->vm->context;
    Arena mark = context->scratch;
    size_t count = (size_t)at->step->in_count + at->step->out_count;
    Passed *passed = arena_buffer(&context->scratch, count, sizeof *passed);
    bool done = passed && context_poll(context) && call_foreign(at, passed);
    arena_rewind(&context->scratch, mark);
    return done;
}
