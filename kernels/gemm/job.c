#include "kernels/gemm/job.h"

#include "vm/value/broadcast.h"
#include "vm/value/scratch.h"

// The part of one product that a worker is on.
typedef struct Region {
    int64_t index;
    int64_t row;
    int64_t rows;
    int64_t column;
    int64_t column_end;
    int worker;
    MatrixPair matrices;
    int64_t origin; // of its first row in C
} Region;

int64_t gemm_batch_size(const Gemm *gemm) {
    int64_t size = 1;
    for (int i = 0; i < gemm->batch_rank; i++) {
        size *= gemm->batch[i].size;
    }
    return size;
}

MatrixPair gemm_matrices(const Gemm *gemm, int64_t index) {
    MatrixPair matrices = {0};
    for (int i = gemm->batch_rank - 1; i >= 0; i--) {
        const BatchAxis *axis = &gemm->batch[i];
        int64_t place = i ? index % axis->size : index;
        index = i ? index / axis->size : 0;
        matrices.a += place * axis->a_step;
        matrices.b += place * axis->b_step;
    }
    return matrices;
}

static char *c_at(const Gemm *gemm, int64_t element) {
    bool has_bytes = gemm->epilogue.output == OUTPUT_BYTES;
    return (char *)gemm->c + element * (has_bytes ? 1 : size_of(gemm->b->microkernel->c_dtype));
}

static int64_t channel_at(const Gemm *gemm, const Region *region, int64_t column) {
    return (gemm->has_groups ? region->matrices.b * gemm->b->columns : 0) + column;
}

static Epilogue epilogue_at(const Gemm *gemm, const Region *region, int64_t element,
                            int64_t column) {
    return epilogue_from(&gemm->epilogue, element, channel_at(gemm, region, column));
}

static void activate_columns(const Gemm *gemm, const Region *region, int64_t column,
                             int64_t count) {
    if (gemm->epilogue.activation) {
        epilogue_kernels()->activate(gemm->epilogue.activation, channel_at(gemm, region, column),
                                     (float *)gemm->c + region->origin + column, region->rows,
                                     count, gemm->c_stride);
    }
}

static ZeroPointTerms zero_points_at(const Gemm *gemm, const Region *region, int64_t column) {
    ZeroPointTerms terms = gemm->zero_points;
    column += region->matrices.b * gemm->b->columns;
    terms.column_terms += column;
    if (terms.row_sums) {
        terms.row_sums += region->matrices.a * gemm->rows + region->row;
        terms.weight_zeros += column;
    }
    return terms;
}

// Step `k` of the packed panel that starts at `column`.
static const char *panel_at(const GemmJob *job, int64_t matrix, int64_t column, int64_t k) {
    const Weights *b = job->gemm->b;
    return job->packed + (matrix ? matrix * packed_matrix_size(b) : 0) +
           (column * b->runs * job->run_steps + k * panel_columns(b, column)) * job->step_size;
}

// The weights that the worker will need after steps [k, end) of this panel.
static const void *next_weights(const GemmJob *job, const Region *region, int64_t column, int64_t k,
                                int64_t end) {
    const Gemm *gemm = job->gemm;
    int64_t matrix = region->matrices.b;
    int64_t next = column + job->block_columns;
    if (next < region->column_end) {
        return panel_at(job, matrix, next, k);
    }
    if (end < gemm->b->runs * job->run_steps) {
        return panel_at(job, matrix, region->column, end);
    }
    if (next < gemm->b->columns) {
        return panel_at(job, matrix, next, 0);
    }
    // A plan keeps each layer's weights after those of the layer before.
    bool has_more_rows = !job->has_block_each && region->row + region->rows < gemm->rows;
    return panel_at(job, matrix + !has_more_rows, 0, 0);
}

static int64_t panel_buffer_size(const GemmJob *job) {
    const Weights *b = job->gemm->b;
    return job->block_runs * job->block_steps * max_int(b->coding.group, 1) * b->microkernel->nr *
           size_of(b->microkernel->c_dtype);
}

