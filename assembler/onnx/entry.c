#include "assembler/onnx/entry.h"

#include "assembler/onnx/file/tensors.h"
#include "assembler/onnx/graph/unused_reshapes.h"
#include "assembler/onnx/properties.h"
#include "assembler/onnx/sequences.h"

// How many more cases may be split than the file has nodes.
enum { MAX_SPLITS = 1 << 15 };

// What the graph's inputs and outputs are built with.
static OnnxNode graph_node(OnnxScope *scope, const IrBuilder *body) {
    static const NodeProto GRAPH = {"", "the graph"};
    return (OnnxNode){*body, .arena = scope->importer->arena, .proto = &GRAPH, .scope = scope};
}

static const Type *any_rank(OnnxNode *node, DType dtype) {
    IrProgram *program = node->builder.program;
    const Type *all = NULL;
    int lowest = dtype == DTYPE_UTF8; // strings have an axis of bytes
    for (Shape shape = {lowest, {DIM_ANY}};
         shape.rank <=
         min_int(lowest + MAX_OPEN_RANK, max_int(lowest, program->context->limits.rank));
         shape_push(&shape, DIM_ANY)) {
        const Type *type = type_tensor(&program->types, dtype, shape.rank, shape.dims);
        all = type && all ? union_of(node, all, type) : type;
        if (!all) {
            return NULL;
        }
    }
    return all;
}

static const Type *tensor_input_type(OnnxNode *node, const ValueInfoProto *input) {
    Importer *importer = node->scope->importer;
    Context *context = importer->program->context;
    if (!input->is_tensor || input->dims.count > MAX_RANK) {
        return ir_refuse(&node->builder, "expected tensors of a rank up to %d, but found %s",
                         MAX_RANK, input->is_tensor ? "a higher rank" : "another kind of value");
    }
    const InputShape *given = input_shape_find(importer->shapes, input->name);
    if (!given && *input->name) {
        given = input_shape_at(importer->shapes, node->builder.block->function->parameters.count);
    }
    DType dtype;
    bool done = dtype_from_onnx(context, input->data_type, &dtype);
    if (!done || (!input->has_shape && !given)) {
        return done ? any_rank(node, dtype) : NULL;
    }
    // Exporters also write a shape without dimensions where they know none.
    bool has_rank = !given || input->dims.count;
    Shape shape = {has_rank ? (int)input->dims.count : given->shape.rank};
    for (int i = 0; i < shape.rank; i++) {
        shape.dims[i] = has_rank ? input->dims.items[i].size : DIM_ANY;
        shape.dims[i] = shape.dims[i] < 0 ? DIM_ANY : shape.dims[i];
    }
    done = !given || input_shape_apply(context, given, &shape);
    for (int i = 0; done && i < shape.rank; i++) {
        const char *name = (size_t)i < input->dims.count ? input->dims.items[i].name : "";
        done = shape.dims[i] >= 0 || symbols_add(&importer->symbols, name, &shape.dims[i]);
    }
    if (done && dtype == DTYPE_UTF8) {
        int64_t width;
        done = symbols_add(&importer->symbols, "", &width);
        shape_push(&shape, width);
    }
    return done ? type_tensor(&importer->program->types, dtype, shape.rank, shape.dims) : NULL;
}

// A vector of keys, and one of values.
static const Type *map_input_type(OnnxNode *node, const ValueInfoProto *input) {
    ValueInfoProto vector = {"", .is_tensor = input->is_tensor, .has_shape = true,
                             .dims = {&(Dimension){-1, ""}, 1}};
    const Type *parts[2];
    for (int i = 0; i < 2; i++) {
        vector.data_type = i ? input->data_type : input->key_type;
        parts[i] = tensor_input_type(node, &vector);
        if (!parts[i]) {
            return NULL;
        }
    }
    return type_compound(&node->builder.program->types, TYPE_TUPLE, parts, 2);
}

static const Type *input_type(OnnxScope *scope, const IrBuilder *body,
                              const ValueInfoProto *input) {
    OnnxNode node = graph_node(scope, body);
    const Type *type = (input->key_type ? map_input_type : tensor_input_type)(&node, input);
    if (type && input->is_sequence) {
        type = open_type_of(&node, OPEN_SEQUENCE, &type);
    }
    return type && input->is_optional ? union_of(&node, type, none_type(&node)) : type;
}

static bool check_given_shapes(const Importer *importer, const IrFunction *main) {
    for (size_t i = 0; i < importer->shapes->count; i++) {
        const char *name = importer->shapes->items[i].name;
        bool is_input = !name;
        for (size_t j = 0; name && j < main->parameters.count; j++) {
            is_input |= strcmp(main->parameters.items[j]->name, name) == 0;
        }
        if (!is_input) {
            return fail_to_find_input(importer->program->context, name);
        }
    }
    return true;
}

// The scope has the initializers already.
static bool add_parameters(OnnxScope *scope, const IrBuilder *body, const GraphProto *graph) {
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const ValueInfoProto *input = &graph->inputs.items[i];
        if (map_find(&scope->names, input->name, strlen(input->name))) {
            continue;
        }
        IrValue *parameter = ir_parameter(body, input->name, input_type(scope, body, input));
        if (!parameter || !scope_define(scope, input->name, parameter)) {
            ir_failed(body);
            return fail_within(body->program->context, "for the input \"%s\"", input->name);
        }
    }
    return true;
}

