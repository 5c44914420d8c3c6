#include "cli/options.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/inputs/shapes.h"
#include "cli/links.h"
#include "cli/results.h"
#include "cli/session.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

// Flags without a letter.
enum {
    FLAG_ENTRY = UCHAR_MAX + 1,
    FLAG_FILL,
    FLAG_SHAPE,
    FLAG_RESULTS,
    FLAG_TOP,
    FLAG_LABELS,
    FLAG_JSON,
    FLAG_PLAN,
    FLAG_LINK,
    FLAG_CHECK_NAN,
    FLAG_TRACE,
    FLAG_DUMP,
    FLAG_PROFILE,
    FLAG_QUANTIZE,
    FLAG_SETTING, // plus a tl_setting
};

typedef struct Flag {
    int code;
    unsigned group; // 0 for every command
    const char *name;
    const char *argument; // in brackets if it is optional
    const char *help;
} Flag;

static const Flag FLAGS[] = {
    {'i', FLAGS_CALL | FLAGS_INPUT, "input", "INPUT",
     "NAME=LITERAL, or [NAME=]FILE: tensors, picture or sound"},
    {'w', FLAGS_BIND, "weights", "INPUT", "the same forms, bound as constants"},
    {'o', FLAGS_OUTPUT, "output", "FILE", "the file to write"},
    {FLAG_ENTRY, FLAGS_BIND, "entry", "NAME", "the function to use instead of @main"},
    {FLAG_FILL, FLAGS_CALL | FLAGS_INPUT, "fill", "KIND",
     "make up missing inputs: random, zeros or ones"},
    {FLAG_SHAPE, FLAGS_LOAD, "shape", "NAME=DIMS", "fix an input's shape, such as x=1x3x224x224"},
    {FLAG_RESULTS, FLAGS_LOAD, "results", "NAME,...",
     "only these results or inner values, or all, by name"},
    {FLAG_LINK, FLAGS_LINK, "link", "NAME=FILE", "a program for extern def @NAME, or a C LIBRARY"},
    {FLAG_TOP, FLAGS_TOP, "top", "K", "show the K best classes in each row of the result"},
    {FLAG_LABELS, FLAGS_TOP, "labels", "FILE", "names for those classes, one a line"},
    {FLAG_JSON, FLAGS_JSON, "json", NULL, "print the measurements as JSON"},
    {FLAG_PLAN, FLAGS_PLAN, "plan", NULL, "list the steps that really run, not the bytecode"},
    {FLAG_CHECK_NAN, FLAGS_INSPECT, "check-nan", NULL, "stop where a NaN or infinity is made"},
    {FLAG_TRACE, FLAGS_INSPECT, "trace", NULL, "print each operator's shapes and range"},
    {FLAG_DUMP, FLAGS_INSPECT, "dump", "DIR", "save each operator's results there"},
    {FLAG_PROFILE, FLAGS_PROFILE, "profile", "[=FILE.json]", "time each operator and line"},
    {'O', FLAGS_LOAD | FLAGS_REPL, "optimise", "LEVEL",
     "-O0 turns passes, fusion and tuned kernels off"},
    {FLAG_QUANTIZE, FLAGS_BIND, "quantize", "TYPE",
     "int8 or int4: smaller, faster, less exact weights"},
    {FLAG_SETTING + TL_THREADS, FLAGS_LOAD | FLAGS_REPL, "threads", "N",
     "by default, the cores that may be used"},
    {FLAG_SETTING + TL_MEMORY_LIMIT, FLAGS_LOAD | FLAGS_REPL, "max-memory", "BYTES",
     "such as 512M or 4G"},
    {FLAG_SETTING + TL_NESTING_LIMIT, FLAGS_LOAD | FLAGS_REPL, "max-nesting", "N",
     "of expressions and types"},
    {FLAG_SETTING + TL_RANK_LIMIT, FLAGS_LOAD | FLAGS_REPL, "max-rank", "N",
     "dimensions of a tensor"},
    {FLAG_SETTING + TL_CALL_DEPTH_LIMIT, FLAGS_CALL | FLAGS_REPL, "max-call-depth", "N",
     "calls in progress"},
    {FLAG_SETTING + TL_INSTRUCTION_LIMIT, FLAGS_CALL | FLAGS_REPL, "max-instructions", "N",
     "steps in one call"},
    {FLAG_SETTING + TL_TIMEOUT, FLAGS_CALL | FLAGS_REPL, "timeout", "SECONDS", "for one call"},
    {FLAG_SETTING + TL_SEED, FLAGS_CALL | FLAGS_REPL, "seed", "N",
     "make random operators repeatable"},
    {'h', 0, "help", NULL, "show this help"},
};

