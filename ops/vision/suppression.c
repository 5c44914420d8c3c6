// Non-maximum suppression in its three forms, and the filter that precedes it.
#include <math.h>

#include "kernels/boxes/classes.h"
#include "kernels/copy/strided.h"
#include "ops/vision/boxes.h"
#include "vm/op/arguments.h"

static double scalar(const Tensor *tensor) { return *(const double *)tensor->data; }

// Checks that `count` columns from the one that the attribute gives lie within the rows of `data`.
static bool expect_columns(const OpCall *call, const char *name, int64_t count) {
    int64_t width = call->in[0].dims[2];
    int64_t first = attr_int(call, name);
    return !dim_is_known(width) || first + count <= width ||
           op_fail(call,
                   "expected rows of at least %" PRId64 " values for %s=%" PRId64
                   ", but found %" PRId64,
                   first + count, name, first, width);
}

static bool expect_rows(const OpCall *call) {
    return op_expect_rank(call, 0, 3, 3) && expect_columns(call, "score_index", 1) &&
           expect_columns(call, "id_index", 1);
}

static bool valid_counts_shape(OpCall *call) {
    const int64_t *dims = call->in[0].dims;
    return expect_rows(call) && expect_scalar(call, 1) &&
           op_yield(call, DTYPE_INT32, &(Shape){1, {dims[0]}}) && shape_like_first(call) &&
           op_yield(call, DTYPE_INT32, &(Shape){2, {dims[0], dims[1]}});
}

static bool keep_valid_rows(const OpCall *call, int64_t batch, const Tensor *in,
                            const Tensor *out) {
    int64_t width = in[0].dims[2];
    int64_t id = attr_int(call, "id_index");
    int64_t score = attr_int(call, "score_index");
    const double *row = batch_entry(&in[0], batch);
    double *rows = batch_entry(&out[1], batch);
    double *indices = batch_entry(&out[2], batch);
    int64_t kept = 0;
    for (int64_t i = 0; i < in[0].dims[1]; i++, row += width) {
        if (row[score] > scalar(&in[1]) && (id < 0 || row[id] >= 0)) {
            memcpy(rows + kept * width, row, width * sizeof *row);
            indices[kept++] = (double)i;
        }
    }
    *batch_entry(&out[0], batch) = (double)kept;
    return true;
}

static bool valid_counts_kernel(OpCall *call) { return for_each_batch(call, -1, keep_valid_rows); }

enum { NMS_DATA, NMS_VALID_COUNT, NMS_INDICES, NMS_LIMIT, NMS_THRESHOLD };

static bool nms_shape(OpCall *call) {
    const int64_t *dims = call->in[NMS_DATA].dims;
    if (!expect_rows(call) || !expect_columns(call, "coord_start", 4) ||
        !expect_shape(call, NMS_VALID_COUNT, &(Shape){1, {dims[0]}}) ||
        !expect_scalar(call, NMS_LIMIT) || !expect_scalar(call, NMS_THRESHOLD)) {
        return false;
    }
    // TVM's own callers pass anything as the indices when they do not ask for them.
    if (!attr_bool(call, "return_indices")) {
        return shape_like_first(call);
    }
    Shape rows = {2, {dims[0], dims[1]}};
    return expect_shape(call, NMS_INDICES, &rows) && op_yield(call, DTYPE_INT32, &rows) &&
           op_yield(call, DTYPE_INT32, &(Shape){2, {dims[0], 1}});
}

static bool read_rows(const OpCall *call, const double *row, int64_t count, Candidates *out_rows) {
    int64_t score = attr_int(call, "score_index");
    int64_t corners = attr_int(call, "coord_start");
    int64_t id = attr_int(call, "id_index");
    bool by_class = id >= 0 && !attr_bool(call, "force_suppress");
    if (!candidates_reserve(call, count, out_rows)) {
        return false;
    }
    for (int64_t i = 0; i < count; i++, row += call->in[NMS_DATA].dims[2]) {
        out_rows->items[out_rows->count++] = (Candidate){
            .score = row[score],
            .group = by_class ? row[id] : 0,
            .index = i,
            .box = box_between(row + corners),
            .is_harmless = id >= 0 && row[id] < 0,
        };
    }
    return true;
}

