#include "vm/core/context.h"

#include "vm/core/sizes.h"
#include "vm/core/thread_pool.h"

enum {
    DEFAULT_CALL_DEPTH = 2000000,
    DEFAULT_NESTING = 5000,
    // Finding the stack's end is slow on a main thread, so shallow programs skip it.
    UNCHECKED_DEPTH = 16,
    // Enough for the deepest leaf: a kernel that is run to fold a constant.
    STACK_RESERVE = 96 << 10,
};

static const double HEARTBEAT_SECONDS = 0.04;

bool context_open(Context *context, const Allocator *allocator) {
    context->heap = heap_create(allocator, system_memory());
    context->scratch = (Arena){.context = context};
    context->limits =
        (Limits){.call_depth = DEFAULT_CALL_DEPTH, .nesting = DEFAULT_NESTING, .rank = MAX_RANK};
    context->randomness = (Randomness){.seed = -1};
    context->thread_count = system_cores();
    context->pool = NULL;
    atomic_init(&context->stop_requested, false);
    context->heartbeat = NULL;
    context->deadline = 0;
    context->depth = 0;
    context->stack_floor = 0;
    status_clear(&context->status);
    return context->heap;
}

void context_close(Context *context) {
    thread_pool_destroy(context->pool);
    arena_release(&context->scratch);
    heap_close(context->heap);
}

void *context_allocate_for(Context *context, size_t size, Lifetime lifetime) {
    void *block = heap_allocate(context->heap, size, lifetime);
    if (!block) {
        context_report(context, STATUS_MEMORY,
                       "out of memory: cannot allocate %zu bytes with %zu in use (the memory limit "
                       "is %zu bytes)",
                       size, heap_bytes_in_use(context->heap), heap_limit(context->heap));
    }
    return block;
}

void *context_allocate(Context *context, size_t size) {
    return context_allocate_for(context, size, LIVES_ON);
}

void context_report(Context *context, StatusCode code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    status_set(&context->status, code, format, arguments);
    va_end(arguments);
}

void context_explain(Context *context, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    status_push(&context->status, format, arguments);
    va_end(arguments);
}

void context_beat(const Context *context) {
    Heartbeat *heartbeat = context->heartbeat;
    if (heartbeat && heartbeat->thread == system_current_thread() &&
        coarse_monotonic_seconds() >= heartbeat->next_time) {
        heartbeat->beat(heartbeat->user);
        heartbeat->next_time = coarse_monotonic_seconds() + HEARTBEAT_SECONDS;
    }
}

bool context_must_stop(const Context *context) {
    context_beat(context);
    return atomic_load_explicit(&context->stop_requested, memory_order_relaxed) ||
           (context->deadline > 0 && monotonic_seconds() > context->deadline);
}

bool context_poll(Context *context) {
    if (!context_must_stop(context)) {
        return true;
    }
    if (atomic_load(&context->stop_requested)) {
        return fail(context, STATUS_INTERRUPTED, "interrupted");
    }
    return fail(context, STATUS_LIMIT, "the run passed the timeout of %g seconds",
                context->limits.seconds);
}

// The lowest address that recursion may reach on this thread, or 1 if that is unknown.
static uintptr_t find_stack_floor(uintptr_t here) {
    uintptr_t bottom;
    size_t size = system_find_stack(&bottom);
    return here - bottom < size ? bottom + STACK_RESERVE : 1;
}

bool context_enter(Context *context) {
    if (context->depth >= context->limits.nesting) {
        return fail(context, STATUS_PROGRAM, "nested deeper than the nesting limit of %d",
                    context->limits.nesting);
    }
    if (context->depth >= UNCHECKED_DEPTH) {
        uintptr_t here = (uintptr_t)__builtin_frame_address(0);
        if (!context->stack_floor) {
            context->stack_floor = find_stack_floor(here);
        }
        if (here < context->stack_floor) {
            return fail(context, STATUS_PROGRAM,
                        "nested %d deep, which is more than this thread's stack can hold",
                        context->depth);
        }
    }
    context->depth++;
    return true;
}

void context_leave(Context *context) {
    if (--context->depth == 0) {
        context->stack_floor = 0; // the next user may be another thread
    }
}
