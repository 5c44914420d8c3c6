#include "kernels/copy/strided.h"

#include <stdlib.h>

#include "kernels/copy/transpose.h"
#include "vm/core/processor.h"
#include "vm/core/thread_pool.h"

// A block's source and destination fit the first-level cache together.
enum { BLOCK_BYTES = 16 << 10, TRANSPOSED_BLOCK_SIDE = 64, MIN_PLANE_UNITS = 16 };

// Contiguous runs gain nothing from the cache, and are cut only to share them among threads.
enum { RUNS_BYTES = 64 << 10, MIN_RUNS_UNITS = 128 };

// A contiguous run up to this long is moved as if it were one element.
enum { MAX_UNIT_BYTES = 32 };

// Returning a view copies all of it, which costs as much as a small operator. The busiest callers
// therefore build theirs in place.
static void start_view(View *view, const Tensor *tensor, const int64_t *dims, int rank) {
    view->data = tensor->data;
    view->element_size = (int64_t)dtype_size(tensor->dtype);
    view->rank = rank;
    // An empty tensor has no addresses to step through.
    int64_t stride = tensor->count ? view->element_size : 0;
    for (int i = rank - 1; i >= 0; i--) {
        view->axes[i] = (ViewAxis){dims[i], stride};
        stride *= dims[i];
    }
}

View view_reshaped(const Tensor *tensor, const int64_t *dims, int rank) {
    View view;
    start_view(&view, tensor, dims, rank);
    return view;
}

View view_of(const Tensor *tensor) {
    View view;
    start_view(&view, tensor, tensor->dims, tensor->rank);
    int64_t stride = tensor->row_stride * view.element_size;
    for (int i = view.rank - tensor->row_axes - 2; stride && i >= 0; i--) {
        view.axes[i].stride = stride;
        stride *= tensor->dims[i];
    }
    return view;
}

static void start_like(View *view, const View *model) {
    view->data = model->data;
    view->element_size = model->element_size;
    view->rank = model->rank;
}

View view_broadcast(const Tensor *tensor, const int64_t *dims, int rank) {
    View own = view_of(tensor);
    View view;
    start_like(&view, &own);
    view.rank = rank;
    for (int i = 0; i < rank; i++) {
        int axis = i - (rank - own.rank);
        bool repeats = axis < 0 || own.axes[axis].size == 1;
        view.axes[i] = (ViewAxis){dims[i], repeats ? 0 : own.axes[axis].stride};
    }
    return view;
}

static void start_permuted(View *permuted, const View *view, const int *order) {
    start_like(permuted, view);
    for (int i = 0; i < view->rank; i++) {
        permuted->axes[i] = view->axes[order[i]];
    }
}

View view_permuted(const View *view, const int *order) {
    View permuted;
    start_permuted(&permuted, view, order);
    return permuted;
}

void view_slice(View *view, int axis, int64_t begin, int64_t count, int64_t step) {
    int64_t stride = view->axes[axis].stride;
    if (count > 0 && stride != 0) {
        view->data += begin * stride;
    }
    view->axes[axis] = (ViewAxis){count, count > 1 ? stride * step : stride};
}

View view_part(const View *view, int axis, int64_t begin, int64_t count) {
    View part = *view;
    view_slice(&part, axis, begin, count, 1);
    return part;
}

bool view_reshape(View *view, const int64_t *dims, int rank) {
    ViewAxis axes[MAX_VIEW_RANK];
    // Inner axes of the view, merged, which the new axes have yet to use up.
    ViewAxis run = {1, view->element_size};
    for (int i = rank - 1, old = view->rank; i >= 0; i--) {
        while (run.size % dims[i] != 0) {
            ViewAxis next = view->axes[--old];
            if (run.size > 1 && next.size > 1 && next.stride != run.size * run.stride) {
                return false;
            }
            run = (ViewAxis){run.size * next.size, run.size > 1 ? run.stride : next.stride};
        }
        axes[i] = (ViewAxis){dims[i], run.stride};
        run = (ViewAxis){run.size / dims[i], run.stride * dims[i]};
    }
    view->rank = rank;
    memcpy(view->axes, axes, (size_t)rank * sizeof *axes);
    return true;
}

void view_insert(View *view, int position, ViewAxis axis) {
    for (int i = view->rank++; i > position; i--) {
        view->axes[i] = view->axes[i - 1];
    }
    view->axes[position] = axis;
}

