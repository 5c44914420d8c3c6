// A depthwise convolution with the convolutions before and after it, computed a row at a time, so
// that the wide images between them never leave the cache.
#include "ops/lower/image/image.h"

// Narrower rows make poor products, and larger weights would be read again for every row.
enum { NARROWEST_ROW = 20, MOST_WEIGHTS = 48 << 10 };

typedef enum Role { EXPAND, DEPTHWISE, PROJECT, ROLE_COUNT } Role;

// Only the batch may be unknown, so no rule has to run again. The node's own state is the last
// stage.
struct Separable {
    const Tuned *stages[ROLE_COUNT]; // the first and the last may be NULL
    Conv convs[ROLE_COUNT];
};

typedef struct SeparableJob {
    const OpCall *call;
    const Separable *separable;
    PackedProduct expand;
    Patches patches;
    SlidingJob depthwise;
    PackedProduct project;
    WorkerBlocks
        rows; // a ring of expanded rows, named for the row that it ends at, and one filtered row
    int64_t ring_size;
} SeparableJob;

static const Conv *last_conv(const Separable *separable) {
    return &separable->convs[separable->stages[PROJECT] ? PROJECT : DEPTHWISE];
}

static int64_t row_size(const Conv *conv) { return conv->window.axes[1].out * conv->out_channels; }

// Brings into the ring the rows that output row `index` needs and that are not there already.
static void expand_rows(const SeparableJob *job, int64_t index, int worker) {
    WorkerBlock *ring = worker_block(&job->rows, worker);
    const WindowAxis *height = &job->depthwise.height;
    int64_t image = index / height->out;
    int64_t top = index % height->out * height->stride - height->pad_before;
    int64_t first = image * height->in + max_int(top, 0);
    int64_t end = image * height->in + min_int(top + height->kernel, height->in);
    PackedProduct product = job->expand;
    product.rows = job->depthwise.first_row.in_width;
    for (int64_t row = ring->name > first && ring->name < end ? ring->name : first; row < end;
         row++) {
        product.a = job->expand.a + image * job->patches.strides[0] +
                    row % height->in * job->patches.strides[2];
        product.out = ring->elements + row % height->kernel * product.rows * product.columns;
        multiply_packed_here(&product);
    }
    ring->name = end;
}

static void convolve_rows(void *data, int64_t begin, int64_t end, int worker) {
    const SeparableJob *job = data;
    const Separable *separable = job->separable;
    WorkerBlock *rows = worker_block(&job->rows, worker);
    int64_t out_row = row_size(last_conv(separable));
    for (int64_t index = begin; index < end; index++) {
        SlidingRow row =
            sliding_row(&job->depthwise, index, separable->stages[EXPAND] ? rows->elements : NULL);
        if (separable->stages[EXPAND]) {
            expand_rows(job, index, worker);
        }
        if (separable->stages[PROJECT]) {
            row.out = rows->elements + job->ring_size;
        }
        sliding_kernels()->slide_row(&row);
        if (separable->stages[PROJECT]) {
            PackedProduct product = job->project;
            product.a = row.out;
            product.out += index * out_row;
            product.finish = finish_from(&product.finish, index * out_row, 0);
            multiply_packed_here(&product);
        }
        if (job->depthwise.epilogue) {
            element_run_range((void *)job->depthwise.epilogue, index * out_row,
                              (index + 1) * out_row, worker);
        }
    }
}

static Finish finish_of(const OpCall *call, const Tuned *stage) {
    return stage == call->state ? tuned_finish(call)
                                : (Finish){stage->bias, NULL, stage->low, stage->high};
}

static double row_cost(const Separable *separable, Role role) {
    const Tuned *stage = separable->stages[role];
    return stage
               ? (double)row_size(&separable->convs[role]) * (double)(stage->packing.depth + 4) / 16
               : 0;
}

