// Tuned qnn.dense on bytes. Groups of two or four integers travel through the float32 machinery as
// words of 32 bits, and every sum is exact.

#include "ops/lower/lowerings.h"
#include "ops/lower/matrix/packed_product.h"
#include "ops/lower/tuned.h"

enum { DATA, WEIGHT, DATA_ZERO, WEIGHT_ZERO };

// The operands are the data, its zero point, and those of what is absorbed. The weights' zero
// points are already subtracted, and the data's is accounted for afterwards, with each column's sum
// of weights.
typedef struct IntegerProduct {
    Tuned tuned;
    bool gives_floats;
    bool has_scale;
    int64_t depth;
    const uint32_t *column_sums;
} IntegerProduct;

static int64_t per_word(WeightFormat format) { return format == WEIGHTS_INT8_QUADS ? 4 : 2; }

typedef struct WordsJob {
    const IntegerProduct *product;
    const uint8_t *data;
    uint8_t flip; // makes signed bytes unsigned, by adding 128
    void *words;
} WordsJob;

// Rows are padded to whole words. What the padding holds meets weights of 0.
static void make_words(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    WordsJob job = *(const WordsJob *)data;
    int64_t depth = job.product->depth;
    for (int64_t row = begin; row < end; row++) {
        const uint8_t *restrict from = job.data + row * depth;
        char *words =
            (char *)job.words + row * job.product->tuned.packing.depth * (int64_t)sizeof(float);
        memset(words + (job.product->tuned.packing.depth - 1) * sizeof(float), 0, sizeof(float));
        if (job.product->tuned.packing.format == WEIGHTS_INT8_QUADS) {
            for (int64_t k = 0; k < depth; k++) {
                ((uint8_t *)words)[k] = from[k] ^ job.flip;
            }
        } else {
            for (int64_t k = 0; k < depth; k++) {
                ((uint16_t *)words)[k] = from[k] ^ job.flip;
            }
        }
    }
}

static bool integer_product_shape(OpCall *call) {
    const IntegerProduct *product = call->state;
    Shape shape = tensor_shape(&call->in[0]);
    shape.dims[shape.rank - 1] = product->tuned.packing.columns;
    return op_yield(call, product->gives_floats ? DTYPE_FLOAT32 : DTYPE_INT32, &shape);
}

static double integer_product_flops(const OpCall *call) {
    const IntegerProduct *product = call->state;
    return 2 * (double)call->out[0].count * (double)product->depth;
}

static bool prepare_finish(const OpCall *call, uint8_t flip, IntegerFinish *out_finish) {
    static const float ONE = 1;
    const IntegerProduct *product = call->state;
    int64_t columns = product->tuned.channels;
    uint32_t *offsets = op_scratch(call, columns, sizeof *offsets);
    float *scales = op_scratch(call, columns, sizeof *scales);
    if (!offsets || !scales) {
        return false;
    }
    uint32_t zero = *(const uint32_t *)call->in[1].data + flip;
    const float *given = product->has_scale ? call->in[2].data : &ONE;
    bool varies = product->has_scale && call->in[2].count > 1;
    for (int64_t i = 0; i < columns; i++) {
        offsets[i] = 0 - zero * product->column_sums[i];
        scales[i] = varies ? given[i] : given[0];
    }
    *out_finish = (IntegerFinish){offsets, product->gives_floats ? scales : NULL};
    return true;
}

static bool integer_product_kernel(OpCall *call) {
    const IntegerProduct *product = call->state;
    const Packing *packing = &product->tuned.packing;
    const Tensor *data = &call->in[0];
    int64_t rows = data->count / product->depth;
    WordsJob job = {product, data->data, data->dtype == DTYPE_INT8 ? 0x80 : 0, data->data};
    if (job.flip || packing->depth * (int64_t)sizeof(float) != product->depth ||
        (uintptr_t)data->data % sizeof(float)) {
        job.words = op_scratch(call, rows * packing->depth, sizeof(float));
        if (!job.words ||
            !parallel_for(call->context, rows, (double)product->depth / 8, make_words, &job)) {
            return false;
        }
    }
    PackedProduct packed = {
        .count = 1,
        .rows = rows,
        .depth = packing->depth,
        .columns = packing->columns,
        .a = job.words,
        .a_stride = packing->depth,
        .weights = product->tuned.packed->data,
        .format = packing->format,
        .out = call->out[0].data,
        .out_stride = packing->columns,
        .finish = tuned_finish(call),
        .epilogue = tuned_epilogue(call),
    };
    return prepare_finish(call, job.flip, &packed.integers) &&
           multiply_packed(call->context, &packed);
}

// Row `column` of the weights, less its zero point.
typedef struct CentredRow {
    const uint8_t *bytes;
    uint8_t flip;
    int64_t zero;
} CentredRow;

static CentredRow centred_row(const Node *node, int64_t column) {
    const Tensor *weights = &node->in[WEIGHT]->tensor;
    const Tensor *zeros = &node->in[WEIGHT_ZERO]->tensor;
    uint8_t flip = weights->dtype == DTYPE_INT8 ? 0x80 : 0;
    return (CentredRow){(const uint8_t *)weights->data + column * weights->dims[1], flip,
                        (int64_t)((const int32_t *)zeros->data)[zeros->count > 1 ? column : 0] +
                            flip};
}

