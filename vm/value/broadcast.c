#include "vm/value/broadcast.h"

#include <math.h>

#include "vm/core/copy.h"
#include "vm/core/processor.h"
#include "vm/core/thread_pool.h"

// A tile's slots should stay in the first-level cache together.
enum { TILE_BYTES = 4096, LONGEST_PERIOD_BYTES = TILE_BYTES, FILL_CHUNK = 32 };

// Rows of this length are worth a tile each, in which a broadcast input needs no copy.
enum { LONG_ROW_BYTES = 2048 };

enum { LARGEST_SPREAD_BYTES = 64 << 10, LEAST_SPREAD_USES = 4 };

// A lone step keeps nothing between tiles, so where there are many its tiles can be longer.
enum { LONE_STEP_TILES = 4, MANY_TILES = 64 };

// Shorter rows of a result with a row stride are computed together, and then moved to their places.
enum { LONG_SPACED_ROW_BYTES = 512 };

// A result of this size would only push its own operands out of the last-level cache.
enum { STREAMED_BYTES = 12 << 20 };

static const double CHEAPEST_STEP_COST = 0.25;
// A huge result may lie in pages that the system has yet to clear, which takes longer than any
// cheap step. Counting that keeps the work between two looks at the clock short.
static const double FRESH_PAGE_COST = 2;
enum { HUGE_RESULT = 1 << 22 };

// Whether each input steps over `axis` and the one after it as if they were one.
static bool axes_merge(const ElementRun *run, int axis, const int64_t *inner_strides,
                       int64_t inner) {
    for (int i = 0; i < run->program->input_count; i++) {
        if (run->sources[i].strides[axis] != inner_strides[i] * inner) {
            return false;
        }
    }
    return true;
}

// Whether there are gaps between the tensor's elements.
static bool is_spaced(const Tensor *tensor) {
    return tensor->row_stride && tensor->count > tensor_width(tensor);
}

static int64_t stride_of(const Tensor *tensor, int axis) {
    int inner = tensor->rank - axis - 2;
    return inner < 0 ? 1 : dims_product(tensor->dims + axis + 1, inner) * tensor_row_stride(tensor);
}

// Finds the strides of broadcast inputs, over as few axes as possible.
static void lay_out_axes(ElementRun *run, const Tensor *in, const Tensor *out) {
    int input_count = run->program->input_count;
    for (int axis = 0; axis < out->rank; axis++) {
        if (out->dims[axis] == 1) {
            continue;
        }
        int64_t strides[MAX_PROGRAM_INPUTS];
        for (int i = 0; i < input_count; i++) {
            int own = axis - (out->rank - in[i].rank);
            bool varies = own >= 0 && in[i].dims[own] != 1;
            strides[i] = varies ? stride_of(&in[i], own) : 0;
        }
        if (run->rank && axes_merge(run, run->rank - 1, strides, out->dims[axis])) {
            run->dims[run->rank - 1] *= out->dims[axis];
        } else {
            run->dims[run->rank++] = out->dims[axis];
        }
        for (int i = 0; i < input_count; i++) {
            run->sources[i].strides[run->rank - 1] = strides[i];
        }
    }
}

static int64_t period_of(const Tensor *in, const Tensor *out) {
    int64_t count = 1;
    for (int back = 1;
         count < in->count && in->dims[in->rank - back] == out->dims[out->rank - back]; back++) {
        count *= in->dims[in->rank - back];
    }
    return count == in->count && tensor_bytes(in) <= LONGEST_PERIOD_BYTES ? count : 0;
}

typedef uint64_t Words __attribute__((vector_size(FILL_CHUNK), aligned(1), may_alias));

// Rows that each repeat one element. The elements lie `step` bytes apart.
typedef struct Repeats {
    char *to;
    const char *from;
    int64_t step;
    size_t length;
} Repeats;

// Writes whole chunks, so it may run on past the last element.
ALWAYS_INLINE void repeat_sized(Repeats rows, int64_t begin, int64_t end, size_t size) {
    for (int64_t row = begin; row < end; row++) {
        char *to = rows.to + row * rows.length * size;
        uint64_t word = 0;
        memcpy(&word, rows.from + row * rows.step, size);
        word *= UINT64_MAX / (UINT64_MAX >> (64 - 8 * size));
        const Words words = {word, word, word, word};
#pragma GCC unroll 2
        for (size_t at = 0; at < rows.length * size; at += FILL_CHUNK) {
            *(Words *)(to + at) = words;
        }
    }
}

