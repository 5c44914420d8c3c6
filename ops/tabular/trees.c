#include "ops/tabular/trees.h"

#include <math.h>

#include "ops/tabular/scores.h"

enum {
    DATA,
    ROOTS,
    FEATURES,
    THRESHOLDS,
    NAN_GOES_LEFT,
    CHILDREN,
    VOTE_STARTS,
    TARGETS,
    WEIGHTS,
    BASE_VALUES,
    LABELS
};

Forest forest_of_call(const OpCall *call) {
    const Tensor *in = call->in;
    return (Forest){
        in[DATA].dtype,
        in[ROOTS].count,
        in[ROOTS].data,
        {in[FEATURES].count, in[FEATURES].data, in[THRESHOLDS].data, in[NAN_GOES_LEFT].data,
         in[CHILDREN].data},
        {in[VOTE_STARTS].count - 1, in[VOTE_STARTS].data, in[TARGETS].data, in[WEIGHTS].data},
        in[BASE_VALUES].count,
        in[BASE_VALUES].data,
        (Aggregate)attr_choice(call, "aggregate"),
        (PostTransform)attr_choice(call, "transform"),
        call->in_count > LABELS ? in[LABELS].data : NULL,
        {attr_is_set(call, "decider") ? attr_int(call, "decider") : -1, attr_real(call, "cut"),
         attr_is_set(call, "whole") ? attr_real(call, "whole") : NAN},
        attr_bool(call, "needs_vote"),
    };
}

int64_t forest_feature_count(const Forest *forest) {
    int64_t count = 0;
    for (int64_t i = 0; i < forest->branches.count; i++) {
        count = max_int(count, (int64_t)forest->branches.features[i] + 1);
    }
    return count;
}

static bool check_sizes(const OpCall *call) {
    const Tensor *in = call->in;
    for (int i = ROOTS; i < call->in_count; i++) {
        int rank = i == CHILDREN ? 2 : 1;
        int64_t least = i == ROOTS || i == VOTE_STARTS || i == BASE_VALUES;
        if (!op_expect_rank(call, i, rank, rank)) {
            return false;
        }
        int64_t length = in[i].dims[0];
        if (dim_is_known(length) && (length < least || length > MAX_FOREST_TABLE)) {
            return op_fail(call,
                           "expected %s to have from %" PRId64 " to %d entries, but found %" PRId64,
                           call->op->operands[i].name, least, MAX_FOREST_TABLE, length);
        }
    }
    int64_t branches = in[FEATURES].count;
    return expect_vector(call, THRESHOLDS, branches) &&
           expect_vector(call, NAN_GOES_LEFT, branches) &&
           op_expect_dim(call, "the number of rows of children", branches, in[CHILDREN].dims[0]) &&
           op_expect_dim(call, "the number of children of a branch", 2, in[CHILDREN].dims[1]) &&
           expect_vector(call, WEIGHTS, in[TARGETS].count) &&
           (call->in_count <= LABELS || expect_vector(call, LABELS, in[BASE_VALUES].count)) &&
           (!attr_is_set(call, "decider") ||
            (op_expect_dim(call, "the number of targets with a decider", 2,
                           in[BASE_VALUES].count) &&
             (attr_int(call, "decider") < 2 || op_fail(call, "expected decider to be 0 or 1"))));
}

// `from` is negative for a root.
static bool check_link(const OpCall *call, const Forest *forest, int64_t from, int32_t link) {
    if (link < 0) {
        return ~link < forest->votes.leaf_count ||
               op_fail(call, "has a link to leaf %d, but only %" PRId64 " leaves", ~link,
                       forest->votes.leaf_count);
    }
    if (link <= from) {
        return op_fail(call, "expected branch %" PRId64 " to link to a later one, but found %d",
                       from, link);
    }
    return link < forest->branches.count ||
           op_fail(call, "has a link to branch %d, but only %" PRId64 " branches", link,
                   forest->branches.count);
}

static bool check_trees(const OpCall *call, const Forest *forest) {
    const Branches *branches = &forest->branches;
    bool is_sound = true;
    for (int64_t i = 0; is_sound && i < forest->tree_count; i++) {
        is_sound = check_link(call, forest, -1, forest->roots[i]);
    }
    for (int64_t i = 0; is_sound && i < branches->count; i++) {
        is_sound = check_link(call, forest, i, branches->children[i][0]) &&
                   check_link(call, forest, i, branches->children[i][1]) &&
                   (branches->features[i] >= 0 ||
                    op_fail(call, "has no feature %d", branches->features[i]));
    }
    return is_sound;
}

