#include "formats/tensor_file.h"

#include <strings.h>

#include "formats/npy.h"
#include "formats/npz.h"
#include "formats/safetensors.h"
#include "formats/shards.h"
#include "formats/tvm_params.h"

typedef struct Format {
    const char *extension;
    bool (*recognise)(Bytes start);
    bool (*read)(Reader *reader, TensorList *list);
    bool (*write)(Writer *writer, const NamedTensor *tensors, size_t count);
} Format;

enum { NPY, NPZ, PARAMS, SHARDS, SAFETENSORS };

// Safetensors has no magic number, so it is tried last.
static const Format FORMATS[] = {
    [NPY] = {".npy", npy_recognise, npy_read, npy_write},
    [NPZ] = {".npz", npz_recognise, npz_read, npz_write},
    [PARAMS] = {".params", tvm_params_recognise, tvm_params_read, NULL},
    [SHARDS] = {".json", shards_recognise, shards_read, NULL},
    [SAFETENSORS] = {".safetensors", safetensors_recognise, safetensors_read, safetensors_write},
};

bool tensor_file_read(Reader *reader, TensorList *list) {
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        if (FORMATS[i].recognise(reader_start(reader))) {
            return FORMATS[i].read(reader, list);
        }
    }
    return reader_refuse_lookalike(reader) &&
           reader_fail(reader, "is not a tensor file: expected the contents of a .npy, .npz, "
                               ".safetensors or TVM .params file");
}

bool tensor_file_load(Context *context, const char *path, TensorList *list) {
    Reader reader;
    bool is_read = reader_open(&reader, context, path) && tensor_file_read(&reader, list);
    reader_close(&reader);
    return is_read;
}

static const Format *format_to_write(Context *context, const char *path, size_t tensor_count) {
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < COUNT_OF(FORMATS); i++) {
        if (FORMATS[i].write && strcasecmp(FORMATS[i].extension, extension) == 0) {
            return &FORMATS[i];
        }
    }
    if (!extension && strncmp(path, "/dev/", strlen("/dev/")) == 0) {
        return &FORMATS[tensor_count == 1 ? NPY : NPZ];
    }
    context_report(context, STATUS_USAGE,
                   "cannot write %s: expected a name that ends with .npy, .npz or .safetensors",
                   path);
    return NULL;
}

bool tensor_file_check_path(Context *context, const char *path) {
    return format_to_write(context, path, 1);
}

bool tensor_file_is_safetensors(const char *path) {
    const char *extension = strrchr(path, '.');
    return extension && strcasecmp(extension, FORMATS[SAFETENSORS].extension) == 0;
}

bool tensor_file_write(Writer *writer, const NamedTensor *tensors, size_t count) {
    const Format *format = format_to_write(writer->context, writer->path, count);
    return format && format->write(writer, tensors, count);
}

bool tensor_file_save(Context *context, const char *path, const NamedTensor *tensors,
                      size_t count) {
    if (!tensor_file_check_path(context, path)) {
        return false;
    }
    Writer writer;
    bool is_written =
        writer_open(&writer, context, path) && tensor_file_write(&writer, tensors, count);
    return writer_finish(&writer, is_written);
}
