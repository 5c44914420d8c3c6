// One run of the command: its options, its VM, and how it reports failure.
//
// A function that returns false has printed the error and set the exit status.
#pragma once

#include "cli/options.h"
#include "include/tvmlite.h"

enum { EXIT_RUNTIME = 1, EXIT_USAGE, EXIT_REFUSED, EXIT_INPUT };

enum { SEVERAL_RATES = -1 };

struct Session {
    Options options;
    tl_vm *vm;
    tl_module *module;
    bool loads_again;
    tl_value *piped; // for that, the program from standard input as bytecode
    const tl_function *entry;
    int sample_rate; // of the recordings that have been read: 0 for none, or SEVERAL_RATES
    int exit_status;
};

void session_report(Session *session, int exit_status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// Adds a line to the error that has just been printed.
void session_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Tells of something that may make the result differ from what was meant.
void session_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Macros only so that compilers and analysers see that they evaluate to false.
#define fail(session, ...) (session_report(session, __VA_ARGS__), false)
#define fail_within(...) (session_note(__VA_ARGS__), false)

// Whether an API call succeeded.
bool succeeded(Session *session, tl_status status);

// Zeroed memory for `free`, or NULL.
void *session_allocate(Session *session, size_t count, size_t item_size);

// Loads the program that is the command's operand.
bool session_load(Session *session);

// Releases the module, so that it can be loaded again.
void session_unload(Session *session);

// Offers the module each library of --link.
bool session_link(Session *session, tl_module *module);

// Loads and links the program, and finds its entry function.
bool session_load_entry(Session *session);

// The type as text that lasts until the VM gives out more.
const char *session_type_text(Session *session, const tl_type *type);
