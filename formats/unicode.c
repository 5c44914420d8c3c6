#include "formats/unicode.h"

#include "vm/core/utf8.h"
#include "vm/value/string_tensor.h"

enum { POLL_INTERVAL = 1 << 16 };

// The bytes that the longest string takes, or 0 after a failure.
static int64_t measure_codes(Reader *reader, const Tensor *codes) {
    const uint32_t *code = codes->data;
    int64_t longest = 1;
    for (int64_t done = 0; done < codes->count;) {
        int64_t size = 0;
        for (int64_t i = 0, padded = 0; i < strings_width(codes); i++, done++) {
            if (!is_character(code[done])) {
                return reader_fail(reader, "has a string with U+%04X, which is no character",
                                   code[done]);
            }
            if (done % POLL_INTERVAL == 0 && !context_poll(reader->context)) {
                return 0;
            }
            padded += utf8_length(code[done]);
            size = code[done] ? padded : size;
        }
        longest = max_int(longest, size);
    }
    return longest;
}

// Where an element of the tensor lies in its transpose.
static int64_t reversed_index(const Tensor *tensor, int64_t index) {
    int64_t reversed = 0;
    for (int axis = tensor->rank; axis-- > 0; index /= tensor->dims[axis]) {
        reversed = reversed * tensor->dims[axis] + index % tensor->dims[axis];
    }
    return reversed;
}

TensorObject *strings_from_codes(Reader *reader, const Tensor *codes, bool is_reversed) {
    Tensor outline = strings_outline(codes);
    Shape shape = {0};
    for (int axis = 0; axis < outline.rank; axis++) {
        shape_push(&shape, outline.dims[is_reversed ? outline.rank - 1 - axis : axis]);
    }
    int64_t width = measure_codes(reader, codes);
    shape_push(&shape, width);
    TensorObject *strings =
        width ? tensor_create(reader->context, DTYPE_UTF8, shape.rank, shape.dims) : NULL;
    for (int64_t i = 0; strings && i < outline.count; i++) {
        char *to =
            (char *)strings->tensor.data + (is_reversed ? reversed_index(&outline, i) : i) * width;
        char *end = to + width;
        const uint32_t *code = (const uint32_t *)codes->data + i * strings_width(codes);
        for (int64_t k = 0; k < strings_width(codes) && to < end; k++) {
            to = utf8_encode(code[k], to);
        }
        memset(to, 0, (size_t)(end - to));
    }
    return strings;
}

// Counts the characters, and writes them unless `to` is NULL.
static int64_t decode_string(String string, uint32_t *to) {
    int64_t count = 0;
    for (size_t at = 0; at < string.size; count++) {
        uint32_t code;
        at += (size_t)max_int(utf8_decode(string.bytes + at, string.size - at, &code), 1);
        if (to) {
            to[count] = code;
        }
    }
    return count;
}

bool codes_from_strings(Arena *arena, const Tensor *strings, Tensor *out_codes) {
    int64_t count = strings_outline(strings).count;
    int64_t longest = 1;
    for (int64_t i = 0; i < count; i++) {
        longest = max_int(longest, decode_string(string_at(strings, i), NULL));
        if (i % POLL_INTERVAL == 0 && !context_poll(arena->context)) {
            return false;
        }
    }
    int64_t *dims = arena_copy(arena, strings->dims, (size_t)strings->rank, sizeof *dims);
    uint32_t *codes = dims ? arena_new(arena, (size_t)(count * longest), sizeof *codes) : NULL;
    if (!codes) {
        return false;
    }
    for (int64_t i = 0; i < count; i++) {
        decode_string(string_at(strings, i), codes + i * longest);
    }
    dims[strings->rank - 1] = longest;
    *out_codes = tensor_view(DTYPE_UINT32, strings->rank, dims, codes);
    return true;
}
