#include "ops/index/offsets.h"

#include "vm/core/processor.h"

enum { INDEX_CHUNK = 256, FEW_COLUMNS = 4, MEDIUM_CHUNK = 32, BOX_BYTES = 4 * sizeof(float) };

// Longer runs are shared among the threads one at a time.
enum { LONG_RUN_BYTES = 256 << 10 };

IndexedAxis axis_of(const Tensor *data, int axis) {
    int64_t stride = dims_product(data->dims + axis + 1, data->rank - axis - 1);
    return (IndexedAxis){axis, data->dims[axis], stride, INDEX_CHECKED};
}

// One step of building a grid from its last axis outwards: the first `length` offsets are repeated.
typedef struct GridAxis {
    int64_t *items;
    int64_t length;
    int64_t stride;
} GridAxis;

static void repeat_offsets(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const GridAxis grid = *(const GridAxis *)data;
    for (; grid.length == 1 && begin < end; begin++) {
        grid.items[1 + begin] = (1 + begin) * grid.stride;
    }
    int64_t column = begin % grid.length;
    for (int64_t row = begin / grid.length + 1; begin < end; row++, column = 0) {
        int64_t count = min_int(grid.length - column, end - begin);
        for (int64_t i = 0; i < count; i++) {
            grid.items[grid.length + begin + i] = grid.items[column + i] + row * grid.stride;
        }
        begin += count;
    }
}

bool offsets_of_grid(const OpCall *call, const int64_t *dims, const int64_t *strides, int rank,
                     Offsets *out_offsets) {
    int64_t count = dims_product(dims, rank);
    GridAxis grid = {op_scratch(call, count, sizeof(int64_t)), 1};
    *out_offsets = (Offsets){grid.items, count};
    if (!grid.items || count == 0) {
        return grid.items;
    }
    grid.items[0] = 0;
    for (int i = rank - 1; i >= 0; i--) {
        grid.stride = strides[i];
        if (!parallel_for(call->context, grid.length * (dims[i] - 1), 1, repeat_offsets, &grid)) {
            return false;
        }
        grid.length *= dims[i];
    }
    return true;
}

typedef struct Advance {
    int64_t *offsets;
    bool starts_at_zero;
    const char *indices;
    DType dtype;
    IndexedAxis axis;
    _Atomic int64_t first_fault; // the position of an index that is out of range
} Advance;

int64_t resolve_index(const IndexedAxis *axis, int64_t index, DType dtype) {
    int64_t size = axis->size;
    if ((uint64_t)index < (uint64_t)size) {
        return index;
    }
    bool is_huge = dtype == DTYPE_UINT64 && index < 0;
    if (size == 0) {
        return -1;
    }
    if (axis->mode == INDEX_CLIP) {
        return index < 0 && !is_huge ? 0 : size - 1;
    }
    if (axis->mode == INDEX_WRAP) {
        int64_t rest = is_huge ? (int64_t)((uint64_t)index % (uint64_t)size) : index % size;
        return rest < 0 ? rest + size : rest;
    }
    return index < 0 && !is_huge ? index + size : -1;
}

static void note_fault(Advance *job, int64_t position) {
    int64_t first = atomic_load(&job->first_fault);
    while (position < first && !atomic_compare_exchange_weak(&job->first_fault, &first, position)) {
    }
}

WIDE_LOOP(gather_signs, WIDEST_VECTOR / sizeof(int64_t),
          (int64_t * seen, const int64_t *indices, int64_t size), (seen, indices, size)) {
    // Outside [0, size), one of these two has its sign bit set.
    uint64_t signs = 0;
    for (int64_t i = begin; i < end; i++) {
        signs |= (uint64_t)indices[i] | ((uint64_t)size - 1 - (uint64_t)indices[i]);
    }
    *seen |= (int64_t)signs;
}

bool indices_are_within(const int64_t *indices, int64_t count, int64_t size) {
    int64_t signs = 0;
    gather_signs(&signs, indices, size, count);
    return signs >= 0;
}

