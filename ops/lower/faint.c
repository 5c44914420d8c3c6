#include "ops/lower/faint.h"

// Boosted weights are normal numbers, and still too small for any sum of their products to
// overflow.
static const float FAINT = 0x1p-96F;
static const float BOOST = 0x1p48F;

// Less than this, times a faint weight, rounds to 0 and changes no sum, even after boosting.
static const float FLOOR = 0x1p-102F;

// `count` weights, `stride` apart.
typedef struct Line {
    int64_t first;
    int64_t count;
    int64_t stride;
} Line;

// Whether the weights on so many lines, `spacing` apart, are faint and not all 0.
static bool are_faint(const Weights *weights, Line line, int64_t lines, int64_t spacing) {
    bool has_some = false;
    for (; lines > 0; lines--, line.first += spacing) {
        for (int64_t i = 0; i < line.count; i++) {
            float size = fabsf(((const float *)weights->data)[line.first + i * line.stride]);
            if (!(size < FAINT)) {
                return false;
            }
            has_some |= size > 0;
        }
    }
    return has_some;
}

static Line weights_of_output(const Weights *weights, int64_t output) {
    return (Line){output / weights->columns * weights->matrix_stride +
                      output % weights->columns * weights->column_stride,
                  weights->depth, weights->depth_stride};
}

static bool is_faint_output(const Weights *weights, int64_t output) {
    return are_faint(weights, weights_of_output(weights, output), 1, 0);
}

static bool is_faint_input(const Weights *weights, int64_t input, int64_t channels) {
    Line row = {input * weights->taps * weights->depth_stride, weights->columns,
                weights->column_stride};
    return are_faint(weights, row, weights->depth / channels,
                     (weights->taps > 1 ? 1 : channels) * weights->depth_stride);
}

static bool has_float_weights(const Layer *layer, const Weights *weights) {
    return weights->dtype == DTYPE_FLOAT32 && !layer->has_bytes;
}

static bool suits_boost(const Layer *layer, const Weights *weights, int64_t output) {
    return is_faint_output(weights, output) &&
           (!layer->epilogue.scale || isnormal(layer->epilogue.scale[output] / BOOST));
}

bool boost_faint_outputs(Graph *graph, Node *node, Weights weights) {
    Layer *layer = node->state;
    Wire *stored = node->in[LAYER_WEIGHTS];
    bool may_replace = has_float_weights(layer, &weights) && stored->constant;
    bool has_some = false;
    for (int64_t i = 0; may_replace && !has_some && i < layer->channels; i++) {
        has_some = suits_boost(layer, &weights, i);
    }
    const Tensor *given = &stored->tensor;
    // The module keeps the originals, and the copy lasts until it is packed.
    if (!has_some || !graph_may_widen(graph, 2 * tensor_bytes(given))) {
        return true;
    }
    float *scales = graph_keep(graph, (size_t)layer->channels, sizeof *scales);
    Wire *boosted = graph_constant(
        graph, tensor_create(graph->context, DTYPE_FLOAT32, given->rank, given->dims));
    if (!scales || !boosted) {
        return false;
    }
    float *elements = memcpy(boosted->tensor.data, given->data, tensor_bytes(given));
    for (int64_t output = 0; output < layer->channels; output++) {
        scales[output] = layer->epilogue.scale ? layer->epilogue.scale[output] : 1;
        if (suits_boost(layer, &weights, output)) {
            scales[output] /= BOOST;
            Line line = weights_of_output(&weights, output);
            for (int64_t i = 0; i < line.count; i++) {
                elements[line.first + i * line.stride] *= BOOST;
            }
        }
    }
    // A product's own scale and bias are elementwise arithmetic, which keeps its rounding.
    layer->epilogue.fuses_scale =
        layer->epilogue.bias && (!layer->epilogue.scale || layer->stand_in.original->id == OP_CONV);
    layer->epilogue.scale = scales;
    layer->is_boosted = true;
    stored->uses--;
    boosted->uses++;
    node->in[LAYER_WEIGHTS] = boosted;
    return true;
}

bool find_floors(Graph *graph, Layer *layer, const Weights *weights, int64_t channels,
                 bool is_depthwise) {
    float *floors = NULL;
    for (int64_t i = 0; has_float_weights(layer, weights) && i < channels; i++) {
        if (is_depthwise ? is_faint_output(weights, i) : is_faint_input(weights, i, channels)) {
            floors = floors ? floors : graph_keep(graph, (size_t)channels, sizeof *floors);
            if (!floors) {
                return false;
            }
            floors[i] = FLOOR;
        }
    }
    layer->floors = floors;
    return true;
}
