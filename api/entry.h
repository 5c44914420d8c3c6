// What every API function does on its way in and out, and what the public handles really are.
#pragma once

#include <locale.h>

#include "api/float_mode.h"
#include "include/tvmlite.h"
#include "vm/run/vm.h"

struct tl_vm {
    Vm machine;
    tl_allocator allocator; // of this struct; zeroed for malloc
    bool optimise;
    atomic_bool is_busy;
    Heartbeat heartbeat;
    locale_t c_locale;
    tl_observer observer;
    void *observer_user;
    // These four last for one operation.
    locale_t host_locale;
    FloatMode host_float_mode;
    Arena temporary;
    Map line_indices; // for the observer, by source; in `temporary`
    Text text;        // the last `out_text`
    // Inline, so that it can say that memory ran out.
    char error[sizeof(Status)];
};

struct tl_function {
    tl_module *module;
    uint32_t index;
    Function *code;
    Map parameter_indices; // by name, once one has been bound
};

struct tl_module {
    Resource resource;
    Module *code;
    bool optimise;
    size_t function_count;
    tl_function functions[]; // the public ones
};

// A tl_value is an Object, with scalars boxed, and a tl_type is a Type.
static inline Object *object_of(const tl_value *value) { return (Object *)value; }
static inline const Type *type_of(const tl_type *type) { return (const Type *)type; }

// Takes the VM for one operation, clears its status, and puts the host's locale and floating-point
// mode aside. NULL if the VM is NULL or busy, which has no status to be reported on.
Context *api_enter(tl_vm *vm);

// Undoes `api_enter`, and gives the operation's status.
tl_status api_leave(tl_vm *vm, bool succeeded);

// The body of an API function. `work` may use `context`, and is true if it succeeds.
#define API_RUN(vm, work)                                                                          \
    Context *context = api_enter(vm);                                                              \
    return context ? api_leave(vm, work) : TL_USAGE_ERROR

// The same for a function that gives something out, which is NULL unless it succeeds.
#define API_GIVE(vm, out, work)                                                                    \
    if (out) {                                                                                     \
        *(out) = NULL;                                                                             \
    }                                                                                              \
    API_RUN(vm, REQUIRE(out) && (*(out) = (__typeof__(*(out)))(work)) != NULL)

// Whether a pointer parameter is there.
#define REQUIRE(pointer) ((pointer) || fail(context, STATUS_USAGE, "%s is NULL", #pointer))

// Starts the VM's next `out_text`, and finishes it: NULL if memory ran out.
Text *api_start_text(tl_vm *vm);
const char *api_finish_text(tl_vm *vm);
