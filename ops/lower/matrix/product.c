// Tuned float32 matrix products.
#include "ops/nn/product.h"

#include "kernels/attention/scores.h"
#include "kernels/conv/sliding.h"
#include "kernels/copy/strided.h"
#include "ops/lower/lowerings.h"
#include "ops/lower/matrix/packed_product.h"
#include "ops/lower/tuned.h"

// Smaller weights stay in cache, where narrowing them gains nothing.
enum { SMALLEST_NARROWED = 1 << 16 };

enum { ROW_ITEM_COLUMNS = 64 };

static int64_t matrix_count(const Shape *batch) { return dims_product(batch->dims, batch->rank); }

static Packing packing_of(const Product *product, const Tuned *tuned, const Tensor *weights) {
    return (Packing){
        .data = weights->data,
        .scale = tuned->scale,
        .count = matrix_count(&product->b_batch),
        .depth = product->depth,
        .columns = product->columns,
        .matrix_stride = product->depth * product->columns,
        .depth_stride = product->transpose_b ? 1 : product->columns,
        .column_stride = product->transpose_b ? product->depth : 1,
        .taps = 1,
        .panel_width = gemm_kernels()->panel_width,
    };
}

// With one matrix on the right, the whole batch on the left is one tall matrix.
static PackedProduct describe(const OpCall *call, const Packing *packing, const void *packed) {
    return (PackedProduct){
        .count = 1,
        .rows = call->out[0].count / packing->columns,
        .depth = packing->depth,
        .columns = packing->columns,
        .a = call->in[0].data,
        .a_stride = packing->depth,
        .weights = packed,
        .format = packing->format,
        .out = call->out[0].data,
        .out_stride = packing->columns,
        .finish = tuned_finish(call),
        .epilogue = tuned_epilogue(call),
    };
}

// Repeats an operand's matrices, in scratch, for each product that they take part in.
static bool spread(const OpCall *call, const Product *product, const Shape *own_batch,
                   Tensor *operand) {
    int64_t own = matrix_count(own_batch);
    if (own == 1 || own == matrix_count(&product->batch)) {
        return true;
    }
    Shape shape = product->batch;
    shape_extend(&shape, operand->dims + operand->rank - 2, 2);
    View from = view_broadcast(operand, shape.dims, shape.rank);
    return op_temporary(call, DTYPE_FLOAT32, &shape, operand) &&
           view_pack(call->context, operand->data, &from);
}

// An empty sum is 0, which one weight of 0 on data of 0 also gives, with all that follows it.
static bool multiply_nothing(const OpCall *call, const Product *product) {
    static const float ZERO = 0;
    Packing packing = {&ZERO,
                       NULL,
                       1,
                       1,
                       product->columns,
                       .depth_stride = 1,
                       .taps = 1,
                       .panel_width = gemm_kernels()->panel_width};
    PackedProduct packed = describe(call, &packing, pack_for_call(call->context, &packing));
    packed.a = &ZERO;
    packed.a_stride = 0;
    return packed.weights && multiply_packed(call->context, &packed);
}

typedef struct RowJob {
    const OpCall *call;
    const Product *product;
} RowJob;

static void multiply_row_unpacked(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const RowJob *job = data;
    int64_t depth = job->product->depth;
    int64_t columns = job->product->columns;
    const float *a = job->call->in[0].data;
    const float *b = job->call->in[1].data;
    int64_t first = begin * ROW_ITEM_COLUMNS;
    int64_t count = min_int(end * ROW_ITEM_COLUMNS, columns) - first;
    float *out = (float *)job->call->out[0].data + first;
    if (job->product->transpose_b) {
        attention_kernels()->dot_rows(out, a, &(Rows){b + first * depth, depth, count, depth});
    } else {
        attention_kernels()->weigh_rows(out, a, &(Rows){b + first, columns, depth, count});
    }
    Finish whole = tuned_finish(job->call);
    Finish finish = finish_from(&whole, first, first);
    sliding_kernels()->add_up(out, (const float *[]){out}, 1, count, &finish);
}

