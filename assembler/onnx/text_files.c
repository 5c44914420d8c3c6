#include "assembler/onnx/text_files.h"

#include "assembler/onnx/file/external_files.h"
#include "formats/safetensors.h"
#include "formats/tensor_file.h"
#include "vm/system/system.h"

static bool check_apart(Context *context, const char *output, const char *source) {
    FileInfo written;
    FileInfo read;
    return !system_describe_path(output, &written) || !written.is_regular ||
           !system_describe_path(source, &read) || !is_same_file(&written, &read) ||
           fail(context, STATUS_USAGE, "writing %s would overwrite the model's file %s", output,
                source);
}

static bool check_source(void *user, const char *path) {
    const ImportedFiles *files = user;
    return check_apart(files->text->context, files->text_path, path) &&
           check_apart(files->text->context, files->weights_path, path);
}

// A checkpoint often lies beside its ONNX export under the very name that the weights get.
static bool check_old_weights(const ImportedFiles *files, bool *out_are_there) {
    Context *context = files->text->context;
    const char *path = files->weights_path;
    FileInfo old;
    if (!tensor_file_is_safetensors(path) || !system_describe_path(path, &old) || !old.is_regular ||
        !old.size) {
        return true;
    }
    Reader reader;
    bool is_ours = reader_open(&reader, context, path) && safetensors_is_signed(&reader);
    *out_are_there = !is_ours && safetensors_holds(&reader, files->weights, files->weight_count);
    reader_close(&reader);
    return !reader.failed &&
           (is_ours || *out_are_there ||
            fail(context, STATUS_INPUT,
                 "the weights would replace %s, which is not marked as an earlier import's or has "
                 "changed since: choose another name for the output, or move that file away",
                 path));
}

static bool write_weights(Writer *writer, const ImportedFiles *files) {
    return tensor_file_is_safetensors(writer->path)
               ? safetensors_write_signed(writer, files->weights, files->weight_count)
               : tensor_file_write(writer, files->weights, files->weight_count);
}

bool save_imported(Reader *model, const ImportedFiles *files) {
    Context *context = model->context;
    bool weights_are_there = false;
    if (!check_source((void *)files, model->name) ||
        !visit_external_files(model, check_source, (void *)files) ||
        !check_old_weights(files, &weights_are_there)) {
        return false;
    }
    if (weights_are_there) {
        return check_apart(context, files->text_path, files->weights_path) &&
               file_write(context, files->text_path, files->text->data, files->text->size);
    }
    // The text is put in place last, so that it never stands without its weights.
    enum { WEIGHTS, TEXT };
    Writer pair[] = {writer_to_memory(context), writer_to_memory(context)};
    bool is_complete = writer_open(&pair[TEXT], context, files->text_path) &&
                       writer_open(&pair[WEIGHTS], context, files->weights_path) &&
                       (!writers_collide(&pair[TEXT], &pair[WEIGHTS]) ||
                        fail(context, STATUS_USAGE, "%s and %s are the same file", files->text_path,
                             files->weights_path)) &&
                       writer_put(&pair[TEXT], files->text->data, files->text->size) &&
                       write_weights(&pair[WEIGHTS], files);
    return writers_finish(pair, COUNT_OF(pair), is_complete);
}
