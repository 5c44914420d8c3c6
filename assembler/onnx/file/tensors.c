#include "assembler/onnx/file/tensors.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "assembler/onnx/file/sparse.h"
#include "vm/value/tensor_reader.h"

// The fields of TensorProto that hold elements.
enum {
    FLOAT_DATA = 4,
    INT32_DATA = 5,
    STRING_DATA,
    INT64_DATA,
    RAW_DATA = 9,
    DOUBLE_DATA,
    UINT64_DATA
};

// By ONNX's number for the element type. Those that are no dtype of tvmlite's have a name.
static const struct {
    DType dtype;
    uint32_t field;
    const char *name;
    int bits; // of an integer that shares its byte
} ELEMENT_TYPES[] = {
    {.name = "undefined"},
    {DTYPE_FLOAT32, FLOAT_DATA},
    {DTYPE_UINT8, INT32_DATA},
    {DTYPE_INT8, INT32_DATA},
    {DTYPE_UINT16, INT32_DATA},
    {DTYPE_INT16, INT32_DATA},
    {DTYPE_INT32, INT32_DATA},
    {DTYPE_INT64, INT64_DATA},
    {DTYPE_UTF8, STRING_DATA},
    {DTYPE_BOOL, INT32_DATA},
    {DTYPE_FLOAT16, INT32_DATA},
    {DTYPE_FLOAT64, DOUBLE_DATA},
    {DTYPE_UINT32, UINT64_DATA},
    {DTYPE_UINT64, UINT64_DATA},
    {.name = "complex64"},
    {.name = "complex128"},
    {DTYPE_BFLOAT16, INT32_DATA},
    {.name = "float8e4m3fn"},
    {.name = "float8e4m3fnuz"},
    {.name = "float8e5m2"},
    {.name = "float8e5m2fnuz"},
    {DTYPE_UINT8, INT32_DATA, "uint4", 4},
    {DTYPE_INT8, INT32_DATA, "int4", 4},
    {.name = "float4e2m1"},
    {.name = "float8e8m0"},
    {DTYPE_UINT8, INT32_DATA, "uint2", 2},
    {DTYPE_INT8, INT32_DATA, "int2", 2},
    {.name = "float6e2m3"},
    {.name = "float6e3m2"},
};

static bool is_listed(int64_t data_type) {
    return data_type >= 0 && data_type < (int64_t)COUNT_OF(ELEMENT_TYPES);
}

int sub_byte_bits(int64_t data_type) {
    return is_listed(data_type) ? ELEMENT_TYPES[data_type].bits : 0;
}

bool is_byte_type(int64_t data_type, DType *out_dtype) {
    *out_dtype = is_listed(data_type) ? ELEMENT_TYPES[data_type].dtype : DTYPE_BOOL;
    return dtype_in(*out_dtype, BYTES);
}

static const char *type_remedy(const char *name) {
    if (strstr(name, "complex")) {
        return ": keep the real and imaginary parts along a last axis of 2, as DFT does";
    }
    return strstr(name, "float") ? ": export the model in float16, or quantise it to integers" : "";
}

bool dtype_from_onnx(Context *context, int64_t data_type, DType *out_dtype) {
    if (!is_listed(data_type) || ELEMENT_TYPES[data_type].name) {
        const char *name = is_listed(data_type) ? ELEMENT_TYPES[data_type].name : "unknown";
        return fail(context, STATUS_PROGRAM,
                    "ONNX's element type %" PRId64 " (%s) is not supported%s", data_type, name,
                    type_remedy(name));
    }
    *out_dtype = ELEMENT_TYPES[data_type].dtype;
    return true;
}

// What a tensor's header promises.
typedef struct Expected {
    const TensorProto *proto;
    Shape shape;
    Tensor view;
    Label what;
} Expected;

static void *refuse_size(const Expected *expected, uint64_t found, const char *unit) {
    reader_report(expected->proto->reader, "is damaged: %s is %s, but has %" PRIu64 " %s",
                  expected->what.text, tensor_label(&expected->view).text, found, unit);
    return NULL;
}

static TensorObject *load_raw(const Expected *expected, Message bytes) {
    if (bytes.end - bytes.position != tensor_bytes(&expected->view)) {
        return refuse_size(expected, bytes.end - bytes.position, "bytes");
    }
    bytes.reader->position = bytes.position;
    return reader_tensor(bytes.reader, expected->view.dtype, &expected->shape, expected->what.text);
}

// Goes through the fields of all parts of a tensor's message.
typedef struct Fields {
    const TensorProto *proto;
    size_t next_part;
    Message part;
} Fields;

static bool fields_next(Fields *fields, Field *out_field) {
    while (!fields->next_part || !message_next(&fields->part, out_field)) {
        if (fields->next_part == fields->proto->parts.count) {
            return false;
        }
        fields->part = fields->proto->parts.items[fields->next_part++];
    }
    return true;
}

