// Attention whose scores exist only for a block of queries at a time.
#include "kernels/attention/rows.h"
#include "kernels/gemm/weights.h"
#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

enum { SCORE_BYTES = 96 << 10, FEWEST_QUERIES = 12 };

// Keys are packed, skipped and summed in blocks, whose sums are added in float64. Shorter ones
// follow the edge of a window more closely.
enum { KEY_BLOCK = 256, WINDOWED_KEY_BLOCK = 128 };

typedef struct AttentionJob {
    TunedAttention call;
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
    char *out;
    int64_t out_stride;
    GemmBlock *product; // what all calls of the microkernel share is set once
    char *scores;
    char *packed_keys;
    char *packed_values;
    double *totals;
    double *scratch; // for the definition
    double *shares;  // what each row of the result is to be multiplied by
} QueryBlock;

static Rows rows_of(const QueryBlock *block, int operand, int64_t first, int64_t count) {
    int64_t head = operand == ATTENTION_QUERY ? block->first.head : block->key_head;
    return head_rows(&block->job->call.inputs.in[operand], block->first.batch, head, first, count);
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
    int64_t head = block->first.batch * job->call.inputs.attention.key_heads + block->key_head;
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

// These products fit the cache, and are often so small that the GEMM driver's blocking would show.
static void multiply_packed(GemmBlock *product, const Rows *left, const Weights *weights,
                            const char *packed, char *out, int64_t size) {
    const Microkernel *microkernel = weights->microkernel;
    int64_t offsets[K_BLOCK];
    product->rows = left->count;
    product->a_stride = left->stride;
    product->b_offsets = offsets;
    for (int64_t column = 0; column < weights->columns; column += microkernel->nr) {
        int64_t pitch = panel_columns(weights, column) * size;
        product->columns = min_int(microkernel->nr, weights->columns - column);
        product->c = out + column * size;
        for (int64_t k = 0; k < weights->depth; k += K_BLOCK) {
            product->steps = min_int(K_BLOCK, weights->depth - k);
            product->a = (const char *)left->data + k * size;
            product->b = packed + column * weights->depth * size + k * pitch;
            product->accumulates = k > 0;
            for (int64_t i = 0; !microkernel->gemm && i < product->steps; i++) {
                offsets[i] = i * pitch;
            }
            (microkernel->gemm ? microkernel->gemm : microkernel->strided)(product);
        }
    }
    product->b_offsets = NULL;
}

// Multiplies rows by a block of keys, transposed, or by a block of values.
static void multiply(const QueryBlock *block, const Rows *left, int operand, int64_t key, char *out,
                     int64_t out_stride) {
    Weights weights;
    const char *packed = find_packed(block, operand, key, &weights);
    block->product->c_stride = out_stride;
    multiply_packed(block->product, left, &weights, packed, out, block->job->call.element_size);
}

static char *score_at(const QueryBlock *block, int64_t index, int64_t key) {
    const AttentionJob *job = block->job;
    return block->scores +
           (index * job->score_stride + key - block->keys.begin) * job->call.element_size;
}

static char *out_row(const QueryBlock *block, int64_t index) {
    return block->out + index * block->out_stride * block->job->call.element_size;
}

static AttentionRow row_in(const QueryBlock *block, int64_t index) {
    return (AttentionRow){block->first.batch, block->first.head, block->first.query + index};
}

// Turns a row of scores into weights, and gives what their weighted sum is to be multiplied by.
static double find_weights(const QueryBlock *block, int64_t index) {
    const AttentionInputs *inputs = &block->job->call.inputs;
    const Attention *a = &inputs->attention;
    AttentionRow row = row_in(block, index);
    KeySpan span = attention_has_window(a) ? attention_span(inputs, row.batch, row.query, row.query)
                                           : block->reach;
    const TunedAttention *call = &block->job->call;
    bool has_keys = span.begin < span.end;
    double total =
        has_keys ? exponentiate_scores(call, row, span, score_at(block, index, span.begin)).total
                 : 0;
    KeySpan keys = block->keys;
    if (!has_keys || is_masked_out(call, row, total)) {
        span = (KeySpan){keys.begin, keys.begin};
        total = 1;
    }
    if (span.end - span.begin < keys.end - keys.begin) {
        int64_t size = block->job->call.element_size;
        memset(score_at(block, index, keys.begin), 0, (size_t)((span.begin - keys.begin) * size));
        memset(score_at(block, index, span.end), 0, (size_t)((keys.end - span.end) * size));
    }
    return 1 / total;
}

// The same for all rows, which see the same few keys.
static void find_short_weights(const QueryBlock *block) {
    const AttentionJob *job = block->job;
    KeySpan keys = block->keys;
    for (int64_t first = 0; first < block->count; first += MOST_SIDE_BY_SIDE) {
        int64_t count = min_int(MOST_SIDE_BY_SIDE, block->count - first);
        float totals[MOST_SIDE_BY_SIDE];
        exponentiate_short_rows(&job->call, row_in(block, first), count, keys,
                                (float *)score_at(block, first, keys.begin), job->score_stride,
                                totals);
        for (int64_t i = 0; i < count; i++) {
            if (!(totals[i] > 0) &&
                is_masked_out(&job->call, row_in(block, first + i), totals[i])) {
                memset(score_at(block, first + i, keys.begin), 0,
                       (size_t)(keys.end - keys.begin) * sizeof(float));
                totals[i] = 1;
            }
            block->shares[first + i] = 1 / totals[i];
        }
    }
}

static void weigh_values(const QueryBlock *block) {
    int64_t width = block->job->call.inputs.attention.value_depth;
    KeySpan keys = block->keys;
    bool is_one_block = keys.begin < keys.end && keys.end - keys.begin <= block->job->key_block;
    if (!is_one_block) {
        memset(block->totals, 0, (size_t)(block->count * width) * sizeof *block->totals);
    }
    for (int64_t key = keys.begin; key < keys.end; key += block->job->key_block) {
        Rows weights = {score_at(block, 0, key), block->job->score_stride, block->count};
        multiply(block, &weights, ATTENTION_VALUE, key, block->out, block->out_stride);
        if (!is_one_block) {
            block->job->call.kernels->accumulate(
                block->totals, &(Rows){block->out, block->out_stride, block->count, width}, 1);
        }
    }
    for (int64_t i = 0; !is_one_block && i < block->count; i++) {
        dtype_convert(out_row(block, i), block->job->call.inputs.dtype, block->totals + i * width,
                      DTYPE_FLOAT64, (size_t)width);
    }
}

static void attend(const QueryBlock *block) {
    const AttentionJob *job = block->job;
    Rows queries = rows_of(block, ATTENTION_QUERY, block->first.query, block->count);
    for (int64_t key = block->keys.begin; key < block->keys.end; key += job->key_block) {
        multiply(block, &queries, ATTENTION_KEY, key, score_at(block, 0, key), job->score_stride);
    }
    int64_t keys = block->keys.end - block->keys.begin;
    if (job->call.inputs.dtype == DTYPE_FLOAT32 && keys > 0 && keys <= LONGEST_SHORT_ROW &&
        !attention_has_window(&job->call.inputs.attention)) {
        find_short_weights(block);
    } else {
        for (int64_t i = 0; i < block->count; i++) {
            block->shares[i] = find_weights(block, i);
        }
    }
    weigh_values(block);
    int64_t width = job->call.inputs.attention.value_depth;
    if (job->call.kernels->scale_rows(block->out, block->out_stride, block->count, width,
                                      block->shares)) {
        return;
    }
    for (int64_t i = 0; i < block->count; i++) {
        if (!job->call.kernels->scale_rows(out_row(block, i), 0, 1, width, &(double){1})) {
            mend_row(&job->call, row_in(block, i), block->scratch);
        }
    }
}

// Gives the buffers' total size. Without `memory`, that is all it does.
static size_t place_buffers(QueryBlock *block, char *memory) {
    const AttentionJob *job = block->job;
    const Attention *a = &job->call.inputs.attention;
    size_t rows = (size_t)job->block_queries;
    size_t packed_blocks = (size_t)job->key_blocks;
    size_t sizes[] = {
        rows * (size_t)(job->score_stride * job->call.element_size),
        packed_blocks * (size_t)packed_matrix_size(&job->keys),
        packed_blocks * (size_t)packed_matrix_size(&job->values),
        rows * (size_t)a->value_depth * sizeof(double),
        (size_t)attention_scratch_count(a) * sizeof(double),
        rows * sizeof(double),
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
    const Attention *a = &job->call.inputs.attention;
    AttentionRow first = {item / job->blocks / a->heads, item / job->blocks % a->heads,
                          item % job->blocks * job->block_queries};
    block->first = first;
    block->count = min_int(job->block_queries, a->queries - first.query);
    block->key_head = first.head / (a->heads / a->key_heads);
    block->out = result_row(&job->call, first);
    KeySpan reach = block->reach =
        attention_span(&job->call.inputs, first.batch, 0, a->queries - 1);
    KeySpan seen =
        attention_span(&job->call.inputs, first.batch, first.query, first.query + block->count - 1);
    block->keys = (KeySpan){
        seen.begin - (seen.begin - reach.begin) % job->key_block,
        min_int(reach.begin + round_up(seen.end - reach.begin, job->key_block), reach.end)};
}

static void attend_items(void *data, int64_t begin, int64_t end, int worker) {
    const AttentionJob *job = data;
    const Attention *a = &job->call.inputs.attention;
    GemmBlock product = {.a_step_stride = 1, .taps = &ONE_TAP, .tap_count = 1};
    QueryBlock block = {job, .packed_head = -1, .out_stride = a->heads * a->value_depth, &product};
    place_buffers(&block, job->buffers + (size_t)worker * job->worker_size);
    for (int64_t item = begin; item < end; item++) {
        move_to_item(&block, item);
        pack_keys(&block);
        attend(&block);
    }
}

static bool lay_out_blocks(Context *context, AttentionJob *job) {
    const Attention *a = &job->call.inputs.attention;
    const View *in = job->call.inputs.in;
    int64_t keys = job->call.most_keys;
    DType dtype = job->call.inputs.dtype;
    const Microkernel *microkernel = microkernel_for(weight_format_of(dtype));
    job->key_block = attention_has_window(a) ? WINDOWED_KEY_BLOCK : KEY_BLOCK;
    job->key_blocks = ceil_divide(keys, job->key_block);
    job->score_stride = round_up(keys, CACHE_LINE / job->call.element_size);
    job->blocks =
        ceil_divide(a->queries, max_int(SCORE_BYTES / job->call.element_size / job->score_stride,
                                        FEWEST_QUERIES));
    job->block_queries =
        min_int(round_up(ceil_divide(a->queries, job->blocks), microkernel->mr), a->queries);
    job->blocks = ceil_divide(a->queries, job->block_queries);
    keys = min_int(keys, job->key_block);
    DType stored = job->call.inputs.cache_dtype;
    job->keys = weights_of_matrix(NULL, stored, a->depth, keys, true);
    job->values = weights_of_matrix(NULL, stored, keys, a->value_depth, false);
    weights_set_format(&job->keys, microkernel->format);
    weights_set_format(&job->values, microkernel->format);
    job->keys.column_stride = in[ATTENTION_KEY].axes[2].stride / in[ATTENTION_KEY].element_size;
    job->values.depth_stride =
        in[ATTENTION_VALUE].axes[2].stride / in[ATTENTION_VALUE].element_size;
    job->worker_size = place_buffers(&(QueryBlock){job}, NULL);
    job->buffers = scratch_buffer(context, context->thread_count, job->worker_size);
    return job->buffers;
}

bool attend_by_blocks(Context *context, const TunedAttention *call) {
    AttentionJob job = {*call};
    const Attention *a = &call->inputs.attention;
    if (!lay_out_blocks(context, &job)) {
        return false;
    }
    double cost = (double)(max_int(job.block_queries, 4) * job.score_stride) *
                  (1 + (double)(a->depth + a->value_depth) / 16);
    return parallel_for(context, a->batch * a->heads * job.blocks, cost, attend_items, &job);
}
