// Float32 attention whose scores exist only for a block of queries at a time.
//
// A row that is not finite is computed again by its definition. That mends an overflow on the way,
// and a NaN in a key or value that shares a block with those that the row sees.
#include "kernels/attention/attention.h"
#include "kernels/attention/scores.h"
#include "kernels/gemm/gemm.h"
#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

enum { SCORE_BYTES = 96 << 10, FEWEST_QUERIES = 12, MOST_UNPACKED_QUERIES = 2 };

// Keys are packed, skipped and summed in blocks, whose sums are added in float64. Shorter ones
// follow the edge of a window more closely.
enum { KEY_BLOCK = 256, WINDOWED_KEY_BLOCK = 128 };

typedef struct AttentionJob {
    const Context *context;
    AttentionInputs inputs;
    float *out;
    bool packs;
    int64_t block_queries;
    int64_t blocks; // of queries, for each head
    int64_t key_block;
    int64_t key_blocks; // the most that a sequence uses
    int64_t score_stride;
    Weights keys; // of a whole block, without its data
    Weights values;
    size_t worker_size;
    char *buffers;
} AttentionJob;

// A block of one head's queries, and its worker's buffers.
typedef struct QueryBlock {
    const AttentionJob *job;
    AttentionRow first;
    int64_t count;
    int64_t key_head;
    KeySpan reach;       // of the whole sequence. Blocks of keys start at its beginning.
    KeySpan keys;        // the blocks that these queries see, which have a column of scores each
    int64_t packed_head; // whose keys the worker has packed, counted through the batch
    KeySpan packed;
    float *out;
    int64_t out_stride;
    float *scores;
    char *packed_keys;
    char *packed_values;
    double *totals;
    double *scratch; // for the definition
    float *shares;   // what each row of the result is to be multiplied by
} QueryBlock;

static Rows rows_of(const QueryBlock *block, int operand, int64_t first, int64_t count) {
    const View *view = &block->job->inputs.in[operand];
    int64_t head = operand == ATTENTION_QUERY ? block->first.head : block->key_head;
    return (Rows){attention_row_at(view, block->first.batch, head, first),
                  view->axes[2].stride / view->element_size, count, view->axes[3].size};
}

// The block of keys or values that starts at `key`.
static Rows block_at(const QueryBlock *block, int operand, int64_t key) {
    return rows_of(block, operand, key, min_int(block->job->key_block, block->reach.end - key));
}

// How that block is packed, and where.
static char *find_packed(const QueryBlock *block, int operand, int64_t key, Weights *out_weights) {
    bool is_key = operand == ATTENTION_KEY;
    Rows rows = block_at(block, operand, key);
    *out_weights = is_key ? block->job->keys : block->job->values;
    size_t size = (size_t)packed_matrix_size(out_weights);
    out_weights->data = rows.data;
    *(is_key ? &out_weights->columns : &out_weights->depth) = rows.count;
    return (is_key ? block->packed_keys : block->packed_values) +
           (size_t)((key - block->reach.begin) / block->job->key_block) * size;
}

// Packs those of the block's keys and values that the worker does not have yet.
static void pack_keys(QueryBlock *block) {
    const AttentionJob *job = block->job;
    int64_t head = block->first.batch * job->inputs.attention.key_heads + block->key_head;
    KeySpan *packed = &block->packed;
    if (head != block->packed_head || block->keys.begin < packed->begin ||
        block->keys.begin > packed->end) {
        block->packed_head = head;
        *packed = (KeySpan){block->keys.begin, block->keys.begin};
    }
    for (; packed->end < block->keys.end; packed->end += job->key_block) {
        for (int operand = ATTENTION_KEY; operand <= ATTENTION_VALUE; operand++) {
            Weights weights;
            char *place = find_packed(block, operand, packed->end, &weights);
            weights_pack_here(&weights, place);
        }
    }
}

