#include "assembler/onnx/graph/unread.h"

#include "assembler/onnx/graph/graph.h"

// Equal constants are one value, so the use of another would pass for the use of this input.
static IrValue *own_constant(OnnxNode *node, IrValue *constant) {
    IrValue *copy = arena_copy(&node->builder.program->code, constant, 1, sizeof *constant);
    if (copy && !copy->image) {
        copy->image = constant;
    }
    return node_check(node, copy);
}

// Only operators that read all their inputs have more of them than this compares.
static bool repeats_earlier_input(const OnnxNode *node, size_t index) {
    bool repeats = false;
    for (size_t i = 0; index < MIN_NODE_SLOTS && i < index; i++) {
        repeats |= node->in[i] == node->in[index];
    }
    return repeats;
}

// The input as a value that no other input is. The passes remove the copy again.
static IrValue *own_input(OnnxNode *node, size_t index) {
    IrValue *input = node->in[index];
    if (input->kind == IR_CONSTANT) {
        return own_constant(node, input);
    }
    // Equal shapes are one value however they are made.
    bool needs_copy =
        input->type->kind == TYPE_TENSOR && !input->elements && repeats_earlier_input(node, index);
    return needs_copy ? APPLY(node, "copy", input) : input;
}

void watch_inputs(OnnxNode *node) {
    size_t first = (size_t)node->translation->inputs;
    for (size_t i = first; i < node->in_count; i++) {
        node->in[i] = node->in[i] ? own_input(node, i) : NULL;
    }
    for (size_t i = first; i < node->in_count; i++) {
        if (node->in[i]) {
            node->in[i]->is_read = false;
        }
    }
}

static void refuse_input(OnnxNode *node, size_t index) {
    node->scope->importer->lacks_support |= !node->failed;
    node_refuse(node, "is not supported with input %zu, \"%s\"", index,
                node->proto->inputs.items[index]);
}

// ONNX leaves names that start with two underscores to tools, for notes of their own.
static void refuse_unread_attributes(OnnxNode *node) {
    for (size_t i = 0; i < node->proto->attributes.count; i++) {
        const AttributeProto *attribute = &node->proto->attributes.items[i];
        if (!node->has_read[i] && strncmp(attribute->name, "__", 2) != 0 && !node->failed &&
            node_has(node, attribute->name)) {
            node->scope->importer->lacks_support = true;
            node_refuse(node, "is not supported with the attribute %s", attribute->name);
        }
    }
}

void refuse_unread(OnnxNode *node) {
    refuse_unread_attributes(node);
    for (size_t i = 0; i < node->out_count; i++) {
        note_read(node->out[i]);
    }
    for (size_t i = (size_t)node->translation->inputs; i < node->in_count; i++) {
        if (node->in[i] && !node->in[i]->is_read) {
            refuse_input(node, i);
        }
    }
}

void refuse_undeclared(OnnxNode *node, const FunctionProto *function) {
    for (size_t i = 0; i < function->parameters.count; i++) {
        node_ignore(node, function->parameters.items[i]);
    }
    for (size_t i = 0; i < function->defaults.count; i++) {
        node_ignore(node, function->defaults.items[i].name);
    }
    refuse_unread_attributes(node);
    for (size_t i = function->body.inputs.count; i < node->in_count; i++) {
        if (node->given[i].value) {
            refuse_input(node, i);
        }
    }
}
