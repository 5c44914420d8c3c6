#include "ops/tabular/svm.h"

#include "ops/tabular/scores.h"

static bool svm_shape(OpCall *call) {
    const Tensor *in = call->in;
    Ints counts = attr_ints(call, "vectors_per_class");
    int64_t total = 0;
    for (int i = 0; i < counts.count; i++) {
        total += counts.items[i];
    }
    if (!op_expect_rank(call, SVM_DATA, 2, 2) || !op_expect_rank(call, SVM_VECTORS, 2, 2) ||
        !op_expect_rank(call, SVM_COEFFICIENTS, 2, 2)) {
        return false;
    }
    if (total == 0 || in[SVM_VECTORS].dims[1] == 0) {
        return op_fail(call, "expected at least one vector and one feature");
    }
    if (call->in_count == SVM_PROB_B || (call->in_count > SVM_LABELS && counts.count < 2)) {
        return op_fail(call,
                       "expected labels only for two or more classes, and prob_a only with prob_b");
    }
    bool fits = op_expect_dim(call, "the number of features", in[SVM_VECTORS].dims[1],
                              in[SVM_DATA].dims[1]) &&
                op_expect_dim(call, "the number of vectors", total, in[SVM_VECTORS].dims[0]) &&
                op_expect_dim(call, "the number of rows of coefficients",
                              svm_coefficient_rows(counts.count), in[SVM_COEFFICIENTS].dims[0]) &&
                op_expect_dim(call, "the number of columns of coefficients", total,
                              in[SVM_COEFFICIENTS].dims[1]);
    for (int i = SVM_RHO; fits && i < call->in_count; i++) {
        fits = expect_vector(call, i,
                             i == SVM_LABELS ? counts.count : svm_decision_count(counts.count));
    }
    return fits && yield_scores(call, DTYPE_FLOAT32,
                                svm_score_count(counts.count, call->in_count > SVM_PROB_A),
                                call->in_count > SVM_LABELS);
}

Weights svm_vectors(const Tensor *stored) {
    return weights_of_matrix(stored->data, DTYPE_FLOAT32, stored->dims[1], stored->dims[0], true);
}

static const void *optional_data(const OpCall *call, int index) {
    return index < call->in_count ? call->in[index].data : NULL;
}

bool run_svm(const OpCall *call, const void *packed) {
    Ints counts = attr_ints(call, "vectors_per_class");
    Svm svm = {
        {(SvmKernelKind)attr_choice(call, "kernel"), (float)attr_real(call, "gamma"),
         (float)attr_real(call, "coef0"), (float)attr_real(call, "degree")},
        svm_vectors(&call->in[SVM_VECTORS]),
        packed,
        counts.count,
        counts.items,
        call->in[SVM_COEFFICIENTS].data,
        call->in[SVM_RHO].data,
        optional_data(call, SVM_PROB_A),
        optional_data(call, SVM_PROB_B),
        optional_data(call, SVM_LABELS),
        attr_bool(call, "gives_signs"),
        (PostTransform)attr_choice(call, "transform"),
    };
    return svm_run(call->context, &svm, call->in[SVM_DATA].data, call->in[SVM_DATA].dims[0],
                   call->out[0].data, svm.labels ? call->out[1].data : NULL);
}

static bool svm_kernel(OpCall *call) { return run_svm(call, NULL); }

enum { SINGLES = 1 << DTYPE_FLOAT32 };

const Op svm_ops[] = {
    {"ml.svm",
     "Each row's scores from a support vector machine in libsvm's form, and its label if `labels` "
     "is given.",
     OPERANDS({"data", SINGLES}, {"vectors", SINGLES}, {"coefficients", SINGLES}, {"rho", SINGLES},
              {"labels", 1 << DTYPE_INT64, OPERAND_OPTIONAL}, {"prob_a", SINGLES, OPERAND_OPTIONAL},
              {"prob_b", SINGLES, OPERAND_OPTIONAL}),
     ATTRS(REQUIRED_ATTR("vectors_per_class", ATTR_INTS, ATTR_NON_NEGATIVE),
           CHOICE_ATTR("kernel", "polynomial", "rbf", "sigmoid"), REAL_ATTR("gamma", 1),
           REAL_ATTR("coef0", 0), REAL_ATTR("degree", 1), BOOL_ATTR("gives_signs", false),
           TRANSFORM_ATTR),
     svm_shape, svm_kernel, .traits = OP_IS_INTERNAL, .id = OP_SVM},
    {0},
};
