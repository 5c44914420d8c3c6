// Takes a recurrence through its steps. Threads share each step by blocks of units.
#include "ops/nn/recurrent/recurrence.h"

// Joined gates are small enough to stay in cache, and can be shared out only by rows.
enum { BLOCK_ROWS = 48, JOINED_BLOCK_ROWS = 12 };
// With fewer of the engine's unit steps, a product of one row has too few sums to hide their
// latency.
enum { UNIT_STEPS_IN_BLOCK = 4 };
enum { ALL_STATES, LAST_STATE, LAST_MEMORY };

typedef struct Block {
    int64_t row;
    int64_t rows;
    int64_t unit;
    int64_t units;
} Block;

typedef struct Stepper {
    const Recurrence *recurrence;
    const RecurrenceEngine *engine;
    size_t element_size;
    Tensor inputs;
    Tensor extra;
    Tensor lengths;
    Tensor results[LAST_MEMORY + 1];
    char *products;
    char *previous;
    char *next;
    char *reset; // a GRU's previous state, scaled by its reset gate
    Block *blocks;
    int64_t block_count;
    double block_cost;
    int64_t time;
    CellStage stage;
} Stepper;

// An element of a matrix whose rows have so many gates.
static char *place(const Stepper *stepper, void *matrix, int gates, int64_t row, int64_t column) {
    int64_t index = row * gates * stepper->recurrence->units + column;
    return (char *)matrix + (size_t)index * stepper->element_size;
}

// The weights may be as large as the cache. Reading them in the opposite order at each step starts
// with those that are still in it.
static int64_t in_turn(const Stepper *stepper, int64_t index, int64_t begin, int64_t end) {
    return stepper->time % 2 ? begin + end - 1 - index : index;
}

static void multiply_block(const Stepper *stepper, const Block *block) {
    const Recurrence *recurrence = stepper->recurrence;
    bool is_second_half = stepper->stage == CELL_GRU;
    int begin = is_second_half ? GRU_CANDIDATE : 0;
    int joined = stepper->engine->joins_gates ? recurrence->gates : 1;
    int end = stepper->stage == CELL_GRU_RESET ? GRU_CANDIDATE : recurrence->gates - joined + 1;
    for (int i = begin; i < end; i++) {
        int gate = (int)in_turn(stepper, i, begin, end);
        GateProduct product = {
            stepper->engine->weights,
            gate,
            block->unit,
            block->units * joined,
            place(stepper, is_second_half ? stepper->reset : stepper->previous, 1, block->row, 0),
            block->rows,
            place(stepper, stepper->products, recurrence->gates, block->row,
                  gate * recurrence->units + block->unit),
        };
        stepper->engine->multiply(recurrence, &product);
    }
}

// Past its length, a sequence keeps its state and gives zeros.
static void update_row(const Stepper *stepper, const Block *block, int64_t row) {
    const Recurrence *recurrence = stepper->recurrence;
    const int64_t *lengths = stepper->lengths.data;
    bool is_active = !lengths || stepper->time < lengths[row];
    bool is_first_half = stepper->stage == CELL_GRU_RESET;
    int64_t timed_row = stepper->time * recurrence->batch + row;
    void *extra = stepper->extra.data;
    void *memory = stepper->results[LAST_MEMORY].data;
    CellRun run = {
        place(stepper, stepper->inputs.data, recurrence->gates, timed_row, block->unit),
        place(stepper, stepper->products, recurrence->gates, row, block->unit),
        extra ? place(stepper, extra, 1, 0, block->unit) : NULL,
        place(stepper, stepper->previous, 1, row, block->unit),
        memory ? place(stepper, memory, 1, row, block->unit) : NULL,
        place(stepper, is_first_half ? stepper->reset : stepper->next, 1, row, block->unit),
        block->units,
        recurrence->units,
    };
    size_t bytes = (size_t)block->units * stepper->element_size;
    char *result = place(stepper, stepper->results[ALL_STATES].data, 1, timed_row, block->unit);
    if (is_active) {
        stepper->engine->update(recurrence, stepper->stage, &run);
        memcpy(result, run.out, bytes);
    } else {
        memcpy(run.out, run.previous, bytes);
        memset(result, 0, bytes);
    }
}

static void run_blocks(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Stepper *stepper = data;
    for (int64_t i = begin; i < end; i++) {
        const Block *block = &stepper->blocks[in_turn(stepper, i, begin, end)];
        multiply_block(stepper, block);
        for (int64_t row = block->row; row < block->row + block->rows; row++) {
            update_row(stepper, block, row);
        }
    }
}

static bool run_stage(Context *context, Stepper *stepper, CellStage stage) {
    stepper->stage = stage;
    return parallel_for(context, stepper->block_count, stepper->block_cost, run_blocks, stepper);
}

