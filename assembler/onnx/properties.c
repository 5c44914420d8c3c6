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
           keep(program, "graph_description", graph->description) && keep_metadata(program, model);
}
