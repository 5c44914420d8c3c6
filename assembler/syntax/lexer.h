// Splits Relay text into tokens, one at a time and from any position.
#pragma once

#include "vm/core/status.h"

// A token of one character has that character as its kind.
enum {
    TOKEN_END = 256,
    TOKEN_WORD,   // def, nn.conv2d, Cons
    TOKEN_LOCAL,  // %x, %"any text"
    TOKEN_GLOBAL, // @main
    TOKEN_NUMBER, // with its suffix, and without a sign
    TOKEN_STRING,
    TOKEN_FIELD,    // .0
    TOKEN_METADATA, // #[metadata]
    TOKEN_ARROW,    // ->
    TOKEN_THEN,     // =>
    TOKEN_EQUAL,
    TOKEN_NOT_EQUAL,
    TOKEN_LESS_EQUAL,
    TOKEN_GREATER_EQUAL,
    TOKEN_AND,
    TOKEN_OR,
    TOKEN_SEQUENCE, // ;;
    TOKEN_BORROWED, // ** and +=, which are other languages' signs
    TOKEN_OPEN_COMMENT,
    TOKEN_OPEN_STRING,
    TOKEN_FOREIGN, // a run of characters outside ASCII
};

typedef struct Token {
    int kind;
    Span span;
} Token;

// The first token at or after `offset`. Imported models have names like `%conv/weight.1:0`, so a
// name takes in all that it could: the parser gives back what is really a projection or an
// operator.
Token lex(const Source *source, uint32_t offset);

// Whether a character is part of a name wherever it stands.
static inline bool is_name_character(int c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

static inline bool is_digit(int c) { return c >= '0' && c <= '9'; }

static inline uint32_t span_end(Span span) { return span.offset + span.length; }
