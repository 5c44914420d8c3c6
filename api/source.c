#include "api/source.h"

#include "api/entry.h"
#include "assembler/assembler.h"
#include "assembler/onnx/file/external_files.h"
#include "assembler/onnx/importer.h"
#include "assembler/onnx/text.h"
#include "formats/shards.h"
#include "ops/table.h"

static Module *assemble_text(Reader *reader, const LoadRequest *request) {
    Context *context = reader->context;
    size_t size = reader->size;
    // A file of weights may be too large to read for nothing.
    Reader start = *reader;
    start.blame = STATUS_PROGRAM;
    char *text = !size || reader_refuse_lookalike(&start) ? context_allocate(context, size) : NULL;
    Module *module = text && reader_read(reader, text, size)
                         ? assemble(context, &OP_TABLE, reader->name, text, size, &request->results,
                                    request->resolver, request->optimise)
                         : NULL;
    heap_free(text);
    return module;
}

Module *source_load(Reader *reader, LoadRequest *request) {
    request->is_model = onnx_recognise(reader);
    Module *module = request->is_model ? assemble_onnx(reader, &OP_TABLE, &request->shapes,
                                                       &request->results, request->optimise)
                                       : assemble_text(reader, request);
    if (request->is_model) {
        request->shapes.count = 0;
    }
    // Text gives even one result as a tuple, from which the bytecode then takes it.
    if (request->is_model || request->results.count != 1) {
        request->results.count = 0;
    }
    return module;
}

static bool import_onnx(tl_vm *vm, const char *model_path, const char *text_path,
                        const char *weights_path) {
    Context *context = &vm->machine.context;
    heap_set_caching(context->heap, false);
    Reader reader;
    bool done = reader_open(&reader, context, model_path) &&
                onnx_write_text(&reader, &OP_TABLE, &vm->shapes, &vm->results, vm->optimise,
                                text_path, weights_path);
    reader_close(&reader);
    return done;
}

tl_status tl_import_onnx(tl_vm *vm, const char *model_path, const char *text_path,
                         const char *weights_path) {
    API_RUN(vm, REQUIRE(model_path) && REQUIRE(text_path) && REQUIRE(weights_path) &&
                    import_onnx(vm, model_path, text_path, weights_path));
}

typedef struct HostVisitor {
    void (*visit)(void *user, const char *path);
    void *user;
} HostVisitor;

static bool show_to_host(void *user, const char *path) {
    const HostVisitor *host = user;
    host->visit(host->user, path);
    return true;
}

static bool visit_data_files(Context *context, const char *model_path, HostVisitor host) {
    // Reading would use a pipe up, and a model that comes through one can have no external data.
    FileInfo file;
    if (system_describe_path(model_path, &file) && !file.is_regular) {
        return true;
    }
    Reader reader;
    bool done =
        reader_open(&reader, context, model_path) &&
        (shards_recognise(reader_start(&reader))
             ? shards_visit(&reader, show_to_host, &host)
             : !onnx_recognise(&reader) || visit_external_files(&reader, show_to_host, &host));
    reader_close(&reader);
    return done;
}

tl_status tl_import_data_files(tl_vm *vm, const char *model_path,
                               void (*visit)(void *user, const char *path), void *user) {
    API_RUN(vm, REQUIRE(model_path) && REQUIRE(visit) &&
                    visit_data_files(context, model_path, (HostVisitor){visit, user}));
}
