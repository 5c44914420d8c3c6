#include "cli/terminal.h"

#include <ctype.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define CLEAR_LINE "\r\033[K"
#define RED "\033[1;31m"
#define PLAIN "\033[0m"

static bool is_terminal(void) {
    const char *kind = getenv("TERM");
    return isatty(STDERR_FILENO) && !(kind && strcmp(kind, "dumb") == 0);
}

int terminal_width(void) {
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : INT_MAX;
}

static void put_harmless(FILE *stream, const char *text, size_t size) {
    const unsigned char *bytes = (const unsigned char *)text;
    for (size_t i = 0; i < size; i++) {
        bool is_wide_control = bytes[i] == 0xc2 && bytes[i + 1] >= 0x80 && bytes[i + 1] < 0xa0;
        bool is_control = (bytes[i] < ' ' && bytes[i] != '\n') || bytes[i] == 0x7f;
        putc_unlocked(is_control || is_wide_control ? '?' : bytes[i], stream);
        i += is_wide_control;
    }
}

void print_text(const char *text) {
    progress_hide();
    put_harmless(stdout, text, strlen(text));
}

// The part of an error's line to colour: the word "error:", or the carets under a quotation.
static size_t find_highlight(const char *line, size_t length, size_t *out_start) {
    bool is_heading = strncmp(line, "error:", strlen("error:")) == 0;
    *out_start = is_heading ? 0 : strspn(line, " |");
    if (is_heading) {
        return strlen("error:");
    }
    return *out_start < length ? strspn(line + *out_start, "^") : 0;
}

void print_error(const char *text) {
    progress_hide();
    const char *no_colour = getenv("NO_COLOR");
    bool has_colour = is_terminal() && !(no_colour && *no_colour);
    while (*text) {
        size_t length = strcspn(text, "\n");
        length += text[length] == '\n';
        size_t start = 0;
        size_t marked = has_colour ? find_highlight(text, length, &start) : 0;
        put_harmless(stderr, text, start);
        if (marked) {
            fprintf(stderr, RED "%.*s" PLAIN, (int)marked, text + start);
        }
        put_harmless(stderr, text + start + marked, length - start - marked);
        text += length;
    }
    fflush(stderr);
}

ShellWord shell_word(const char *text) {
    static const char INNER_QUOTE[] = "'\\''";
    bool is_plain = *text;
    for (const char *c = text; *c; c++) {
        is_plain &= isalnum((unsigned char)*c) || strchr("_-+=.,:/@", *c);
    }
    ShellWord word;
    const char *quote = is_plain ? "" : "'";
    char *to = stpcpy(word.text, quote);
    for (; *text && to < word.text + sizeof word.text - sizeof INNER_QUOTE; text++) {
        to = stpcpy(to, *text == '\'' ? INNER_QUOTE : (char[]){*text, 0});
    }
    stpcpy(to, quote);
    return word;
}

void print_duration(const char *label, double seconds) {
    static const char *const UNITS[] = {"s", "ms", "us", "ns"};
    int unit = 0;
    for (; seconds < 1 && unit < 3; unit++) {
        seconds *= 1000;
    }
    printf("%-16s%7.*f %s\n", label, seconds < 10 ? 2 : seconds < 100, seconds, UNITS[unit]);
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static struct {
    pthread_t thread;
    bool is_running;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    const char *activity; // NULL tells the thread to end
} progress = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void *tick(void *unused) {
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    due.tv_sec++;
    int seconds = 0;
    pthread_mutex_lock(&progress.lock);
    while (progress.activity) {
        bool is_due = pthread_cond_timedwait(&progress.changed, &progress.lock, &due) != 0;
        if (is_due && progress.activity) {
            dprintf(STDERR_FILENO, CLEAR_LINE "%s... %d s (Ctrl-C stops)", progress.activity,
                    ++seconds);
            due.tv_sec++;
        }
    }
    pthread_mutex_unlock(&progress.lock);
    if (seconds) {
        dprintf(STDERR_FILENO, CLEAR_LINE);
    }
    return unused;
}

static void create_condition(void) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&progress.changed, &attributes);
    pthread_condattr_destroy(&attributes);
}

static void set_activity(const char *activity) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_condition);
    pthread_mutex_lock(&progress.lock);
    progress.activity = activity;
    pthread_cond_signal(&progress.changed);
    pthread_mutex_unlock(&progress.lock);
}

void progress_show(const char *activity) {
    set_activity(activity);
    if (!progress.is_running && is_terminal()) {
        progress.is_running = pthread_create(&progress.thread, NULL, tick, NULL) == 0;
    }
}

void progress_hide(void) {
    if (progress.is_running) {
        set_activity(NULL);
        pthread_join(progress.thread, NULL);
        progress.is_running = false;
    }
}
