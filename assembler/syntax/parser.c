// Reading tokens, and reporting what was expected.
#include "assembler/syntax/parser.h"

#include <cJSON.h>

#include "assembler/syntax/advice.h"

enum { LONGEST_QUOTED_TOKEN = 60 };

void *parser_failed(Parser *parser, Span span) {
    status_locate(&parser->context->status, &parser->program->source, span);
    return NULL;
}

void *parser_fail(Parser *parser, Span span, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    status_set(&parser->context->status, STATUS_PROGRAM, format, arguments);
    va_end(arguments);
    return parser_failed(parser, span);
}

static Label token_label(const Parser *parser) {
    Token token = parser->token;
    Label label = {""};
    if (token.kind == TOKEN_END) {
        label_append(&label, "the end of the program");
    } else if (token.kind == TOKEN_OPEN_COMMENT || token.kind == TOKEN_OPEN_STRING) {
        label_append(&label, "a %s that is never closed",
                     token.kind == TOKEN_OPEN_STRING ? "string" : "comment");
    } else if (token.kind < ' ' || token.kind == TOKEN_FOREIGN) {
        label_append(&label, "the byte 0x%02x, which may only be in a comment, string or name",
                     (unsigned char)*parser_text(parser, token.span));
    } else {
        label_append(&label, "`%.*s`", (int)min_int(token.span.length, LONGEST_QUOTED_TOKEN),
                     parser_text(parser, token.span));
    }
    return label;
}

void *parser_expected(Parser *parser, const char *what) {
    Span span = parser->token.span;
    return parser_fail(parser, span, "expected %s, but found %s%s", what, token_label(parser).text,
                       advice_label(parser_text(parser, span), span.length).text);
}

bool parser_enter(Parser *parser) {
    return context_enter(parser->context) || parser_failed(parser, parser->token.span);
}

void parser_resume_at(Parser *parser, uint32_t offset) {
    parser->consumed = offset;
    parser->token = lex(&parser->program->source, offset);
}

void parser_advance(Parser *parser) { parser_resume_at(parser, span_end(parser->token.span)); }

Token parser_peek(const Parser *parser) {
    return lex(&parser->program->source, span_end(parser->token.span));
}

bool parser_accept(Parser *parser, int kind) {
    bool found = parser->token.kind == kind;
    if (found) {
        parser_advance(parser);
    }
    return found;
}

bool parser_expect(Parser *parser, char punctuation) {
    return parser_accept(parser, punctuation) ||
           parser_expected(parser, (char[]){'`', punctuation, '`', '\0'});
}

bool parser_at_word(const Parser *parser, const char *word) {
    Span span = parser->token.span;
    return parser->token.kind == TOKEN_WORD && *parser_text(parser, span) == *word &&
           strlen(word) == span.length && memcmp(parser_text(parser, span), word, span.length) == 0;
}

bool parser_accept_word(Parser *parser, const char *word) {
    return parser_at_word(parser, word) && parser_accept(parser, TOKEN_WORD);
}

bool list_next(Parser *parser, List *list) {
    list->ends_with_comma = list->count && parser_accept(parser, ',');
    list->is_closed = parser_accept(parser, list->closer);
    if (list->is_closed) {
        return false;
    }
    if (list->count && !list->ends_with_comma) {
        char expected[] = "`,` or ` `";
        expected[sizeof expected - 3] = list->closer;
        return parser_expected(parser, expected);
    }
    list->count++;
    return true;
}

static const char *unquote(Parser *parser, Span span) {
    const char *text = parser_text(parser, span);
    if (!memchr(text, '\\', span.length)) {
        return arena_string(parser->arena, text + 1, span.length - 2);
    }
    cJSON *json = cJSON_ParseWithLength(text, span.length);
    const char *string = cJSON_GetStringValue(json);
    string = string ? arena_string(parser->arena, string, strlen(string))
                    : parser_fail(parser, span, "expected a string whose escapes are JSON's");
    cJSON_Delete(json);
    return string;
}

const char *parser_take_name(Parser *parser) {
    Span span = parser->token.span;
    if (parser->token.kind == TOKEN_LOCAL || parser->token.kind == TOKEN_GLOBAL) {
        span = (Span){span.offset + 1, span.length - 1};
    }
    parser_advance(parser);
    const char *text = parser_text(parser, span);
    return *text == '"' ? unquote(parser, span) : arena_string(parser->arena, text, span.length);
}
