// A block of rows meets a strip of the vectors at a time, so that the kernel's values never leave
// the cache. Blocks do not depend on the thread count.
#include "kernels/svm/svm.h"

#include <math.h>

#include "kernels/gemm/gemm.h"
#include "kernels/svm/coupling.h"
#include "vm/core/thread_pool.h"

// Where the vectors outgrow the second-level cache, more rows share the cost of fetching them.
enum { USUAL_ROWS = 24, MANY_ROWS = 144, CACHED_ELEMENTS = 1 << 17 };
enum { STRIP_VECTORS = 256, MOST_BLOCK_SUMS = 1 << 15 };

// A pair's probability stays this far from certainty, as in libsvm.
static const double LEAST_CHANCE = 1e-7;

typedef struct Job {
    const Svm *svm;
    const float *rows;
    int64_t row_count;
    float *scores;
    int64_t *labels;
    int64_t block_rows;
    int64_t strip;     // vectors, in whole panels
    int64_t sum_count; // for a row: each class's against each other
    char *scratch;
    int64_t scratch_size; // for each worker
} Job;

// A worker's scratch.
typedef struct Block {
    const float *rows;
    int64_t row_count;
    float *values; // `strip` for each row
    double *sums;
    double *decisions; // and then the scores
    double *spare;     // for votes, and then for coupling
} Block;

static void compare_plainly(const Job *job, const Block *block, int64_t first, int64_t count) {
    const Svm *svm = job->svm;
    int64_t depth = svm->vectors.depth;
    for (int64_t i = 0; i < block->row_count * count; i++) {
        const float *row = block->rows + i / count * depth;
        const float *vector = (const float *)svm->vectors.data + (first + i % count) * depth;
        double sum = 0;
        for (int64_t k = 0; k < depth; k++) {
            double difference = (double)row[k] - vector[k];
            sum += svm->kernel.kind == KERNEL_RBF ? difference * difference
                                                  : (double)row[k] * vector[k];
        }
        block->values[i / count * job->strip + i % count] = (float)sum;
    }
}

static void compare_packed(const Job *job, const Block *block, int64_t first, int64_t count) {
    const Svm *svm = job->svm;
    Weights strip = svm->vectors;
    strip.columns = count;
    const float *panels = (const float *)svm->packed + first * strip.depth;
    if (svm->kernel.kind != KERNEL_RBF) {
        gemm_run_here(&(Gemm){.rows = block->row_count,
                              .a = block->rows,
                              .a_stride = strip.depth,
                              .b = &strip,
                              .packed = panels,
                              .c = block->values,
                              .c_stride = job->strip,
                              .epilogue = NO_EPILOGUE});
        return;
    }
    for (int64_t column = 0; column < count; column += strip.panel_width) {
        similarity_loops()->squared_distances(&(PanelDistances){
            block->rows, block->row_count, strip.depth, panels + column * strip.depth,
            panel_columns(&strip, column), block->values + column, job->strip});
    }
}

static void sum_block(const Job *job, const Block *block) {
    const Svm *svm = job->svm;
    int64_t total = svm->vectors.columns;
    int64_t others = svm_coefficient_rows(svm->class_count);
    memset(block->sums, 0, (size_t)(block->row_count * job->sum_count) * sizeof(double));
    int64_t own = 0; // the class that ends at `class_end`
    int64_t class_end = svm->vectors_per_class[0];
    for (int64_t first = 0; first < total; first += job->strip) {
        int64_t count = min_int(job->strip, total - first);
        (svm->packed ? compare_packed : compare_plainly)(job, block, first, count);
        for (int64_t begin = first, end = 0; begin < first + count; begin = end) {
            while (class_end <= begin) {
                class_end += svm->vectors_per_class[++own];
            }
            end = min_int(class_end, first + count);
            similarity_loops()->add_weighted(
                &svm->kernel,
                &(WeightedSums){block->values + begin - first, job->strip, block->row_count,
                                end - begin, svm->coefficients + begin, total, others,
                                block->sums + own * others, job->sum_count});
        }
    }
}

