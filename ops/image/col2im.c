// Puts an image's patches back together, and adds them where they overlap.
#include "kernels/copy/strided.h"
#include "ops/nn/window/window.h"
#include "vm/core/processor.h"
#include "vm/op/arguments.h"

enum { DATA, IMAGE_SHAPE, BLOCK_SHAPE, MOST_AXES = MAX_RANK - AXIS_SPATIAL };

// An image is summed in bands that stay in the cache. Each band visits every tap, so they are few.
enum { BAND_ELEMENTS = 1 << 13, MOST_BANDS = 64 };

enum { WIDE_PATCH = 8 };

// An axis's `in` is the image's size, and its `out` the number of patches.
typedef struct Patches {
    int rank;
    WindowAxis axes[MOST_AXES];
    Shape result;
} Patches;

static bool read_axes(OpCall *call, Patches *patches) {
    Shape image;
    Shape block;
    int64_t strides[MOST_AXES];
    int64_t dilation[MOST_AXES];
    int64_t padding[2 * MOST_AXES];
    if (!read_shape(call, "", IMAGE_SHAPE, &image) || !read_shape(call, "", BLOCK_SHAPE, &block)) {
        return false;
    }
    const int rank = patches->rank = image.rank;
    if (rank < 1 || rank > MOST_AXES || block.rank != rank) {
        return op_fail(call,
                       "expected image_shape and block_shape to have one length from 1 to %d, but "
                       "found %d and %d",
                       MOST_AXES, rank, block.rank);
    }
    if (!window_list(call, "strides", rank, strides) ||
        !window_list(call, "dilation", rank, dilation) ||
        !window_list(call, "padding", 2 * rank, padding)) {
        return false;
    }
    for (int i = 0; i < rank; i++) {
        WindowAxis *axis = &patches->axes[i];
        *axis = (WindowAxis){image.dims[i], 0,          block.dims[i],    strides[i],
                             dilation[i],   padding[i], padding[rank + i]};
        int64_t padded = dim_add(axis->in, axis->pad_before + axis->pad_after);
        int64_t room = dim_subtract(padded, window_span(axis));
        if (axis->kernel == 0 || (dim_is_known(room) && room < 0)) {
            return op_fail(call, "expected a block that fits in the padded image %s, but found %s",
                           dims_label(image.dims, rank).text, dims_label(block.dims, rank).text);
        }
        axis->out = dim_add(dim_divide(room, axis->stride), 1);
    }
    return true;
}

static bool read_patches(OpCall *call, Patches *patches) {
    const Tensor *data = &call->in[DATA];
    if (!op_expect_rank(call, DATA, 3, 3) || !read_axes(call, patches)) {
        return false;
    }
    int64_t taps = 1;
    int64_t count = 1;
    patches->result = (Shape){AXIS_SPATIAL, {data->dims[AXIS_BATCH], DIM_ANY}};
    for (int i = 0; i < patches->rank; i++) {
        taps = dim_multiply(taps, patches->axes[i].kernel);
        count = dim_multiply(count, patches->axes[i].out);
        shape_push(&patches->result, patches->axes[i].in);
    }
    return op_expect_dim(call, "the number of patches", count, data->dims[2]) &&
           (!dim_is_known(taps) || divide_exactly(call, "the length of a patch", data->dims[1],
                                                  taps, &patches->result.dims[AXIS_CHANNEL]));
}

static bool col2im_shape(OpCall *call) {
    Patches patches;
    return read_patches(call, &patches) && op_yield(call, call->in[DATA].dtype, &patches.result);
}

// The taps or the patches along an axis: how many, and how far apart in the image and in the data.
typedef struct Steps {
    int64_t count;
    int64_t to;
    int64_t from;
} Steps;

// Three nested loops, whose steps are in elements.
typedef struct Block {
    Steps planes;
    Steps rows;
    Steps columns;
} Block;

typedef void AddBlock(void *image, const void *data, Block block);