static void locate_b(const GemmJob *job, const Region *region, int64_t column, int64_t k,
                     GemmBlock *block, int64_t *offsets) {
    const Weights *b = job->gemm->b;
    int64_t matrix = region->matrices.b;
    if (job->source == FROM_STORED) {
        int64_t start = matrix * b->matrix_stride + column * b->column_stride + k * b->depth_stride;
        block->b = (const char *)b->data + start * size_of(b->dtype);
        block->b_offsets = b->row_offsets ? b->row_offsets + k : job->b_offsets;
        return;
    }
    int64_t steps = block->tap_count * block->steps;
    char *buffer = job->panels ? job->panels + region->worker * panel_buffer_size(job) : NULL;
    if (job->source == FROM_COPY) {
        pack_panel(b, matrix, column, k, steps, buffer);
        if (!job->applies_epilogue) {
            space_rows(offsets, steps, panel_columns(b, column) * size_of(b->dtype));
        }
        block->b = buffer;
        block->b_offsets = offsets;
        return;
    }
    block->b = panel_at(job, matrix, column, k);
    block->prefetch = next_weights(job, region, column, k, k + steps);
    if (job->source == FROM_DECODED) {
        b->microkernel->decode(block, buffer);
    }
}

static int64_t partial_sums_length(const GemmJob *job) {
    return job->block_rows * SPARSE_VECTORS * job->gemm->b->microkernel->lanes;
}

// Gives the block an even share of the region's remaining panels, unless they are too few.
static bool gather_panels(const GemmJob *job, const Region *region, int64_t column, int64_t k,
                          GemmBlock *block, const void **panels) {
    const Microkernel *microkernel = job->gemm->b->microkernel;
    int64_t left = region->column_end - column;
    int64_t groups = ceil_divide(left, (int64_t)SPARSE_VECTORS * microkernel->lanes);
    int64_t columns = min_int(round_up(ceil_divide(left, groups), microkernel->nr), left);
    if (ceil_divide(columns, microkernel->lanes) < FEWEST_SPARSE_VECTORS) {
        return false;
    }
    block->columns = columns;
    block->panels = panels;
    block->partial_sums = job->partial_sums + region->worker * partial_sums_length(job);
    for (int64_t at = column; at < column + columns; at += microkernel->nr) {
        *panels++ = panel_at(job, region->matrices.b, at, k);
    }
    return true;
}

// Multiplies the K block that starts at step `k` by each of the region's panels.
static void multiply_k_block(const GemmJob *job, const Region *region, GemmBlock *block, int64_t k,
                             bool is_last) {
    const Gemm *gemm = job->gemm;
    int64_t offsets[STRIDED_K_BLOCK];
    int64_t steps = block->steps;
    for (int64_t column = region->column; column < region->column_end; column += block->columns) {
        Epilogue epilogue;
        if (is_last && job->applies_epilogue) {
            epilogue = epilogue_at(gemm, region, region->origin + column, column);
            block->epilogue = &epilogue;
            if (gemm->zero_points.column_terms) {
                block->zero_points = zero_points_at(gemm, region, column);
            }
        }
        block->c = c_at(gemm, region->origin + column);
        const void *panels[SPARSE_VECTORS];
        if (job->skips_zeros && gather_panels(job, region, column, k, block, panels)) {
            gemm->b->microkernel->sparse(block);
        } else {
            block->columns = min_int(job->block_columns, region->column_end - column);
            locate_b(job, region, column, k, block, offsets);
            job->multiply(block);
        }
        if (block->epilogue) {
            activate_columns(gemm, region, column, block->columns);
        }
        block->steps = steps;
        block->epilogue = NULL;
        block->b_offsets = NULL;
    }
}

static int64_t region_columns(const GemmJob *job) {
    return min_int(max_int(COLUMN_RUN, job->item_columns), job->gemm->b->columns);
}

// Adds the sums in C to the worker's totals. Before the last K block, those go back to C.
static void carry_sums(const GemmJob *job, const Region *region, bool is_first, bool is_last) {
    double *totals = job->totals + region->worker * job->block_rows * region_columns(job);
    for (int64_t row = 0; row < region->rows; row++) {
        float *sums = (float *)job->gemm->c + region->origin + row * job->gemm->c_stride;
        for (int64_t n = region->column; n < region->column_end; n++, totals++) {
            *totals = is_first ? sums[n] : *totals + sums[n];
            sums[n] = is_last ? (float)*totals : 0;
        }
    }
}

// Field by field, since clearing the whole record takes as long as a small product.
static void start_block(const Gemm *gemm, int64_t rows, GemmBlock *block) {
    block->rows = rows;
    block->a_stride = gemm->a_is_transposed ? 1 : gemm->a_stride;
    block->a_step_stride = gemm->a_is_transposed ? gemm->a_stride : 1;
    block->a_offsets = NULL;
    block->a_masks = NULL;
    block->b_stride = gemm->b->column_stride;
    block->prefetch = NULL;
    block->coding = &gemm->b->coding;
    block->c_stride = gemm->c_stride;
    block->accumulates = false;
    block->epilogue = NULL;
}

