#include "ops/nn/window/window.h"

#include "vm/op/arguments.h"

const char *data_letters(int spatial_rank) {
    static const char *const LETTERS[] = {"NCW", "NCHW", "NCDHW"};
    return LETTERS[spatial_rank - 1];
}

const char *weight_letters(int spatial_rank) {
    static const char *const LETTERS[] = {"OIW", "OIHW", "OIDHW"};
    return LETTERS[spatial_rank - 1];
}

// TVM's importers write lists such as `strides=[1, 1]` whatever the rank.
static bool is_uniform(Ints list) {
    bool uniform = list.count > 0;
    for (int i = 1; i < list.count; i++) {
        uniform &= list.items[i] == list.items[0];
    }
    return uniform;
}

bool window_list(const OpCall *call, const char *attribute, int rank, int64_t *out_values) {
    Ints list = attr_ints(call, attribute);
    if (list.count != rank && !is_uniform(list)) {
        return op_fail(call, "expected %s to have %d value%s, but found %d", attribute, rank,
                       rank == 1 ? "" : "s", list.count);
    }
    for (int i = 0; i < rank; i++) {
        out_values[i] = list.items[i % list.count];
    }
    return true;
}

bool window_read_padding(const OpCall *call, Window *window) {
    int rank = window->rank;
    Ints padding = attr_ints(call, "padding");
    if (padding.count != rank && padding.count != 2 * rank && !is_uniform(padding)) {
        return op_fail(call, "expected padding to have %d or %d values, but found %d", rank,
                       2 * rank, padding.count);
    }
    for (int i = 0; i < rank; i++) {
        window->axes[i].pad_before = padding.items[i % padding.count];
        window->axes[i].pad_after = padding.items[(rank + i) % padding.count];
    }
    return true;
}

bool window_read(const OpCall *call, const Shape *data, const int64_t *kernel, Window *out_window) {
    int rank = data->rank - AXIS_SPATIAL;
    int64_t strides[MAX_SPATIAL_RANK];
    int64_t dilation[MAX_SPATIAL_RANK] = {1, 1, 1};
    // TVM leaves the dilation of a pool's gradient empty.
    bool is_dilated = attr_ints(call, "dilation").count > 0;
    if (!window_list(call, "strides", rank, strides) ||
        (is_dilated && !window_list(call, "dilation", rank, dilation))) {
        return false;
    }
    *out_window = (Window){.rank = rank};
    for (int i = 0; i < rank; i++) {
        out_window->axes[i] = (WindowAxis){
            .in = data->dims[AXIS_SPATIAL + i],
            .kernel = kernel[i],
            .stride = strides[i],
            .dilation = dilation[i],
        };
    }
    return window_read_padding(call, out_window);
}

bool window_slide(const OpCall *call, Window *window, bool ceil_mode) {
    for (int i = 0; i < window->rank; i++) {
        WindowAxis *axis = &window->axes[i];
        int64_t span = window_span(axis);
        int64_t padding = axis->pad_before + axis->pad_after;
        int64_t overhang = ceil_mode ? axis->stride - 1 : 0;
        int64_t missing =
            axis->in > 0 && dim_is_known(span) ? dim_subtract(span - padding, axis->in) : 0;
        if (missing > 0 && missing < axis->stride && attr_is_set(call, "short_data")) {
            axis->pad_after += attr_is(call, "short_data", "pad") ? missing : 0;
            overhang = attr_is(call, "short_data", "refuse") ? overhang : missing;
        }
        // The numbers are summed first, so that an axis which keeps its size keeps its name.
        int64_t growth = dim_subtract(padding + overhang + axis->stride, span);
        axis->out = dim_divide(dim_add(axis->in, growth), axis->stride);
        if (dim_is_known(axis->out) && axis->out < (axis->in > 0)) {
            return op_fail(call,
                           "expected a kernel that fits in the padded data, but on axis %c the "
                           "window spans %" PRId64 " and the padded size is %" PRId64,
                           data_letters(window->rank)[AXIS_SPATIAL + i], span,
                           dim_add(axis->in, padding));
        }
    }
    return true;
}

Shape window_result(const Window *window, int64_t batch, int64_t channels) {
    Shape shape = {AXIS_SPATIAL, {batch, channels}};
    for (int i = 0; i < window->rank; i++) {
        shape_push(&shape, window->axes[i].out);
    }
    return shape;
}

bool expect_gradient(const OpCall *call, const Shape *expected, const Shape *found) {
    for (int i = 0; i < expected->rank; i++) {
        if (dims_differ(expected->dims[i], found->dims[i])) {
            return op_fail(call, "expected a gradient of NCHW shape %s, but found %s",
                           dims_label(expected->dims, expected->rank).text,
                           dims_label(found->dims, found->rank).text);
        }
    }
    return true;
}
