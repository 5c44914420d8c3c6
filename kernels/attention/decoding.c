// Attention for the one query of a decoding step, which memory bounds.
//
// The heads that share a key head are taken together, so the cache is read once. Its keys are cut
// into chunks, each with a softmax of its own, which gives every thread work. The cuts depend only
// on the number of keys, and the chunks are merged in order, in float64.
#include <math.h>

#include "kernels/attention/rows.h"
#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

enum { CHUNK_KEYS = MOST_WEIGHED_ROWS };

// A group is one query of the heads that share a key head.
typedef struct DecodingJob {
    const TunedAttention *call;
    int64_t heads;  // in a group
    int64_t chunks; // for each group, which may leave some empty
    // With several chunks, these two are for each head of each chunk. Otherwise, of each worker.
    SoftmaxSum *sums;
    char *weighted;
    char *scores;    // for each worker
    double *scratch; // likewise: a widened tile, a row's totals, or room for the definition
    int64_t scratch_count;
} DecodingJob;

static AttentionRow first_row(const DecodingJob *job, int64_t group) {
    const Attention *a = &job->call->inputs.attention;
    return (AttentionRow){group / a->key_heads / a->queries, group % a->key_heads * job->heads,
                          group / a->key_heads % a->queries};
}

typedef struct Chunk {
    AttentionRow first;
    KeySpan span;
    Rows keys;
    Rows values;
} Chunk;

static Chunk chunk_at(const DecodingJob *job, int64_t item) {
    const AttentionInputs *inputs = &job->call->inputs;
    AttentionRow first = first_row(job, item / job->chunks);
    KeySpan seen = attention_span(inputs, first.batch, first.query, first.query);
    int64_t length = max_int(seen.end - seen.begin, 1);
    int64_t size = round_up(ceil_divide(length, ceil_divide(length, CHUNK_KEYS)), TILE_ROWS);
    int64_t begin = min_int(seen.begin + item % job->chunks * size, seen.end);
    int64_t count = min_int(size, seen.end - begin);
    int64_t head = first.head / job->heads;
    return (Chunk){first,
                   {begin, begin + count},
                   head_rows(&inputs->in[ATTENTION_KEY], first.batch, head, begin, count),
                   head_rows(&inputs->in[ATTENTION_VALUE], first.batch, head, begin, count)};
}

static char *weighted_row(const DecodingJob *job, int64_t index) {
    const TunedAttention *call = job->call;
    return job->weighted + index * call->inputs.attention.value_depth * call->element_size;
}

static void weigh_chunk(const DecodingJob *job, const Chunk *chunk, const void *next_keys,
                        int64_t place, int worker) {
    const TunedAttention *call = job->call;
    const View *view = &call->inputs.in[ATTENTION_QUERY];
    AttentionRow row = chunk->first;
    Rows queries = head_rows(view, row.batch, row.head, row.query, job->heads);
    queries.stride = view->axes[1].stride / call->element_size;
    char *scores = job->scores + worker * job->heads * CHUNK_KEYS * call->element_size;
    CacheRows cache = {chunk->keys, chunk->values.data, call->inputs.cache_dtype,
                       (float *)(job->scratch + worker * job->scratch_count)};
    call->kernels->dot_rows(scores, CHUNK_KEYS, &queries, &cache);
    for (int64_t i = 0; i < job->heads; i++, row.head++) {
        job->sums[place + i] = exponentiate_scores(call, row, chunk->span,
                                                   scores + i * CHUNK_KEYS * call->element_size);
    }
    cache.rows = chunk->values;
    cache.next = next_keys;
    call->kernels->weigh_rows(weighted_row(job, place), &(Rows){scores, CHUNK_KEYS, job->heads},
                              &cache);
}

