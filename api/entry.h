// What every API function does on its way in and out, and what the public handles really are.
#pragma once

#include <locale.h>

#include "api/float_mode.h"
#include "include/tvmlite.h"
#include "vm/bytecode/input_shapes.h"
#include "vm/bytecode/results.h"
#include "vm/run/vm.h"

typedef ARRAY(tl_link) Links;

// NULL if there is none.
const tl_link *links_find(const Links *links, const char *name);

struct tl_vm {
    Vm machine;
    tl_allocator allocator; // of this struct; zeroed for malloc
    bool optimise;
    int weight_bits; // 0 unless modules are to be quantised
    InputShapes shapes;
    Arena shapes_arena;
    ResultNames results;
    Arena results_arena;
    Links links;
    Arena links_arena;
    atomic_bool is_busy;
    bool is_released; // by a callback, so the operation that is under way ends by freeing the VM
    Heartbeat heartbeat;
    locale_t c_locale;
    tl_observer observer;
    void *observer_user;
    // These six last for one operation.
    Object *held[2];
    int held_count;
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
    bool calls_no_host;    // no extern function, and no value whose release the host could see
    Map parameter_indices; // by name, once one has been bound
};

struct tl_module {
    Resource resource;
    Module *code;
    bool optimise;
    int weight_bits;
    _Atomic ThreadId planning_thread; // or 0
    size_t function_count;
    tl_function functions[]; // the public ones
};

// A tl_value is an Object, with scalars boxed, and a tl_type is a Type.
static inline Object *object_of(const tl_value *value) { return (Object *)value; }
static inline const Type *type_of(const tl_type *type) { return (const Type *)type; }

// Takes the VM for one operation, clears its status, and puts the host's locale and floating-point
// mode aside. NULL if the VM is NULL or busy, which has no status to be reported on.
Context *api_enter(tl_vm *vm);

// Keeps a module or a value alive until the operation ends, whatever callbacks release. Always
// true.
static inline bool api_hold(tl_vm *vm, const void *handle) {
    vm->held[vm->held_count++] = object_retain((Object *)handle);
    return true;
}

// Frees a VM that is not in use.
void api_free_vm(tl_vm *vm);

// Undoes `api_enter`, and gives the operation's status. The VM may be gone afterwards.
tl_status api_leave(tl_vm *vm, bool succeeded);

// The body of an API function. `work` may use `context`, and is true if it succeeds.
#define API_RUN(vm, work)                                                                          \
    Context *context = api_enter(vm);                                                              \
    return context ? api_leave(vm, work) : TL_USAGE_ERROR

// The same for a function that gives something out, which is NULL unless it succeeds.
#define API_GIVE(vm, out, work) API_GIVE_FOR(vm, out, NULL, 0, work)

// The same where `out` may be one of the `count` handles in `inputs`, which a failure then spares.
#define API_GIVE_FOR(vm, out, inputs, count, work)                                                 \
    Context *context = api_enter(vm);                                                              \
    __typeof__(*(out)) given = context && REQUIRE(out) ? (__typeof__(*(out)))(work) : NULL;        \
    if ((out) && (given || !is_among(out, inputs, count))) {                                       \
        *(out) = given;                                                                            \
    }                                                                                              \
    return context ? api_leave(vm, given) : TL_USAGE_ERROR

static inline bool is_among(const void *place, tl_value *const *handles, size_t count) {
    return handles && ((uintptr_t)place - (uintptr_t)handles) / sizeof(tl_value *) < count;
}

// Whether a pointer parameter is there.
#define REQUIRE(pointer) ((pointer) || fail(context, STATUS_USAGE, "%s is NULL", #pointer))

// The same for a module or a value that is used across callbacks, or for a function's module.
#define HOLD(handle) (REQUIRE(handle) && api_hold(vm, handle))
#define HOLD_FUNCTION(function) (REQUIRE(function) && api_hold(vm, (function)->module))

// Quantises the weights that the module has so far, if it was loaded with TL_QUANTIZE.
bool api_quantize(Context *context, const tl_module *module);

// Plans the module unless it has a plan.
bool api_plan(Context *context, tl_module *module);

// Fails in a callback from the module's own planning, which could never be waited for.
bool api_check_not_planning(Context *context, const tl_module *module);

// Fails unless the module can still be changed. `action` is as in "bind weights".
bool api_check_unplanned(Context *context, const tl_module *module, const char *action);

// Starts the VM's next `out_text`, and finishes it: NULL if memory ran out.
Text *api_start_text(tl_vm *vm);
const char *api_finish_text(tl_vm *vm);
