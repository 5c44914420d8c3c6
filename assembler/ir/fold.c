#include "assembler/ir/fold.h"

#include "vm/op/authoring.h"

// Enough for shapes, paddings and indices. The planner folds what is larger.
enum { MAX_FOLDED_ELEMENTS = 64 };

enum { SHAPE_DTYPES = 1 << DTYPE_INT32 | 1 << DTYPE_INT64 };

static bool is_small(const Tensor *tensor) {
    return tensor_is_static(tensor) && tensor->count <= MAX_FOLDED_ELEMENTS;
}

static unsigned operand_flags(const OpCall *call, int index) {
    return op_operand_spec(call->op, call->in_count, index)->flags;
}

static bool is_available(const OpCall *call, int index) {
    const Tensor *operand = &call->in[index];
    return operand_flags(call, index) & OPERAND_SHAPE_ONLY ? tensor_is_static(operand)
                                                           : operand->data && is_small(operand);
}

static bool moves_data(const Op *op) {
    return op->traits & OP_MOVES_DATA || op->fusion == FUSION_VIEW;
}

// A huge window or count can make a kernel slow even on small tensors.
static bool is_quick(const OpCall *call) {
    if (moves_data(call->op)) {
        return true;
    }
    bool quick = true;
    for (int i = 0, count = schema_size(call->op->attrs); i < count; i++) {
        const Attr *attr = &call->attrs[i];
        bool is_list = attr->kind == ATTR_INTS || attr->kind == ATTR_PAIRS;
        for (int j = 0; j < (is_list ? attr->count : attr->kind == ATTR_INT); j++) {
            quick &= (is_list ? attr->ints[j] : attr->integer) <= MAX_FOLDED_ELEMENTS;
        }
    }
    return quick;
}

// Runs the kernel on a copy of the call, into scratch. `*out_results` stays NULL if it fails.
static bool try_kernel(OpCall trial, const Tensor **out_results) {
    Context *context = trial.context;
    if (!op_infer(&trial) || !op_run(&trial)) {
        if (context->status.code == STATUS_MEMORY || context_must_stop(context)) {
            return false;
        }
        status_clear(&context->status);
        return true;
    }
    bool done = true;
    for (int i = 0; done && i < trial.out_count; i++) {
        Tensor *result = &trial.out[i];
        result->data = arena_copy(&context->scratch, result->data, tensor_bytes(result), 1);
        done = result->data;
    }
    op_release_results(&trial);
    *out_results = trial.out;
    return done;
}

static bool fold_constants(OpCall *call) {
    const Tensor *results = NULL;
    if (!try_kernel(*call, &results)) {
        return false;
    }
    for (int i = 0; results && i < call->out_count; i++) {
        call->out[i].data = results[i].data;
    }
    return true;
}

// A small tensor's elements as dimensions, in scratch.
static int64_t *elements_of(const OpCall *call, const Tensor *tensor) {
    int64_t *elements = op_scratch(call, tensor->count, sizeof *elements);
    for (int64_t i = 0; elements && i < tensor->count; i++) {
        if (tensor->data) {
            int64_t value = element_as_int(tensor->data, tensor->dtype, i);
            elements[i] = dim_is_known(value) ? value : DIM_ANY;
        } else {
            elements[i] = tensor->elements ? tensor->elements[i] : DIM_ANY;
        }
    }
    return elements;
}

// Each tracker fills in the elements that it can tell, which start as `?`.
typedef bool Tracker(const OpCall *call, int64_t *elements);

static bool track_shape(const OpCall *call, int64_t *elements) {
    for (int i = 0; i < call->in->rank; i++) {
        elements[i] = call->in->dims[i];
    }
    return true;
}

static bool track_size(const OpCall *call, int64_t *elements) {
    *elements = dims_product(call->in->dims, call->in->rank);
    return true;
}

static bool is_trackable(const Tensor *tensor) {
    return is_small(tensor) && dtype_in(tensor->dtype, SHAPE_DTYPES);
}

static bool track_cast(const OpCall *call, int64_t *elements) {
    if (call->in->elements) {
        memcpy(elements, call->in->elements, (size_t)call->out->count * sizeof *elements);
    }
    return true;
}