// An axis of both views, with their strides.
typedef struct Axis {
    int64_t size;
    int64_t to;
    int64_t from;
} Axis;

// Two axes of a copy. The columns are the destination's innermost.
typedef struct Block {
    char *to;
    const char *from;
    Axis rows;
    Axis columns;
    int64_t unit; // bytes
} Block;

// A plane, repeated along outer axes. Once it is cut into blocks, the last two count those.
typedef struct Copy {
    Block plane;
    int64_t block_rows;
    int64_t block_columns;
    int rank;
    Axis axes[MAX_VIEW_RANK + 2];
} Copy;

ALWAYS_INLINE void copy_stepped(char *restrict to, const char *restrict from, int64_t count,
                                int64_t step, int64_t unit) {
    for (int64_t i = 0; i < count; i++) {
        memcpy(to + i * unit, from + i * step * unit, (size_t)unit);
    }
}

// Bytes have no shuffle in SSE2, but a word's can be swapped.
ALWAYS_INLINE void reverse_bytes(char *restrict to, const char *restrict from, int64_t count) {
    int64_t i = 0;
    for (uint64_t word; i + (int64_t)sizeof word <= count; i += sizeof word) {
        memcpy(&word, from - i + 1 - sizeof word, sizeof word);
        word = __builtin_bswap64(word);
        memcpy(to + i, &word, sizeof word);
    }
    copy_stepped(to + i, from - i, count - i, -1, 1);
}

ALWAYS_INLINE void copy_apart(char *restrict to, const char *restrict from, Axis line,
                              int64_t unit) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < line.size; i++) {
        copy_run(to + i * line.to, from + i * line.from, unit);
    }
}

// The common steps get loops of their own, some of which the compiler vectorises.
ALWAYS_INLINE void copy_line(char *restrict to, const char *restrict from, Axis line,
                             int64_t unit) {
    if (line.to != unit) {
        line.from == unit ? copy_apart(to, from, (Axis){line.size, line.to, unit}, unit)
                          : copy_apart(to, from, line, unit);
    } else if (line.from == 0) {
        copy_stepped(to, from, line.size, 0, unit);
    } else if (line.from == -unit) {
        unit == 1 ? reverse_bytes(to, from, line.size)
                  : copy_stepped(to, from, line.size, -1, unit);
    } else if (line.from == 2 * unit) {
        copy_stepped(to, from, line.size, 2, unit);
    } else {
        copy_apart(to, from, (Axis){line.size, unit, line.from}, unit);
    }
}

ALWAYS_INLINE void copy_units(Block block, int64_t unit) {
    bool is_narrow = block.columns.size < 8 && block.rows.size > block.columns.size;
    Axis outer = is_narrow ? block.columns : block.rows;
    Axis inner = is_narrow ? block.rows : block.columns;
    for (int64_t i = 0; i < outer.size; i++) {
        char *to = block.to + i * outer.to;
        const char *from = block.from + i * outer.from;
        // A unit that is not an element's size gains nothing from those loops.
        __builtin_constant_p(unit) ? copy_line(to, from, inner, unit)
                                   : copy_apart(to, from, inner, unit);
    }
}

static bool is_contiguous(Axis axis, int64_t unit) { return axis.to == unit && axis.from == unit; }

static bool is_transposition(const Block *block) {
    int64_t unit = block->unit;
    return block->columns.to == unit && block->rows.from == unit && unit <= 8 &&
           (unit & (unit - 1)) == 0;
}

static void copy_scattered(const Block *block) {
    if (is_transposition(block)) {
        transpose_block(block->to, block->rows.to, block->from, block->columns.from,
                        block->rows.size, block->columns.size, block->unit);
    } else {
        SPECIALISE_BY_SIZE(block->unit, copy_units, *block);
    }
}

ALWAYS_INLINE void copy_block(const Block *block) {
    const Axis rows = block->rows;
    const size_t size = (size_t)(block->columns.size * block->unit);
    if (!is_contiguous(block->columns, block->unit)) {
        copy_scattered(block);
        return;
    }
    for (int64_t row = 0; row < rows.size; row++) {
        memcpy(block->to + row * rows.to, block->from + row * rows.from, size);
    }
}

