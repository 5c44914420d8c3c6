#include "cli/trial.h"

#include <stdlib.h>

#include "cli/terminal.h"

enum { MIN_SAMPLES = 5 };

static const double WARM_UP_TIME = 0.1;
static const double SAMPLE_TIME = 250e-6;

bool time_calls(Session *session, const Arguments *arguments, size_t count,
                double *out_seconds_each) {
    double start = seconds_now();
    for (size_t i = 0; i < count; i++) {
        tl_value *result;
        if (!succeeded(session, tl_call(session->vm, session->entry, arguments->values,
                                        arguments->count, &result))) {
            return false;
        }
        tl_value_release(result);
    }
    *out_seconds_each = (seconds_now() - start) / (double)count;
    return true;
}

static int compare_reals(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool measure(Session *session, Trial *trial) {
    const Arguments *arguments = &trial->arguments;
    double start = seconds_now();
    if (!succeeded(session, tl_call(session->vm, session->entry, arguments->values,
                                    arguments->count, &trial->result))) {
        return false;
    }
    trial->first_call = seconds_now() - start;
    trial->batch = 1;
    for (double end = seconds_now() + WARM_UP_TIME; seconds_now() < end;) {
        double each;
        if (!time_calls(session, arguments, trial->batch, &each)) {
            return false;
        }
        trial->batch *= each * (double)trial->batch < SAMPLE_TIME ? 2 : 1;
    }
    double end = seconds_now() + MEASURING_TIME;
    size_t count = 0;
    for (; count < MIN_SAMPLES || (count < MAX_SAMPLES && seconds_now() < end); count++) {
        if (!time_calls(session, arguments, trial->batch, &trial->samples[count])) {
            return false;
        }
    }
    trial->sample_count = count;
    qsort(trial->samples, count, sizeof *trial->samples, compare_reals);
    return true;
}

bool trial_run(Session *session, Trial *trial) {
    double start = seconds_now();
    if (!session_load_entry(session) || !inputs_prepare_call(session, &trial->arguments)) {
        return false;
    }
    trial->load = seconds_now() - start;
    trial->weight_bytes = tl_module_weight_bytes(session->module);
    progress_show("measuring");
    bool done = measure(session, trial);
    progress_hide();
    return done;
}

bool trial_run_floats(Session *session, Trial *trial) {
    tl_vm *vm = session->vm;
    double bits = tl_get(vm, TL_QUANTIZE);
    session->loads_again = true;
    bool done = succeeded(session, tl_set(vm, TL_QUANTIZE, 0)) && trial_run(session, trial);
    session_unload(session);
    // The next trial draws the same random numbers.
    return done && succeeded(session, tl_set(vm, TL_QUANTIZE, bits)) &&
           succeeded(session, tl_set(vm, TL_SEED, tl_get(vm, TL_SEED)));
}

void trial_release(Trial *trial) {
    arguments_release(&trial->arguments);
    tl_value_release(trial->result);
}
