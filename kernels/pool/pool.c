// Pooling in any dtype and layout. Maxima and averages are separable, so it pools one axis at a
// time: a pass sees its tensor as (outer, axis, inner).
#include "kernels/pool/pool.h"

#include <float.h>

#include "kernels/copy/strided.h"
#include "kernels/reduce/reduce.h"
#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

// A tile of the result is small enough for its input to stay in cache.
enum { TILE_ELEMENTS = 4096, WIDEST_TILE = 1024 };

// A long window is reduced as a tree, which keeps a float sum accurate and lets a stop be noticed.
// The float32 loop spreads neighbouring taps over a vector, so a leaf can hold more of those.
enum { SUM_LEAF_TAPS = 64, CONTIGUOUS_LEAF_TAPS = 512, TAPS_PER_POLL = 1024, BRANCHES = 16 };

#define POOL_LOOP(name, Element, expression)                                                       \
    static void name(const PoolRun *run) {                                                         \
        int64_t width = run->width;                                                                \
        for (int64_t repeat = 0; repeat < run->repeats; repeat++) {                                \
            Element *restrict out = (Element *)run->out + repeat * run->out_step;                  \
            const Element *in = (const Element *)run->in + repeat * run->in_step;                  \
            if (!run->resumes) {                                                                   \
                copy_run((char *)out, (const char *)in, width *(int64_t)sizeof *in);               \
            }                                                                                      \
            for (int64_t tap = !run->resumes; tap < run->taps; tap++) {                            \
                const Element *next = in + tap * run->tap_step;                                    \
                for (int64_t i = 0; i < width; i++) {                                              \
                    Element a = out[i];                                                            \
                    Element b = next[i];                                                           \
                    out[i] = (Element)(expression);                                                \
                }                                                                                  \
            }                                                                                      \
            for (int64_t i = 0, divisor = run->divisor; divisor > 1 && i < width; i++) {           \
                out[i] /= (Element)divisor;                                                        \
            }                                                                                      \
        }                                                                                          \
    }

POOL_LOOP(max_int32, int32_t, b > a ? b : a)
POOL_LOOP(max_int64, int64_t, b > a ? b : a)
POOL_LOOP(max_uint64, uint64_t, b > a ? b : a)
POOL_LOOP(max_float64, double, ((b > a) | (b != b)) ? b : a)
POOL_LOOP(average_int64, int64_t, (uint64_t)a + (uint64_t)b)
POOL_LOOP(average_uint64, uint64_t, a + b)
POOL_LOOP(average_float64, double, a + b)

const PoolLoops *pool_loops(bool tuned, DType dtype) {
    static const PoolLoops LOOPS[DTYPE_COUNT] = {
        [DTYPE_INT32] = {max_int32},
        [DTYPE_INT64] = {max_int64, average_int64},
        [DTYPE_UINT64] = {max_uint64, average_uint64},
        [DTYPE_FLOAT64] = {max_float64, average_float64},
    };
    const PoolLoops *floats = tuned ? float_pool_loops() : &float_pool_loops_baseline;
    return dtype == DTYPE_FLOAT32 ? floats : &LOOPS[dtype];
}

// float32 holds the narrow integers exactly.
static DType working_dtype(const Pool *pool, DType dtype) {
    if (dtype_in(dtype, FLOATS) || (!pool->is_average && dtype_size(dtype) < sizeof(float))) {
        return dtype == DTYPE_FLOAT64 ? dtype : DTYPE_FLOAT32;
    }
    return dtype == DTYPE_UINT64 || (dtype == DTYPE_INT32 && !pool->is_average) ? dtype
                                                                                : DTYPE_INT64;
}

static double lowest_value(DType dtype) {
    static const double LOWEST[DTYPE_COUNT] = {
        [DTYPE_INT8] = INT8_MIN,    [DTYPE_INT16] = INT16_MIN,  [DTYPE_INT32] = INT32_MIN,
        [DTYPE_INT64] = -0x1p63,    [DTYPE_FLOAT16] = -65504,   [DTYPE_BFLOAT16] = -0x1.FEp127,
        [DTYPE_FLOAT32] = -FLT_MAX, [DTYPE_FLOAT64] = -DBL_MAX,
    };
    return LOWEST[dtype];
}

