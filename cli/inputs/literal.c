#include "cli/inputs/literal.h"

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
} Element;

typedef struct Literal {
    Session *session;
    const char *at;
    tl_dtype dtype;
    int rank; // -1 until the first element or empty list shows it
    int64_t dims[MAX_DEPTH];
    bool has_dim[MAX_DEPTH];
    Element *elements;
    size_t count;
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
    if (*text == '[' || *text == '(' || (end != text && !*end) ||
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

static bool read_element(Literal *literal) {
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
        return read_element(literal) && set_rank(literal, depth);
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

bool literal_read(Session *session, const char **cursor, tl_dtype dtype, tl_value **out_value) {
    Literal literal = {.session = session, .at = *cursor, .dtype = dtype, .rank = -1};
    literal.elements = session_allocate(session, strlen(*cursor) + 1, sizeof *literal.elements);
    tl_value *wide = NULL;
    if (literal.elements && read_item(&literal, 0)) {
        tl_tensor tensor = {widest(dtype), literal.rank, literal.dims, literal.elements};
        succeeded(session, tl_tensor_create(session->vm, &tensor, &wide));
    }
    bool done = wide && succeeded(session, tl_tensor_convert(session->vm, wide, dtype, out_value));
    tl_value_release(wide);
    free(literal.elements);
    *cursor = literal.at;
    return done;
}
