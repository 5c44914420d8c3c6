#include "ops/transform/results.h"

bool crop_to_shape(const OpCall *call, const Tensor *tensor, const Shape *shape,
                   Tensor *out_cropped) {
    *out_cropped = *tensor;
    if (dims_product(shape->dims, shape->rank) == tensor->count) {
        return true;
    }
    return op_temporary(call, tensor->dtype, shape, out_cropped) &&
           copy_corner(call->context, out_cropped, tensor);
}

bool fill_result(const OpCall *call, Element element) {
    return fill_tensor(call->context, &call->out[0], &element);
}

bool copy_to_result(const OpCall *call, int index) {
    return call->out[0].data == call->in[index].data ||
           copy_bytes(call->context, call->out[0].data, call->in[index].data,
                      (int64_t)tensor_bytes(&call->out[0]));
}
