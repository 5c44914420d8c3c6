// Convolutions of any dtype and layout, where the planner has chosen no kernel of its own.
#include "kernels/copy/strided.h"
#include "ops/nn/product.h"
#include "ops/nn/window/conv.h"

bool conv_of_planes(const OpCall *call, const ConvShape *shape, const void *data,
                    const void *weight, const Tensor *out) {
    return (call->tuned ? conv_planar : conv_reference)(call->context, shape, data, weight, out);
}

static bool read_factor(const OpCall *call, const Layout *layout, const Tensor *stored,
                        DType result, Tensor *out_factor) {
    return layout_unpack(call, layout, stored, stored->dtype, out_factor) &&
           convert_factor(call, out_factor, result, out_factor);
}

bool conv_compute(const OpCall *call, const Conv *conv, const Tensor *data, const Tensor *weight,
                  const Tensor *out) {
    if (data->count == 0) {
        return fill_zeros(call->context, out);
    }
    Tensor images;
    Tensor filters;
    Tensor sums;
    return read_factor(call, &conv->data, data, out->dtype, &images) &&
           read_factor(call, &conv->weight, weight, out->dtype, &filters) &&
           layout_stage(call, &conv->result, out, images.dtype, &sums) &&
           conv_of_planes(call, &conv->shape, images.data, filters.data, &sums) &&
           layout_pack(call, &conv->result, &sums, out);
}
