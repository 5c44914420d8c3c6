#include "assembler/onnx/graph/order.h"

#include "vm/core/map.h"

typedef struct Vertex {
    Strings needs; // the node's inputs, and the outer names that its subgraphs use
    size_t next;   // of those, to visit
    bool is_seen;
    struct Vertex *user; // which waits for this one
} Vertex;

typedef struct Sorting {
    Arena *arena;
    GraphProto *graph;
    Vertex *vertices;
    Map producers; // the Vertex that gives each name, or NULL for an input or initializer
    Strings *outer_names;
} Sorting;

static bool order_graph(Arena *arena, GraphProto *graph, Strings *outer_names);

static bool add_producer(Sorting *sorting, const char *name, Vertex *vertex) {
    if (!name[0] || map_find(&sorting->producers, name, strlen(name))) {
        return true;
    }
    MapEntry *entry = map_insert(sorting->arena, &sorting->producers, name, strlen(name));
    if (entry) {
        entry->pointer = vertex;
    }
    return entry;
}

static bool add_vertex(Sorting *sorting, const NodeProto *node, Vertex *vertex) {
    bool done = context_poll(sorting->arena->context);
    for (size_t i = 0; done && i < node->inputs.count; i++) {
        done = ARRAY_PUSH(sorting->arena, &vertex->needs, node->inputs.items[i]);
    }
    for (size_t i = 0; done && i < node->attributes.count; i++) {
        GraphProto *subgraph = node->attributes.items[i].graph;
        done = !subgraph || order_graph(sorting->arena, subgraph, &vertex->needs);
    }
    for (size_t i = 0; done && i < node->outputs.count; i++) {
        done = add_producer(sorting, node->outputs.items[i], vertex);
    }
    return done;
}

// A name that the graph does not give is an outer one, and is listed once.
static bool find_producer(Sorting *sorting, const char *name, Vertex **out_vertex) {
    const MapEntry *entry = map_find(&sorting->producers, name, strlen(name));
    *out_vertex = entry ? entry->pointer : NULL;
    return entry || !name[0] ||
           (add_producer(sorting, name, NULL) &&
            ARRAY_PUSH(sorting->arena, sorting->outer_names, name));
}

// Depth first: each node follows those that it needs.
static bool place_nodes(Sorting *sorting) {
    NodeProto *nodes = sorting->graph->nodes.items;
    size_t count = sorting->graph->nodes.count;
    const NodeProto *listed = arena_copy(sorting->arena, nodes, count, sizeof *nodes);
    bool done = listed;
    for (size_t i = 0; done && i < count; i++) {
        Vertex *vertex = sorting->vertices[i].is_seen ? NULL : &sorting->vertices[i];
        while (done && vertex) {
            vertex->is_seen = true;
            Vertex *needed = NULL;
            if (vertex->next == vertex->needs.count) {
                *nodes++ = listed[vertex - sorting->vertices];
                vertex = vertex->user;
            } else {
                done = find_producer(sorting, vertex->needs.items[vertex->next++], &needed);
            }
            if (needed && !needed->is_seen) {
                needed->user = vertex;
                vertex = needed;
            }
        }
    }
    return done;
}

static bool add_vertices(Sorting *sorting) {
    const GraphProto *graph = sorting->graph;
    sorting->vertices = arena_new(sorting->arena, graph->nodes.count, sizeof(Vertex));
    bool done = sorting->vertices;
    for (size_t i = 0; done && i < graph->inputs.count; i++) {
        done = add_producer(sorting, graph->inputs.items[i].name, NULL);
    }
    for (size_t i = 0; done && i < graph->initializers.count; i++) {
        done = add_producer(sorting, graph->initializers.items[i].name, NULL);
    }
    for (size_t i = 0; done && i < graph->nodes.count; i++) {
        done = add_vertex(sorting, &graph->nodes.items[i], &sorting->vertices[i]);
    }
    return done;
}

// Reading the model has limited the depth.
static bool order_graph(Arena *arena, GraphProto *graph, Strings *outer_names) {
    Sorting sorting = {arena, graph, .outer_names = outer_names};
    bool done = add_vertices(&sorting) && (!graph->nodes.count || place_nodes(&sorting));
    for (size_t i = 0; done && i < graph->outputs.count; i++) {
        done = find_producer(&sorting, graph->outputs.items[i].name, &(Vertex *){0});
    }
    return done;
}

bool order_nodes(Context *context, ModelProto *model) {
    Arena arena = {.context = context};
    Strings undefined = {0};
    bool done = order_graph(&arena, model->graph, &undefined);
    for (size_t i = 0; done && i < model->functions.count; i++) {
        done = order_graph(&arena, &model->functions.items[i].body, &undefined);
    }
    arena_release(&arena);
    return done;
}

bool remove_unneeded_nodes(Context *context, GraphProto *graph, const char **out_unknown) {
    Arena arena = {.context = context};
    Sorting sorting = {&arena, graph, .outer_names = &(Strings){0}};
    Strings needs = {0};
    bool done = add_vertices(&sorting);
    for (size_t i = 0; done && i < graph->outputs.count; i++) {
        const char *name = graph->outputs.items[i].name;
        *out_unknown = map_find(&sorting.producers, name, strlen(name)) ? *out_unknown : name;
        done = ARRAY_PUSH(&arena, &needs, name);
    }
    while (done && needs.count) {
        Vertex *vertex;
        done = find_producer(&sorting, needs.items[--needs.count], &vertex);
        for (; done && vertex && vertex->next < vertex->needs.count; vertex->next++) {
            done = ARRAY_PUSH(&arena, &needs, vertex->needs.items[vertex->next]);
        }
        if (vertex) {
            vertex->is_seen = true;
        }
    }
    size_t count = 0;
    for (size_t i = 0; done && i < graph->nodes.count; i++) {
        if (sorting.vertices[i].is_seen) {
            graph->nodes.items[count++] = graph->nodes.items[i];
        }
    }
    graph->nodes.count = count;
    arena_release(&arena);
    return done;
}