// Stores the numbers of the typed fields for as long as there is room, and counts them all.
static uint64_t read_typed(const TensorProto *proto, const Tensor *to) {
    uint32_t number = ELEMENT_TYPES[proto->data_type].field;
    pb_wire_type_t wire_type = number == FLOAT_DATA    ? PB_WT_32BIT
                               : number == DOUBLE_DATA ? PB_WT_64BIT
                                                       : PB_WT_VARINT;
    size_t size = dtype_size(to->dtype);
    uint64_t count = 0;
    Fields fields = {proto};
    for (Field field; fields_next(&fields, &field);) {
        Numbers numbers = {field, wire_type};
        for (uint64_t bits; field.number == number && numbers_next(&numbers, &bits); count++) {
            bits = to->dtype == DTYPE_BOOL ? bits != 0 : bits;
            if (count < (uint64_t)to->count) {
                memcpy((char *)to->data + count * size, &bits, size);
            }
            if (count % (1 << 16) == 0 && !context_poll(proto->reader->context)) {
                proto->reader->failed = true;
            }
        }
    }
    return count;
}

static TensorObject *load_typed(const Expected *expected) {
    const Reader *reader = expected->proto->reader;
    uint64_t bytes = 0;
    for (size_t i = 0; i < expected->proto->parts.count; i++) {
        bytes += expected->proto->parts.items[i].end - expected->proto->parts.items[i].position;
    }
    const Tensor *view = &expected->view;
    if ((uint64_t)view->count > bytes) {
        return refuse_size(expected, read_typed(expected->proto, &(Tensor){0}), "elements");
    }
    TensorObject *tensor = tensor_create(reader->context, view->dtype, view->rank, view->dims);
    uint64_t count = tensor ? read_typed(expected->proto, &tensor->tensor) : 0;
    if (tensor && (count != (uint64_t)view->count || reader->failed)) {
        tensor_release(tensor);
        return refuse_size(expected, count, "elements");
    }
    return tensor;
}

// Copies the strings if there is a tensor, and counts them. Notes the longest in `*width`.
static uint64_t read_strings(const TensorProto *proto, const Tensor *to, int64_t *width) {
    uint64_t count = 0;
    Fields fields = {proto};
    for (Field field; fields_next(&fields, &field);) {
        if (field.number != STRING_DATA) {
            continue;
        }
        Message bytes = field_message(&field);
        int64_t size = (int64_t)(bytes.end - bytes.position);
        if (!to) {
            *width = max_int(*width, size);
        } else if (size <= *width && (int64_t)count < to->count / *width) {
            bytes.reader->position = bytes.position;
            reader_read(bytes.reader, (char *)to->data + count * (uint64_t)*width, (size_t)size);
        }
        count++;
    }
    return count;
}

static TensorObject *load_strings(const Expected *expected) {
    const TensorProto *proto = expected->proto;
    int64_t width = 1;
    uint64_t count = read_strings(proto, NULL, &width);
    if (count != (uint64_t)expected->view.count || proto->reader->failed) {
        return refuse_size(expected, count, "strings");
    }
    Shape shape = expected->shape;
    shape_push(&shape, width);
    TensorObject *tensor =
        tensor_create(proto->reader->context, DTYPE_UINT8, shape.rank, shape.dims);
    if (tensor) {
        memset(tensor->tensor.data, 0, tensor_bytes(&tensor->tensor));
        read_strings(proto, &tensor->tensor, &width);
    }
    if (proto->reader->failed) {
        tensor_release(tensor);
        return NULL;
    }
    return tensor;
}

static TensorObject *load_inline(const Expected *expected) {
    Fields fields = {expected->proto};
    Message raw = {0};
    for (Field field; fields_next(&fields, &field);) {
        raw = field.number == RAW_DATA ? field_message(&field) : raw;
    }
    if (expected->proto->reader->failed) {
        return NULL;
    }
    return raw.reader ? load_raw(expected, raw) : load_typed(expected);
}

// Judged by the text alone: symbolic links are followed, since model caches are made of them.
static bool stays_in_folder(const char *location) {
    bool stays = location[0] && location[0] != '/';
    int64_t depth = 0;
    for (const char *part = location; stays && *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        bool is_dots = length <= 2 && strspn(part, ".") == length;
        depth += is_dots ? 1 - (int64_t)length : 1;
        stays = depth >= 0;
        part += length;
    }
    return stays;
}

// An empty string leaves the number as it is.
static bool parse_size(const char *digits, uint64_t *number) {
    errno = 0;
    *number = digits[0] ? strtoull(digits, NULL, 10) : *number;
    return !digits[strspn(digits, "0123456789")] && !errno && *number <= INT64_MAX;
}

