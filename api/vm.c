// VMs: their lifetime, settings and errors.
#include <math.h>
#include <stdlib.h>

#include "api/entry.h"
#include "vm/core/thread_pool.h"

const char *tl_version(void) { return TVMLITE_VERSION; }

static bool open_vm(tl_vm *vm, const tl_allocator *host) {
    memset(vm, 0, offsetof(tl_vm, error));
    vm->allocator = host ? *host : (tl_allocator){0};
    vm->optimise = true;
    vm->temporary.context = &vm->machine.context;
    vm->text.context = &vm->machine.context;
    vm->c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    Allocator allocator = {vm->allocator.allocate, vm->allocator.release, vm->allocator.user};
    // Finding the machine's limits takes floating-point arithmetic.
    float_mode_enter(&vm->host_float_mode);
    bool opened = vm_open(&vm->machine, host ? &allocator : NULL);
    float_mode_leave(&vm->host_float_mode);
    return opened && vm->c_locale;
}

tl_status tl_vm_create(const tl_allocator *allocator, tl_vm **out_vm) {
    if (out_vm) {
        *out_vm = NULL;
    }
    if (!out_vm || (allocator && (!allocator->allocate || !allocator->release))) {
        return TL_USAGE_ERROR;
    }
    tl_vm *vm = allocator ? allocator->allocate(allocator->user, sizeof *vm) : malloc(sizeof *vm);
    if (!vm || !open_vm(vm, allocator)) {
        tl_vm_release(vm);
        return TL_OUT_OF_MEMORY;
    }
    *out_vm = vm;
    return TL_OK;
}

void api_free_vm(tl_vm *vm) {
    text_release(&vm->text);
    arena_release(&vm->shapes_arena);
    arena_release(&vm->results_arena);
    arena_release(&vm->links_arena);
    vm_close(&vm->machine);
    if (vm->c_locale) {
        freelocale(vm->c_locale);
    }
    if (vm->allocator.release) {
        vm->allocator.release(vm->allocator.user, vm, sizeof *vm);
    } else {
        free(vm);
    }
}

static void skip_beat(void *user) { (void)user; }

void tl_vm_release(tl_vm *vm) {
    if (vm && !atomic_exchange(&vm->is_busy, true)) {
        api_free_vm(vm);
    } else if (vm) {
        // What the callbacks were given may be gone too.
        vm->is_released = true;
        vm->heartbeat.beat = skip_beat;
        vm->observer = NULL;
    }
}

// Up to here, doubles hold every whole number.
#define LARGEST_COUNT 0x1p53

static const struct {
    const char *name;
    double lowest;
    double highest;
} SETTINGS[] = {
    [TL_THREADS] = {"thread count", 1, MAX_THREADS},
    [TL_OPTIMISE] = {"optimisation level", 0, 1},
    [TL_MEMORY_LIMIT] = {"memory limit", 1, LARGEST_COUNT},
    [TL_CALL_DEPTH_LIMIT] = {"call depth limit", 1, INT32_MAX},
    [TL_NESTING_LIMIT] = {"nesting limit", 1, INT32_MAX},
    [TL_RANK_LIMIT] = {"rank limit", 0, MAX_RANK},
    [TL_INSTRUCTION_LIMIT] = {"instruction limit", 0, LARGEST_COUNT},
    [TL_TIMEOUT] = {"timeout", 0, INT32_MAX},
    [TL_SEED] = {"seed", -1, LARGEST_COUNT - 1},
    [TL_QUANTIZE] = {"bits of quantised weights", 0, 8},
};

static bool check_setting(Context *context, tl_setting setting, double value) {
    if ((size_t)setting >= COUNT_OF(SETTINGS)) {
        return fail(context, STATUS_USAGE, "there is no setting number %d", (int)setting);
    }
    if (setting == TL_QUANTIZE) {
        return value == 8 || value == 4 || value == 0 ||
               fail(context, STATUS_USAGE, "expected the %s to be 8, 4 or 0, but found %.16g",
                    SETTINGS[setting].name, value);
    }
    double lowest = SETTINGS[setting].lowest;
    double highest = SETTINGS[setting].highest;
    bool is_count = setting != TL_TIMEOUT;
    return (value >= lowest && value <= highest && (!is_count || value == floor(value))) ||
           fail(context, STATUS_USAGE,
                "expected the %s to be a %snumber from %.0f to %.0f, but found %.16g",
                SETTINGS[setting].name, is_count ? "whole " : "", lowest, highest, value);
}

static bool change_setting(tl_vm *vm, tl_setting setting, double value) {
    Context *context = &vm->machine.context;
    switch (setting) {
    case TL_THREADS:
        thread_pool_destroy(context->pool);
        context->pool = NULL;
        context->thread_count = (int)value;
        break;
    case TL_OPTIMISE:
        vm->optimise = value != 0;
        break;
    case TL_MEMORY_LIMIT:
        vm_shrink(&vm->machine);
        heap_set_limit(context->heap, (size_t)fmin(value, (double)(SIZE_MAX / 2)));
        break;
    case TL_CALL_DEPTH_LIMIT:
        context->limits.call_depth = (size_t)value;
        break;
    case TL_NESTING_LIMIT:
        context->limits.nesting = (int)value;
        break;
    case TL_RANK_LIMIT:
        context->limits.rank = (int)value;
        break;
    case TL_INSTRUCTION_LIMIT:
        context->limits.instructions = (uint64_t)value;
        break;
    case TL_TIMEOUT:
        context->limits.seconds = value;
        break;
    case TL_SEED:
        context->randomness = (Randomness){(int64_t)value};
        break;
    case TL_QUANTIZE:
        vm->weight_bits = (int)value;
        break;
    }
    return true;
}