// Ranks the rows, and sets the index of those that do not survive to -1.
static bool strike_out_rows(const OpCall *call, const Tensor *in, Candidates *rows) {
    Candidates survivors;
    if (!candidates_rank(call, limit_if_positive(attr_int(call, "top_k")), rows) ||
        !candidates_reserve(call, rows->count, &survivors)) {
        return false;
    }
    // Rows without a positive score take no part, and stay unless the limit is reached.
    int64_t contenders = 0;
    for (; contenders < rows->count && !(rows->items[contenders].score <= 0); contenders++) {
        survivors.items[survivors.count++] = rows->items[contenders];
    }
    int64_t limit = element_as_int(call->in[NMS_LIMIT].data, call->in[NMS_LIMIT].dtype, 0);
    Suppression rule = {scalar(&in[NMS_THRESHOLD]), .limit = limit < 0 ? INT64_MAX : limit};
    if (!candidates_suppress(call, &rule, &survivors)) {
        return false;
    }
    for (int64_t i = 0, next = 0; i < rows->count; i++) {
        if (next < survivors.count && rows->items[i].index == survivors.items[next].index) {
            next++;
        } else if (i < contenders || survivors.count == rule.limit) {
            rows->items[i].index = -1;
        }
    }
    return true;
}

static void write_indices(const Candidates *rows, const double *indices, double *out,
                          double *out_count) {
    int64_t count = 0;
    for (int64_t i = 0; i < rows->count; i++) {
        if (rows->items[i].index >= 0 && indices[rows->items[i].index] >= 0) {
            out[count++] = indices[rows->items[i].index];
        }
    }
    *out_count = (double)count;
}

static void write_rows(const OpCall *call, const Candidates *rows, const double *data,
                       double *out) {
    int64_t width = call->in[NMS_DATA].dims[2];
    bool closes_gaps = attr_bool(call, "invalid_to_bottom");
    for (int64_t i = 0; i < rows->count; i++) {
        int64_t index = rows->items[i].index;
        bool is_kept = index >= 0 && (!closes_gaps || data[index * width] >= 0);
        if (is_kept) {
            memcpy(out, data + index * width, width * sizeof *out);
        }
        out += is_kept || !closes_gaps ? width : 0;
    }
}

static bool suppress_rows(const OpCall *call, int64_t batch, const Tensor *in, const Tensor *out) {
    const double *data = batch_entry(&in[NMS_DATA], batch);
    double valid = *batch_entry(&in[NMS_VALID_COUNT], batch);
    if (valid < 0 || valid > (double)in[NMS_DATA].dims[1]) {
        return op_fail(call,
                       "expected element [%" PRId64 "] of valid_count to be from 0 to %" PRId64
                       ", but found %.0f",
                       batch, in[NMS_DATA].dims[1], valid);
    }
    Candidates rows;
    if (!read_rows(call, data, (int64_t)valid, &rows) ||
        (scalar(&in[NMS_THRESHOLD]) > 0 && !strike_out_rows(call, in, &rows))) {
        return false;
    }
    if (attr_bool(call, "return_indices")) {
        write_indices(&rows, batch_entry(&in[NMS_INDICES], batch), batch_entry(&out[0], batch),
                      batch_entry(&out[1], batch));
    } else {
        write_rows(call, &rows, data, batch_entry(&out[0], batch));
    }
    return true;
}

static bool nms_kernel(OpCall *call) { return for_each_batch(call, -1, suppress_rows); }

// Boxes are (batch, boxes, 4). The scores have the boxes along `box_axis`.
static bool expect_scored_boxes(const OpCall *call, int box_axis) {
    const int64_t *boxes = call->in[0].dims;
    const int64_t *scores = call->in[1].dims;
    return op_expect_rank(call, 0, 3, 3) && op_expect_rank(call, 1, 3, 3) &&
           op_expect_dim(call, "the last dimension of boxes", 4, boxes[2]) &&
           op_expect_dim(call, "the batch size of scores", boxes[0], scores[0]) &&
           op_expect_dim(call, "the number of boxes in scores", boxes[1], scores[box_axis]);
}

