#include "assembler/onnx/graph/questions.h"

#include "assembler/ir/sizes.h"
#include "assembler/onnx/graph/graph.h"
#include "assembler/onnx/unions.h"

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

IrValue *ask_length(OnnxNode *node, IrValue *vector) {
    if (rank_of(vector) != 1 || dim_is_known(dim_of(vector, 0))) {
        return vector;
    }
    note_read(vector);
    for (int64_t length = 0; length <= MAX_OPEN_RANK; length++) {
        if (ask_dim_is(node, vector, 0, length)) {
            Tensor sized = tensor_view(dtype_of(vector), 1, &length, &length);
            const Type *type = type_tensor(&node->builder.program->types, sized.dtype, 1, &length);
            return length ? node_check(node, ir_ascribe(&node->builder, vector, type))
                          : build_constant(node, sized);
        }
    }
    return node_refuse(node, "expected up to %d sizes or axes, where only the run tells how many",
                       MAX_OPEN_RANK);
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

// Refusing a rank at once spares the questions about the inputs after it.
static void expect_one_rank(OnnxNode *node, const IrValue *input) {
    const IrValue *first = node->given[0].value;
    if (first && input && rank_of(first) != rank_of(input)) {
        node_refuse(node, "expected inputs of one rank, but found the ranks %d and %d",
                    rank_of(first), rank_of(input));
    }
}

bool ask_inputs(OnnxNode *node) {
    const Translation *row = node->translation;
    for (size_t i = 0; !node->failed && !row->takes_unions && i < node->in_count; i++) {
        IrValue *input = node->given[i].value;
        if (is_open(input, OPEN_UNION)) {
            node->given[i] = exact_value(ask_alternative(node, input, input));
            if (row->has_one_rank) {
                expect_one_rank(node, node->given[i].value);
            }
        }
    }
    return !node->failed;
}