static bool separable_kernel(OpCall *call) {
    const Separable *separable = ((const Tuned *)call->state)->separable;
    const Tuned *const *stages = separable->stages;
    const Conv *depthwise = &separable->convs[DEPTHWISE];
    SeparableJob job = {call, separable};
    job.depthwise = depthwise_job(call, depthwise, stages[DEPTHWISE]->packed->data,
                                  finish_of(call, stages[DEPTHWISE]));
    if (stages[PROJECT]) {
        job.depthwise.first_row.out = NULL;
    }

    if (stages[EXPAND]) {
        Conv conv = separable->convs[EXPAND];
        conv.batch = call->in[0].dims[0];
        if (!describe_direct(call, &conv, &stages[EXPAND]->packing, &job.patches, &job.expand)) {
            return false;
        }
        job.expand.weights = stages[EXPAND]->packed->data;
        job.expand.finish = finish_of(call, stages[EXPAND]);
        job.ring_size =
            round_up(job.depthwise.height.kernel * row_size(&conv), CACHE_LINE / sizeof(float));
    }
    if (stages[PROJECT]) {
        const Packing *packing = &stages[PROJECT]->packing;
        job.project = (PackedProduct){1,
                                      depthwise->window.axes[1].out,
                                      packing->depth,
                                      packing->columns,
                                      .a_stride = packing->depth,
                                      .weights = stages[PROJECT]->packed->data,
                                      .out = call->out[0].data,
                                      .out_stride = packing->columns,
                                      .finish = tuned_finish(call)};
    }
    double cost =
        row_cost(separable, EXPAND) + row_cost(separable, DEPTHWISE) + row_cost(separable, PROJECT);
    return reserve_worker_blocks(call->context, job.ring_size + row_size(depthwise), &job.rows) &&
           parallel_for(call->context, call->in[0].dims[0] * job.depthwise.height.out, cost,
                        convolve_rows, &job);
}

static bool separable_shape(OpCall *call) {
    const Conv *last = last_conv(((const Tuned *)call->state)->separable);
    const WindowAxis *axes = last->window.axes;
    return op_yield(
        call, DTYPE_FLOAT32,
        &(Shape){4, {call->in[0].dims[0], axes[0].out, axes[1].out, last->out_channels}});
}

static bool finish_separable(Graph *graph, Node *node) {
    return pack_conv(graph, node, last_conv(((const Tuned *)node->state)->separable),
                     (WinogradMethod){0});
}

// The part that a tuned convolution could play, or ROLE_COUNT. One that could project can expand
// too.
static Role find_role(Graph *graph, const Node *node, Conv *out_conv) {
    OpCall call = node_call(graph, node);
    if (graph->failed || !is_tuned_conv(node) || node->in[0]->tensor.rank != 4 ||
        !node->in[1]->constant || call.in[1].count > MOST_WEIGHTS ||
        dims_product(call.in[0].dims + 1, 3) <= 0 || !tuned_conv_geometry(&call, out_conv)) {
        return ROLE_COUNT;
    }
    const WindowAxis *axes = out_conv->window.axes;
    if (is_sliding(out_conv)) {
        bool suits = axes[0].dilation == 1 && axes[1].in >= NARROWEST_ROW &&
                     all_finite(call.in[1].data, call.in[1].count);
        return suits ? DEPTHWISE : ROLE_COUNT;
    }
    if (out_conv->groups > 1 || choose_winograd(out_conv).patch) {
        return ROLE_COUNT;
    }
    bool is_pointwise = true;
    for (int i = 0; i < 2; i++) {
        is_pointwise &= axes[i].kernel == 1 && axes[i].stride == 1 && axes[i].in == axes[i].out;
    }
    return is_pointwise ? PROJECT : EXPAND;
}

static Separable *start_separable(Graph *graph, const Node *head, Role next) {
    Conv conv;
    Role role = find_role(graph, head, &conv);
    role = role == PROJECT ? EXPAND : role;
    Separable *separable = role + 1 == next ? graph_keep(graph, 1, sizeof *separable) : NULL;
    if (separable) {
        separable->stages[role] = head->state;
        separable->convs[role] = conv;
    }
    return separable;
}

bool absorb_into_conv(Graph *graph, Node *head, const Node *consumer) {
    static const Tuning TUNING = {absorb_into_conv, finish_separable, true};
    Tuned *tuned = head->state;
    Conv conv;
    Role role = consumer->in[0] == head->out[0] && !tuned->has_residual
                    ? find_role(graph, consumer, &conv)
                    : ROLE_COUNT;
    if (role != DEPTHWISE && role != PROJECT) {
        return tuned_absorb_scale(graph, head, consumer);
    }
    Separable *separable = tuned->separable ? tuned->separable : start_separable(graph, head, role);
    if (!separable || separable->stages[role]) {
        return false;
    }
    // The head becomes the consumer, on the head's data.
    if (!pack_conv(graph, head, &separable->convs[role - 1], (WinogradMethod){0}) ||
        !graph_add_operand(graph, head, consumer->in[1])) {
        graph->failed = true;
        return false;
    }
    tuned = consumer->state;
    tuned->separable = separable;
    tuned->op.shape = separable_shape;
    tuned->op.kernel = separable_kernel;
    separable->stages[role] = tuned;
    separable->convs[role] = conv;
    head->op = consumer->op;
    head->attrs = consumer->attrs;
    head->state = tuned;
    head->tuning = &TUNING;
    return true;
}
