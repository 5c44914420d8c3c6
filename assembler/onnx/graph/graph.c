#include "assembler/onnx/graph/graph.h"

#include <xxhash.h>

#include "assembler/onnx/file/tensors.h"
#include "assembler/onnx/graph/cases.h"
#include "assembler/onnx/graph/deferred.h"
#include "assembler/onnx/graph/precision.h"
#include "assembler/onnx/graph/questions.h"
#include "assembler/onnx/graph/sub_byte.h"
#include "assembler/onnx/graph/table.h"
#include "assembler/onnx/graph/unread.h"
#include "assembler/onnx/string_forms.h"

// What a name stands for. With neither, it is an input that a function's caller left out.
typedef struct Definition {
    OnnxValue value;
    TensorProto *initializer;
} Definition;

typedef struct FunctionKey {
    XXH128_hash_t parts[3];
} FunctionKey;

static FunctionKey function_key(const char *domain, const char *name, const char *overload) {
    return (FunctionKey){{XXH3_128bits(domain, strlen(domain)), XXH3_128bits(name, strlen(name)),
                          XXH3_128bits(overload, strlen(overload))}};
}

static bool put(Importer *importer, Map *map, const void *key, size_t size, const void *item) {
    MapEntry *entry = item ? map_insert(importer->arena, map, key, size) : NULL;
    if (entry) {
        entry->constant = item;
    }
    return entry;
}

static const Translation *find_row(const Map *rows, const char *name) {
    const MapEntry *entry = map_find(rows, name, strlen(name));
    return entry ? entry->constant : NULL;
}

static bool add_row(Importer *importer, const Translation *row) {
    const Translation *other = find_row(&importer->translations, row->op_type);
    bool is_older = other && row->since < other->since;
    size_t length = strlen(row->op_type);
    return put(importer, &importer->translations, row->op_type, length, is_older ? other : row) &&
           (!other ||
            put(importer, &importer->old_forms, row->op_type, length, is_older ? row : other));
}

bool index_operators(Importer *importer) {
    bool done = true;
    for (const Translation *const *family = ONNX_FAMILIES; *family; family++) {
        for (const Translation *row = *family; done && row->op_type; row++) {
            done = add_row(importer, row);
        }
    }
    for (size_t i = 0; done && i < importer->model.functions.count; i++) {
        const FunctionProto *function = &importer->model.functions.items[i];
        FunctionKey key = function_key(function->domain, function->name, function->overload);
        done = put(importer, &importer->functions, &key, sizeof key, function);
    }
    return done;
}

FunctionProto *find_local_function(const Importer *importer, const NodeProto *node) {
    FunctionKey key = function_key(node->domain, node->op_type, node->overload);
    const MapEntry *entry = map_find(&importer->functions, &key, sizeof key);
    return entry ? entry->pointer : NULL;
}

Label operator_name(const NodeProto *node) {
    Label name = {""};
    label_append(&name, "%s%s%s", node->domain, node->domain[0] ? "." : "", node->op_type);
    return name;
}

const Translation *find_translation(const Importer *importer, const NodeProto *node, int opset) {
    Label name = operator_name(node);
    const Translation *row = find_row(&importer->translations, name.text);
    const Translation *older =
        row && opset < row->since ? find_row(&importer->old_forms, name.text) : NULL;
    return older ? older : row;
}

// The first name that a value gets is the one that it keeps.
static bool remember_name(Importer *importer, Map *names, const void *key, size_t key_size,
                          const char *name) {
    Arena *arena = &importer->program->arena;
    MapEntry *entry = map_insert(arena, names, key, key_size);
    if (entry && !entry->constant) {
        entry->constant = arena_string(arena, name, strlen(name));
    }
    return entry && entry->constant;
}

static bool name_constant(Importer *importer, const IrValue *value, const char *name) {
    return !importer->names || value->kind != IR_CONSTANT || !name[0] ||
           remember_name(importer, &importer->names->constants, &value->tensor,
                         sizeof(TensorObject *), name);
}