// Multiplies rows by a block of keys, transposed, or by a block of values.
static void multiply(const QueryBlock *block, const Rows *left, int operand, int64_t key,
                     float *out, int64_t out_stride) {
    if (!block->job->packs) {
        const AttentionKernels *kernels = attention_kernels();
        Rows right = block_at(block, operand, key);
        for (int64_t i = 0; i < left->count; i++) {
            (operand == ATTENTION_KEY ? kernels->dot_rows : kernels->weigh_rows)(
                out + i * out_stride, left->data + i * left->stride, &right);
        }
        return;
    }
    Weights weights;
    const char *packed = find_packed(block, operand, key, &weights);
    gemm_run_here(&(Gemm){left->count, left->data, left->stride, .b = &weights, packed, out,
                          out_stride, NO_EPILOGUE});
}

static AttentionRow row_in(const QueryBlock *block, int64_t index) {
    return (AttentionRow){block->first.batch, block->first.head, block->first.query + index};
}

// NULL if there is no such mask.
static const void *mask_from(const AttentionInputs *inputs, int operand, AttentionRow row,
                             int64_t key) {
    const View *view = &inputs->in[operand];
    return view->data ? (const char *)attention_row_at(view, row.batch, row.head, row.query) +
                            key * view->element_size
                      : NULL;
}

// Turns the scores of the keys that a query sees into the terms of their softmax. Gives their sum.
static float exponentiate(const AttentionInputs *inputs, AttentionRow row, KeySpan span,
                          float *scores) {
    const Attention *a = &inputs->attention;
    const AttentionKernels *kernels = attention_kernels();
    const uint8_t *keep = mask_from(inputs, ATTENTION_KEEP, row, span.begin);
    int64_t count = span.end - span.begin;
    float scale = (float)a->scale;
    if (a->softcap != 0) {
        kernels->squash_scores(scores, count, (float)(a->scale / a->softcap));
        scale = (float)a->softcap;
    }
    if (keep) {
        kernels->select_scores(scores, count, scale, keep, (float)a->fill);
        scale = 1;
    }
    return kernels->exponentiate(scores, count, scale,
                                 mask_from(inputs, ATTENTION_MASK, row, span.begin));
}

// Turns a row of scores into weights, and gives what their weighted sum is to be multiplied by.
static float find_weights(const QueryBlock *block, int64_t index) {
    const AttentionInputs *inputs = &block->job->inputs;
    const Attention *a = &inputs->attention;
    AttentionRow row = row_in(block, index);
    KeySpan span = attention_has_window(a) ? attention_span(inputs, row.batch, row.query, row.query)
                                           : block->reach;
    float *scores = block->scores + index * block->job->score_stride;
    int64_t begin = span.begin - block->keys.begin;
    int64_t end = span.end - block->keys.begin;
    float total = begin < end ? exponentiate(inputs, row, span, scores + begin) : 0;
    if (total == 0 || (isnan(total) && (a->zeroes_nan || a->skips_masked) &&
                       attention_is_all_masked(inputs, row))) {
        begin = end = 0;
        total = 1;
    }
    if (end - begin < block->keys.end - block->keys.begin) {
        memset(scores, 0, (size_t)begin * sizeof *scores);
        memset(scores + end, 0,
               (size_t)(block->keys.end - block->keys.begin - end) * sizeof *scores);
    }
    return 1 / total;
}

static void weigh_values(const QueryBlock *block) {
    int64_t width = block->job->inputs.attention.value_depth;
    KeySpan keys = block->keys;
    bool is_one_block = keys.begin < keys.end && keys.end - keys.begin <= block->job->key_block;
    if (!is_one_block) {
        memset(block->totals, 0, (size_t)(block->count * width) * sizeof *block->totals);
    }
    for (int64_t key = keys.begin; key < keys.end; key += block->job->key_block) {
        Rows weights = {block->scores + (key - keys.begin), block->job->score_stride, block->count};
        multiply(block, &weights, ATTENTION_VALUE, key, block->out, block->out_stride);
        if (!is_one_block) {
            attention_kernels()->accumulate(
                block->totals, &(Rows){block->out, block->out_stride, block->count, width});
        }
    }
    for (int64_t i = 0; !is_one_block && i < block->count; i++) {
        dtype_convert(block->out + i * block->out_stride, DTYPE_FLOAT32, block->totals + i * width,
                      DTYPE_FLOAT64, (size_t)width);
    }
}

