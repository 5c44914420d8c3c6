// The Fourier transform along any axis of a tensor whose last axis holds the parts of a number.
#include "kernels/fft/fft.h"
#include "vm/op/arguments.h"

enum { DATA, AXIS, LENGTH };

// The tensors are seen as (outer, axis, inner, parts).
typedef struct Spectrum {
    int axis; // -1 while it is unknown
    bool is_inverse;
    bool is_mirrored; // the data is one side of a real signal's spectrum
    int64_t length;
    int64_t in_length, out_length;
    int64_t in_parts, out_parts;
    int64_t inner;
    const double *in;
    double *out;
} Spectrum;

static bool read_scalar(OpCall *call, int index, int64_t *out_value) {
    Ints values;
    if (!expect_scalar(call, index) || !op_operand_ints(call, index, &values)) {
        return false;
    }
    *out_value = values.items[0];
    return true;
}

static bool read_lengths(OpCall *call, Spectrum *s) {
    s->in_length = s->axis < 0 ? DIM_ANY : call->in[DATA].dims[s->axis];
    s->length = s->is_mirrored ? dim_multiply(dim_add(s->in_length, -1), 2) : s->in_length;
    if (call->in_count > LENGTH && !read_scalar(call, LENGTH, &s->length)) {
        return false;
    }
    if (dim_is_known(s->length) && s->length < 1) {
        return op_fail(call, "expected a positive length, but found %" PRId64, s->length);
    }
    bool is_halved = attr_bool(call, "onesided") && !s->is_inverse;
    s->out_length = is_halved ? dim_add(dim_divide(s->length, 2), 1) : s->length;
    return true;
}

static bool spectrum_geometry(OpCall *call, Spectrum *s) {
    const Tensor *data = &call->in[DATA];
    int64_t axis;
    *s = (Spectrum){-1, attr_bool(call, "inverse")};
    s->is_mirrored = s->is_inverse && attr_bool(call, "onesided");
    if (!op_expect_rank(call, DATA, 2, MAX_RANK) || !read_scalar(call, AXIS, &axis) ||
        (dim_is_known(axis) && !op_axis(call, axis, data->rank, &s->axis))) {
        return false;
    }
    if (s->axis == data->rank - 1) {
        return op_fail(call, "expected an axis before the last, but found %" PRId64, axis);
    }
    s->in_parts = data->dims[data->rank - 1];
    s->out_parts = s->is_mirrored ? 1 : 2;
    if (dims_differ(s->in_parts, 1) && dims_differ(s->in_parts, 2)) {
        return op_fail(call, "expected a last dimension of 1 or 2, but found %" PRId64,
                       s->in_parts);
    }
    return read_lengths(call, s);
}

static bool spectrum_shape(OpCall *call) {
    Spectrum s;
    if (!spectrum_geometry(call, &s)) {
        return false;
    }
    Shape shape = tensor_shape(&call->in[DATA]);
    for (int i = 0; i < shape.rank - 1; i++) {
        shape.dims[i] = s.axis < 0 ? DIM_ANY : shape.dims[i];
        shape.dims[i] = i == s.axis ? s.out_length : shape.dims[i];
    }
    shape.dims[shape.rank - 1] = s.out_parts;
    return op_yield(call, call->in[DATA].dtype, &shape);
}

// The inverse transform is the forward one between conjugates.
static void read_signal(const void *data, int64_t index, Complex *out_signal, int64_t stride) {
    const Spectrum *s = data;
    int64_t first = index / s->inner * s->in_length * s->inner + index % s->inner;
    for (int64_t k = 0; k < s->length; k++) {
        bool is_reflected = s->is_mirrored && k > s->length / 2;
        int64_t source = is_reflected ? s->length - k : k;
        out_signal[k * stride] = (Complex){0};
        if (source < s->in_length) {
            const double *parts = s->in + (first + source * s->inner) * s->in_parts;
            double imaginary = s->in_parts == 2 ? parts[1] : 0;
            out_signal[k * stride] =
                (Complex){parts[0], s->is_inverse != is_reflected ? -imaginary : imaginary};
        }
    }
}

static void write_spectrum(const void *data, int64_t index, const Complex *spectrum,
                           int64_t stride) {
    const Spectrum *s = data;
    int64_t first = index / s->inner * s->out_length * s->inner + index % s->inner;
    double scale = s->is_inverse ? 1 / (double)s->length : 1;
    for (int64_t k = 0; k < s->out_length; k++) {
        double *parts = s->out + (first + k * s->inner) * s->out_parts;
        parts[0] = spectrum[k * stride].re * scale;
        if (s->out_parts == 2) {
            parts[1] = spectrum[k * stride].im * (s->is_inverse ? -scale : scale);
        }
    }
}

static bool spectrum_kernel(OpCall *call) {
    Spectrum s;
    Tensor in;
    Tensor out;
    if (!spectrum_geometry(call, &s) || !op_convert(call, &call->in[DATA], DTYPE_FLOAT64, &in) ||
        !op_stage(call, &call->out[0], DTYPE_FLOAT64, &out)) {
        return false;
    }
    s.inner = dims_product(out.dims + s.axis + 1, out.rank - s.axis - 2);
    s.in = in.data;
    s.out = out.data;
    FourierBatch batch = {out.count / s.out_parts / s.out_length, s.length, read_signal,
                          write_spectrum, &s};
    return fft_run(call->context, call->tuned, &batch) &&
           op_convert_into(call, &out, &call->out[0]);
}

const Op spectrum_ops[] = {
    {"spectrum",
     "The Fourier transform along an axis, cut or padded to a length, of numbers whose real and "
     "imaginary parts lie along the last.",
     OPERANDS({"data", FLOATS}, {"axis", INTEGERS}, {"length", INTEGERS, OPERAND_OPTIONAL}),
     ATTRS(BOOL_ATTR("inverse", false), BOOL_ATTR("onesided", false)), spectrum_shape,
     spectrum_kernel, .traits = OP_IS_INTERNAL},
    {0},
};
