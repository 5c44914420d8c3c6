// The commands that are a few API calls each.
#include "cli/commands.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/comparison.h"
#include "cli/inspect/inspect.h"
#include "cli/media/save.h"
#include "cli/outputs.h"
#include "cli/results.h"
#include "cli/terminal.h"
#include "cli/top.h"

static bool check_run_options(Session *session) {
    const Options *options = &session->options;
    if (options->labels && !options->top) {
        return fail(session, EXIT_USAGE, "--labels needs --top K");
    }
    return !options->output || check_output_format(session, options->output);
}

static bool deliver(Session *session, tl_value *result) {
    const Options *options = &session->options;
    if (options->top && !print_top(session, result)) {
        return false;
    }
    if (options->output) {
        progress_show("writing the result");
        return results_save(session, result);
    }
    const char *text;
    if (!options->top && succeeded(session, tl_value_format(session->vm, result, &text))) {
        print_text(text);
        print_text("\n");
    }
    return !session->exit_status;
}

bool command_run(Session *session) {
    Arguments arguments = {0};
    tl_value *result = NULL;
    Inspector inspector = {0};
    if (check_run_options(session) && inspect_choose_plan(session) && session_load_entry(session) &&
        inputs_prepare_call(session, &arguments) && inspector_start(&inspector, session)) {
        progress_show("running");
        succeeded(session,
                  tl_call(session->vm, session->entry, arguments.values, arguments.count, &result));
    }
    arguments_release(&arguments);
    bool done = inspector_finish(&inspector, session, 1) && result && deliver(session, result);
    tl_value_release(result);
    return done;
}

// The extension keeps a slip of the shell's completion from overwriting the source.
static bool expect_output(Session *session, const char *wanted) {
    const char *output = session->options.output;
    const char *extension = output ? strrchr(output, '.') : NULL;
    return (extension && strcmp(extension, wanted) == 0) ||
           fail(session, EXIT_USAGE, "expected -o FILE%s, the file to write", wanted);
}

bool command_import(Session *session) {
    static const char WEIGHTS_EXTENSION[] = ".safetensors";
    const char *text = session->options.output;
    char *weights = expect_output(session, ".tir")
                        ? session_allocate(session, strlen(text) + sizeof WEIGHTS_EXTENSION, 1)
                        : NULL;
    if (!weights) {
        return false;
    }
    sprintf(weights, "%.*s%s", (int)(strrchr(text, '.') - text), text, WEIGHTS_EXTENSION);
    progress_show("importing the model");
    bool done = succeeded(session,
                          tl_import_onnx(session->vm, session->options.operands[0], text, weights));
    if (done) {
        progress_hide();
        printf("Run it with: tvmlite run %s -w %s -i INPUT\n", text, weights);
    }
    free(weights);
    return done;
}

// Only weights need an entry function.
static bool load_with_weights(Session *session) {
    return session->options.given_count
               ? session_load_entry(session) && inputs_bind_weights(session)
               : session_load(session) && session_link(session, session->module);
}

static bool has_samples(const Options *options) {
    bool found = options->fill != FILL_NOTHING;
    for (int i = 0; i < options->given_count; i++) {
        found |= !options->given[i].is_weight;
    }
    return found;
}

// On modules of its own, since giving an input may change the entry's parameters.
static bool compare_on_samples(Session *session) {
    if (tl_get(session->vm, TL_QUANTIZE) == 0) {
        return fail(session, EXIT_USAGE,
                    "build does not take --input or --fill without --quantize");
    }
    Trial floats = {0};
    Trial quantized = {0};
    bool done = trial_run_floats(session, &floats) && trial_run(session, &quantized) &&
                print_comparison(session, &floats, &quantized);
    trial_release(&floats);
    trial_release(&quantized);
    session_unload(session);
    return done;
}

bool command_build(Session *session) {
    const Options *options = &session->options;
    if (!expect_output(session, ".tbc")) {
        return false;
    }
    Source *sources = NULL;
    bool is_ready = claim_outputs(session, &sources, SOURCE_PROGRAM) &&
                    (!has_samples(options) || compare_on_samples(session)) &&
                    load_with_weights(session);
    sources_release(sources);
    if (is_ready) {
        progress_show("writing the bytecode");
    }
    return is_ready &&
           succeeded(session, tl_module_save(session->vm, session->module, options->output));
}

enum { LONGEST_SHOWN = 200 };

// A property may be long, as an alphabet is, so only the start of its first line is shown.
static int shown_length(const char *text) {
    size_t length = strcspn(text, "\n");
    return length < LONGEST_SHOWN ? (int)length : LONGEST_SHOWN;
}

static void print_properties(const tl_module *module) {
    const char *key;
    for (size_t i = 0; (key = tl_property_key(module, i)); i++) {
        const char *value = tl_property(module, key);
        int length = shown_length(value);
        char line[3 * LONGEST_SHOWN];
        (void)snprintf(line, sizeof line, "// %.*s: %.*s%s\n", shown_length(key), key, length,
                       value, value[length] ? "..." : "");
        print_text(line);
    }
}

bool command_check(Session *session) {
    if (!session_load(session) || !session_link(session, session->module)) {
        return false;
    }
    const tl_function *function;
    for (size_t i = 0; (function = tl_function_at(session->module, i)); i++) {
        const char *text;
        if (!succeeded(session, tl_function_signature(session->vm, function, &text))) {
            return false;
        }
        print_text(text);
        print_text("\n");
    }
    print_properties(session->module);
    return true;
}

static bool print_listing(Session *session, tl_status status, const char *const *text) {
    if (status == TL_OK) {
        print_text(*text);
    }
    return succeeded(session, status);
}

bool command_dis(Session *session) {
    const char *text;
    return load_with_weights(session) &&
           print_listing(session,
                         session->options.wants_plan
                             ? tl_disassemble_plan(session->vm, session->module, &text)
                             : tl_disassemble(session->vm, session->module, &text),
                         &text);
}

bool command_graph(Session *session) {
    const char *text;
    return session_load(session) &&
           print_listing(session, tl_graph(session->vm, session->module, &text), &text);
}

bool command_ops(Session *session) {
    const Options *options = &session->options;
    for (size_t i = 0; options->operand_count == 0 && tl_operator_name(i); i++) {
        printf("%-32s %s\n", tl_operator_name(i), tl_operator_summary(i));
    }
    for (int i = 0; i < options->operand_count; i++) {
        const char *text;
        if (!succeeded(session, tl_operator_help(session->vm, options->operands[i], &text))) {
            return fail_within("`tvmlite ops` lists them");
        }
        printf("%s%s", i ? "\n" : "", text);
    }
    return true;
}
