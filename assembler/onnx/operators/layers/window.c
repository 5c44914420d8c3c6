#include "assembler/onnx/operators/layers/window.h"

void read_window_list(OnnxNode *node, const char *name, int count, int64_t lowest,
                      int64_t *values) {
    Ints list = node_ints(node, name);
    if (list.count && list.count != count) {
        node_refuse(node, "expected %s to have %d values, but found %d", name, count, list.count);
    }
    for (int i = 0; i < count; i++) {
        values[i] = i < list.count ? list.items[i] : lowest;
        if (values[i] < lowest || values[i] > INT32_MAX) {
            node_refuse(node, "expected %s from %" PRId64 " to %d, but found %" PRId64, name,
                        lowest, INT32_MAX, values[i]);
            values[i] = lowest;
        }
    }
}

AutoPad read_auto_pad(OnnxNode *node) {
    return node_string(node, "auto_pad", "")[0]
               ? node_choice(node, "auto_pad",
                             CHOICES("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"))
               : PAD_AS_GIVEN;
}

OnnxWindow read_window(OnnxNode *node, const IrValue *data, const IrValue *weights) {
    OnnxWindow window = {rank_of(data) - FIRST_WINDOW_AXIS, read_auto_pad(node)};
    if (window.rank < 1 || window.rank > MAX_WINDOW_RANK) {
        node_refuse(node, "expected data of rank 3, 4 or 5, but found rank %d", rank_of(data));
        window.rank = 1;
    }
    bool has_kernel = node_ints(node, "kernel_shape").count;
    if (!weights && !has_kernel) {
        node_refuse(node, "needs the attribute kernel_shape");
    }
    read_window_list(node, "kernel_shape", window.rank, 1, window.kernel);
    read_window_list(node, "strides", window.rank, 1, window.strides);
    read_window_list(node, "dilations", window.rank, 1, window.dilations);
    if (window.auto_pad == PAD_AS_GIVEN) {
        read_window_list(node, "pads", 2 * window.rank, 0, window.pads);
    }
    node_ignore(node, "pads"); // auto_pad overrides it, as in ONNX Runtime
    // Only padding that is worked out here depends on the kernel.
    bool needs_kernel = pads_to_same(&window) || node_has(node, "output_shape");
    for (int i = 0; !has_kernel && needs_kernel && i < window.rank; i++) {
        int64_t size = dim_of(weights, FIRST_WINDOW_AXIS + i);
        window.kernel[i] = size <= INT32_MAX ? size : DIM_ANY;
        if (!dim_is_known(window.kernel[i])) {
            node_refuse(node, "needs the attribute kernel_shape, since the weights do not show it");
            window.kernel[i] = 1;
        }
    }
    return window;
}

int64_t window_extent(const OnnxWindow *window, int axis) {
    return (window->kernel[axis] - 1) * window->dilations[axis] + 1;
}

void share_padding(OnnxWindow *window, int axis, int64_t total) {
    int64_t before = max_int(window->auto_pad == PAD_SAME_UPPER ? total / 2 : total - total / 2, 0);
    window->pads[axis] = before;
    window->pads[window->rank + axis] = total - before;
}

bool settle_padding(OnnxWindow *window, const IrValue *data) {
    if (!pads_to_same(window)) {
        return true;
    }
    OnnxWindow settled = *window;
    for (int i = 0; i < window->rank; i++) {
        int64_t size = dim_of(data, FIRST_WINDOW_AXIS + i);
        int64_t stride = window->strides[i];
        if (!dim_is_known(size) && stride > 1) {
            return false;
        }
        // So many elements are left for the last window.
        int64_t left = stride > 1 && size > 0 ? (size - 1) % stride + 1 : 1;
        share_padding(&settled, i, max_int(window_extent(window, i) - left, 0));
    }
    *window = settled;
    return true;
}

IrValue *build_same_padding(OnnxNode *node, const OnnxWindow *window, IrValue *data, double fill) {
    int64_t strides[FIRST_WINDOW_AXIS + MAX_WINDOW_RANK] = {1, 1};
    int64_t reaches[FIRST_WINDOW_AXIS + MAX_WINDOW_RANK] = {0};
    for (int i = 0; i < window->rank; i++) {
        strides[FIRST_WINDOW_AXIS + i] = window->strides[i];
        reaches[FIRST_WINDOW_AXIS + i] = window_extent(window, i) - 1;
    }
    size_t rank = FIRST_WINDOW_AXIS + (size_t)window->rank;
    IrValue *last = build_with_real(node, "subtract", build_shape(node, data), 1);
    IrValue *beyond = APPLY(node, "floor_mod", last, build_ints(node, strides, rank));
    IrValue *total = build_with_real(
        node, "maximum", APPLY(node, "subtract", build_ints(node, reaches, rank), beyond), 0);
    IrValue *halves[] = {build_with_real(node, "floor_divide", total, 2), NULL};
    halves[1] = APPLY(node, "subtract", total, halves[0]);
    bool is_upper = window->auto_pad == PAD_SAME_UPPER;
    return build_padded(node, data, halves[!is_upper], halves[is_upper], fill);
}

Label window_op_name(const char *stem, const OnnxWindow *window, const char *suffix) {
    Label name = {""};
    label_append(&name, "%s%dd%s", stem, window->rank, suffix);
    return name;
}