// Where one of `parts` nearly equal parts of `total` begins.
static int64_t part_start(int64_t total, int64_t parts, int64_t index) {
    return total / parts * index + min_int(index, total % parts);
}

// Only the blocks of units depend on the threads, and they do not change the order of any sum.
static bool choose_blocks(const OpCall *call, Stepper *stepper) {
    const Recurrence *recurrence = stepper->recurrence;
    const RecurrenceEngine *engine = stepper->engine;
    const int64_t step = engine->joins_gates ? recurrence->units : engine->unit_step;
    const int64_t steps = ceil_divide(recurrence->units, step);
    const int64_t across = min_int(
        round_up(ceil_divide(steps, UNIT_STEPS_IN_BLOCK), call->context->thread_count), steps);
    const int64_t down =
        ceil_divide(recurrence->batch, engine->joins_gates ? JOINED_BLOCK_ROWS : BLOCK_ROWS);
    stepper->block_count = across * down;
    stepper->blocks = op_scratch(call, stepper->block_count, sizeof(Block));
    for (int64_t i = 0; stepper->blocks && i < stepper->block_count; i++) {
        int64_t row = part_start(recurrence->batch, down, i % down);
        int64_t unit = part_start(steps, across, i / down) * step;
        int64_t end = min_int(part_start(steps, across, i / down + 1) * step, recurrence->units);
        stepper->blocks[i] =
            (Block){row, part_start(recurrence->batch, down, i % down + 1) - row, unit, end - unit};
    }
    // Whatever the engine, a step of its units takes a few cycles for each unit that it reads.
    double sums = (double)(recurrence->batch * recurrence->gates * recurrence->units);
    stepper->block_cost = sums / (double)stepper->block_count *
                          (8 * (double)recurrence->units / (double)engine->unit_step + 4);
    return stepper->blocks;
}

static bool read_lengths(const OpCall *call, Stepper *stepper) {
    const Tensor *given = recurrence_operand(call, "lengths");
    if (given && !op_convert(call, given, DTYPE_INT64, &stepper->lengths)) {
        return false;
    }
    for (int64_t i = 0; i < stepper->lengths.count; i++) {
        int64_t length = ((const int64_t *)stepper->lengths.data)[i];
        if (length < 0 || length > stepper->recurrence->steps) {
            return op_fail(call,
                           "expected lengths from 0 to %" PRId64 ", but element [%" PRId64
                           "] is %" PRId64,
                           stepper->recurrence->steps, i, length);
        }
    }
    return true;
}

static bool prepare(const OpCall *call, Stepper *stepper) {
    const Recurrence *recurrence = stepper->recurrence;
    DType dtype = recurrence->dtype;
    const Tensor *memory = recurrence_operand(call, "memory");
    const Tensor *extra = recurrence_operand(call, memory ? "peepholes" : "bias");
    bool done = true;
    for (int i = 0; done && i < call->out_count; i++) {
        done = op_stage(call, &call->out[i], dtype, &stepper->results[i]);
    }
    int64_t count = recurrence->batch * recurrence->units;
    size_t size = stepper->element_size;
    stepper->previous = stepper->results[LAST_STATE].data;
    return done && read_lengths(call, stepper) && choose_blocks(call, stepper) &&
           op_convert(call, &call->in[RECURRENCE_INPUTS], dtype, &stepper->inputs) &&
           (!extra || op_convert(call, extra, dtype, &stepper->extra)) &&
           op_convert_into(call, &call->in[RECURRENCE_HIDDEN], &stepper->results[LAST_STATE]) &&
           (!memory || op_convert_into(call, memory, &stepper->results[LAST_MEMORY])) &&
           (stepper->products = op_scratch(call, count, (size_t)recurrence->gates * size)) &&
           (stepper->next = op_scratch(call, count, size)) &&
           (stepper->reset = op_scratch(call, count, size));
}

bool recurrence_run(const OpCall *call, const Recurrence *recurrence,
                    const RecurrenceEngine *engine) {
    Stepper stepper = {recurrence, engine, dtype_size(recurrence->dtype)};
    bool reverse = attr_bool(call, "reverse");
    bool done = prepare(call, &stepper);
    for (int64_t step = 0; done && step < recurrence->steps; step++) {
        stepper.time = reverse ? recurrence->steps - 1 - step : step;
        done =
            (recurrence->stage != CELL_GRU || run_stage(call->context, &stepper, CELL_GRU_RESET)) &&
            run_stage(call->context, &stepper, recurrence->stage) && context_poll(call->context);
        char *finished = stepper.next;
        stepper.next = stepper.previous;
        stepper.previous = finished;
    }
    stepper.results[LAST_STATE].data = stepper.previous;
    for (int i = 0; done && i < call->out_count; i++) {
        done = op_convert_into(call, &stepper.results[i], &call->out[i]);
    }
    return done;
}
