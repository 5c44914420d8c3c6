// Tuned float32 attention. Scores exist only for a block of queries at a time, and heads are read
// and written in place of the transposes that surround attention.
#include "ops/nn/attention.h"

#include <math.h>

#include "kernels/attention/scores.h"
#include "kernels/copy/strided.h"
#include "ops/lower/channels_last.h"
#include "ops/lower/lowerings.h"
#include "ops/lower/matrix/packed_product.h"
#include "ops/lower/tuned.h"

enum { SCORE_BYTES = 96 << 10, FEWEST_QUERIES = 12, MOST_UNPACKED_QUERIES = 2 };

static const int64_t HEADS_SWAPPED[] = {0, 2, 1, 3};

// The result is always (batch, length, heads, depth), and so are the operands that are marked.
typedef struct TunedAttention {
    Op op;

    bool is_swapped[ATTENTION_OPERANDS];
} TunedAttention;

typedef struct AttentionJob {
    Attention attention;
    View in[ATTENTION_OPERANDS]; // as (batch, heads, length, depth), with the batch broadcast
    bool has_mask;
    bool has_keep;
    float *out;
    int64_t block_queries;
    int64_t blocks; // for each head
    Packing keys;   // without their data
    Packing values;
    size_t worker_size;
    char *buffers; // for each worker: scores, packed keys, packed values and rows' shares
} AttentionJob;

static Tensor swapped(const Tensor *tensor, int64_t *dims) {
    for (int i = 0; i < 4; i++) {
        dims[i] = tensor->dims[HEADS_SWAPPED[i]];
    }
    return tensor_view(tensor->dtype, 4, dims, tensor->data);
}

static bool geometry_of(const OpCall *call, Attention *out_attention) {
    const TunedAttention *tuned = call->state;
    int64_t dims[ATTENTION_OPERANDS][4];
    Tensor in[ATTENTION_OPERANDS];
    for (int i = 0; i < call->in_count; i++) {
        in[i] = tuned->is_swapped[i] ? swapped(&call->in[i], dims[i]) : call->in[i];
    }
    OpCall original = *call;
    original.in = in;
    return attention_geometry(&original, out_attention);
}

static bool tuned_attention_shape(OpCall *call) {
    Attention a;
    return geometry_of(call, &a) &&
           op_yield(call, DTYPE_FLOAT32, &(Shape){4, {a.batch, a.queries, a.heads, a.value_depth}});
}

static double tuned_attention_flops(const OpCall *call) {
    Attention attention;
    return geometry_of(call, &attention) ? attention_flops(&attention) : 0;
}

static const void *row_at(const View *view, int64_t batch, int64_t head, int64_t row) {
    return view->data + batch * view->axes[0].stride + head * view->axes[1].stride +
           row * view->axes[2].stride;
}

static Rows rows_of(const View *view, int64_t batch, int64_t head, int64_t first) {
    return (Rows){row_at(view, batch, head, first), view->axes[2].stride / view->element_size,
                  view->axes[2].size - first, view->axes[3].size};
}

static PackedProduct product_of(const Packing *packing, int64_t rows) {
    return (PackedProduct){1, rows, packing->depth, packing->columns, .finish = NO_FINISH};
}

static void multiply(const Rows *left, const Packing *packing, const void *packed, float *out,
                     int64_t out_stride) {
    PackedProduct product = product_of(packing, left->count);
    product.a = left->data;
    product.a_stride = left->stride;
    product.weights = packed;
    product.out = out;
    product.out_stride = out_stride;
    multiply_packed_here(&product);
}

// Turns a row of scores into weights, and gives what their weighted sum is to be multiplied by.
static float find_weights(const AttentionJob *job, float *scores, const float *mask,
                          const uint8_t *keep) {
    int64_t keys = job->attention.keys;
    float scale = (float)job->attention.scale;
    if (keep) {
        attention_kernels()->select_scores(scores, keys, scale, keep, (float)job->attention.fill);
    }
    float total = attention_kernels()->exponentiate(scores, keys, keep ? 1 : scale, mask);
    if (job->attention.zeroes_nan && isnan(total)) {
        memset(scores, 0, (size_t)keys * sizeof *scores);
        return 1;
    }
    return 1 / total;
}

