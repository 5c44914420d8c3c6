#include "kernels/reduce/row_program.h"

#include <stdatomic.h>

#include "vm/core/copy.h"
#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

// A block of slabs goes through all the phases before the next one does. Slabs of up to
// CHUNK_ELEMENTS make blocks of one tile, which the threads share out. A longer slab is cut into
// chunks of a few tiles, and the threads share each phase of a block by chunks.
enum { TILE_ELEMENTS = 2048, TILES_IN_CHUNK = 8, BLOCK_ELEMENTS_PER_THREAD = 1 << 16 };

enum { SLOT_COUNT = MAX_PROGRAM_INPUTS + MAX_PROGRAM_STEPS };

static const double REDUCTION_COST = 0.25; // cycles for one element

typedef struct RowRun {
    const RowProgram *program;
    AxisSplit split;
    ElementRun wide;
    ElementRun narrow;
    const Tensor *out;
    int64_t block_slabs;
    int64_t tile_rows;
    int64_t chunks; // in a slab; 0 if it is not cut
    double cost;    // of a wide element, in all phases
    // For each worker, two tiles: the reductions' buffer, and their result for one tile.
    char *buffers;
    size_t buffer_size;
    // If slabs are cut: a block's lasting steps, and its reductions for each chunk.
    char *lasting[MAX_PROGRAM_STEPS];
    char *partials[MAX_PROGRAM_INPUTS];
} RowRun;

typedef struct Block {
    const RowRun *run;
    int64_t first_slab;
    int64_t slabs;
    const RowPhase *phase;
    const void *narrow[SLOT_COUNT];
} Block;

// Some rows of one slab, or some whole slabs.
typedef struct Tile {
    int64_t slab; // within the block
    int64_t row;
    AxisSplit split;
} Tile;

static void place_steps(const ElementRun *run, const char *buffers, const void **slots) {
    for (int i = 0; i < run->program->step_count; i++) {
        slots[run->program->input_count + i] = buffers + (size_t)i * run->slot_size;
    }
}

static size_t narrow_count(const Block *block) {
    return (size_t)(block->slabs * block->run->split.inner);
}

static void open_block(Block *block, const RowRun *run, int64_t index, int worker) {
    block->run = run;
    block->first_slab = index * run->block_slabs;
    block->slabs = min_int(run->block_slabs, run->split.outer - block->first_slab);
    block->phase = run->program->phases;
    char *buffers = element_run_buffers(&run->narrow, worker);
    place_steps(&run->narrow, buffers, block->narrow);
    for (int i = 0; i < run->program->narrow.input_count; i++) {
        const ElementSource *source = &run->narrow.sources[i];
        block->narrow[i] =
            source->data ? element_run_input(&run->narrow, i, block->first_slab * run->split.inner,
                                             narrow_count(block), buffers)
                         : buffers + source->buffer;
    }
}

static void close_block(const Block *block) {
    const RowRun *run = block->run;
    if (run->program->result != NO_SLOT) {
        size_t size = dtype_size(run->out->dtype);
        memcpy((char *)run->out->data + (size_t)(block->first_slab * run->split.inner) * size,
               block->narrow[run->program->result], narrow_count(block) * size);
    }
}

static void run_narrow_steps(const Block *block) {
    element_run_steps(&block->run->narrow, block->narrow, block->phase[0].narrow,
                      block->phase[1].narrow, narrow_count(block));
}

static const void *spread(const Block *block, const Tile *tile, int input, char *buffers) {
    const ElementSource *source = &block->run->wide.sources[input];
    const AxisSplit split = tile->split;
    const int64_t row_size = split.inner * (int64_t)source->size;
    const char *from = block->narrow[block->run->program->spreads[input]];
    char *buffer = buffers + source->buffer;
    from += tile->slab * row_size;
    if (!source->is_read) {
        return from;
    }
    if (split.inner == 1) {
        repeat_elements(buffer, from, source->size, split.outer, split.length);
        return buffer;
    }
    char *to = buffer;
    for (int64_t slab = 0; slab < split.outer; slab++, from += row_size) {
        for (int64_t row = 0; row < split.length; row++, to += row_size) {
            copy_run(to, from, row_size);
        }
    }
    return buffer;
}

// `slots` has the places of the steps, and gets those of the phase's inputs.
static void run_wide_steps(const Block *block, const Tile *tile, const void **slots, int worker) {
    const RowRun *run = block->run;
    const ElementProgram *program = &run->program->wide;
    const int64_t slab_size = run->split.length * run->split.inner;
    const int64_t in_block = tile->slab * slab_size + tile->row * run->split.inner;
    const int64_t first = block->first_slab * slab_size + in_block;
    const size_t count = (size_t)(tile->split.outer * tile->split.length * tile->split.inner);
    char *buffers = element_run_buffers(&run->wide, worker);
    for (unsigned left = block->phase->wide_inputs; left; left &= left - 1) {
        int i = __builtin_ctz(left);
        slots[i] = run->program->spreads[i] == NO_SLOT
                       ? element_run_input(&run->wide, i, first, count, buffers)
                       : spread(block, tile, i, buffers);
    }
    for (unsigned left = run->chunks ? run->program->lasting : 0; left; left &= left - 1) {
        int i = __builtin_ctz(left);
        slots[program->input_count + i] =
            run->lasting[i] + (size_t)in_block * dtype_size(program->steps[i].dtype);
    }
    if (run->program->result == NO_SLOT) {
        slots[program->input_count + program->step_count - 1] =
            (char *)run->out->data + (size_t)first * dtype_size(run->out->dtype);
    }
    element_run_steps(&run->wide, slots, block->phase[0].wide, block->phase[1].wide, count);
}

