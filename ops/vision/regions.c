// Pooling regions of interest to a fixed number of bins.
#include <float.h>
#include <math.h>

#include "kernels/pool/pool.h"
#include "ops/image/point_sampler.h"

enum { MAX_SAMPLE_RATIO = 1024, SAMPLES_PER_POLL = 1024 };

// The arrays are indexed by axis: rows, then columns.
typedef struct Region {
    int64_t image;
    bool is_finite; // otherwise all its bins are NaN
    double start[2];
    double bin[2];     // the size of one
    double samples[2]; // in one bin, for roi_align
} Region;

typedef struct Regions {
    const Context *context;
    Image image;
    const Region *regions;
    PoolLoop *maximum;
    bool is_aligned;
    bool takes_maximum;
    bool compares_terms; // the maximum is over the weighted pixels that would be summed to a point
} Regions;

// The points `start + i * step` of one bin along one axis, without those outside the image.
typedef struct Points {
    double start;
    double step;
    int64_t count;
} Points;

static bool regions_shape(OpCall *call) {
    Image image;
    Ints sizes = attr_ints(call, "pooled_size");
    if (attr_int(call, "sample_ratio") > MAX_SAMPLE_RATIO) {
        return op_fail(call, "expected a sample_ratio of at most %d, but found %" PRId64,
                       MAX_SAMPLE_RATIO, attr_int(call, "sample_ratio"));
    }
    return image_describe(call, "layout", 2, &image) && op_expect_rank(call, 1, 2, 2) &&
           op_expect_dim(call, "the last dimension of rois", 5, call->in[1].dims[1]) &&
           op_expect_dim(call, "the length of pooled_size", 2, sizes.count) &&
           image_yield(call, &image, call->in[0].dtype, call->in[1].dims[0], sizes.items);
}

// Sizes are rounded to whole numbers later on, so they must have TVM's precision.
static double narrowed(const OpCall *call, double value) {
    return call->in[1].dtype == DTYPE_FLOAT64 ? value : (float)value;
}

// A row holds an image's index, then left, top, right and bottom.
static Region measure_region(const OpCall *call, bool is_aligned, const double *row) {
    double scale = narrowed(call, attr_real(call, "spatial_scale"));
    int64_t ratio = attr_int(call, "sample_ratio");
    bool has_half_pixels = attr_bool(call, "half_pixel");
    Region region = {.is_finite = true};
    for (int axis = 0; axis < 2; axis++) {
        double start = narrowed(call, row[2 - axis] * scale);
        double end = narrowed(call, row[4 - axis] * scale);
        double size = is_aligned ? narrowed(call, end - start) : round(end) - round(start) + 1;
        double bins = (double)attr_ints(call, "pooled_size").items[axis];
        region.start[axis] = is_aligned ? start - (has_half_pixels ? 0.5 : 0) : round(start);
        region.bin[axis] = narrowed(call, (has_half_pixels ? size : fmax(size, 1)) / bins);
        region.samples[axis] = ratio > 0 ? (double)ratio : ceil(region.bin[axis]);
        region.is_finite &= isfinite(size) && isfinite(region.bin[axis]);
    }
    return region;
}

static int64_t whole_within(double value, int64_t highest) {
    return value >= (double)highest ? highest : value > 0 ? (int64_t)value : 0;
}

// Points count as inside up to a pixel from the image, and `point_taps` decides those on the brink.
static Points aligned_points(const Region *region, int axis, int64_t bin, int64_t size) {
    double samples = region->samples[axis];
    double step = region->bin[axis] / samples;
    double start = region->start[axis] + (double)bin * region->bin[axis] + step / 2;
    if (!(step > 0)) {
        return (Points){start, step, whole_within(samples, MAX_SAMPLE_RATIO)};
    }
    if (start >= 0 && start + samples * step <= (double)size) {
        return (Points){start, step, whole_within(samples, INT32_MAX)};
    }
    double skipped = fmax(0, floor((-1 - start) / step));
    double count = fmin(samples - skipped, ((double)size + 1) / step + 3);
    return (Points){start + skipped * step, step, whole_within(count, INT32_MAX)};
}

