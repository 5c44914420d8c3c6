#include "ops/lower/constants.h"

#include <math.h>

#include "ops/lower/quantized.h"

static int64_t channels_of(const Wire *data) {
    return data->tensor.rank ? data->tensor.dims[data->tensor.rank - 1] : 1;
}

bool fits_channels(const Wire *data, const Wire *wire) {
    const Tensor *tensor = &wire->tensor;
    return tensor->rank <= data->tensor.rank &&
           (tensor->count == 1 ||
            (tensor->count == channels_of(data) && channels_of(wire) == tensor->count));
}

float *repeat_for_channels(Graph *graph, const Wire *data, double value) {
    float *values = graph_keep(graph, (size_t)channels_of(data), sizeof *values);
    for (int64_t i = 0; values && i < channels_of(data); i++) {
        values[i] = (float)value;
    }
    return values;
}

float *read_channel_values(Graph *graph, const Wire *data, const Wire *wire, int sign) {
    float *values =
        wire->constant && fits_channels(data, wire) ? repeat_for_channels(graph, data, sign) : NULL;
    for (int64_t i = 0; values && i < channels_of(data); i++) {
        values[i] *= channel_value(&wire->tensor, i);
    }
    return values;
}

bool read_scalar_operand(const Node *node, double *out_number) {
    if (node->in_count != 2) {
        return false;
    }
    int index = node->in[1]->constant || node->op->id == OP_DIVIDE;
    const Tensor *scalar = &node->in[index]->tensor;
    if (!node->in[index]->constant || scalar->count != 1 || scalar->dtype != DTYPE_FLOAT32 ||
        scalar->rank > node->in[!index]->tensor.rank) {
        return false;
    }
    *out_number = *(const float *)scalar->data;
    return true;
}

bool read_affine(const Node *node, const Wire *data, Affine *out_step) {
    OpId id = node->op->id;
    bool is_first = node->in[0] == data;
    if (id == OP_MULTIPLY) {
        *out_step = (Affine){node->in[is_first]};
    } else if (id == OP_ADD || (id == OP_SUBTRACT && is_first)) {
        *out_step = (Affine){NULL, node->in[is_first], id == OP_ADD ? 1 : -1};
    } else if (id == OP_SCALE_SHIFT && is_first) {
        *out_step = (Affine){node->in[1], node->in[2], 1};
    } else {
        return false;
    }
    bool fits = true;
    for (int i = 0; i < node->in_count; i++) {
        fits &= node->in[i] == data || (node->in[i]->constant && fits_channels(data, node->in[i]));
    }
    return fits;
}

// Whether a float32 product has lost nothing to the limits of its range.
static bool is_in_range(float product, float a, float b) {
    return isnormal(product) || (product == 0 && (a == 0 || b == 0));
}

// Programs round to whole steps by adding a large number and taking it away again.
static bool may_round(float shift) { return fabsf(shift) >= 0x1p12F; }

bool merge_affine(Graph *graph, const Wire *data, Affine step, const float **scales,
                  const float **shifts) {
    bool is_batch_norm = step.scale && step.shift;
    float *new_scales = step.scale ? read_channel_values(graph, data, step.scale, 1) : NULL;
    float *new_shifts = step.shift ? read_channel_values(graph, data, step.shift, step.sign)
                        : *shifts  ? repeat_for_channels(graph, data, -0.0)
                                   : NULL;
    bool is_accurate = !graph->failed;
    for (int64_t i = 0; is_accurate && i < channels_of(data); i++) {
        float scale = new_scales ? new_scales[i] : 1;
        is_accurate = isfinite(scale);
        if (new_shifts && *shifts) {
            is_accurate &= is_batch_norm || !(may_round(new_shifts[i]) || may_round((*shifts)[i]));
            new_shifts[i] += (*shifts)[i] * scale;
            is_accurate &= isfinite(new_shifts[i]);
        }
        if (new_scales && *scales) {
            new_scales[i] *= (*scales)[i];
            is_accurate &= is_in_range(new_scales[i], scale, (*scales)[i]);
        }
    }
    if (is_accurate) {
        *scales = new_scales ? new_scales : *scales;
        *shifts = new_shifts;
    }
    return is_accurate;
}

bool narrow_bounds(Graph *graph, const Node *node, float *low, float *high) {
    OpId id = node->op->id;
    float bounds[] = {-INFINITY, INFINITY};
    double number;
    if ((id == OP_MAXIMUM || id == OP_MINIMUM) && read_scalar_operand(node, &number) &&
        !isnan(number)) {
        bounds[id == OP_MINIMUM] = (float)number;
    } else if (!read_clamp(graph, node, &bounds[0], &bounds[1])) {
        return false;
    }
    *low = fminf(fmaxf(*low, bounds[0]), bounds[1]);
    *high = fminf(fmaxf(*high, bounds[0]), bounds[1]);
    return true;
}