// One batch entry's boxes, which are the first operand. NULL on failure.
static const Box *boxes_of(const OpCall *call, int64_t batch) {
    const Tensor *all = &call->in[0];
    Tensor entry = tensor_view(all->dtype, 2, all->dims + 1, NULL);
    entry.data = (char *)all->data + batch * entry.count * element_size(all);
    Tensor floats;
    return op_convert(call, &entry, DTYPE_FLOAT32, &floats) ? floats.data : NULL;
}

// The survivors of each class in turn, with the class as their group. The scores are float64.
static bool list_survivors(const OpCall *call, int64_t batch, ClassScores job,
                           Candidates *out_survivors) {
    Selection selection = {0};
    if (job.box_count > 0 && !((job.boxes = boxes_of(call, batch)) &&
                               select_by_class(call->context, &job, &selection))) {
        return false;
    }
    bool ok = candidates_reserve(call, selection.total, out_survivors);
    for (int64_t class_id = 0; ok && class_id < selection.class_count; class_id++) {
        const double *scores = (const double *)job.scores + class_id * job.class_stride;
        for (int64_t i = 0; i < selection.counts[class_id]; i++) {
            int64_t index = selection.indices[class_id * selection.room + i];
            out_survivors->items[out_survivors->count++] =
                (Candidate){scores[index * job.box_stride], (double)class_id, index};
        }
    }
    return ok;
}

enum { ALL_BOXES, ALL_SCORES, ALL_LIMIT, ALL_OVERLAP, ALL_THRESHOLD };

static bool expect_all_class_operands(const OpCall *call) {
    return expect_scored_boxes(call, 2) && expect_scalar(call, ALL_LIMIT) &&
           expect_scalar(call, ALL_OVERLAP) &&
           (call->in_count <= ALL_THRESHOLD || expect_scalar(call, ALL_THRESHOLD));
}

static bool all_class_shape(OpCall *call) {
    if (!expect_all_class_operands(call)) {
        return false;
    }
    const int64_t *boxes = call->in[ALL_BOXES].dims;
    int64_t rows = dim_multiply(call->in[ALL_SCORES].dims[1], boxes[1]);
    if (attr_is(call, "output_format", "onnx")) {
        return op_yield(call, DTYPE_INT64, &(Shape){2, {dim_multiply(boxes[0], rows), 3}}) &&
               op_yield(call, DTYPE_INT64, &(Shape){1, {1}});
    }
    return op_yield(call, DTYPE_INT64, &(Shape){3, {boxes[0], rows, 2}}) &&
           op_yield(call, DTYPE_FLOAT32, &(Shape){2, {boxes[0], rows}}) &&
           op_yield(call, DTYPE_INT64, &(Shape){1, {boxes[0]}});
}

static double real_operand(const OpCall *call, int index) {
    return element_as_real(call->in[index].data, call->in[index].dtype, 0);
}

// All but the boxes, from the scores as float32 or float64.
static ClassScores all_class_scores(const OpCall *call, int64_t batch, const Tensor *scores) {
    int64_t limit = element_as_int(call->in[ALL_LIMIT].data, call->in[ALL_LIMIT].dtype, 0);
    return (ClassScores){
        .scores = (const char *)scores->data +
                  batch * (scores->count / scores->dims[0]) * element_size(scores),
        .dtype = scores->dtype,
        .box_count = scores->dims[2],
        .box_stride = 1,
        .class_count = scores->dims[1],
        .class_stride = scores->dims[2],
        .lowest_score = call->in_count > ALL_THRESHOLD
                            ? nextafter(real_operand(call, ALL_THRESHOLD), INFINITY)
                            : -INFINITY,
        .orders_corners = true,
        .rule = {real_operand(call, ALL_OVERLAP), .limit = max_int(limit, 0)},
    };
}

