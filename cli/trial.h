// One load of the program, and the timing of its calls.
#pragma once

#include "cli/inputs/inputs.h"

enum { MAX_SAMPLES = 4096 };

// Times are in seconds. A sample is a batch of calls, so that reading the clock does not count.
static const double MEASURING_TIME = 1;

typedef struct Trial {
    Arguments arguments;
    tl_value *result; // of the first call
    size_t weight_bytes;
    double load;
    double first_call;
    size_t batch;
    size_t sample_count;
    double samples[MAX_SAMPLES]; // for one call, in rising order
} Trial;

// Loads the session's module and measures it. Takes a zeroed trial; release it either way.
bool trial_run(Session *session, Trial *trial);

// The same without --quantize. It leaves the session with no module.
bool trial_run_floats(Session *session, Trial *trial);

void trial_release(Trial *trial);

static inline double trial_median(const Trial *trial) {
    return trial->samples[trial->sample_count / 2];
}

bool time_calls(Session *session, const Arguments *arguments, size_t count,
                double *out_seconds_each);
