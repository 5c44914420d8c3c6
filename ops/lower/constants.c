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
