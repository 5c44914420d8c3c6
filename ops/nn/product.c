#include "ops/nn/product.h"

#include "ops/nn/gemm.h"

// Splits an operand into its batch axes, the axis that the result keeps and the one that is summed.
static void split_axes(const Tensor *operand, bool sums_last, Shape *out_batch, int64_t *out_kept,
                       int64_t *out_summed) {
    int last = operand->rank - 1;
    shape_extend(out_batch, operand->dims, operand->rank - 2);
    *out_kept = last == 0 ? 1 : operand->dims[last - sums_last];
    *out_summed = last == 0 ? operand->dims[0] : operand->dims[last - !sums_last];
}

static bool check_ranks(const OpCall *call, const Product *product) {
    if (call->op->variant == PRODUCT_BATCH) {
        return op_expect_rank(call, 0, 3, 3) && op_expect_rank(call, 1, 3, 3);
    }
    return op_expect_rank(call, 0, 1 + product->transpose_a, MAX_RANK) &&
           (call->op->variant == PRODUCT_NUMPY
                ? op_expect_rank(call, 1, 1 + product->transpose_b, MAX_RANK)
                : op_expect_rank(call, 1, 2, 2));
}

bool product_geometry(const OpCall *call, Product *out_product) {
    const Tensor *a = &call->in[0];
    const Tensor *b = &call->in[1];
    Product *product = out_product;
    *product = (Product){
        .transpose_a = attr_bool(call, "transpose_a"),
        .transpose_b = call->op->variant == PRODUCT_DENSE || attr_bool(call, "transpose_b"),
        .dtype = attr_dtype(call, "out_dtype", a->dtype),
    };
    if (!check_ranks(call, product)) {
        return false;
    }
    int64_t b_depth;
    split_axes(a, !product->transpose_a, &product->a_batch, &product->rows, &product->depth);
    split_axes(b, product->transpose_b, &product->b_batch, &product->columns, &b_depth);
    if (dims_differ(product->depth, b_depth)) {
        return op_fail(call,
                       "expected inner dimensions that match, but found %" PRId64 " and %" PRId64
                       " in shapes %s and %s",
                       product->depth, b_depth, dims_label(a->dims, a->rank).text,
                       dims_label(b->dims, b->rank).text);
    }
    product->depth = dim_merge(product->depth, b_depth);
    int64_t units = attr_is_set(call, "units") ? attr_int(call, "units") : DIM_ANY;
    product->batch = product->a_batch;
    if (!op_expect_dim(call, "the weight's number of units", units, product->columns) ||
        !op_broadcast(call, &product->batch, product->b_batch.dims, product->b_batch.rank)) {
        return false;
    }
    product->columns = dim_merge(product->columns, units);
    product->result = product->batch;
    shape_extend(&product->result, &product->rows, a->rank > 1);
    shape_extend(&product->result, &product->columns, b->rank > 1);
    return true;
}

// One operand's matrices.
typedef struct Stack {
    const Shape *own; // its batch axes
    const Shape *batch;
    int64_t count;
    int64_t step;  // in bytes
    bool is_whole; // it has a matrix for each product
} Stack;

// The offset of the matrix that is broadcast to place `index` of the batch.
static int64_t matrix_offset(const Stack *stack, int64_t index) {
    if (stack->is_whole || stack->count == 1) {
        return stack->is_whole ? index * stack->step : 0;
    }
    int64_t offset = 0;
    int64_t step = stack->step;
    for (int back = 1; back <= stack->own->rank; back++) {
        int64_t dim = stack->own->dims[stack->own->rank - back];
        offset += index % dim * step;
        step *= dim;
        index /= stack->batch->dims[stack->batch->rank - back];
    }
    return offset;
}

static void locate_factors(const void *source, int64_t index, Matrix *left, Matrix *right) {
    const Stack *stacks = source;
    left->data += matrix_offset(&stacks[0], index);
    right->data += matrix_offset(&stacks[1], index);
}

static int64_t matrix_count(const Shape *batch) { return dims_product(batch->dims, batch->rank); }

static Stack stack_of(const Tensor *operand, const Shape *own, const Shape *batch) {
    int64_t count = matrix_count(own);
    return (Stack){own, batch, count, (int64_t)tensor_bytes(operand) / count,
                   count == matrix_count(batch)};
}

// A lone row or column is dense in both directions.
static Matrix matrix_of(const Tensor *operand, int64_t rows, int64_t columns, bool is_transposed) {
    int64_t size = (int64_t)dtype_size(operand->dtype);
    return (Matrix){operand->data, is_transposed || rows == 1 ? size : columns * size,
                    is_transposed && columns > 1 ? rows * size : size};
}

static bool multiply(const OpCall *call, const Product *product, const Tensor *a, const Tensor *b,
                     void *out) {
    Stack stacks[] = {stack_of(a, &product->a_batch, &product->batch),
                      stack_of(b, &product->b_batch, &product->batch)};
    Gemm gemm = {
        .dtype = a->dtype,
        .batch = matrix_count(&product->batch),
        .rows = product->rows,
        .columns = product->columns,
        .depth = product->depth,
        .locate = locate_factors,
        .source = stacks,
        .out = out,
    };
    if (!product->transpose_a && stacks[1].count == 1) {
        // One right-hand matrix serves the batch, whose rows follow each other.
        gemm.rows *= gemm.batch;
        gemm.batch = 1;
    }
    gemm.left = matrix_of(a, gemm.rows, gemm.depth, product->transpose_a);
    gemm.right = matrix_of(b, gemm.depth, gemm.columns, product->transpose_b);
    if (gemm.columns == 1 && product->transpose_a) {
        // The result is also a lone row, and as that it fills whole vectors.
        gemm.left = matrix_of(b, 1, gemm.depth, false);
        gemm.right = matrix_of(a, gemm.depth, gemm.rows, false);
        gemm.columns = gemm.rows;
        gemm.rows = 1;
        Stack first = stacks[0];
        stacks[0] = stacks[1];
        stacks[1] = first;
    }
    return gemm_run(call, &gemm);
}

