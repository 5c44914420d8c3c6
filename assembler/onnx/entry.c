#include "assembler/onnx/entry.h"

#include "assembler/onnx/file/tensors.h"
#include "assembler/onnx/graph/unused_reshapes.h"

static const Type *input_type(Importer *importer, const IrBuilder *body,
                              const ValueInfoProto *input) {
    if (!input->is_tensor || !input->has_shape || input->dims.count > MAX_RANK) {
        return ir_refuse(body, "expected a tensor of a stated rank, up to %d, but found %s",
                         MAX_RANK,
                         !input->is_tensor  ? "another kind of value"
                         : input->has_shape ? "a higher rank"
                                            : "no shape");
    }
    DType dtype;
    Shape shape = {(int)input->dims.count};
    bool done = dtype_from_onnx(importer->program->context, input->data_type, &dtype);
    for (int i = 0; done && i < shape.rank; i++) {
        const Dimension *dimension = &input->dims.items[i];
        shape.dims[i] = dimension->size;
        done = dimension->size >= 0 ||
               symbols_add(&importer->symbols, dimension->name, &shape.dims[i]);
    }
    if (done && dtype == DTYPE_UTF8) {
        int64_t width;
        done = symbols_add(&importer->symbols, "", &width);
        shape_push(&shape, width);
    }
    return done ? type_tensor(&importer->program->types, dtype, shape.rank, shape.dims) : NULL;
}

// The scope has the initializers already.
static bool add_parameters(OnnxScope *scope, const IrBuilder *body, const GraphProto *graph) {
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const ValueInfoProto *input = &graph->inputs.items[i];
        if (map_find(&scope->names, input->name, strlen(input->name))) {
            continue;
        }
        IrValue *parameter =
            ir_parameter(body, input->name, input_type(scope->importer, body, input));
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

static IrFunction *translate_main(Importer *importer, const DefaultInputList *defaults) {
    const GraphProto *graph = importer->model.graph;
    importer->nodes_left = importer->node_count + MAX_EXPANSION;
    OnnxScope scope = {importer, .opset = importer->model.opset};
    IrBuilder body;
    IrFunction *main = ir_global(&(IrBuilder){importer->program}, "main", &body);
    if (!main || !scope_add_initializers(&scope, graph) || !add_parameters(&scope, &body, graph) ||
        !add_defaults(&scope, &body, defaults)) {
        return NULL;
    }
    main->is_public = main->index == 0;
    IrValue **outputs = translate_graph(&scope, &body, graph);
    size_t count = graph->outputs.count;
    bool done = outputs &&
                ir_return(&body, count == 1 ? outputs[0] : ir_tuple(&body, outputs, count)) &&
                check_unused_reshapes(&importer->symbols.sizes, main) &&
                hint_outputs(&importer->symbols, graph, outputs) &&
                symbols_remove(&importer->symbols, main);
    return done ? main : NULL;
}

IrFunction *translate_entry(Importer *importer, const DefaultInputList *defaults) {
    importer->symbols = (Symbols){{importer->program, {.context = importer->program->context}}};
    IrFunction *main = translate_main(importer, defaults);
    arena_release(&importer->symbols.sizes.arena);
    return main;
}