WIDE_LOOP(repeat_rows, 1, (const Repeats *rows, size_t size), (rows, size)) {
    SPECIALISE_BY_ELEMENT(size, repeat_sized, *rows, begin, end);
}

void repeat_elements(void *to, const void *elements, size_t size, int64_t rows, int64_t length) {
    repeat_rows(&(Repeats){to, elements, (int64_t)size, (size_t)length}, size, rows);
}

// Repeats the run until a tile can start anywhere in its first period.
static bool unroll_period(Context *context, ElementSource *source, size_t tile) {
    size_t period = (size_t)source->period;
    size_t count = tile + period - 1;
    char *unrolled = arena_buffer(&context->scratch, count + FILL_CHUNK, source->size);
    if (unrolled && period == 1) {
        repeat_elements(unrolled, source->data, source->size, 1, (int64_t)count);
    }
    for (size_t done = 0; unrolled && period > 1 && done < count;) {
        size_t length = (size_t)min_int((int64_t)(done ? done : period), (int64_t)(count - done));
        memcpy(unrolled + done * source->size, done ? unrolled : source->data,
               length * source->size);
        done += length;
    }
    source->data = unrolled;
    return unrolled;
}

static bool is_gathered(const ElementSource *source) {
    return !source->is_dense && !source->period;
}

// Whether a slot holds the same element throughout a tile.
static bool is_uniform(const ElementRun *run, int slot) {
    if (slot >= run->program->input_count) {
        return false;
    }
    const ElementSource *source = &run->sources[slot];
    return source->period == 1 ||
           (run->row && is_gathered(source) && source->strides[run->rank - 1] == 0);
}

// Describes a step as a link, and gives the slots that it must find whole in memory, as bits.
static uint64_t link_step(ElementRun *run, int index) {
    const ElementStep *step = &run->program->steps[index];
    uint8_t result = (uint8_t)(run->program->input_count + index);
    uint8_t first = step->operands[0];
    uint8_t second = step->operands[step->operand_count - 1];
    if (!step->kernel.chain) {
        run->links[index] = (ChainLink){0};
        return 1ULL << first | 1ULL << second | 1ULL << step->operands[step->operand_count / 2];
    }
    int held = index && step[-1].kernel.chain && !step[-1].is_exported ? result - 1 : -1;
    bool is_reversed = first != held && (second == held || is_uniform(run, first));
    uint8_t start = is_reversed ? second : first;
    uint8_t other = is_reversed ? first : second;
    run->links[index] =
        (ChainLink){(uint8_t)step->kernel.chain_code,
                    start == held ? CHAIN_HELD : start,
                    other,
                    result,
                    is_uniform(run, other),
                    is_reversed,
                    .reals = {(float)step->kernel.reals[0], (float)step->kernel.reals[1]}};
    bool reads_other = step->operand_count > 1 && !is_uniform(run, other);
    return (uint64_t)(start != held) << start | (uint64_t)reads_other << other;
}

static uint64_t link_steps(ElementRun *run) {
    const ElementProgram *program = run->program;
    uint64_t read = 0;
    for (int i = program->step_count - 1, length = 0; i >= 0; i--) {
        bool is_last = i == program->step_count - 1 || program->steps[i].is_exported;
        read |= link_step(run, i) | (uint64_t)is_last << (program->input_count + i);
        length = !program->steps[i].kernel.chain ? 0 : is_last ? 1 : length + 1;
        run->links[i].length = (uint8_t)length;
        run->links[i].is_kept = read >> (program->input_count + i) & 1;
    }
    return read;
}

// `read` has a bit for each slot that must be whole in memory.
static bool provide_buffers(Context *context, ElementRun *run, size_t widest, uint64_t read) {
    const ElementProgram *program = run->program;
    run->slot_size = (size_t)round_up((int64_t)(run->tile * widest), CACHE_LINE);
    run->worker_size = (size_t)program->step_count * run->slot_size;
    for (int i = 0; i < program->input_count; i++) {
        ElementSource *source = &run->sources[i];
        source->is_read = read >> i & 1;
        source->buffer = run->worker_size;
        run->worker_size += is_gathered(source) || !source->data ? run->slot_size + CACHE_LINE : 0;
        if (source->data && source->period && source->is_read &&
            !unroll_period(context, source, run->tile)) {
            return false;
        }
    }
    run->buffers = arena_buffer(&context->scratch, (size_t)context->thread_count, run->worker_size);
    return run->buffers;
}