bool product_of_pairs(const OpCall *call, const Product *product, const Factor *factors,
                      const Tensor *out) {
    Product halved = *product;
    halved.depth = ceil_divide(product->depth, 2);
    Tensor a;
    Tensor b;
    Tensor sums;
    return pair_up(call, &factors[0], product->depth, product->transpose_a ? product->rows : 1,
                   &a) &&
           pair_up(call, &factors[1], product->depth, product->transpose_b ? 1 : product->columns,
                   &b) &&
           op_stage(call, out, DTYPE_INT32, &sums) && multiply(call, &halved, &a, &b, sums.data) &&
           op_convert_into(call, &sums, out);
}

bool product_compute(const OpCall *call, const Product *product, const Tensor *a, const Tensor *b,
                     const Tensor *out) {
    Factor narrow[] = {{*a}, {*b}};
    if (can_pair(call, narrow, out->dtype)) {
        return product_of_pairs(call, product, narrow, out);
    }
    Tensor factors[2];
    Tensor sums;
    return gemm_operand(call, a, out->dtype, &factors[0]) &&
           gemm_operand(call, b, out->dtype, &factors[1]) &&
           op_stage(call, out, gemm_dtype(out->dtype), &sums) &&
           multiply(call, product, &factors[0], &factors[1], sums.data) &&
           op_convert_into(call, &sums, out);
}

static bool product_shape(OpCall *call) {
    Product product;
    return product_geometry(call, &product) && op_yield(call, product.dtype, &product.result);
}

double product_flops(const OpCall *call) {
    Product product;
    bool is_known = product_geometry(call, &product);
    return is_known ? 2 * (double)call->out[0].count * (double)product.depth : 0;
}

static bool product_kernel(OpCall *call) {
    Product product;
    return product_geometry(call, &product) &&
           product_compute(call, &product, &call->in[0], &call->in[1], &call->out[0]);
}

static bool dense_guess(const OpCall *call, int index, DType *out_dtype, Shape *out_shape) {
    const Tensor *data = &call->in[0];
    int summed = data->rank - 1 - attr_bool(call, "transpose_a");
    if (index != 1 || summed < 0 || !attr_is_set(call, "units")) {
        return false;
    }
    bool is_transposed = call->op->variant == PRODUCT_DENSE || attr_bool(call, "transpose_b");
    *out_dtype = data->dtype;
    *out_shape = (Shape){.rank = 2};
    out_shape->dims[is_transposed] = data->dims[summed];
    out_shape->dims[!is_transposed] = attr_int(call, "units");
    return true;
}

#define UNITS_ATTR OPTIONAL_ATTR("units", ATTR_INT, ATTR_NON_NEGATIVE)
#define OUT_DTYPE_ATTR OPTIONAL_ATTR("out_dtype", ATTR_DTYPE, 0)
#define TRANSPOSE_ATTRS BOOL_ATTR("transpose_a", false), BOOL_ATTR("transpose_b", false)

const AttrSpec DENSE_ATTRS[] = {UNITS_ATTR, OUT_DTYPE_ATTR, {0}};
const AttrSpec BATCH_MATMUL_ATTRS[] = {OUT_DTYPE_ATTR, TRANSPOSE_ATTRS, {0}};
static const OperandSpec FACTORS[] = {{"a", NUMBERS}, {"b", NUMBERS}, {0}};

const Op product_ops[] = {
    {"nn.dense", "Multiplies the data's last axis by the transpose of a weight matrix.",
     OPERANDS({"data", NUMBERS}, {"weight", NUMBERS}), DENSE_ATTRS, product_shape, product_kernel,
     .guess = dense_guess, .variant = PRODUCT_DENSE, .flops = product_flops, .id = OP_PRODUCT},
    {"nn.matmul", "Multiplies matrices by one matrix, with either side optionally transposed.",
     FACTORS, ATTRS(UNITS_ATTR, OUT_DTYPE_ATTR, TRANSPOSE_ATTRS), product_shape, product_kernel,
     .guess = dense_guess, .variant = PRODUCT_MATRIX, .flops = product_flops, .id = OP_PRODUCT},
    {"nn.batch_matmul", "Multiplies two batches of matrices, broadcasting a batch of one.", FACTORS,
     BATCH_MATMUL_ATTRS, product_shape, product_kernel, .variant = PRODUCT_BATCH,
     .flops = product_flops, .id = OP_PRODUCT},
    {"matmul", "Multiplies as NumPy's matmul does, with vectors and broadcast batch axes.", FACTORS,
     BATCH_MATMUL_ATTRS, product_shape, product_kernel, .traits = OP_IS_INTERNAL,
     .variant = PRODUCT_NUMPY, .flops = product_flops, .id = OP_PRODUCT},
    {0},
};
