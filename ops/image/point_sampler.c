#include "ops/image/point_sampler.h"

bool image_describe(const OpCall *call, const char *layout_attribute, int rank, Image *out_image) {
    Image image = {.rank = rank};
    Shape shape;
    if (!layout_parse(call, layout_attribute, rank == 2 ? "NHWC" : "NDHWC", &image.layout) ||
        !layout_logical_shape(call, &image.layout, 0, &shape)) {
        return false;
    }
    image.batch = shape.dims[0];
    memcpy(image.sizes, shape.dims + 1, rank * sizeof *image.sizes);
    image.channels = shape.dims[rank + 1];
    *out_image = image;
    return true;
}

bool image_yield(OpCall *call, const Image *image, DType dtype, int64_t batch,
                 const int64_t *sizes) {
    Shape logical = {1, {batch}};
    shape_extend(&logical, sizes, image->rank);
    shape_push(&logical, image->channels);
    Shape stored;
    return layout_stored_shape(call, &image->layout, &logical, &stored) &&
           op_yield(call, dtype, &stored);
}

bool image_load(const OpCall *call, Image *image) {
    DType dtype = dtype_size(call->in[0].dtype) == 8 ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
    image->multiply = microkernel_for(weight_format_of(dtype))->strided;
    return layout_unpack(call, &image->layout, &call->in[0], dtype, &image->pixels);
}

bool image_index(const OpCall *call, const Image *image, int64_t box, double index,
                 int64_t *out_index) {
    index = trunc(index);
    if (!(index >= -(double)image->batch && index < (double)image->batch)) {
        return op_fail(call,
                       "expected an image index within the batch of %" PRId64
                       ", but found %g for box %" PRId64,
                       image->batch, index, box);
    }
    *out_index = (int64_t)index + (index < 0 ? image->batch : 0);
    return true;
}

void blend_start(Blend *blend, Terms channels, void *pixel) {
    const Tensor *pixels = &blend->image->pixels;
    int64_t skipped = channels.first * (int64_t)dtype_size(pixels->dtype);
    blend->terms.steps = 0;
    blend->terms.columns = channels.count;
    blend->terms.b = pixels->count ? (const char *)pixels->data + skipped : NULL;
    blend->terms.c = (char *)pixel + skipped;
    blend->terms.accumulates = false;
}

void blend_finish(Blend *blend) {
    GemmBlock *terms = &blend->terms;
    if (terms->steps) {
        blend->image->multiply(terms);
    } else if (!terms->accumulates) {
        memset(terms->c, 0,
               (size_t)(terms->columns * (int64_t)dtype_size(blend->image->pixels.dtype)));
    }
    terms->steps = 0;
    terms->accumulates = true;
}

void blend_add(Blend *blend, int64_t batch, const Taps *axes, double weight) {
    static const Taps ONE_PLANE = {1, {0}, {1}};
    const Image *image = blend->image;
    const Taps *planes = image->rank == 3 ? &axes[0] : &ONE_PLANE;
    const Taps *rows = &axes[image->rank - 2];
    const Taps *columns = rows + 1;
    if (blend->terms.steps + planes->count * rows->count * columns->count > BLEND_TERMS) {
        blend_finish(blend);
    }
    int64_t first_plane = image->rank == 3 ? batch * image->sizes[0] : batch;
    const int64_t *sizes = &image->sizes[image->rank - 2];
    int64_t pixel_size = image->channels * (int64_t)dtype_size(image->pixels.dtype);
    bool is_single = image->pixels.dtype == DTYPE_FLOAT32;
    int64_t count = blend->terms.steps;
    for (int z = 0; z < planes->count; z++) {
        for (int y = 0; y < rows->count; y++) {
            int64_t row =
                ((first_plane + planes->indices[z]) * sizes[0] + rows->indices[y]) * sizes[1];
            double row_weight = weight * planes->weights[z] * rows->weights[y];
            for (int x = 0; x < columns->count; x++, count++) {
                blend->offsets[count] = (row + columns->indices[x]) * pixel_size;
                if (is_single) {
                    blend->weights.floats[count] = (float)(row_weight * columns->weights[x]);
                } else {
                    blend->weights.doubles[count] = row_weight * columns->weights[x];
                }
            }
        }
    }
    blend->terms.steps = count;
}

void blend_point(Blend *blend, int64_t batch, const Taps *axes, void *pixel) {
    blend_start(blend, (Terms){0, blend->image->channels}, pixel);
    blend_add(blend, batch, axes, 1);
    blend_finish(blend);
}

void pixel_fill(const Image *image, void *pixel, double value) {
    for (int64_t c = 0; c < image->channels; c++) {
        if (image->pixels.dtype == DTYPE_FLOAT32) {
            ((float *)pixel)[c] = (float)value;
        } else {
            ((double *)pixel)[c] = value;
        }
    }
}

typedef struct Filling {
    const Image *image;
    const PixelJob *job;
    const Tensor *out;
    char *spares;
    int64_t spare_size;
} Filling;

static void fill_pixels(void *data, int64_t begin, int64_t end, int worker) {
    const Filling *filling = data;
    const Tensor *out = filling->out;
    int last = out->rank - 2;
    int64_t size = (int64_t)dtype_size(out->dtype);
    int64_t place[1 + MAX_SPATIAL_RANK] = {0};
    for (int64_t axis = last, rest = begin; axis >= 0; rest /= out->dims[axis--]) {
        place[axis] = rest % out->dims[axis];
    }
    Blend blend;
    blend.image = filling->image;
    blend.terms =
        (GemmBlock){.rows = 1, .a = &blend.weights, .a_step_stride = 1, .b_offsets = blend.offsets};
    char *spare = filling->spares + worker * filling->spare_size;
    for (int64_t i = begin; i < end; i++) {
        filling->job->task(filling->job->data, place, &blend,
                           (char *)out->data + i * out->dims[last + 1] * size, spare);
        for (int axis = last; ++place[axis] == out->dims[axis] && axis > 0; axis--) {
            place[axis] = 0;
        }
    }
}

bool image_fill(const OpCall *call, const Image *image, const PixelJob *job, const Tensor *out) {
    if (out->count == 0) {
        return true;
    }
    Filling filling = {image, job, out, NULL,
                       round_up(image->channels * (int64_t)dtype_size(out->dtype), CACHE_LINE)};
    filling.spares = op_scratch(call, filling.spare_size, (size_t)call->context->thread_count);
    double cost = (1 + job->samples) * (50 + (double)image->channels);
    return filling.spares && parallel_for(call->context, out->count / out->dims[out->rank - 1],
                                          cost, fill_pixels, &filling);
}

bool image_fill_result(const OpCall *call, const Image *image, const PixelJob *job) {
    Tensor out;
    return layout_stage(call, &image->layout, &call->out[0], image->pixels.dtype, &out) &&
           image_fill(call, image, job, &out) &&
           layout_pack(call, &image->layout, &out, &call->out[0]);
}