tl_status tl_set(tl_vm *vm, tl_setting setting, double value) {
    API_RUN(vm, check_setting(context, setting, value) && change_setting(vm, setting, value));
}

static bool add_shape(Arena *arena, InputShapes *shapes, const tl_shape *shape) {
    Context *context = arena->context;
    if (!REQUIRE(shape->name) || (shape->rank > 0 && !REQUIRE(shape->dims))) {
        return false;
    }
    if (shape->rank < 0 || shape->rank > MAX_RANK) {
        return fail(context, STATUS_USAGE, "expected a rank from 0 to %d for %%%s, but found %d",
                    MAX_RANK, shape->name, shape->rank);
    }
    if (input_shape_find(shapes, shape->name)) {
        return fail(context, STATUS_USAGE, "%%%s is given two shapes", shape->name);
    }
    InputShape copy = {arena_string(arena, shape->name, strlen(shape->name)), {shape->rank}};
    for (int i = 0; i < shape->rank; i++) {
        copy.shape.dims[i] = shape->dims[i] < 0 ? DIM_ANY : shape->dims[i];
    }
    return copy.name && ARRAY_PUSH(arena, shapes, copy);
}

static bool set_shapes(tl_vm *vm, const tl_shape *shapes, size_t count) {
    Arena arena = {.context = &vm->machine.context};
    InputShapes copies = {0};
    bool done = true;
    for (size_t i = 0; done && i < count; i++) {
        done = add_shape(&arena, &copies, &shapes[i]);
    }
    arena_release(done ? &vm->shapes_arena : &arena);
    if (done) {
        vm->shapes_arena = arena;
        vm->shapes = copies;
    }
    return done;
}

tl_status tl_set_shapes(tl_vm *vm, const tl_shape *shapes, size_t count) {
    API_RUN(vm, (!count || REQUIRE(shapes)) && set_shapes(vm, shapes, count));
}

static bool set_results(tl_vm *vm, const char *const *names, size_t count) {
    Context *context = &vm->machine.context;
    Arena arena = {.context = context};
    ResultNames copies = {0};
    bool done = true;
    for (size_t i = 0; done && i < count; i++) {
        const char *copy =
            REQUIRE(names[i]) ? arena_string(&arena, names[i], strlen(names[i])) : NULL;
        done = copy && ARRAY_PUSH(&arena, &copies, copy);
    }
    arena_release(done ? &vm->results_arena : &arena);
    if (done) {
        vm->results_arena = arena;
        vm->results = copies;
    }
    return done;
}

tl_status tl_set_results(tl_vm *vm, const char *const *names, size_t count) {
    API_RUN(vm, (!count || REQUIRE(names)) && set_results(vm, names, count));
}

double tl_get(const tl_vm *vm, tl_setting setting) {
    if (!vm || (size_t)setting >= COUNT_OF(SETTINGS)) {
        return 0;
    }
    const Context *context = &vm->machine.context;
    const double values[COUNT_OF(SETTINGS)] = {
        [TL_THREADS] = context->thread_count,
        [TL_OPTIMISE] = vm->optimise,
        [TL_MEMORY_LIMIT] = (double)heap_limit(context->heap),
        [TL_CALL_DEPTH_LIMIT] = (double)context->limits.call_depth,
        [TL_NESTING_LIMIT] = context->limits.nesting,
        [TL_RANK_LIMIT] = context->limits.rank,
        [TL_INSTRUCTION_LIMIT] = (double)context->limits.instructions,
        [TL_TIMEOUT] = context->limits.seconds,
        [TL_SEED] = (double)context->randomness.seed,
        [TL_QUANTIZE] = vm->weight_bits,
    };
    return values[setting];
}

_Static_assert(ATOMIC_BOOL_LOCK_FREE == 2, "signal handlers may ask for a stop");

void tl_interrupt(tl_vm *vm) {
    if (vm) {
        atomic_store(&vm->machine.context.stop_requested, true);
    }
}

void tl_withdraw_interrupt(tl_vm *vm) {
    if (vm) {
        atomic_store(&vm->machine.context.stop_requested, false);
    }
}

static bool set_heartbeat(tl_vm *vm, void (*beat)(void *user), void *user) {
    vm->heartbeat = (Heartbeat){.beat = beat, .user = user};
    vm->machine.context.heartbeat = beat ? &vm->heartbeat : NULL;
    return true;
}

tl_status tl_set_heartbeat(tl_vm *vm, void (*beat)(void *user), void *user) {
    API_RUN(vm, set_heartbeat(vm, beat, user));
}

const char *tl_error(tl_vm *vm) {
    if (!vm) {
        return "error: there is no VM\n";
    }
    status_render(&vm->machine.context.status, vm->error, sizeof vm->error);
    return vm->error;
}

bool tl_error_frame(const tl_vm *vm, size_t index, tl_frame *out_frame) {
    if (!vm || !out_frame || index >= (size_t)vm->machine.context.status.count) {
        return false;
    }
    const StatusFrame *frame = &vm->machine.context.status.frames[index];
    const Place *place = &frame->place;
    *out_frame = (tl_frame){frame->message, place->file, place->line, place->column};
    return true;
}