static bool check_votes(const OpCall *call, const Forest *forest) {
    const Votes *votes = &forest->votes;
    int64_t count = call->in[TARGETS].count;
    bool ascends = votes->starts[0] == 0 && votes->starts[votes->leaf_count] == count;
    for (int64_t i = 0; i < votes->leaf_count; i++) {
        ascends &= votes->starts[i] <= votes->starts[i + 1];
    }
    for (int64_t i = 0; i < count; i++) {
        if (votes->targets[i] < 0 || votes->targets[i] >= forest->target_count) {
            return op_fail(call, "has no target %d", votes->targets[i]);
        }
    }
    return ascends || op_fail(call, "expected vote_starts to ascend from 0 to %" PRId64, count);
}

bool yield_forest_results(OpCall *call, int64_t feature_count, int64_t target_count,
                          bool has_labels) {
    const Tensor *data = &call->in[DATA];
    DType dtype = attr_dtype(call, "out_dtype", data->dtype);
    if (!op_expect_rank(call, DATA, 2, 2)) {
        return false;
    }
    if (dim_is_known(data->dims[1]) && data->dims[1] < feature_count) {
        return op_fail(call, "expected rows of at least %" PRId64 " features, but found %" PRId64,
                       feature_count, data->dims[1]);
    }
    return (dtype_in(dtype, FLOATS) || op_fail(call, "expected out_dtype to be a float dtype")) &&
           yield_scores(call, dtype, target_count, has_labels);
}

// Tables that are not constants are checked on each call.
static bool tree_ensemble_shape(OpCall *call) {
    if (!check_sizes(call)) {
        return false;
    }
    bool has_tables = true;
    for (int i = ROOTS; i <= BASE_VALUES; i++) {
        has_tables &= op_has_values(call, i);
    }
    Forest forest = has_tables ? forest_of_call(call) : (Forest){0};
    return (!has_tables || (check_trees(call, &forest) && check_votes(call, &forest))) &&
           yield_forest_results(call, forest_feature_count(&forest), call->in[BASE_VALUES].dims[0],
                                call->in_count > LABELS);
}

bool run_forest(OpCall *call, const Forest *forest) {
    return forest_run(call->context, forest, &call->in[DATA], &call->out[0],
                      forest->labels ? call->out[1].data : NULL);
}

static bool tree_ensemble_kernel(OpCall *call) {
    Forest forest = forest_of_call(call);
    return run_forest(call, &forest);
}

enum { INDICES = 1 << DTYPE_INT32, REALS = 1 << DTYPE_FLOAT32 | 1 << DTYPE_FLOAT64 };

const Op trees_ops[] = {
    {"ml.tree_ensemble",
     "Each row's scores from an ensemble of decision trees, and its label if `labels` is given.",
     OPERANDS({"data", REALS}, {"roots", INDICES}, {"features", INDICES},
              {"thresholds", REALS, OPERAND_LIKE_FIRST}, {"nan_goes_left", BOOLS},
              {"children", INDICES}, {"vote_starts", INDICES}, {"targets", INDICES},
              {"weights", REALS, OPERAND_LIKE_FIRST}, {"base_values", REALS, OPERAND_LIKE_FIRST},
              {"labels", 1 << DTYPE_INT64, OPERAND_OPTIONAL}),
     ATTRS(CHOICE_ATTR("aggregate", "sum", "average", "min", "max"), TRANSFORM_ATTR,
           OPTIONAL_ATTR("decider", ATTR_INT, ATTR_NON_NEGATIVE), REAL_ATTR("cut", 0),
           OPTIONAL_ATTR("whole", ATTR_REAL, 0), BOOL_ATTR("needs_vote", false),
           OPTIONAL_ATTR("out_dtype", ATTR_DTYPE, 0)),
     tree_ensemble_shape, tree_ensemble_kernel, .traits = OP_IS_INTERNAL, .id = OP_TREE_ENSEMBLE},
    {0},
};