static void finish_mean(const Block *block, const RowReduction *reduction) {
    void *sums = (void *)block->narrow[reduction->result];
    const int64_t length = block->run->split.length;
    const size_t count = reduction->is_mean ? narrow_count(block) : 0;
    if (reduction->dtype == DTYPE_FLOAT32) {
#pragma omp simd
        for (size_t i = 0; i < count; i++) {
            ((float *)sums)[i] /= (float)length;
        }
    } else {
        for (size_t i = 0; i < count; i++) {
            ((double *)sums)[i] /= (double)length;
        }
    }
}

static void publish_streamed(const RowRun *run) {
    if (run->wide.streams) {
        atomic_thread_fence(memory_order_seq_cst);
    }
}

// ---- Short slabs ----

static void run_short_blocks(void *data, int64_t begin, int64_t end, int worker) {
    const RowRun *run = data;
    const RowProgram *program = run->program;
    char *buffer = run->buffers + (size_t)worker * 2 * run->buffer_size;
    const void *slots[SLOT_COUNT];
    place_steps(&run->wide, element_run_buffers(&run->wide, worker), slots);
    for (int64_t index = begin; index < end; index++) {
        Block block;
        open_block(&block, run, index, worker);
        const Tile tile = {.split = {block.slabs, run->split.length, run->split.inner}};
        for (; block.phase < program->phases + program->phase_count; block.phase++) {
            run_narrow_steps(&block);
            run_wide_steps(&block, &tile, slots, worker);
            for (int i = block.phase[0].reduction; i < block.phase[1].reduction; i++) {
                const RowReduction *each = &program->reductions[i];
                reduce_tile(each->reduction, each->dtype, tile.split, slots[each->operand],
                            (void *)block.narrow[each->result], buffer);
                finish_mean(&block, each);
            }
        }
        close_block(&block);
    }
    publish_streamed(run);
}

// ---- Long slabs ----

static void add_to_partial(const RowRun *run, const RowReduction *reduction, const Tile *tile,
                           const void *values, void *partial, int worker) {
    char *buffer = run->buffers + (size_t)worker * 2 * run->buffer_size;
    void *own = tile->row % (TILES_IN_CHUNK * run->tile_rows) ? buffer + run->buffer_size : partial;
    reduce_tile(reduction->reduction, reduction->dtype, tile->split, values, own, buffer);
    if (own != partial) {
        const ElementKernel combine = {reduction_combiner(reduction->reduction, reduction->dtype)};
        combine.loop(partial, (const void *[]){partial, own}, (size_t)tile->split.inner, &combine);
    }
}

static void run_chunks(void *data, int64_t begin, int64_t end, int worker) {
    const Block *block = data;
    const RowRun *run = block->run;
    const int64_t chunk_rows = TILES_IN_CHUNK * run->tile_rows;
    const void *slots[SLOT_COUNT];
    place_steps(&run->wide, element_run_buffers(&run->wide, worker), slots);
    for (int64_t chunk = begin; chunk < end; chunk++) {
        Tile tile = {
            chunk / run->chunks, chunk % run->chunks * chunk_rows, {1, 0, run->split.inner}};
        const int64_t end_row = min_int(tile.row + chunk_rows, run->split.length);
        for (; tile.row < end_row; tile.row += run->tile_rows) {
            tile.split.length = min_int(run->tile_rows, end_row - tile.row);
            run_wide_steps(block, &tile, slots, worker);
            for (int i = block->phase[0].reduction; i < block->phase[1].reduction; i++) {
                const RowReduction *each = &run->program->reductions[i];
                size_t offset = (size_t)(chunk * run->split.inner) * dtype_size(each->dtype);
                add_to_partial(run, each, &tile, slots[each->operand], run->partials[i] + offset,
                               worker);
            }
        }
    }
    publish_streamed(run);
}

static bool reduce_partials(Context *context, const Block *block) {
    const RowRun *run = block->run;
    const int64_t dims[] = {block->slabs, run->chunks, run->split.inner};
    Arena mark = context->scratch;
    for (int i = block->phase[0].reduction; i < block->phase[1].reduction; i++) {
        const RowReduction *each = &run->program->reductions[i];
        const Tensor partials = tensor_view(each->dtype, COUNT_OF(dims), dims, run->partials[i]);
        if (!reduce_into(context, true, each->reduction, &partials, 1 << 1,
                         (void *)block->narrow[each->result])) {
            return false;
        }
        finish_mean(block, each);
    }
    arena_rewind(&context->scratch, mark);
    return true;
}

