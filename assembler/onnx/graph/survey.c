#include "assembler/onnx/graph/survey.h"

#include "assembler/onnx/graph/order.h"
#include "assembler/onnx/graph/remedies.h"

typedef struct Missing {
    const char *name;
    size_t count;
} Missing;

typedef struct Survey {
    Importer *importer;
    Text listing;
    size_t node_count;
    int64_t inlined_count; // of the main graph, or of the function that is being surveyed
    Map missing_indices;
    ARRAY(Missing) missing;
} Survey;

static bool survey_graph(Survey *survey, const GraphProto *graph, int opset);

static void append_names(Label *line, const Strings *names) {
    enum { SHOWN = 4 };
    for (size_t i = 0; i < names->count && i <= SHOWN; i++) {
        label_append(line, "%s%s", i ? ", " : "", i < SHOWN ? names->items[i] : "...");
    }
}

// Div node "half": x, two -> y
static void list_node(Survey *survey, NodeProto *node) {
    Label line = {""};
    if (node->name[0]) {
        label_append(&line, "%s node \"%s\": ", node->op_type, node->name);
    } else {
        label_append(&line, "%s node %zu: ", node->op_type, node->position);
    }
    append_names(&line, &node->inputs);
    label_append(&line, " -> ");
    append_names(&line, &node->outputs);
    replace_controls(line.text);
    node->span = (Span){(uint32_t)survey->listing.size, (uint32_t)strlen(line.text)};
    text_format(&survey->listing, "%s\n", line.text);
}

static bool note_missing(Survey *survey, const NodeProto *node, const Translation *row, int opset) {
    Arena *arena = survey->importer->arena;
    Label name = operator_name(node);
    if (row) {
        label_append(&name, " of opset %d", opset);
    }
    MapEntry *entry = map_insert(arena, &survey->missing_indices, name.text, strlen(name.text) + 1);
    if (entry && !entry->index && ARRAY_PUSH(arena, &survey->missing, (Missing){entry->key})) {
        entry->index = survey->missing.count;
    }
    return entry && entry->index && ++survey->missing.items[entry->index - 1].count;
}

static bool survey_attributes(Survey *survey, const Attributes *attributes, int opset) {
    bool done = true;
    for (size_t i = 0; done && i < attributes->count; i++) {
        const GraphProto *graph = attributes->items[i].graph;
        done = !graph || survey_graph(survey, graph, opset);
    }
    return done;
}

static bool survey_node(Survey *survey, const NodeProto *node, int opset) {
    FunctionProto *function = find_local_function(survey->importer, node);
    const Translation *row = find_translation(survey->importer, node, opset);
    bool done = survey_attributes(survey, &node->attributes, opset);
    if (function && !function->is_surveyed) {
        function->is_surveyed = true;
        function->opset = function->opset ? function->opset : opset;
        int64_t outer_count = survey->inlined_count;
        survey->inlined_count = 0;
        done = done && survey_graph(survey, &function->body, function->opset) &&
               survey_attributes(survey, &function->defaults, function->opset);
        function->inlined_count = survey->inlined_count;
        survey->inlined_count = outer_count;
    }
    survey->inlined_count = min_int(
        survey->inlined_count + 1 + (function ? function->inlined_count : 0), INT64_MAX / 4);
    bool is_known = function || (row && opset >= row->since);
    return done && (is_known || note_missing(survey, node, row, opset));
}

static bool survey_graph(Survey *survey, const GraphProto *graph, int opset) {
    Context *context = survey->listing.context;
    if (opset > NEWEST_OPSET) {
        return fail(context, STATUS_PROGRAM, "expected an opset up to %d, but the model uses %d",
                    NEWEST_OPSET, opset);
    }
    if (!context_enter(context)) {
        return false;
    }
    bool done = true;
    for (size_t i = 0; done && i < graph->nodes.count; i++) {
        list_node(survey, &graph->nodes.items[i]);
        done = !survey->listing.failed && context_poll(context) &&
               survey_node(survey, &graph->nodes.items[i], opset);
    }
    survey->node_count += graph->nodes.count;
    context_leave(context);
    return done;
}

// A long list goes on in further frames.
static bool refuse_missing(const Survey *survey) {
    Context *context = survey->listing.context;
    size_t count = survey->missing.count;
    for (size_t next = 0; next < count;) {
        bool is_first = next == 0;
        Label line = {""};
        for (; next < count && strlen(line.text) < sizeof line.text * 3 / 4; next++) {
            const Missing *missing = &survey->missing.items[next];
            label_append(&line, "%s%s (%zu)%s", line.text[0] ? " " : "", missing->name,
                         missing->count, next + 1 < count ? "," : "");
        }
        if (is_first) {
            context_report(context, STATUS_PROGRAM, "%s uses %zu unsupported operator%s: %s",
                           survey->importer->program->source.name, count, count == 1 ? "" : "s",
                           line.text);
        } else {
            context_explain(context, "%s", line.text);
        }
    }
    const char *last = NULL;
    for (size_t i = 0; i < count; i++) {
        const char *remedy = operator_remedy(survey->missing.items[i].name);
        if (remedy && remedy != last) {
            context_explain(context, "%s %s", survey->missing.items[i].name, remedy);
            last = remedy;
        }
    }
    return false;
}

static bool check_expansion(const Survey *survey) {
    return survey->inlined_count <= (int64_t)survey->node_count + MAX_EXPANSION ||
           fail(survey->listing.context, STATUS_PROGRAM,
                "the model's functions expand too far: inlining them would add more than %d nodes",
                MAX_EXPANSION);
}

static bool keep_listing(IrProgram *program, const Text *listing) {
    if (listing->size > INT32_MAX) {
        return fail(program->context, STATUS_PROGRAM, "the model has too many nodes");
    }
    const char *text = arena_string(&program->arena, listing->data, listing->size);
    program->source = (Source){program->source.name, text, listing->size, .is_listing = true};
    return text;
}

bool survey_model(Importer *importer, size_t *out_node_count) {
    Survey survey = {importer, {.context = importer->program->context}};
    text_format(&survey.listing, "the model's graph\n");
    ModelProto *model = &importer->model;
    model->opset = model->opset ? model->opset : NEWEST_OPSET;
    bool done = !survey.listing.failed && survey_graph(&survey, model->graph, model->opset) &&
                order_nodes(importer->program->context, model) &&
                (!survey.missing.count || refuse_missing(&survey)) && check_expansion(&survey) &&
                keep_listing(importer->program, &survey.listing);
    text_release(&survey.listing);
    *out_node_count = survey.node_count;
    return done;
}
