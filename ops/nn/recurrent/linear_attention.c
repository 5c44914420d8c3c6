// Linear attention: a matrix for each head remembers which values go with which keys.
#include <math.h>

#include "vm/op/arguments.h"

enum { QUERY, KEY, VALUE, STATE, DECAY, RATE, OPERAND_COUNT };
enum { BATCH, STEPS, HEADS, DEPTH };

// All float32.
typedef struct Memory {
    const Context *context;
    Tensor in[OPERAND_COUNT];
    Tensor out;
    Tensor state;
    Tensor states; // after each step, if they are wanted
    float scale;
    float *written; // a value for each worker
} Memory;

static bool linear_attention_shape(OpCall *call) {
    for (int i = QUERY; i <= VALUE; i++) {
        if (!op_expect_rank(call, i, 4, 4)) {
            return false;
        }
    }
    const int64_t *query = call->in[QUERY].dims;
    int64_t heads = call->in[KEY].dims[HEADS];
    Shape keys = {4, {query[BATCH], query[STEPS], heads, query[DEPTH]}};
    Shape values = {4, {query[BATCH], query[STEPS], heads, call->in[VALUE].dims[DEPTH]}};
    Shape state = {4, {query[BATCH], heads, query[DEPTH], values.dims[DEPTH]}};
    Shape result = values;
    result.dims[HEADS] = query[HEADS];
    Shape states = keys;
    shape_push(&states, values.dims[DEPTH]);
    if (heads == 0 || (heads > 0 && query[HEADS] > 0 && query[HEADS] % heads)) {
        return op_fail(call, "expected key heads that divide the query's, but found %" PRId64,
                       heads);
    }
    return expect_shape(call, KEY, &keys) && expect_shape(call, VALUE, &values) &&
           expect_shape(call, STATE, &state) && expect_shape(call, DECAY, &keys) &&
           (call->in_count <= RATE || expect_shape(call, RATE, &values)) &&
           op_yield(call, call->in[QUERY].dtype, &result) &&
           op_yield(call, call->in[STATE].dtype, &state) &&
           (!attr_bool(call, "all_states") || op_yield(call, call->in[STATE].dtype, &states));
}

static float *row_of(const Tensor *tensor, int64_t row) {
    return (float *)tensor->data + row * tensor->dims[DEPTH];
}

// out = scale * key x state
static void recall(const Memory *memory, const float *state, const float *key, float scale,
                   float *restrict out) {
    int64_t width = memory->out.dims[DEPTH];
    memset(out, 0, (size_t)width * sizeof *out);
    for (int64_t k = 0; k < memory->in[KEY].dims[DEPTH]; k++) {
        for (int64_t i = 0; i < width; i++) {
            out[i] += scale * key[k] * state[k * width + i];
        }
    }
}

// `row` counts through the key's batch, steps and heads.
static void take_step(const Memory *memory, float *restrict state, int64_t row, float *correction) {
    const Tensor *in = memory->in;
    int64_t depth = in[KEY].dims[DEPTH];
    int64_t width = in[VALUE].dims[DEPTH];
    const float *key = row_of(&in[KEY], row);
    const float *value = row_of(&in[VALUE], row);
    for (int64_t k = 0; k < depth; k++) {
        float kept = expf(row_of(&in[DECAY], row)[k]);
        for (int64_t i = 0; i < width; i++) {
            state[k * width + i] *= kept;
        }
    }
    if (in[RATE].data) {
        recall(memory, state, key, 1, correction);
        for (int64_t i = 0; i < width; i++) {
            correction[i] = row_of(&in[RATE], row)[i] * (value[i] - correction[i]);
        }
        value = correction;
    }
    for (int64_t k = 0; k < depth; k++) {
        for (int64_t i = 0; i < width; i++) {
            state[k * width + i] += key[k] * value[i];
        }
    }
    if (memory->states.count) {
        memcpy((float *)memory->states.data + row * depth * width, state,
               (size_t)(depth * width) * sizeof *state);
    }
    int64_t sharers = in[QUERY].dims[HEADS] / in[KEY].dims[HEADS];
    for (int64_t query = row * sharers; query < (row + 1) * sharers; query++) {
        recall(memory, state, row_of(&in[QUERY], query), memory->scale,
               row_of(&memory->out, query));
    }
}

static void run_heads(void *data, int64_t begin, int64_t end, int worker) {
    const Memory *memory = data;
    const int64_t *dims = memory->in[KEY].dims;
    for (int64_t item = begin; item < end; item++) {
        int64_t first = item / dims[HEADS] * dims[STEPS] * dims[HEADS] + item % dims[HEADS];
        for (int64_t step = 0; step < dims[STEPS] && !context_must_stop(memory->context); step++) {
            take_step(memory, row_of(&memory->state, item * dims[DEPTH]),
                      first + step * dims[HEADS],
                      memory->written + worker * memory->out.dims[DEPTH]);
        }
    }
}

static bool linear_attention_kernel(OpCall *call) {
    const int64_t *dims = call->in[KEY].dims;
    Memory memory = {call->context};
    memory.scale = (float)(attr_is_set(call, "scale") ? attr_real(call, "scale")
                                                      : 1 / sqrt((double)dims[DEPTH]));
    bool done = true;
    for (int i = 0; done && i < call->in_count; i++) {
        done = op_convert(call, &call->in[i], DTYPE_FLOAT32, &memory.in[i]);
    }
    Tensor *results[] = {&memory.out, &memory.state, &memory.states};
    for (int i = 0; done && i < min_int(call->out_count, COUNT_OF(results)); i++) {
        done = op_stage(call, &call->out[i], DTYPE_FLOAT32, results[i]);
    }
    int64_t width = call->out[0].dims[DEPTH];
    double cost = (double)dims[STEPS] * ((double)dims[DEPTH] + 1) * ((double)width + 20);
    done = done && op_convert_into(call, &memory.in[STATE], &memory.state) &&
           (memory.written =
                op_scratch(call, width, (size_t)call->context->thread_count * sizeof(float))) &&
           parallel_for(call->context, dims[BATCH] * dims[HEADS], cost, run_heads, &memory) &&
           context_poll(call->context);
    for (int i = 0; done && i < min_int(call->out_count, COUNT_OF(results)); i++) {
        done = op_convert_into(call, results[i], &call->out[i]);
    }
    return done;
}

const Op linear_attention_ops[] = {
    {"nn.linear_attention",
     "On (batch, steps, heads, depth), in float32: scales each head's state by exp(decay), adds "
     "key' x value (with a rate, rate times what the state lacks of it), and gives query x state * "
     "scale, the last state and, with all_states, the state after each step.",
     OPERANDS({"query", FLOATS}, {"key", FLOATS}, {"value", FLOATS}, {"state", FLOATS},
              {"decay", FLOATS}, {"rate", FLOATS, OPERAND_OPTIONAL}),
     ATTRS(OPTIONAL_ATTR("scale", ATTR_REAL, 0), BOOL_ATTR("all_states", false)),
     linear_attention_shape, linear_attention_kernel, .traits = OP_IS_INTERNAL},
    {0},
};
