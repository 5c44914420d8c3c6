#include "ops/image/interpolation.h"

#include <float.h>
#include <math.h>

#include "kernels/copy/strided.h"
#include "kernels/resample/separable.h"
#include "vm/op/arguments.h"

Interpolation interpolation_named(const char *name) {
    if (strstr(name, "linear")) {
        return INTERPOLATE_LINEAR;
    }
    return strstr(name, "cubic") ? INTERPOLATE_CUBIC : INTERPOLATE_NEAREST;
}

float crop_position(int64_t index, int64_t size, float start, float end, int64_t source) {
    float last = (float)(source - 1);
    return size > 1 ? start * last + last * (end - start) / (float)(size - 1) * (float)index
                    : 0.5F * (start + end) * last;
}

void cubic_weights(double fraction, double alpha, double out_weights[4]) {
    double square = fraction * fraction;
    double cube = square * fraction;
    out_weights[0] = alpha * (cube - 2 * square + fraction);
    out_weights[1] = (alpha + 2) * cube - (3 + alpha) * square + 1;
    out_weights[2] = -(alpha + 2) * cube + (3 + 2 * alpha) * square - alpha * fraction;
    out_weights[3] = alpha * (square - cube);
}

// One axis while its filter is being made.
typedef struct AxisPlan {
    const Resampling *how;
    const ResampleAxis *axis;
    int64_t in, out;
    double shrinkage; // below 1 if the filter is widened against aliasing
    int64_t taps;
    int64_t *sources;
    double *weights;
} AxisPlan;

// In float32, as TVM has it, since that decides which neighbour is the nearest.
static float unscaled(const AxisPlan *plan, float position) {
    const ResampleAxis *axis = plan->axis;
    return axis->scale != 0 ? position / axis->scale : position * ((float)plan->in / axis->length);
}

static float float32_position(const AxisPlan *plan, int64_t index) {
    const ResampleAxis *axis = plan->axis;
    float centre = unscaled(plan, (float)index + 0.5F);
    switch (plan->how->transform) {
    case TRANSFORM_HALF_PIXEL:
        return centre - 0.5F;
    case TRANSFORM_PYTORCH_HALF_PIXEL:
        return axis->length > 1 ? centre - 0.5F : 0;
    case TRANSFORM_TF_HALF_PIXEL:
        return centre;
    case TRANSFORM_ALIGN_CORNERS:
        return axis->length > 1 ? (float)(plan->in - 1) / (axis->length - 1) * (float)index : 0;
    case TRANSFORM_ASYMMETRIC:
        return unscaled(plan, (float)index);
    case TRANSFORM_HALF_PIXEL_SYMMETRIC:
        return (float)plan->in / 2 * (1 - (float)plan->out / axis->length) + centre - 0.5F;
    case TRANSFORM_CROP:
        break;
    }
    return crop_position(index, plan->out, (float)axis->start, (float)axis->end, plan->in);
}

// A scale such as 1/3 has been rounded. Where that alone moved a position off a whole number or a
// half, it is put back.
static double snapped(double position, double error) {
    double half = round(2 * position) / 2;
    return fabs(position - half) <= error ? half : position;
}

// Whole numbers are divided only once, which leaves every tie a tie.
static double exact_position(const AxisPlan *plan, int64_t index) {
    const ResampleAxis *axis = plan->axis;
    double i = (double)index;
    double in = (double)plan->in;
    double last = (double)(plan->out - 1);
    double position = (i + 0.5) * axis->from / axis->to;
    switch (plan->how->transform) {
    case TRANSFORM_HALF_PIXEL:
    case TRANSFORM_PYTORCH_HALF_PIXEL:
        return last == 0 && plan->how->transform == TRANSFORM_PYTORCH_HALF_PIXEL
                   ? 0
                   : snapped(position, position * axis->slack) - 0.5;
    case TRANSFORM_TF_HALF_PIXEL:
        return snapped(position, position * axis->slack);
    case TRANSFORM_ALIGN_CORNERS:
        return last > 0 ? i * (in - 1) / last : 0;
    case TRANSFORM_ASYMMETRIC:
        position = i * axis->from / axis->to;
        return snapped(position, position * axis->slack);
    case TRANSFORM_HALF_PIXEL_SYMMETRIC:
        position = (i - last / 2) * axis->from / axis->to;
        return snapped(position, fabs(position) * axis->slack) + (in - 1) / 2;
    case TRANSFORM_CROP:
        break;
    }
    double before = last > 0 ? last - i : 1;
    double after = last > 0 ? i : 1;
    double step = (in - 1) / (before + after);
    return snapped((axis->start * before + axis->end * after) * step,
                   (fabs(axis->start) * before + fabs(axis->end) * after) * step * FLT_EPSILON / 2);
}

