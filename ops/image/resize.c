// Resizing and upsampling of images in one to three dimensions.
#include <math.h>

#include "ops/image/interpolation.h"
#include "ops/nn/window/layout.h"
#include "ops/nn/window/window.h"
#include "vm/op/arguments.h"

// An operator's `variant` is its spatial rank, with this flag or not.
enum { UPSAMPLES = 4 };

typedef struct Resize {
    int rank;
    int axes[MAX_SPATIAL_RANK];
    Shape result;
} Resize;

static bool is_dynamic(const OpCall *call) { return call->in_count > 1; }

static bool has_size_operand(const OpCall *call) {
    return is_dynamic(call) && !(call->op->variant & UPSAMPLES);
}

static bool read_sizes(OpCall *call, Resize *resize) {
    Ints sizes = {(const int64_t[]){THRICE(DIM_ANY)}, resize->rank};
    bool has_length = !is_dynamic(call) || tensor_is_static(&call->in[1]);
    int64_t roi_count = is_dynamic(call) ? call->in[2].count : attr_get(call, "roi")->count;
    if ((has_length && !read_list(call, "size", 1, &sizes)) ||
        !op_expect_dim(call, "the length of size", resize->rank, sizes.count) ||
        (roi_count != 0 &&
         !op_expect_dim(call, "the length of roi", 2 * resize->rank, roi_count))) {
        return false;
    }
    for (int i = 0; i < resize->rank; i++) {
        resize->result.dims[resize->axes[i]] = sizes.items[i];
    }
    return true;
}

static bool scale_axis(OpCall *call, const char *name, int operand, int64_t *size) {
    double scale = attr_real(call, name);
    if (is_dynamic(call)) {
        const Tensor *given = &call->in[operand];
        if (!expect_scalar(call, operand)) {
            return false;
        }
        if (!op_has_values(call, operand)) {
            *size = DIM_ANY;
            return true;
        }
        scale = element_as_real(given->data, given->dtype, 0);
    }
    if (!(scale > 0 && isfinite(scale))) {
        return op_fail(call, "expected %s to be positive and finite, but found %g", name, scale);
    }
    // TVM rounds a half to even while compiling, and upwards while running.
    double scaled = (float)((double)*size * scale);
    scaled = is_dynamic(call) ? round(scaled) : nearbyint(scaled);
    *size = dim_is_known(*size) ? element_as_int(&scaled, DTYPE_FLOAT64, 0) : DIM_ANY;
    return true;
}

static bool read_scales(OpCall *call, Resize *resize) {
    static const char *const NAMES[MAX_SPATIAL_RANK] = {"scale_d", "scale_h", "scale_w"};
    bool ok = true;
    for (int i = 0; ok && i < resize->rank; i++) {
        ok = scale_axis(call, NAMES[MAX_SPATIAL_RANK - resize->rank + i], 1 + i,
                        &resize->result.dims[resize->axes[i]]);
    }
    return ok;
}

static bool resize_geometry(OpCall *call, Resize *resize) {
    resize->rank = call->op->variant & ~UPSAMPLES;
    Layout layout;
    Shape logical;
    if (!layout_parse(call, "layout", data_letters(resize->rank), &layout) ||
        !layout_logical_shape(call, &layout, 0, &logical)) {
        return false;
    }
    for (int i = 0; i < resize->rank; i++) {
        if (layout.blocks[AXIS_SPATIAL + i]) {
            return op_fail(call, "expected a layout that splits no spatial axis, but found %s",
                           layout.text);
        }
        resize->axes[i] = layout.axes[AXIS_SPATIAL + i];
    }
    resize->result = tensor_shape(&call->in[0]);
    return call->op->variant & UPSAMPLES ? read_scales(call, resize) : read_sizes(call, resize);
}

static bool resize_shape(OpCall *call) {
    Resize resize;
    return resize_geometry(call, &resize) &&
           resample_yield(call, attr_dtype(call, "out_dtype", call->in[0].dtype), &resize.result);
}

static Resampling read_options(const OpCall *call) {
    Resampling how = {
        .method = interpolation_named(attr_string(call, "method")),
        .transform = attr_choice(call, "coordinate_transformation_mode"),
        .rounding = attr_choice(call, "rounding_method"),
        .cubic_alpha = attr_is_set(call, "cubic_alpha") ? attr_real(call, "cubic_alpha") : -0.5,
        .excludes_outside = attr_bool(call, "cubic_exclude"),
        .extrapolation = attr_real(call, "extrapolation_value"),
    };
    if (attr_is_set(call, "align_corners")) {
        bool aligned = attr_bool(call, "align_corners");
        how.transform = aligned ? TRANSFORM_ALIGN_CORNERS : TRANSFORM_ASYMMETRIC;
    }
    if (attr_is(call, "rounding_method", "")) {
        how.rounding = how.transform == TRANSFORM_ALIGN_CORNERS ? ROUND_HALF_AWAY : ROUND_DOWN;
    }
    return how;
}

// The region of interest lists every axis's start, then every end.
static float roi_bound(const OpCall *call, int index) {
    if (has_size_operand(call)) {
        const Tensor *roi = &call->in[2];
        return roi->count ? (float)element_as_real(roi->data, roi->dtype, index) : 0;
    }
    const Attr *roi = attr_get(call, "roi");
    return roi->count ? (float)roi->reals[index] : 0;
}

