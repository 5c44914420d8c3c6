// The command line: one table of flags, from which both the parser and the help come.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "include/tvmlite.h"

typedef struct Session Session;

// Groups of flags. A command lists the ones that it takes.
enum FlagGroup {
    FLAGS_LOAD = 1,
    FLAGS_BIND = 2,
    FLAGS_CALL = 4,
    FLAGS_OUTPUT = 8,
    FLAGS_TOP = 16,
    FLAGS_JSON = 32,
    FLAGS_INSPECT = 64,
    FLAGS_PROFILE = 128,
    FLAGS_REPL = 256,
    FLAGS_PLAN = 512,
    FLAGS_INPUT = 1024,
    FLAGS_LINK = 2048,
};

typedef struct Command {
    const char *name;
    const char *usage; // what follows the name
    const char *summary;
    const char *examples;
    unsigned flags; // a command with FLAGS_LOAD has the program as its one operand
    bool (*run)(Session *session);
} Command;

typedef enum Fill { FILL_NOTHING, FILL_RANDOM, FILL_ZEROS, FILL_ONES } Fill;

// The argument of one -i or -w.
typedef struct Given {
    const char *text;
    bool is_weight;
} Given;

typedef struct Names {
    char **items;
    size_t count;
} Names;

typedef struct Options {
    char **operands;
    int operand_count;
    Given *given; // for `free`
    int given_count;
    const char **libraries; // for `links_release`
    int library_count;
    tl_link *links; // likewise
    size_t link_count;
    tl_shape *shapes; // for `shapes_release`
    size_t shape_count;
    Names results; // for `results_release`
    bool names_results;
    const char *entry;
    const char *output;
    const char *labels;
    Fill fill;
    size_t top;
    const char *dump;
    const char *profile_path;
    bool checks_nan;
    bool wants_trace;
    bool wants_profile;
    bool wants_json;
    bool wants_plan;
    bool wants_help;
} Options;

// Reads the words that follow the command's name, which is `words[0]`, into the session's options
// and its VM's settings.
bool options_parse(Session *session, const Command *command, int count, char **words);

void options_print_help(const Command *command);