IrValue *import_tensor(Importer *importer, const IrBuilder *builder, TensorProto *tensor) {
    if (!tensor->constant) {
        tensor->constant = ties_adopt(&importer->ties, importer->arena, importer->program,
                                      tensor_proto_load(tensor), &tensor->is_transposed);
    }
    if (!tensor->constant || !name_constant(importer, tensor->constant, tensor->name)) {
        return ir_failed(builder);
    }
    IrValue *value = tensor->is_transposed ? ir_apply(builder, "transpose", &tensor->constant, 1,
                                                      NAMED({"axes", INTS_VALUE(1, 0)}))
                                           : tensor->constant;
    return tensor->data_type == ONNX_STRING
               ? ir_apply(builder, "strings.from_bytes", &value, 1, NULL)
               : value;
}

static bool define(OnnxScope *scope, const char *name, Definition definition) {
    Importer *importer = scope->importer;
    return put(importer, &scope->names, name, strlen(name),
               arena_copy(importer->arena, &definition, 1, sizeof definition));
}

bool scope_define_value(OnnxScope *scope, const char *name, OnnxValue value) {
    return define(scope, name, (Definition){value});
}

bool scope_define(OnnxScope *scope, const char *name, IrValue *value) {
    return scope_define_value(scope, name, exact_value(value));
}

const OnnxValue *scope_own_value(const OnnxScope *scope, const char *name) {
    const MapEntry *entry = map_find(&scope->names, name, strlen(name));
    return entry ? &((const Definition *)entry->constant)->value : NULL;
}

bool scope_add_initializers(OnnxScope *scope, const GraphProto *graph) {
    bool done = true;
    for (size_t i = 0; done && i < graph->initializers.count; i++) {
        TensorProto *tensor = &graph->initializers.items[i];
        done = define(scope, tensor->name, (Definition){.initializer = tensor});
    }
    return done;
}

static bool look_up(OnnxScope *innermost, const IrBuilder *builder, const char *name,
                    OnnxValue *out_value) {
    for (const OnnxScope *scope = innermost; scope; scope = scope->outer) {
        const MapEntry *entry = map_find(&scope->names, name, strlen(name));
        const Definition *found = entry ? entry->constant : NULL;
        if (found && found->initializer) {
            *out_value = stored_value(innermost, builder, found->initializer);
            return out_value->value || out_value->deferred;
        }
        if (found) {
            *out_value = found->value;
            return true;
        }
    }
    innermost->importer->is_hopeless = true;
    return ir_refuse(builder,
                     "\"%s\" is not an input, an initializer or the output of a node that "
                     "can run before this",
                     name);
}

static bool gather_inputs(OnnxNode *node) {
    node->given = node_allocate(node, node->in_count + MIN_NODE_SLOTS, sizeof(OnnxValue));
    node->in = node_allocate(node, node->in_count + MIN_NODE_SLOTS, sizeof(IrValue *));
    node->out = node_allocate(node, node->out_count + MIN_NODE_SLOTS, sizeof(IrValue *));
    node->out_dtypes = node_allocate(node, node->out_count + MIN_NODE_SLOTS, sizeof(DType));
    node->has_read = node_allocate(node, node->proto->attributes.count, sizeof(bool));
    bool done = !node->failed;
    for (size_t i = 0; done && i < node->in_count; i++) {
        const char *name = node->proto->inputs.items[i];
        done = !name[0] || look_up(node->scope, &node->builder, name, &node->given[i]);
        bool may_wait =
            node->translation && i < MIN_NODE_SLOTS && node->translation->defers >> i & 1;
        done = done && (may_wait || settle_value(node->scope, &node->builder, &node->given[i]));
    }
    return done;
}