static int64_t staged_stride(const GemmJob *job) {
    return round_up(job->block_steps * job->gemm->b->microkernel->kr, CACHE_LINE / sizeof(float));
}

static void apply_prologue(const GemmJob *job, const Region *region, int64_t channel,
                           GemmBlock *block) {
    const Gemm *gemm = job->gemm;
    block->a_stride = staged_stride(job);
    float *staged = job->staged + region->worker * job->block_rows * block->a_stride;
    prologue_kernel()->apply(prologue_from(gemm->prologue, channel), staged, block->a_stride,
                             block->a, gemm->a_stride, block->rows, block->run_length);
    block->a = staged;
}

// A K block is some whole runs, or an even share of a long one.
static void multiply_region(const GemmJob *job, const Region *region) {
    const Gemm *gemm = job->gemm;
    const Weights *b = gemm->b;
    const Patches *patches = gemm->patches;
    int64_t a_offsets[MOST_ROWS];
    uint64_t a_masks[MOST_ROWS];
    GemmBlock block;
    start_block(gemm, region->rows, &block);
    int64_t a_start = region->matrices.a * gemm->a_matrix_stride;
    if (patches) {
        find_patches(patches, region->row, region->rows, a_offsets, a_masks);
        block.a_offsets = a_offsets;
        block.a_masks = has_masks(patches) ? a_masks : NULL;
    } else {
        a_start += region->row * block.a_stride;
    }
    int64_t kr = b->microkernel->kr;
    int64_t run_length = weights_run_length(b);
    for (int64_t run = 0, count = 0; run < b->runs; run += job->block_runs) {
        block.taps = patches ? patches->taps + run : &ONE_TAP;
        block.first_tap = run;
        block.tap_count = min_int(job->block_runs, b->runs - run);
        for (int64_t step = 0; step < job->run_steps; step += job->block_steps, count++) {
            block.steps = min_int(job->block_steps, job->run_steps - step);
            block.run_length = min_int(block.steps * kr, run_length - step * kr);
            bool is_last = run + block.tap_count == b->runs && step + block.steps == job->run_steps;
            bool is_due = count && count % BLOCKS_PER_CARRY == 0;
            if (is_due && job->context && context_must_stop(job->context)) {
                return;
            }
            if (job->totals && (is_due || is_last)) {
                carry_sums(job, region, count <= BLOCKS_PER_CARRY, is_last);
            }
            int64_t start = a_start + step * weights_a_step(b) * block.a_step_stride;
            block.a = (const char *)gemm->a + start * size_of(b->microkernel->a_dtype);
            if (gemm->prologue) {
                apply_prologue(job, region, step * kr, &block);
            }
            block.accumulates = count > 0;
            multiply_k_block(job, region, &block, run * job->run_steps + step, is_last);
        }
    }
}

// What the microkernel has left: an empty sum, the epilogue's arithmetic, and the post-ops.
static void finish_region(const GemmJob *job, const Region *region) {
    const Gemm *gemm = job->gemm;
    int64_t width = region->column_end - region->column;
    int64_t first = region->origin + region->column;
    for (int64_t row = 0; !job->run_steps && row < region->rows; row++) {
        memset(c_at(gemm, first + row * gemm->c_stride), 0,
               (size_t)width * dtype_size(gemm->b->microkernel->c_dtype));
    }
    if (!job->applies_epilogue && epilogue_has_arithmetic(&gemm->epilogue)) {
        for (int64_t row = 0, at = first; row < region->rows; row++, at += gemm->c_stride) {
            float *sums = (float *)gemm->c + at;
            Epilogue epilogue = epilogue_at(gemm, region, at, region->column);
            epilogue_kernels()->add_rows(sums, (const float *[]){sums}, 1, width, &epilogue);
        }
        activate_columns(gemm, region, region->column, width);
    }
    if (gemm->epilogue.post_ops) {
        // They count the result's elements, whatever lies between its rows.
        int64_t columns = gemm->b->columns;
        int64_t at = (region->index * gemm->rows + region->row) * columns + region->column;
        int64_t rows = width == columns ? 1 : region->rows;
        int64_t length = rows == 1 ? width * region->rows : width;
        for (int64_t row = 0; row < rows; row++, at += columns) {
            element_run_range((void *)gemm->epilogue.post_ops, at, at + length, region->worker);
        }
    }
}