// Does what `resolve_index` would to signed indices, without a branch. Those that lie more than one
// size outside the axis may be left for it.
WIDE_LOOP(resolve_near_indices, WIDEST_VECTOR / sizeof(int64_t),
          (int64_t * out, const int64_t *indices, const IndexedAxis *axis), (out, indices, axis)) {
    const int64_t size = axis->size;
    const int64_t lowest = axis->mode == INDEX_CLIP ? 0 : INT64_MIN;
    const int64_t highest = axis->mode == INDEX_CLIP ? size - 1 : INT64_MAX;
    const int64_t period = axis->mode == INDEX_WRAP ? size : 0;
#pragma omp simd
    for (int64_t i = begin; i < end; i++) {
        const int64_t index = min_int(max_int(indices[i], lowest), highest);
        out[i] =
            index + (((index < 0) & (index >= -size)) ? size : 0) - (index >= size ? period : 0);
    }
}

// A chunk of indices as positions on the axis, in place or in the buffer. NULL after a fault.
static const int64_t *resolve_chunk(Advance *job, int64_t first, int64_t count, int64_t *buffer) {
    const int64_t *indices = (const void *)(job->indices + first * dtype_size(job->dtype));
    if (job->dtype != DTYPE_INT64) {
        dtype_convert(buffer, DTYPE_INT64, indices, job->dtype, (size_t)count);
        indices = buffer;
    }
    if (indices_are_within(indices, count, job->axis.size)) {
        return indices;
    }
    if (job->dtype != DTYPE_UINT64) {
        resolve_near_indices(buffer, indices, &job->axis, count);
        indices = buffer;
        if (indices_are_within(indices, count, job->axis.size)) {
            return indices;
        }
    }
    for (int64_t i = 0; i < count; i++) {
        buffer[i] = resolve_index(&job->axis, indices[i], job->dtype);
        if (buffer[i] < 0) {
            note_fault(job, first + i);
            return NULL;
        }
    }
    return buffer;
}

static bool report_fault(const OpCall *call, const Advance *job) {
    if (job->first_fault == INT64_MAX) {
        return true;
    }
    uint64_t index = (uint64_t)element_as_int(job->indices, job->dtype, job->first_fault);
    bool is_negative = job->dtype != DTYPE_UINT64 && index > INT64_MAX;
    return op_fail(call, "index %s%" PRIu64 " is outside axis %d of size %" PRId64,
                   is_negative ? "-" : "", is_negative ? -index : index, job->axis.number,
                   job->axis.size);
}

WIDE_LOOP(add_steps, WIDEST_VECTOR / sizeof(int64_t),
          (int64_t * offsets, const int64_t *indices, int64_t stride), (offsets, indices, stride)) {
#pragma omp simd
    for (int64_t i = begin; i < end; i++) {
        offsets[i] += indices[i] * stride;
    }
}

static void advance_range(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    Advance *job = data;
    _Alignas(WIDEST_VECTOR) int64_t buffer[INDEX_CHUNK];
    for (; begin < end; begin += INDEX_CHUNK) {
        int64_t count = min_int(INDEX_CHUNK, end - begin);
        const int64_t *indices = resolve_chunk(job, begin, count, buffer);
        if (!indices) {
            return;
        }
        if (job->starts_at_zero) {
            memset(job->offsets + begin, 0, (size_t)count * sizeof(int64_t));
        }
        add_steps(job->offsets + begin, indices, job->axis.stride, count);
    }
}

bool offsets_advance(const OpCall *call, Offsets *offsets, const void *indices, DType dtype,
                     IndexedAxis axis) {
    Advance job = {offsets->items, !offsets->items, indices, dtype, axis, INT64_MAX};
    if (job.starts_at_zero) {
        job.offsets = offsets->items = op_scratch(call, offsets->count, sizeof(int64_t));
    }
    return job.offsets && parallel_for(call->context, offsets->count, 1, advance_range, &job) &&
           report_fault(call, &job);
}

bool offsets_advance_rows(const OpCall *call, Offsets *offsets, const Tensor *indices,
                          const Tensor *data, int first_axis) {
    bool done = indices->dims[0] > 0 || offsets->items ||
                offsets_of_grid(call, (int64_t[]){offsets->count}, (int64_t[]){0}, 1, offsets);
    for (int row = 0; done && offsets->count > 0 && row < indices->dims[0]; row++) {
        const char *items = (char *)indices->data + row * offsets->count * element_size(indices);
        done =
            offsets_advance(call, offsets, items, indices->dtype, axis_of(data, first_axis + row));
    }
    return done;
}