Terms pool_inputs(const Pool *pool, int axis, int64_t output) {
    const WindowAxis *along = &pool->window.axes[axis];
    if (pool->is_adaptive) {
        // In two parts, so that no product overflows.
        int64_t whole = along->in / along->out;
        int64_t rest = along->in % along->out;
        int64_t first = output * whole + output * rest / along->out;
        int64_t end = (output + 1) * whole + ceil_divide((output + 1) * rest, along->out);
        return (Terms){first, end - first};
    }
    int64_t start = output * along->stride - along->pad_before;
    Terms taps = terms_within(start, along->dilation, along->kernel, along->in);
    return (Terms){start + taps.first * along->dilation, taps.count};
}

int64_t pool_divisor(const Pool *pool, int axis, int64_t output) {
    const WindowAxis *along = &pool->window.axes[axis];
    int64_t padded = along->pad_before + along->in + along->pad_after;
    Terms counted = pool->counts_padding ? terms_within(output * along->stride, along->dilation,
                                                        along->kernel, padded)
                                         : pool_inputs(pool, axis, output);
    return max_int(counted.count, 1);
}

// Some of a pass's result, by its outer index, its output and its inner index.
typedef struct Tile {
    Terms outers;
    Terms outputs;
    Terms inners;
} Tile;

typedef struct Pass {
    const Context *context;
    const Pool *pool;
    PoolLoop *loop;
    double if_empty;
    bool reduces; // otherwise `in` is `out`, which holds sums to divide
    bool divides;
    int axis;
    Tensor in;
    Tensor out;
    int64_t size; // of an element
    int64_t outer, inputs, outputs, inner;
    Terms full; // the outputs whose windows are whole, and so alike
    int64_t tile_outers, tile_outputs, tile_inners;
    int64_t leaf_taps;
    // Each worker has a tile for `pool_densely`, and one for each level of the tree.
    char *buffers;
    int64_t worker_bytes;
} Pass;

// The work for a tile's first output, repeated over its outer indices.
static PoolRun first_run(const Pass *pass, const Tile *tile) {
    int64_t output = tile->outputs.first;
    Terms taps = pass->reduces ? pool_inputs(pass->pool, pass->axis, output) : (Terms){output, 0};
    int64_t to = (tile->outers.first * pass->outputs + output) * pass->inner + tile->inners.first;
    int64_t from =
        (tile->outers.first * pass->inputs + taps.first) * pass->inner + tile->inners.first;
    return (PoolRun){
        .out = (char *)pass->out.data + to * pass->size,
        .in = taps.count || !pass->reduces ? (char *)pass->in.data + from * pass->size : NULL,
        .repeats = tile->outers.count,
        .out_step = pass->outputs * pass->inner,
        .in_step = pass->inputs * pass->inner,
        .width = tile->inners.count,
        .taps = taps.count,
        .tap_step = taps.count > 1 ? pass->pool->window.axes[pass->axis].dilation * pass->inner : 0,
        .resumes = !pass->reduces,
        .divisor = pass->divides ? pool_divisor(pass->pool, pass->axis, output) : 1,
    };
}