static void apply_translation(OnnxNode *node) {
    const Translation *row = node->translation;
    if (!ask_inputs(node)) {
        return;
    }
    for (size_t i = 0; i < node->in_count || i < (size_t)row->inputs; i++) {
        const IrValue *input = node->given[i].value;
        if (!input && !node->given[i].deferred && i < (size_t)row->inputs) {
            node_refuse(node, "needs %d input%s, but input %zu is missing", row->inputs,
                        row->inputs == 1 ? "" : "s", i);
        } else if (input && input->type->kind != TYPE_TENSOR && !row->takes_sequences) {
            node_refuse(node, "expected input %zu to be a tensor, but found %s", i,
                        type_is_open(input->type, OPEN_NONE) ? "an optional without one"
                                                             : "a sequence");
        }
    }
    follow_sub_bytes(node);
    prepare_precision(node);
    watch_inputs(node);
    if (!node->failed) {
        IrValue *first = choose_translator(node)(node);
        node->out[0] = node->deferred ? NULL : node_check(node, first);
        refuse_unread(node);
    }
}

static OnnxValue *translate_nodes(OnnxScope *scope, const IrBuilder *builder,
                                  const GraphProto *graph);

static IrValue **rounded_values(OnnxScope *scope, const IrBuilder *builder, const OnnxValue *values,
                                size_t count) {
    IrValue **rounded = values ? arena_new(scope->importer->arena, count, sizeof(IrValue *)) : NULL;
    for (size_t i = 0; rounded && i < count; i++) {
        rounded[i] = rounded_value(builder, values[i]);
        rounded = rounded[i] ? rounded : NULL;
    }
    return rounded;
}

static OnnxValue *translate_body(OnnxNode *node, OnnxScope *scope, const GraphProto *graph,
                                 const OnnxValue *inputs, size_t count) {
    Context *context = node->builder.program->context;
    OnnxValue *outputs = NULL;
    if (!node->failed && context_enter(context)) {
        bool done = scope_add_initializers(scope, graph);
        for (size_t i = 0; done && i < graph->inputs.count; i++) {
            done = define(scope, graph->inputs.items[i].name,
                          i < count ? (Definition){inputs[i]} : (Definition){0});
        }
        outputs = done ? translate_nodes(scope, &node->builder, graph) : NULL;
        context_leave(context);
    } else if (!node->failed) {
        scope->importer->is_hopeless = true;
    }
    return outputs ? outputs : (void *)node_check(node, NULL);
}

// Before IR version 4, a graph lists its initializers among its inputs.
static const GraphProto *without_initialized_inputs(OnnxNode *node, const GraphProto *graph) {
    OnnxScope initialized = {node->scope->importer};
    GraphProto *copy = node_allocate(node, 1, sizeof *copy);
    ValueInfoProto *inputs = node_allocate(node, graph->inputs.count, sizeof *inputs);
    if (!copy || !inputs || !scope_add_initializers(&initialized, graph)) {
        node_check(node, NULL);
        return graph;
    }
    *copy = *graph;
    copy->inputs.items = inputs;
    copy->inputs.count = 0;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const char *name = graph->inputs.items[i].name;
        if (!map_find(&initialized.names, name, strlen(name))) {
            inputs[copy->inputs.count++] = graph->inputs.items[i];
        }
    }
    return copy;
}

IrValue **translate_subgraph(OnnxNode *node, const GraphProto *graph, IrValue *const *inputs,
                             size_t count) {
    graph = graph->inputs.count > count ? without_initialized_inputs(node, graph) : graph;
    if (graph->inputs.count != count) {
        return node_refuse(node, "expected a subgraph with %zu inputs, but found %zu", count,
                           graph->inputs.count);
    }
    OnnxScope scope = scope_within(node->scope);
    OnnxValue *given = node_allocate(node, count, sizeof *given);
    for (size_t i = 0; given && i < count; i++) {
        given[i] = exact_value(inputs[i]);
    }
    IrValue **outputs = !given ? NULL
                               : rounded_values(&scope, &node->builder,
                                                translate_body(node, &scope, graph, given, count),
                                                graph->outputs.count);
    return outputs ? outputs : (void *)node_check(node, NULL);
}