// Runs the kernel with dimensions for data.
static bool track_move(const OpCall *call, int64_t *elements) {
    OpCall trial = *call;
    Tensor *in = arena_copy(&call->context->scratch, call->in, (size_t)call->in_count, sizeof *in);
    const OperandSpec *first = call->op->operands;
    for (int i = 0; in && i < call->in_count; i++) {
        const OperandSpec *spec = op_operand_spec(call->op, call->in_count, i);
        bool is_moved = spec == first || spec->flags & OPERAND_LIKE_FIRST;
        if (is_moved ? !is_trackable(&in[i]) : !is_available(call, i)) {
            return true;
        }
        if (is_moved) {
            in[i] = tensor_view(DTYPE_INT64, in[i].rank, in[i].dims, elements_of(call, &in[i]));
            if (!in[i].data) {
                return false;
            }
        }
    }
    trial.in = in;
    const Tensor *result = NULL;
    if (!in || !try_kernel(trial, &result)) {
        return false;
    }
    if (result && result->dtype == DTYPE_INT64 && result->count == call->out->count) {
        memcpy(elements, result->data, tensor_bytes(result));
    }
    return true;
}

// Truncating and flooring division agree where this gives an answer.
static int64_t divide_dims(int64_t a, int64_t b) {
    return b == 1 || (a >= 0 && b > 0) ? dim_divide(a, b) : DIM_ANY;
}

static bool track_arithmetic(const OpCall *call, int64_t *elements,
                             int64_t (*combine)(int64_t, int64_t)) {
    const Tensor *in = call->in;
    int64_t count = call->out->count;
    for (int i = 0; i < 2; i++) {
        if (in[i].count != count && in[i].count != 1) {
            return true;
        }
    }
    const int64_t *a = elements_of(call, &in[0]);
    const int64_t *b = a ? elements_of(call, &in[1]) : NULL;
    for (int64_t i = 0; b && i < count; i++) {
        int64_t left = a[i % in[0].count];
        int64_t right = b[i % in[1].count];
        int64_t result = combine(left, right);
        bool saturated = left == DIM_TOO_LARGE || right == DIM_TOO_LARGE ||
                         result == DIM_TOO_LARGE || result == DIM_LOWEST_NUMBER ||
                         right >= -DIM_LOWEST_NUMBER;
        elements[i] = saturated ? DIM_ANY : result;
    }
    return b;
}

static const struct {
    OpId id;
    Tracker *track;
    int64_t (*combine)(int64_t, int64_t);
} TRACKED[] = {
    {OP_SHAPE_OF, track_shape},
    {OP_NDARRAY_SIZE, track_size},
    {OP_CAST, track_cast},
    {OP_CAST_LIKE, track_cast},
    {OP_ADD, .combine = dim_add},
    {OP_SUBTRACT, .combine = dim_subtract},
    {OP_MULTIPLY, .combine = dim_multiply},
    {OP_DIVIDE, .combine = divide_dims},
    {OP_FLOOR_DIVIDE, .combine = divide_dims},
};

static bool track(const OpCall *call, int64_t *elements) {
    for (size_t i = 0; i < COUNT_OF(TRACKED); i++) {
        if (TRACKED[i].id == call->op->id) {
            return TRACKED[i].track ? TRACKED[i].track(call, elements)
                                    : track_arithmetic(call, elements, TRACKED[i].combine);
        }
    }
    return !moves_data(call->op) || track_move(call, elements);
}

static bool fold_elements(OpCall *call) {
    Tensor *result = call->out;
    int64_t *elements = elements_of(call, result);
    if (!elements || !track(call, elements)) {
        return false;
    }
    int64_t known = 0;
    for (int64_t i = 0; i < result->count; i++) {
        bool wraps = result->dtype == DTYPE_INT32 && dim_is_known(elements[i]) &&
                     (elements[i] < INT32_MIN || elements[i] > INT32_MAX);
        elements[i] = wraps ? DIM_ANY : elements[i];
        known += dim_is_known(elements[i]);
        result->elements = elements[i] == DIM_ANY ? result->elements : elements;
    }
    if (known < result->count) {
        return true;
    }
    result->data = op_scratch(call, result->count, dtype_size(result->dtype));
    if (result->data) {
        dtype_convert(result->data, result->dtype, elements, DTYPE_INT64, (size_t)result->count);
    }
    return result->data;
}

bool fold_call(OpCall *call) {
    bool all_available = !(call->op->traits & OP_IS_RANDOM);
    bool any_known = false;
    for (int i = 0; i < call->in_count; i++) {
        all_available &= is_available(call, i);
        any_known |=
            call->in[i].data || call->in[i].elements || operand_flags(call, i) & OPERAND_SHAPE_ONLY;
    }
    bool results_are_small = call->out_count <= MAX_FOLDED_ELEMENTS;
    for (int i = 0; i < call->out_count; i++) {
        // Text has no way to write a constant of strings.
        results_are_small &= is_small(&call->out[i]) && call->out[i].dtype != DTYPE_UTF8;
    }
    if (all_available) {
        return !results_are_small || !is_quick(call) || fold_constants(call);
    }
    bool trackable = any_known && !call->yields_tuple && is_trackable(call->out);
    return !trackable || !call->out->count || fold_elements(call);
}
