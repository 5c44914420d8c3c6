#include "cli/inputs/literal.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { MAX_DEPTH = 32 }; // past the rank limit, which has the better message

#define SPACES " \t\r\n"

typedef union Element {
    double real;
    int64_t integer;
    uint64_t natural;
    const char *string;
} Element;

typedef struct Literal {
    Session *session;
    const char *at;
    tl_dtype dtype;
    int rank; // -1 until the first element or empty list shows it
    int64_t dims[MAX_DEPTH + 1];
    bool has_dim[MAX_DEPTH];
    Element *elements;
    size_t count;
    char *characters; // where the next string goes
} Literal;

static size_t word_length(const char *text) { return strcspn(text, SPACES ",[]()"); }

// 1 or 0 for the words True and False, and otherwise -1.
static int truth_of(const char *word, size_t length) {
    bool is_true = length == strlen("true") && strncasecmp(word, "true", length) == 0;
    bool is_false = length == strlen("false") && strncasecmp(word, "false", length) == 0;
    return is_true ? 1 : is_false ? 0 : -1;
}

bool is_literal(const char *text) {
    text += strspn(text, SPACES);
    char *end;
    strtod(text, &end);
    if ((*text && strchr("[('\"", *text)) || (end != text && !*end) ||
        truth_of(text, strlen(text)) >= 0) {
        return true;
    }
    // Numbers in the wrong brackets, or in none, are better refused as a literal than as a file.
    bool looks_like_numbers = *text == '{' || (end != text && strchr(SPACES ",;", *end));
    return looks_like_numbers && access(text, F_OK) != 0;
}

// The dtype in which elements are collected, which holds all of `dtype`'s values.
static tl_dtype widest(tl_dtype dtype) {
    return dtype_is_float(dtype) ? TL_FLOAT64 : dtype == TL_UINT64 ? TL_UINT64 : TL_INT64;
}

static bool fail_to_find(const Literal *literal, const char *expected) {
    if (!*literal->at) {
        return fail(literal->session, EXIT_INPUT, "expected %s, but the literal ends", expected);
    }
    size_t length = word_length(literal->at);
    return fail(literal->session, EXIT_INPUT, "expected %s, but found '%.*s'", expected,
                length ? (int)length : 1, literal->at);
}

// Reads what follows a backslash, as printing writes it. A code above 127 takes two bytes.
static bool read_escape(Literal *literal) {
    static const char LETTERS[] = "nrt\\'\"";
    const char *at = literal->at;
    const char *letter = *at ? strchr(LETTERS, *at) : NULL;
    bool has_code = *at == 'x' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
    long code = letter     ? "\n\r\t\\'\""[letter - LETTERS]
                : has_code ? strtol((char[]){at[1], at[2], 0}, NULL, 16)
                           : 0;
    if (code >= 0x80) {
        *literal->characters++ = (char)(0xc0 | code >> 6);
    }
    *literal->characters++ = (char)(code >= 0x80 ? code & 0xbf : code);
    literal->at += !code ? 0 : letter ? 1 : strlen("x00");
    return code ||
           fail_to_find(literal, "n, r, t, a quote or a code such as x1b after a backslash");
}

// Shells take quotes away, so a plain word needs none.
static bool read_string(Literal *literal) {
    literal->elements[literal->count++].string = literal->characters;
    char quote = *literal->at;
    if (quote != '"' && quote != '\'') {
        size_t length = word_length(literal->at);
        literal->characters = (char *)memcpy(literal->characters, literal->at, length) + length + 1;
        literal->at += length;
        return length || fail_to_find(literal, "a string");
    }
    for (literal->at++; *literal->at != quote;) {
        if (!*literal->at) {
            return fail_to_find(literal, "a closing quote");
        }
        if (*literal->at++ != '\\') {
            *literal->characters++ = literal->at[-1];
        } else if (!read_escape(literal)) {
            return false;
        }
    }
    literal->at++;
    literal->characters++;
    return true;
}

