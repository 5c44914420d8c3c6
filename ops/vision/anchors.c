// Anchor boxes: laying them over a feature map, and turning predicted offsets into detections.
#include <math.h>

#include "ops/vision/boxes.h"
#include "vm/op/arguments.h"

static const double *attr_reals(const OpCall *call, const char *name) {
    return attr_get(call, name)->reals;
}

static int64_t attr_length(const OpCall *call, const char *name) {
    return attr_get(call, name)->count;
}

static bool expect_length(const OpCall *call, const char *name, int64_t length) {
    return attr_length(call, name) == length ||
           op_fail(call, "expected %" PRId64 " numbers in %s, but found %" PRId64, length, name,
                   attr_length(call, name));
}

static bool expect_some(const OpCall *call, const char *name) {
    return attr_length(call, name) > 0 ||
           op_fail(call, "expected at least one number in %s, but found none", name);
}

// NaN passes through.
static double confine(double value, double highest) {
    value = value > highest ? highest : value;
    return value < 0 ? 0 : value;
}

static void write_box(double out[4], double x, double y, double half_width, double half_height,
                      bool clip) {
    double corners[4] = {x - half_width, y - half_height, x + half_width, y + half_height};
    for (int i = 0; i < 4; i++) {
        out[i] = clip ? confine(corners[i], 1) : corners[i];
    }
}

static int64_t priors_per_cell(const OpCall *call) {
    return attr_length(call, "sizes") + attr_length(call, "ratios") - 1;
}

static bool prior_shape(OpCall *call) {
    if (!op_expect_rank(call, 0, 4, 4) || !expect_some(call, "sizes") ||
        !expect_some(call, "ratios") || !expect_length(call, "steps", 2) ||
        !expect_length(call, "offsets", 2)) {
        return false;
    }
    int64_t boxes = dim_multiply(dims_product(call->in[0].dims + 2, 2), priors_per_cell(call));
    return op_yield(call, call->in[0].dtype, &(Shape){3, {1, boxes, 4}});
}

typedef struct Priors {
    const int64_t *map; // height and width
    int64_t per_cell, size_count;
    const double *sizes, *ratios, *offsets;
    double steps[2];
    bool clip;
    double *out;
} Priors;

// A cell has a square box of each size, and one of the first size for each further ratio.
static void place_priors(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Priors *job = data;
    double aspect = (double)job->map[0] / (double)job->map[1];
    for (int64_t i = begin; i < end; i++) {
        int64_t row = i / job->per_cell / job->map[1];
        int64_t column = i / job->per_cell % job->map[1];
        int64_t k = i % job->per_cell;
        double half = job->sizes[k < job->size_count ? k : 0] / 2;
        double stretch = k < job->size_count ? 1 : sqrt(job->ratios[k - job->size_count + 1]);
        write_box(job->out + 4 * i, ((double)column + job->offsets[1]) * job->steps[1],
                  ((double)row + job->offsets[0]) * job->steps[0], half * aspect * stretch,
                  half / stretch, job->clip);
    }
}

static bool prior_kernel(OpCall *call) {
    Tensor out;
    if (!op_stage(call, &call->out[0], DTYPE_FLOAT64, &out)) {
        return false;
    }
    Priors job = {
        .map = call->in[0].dims + 2,
        .per_cell = priors_per_cell(call),
        .size_count = attr_length(call, "sizes"),
        .sizes = attr_reals(call, "sizes"),
        .ratios = attr_reals(call, "ratios"),
        .offsets = attr_reals(call, "offsets"),
        .clip = attr_bool(call, "clip"),
        .out = out.data,
    };
    for (int i = 0; i < 2; i++) {
        double step = attr_reals(call, "steps")[i];
        job.steps[i] = step > 0 ? step : 1 / (double)job.map[i];
    }
    return parallel_for(call->context, out.dims[1], 80, place_priors, &job) &&
           op_convert_into(call, &out, &call->out[0]);
}

static bool transform_shape(OpCall *call) {
    const int64_t *scores = call->in[0].dims;
    return op_expect_rank(call, 0, 3, 3) && expect_length(call, "variances", 4) &&
           expect_shape(call, 1, &(Shape){2, {scores[0], dim_multiply(scores[2], 4)}}) &&
           expect_shape(call, 2, &(Shape){3, {1, scores[2], 4}}) &&
           op_yield(call, call->in[0].dtype, &(Shape){3, {scores[0], scores[2], 6}}) &&
           op_yield(call, DTYPE_INT32, &(Shape){1, {scores[0]}});
}