// The first branch goes straight to the result. Each other goes to the `spare` tile, and is then
// combined with the result as a single tap. The recursion's depth is the logarithm of the taps.
static void pool_tree(const Pass *pass, const PoolRun *run, char *spare) {
    bool is_contiguous = run->width == 1 && run->tap_step == 1 && pass->in.dtype == DTYPE_FLOAT32;
    int64_t branch_taps = max_int(pass->leaf_taps, is_contiguous ? CONTIGUOUS_LEAF_TAPS : 0);
    if (run->taps <= branch_taps) {
        pass->loop(run);
        return;
    }
    while (branch_taps < ceil_divide(run->taps, BRANCHES)) {
        branch_taps *= BRANCHES;
    }
    PoolRun branch = *run;
    branch.taps = branch_taps;
    branch.divisor = 1;
    pool_tree(pass, &branch, spare);
    branch.out = spare;
    branch.out_step = run->width;
    PoolRun merge = {run->out,
                     spare,
                     run->repeats,
                     run->out_step,
                     .in_step = run->width,
                     .width = run->width,
                     .taps = 1,
                     .resumes = true};
    for (int64_t tap = branch_taps; tap < run->taps; tap += branch_taps) {
        if (branch_taps >= TAPS_PER_POLL && context_must_stop(pass->context)) {
            return;
        }
        branch.in = (const char *)run->in + tap * run->tap_step * pass->size;
        branch.taps = min_int(branch_taps, run->taps - tap);
        pool_tree(pass, &branch, spare + TILE_ELEMENTS * pass->size);
        merge.divisor = tap + branch.taps == run->taps ? run->divisor : 1;
        pass->loop(&merge);
    }
}

static void pool_windows(const Pass *pass, const PoolRun *run, int worker) {
    if (run->taps <= pass->leaf_taps) {
        pass->loop(run);
    } else {
        pool_tree(pass, run,
                  pass->buffers + worker * pass->worker_bytes + TILE_ELEMENTS * pass->size);
    }
}

static void pool_each_output(const Pass *pass, Tile tile, int64_t end, int worker) {
    for (; tile.outputs.first < end; tile.outputs.first++) {
        PoolRun run = first_run(pass, &tile);
        if (run.taps || run.resumes) {
            pool_windows(pass, &run, worker);
            continue;
        }
        for (int64_t i = 0; i < run.repeats * run.width; i++) {
            element_set_real(run.out, pass->out.dtype, i / run.width * run.out_step + i % run.width,
                             pass->if_empty);
        }
    }
}

static inline void pick(const PoolRun *run, const char *from, int64_t count, int64_t stride,
                        size_t size) {
    for (int64_t repeat = 0; repeat < run->repeats; repeat++) {
        char *restrict out = (char *)run->out + repeat * run->out_step * size;
        const char *in = from + repeat * run->in_step * size;
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++) {
            memcpy(out + i * size, in + i * stride * size, size);
        }
    }
}

// Along the last axis a stride would leave vectors part empty. So this pools with a stride of 1,
// even across the ends of rows, and then picks out the results that are wanted.
static void pool_densely(const Pass *pass, const PoolRun *run, int64_t count, int64_t stride,
                         int worker) {
    PoolRun dense = *run;
    dense.out = pass->buffers + worker * pass->worker_bytes;
    dense.repeats = 1;
    dense.width = (run->repeats - 1) * run->in_step + (count - 1) * stride + 1;
    pool_windows(pass, &dense, worker);
    if (pass->size == sizeof(uint32_t)) {
        pick(run, dense.out, count, stride, sizeof(uint32_t));
    } else {
        pick(run, dense.out, count, stride, sizeof(uint64_t));
    }
}

static void pool_full_windows(const Pass *pass, const Tile *tile, int worker) {
    PoolRun run = first_run(pass, tile);
    int64_t count = tile->outputs.count;
    int64_t stride = pass->reduces && count > 1 ? pass->pool->window.axes[pass->axis].stride : 1;
    if (stride == 1 && (run.width == pass->inner || count == 1)) {
        run.width *= count;
        pool_windows(pass, &run, worker);
    } else if (pass->inner == 1 && stride <= 8) {
        pool_densely(pass, &run, count, stride, worker);
    } else {
        PoolRun line = run;
        line.repeats = count;
        line.out_step = pass->inner;
        line.in_step = stride * pass->inner;
        for (int64_t outer = 0; outer < run.repeats; outer++) {
            line.out = (char *)run.out + outer * run.out_step * pass->size;
            line.in = (const char *)run.in + outer * run.in_step * pass->size;
            pool_windows(pass, &line, worker);
        }
    }
}