bool offsets_along_axis(const OpCall *call, const Tensor *indices, const Tensor *data, int axis,
                        Offsets *out_offsets) {
    int64_t strides[MAX_RANK];
    dims_strides(data->dims, data->rank, strides);
    strides[axis] = 0;
    return offsets_of_grid(call, indices->dims, strides, indices->rank, out_offsets) &&
           offsets_advance(call, out_offsets, indices->data, indices->dtype, axis_of(data, axis));
}

ALWAYS_INLINE void copy_runs(char *to, const char *from, const int64_t *offsets, int64_t count,
                             int64_t scale, int64_t size) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        copy_run(to + i * size, from + offsets[i] * scale, size);
    }
}

// `advance.offsets` has one for each row of the indices.
typedef struct ElementGather {
    Advance advance;
    int64_t row_length;
    int64_t column_stride;
    const Tensor *data;
    char *to;
} ElementGather;

ALWAYS_INLINE void gather_chunk(const ElementGather *job, const int64_t *indices, int64_t first,
                                int64_t count, int64_t size) {
    const int64_t stride = job->advance.axis.stride;
    const int64_t column_stride = job->column_stride;
    char *to = job->to + first * size;
    int64_t column = first % job->row_length;
    for (int64_t i = 0, row = first / job->row_length; i < count; row++, column = 0) {
        const char *from = (const char *)job->data->data + job->advance.offsets[row] * size;
        const int64_t end = min_int(count, i + job->row_length - column);
        if (stride == 1 && column_stride == 0) {
            copy_runs(to + i * size, from, indices + i, end - i, size, size);
            i = end;
        }
        for (int64_t offset = column * column_stride; i < end; i++, offset += column_stride) {
            copy_run(to + i * size, from + (offset + indices[i] * stride) * size, size);
        }
    }
}

static void gather_elements(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    ElementGather *job = data;
    _Alignas(WIDEST_VECTOR) int64_t buffer[INDEX_CHUNK];
    for (; begin < end; begin += INDEX_CHUNK) {
        int64_t count = min_int(INDEX_CHUNK, end - begin);
        const int64_t *indices = resolve_chunk(&job->advance, begin, count, buffer);
        if (!indices) {
            return;
        }
        SPECIALISE_BY_ELEMENT(element_size(job->data), gather_chunk, job, indices, begin, count);
    }
}

bool gather_along_axis(const OpCall *call, const Tensor *data, const Tensor *indices,
                       IndexedAxis axis, void *to) {
    const int last = data->rank - 1;
    int64_t strides[MAX_RANK];
    dims_strides(data->dims, data->rank, strides);
    strides[axis.number] = 0;
    Offsets rows;
    if (!offsets_of_grid(call, indices->dims, strides, last, &rows)) {
        return false;
    }
    ElementGather job = {{rows.items, false, indices->data, indices->dtype, axis, INT64_MAX},
                         indices->dims[last],
                         strides[last],
                         data,
                         to};
    return parallel_for(call->context, indices->count, 3, gather_elements, &job) &&
           report_fault(call, &job.advance);
}

ALWAYS_INLINE void copy_spaced(char *to, int64_t to_pitch, const char *from, int64_t from_pitch,
                               int64_t count, int64_t size) {
#pragma GCC unroll 2
    for (int64_t i = 0; i < count; i++) {
        copy_run(to + i * to_pitch, from + i * from_pitch, size);
    }
}

// For few offsets, whose rounds would be too short a loop. Items are rounds.
static void gather_columns(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Gather *job = data;
    const int64_t size = job->run_length * job->element_size;
    const int64_t to_pitch = job->offsets.count * size;
    const int64_t from_pitch = job->round_length * job->element_size;
    for (; begin < end; begin += INDEX_CHUNK) {
        for (int64_t i = 0; i < job->offsets.count; i++) {
            const char *from = (const char *)job->from + job->offsets.items[i] * job->element_size;
            SPECIALISE_BY_SIZE(size, copy_spaced, (char *)job->to + begin * to_pitch + i * size,
                               to_pitch, from + begin * from_pitch, from_pitch,
                               min_int(INDEX_CHUNK, end - begin));
        }
    }
}

