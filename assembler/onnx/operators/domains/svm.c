// Support vector machines, in libsvm's form: a decision for each pair of classes.
#include "assembler/onnx/operators/domains/learning.h"

typedef struct Machine {
    const char *kernel;
    double gamma, coef0, degree;
    int64_t class_count; // 1 for a regressor
    const int64_t *vectors_per_class;
    int64_t vector_count;
    Reals vectors;
    Reals coefficients; // a row for each class but one
    bool is_linear;
} Machine;

static int64_t pair_count(const Machine *machine) {
    return max_int(machine->class_count * (machine->class_count - 1) / 2, 1);
}

static int64_t coefficient_rows(const Machine *machine) {
    return max_int(machine->class_count - 1, 1);
}

static Machine read_machine(OnnxNode *node, Ints vectors_per_class) {
    static const char *const KERNELS[] = {"polynomial", "polynomial", "rbf", "sigmoid"};
    int kind = node_choice(node, "kernel_type", CHOICES("LINEAR", "POLY", "RBF", "SIGMOID"));
    Machine machine = {KERNELS[kind],
                       1,
                       0,
                       1,
                       vectors_per_class.count,
                       vectors_per_class.items,
                       .vectors = node_reals(node, "support_vectors"),
                       node_reals(node, "coefficients"),
                       kind == 0};
    Reals parameters = node_reals(node, "kernel_params");
    if (!machine.is_linear) {
        machine.gamma = parameters.count > 0 ? parameters.items[0] : 0;
        machine.coef0 = parameters.count > 1 ? parameters.items[1] : 0;
        machine.degree = parameters.count > 2 ? parameters.items[2] : 0;
    }
    for (int i = 0; i < vectors_per_class.count; i++) {
        int64_t count = vectors_per_class.items[i];
        if (count < 0 || count > INT32_MAX - machine.vector_count) {
            node_refuse(node, "cannot have %" PRId64 " support vectors", count);
        }
        machine.vector_count += node->failed ? 0 : count;
    }
    if (machine.vector_count &&
        (!machine.vectors.count || machine.vectors.count % machine.vector_count ||
         machine.coefficients.count != machine.vector_count * coefficient_rows(&machine))) {
        node_refuse(node, "expected support_vectors and coefficients to suit %" PRId64 " vectors",
                    machine.vector_count);
    }
    return machine;
}

// The index of the decision between two classes, the lower first.
static int64_t pair_index(const Machine *machine, int64_t low, int64_t high) {
    return low * (2 * machine->class_count - low - 1) / 2 + high - low - 1;
}

// A linear kernel's decision is one product, with the weighted sum of its vectors. That sum becomes
// a vector of the pair's lower class.
static void merge_vectors(OnnxNode *node, Machine *machine) {
    int64_t pairs = pair_count(machine);
    int64_t rows = coefficient_rows(machine);
    int64_t length = machine->vectors.count / machine->vector_count;
    int64_t *counts = node_allocate(node, (size_t)machine->class_count, sizeof *counts);
    double *sums = node_allocate(node, (size_t)(pairs * length), sizeof *sums);
    double *coefficients = node_allocate(node, (size_t)(pairs * rows), sizeof *coefficients);
    for (int64_t own = 0, first = 0; counts && sums && coefficients && own < machine->class_count;
         own++) {
        counts[own] = rows - own;
        for (int64_t row = 0; row < rows; row++) {
            int64_t pair =
                row < own ? pair_index(machine, row, own) : pair_index(machine, own, row + 1);
            coefficients[row * pairs + pair] += row >= own;
            for (int64_t i = first; i < first + machine->vectors_per_class[own]; i++) {
                double weight = machine->coefficients.items[row * machine->vector_count + i];
                for (int64_t k = 0; k < length; k++) {
                    sums[pair * length + k] += weight * machine->vectors.items[i * length + k];
                }
            }
            if (!context_poll(node->builder.program->context)) {
                node_check(node, NULL);
                return;
            }
        }
        first += machine->vectors_per_class[own];
    }
    machine->vectors_per_class = counts;
    machine->vector_count = pairs;
    machine->vectors = (Reals){sums, pairs * length};
    machine->coefficients = (Reals){coefficients, pairs * rows};
}

static IrValue *build_rows(OnnxNode *node, Reals reals, int64_t rows) {
    return build_reshape(node, build_reals(node, reals, DTYPE_FLOAT32), INT_LIST(rows, -1));
}

static IrValue *build_for_pairs(OnnxNode *node, const Machine *machine, const char *name) {
    Reals reals = node_reals(node, name);
    if (reals.count < pair_count(machine)) {
        return node_refuse(node, "expected %s to have %" PRId64 " values, but found %" PRId64, name,
                           pair_count(machine), reals.count);
    }
    return build_reals(node, (Reals){reals.items, pair_count(machine)}, DTYPE_FLOAT32);
}

