// Takes recurrences through their steps. A strand is some sequences of one pass, which a thread can
// take through all the steps by itself. If there are too few of those, or the weights are too large
// for one thread's cache, the threads share each step by blocks of units.
#include "ops/nn/recurrent/recurrence.h"

// Products of fewer rows may take another loop, whose sums round differently.
enum { MOST_BLOCK_ROWS = 48, FEWEST_BLOCK_ROWS = 3 };

// With fewer of the engine's unit steps, a product of one row has too few sums to hide latency.
enum { UNIT_STEPS_IN_BLOCK = 4 };

enum { MOST_CACHED_WEIGHTS = 1 << 18 };

static const double LONGEST_ROUND_COST = 4e6; // in cycles, between two looks at the clock

enum { ALL_STATES, LAST_STATE, LAST_MEMORY };

typedef struct Stepper {
    const Recurrence *recurrence;
    const RecurrenceEngine *engine;
    size_t element_size;
    bool is_reversed;
    Tensor inputs;
    Tensor extra;
    Tensor lengths;
    Tensor results[LAST_MEMORY + 1];
    char *products;
    char *states[2]; // the steps read and write them by turns
    char *reset;     // a GRU's previous state, scaled by its reset gate
    int64_t row_blocks;
    int64_t unit_blocks;
} Stepper;

// One stage of one step.
typedef struct Step {
    const Stepper *stepper;
    CellStage stage;
    int64_t time;
    char *previous;
    char *next;
} Step;

typedef struct Block {
    int64_t row;
    int64_t rows;
    int64_t unit;
    int64_t units;
} Block;

// An element of a matrix whose rows have so many gates.
static char *place(const Stepper *stepper, void *matrix, int gates, int64_t row, int64_t column) {
    int64_t index = row * gates * stepper->recurrence->units + column;
    return (char *)matrix + (size_t)index * stepper->element_size;
}

// The weights may be as large as the cache. Reading them in the opposite order at each step starts
// with those that are still in it.
static int64_t in_turn(const Step *step, int64_t index, int64_t begin, int64_t end) {
    return step->time % 2 ? begin + end - 1 - index : index;
}

static void multiply_block(const Step *step, const Block *block) {
    const Stepper *stepper = step->stepper;
    const Recurrence *recurrence = stepper->recurrence;
    bool is_second_half = step->stage == CELL_GRU;
    int begin = is_second_half ? GRU_CANDIDATE : 0;
    int joined = stepper->engine->joins_gates ? recurrence->gates : 1;
    int end = step->stage == CELL_GRU_RESET ? GRU_CANDIDATE : recurrence->gates - joined + 1;
    for (int i = begin; i < end; i++) {
        int gate = (int)in_turn(step, i, begin, end);
        GateProduct product = {
            stepper->engine->weights,
            gate,
            block->unit,
            block->units * joined,
            place(stepper, is_second_half ? stepper->reset : step->previous, 1, block->row, 0),
            block->rows,
            place(stepper, stepper->products, recurrence->gates, block->row,
                  gate * recurrence->units + block->unit),
        };
        stepper->engine->multiply(recurrence, &product);
    }
}

// Past its length, a sequence keeps its state and gives zeros.
static void update_row(const Step *step, const Block *block, int64_t row) {
    const Stepper *stepper = step->stepper;
    const Recurrence *recurrence = stepper->recurrence;
    const int64_t *lengths = stepper->lengths.data;
    bool is_active = !lengths || step->time < lengths[row];
    bool is_first_half = step->stage == CELL_GRU_RESET;
    int64_t timed_row = step->time * recurrence->batch + row;
    void *extra = stepper->extra.data;
    void *memory = stepper->results[LAST_MEMORY].data;
    CellRun run = {
        place(stepper, stepper->inputs.data, recurrence->gates, timed_row, block->unit),
        place(stepper, stepper->products, recurrence->gates, row, block->unit),
        extra ? place(stepper, extra, 1, 0, block->unit) : NULL,
        place(stepper, step->previous, 1, row, block->unit),
        memory ? place(stepper, memory, 1, row, block->unit) : NULL,
        place(stepper, is_first_half ? stepper->reset : step->next, 1, row, block->unit),
        block->units,
        recurrence->units,
    };
    size_t bytes = (size_t)block->units * stepper->element_size;
    char *result = place(stepper, stepper->results[ALL_STATES].data, 1, timed_row, block->unit);
    if (is_active) {
        stepper->engine->update(recurrence, step->stage, &run);
        memcpy(result, run.out, bytes);
    } else {
        memcpy(run.out, run.previous, bytes);
        memset(result, 0, bytes);
    }
}