// Each call is translated anew, since a function has neither types nor fixed attributes.
static void inline_function(OnnxNode *node, const FunctionProto *function) {
    OnnxScope scope = {node->scope->importer, .opset = function->opset, .caller = node,
                       .function = function, .answers = node->scope->answers};
    OnnxValue *outputs = translate_body(node, &scope, &function->body, node->given, node->in_count);
    refuse_undeclared(node, function);
    for (size_t i = 0; outputs && i < node->out_count && i < function->body.outputs.count; i++) {
        node->out[i] = outputs[i].value;
        node->out_dtypes[i] = outputs[i].dtype;
    }
}

static bool define_output(const OnnxNode *node, size_t index) {
    Importer *importer = node->scope->importer;
    const char *name = node->proto->outputs.items[index];
    return define(node->scope, name, (Definition){finished_output(node, index)}) &&
           (!node->out[index] || name_constant(importer, node->out[index], name)) &&
           (!importer->names || node->out_count > 1 ||
            remember_name(importer, &importer->names->nodes, &node->proto->span.offset,
                          sizeof(uint32_t), name));
}

static bool define_outputs(OnnxNode *node) {
    for (size_t i = 0; !node->failed && i < node->out_count; i++) {
        if (node_wants(node, i) && !node->out[i] && (i || !node->deferred)) {
            node_refuse(node, "is not supported with output %zu, \"%s\"", i,
                        node->proto->outputs.items[i]);
        } else if (node_wants(node, i)) {
            node->failed = !define_output(node, i);
        }
    }
    return !node->failed;
}

bool translate_node(OnnxScope *scope, const IrBuilder *builder, const NodeProto *proto,
                    Question *out_question) {
    Importer *importer = scope->importer;
    const FunctionProto *function = find_local_function(importer, proto);
    OnnxNode node = {*builder,
                     function ? NULL : find_translation(importer, proto, scope->opset),
                     scope->opset,
                     .in_count = proto->inputs.count,
                     .out_count = proto->outputs.count,
                     .arena = importer->arena,
                     .proto = proto,
                     .scope = scope,
                     .question = out_question};
    node.builder.span = proto->span;
    if (!importer->nodes_left--) {
        importer->is_hopeless = true;
        return ir_refuse(&node.builder, "the model's functions and loops expand too far");
    }
    if (!context_poll(importer->program->context) || !gather_inputs(&node)) {
        return false;
    }
    if (function) {
        inline_function(&node, function);
    } else {
        apply_translation(&node);
    }
    return define_outputs(&node);
}

static OnnxValue *translate_nodes(OnnxScope *scope, const IrBuilder *builder,
                                  const GraphProto *graph) {
    OnnxValue *outputs = arena_new(scope->importer->arena, graph->outputs.count, sizeof *outputs);
    bool done = outputs && translate_in_cases(scope, builder, graph);
    for (size_t i = 0; done && i < graph->outputs.count; i++) {
        const char *name = graph->outputs.items[i].name;
        done = look_up(scope, builder, name, &outputs[i]) &&
               settle_value(scope, builder, &outputs[i]) &&
               (outputs[i].value || ir_refuse(builder, "the output \"%s\" was left out", name)) &&
               (!outputs[i].bits ||
                ir_refuse(builder,
                          "the output \"%s\" has integers of %d bits, which no graph can give",
                          name, outputs[i].bits));
    }
    return done ? outputs : NULL;
}

IrValue **translate_graph(OnnxScope *scope, const IrBuilder *builder, const GraphProto *graph) {
    return rounded_values(scope, builder, translate_nodes(scope, builder, graph),
                          graph->outputs.count);
}
