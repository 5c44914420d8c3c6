#include "cli/repl/complete.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "cli/repl/directives.h"

enum { DEEPEST_CALL = 256 };

typedef struct Offers {
    FILE *stream;
    const char *word; // so far
} Offers;

static void offer(const Offers *offers, const char *name, size_t length, const char *suffix) {
    size_t typed = strlen(offers->word);
    if (typed <= length && memcmp(name, offers->word, typed) == 0) {
        fprintf(offers->stream, "%.*s%s\n", (int)length, name, suffix);
    }
}

static void offer_each(const Offers *offers, const char *name_at(size_t), const char *suffix) {
    const char *name;
    for (size_t i = 0; (name = name_at(i)); i++) {
        offer(offers, name, strlen(name), suffix);
    }
}

static const char *keyword(size_t index) {
    static const char *const KEYWORDS[] = {"def",    "else", "extern", "False",     "fn",
                                           "if",     "let",  "match",  "ref",       "ref_read",
                                           "Tensor", "True", "type",   "ref_write", NULL};
    return KEYWORDS[index];
}

static const char *dtype(size_t index) {
    return index <= TL_FLOAT64 ? tl_dtype_name((tl_dtype)index) : NULL;
}

static void offer_files(const Offers *offers) {
    char *pattern;
    if (asprintf(&pattern, "%s*", offers->word) < 0) {
        return;
    }
    glob_t found = {0};
    glob(pattern, GLOB_MARK, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        offer(offers, found.gl_pathv[i], strlen(found.gl_pathv[i]), "");
    }
    globfree(&found);
    free(pattern);
}

// The token before the innermost bracket that is still open.
static Token enclosing_callee(const char *text) {
    Token callees[DEEPEST_CALL] = {0};
    Token previous = {0};
    size_t depth = 0;
    for (Token token = next_token(text); token.kind != TOKEN_END; token = next_token(token.end)) {
        if (token_nesting(token) > 0) {
            callees[++depth % DEEPEST_CALL] = previous;
        }
        depth -= depth && token_nesting(token) < 0;
        previous = token;
    }
    return callees[depth % DEEPEST_CALL];
}

// An operator's help has a line that starts with "- `name`" for each attribute and operand.
static void offer_attributes(const Offers *offers, tl_vm *vm, Token callee) {
    static const char MARK[] = "\n- `";
    char *name = callee.kind == TOKEN_WORD ? strndup(callee.start, name_of(callee).length) : NULL;
    const char *help = NULL;
    tl_operator_help(vm, name, &help);
    while (help && (help = strstr(help, MARK))) {
        help += strlen(MARK);
        if (*help != '%') {
            offer(offers, help, strcspn(help, "`"), "=");
        }
    }
    free(name);
}

static void offer_names(const Offers *offers, const Scope *scope, const char *text) {
    offer_attributes(offers, scope->session->vm, enclosing_callee(text));
    // An attribute is the likeliest thing to follow, and few words begin like one.
    if (ftell(offers->stream) > 0) {
        return;
    }
    for (const Entry *entry = scope->oldest; entry; entry = entry->newer) {
        offer(offers, entry->name.text, entry->name.length, "");
    }
    offer_each(offers, keyword, "");
    offer_each(offers, dtype, "");
    offer_each(offers, tl_operator_name, "");
}

static const char *last_word(const char *text, const char *separators) {
    const char *word = strchr(text, '\0');
    while (word > text && !strchr(separators, word[-1])) {
        word--;
    }
    return word;
}

char *find_completions(const Scope *scope, const char *text, size_t *out_length) {
    Draft draft;
    if (!draft_open(&draft, scope->session)) {
        return NULL;
    }
    Offers offers = {draft.stream, last_word(text, " \"")};
    bool is_load = strncmp(text, ":load ", strlen(":load ")) == 0 ||
                   strncmp(text, ":link ", strlen(":link ")) == 0;
    bool is_save = strncmp(text, ":save ", strlen(":save ")) == 0;
    if (*text == ':' && offers.word == text) {
        offer_each(&offers, directive_name, " ");
    } else if (is_load || (is_save && offers.word == text + strlen(":save "))) {
        offer_files(&offers);
    } else {
        offers.word = last_word(text, " \t\n\"()[]{},;:=+-*/<>&|!");
        offer_names(&offers, scope, text);
    }
    *out_length = strlen(offers.word);
    return draft_finish(&draft);
}