static bool takes(const Command *command, const Flag *flag) {
    return !flag->group || flag->group & command->flags;
}

static int argument_kind(const Flag *flag) {
    return !flag->argument          ? no_argument
           : *flag->argument == '[' ? optional_argument
                                    : required_argument;
}

void options_print_help(const Command *command) {
    printf("usage: tvmlite %s %s\n\n%s.\n\noptions:\n", command->name, command->usage,
           command->summary);
    for (const Flag *flag = FLAGS; flag < FLAGS + COUNT_OF(FLAGS); flag++) {
        if (takes(command, flag)) {
            int width = flag->code <= UCHAR_MAX ? printf("  -%c, ", flag->code) : printf("      ");
            width +=
                printf("--%s%s%s", flag->name, argument_kind(flag) == required_argument ? " " : "",
                       flag->argument ? flag->argument : "");
            printf("%*s%s\n", 29 - width, "", flag->help);
        }
    }
    printf("\nexamples:\n%s", command->examples);
}

static bool apply_setting(Session *session, const Flag *flag, tl_setting setting,
                          const char *text) {
    static const char UNITS[] = "KMGT";
    char *end;
    double value = strtod(text, &end);
    bool is_number = end != text;
    const char *unit = *end ? strchr(UNITS, toupper((unsigned char)*end)) : NULL;
    if (unit && setting == TL_MEMORY_LIMIT) {
        value = floor(ldexp(value, 10 * (int)(unit - UNITS + 1)));
        end++;
    }
    if (!is_number || *end) {
        return fail(session, EXIT_USAGE, "expected a number for --%s, but found '%s'", flag->name,
                    text);
    }
    // As with compilers, any level above zero optimises.
    return succeeded(session,
                     tl_set(session->vm, setting, setting == TL_OPTIMISE ? value != 0 : value));
}

static bool parse_fill(Session *session, const char *text) {
    static const char *const NAMES[] = {
        [FILL_RANDOM] = "random", [FILL_ZEROS] = "zeros", [FILL_ONES] = "ones"};
    for (Fill fill = FILL_RANDOM; fill < COUNT_OF(NAMES); fill++) {
        if (strcmp(text, NAMES[fill]) == 0) {
            session->options.fill = fill;
            return true;
        }
    }
    return fail(session, EXIT_USAGE, "expected random, zeros or ones for --fill, but found '%s'",
                text);
}

static bool parse_quantize(Session *session, const char *text) {
    int bits = strcmp(text, "int8") == 0 ? 8 : strcmp(text, "int4") == 0 ? 4 : 0;
    return bits ? succeeded(session, tl_set(session->vm, TL_QUANTIZE, bits))
                : fail(session, EXIT_USAGE, "expected int8 or int4 for --quantize, but found '%s'",
                       text);
}

static bool parse_top(Session *session, const char *text) {
    char *end;
    long top = strtol(text, &end, 10);
    session->options.top = (size_t)top;
    return (top > 0 && !*end) ||
           fail(session, EXIT_USAGE, "expected a positive number for --top, but found '%s'", text);
}

