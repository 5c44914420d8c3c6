// --check-nan, --trace, --dump and --profile, as one observer of the session's VM.
#pragma once

#include "cli/inspect/profile.h"
#include "cli/outputs.h"

// Zeroed before `inspector_start`.
typedef struct Inspector {
    const Options *options;
    tl_vm *helper; // the observed VM is busy, so this one converts and saves tensors
    Profile *profile;
    Source *sources; // which a dump must not replace
    size_t step_count;
    char objection[512];
} Inspector;

// Comes before the program is loaded: the flags that show every operator need the plain plan.
bool inspect_choose_plan(Session *session);

// Claims the command's outputs, and observes the calls that follow if a flag asks for that.
bool inspector_start(Inspector *inspector, Session *session);

// Stops observing, even after a failed start, and reports the profile of so many calls.
bool inspector_finish(Inspector *inspector, Session *session, size_t call_count);