static bool suppress_all_classes(const OpCall *call, int64_t batch, const Tensor *in,
                                 const Tensor *out) {
    ClassScores job = all_class_scores(call, batch, &in[ALL_SCORES]);
    job.class_count = scalar(&in[ALL_OVERLAP]) > 0 ? job.class_count : 0;
    job.rule.limit = limit_if_positive(job.rule.limit);
    Candidates selected;
    if (!list_survivors(call, batch, job, &selected)) {
        return false;
    }
    bool is_onnx = attr_is(call, "output_format", "onnx");
    double *count = is_onnx ? out[1].data : batch_entry(&out[2], batch);
    double *row = is_onnx ? (double *)out[0].data + 3 * (int64_t)*count : batch_entry(out, batch);
    for (int64_t i = 0; i < selected.count; i++) {
        if (is_onnx) {
            *row++ = (double)batch;
        } else {
            batch_entry(&out[1], batch)[i] = selected.items[i].score;
        }
        *row++ = selected.items[i].group;
        *row++ = (double)selected.items[i].index;
    }
    *count += (double)selected.count;
    return true;
}

static bool all_class_kernel(OpCall *call) {
    if (call->in[ALL_SCORES].count == 0) { // there may still be any number of batch entries
        View counts = view_of(&call->out[call->out_count - 1]);
        return view_fill(call->context, &counts, &(Element){0});
    }
    return for_each_batch(call, 0, suppress_all_classes);
}

static bool select_boxes_shape(OpCall *call) {
    return expect_all_class_operands(call) &&
           op_yield(call, DTYPE_INT64, &(Shape){2, {DIM_ANY, 3}});
}

static int64_t *write_selection(int64_t *row, int64_t batch, const Selection *selection) {
    for (int64_t class_id = 0; class_id < selection->class_count; class_id++) {
        for (int64_t i = 0; i < selection->counts[class_id]; i++) {
            *row++ = batch;
            *row++ = class_id;
            *row++ = selection->indices[class_id * selection->room + i];
        }
    }
    return row;
}

static bool select_boxes_kernel(OpCall *call) {
    const Tensor *given = &call->in[ALL_SCORES];
    int64_t batches = given->count ? given->dims[0] : 0;
    Selection *selections = op_scratch(call, batches, sizeof *selections);
    Tensor scores;
    DType dtype = given->dtype == DTYPE_FLOAT64 ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
    bool ok = selections && op_convert(call, given, dtype, &scores);
    int64_t count = 0;
    for (int64_t batch = 0; ok && batch < batches; batch++) {
        ClassScores job = all_class_scores(call, batch, &scores);
        job.rule.spares_equal = true;
        ok = (job.boxes = boxes_of(call, batch)) &&
             select_by_class(call->context, &job, &selections[batch]);
        count += ok ? selections[batch].total : 0;
    }
    if (!ok || !op_allocate(call, 0, &(Shape){2, {count, 3}})) {
        return false;
    }
    int64_t *row = call->out[0].data;
    for (int64_t batch = 0; batch < batches; batch++) {
        row = write_selection(row, batch, &selections[batch]);
    }
    return true;
}

static bool regular_shape(OpCall *call) {
    if (!expect_scored_boxes(call, 1)) {
        return false;
    }
    int64_t classes = attr_int(call, "num_classes");
    int64_t columns = call->in[1].dims[2];
    if (dim_is_known(columns) && columns < classes) {
        return op_fail(call, "expected scores for num_classes=%" PRId64 ", but found %" PRId64,
                       classes, columns);
    }
    int64_t batch = call->in[0].dims[0];
    int64_t rows = attr_int(call, "max_detections");
    return op_yield(call, DTYPE_FLOAT32, &(Shape){3, {batch, rows, 4}}) &&
           op_yield(call, DTYPE_FLOAT32, &(Shape){2, {batch, rows}}) &&
           op_yield(call, DTYPE_FLOAT32, &(Shape){2, {batch, rows}}) &&
           op_yield(call, DTYPE_INT32, &(Shape){1, {batch}});
}