static void decode_box(double out[4], const double anchor[4], const double offsets[4],
                       const double variances[4], bool clip) {
    double width = anchor[2] - anchor[0];
    double height = anchor[3] - anchor[1];
    write_box(out, offsets[0] * variances[0] * width + (anchor[0] + anchor[2]) / 2,
              offsets[1] * variances[1] * height + (anchor[1] + anchor[3]) / 2,
              exp(offsets[2] * variances[2]) * width / 2,
              exp(offsets[3] * variances[3]) * height / 2, clip);
}

// Class 0 is the background.
static bool decode_detections(const OpCall *call, int64_t batch, const Tensor *in,
                              const Tensor *out) {
    int64_t anchors = in[0].dims[2];
    int64_t first_class = attr_bool(call, "keep_background") ? 0 : 1;
    float threshold = (float)attr_real(call, "threshold");
    const double *variances = attr_reals(call, "variances");
    bool clip = attr_bool(call, "clip");
    const double *scores = batch_entry(&in[0], batch);
    int64_t count = 0;
    for (int64_t i = 0; i < anchors; i++) {
        int64_t best = 0;
        double score = -1;
        for (int64_t class_id = first_class; class_id < in[0].dims[1]; class_id++) {
            if (scores[class_id * anchors + i] > score) {
                score = scores[class_id * anchors + i];
                best = class_id;
            }
        }
        best = score < threshold ? 0 : best;
        if (best >= first_class) {
            double *row = batch_entry(&out[0], batch) + 6 * count++;
            row[0] = (double)(best - first_class);
            row[1] = score;
            decode_box(row + 2, batch_entry(&in[2], 0) + 4 * i, batch_entry(&in[1], batch) + 4 * i,
                       variances, clip);
        }
    }
    *batch_entry(&out[1], batch) = (double)count;
    return true;
}

static bool transform_kernel(OpCall *call) { return for_each_batch(call, -1, decode_detections); }

static int64_t anchors_per_cell(const OpCall *call) {
    return attr_length(call, "scales") * attr_length(call, "ratios");
}

static bool proposal_shape(OpCall *call) {
    const int64_t *scores = call->in[0].dims;
    int64_t anchors = anchors_per_cell(call);
    return op_expect_rank(call, 0, 4, 4) && expect_some(call, "scales") &&
           expect_some(call, "ratios") &&
           op_expect_dim(call, "the channels of cls_prob", dim_multiply(anchors, 2), scores[1]) &&
           expect_shape(call, 1,
                        &(Shape){4, {scores[0], dim_multiply(anchors, 4), scores[2], scores[3]}}) &&
           expect_shape(call, 2, &(Shape){2, {scores[0], 3}}) &&
           op_yield(
               call, call->in[0].dtype,
               &(Shape){2, {dim_multiply(scores[0], attr_int(call, "rpn_post_nms_top_n")), 5}});
}

// One anchor shape over one image. Corners are whole pixels, so a side is their distance plus 1.
typedef struct Proposer {
    double stride;
    double sides[2]; // of the anchor: width and height
    double image[2];
    double smallest_side;
    bool moves_corners;
    const double *scores;
    const double *deltas; // four planes
    int64_t cells, columns;
} Proposer;

// Boxes that are too small, or whose cell lies outside the image, get the score -1.
static Candidate propose(const Proposer *job, int64_t cell) {
    int64_t place[2] = {cell % job->columns, cell / job->columns};
    double corners[4];
    bool is_outside = false;
    bool is_small = false;
    for (int axis = 0; axis < 2; axis++) {
        double first = job->deltas[axis * job->cells + cell];
        double second = job->deltas[(axis + 2) * job->cells + cell];
        double side = job->sides[axis];
        double centre = (double)place[axis] * job->stride + (job->stride - 1) / 2;
        double reach = ((job->moves_corners ? side : exp(second) * side) - 1) / 2;
        double low = centre - reach + (job->moves_corners ? first : first * side);
        double high = centre + reach + (job->moves_corners ? second : first * side);
        corners[axis] = confine(low, job->image[axis] - 1);
        corners[axis + 2] = confine(high, job->image[axis] - 1);
        is_outside |= (double)place[axis] >= trunc(job->image[axis] / job->stride);
        is_small |= corners[axis + 2] - corners[axis] + 1 < job->smallest_side;
    }
    double growth = is_small ? job->smallest_side / 2 : 0;
    return (Candidate){
        .score = is_outside || is_small ? -1 : job->scores[cell],
        .box = {corners[0] - growth, corners[1] - growth, corners[2] + growth, corners[3] + growth},
    };
}

