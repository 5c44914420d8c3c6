// The extremes are reduced first. A search for them then runs either along contiguous rows or
// across many short lines at once, and the tensor is transposed if it suits neither.
#include "kernels/reduce/arg_reduce.h"

#include "kernels/copy/strided.h"
#include "kernels/math/operation.h"
#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

enum { NARROWEST_STRIP = 8, STRIP_WIDTH = 1024, LONGEST_STRIP = 512, CACHED_BYTES = 8192 };

// Notes the row in `ints[0]` for each line where it holds the extreme. If a line has a NaN, that is
// its extreme.
#define NOTE_MATCHES(name, Element, unused)                                                        \
    ELEMENT_LOOP(name, min_int(sizeof(Element), sizeof(int32_t))) {                                \
        const Element *row = in[0];                                                                \
        const Element *extremes = in[1];                                                           \
        const int32_t number = (int32_t)self->ints[0];                                             \
        _Pragma("omp simd") for (int64_t i = begin; i < end; i++) {                                \
            int32_t mask = -((row[i] == extremes[i]) | (row[i] != row[i]));                        \
            ((int32_t *)out)[i] = (number & mask) | (((int32_t *)out)[i] & ~mask);                 \
        }                                                                                          \
    }
UNSIGNED_LOOPS(NOTE_MATCHES, note, )
FLOAT_LOOPS(NOTE_MATCHES, note, )

typedef struct Search {
    DType dtype;
    AxisSplit split;
    const char *in;
    char *extremes;
    int32_t *positions;
    // Set if the extremes are to be found on the way, while a row is cached.
    const MatrixReducer *reducer;
} Search;

// Goes backwards, so that the first match is the last to be noted.
static void search_across(void *data, int64_t begin, int64_t end, int worker) {
    static ElementLoop *const NOTE[DTYPE_COUNT] = {FOR_BITS(note),
                                                   FOR_FLOATS(note), [DTYPE_BOOL] = note_uint8};
    (void)worker;
    const Search *search = data;
    const AxisSplit split = search->split;
    const int64_t size = (int64_t)dtype_size(search->dtype);
    ElementKernel kernel = {0};
    memset(search->positions + begin, 0, (size_t)(end - begin) * sizeof(int32_t));
    for (int64_t width; begin < end; begin += width) {
        width = min_int(min_int(end - begin, split.inner - begin % split.inner), STRIP_WIDTH);
        const char *strip = search->in + line_start(split, begin) * size;
        for (kernel.ints[0] = split.length - 1; kernel.ints[0] >= 0; kernel.ints[0]--) {
            const void *in[] = {strip + kernel.ints[0] * split.inner * size,
                                search->extremes + begin * size};
            NOTE[search->dtype](search->positions + begin, in, (size_t)width, &kernel);
        }
    }
}

static void search_along(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Search *search = data;
    const int64_t size = (int64_t)dtype_size(search->dtype);
    const int64_t length = search->split.length;
    for (int64_t rows; begin < end; begin += rows) {
        rows = min_int(end - begin, 1 + CACHED_BYTES / (length * size));
        const char *in = search->in + begin * length * size;
        if (search->reducer) {
            search->reducer->rows(search->extremes + begin * size, in, rows, length);
        }
        reduce_loops()->searches[search->dtype](search->positions + begin, in,
                                                search->extremes + begin * size, rows, length);
    }
}

// On entry, each position is the number of the first chunk that holds its row's extreme.
static void search_chunks(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Search *search = data;
    const int64_t size = (int64_t)dtype_size(search->dtype);
    const int64_t length = search->split.length;
    const int64_t chunk = CHUNK_ELEMENTS;
    for (int64_t row = begin; row < end; row++) {
        int64_t start = min_int(search->positions[row] * chunk, length - chunk);
        reduce_loops()->searches[search->dtype](&search->positions[row],
                                                search->in + (row * length + start) * size,
                                                search->extremes + row * size, 1, chunk);
        search->positions[row] += (int32_t)start;
    }
}

static bool is_shorter_than_vector(const Tensor *tensor, int64_t length) {
    return length * (int64_t)dtype_size(tensor->dtype) < WIDEST_VECTOR;
}