static void pack_head(Packing packing, const Rows *rows, void *packed) {
    packing.data = rows->data;
    pack_here(&packing, packed);
}

// An item is a block of one head's queries. `*packed_head` says whose keys the worker has packed.
static void attend(const AttentionJob *job, int64_t item, int worker, int64_t *packed_head) {
    const Attention *a = &job->attention;
    int64_t first = item % job->blocks * job->block_queries;
    int64_t head = item / job->blocks % a->heads;
    int64_t batch = item / job->blocks / a->heads;
    int64_t key_head = head / (a->heads / a->key_heads);
    Rows queries = rows_of(&job->in[ATTENTION_QUERY], batch, head, first);
    Rows keys = rows_of(&job->in[ATTENTION_KEY], batch, key_head, 0);
    Rows values = rows_of(&job->in[ATTENTION_VALUE], batch, key_head, 0);
    Rows mask = job->has_mask ? rows_of(&job->in[ATTENTION_MASK], batch, head, first) : (Rows){0};
    queries.count = min_int(queries.count, job->block_queries);

    int64_t stride = round_up(a->keys, CACHE_LINE / sizeof(float));
    float *scores = (float *)(job->buffers + (size_t)worker * job->worker_size);
    char *packed_keys = (char *)(scores + job->block_queries * stride);
    char *packed_values = packed_keys + packed_matrix_size(&job->keys);
    float *shares = (float *)(packed_values + packed_matrix_size(&job->values));
    int64_t out_stride = a->heads * a->value_depth;
    float *out = job->out + (batch * a->queries + first) * out_stride + head * a->value_depth;
    bool packs = a->queries > MOST_UNPACKED_QUERIES && a->depth > 0;
    if (packs && *packed_head != batch * a->key_heads + key_head) {
        *packed_head = batch * a->key_heads + key_head;
        pack_head(job->keys, &keys, packed_keys);
        pack_head(job->values, &values, packed_values);
    }
    if (packs) {
        multiply(&queries, &job->keys, packed_keys, scores, stride);
    }
    for (int64_t i = 0; i < queries.count; i++) {
        if (!packs) {
            attention_kernels()->dot_rows(scores + i * stride, queries.data + i * queries.stride,
                                          &keys);
        }
        shares[i] = find_weights(
            job, scores + i * stride, mask.data ? mask.data + i * mask.stride : NULL,
            job->has_keep ? row_at(&job->in[ATTENTION_KEEP], batch, head, first + i) : NULL);
        if (!packs) {
            attention_kernels()->weigh_rows(out + i * out_stride, scores + i * stride, &values);
        }
    }
    if (packs) {
        multiply(&(Rows){scores, stride, queries.count}, &job->values, packed_values, out,
                 out_stride);
    }
    for (int64_t i = 0; i < queries.count; i++) {
        attention_kernels()->scale_row(out + i * out_stride, a->value_depth, shares[i]);
    }
}

static void attend_items(void *data, int64_t begin, int64_t end, int worker) {
    const AttentionJob *job = data;
    int64_t packed_head = -1;
    for (int64_t item = begin; item < end; item++) {
        attend(job, item, worker, &packed_head);
    }
}

// Each row of the mask must be contiguous, so one that repeats along the keys is written out.
static bool view_mask(const OpCall *call, int index, AttentionJob *job) {
    const Attention *a = &job->attention;
    Tensor mask = call->in[index];
    Shape rows = mask.rank ? tensor_shape(&mask) : (Shape){1, {1}};
    if (rows.dims[rows.rank - 1] != a->keys) {
        rows.dims[rows.rank - 1] = a->keys;
        View repeated = view_broadcast(&mask, rows.dims, rows.rank);
        if (!op_temporary(call, mask.dtype, &rows, &mask) ||
            !view_pack(call->context, mask.data, &repeated)) {
            return false;
        }
    }
    job->in[index] = view_broadcast(&mask, (int64_t[]){a->batch, a->heads, a->queries, a->keys}, 4);
    return true;
}

