#include "formats/safetensors.h"

#include <cJSON.h>
#include <inttypes.h>
#include <stdlib.h>

// Inlining lets the hash's state live on the stack.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "vm/value/tensor_reader.h"

enum {
    LENGTH_SIZE = 8,
    HEADER_ALIGNMENT = 8,
    PIECE_SIZE = 4096,
    LONGEST_HEADER = 100000000, // as in the format's own library
};

static const char *const DTYPE_CODES[DTYPE_COUNT] = {
    [DTYPE_BOOL] = "BOOL",   [DTYPE_INT8] = "I8",       [DTYPE_INT16] = "I16",
    [DTYPE_INT32] = "I32",   [DTYPE_INT64] = "I64",     [DTYPE_UINT8] = "U8",
    [DTYPE_UINT16] = "U16",  [DTYPE_UINT32] = "U32",    [DTYPE_UINT64] = "U64",
    [DTYPE_FLOAT16] = "F16", [DTYPE_BFLOAT16] = "BF16", [DTYPE_FLOAT32] = "F32",
    [DTYPE_FLOAT64] = "F64",
};

typedef struct Entry {
    const char *name;
    size_t index; // in the header
    const char *code;
    DType dtype; // DTYPE_COUNT if it is not supported
    Shape shape;
    int64_t begin;
    int64_t end;
} Entry;

// Reads a list of sizes. JSON's numbers are exact only up to 2^53.
static bool parse_sizes(const cJSON *array, Shape *out_sizes) {
    *out_sizes = (Shape){0};
    for (const cJSON *item = array ? array->child : NULL; item; item = item->next) {
        double size = cJSON_IsNumber(item) ? item->valuedouble : -1;
        if (!(size >= 0 && size <= 0x1p53) || size != (double)(int64_t)size) {
            return false;
        }
        shape_push(out_sizes, (int64_t)size);
    }
    return cJSON_IsArray(array);
}

static bool parse_entry(Reader *reader, const cJSON *json, Entry *entry) {
    entry->name = json->string;
    const char *code = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(json, "dtype"));
    Shape offsets;
    if (!code || !parse_sizes(cJSON_GetObjectItemCaseSensitive(json, "shape"), &entry->shape) ||
        !parse_sizes(cJSON_GetObjectItemCaseSensitive(json, "data_offsets"), &offsets) ||
        offsets.rank != 2) {
        return reader_fail(reader, "is damaged: %s lacks a valid dtype, shape or data_offsets",
                           entry->name);
    }
    entry->begin = offsets.dims[0];
    entry->end = offsets.dims[1];
    entry->code = code;
    entry->dtype = DTYPE_COUNT;
    for (DType dtype = 0; dtype < DTYPE_UTF8; dtype++) {
        entry->dtype = strcmp(DTYPE_CODES[dtype], code) == 0 ? dtype : entry->dtype;
    }
    return true;
}

static int compare_places(const void *left, const void *right) {
    const Entry *a = left;
    const Entry *b = right;
    if (a->begin != b->begin) {
        return a->begin < b->begin ? -1 : 1;
    }
    if (a->end != b->end) {
        return a->end < b->end ? -1 : 1;
    }
    return a->index < b->index ? -1 : 1;
}

// The format demands that the tensors cover the data exactly, with no gap or overlap.
static bool check_layout(Reader *reader, const Entry *entries, size_t count) {
    int64_t end = 0;
    for (const Entry *entry = entries; entry < entries + count; entry++) {
        const Shape *shape = &entry->shape;
        if (!reader_check_rank(reader, (uint64_t)shape->rank)) {
            return false;
        }
        int64_t size = entry->dtype == DTYPE_COUNT
                           ? max_int(entry->end - entry->begin, 0)
                           : dim_multiply(dims_product(shape->dims, shape->rank),
                                          (int64_t)dtype_size(entry->dtype));
        if (entry->begin != end || entry->end - entry->begin != size) {
            return reader_fail(reader,
                               "is damaged: expected %s (%s %s) to take %" PRId64
                               " bytes from offset %" PRId64 ", but its data_offsets are [%" PRId64
                               ", %" PRId64 "]",
                               entry->name, entry->code, dims_label(shape->dims, shape->rank).text,
                               size, end, entry->begin, entry->end);
        }
        end = entry->end;
    }
    return reader_expect(reader, (uint64_t)end, 1, "the tensors");
}

