#include "kernels/gemm/gemm.h"

#include "kernels/gemm/job.h"
#include "kernels/gemm/sparsity.h"
#include "vm/core/thread_pool.h"
#include "vm/value/broadcast.h"

enum { USUAL_ROWS = 96, OWN_ROWS = 48, FEWEST_ROWS = 24 };
enum { ITEMS_PER_THREAD = 8, GEMV_PANELS = 4 };

// Inside a task, 16-bit weights are widened on the stack.
enum { STACK_K_BLOCK = 64 };

// Fewer rows than these do not repay transposing a panel, or copying one to align it.
enum { TRANSPOSED_ROWS = 9, COPIED_ROWS = 48 };

// A matrix that comes from memory is read a few long rows at a time, which the processor can fetch
// ahead. The first two are in bytes.
enum { STREAMED_ROW = 1 << 10, STREAMED_MATRIX = 1 << 20, STREAMED_K_BLOCK = 8 };

static bool suits_gemv(const Gemm *gemm) {
    return gemm->rows == 1 && !gemm->patches && gemm->b->microkernel->gemv &&
           gemm->b->depth <= K_BLOCK * BLOCKS_PER_CARRY;
}

static void set_k_block(GemmJob *job, int64_t most_steps) {
    int64_t steps = job->run_steps;
    bool fits = steps <= most_steps;
    job->block_steps = fits ? steps : ceil_divide(steps, ceil_divide(steps, most_steps));
    job->block_runs = fits && steps > 0 && job->gemm->b->runs > 1 ? most_steps / steps : 1;
}

static void choose_for_packed(GemmJob *job) {
    const Microkernel *microkernel = job->gemm->b->microkernel;
    job->applies_epilogue = job->run_steps > 0;
    job->step_size = weights_step_size(job->gemm->b);
    if (suits_gemv(job->gemm)) {
        job->multiply = microkernel->gemv;
        job->item_columns = GEMV_PANELS * microkernel->nr;
        job->block_columns = COLUMN_RUN;
        set_k_block(job, job->run_steps);
        return;
    }
    job->source = microkernel->decode ? FROM_DECODED : FROM_PACKED;
    job->multiply = (microkernel->gemm ? microkernel : microkernel_for(WEIGHTS_FLOAT32))->gemm;
    job->item_columns = job->block_columns = microkernel->nr;
    const Weights *b = job->gemm->b;
    if (job->gemm->epilogue.output == OUTPUT_BYTES) {
        set_k_block(job, b->runs * job->run_steps); // C has no room for sums
    } else if (b->coding.bits) {
        set_k_block(job, (microkernel->gemm ? 3 : 1) * K_BLOCK / b->coding.group);
    } else if (microkernel->format == WEIGHTS_NARROW) {
        set_k_block(job, LONGEST_RUN / microkernel->kr);
    } else {
        set_k_block(job, K_BLOCK);
    }
}

static bool suits_dots(const Gemm *gemm) {
    const Weights *b = gemm->b;
    return !gemm->a_is_transposed && !b->row_offsets && b->depth_stride == 1 && b->depth >= 16 &&
           (gemm->rows < TRANSPOSED_ROWS || b->columns <= 4);
}

static void choose_for_stored(GemmJob *job) {
    const Gemm *gemm = job->gemm;
    const Weights *b = gemm->b;
    const Microkernel *microkernel = b->microkernel;
    int64_t pitch = b->depth_stride * size_of(b->dtype);
    job->source = FROM_STORED;
    job->multiply = microkernel->strided;
    job->item_columns = microkernel->nr;
    job->block_columns = COLUMN_RUN;
    if (suits_dots(gemm)) {
        job->multiply = microkernel->dots;
        set_k_block(job, (int64_t)K_BLOCK * microkernel->lanes);
    } else if (b->depth && (b->column_stride != 1 || gemm->rows >= COPIED_ROWS)) {
        job->source = FROM_COPY;
        job->applies_epilogue = microkernel->gemm && !gemm->a_is_transposed;
        job->multiply = job->applies_epilogue ? microkernel->gemm : job->multiply;
        job->block_columns = microkernel->nr;
        set_k_block(job, job->applies_epilogue ? K_BLOCK : STRIDED_K_BLOCK);
    } else {
        bool streams = pitch >= STREAMED_ROW && pitch * b->depth >= STREAMED_MATRIX;
        set_k_block(job, streams ? STREAMED_K_BLOCK : STRIDED_K_BLOCK);
        space_rows(job->b_offsets, job->block_steps, pitch);
        job->item_columns *= max_int(STRIDED_K_BLOCK / max_int(job->block_steps, 1), 1);
        job->block_columns = max_int(COLUMN_RUN, job->item_columns);
    }
}

// Stored weights are packed whole if their microkernel reads nothing else, or if several blocks of
// rows would each copy them.
static bool must_pack(const Gemm *gemm) {
    const Weights *b = gemm->b;
    return !b->microkernel->strided || b->dtype != b->microkernel->b_dtype || gemm->patches ||
           b->taps > 1 ||
           (gemm->rows > MOST_ROWS && b->microkernel->gemm && b->depth && !b->row_offsets &&
            !gemm->a_is_transposed && !suits_dots(gemm));
}