// The last two arguments of the loops are the columns' steps, so that 1 can be a constant.
#define ADD_BLOCK(name, Element)                                                                   \
    ALWAYS_INLINE void name##_loops(Element *restrict image, const Element *restrict data,         \
                                    Block block, int64_t to_step, int64_t from_step) {             \
        for (int64_t z = 0; z < block.planes.count; z++) {                                         \
            for (int64_t y = 0; y < block.rows.count; y++) {                                       \
                Element *to = image + z * block.planes.to + y * block.rows.to;                     \
                const Element *from = data + z * block.planes.from + y * block.rows.from;          \
                for (int64_t x = 0; x < block.columns.count; x++) {                                \
                    to[x * to_step] += from[x * from_step];                                        \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    static void name(void *image, const void *data, Block block) {                                 \
        const Steps columns = block.columns;                                                       \
        columns.to != 1     ? name##_loops(image, data, block, columns.to, columns.from)           \
        : columns.from != 1 ? name##_loops(image, data, block, 1, columns.from)                    \
                            : name##_loops(image, data, block, 1, 1);                              \
    }
ADD_BLOCK(add_float32, float)
ADD_BLOCK(add_float64, double)
ADD_BLOCK(add_uint64, uint64_t)

// A term's position is a sum of steps of two kinds, either of which can be the inner loop.
typedef struct Axis {
    Steps outer;
    Steps inner;
    int64_t origin; // the position of the first term
    int64_t size;
    int64_t pitch; // of the image
} Axis;

typedef struct Col2Im {
    int rank;
    Axis axes[MOST_AXES];
    int64_t band;  // positions on the first axis
    int64_t terms; // for one channel of one image
    AddBlock *add;
    Tensor data;
    Tensor image;
} Col2Im;

// Adds the terms from `from` on to the image from `to` on, for each of the planes and rows, along
// axis `number` and by recursion along those after it.
static void add_terms(const Col2Im *job, int number, const Axis *axis, Steps planes, Steps rows,
                      int64_t to, int64_t from) {
    const int64_t size = element_size(&job->image);
    for (int64_t i = 0; i < axis->outer.count; i++) {
        const int64_t start = axis->origin + i * axis->outer.to;
        const Terms inside = terms_within(start, axis->inner.to, axis->inner.count, axis->size);
        if (inside.count == 0) {
            continue;
        }
        const int64_t place = to + (start + inside.first * axis->inner.to) * axis->pitch;
        const int64_t first = from + i * axis->outer.from + inside.first * axis->inner.from;
        const Steps run = {inside.count, min_int(axis->inner.to, axis->size) * axis->pitch,
                           axis->inner.from};
        if (number == job->rank - 1) {
            job->add((char *)job->image.data + place * size,
                     (const char *)job->data.data + first * size, (Block){planes, rows, run});
            continue;
        }
        for (int64_t z = 0; z < planes.count; z++) {
            add_terms(job, number + 1, &job->axes[number + 1], rows, run, place + z * planes.to,
                      first + z * planes.from);
        }
    }
}

static void sum_bands(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Col2Im *job = data;
    const Axis *whole = &job->axes[0];
    const int64_t bands = ceil_divide(whole->size, job->band);
    const int64_t size = element_size(&job->image);
    // Small planes share the work of finding where each tap falls.
    const int64_t most = max_int(BAND_ELEMENTS / (whole->size * whole->pitch + job->terms), 1);
    Steps planes = {1, whole->size * whole->pitch, job->terms};
    for (int64_t item = begin; item < end; item += planes.count) {
        planes.count = min_int(most, end - item);
        const int64_t plane = item / bands;
        const int64_t first = item % bands * job->band;
        const int64_t to = (plane * whole->size + first) * whole->pitch;
        Axis band = *whole;
        band.size = min_int(job->band, whole->size - first);
        band.origin -= first;
        memset((char *)job->image.data + to * size, 0,
               (size_t)(planes.count * band.size * band.pitch * size));
        add_terms(job, 0, &band, (Steps){1}, planes, to, plane * job->terms);
    }
}

static void lay_out_axes(Col2Im *job, const Patches *patches) {
    int64_t pitch = 1;
    int64_t patch_pitch = 1;
    job->rank = patches->rank;
    job->terms = job->data.dims[2];
    for (int i = patches->rank - 1; i >= 0; i--) {
        const WindowAxis *axis = &patches->axes[i];
        const Steps taps = {axis->kernel, axis->dilation, job->terms};
        const Steps starts = {axis->out, axis->stride, patch_pitch};
        // Where patches lie far apart, a loop over them would use little of each cache line.
        bool is_wide = i == patches->rank - 1 && min_int(axis->stride, axis->kernel) >= WIDE_PATCH;
        job->axes[i] = (Axis){is_wide ? starts : taps, is_wide ? taps : starts, -axis->pad_before,
                              axis->in, pitch};
        pitch *= axis->in;
        patch_pitch *= axis->out;
        job->terms *= axis->kernel;
    }
}

// Whether each pixel is in exactly one patch.
static bool is_tiling(const Patches *patches) {
    bool tiles = true;
    for (const WindowAxis *axis = patches->axes; axis < patches->axes + patches->rank; axis++) {
        tiles &= axis->stride == axis->kernel && axis->dilation == 1 && axis->pad_before == 0 &&
                 axis->in == dim_multiply(axis->out, axis->kernel);
    }
    return tiles;
}

// From (plane, taps..., patches...) to (plane, patch, tap, patch, tap...).
static bool copy_tiles(const OpCall *call, const Patches *patches) {
    const int rank = patches->rank;
    int64_t dims[MAX_VIEW_RANK] = {dims_product(call->out[0].dims, AXIS_SPATIAL)};
    int order[MAX_VIEW_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        dims[1 + i] = patches->axes[i].kernel;
        dims[1 + rank + i] = patches->axes[i].out;
        order[1 + 2 * i] = 1 + rank + i;
        order[2 + 2 * i] = 1 + i;
    }
    const View stored = view_reshaped(&call->in[DATA], dims, 1 + 2 * rank);
    const View tiles = view_permuted(&stored, order);
    return view_pack(call->context, call->out[0].data, &tiles);
}

static bool sum_patches(const OpCall *call, const Patches *patches) {
    static AddBlock *const ADDERS[DTYPE_COUNT] = {
        [DTYPE_INT64] = add_uint64, [DTYPE_FLOAT32] = add_float32, [DTYPE_FLOAT64] = add_float64};
    DType dtype = call->in[DATA].dtype;
    if (!ADDERS[dtype]) {
        dtype = dtype_in(dtype, FLOATS) ? DTYPE_FLOAT32 : DTYPE_INT64;
    }
    Col2Im job = {.add = ADDERS[dtype]};
    if (!op_convert(call, &call->in[DATA], dtype, &job.data) ||
        !op_stage(call, &call->out[0], dtype, &job.image)) {
        return false;
    }
    lay_out_axes(&job, patches);
    const int64_t height = job.axes[0].size;
    job.band = max_int(BAND_ELEMENTS / job.axes[0].pitch, ceil_divide(height, MOST_BANDS));
    int64_t items = dims_product(job.image.dims, AXIS_SPATIAL) * ceil_divide(height, job.band);
    double cost = (double)(job.data.count + job.image.count) / (double)items;
    return parallel_for(call->context, items, cost, sum_bands, &job) &&
           op_convert_into(call, &job.image, &call->out[0]);
}

static bool col2im_kernel(OpCall *call) {
    Patches patches;
    return read_patches(call, &patches) &&
           (is_tiling(&patches) ? copy_tiles : sum_patches)(call, &patches);
}

const Op col2im_ops[] = {
    {
        .name = "image.col2im",
        .summary = "Sums patches of (batch, channels * taps, patches) into the image that a "
                   "convolution would take them from.",
        .operands = OPERANDS(DATA_OPERAND, {"image_shape", INTEGERS}, {"block_shape", INTEGERS}),
        .attrs = ATTRS(INTS_ATTR("strides", ATTR_POSITIVE, 1),
                       INTS_ATTR("padding", ATTR_NON_NEGATIVE, 0),
                       INTS_ATTR("dilation", ATTR_POSITIVE, 1)),
        .shape = col2im_shape,
        .kernel = col2im_kernel,
        .traits = OP_IS_INTERNAL,
    },
    {0},
};