static bool propose_all(const OpCall *call, int64_t batch, const Tensor *in, Candidates *out_all) {
    const double *info = batch_entry(&in[2], batch);
    Proposer job = {
        .stride = (double)attr_int(call, "feature_stride"),
        .image = {info[1], info[0]},
        .smallest_side = info[2] * (double)attr_int(call, "rpn_min_size"),
        .moves_corners = attr_bool(call, "iou_loss"),
        .cells = in[0].dims[2] * in[0].dims[3],
        .columns = in[0].dims[3],
    };
    int64_t anchors = anchors_per_cell(call);
    int64_t scales = attr_length(call, "scales");
    bool ok = candidates_reserve(call, job.cells * anchors, out_all);
    out_all->count = job.cells * anchors;
    for (int64_t k = 0; ok && job.cells > 0 && k < anchors; k++) {
        double ratio = attr_reals(call, "ratios")[k / scales];
        double scale = attr_reals(call, "scales")[k % scales];
        double width = floor(sqrt(floor(job.stride * job.stride / ratio)) + 0.5);
        job.sides[0] = width * scale;
        job.sides[1] = floor(width * ratio + 0.5) * scale;
        job.scores = batch_entry(&in[0], batch) + (anchors + k) * job.cells;
        job.deltas = batch_entry(&in[1], batch) + 4 * k * job.cells;
        for (int64_t cell = 0; cell < job.cells; cell++) {
            out_all->items[cell * anchors + k] = propose(&job, cell);
        }
        ok = context_poll(call->context);
    }
    return ok;
}

// The survivors are repeated until they fill the image's rows.
static bool select_proposals(const OpCall *call, int64_t batch, const Tensor *in,
                             const Tensor *out) {
    Candidates best;
    if (!propose_all(call, batch, in, &best) ||
        !candidates_rank(call, limit_if_positive(attr_int(call, "rpn_pre_nms_top_n")), &best)) {
        return false;
    }
    Suppression rule = {attr_real(call, "threshold"), .spares_equal = true, .margin = 1,
                        .limit = attr_int(call, "rpn_post_nms_top_n")};
    if (!candidates_suppress(call, &rule, &best)) {
        return false;
    }
    for (int64_t i = 0; i < rule.limit; i++) {
        Box box = best.count ? best.items[i % best.count].box : (Box){0};
        double row[5] = {(double)batch, box.left, box.top, box.right, box.bottom};
        memcpy(batch_entry(out, batch * rule.limit + i), row, sizeof row);
    }
    return true;
}

static bool proposal_kernel(OpCall *call) { return for_each_batch(call, 0, select_proposals); }

const Op anchors_ops[] = {
    {
        .name = "vision.multibox_prior",
        .summary = "Anchor boxes of the given sizes and ratios around each cell of an NCHW map.",
        .operands = OPERANDS({"data", FLOATS, OPERAND_SHAPE_ONLY}),
        .attrs = ATTRS(REALS_ATTR("sizes", 1), REALS_ATTR("ratios", 1), REALS_ATTR("steps", -1, -1),
                       REALS_ATTR("offsets", 0.5, 0.5), BOOL_ATTR("clip", false)),
        .shape = prior_shape,
        .kernel = prior_kernel,
    },
    {
        .name = "vision.multibox_transform_loc",
        .summary =
            "Turns anchors and predictions into rows of class, score and box, and counts them.",
        .operands = OPERANDS({"cls_prob", FLOATS}, {"loc_pred", FLOATS}, {"anchor", FLOATS}),
        .attrs =
            ATTRS(BOOL_ATTR("clip", true), REAL_ATTR("threshold", 0.01),
                  REALS_ATTR("variances", 0.1, 0.1, 0.2, 0.2), BOOL_ATTR("keep_background", false)),
        .shape = transform_shape,
        .kernel = transform_kernel,
    },
    {
        .name = "vision.proposal",
        .summary = "Faster R-CNN's region proposals, as rows of batch index and corners.",
        .operands = OPERANDS({"cls_prob", FLOATS}, {"bbox_pred", FLOATS}, {"im_info", FLOATS}),
        .attrs = ATTRS(REALS_ATTR("scales", 4, 8, 16, 32), REALS_ATTR("ratios", 0.5, 1, 2),
                       INT_ATTR("feature_stride", ATTR_POSITIVE, 16), REAL_ATTR("threshold", 0.7),
                       INT_ATTR("rpn_pre_nms_top_n", 0, 6000),
                       INT_ATTR("rpn_post_nms_top_n", ATTR_NON_NEGATIVE, 300),
                       INT_ATTR("rpn_min_size", 0, 16), BOOL_ATTR("iou_loss", false)),
        .shape = proposal_shape,
        .kernel = proposal_kernel,
    },
    {0},
};
