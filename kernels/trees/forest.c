#include "kernels/trees/forest.h"

#include <math.h>

#include "kernels/trees/descent.h"
#include "kernels/trees/packing.h"
#include "vm/core/thread_pool.h"

// A block's keys and totals stay in the first-level cache, unless the trees outgrow the second:
// more rows then share the cost of fetching each.
enum { SMALL_BLOCK = 24 << 10, LARGE_BLOCK = 256 << 10, LARGE_FOREST = 512 << 10 };

typedef struct Job {
    const Context *context;
    const Forest *forest;
    const Tensor *rows;
    const Tensor *scores;
    int64_t *labels;
    int64_t block_rows;
    int64_t totals_size; // for a block, in bytes
    int64_t keys_size;
    char *scratch; // both, for each worker
} Job;

// Scores are compared as the result holds them, so that a label agrees with its probabilities.
static double as_stored(const Job *job, double score) {
    return job->scores->dtype == DTYPE_FLOAT64 ? score : (float)score;
}

// Leaves -0 for a target without a vote, whatever the aggregate.
static void settle_totals(const Forest *forest, double *totals, int64_t count) {
    for (int64_t i = 0; forest->aggregate == AGGREGATE_AVERAGE && i < count; i++) {
        totals[i] /= (double)forest->tree_count;
    }
    for (int64_t i = 0; forest->aggregate > AGGREGATE_AVERAGE && i < count; i++) {
        totals[i] = isnan(totals[i]) ? -0.0 : totals[i];
    }
}

// Gives the first target with the highest score. Which that is cannot be predicted, so the loop
// selects and does not jump.
ALWAYS_INLINE int64_t add_base_values(const Job *job, double *totals, bool needs_vote) {
    const void *base_values = job->forest->base_values;
    bool is_wide = job->forest->dtype == DTYPE_FLOAT64;
    int64_t best = 0;
    double highest = -INFINITY;
    for (int64_t i = 0, end = job->forest->target_count; i < end; i++) {
        bool may_win = !needs_vote | (totals[i] != 0) | !signbit(totals[i]);
        totals[i] += real_at(base_values, (size_t)i, is_wide);
        double score = may_win ? as_stored(job, totals[i]) : -INFINITY;
        best += (i - best) & -(int64_t)(score > highest);
        highest = score > highest ? score : highest;
    }
    return best;
}

// Turns a row's totals into its scores, and gives the index of its label.
static int64_t finish_row(const Job *job, double *totals) {
    const Forest *forest = job->forest;
    int64_t best = forest->needs_vote ? add_base_values(job, totals, true)
                                      : add_base_values(job, totals, false);
    const Decision *decision = &forest->decision;
    if (decision->target >= 0) {
        best = as_stored(job, totals[decision->target]) > decision->cut;
        totals[0] =
            isnan(decision->whole) ? totals[0] : decision->whole - as_stored(job, totals[1]);
    }
    if (forest->transform != TRANSFORM_NONE) {
        post_transform(forest->transform, totals, forest->target_count);
    }
    return best;
}

static void finish_block(const Job *job, const RowBlock *block, int64_t first) {
    const Forest *forest = job->forest;
    int64_t targets = forest->target_count;
    double *totals = block->totals;
    settle_totals(forest, totals, block->row_count * targets);
    // Finishing a row in general takes as long as descending a tree.
    if (targets == 1 && !forest->labels && forest->transform == TRANSFORM_NONE) {
        double base = real_at(forest->base_values, 0, forest->dtype == DTYPE_FLOAT64);
        for (int64_t row = 0, end = block->row_count; row < end; row++) {
            totals[row] += base;
        }
        return;
    }
    for (int64_t row = 0; row < block->row_count; row++) {
        int64_t best = finish_row(job, totals + row * targets);
        if (forest->labels) {
            job->labels[first + row] = forest->labels[best];
        }
    }
}

static void score_blocks(void *data, int64_t begin, int64_t end, int worker) {
    const Job *job = data;
    const Forest *forest = job->forest;
    int64_t targets = forest->target_count;
    double initial = no_votes(forest->aggregate);
    char *scratch = job->scratch + worker * (job->totals_size + job->keys_size);
    RowBlock block = {job->context, forest, .feature_count = job->rows->dims[1],
                      .keys = job->keys_size ? scratch + job->totals_size : NULL,
                      .totals = (double *)scratch};
    for (int64_t first = begin * job->block_rows; begin < end; begin++, first += job->block_rows) {
        block.rows = (const char *)job->rows->data +
                     first * block.feature_count * (int64_t)dtype_size(forest->dtype);
        block.row_count = min_int(job->block_rows, job->rows->dims[0] - first);
        for (int64_t i = 0, count = block.row_count * targets; i < count; i++) {
            block.totals[i] = initial;
        }
        (forest->packed ? descend_packed : descend_plainly)(&block);
        finish_block(job, &block, first);
        dtype_convert(
            (char *)job->scores->data + first * targets * (int64_t)dtype_size(job->scores->dtype),
            job->scores->dtype, block.totals, DTYPE_FLOAT64, (size_t)(block.row_count * targets));
    }
}

// Keys are made in advance only if a row is likely to use each of them. Trees that are all leaves
// need none, and their rows may have no feature to read.
static int64_t stored_key_count(const PackedTrees *packed) {
    return packed && packed->column_count > 1 && packed->column_count < packed->most_steps
               ? packed->column_count
               : 0;
}

bool forest_run(Context *context, const Forest *forest, const Tensor *rows, const Tensor *scores,
                int64_t *labels) {
    const PackedTrees *packed = forest->packed;
    int64_t count = rows->dims[0];
    int64_t row_totals = forest->target_count * (int64_t)sizeof(double);
    int64_t row_keys = stored_key_count(packed) * (int64_t)dtype_size(forest->dtype);
    int64_t budget = packed && packed->size > LARGE_FOREST ? LARGE_BLOCK : SMALL_BLOCK;
    int64_t most_rows = max_int(budget / (row_totals + row_keys), DESCENTS) & -DESCENTS;
    // The threads get equal numbers of blocks.
    int64_t blocks = round_up(ceil_divide(count, most_rows), context->thread_count);
    Job job = {context, forest, rows, scores,
               .block_rows = round_up(ceil_divide(count, blocks), DESCENTS)};
    job.labels = labels;
    job.totals_size = job.block_rows * row_totals;
    job.keys_size = round_up(job.block_rows * row_keys, CACHE_LINE);
    blocks = ceil_divide(count, job.block_rows);
    job.scratch = arena_buffer(&context->scratch, blocks > 1 ? (size_t)context->thread_count : 1,
                               (size_t)(job.totals_size + job.keys_size));
    double steps = packed ? (double)packed->most_steps : 100 * (double)forest->tree_count;
    double cost =
        (double)min_int(job.block_rows, count) * (steps + 10 * (double)forest->target_count);
    return job.scratch && parallel_for(context, blocks, cost, score_blocks, &job) &&
           context_poll(context);
}