static bool read_number(Literal *literal) {
    const char *word = literal->at;
    size_t length = word_length(word);
    Element *element = &literal->elements[literal->count++];
    char *end = (char *)word + length;
    errno = 0;
    if (dtype_is_float(literal->dtype)) {
        element->real = strtod(word, &end);
        errno = 0;
    } else if (literal->dtype == TL_BOOL && truth_of(word, length) >= 0) {
        element->integer = truth_of(word, length);
    } else if (literal->dtype == TL_UINT64) {
        element->natural = strtoull(word, &end, 10);
        errno = *word == '-' && element->natural ? ERANGE : errno;
    } else {
        element->integer = strtoll(word, &end, 10);
    }
    if (length == 0 || end != word + length) {
        return fail_to_find(literal, dtype_is_float(literal->dtype) ? "a number"
                                     : literal->dtype == TL_BOOL    ? "True or False"
                                                                    : "an integer");
    }
    literal->at = end;
    return errno != ERANGE || fail(literal->session, EXIT_INPUT, "%.*s does not fit %s",
                                   (int)length, word, tl_dtype_name(literal->dtype));
}

static bool take(Literal *literal, char mark) {
    literal->at += strspn(literal->at, SPACES);
    bool is_there = *literal->at == mark;
    literal->at += is_there;
    return is_there;
}

static bool set_rank(Literal *literal, int rank) {
    literal->rank = literal->rank < 0 ? rank : literal->rank;
    return literal->rank == rank ||
           fail(literal->session, EXIT_INPUT, "the literal's lists are not nested equally deep");
}

// Commas are optional, so that a printed result can be passed back in.
static bool read_item(Literal *literal, int depth) {
    if (!take(literal, '[')) {
        return (literal->dtype == TL_UTF8 ? read_string : read_number)(literal) &&
               set_rank(literal, depth);
    }
    if (depth == MAX_DEPTH) {
        return fail(literal->session, EXIT_INPUT, "the literal has more than %d dimensions", depth);
    }
    int64_t length = 0;
    for (; !take(literal, ']'); length++) {
        if (!*literal->at) {
            return fail_to_find(literal, "']'");
        }
        if (!read_item(literal, depth + 1)) {
            return false;
        }
        take(literal, ',');
    }
    if (literal->has_dim[depth] && literal->dims[depth] != length) {
        return fail(literal->session, EXIT_INPUT, "the literal has lists of %lld and of %lld items",
                    (long long)literal->dims[depth], (long long)length);
    }
    literal->has_dim[depth] = true;
    literal->dims[depth] = length;
    return length > 0 || set_rank(literal, depth + 1);
}

static bool create_numbers(const Literal *literal, tl_value **out_value) {
    Session *session = literal->session;
    tl_tensor tensor = {widest(literal->dtype), literal->rank, literal->dims, literal->elements};
    tl_value *wide = NULL;
    bool done = succeeded(session, tl_tensor_create(session->vm, &tensor, &wide)) &&
                succeeded(session, tl_tensor_convert(session->vm, wide, literal->dtype, out_value));
    tl_value_release(wide);
    return done;
}

static bool create_strings(Literal *literal, tl_value **out_value) {
    Session *session = literal->session;
    size_t width = 1;
    for (size_t i = 0; i < literal->count; i++) {
        size_t size = strlen(literal->elements[i].string);
        width = size > width ? size : width;
    }
    literal->dims[literal->rank] = (int64_t)width;
    tl_tensor tensor = {TL_UTF8, literal->rank + 1, literal->dims};
    bool done = succeeded(session, tl_tensor_create(session->vm, &tensor, out_value)) &&
                tl_tensor_view(session->vm, *out_value, &tensor) == TL_OK;
    for (size_t i = 0; done && i < literal->count; i++) {
        strncpy((char *)tensor.data + i * width, literal->elements[i].string, width);
    }
    return done;
}

bool literal_read(Session *session, const char **cursor, tl_dtype dtype, tl_value **out_value) {
    size_t room = strlen(*cursor) + 1;
    char *characters = session_allocate(session, room, 2);
    Literal literal = {
        .session = session, .at = *cursor, .dtype = dtype, .rank = -1, .characters = characters};
    literal.elements =
        characters ? session_allocate(session, room, sizeof *literal.elements) : NULL;
    bool done = literal.elements && read_item(&literal, 0) &&
                (dtype == TL_UTF8 ? create_strings(&literal, out_value)
                                  : create_numbers(&literal, out_value));
    free(literal.elements);
    free(characters);
    *cursor = literal.at;
    return done;
}
