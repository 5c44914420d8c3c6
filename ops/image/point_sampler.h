// Reads images between their pixels. Channels are put last, so that the work of finding a point's
// neighbours is shared by all of them.
#pragma once

#include <math.h>

#include "kernels/gemm/microkernel.h"
#include "ops/nn/window/layout.h"
#include "ops/nn/window/window.h"

// A call's first operand.
typedef struct Image {
    Layout layout;
    int rank; // spatial
    int64_t batch;
    int64_t sizes[MAX_SPATIAL_RANK];
    int64_t channels;
    Tensor pixels; // after `image_load`: (batch, sizes..., channels), as float32 or float64
    GemmLoop *multiply;
} Image;

bool image_describe(const OpCall *call, const char *layout_attribute, int rank, Image *out_image);

// Yields `batch` images of other sizes, with the same layout and channels.
bool image_yield(OpCall *call, const Image *image, DType dtype, int64_t batch,
                 const int64_t *sizes);

bool image_load(const OpCall *call, Image *image);

// Checks the index that box or region number `box` gives, and counts a negative one from the end.
bool image_index(const OpCall *call, const Image *image, int64_t box, double index,
                 int64_t *out_index);

// The pixels along one axis that make up a point, all inside the image.
typedef struct Taps {
    int count;
    int64_t indices[4];
    double weights[4];
} Taps;

// Adds a pixel at a whole-numbered position, unless it is outside or has no weight. A position that
// is NaN makes the point NaN.
static inline void taps_add(Taps *taps, double position, int64_t size, double weight) {
    bool is_inside = position >= 0 && position < (double)size;
    if (is_inside ? weight != 0 : isnan(position) && size > 0) {
        taps->indices[taps->count] = is_inside ? (int64_t)position : 0;
        taps->weights[taps->count++] = is_inside ? weight : NAN;
    }
}

static inline bool is_between_pixels(double position, int64_t size) {
    return position > 0 && position < (double)(size - 1) && position != (double)(int64_t)position;
}

// Interpolates linearly, with zeros around the image.
static inline void linear_taps(double position, int64_t size, Taps *out_taps) {
    if (is_between_pixels(position, size)) {
        int64_t index = (int64_t)position;
        out_taps->count = 2;
        out_taps->indices[0] = index;
        out_taps->indices[1] = index + 1;
        out_taps->weights[1] = position - (double)index;
        out_taps->weights[0] = 1 - out_taps->weights[1];
        return;
    }
    double whole = floor(position);
    out_taps->count = 0;
    taps_add(out_taps, whole, size, 1 - (position - whole));
    taps_add(out_taps, whole + 1, size, position - whole);
}

// The nearest position inside an axis. NaN passes through.
static inline double clamp_position(double position, int64_t size) {
    position = position > (double)(size - 1) ? (double)(size - 1) : position;
    return position < 0 ? 0 : position;
}

enum { BLEND_TERMS = 128 };

// A weighted sum of pixels, whose terms are listed first and then summed in one go.
typedef struct Blend {
    const Image *image;
    GemmBlock terms;
    int64_t offsets[BLEND_TERMS];
    union {
        float floats[BLEND_TERMS];
        double doubles[BLEND_TERMS];
    } weights;
} Blend;

// Starts a sum of some channels, for the same channels of `pixel`.
void blend_start(Blend *blend, Terms channels, void *pixel);

// Adds a point, which has taps for each axis.
void blend_add(Blend *blend, int64_t batch, const Taps *axes, double weight);
void blend_finish(Blend *blend);

// Sets a pixel to one point.
void blend_point(Blend *blend, int64_t batch, const Taps *axes, void *pixel);

enum { FEW_CHANNELS = 8 };

// Sets a few float32 channels of a pixel to a point between four others, which is quicker than
// listing those as terms. False if the image or the point is not like that.
static inline bool interpolate_few(const Image *image, int64_t batch, double y, double x,
                                   double weight, Terms channels, float *pixel) {
    if (channels.count > FEW_CHANNELS || image->pixels.dtype != DTYPE_FLOAT32 ||
        !is_between_pixels(y, image->sizes[0]) || !is_between_pixels(x, image->sizes[1])) {
        return false;
    }
    const int64_t row = (int64_t)y;
    const int64_t column = (int64_t)x;
    const double lower = y - (double)row;
    const double right = x - (double)column;
    const float weights[] = {
        (float)(weight * (1 - lower) * (1 - right)), (float)(weight * (1 - lower) * right),
        (float)(weight * lower * (1 - right)), (float)(weight * lower * right)};
    const int64_t step = image->channels;
    const float *above = (const float *)image->pixels.data +
                         ((batch * image->sizes[0] + row) * image->sizes[1] + column) * step;
    const float *below = above + image->sizes[1] * step;
    for (int64_t i = 0, c = channels.first; i < FEW_CHANNELS && i < channels.count; i++, c++) {
        pixel[c] = (weights[0] * above[c] + weights[1] * above[step + c]) +
                   (weights[2] * below[c] + weights[3] * below[step + c]);
    }
    return true;
}

void pixel_fill(const Image *image, void *pixel, double value);

// Computes the pixel at `place`, which is a batch index and then a position on each axis. `spare`
// has room for another. It runs on any thread.
typedef void PixelTask(const void *data, const int64_t *place, Blend *blend, void *pixel,
                       void *spare);

typedef struct PixelJob {
    PixelTask *task;
    const void *data;
    double samples; // for one task, at most
} PixelJob;

// Fills a tensor that is arranged like `image->pixels`, and has their dtype. A task fills its last
// axis, which may hold several pixels.
bool image_fill(const OpCall *call, const Image *image, const PixelJob *job, const Tensor *out);

// Fills the result that `image_yield` described.
bool image_fill_result(const OpCall *call, const Image *image, const PixelJob *job);
