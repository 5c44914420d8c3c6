#include "formats/npy.h"

#include <inttypes.h>
#include <stdlib.h>

#include "formats/unicode.h"
#include "vm/value/tensor_reader.h"

static const char MAGIC[] = "\x93NUMPY";

enum {
    PREFIX_SIZE = 10, // in version 1: the magic string, the version and the header's length
    HEADER_ALIGNMENT = 64,
    LONGEST_HEADER = 1 << 20,
    ALL_KEYS = 7,
    CHUNK_SIZE = 8 << 10,
};

// NumPy's codes without the byte order. The ml_dtypes package saves bfloat16 as two raw bytes.
static const char *const CODES[DTYPE_COUNT] = {
    [DTYPE_BOOL] = "b1",    [DTYPE_INT8] = "i1",    [DTYPE_INT16] = "i2",    [DTYPE_INT32] = "i4",
    [DTYPE_INT64] = "i8",   [DTYPE_UINT8] = "u1",   [DTYPE_UINT16] = "u2",   [DTYPE_UINT32] = "u4",
    [DTYPE_UINT64] = "u8",  [DTYPE_FLOAT16] = "f2", [DTYPE_BFLOAT16] = "V2", [DTYPE_FLOAT32] = "f4",
    [DTYPE_FLOAT64] = "f8", [DTYPE_UTF8] = "U",
};

// The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
typedef struct Header {
    Reader *reader;
    char *next; // the text that is not parsed yet
    unsigned keys_seen;
    DType dtype;
    int64_t characters; // in each string
    bool is_big_endian;
    bool is_fortran;
    bool is_unsupported;
    Shape shape;
} Header;

static bool accept(Header *header, const char *token) {
    header->next += strspn(header->next, " \t\r\n");
    bool is_there = strncmp(header->next, token, strlen(token)) == 0;
    header->next += is_there ? strlen(token) : 0;
    return is_there;
}

static bool fail_to_parse(Header *header, const char *expected) {
    return reader_fail(header->reader,
                       "has a damaged .npy header: expected %s, but found \"%.20s\"", expected,
                       header->next);
}

static bool expect(Header *header, const char *token) {
    return accept(header, token) || fail_to_parse(header, token);
}

static bool parse_string(Header *header, const char **out_string) {
    char *end =
        accept(header, "'") || accept(header, "\"") ? strchr(header->next, header->next[-1]) : NULL;
    if (!end) {
        return fail_to_parse(header, "a string");
    }
    *end = '\0';
    *out_string = header->next;
    header->next = end + 1;
    return true;
}

static const char *describe_unsupported(char kind) {
    switch (kind) {
    case 'O':
        return "an object array, which is a Python pickle and is never loaded";
    case 'S':
        return "strings of bytes, which .astype(str) makes unicode";
    case 'c':
        return "complex numbers";
    case 'M':
    case 'm':
        return "dates or times";
    default:
        return "an unsupported dtype";
    }
}

static bool parse_dtype(Header *header) {
    static const char EXPECTED[] =
        "expected bools, integers or floats of up to 64 bits, or unicode strings";
    const char *description;
    if (accept(header, "[")) {
        header->is_unsupported = true;
        return reader_fail(header->reader, "holds a structured array; %s", EXPECTED);
    }
    if (!parse_string(header, &description)) {
        return false;
    }
    header->is_big_endian = description[0] == '>';
    const char *code = description + strspn(description, "<>|=");
    if (code[0] == 'U' && code[1] && !code[1 + strspn(code + 1, "0123456789")]) {
        header->dtype = DTYPE_UTF8;
        header->characters = strtoll(code + 1, NULL, 10);
        return header->characters > 0 || reader_fail(header->reader, "holds strings of no length");
    }
    for (header->dtype = 0; header->dtype < DTYPE_UTF8; header->dtype++) {
        if (strcmp(CODES[header->dtype], code) == 0) {
            return true;
        }
    }
    header->is_unsupported = true;
    return reader_fail(header->reader, "holds %s ('%.20s'); %s", describe_unsupported(code[0]),
                       description, EXPECTED);
}

static bool parse_order(Header *header) {
    header->is_fortran = accept(header, "True");
    return header->is_fortran || accept(header, "False") || fail_to_parse(header, "True or False");
}

static bool parse_dim(Header *header) {
    const char *digits = header->next;
    int64_t dim = 0;
    for (; *header->next >= '0' && *header->next <= '9'; header->next++) {
        dim = dim_add(dim_multiply(dim, 10), *header->next - '0');
    }
    if (header->next == digits) {
        return fail_to_parse(header, "a dimension of zero or more");
    }
    accept(header, "L"); // as Python 2 writes it
    shape_push(&header->shape, dim);
    return true;
}

