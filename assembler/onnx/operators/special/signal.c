// Fourier transforms, and the windows and filter banks that go with them.
#include <math.h>

#include "assembler/onnx/build.h"

enum { FIRST_OPSET_WITH_AXIS_INPUT = 20, FIRST_OPSET_WITH_HAMMING_TERMS = 29 };

static IrValue *translate_dft(OnnxNode *node) {
    enum { DATA, LENGTH, AXIS };
    IrValue *const *in = node->in;
    int64_t fixed = node->opset < FIRST_OPSET_WITH_AXIS_INPUT ? node_int(node, "axis", 1) : -2;
    const NamedAttr *attrs = NAMED({"inverse", BOOL_VALUE(node_int(node, "inverse", 0) != 0)},
                                   {"onesided", BOOL_VALUE(node_int(node, "onesided", 0) != 0)});
    IrValue *operands[] = {in[DATA], in[AXIS] ? in[AXIS] : build_int(node, fixed), in[LENGTH]};
    return node_apply(node, "spectrum", attrs, operands, in[LENGTH] ? 3 : 2);
}

static IrValue *integer_input(OnnxNode *node, int input) {
    return build_cast(node, build_scalar(node, node->in[input]), DTYPE_INT64);
}

static IrValue *translate_stft(OnnxNode *node) {
    enum { SIGNAL, STEP, WINDOW, LENGTH };
    IrValue *const *in = node->in;
    IrValue *samples = build_dim(node, in[SIGNAL], 1);
    IrValue *length = in[WINDOW] ? build_dim(node, in[WINDOW], 0) : samples;
    length = in[LENGTH] ? integer_input(node, LENGTH) : length;
    IrValue *step = integer_input(node, STEP);
    IrValue *later = APPLY(node, "floor_divide", APPLY(node, "subtract", samples, length), step);
    IrValue *starts =
        APPLY(node, "multiply", build_iota(node, build_with_real(node, "add", later, 1)), step);
    IrValue *places =
        APPLY(node, "add", build_unsqueeze(node, starts, 1, 1), build_iota(node, length));
    // PyTorch leaves out the last axis of a real signal.
    IrValue *signal = build_unsqueeze(node, in[SIGNAL], 2, rank_of(in[SIGNAL]) == 2);
    IrValue *frames = build_take(node, signal, places, 1);
    if (in[WINDOW]) {
        frames = APPLY(node, "multiply", frames, build_unsqueeze(node, in[WINDOW], 1, 1));
    }
    return APPLY_WITH(node, "spectrum",
                      NAMED({"onesided", BOOL_VALUE(node_int(node, "onesided", 1) != 0)}), frames,
                      build_int(node, 2));
}

static IrValue *precise(OnnxNode *node, IrValue *value) {
    return build_cast(node, build_scalar(node, value), DTYPE_FLOAT64);
}

static IrValue *precise_iota(OnnxNode *node, IrValue *count) {
    return build_cast(node, build_iota(node, count), DTYPE_FLOAT64);
}

static IrValue *as_output_dtype(OnnxNode *node, IrValue *value) {
    return build_cast(node, value, node_dtype(node, "output_datatype", DTYPE_FLOAT32));
}

// A sum of cosines.
static IrValue *cosine_window(OnnxNode *node, const double terms[3]) {
    IrValue *period = build_with_real(node, "subtract", precise(node, node->in[0]),
                                      !node_int(node, "periodic", 1));
    IrValue *turns = APPLY(node, "divide", precise_iota(node, integer_input(node, 0)), period);
    IrValue *window = build_real(node, DTYPE_FLOAT64, terms[0]);
    for (int k = 1; k < 3; k++) {
        IrValue *wave = APPLY(node, "cos", build_with_real(node, "multiply", turns, 2 * M_PI * k));
        window = APPLY(node, "add", window, build_with_real(node, "multiply", wave, terms[k]));
    }
    return as_output_dtype(node, window);
}