// Gives the class that wins the most decisions.
static int64_t decide(const Svm *svm, const double *sums, double *decisions, double *votes) {
    int64_t classes = svm->class_count;
    decisions[0] = sums[0] + svm->offsets[0];
    memset(votes, 0, (size_t)classes * sizeof *votes);
    int64_t best = 0;
    for (int64_t i = 0, pair = 0; i < classes; i++) {
        double wins = votes[i];
        for (int64_t j = i + 1; j < classes; j++, pair++) {
            decisions[pair] =
                sums[i * (classes - 1) + j - 1] + sums[j * (classes - 1) + i] + svm->offsets[pair];
            int is_won = decisions[pair] > 0;
            wins += is_won;
            votes[j] += 1 - is_won;
        }
        votes[i] = wins;
        best = wins > votes[best] ? i : best;
    }
    return best;
}

static void score_decisions(const Svm *svm, double *decisions, double *spare) {
    int64_t count = svm_decision_count(svm->class_count);
    for (int64_t i = 0; svm->gives_signs && i < count; i++) {
        decisions[i] = decisions[i] > 0 ? 1 : -1;
    }
    if (svm->platt_slopes) {
        for (int64_t i = 0; i < count; i++) {
            double chance =
                1 / (1 + exp(decisions[i] * svm->platt_slopes[i] + svm->platt_offsets[i]));
            decisions[i] = chance < LEAST_CHANCE       ? LEAST_CHANCE
                           : chance > 1 - LEAST_CHANCE ? 1 - LEAST_CHANCE
                                                       : chance;
        }
        couple_probabilities(decisions, svm->class_count, spare, decisions);
    } else if (svm->class_count == 2) {
        decisions[1] = decisions[0];
        decisions[0] = -decisions[0];
    }
}

static void score_blocks(void *data, int64_t begin, int64_t end, int worker) {
    const Job *job = data;
    const Svm *svm = job->svm;
    int64_t score_count = svm_score_count(svm->class_count, svm->platt_slopes);
    Block block = {.values = (float *)(job->scratch + worker * job->scratch_size)};
    block.sums = (double *)(block.values + job->block_rows * job->strip);
    block.decisions = block.sums + job->block_rows * job->sum_count;
    block.spare = block.decisions + job->sum_count;
    for (int64_t first = begin * job->block_rows; begin < end; begin++, first += job->block_rows) {
        block.rows = job->rows + first * svm->vectors.depth;
        block.row_count = min_int(job->block_rows, job->row_count - first);
        sum_block(job, &block);
        for (int64_t row = 0; row < block.row_count; row++) {
            int64_t best =
                decide(svm, block.sums + row * job->sum_count, block.decisions, block.spare);
            if (svm->labels) {
                job->labels[first + row] = svm->labels[best];
            }
            score_decisions(svm, block.decisions, block.spare);
            post_transform(svm->transform, block.decisions, score_count);
            for (int64_t i = 0; i < score_count; i++) {
                job->scores[(first + row) * score_count + i] = (float)block.decisions[i];
            }
        }
    }
}

bool svm_run(Context *context, const Svm *svm, const float *rows, int64_t row_count, float *scores,
             int64_t *labels) {
    const Weights *vectors = &svm->vectors;
    int64_t others = svm_coefficient_rows(svm->class_count);
    Job job = {svm, rows, row_count,
               .strip = round_up(min_int(STRIP_VECTORS, vectors->columns), vectors->panel_width),
               svm->class_count * others};
    int64_t rows_wanted =
        vectors->columns * vectors->depth > CACHED_ELEMENTS ? MANY_ROWS : USUAL_ROWS;
    job.scores = scores;
    job.labels = labels;
    job.block_rows =
        min_int(min_int(rows_wanted, row_count), max_int(MOST_BLOCK_SUMS / job.sum_count, 1));
    int64_t reals = (job.block_rows + 1) * job.sum_count + coupling_scratch_count(svm->class_count);
    job.scratch_size = round_up(job.block_rows * job.strip * (int64_t)sizeof(float) +
                                    reals * (int64_t)sizeof(double),
                                CACHE_LINE);
    int64_t blocks = ceil_divide(row_count, job.block_rows);
    job.scratch = arena_buffer(&context->scratch, blocks > 1 ? (size_t)context->thread_count : 1,
                               (size_t)job.scratch_size);
    double row_cost =
        (double)vectors->columns * (double)(vectors->depth + others + 16) / (svm->packed ? 8 : 1) +
        20 * (double)job.sum_count;
    return job.scratch &&
           parallel_for(context, blocks, row_cost * (double)job.block_rows, score_blocks, &job);
}