static IrValue *apply_machine(OnnxNode *node, Machine machine, IrValue *labels, bool gives_signs) {
    IrValue *rho = build_for_pairs(node, &machine, "rho");
    if (!node->failed && machine.is_linear && pair_count(&machine) < machine.vector_count) {
        merge_vectors(node, &machine);
    }
    if (node->failed) {
        return NULL;
    }
    IrValue *operands[7] = {
        build_samples(node, DTYPE_FLOAT32), build_rows(node, machine.vectors, machine.vector_count),
        build_rows(node, machine.coefficients, coefficient_rows(&machine)), rho, labels};
    size_t count = labels ? 5 : 4;
    if (labels && node_reals(node, "prob_a").count + node_reals(node, "prob_b").count) {
        operands[count++] = build_for_pairs(node, &machine, "prob_a");
        operands[count++] = build_for_pairs(node, &machine, "prob_b");
    }
    return node_apply(
        node, "ml.svm",
        NAMED(
            {"vectors_per_class", LIST_VALUE(machine.vectors_per_class, (int)machine.class_count)},
            {"kernel", STRING_VALUE(machine.kernel)}, {"gamma", REAL_VALUE(machine.gamma)},
            {"coef0", REAL_VALUE(machine.coef0)}, {"degree", REAL_VALUE(machine.degree)},
            {"gives_signs", BOOL_VALUE(gives_signs)},
            {"transform", STRING_VALUE(post_transform_name(node))}),
        operands, count);
}

// Without support vectors it is a linear model. All its scores get the first offset.
static IrValue *scores_without_vectors(OnnxNode *node, int64_t count) {
    Reals rho = node_reals(node, "rho");
    return build_with_real(node, "add", build_linear_scores(node, count),
                           rho.count ? rho.items[0] : 0);
}

static IrValue *translate_svm_regressor(OnnxNode *node) {
    int64_t supports = node_int(node, "n_supports", 0);
    Machine machine = read_machine(node, (Ints){&supports, 1});
    bool gives_signs = node_int(node, "one_class", 0);
    if (machine.vector_count) {
        return apply_machine(node, machine, NULL, gives_signs);
    }
    IrValue *scores = scores_without_vectors(node, 1);
    if (gives_signs) {
        scores = APPLY(node, "where", build_with_real(node, "greater", scores, 0),
                       build_real(node, DTYPE_FLOAT32, 1), build_real(node, DTYPE_FLOAT32, -1));
    }
    return build_transformed_scores(node, scores);
}

// As in ONNX Runtime and ONNX's reference, the second of two classes wins if either scores well.
static IrValue *classify_without_vectors(OnnxNode *node, const Machine *machine,
                                         const Classes *classes) {
    IrValue *scores = scores_without_vectors(node, classes->count);
    IrValue *choices = build_best(node, scores);
    if (classes->count == 2 &&
        !(node_reals(node, "prob_a").count + node_reals(node, "prob_b").count)) {
        bool has_negative = false;
        for (int64_t i = 0; i < machine->coefficients.count; i++) {
            has_negative |= machine->coefficients.items[i] < 0;
        }
        IrValue *highest = build_reduce(node, "max", scores, (Ints){INT_LIST(1)}, false);
        IrValue *is_high = has_negative ? build_with_real(node, "greater", highest, 0)
                                        : build_with_real(node, "greater_equal", highest, 0.5);
        choices = APPLY(node, "where", is_high, build_int(node, 1),
                        build_cast(node, choices, DTYPE_INT64));
    }
    node_ignore(node, "prob_a"); // they belong to pairs of classes
    node_ignore(node, "prob_b");
    return build_chosen(node, classes, scores, choices);
}

static IrValue *translate_svm_classifier(OnnxNode *node) {
    Classes classes = read_classes(node, "classlabels_ints");
    Machine machine = read_machine(node, node_ints(node, "vectors_per_class"));
    if (!machine.vector_count) {
        return classify_without_vectors(node, &machine, &classes);
    }
    if (machine.class_count != classes.count || classes.count < 2) {
        return node_refuse(node, "expected two or more classes, and vectors_per_class for each");
    }
    return build_classified(node, &classes, apply_machine(node, machine, classes.numbers, false));
}

const Translation svm_translations[] = {
    {"ai.onnx.ml.SVMClassifier", 0, 1, translate_svm_classifier},
    {"ai.onnx.ml.SVMRegressor", 0, 1, translate_svm_regressor},
    {0},
};
