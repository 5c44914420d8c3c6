// Sampling an image on a grid of points: given one by one, or spread over a box.
#include <math.h>

#include "ops/image/interpolation.h"
#include "ops/image/point_sampler.h"
#include "vm/op/arguments.h"

static bool affine_grid_shape(OpCall *call) {
    const Tensor *theta = &call->in[0];
    Ints sizes = attr_ints(call, "target_shape");
    return op_expect_rank(call, 0, 3, 3) &&
           expect_shape(call, 0, &(Shape){3, {theta->dims[0], 2, 3}}) &&
           op_expect_dim(call, "the length of target_shape", 2, sizes.count) &&
           op_yield(call, theta->dtype,
                    &(Shape){4, {theta->dims[0], 2, sizes.items[0], sizes.items[1]}});
}

typedef struct AffineGrid {
    Tensor theta;
    Tensor out;
    double *across; // the position of each column
} AffineGrid;

// Evenly spaced from -1 to 1; a lone position is in the middle.
static double unit_position(int64_t index, int64_t size) {
    return size > 1 ? 2 * (double)index / (double)(size - 1) - 1 : 0;
}

static void transform_rows(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const AffineGrid *job = data;
    int64_t height = job->out.dims[2];
    int64_t width = job->out.dims[3];
    for (int64_t row = begin; row < end; row++) {
        const double *factors = (const double *)job->theta.data + row / height * 3;
        double base = factors[1] * unit_position(row % height, height) + factors[2];
        double factor = factors[0];
        double *restrict out = (double *)job->out.data + row * width;
        for (int64_t x = 0; x < width; x++) {
            out[x] = factor * job->across[x] + base;
        }
    }
}

static bool affine_grid_kernel(OpCall *call) {
    int64_t width = call->out[0].dims[3];
    AffineGrid job = {.across = op_scratch(call, width, sizeof(double))};
    for (int64_t x = 0; job.across && x < width; x++) {
        job.across[x] = unit_position(x, width);
    }
    return job.across && op_convert(call, &call->in[0], DTYPE_FLOAT64, &job.theta) &&
           op_stage(call, &call->out[0], DTYPE_FLOAT64, &job.out) &&
           parallel_for(call->context, job.out.count / width, 50 + (double)width, transform_rows,
                        &job) &&
           op_convert_into(call, &job.out, &call->out[0]);
}

// In the order of the attribute's choices.
typedef enum Padding { PADDING_ZEROS, PADDING_BORDER, PADDING_REFLECTION } Padding;

typedef struct GridSample {
    Image image;
    Tensor grid;
    Interpolation method;
    Padding padding;
    bool aligns_corners;
    bool rounds_first; // a half is rounded before it is reflected, and so the other way
} GridSample;

static bool grid_sample_geometry(const OpCall *call, Image *out_image) {
    const Tensor *grid = &call->in[1];
    return op_expect_rank(call, 1, 4, 5) &&
           image_describe(call, "layout", grid->rank - 2, out_image) &&
           op_expect_dim(call, "the batch size of grid", out_image->batch, grid->dims[0]) &&
           op_expect_dim(call, "the number of coordinates in grid", grid->rank - 2, grid->dims[1]);
}

static bool grid_sample_shape(OpCall *call) {
    Image image;
    return grid_sample_geometry(call, &image) &&
           image_yield(call, &image, call->in[0].dtype, image.batch, call->in[1].dims + 2);
}

static double reflected(const GridSample *job, double position, int64_t size) {
    double edge = job->aligns_corners ? 0 : -0.5;
    double span = (double)(size - job->aligns_corners);
    if (span <= 0 || (position >= edge && position <= edge + span)) {
        return position;
    }
    double along = fmod(fabs(position - edge), 2 * span);
    return edge + (along > span ? 2 * span - along : along);
}

static double padded(const GridSample *job, double position, int64_t size) {
    position = job->padding == PADDING_REFLECTION ? reflected(job, position, size) : position;
    return job->padding == PADDING_ZEROS ? position : clamp_position(position, size);
}

static void grid_taps(const GridSample *job, double unit, int64_t size, Taps *out_taps) {
    double position = job->aligns_corners ? (unit + 1) * (double)(size - 1) / 2
                                          : (unit + 1) * (double)size / 2 - 0.5;
    if (job->method != INTERPOLATE_CUBIC) {
        bool rounds_first = job->method == INTERPOLATE_NEAREST && job->rounds_first;
        position = padded(job, rounds_first ? nearbyint(position) : position, size);
        linear_taps(job->method == INTERPOLATE_LINEAR ? position : nearbyint(position), size,
                    out_taps);
        return;
    }
    double whole = floor(position);
    double weights[4];
    cubic_weights(isinf(position) ? 0 : position - whole, -0.75, weights);
    out_taps->count = 0;
    for (int k = 0; k < 4; k++) {
        taps_add(out_taps, padded(job, whole + k - 1, size), size, weights[k]);
    }
}

// The grid gives a point's coordinates from the last axis to the first.
static void sample_grid_point(const void *data, const int64_t *place, Blend *blend, void *pixel,
                              void *spare) {
    (void)spare;
    const GridSample *job = data;
    const Image *image = &job->image;
    Taps axes[MAX_SPATIAL_RANK];
    int64_t index = place[0] * image->rank;
    int64_t points = 1;
    for (int i = 0; i < image->rank; i++) {
        index = index * job->grid.dims[2 + i] + place[1 + i];
        points *= job->grid.dims[2 + i];
    }
    for (int axis = image->rank; axis-- > 0; index += points) {
        grid_taps(job, ((const double *)job->grid.data)[index], image->sizes[axis], &axes[axis]);
    }
    blend_point(blend, place[0], axes, pixel);
}