static double source_position(const AxisPlan *plan, int64_t index) {
    return plan->how->is_exact ? exact_position(plan, index) : float32_position(plan, index);
}

// A sum, as precise as the positions are.
static double plus(const Resampling *how, double position, float offset) {
    return how->is_exact ? position + offset : (float)position + offset;
}

static double rounded(const Resampling *how, double position) {
    // So that a whole number with a rounding error stays where it is.
    float slack = how->is_exact ? 0 : 1e-5F;
    switch (how->rounding) {
    case ROUND_HALF_DOWN:
        return ceil(plus(how, position, -0.5F));
    case ROUND_HALF_UP:
        return floor(plus(how, position, 0.5F));
    case ROUND_DOWN:
        return floor(plus(how, position, slack));
    case ROUND_UP:
        return ceil(plus(how, position, -slack));
    case ROUND_HALF_AWAY:
        break;
    }
    return round(position);
}

static int64_t nearest_inside(const AxisPlan *plan, int64_t source) {
    return max_int(0, min_int(source, plan->in - 1));
}

static void weigh_neighbours(const AxisPlan *plan, int64_t index, double position) {
    double whole = floor(position);
    int64_t first = (int64_t)whole - (plan->taps / 2 - 1);
    double weights[4] = {1 - (position - whole), position - whole};
    double total = 1;
    if (plan->how->method == INTERPOLATE_CUBIC) {
        cubic_weights(position - whole, plan->how->cubic_alpha, weights);
        for (int k = 0; plan->how->excludes_outside && k < 4; k++) {
            if (nearest_inside(plan, first + k) != first + k) {
                total -= weights[k];
                weights[k] = 0;
            }
        }
    }
    for (int64_t k = 0; k < plan->taps; k++) {
        plan->sources[index * plan->taps + k] = nearest_inside(plan, first + k);
        plan->weights[index * plan->taps + k] = weights[k] / total;
    }
}

static double weight_at(const Resampling *how, double distance) {
    if (how->method == INTERPOLATE_LINEAR) {
        return fmax(1 - distance, 0);
    }
    double weights[4];
    cubic_weights(distance - floor(distance), how->cubic_alpha, weights);
    return distance < 2 ? weights[distance < 1] : 0;
}

static void weigh_widely(const AxisPlan *plan, int64_t index, double position) {
    int64_t first = (int64_t)floor(position) - (plan->taps / 2 - 1);
    double *weights = plan->weights + index * plan->taps;
    double total = 0;
    for (int64_t k = 0; k < plan->taps; k++) {
        int64_t source = nearest_inside(plan, first + k);
        double distance = fabs((double)(first + k) - position) * plan->shrinkage;
        bool is_excluded = plan->how->excludes_outside && source != first + k;
        plan->sources[index * plan->taps + k] = source;
        weights[k] = is_excluded ? 0 : weight_at(plan->how, distance);
        total += weights[k];
    }
    for (int64_t k = 0; k < plan->taps; k++) {
        weights[k] /= total;
    }
}

static void fill_filter(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const AxisPlan *plan = data;
    for (int64_t i = begin; i < end; i++) {
        // Only a crop goes beyond these bounds, and what it finds there is replaced.
        double position = source_position(plan, i);
        position = fmin(fmax(position, -1), (double)plan->in);
        if (plan->shrinkage < 1) {
            weigh_widely(plan, i, position);
        } else if (plan->weights) {
            weigh_neighbours(plan, i, position);
        } else if (plan->axis->repeats) {
            plan->sources[i] = i / (plan->out / plan->in);
        } else {
            plan->sources[i] = nearest_inside(plan, (int64_t)rounded(plan->how, position));
        }
    }
}

