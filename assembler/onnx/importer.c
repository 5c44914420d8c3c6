#include "assembler/onnx/importer.h"

#include "assembler/onnx/defaults.h"
#include "assembler/onnx/entry.h"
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

bool onnx_import(IrProgram *program, Reader *reader, const InputShapes *shapes, OnnxNames *names) {
    Arena arena = {.context = program->context};
    Importer importer = {program, &arena, names, .reader = reader, .shapes = shapes};
    reader->blame = STATUS_PROGRAM;
    program->names_are_hints = true;
    status_clear(&program->context->status);
    bool done = reader_refuse_lookalike(reader) && model_read(reader, &arena, &importer.model) &&
                keep_properties(program, &importer.model) && index_operators(&importer) &&
                survey_model(&importer, &importer.node_count) &&
                translate_entry(&importer, &(DefaultInputList){0}) &&
                translate_defaults(&importer, reader);
    arena_release(&arena);
    return done;
}