static bool grid_sample_kernel(OpCall *call) {
    GridSample job = {
        .method = interpolation_named(attr_string(call, "method")),
        .padding = attr_choice(call, "padding_mode"),
        .aligns_corners = attr_bool(call, "align_corners"),
        .rounds_first = attr_bool(call, "round_first"),
    };
    PixelJob pixels = {sample_grid_point, &job, job.method == INTERPOLATE_CUBIC ? 4 : 1};
    return grid_sample_geometry(call, &job.image) && image_load(call, &job.image) &&
           op_convert(call, &call->in[1], DTYPE_FLOAT64, &job.grid) &&
           image_fill_result(call, &job.image, &pixels);
}

typedef struct Crops {
    Image image;
    const int64_t *sizes;
    const float *boxes; // top, left, bottom and right, as fractions of the image
    const int64_t *indices;
    bool takes_nearest;
    double extrapolation;
} Crops;

static bool crop_shape(OpCall *call) {
    Image image;
    const int64_t *boxes = call->in[1].dims;
    Ints sizes = attr_ints(call, "crop_size");
    return image_describe(call, "layout", 2, &image) && op_expect_rank(call, 1, 2, 2) &&
           expect_shape(call, 1, &(Shape){2, {boxes[0], 4}}) &&
           expect_shape(call, 2, &(Shape){1, {boxes[0]}}) &&
           op_expect_dim(call, "the length of crop_size", 2, sizes.count) &&
           image_yield(call, &image, attr_dtype(call, "out_dtype", call->in[0].dtype), boxes[0],
                       sizes.items);
}

static void sample_crop_point(const void *data, const int64_t *place, Blend *blend, void *pixel,
                              void *spare) {
    (void)spare;
    const Crops *job = data;
    const Image *image = &job->image;
    const float *box = job->boxes + 4 * place[0];
    Taps axes[2];
    for (int axis = 0; axis < 2; axis++) {
        int64_t size = image->sizes[axis];
        float position =
            crop_position(place[1 + axis], job->sizes[axis], box[axis], box[2 + axis], size);
        if (!(position >= 0 && position <= (float)(size - 1))) {
            pixel_fill(image, pixel, job->extrapolation);
            return;
        }
        linear_taps(job->takes_nearest ? roundf(position) : position, size, &axes[axis]);
    }
    blend_point(blend, job->indices[place[0]], axes, pixel);
}

static bool crop_kernel(OpCall *call) {
    const Tensor *given = &call->in[2];
    int64_t *indices = op_scratch(call, given->count, sizeof *indices);
    Crops job = {
        .sizes = attr_ints(call, "crop_size").items,
        .indices = indices,
        .takes_nearest = attr_is(call, "method", "nearest_neighbor"),
        .extrapolation = attr_real(call, "extrapolation_value"),
    };
    Tensor boxes;
    if (!indices || !image_describe(call, "layout", 2, &job.image) ||
        !op_convert(call, &call->in[1], DTYPE_FLOAT32, &boxes)) {
        return false;
    }
    job.boxes = boxes.data;
    for (int64_t i = 0; i < given->count; i++) {
        double index = element_as_real(given->data, given->dtype, i);
        if (!image_index(call, &job.image, i, index, &indices[i])) {
            return false;
        }
    }
    return image_load(call, &job.image) &&
           image_fill_result(call, &job.image, &(PixelJob){sample_crop_point, &job, 1});
}

const Op grid_sample_ops[] = {
    {
        .name = "image.affine_grid",
        .summary = "The sampling grid that each 2 by 3 matrix makes of the square from -1 to 1.",
        .operands = OPERANDS({"data", FLOATS}),
        .attrs = ATTRS(REQUIRED_ATTR("target_shape", ATTR_INTS, ATTR_NON_NEGATIVE)),
        .shape = affine_grid_shape,
        .kernel = affine_grid_kernel,
    },
    {
        .name = "image.grid_sample",
        .summary = "Samples an image or volume at a grid's points, whose coordinates span -1 to 1. "
                   "With round_first, the nearest pixel is found before padding is applied.",
        .operands = OPERANDS({"data", NUMBERS}, {"grid", FLOATS}),
        .attrs = ATTRS(CHOICE_ATTR("method", "bilinear", "nearest", "bicubic"),
                       STRING_ATTR("layout", "NCHW"),
                       CHOICE_ATTR("padding_mode", "zeros", "border", "reflection"),
                       BOOL_ATTR("align_corners", true), BOOL_ATTR("round_first", false)),
        .shape = grid_sample_shape,
        .kernel = grid_sample_kernel,
    },
    {
        .name = "image.crop_and_resize",
        .summary = "Cuts boxes out of a batch of images, and interpolates them all to one size.",
        .operands = OPERANDS({"data", NUMBERS}, {"boxes", FLOATS}, {"box_indices", INTEGERS}),
        .attrs = ATTRS(
            OPTIONAL_ATTR("crop_size", ATTR_INTS, ATTR_NON_NEGATIVE), STRING_ATTR("layout", "NCHW"),
            CHOICE_ATTR("method", "bilinear", "linear", "nearest_neighbor"),
            REAL_ATTR("extrapolation_value", 0), OPTIONAL_ATTR("out_dtype", ATTR_DTYPE, 0)),
        .shape = crop_shape,
        .kernel = crop_kernel,
    },
    {0},
};
