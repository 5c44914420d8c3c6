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

bool save_view(const OpCall *call, const View *view) {
    int64_t run = view->element_size;
    int rank = view->rank;
    while (rank && (view->axes[rank - 1].stride == run || view->axes[rank - 1].size == 1)) {
        run *= view->axes[--rank].size;
    }
    int64_t count = call->journal && run;
    for (int axis = 0; axis < rank; axis++) {
        count *= view->axes[axis].size;
    }
    bool done = true;
    for (int64_t i = 0; done && i < count; i++) {
        char *start = view->data;
        for (int64_t axis = rank - 1, rest = i; axis >= 0; rest /= view->axes[axis--].size) {
            start += rest % view->axes[axis].size * view->axes[axis].stride;
        }
        done = journal_save(call->journal, start, (size_t)run);
    }
    return done;
}

bool is_large_update(const Tensor *target, const Tensor *updates) {
    enum { SPARSE_SHARE = 32 };
    return updates->count >= target->count / SPARSE_SHARE;
}
