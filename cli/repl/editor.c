#include "cli/repl/editor.h"

#include <errno.h>
#include <histedit.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/repl/complete.h"
#include "cli/terminal.h"

enum { HISTORY_LINES = 1000, LIST_WIDTH = 80 };

struct Editor {
    Scope *scope;
    EditLine *lines;
    History *history;
    char *history_path; // NULL without a home
    const char *earlier;
};

static Editor *editor_of(EditLine *lines) {
    void *editor;
    el_get(lines, EL_CLIENTDATA, &editor);
    return editor;
}

static const char *prompt(EditLine *lines) { return *editor_of(lines)->earlier ? "... " : ">>> "; }

// The length of the start that all the lines share.
static size_t shared_length(const char *words) {
    size_t shared = strcspn(words, "\n");
    for (const char *word = words; *word; word = strchr(word, '\n') + 1) {
        size_t same = 0;
        while (same < shared && word[same] == words[same]) {
            same++;
        }
        shared = same;
    }
    return shared;
}

static void list_words(char *words) {
    size_t column = LIST_WIDTH;
    for (const char *word; (word = strsep(&words, "\n")) && *word; column += strlen(word) + 2) {
        column = column + strlen(word) + 2 >= LIST_WIDTH ? 0 : column;
        print_text(column ? "  " : "\n");
        print_text(word);
    }
    print_text("\n");
}

static unsigned char apply_completions(EditLine *lines, char *words, size_t typed) {
    if (!words || !*words) {
        return CC_REFRESH_BEEP;
    }
    size_t shared = shared_length(words);
    if (shared == typed) {
        list_words(words);
        return CC_REDISPLAY;
    }
    words[shared] = '\0';
    return el_insertstr(lines, words + typed) == 0 ? CC_REFRESH : CC_ERROR;
}

static unsigned char complete(EditLine *lines, wint_t key) {
    (void)key;
    const Editor *editor = editor_of(lines);
    const LineInfo *line = el_line(lines);
    int length = (int)(line->cursor - line->buffer);
    // Pasted text is often indented with tabs.
    if (strspn(line->buffer, " ") >= (size_t)length) {
        return el_insertstr(lines, "  ") == 0 ? CC_REFRESH : CC_ERROR;
    }
    char *text;
    if (asprintf(&text, "%s%.*s", editor->earlier, length, line->buffer) < 0) {
        return CC_ERROR;
    }
    size_t typed = 0;
    char *words = find_completions(editor->scope, text, &typed);
    unsigned char action = apply_completions(lines, words, typed);
    free(words);
    free(text);
    return action;
}

static void load_history(Editor *editor) {
    HistEvent event;
    history(editor->history, &event, H_SETSIZE, HISTORY_LINES);
    history(editor->history, &event, H_SETUNIQUE, 1);
    const char *home = getenv("HOME");
    if (home && asprintf(&editor->history_path, "%s/.tvmlite_history", home) >= 0) {
        history(editor->history, &event, H_LOAD, editor->history_path);
    } else {
        editor->history_path = NULL;
    }
}

Editor *editor_open(Scope *scope) {
    Editor *editor = session_allocate(scope->session, 1, sizeof *editor);
    if (!editor) {
        return NULL;
    }
    setlocale(LC_CTYPE, "");
    *editor = (Editor){scope, el_init("tvmlite", stdin, stdout, stderr), history_init()};
    if (!editor->lines || !editor->history) {
        editor_close(editor);
        session_report(scope->session, EXIT_RUNTIME, "cannot start the line editor");
        return NULL;
    }
    load_history(editor);
    el_set(editor->lines, EL_CLIENTDATA, editor);
    el_set(editor->lines, EL_PROMPT, prompt);
    el_set(editor->lines, EL_EDITOR, "emacs");
    el_set(editor->lines, EL_SIGNAL, 1);
    el_set(editor->lines, EL_HIST, history, editor->history);
    // The narrow form leaks its copies of the two strings.
    el_wset(editor->lines, EL_ADDFN, L"complete", L"Complete a name", complete);
    el_set(editor->lines, EL_BIND, "^I", "complete", NULL);
    el_set(editor->lines, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(editor->lines, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_set(editor->lines, EL_BIND, "\033[3~", "ed-delete-next-char", NULL);
    el_source(editor->lines, NULL);
    return editor;
}

// For `free`, or NULL. libedit writes only to a stream that has a descriptor.
static char *format_history(History *lines) {
    FILE *stream = tmpfile();
    if (!stream) {
        return NULL;
    }
    char *text = NULL;
    if (history(lines, &(HistEvent){0}, H_SAVE_FP, stream) < 0 || fseek(stream, 0, SEEK_SET) != 0 ||
        getdelim(&text, &(size_t){0}, '\0', stream) < 0 || ferror(stream)) {
        free(text);
        text = NULL;
    }
    fclose(stream);
    return text;
}

// libedit would empty the old file first, and lose it on a full disk.
static void save_history(const Editor *editor) {
    tl_vm *vm = editor->scope->session->vm;
    char *text = format_history(editor->history);
    mode_t mask = umask(S_IRWXG | S_IRWXO);
    tl_withdraw_interrupt(vm);
    if (!text) {
        print_error("error: cannot save the history\n");
    } else if (tl_text_save(vm, editor->history_path, text) != TL_OK) {
        print_error(tl_error(vm));
    }
    umask(mask);
    free(text);
}

void editor_close(Editor *editor) {
    if (editor->history_path) {
        save_history(editor);
    }
    if (editor->history) {
        history_end(editor->history);
    }
    if (editor->lines) {
        el_end(editor->lines);
    }
    free(editor->history_path);
    free(editor);
}

const char *editor_read(Editor *editor, const char *earlier) {
    editor->earlier = earlier;
    int count;
    const char *line = el_gets(editor->lines, &count);
    if (!line) {
        int cause = count < 0 ? errno : 0;
        print_text("\n");
        errno = cause;
    } else if (line[strspn(line, " \n")]) {
        history(editor->history, &(HistEvent){0}, H_ENTER, line);
    }
    return line;
}
