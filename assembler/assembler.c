#include "assembler/assembler.h"

#include "assembler/emit/emitter.h"
#include "assembler/infer/infer.h"
#include "assembler/onnx/importer.h"
#include "assembler/passes/passes.h"
#include "assembler/syntax/externs.h"
#include "assembler/syntax/results.h"

static bool starts_with(const Source *source, const char *prefix) {
    return source->size >= strlen(prefix) && memcmp(source->text, prefix, strlen(prefix)) == 0;
}

// Drops a byte order mark, and refuses what is plainly not UTF-8 text.
static bool prepare_source(Context *context, Source *source) {
    static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";
    if (starts_with(source, BYTE_ORDER_MARK)) {
        source->text += strlen(BYTE_ORDER_MARK);
        source->size -= strlen(BYTE_ORDER_MARK);
    }
    const char *text = source->text;
    Reader reader = reader_of_bytes(context, source->name, text, source->size);
    reader.blame = STATUS_PROGRAM;
    if (source->size && !reader_refuse_lookalike(&reader)) {
        return false;
    }
    bool alternates_zeros =
        source->size >= 4 && !text[0] != !text[1] && !text[0] == !text[2] && !text[1] == !text[3];
    const char *fault = NULL;
    if (starts_with(source, "\xff\xfe") || starts_with(source, "\xfe\xff") || alternates_zeros) {
        fault = "expected UTF-8 text, but found UTF-16; save the file as UTF-8";
    } else if (starts_with(source, "PK\3\4") || starts_with(source, "\x93NUMPY")) {
        fault = "expected a program, but found a tensor file or another archive";
    } else if (source->size > INT32_MAX) {
        fault = "the text is longer than the limit of 2 GiB; pass weights in a file of their own";
    }
    if (fault) {
        context_report(context, STATUS_PROGRAM, "%s", fault);
        Source name_only = {source->name, ""};
        return fail_here(context, &name_only, (Span){0});
    }
    return true;
}

bool read_program(IrProgram *program, const ResultNames *results, Resolver *resolver) {
    Arena arena = {.context = program->context};
    Tree tree;
    bool done = prepare_source(program->context, &program->source) &&
                parse_program(program, &arena, &tree) &&
                tree_resolve_externs(program, &arena, &tree, resolver) &&
                (!results->count || tree_select_results(program, &arena, &tree, results)) &&
                infer_program(program, &arena, &tree);
    arena_release(&arena);
    return done;
}

// Closes the program.
static Module *finish(IrProgram *program, bool is_read, bool optimise) {
    bool done = is_read && (!optimise || optimise_program(program));
    Module *module = done ? emit_module(program) : NULL;
    ir_close(program);
    return module;
}

Module *assemble(Context *context, const OpTable *ops, const char *name, const char *text,
                 size_t size, const ResultNames *results, Resolver *resolver, bool optimise) {
    IrProgram program;
    ir_open(&program, context, ops, (Source){name, size ? text : "", size});
    return finish(&program, read_program(&program, results, resolver), optimise);
}

Module *assemble_onnx(Reader *reader, const OpTable *ops, const InputShapes *shapes,
                      const ResultNames *results, bool optimise) {
    IrProgram program;
    ir_open(&program, reader->context, ops, (Source){reader->name});
    return finish(&program, onnx_import(&program, reader, shapes, results, NULL), optimise);
}