// Where one of `parts` nearly equal parts of `total` begins.
static int64_t part_start(int64_t total, int64_t parts, int64_t index) {
    return total / parts * index + min_int(index, total % parts);
}

static int64_t unit_step(const Stepper *stepper) {
    return stepper->engine->joins_gates ? stepper->recurrence->units : stepper->engine->unit_step;
}

static int64_t unit_steps(const Stepper *stepper) {
    return ceil_divide(stepper->recurrence->units, unit_step(stepper));
}

// Blocks count through the units, and then through the rows.
static Block block_at(const Stepper *stepper, int64_t index) {
    const Recurrence *recurrence = stepper->recurrence;
    if (stepper->row_blocks * stepper->unit_blocks == 1) {
        return (Block){0, recurrence->batch, 0, recurrence->units};
    }
    const int64_t down = index / stepper->unit_blocks;
    const int64_t across = index % stepper->unit_blocks;
    const int64_t steps = unit_steps(stepper);
    int64_t row = part_start(recurrence->batch, stepper->row_blocks, down);
    int64_t unit = part_start(steps, stepper->unit_blocks, across) * unit_step(stepper);
    int64_t end = part_start(steps, stepper->unit_blocks, across + 1) * unit_step(stepper);
    return (Block){row, part_start(recurrence->batch, stepper->row_blocks, down + 1) - row, unit,
                   min_int(end, recurrence->units) - unit};
}

static void run_blocks(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Step *step = data;
    for (int64_t i = begin; i < end; i++) {
        const Block block = block_at(step->stepper, in_turn(step, i, begin, end));
        multiply_block(step, &block);
        for (int64_t row = block.row; row < block.row + block.rows; row++) {
            update_row(step, &block, row);
        }
    }
}

static int stages_in_step(const Stepper *stepper) {
    return stepper->recurrence->stage == CELL_GRU ? 2 : 1;
}

static Step step_at(const Stepper *stepper, int64_t index, int stage) {
    const Recurrence *recurrence = stepper->recurrence;
    return (Step){stepper, stage + 1 < stages_in_step(stepper) ? CELL_GRU_RESET : recurrence->stage,
                  stepper->is_reversed ? recurrence->steps - 1 - index : index,
                  stepper->states[index % 2], stepper->states[1 - index % 2]};
}

// Whatever the engine, a step of its units takes a few cycles for each unit that it reads.
static double step_cost(const Stepper *stepper) {
    const Recurrence *recurrence = stepper->recurrence;
    return (double)(recurrence->batch * recurrence->gates * recurrence->units) *
           (8 * (double)recurrence->units / (double)stepper->engine->unit_step + 4);
}

static bool share_each_step(Context *context, Stepper *stepper) {
    const int64_t blocks = ceil_divide(unit_steps(stepper), UNIT_STEPS_IN_BLOCK);
    stepper->row_blocks = ceil_divide(stepper->recurrence->batch, MOST_BLOCK_ROWS);
    stepper->unit_blocks = min_int(round_up(blocks, context->thread_count), unit_steps(stepper));
    const int64_t count = stepper->row_blocks * stepper->unit_blocks;
    const double cost = step_cost(stepper) / (double)count;
    bool done = true;
    for (int64_t index = 0; done && index < stepper->recurrence->steps; index++) {
        for (int stage = 0; done && stage < stages_in_step(stepper); stage++) {
            Step step = step_at(stepper, index, stage);
            done = parallel_for(context, count, cost, run_blocks, &step) && context_poll(context);
        }
    }
    return done;
}

// Some steps of every strand.
typedef struct Round {
    const Stepper *steppers;
    int64_t first_step;
    int64_t steps;
} Round;