// The narrowest format that holds every centred weight, or WEIGHTS_FLOAT32 if none does.
static WeightFormat choose_format(const Node *node) {
    bool fits_bytes = has_byte_products();
    for (int64_t column = 0; column < node->in[WEIGHT]->tensor.dims[0]; column++) {
        int64_t zero = centred_row(node, column).zero;
        if (zero < 0 || zero > UINT8_MAX) {
            return WEIGHTS_FLOAT32;
        }
        fits_bytes &= zero == 0x80;
    }
    return fits_bytes ? WEIGHTS_INT8_QUADS : WEIGHTS_INT16_PAIRS;
}

static void centre_weights(const Node *node, const IntegerProduct *product, char *words,
                           uint32_t *sums) {
    int64_t depth = product->depth;
    for (int64_t column = 0; column < product->tuned.packing.columns; column++) {
        CentredRow row = centred_row(node, column);
        memset(words + (product->tuned.packing.depth - 1) * sizeof(float), 0, sizeof(float));
        uint32_t sum = 0;
        for (int64_t k = 0; k < depth; k++) {
            int16_t weight = (int16_t)((row.bytes[k] ^ row.flip) - (int)row.zero);
            sum += (uint32_t)weight;
            if (product->tuned.packing.format == WEIGHTS_INT8_QUADS) {
                ((int8_t *)words)[k] = (int8_t)weight;
            } else {
                ((int16_t *)words)[k] = weight;
            }
        }
        sums[column] = sum;
        words += product->tuned.packing.depth * sizeof(float);
    }
}

static bool suits_tuned_path(const Node *node) {

    const Tensor *data = &node->in[DATA]->tensor;
    const Tensor *weights = &node->in[WEIGHT]->tensor;
    return weights->data && weights->count > 0 && weights->rank == 2 &&
           node->in[WEIGHT_ZERO]->constant && node->in[DATA_ZERO]->tensor.count == 1 &&
           data->dims[data->rank - 1] == weights->dims[1] && dtype_in(data->dtype, BYTES) &&
           dtype_in(weights->dtype, BYTES) && node->out[0]->tensor.dtype == DTYPE_INT32;
}

// A cast to float32, a scale for each column, and then what a float32 product would absorb.
static bool absorb_dequantising(Graph *graph, Node *head, const Node *consumer) {
    IntegerProduct *product = head->state;
    const Wire *made = consumer->out[0];
    if (!product->gives_floats) {
        product->gives_floats = wire_made_by(made, "cast") && made->tensor.dtype == DTYPE_FLOAT32;
        return product->gives_floats;
    }
    if (product->has_scale) {
        return tuned_absorb(graph, head, consumer);
    }
    Wire *other = consumer->in[wire_made_by(made, "multiply") && consumer->in[0] == head->out[0]];
    product->has_scale = wire_made_by(made, "multiply") &&
                         fits_channels(&product->tuned, other, head->out[0]) &&
                         graph_add_operand(graph, head, other);
    return product->has_scale;
}

void lower_integer_product(Graph *graph, const Node *node, Wire **results) {
    static const Tuning TUNING = {absorb_dequantising, .takes_epilogue = true};
    WeightFormat format = suits_tuned_path(node) ? choose_format(node) : WEIGHTS_FLOAT32;
    if (format == WEIGHTS_FLOAT32) {
        return;
    }
    const int64_t *dims = node->in[WEIGHT]->tensor.dims;
    int64_t words[] = {dims[0], ceil_divide(dims[1], per_word(format))};
    Wire *centred = graph_constant(graph, tensor_create(graph->context, DTYPE_UINT32, 2, words));
    IntegerProduct *product = graph_keep(graph, 1, sizeof *product);
    uint32_t *sums = graph_keep(graph, (size_t)dims[0], sizeof *sums);
    if (graph->failed) {
        return;
    }
    *product = (IntegerProduct){.depth = dims[1], .column_sums = sums};
    product->tuned = (Tuned){{node->op->name, .shape = integer_product_shape,
                              .kernel = integer_product_kernel, .flops = integer_product_flops},
                             .channels = dims[0],
                             .low = -INFINITY,
                             .high = INFINITY};
    product->tuned.packing = (Packing){centred->tensor.data,
                                       NULL,
                                       1,
                                       words[1],
                                       words[0],
                                       .depth_stride = 1,
                                       .column_stride = words[1],
                                       .taps = 1,
                                       gemm_kernels()->panel_width,
                                       .format = format};
    centre_weights(node, product, centred->tensor.data, sums);
    product->tuned.packed = pack_for_plan(graph, centred, &product->tuned.packing);
    results[0] = graph_add(graph, &product->tuned.op, NULL, product,
                           (Wire *[]){node->in[DATA], node->in[DATA_ZERO]}, 2);
    if (results[0]) {
        results[0]->producer->tuning = &TUNING;
    }
}
