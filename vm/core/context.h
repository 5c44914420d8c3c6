// What every stage works with: memory, the status stack, limits and threads.
//
// Throughout the library, a function that returns false or NULL has already pushed the cause on its
// context's status stack. Callers add what they know with `fail_within`, and pass the failure on.
#pragma once

#include <stdatomic.h>

#include "vm/core/arena.h"
#include "vm/core/heap.h"
#include "vm/core/status.h"
#include "vm/system/system.h"

typedef struct ThreadPool ThreadPool;

typedef struct Limits {
    size_t call_depth;
    int nesting; // of expressions, types, patterns and subgraphs
    int rank;
    uint64_t instructions; // steps in one call; 0 for no limit
    double seconds;        // for one call; 0 for no limit
} Limits;

// A host's function, which long work calls now and then.
typedef struct Heartbeat {
    void (*beat)(void *user);
    void *user;
    ThreadId thread; // the one that is using the context; no other beats
    double next_time;
} Heartbeat;

// Where random operators without a seed of their own get their numbers.
typedef struct Randomness {
    int64_t seed; // negative for the system's entropy
    uint64_t draws;
} Randomness;

// Used by one thread at a time, apart from `stop_requested`.
struct Context {
    Heap *heap;
    Arena scratch; // for the operator that is running
    Limits limits;
    Randomness randomness;
    int thread_count;
    ThreadPool *pool; // started by the first job that is large enough
    atomic_bool stop_requested;
    Heartbeat *heartbeat; // may be NULL
    double deadline;      // on the monotonic clock; 0 for none
    int depth;
    uintptr_t stack_floor;
    Status status;
};

// Sets the default limits and thread count. Returns false, with no status, when memory ran out.
bool context_open(Context *context, const Allocator *allocator);
void context_close(Context *context);

// A block for `heap_free`.
void *context_allocate(Context *context, size_t size);
void *context_allocate_for(Context *context, size_t size, Lifetime lifetime);

void context_report(Context *context, StatusCode code, const char *format, ...) PRINTF_LIKE(3);
void context_explain(Context *context, const char *format, ...) PRINTF_LIKE(2);

// These are macros only so that compilers and analysers see that they evaluate to false.
#define fail(context, code, ...) (context_report(context, code, __VA_ARGS__), false)
#define fail_within(context, ...) (context_explain(context, __VA_ARGS__), false)
#define fail_here(context, source, span) (status_locate(&(context)->status, source, span), false)

// Calls the heartbeat if it is due. Looking for a stop does this too.
void context_beat(const Context *context);

// Whether the host has asked for a stop or the deadline has passed. Safe on worker threads.
bool context_must_stop(const Context *context);

// Fails if `context_must_stop`. Long loops call this every few milliseconds.
bool context_poll(Context *context);

// Brackets each level of a recursion that follows the input's nesting. Entering fails past the
// nesting limit or when the thread's stack runs low, and then must not be followed by leaving.
bool context_enter(Context *context);
void context_leave(Context *context);
