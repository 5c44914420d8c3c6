// Where the maxima of max pooling lie.
#include <math.h>

#include "ops/nn/pooling/pool.h"

enum { LINES_PER_POLL = 16 };

typedef struct Search {
    const Context *context;
    Pool pool;
    Tensor data; // float64
    int64_t *out;
    bool column_major;
} Search;

static bool read_window(const OpCall *call, Window *out_window) {
    Shape shape = tensor_shape(&call->in[0]);
    int64_t kernel[MAX_SPATIAL_RANK];
    return op_expect_rank(call, 0, AXIS_SPATIAL + 1, AXIS_SPATIAL + MAX_SPATIAL_RANK) &&
           window_list(call, "pool_size", shape.rank - AXIS_SPATIAL, kernel) &&
           window_read(call, &shape, kernel, out_window) && window_slide(call, out_window, false);
}

static bool argmax_pool_shape(OpCall *call) {
    Window window;
    if (!read_window(call, &window)) {
        return false;
    }
    const int64_t *dims = call->in[0].dims;
    Shape shape = window_result(&window, dims[AXIS_BATCH], dims[AXIS_CHANNEL]);
    return op_yield(call, DTYPE_INT64, &shape);
}

// The place within one image, whose window has three axes. -1 if there is only padding.
static int64_t find_maximum(const Search *search, const double *image, const Terms *inputs) {
    const WindowAxis *axes = search->pool.window.axes;
    int64_t found = -1;
    double best = -INFINITY;
    for (int64_t i = 0, lines = 0; i < inputs[0].count; i++) {
        int64_t z = inputs[0].first + i * axes[0].dilation;
        for (int64_t j = 0; j < inputs[1].count; j++) {
            if (++lines % LINES_PER_POLL == 0 && context_must_stop(search->context)) {
                return found;
            }
            int64_t line = (z * axes[1].in + inputs[1].first + j * axes[1].dilation) * axes[2].in;
            for (int64_t k = 0; k < inputs[2].count; k++) {
                int64_t position = line + inputs[2].first + k * axes[2].dilation;
                double value = image[position];
                if (isnan(value)) {
                    return position;
                }
                // In arithmetic, since a branch would often be mispredicted.
                found += (position - found) * ((found < 0) | (value > best));
                best = value > best ? value : best;
            }
        }
    }
    return found;
}

static int64_t in_column_major(const WindowAxis *axes, int64_t position) {
    int64_t line = position / axes[2].in;
    return (position % axes[2].in * axes[1].in + line % axes[1].in) * axes[0].in +
           line / axes[1].in;
}

static void search_windows(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Search *search = data;
    const WindowAxis *axes = search->pool.window.axes;
    for (int64_t item = begin; item < end;) {
        int64_t line = item / axes[2].out;
        int64_t origin = line / axes[1].out / axes[0].out * axes[0].in * axes[1].in * axes[2].in;
        Terms inputs[] = {pool_inputs(&search->pool, 0, line / axes[1].out % axes[0].out),
                          pool_inputs(&search->pool, 1, line % axes[1].out),
                          {0}};
        for (int64_t x = item % axes[2].out; x < axes[2].out && item < end; x++, item++) {
            inputs[2] = pool_inputs(&search->pool, 2, x);
            int64_t found =
                find_maximum(search, (const double *)search->data.data + origin, inputs);
            search->out[item] =
                found < 0 ? found
                          : origin + (search->column_major ? in_column_major(axes, found) : found);
        }
    }
}

static bool argmax_pool_kernel(OpCall *call) {
    Search search = {call->context, .out = call->out[0].data,
                     .column_major = attr_bool(call, "column_major")};
    Window window;
    if (!read_window(call, &window) ||
        !op_convert(call, &call->in[0], DTYPE_FLOAT64, &search.data)) {
        return false;
    }
    double cost = 8;
    for (int axis = 0; axis < MAX_SPATIAL_RANK; axis++) {
        int own = axis - (MAX_SPATIAL_RANK - window.rank);
        WindowAxis along = own < 0 ? (WindowAxis){1, 1, 1, 1, 1} : window.axes[own];
        search.pool.window.axes[axis] = along;
        cost *= (double)min_int(along.kernel, along.in) + 1;
    }
    return parallel_for(call->context, call->out[0].count, cost, search_windows, &search) &&
           context_poll(call->context);
}

const Op argmax_pool_ops[] = {
    {"nn.argmax_pool",
     "For each window over the axes after the second, where its first maximum lies in the "
     "flattened data.",
     OPERANDS({"data", FLOATS | 1 << DTYPE_INT8 | 1 << DTYPE_UINT8}),
     ATTRS(INTS_ATTR("pool_size", ATTR_POSITIVE, 1), INTS_ATTR("strides", ATTR_POSITIVE, 1),
           INTS_ATTR("dilation", ATTR_POSITIVE, 1), INTS_ATTR("padding", ATTR_NON_NEGATIVE, 0),
           BOOL_ATTR("column_major", false)),
     argmax_pool_shape, argmax_pool_kernel, .traits = OP_IS_INTERNAL},
    {0},
};