static TensorObject *load_from_file(const Expected *expected, const char *path, uint64_t offset,
                                    uint64_t length) {
    Context *context = expected->proto->reader->context;
    TensorObject *tensor = NULL;
    Reader reader;
    if (reader_open_regular(&reader, context, path) &&
        reader_expect(&reader, offset + length, 1, expected->what.text)) {
        tensor = load_raw(expected, (Message){&reader, offset, offset + length});
    } else {
        context_explain(context, "where the model keeps %s", expected->what.text);
    }
    reader_close(&reader);
    return tensor;
}

static bool check_external(const Expected *expected, uint64_t *offset, uint64_t *length) {
    const TensorProto *proto = expected->proto;
    Reader *model = proto->reader;
    if (!stays_in_folder(proto->location)) {
        return reader_fail(model, "keeps %s in \"%s\", which is not within the model's folder",
                           expected->what.text, proto->location);
    }
    if (!parse_size(proto->offset, offset) || !parse_size(proto->length, length)) {
        return reader_fail(model, "is damaged: %s has the offset \"%s\" and the length \"%s\"",
                           expected->what.text, proto->offset, proto->length);
    }
    return model->descriptor >= 0 ||
           reader_fail(model, "keeps %s in the file \"%s\", so it must be loaded by its path",
                       expected->what.text, proto->location);
}

static TensorObject *load_external(const Expected *expected) {
    const Reader *model = expected->proto->reader;
    uint64_t offset = 0;
    uint64_t length = tensor_bytes(&expected->view);
    if (!check_external(expected, &offset, &length)) {
        return NULL;
    }
    const char *slash = strrchr(model->name, '/');
    Text path = {.context = model->context};
    text_format(&path, "%.*s%s", slash ? (int)(slash + 1 - model->name) : 0, model->name,
                expected->proto->location);
    TensorObject *tensor = path.failed ? NULL : load_from_file(expected, path.data, offset, length);
    text_release(&path);
    return tensor;
}

static TensorObject *load_sparse(const TensorProto *proto) {
    if (sub_byte_bits(proto->data_type) || proto->data_type == ONNX_STRING) {
        reader_report(proto->reader, "has the sparse tensor \"%s\" of %s, which is not supported",
                      proto->name,
                      proto->data_type == ONNX_STRING ? "strings"
                                                      : "integers narrower than a byte");
        return NULL;
    }
    TensorObject *values = tensor_proto_load(proto->values);
    TensorObject *indices = values ? tensor_proto_load(proto->indices) : NULL;
    TensorObject *dense = indices ? densify(proto, &values->tensor, &indices->tensor) : NULL;
    tensor_release(values);
    tensor_release(indices);
    return dense;
}

TensorObject *tensor_proto_load_packed(const TensorProto *proto) {
    Reader *reader = proto->reader;
    Expected expected = {proto};
    Shape *shape = &expected.shape;
    DType dtype;
    if (!(is_byte_type(proto->data_type, &dtype) ||
          dtype_from_onnx(reader->context, proto->data_type, &dtype)) ||
        !reader_check_rank(reader, proto->dims.count + (dtype == DTYPE_UTF8))) {
        return NULL;
    }
    dtype = dtype == DTYPE_UTF8 ? DTYPE_UINT8 : dtype;
    label_append(&expected.what, "the tensor \"%s\"", proto->name);
    for (size_t i = 0; i < proto->dims.count; i++) {
        shape_push(shape, max_int(proto->dims.items[i], -1));
    }
    const char *fault = dims_fault(dtype, shape->rank, shape->dims);
    if (fault) {
        reader_report(reader, "is damaged: the shape of %s %s", expected.what.text, fault);
        return NULL;
    }
    if (proto->values) {
        return load_sparse(proto);
    }
    int bits = sub_byte_bits(proto->data_type);
    if (bits) {
        int64_t count = dims_product(shape->dims, shape->rank);
        *shape = (Shape){1, {count ? (count - 1) / (8 / bits) + 1 : 0}};
    }
    expected.view = tensor_view(dtype, shape->rank, shape->dims, NULL);
    return proto->data_type == ONNX_STRING ? load_strings(&expected)
           : proto->is_external            ? load_external(&expected)
                                           : load_inline(&expected);
}

TensorObject *tensor_proto_load(const TensorProto *proto) {
    TensorObject *packed = tensor_proto_load_packed(proto);
    int bits = sub_byte_bits(proto->data_type);
    if (!packed || !bits) {
        return packed;
    }
    DType dtype = packed->tensor.dtype;
    TensorObject *tensor =
        tensor_create(proto->reader->context, dtype, (int)proto->dims.count, proto->dims.items);
    int sign = dtype == DTYPE_INT8 ? 1 << (bits - 1) : 0;
    for (int64_t i = 0; tensor && i < tensor->tensor.count; i++) {
        int code = stored_code(packed->tensor.data, i, bits);
        ((uint8_t *)tensor->tensor.data)[i] = (uint8_t)((code ^ sign) - sign);
    }
    tensor_release(packed);
    return tensor;
}
