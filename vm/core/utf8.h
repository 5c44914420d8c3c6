// Characters to and from UTF-8.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LONGEST_CHARACTER = 4, REPLACEMENT_CHARACTER = 0xfffd };

static inline bool is_character(uint32_t code) {
    return code <= 0x10ffff && (code < 0xd800 || code >= 0xe000);
}

static inline bool is_control_character(uint32_t code) {
    return code < ' ' || (code >= 0x7f && code < 0xa0);
}

static inline bool continues_character(char byte) { return ((unsigned char)byte & 0xc0) == 0x80; }

// The length of the character that starts here, or 0 if it is malformed. It reads at most `size`
// bytes, which is at least one, and stops at a null.
static inline int utf8_decode(const char *text, size_t size, uint32_t *out_code) {
    static const uint32_t LOWEST[] = {0, 0, 0x80, 0x800, 0x10000};
    uint32_t first = (unsigned char)*text;
    int length = first < 0x80 ? 1 : __builtin_clz(~(first << 24));
    *out_code = REPLACEMENT_CHARACTER;
    if (length > LONGEST_CHARACTER || (size_t)length > size || continues_character(*text)) {
        return 0;
    }
    uint32_t code = length == 1 ? first : first & 0x7fU >> length;
    for (int i = 1; i < length; i++) {
        if (!continues_character(text[i])) {
            return 0;
        }
        code = code << 6 | (text[i] & 0x3f);
    }
    bool is_sound = code >= LOWEST[length] && is_character(code);
    *out_code = is_sound ? code : REPLACEMENT_CHARACTER;
    return is_sound ? length : 0;
}

static inline int utf8_length(uint32_t code) {
    return 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
}

// Gives the end of what it has written.
static inline char *utf8_encode(uint32_t code, char *to) {
    int length = utf8_length(code);
    for (int i = length - 1; i > 0; i--, code >>= 6) {
        to[i] = (char)(0x80 | (code & 0x3f));
    }
    to[0] = (char)(length == 1 ? code : code | 0xff00U >> length);
    return to + length;
}