static bool read_member(Reader *reader, const Entry *entry, TensorList *list) {
    if (entry->dtype != DTYPE_COUNT) {
        return tensor_list_adopt(list, reader, entry->name,
                                 reader_tensor(reader, entry->dtype, &entry->shape, entry->name));
    }
    reader->position += (uint64_t)(entry->end - entry->begin);
    reader_report(reader, "gives %s the dtype %s, which is not supported", entry->name,
                  entry->code);
    return tensor_list_pass_over(list, reader, entry->name);
}

static bool read_tensors(Reader *reader, const cJSON *header, Arena *arena, TensorList *list) {
    ARRAY(Entry) entries = {0};
    for (const cJSON *json = header->child; json; json = json->next) {
        Entry entry = {.index = entries.count};
        if (strcmp(json->string, "__metadata__") != 0 &&
            !(parse_entry(reader, json, &entry) && ARRAY_PUSH(arena, &entries, entry))) {
            return false;
        }
    }
    if (!entries.count) {
        return true;
    }
    qsort(entries.items, entries.count, sizeof(Entry), compare_places);
    bool going = check_layout(reader, entries.items, entries.count);
    for (size_t i = 0; going && i < entries.count; i++) {
        going = read_member(reader, &entries.items[i], list);
    }
    return going;
}

bool safetensors_recognise(Bytes start) {
    return start.size > LENGTH_SIZE && start.data[LENGTH_SIZE] == '{';
}

bool safetensors_read(Reader *reader, TensorList *list) {
    uint64_t size = reader_number(reader, LENGTH_SIZE);
    if (size > LONGEST_HEADER) {
        return reader_fail(reader,
                           "is damaged: its safetensors header declares %" PRIu64
                           " bytes, and the limit is %d",
                           size, LONGEST_HEADER);
    }
    Arena arena = {.context = reader->context};
    const char *text = reader_string(reader, &arena, size, "the safetensors header");
    cJSON *header = text ? cJSON_ParseWithOpts(text, NULL, true) : NULL;
    bool is_read =
        header && cJSON_IsObject(header)
            ? read_tensors(reader, header, &arena, list) && reader_expect_end(reader)
            : reader_fail(reader, "is damaged: its safetensors header is not valid JSON");
    cJSON_Delete(header);
    arena_release(&arena);
    return is_read;
}

// What the header of a signed file starts with. The checksum, of all that follows it in the file,
// tells our file from an edited copy that kept the metadata.
#define SIGNATURE_START "{\"__metadata__\":{\"tvmlite_import\":\""

enum { CHECKSUM_DIGITS = 16, SIGNATURE_SIZE = sizeof SIGNATURE_START - 1 + CHECKSUM_DIGITS };

static void print_header(Text *text, const NamedTensor *tensors, size_t count, bool is_signed) {
    size_t offset = 0;
    if (is_signed) {
        text_format(text, SIGNATURE_START "%*s\"}", CHECKSUM_DIGITS, "");
    } else {
        text_format(text, "{");
    }
    for (size_t i = 0; i < count; i++) {
        const Tensor *tensor = &tensors[i].tensor->tensor;
        text_format(text, "%s", i || is_signed ? "," : "");
        text_quote(text, tensors[i].name);
        text_format(text, ":{\"dtype\":\"%s\",\"shape\":[", DTYPE_CODES[tensor->dtype]);
        for (int axis = 0; axis < tensor->rank; axis++) {
            text_format(text, "%s%" PRId64, axis ? "," : "", tensor->dims[axis]);
        }
        text_format(text, "],\"data_offsets\":[%zu,%zu]}", offset, offset + tensor_bytes(tensor));
        offset += tensor_bytes(tensor);
    }
    text_format(text, "}%*s", (int)(-(text->size + 1) % HEADER_ALIGNMENT), "");
}