static bool suppress_regular(const OpCall *call, int64_t batch, const Tensor *in,
                             const Tensor *out) {
    int64_t classes = attr_int(call, "num_classes");
    int64_t background = in[1].count ? in[1].dims[2] - classes : 0;
    ClassScores job = {
        .scores = batch_entry(&in[1], batch) + background,
        .dtype = DTYPE_FLOAT64,
        .box_count = in[1].dims[1],
        .box_stride = in[1].dims[2],
        .class_count = classes,
        .class_stride = 1,
        .lowest_score = (float)attr_real(call, "score_threshold"),
        .rule = {attr_real(call, "iou_threshold"), .spares_equal = true,
                 .limit = attr_int(call, "max_detections_per_class")},
    };
    Candidates selected;
    if (!list_survivors(call, batch, job, &selected) ||
        !candidates_rank(call, out[0].dims[1], &selected)) {
        return false;
    }
    for (int64_t i = 0; i < selected.count; i++) {
        const Candidate *best = &selected.items[i];
        memcpy(batch_entry(&out[0], batch) + 4 * i, batch_entry(&in[0], batch) + 4 * best->index,
               sizeof(double[4]));
        batch_entry(&out[1], batch)[i] = best->group;
        batch_entry(&out[2], batch)[i] = best->score;
    }
    *batch_entry(&out[3], batch) = (double)selected.count;
    return true;
}

static bool regular_kernel(OpCall *call) { return for_each_batch(call, 0, suppress_regular); }

#define ROW_ATTRS INT_ATTR("id_index", 0, 0), INT_ATTR("score_index", ATTR_NON_NEGATIVE, 1)

const Op suppression_ops[] = {
    {
        .name = "vision.get_valid_counts",
        .summary = "Counts the rows that score above a threshold, and moves them to the top.",
        .operands = OPERANDS({"data", FLOATS}, {"score_threshold", NUMBERS}),
        .attrs = ATTRS(UNUSED_ATTR("score_threshold"), ROW_ATTRS),
        .shape = valid_counts_shape,
        .kernel = valid_counts_kernel,
    },
    {
        .name = "vision.non_max_suppression",
        .summary = "Ranks rows by score, and drops those whose box overlaps a better one's.",
        .operands = OPERANDS({"data", FLOATS}, {"valid_count", INTEGERS}, {"indices", NUMBERS},
                             {"max_output_size", INTEGERS}, {"iou_threshold", FLOATS}),
        .attrs = ATTRS(BOOL_ATTR("force_suppress", false), INT_ATTR("top_k", 0, -1),
                       INT_ATTR("coord_start", ATTR_NON_NEGATIVE, 2), ROW_ATTRS,
                       BOOL_ATTR("return_indices", true), BOOL_ATTR("invalid_to_bottom", false)),
        .shape = nms_shape,
        .kernel = nms_kernel,
    },
    {
        .name = "vision.all_class_non_max_suppression",
        .summary = "Suppresses overlapping boxes in each class, and lists the survivors' indices.",
        .operands = OPERANDS({"boxes", FLOATS}, {"scores", FLOATS},
                             {"max_output_boxes_per_class", INTEGERS}, {"iou_threshold", FLOATS},
                             {"score_threshold", FLOATS}),
        .attrs = ATTRS(CHOICE_ATTR("output_format", "onnx", "tensorflow")),
        .shape = all_class_shape,
        .kernel = all_class_kernel,
    },
    {
        .name = "vision.select_boxes",
        .id = OP_SELECT_BOXES,
        .summary =
            "Suppresses boxes as ONNX does, and gives each survivor's batch, class and index.",
        .operands = OPERANDS({"boxes", FLOATS}, {"scores", FLOATS},
                             {"max_output_boxes_per_class", INTEGERS}, {"iou_threshold", FLOATS},
                             {"score_threshold", FLOATS, OPERAND_OPTIONAL}),
        .shape = select_boxes_shape,
        .kernel = select_boxes_kernel,
        .traits = OP_IS_INTERNAL,
    },
    {
        .name = "vision.regular_non_max_suppression",
        .summary = "Suppresses overlapping boxes in each class, and gives the best of all classes.",
        .operands = OPERANDS({"boxes", FLOATS}, {"scores", FLOATS}),
        .attrs = ATTRS(REQUIRED_ATTR("max_detections_per_class", ATTR_INT, ATTR_NON_NEGATIVE),
                       REQUIRED_ATTR("max_detections", ATTR_INT, ATTR_NON_NEGATIVE),
                       REQUIRED_ATTR("num_classes", ATTR_INT, ATTR_NON_NEGATIVE),
                       REQUIRED_ATTR("iou_threshold", ATTR_REAL, 0),
                       REQUIRED_ATTR("score_threshold", ATTR_REAL, 0)),
        .shape = regular_shape,
        .kernel = regular_kernel,
    },
    {0},
};