static void copy_blocks(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Copy *copy = data;
    const Axis *axes = copy->axes;
    // Most planes are a single block, and their loop is kept short.
    const bool is_cut = axes[copy->rank - 2].size * axes[copy->rank - 1].size > 1;
    const int last = copy->rank - (is_cut ? 1 : 3);
    Block block = copy->plane;
    int64_t position[COUNT_OF(copy->axes)];
    int64_t rest = begin;
    for (int i = last; i >= 0; i--) {
        position[i] = rest ? rest % axes[i].size : 0;
        rest = rest ? rest / axes[i].size : 0;
        block.to += position[i] * axes[i].to;
        block.from += position[i] * axes[i].from;
    }
    for (int64_t item = begin;;) {
        if (is_cut) {
            block.rows.size = min_int(copy->plane.rows.size - position[last - 1] * copy->block_rows,
                                      copy->block_rows);
            block.columns.size =
                min_int(copy->plane.columns.size - position[last] * copy->block_columns,
                        copy->block_columns);
        }
        copy_block(&block);
        if (++item == end) {
            return;
        }
        int i = last;
        for (; position[i] == axes[i].size - 1; i--) {
            block.to -= position[i] * axes[i].to;
            block.from -= position[i] * axes[i].from;
            position[i] = 0;
        }
        position[i]++;
        block.to += axes[i].to;
        block.from += axes[i].from;
    }
}

// Keeps the axes in the destination's memory order, each running forwards through it.
static void add_axis(Copy *copy, Axis axis) {
    if (axis.to < 0) {
        copy->plane.to += (axis.size - 1) * axis.to;
        copy->plane.from += (axis.size - 1) * axis.from;
        axis = (Axis){axis.size, -axis.to, -axis.from};
    }
    int i = copy->rank++;
    for (; i > 0 && copy->axes[i - 1].to < axis.to; i--) {
        copy->axes[i] = copy->axes[i - 1];
    }
    copy->axes[i] = axis;
}

static void merge_axes(Copy *copy) {
    int kept = 0;
    for (int i = 0; i < copy->rank; i++) {
        Axis axis = copy->axes[i];
        if (kept > 0 && copy->axes[kept - 1].to == axis.size * axis.to &&
            copy->axes[kept - 1].from == axis.size * axis.from) {
            axis.size *= copy->axes[--kept].size;
        }
        copy->axes[kept++] = axis;
    }
    copy->rank = kept;
}

static Axis remove_axis(Copy *copy, int index) {
    if (index < 0) {
        return (Axis){.size = 1};
    }
    Axis axis = copy->axes[index];
    for (copy->rank--; index < copy->rank; index++) {
        copy->axes[index] = copy->axes[index + 1];
    }
    return axis;
}

// Where the source is denser along another axis than the columns, that axis gives the rows, so that
// a block uses whole cache lines on both sides. Returns whether it did.
static bool choose_plane(Copy *copy) {
    Block *plane = &copy->plane;
    plane->columns = remove_axis(copy, copy->rank - 1);
    if (is_contiguous(plane->columns, plane->unit) &&
        plane->columns.size * plane->unit <= MAX_UNIT_BYTES) {
        plane->unit *= plane->columns.size;
        plane->columns = remove_axis(copy, copy->rank - 1);
    }
    int rows = copy->rank - 1;
    int64_t densest = llabs(plane->columns.from);
    for (int i = 0; i < copy->rank; i++) {
        if (copy->axes[i].from != 0 && llabs(copy->axes[i].from) < densest) {
            densest = llabs(copy->axes[i].from);
            rows = i;
        }
    }
    // Tiny planes would spend their time in the loop over blocks.
    int64_t least = is_contiguous(plane->columns, plane->unit) ? MIN_RUNS_UNITS : MIN_PLANE_UNITS;
    for (int i = 0; i < copy->rank; i++) {
        if (copy->axes[rows].size * plane->columns.size < least &&
            copy->axes[i].size > copy->axes[rows].size) {
            rows = i;
        }
    }
    plane->rows = remove_axis(copy, rows);
    return densest < llabs(plane->columns.from);
}

static Axis count_blocks(Axis axis, int64_t block_size) {
    if (axis.size == block_size) {
        return (Axis){.size = 1};
    }
    return (Axis){ceil_divide(axis.size, block_size), axis.to * block_size, axis.from * block_size};
}

