// Parses numbers, and tensors written as nested lists of them.
#include <errno.h>
#include <stdlib.h>

#include "assembler/syntax/constants.h"
#include "assembler/syntax/parser.h"

enum { LONGEST_NUMBER = 400 };

static bool dtype_from_suffix(const char *suffix, DType *out_dtype) {
    for (DType dtype = DTYPE_INT8; dtype <= DTYPE_FLOAT64; dtype++) {
        if (strcmp(suffix, literal_suffix(dtype)) == 0) {
            *out_dtype = dtype;
            return true;
        }
    }
    *out_dtype = *suffix == 'f' ? DTYPE_FLOAT32 : DTYPE_INT32;
    return strcmp(suffix, "f32") == 0 || strcmp(suffix, "i32") == 0;
}

static bool is_numeric(const Parser *parser, Token token) {
    const char *text = parser_text(parser, token.span);
    char suffix[sizeof "bf16"] = "";
    if (token.kind != TOKEN_WORD || token.span.length < 3 ||
        token.span.length >= 3 + sizeof suffix ||
        (memcmp(text, "inf", 3) != 0 && memcmp(text, "nan", 3) != 0)) {
        return token.kind == TOKEN_NUMBER;
    }
    memcpy(suffix, text + 3, token.span.length - 3);
    DType dtype;
    return !*suffix || (dtype_from_suffix(suffix, &dtype) && dtype_in(dtype, FLOATS));
}

bool at_number(const Parser *parser) {
    return is_numeric(parser, parser->token.kind == '-' ? parser_peek(parser) : parser->token) ||
           parser_at_word(parser, "True") || parser_at_word(parser, "False");
}

static bool integer_fits(uint64_t magnitude, bool is_negative, DType dtype) {
    uint64_t largest = UINT64_MAX >> (64 - 8 * dtype_size(dtype));
    if (dtype_in(dtype, UNSIGNED_INTEGERS)) {
        return magnitude <= (is_negative ? 0 : largest);
    }
    return magnitude <= largest / 2 + is_negative;
}

// Returns what is wrong with the digits, or NULL.
static const char *convert(const char *digits, bool is_negative, Number *number) {
    char *suffix;
    double real = strtod(digits, &suffix);
    bool is_whole = strspn(digits, "0123456789") == (size_t)(suffix - digits);
    if (strpbrk(digits, "xX") || !dtype_from_suffix(suffix, &number->dtype)) {
        return "has an unknown suffix; expected one such as f, f16, f64, i64 or u8";
    }
    if (!is_whole && !*suffix) {
        number->dtype = DTYPE_FLOAT32;
    }
    if (dtype_in(number->dtype, FLOATS)) {
        number->real = is_negative ? -real : real;
        return NULL;
    }
    errno = 0;
    uint64_t magnitude = strtoull(digits, NULL, 10);
    if (!*suffix && !integer_fits(magnitude, is_negative, DTYPE_INT32)) {
        number->dtype = DTYPE_INT64;
    }
    number->integer = (int64_t)(is_negative ? -magnitude : magnitude);
    if (!is_whole) {
        return "has an integer suffix, but is not written as an integer";
    }
    return errno || !integer_fits(magnitude, is_negative, number->dtype)
               ? "is out of range for its dtype"
               : NULL;
}

bool parse_number(Parser *parser, Number *out_number) {
    *out_number = (Number){DTYPE_BOOL, {parser_at_word(parser, "True")}};
    if (parser_accept_word(parser, "True") || parser_accept_word(parser, "False")) {
        return true;
    }
    bool is_negative = parser_accept(parser, '-');
    Span span = parser->token.span;
    char digits[LONGEST_NUMBER + 1] = "";
    if (span.length > LONGEST_NUMBER) {
        return parser_fail(parser, span, "a number is longer than the limit of %d characters",
                           LONGEST_NUMBER);
    }
    memcpy(digits, parser_text(parser, span), span.length);
    parser_advance(parser);
    const char *fault = convert(digits, is_negative, out_number);
    return !fault ||
           parser_fail(parser, span, "the number %s%s %s", is_negative ? "-" : "", digits, fault);
}

// The first number settles the dtype and rank, and the first list at each level its dimension.
typedef struct Literal {
    DType dtype;
    int rank;
    int64_t dims[MAX_RANK];
    Text data;
} Literal;

static bool parse_element(Parser *parser, Literal *literal, int level) {
    Span span = parser->token.span;
    Number number;
    if (parser->token.kind == TOKEN_LOCAL) {
        return parser_expected(parser, "a number, since `[` starts a constant and `(` a tuple");
    }
    if (!at_number(parser) || (literal->data.size && level != literal->rank)) {
        return parser_expected(parser, level < literal->rank ? "`[`" : "a number");
    }
    if (!parse_number(parser, &number)) {
        return false;
    }
    if (literal->data.size && number.dtype != literal->dtype) {
        return parser_fail(parser, span, "expected elements of one dtype, but found %s and %s",
                           dtype_name(literal->dtype), dtype_name(number.dtype));
    }
    literal->dtype = number.dtype;
    literal->rank = level;
    int64_t element;
    dtype_convert(&element, number.dtype, &number.integer,
                  dtype_in(number.dtype, FLOATS) ? DTYPE_FLOAT64 : DTYPE_INT64, 1);
    text_append(&literal->data, &element, dtype_size(number.dtype));
    return !literal->data.failed;
}

static bool parse_level(Parser *parser, Literal *literal, int level) {
    Span span = parser->token.span;
    if (level == (literal->data.size ? literal->rank : MAX_RANK) || !parser_accept(parser, '[')) {
        return parse_element(parser, literal, level);
    }
    List list = {']'};
    while (list_next(parser, &list) && parse_level(parser, literal, level + 1)) {
    }
    if (!list.is_closed) {
        return false;
    }
    size_t expected = (size_t)literal->dims[level];
    literal->dims[level] = (int64_t)list.count;
    if (!list.count) {
        return parser_fail(parser, span,
                           "expected a number in this list; `zeros` makes an empty tensor");
    }
    return !expected || expected == list.count ||
           parser_fail(parser, parser_since(parser, span),
                       "expected %zu elements, as in the earlier rows, but found %zu", expected,
                       list.count);
}

IrValue *parse_literal(Parser *parser) {
    Span span = parser->token.span;
    Literal literal = {.data = {.context = parser->context}};
    IrValue *value = NULL;
    if (parse_level(parser, &literal, 0)) {
        Tensor view = tensor_view(literal.dtype, literal.rank, literal.dims, literal.data.data);
        value = ir_constant(parser->program, &view);
    }
    text_release(&literal.data);
    return value ? value : parser_failed(parser, span);
}
