// Resizing any axes by scales or to sizes that an operand gives, with ONNX's options.
#include <float.h>
#include <math.h>

#include "ops/image/interpolation.h"
#include "ops/table.h"
#include "vm/op/arguments.h"

enum { DATA, AMOUNTS, REGION };

// In the order of the attribute's choices.
typedef enum Sizing { BY_SCALES, TO_SIZES, WITHIN_SIZES, AROUND_SIZES } Sizing;

typedef struct Rescaling {
    Resampling how;
    Shape result;
} Rescaling;

static bool read_axes(const OpCall *call, Resampling *how) {
    Ints axes = attr_ints(call, "axis");
    unsigned seen = 0;
    for (int i = 0; i < axes.count; i++) {
        int axis;
        if (!op_axis(call, axes.items[i], call->in[DATA].rank, &axis)) {
            return false;
        }
        if (seen >> axis & 1) {
            return op_fail(call, "expected different axes, but found %d twice", axis);
        }
        seen |= 1U << axis;
        how->axes[how->axis_count++] = (ResampleAxis){axis, .end = 1};
    }
    return expect_shape(call, AMOUNTS, &(Shape){1, {axes.count}}) &&
           (call->in_count <= REGION || expect_shape(call, REGION, &(Shape){1, {2 * axes.count}}));
}

// `bias` is added to the new length before its fraction is dropped.
static void scale_axis(Rescaling *rescaling, ResampleAxis *axis, float scale, float bias) {
    int64_t *size = &rescaling->result.dims[axis->axis];
    axis->scale = scale;
    axis->length = (float)*size * scale;
    float whole = axis->length + bias;
    if (scale != 1) {
        *size = dim_is_known(*size) ? element_as_int(&whole, DTYPE_FLOAT32, 0) : DIM_ANY;
    }
}

static void forget_sizes(Rescaling *rescaling) {
    for (int i = 0; i < rescaling->how.axis_count; i++) {
        rescaling->result.dims[rescaling->how.axes[i].axis] = DIM_ANY;
    }
}

static bool apply_scales(OpCall *call, Rescaling *rescaling) {
    const Tensor *scales = &call->in[AMOUNTS];
    if (!op_has_values(call, AMOUNTS)) {
        forget_sizes(rescaling);
        return true;
    }
    for (int i = 0; i < rescaling->how.axis_count; i++) {
        double scale = element_as_real(scales->data, scales->dtype, i);
        if (!(scale >= FLT_MIN && scale <= FLT_MAX)) {
            return op_fail(call, "expected positive, finite scales, but found %g", scale);
        }
        ResampleAxis *axis = &rescaling->how.axes[i];
        axis->from = 1;
        axis->to = scale;
        axis->slack = FLT_EPSILON / 2;
        scale_axis(rescaling, axis, (float)scale, 0);
    }
    return true;
}

// Gives every axis the smallest or the largest of their scales.
static void keep_aspect_ratio(Rescaling *rescaling, Sizing sizing) {
    Resampling *how = &rescaling->how;
    ResampleAxis chosen = how->axes[0];
    for (int i = 1; i < how->axis_count; i++) {
        bool is_smaller = how->axes[i].to * chosen.from < chosen.to * how->axes[i].from;
        chosen = is_smaller == (sizing == WITHIN_SIZES) ? how->axes[i] : chosen;
    }
    for (int i = 0; i < how->axis_count; i++) {
        ResampleAxis *axis = &how->axes[i];
        int64_t *size = &rescaling->result.dims[axis->axis];
        double exact = (double)*size * chosen.to / chosen.from + 0.5;
        axis->from = chosen.from;
        axis->to = chosen.to;
        scale_axis(rescaling, axis, chosen.scale, 0.5F);
        *size = how->is_exact ? element_as_int(&exact, DTYPE_FLOAT64, 0) : *size;
    }
}

static bool apply_sizes(OpCall *call, Sizing sizing, Rescaling *rescaling) {
    Resampling *how = &rescaling->how;
    Ints sizes = {0};
    if (tensor_is_static(&call->in[AMOUNTS]) && !op_operand_ints(call, AMOUNTS, &sizes)) {
        return false;
    }
    bool knows_all = sizes.count == how->axis_count;
    for (int i = 0; i < sizes.count; i++) {
        ResampleAxis *axis = &how->axes[i];
        int64_t *size = &rescaling->result.dims[axis->axis];
        if (dim_is_known(sizes.items[i]) && sizes.items[i] < 0) {
            return op_fail(call, "expected sizes of 0 or more, but found %" PRId64, sizes.items[i]);
        }
        knows_all &= sizing == TO_SIZES || (dim_is_known(*size) && dim_is_known(sizes.items[i]));
        axis->length = (float)sizes.items[i];
        axis->scale = *size ? axis->length / (float)*size : 1;
        axis->from = *size ? (double)*size : 1;
        axis->to = *size ? (double)sizes.items[i] : 1;
        *size = sizing == TO_SIZES ? sizes.items[i] : *size;
    }
    if (knows_all && sizing != TO_SIZES) {
        keep_aspect_ratio(rescaling, sizing);
    }
    if (!knows_all) {
        forget_sizes(rescaling);
    }
    return true;
}

