// What the command shows: users' text made harmless, coloured errors, and the progress line.
#pragma once

// Writes text to standard output, with `?` for each control character but a newline.
void print_text(const char *text);

// The same to standard error, in colour if that is a terminal and NO_COLOR is not set.
void print_error(const char *text);

// The columns of standard error, or INT_MAX if it is not a terminal.
int terminal_width(void);

// The text as one word of a shell command: in quotes if it needs them, and cut short if it is long.
typedef struct ShellWord {
    char text[1024];
} ShellWord;
ShellWord shell_word(const char *text);

// If standard error is a terminal, says there what is going on once the work has taken a second.
// The two functions above hide the line.
void progress_show(const char *activity);
void progress_hide(void);

// A line of standard output, in the unit that suits it.
void print_duration(const char *label, double seconds);

double seconds_now(void);
