#include "assembler/onnx/node.h"

#include <stdio.h>

#include "assembler/onnx/build.h"
#include "assembler/onnx/file/tensors.h"
#include "assembler/onnx/graph/graph.h"
#include "assembler/onnx/graph/symbols.h"

void *node_refuse(OnnxNode *node, const char *format, ...) {
    if (node->failed) {
        return NULL;
    }
    char message[STATUS_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    node->failed = true;
    return ir_refuse(&node->builder, "%s %s", node->proto->op_type, message);
}

static void *note_failure(OnnxNode *node) {
    if (!node->builder.program->context->status.count) {
        return node_refuse(node, "lacks an input that it needs");
    }
    node->failed = true;
    return ir_failed(&node->builder);
}

void note_read(const IrValue *value) {
    if (value) {
        ((IrValue *)value)->is_read = true;
    }
}

void node_ignore_input(OnnxNode *node, size_t input) { note_read(node->in[input]); }

IrValue *node_check(OnnxNode *node, IrValue *value) {
    Symbols *symbols = &node->scope->importer->symbols;
    note_read(value);
    bool is_good = !node->failed && value && symbols_name(symbols, value);
    value = is_good ? symbols_share(symbols, value) : NULL;
    return value ? value : note_failure(node);
}

void *node_allocate(OnnxNode *node, size_t count, size_t item_size) {
    void *items = node->failed ? NULL : arena_new(node->arena, count, item_size);
    return items ? items : note_failure(node);
}

bool node_wants(const OnnxNode *node, size_t output) {
    return output < node->out_count && node->proto->outputs.items[output][0];
}

static const AttributeProto *find_in(const Attributes *attributes, const char *name) {
    for (size_t i = 0; i < attributes->count; i++) {
        if (strcmp(attributes->items[i].name, name) == 0) {
            return &attributes->items[i];
        }
    }
    return NULL;
}

void node_ignore(const OnnxNode *node, const char *attribute) {
    const AttributeProto *found = find_in(&node->proto->attributes, attribute);
    if (found) {
        node->has_read[found - node->proto->attributes.items] = true;
    }
}

// Follows references out through the calls of local functions.
static const AttributeProto *find_attribute(const OnnxNode *node, const char *name) {
    const AttributeProto *found = find_in(&node->proto->attributes, name);
    if (!found || !found->reference[0]) {
        return found;
    }
    const OnnxScope *scope = node->scope;
    if (!scope->caller) {
        return NULL;
    }
    node_ignore(scope->caller, found->reference);
    const AttributeProto *given = find_attribute(scope->caller, found->reference);
    return given ? given : find_in(&scope->function->defaults, found->reference);
}

bool node_has(const OnnxNode *node, const char *name) { return find_attribute(node, name); }

int64_t node_attribute_type(const OnnxNode *node, const char *name) {
    const AttributeProto *found = find_attribute(node, name);
    return found ? found->type : 0;
}

const AttributeProto *node_attribute(OnnxNode *node, const char *name, AttributeType type) {
    static const char *const PHRASES[] = {
        "",        "a float",          "an integer",         "a string",          "a tensor",
        "a graph", "a list of floats", "a list of integers", "a list of strings",
    };
    node_ignore(node, name);
    const AttributeProto *found = find_attribute(node, name);
    if (found && (found->type != type || found->ints.count > INT32_MAX ||
                  (type == ATTRIBUTE_TENSOR && !found->tensor) ||
                  (type == ATTRIBUTE_GRAPH && !found->graph))) {
        return node_refuse(node, "expected its attribute %s to be %s", name, PHRASES[type]);
    }
    return found;
}

const AttributeProto *node_required(OnnxNode *node, const char *name, AttributeType type) {
    const AttributeProto *found = node_attribute(node, name, type);
    return found ? found : node_refuse(node, "needs the attribute %s", name);
}

const GraphProto *node_subgraph(OnnxNode *node, const char *name, size_t output_count) {
    const AttributeProto *found = node_required(node, name, ATTRIBUTE_GRAPH);
    if (found && found->graph->outputs.count != output_count) {
        node_refuse(node, "expected %s to have %zu outputs, but found %zu", name, output_count,
                    found->graph->outputs.count);
    }
    return found && !node->failed ? found->graph : NULL;
}

int64_t node_int(OnnxNode *node, const char *name, int64_t fallback) {
    const AttributeProto *found = node_attribute(node, name, ATTRIBUTE_INT);
    return found ? found->integer : fallback;
}

double node_real(OnnxNode *node, const char *name, double fallback) {
    const AttributeProto *found = node_attribute(node, name, ATTRIBUTE_FLOAT);
    return found ? found->real : fallback;
}

const char *node_string(OnnxNode *node, const char *name, const char *fallback) {
    const AttributeProto *found = node_attribute(node, name, ATTRIBUTE_STRING);
    return found ? found->string : fallback;
}

Ints node_ints(OnnxNode *node, const char *name) {
    const AttributeProto *found = node_attribute(node, name, ATTRIBUTE_INTS);
    return found ? (Ints){found->ints.items, (int)found->ints.count} : (Ints){0};
}

DType node_dtype(OnnxNode *node, const char *name, DType fallback) {
    int64_t data_type = node_int(node, name, 0);
    DType dtype = fallback;
    if (data_type && !node->failed &&
        !dtype_from_onnx(node->builder.program->context, data_type, &dtype)) {
        note_failure(node);
    }
    return dtype;
}

IrValue *node_read(OnnxNode *node, TensorProto *tensor) {
    return node->failed
               ? NULL
               : node_check(node, import_tensor(node->scope->importer, &node->builder, tensor));
}

IrValue *node_tensor(OnnxNode *node, const char *name) {
    const AttributeProto *found = node_attribute(node, name, ATTRIBUTE_TENSOR);
    if (!found) {
        return NULL;
    }
    node->out_bits = sub_byte_bits(found->tensor->data_type);
    return node_read(node, found->tensor);
}

int node_choice(OnnxNode *node, const char *name, const char *const *choices) {
    const char *found = node_string(node, name, choices[0]);
    Label all = {""};
    for (int i = 0; choices[i]; i++) {
        if (strcmp(found, choices[i]) == 0) {
            return i;
        }
        label_append(&all, "%s\"%s\"", i ? ", " : "", choices[i]);
    }
    node_refuse(node, "expected its attribute %s to be one of %s, but found \"%s\"", name, all.text,
                found);
    return 0;
}

int node_axis(OnnxNode *node, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank) {
        node_refuse(node, "expected an axis of a tensor of rank %d, but found %" PRId64, rank,
                    axis);
        return 0;
    }
    return (int)(axis < 0 ? axis + rank : axis);
}

