#include "assembler/onnx/importer.h"

#include "assembler/onnx/defaults.h"
#include "assembler/onnx/entry.h"
#include "assembler/onnx/graph/order.h"
#include "assembler/onnx/graph/survey.h"
#include "assembler/onnx/properties.h"

enum { MAX_INLINE_INTEGERS = 64, MAX_INLINE_FLOATS = 16, LONGEST_WEIGHT_NAME = 200 };

bool onnx_recognise(const Reader *reader) {
    // Writers begin with the field ir_version, whose tag is a character that no text starts with.
    const char *extension = strrchr(reader->name, '.');
    return bytes_start_with(reader_start(reader), "\x08") ||
           (extension && strcmp(extension, ".onnx") == 0);
}

// Smaller constants stay in text, where shape rules can read them.
bool onnx_is_weight(const Tensor *tensor) {
    return tensor->count >
           (dtype_in(tensor->dtype, FLOATS) ? MAX_INLINE_FLOATS : MAX_INLINE_INTEGERS);
}

bool onnx_is_weight_name(const char *name) {
    size_t length = 0;
    while (name[length] >= ' ' && name[length] <= '~') {
        length++;
    }
    return length && length <= LONGEST_WEIGHT_NAME && !name[length] &&
           strcmp(name, "__metadata__") != 0;
}

// A declared output keeps its declaration, which names its dimensions.
static bool select_outputs(IrProgram *program, Arena *arena, GraphProto *graph,
                           const ResultNames *names) {
    ValueInfoProto *outputs = arena_new(arena, names->count, sizeof *outputs);
    bool done = outputs;
    for (size_t i = 0; done && i < names->count; i++) {
        uint32_t position = result_position(&program->properties, names->items[i]);
        outputs[i] = position == NO_INDEX ? (ValueInfoProto){names->items[i]}
                                          : graph->outputs.items[position];
        done = context_poll(program->context);
    }
    graph->outputs = (__typeof__(graph->outputs)){.items = outputs, .count = names->count};
    const char *unknown = NULL;
    return done && remove_unneeded_nodes(program->context, graph, &unknown) &&
           (!unknown || fail_to_find_result(program->context, &program->properties, unknown,
                                            "or inner value ")) &&
           properties_select_results(&program->properties, &program->arena, names);
}

bool onnx_import(IrProgram *program, Reader *reader, const InputShapes *shapes,
                 const ResultNames *results, OnnxNames *names) {
    Arena arena = {.context = program->context};
    Importer importer = {program, &arena, names, .reader = reader, .shapes = shapes};
    reader->blame = STATUS_PROGRAM;
    program->names_are_hints = true;
    status_clear(&program->context->status);
    bool done =
        reader_refuse_lookalike(reader) && model_read(reader, &arena, &importer.model) &&
        keep_properties(program, &importer.model) &&
        (!results->count || select_outputs(program, &arena, importer.model.graph, results)) &&
        index_operators(&importer) && survey_model(&importer, &importer.node_count) &&
        translate_entry(&importer, &(DefaultInputList){0}) && translate_defaults(&importer, reader);
    arena_release(&arena);
    return done;
}
