#include "assembler/syntax/lexer.h"

#include <string.h>

#include "vm/core/arena.h"

enum { FIRST_NON_ASCII = 0x80 };

// 0 past the end.
static int char_at(const Source *source, size_t at) {
    return at < source->size ? (unsigned char)source->text[at] : 0;
}

static bool has_at(const Source *source, size_t at, const char *text) {
    size_t length = strlen(text);
    return length <= source->size - at && memcmp(source->text + at, text, length) == 0;
}

// Comments nest. Returns 0 if this one is never closed.
static size_t comment_end(const Source *source, size_t at) {
    for (size_t depth = 0; at < source->size; at++) {
        int c = char_at(source, at);
        if (c == '/' && char_at(source, at + 1) == '*') {
            depth++;
            at++;
        } else if (c == '*' && char_at(source, at + 1) == '/') {
            if (--depth == 0) {
                return at + 2;
            }
            at++;
        }
    }
    return 0;
}

static size_t skip_blanks(const Source *source, size_t at) {
    for (;;) {
        int c = char_at(source, at);
        if (c == ' ' || (c >= '\t' && c <= '\r')) {
            at++;
        } else if (c == '/' && char_at(source, at + 1) == '/') {
            while (at < source->size && source->text[at] != '\n' && source->text[at] != '\r') {
                at++;
            }
        } else {
            size_t end = c == '/' && char_at(source, at + 1) == '*' ? comment_end(source, at) : 0;
            if (!end) {
                return at;
            }
            at = end;
        }
    }
}

static size_t digits_end(const Source *source, size_t at) {
    while (is_digit(char_at(source, at))) {
        at++;
    }
    return at;
}

static size_t plain_name_end(const Source *source, size_t at) {
    while (is_name_character(char_at(source, at))) {
        at++;
    }
    return at;
}

static size_t word_end(const Source *source, size_t at) {
    at = plain_name_end(source, at);
    while (char_at(source, at) == '.' && is_name_character(char_at(source, at + 1)) &&
           !is_digit(char_at(source, at + 1))) {
        at = plain_name_end(source, at + 1);
    }
    return at;
}

// A colon that starts an annotation is followed by a blank or a type.
static bool continues_name(const Source *source, size_t at) {
    int c = char_at(source, at);
    int next = char_at(source, at + 1);
    if (c == ':') {
        return is_digit(next) || next == ':' || char_at(source, at - 1) == ':';
    }
    if (c == '/') {
        return next != '*' && next != '/';
    }
    return is_name_character(c) || c == '.' || c == '-' || c == '$' || c >= FIRST_NON_ASCII;
}

static size_t name_end(const Source *source, size_t at) {
    if (is_digit(char_at(source, at))) {
        return plain_name_end(source, at);
    }
    while (continues_name(source, at)) {
        at++;
    }
    return at;
}

static size_t number_end(const Source *source, size_t at) {
    at = digits_end(source, at);
    if (char_at(source, at) == '.') {
        at = digits_end(source, at + 1);
    }
    int mark = char_at(source, at);
    int sign = char_at(source, at + 1);
    bool has_signed_exponent = (mark == 'e' || mark == 'E') && (sign == '+' || sign == '-');
    return plain_name_end(source, has_signed_exponent ? at + 2 : at);
}

static Token token_from(int kind, size_t start, size_t end) {
    return (Token){kind, {(uint32_t)start, (uint32_t)(end - start)}};
}

// The token starts at `start`, and its opening quote is at `at`.
static Token lex_quoted(const Source *source, int kind, size_t start, size_t at) {
    for (at++; char_at(source, at) && char_at(source, at) != '\n'; at++) {
        if (char_at(source, at) == '"') {
            return token_from(kind, start, at + 1);
        }
        at += char_at(source, at) == '\\';
    }
    return token_from(TOKEN_OPEN_STRING, start, start + 1);
}

static Token lex_name(const Source *source, size_t at) {
    int sigil = char_at(source, at);
    int kind = sigil == '%' ? TOKEN_LOCAL : TOKEN_GLOBAL;
    if (char_at(source, at + 1) == '"') {
        return lex_quoted(source, kind, at, at + 1);
    }
    size_t end = name_end(source, at + 1);
    return token_from(end > at + 1 ? kind : sigil, at, end);
}

static Token lex_punctuation(const Source *source, size_t at) {
    static const struct {
        const char *text;
        int kind;
    } LONG_TOKENS[] = {
        {"->", TOKEN_ARROW},
        {"=>", TOKEN_THEN},
        {"==", TOKEN_EQUAL},
        {"!=", TOKEN_NOT_EQUAL},
        {"<=", TOKEN_LESS_EQUAL},
        {">=", TOKEN_GREATER_EQUAL},
        {"&&", TOKEN_AND},
        {"||", TOKEN_OR},
        {";;", TOKEN_SEQUENCE},
        {"**", TOKEN_BORROWED},
        {"+=", TOKEN_BORROWED},
        {"/*", TOKEN_OPEN_COMMENT},
        {"#[metadata]", TOKEN_METADATA},
    };
    int c = char_at(source, at);
    for (size_t i = 0; i < COUNT_OF(LONG_TOKENS); i++) {
        const char *text = LONG_TOKENS[i].text;
        if (c == *text && has_at(source, at, text)) {
            return token_from(LONG_TOKENS[i].kind, at, at + strlen(text));
        }
    }
    size_t end = at;
    while (char_at(source, end) >= FIRST_NON_ASCII) {
        end++;
    }
    return end > at ? token_from(TOKEN_FOREIGN, at, end) : token_from(c, at, at + 1);
}

Token lex(const Source *source, uint32_t offset) {
    size_t at = skip_blanks(source, offset);
    int c = char_at(source, at);
    if (at >= source->size) {
        // Errors then point at the last line that has something on it.
        return token_from(TOKEN_END, offset, offset);
    }
    if (c == '%' || c == '@') {
        return lex_name(source, at);
    }
    if (is_digit(c)) {
        return token_from(TOKEN_NUMBER, at, number_end(source, at));
    }
    if (is_name_character(c)) {
        return token_from(TOKEN_WORD, at, word_end(source, at));
    }
    if (c == '.' && is_digit(char_at(source, at + 1))) {
        return token_from(TOKEN_FIELD, at, digits_end(source, at + 1));
    }
    return c == '"' ? lex_quoted(source, TOKEN_STRING, at, at) : lex_punctuation(source, at);
}
