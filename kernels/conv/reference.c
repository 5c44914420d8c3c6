// Convolution as its definition has it, one output at a time.
#include "kernels/gemm/reference.h"

#include "kernels/conv/conv.h"
#include "vm/core/thread_pool.h"

typedef struct Reference {
    const ConvShape *conv;
    const void *data;
    const void *filters;
    const Tensor *out;
} Reference;

// The input pixel that an output pixel meets at this tap, or -1 if there is none.
static int64_t find_input(const ConvShape *conv, int64_t pixel, int64_t tap) {
    int64_t input = 0;
    for (int64_t i = conv->window.rank - 1, stride = 1; i >= 0; i--) {
        const WindowAxis *axis = &conv->window.axes[i];
        int64_t reach = tap % axis->kernel * axis->dilation - axis->pad_before;
        int64_t place = pixel % axis->out * axis->stride + reach;
        if (conv->is_transposed) {
            int64_t distance = pixel % axis->out - reach;
            place = distance % axis->stride ? -1 : distance / axis->stride;
        }
        if (place < 0 || place >= axis->in) {
            return -1;
        }
        input += place * stride;
        stride *= axis->in;
        pixel /= axis->out;
        tap /= axis->kernel;
    }
    return input;
}

static void compute_outputs(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    static const uint64_t ZERO = 0;
    const Reference *job = data;
    const ConvShape *conv = job->conv;
    int64_t inputs = conv->in_channels / conv->groups;
    int64_t outputs = conv->out_channels / conv->groups;
    int64_t taps = window_taps(&conv->window);
    int64_t plane = window_inputs(&conv->window);
    int64_t pixels = window_outputs(&conv->window);
    for (int64_t i = begin; i < end; i++) {
        int64_t channel = i / pixels % conv->out_channels;
        int64_t first_input = channel / outputs * inputs;
        int64_t image = (i / pixels / conv->out_channels * conv->in_channels + first_input) * plane;
        int64_t filter = conv->is_transposed ? channel % outputs * conv->in_channels + first_input
                                             : channel * inputs;
        Sum sum = {0};
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t input = find_input(conv, i % pixels, tap);
            // Padding counts as zeros, which matters to a weight that is not finite.
            if (input >= 0 || !conv->is_transposed) {
                sum_add_products(&sum, job->out->dtype,
                                 input < 0 ? (Strided){&ZERO}
                                           : (Strided){job->data, image + input, plane},
                                 (Strided){job->filters, filter * taps + tap, taps}, inputs);
            }
        }
        sum_store(sum, job->out->dtype, job->out->data, i);
    }
}

bool conv_reference(Context *context, const ConvShape *conv, const void *data, const void *filters,
                    const Tensor *out) {
    int64_t inputs = conv->in_channels / conv->groups;
    return parallel_for(context, out->count,
                        100 + (double)window_taps(&conv->window) * (100 + 4 * (double)inputs),
                        compute_outputs, &(Reference){conv, data, filters, out});
}