// Runs of one or two chunks' length, as two chunks that overlap.
static void copy_medium_runs(char *to, const char *from, const int64_t *offsets, int64_t count,
                             int64_t scale, int64_t size) {
    for (int64_t i = 0; i < count; i++, to += size) {
        const char *run = from + offsets[i] * scale;
        memcpy(to, run, MEDIUM_CHUNK);
        memcpy(to + size - MEDIUM_CHUNK, run + size - MEDIUM_CHUNK, MEDIUM_CHUNK);
    }
}

// Items are runs, counted through all rounds.
static void gather_range(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Gather *job = data;
    int64_t size = job->run_length * job->element_size;
    int64_t first = begin % job->offsets.count;
    for (int64_t round = begin / job->offsets.count; begin < end; round++, first = 0) {
        int64_t count = min_int(job->offsets.count - first, end - begin);
        const char *from = (const char *)job->from + round * job->round_length * job->element_size;
        char *to = (char *)job->to + begin * size;
        const int64_t *offsets = job->offsets.items + first;
        if (size == BOX_BYTES) {
            copy_runs(to, from, offsets, count, job->element_size, BOX_BYTES);
        } else if (size > MEDIUM_CHUNK && size <= 2 * MEDIUM_CHUNK) {
            copy_medium_runs(to, from, offsets, count, job->element_size, size);
        } else {
            SPECIALISE_BY_SIZE(size, copy_runs, to, from, offsets, count, job->element_size);
        }
        begin += count;
    }
}

bool gather_runs(Context *context, const Gather *gather) {
    int64_t size = gather->run_length * gather->element_size;
    int64_t count = gather->offsets.count;
    if (count <= FEW_COLUMNS && size <= MEDIUM_CHUNK) {
        return parallel_for(context, gather->rounds, 3 * (double)count, gather_columns,
                            (void *)gather);
    }
    if (size < LONG_RUN_BYTES) {
        return parallel_for(context, gather->rounds * count, 3 + (double)size / 16, gather_range,
                            (void *)gather);
    }
    bool done = true;
    for (int64_t i = 0; done && i < gather->rounds * count; i++) {
        int64_t offset = i / count * gather->round_length + gather->offsets.items[i % count];
        done = copy_bytes(context, (char *)gather->to + i * size,
                          (const char *)gather->from + offset * gather->element_size, size) &&
               context_poll(context);
    }
    return done;
}

bool expect_indexable(const OpCall *call, const Tensor *data, const Tensor *picked) {
    return data->count != 0 || picked->count <= 0 ||
           op_fail(call, "was given an index into shape %s, which has no elements",
                   dims_label(data->dims, data->rank).text);
}

bool expect_indices_along_axis(const OpCall *call, int *out_axis) {
    const Tensor *data = &call->in[0];
    const Tensor *indices = &call->in[1];
    if (!op_axis(call, attr_int(call, "axis"), data->rank, out_axis) ||
        !op_expect_rank(call, 1, data->rank, data->rank)) {
        return false;
    }
    for (int i = 0; i < data->rank; i++) {
        if (i != *out_axis && !expect_within(call, 1, 0, i)) {
            return false;
        }
    }
    return expect_indexable(call, data, indices);
}

bool shape_selected_by_rows(const OpCall *call, int first_axis, Shape *out_shape) {
    const Tensor *data = &call->in[0];
    const Tensor *indices = &call->in[1];
    if (!op_expect_rank(call, 1, first_axis + 1, MAX_RANK)) {
        return false;
    }
    int64_t rows = indices->dims[0];
    if (attr_is_set(call, "index_rank") && !dim_is_known(rows)) {
        rows = attr_int(call, "index_rank");
    }
    if (!dim_is_known(rows) || rows > data->rank - first_axis) {
        return op_fail(call,
                       "expected a known number of index rows, at most %d, but found shape %s",
                       data->rank - first_axis, dims_label(indices->dims, indices->rank).text);
    }
    *out_shape = (Shape){0};
    shape_extend(out_shape, indices->dims + 1, indices->rank - 1);
    shape_extend(out_shape, data->dims + first_axis + rows, data->rank - first_axis - (int)rows);
    return true;
}
