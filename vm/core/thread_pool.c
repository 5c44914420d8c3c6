#include "vm/core/thread_pool.h"

#include <math.h>

// In cycles: the smallest job worth sharing, and the longest stretch between looks at the clock.
static const double SHARED_JOB_COST = 14e3;
static const double LONGEST_PIECE_COST = 4e6;
// A worker stays awake over the gaps between one call's kernels, and no longer.
static const double SPIN_SECONDS = 300e-6;

enum { PIECES_PER_THREAD = 8, SPINS_PER_YIELD = 256, WORKER_STACK = 512 << 10 };

// Each thread starts on its own share of the range, so that successive kernels find their data in
// the same core's cache, and then helps with the others'.
typedef struct Share {
    atomic_int_fast64_t next;
    int64_t end;
    char padding[2 * (size_t)CACHE_LINE - 2 * sizeof(int64_t)];
} Share;

typedef struct Worker {
    ThreadPool *pool;
    ThreadId thread;
    int index;
    Share share;
} Worker;

struct ThreadPool {
    const Context *context;
    int process; // a forked child has the pool but not its threads
    int size;    // with the calling thread, which is worker 0
    RangeTask *task;
    void *data;
    int64_t piece;
    // Odd while a job is open. The caller waits only for workers that entered it, so one that has
    // lost its core, or does not exist after a fork, holds nothing up.
    atomic_uint epoch;
    atomic_int entered;
    atomic_int sleepers;
    atomic_bool closing;
    Worker workers[];
};

static void relax(unsigned spins) {
    if (spins % SPINS_PER_YIELD == 0) {
        system_yield();
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void work(ThreadPool *pool, int worker) {
    for (int i = 0; i < pool->size; i++) {
        Share *share = &pool->workers[(worker + i) % pool->size].share;
        while (atomic_load_explicit(&share->next, memory_order_relaxed) < share->end) {
            int64_t begin = atomic_fetch_add(&share->next, pool->piece);
            if (begin >= share->end || context_must_stop(pool->context)) {
                break;
            }
            int64_t end = share->end - begin < pool->piece ? share->end : begin + pool->piece;
            pool->task(pool->data, begin, end, worker);
        }
    }
}

static unsigned await_new_epoch(ThreadPool *pool, unsigned seen) {
    double bedtime = monotonic_seconds() + SPIN_SECONDS;
    unsigned epoch;
    for (unsigned spins = 1; (epoch = atomic_load(&pool->epoch)) == seen; spins++) {
        relax(spins);
        if (spins % SPINS_PER_YIELD == 0 && monotonic_seconds() > bedtime) {
            atomic_fetch_add(&pool->sleepers, 1);
            system_wait(&pool->epoch, seen);
            atomic_fetch_sub(&pool->sleepers, 1);
        }
    }
    return epoch;
}

static void *serve(void *argument) {
    Worker *worker = argument;
    ThreadPool *pool = worker->pool;
    for (unsigned epoch = 0; !atomic_load(&pool->closing);) {
        epoch = await_new_epoch(pool, epoch);
        if (epoch % 2 == 1) {
            atomic_fetch_add(&pool->entered, 1);
            if (atomic_load(&pool->epoch) == epoch) {
                work(pool, worker->index);
            }
            atomic_fetch_sub(&pool->entered, 1);
        }
    }
    return NULL;
}

// Starts as many threads as the system allows.
static ThreadPool *start_pool(Context *context) {
    int wanted = context->thread_count < MAX_THREADS ? context->thread_count : MAX_THREADS;
    ThreadPool *pool =
        heap_allocate(context->heap, sizeof *pool + (size_t)wanted * sizeof(Worker), LIVES_ON);
    if (!pool) {
        return NULL;
    }
    *pool = (ThreadPool){.context = context, .process = system_process_id(), .size = 1};
    for (; pool->size < wanted; pool->size++) {
        Worker *worker = &pool->workers[pool->size];
        *worker = (Worker){.pool = pool, .index = pool->size};
        if (!system_start_thread(&worker->thread, WORKER_STACK, serve, worker)) {
            break;
        }
    }
    return pool;
}

void thread_pool_destroy(ThreadPool *pool) {
    if (pool && pool->process == system_process_id()) {
        atomic_store(&pool->closing, true);
        atomic_fetch_add(&pool->epoch, 2);
        system_wake_all(&pool->epoch);
        for (int i = 1; i < pool->size; i++) {
            system_join_thread(pool->workers[i].thread);
        }
    }
    heap_free(pool);
}

// Asking for the process's id is a system call, so it is only done when the workers seem idle.
static bool was_forked(const ThreadPool *pool) {
    bool idle = atomic_load(&pool->sleepers) || atomic_load(&pool->epoch) % 128 == 0;
    return idle && pool->process != system_process_id();
}

static void run_shared(ThreadPool *pool, int64_t count) {
    int64_t each = count / pool->size;
    int64_t extra = count % pool->size;
    int64_t begin = 0;
    for (int i = 0; i < pool->size; i++) {
        Share *share = &pool->workers[i].share;
        atomic_store_explicit(&share->next, begin, memory_order_relaxed);
        begin += each + (i < extra);
        share->end = begin;
    }
    atomic_fetch_add(&pool->epoch, 1);
    if (atomic_load(&pool->sleepers)) {
        system_wake_all(&pool->epoch);
    }
    work(pool, 0);
    atomic_fetch_add(&pool->epoch, 1);
    for (unsigned spins = 1; atomic_load(&pool->entered); spins++) {
        relax(spins);
        context_beat(pool->context);
        if (spins % SPINS_PER_YIELD == 0 && pool->process != system_process_id()) {
            break; // the count is from a thread that the fork left behind
        }
    }
}

static int64_t items_within(double cost, double item_cost) {
    return cost > item_cost ? (int64_t)(cost / fmax(item_cost, 1e-3)) : 1;
}

bool parallel_for(Context *context, int64_t count, double item_cost, RangeTask *task, void *data) {
    double cost = (double)count * item_cost;
    if (cost < SHARED_JOB_COST) {
        if (count > 0) {
            task(data, 0, count, 0);
        }
        return true;
    }
    if (context->pool && was_forked(context->pool)) {
        thread_pool_destroy(context->pool);
        context->pool = NULL;
    }
    if (!context->pool && context->thread_count > 1 && count > 1) {
        context->pool = start_pool(context);
    }
    ThreadPool *pool = context->pool;
    if (pool && pool->size > 1 && count > 1) {
        double piece_cost = fmax(cost / (pool->size * PIECES_PER_THREAD), SHARED_JOB_COST / 2);
        pool->task = task;
        pool->data = data;
        pool->piece = items_within(fmin(piece_cost, LONGEST_PIECE_COST), item_cost);
        run_shared(pool, count);
    } else {
        int64_t piece = items_within(LONGEST_PIECE_COST, item_cost);
        for (int64_t begin = 0; begin < count && !context_must_stop(context); begin += piece) {
            task(data, begin, count - begin < piece ? count : begin + piece, 0);
        }
    }
    return context_poll(context);
}
