#include "assembler/onnx/file/external_files.h"

#include <string.h>

#include "assembler/onnx/file/model.h"
#include "vm/core/map.h"
#include "vm/file/path.h"

typedef struct Search {
    const char *model_path;
    PathVisitor *visit;
    void *user;
    Arena arena;
    Map locations;
    ARRAY(const GraphProto *) graphs; // still to be searched
} Search;

static bool search_tensor(Search *search, const TensorProto *tensor) {
    size_t size = tensor->is_external ? strlen(tensor->location) : 0;
    if (!size || map_find(&search->locations, tensor->location, size)) {
        return true;
    }
    Text path = {.context = search->arena.context};
    text_append(&path, search->model_path, path_folder_length(search->model_path));
    text_append(&path, tensor->location, size);
    bool going = !path.failed &&
                 map_insert(&search->arena, &search->locations, tensor->location, size) &&
                 search->visit(search->user, path.data);
    text_release(&path);
    return going;
}

static bool search_attributes(Search *search, const Attributes *attributes) {
    bool going = true;
    for (size_t i = 0; going && i < attributes->count; i++) {
        const AttributeProto *attribute = &attributes->items[i];
        going =
            (!attribute->tensor || search_tensor(search, attribute->tensor)) &&
            (!attribute->graph || ARRAY_PUSH(&search->arena, &search->graphs, attribute->graph));
    }
    return going;
}

static bool search_graph(Search *search, const GraphProto *graph) {
    bool going = true;
    for (size_t i = 0; going && i < graph->initializers.count; i++) {
        going = search_tensor(search, &graph->initializers.items[i]);
    }
    for (size_t i = 0; going && i < graph->nodes.count; i++) {
        going = search_attributes(search, &graph->nodes.items[i].attributes);
    }
    return going;
}

static bool search_model(Search *search, const ModelProto *model) {
    bool going = search_graph(search, model->graph);
    for (size_t i = 0; going && i < model->functions.count; i++) {
        const FunctionProto *function = &model->functions.items[i];
        going =
            search_graph(search, &function->body) && search_attributes(search, &function->defaults);
    }
    while (going && search->graphs.count) {
        going = search_graph(search, search->graphs.items[--search->graphs.count]);
    }
    return going;
}

bool visit_external_files(Reader *reader, PathVisitor *visit, void *user) {
    Search search = {reader->name, visit, user, {.context = reader->context}};
    ModelProto model = {0};
    reader->blame = STATUS_PROGRAM;
    bool done = model_read(reader, &search.arena, &model) && search_model(&search, &model);
    arena_release(&search.arena);
    return done;
}