// Takes the next part of an axis from an item's number.
static Terms part_of(int64_t *item, int64_t size, int64_t largest) {
    int64_t parts = ceil_divide(size, largest);
    int64_t first = *item % parts * largest;
    *item /= parts;
    return (Terms){first, min_int(largest, size - first)};
}

static void pool_tiles(void *data, int64_t begin, int64_t end, int worker) {
    const Pass *pass = data;
    for (int64_t item = begin; item < end; item++) {
        int64_t rest = item;
        Tile tile;
        tile.outputs = part_of(&rest, pass->outputs, pass->tile_outputs);
        tile.inners = part_of(&rest, pass->inner, pass->tile_inners);
        tile.outers = part_of(&rest, pass->outer, pass->tile_outers);
        int64_t last = tile.outputs.first + tile.outputs.count;
        int64_t first_full = min_int(max_int(tile.outputs.first, pass->full.first), last);
        int64_t last_full = min_int(max_int(first_full, pass->full.first + pass->full.count), last);
        pool_each_output(pass, tile, first_full, worker);
        tile.outputs = (Terms){first_full, last_full - first_full};
        if (tile.outputs.count) {
            pool_full_windows(pass, &tile, worker);
        }
        tile.outputs.first = last_full;
        pool_each_output(pass, tile, last, worker);
    }
}

static bool allocate_buffers(Context *context, Pass *pass) {
    const WindowAxis *along = &pass->pool->window.axes[pass->axis];
    int64_t taps = pass->pool->is_adaptive ? along->in : min_int(along->kernel, along->in);
    int64_t tiles = 1;
    for (; taps > pass->leaf_taps; taps = ceil_divide(taps, BRANCHES)) {
        tiles++;
    }
    if (tiles * TILE_ELEMENTS * pass->size > pass->worker_bytes) {
        pass->worker_bytes = tiles * TILE_ELEMENTS * pass->size;
        pass->buffers = scratch_buffer(context, context->thread_count, (size_t)pass->worker_bytes);
    }
    return pass->buffers;
}

static bool run_pass(Context *context, Pass *pass) {
    const WindowAxis *along = &pass->pool->window.axes[pass->axis];
    int stored = pass->pool->layout.axes[AXIS_SPATIAL + pass->axis];
    pass->outer = dims_product(pass->out.dims, stored);
    pass->inputs = pass->in.dims[stored];
    pass->outputs = pass->out.dims[stored];
    pass->inner = dims_product(pass->out.dims + stored + 1, pass->out.rank - stored - 1);
    int64_t starts = along->in - window_span(along) + 1;
    pass->full = pass->pool->is_adaptive || starts <= 0
                     ? (Terms){0}
                     : terms_within(-along->pad_before, along->stride, along->out, starts);
    int64_t width = min_int(pass->inner, WIDEST_TILE);
    int64_t span =
        min_int(max_int(TILE_ELEMENTS / width / max_int(along->stride, 1), 1), pass->outputs);
    int64_t group = max_int(TILE_ELEMENTS / pass->inner / max_int(pass->inputs, pass->outputs), 1);
    group = span == pass->outputs && width == pass->inner ? min_int(group, pass->outer) : 1;
    pass->tile_outers = group;
    pass->tile_outputs = span;
    pass->tile_inners = width;
    int64_t items = ceil_divide(pass->outer, group) * ceil_divide(pass->outputs, span) *
                    ceil_divide(pass->inner, width);
    double cost = (double)(min_int(along->kernel, along->in) + 2) * (double)(group * span) *
                  (1 + (double)width / 4);
    return allocate_buffers(context, pass) &&
           parallel_for(context, items, cost, pool_tiles, pass) && context_poll(context);
}

// Whether the windows cut the axis into equal parts.
static bool is_partition(const WindowAxis *axis) {
    return dim_multiply(axis->out, axis->kernel) == axis->in &&
           (axis->out == 1 || axis->stride == axis->kernel) && axis->dilation == 1 &&
           !axis->pad_before && !axis->pad_after;
}

static bool is_global(const WindowAxis *axis) { return axis->out == 1 && is_partition(axis); }

