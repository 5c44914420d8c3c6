// Counts the n-grams of a vocabulary in sequences of integers.
#include "vm/op/arguments.h"

enum { DATA, GRAMS, PLACES };
enum { SEARCH_COST = 60, POLL_INTERVAL = 4096 };

static bool count_ngrams_shape(OpCall *call) {
    if (!op_expect_rank(call, DATA, 1, MAX_RANK) || !op_expect_rank(call, GRAMS, 2, 2) ||
        !expect_shape(call, PLACES, &(Shape){1, {call->in[GRAMS].dims[0]}})) {
        return false;
    }
    Shape shape = tensor_shape(&call->in[DATA]);
    shape.dims[shape.rank - 1] = attr_int(call, "width");
    return (call->in[GRAMS].dims[1] != 0 || op_fail(call, "expected n-grams that are not empty")) &&
           op_yield(call, DTYPE_FLOAT32, &shape);
}

typedef struct Counting {
    const OpCall *call;
    const int64_t *grams;
    int64_t gram_count;
    int64_t gram_length;
    int64_t length; // of a sequence
    int64_t width;
    int64_t longest_step;
} Counting;

static int compare_gram(const Counting *job, int64_t index, const int64_t *items, int64_t step) {
    const int64_t *gram = job->grams + index * job->gram_length;
    for (int64_t i = 0; i < job->gram_length; i++) {
        if (gram[i] != items[i * step]) {
            return gram[i] < items[i * step] ? -1 : 1;
        }
    }
    return 0;
}

static void count_gram(const Counting *job, const int64_t *items, int64_t step, float *counts) {
    const int64_t *places = job->call->in[PLACES].data;
    int64_t low = 0;
    for (int64_t high = job->gram_count; low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (compare_gram(job, middle, items, step) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    if (low < job->gram_count && compare_gram(job, low, items, step) == 0 &&
        (uint64_t)places[low] < (uint64_t)job->width) {
        counts[places[low]]++;
    }
}

static void count_rows(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Counting *job = data;
    for (int64_t row = begin; row < end; row++) {
        const int64_t *items = (const int64_t *)job->call->in[DATA].data + row * job->length;
        float *counts = (float *)job->call->out[0].data + row * job->width;
        memset(counts, 0, (size_t)job->width * sizeof *counts);
        for (int64_t step = 1; step <= job->longest_step; step++) {
            for (int64_t i = 0; i + (job->gram_length - 1) * step < job->length; i++) {
                if (i % POLL_INTERVAL == 0 && context_must_stop(job->call->context)) {
                    return;
                }
                count_gram(job, items + i, step, counts);
            }
        }
    }
}

static bool count_ngrams(OpCall *call) {
    const Tensor *data = &call->in[DATA];
    const Tensor *grams = &call->in[GRAMS];
    Counting job = {call,
                    grams->data,
                    grams->dims[0],
                    grams->dims[1],
                    data->dims[data->rank - 1],
                    attr_int(call, "width"),
                    1};
    if (job.gram_length > 1) {
        job.longest_step =
            min_int(attr_int(call, "skips") + 1, (job.length - 1) / (job.gram_length - 1));
    }
    double cost = (double)job.width + (double)job.length * (double)job.longest_step * SEARCH_COST;
    return parallel_for(call->context, call->out[0].count / job.width, cost, count_rows, &job) &&
           context_poll(call->context);
}

const Op ngrams_ops[] = {
    {"count_ngrams",
     "How often each n-gram, a row of grams in sorted order, occurs along the last axis, with up "
     "to so many items skipped between its own. Counts go to their places, if those are below the "
     "width.",
     OPERANDS({"data", 1 << DTYPE_INT64}, {"grams", 1 << DTYPE_INT64},
              {"places", 1 << DTYPE_INT64}),
     ATTRS(INT_ATTR("width", ATTR_POSITIVE, 1), INT_ATTR("skips", ATTR_NON_NEGATIVE, 0)),
     count_ngrams_shape, count_ngrams, .traits = OP_IS_INTERNAL},
    {0},
};
