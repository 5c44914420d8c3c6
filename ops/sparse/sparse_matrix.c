// Operators on a compressed sparse matrix: products, convolution, sum and transposition.
#include "kernels/copy/strided.h"
#include "ops/nn/product.h"
#include "ops/nn/window/layout.h"
#include "ops/nn/window/window.h"
#include "ops/sparse/compressed.h"
#include "ops/table.h"

static bool sparse_dense_shape(OpCall *call) {
    Compressed matrix;
    if (!op_expect_rank(call, 0, 2, 2) || !compressed_describe(call, 1, &matrix)) {
        return false;
    }
    if (call->in[1].rank == 2) {
        return op_fail(call, "expected sparse_data to have rank 1 or 3, but found %s",
                       tensor_label(&call->in[1]).text);
    }
    bool is_left = attr_bool(call, "sparse_lhs");
    Shape shape = {.rank = 2};
    shape.dims[is_left] = call->in[0].dims[0];
    shape.dims[!is_left] = dim_multiply(matrix.rows, matrix.block_rows);
    return op_yield(call, call->in[0].dtype, &shape);
}

static bool sparse_dense_kernel(OpCall *call) {
    static const Layout UPRIGHT = {"RC", 2, 2, {0, 1}};
    static const Layout TRANSPOSED = {"CR", 2, 2, {1, 0}};
    const Layout *result = attr_bool(call, "sparse_lhs") ? &UPRIGHT : &TRANSPOSED;
    DType dtype = sum_dtype(call->in[0].dtype);
    Compressed matrix;
    Tensor dense, out;
    return compressed_describe(call, 1, &matrix) &&
           compressed_load(call, call->in[0].dims[1], &matrix) &&
           layout_unpack(call, &TRANSPOSED, &call->in[0], dtype, &dense) &&
           layout_stage(call, result, &call->out[0], dtype, &out) &&
           compressed_multiply(call, &matrix, &dense, dense.dims[1], &out) &&
           layout_pack(call, result, &out, &call->out[0]);
}

// With channels first, an image is a matrix with a column for each pixel.
typedef struct SparseConv {
    Compressed matrix;
    Layout layout;
    Shape data;
    int64_t kernel[2];
} SparseConv;

static bool sparse_conv_geometry(const OpCall *call, SparseConv *conv) {
    if (!window_list(call, "kernel_size", 2, conv->kernel)) {
        return false;
    }
    if (conv->kernel[0] % 2 == 0 || conv->kernel[1] % 2 == 0) {
        return op_fail(call, "expected an odd kernel_size, but found %s",
                       dims_label(conv->kernel, 2).text);
    }
    return compressed_describe(call, 1, &conv->matrix) &&
           layout_parse(call, "layout", "CNHW", &conv->layout) &&
           layout_logical_shape(call, &conv->layout, 0, &conv->data);
}

static bool sparse_conv_shape(OpCall *call) {
    SparseConv conv;
    if (!sparse_conv_geometry(call, &conv)) {
        return false;
    }
    Shape logical = conv.data;
    logical.dims[0] = dim_multiply(conv.matrix.rows, conv.matrix.block_rows);
    Shape stored;
    return layout_stored_shape(call, &conv.layout, &logical, &stored) &&
           op_yield(call, call->in[0].dtype, &stored);
}

// Gives each tap of each channel a row, in the order that the data's layout has channels and space.
static bool unfold(const OpCall *call, const SparseConv *conv, Tensor *data) {
    if (conv->kernel[0] * conv->kernel[1] == 1) {
        return true;
    }
    int first_tap = attr_is(call, "layout", "NCHW") ? 1 : 0;
    Window window = {.rank = 2};
    for (int i = 0; i < 2; i++) {
        window.axes[i].pad_before = window.axes[i].pad_after = conv->kernel[i] / 2;
    }
    Tensor padded;
    if (!window_pad(call->context, &window, data, AXIS_SPATIAL, &(uint64_t){0}, &padded)) {
        return false;
    }
    View whole = view_of(&padded);
    View taps = whole;
    for (int i = 0; i < 2; i++) {
        taps.axes[AXIS_SPATIAL + i].size = data->dims[AXIS_SPATIAL + i];
    }
    for (int i = 0; i < 2; i++) {
        view_insert(&taps, first_tap + i,
                    (ViewAxis){conv->kernel[i], whole.axes[AXIS_SPATIAL + i].stride});
    }
    Shape shape = conv->data;
    shape_extend(&shape, conv->kernel, 2);
    return op_temporary(call, data->dtype, &shape, data) &&
           view_pack(call->context, data->data, &taps);
}

static bool sparse_conv_kernel(OpCall *call) {
    DType dtype = sum_dtype(call->in[0].dtype);
    SparseConv conv;
    Tensor data, out;
    return sparse_conv_geometry(call, &conv) &&
           compressed_load(call, dim_multiply(conv.data.dims[0], conv.kernel[0] * conv.kernel[1]),
                           &conv.matrix) &&
           layout_unpack(call, &conv.layout, &call->in[0], dtype, &data) &&
           unfold(call, &conv, &data) &&
           layout_stage(call, &conv.layout, &call->out[0], dtype, &out) &&
           compressed_multiply(call, &conv.matrix, &data, out.count / out.dims[0], &out) &&
           layout_pack(call, &conv.layout, &out, &call->out[0]);
}