// Long windows of that kind go to the reduction engine, whose threads can share a single one.
static bool pool_one_axis(Context *context, bool tuned, Pass *pass) {
    const Pool *pool = pass->pool;
    const WindowAxis *along = &pool->window.axes[pass->axis];
    if (along->kernel <= TAPS_PER_POLL || !is_partition(along)) {
        return run_pass(context, pass);
    }
    AxisSplit split = split_at_axis(&pass->in, pool->layout.axes[AXIS_SPATIAL + pass->axis]);
    const int64_t dims[] = {split.outer * along->out, along->kernel, split.inner};
    const Tensor windows = tensor_view(pass->in.dtype, COUNT_OF(dims), dims, pass->in.data);
    Pass division = *pass;
    division.in = pass->out;
    division.reduces = false;
    return reduce_into(context, tuned, pool->is_average ? REDUCE_SUM : REDUCE_MAX, &windows,
                       1U << 1, pass->out.data) &&
           (!pass->divides || run_pass(context, &division));
}

static bool pool_each_axis(Context *context, bool tuned, const Pool *pool, const Tensor *data,
                           const Tensor *out) {
    DType dtype = working_dtype(pool, data->dtype);
    int rank = pool->window.rank;
    const PoolLoops *loops = pool_loops(tuned, dtype);
    Pass pass = {context,
                 pool,
                 pool->is_average ? loops->average : loops->maximum,
                 pool->is_average ? 0 : lowest_value(data->dtype),
                 .reduces = true,
                 .divides = pool->is_average && dtype_in(dtype, FLOATS),
                 .size = (int64_t)dtype_size(dtype)};
    pass.leaf_taps = pass.divides ? SUM_LEAF_TAPS : TAPS_PER_POLL;
    if (!scratch_converted(context, data, dtype, &pass.out)) {
        return false;
    }
    // Axes that shrink go first, so that no step is larger than both the data and the result.
    int remaining = rank;
    for (int turn = 0; turn < 2 * rank; turn++) {
        pass.axis = turn % rank;
        const WindowAxis *along = &pool->window.axes[pass.axis];
        if ((along->out <= along->in) != (turn < rank)) {
            continue;
        }
        remaining--;
        if (along->in == 1 && is_global(along)) {
            continue;
        }
        pass.in = pass.out;
        Shape shape = tensor_shape(&pass.in);
        shape.dims[pool->layout.axes[AXIS_SPATIAL + pass.axis]] = along->out;
        pass.out = *out;
        bool has_room = (!remaining && out->dtype == dtype) ||
                        scratch_tensor(context, dtype, &shape, &pass.out);
        if (!has_room || (pass.out.count && !pool_one_axis(context, tuned, &pass))) {
            return false;
        }
    }
    // Only whole sums of integers are divided: truncating one division after another equals doing
    // it once.
    pass.in = pass.out;
    pass.reduces = false;
    pass.divides = pool->is_average && !pass.divides;
    for (pass.axis = 0; pass.divides && pass.axis < rank; pass.axis++) {
        if (!run_pass(context, &pass)) {
            return false;
        }
    }
    return tensor_convert(context, &pass.out, out);
}

// Neighbouring axes that are pooled whole become one.
bool pool_compute(Context *context, bool tuned, const Pool *pool, const Tensor *data,
                  const Tensor *out) {
    Pool merged = *pool;
    Shape shape = tensor_shape(data);
    for (int i = 0; i + 1 < pool->window.rank; i++) {
        WindowAxis *pair = merged.window.axes + i;
        const int *stored = pool->layout.axes + AXIS_SPATIAL + i;
        if (is_global(&pair[0]) && is_global(&pair[1]) && stored[0] + 1 == stored[1]) {
            shape.dims[stored[1]] = pair[1].in = pair[1].kernel *= pair[0].kernel;
            shape.dims[stored[0]] = pair[0].in = pair[0].kernel = 1;
        }
    }
    Tensor reshaped = tensor_view(data->dtype, shape.rank, shape.dims, data->data);
    return pool_each_axis(context, tuned, &merged, &reshaped, out);
}