static void cut_into_blocks(Copy *copy, bool is_transposed) {
    const Block *plane = &copy->plane;
    copy->block_rows = plane->rows.size;
    copy->block_columns = plane->columns.size;
    int64_t bytes = is_contiguous(plane->columns, plane->unit) ? RUNS_BYTES : BLOCK_BYTES;
    if (plane->rows.size * plane->columns.size * plane->unit > bytes) {
        int64_t units = bytes / plane->unit;
        int64_t least_rows = is_transposed ? min_int(plane->rows.size, TRANSPOSED_BLOCK_SIDE) : 1;
        copy->block_columns = min_int(plane->columns.size, units / least_rows);
        copy->block_rows = min_int(plane->rows.size, units / copy->block_columns);
    }
    copy->axes[copy->rank++] = count_blocks(plane->rows, copy->block_rows);
    copy->axes[copy->rank++] = count_blocks(plane->columns, copy->block_columns);
}

// Rough cycles.
static double block_cost(const Copy *copy) {
    const Block *plane = &copy->plane;
    bool moves_vectors = is_contiguous(plane->columns, plane->unit) || plane->columns.from == 0;
    double unit_cost = (double)plane->unit / 16 + (moves_vectors ? 0 : 0.5);
    return 20 + (double)copy->block_rows * (8 + (double)copy->block_columns * unit_cost);
}

bool view_copy(Context *context, const View *to, const View *from) {
    Copy copy;
    copy.plane.to = to->data;
    copy.plane.from = from->data;
    copy.plane.unit = to->element_size;
    copy.rank = 0;
    for (int i = 0; i < to->rank; i++) {
        if (to->axes[i].size == 0) {
            return true;
        }
        if (to->axes[i].size > 1) {
            add_axis(&copy, (Axis){to->axes[i].size, to->axes[i].stride, from->axes[i].stride});
        }
    }
    merge_axes(&copy);
    bool is_transposed = choose_plane(&copy);
    cut_into_blocks(&copy, is_transposed);
    int64_t blocks = 1;
    for (int i = 0; i < copy.rank; i++) {
        blocks *= copy.axes[i].size;
    }
    if (blocks == 1) {
        copy_block(&copy.plane);
        return true;
    }
    return parallel_for(context, blocks, block_cost(&copy), copy_blocks, &copy);
}

static void start_dense(View *dense, const View *model, const void *data) {
    start_like(dense, model);
    dense->data = (char *)data;
    int64_t stride = model->element_size;
    for (int i = model->rank - 1; i >= 0; i--) {
        dense->axes[i] = (ViewAxis){model->axes[i].size, stride};
        stride *= model->axes[i].size;
    }
}

bool view_pack(Context *context, void *to, const View *from) {
    View dense;
    start_dense(&dense, from, to);
    return view_copy(context, &dense, from);
}

bool view_unpack(Context *context, const View *to, const void *from) {
    View dense;
    start_dense(&dense, to, from);
    return view_copy(context, to, &dense);
}

bool view_fill(Context *context, const View *to, const void *element) {
    View repeated;
    start_like(&repeated, to);
    repeated.data = (char *)element;
    for (int i = 0; i < to->rank; i++) {
        repeated.axes[i] = (ViewAxis){to->axes[i].size, 0};
    }
    return view_copy(context, to, &repeated);
}

bool fill_tensor(Context *context, const Tensor *tensor, const void *element) {
    View all = view_reshaped(tensor, &tensor->count, 1);
    return view_fill(context, &all, element);
}

bool fill_zeros(Context *context, const Tensor *tensor) {
    return fill_tensor(context, tensor, &(uint64_t){0});
}

bool copy_bytes(Context *context, void *to, const void *from, int64_t size) {
    if (size > BLOCK_BYTES) {
        View bytes = {.data = (char *)from, .element_size = 1, .rank = 1, .axes = {{size, 1}}};
        return view_pack(context, to, &bytes);
    }
    if (size > 0) {
        copy_run(to, from, size);
    }
    return true;
}

bool copy_transposed(Context *context, void *to, const Tensor *tensor, const int *order) {
    View view;
    View transposed;
    start_view(&view, tensor, tensor->dims, tensor->rank);
    start_permuted(&transposed, &view, order);
    return view_pack(context, to, &transposed);
}

bool copy_corner(Context *context, const Tensor *to, const Tensor *from) {
    View corner = view_of(from);
    for (int axis = 0; axis < corner.rank; axis++) {
        corner.axes[axis].size = to->dims[axis];
    }
    return view_pack(context, to->data, &corner);
}