static Points pooled_points(const Region *region, int axis, int64_t bin, int64_t size) {
    const float slack = 1e-5F; // so that a whole number with a rounding error stays where it is
    float width = (float)region->bin[axis];
    int64_t first = whole_within(region->start[axis] + floorf((float)bin * width + slack), size);
    int64_t end = whole_within(region->start[axis] + ceilf((float)(bin + 1) * width - slack), size);
    return (Points){(double)first, 1, max_int(end - first, 0)};
}

static void point_taps(const Points *points, int64_t index, int64_t size, Taps *out_taps) {
    double position = points->start + (double)index * points->step;
    double slack = FLT_EPSILON * (double)(size + 1); // a bin's size has been rounded
    out_taps->count = 0;
    if (position >= -1 - slack && position <= (double)size + slack) {
        linear_taps(clamp_position(position, size), size, out_taps);
    }
}

// Raises `pixel` to each of some neighbouring pixels, where that is larger or NaN.
static void keep_larger(const Regions *job, const void *others, int64_t count, void *pixel) {
    int64_t channels = job->image.channels;
    job->maximum(&(PoolRun){pixel, others, .repeats = 1, .width = channels, .taps = count,
                            .tap_step = channels, .resumes = true, .divisor = 1});
}

// The same for a point, or for each of its four terms. One without a tap is 0.
static void keep_larger_point(const Regions *job, Blend *blend, int64_t batch, const Taps taps[2],
                              void *pixel, void *spare) {
    for (int term = 0; term < (job->compares_terms ? 4 : 1); term++) {
        Taps corner[2] = {0};
        for (int axis = 0; axis < 2; axis++) {
            int tap = term >> axis & 1;
            if (tap < taps[axis].count) {
                corner[axis] = (Taps){1, {taps[axis].indices[tap]}, {taps[axis].weights[tap]}};
            }
        }
        blend_point(blend, batch, job->compares_terms ? corner : taps, spare);
        keep_larger(job, spare, 1, pixel);
    }
}

// Takes the points' average or their maximum. Those that are left out count as zeros.
static void align_bin(const Regions *job, const Region *region, const Points points[2],
                      Blend *blend, void *pixel, void *spare) {
    const Image *image = &job->image;
    double total = region->samples[0] * region->samples[1];
    double visited = (double)points[0].count * (double)points[1].count;
    if (job->takes_maximum) {
        pixel_fill(image, pixel, visited == total ? -INFINITY : 0);
    }
    blend_start(blend, (Terms){0, image->channels}, pixel);
    for (int64_t y = 0, done = 0; y < points[0].count; y++) {
        Taps taps[2];
        point_taps(&points[0], y, image->sizes[0], &taps[0]);
        for (int64_t x = 0; x < points[1].count; x++) {
            if (++done % SAMPLES_PER_POLL == 0 && context_must_stop(job->context)) {
                return;
            }
            point_taps(&points[1], x, image->sizes[1], &taps[1]);
            if (job->takes_maximum) {
                keep_larger_point(job, blend, region->image, taps, pixel, spare);
            } else {
                blend_add(blend, region->image, taps, 1 / total);
            }
        }
    }
    if (!job->takes_maximum) {
        blend_finish(blend);
    }
}

static void pool_whole_pixels(const Regions *job, const Region *region, const Points points[2],
                              void *pixel) {
    const Image *image = &job->image;
    int64_t pixel_size = image->channels * (int64_t)dtype_size(image->pixels.dtype);
    int64_t top = region->image * image->sizes[0] + (int64_t)points[0].start;
    const char *row = (const char *)image->pixels.data +
                      (top * image->sizes[1] + (int64_t)points[1].start) * pixel_size;
    memcpy(pixel, row, (size_t)pixel_size);
    for (int64_t y = 0; y < points[0].count && (y % 16 < 15 || !context_must_stop(job->context));
         y++) {
        keep_larger(job, row + y * image->sizes[1] * pixel_size, points[1].count, pixel);
    }
}