static bool lay_out_blocks(const OpCall *call, AttentionJob *job) {
    const Attention *a = &job->attention;
    int64_t stride = round_up(a->keys, CACHE_LINE / sizeof(float));
    job->blocks =
        ceil_divide(a->queries, max_int(SCORE_BYTES / sizeof(float) / stride, FEWEST_QUERIES));
    job->block_queries = min_int(
        round_up(ceil_divide(a->queries, job->blocks), gemm_kernels()->tile_rows), a->queries);
    job->blocks = ceil_divide(a->queries, job->block_queries);
    job->keys = (Packing){
        .count = 1, a->depth, a->keys, .depth_stride = 1, .taps = 1, gemm_kernels()->panel_width};
    job->keys.column_stride = rows_of(&job->in[ATTENTION_KEY], 0, 0, 0).stride;
    job->values = (Packing){.count = 1,
                            a->keys,
                            a->value_depth,
                            .column_stride = 1,
                            .taps = 1,
                            gemm_kernels()->panel_width};
    job->values.depth_stride = rows_of(&job->in[ATTENTION_VALUE], 0, 0, 0).stride;
    job->worker_size =
        (size_t)round_up(job->block_queries * (stride + 1) * (int64_t)sizeof(float), CACHE_LINE) +
        packed_matrix_size(&job->keys) + packed_matrix_size(&job->values);
    job->buffers = op_scratch(call, call->context->thread_count, job->worker_size);
    return job->buffers;
}

static bool attention_kernel(OpCall *call) {
    const TunedAttention *tuned = call->state;
    AttentionJob job = {.has_mask = call->in_count > ATTENTION_MASK,
                        .has_keep = call->in_count > ATTENTION_KEEP,
                        .out = call->out[0].data};
    const Attention *a = &job.attention;
    if (!geometry_of(call, &job.attention)) {
        return false;
    }
    if (a->keys == 0) {
        memset(job.out, 0, tensor_bytes(&call->out[0]));
        return true;
    }
    for (int i = ATTENTION_QUERY; i <= ATTENTION_VALUE; i++) {
        int64_t heads = i == ATTENTION_QUERY ? a->heads : a->key_heads;
        int64_t length = i == ATTENTION_QUERY ? a->queries : a->keys;
        int64_t dims[] = {a->batch, tuned->is_swapped[i] ? length : heads,
                          tuned->is_swapped[i] ? heads : length, call->in[i].dims[3]};
        job.in[i] = view_broadcast(&call->in[i], dims, 4);
        job.in[i] =
            tuned->is_swapped[i] ? view_permuted(&job.in[i], (int[]){0, 2, 1, 3}) : job.in[i];
    }
    if (!lay_out_blocks(call, &job)) {
        return false;
    }
    double cost = (double)(max_int(job.block_queries, 4) * a->keys) *
                  (1 + (double)(a->depth + a->value_depth) / 16);
    return (!job.has_mask || view_mask(call, ATTENTION_MASK, &job)) &&
           (!job.has_keep || view_mask(call, ATTENTION_KEEP, &job)) &&
           parallel_for(call->context, a->batch * a->heads * job.blocks, cost, attend_items, &job);
}

void lower_attention(Graph *graph, const Node *node, Wire **results) {
    TunedAttention *tuned =
        node->in[0]->tensor.dtype == DTYPE_FLOAT32 ? graph_keep(graph, 1, sizeof *tuned) : NULL;
    if (!tuned) {
        return;
    }
    *tuned = (TunedAttention){*node->op};
    tuned->op.shape = tuned_attention_shape;
    tuned->op.kernel = attention_kernel;
    tuned->op.flops = tuned_attention_flops;
    Wire *in[ATTENTION_OPERANDS];
    for (int i = 0; i < node->in_count; i++) {
        tuned->is_swapped[i] = i < ATTENTION_MASK && is_transposed_by(node->in[i], HEADS_SWAPPED);
        in[i] = tuned->is_swapped[i] ? node->in[i]->producer->in[0] : node->in[i];
    }
    Wire *result = graph_add(graph, &tuned->op, node->attrs, tuned, in, node->in_count);
    results[0] =
        graph_call(graph, "transpose", &result, 1, NAMED({"axes", LIST_VALUE(HEADS_SWAPPED, 4)}));
}