static bool provide_block_buffers(Context *context, RowRun *run) {
    const RowProgram *program = run->program;
    const int64_t lines = run->block_slabs * run->split.inner;
    for (unsigned left = program->lasting; left; left &= left - 1) {
        int i = __builtin_ctz(left);
        run->lasting[i] = scratch_buffer(context, lines * run->split.length,
                                         dtype_size(program->wide.steps[i].dtype));
        if (!run->lasting[i]) {
            return false;
        }
    }
    for (int i = 0; i < program->phases[program->phase_count].reduction; i++) {
        run->partials[i] =
            scratch_buffer(context, lines * run->chunks, dtype_size(program->reductions[i].dtype));
        if (!run->partials[i]) {
            return false;
        }
    }
    return true;
}

static bool run_long_blocks(Context *context, RowRun *run) {
    const RowProgram *program = run->program;
    const double slab_cost = run->cost * (double)(run->split.length * run->split.inner);
    const double chunk_cost =
        slab_cost / (double)(run->chunks * max_int(program->phase_count - 1, 1));
    bool done = provide_block_buffers(context, run);
    for (int64_t index = 0; done && index * run->block_slabs < run->split.outer; index++) {
        Block block;
        open_block(&block, run, index, 0);
        for (; done && block.phase < program->phases + program->phase_count; block.phase++) {
            run_narrow_steps(&block);
            done = !block.phase->wide_inputs ||
                   parallel_for(context, block.slabs * run->chunks, chunk_cost, run_chunks, &block);
            done = done && reduce_partials(context, &block) && context_poll(context);
        }
        close_block(&block);
    }
    return done;
}

// ---- Setting up ----

static void choose_tiles(const Context *context, RowRun *run) {
    const AxisSplit split = run->split;
    const int64_t slab = split.length * split.inner;
    const bool is_cut = slab > CHUNK_ELEMENTS;
    const int64_t most = is_cut ? BLOCK_ELEMENTS_PER_THREAD * context->thread_count : TILE_ELEMENTS;
    const int64_t slabs = min_int(most / slab, TILE_ELEMENTS / split.inner);
    const int64_t tile = split.inner == 1 ? TILE_ELEMENTS : CHUNK_ELEMENTS;
    run->block_slabs = max_int(min_int(slabs, split.outer), 1);
    run->tile_rows = is_cut ? tile / split.inner : split.length;
    run->chunks = is_cut ? ceil_divide(split.length, TILES_IN_CHUNK * run->tile_rows) : 0;
}

static bool open_programs(Context *context, RowRun *run, RowOperands *operands) {
    const RowProgram *program = run->program;
    const int64_t slabs = run->chunks ? 1 : run->block_slabs;
    const int64_t tile = slabs * run->tile_rows * run->split.inner;
    const int64_t lines = run->block_slabs * run->split.inner;
    for (int i = 0; i < program->wide.input_count; i++) {
        if (program->spreads[i] != NO_SLOT) {
            operands->wide[i].count = tile == run->tile_rows ? 1 : operands->wide_shape.count;
        }
    }
    for (int i = 0; i < program->phases[program->phase_count].reduction; i++) {
        operands->narrow[program->reductions[i].result].count = operands->narrow_shape.count;
    }
    operands->wide_shape.dtype = run->out->dtype;
    operands->wide_shape.data = program->result == NO_SLOT ? run->out->data : NULL;
    run->buffer_size = (size_t)round_up(tile * (int64_t)sizeof(double), CACHE_LINE);
    run->buffers = scratch_buffer(context, 2 * context->thread_count, run->buffer_size);
    return run->buffers &&
           element_run_open(context, &program->wide, operands->wide, &operands->wide_shape, tile,
                            slabs * run->split.length * run->split.inner, &run->wide) &&
           element_run_open(context, &program->narrow, operands->narrow, &operands->narrow_shape,
                            lines, lines, &run->narrow);
}

bool row_program_run(Context *context, const RowProgram *program, RowOperands *operands,
                     const Tensor *out) {
    RowRun run; // Clearing it would take as long as a small program does.
    run.program = program;
    run.split = operands->split;
    run.out = out;
    choose_tiles(context, &run);
    if (!open_programs(context, &run, operands)) {
        return false;
    }
    run.cost = run.wide.cost + REDUCTION_COST * program->phases[program->phase_count].reduction;
    if (run.chunks) {
        return run_long_blocks(context, &run);
    }
    return parallel_for(context, ceil_divide(run.split.outer, run.block_slabs),
                        run.cost * (double)run.wide.tile +
                            run.narrow.cost * (double)run.narrow.tile,
                        run_short_blocks, &run);
}