static void pool_bin(const void *data, const int64_t *place, Blend *blend, void *pixel,
                     void *spare) {
    const Regions *job = data;
    const Region *region = &job->regions[place[0]];
    Points points[2] = {0};
    for (int axis = 0; region->is_finite && axis < 2; axis++) {
        points[axis] = (job->is_aligned ? aligned_points : pooled_points)(
            region, axis, place[1 + axis], job->image.sizes[axis]);
    }
    if (!points[0].count || !points[1].count) {
        pixel_fill(&job->image, pixel, region->is_finite ? 0 : NAN);
    } else if (job->is_aligned) {
        align_bin(job, region, points, blend, pixel, spare);
    } else {
        pool_whole_pixels(job, region, points, pixel);
    }
}

static bool regions_kernel(OpCall *call) {
    int64_t count = call->in[1].dims[0];
    Region *regions = op_scratch(call, count, sizeof *regions);
    Regions job = {
        .context = call->context,
        .regions = regions,
        .is_aligned = attr_is_set(call, "mode"),
        .takes_maximum = !attr_is(call, "mode", "avg"),
        .compares_terms = attr_is(call, "mode", "max_term"),
    };
    Tensor rois;
    if (!regions || !image_describe(call, "layout", 2, &job.image) ||
        !op_convert(call, &call->in[1], DTYPE_FLOAT64, &rois)) {
        return false;
    }
    PixelJob pixels = {pool_bin, &job, 1};
    for (int64_t i = 0; i < count; i++) {
        const double *row = (const double *)rois.data + 5 * i;
        regions[i] = measure_region(call, job.is_aligned, row);
        pixels.samples = fmax(pixels.samples, regions[i].samples[0] * regions[i].samples[1]);
        if (!image_index(call, &job.image, i, row[0], &regions[i].image)) {
            return false;
        }
    }
    if (!image_load(call, &job.image)) {
        return false;
    }
    job.maximum = pool_loops(call->tuned, job.image.pixels.dtype)->maximum;
    return image_fill_result(call, &job.image, &pixels) && context_poll(call->context);
}

#define REGION_ATTRS                                                                               \
    REQUIRED_ATTR("pooled_size", ATTR_INTS, ATTR_NON_NEGATIVE),                                    \
        REQUIRED_ATTR("spatial_scale", ATTR_REAL, 0)

static const OperandSpec DATA_AND_ROIS[] = {{"data", FLOATS}, {"rois", FLOATS}, {0}};

const Op regions_ops[] = {
    {
        .name = "vision.roi_align",
        .summary = "Divides each region into bins, and pools interpolated samples in each.",
        .operands = DATA_AND_ROIS,
        .attrs = ATTRS(REGION_ATTRS, INT_ATTR("sample_ratio", 0, -1), STRING_ATTR("layout", "NCHW"),
                       CHOICE_ATTR("mode", "avg", "max")),
        .shape = regions_shape,
        .kernel = regions_kernel,
    },
    {
        .name = "vision.region_align",
        .summary = "vision.roi_align with ONNX's options: pixels centred on halves, and the "
                   "largest weighted pixel as the maximum.",
        .operands = DATA_AND_ROIS,
        .attrs = ATTRS(REGION_ATTRS, INT_ATTR("sample_ratio", 0, -1), STRING_ATTR("layout", "NCHW"),
                       CHOICE_ATTR("mode", "avg", "max_term"), BOOL_ATTR("half_pixel", false)),
        .shape = regions_shape,
        .kernel = regions_kernel,
        .traits = OP_IS_INTERNAL,
    },
    {
        .name = "vision.roi_pool",
        .summary = "Divides each region into bins of whole pixels, and takes the maximum of each.",
        .operands = DATA_AND_ROIS,
        .attrs = ATTRS(REGION_ATTRS, STRING_ATTR("layout", "NCHW")),
        .shape = regions_shape,
        .kernel = regions_kernel,
    },
    {0},
};
