// `tvmlite bench`: how long loading, the first call and warm calls take.
#include <stdio.h>

#include "cli/commands.h"
#include "cli/comparison.h"
#include "cli/inspect/inspect.h"
#include "cli/terminal.h"

static void report(const Session *session, const Trial *trial) {
    size_t count = trial->sample_count;
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        total += trial->samples[i];
    }
    const struct {
        const char *key;
        const char *label;
        double seconds;
    } rows[] = {
        {"load", "load and plan", trial->load},
        {"first_call", "first call", trial->first_call},
        {"min", "fastest", trial->samples[0]},
        {"median", "median", trial_median(trial)},
        {"mean", "mean", total / (double)count},
        {"p90", "90th percentile", trial->samples[count * 9 / 10]},
    };
    bool is_json = session->options.wants_json;
    printf(is_json ? "{\"calls\": %zu, \"threads\": %.0f"
                   : "warm calls      %7zu\nthreads         %7.0f\n",
           count * trial->batch, tl_get(session->vm, TL_THREADS));
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        if (is_json) {
            printf(", \"%s_seconds\": %.4e", rows[i].key, rows[i].seconds);
        } else {
            print_duration(rows[i].label, rows[i].seconds);
        }
    }
}

// Observing takes time, so these calls are not among those that were measured.
static bool profile_warm_calls(Session *session, const Arguments *arguments) {
    Inspector inspector = {0};
    size_t count = 0;
    fflush(stdout);
    bool going = inspector_start(&inspector, session);
    for (double end = seconds_now() + MEASURING_TIME; going && (!count || seconds_now() < end);) {
        going = time_calls(session, arguments, 1, &(double){0});
        count++;
    }
    return inspector_finish(&inspector, session, count) && going;
}

bool command_bench(Session *session) {
    Trial floats = {0};
    Trial trial = {0};
    bool compares = tl_get(session->vm, TL_QUANTIZE) != 0;
    bool done = (!compares || trial_run_floats(session, &floats)) && trial_run(session, &trial);
    if (done) {
        report(session, &trial);
        done = !compares || print_comparison(session, &floats, &trial);
        fputs(session->options.wants_json ? "}\n" : "", stdout);
    }
    done =
        done && (!session->options.wants_profile || profile_warm_calls(session, &trial.arguments));
    trial_release(&floats);
    trial_release(&trial);
    return done;
}
