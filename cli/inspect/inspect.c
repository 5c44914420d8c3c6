#include "cli/inspect/inspect.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/inspect/shapes.h"
#include "cli/terminal.h"

enum { ELEMENTS_AT_A_TIME = 1 << 16 };

// What some tensors hold. `lowest` and `highest` leave NaN out.
typedef struct Survey {
    double lowest;
    double highest;
    int64_t nans;
    int64_t infinities;
} Survey;

__attribute__((format(printf, 2, 3))) static bool object(Inspector *inspector, const char *format,
                                                         ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(inspector->objection, sizeof inspector->objection, format, arguments);
    va_end(arguments);
    return false;
}

static bool helper_succeeded(Inspector *inspector, tl_status status) {
    tl_frame cause;
    return status == TL_OK || !tl_error_frame(inspector->helper, 0, &cause) ||
           object(inspector, "%s", cause.message);
}

static bool survey_piece(Inspector *inspector, const tl_tensor *piece, Survey *survey) {
    tl_vm *vm = inspector->helper;
    tl_value *original = NULL;
    tl_value *converted = NULL;
    tl_tensor reals = {0};
    bool is_read =
        helper_succeeded(inspector, tl_tensor_wrap(vm, piece, NULL, NULL, &original)) &&
        helper_succeeded(inspector, tl_tensor_convert(vm, original, TL_FLOAT64, &converted)) &&
        helper_succeeded(inspector, tl_tensor_view(vm, converted, &reals));
    for (int64_t i = 0; i < reals.count; i++) {
        double element = ((const double *)reals.data)[i];
        survey->lowest = element < survey->lowest ? element : survey->lowest;
        survey->highest = element > survey->highest ? element : survey->highest;
        survey->nans += isnan(element) != 0;
        survey->infinities += isinf(element) != 0;
    }
    tl_value_release(original);
    tl_value_release(converted);
    return is_read;
}

static bool survey_tensors(Inspector *inspector, const tl_tensor *tensors, size_t count,
                           Survey *out_survey) {
    *out_survey = (Survey){INFINITY, -INFINITY};
    for (const tl_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        for (int64_t done = 0; tensor->dtype != TL_UTF8 && done < tensor->count;
             done += ELEMENTS_AT_A_TIME) {
            int64_t left = tensor->count - done;
            int64_t size = left < ELEMENTS_AT_A_TIME ? left : ELEMENTS_AT_A_TIME;
            char *data = (char *)tensor->data + (size_t)done * tl_dtype_size(tensor->dtype);
            if (!survey_piece(inspector, &(tl_tensor){tensor->dtype, 1, &size, data}, out_survey)) {
                return false;
            }
        }
    }
    return true;
}

static void trace(const Inspector *inspector, const tl_step *step, const Survey *made) {
    progress_hide();
    fprintf(stderr, "%4zu  %s  %s  %s", inspector->step_count, step->place, step->name,
            step_shapes(step).text);
    if (made->lowest <= made->highest) {
        fprintf(stderr, "  from %g to %g", made->lowest, made->highest);
    }
    fprintf(stderr, made->nans ? "  with %" PRId64 " NaN\n" : "\n", made->nans);
}

static bool dump(Inspector *inspector, const tl_step *step, size_t index) {
    char suffix[32] = "";
    if (step->result_count > 1) {
        snprintf(suffix, sizeof suffix, "-%zu", index);
    }
    char path[PATH_MAX + NAME_MAX];
    // NumPy has no bfloat16.
    snprintf(path, sizeof path, "%s/%04zu-%s%s.%s", inspector->options->dump, inspector->step_count,
             step->name, suffix, step->results[index].dtype == TL_BFLOAT16 ? "safetensors" : "npy");
    // A bytecode file can give an extern function any name.
    for (char *slash = path + strlen(inspector->options->dump) + 1; (slash = strchr(slash, '/'));) {
        *slash = '_';
    }
    Conflict conflict = find_conflict(inspector->sources, path, 0);
    if (*conflict.text) {
        return object(inspector, "%s", conflict.text);
    }
    tl_vm *vm = inspector->helper;
    tl_value *tensor = NULL;
    bool is_saved = helper_succeeded(inspector, tl_tensor_wrap(vm, &step->results[index], NULL,
                                                               NULL, &tensor)) &&
                    helper_succeeded(inspector, tl_tensors_save(vm, path, tensor, NULL));
    tl_value_release(tensor);
    return is_saved;
}

// An infinity that was only passed on is no fault: masks and padding are made of them.
static bool check_finite(Inspector *inspector, const tl_step *step, const Survey *made) {
    Survey given;
    if (!made->nans && !made->infinities) {
        return true;
    }
    if (!survey_tensors(inspector, step->operands, step->operand_count, &given)) {
        return false;
    }
    int64_t count = made->nans ? made->nans : made->infinities;
    return (!made->nans && given.infinities) ||
           object(inspector, "%s made %s in %" PRId64 " element%s%s", step->name,
                  made->nans ? "NaN" : "infinity", count, count == 1 ? "" : "s",
                  made->nans && given.nans ? ", from an input or constant that has NaN" : "");
}

static const char *observe(void *user, const tl_step *step) {
    Inspector *inspector = user;
    const Options *options = inspector->options;
    Survey made = {0};
    inspector->step_count++;
    bool going = !(options->wants_trace || options->checks_nan) ||
                 survey_tensors(inspector, step->results, step->result_count, &made);
    if (going && options->wants_trace) {
        trace(inspector, step, &made);
    }
    for (size_t i = 0; going && options->dump && i < step->result_count; i++) {
        going = dump(inspector, step, i);
    }
    if (!going || (options->checks_nan && !check_finite(inspector, step, &made))) {
        return inspector->objection;
    }
    return inspector->profile ? profile_add(inspector->profile, step) : NULL;
}

static bool reads_tensors(const Options *options) {
    return options->checks_nan || options->wants_trace || options->dump;
}

bool inspect_choose_plan(Session *session) {
    return !reads_tensors(&session->options) ||
           succeeded(session, tl_set(session->vm, TL_OPTIMISE, 0));
}

bool inspector_start(Inspector *inspector, Session *session) {
    const Options *options = inspector->options = &session->options;
    if (options->dump && mkdir(options->dump, ACCESSPERMS) != 0 && errno != EEXIST) {
        return fail(session, EXIT_INPUT, "cannot make the folder %s: %s", options->dump,
                    strerror(errno));
    }
    if (!claim_outputs(session, &inspector->sources, SOURCE_TENSORS)) {
        return false;
    }
    if (reads_tensors(options) && tl_vm_create(NULL, &inspector->helper) != TL_OK) {
        return fail(session, EXIT_RUNTIME, "out of memory");
    }
    if (options->wants_profile) {
        inspector->profile = profile_open(session, options->profile_path);
        if (!inspector->profile) {
            return false;
        }
    }
    return !(inspector->helper || inspector->profile) ||
           succeeded(session, tl_observe(session->vm, observe, inspector));
}

bool inspector_finish(Inspector *inspector, Session *session, size_t call_count) {
    tl_observe(session->vm, NULL, NULL);
    tl_vm_release(inspector->helper);
    sources_release(inspector->sources);
    return !inspector->profile || profile_close(session, inspector->profile, call_count);
}