static bool is_finite(const float *row, int64_t count) {
    bool all = true;
    for (int64_t i = 0; i < count; i++) {
        all &= isfinite(row[i]);
    }
    return all;
}

static void attend(const QueryBlock *block) {
    const AttentionJob *job = block->job;
    Rows queries = rows_of(block, ATTENTION_QUERY, block->first.query, block->count);
    for (int64_t key = block->keys.begin; key < block->keys.end; key += job->key_block) {
        multiply(block, &queries, ATTENTION_KEY, key, block->scores + (key - block->keys.begin),
                 job->score_stride);
    }
    for (int64_t i = 0; i < block->count; i++) {
        block->shares[i] = find_weights(block, i);
    }
    weigh_values(block);
    int64_t width = job->inputs.attention.value_depth;
    if (attention_kernels()->scale_rows(block->out, block->out_stride, block->count, width,
                                        block->shares)) {
        return;
    }
    for (int64_t i = 0; i < block->count && !context_must_stop(job->context); i++) {
        float *out = block->out + i * block->out_stride;
        if (!is_finite(out, width)) {
            attention_define_row(&job->inputs, row_in(block, i), block->scratch, out);
        }
    }
}

// Gives the buffers' total size. Without `memory`, that is all it does.
static size_t place_buffers(QueryBlock *block, char *memory) {
    const AttentionJob *job = block->job;
    const Attention *a = &job->inputs.attention;
    size_t rows = (size_t)job->block_queries;
    size_t packed_blocks = job->packs ? (size_t)job->key_blocks : 0;
    size_t sizes[] = {
        rows * (size_t)job->score_stride * sizeof(float),
        packed_blocks * (size_t)packed_matrix_size(&job->keys),
        packed_blocks * (size_t)packed_matrix_size(&job->values),
        rows * (size_t)a->value_depth * sizeof(double),
        (size_t)attention_scratch_count(a) * sizeof(double),
        rows * sizeof(float),
    };
    void *starts[COUNT_OF(sizes)];
    size_t total = 0;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        starts[i] = memory ? memory + total : NULL;
        total += (size_t)round_up((int64_t)sizes[i], CACHE_LINE);
    }
    block->scores = starts[0];
    block->packed_keys = starts[1];
    block->packed_values = starts[2];
    block->totals = starts[3];
    block->scratch = starts[4];
    block->shares = starts[5];
    return total;
}

static void move_to_item(QueryBlock *block, int64_t item) {
    const AttentionJob *job = block->job;
    const Attention *a = &job->inputs.attention;
    AttentionRow first = {item / job->blocks / a->heads, item / job->blocks % a->heads,
                          item % job->blocks * job->block_queries};
    block->first = first;
    block->count = min_int(job->block_queries, a->queries - first.query);
    block->key_head = first.head / (a->heads / a->key_heads);
    block->out = job->out + (first.batch * a->queries + first.query) * block->out_stride +
                 first.head * a->value_depth;
    KeySpan reach = block->reach = attention_span(&job->inputs, first.batch, 0, a->queries - 1);
    KeySpan seen =
        attention_span(&job->inputs, first.batch, first.query, first.query + block->count - 1);
    block->keys = (KeySpan){
        seen.begin - (seen.begin - reach.begin) % job->key_block,
        min_int(reach.begin + round_up(seen.end - reach.begin, job->key_block), reach.end)};
}