static bool resize_axes_geometry(OpCall *call, Rescaling *out_rescaling) {
    out_rescaling->how = (Resampling){
        .method = attr_choice(call, "mode"),
        .transform = attr_choice(call, "coordinate_transformation_mode"),
        .rounding = ROUND_HALF_DOWN + attr_choice(call, "nearest_mode"),
        .cubic_alpha = attr_real(call, "cubic_alpha"),
        .excludes_outside = attr_bool(call, "exclude_outside"),
        .antialiases = attr_bool(call, "antialias"),
        .is_exact = attr_bool(call, "exact"),
        .extrapolation = attr_real(call, "extrapolation_value"),
    };
    out_rescaling->result = tensor_shape(&call->in[DATA]);
    Sizing sizing = attr_choice(call, "sizing");
    if (sizing != BY_SCALES && !dtype_in(call->in[AMOUNTS].dtype, INTEGERS)) {
        return op_fail(call, "expected integer sizes, but found %s",
                       dtype_name(call->in[AMOUNTS].dtype));
    }
    return read_axes(call, &out_rescaling->how) &&
           (sizing == BY_SCALES ? apply_scales(call, out_rescaling)
                                : apply_sizes(call, sizing, out_rescaling));
}

static bool resize_axes_shape(OpCall *call) {
    Rescaling rescaling;
    return resize_axes_geometry(call, &rescaling) &&
           resample_yield(call, call->in[DATA].dtype, &rescaling.result);
}

static bool resize_axes_kernel(OpCall *call) {
    Rescaling rescaling;
    if (!resize_axes_geometry(call, &rescaling)) {
        return false;
    }
    Resampling *how = &rescaling.how;
    const Tensor *out = &call->out[0];
    for (int i = 0; call->in_count > REGION && i < how->axis_count; i++) {
        const Tensor *region = &call->in[REGION];
        how->axes[i].start = element_as_real(region->data, region->dtype, i);
        how->axes[i].end = element_as_real(region->data, region->dtype, how->axis_count + i);
    }
    if (how->method == INTERPOLATE_NEAREST || dtype_in(out->dtype, FLOATS)) {
        return resample(call, how, &call->in[DATA], out);
    }
    Tensor exact;
    Tensor rounded = {0};
    return op_stage(call, out, resample_dtype(how, out->dtype), &exact) &&
           resample(call, how, &call->in[DATA], &exact) &&
           op_apply(call, op_find(&OP_TABLE, "round_even"), &exact, 1, NULL, &rounded) &&
           op_convert_into(call, &rounded, out);
}

const Op resize_axes_ops[] = {
    {"image.resample",
     "Resizes some axes as ONNX's Resize does: by a scale for each, or to, within or around a size "
     "for each. Unless exact is set, it finds positions and interpolates in float32.",
     OPERANDS(DATA_OPERAND, {"amounts", NUMBERS}, {"roi", FLOATS, OPERAND_OPTIONAL}),
     // The choices are in the order of Sizing, Interpolation, Transform and Rounding.
     ATTRS(INTS_ATTR("axis", 0, -1),
           CHOICE_ATTR("sizing", "scale", "stretch", "not_larger", "not_smaller"),
           CHOICE_ATTR("mode", "nearest", "linear", "cubic"),
           CHOICE_ATTR("coordinate_transformation_mode", "half_pixel", LATER_TRANSFORM_NAMES,
                       "half_pixel_symmetric"),
           CHOICE_ATTR("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
           REAL_ATTR("cubic_alpha", -0.75), BOOL_ATTR("exclude_outside", false),
           BOOL_ATTR("antialias", false), REAL_ATTR("extrapolation_value", 0),
           BOOL_ATTR("exact", false)),
     resize_axes_shape, resize_axes_kernel, .traits = OP_IS_INTERNAL, .id = OP_RESAMPLE},
    {0},
};
