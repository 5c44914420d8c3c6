#include "assembler/onnx/graph/questions.h"

#include "assembler/ir/sizes.h"
#include "assembler/onnx/graph/graph.h"
#include "assembler/onnx/unions.h"
#include "assembler/syntax/lexer.h"

static const Answer *find_answer(const OnnxNode *node, QuestionKey key) {
    const Answer *answer = node->scope->answers;
    while (answer && memcmp(&answer->key, &key, sizeof key) != 0) {
        answer = answer->earlier;
    }
    return answer;
}

static void ask(OnnxNode *node, Question question) {
    if (!node->failed) {
        *node->question = question;
        node->failed = true;
    }
}

// Exporters test one dimension many times, each time with nodes of its own.
static QuestionKey key_of_condition(const IrValue *condition) {
    Shape left;
    Shape right;
    bool compares_dim = condition->kind == IR_OPERATOR &&
                        strcmp(condition->operation->op->name, "equal") == 0 &&
                        known_elements(condition->operands[0], &left) && left.rank == 1 &&
                        known_elements(condition->operands[1], &right) && right.rank == 1 &&
                        is_symbol(left.dims[0]) && dim_is_known(right.dims[0]);
    return compares_dim ? (QuestionKey){left.dims[0], right.dims[0]}
                        : (QuestionKey){(intptr_t)condition};
}

bool ask_truth(OnnxNode *node, IrValue *input) {
    QuestionKey key = key_of_condition(input);
    const Answer *answer = find_answer(node, key);
    bool truth = answer && answer->truth;
    IrValue *condition = answer ? NULL : build_scalar(node, input);
    if (condition && !ir_is_decided(condition, &truth)) {
        ask(node, (Question){key, condition});
    }
    return truth;
}

bool ask_dim_is(OnnxNode *node, IrValue *value, int axis, int64_t size) {
    int64_t dim = dim_of(value, axis);
    if (node->failed || dim_is_known(dim)) {
        return dim == size;
    }
    if (!is_symbol(dim)) {
        return node_refuse(node, "needs to know the size of axis %d", axis);
    }
    const Answer *answer = find_answer(node, (QuestionKey){dim, size});
    if (!answer) {
        IrValue *is_equal =
            build_with_real(node, "equal", build_dim(node, value, axis), (double)size);
        ask(node, (Question){{dim, size}, is_equal});
    }
    return answer && answer->truth;
}

int ask_count(OnnxNode *node, IrValue *count, int lowest, int highest, const IrValue *source) {
    for (int guess = lowest; guess < highest; guess++) {
        QuestionKey key = {(intptr_t)source, 1 + guess};
        const Answer *answer = find_answer(node, key);
        if (!answer) {
            ask(node, (Question){key, build_with_real(node, "equal", count, guess)});
        }
        if (!answer || answer->truth) {
            return guess;
        }
    }
    return highest;
}

static IrValue *ask_last_dim(OnnxNode *node, IrValue *value) {
    if (!rank_of(value) || dim_is_known(dim_of(value, -1))) {
        return value;
    }
    note_read(value);
    int last = rank_of(value) - 1;
    int64_t dims[MAX_RANK];
    for (int i = 0; i < last; i++) {
        dims[i] = dim_is_known(dim_of(value, i)) ? dim_of(value, i) : DIM_ANY;
    }
    for (dims[last] = 0; dims[last] <= MAX_OPEN_RANK; dims[last]++) {
        if (ask_dim_is(node, value, last, dims[last])) {
            TypeTable *types = &node->builder.program->types;
            const Type *type = type_tensor(types, dtype_of(value), last + 1, dims);
            return last || dims[0]
                       ? node_check(node, ir_ascribe(&node->builder, value, type))
                       : build_constant(node, tensor_view(dtype_of(value), 1, dims, dims));
        }
    }
    return node_refuse(node, "expected up to %d sizes or axes, where only the run tells how many",
                       MAX_OPEN_RANK);
}

IrValue *ask_length(OnnxNode *node, IrValue *vector) {
    return rank_of(vector) == 1 ? ask_last_dim(node, vector) : vector;
}

IrValue *ask_alternative(OnnxNode *node, IrValue *value, const IrValue *source) {
    note_read(value);
    while (!node->failed && is_open(value, OPEN_UNION)) {
        QuestionKey key = {(intptr_t)source};
        const Answer *answer = find_answer(node, key);
        if (!answer) {
            ask(node, (Question){key, build_is(node, value, UNION_FIRST), value});
        }
        source = value = answer ? answer->content : NULL;
    }
    return value;
}

// What an operator needs of its inputs, with a letter for each. The last stands for any further
// ones too. Refusing a rank at once spares the questions about the inputs after it.
//
//     1 to 4   that rank        s   rank 0 or 1         h   rank 3 or 4
//     =        the first's      n   a known last size   .   nothing
static const struct {
    const char *op_type;
    const char *letters;
} NEEDS[] = {
    {"AffineGrid", "3n"},
    {"Attention", "h==.44s"},
    {"BatchNormalization", ".1"},
    {"Col2Im", "3n"},
    {"Concat", "="},
    {"DeformConv", ".==1="},
    {"GRU", "333213"},
    {"GatherND", ".n"},
    {"LSTM", "33321332"},
    {"LinearAttention", "333."},
    {"MaxUnpool", ".=n"},
    {"MelWeightMatrix", "s"},
    {"NonMaxSuppression", "33s"},
    {"QLinearConv", ".ss=s"},
    {"QLinearMatMul", ".ss.s"},
    {"RNN", "333213"},
    {"ScatterND", ".n."},
    {"Slice", ".s"},
    {"com.microsoft.GroupQueryAttention", "33344."},
    {"com.microsoft.MultiHeadAttention", "......44."},
};

static const char *needs_of(const OnnxNode *node) {
    for (size_t i = 0; i < COUNT_OF(NEEDS); i++) {
        if (strcmp(NEEDS[i].op_type, node->translation->op_type) == 0) {
            return NEEDS[i].letters;
        }
    }
    return ".";
}

static bool has_needed_rank(const OnnxNode *node, int rank, char need) {
    switch (need) {
    case '=':
        return !node->given[0].value || rank == rank_of(node->given[0].value);
    case 's':
        return rank <= 1;
    case 'h':
        return rank == 3 || rank == 4;
    default:
        return !is_digit(need) || rank == need - '0';
    }
}

bool ask_inputs(OnnxNode *node) {
    const char *need = needs_of(node);
    for (size_t i = 0; !node->failed && !node->translation->takes_unions && i < node->in_count;
         i++, need += need[1] != '\0') {
        OnnxValue *input = &node->given[i];
        if (is_open(input->value, OPEN_UNION)) {
            *input = exact_value(ask_alternative(node, input->value, input->value));
            if (!has_needed_rank(node, rank_of(input->value), *need)) {
                node_refuse(node, "cannot take a tensor of rank %d as input %zu",
                            rank_of(input->value), i);
            }
        }
        input->value = *need == 'n' ? ask_last_dim(node, input->value) : input->value;
    }
    return !node->failed;
}
