// `tvmlite repl`: gathers lines until they are complete, and runs them.
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/repl/compiled.h"
#include "cli/repl/directives.h"
#include "cli/repl/editor.h"
#include "cli/repl/evaluate.h"
#include "cli/repl/files.h"

typedef struct Repl {
    Scope scope;
    Editor *editor; // NULL unless there is a terminal
    char *line;     // for `getline`
    size_t line_capacity;
    size_t line_count;
} Repl;

// The lines that are not complete yet.
typedef struct Input {
    Draft draft;
    size_t first_line;
    size_t scanned; // bytes
    long open_brackets;
    bool was_interrupted;
    bool is_last;
} Input;

static const char *read_line(Repl *repl, const char *earlier) {
    errno = 0;
    if (repl->editor) {
        return editor_read(repl->editor, earlier);
    }
    ssize_t length = getline(&repl->line, &repl->line_capacity, stdin);
    // Any other control character is refused just as well, and does not end the text.
    for (ssize_t i = 0; i < length; i++) {
        repl->line[i] = (char)(repl->line[i] ? repl->line[i] : '\x7f');
    }
    return length < 0 ? NULL : repl->line;
}

static const char *find_directive(const char *text) {
    text += strspn(text, " \t");
    return *text == ':' ? text : NULL;
}

// Whether the text starts with a word with which other REPLs give help or end.
static bool lacks_its_colon(const Scope *scope, const char *text) {
    Token word = next_token(text);
    Name constructor = {NAME_CONSTRUCTOR, word.start, (size_t)(word.end - word.start)};
    return (token_is(word, "help") || token_is(word, "quit") || token_is(word, "exit")) &&
           !scope_find(scope, constructor);
}

// Brackets are counted as the lines arrive, so that a long definition is scanned only once more.
static bool is_complete(Input *input, const char *last_line) {
    const char *text = input->draft.text;
    Token token = next_token(text + input->scanned);
    for (; token.kind > TOKEN_OPEN_COMMENT; token = next_token(token.end)) {
        input->open_brackets += token_nesting(token);
        input->scanned = (size_t)(token.end - text);
    }
    if (token.kind == TOKEN_OPEN_COMMENT || input->open_brackets > 0) {
        return false;
    }
    Statement statement = next_statement(text);
    while (statement.kind != STATEMENT_NONE && !statement.wants_more) {
        statement = next_statement(statement.end);
    }
    bool is_blank = !last_line[strspn(last_line, " \t\r\n")];
    return !statement.wants_more || is_blank || find_directive(text);
}

static void gather(Repl *repl, Input *input) {
    const char *line;
    do {
        line = read_line(repl, input->draft.size ? input->draft.text : "");
        if (!line) {
            input->was_interrupted = errno == EINTR;
            input->is_last = !input->was_interrupted || !isatty(STDIN_FILENO);
            clearerr(stdin);
            return;
        }
        repl->line_count++;
        fputs(line, input->draft.stream);
    } while (fflush(input->draft.stream) == 0 && !is_complete(input, line));
}

// Whether the session goes on.
static bool take_turn(Repl *repl) {
    Session *session = repl->scope.session;
    Input input = {.first_line = repl->line_count + 1};
    if (!draft_open(&input.draft, session)) {
        return false;
    }
    gather(repl, &input);
    char *text = draft_finish(&input.draft);
    bool going = text ? !input.is_last : fail(session, EXIT_RUNTIME, "out of memory");
    if (text && !input.was_interrupted) {
        Origin origin = {"<repl>", input.first_line, text};
        // A Ctrl-C at the prompt, or one that came too late, is not meant for this input.
        tl_withdraw_interrupt(session->vm);
        if (find_directive(text)) {
            going &= run_directive(&repl->scope, find_directive(text), &origin);
        } else if (lacks_its_colon(&repl->scope, text)) {
            session_report(session, EXIT_USAGE, "commands start with a colon: :help, :quit");
        } else {
            evaluate_text(&repl->scope, text, &origin, false);
        }
        session->exit_status = 0;
    }
    free(text);
    return going;
}

// Ctrl-C may also cut a write short, which is no reason to end.
static bool can_still_print(void) {
    if ((fflush(stdout) != 0 || ferror(stdout)) && errno != EINTR) {
        return false;
    }
    clearerr(stdout);
    return true;
}

static void survive_every_interrupt(void) {
    struct sigaction action;
    sigaction(SIGINT, NULL, &action);
    action.sa_flags = 0;
    sigaction(SIGINT, &action, NULL);
}

bool command_repl(Session *session) {
    Repl repl = {{session}};
    bool is_ready = sources_add(session, &repl.scope.sources, SOURCE_PROGRAM, "/dev/stdin") &&
                    sources_add(session, &repl.scope.sources, SOURCE_OUTPUT, "/dev/stdout") &&
                    sources_add_options(session, &repl.scope.sources);
    for (size_t i = 0; is_ready && i < session->options.link_count; i++) {
        const tl_link *link = &session->options.links[i];
        is_ready = link_file(&repl.scope, link->name, link->path, false);
    }
    for (int i = 0; is_ready && i < session->options.operand_count; i++) {
        is_ready = load_file(&repl.scope, session->options.operands[i], NULL);
    }
    if (is_ready && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)) {
        printf("tvmlite %s. Try 6 * 7, or :help.\n", tl_version());
        is_ready = (repl.editor = editor_open(&repl.scope)) != NULL;
    }
    survive_every_interrupt();
    while (is_ready && take_turn(&repl) && can_still_print()) {
    }
    if (repl.editor) {
        editor_close(repl.editor);
    }
    free(repl.line);
    scope_close(&repl.scope);
    return !session->exit_status;
}