// One loop or one chain that uses no buffer can take the whole range at once.
static bool needs_tiles(const ElementRun *run, uint64_t read) {
    const ElementProgram *program = run->program;
    bool needs = (program->step_count > 1 && program->step_count > run->links[0].length) ||
                 __builtin_popcountll(read >> program->input_count) > 1 || run->out_width;
    for (int i = 0; i < program->input_count; i++) {
        needs |= run->sources[i].is_read && !run->sources[i].is_dense;
    }
    return needs;
}

// Gives the size of the widest element.
static size_t bind_operands(ElementRun *run, const ElementProgram *program, const Tensor *in,
                            const Tensor *out) {
    size_t widest = 1;
    bool broadcasts = false;
    run->program = program;
    run->out = out->data;
    run->out_width = is_spaced(out) ? tensor_width(out) : 0;
    run->out_stride = out->row_stride;
    run->cost = 0;
    for (int i = 0; i < program->input_count; i++) {
        ElementSource *source = &run->sources[i];
        source->data = in[i].data;
        source->size = dtype_size(in[i].dtype);
        source->is_dense = in[i].count == out->count && !is_spaced(&in[i]);
        source->period = source->is_dense || is_spaced(&in[i]) ? 0 : period_of(&in[i], out);
        broadcasts |= is_gathered(source);
        widest = source->size > widest ? source->size : widest;
    }
    for (int i = 0; i < program->step_count; i++) {
        const ElementStep *step = &program->steps[i];
        size_t size = dtype_size(step->dtype);
        widest = size > widest ? size : widest;
        run->cost +=
            step->kernel.cost > CHEAPEST_STEP_COST ? step->kernel.cost : CHEAPEST_STEP_COST;
    }
    run->rank = 0;
    if (broadcasts) {
        lay_out_axes(run, in, out);
    }
    run->streams = out->data && tensor_bytes(out) >= STREAMED_BYTES && in[0].data != out->data &&
                   !run->out_width;
    return widest;
}

bool element_run_prepare(Context *context, const ElementProgram *program, const Tensor *in,
                         const Tensor *out, ElementRun *out_run) {
    ElementRun *run = out_run;
    size_t widest = bind_operands(run, program, in, out);
    int64_t row = run->rank ? run->dims[run->rank - 1] : 0;
    run->row = row >= LONG_ROW_BYTES / (int64_t)widest ? row : 0;
    run->tile = (size_t)min_int((int64_t)(TILE_BYTES / widest), out->count);
    if (program->step_count == 1 && run->rank == 0 &&
        out->count >= MANY_TILES * (int64_t)run->tile) {
        run->tile *= LONE_STEP_TILES;
    }
    uint64_t read = link_steps(run);
    if (!provide_buffers(context, run, widest, read)) {
        return false;
    }
    run->tile = needs_tiles(run, read) ? run->tile : INT32_MAX;
    return true;
}

bool element_run_open(Context *context, const ElementProgram *program, const Tensor *in,
                      const Tensor *domain, int64_t tile, int64_t span, ElementRun *out_run) {
    size_t widest = bind_operands(out_run, program, in, domain);
    int64_t row = out_run->rank ? out_run->dims[out_run->rank - 1] : 0;
    out_run->row = row % span == 0 ? row : 0;
    out_run->tile = (size_t)tile;
    return provide_buffers(context, out_run, widest, link_steps(out_run));
}

// The offset of a broadcast input's element for one of the result's, and that one's coordinates.
static int64_t locate(const ElementRun *run, const ElementSource *source, int64_t place,
                      int64_t *out_index) {
    int64_t offset = 0;
    for (int axis = run->rank - 1; axis >= 0; axis--) {
        out_index[axis] = place % run->dims[axis];
        place /= run->dims[axis];
        offset += out_index[axis] * source->strides[axis];
    }
    return offset;
}

// A broadcast input's elements for a tile within a long row. The buffer, if they need it, already
// repeats the element that `held` points to.
static const void *row_tile(const ElementRun *run, const ElementSource *source, int64_t first,
                            int64_t end, char *buffer, const char **held) {
    int64_t index[MAX_RANK];
    const char *from = source->data + (size_t)locate(run, source, first, index) * source->size;
    if (!source->is_read || source->strides[run->rank - 1] != 0) {
        return from;
    }
    if (*held != from) {
        *held = from;
        int64_t length = min_int(min_int((int64_t)run->tile, run->row), end - first);
        repeat_elements(buffer, from, source->size, 1, length);
    }
    return buffer;
}