static bool resize_kernel(OpCall *call) {
    Resize resize;
    if (!resize_geometry(call, &resize)) {
        return false;
    }
    Resampling how = read_options(call);
    // TVM's image.resize2d ignores the rounding method for a whole multiple.
    bool may_repeat = how.transform == TRANSFORM_ASYMMETRIC &&
                      (how.rounding == ROUND_DOWN || (resize.rank == 2 && !is_dynamic(call)));
    for (int i = 0; i < resize.rank; i++) {
        int64_t in = call->in[0].dims[resize.axes[i]];
        int64_t out = call->out[0].dims[resize.axes[i]];
        // A size that is not whole gives the exact scale, as TVM's ONNX importer expects.
        float length = has_size_operand(call)
                           ? (float)element_as_real(call->in[1].data, call->in[1].dtype, i)
                           : (float)out;
        how.axes[how.axis_count++] = (ResampleAxis){
            .axis = resize.axes[i],
            .length = length,
            .start = roi_bound(call, i),
            .end = roi_bound(call, resize.rank + i),
            .repeats = may_repeat && out % in == 0 && length == (float)out,
        };
    }
    return resample(call, &how, &call->in[0], &call->out[0]);
}

// The choices are in the order of Transform and of Rounding.
#define TRANSFORM_ATTR                                                                             \
    CHOICE_ATTR("coordinate_transformation_mode", "half_pixel", LATER_TRANSFORM_NAMES)
#define RESIZE_OPTIONS(layout)                                                                     \
    STRING_ATTR("layout", layout), CHOICE_ATTR("method", "linear", "nearest_neighbor", "cubic"),   \
        TRANSFORM_ATTR,                                                                            \
        CHOICE_ATTR("rounding_method", "round", "round_prefer_floor", "round_prefer_ceil",         \
                    "floor", "ceil", ""),                                                          \
        REAL_ATTR("cubic_alpha", -0.5), INT_ATTR("cubic_exclude", 0, 0),                           \
        REAL_ATTR("extrapolation_value", 0), OPTIONAL_ATTR("out_dtype", ATTR_DTYPE, 0)
#define RESIZE_ATTRS(layout)                                                                       \
    ATTRS(OPTIONAL_ATTR("size", ATTR_INTS, ATTR_NON_NEGATIVE),                                     \
          OPTIONAL_ATTR("roi", ATTR_REALS, 0), RESIZE_OPTIONS(layout))
#define SCALE_ATTR(name) REQUIRED_ATTR(name, ATTR_REAL, 0)
#define UPSAMPLING_ATTRS(SCALE)                                                                    \
    ATTRS(SCALE("scale_h"), SCALE("scale_w"), STRING_ATTR("layout", "NCHW"),                       \
          CHOICE_ATTR("method", "nearest_neighbor", "bilinear", "bicubic", "linear", "cubic"),     \
          BOOL_ATTR("align_corners", false))
#define UPSAMPLING3D_ATTRS(SCALE)                                                                  \
    ATTRS(SCALE("scale_d"), SCALE("scale_h"), SCALE("scale_w"), STRING_ATTR("layout", "NCDHW"),    \
          CHOICE_ATTR("method", "nearest_neighbor", "trilinear", "tricubic", "linear", "cubic"),   \
          TRANSFORM_ATTR)
#define RESIZE(name, summary, operands, attrs, kind)                                               \
    {                                                                                              \
        name, summary, operands, attrs, resize_shape, resize_kernel, .variant = (kind),            \
                                                                     .id = OP_RESIZE               \
    }

static const OperandSpec DATA[] = {DATA_OPERAND, {0}};

const Op resize_ops[] = {
    RESIZE("image.resize1d", "Interpolates one spatial axis to a new size.", DATA,
           RESIZE_ATTRS("NCW"), 1),
    RESIZE("image.resize2d", "Interpolates two spatial axes to new sizes.", DATA,
           RESIZE_ATTRS("NCHW"), 2),
    RESIZE("image.resize3d", "Interpolates three spatial axes to new sizes.", DATA,
           RESIZE_ATTRS("NCDHW"), 3),
    RESIZE("dyn.image.resize2d", "image.resize2d with its size and region as operands.",
           OPERANDS(DATA_OPERAND, {"size", NUMBERS}, {"roi", NUMBERS}),
           ATTRS(UNUSED_ATTR("size"), UNUSED_ATTR("roi"), RESIZE_OPTIONS("NCHW")), 2),
    RESIZE("nn.upsampling", "Scales two spatial axes by the given factors.", DATA,
           UPSAMPLING_ATTRS(SCALE_ATTR), 2 | UPSAMPLES),
    RESIZE("nn.upsampling3d", "Scales three spatial axes by the given factors.", DATA,
           UPSAMPLING3D_ATTRS(SCALE_ATTR), 3 | UPSAMPLES),
    RESIZE("dyn.nn.upsampling", "nn.upsampling with its factors as operands.",
           OPERANDS(DATA_OPERAND, {"scale_h", NUMBERS}, {"scale_w", NUMBERS}),
           UPSAMPLING_ATTRS(UNUSED_ATTR), 2 | UPSAMPLES),
    RESIZE("dyn.nn.upsampling3d", "nn.upsampling3d with its factors as operands.",
           OPERANDS(DATA_OPERAND, {"scale_d", NUMBERS}, {"scale_h", NUMBERS}, {"scale_w", NUMBERS}),
           UPSAMPLING3D_ATTRS(UNUSED_ATTR), 3 | UPSAMPLES),
    {0},
};