static IrValue *translate_blackman_window(OnnxNode *node) {
    return cosine_window(node, (double[]){0.42, -0.5, 0.08});
}

static IrValue *translate_hann_window(OnnxNode *node) {
    return cosine_window(node, (double[]){0.5, -0.5, 0});
}

static IrValue *translate_hamming_window(OnnxNode *node) {
    if (node->opset < FIRST_OPSET_WITH_HAMMING_TERMS) {
        return cosine_window(node, (double[]){25.0 / 46, -21.0 / 46, 0});
    }
    return cosine_window(
        node, (double[]){node_real(node, "alpha", 0.54F), -node_real(node, "beta", 0.46F), 0});
}

enum { BANDS, DFT_LENGTH, SAMPLE_RATE, LOWEST_HERTZ, HIGHEST_HERTZ };

// Mels are proportional to log(1 + hertz / MEL_CORNER).
static const double MEL_CORNER = 700;

// The spectrum's bins at which the bands' triangles start, peak and end.
static IrValue *band_edges(OnnxNode *node) {
    IrValue *mels[2];
    for (int i = 0; i < 2; i++) {
        IrValue *ratio =
            build_with_real(node, "divide", precise(node, node->in[LOWEST_HERTZ + i]), MEL_CORNER);
        mels[i] = APPLY(node, "log", build_with_real(node, "add", ratio, 1));
    }
    IrValue *count = build_with_real(node, "add", integer_input(node, BANDS), 2);
    IrValue *step =
        APPLY(node, "divide", APPLY(node, "subtract", mels[1], mels[0]), precise(node, count));
    IrValue *spaced =
        APPLY(node, "add", APPLY(node, "multiply", precise_iota(node, count), step), mels[0]);
    IrValue *hertz = build_with_real(
        node, "multiply", build_with_real(node, "subtract", APPLY(node, "exp", spaced), 1),
        MEL_CORNER);
    IrValue *points = build_with_real(node, "add", precise(node, node->in[DFT_LENGTH]), 1);
    return APPLY(node, "floor_divide", APPLY(node, "multiply", hertz, points),
                 precise(node, node->in[SAMPLE_RATE]));
}

// The line that is 0 at the foot and 1 at the peak, which lies towards `side`.
static IrValue *slope(OnnxNode *node, IrValue *bins, IrValue *foot, IrValue *peak, double side) {
    IrValue *width = APPLY(node, "abs", APPLY(node, "subtract", peak, foot));
    return APPLY(node, "divide",
                 build_with_real(node, "multiply", APPLY(node, "subtract", bins, foot), side),
                 width);
}

static IrValue *translate_mel_weight_matrix(OnnxNode *node) {
    IrValue *edges = band_edges(node);
    IrValue *peaks = build_slice(node, edges, 0, 1, -1);
    IrValue *half = build_with_real(node, "floor_divide", integer_input(node, DFT_LENGTH), 2);
    IrValue *bins =
        build_unsqueeze(node, precise_iota(node, build_with_real(node, "add", half, 1)), 1, 1);
    IrValue *sides =
        APPLY(node, "minimum", slope(node, bins, build_slice(node, edges, 0, 0, -2), peaks, 1),
              slope(node, bins, build_slice(node, edges, 0, 2, INT64_MAX), peaks, -1));
    return as_output_dtype(node, APPLY(node, "where", APPLY(node, "equal", bins, peaks),
                                       build_real(node, DTYPE_FLOAT64, 1),
                                       build_with_real(node, "maximum", sides, 0)));
}

const Translation signal_translations[] = {
    {"BlackmanWindow", 17, 1, translate_blackman_window},
    {"DFT", 17, 1, translate_dft},
    {"HammingWindow", 17, 1, translate_hamming_window},
    {"HannWindow", 17, 1, translate_hann_window},
    {"MelWeightMatrix", 17, 5, translate_mel_weight_matrix, .precision = AS_STORED},
    {"STFT", 17, 2, translate_stft},
    {0},
};
