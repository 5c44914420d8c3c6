// Where the maxima of max pooling lie.
#include <math.h>

#include "kernels/pool/pool.h"
#include "vm/core/thread_pool.h"

enum { TAPS_PER_POLL = 1 << 16 };

typedef struct Search {
    const Context *context;
    Pool pool;
    const double *data;
    int64_t *out;
    bool column_major;
} Search;

// The place within one image, whose window has three axes. -1 if there is only padding.
static int64_t find_maximum(const Search *search, const double *image, const Terms *inputs) {
    const WindowAxis *axes = search->pool.window.axes;
    int64_t found = -1;
    double best = -INFINITY;
    for (int64_t i = 0, until_poll = TAPS_PER_POLL;
         i < inputs[0].count && inputs[1].count && inputs[2].count; i++) {
        int64_t z = inputs[0].first + i * axes[0].dilation;
        for (int64_t j = 0; j < inputs[1].count; j++) {
            int64_t line = (z * axes[1].in + inputs[1].first + j * axes[1].dilation) * axes[2].in;
            for (int64_t k = 0; k < inputs[2].count; k++) {
                if (--until_poll == 0) {
                    if (context_must_stop(search->context)) {
                        return found;
                    }
                    until_poll = TAPS_PER_POLL;
                }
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
            int64_t found = find_maximum(search, search->data + origin, inputs);
            search->out[item] =
                found < 0 ? found
                          : origin + (search->column_major ? in_column_major(axes, found) : found);
        }
    }
}

bool pool_argmax(Context *context, const Window *window, const double *data, bool column_major,
                 const Tensor *out) {
    Search search = {context, .data = data, .out = out->data, .column_major = column_major};
    double cost = 8;
    for (int axis = 0; axis < MAX_SPATIAL_RANK; axis++) {
        WindowAxis along = axis_from_end(window, MAX_SPATIAL_RANK - axis);
        search.pool.window.axes[axis] = along;
        cost *= (double)min_int(along.kernel, along.in) + 1;
    }
    return parallel_for(context, out->count, cost, search_windows, &search) &&
           context_poll(context);
}
