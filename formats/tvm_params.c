#include "formats/tvm_params.h"

#include <inttypes.h>

#include "vm/value/tensor_reader.h"

static const char LIST_MAGIC[] = "\xb7\x9c\x04\x05\x4f\x8d\xe5\xf7";
static const uint64_t RECORD_MAGIC = 0xdd5e40f096b4a13f;

// A DLPack type code, a width in bits and a number of lanes.
static Label read_dtype_name(Reader *reader) {
    static const char *const KINDS[] = {"int",    "uint",    "float", "handle",
                                        "bfloat", "complex", "bool"};
    unsigned code = (unsigned)reader_number(reader, 1);
    unsigned bits = (unsigned)reader_number(reader, 1);
    unsigned lanes = (unsigned)reader_number(reader, 2);
    Label name = {""};
    label_append(&name, "%s%u", code < COUNT_OF(KINDS) ? KINDS[code] : "custom", bits);
    if (lanes != 1) {
        label_append(&name, "x%u", lanes);
    }
    return strcmp(name.text, "uint1") == 0 || strcmp(name.text, "bool8") == 0 ? (Label){"bool"}
                                                                              : name;
}

static TensorObject *read_record(Reader *reader, const char *what, bool *out_is_unsupported) {
    if (reader_number(reader, 8) != RECORD_MAGIC) {
        reader_report(reader, "is damaged: %s does not start as a TVM NDArray does", what);
    }
    reader_number(reader, 8); // reserved
    reader_number(reader, 8); // the device, which is always the CPU
    uint64_t rank = reader_number(reader, 4);
    Label name = read_dtype_name(reader);
    Shape shape;
    if (!reader_shape(reader, rank, &shape)) {
        return NULL;
    }
    uint64_t size = reader_number(reader, 8);
    DType dtype;
    if (!dtype_from_name(name.text, strlen(name.text), &dtype)) {
        *out_is_unsupported = !reader->failed && reader_expect(reader, size, 1, what);
        reader->position += *out_is_unsupported ? size : 0;
        reader_report(reader, "gives %s the dtype %s, which is not supported", what, name.text);
        return NULL;
    }
    int64_t needed = dim_multiply(dims_product(shape.dims, shape.rank), (int64_t)dtype_size(dtype));
    if (size != (uint64_t)needed) {
        reader_report(reader,
                      "is damaged: %s declares %" PRIu64 " bytes for a %s tensor of shape %s", what,
                      size, dtype_name(dtype), dims_label(shape.dims, shape.rank).text);
    }
    return reader_tensor(reader, dtype, &shape, what);
}

TensorObject *tvm_ndarray_read(Context *context, const void *bytes, size_t size) {
    Reader reader = reader_of_bytes(context, "a constant", bytes, size);
    reader.blame = STATUS_PROGRAM;
    TensorObject *tensor = read_record(&reader, "its tensor", &(bool){false});
    if (!reader_expect_end(&reader)) {
        tensor_release(tensor);
        return NULL;
    }
    return tensor;
}

bool tvm_params_recognise(Bytes start) { return bytes_start_with(start, LIST_MAGIC); }

// All the names come first, and then all the tensors.
static bool read_members(Reader *reader, TensorList *list, Arena *arena) {
    uint64_t count = reader_number(reader, 8);
    const char **names = reader_expect(reader, count, 8, "the names")
                             ? arena_new(arena, count, sizeof *names)
                             : NULL;
    if (!names) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        names[i] = reader_string(reader, arena, reader_number(reader, 8), "a name");
    }
    uint64_t tensor_count = reader_number(reader, 8);
    if (tensor_count != count) {
        return reader_fail(reader, "is damaged: it has %" PRIu64 " names for %" PRIu64 " tensors",
                           count, tensor_count);
    }
    bool going = !reader->failed;
    for (size_t i = 0; going && i < count; i++) {
        bool is_unsupported = false;
        TensorObject *tensor = read_record(reader, names[i], &is_unsupported);
        going = is_unsupported ? tensor_list_pass_over(list, reader, names[i])
                               : tensor_list_adopt(list, reader, names[i], tensor);
    }
    return going;
}

bool tvm_params_read(Reader *reader, TensorList *list) {
    reader_number(reader, 8); // the magic number
    reader_number(reader, 8); // reserved
    Arena arena = {.context = reader->context};
    bool is_read = read_members(reader, list, &arena) && reader_expect_end(reader);
    arena_release(&arena);
    return is_read;
}