static Label signature_of(const XXH3_state_t *hash) {
    Label signature = {""};
    label_append(&signature, SIGNATURE_START "%016" PRIx64, (uint64_t)XXH3_64bits_digest(hash));
    return signature;
}

static void sign(Text *header, const NamedTensor *tensors, size_t count) {
    XXH3_state_t hash;
    XXH3_64bits_reset(&hash);
    XXH3_64bits_update(&hash, header->data + SIGNATURE_SIZE, header->size - SIGNATURE_SIZE);
    for (size_t i = 0; i < count; i++) {
        const Tensor *tensor = &tensors[i].tensor->tensor;
        XXH3_64bits_update(&hash, tensor->data, tensor_bytes(tensor));
    }
    memcpy(header->data, signature_of(&hash).text, SIGNATURE_SIZE);
}

static bool write_file(Writer *writer, const NamedTensor *tensors, size_t count, bool is_signed) {
    for (size_t i = 0; i < count; i++) {
        if (tensors[i].tensor->tensor.dtype == DTYPE_UTF8) {
            return fail(writer->context, STATUS_USAGE,
                        "a .safetensors file cannot hold the strings of %s: write .npz",
                        tensors[i].name);
        }
    }
    Text header = {.context = writer->context};
    print_header(&header, tensors, count, is_signed);
    if (is_signed && !header.failed) {
        sign(&header, tensors, count);
    }
    bool going = !header.failed && writer_number(writer, header.size, LENGTH_SIZE) &&
                 writer_put(writer, header.data, header.size);
    text_release(&header);
    for (size_t i = 0; going && i < count; i++) {
        const Tensor *tensor = &tensors[i].tensor->tensor;
        going = writer_put(writer, tensor->data, tensor_bytes(tensor));
    }
    return going;
}

bool safetensors_write(Writer *writer, const NamedTensor *tensors, size_t count) {
    return write_file(writer, tensors, count, false);
}

bool safetensors_write_signed(Writer *writer, const NamedTensor *tensors, size_t count) {
    return write_file(writer, tensors, count, true);
}

// Reads on as far as the bytes are these.
static bool continues_with(Reader *reader, const void *bytes, size_t size) {
    char piece[PIECE_SIZE];
    bool is_same = size <= reader_left(reader);
    for (size_t done = 0; is_same && done < size; done += sizeof piece) {
        size_t length = (size_t)min_int((int64_t)(size - done), sizeof piece);
        is_same = reader_read(reader, piece, length) &&
                  memcmp(piece, (const char *)bytes + done, length) == 0;
    }
    return is_same;
}

bool safetensors_is_signed(Reader *reader) {
    if (reader->size < LENGTH_SIZE + SIGNATURE_SIZE) {
        return false;
    }
    reader->position = LENGTH_SIZE;
    if (!continues_with(reader, SIGNATURE_START, strlen(SIGNATURE_START))) {
        return false;
    }
    XXH3_state_t hash;
    XXH3_64bits_reset(&hash);
    char piece[PIECE_SIZE];
    for (reader->position += CHECKSUM_DIGITS; reader_left(reader);) {
        size_t length = (size_t)min_int((int64_t)reader_left(reader), sizeof piece);
        if (!reader_read(reader, piece, length)) {
            return false;
        }
        XXH3_64bits_update(&hash, piece, length);
    }
    reader->position = LENGTH_SIZE;
    return continues_with(reader, signature_of(&hash).text, SIGNATURE_SIZE);
}

bool safetensors_holds(Reader *reader, const NamedTensor *tensors, size_t count) {
    Text header = {.context = reader->context};
    print_header(&header, tensors, count, false);
    reader->failed |= header.failed;
    reader->position = 0;
    bool is_same = !reader->failed &&
                   continues_with(reader, &(uint64_t){header.size}, LENGTH_SIZE) &&
                   continues_with(reader, header.data, header.size);
    text_release(&header);
    for (size_t i = 0; is_same && i < count; i++) {
        const Tensor *tensor = &tensors[i].tensor->tensor;
        is_same = continues_with(reader, tensor->data, tensor_bytes(tensor));
    }
    return is_same && !reader_left(reader);
}