// `place` is that of the row's first chunk.
static void merge_row(const DecodingJob *job, AttentionRow row, int64_t place, int worker) {
    const TunedAttention *call = job->call;
    int64_t width = call->inputs.attention.value_depth;
    int64_t end = place + job->chunks * job->heads;
    double peak = -INFINITY;
    for (int64_t i = place; i < end; i += job->heads) {
        peak = job->sums[i].peak > peak ? job->sums[i].peak : peak;
    }
    double *totals = job->scratch + worker * job->scratch_count;
    memset(totals, 0, (size_t)width * sizeof *totals);
    double total = 0;
    bool has_keys = false;
    for (int64_t i = place; i < end && job->sums[i].peak != -INFINITY; i += job->heads) {
        double factor = job->sums[i].peak == peak ? 1 : exp(job->sums[i].peak - peak);
        total += job->sums[i].total * factor;
        call->kernels->accumulate(totals, &(Rows){weighted_row(job, i), 0, 1, width}, factor);
        has_keys = true;
    }
    char *out = result_row(call, row);
    total = !has_keys || is_masked_out(call, row, total) ? 1 : total;
    dtype_convert(out, call->inputs.dtype, totals, DTYPE_FLOAT64, (size_t)width);
    if (!call->kernels->scale_rows(out, 0, 1, width, &(double){1 / total})) {
        mend_row(call, row, totals);
    }
}

static void merge_group(const DecodingJob *job, AttentionRow row, int64_t place, int worker) {
    for (int64_t i = 0; i < job->heads; i++, row.head++) {
        merge_row(job, row, place + i, worker);
    }
}

static void weigh_chunks(void *data, int64_t begin, int64_t end, int worker) {
    const DecodingJob *job = data;
    const Attention *a = &job->call->inputs.attention;
    int64_t last = a->batch * a->queries * a->key_heads * job->chunks - 1;
    Chunk next = chunk_at(job, begin);
    for (int64_t item = begin; item < end; item++) {
        Chunk chunk = next;
        next = chunk_at(job, min_int(item + 1, last));
        int64_t place = (job->chunks > 1 ? item : worker) * job->heads;
        if (chunk.keys.count) {
            weigh_chunk(job, &chunk, next.keys.data, place, worker);
        } else {
            for (int64_t i = 0; i < job->heads; i++) {
                job->sums[place + i].peak = -INFINITY;
            }
        }
        if (job->chunks == 1) {
            merge_group(job, chunk.first, place, worker);
        }
    }
}

static void merge_groups(void *data, int64_t begin, int64_t end, int worker) {
    const DecodingJob *job = data;
    for (int64_t group = begin; group < end; group++) {
        merge_group(job, first_row(job, group), group * job->chunks * job->heads, worker);
    }
}

bool attend_by_query(Context *context, const TunedAttention *call) {
    const Attention *a = &call->inputs.attention;
    int64_t groups = a->batch * a->queries * a->key_heads;
    int64_t tile = TILE_ROWS * max_int(a->depth, a->value_depth) / 2;
    int threads = context->thread_count;
    DecodingJob job = {call, a->heads / a->key_heads, ceil_divide(call->most_keys, CHUNK_KEYS),
                       .scratch_count =
                           round_up(max_int(attention_scratch_count(a), tile), CACHE_LINE)};
    int64_t places = (job.chunks > 1 ? groups * job.chunks : threads) * job.heads;
    size_t size = (size_t)call->element_size;
    job.sums = scratch_buffer(context, places, sizeof *job.sums);
    job.weighted = job.sums ? scratch_buffer(context, places, (size_t)a->value_depth * size) : NULL;
    job.scores =
        job.weighted ? scratch_buffer(context, threads * job.heads, CHUNK_KEYS * size) : NULL;
    job.scratch =
        job.scores ? scratch_buffer(context, threads * job.scratch_count, sizeof(double)) : NULL;
    double cost = 200 + (double)min_int(call->most_keys, CHUNK_KEYS) *
                            (double)(a->depth + a->value_depth) * (double)(4 + job.heads) / 16;
    return job.scratch && parallel_for(context, groups * job.chunks, cost, weigh_chunks, &job) &&
           (job.chunks == 1 ||
            parallel_for(context, groups,
                         (double)(job.chunks * job.heads) * (40 + (double)a->value_depth / 4),
                         merge_groups, &job));
}