// Parses items up to `close`, with commas between them and perhaps after the last.
static bool parse_items(Header *header, bool (*parse_item)(Header *header), const char *close) {
    while (!accept(header, close)) {
        if (!parse_item(header)) {
            return false;
        }
        if (!accept(header, ",")) {
            return expect(header, close);
        }
    }
    return true;
}

static bool parse_shape(Header *header) {
    header->shape.rank = 0;
    return expect(header, "(") && parse_items(header, parse_dim, ")");
}

static bool parse_entry(Header *header) {
    static const struct {
        const char *key;
        bool (*parse)(Header *header);
    } ENTRIES[] = {{"descr", parse_dtype}, {"fortran_order", parse_order}, {"shape", parse_shape}};
    const char *key;
    if (!parse_string(header, &key) || !expect(header, ":")) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(ENTRIES); i++) {
        if (strcmp(ENTRIES[i].key, key) == 0) {
            header->keys_seen |= 1U << i;
            return ENTRIES[i].parse(header);
        }
    }
    return reader_fail(header->reader, "has a damaged .npy header: the key '%.20s' is unknown",
                       key);
}

static bool read_header(Reader *reader, Header *header) {
    reader_number(reader, strlen(MAGIC));
    unsigned major = (unsigned)reader_number(reader, 1);
    unsigned minor = (unsigned)reader_number(reader, 1);
    if (major < 1 || major > 3 || minor != 0) {
        return reader_fail(reader, "has .npy version %u.%u, but only 1.0 to 3.0 are known", major,
                           minor);
    }
    uint64_t size = reader_number(reader, major == 1 ? 2 : 4);
    if (size > LONGEST_HEADER) {
        return reader_fail(
            reader, "is damaged: its .npy header declares %" PRIu64 " bytes, and the limit is %d",
            size, LONGEST_HEADER);
    }
    Arena arena = {.context = reader->context};
    *header = (Header){reader, reader_string(reader, &arena, size, "the .npy header")};
    bool is_parsed = header->next && expect(header, "{") && parse_items(header, parse_entry, "}");
    arena_release(&arena);
    return is_parsed &&
           (header->keys_seen == ALL_KEYS ||
            reader_fail(reader,
                        "has a damaged .npy header: it lacks descr, fortran_order or shape"));
}

// Puts each element in its row-major place as it arrives, so that the tensor is never held twice.
static bool read_column_major(Reader *reader, const Tensor *tensor) {
    size_t size = dtype_size(tensor->dtype);
    int64_t strides[MAX_RANK];
    dims_strides(tensor->dims, tensor->rank, strides);
    int64_t position[MAX_RANK] = {0};
    int64_t offset = 0;
    char chunk[CHUNK_SIZE];
    for (int64_t left = tensor->count; left > 0;) {
        size_t count = (size_t)min_int(left, CHUNK_SIZE / size);
        if (!reader_elements(reader, chunk, tensor->dtype, count)) {
            return false;
        }
        for (size_t i = 0; i < count; i++) {
            memcpy((char *)tensor->data + offset * size, chunk + i * size, size);
            int axis = 0;
            for (; axis < tensor->rank - 1 && ++position[axis] == tensor->dims[axis]; axis++) {
                offset -= (position[axis] - 1) * strides[axis];
                position[axis] = 0;
            }
            offset += strides[axis];
        }
        left -= (int64_t)count;
    }
    return true;
}

static void swap_bytes(const Tensor *tensor) {
    size_t size = dtype_size(tensor->dtype);
    for (int64_t i = 0; i < tensor->count; i++) {
        if (size == 2) {
            ((uint16_t *)tensor->data)[i] = __builtin_bswap16(((uint16_t *)tensor->data)[i]);
        } else if (size == 4) {
            ((uint32_t *)tensor->data)[i] = __builtin_bswap32(((uint32_t *)tensor->data)[i]);
        } else if (size == 8) {
            ((uint64_t *)tensor->data)[i] = __builtin_bswap64(((uint64_t *)tensor->data)[i]);
        }
    }
}

bool npy_recognise(Bytes start) { return bytes_start_with(start, MAGIC); }