// Exporters are careless about these declarations, so the initializer corrects them. In text, a
// weight has its own shape.
static const Type *default_type(Importer *importer, const IrBuilder *body,
                                const DefaultInput *input) {
    const Tensor *value = &input->value->tensor;
    const ValueInfoProto *declared = input->declared;
    bool has_rank = declared->has_shape && declared->dims.count == (size_t)value->rank;
    Shape shape = tensor_shape(value);
    for (int i = 0; !importer->names && i < shape.rank; i++) {
        Dimension dimension = has_rank ? declared->dims.items[i] : (Dimension){-1, ""};
        if (dimension.size != shape.dims[i] &&
            !symbols_add(&importer->symbols, dimension.name, &shape.dims[i])) {
            return NULL;
        }
    }
    return type_tensor(&body->program->types, value->dtype, shape.rank, shape.dims);
}

static bool add_defaults(OnnxScope *scope, const IrBuilder *body,
                         const DefaultInputList *defaults) {
    bool done = true;
    for (size_t i = 0; done && i < defaults->count; i++) {
        const DefaultInput *input = &defaults->items[i];
        if (input->is_parameter) {
            const char *name = input->declared->name;
            IrValue *parameter =
                ir_parameter(body, name, default_type(scope->importer, body, input));
            done = parameter && scope_define(scope, name, parameter);
        }
    }
    return done;
}

// A dimension that the graph computes takes the name that its output declares.
static bool hint_outputs(Symbols *symbols, const GraphProto *graph, IrValue *const *outputs) {
    bool done = true;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const ValueInfoProto *declared = &graph->outputs.items[i];
        for (int axis = 0;
             done && axis < rank_of(outputs[i]) && (size_t)axis < declared->dims.count; axis++) {
            done = symbols_hint(symbols, dim_of(outputs[i], axis), declared->dims.items[axis].name);
        }
    }
    return done;
}

// To the host, a tuple is several outputs. An empty sequence has the dtype that the model declares.
static IrValue *with_open_sequence(OnnxNode *node, IrValue *value, const void *state) {
    const ValueInfoProto *declared = state;
    IrProgram *program = node->builder.program;
    if (value->type->kind != TYPE_TUPLE) {
        return value;
    }
    DType dtype = DTYPE_FLOAT32;
    bool is_known = !declared->data_type || value->type->count ||
                    dtype_from_onnx(program->context, declared->data_type, &dtype);
    const Type *scalar = is_known ? type_tensor(&program->types, dtype, 0, NULL) : NULL;
    return scalar ? build_open_sequence(node, value, scalar) : NULL;
}

static bool open_sequences(OnnxScope *scope, const IrBuilder *body, IrValue **outputs) {
    const GraphProto *graph = scope->importer->model.graph;
    OnnxNode node = graph_node(scope, body);
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const Type *type;
        bool has_tuple = false;
        for (size_t j = 0; (type = type_alternative(outputs[i]->type, j)); j++) {
            has_tuple |= type->kind == TYPE_TUPLE;
        }
        if (has_tuple) {
            outputs[i] =
                build_match(&node, outputs[i], with_open_sequence, &graph->outputs.items[i]);
        }
    }
    return !node.failed;
}

static IrFunction *translate_main(Importer *importer, const DefaultInputList *defaults) {
    const GraphProto *graph = importer->model.graph;
    importer->nodes_left = importer->node_count + MAX_EXPANSION;
    importer->splits_left = importer->node_count + MAX_SPLITS;
    importer->fault_count = 0;
    importer->failed_node = NULL;
    importer->is_hopeless = importer->lacks_support = importer->has_several_faults = false;
    OnnxScope scope = {importer, .opset = importer->model.opset};
    IrBuilder body;
    IrFunction *main = ir_global(&(IrBuilder){importer->program}, "main", &body);
    if (!main || !scope_add_initializers(&scope, graph) || !add_parameters(&scope, &body, graph) ||
        !check_given_shapes(importer, main) || !add_defaults(&scope, &body, defaults)) {
        return NULL;
    }
    main->is_public = main->index == 0;
    IrValue **outputs = translate_graph(&scope, &body, graph);
    size_t count = graph->outputs.count;
    bool done = outputs && open_sequences(&scope, &body, outputs) &&
                ir_return(&body, count == 1 ? outputs[0] : ir_tuple(&body, outputs, count)) &&
                check_unused_reshapes(&importer->symbols.sizes, main) &&
                hint_outputs(&importer->symbols, graph, outputs) &&
                keep_declared_sizes(importer->program, graph, outputs) &&
                symbols_remove(&importer->symbols, main);
    return done ? main : NULL;
}

IrFunction *translate_entry(Importer *importer, const DefaultInputList *defaults) {
    importer->symbols = (Symbols){{importer->program, {.context = importer->program->context}}};
    IrFunction *main = translate_main(importer, defaults);
    arena_release(&importer->symbols.sizes.arena);
    return main;
}