static bool make_filter(const OpCall *call, AxisPlan *plan, AxisFilter *out_filter) {
    static const int64_t TAPS[] = {
        [INTERPOLATE_NEAREST] = 1, [INTERPOLATE_LINEAR] = 2, [INTERPOLATE_CUBIC] = 4};
    plan->taps = TAPS[plan->how->method];
    bool widens = plan->how->antialiases && plan->taps > 1;
    plan->shrinkage = widens ? fmin(plan->axis->length / (double)plan->in, 1) : 1;
    if (plan->shrinkage < 1) {
        plan->taps = 2 * (int64_t)ceil((double)plan->taps / 2 / plan->shrinkage);
    }
    if (!(plan->sources = op_scratch(call, plan->out, plan->taps * sizeof(int64_t))) ||
        (plan->taps > 1 &&
         !(plan->weights = op_scratch(call, plan->out, plan->taps * sizeof(double))))) {
        return false;
    }
    *out_filter =
        (AxisFilter){plan->axis->axis, plan->out, plan->taps, plan->sources, plan->weights};
    return parallel_for(call->context, plan->out, 20 * (double)plan->taps, fill_filter, plan);
}

static bool changes_nothing(const AxisPlan *plan) {
    return plan->in == plan->out && plan->axis->length == (float)plan->in &&
           plan->how->transform != TRANSFORM_TF_HALF_PIXEL &&
           (plan->how->transform != TRANSFORM_CROP ||
            (plan->axis->start == 0 && plan->axis->end == 1));
}

static bool lies_inside(const AxisPlan *plan, int64_t index) {
    double position = source_position(plan, index);
    return position >= 0 && position <= (double)(plan->in - 1);
}

// Positions rise or fall steadily, so those outside the source are at the two ends.
static bool extrapolate(const OpCall *call, const AxisPlan *plan, const Tensor *out) {
    int64_t begin = 0;
    int64_t end = plan->out;
    while (begin < end && !lies_inside(plan, begin)) {
        begin++;
    }
    while (begin < end && !lies_inside(plan, end - 1)) {
        end--;
    }
    Element filler = {0};
    element_set_real(&filler, out->dtype, 0, plan->how->extrapolation);
    View whole = view_of(out);
    View before = view_part(&whole, plan->axis->axis, 0, begin);
    View after = view_part(&whole, plan->axis->axis, end, plan->out - end);
    return view_fill(call->context, &before, &filler) && view_fill(call->context, &after, &filler);
}

DType resample_dtype(const Resampling *how, DType dtype) {
    bool fits_float32 = dtype == DTYPE_FLOAT32 || dtype_size(dtype) < sizeof(float);
    return fits_float32 || !how->is_exact ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
}

bool resample_yield(OpCall *call, DType dtype, const Shape *shape) {
    return op_yield(call, dtype, shape) &&
           (call->in[0].count != 0 || call->out[0].count <= 0 ||
            op_fail(call, "expected data to interpolate from, but found the empty %s",
                    tensor_label(&call->in[0]).text));
}

bool resample(const OpCall *call, const Resampling *how, const Tensor *in, const Tensor *out) {
    AxisPlan plans[MAX_RANK] = {0};
    for (int i = 0; i < how->axis_count; i++) {
        int axis = how->axes[i].axis;
        plans[axis] = (AxisPlan){how, &how->axes[i], in->dims[axis], out->dims[axis]};
    }
    AxisFilter filters[MAX_RANK];
    int count = 0;
    bool ok = true;
    for (int axis = 0; ok && axis < in->rank; axis++) {
        if (plans[axis].how && !changes_nothing(&plans[axis])) {
            ok = make_filter(call, &plans[axis], &filters[count++]);
        }
    }
    ok = ok && separable_apply(call->context, in, filters, count, resample_dtype(how, in->dtype),
                               call->epilogue, out);
    for (int i = 0; ok && how->transform == TRANSFORM_CROP && i < how->axis_count; i++) {
        ok = extrapolate(call, &plans[how->axes[i].axis], out);
    }
    return ok;
}