IrValue *node_input_or_ints(OnnxNode *node, size_t input, const char *name) {
    if (!node_has(node, name)) {
        return node->in[input];
    }
    Ints list = node_ints(node, name);
    return build_ints(node, list.items, (size_t)list.count);
}

int64_t dim_of(const IrValue *value, int axis) {
    int rank = rank_of(value);
    bool exists = value && axis >= -rank && axis < rank;
    return exists ? value->type->tensor.dims[axis < 0 ? axis + rank : axis] : DIM_ANY;
}

bool node_constant_ints(OnnxNode *node, const IrValue *value, Ints *out_ints) {
    *out_ints = (Ints){0};
    if (!value || value->kind != IR_CONSTANT || !dtype_in(dtype_of(value), INTEGERS) ||
        value->tensor->tensor.count > INT32_MAX) {
        return false;
    }
    note_read(value);
    const Tensor *tensor = &value->tensor->tensor;
    int64_t *items = node_allocate(node, (size_t)tensor->count, sizeof *items);
    if (items) {
        dtype_convert(items, DTYPE_INT64, tensor->data, tensor->dtype, (size_t)tensor->count);
        *out_ints = (Ints){items, (int)tensor->count};
    }
    return items;
}

bool known_elements(const IrValue *value, Shape *out_elements) {
    Tensor tensor = ir_tensor(value);
    const int64_t *elements = tensor.data ? tensor.data : tensor.elements;
    bool is_known =
        elements && tensor.dtype == DTYPE_INT64 && tensor.rank <= 1 && tensor.count <= MAX_RANK;
    *out_elements = (Shape){0};
    for (int64_t i = 0; is_known && i < tensor.count; i++) {
        is_known = !tensor.data || dim_is_known(elements[i]);
        shape_push(out_elements, elements[i]);
    }
    return is_known;
}

bool constant_real(const IrValue *value, double *out_real) {
    bool is_single = value && value->kind == IR_CONSTANT && value->tensor->tensor.count == 1;
    note_read(is_single ? value : NULL);
    *out_real = is_single ? element_as_real(value->tensor->tensor.data, dtype_of(value), 0) : 0;
    return is_single;
}

IrValue *node_apply(OnnxNode *node, const char *op, const NamedAttr *attrs,
                    IrValue *const *operands, size_t count) {
    for (size_t i = 0; i < count; i++) {
        note_read(operands[i]);
    }
    if (node->failed) {
        return NULL;
    }
    IrValue *result = ir_apply(&node->builder, op, operands, count, attrs);
    // An attribute is refused in the operator's name, which the model does not use.
    const Status *status = &node->builder.program->context->status;
    const char *cause = status->frames[0].message;
    size_t length = strlen(op);
    if (!result && status->count == 1 && status->code == STATUS_PROGRAM &&
        strncmp(cause, op, length) == 0 && cause[length] == ' ') {
        return node_refuse(node, "%s", cause + length + 1);
    }
    return node_check(node, result);
}

IrValue *translate_directly(OnnxNode *node) {
    const Translation *row = node->translation;
    return node_apply(node, row->op, NULL, node->in, (size_t)row->inputs);
}