// The same for any other tile: in place if they lie in a row, otherwise in the buffer.
static const void *gather_tile(const ElementRun *run, const ElementSource *source, int64_t first,
                               size_t count, char *buffer) {
    const int last = run->rank - 1;
    int64_t index[MAX_RANK];
    int64_t offset = locate(run, source, first, index);
    const size_t size = source->size;
    const int64_t length = run->dims[last];
    const bool repeats = source->strides[last] == 0;
    if (!repeats && index[last] + (int64_t)count <= length) {
        return source->data + (size_t)offset * size;
    }
    // There are two axes at least, or the input would be dense or a scalar.
    const int64_t step = source->strides[last - 1] * (int64_t)size;
    char *to = buffer;
    for (int64_t left = (int64_t)count; left > 0;) {
        int64_t width = min_int(length - index[last], left);
        int64_t rows =
            width < length ? 1 : min_int(left / length, run->dims[last - 1] - index[last - 1]);
        const char *from = source->data + (size_t)offset * size;
        if (repeats) {
            repeat_rows(&(Repeats){to, from, step, (size_t)width}, size, rows);
        }
        for (int64_t row = 0; !repeats && row < rows; row++) {
            copy_run(to + row * width * size, from + row * step, width * (int64_t)size);
        }
        to += rows * width * size;
        left -= rows * width;
        offset -= index[last] * source->strides[last];
        index[last] = 0;
        for (int axis = last - 1; axis >= 0; axis--, rows = 1) {
            offset += rows * source->strides[axis];
            if ((index[axis] += rows) < run->dims[axis]) {
                break;
            }
            offset -= run->dims[axis] * source->strides[axis];
            index[axis] = 0;
        }
    }
    return buffer;
}

const void *element_run_input(const ElementRun *run, int input, int64_t first, size_t count,
                              char *buffers) {
    const ElementSource *source = &run->sources[input];
    if (is_gathered(source)) {
        char *buffer = buffers + source->buffer;
        const char *held = NULL;
        return run->row ? row_tile(run, source, first, first + (int64_t)count, buffer, &held)
                        : gather_tile(run, source, first, count, buffer);
    }
    int64_t at = source->is_dense ? first : source->period > 1 ? first % source->period : 0;
    return source->data + (size_t)at * source->size;
}

void element_run_steps(const ElementRun *run, const void *const *slots, int begin, int end,
                       size_t count) {
    const ElementProgram *program = run->program;
    for (int i = begin; i < end;) {
        const ElementStep *step = &program->steps[i];
        int length = run->links[i].length;
        if (length) {
            bool streams = run->streams && i + length == program->step_count;
            step->kernel.chain(&(Chain){&run->links[i], length, slots, streams}, count);
        } else {
            const void *operands[MAX_ELEMENT_OPERANDS];
            for (int k = 0; k < step->operand_count; k++) {
                operands[k] = slots[step->operands[k]];
            }
            step->kernel.loop((void *)slots[program->input_count + i], operands, count,
                              &step->kernel);
        }
        i += length ? length : 1;
    }
}

static size_t tile_length(const ElementRun *run, int64_t first, int64_t end, size_t out_size) {
    int64_t count = min_int((int64_t)run->tile, end - first);
    if (run->row) {
        count = min_int(count, run->row - first % run->row);
    }
    if (run->out_width) {
        bool is_long = (size_t)run->out_width * out_size >= LONG_SPACED_ROW_BYTES;
        return (size_t)(is_long ? min_int(count, run->out_width - first % run->out_width) : count);
    }
    // A short tile brings the rest into line with the cache.
    size_t head = -(uintptr_t)(run->out + (size_t)first * out_size) % CACHE_LINE;
    bool aligns = (run->streams || run->row) && head >= out_size;
    return (size_t)(aligns ? min_int(count, (int64_t)(head / out_size)) : count);
}

// Computes a tile of a result whose rows are spaced out. One that spans rows goes through `buffer`.
static void run_spaced(const ElementRun *run, const void **slots, int64_t first, int64_t count,
                       char *buffer) {
    const ElementProgram *program = run->program;
    int64_t size = (int64_t)dtype_size(program->steps[program->step_count - 1].dtype);
    int64_t column = first % run->out_width;
    char *row = run->out + first / run->out_width * run->out_stride * size;
    bool spans_rows = column + count > run->out_width;
    slots[program->input_count + program->step_count - 1] =
        spans_rows ? buffer : row + column * size;
    element_run_steps(run, slots, 0, program->step_count, (size_t)count);
    for (; spans_rows && count > 0; row += run->out_stride * size, column = 0) {
        int64_t length = min_int(count, run->out_width - column);
        copy_run(row + column * size, buffer, length * size);
        buffer += length * size;
        count -= length;
    }
}