// One block reads the weights only once. But given enough rows, each thread takes its own, which
// then stay in its cache from one operator to the next. The threads may also need more items.
static int64_t choose_block_rows(const GemmJob *job, int64_t products, int threads) {
    const Gemm *gemm = job->gemm;
    int64_t usual = job->source == FROM_COPY || job->skips_zeros ? MOST_ROWS : USUAL_ROWS;
    int64_t blocks = gemm->rows <= MOST_ROWS ? 1 : ceil_divide(gemm->rows, usual);
    int64_t items = products * job->column_items;
    bool divides = items % threads == 0 && gemm->b->columns % job->item_columns == 0;
    if (products == 1 && gemm->rows >= OWN_ROWS * threads && job->source != FROM_COPY) {
        blocks = gemm->rows <= MOST_ROWS * threads ? threads : round_up(blocks, threads);
    } else if (threads > 1 && !divides && items * blocks < ITEMS_PER_THREAD * threads) {
        blocks = max_int(min_int(round_up(blocks, threads), gemm->rows / FEWEST_ROWS), blocks);
    }
    int64_t rows = ceil_divide(gemm->rows, blocks);
    return blocks <= threads ? rows : round_up(rows, gemm->b->microkernel->mr);
}

// One row and a few weights take less time than blocking them would.
static bool run_short_gemv(const Gemm *gemm) {
    enum { FEW_WEIGHTS = 1 << 16 };
    const Weights *b = gemm->b;
    if (gemm->rows > 1 || !gemm->packed || gemm->batch_rank || gemm->prologue ||
        gemm->epilogue.post_ops || b->depth * b->columns > FEW_WEIGHTS || !suits_gemv(gemm)) {
        return false;
    }
    gemm_compute_gemv(gemm);
    return true;
}

static bool run_job(Context *context, GemmJob *job) {
    enum { SMALL_PRODUCT = 1 << 17 };
    const Gemm *gemm = job->gemm;
    const Weights *b = gemm->b;
    int64_t products = gemm_batch_size(gemm);
    double steps = (double)(b->runs * job->run_steps * max_int(b->coding.group / 4, 1));
    double work = (double)max_int(gemm->rows, 4) * steps * (double)b->columns *
                  (b->microkernel->format == WEIGHTS_NARROW ? b->microkernel->kr : 1);
    bool is_small = gemm->rows <= MOST_ROWS && b->columns <= COLUMN_RUN && work <= SMALL_PRODUCT;
    if (is_small && job->source == FROM_STORED && b->depth && job->block_steps == b->depth &&
        !gemm->epilogue.post_ops && !epilogue_has_arithmetic(&gemm->epilogue)) {
        return parallel_for(context, products, 50 + work / b->microkernel->lanes,
                            gemm_compute_small_products, job);
    }
    if (is_small && products == 1) {
        job->context = NULL;
        job->block_rows = gemm->rows;
        if (!gemm_reserve_buffers(context, job)) {
            return false;
        }
        gemm_compute_rows(job, 0, gemm->rows);
        return true;
    }
    job->column_items = ceil_divide(b->columns, job->item_columns);
    job->block_rows = choose_block_rows(job, products, context->thread_count);
    job->row_blocks = ceil_divide(gemm->rows, job->block_rows);
    job->has_block_each = job->row_blocks <= context->thread_count;
    int64_t vectors = ceil_divide(min_int(job->item_columns, b->columns), b->microkernel->lanes);
    const ElementRun *post_ops = gemm->epilogue.post_ops;
    double cost = 50 + (double)((job->block_rows + !job->packed) * vectors) *
                           (steps + 2 + (post_ops ? post_ops->cost * b->microkernel->lanes : 0));
    // A region that saw a stop is unfinished, even in a job too small for `parallel_for` to poll.
    return gemm_reserve_buffers(context, job) &&
           parallel_for(context, products * job->row_blocks * job->column_items, cost,
                        gemm_compute_items, job) &&
           (!gemm_is_deep(job) || context_poll(context));
}

bool gemm_run(Context *context, const Gemm *gemm) {
    if (run_short_gemv(gemm)) {
        return true;
    }
    int64_t b_offsets[STRIDED_K_BLOCK];
    GemmJob job = {context, gemm, gemm->packed, .run_steps = weights_run_steps(gemm->b),
                   .b_offsets = b_offsets};
    if (!job.packed && must_pack(gemm)) {
        job.packed = weights_pack_to_scratch(context, gemm->b);
        if (!job.packed) {
            return false;
        }
    }
    if (job.packed) {
        choose_for_packed(&job);
    } else {
        choose_for_stored(&job);
    }
    job.skips_zeros = job.source == FROM_PACKED && should_skip_zeros(gemm);
    if (job.skips_zeros) {
        job.item_columns =
            round_up((int64_t)BUSY_VECTORS * gemm->b->microkernel->lanes, job.item_columns);
    }
    return run_job(context, &job);
}

void gemm_run_here(const Gemm *gemm) {
    if (run_short_gemv(gemm)) {
        return;
    }
    GemmJob job = {NULL, gemm, gemm->packed, .run_steps = weights_run_steps(gemm->b)};
    choose_for_packed(&job);
    _Alignas(CACHE_LINE) float panel[STACK_K_BLOCK * WIDEST_PANEL];
    if (job.source == FROM_DECODED) {
        job.panels = (char *)panel;
        set_k_block(&job, STACK_K_BLOCK);
    }
    for (int64_t row = 0; row < gemm->rows; row += MOST_ROWS) {
        gemm_compute_rows(&job, row, min_int(MOST_ROWS, gemm->rows - row));
    }
}
