#include "ops/nn/product.h"

#include "kernels/copy/strided.h"
#include "kernels/gemm/byte_gemv.h"
#include "kernels/gemm/reference.h"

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

DType sum_dtype(DType result) {
    bool is_wide = dtype_size(result) == sizeof(uint64_t);
    if (dtype_in(result, FLOATS)) {
        return is_wide ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
    }
    return is_wide ? DTYPE_INT64 : DTYPE_INT32;
}

bool convert_factor(const OpCall *call, const Tensor *operand, DType result, Tensor *out_factor) {
    Tensor rounded;
    return op_convert(call, operand, result, &rounded) &&
           op_convert(call, &rounded, sum_dtype(result), out_factor);
}

static int64_t size_from_end(const Shape *batch, int back) {
    return back <= batch->rank ? batch->dims[batch->rank - back] : 1;
}

// Leaves out axes of size 1, and merges those along which both operands move evenly.
static void describe_batch(const Product *product, ProductGemm *described) {
    BatchAxis *end = described->batch + MAX_RANK;
    BatchAxis *first = end;
    int64_t a_count = 1;
    int64_t b_count = 1;
    for (int back = 1; back <= product->batch.rank; back++) {
        int64_t a_size = size_from_end(&product->a_batch, back);
        int64_t b_size = size_from_end(&product->b_batch, back);
        BatchAxis axis = {max_int(a_size, b_size), a_size > 1 ? a_count : 0,
                          b_size > 1 ? b_count : 0};
        if (first < end && axis.a_step == first->size * first->a_step &&
            axis.b_step == first->size * first->b_step) {
            first->size *= axis.size;
        } else if (axis.size > 1) {
            *--first = axis;
        }
        a_count *= a_size;
        b_count *= b_size;
    }
    described->gemm.batch = first;
    described->gemm.batch_rank = (int)(end - first);
    described->weights.count = b_count;
}

void product_describe(const Product *product, const Tensor *a, const Tensor *b, void *c,
                      ProductGemm *out_gemm) {
    Gemm *gemm = &out_gemm->gemm;
    bool is_transposed = product->transpose_a && product->rows > 1;
    out_gemm->weights = weights_of_matrix(b->data, b->dtype, product->depth, product->columns,
                                          product->transpose_b);
    *gemm = (Gemm){
        .rows = product->rows,
        .a = a->data,
        .a_stride = is_transposed ? product->rows : product->depth,
        .a_is_transposed = is_transposed,
        .b = &out_gemm->weights,
        .c = c,
        .c_stride = product->columns,
        .epilogue = NO_EPILOGUE,
        .a_matrix_stride = product->rows * product->depth,
        .c_matrix_stride = product->rows * product->columns,
    };
    describe_batch(product, out_gemm);
    if (!is_transposed && out_gemm->weights.count == 1) {
        // One matrix of weights serves the batch, whose rows follow each other.
        gemm->rows *= gemm_batch_size(gemm);
        gemm->batch_rank = 0;
    }
}

// A result of one column is also one row, and as that it fills whole vectors.
static Product with_operands_swapped(const Product *product) {
    Product swapped = *product;
    swapped.rows = 1;
    swapped.columns = product->rows;
    swapped.transpose_a = swapped.transpose_b = false;
    swapped.a_batch = product->b_batch;
    swapped.b_batch = product->a_batch;
    return swapped;
}

bool product_suits_bytes(const OpCall *call, const Product *product, const Tensor *a,
                         const Tensor *b, DType result) {
    return call->tuned && dtype_in(a->dtype, BYTES) && dtype_in(b->dtype, BYTES) &&
           sum_dtype(result) == DTYPE_INT32 && result != DTYPE_BOOL && product->depth > 0;
}

bool product_of_bytes(const OpCall *call, const Product *product, const Tensor *a, const Tensor *b,
                      ZeroPoints zeros, const Tensor *out) {
    Product upright = *product;
    Tensor rows = *a;
    if (product->transpose_a) {
        Shape shape = {3,
                       {a->count / product->depth / product->rows, product->depth, product->rows}};
        upright.transpose_a = false;
        Tensor stored = tensor_view(a->dtype, shape.rank, shape.dims, a->data);
        rows.data = op_scratch(call, a->count, 1);
        if (!rows.data || !copy_transposed(call->context, rows.data, &stored, (int[]){0, 2, 1})) {
            return false;
        }
    }
    Tensor sums;
    ProductGemm described;
    if (!op_stage(call, out, DTYPE_INT32, &sums)) {
        return false;
    }
    product_describe(&upright, &rows, b, sums.data, &described);
    described.gemm.epilogue.output = OUTPUT_SUMS;
    bool done = byte_gemv_suits(&described.gemm)
                    ? byte_gemv_run(call->context, &described.gemm, a->dtype, zeros)
                    : gemm_run_bytes(call->context, described.gemm, &rows, zeros);
    return done && op_convert_into(call, &sums, out);
}

bool product_compute(const OpCall *call, const Product *product, const Tensor *a, const Tensor *b,
                     const Tensor *out) {
    if (product_suits_bytes(call, product, a, b, out->dtype)) {
        return product_of_bytes(call, product, a, b, NO_ZERO_POINTS, out);
    }
    Tensor factors[2];
    Tensor sums;
    if (!convert_factor(call, a, out->dtype, &factors[0]) ||
        !convert_factor(call, b, out->dtype, &factors[1]) ||
        !op_stage(call, out, factors[0].dtype, &sums)) {
        return false;
    }
    ProductGemm described;
    if (product->columns == 1 && product->transpose_a) {
        Product swapped = with_operands_swapped(product);
        product_describe(&swapped, &factors[1], &factors[0], sums.data, &described);
    } else {
        product_describe(product, &factors[0], &factors[1], sums.data, &described);
    }
    return (call->tuned ? gemm_run : gemm_reference)(call->context, &described.gemm) &&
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