static void attend_items(void *data, int64_t begin, int64_t end, int worker) {
    const AttentionJob *job = data;
    const Attention *a = &job->inputs.attention;
    QueryBlock block = {job, .packed_head = -1, .out_stride = a->heads * a->value_depth};
    place_buffers(&block, job->buffers + (size_t)worker * job->worker_size);
    for (int64_t item = begin; item < end; item++) {
        move_to_item(&block, item);
        if (job->packs) {
            pack_keys(&block);
        }
        attend(&block);
    }
}

// Each row of the mask must be contiguous, so one that repeats along the keys is written out.
static bool spread_mask(Context *context, const Tensor *in, int index, AttentionInputs *inputs) {
    const Attention *a = &inputs->attention;
    if (!inputs->in[index].data) {
        return true;
    }
    Tensor mask = in[index];
    Shape rows = mask.rank ? tensor_shape(&mask) : (Shape){1, {1}};
    if (rows.dims[rows.rank - 1] == a->keys) {
        return true;
    }
    rows.dims[rows.rank - 1] = a->keys;
    View repeated = view_broadcast(&mask, rows.dims, rows.rank);
    if (!scratch_tensor(context, mask.dtype, &rows, &mask)) {
        return false;
    }
    inputs->in[index] =
        view_broadcast(&mask, (int64_t[]){a->batch, a->heads, a->queries, a->keys}, 4);
    return view_pack(context, mask.data, &repeated);
}

// A cache may have room for many more keys than are in use.
static int64_t most_keys(const AttentionInputs *inputs) {
    int64_t most = 1;
    for (int64_t batch = 0; batch < inputs->attention.batch; batch++) {
        KeySpan reach = attention_span(inputs, batch, 0, inputs->attention.queries - 1);
        most = max_int(most, reach.end - reach.begin);
    }
    return most;
}

static bool lay_out_blocks(Context *context, AttentionJob *job) {
    const Attention *a = &job->inputs.attention;
    const View *in = job->inputs.in;
    int64_t keys = most_keys(&job->inputs);
    job->packs = a->queries > MOST_UNPACKED_QUERIES && a->depth > 0;
    job->key_block = job->packs && attention_has_window(a) ? WINDOWED_KEY_BLOCK : KEY_BLOCK;
    job->key_blocks = ceil_divide(keys, job->key_block);
    job->score_stride = round_up(keys, CACHE_LINE / sizeof(float));
    job->blocks = ceil_divide(
        a->queries, max_int(SCORE_BYTES / sizeof(float) / job->score_stride, FEWEST_QUERIES));
    job->block_queries = min_int(
        round_up(ceil_divide(a->queries, job->blocks), microkernel_for(WEIGHTS_FLOAT32)->mr), a->queries);
    job->blocks = ceil_divide(a->queries, job->block_queries);
    keys = min_int(keys, job->key_block);
    job->keys = weights_of_matrix(NULL, DTYPE_FLOAT32, a->depth, keys, true);
    job->values = weights_of_matrix(NULL, DTYPE_FLOAT32, keys, a->value_depth, false);
    job->keys.column_stride = in[ATTENTION_KEY].axes[2].stride / (int64_t)sizeof(float);
    job->values.depth_stride = in[ATTENTION_VALUE].axes[2].stride / (int64_t)sizeof(float);
    job->worker_size = place_buffers(&(QueryBlock){job}, NULL);
    job->buffers = scratch_buffer(context, context->thread_count, job->worker_size);
    return job->buffers;
}

bool attention_by_blocks(Context *context, const AttentionInputs *inputs, const Tensor *in,
                         float *out) {
    AttentionJob job = {context, *inputs, out};
    const Attention *a = &job.inputs.attention;
    if (!lay_out_blocks(context, &job)) {
        return false;
    }
    double cost = (double)(max_int(job.block_queries, 4) * job.score_stride) *
                  (1 + (double)(a->depth + a->value_depth) / 16);
    return spread_mask(context, in, ATTENTION_MASK, &job.inputs) &&
           spread_mask(context, in, ATTENTION_KEEP, &job.inputs) &&
           parallel_for(context, a->batch * a->heads * job.blocks, cost, attend_items, &job) &&
           context_poll(context);
}