void element_run_range(void *data, int64_t begin, int64_t end, int worker) {
    const ElementRun *run = data;
    const ElementProgram *program = run->program;
    int inputs = program->input_count;
    int last = program->step_count - 1;
    char *buffers = element_run_buffers(run, worker);
    size_t out_size = dtype_size(program->steps[last].dtype);
    const void *slots[MAX_PROGRAM_INPUTS + MAX_PROGRAM_STEPS];
    for (int i = 0; i < last; i++) {
        slots[inputs + i] = buffers + (size_t)i * run->slot_size;
    }
    const char *held[MAX_PROGRAM_INPUTS] = {0};
    for (int64_t first = begin; first < end;) {
        size_t count = tile_length(run, first, end, out_size);
        for (int i = 0; i < inputs; i++) {
            const ElementSource *source = &run->sources[i];
            slots[i] = run->row && is_gathered(source)
                           ? row_tile(run, source, first, end, buffers + source->buffer, &held[i])
                           : element_run_input(run, i, first, count, buffers);
        }
        if (run->out_width) {
            run_spaced(run, slots, first, (int64_t)count, buffers + (size_t)last * run->slot_size);
        } else {
            slots[inputs + last] = run->out + (size_t)first * out_size;
            element_run_steps(run, slots, 0, program->step_count, count);
        }
        first += (int64_t)count;
    }
    if (run->streams) {
        atomic_thread_fence(memory_order_seq_cst);
    }
}

static bool run_prepared(Context *context, ElementRun *run, int64_t count) {
    double least_cost = count > HUGE_RESULT ? FRESH_PAGE_COST : 0;
    return parallel_for(context, count, fmax(run->cost, least_cost), element_run_range, run);
}

static void copy_loop(void *out, const void *const *in, size_t count, const ElementKernel *self) {
    memcpy(out, in[0], count * dtype_size(self->dtypes[0]));
}

static bool copy_broadcast(Context *context, const Tensor *from, const Tensor *to) {
    const ElementStep copy = {{copy_loop, .dtypes = {from->dtype}}, from->dtype, 1};
    const ElementProgram program = {1, 1, &copy};
    ElementRun run;
    return to->count == 0 || (element_run_prepare(context, &program, from, to, &run) &&
                              run_prepared(context, &run, to->count));
}

// Each tile would gather the same short rows of an input such as a batch's scale for each channel.
// This spreads it once over the result's last axes, from the first that it varies along.
static bool spread_input(Context *context, Tensor *in, const Tensor *out) {
    int rank = in->rank;
    while (rank > 0 && in->dims[in->rank - rank] == 1) {
        rank--;
    }
    Tensor spread = tensor_view(in->dtype, rank, out->dims + out->rank - rank, NULL);
    if (spread.count == in->count || spread.count > out->count / LEAST_SPREAD_USES ||
        tensor_bytes(&spread) > LARGEST_SPREAD_BYTES) {
        return true;
    }
    Tensor trimmed = *in;
    trimmed.dims += in->rank - rank;
    trimmed.rank = rank;
    spread.data = arena_buffer(&context->scratch, (size_t)spread.count, dtype_size(in->dtype));
    *in = spread;
    return spread.data && copy_broadcast(context, &trimmed, &spread);
}

bool element_program_run(Context *context, const ElementProgram *program, const Tensor *in,
                         const Tensor *out) {
    ElementRun run;
    if (out->count == 0 || !element_run_prepare(context, program, in, out, &run)) {
        return out->count == 0;
    }
    if (run.rank > 2 && !run.row && out->count >= LEAST_SPREAD_USES * (int64_t)run.tile) {
        Tensor spread[MAX_PROGRAM_INPUTS];
        for (int i = 0; i < program->input_count; i++) {
            spread[i] = in[i];
            if (is_gathered(&run.sources[i]) && !in[i].row_stride &&
                !spread_input(context, &spread[i], out)) {
                return false;
            }
        }
        if (!element_run_prepare(context, program, spread, out, &run)) {
            return false;
        }
    }
    return run_prepared(context, &run, out->count);
}

TensorObject *tensor_broadcast(Context *context, const Tensor *tensor, const Tensor *like) {
    TensorObject *result = tensor_create(context, tensor->dtype, like->rank, like->dims);
    Arena mark = context->scratch;
    if (result && !copy_broadcast(context, tensor, &result->tensor)) {
        tensor_release(result);
        result = NULL;
    }
    arena_rewind(&context->scratch, mark);
    return result;
}