static bool apply(Session *session, const Flag *flag, const char *text) {
    Options *options = &session->options;
    switch (flag->code) {
    case 'i':
    case 'w':
        options->given[options->given_count++] = (Given){text, flag->code == 'w'};
        return true;
    case 'o':
        options->output = text;
        return true;
    case 'h':
        options->wants_help = true;
        return true;
    case 'O':
        return apply_setting(session, flag, TL_OPTIMISE, text);
    case FLAG_ENTRY:
        options->entry = text;
        return true;
    case FLAG_FILL:
        return parse_fill(session, text);
    case FLAG_QUANTIZE:
        return parse_quantize(session, text);
    case FLAG_SHAPE:
        return shapes_parse(session, text);
    case FLAG_RESULTS:
        return results_parse(session, text);
    case FLAG_TOP:
        return parse_top(session, text);
    case FLAG_LABELS:
        options->labels = text;
        return true;
    case FLAG_JSON:
        options->wants_json = true;
        return true;
    case FLAG_PLAN:
        options->wants_plan = true;
        return true;
    case FLAG_LINK:
        return links_parse(session, text);
    case FLAG_CHECK_NAN:
        options->checks_nan = true;
        return true;
    case FLAG_TRACE:
        options->wants_trace = true;
        return true;
    case FLAG_DUMP:
        options->dump = text;
        return true;
    case FLAG_PROFILE:
        options->wants_profile = true;
        options->profile_path = text;
        return true;
    default:
        return apply_setting(session, flag, (tl_setting)(flag->code - FLAG_SETTING), text);
    }
}

static const Flag *find_flag(int code) {
    for (const Flag *flag = FLAGS; flag < FLAGS + COUNT_OF(FLAGS); flag++) {
        if (flag->code == code) {
            return flag;
        }
    }
    return NULL;
}

// `code` is what getopt_long returned for `word`.
static bool take_flag(Session *session, const Command *command, int code, const char *word) {
    const Flag *flag = find_flag(code == ':' || code == '?' ? optopt : code);
    if (!flag) {
        return optopt ? fail(session, EXIT_USAGE, "there is no option -%c", optopt)
                      : fail(session, EXIT_USAGE, "there is no option %s", word);
    }
    if (!takes(command, flag)) {
        return fail(session, EXIT_USAGE, "%s does not take --%s", command->name, flag->name);
    }
    if (code != flag->code) {
        return fail(session, EXIT_USAGE, "expected %s after --%s",
                    flag->argument ? flag->argument : "nothing", flag->name);
    }
    return apply(session, flag, optarg);
}

static bool parse_flags(Session *session, const Command *command, int count, char **words) {
    struct option long_options[COUNT_OF(FLAGS) + 1] = {0};
    char letters[2 * COUNT_OF(FLAGS) + 2] = ":";
    for (size_t i = 0; i < COUNT_OF(FLAGS); i++) {
        const Flag *flag = &FLAGS[i];
        long_options[i] = (struct option){flag->name, argument_kind(flag), NULL, flag->code};
        if (flag->code <= UCHAR_MAX) {
            sprintf(strchr(letters, '\0'), "%c%s", flag->code, flag->argument ? ":" : "");
        }
    }
    for (int code; (code = getopt_long(count, words, letters, long_options, NULL)) != -1;) {
        if (!take_flag(session, command, code, words[optind - 1])) {
            return false;
        }
    }
    return true;
}

static bool check_operands(Session *session, const Command *command) {
    const Options *options = &session->options;
    if (options->wants_help || !(command->flags & FLAGS_LOAD) || options->operand_count == 1) {
        return true;
    }
    if (options->operand_count == 0) {
        return fail(session, EXIT_USAGE, "expected a program: a file, or - for standard input");
    }
    session_report(session, EXIT_USAGE, "expected one program, but found '%s' after '%s'",
                   options->operands[1], options->operands[0]);
    return command->flags & FLAGS_CALL &&
           fail_within("each input follows an -i, in quotes if it has spaces: -i 'x=[1, 2]'");
}

bool options_parse(Session *session, const Command *command, int count, char **words) {
    Options *options = &session->options;
    options->entry = "main";
    options->given = session_allocate(session, (size_t)count, sizeof *options->given);
    options->libraries = session_allocate(session, (size_t)count, sizeof *options->libraries);
    options->shapes = session_allocate(session, (size_t)count, sizeof *options->shapes);
    bool parsed = options->given && options->libraries && options->shapes &&
                  parse_flags(session, command, count, words);
    options->operands = words + optind;
    options->operand_count = count - optind;
    return (parsed && check_operands(session, command)) ||
           fail_within("see `tvmlite %s --help`", command->name);
}