static void compute_region(const GemmJob *job, Region *region) {
    region->matrices = gemm_matrices(job->gemm, region->index);
    region->origin = region->index * job->gemm->c_matrix_stride + region->row * job->gemm->c_stride;
    multiply_region(job, region);
    finish_region(job, region);
}

void gemm_compute_items(void *data, int64_t begin, int64_t end, int worker) {
    const GemmJob *job = data;
    const Gemm *gemm = job->gemm;
    int64_t most_items = max_int(COLUMN_RUN / job->item_columns, 1);
    int64_t block = begin / job->column_items;
    int64_t first = begin % job->column_items;
    Region region = {block / job->row_blocks, block % job->row_blocks * job->block_rows,
                     .worker = worker};
    for (int64_t item = begin, count; item < end; item += count) {
        count = min_int(min_int(end - item, job->column_items - first), most_items);
        region.rows = min_int(job->block_rows, gemm->rows - region.row);
        region.column = first * job->item_columns;
        region.column_end = min_int(region.column + count * job->item_columns, gemm->b->columns);
        compute_region(job, &region);
        first = first + count < job->column_items ? first + count : 0;
        if (!first) {
            region.row = region.row + region.rows < gemm->rows ? region.row + region.rows : 0;
            region.index += !region.row;
        }
    }
}

void gemm_compute_small_products(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const GemmJob *job = data;
    const Gemm *gemm = job->gemm;
    const Weights *b = gemm->b;
    int64_t size = size_of(b->dtype);
    GemmBlock block;
    start_block(gemm, gemm->rows, &block);
    block.columns = b->columns;
    block.steps = job->run_steps;
    block.b_offsets = b->row_offsets ? b->row_offsets : job->b_offsets;
    for (int64_t index = begin; index < end; index++) {
        MatrixPair matrices = gemm_matrices(gemm, index);
        block.a = (const char *)gemm->a + matrices.a * gemm->a_matrix_stride * size;
        block.b = (const char *)b->data + matrices.b * b->matrix_stride * size;
        block.c = (char *)gemm->c + index * gemm->c_matrix_stride * size;
        job->multiply(&block);
    }
}

void gemm_compute_rows(const GemmJob *job, int64_t row, int64_t rows) {
    compute_region(job, &(Region){.row = row, .rows = rows, .column_end = job->gemm->b->columns});
}

void gemm_compute_gemv(const Gemm *gemm) {
    const Weights *b = gemm->b;
    GemmBlock block;
    start_block(gemm, 1, &block);
    block.columns = b->columns;
    block.steps = weights_run_steps(b);
    block.a = gemm->a;
    block.b = gemm->packed;
    block.c = gemm->c;
    block.epilogue = &gemm->epilogue;
    block.zero_points = gemm->zero_points;
    b->microkernel->gemv(&block);
    activate_columns(gemm, &(Region){.rows = 1}, 0, b->columns);
}

bool gemm_is_deep(const GemmJob *job) {
    int64_t runs = job->gemm->b->runs;
    return runs * job->run_steps > BLOCKS_PER_CARRY &&
           ceil_divide(runs, job->block_runs) * ceil_divide(job->run_steps, job->block_steps) >
               BLOCKS_PER_CARRY;
}

bool gemm_reserve_buffers(Context *context, GemmJob *job) {
    if (job->source == FROM_DECODED || job->source == FROM_COPY) {
        job->panels =
            scratch_buffer(context, context->thread_count, (size_t)panel_buffer_size(job));
        if (!job->panels) {
            return false;
        }
    }
    if (job->gemm->prologue) {
        job->staged = scratch_buffer(context, context->thread_count * job->block_rows,
                                     (size_t)staged_stride(job) * sizeof(float));
        if (!job->staged) {
            return false;
        }
    }
    if (job->skips_zeros) {
        job->partial_sums = scratch_buffer(
            context, context->thread_count * partial_sums_length(job), sizeof(float));
        if (!job->partial_sums) {
            return false;
        }
    }
    if (job->gemm->b->microkernel->c_dtype != DTYPE_FLOAT32 || !gemm_is_deep(job)) {
        return true;
    }
    job->totals = scratch_buffer(
        context, context->thread_count * job->block_rows * region_columns(job), sizeof(double));
    return job->totals;
}