static void run_strands(void *data, int64_t begin, int64_t end, int worker) {
    const Round *round = data;
    for (int64_t strand = begin; strand < end; strand++) {
        const Stepper *stepper = round->steppers;
        int64_t down = strand;
        for (; down >= stepper->row_blocks; stepper++) {
            down -= stepper->row_blocks;
        }
        const int64_t last = min_int(round->first_step + round->steps, stepper->recurrence->steps);
        for (int64_t index = round->first_step; index < last; index++) {
            for (int stage = 0; stage < stages_in_step(stepper); stage++) {
                Step step = step_at(stepper, index, stage);
                run_blocks(&step, down * stepper->unit_blocks, (down + 1) * stepper->unit_blocks,
                           worker);
            }
        }
    }
}

// Gives the number of strands, or 0 if the threads had better share each step.
static int64_t choose_strands(const Context *context, Stepper *steppers, int count) {
    const int64_t threads = ceil_divide(context->thread_count, count);
    int64_t strands = 0;
    for (Stepper *each = steppers; each < steppers + count; each++) {
        const Recurrence *recurrence = each->recurrence;
        const int64_t fewest = ceil_divide(recurrence->batch, MOST_BLOCK_ROWS);
        const int64_t most = max_int(recurrence->batch / FEWEST_BLOCK_ROWS, 1);
        each->row_blocks = min_int(round_up(fewest, threads), most);
        each->unit_blocks = ceil_divide(unit_steps(each), UNIT_STEPS_IN_BLOCK);
        if (recurrence->gates * recurrence->units * recurrence->units > MOST_CACHED_WEIGHTS ||
            each->row_blocks * count < min_int(context->thread_count, unit_steps(each))) {
            return 0;
        }
        strands += each->row_blocks;
    }
    return strands;
}

static bool share_strands(Context *context, const Stepper *steppers, int count, int64_t strands) {
    double cost = 0;
    int64_t steps = 0;
    for (int i = 0; i < count; i++) {
        cost += step_cost(&steppers[i]) / (double)strands;
        steps = max_int(steps, steppers[i].recurrence->steps);
    }
    Round round = {steppers, 0, min_int((int64_t)(LONGEST_ROUND_COST / (cost + 100)) + 1, steps)};
    bool done = true;
    for (; done && round.first_step < steps; round.first_step += round.steps) {
        done = parallel_for(context, strands, cost * (double)round.steps, run_strands, &round) &&
               context_poll(context);
    }
    return done;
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
    stepper->states[0] = stepper->results[LAST_STATE].data;
    return done && read_lengths(call, stepper) &&
           op_convert(call, &call->in[RECURRENCE_INPUTS], dtype, &stepper->inputs) &&
           (!extra || op_convert(call, extra, dtype, &stepper->extra)) &&
           op_convert_into(call, &call->in[RECURRENCE_HIDDEN], &stepper->results[LAST_STATE]) &&
           (!memory || op_convert_into(call, memory, &stepper->results[LAST_MEMORY])) &&
           (stepper->products = op_scratch(call, count, (size_t)recurrence->gates * size)) &&
           (stepper->states[1] = op_scratch(call, count, size)) &&
           (stepper->reset = op_scratch(call, count, size));
}

static bool deliver(const OpCall *call, Stepper *stepper) {
    stepper->results[LAST_STATE].data = stepper->states[stepper->recurrence->steps % 2];
    bool done = true;
    for (int i = 0; done && i < call->out_count; i++) {
        done = op_convert_into(call, &stepper->results[i], &call->out[i]);
    }
    return done;
}

bool recurrence_run(RecurrentPass *passes, int count) {
    Context *context = passes->call.context;
    Stepper steppers[MAX_PASSES];
    for (int i = 0; i < count; i++) {
        RecurrentPass *pass = &passes[i];
        steppers[i] =
            (Stepper){&pass->recurrence, &pass->engine, dtype_size(pass->recurrence.dtype),
                      attr_bool(&pass->call, "reverse")};
        if (!prepare(&pass->call, &steppers[i])) {
            pass->was_refused = true;
            return false;
        }
    }
    const int64_t strands = choose_strands(context, steppers, count);
    bool done = !strands || share_strands(context, steppers, count, strands);
    for (int i = 0; done && i < count; i++) {
        done = (strands || share_each_step(context, &steppers[i])) &&
               deliver(&passes[i].call, &steppers[i]);
    }
    return done;
}