// The tensor has the shape (outer, length, inner).
static bool find_first(Context *context, bool tuned, Reduction reduction, const Tensor *tensor,
                       int32_t *positions, Tensor *out_extremes) {
    Search search = {tensor->dtype, split_at_axis(tensor, 1), tensor->data, .positions = positions};
    const int64_t length = search.split.length;
    RangeTask *task = search.split.inner > 1 || is_shorter_than_vector(tensor, length)
                          ? search_across
                          : search_along;
    Tensor chunks;
    bool ok;
    if (task == search_along && length > 2 * CHUNK_ELEMENTS) {
        task = search_chunks;
        ok = reduce_each_chunk(context, tuned, reduction, tensor, &chunks) &&
             find_first(context, tuned, reduction, &chunks, positions, out_extremes);
    } else if (task == search_along && reduce_loops()->reducers[tensor->dtype][reduction]) {
        search.reducer = reduce_loops()->reducers[tensor->dtype][reduction];
        ok =
            scratch_tensor(context, tensor->dtype, &(Shape){1, {search.split.outer}}, out_extremes);
    } else {
        ok = reduce_to_scratch(context, tuned, reduction, tensor, 1U << 1, out_extremes);
    }
    if (!ok) {
        return false;
    }
    search.extremes = out_extremes->data;
    return parallel_for(context, out_extremes->count, 2 + 0.2 * (double)length, task, &search);
}

// Copies the tensor with the reduced axes together, before the others or after them.
static bool rearrange(Context *context, const Tensor *tensor, Axes axes, bool reverses, bool leads,
                      void *to) {
    View view = view_of(tensor);
    int order[MAX_RANK];
    int count = __builtin_popcount(axes);
    int reduced = leads ? 0 : tensor->rank - count;
    int kept = leads ? count : 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (has_axis(axes, axis) && reverses) {
            view_slice(&view, axis, tensor->dims[axis] - 1, tensor->dims[axis], -1);
        }
        order[has_axis(axes, axis) ? reduced++ : kept++] = axis;
    }
    view = view_permuted(&view, order);
    return view_pack(context, to, &view);
}

// Sees the tensor, or a copy of it, in a shape that suits one of the searches.
static bool lay_out_lines(Context *context, const Tensor *tensor, Axes axes, bool reverses,
                          int64_t *dims, Tensor *out_lines) {
    const int first = axes ? __builtin_ctz(axes) : 0;
    const int64_t length = reduced_count(tensor, axes);
    const int64_t outer = dims_product(tensor->dims, first);
    const int64_t inner = tensor->count / length / outer;
    const bool is_short = is_shorter_than_vector(tensor, length);
    bool suits = inner == 1 ? !is_short : inner >= NARROWEST_STRIP && length <= LONGEST_STRIP;
    suits &= axes == axes_from(first, first + __builtin_popcount(axes)) && !reverses;
    dims[0] = suits ? outer : is_short ? 1 : outer * inner;
    dims[1] = length;
    dims[2] = outer * inner / dims[0];
    *out_lines = tensor_view(
        tensor->dtype, 3, dims,
        suits ? tensor->data : scratch_buffer(context, tensor->count, dtype_size(tensor->dtype)));
    return suits || (out_lines->data &&
                     rearrange(context, tensor, axes, reverses, is_short, out_lines->data));
}

// Turns positions in reversed lines into positions in the original ones.
static void count_from_end(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Search *search = data;
    int32_t *positions = search->positions;
    const int32_t last = (int32_t)search->split.length - 1;
#pragma omp simd
    for (int64_t i = begin; i < end; i++) {
        positions[i] = last - positions[i];
    }
}

bool arg_reduce(Context *context, bool tuned, Reduction reduction, const Tensor *tensor, Axes axes,
                bool takes_last, int32_t *out_positions) {
    int64_t dims[3];
    Tensor lines;
    Tensor extremes;
    if (!lay_out_lines(context, tensor, axes, takes_last, dims, &lines) ||
        !find_first(context, tuned, reduction, &lines, out_positions, &extremes)) {
        return false;
    }
    Search reversed = {.split.length = dims[1], .positions = out_positions};
    return !takes_last || parallel_for(context, extremes.count, 0.5, count_from_end, &reversed);
}
