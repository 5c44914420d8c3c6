// Resizing any axes of a tensor: where each new position lies, and how it is interpolated.
#pragma once

#include "vm/op/authoring.h"

typedef enum Interpolation {
    INTERPOLATE_NEAREST,
    INTERPOLATE_LINEAR,
    INTERPOLATE_CUBIC
} Interpolation;

// How a position in the result maps to one in the source.
typedef enum Transform {
    TRANSFORM_HALF_PIXEL,
    TRANSFORM_ALIGN_CORNERS,
    TRANSFORM_ASYMMETRIC,
    TRANSFORM_PYTORCH_HALF_PIXEL,
    TRANSFORM_TF_HALF_PIXEL,
    TRANSFORM_CROP,                 // spans `start` to `end`, and extrapolates outside the source
    TRANSFORM_HALF_PIXEL_SYMMETRIC, // the centres stay together if the length is not whole
} Transform;

// The choices of an attribute that follow "half_pixel", up to TRANSFORM_CROP.
#define LATER_TRANSFORM_NAMES                                                                      \
    "align_corners", "asymmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn",                   \
        "tf_crop_and_resize"

typedef enum Rounding {
    ROUND_HALF_AWAY,
    ROUND_HALF_DOWN,
    ROUND_HALF_UP,
    ROUND_DOWN,
    ROUND_UP,
} Rounding;

typedef struct ResampleAxis {
    int axis;
    float length;      // the source's size times the scale; the result's size need only be near it
    double start, end; // as fractions of the source
    bool repeats;      // the result is a whole multiple, and repeats each element equally often
    float scale;       // if not 0, positions are divided by it, as ONNX has it
    // For exact positions: so many elements of the source become so many of the result.
    double from, to;
    double slack; // the relative error that rounding to float32 may have left in `to`
} ResampleAxis;

typedef struct Resampling {
    Interpolation method;
    Transform transform;
    Rounding rounding;
    double cubic_alpha;
    bool excludes_outside; // taps beyond the source get no weight
    bool antialiases;      // the filter widens as much as an axis shrinks
    bool is_exact;         // otherwise positions and sums are rounded to float32, as TVM's are
    double extrapolation;
    int axis_count;
    ResampleAxis axes[MAX_RANK]; // in any order
} Resampling;

// The dtype in which elements of this one are interpolated.
DType resample_dtype(const Resampling *how, DType dtype);

// Yields a result, unless it has elements and the first operand has none.
bool resample_yield(OpCall *call, DType dtype, const Shape *shape);

// Neither tensor may be empty.
bool resample(const OpCall *call, const Resampling *how, const Tensor *in, const Tensor *out);

// The method that a name such as "linear", "trilinear" or "nearest" stands for.
Interpolation interpolation_named(const char *name);

// Where position `index` of `size` falls when they span the fractions `start` to `end` of `source`.
float crop_position(int64_t index, int64_t size, float start, float end, int64_t source);

// For the four elements around a position that lies `fraction` past the second.
void cubic_weights(double fraction, double alpha, double out_weights[4]);
