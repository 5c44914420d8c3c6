#include "assembler/onnx/properties.h"

#include <inttypes.h>

static bool keep(IrProgram *program, const char *key, const char *value) {
    return !value || !value[0] || properties_set(&program->properties, &program->arena, key, value);
}

static bool keep_metadata(IrProgram *program, const ModelProto *model) {
    Text key = {.context = program->context};
    bool done = true;
    for (size_t i = 0; done && i < model->metadata.count; i++) {
        const StringEntry *entry = &model->metadata.items[i];
        key.size = 0;
        text_format(&key, "metadata.%s", entry->key);
        done = !key.failed &&
               properties_set(&program->properties, &program->arena, key.data, entry->value);
    }
    text_release(&key);
    return done;
}

// As a JSON list.
static void print_keys(Text *text, const NodeProto *zip_map) {
    const AttributeProto *keys = &(AttributeProto){0};
    for (size_t i = 0; i < zip_map->attributes.count; i++) {
        const AttributeProto *list = &zip_map->attributes.items[i];
        keys = list->strings.count || (list->ints.count && !keys->strings.count) ? list : keys;
    }
    text_format(text, "[");
    for (size_t i = 0; i < (keys->strings.count ? keys->strings.count : keys->ints.count); i++) {
        text_format(text, "%s", i ? ", " : "");
        if (keys->strings.count) {
            text_quote(text, keys->strings.items[i]);
        } else {
            text_format(text, "%" PRId64, keys->ints.items[i]);
        }
    }
    text_format(text, "]");
}

// The ZipMap whose result a name stands for, through any Identity nodes, or NULL.
static const NodeProto *find_zip_map(const Map *producers, const char *name) {
    for (size_t steps = 0; steps < producers->count; steps++) {
        const MapEntry *entry = map_find(producers, name, strlen(name));
        const NodeProto *node = entry ? entry->constant : NULL;
        if (!node || strcmp(node->op_type, "ZipMap") == 0) {
            return node;
        }
        name = node->inputs.items[0];
    }
    return NULL;
}

static bool keep_keys(IrProgram *program, const GraphProto *graph) {
    Arena arena = {.context = program->context};
    Text text = {.context = program->context};
    Map producers = {0};
    bool done = true;
    bool has_maps = false;
    for (size_t i = 0; done && i < graph->nodes.count; i++) {
        const NodeProto *node = &graph->nodes.items[i];
        bool is_zip_map =
            strcmp(node->op_type, "ZipMap") == 0 && strcmp(node->domain, "ai.onnx.ml") == 0;
        if ((is_zip_map || strcmp(node->op_type, "Identity") == 0) && node->inputs.count &&
            node->outputs.count) {
            MapEntry *entry = map_insert(&arena, &producers, node->outputs.items[0],
                                         strlen(node->outputs.items[0]));
            done = entry && (entry->constant = node);
            has_maps |= is_zip_map;
        }
    }
    for (size_t i = 0; done && has_maps && i < graph->outputs.count; i++) {
        const NodeProto *zip_map = find_zip_map(&producers, graph->outputs.items[i].name);
        if (zip_map) {
            Label key = result_name_key(i);
            label_append(&key, ".keys");
            text.size = 0;
            print_keys(&text, zip_map);
            done = !text.failed && keep(program, key.text, text.data);
        }
        done = done && context_poll(program->context);
    }
    text_release(&text);
    arena_release(&arena);
    return done;
}

bool keep_properties(IrProgram *program, const ModelProto *model) {
    const GraphProto *graph = model->graph;
    bool done = true;
    for (size_t i = 0; done && i < graph->outputs.count; i++) {
        done = keep(program, result_name_key(i).text, graph->outputs.items[i].name);
    }
    Label version = {""};
    label_append(&version, "%" PRId64, model->version);
    return done && keep(program, "producer_name", model->producer_name) &&
           keep(program, "producer_version", model->producer_version) &&
           keep(program, "domain", model->domain) &&
           keep(program, "version", model->has_version ? version.text : NULL) &&
           keep(program, "description", model->description) &&
           keep(program, "graph_name", graph->name) &&
           keep(program, "graph_description", graph->description) &&
           keep_metadata(program, model) && keep_keys(program, graph);
}

// True if the declaration agrees with what was inferred, and has a size that was not.
static bool adds_sizes(const ValueInfoProto *declared, const IrValue *output) {
    if (output->type->kind != TYPE_TENSOR) {
        return declared->is_tensor && !declared->is_sequence && !declared->key_type &&
               declared->dims.count;
    }
    const Tensor *inferred = &output->type->tensor;
    bool agrees = declared->dims.count + (inferred->dtype == DTYPE_UTF8) == (size_t)inferred->rank;
    bool adds = false;
    for (size_t i = 0; agrees && i < declared->dims.count; i++) {
        int64_t size = declared->dims.items[i].size;
        bool is_known = dim_is_known(inferred->dims[i]);
        agrees = size < 0 || !is_known || size == inferred->dims[i];
        adds |= size >= 0 && !is_known;
    }
    return agrees && adds;
}

bool keep_declared_sizes(IrProgram *program, const GraphProto *graph, IrValue *const *outputs) {
    Text text = {.context = program->context};
    bool done = true;
    for (size_t i = 0; done && i < graph->outputs.count; i++) {
        const ValueInfoProto *declared = &graph->outputs.items[i];
        if (!adds_sizes(declared, outputs[i])) {
            continue;
        }
        text.size = 0;
        for (size_t axis = 0; axis < declared->dims.count; axis++) {
            int64_t size = declared->dims.items[axis].size;
            text_format(&text, "%s", axis ? ", " : "[");
            if (size < 0) {
                text_format(&text, "null");
            } else {
                text_format(&text, "%" PRId64, size);
            }
        }
        text_format(&text, "]");
        Label key = result_name_key(i);
        label_append(&key, ".sizes");
        done = !text.failed && keep(program, key.text, text.data);
    }
    text_release(&text);
    return done;
}