static TensorObject *read_array(Reader *reader, Header header) {
    TensorObject *object = reader_make_tensor(reader, header.dtype, &header.shape, "its array");
    if (!object) {
        return NULL;
    }
    const Tensor *tensor = &object->tensor;
    bool is_read =
        header.is_fortran && tensor->rank > 1
            ? read_column_major(reader, tensor)
            : reader_elements(reader, tensor->data, tensor->dtype, (size_t)tensor->count);
    if (!is_read || !reader_expect_end(reader)) {
        tensor_release(object);
        return NULL;
    }
    if (header.is_big_endian) {
        swap_bytes(tensor);
    }
    return object;
}

// Column-major strings are those of the transpose, in row-major order.
static TensorObject *read_strings(Reader *reader, const Header *header) {
    if (!reader_check_rank(reader, (uint64_t)header->shape.rank + 1)) {
        return NULL;
    }
    Header of_codes = {.dtype = DTYPE_UINT32, .is_big_endian = header->is_big_endian};
    for (int axis = 0, rank = header->shape.rank; axis < rank; axis++) {
        shape_push(&of_codes.shape,
                   header->shape.dims[header->is_fortran ? rank - 1 - axis : axis]);
    }
    shape_push(&of_codes.shape, header->characters);
    TensorObject *codes = read_array(reader, of_codes);
    TensorObject *strings =
        codes ? strings_from_codes(reader, &codes->tensor, header->is_fortran) : NULL;
    tensor_release(codes);
    return strings;
}

TensorObject *npy_read_tensor(Reader *reader, bool *out_is_unsupported) {
    Header header = {0};
    if (!read_header(reader, &header)) {
        *out_is_unsupported = header.is_unsupported;
        return NULL;
    }
    return header.dtype == DTYPE_UTF8 ? read_strings(reader, &header) : read_array(reader, header);
}

bool npy_read(Reader *reader, TensorList *list) {
    return tensor_list_adopt(list, reader, "arr_0", npy_read_tensor(reader, &(bool){false}));
}

static bool encode_header(Arena *arena, const char *code, const Tensor *tensor, Bytes *out_header) {
    Text text = {.context = arena->context};
    text_append(&text, "\x93NUMPY\1\0\0\0", PREFIX_SIZE);
    text_format(&text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                dtype_size(tensor->dtype) == 1 ? '|' : '<', code);
    for (int i = 0; i < tensor->rank; i++) {
        text_format(&text, "%s%" PRId64, i ? ", " : "", tensor->dims[i]);
    }
    text_format(&text, "%s), }", tensor->rank == 1 ? "," : "");
    text_format(&text, "%*s\n", (int)(-(text.size + 1) % HEADER_ALIGNMENT), "");
    unsigned char *header = text.failed ? NULL : arena_copy(arena, text.data, text.size, 1);
    if (header) {
        uint16_t length = (uint16_t)(text.size - PREFIX_SIZE);
        memcpy(header + PREFIX_SIZE - sizeof length, &length, sizeof length);
    }
    *out_header = (Bytes){header, text.size};
    text_release(&text);
    return header;
}

bool npy_encode(Arena *arena, const Tensor *tensor, NpyImage *out_image) {
    Tensor stored = *tensor;
    if (tensor->dtype == DTYPE_UTF8 && !codes_from_strings(arena, tensor, &stored)) {
        return false;
    }
    if (tensor->dtype == DTYPE_BFLOAT16) {
        stored.dtype = DTYPE_FLOAT32;
        stored.data = arena_buffer(arena, (size_t)tensor->count, sizeof(float));
        if (!stored.data) {
            return false;
        }
        dtype_convert(stored.data, stored.dtype, tensor->data, tensor->dtype,
                      (size_t)tensor->count);
    }
    out_image->elements = (Bytes){stored.data, tensor_bytes(&stored)};
    Label code = {""};
    label_append(&code, "%s", CODES[tensor->dtype == DTYPE_UTF8 ? DTYPE_UTF8 : stored.dtype]);
    if (tensor->dtype == DTYPE_UTF8) {
        label_append(&code, "%" PRId64, stored.dims[--stored.rank]);
    }
    return encode_header(arena, code.text, &stored, &out_image->header);
}

bool npy_write(Writer *writer, const NamedTensor *tensors, size_t count) {
    if (count != 1) {
        return fail(writer->context, STATUS_USAGE,
                    "a .npy file holds one tensor, but there are %zu: write .npz or .safetensors",
                    count);
    }
    Arena arena = {.context = writer->context};
    NpyImage image;
    bool is_written = npy_encode(&arena, &tensors->tensor->tensor, &image) &&
                      writer_put(writer, image.header.data, image.header.size) &&
                      writer_put(writer, image.elements.data, image.elements.size);
    arena_release(&arena);
    return is_written;
}