static bool multiply_operands(OpCall *call) {
    OriginalCall original;
    Product product;
    tuned_original(call, &original);
    if (!product_geometry(&original.call, &product)) {
        return false;
    }
    if (product.depth == 0) {
        return multiply_nothing(call, &product);
    }
    if (call->out[0].count == product.columns) {
        // One row does not repay packing.
        return parallel_for(call->context, ceil_divide(product.columns, ROW_ITEM_COLUMNS),
                            (double)product.depth * ROW_ITEM_COLUMNS / 4, multiply_row_unpacked,
                            &(RowJob){call, &product}) &&
               tuned_run_epilogue(call);
    }
    Tensor a = call->in[0];
    Tensor b = call->in[1];
    if (!spread(call, &product, &product.a_batch, &a) ||
        !spread(call, &product, &product.b_batch, &b)) {
        return false;
    }
    Packing packing = packing_of(&product, call->state, &b);
    packing.count = b.count / packing.matrix_stride;
    PackedProduct packed = describe(call, &packing, pack_for_call(call->context, &packing));
    packed.a = a.data;
    if (packing.count > 1) {
        packed.count = packing.count;
        packed.rows = product.rows;
        packed.a_step = matrix_count(&product.a_batch) > 1 ? product.rows * product.depth : 0;
        packed.weights_step = packed_matrix_size(&packing);
        packed.out_step = product.rows * product.columns;
    }
    return packed.weights && multiply_packed(call->context, &packed);
}

static bool product_kernel(OpCall *call) {
    const Tuned *tuned = call->state;
    if (!tuned->packed) {
        return multiply_operands(call);
    }
    const Packing *packing = &tuned->packing;
    if (call->out[0].count == packing->columns && tuned->weights.count < SMALLEST_NARROWED &&
        !call->epilogue) {
        // So little work that blocking it would take longer.
        gemm_kernels()->multiply_row(&(RowProduct){call->in[0].data, packing->depth,
                                                   tuned->packed->data, packing->columns,
                                                   .out = call->out[0].data, tuned_finish(call)});
        return true;
    }
    PackedProduct packed = describe(call, packing, tuned->packed->data);
    return multiply_packed(call->context, &packed);
}

static bool product_of(Graph *graph, const Node *node, Product *out_product) {
    OpCall call = node_call(graph, node);
    return !graph->failed && product_geometry(&call, out_product);
}

static bool finish_product(Graph *graph, Node *node) {
    const Tensor *weights = &node->in[1]->tensor;
    Product product;
    if (!product_of(graph, node, &product)) {
        return false;
    }
    if (!weights->data || !weights->count || matrix_count(&product.b_batch) != 1) {
        return true;
    }
    Packing packing = packing_of(&product, node->state, weights);
    if (!packing.scale && weights->count >= SMALLEST_NARROWED) {
        packing.format = gemm_kernels()->narrowest_format(weights->data, weights->count);
    }
    return tuned_pack(graph, node, packing, true);
}

static Wire *swap_last_axes(Graph *graph, Wire *wire) {
    Shape axes = {0};
    for (int i = 0, rank = wire->tensor.rank; i < rank; i++) {
        shape_push(&axes, i < rank - 2 ? i : 2 * rank - 3 - i);
    }
    return graph_call(graph, "transpose", &wire, 1,
                      NAMED({"axes", LIST_VALUE(axes.dims, axes.rank)}));
}

void lower_product(Graph *graph, const Node *node, Wire **results) {
    static const Tuning ONE_MATRIX = {tuned_absorb_scale, finish_product, true};
    static const Tuning BATCHED = {tuned_absorb, finish_product, true};
    Product product;
    if (!is_all_float32(node) || !product_of(graph, node, &product) ||
        node->in[1]->tensor.rank < 2) {
        return;
    }
    if (product.transpose_a) {
        Wire *in[] = {node->in[0]->tensor.rank > 1 ? swap_last_axes(graph, node->in[0])
                                                   : node->in[0],
                      node->in[1]};
        if (node->is_static) {
            results[0] = graph_call(graph, "matmul", in, 2,
                                    NAMED({"transpose_b", BOOL_VALUE(product.transpose_b)}));
        }
        return;
    }
    const Tuning *tuning =
        matrix_count(&product.b_batch) == 1 && product.depth > 0 ? &ONE_MATRIX : &BATCHED;
    results[0] =
        tuned_add(graph, node, node->in[0], false, product.columns, product_kernel, tuning);
}
