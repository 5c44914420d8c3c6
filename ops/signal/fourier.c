// Fourier transforms of whole signals and of their frames.
#include <math.h>

#include "kernels/fft/fft.h"
#include "vm/op/arguments.h"

// The inverse transform is the forward one with the real and imaginary parts exchanged.
typedef struct Dft {
    const double *in[2];
    double *out[2];
    int64_t length;
    double scale;
} Dft;

static bool dft_shape(OpCall *call) {
    Shape shape = tensor_shape(&call->in[0]);
    return op_expect_rank(call, 0, 1, MAX_RANK) && expect_shape(call, 1, &shape) &&
           shape_like_first(call) && op_yield(call, call->in[1].dtype, &shape);
}

static void read_row(const void *data, int64_t index, Complex *out_signal, int64_t stride) {
    const Dft *dft = data;
    int64_t start = index * dft->length;
    for (int64_t k = 0; k < dft->length; k++) {
        out_signal[k * stride] = (Complex){dft->in[0][start + k], dft->in[1][start + k]};
    }
}

static void write_row(const void *data, int64_t index, const Complex *spectrum, int64_t stride) {
    const Dft *dft = data;
    int64_t start = index * dft->length;
    for (int64_t k = 0; k < dft->length; k++) {
        dft->out[0][start + k] = spectrum[k * stride].re * dft->scale;
        dft->out[1][start + k] = spectrum[k * stride].im * dft->scale;
    }
}

static bool dft_kernel(OpCall *call) {
    bool inverse = attr_bool(call, "inverse");
    Dft dft = {.length = call->in[0].dims[call->in[0].rank - 1]};
    dft.scale = inverse ? 1 / (double)dft.length : 1;
    Tensor out[2];
    for (int part = 0; part < 2; part++) {
        Tensor in;
        if (!op_convert(call, &call->in[part], DTYPE_FLOAT64, &in) ||
            !op_stage(call, &call->out[part], DTYPE_FLOAT64, &out[part])) {
            return false;
        }
        dft.in[part ^ inverse] = in.data;
        dft.out[part ^ inverse] = out[part].data;
    }
    FourierBatch batch = {out[0].count / dft.length, dft.length, read_row, write_row, &dft};
    return fft_run(call->context, call->tuned, &batch) &&
           op_convert_into(call, &out[0], &call->out[0]) &&
           op_convert_into(call, &out[1], &call->out[1]);
}

typedef struct Stft {
    int64_t n_fft, hop, window_length;
    int64_t samples, bins, frames;
    double scale;
    const double *signals;
    const double *window;
    Complex *out;
} Stft;

static int64_t attr_or_default(const OpCall *call, const char *name, int64_t fallback) {
    return attr_int(call, name) == -1 ? fallback : attr_int(call, name);
}

static bool stft_geometry(const OpCall *call, Stft *stft) {
    if (!op_expect_rank(call, 0, 1, 2) || !op_expect_rank(call, 1, 1, 1)) {
        return false;
    }
    stft->n_fft = attr_int(call, "n_fft");
    stft->hop = attr_or_default(call, "hop_length", stft->n_fft / 4);
    stft->window_length = attr_or_default(call, "win_length", stft->n_fft);
    stft->samples = call->in[0].dims[call->in[0].rank - 1];
    if (stft->hop < 1 || stft->window_length < 1 || stft->window_length > stft->n_fft) {
        return op_fail(call,
                       "expected a positive hop_length and a win_length from 1 to n_fft, but found "
                       "hop_length=%" PRId64 ", win_length=%" PRId64 " and n_fft=%" PRId64,
                       stft->hop, stft->window_length, stft->n_fft);
    }
    int64_t weights = call->in[1].dims[0];
    if (dim_is_known(weights) && weights < stft->window_length) {
        return op_fail(call, "expected a window of win_length=%" PRId64 ", but found %" PRId64,
                       stft->window_length, weights);
    }
    if (dim_is_known(stft->samples) && stft->samples < stft->n_fft) {
        return op_fail(call, "expected at least n_fft=%" PRId64 " samples, but found %" PRId64,
                       stft->n_fft, stft->samples);
    }
    stft->bins = attr_bool(call, "onesided") ? stft->n_fft / 2 + 1 : stft->n_fft;
    stft->frames = dim_add(dim_divide(dim_subtract(stft->samples, stft->n_fft), stft->hop), 1);
    stft->scale = attr_bool(call, "normalized") ? 1 / sqrt((double)stft->n_fft) : 1;
    return true;
}

static bool stft_shape(OpCall *call) {
    Stft stft;
    if (!stft_geometry(call, &stft)) {
        return false;
    }
    Shape shape = {0};
    shape_extend(&shape, call->in[0].dims, call->in[0].rank - 1);
    shape_extend(&shape, (int64_t[]){stft.bins, stft.frames, 2}, 3);
    return op_yield(call, call->in[0].dtype, &shape);
}

static void read_frame(const void *data, int64_t index, Complex *out_signal, int64_t stride) {
    const Stft *stft = data;
    const double *frame =
        stft->signals + index / stft->frames * stft->samples + index % stft->frames * stft->hop;
    for (int64_t k = 0; k < stft->window_length; k++) {
        out_signal[k * stride] = (Complex){frame[k] * stft->window[k], 0};
    }
}

// TVM transforms over the window's length, not over n_fft, so a shorter window's bins repeat.
static void write_frame(const void *data, int64_t index, const Complex *spectrum, int64_t stride) {
    const Stft *stft = data;
    Complex *out =
        stft->out + index / stft->frames * stft->bins * stft->frames + index % stft->frames;
    for (int64_t bin = 0, k = 0; bin < stft->bins; bin++) {
        out[bin * stft->frames] =
            (Complex){spectrum[k * stride].re * stft->scale, spectrum[k * stride].im * stft->scale};
        k = k + 1 < stft->window_length ? k + 1 : 0;
    }
}

static bool stft_kernel(OpCall *call) {
    Stft stft;
    Tensor signals, window, out;
    if (!stft_geometry(call, &stft) || !op_convert(call, &call->in[0], DTYPE_FLOAT64, &signals) ||
        !op_convert(call, &call->in[1], DTYPE_FLOAT64, &window) ||
        !op_stage(call, &call->out[0], DTYPE_FLOAT64, &out)) {
        return false;
    }
    stft.signals = signals.data;
    stft.window = window.data;
    stft.out = out.data;
    FourierBatch batch = {out.count / 2 / stft.bins, stft.window_length, read_frame, write_frame,
                          &stft};
    return fft_run(call->context, call->tuned, &batch) &&
           op_convert_into(call, &out, &call->out[0]);
}

const Op fourier_ops[] = {
    {
        .name = "dft",
        .summary =
            "The discrete Fourier transform along the last axis, as real and imaginary parts.",
        .operands = OPERANDS({"re_data", FLOATS}, {"im_data", FLOATS}),
        .attrs = ATTRS(BOOL_ATTR("inverse", false)),
        .shape = dft_shape,
        .kernel = dft_kernel,
    },
    {
        .name = "stft",
        .summary =
            "The Fourier transform of each windowed frame of a signal, as (bins, frames, 2).",
        .operands = OPERANDS({"data", FLOATS}, {"window", NUMBERS}),
        .attrs = ATTRS(INT_ATTR("n_fft", 0, -1), INT_ATTR("hop_length", 0, -1),
                       INT_ATTR("win_length", 0, -1), BOOL_ATTR("normalized", false),
                       BOOL_ATTR("onesided", true)),
        .shape = stft_shape,
        .kernel = stft_kernel,
    },
    {0},
};