static bool sparse_add_shape(OpCall *call) {
    Compressed matrix;
    return op_expect_rank(call, 0, 2, 2) && op_expect_rank(call, 1, 1, 1) &&
           compressed_describe(call, 1, &matrix) &&
           op_expect_dim(call, "the number of rows in indptr", call->in[0].dims[0], matrix.rows) &&
           shape_like_first(call);
}

// A scatter into the flattened dense operand.
static bool sparse_add_kernel(OpCall *call) {
    const Tensor *dense = &call->in[0];
    Compressed matrix;
    if (!compressed_describe(call, 1, &matrix) || !compressed_load(call, dense->dims[1], &matrix)) {
        return false;
    }
    int64_t first = matrix.row_starts[0];
    int64_t count = matrix.row_starts[matrix.rows] - first;
    int64_t *places = op_scratch(call, count, sizeof *places);
    for (int64_t row = 0; places && row < matrix.rows; row++) {
        for (int64_t entry = matrix.row_starts[row]; entry < matrix.row_starts[row + 1]; entry++) {
            places[entry - first] = row * dense->dims[1] + matrix.columns[entry];
        }
    }
    char *values = count ? (char *)call->in[1].data + first * dtype_size(dense->dtype) : NULL;
    Tensor in[] = {tensor_view(dense->dtype, 1, &dense->count, dense->data),
                   tensor_view(DTYPE_INT64, 1, &count, places),
                   tensor_view(dense->dtype, 1, &count, values)};
    Tensor out = call->out[0];
    return places && op_apply(call, op_find(&OP_TABLE, "scatter_elements"), in, COUNT_OF(in),
                              NAMED({"reduction", STRING_VALUE("add")}), &out);
}

static bool sparse_transpose_shape(OpCall *call) {
    Compressed matrix;
    bool ok = op_expect_rank(call, 0, 1, 1) && compressed_describe(call, 0, &matrix);
    for (int i = 0; ok && i < call->in_count; i++) {
        ok = op_yield_like(call, call->in[i].dtype, &call->in[i]);
    }
    return ok;
}

// A counting sort by column. Taking the entries backwards turns each column's end into its start.
static void sort_by_column(const OpCall *call, const Compressed *matrix, int64_t *rows,
                           int64_t *starts) {
    size_t size = dtype_size(call->in[0].dtype);
    for (int64_t i = matrix->row_starts[0]; i < matrix->row_starts[matrix->rows]; i++) {
        starts[matrix->columns[i]]++;
    }
    for (int64_t column = 0; column < matrix->rows; column++) {
        starts[column + 1] += starts[column];
    }
    for (int64_t row = matrix->rows - 1; row >= 0; row--) {
        for (int64_t i = matrix->row_starts[row + 1] - 1; i >= matrix->row_starts[row]; i--) {
            int64_t place = --starts[matrix->columns[i]];
            rows[place] = row;
            copy_run((char *)call->out[0].data + place * size,
                     (const char *)call->in[0].data + i * size, size);
        }
    }
}

// Entries that belong to no row become zeros at the end.
static bool sparse_transpose_kernel(OpCall *call) {
    Compressed matrix;
    Tensor out[3] = {call->out[0]};
    if (!compressed_describe(call, 0, &matrix) || !compressed_load(call, matrix.rows, &matrix) ||
        !op_stage(call, &call->out[1], DTYPE_INT64, &out[1]) ||
        !op_stage(call, &call->out[2], DTYPE_INT64, &out[2])) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(out); i++) {
        if (out[i].count) {
            memset(out[i].data, 0, tensor_bytes(&out[i]));
        }
    }
    sort_by_column(call, &matrix, out[1].data, out[2].data);
    return op_convert_into(call, &out[1], &call->out[1]) &&
           op_convert_into(call, &out[2], &call->out[2]);
}

static const OperandSpec DENSE_AND_SPARSE[] = {
    {"dense_data", NUMBERS},
    {"sparse_data", NUMBERS, OPERAND_LIKE_FIRST},
    {"indices", INTEGERS},
    {"indptr", INTEGERS},
    {0},
};

const Op sparse_matrix_ops[] = {
    {
        .name = "nn.sparse_dense",
        .summary = "A dense matrix times a transposed CSR or BSR one, or the other way around.",
        .operands = DENSE_AND_SPARSE,
        .attrs = ATTRS(BOOL_ATTR("sparse_lhs", false)),
        .shape = sparse_dense_shape,
        .kernel = sparse_dense_kernel,
    },
    {
        .name = "nn.sparse_conv2d",
        .summary = "A convolution that keeps the image's size, with its weight as a BSR matrix.",
        .operands = DENSE_AND_SPARSE,
        .attrs = ATTRS(CHOICE_ATTR("layout", "NHWC", "NCHW"),
                       INTS_ATTR("kernel_size", ATTR_POSITIVE, 1, 1)),
        .shape = sparse_conv_shape,
        .kernel = sparse_conv_kernel,
    },
    {
        .name = "nn.sparse_add",
        .summary = "Adds a CSR matrix to a dense one.",
        .operands = DENSE_AND_SPARSE,
        .shape = sparse_add_shape,
        .kernel = sparse_add_kernel,
    },
    {
        .name = "nn.sparse_transpose",
        .summary = "Transposes a square CSR matrix.",
        .operands =
            OPERANDS({"sparse_data", ANY_DTYPE}, {"indices", 1 << DTYPE_INT32 | 1 << DTYPE_INT64},
                     {"indptr", INTEGERS}),
        .shape = sparse_transpose_shape,
        .kernel = sparse_transpose_kernel,
    },
    {0},
};
