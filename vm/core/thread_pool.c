#include "vm/core/thread_pool.h"

#include <math.h>

#include "vm/core/sizes.h"

// In cycles: the smallest job worth sharing, the smallest part of a share worth taking from the
// core that has its data, and the longest stretch between looks at the clock.
static const double SHARED_JOB_COST = 14e3;
static const double GRAIN_COST = 4e5;
static const double LONGEST_PIECE_COST = 4e6;
// A large job leaves its result spread over the cores' caches. Gathering that on one core costs
// more than a hand-off, so the next few jobs are shared from a smaller size on.
static const double FOLLOWING_JOB_COST = 4e3;
enum { FOLLOWING_JOBS = 8 };
// A worker stays awake over the gaps between one call's kernels, and no longer.
static const double SPIN_SECONDS = 300e-6;

enum { MOST_GRAINS = 1 << 24, SPINS_PER_YIELD = 256, WORKER_STACK = 512 << 10 };
// Processors fetch cache lines in pairs.
enum { LINE_PAIR = 2 * CACHE_LINE };

typedef struct Range {
    RangeTask *task;
    void *data;
    int64_t stretch; // the most items between looks for a stop
} Range;

typedef struct Grains {
    _Alignas(uint64_t) uint32_t first;
    uint32_t end;
} Grains;

// One thread's part of a job. A cache line takes as long to pass between cores as hundreds of
// instructions, so this one says all: that there is work, what it is, and that it is done.
typedef struct Share {
    _Alignas(LINE_PAIR) _Atomic Grains unclaimed;
    atomic_uint unfinished; // grains
    // The rest may be read only by a thread that has claimed grains and not yet finished them.
    uint32_t grain_count;
    int64_t grain; // in items
    int64_t begin, end;
    Range range;
} Share;

typedef struct Worker {
    Share share;
    ThreadPool *pool;
    ThreadId thread;
    int index;
} Worker;

struct ThreadPool {
    void *block; // which holds the pool
    const Context *context;
    int process; // a forked child has the pool but not its threads
    int size;    // with the calling thread, which is worker 0
    atomic_bool closing;
    _Alignas(LINE_PAIR) atomic_uint jobs; // so far; sleepers wait for it to change
    atomic_int sleepers;
    int followers; // how many more small jobs to share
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

// The owner takes its grains from the front, and so mostly gets the same rows of successive
// kernels, which are in its cache. Others help from the back. Pieces shrink as the share does.
static bool claim(Share *share, bool is_owner, Grains *out_piece) {
    Grains left = atomic_load_explicit(&share->unclaimed, memory_order_relaxed);
    Grains rest;
    do {
        if (left.first == left.end) {
            return false;
        }
        uint32_t count = (left.end - left.first + 1) / 2;
        uint32_t cut = is_owner ? left.first + count : left.end - count;
        Grains front = {left.first, cut};
        Grains back = {cut, left.end};
        *out_piece = is_owner ? front : back;
        rest = is_owner ? back : front;
    } while (!atomic_compare_exchange_weak(&share->unclaimed, &left, rest));
    return true;
}

// Does a range in stretches, with a look for a stop before each.
static void run_range(const Context *context, const Range *range, int64_t begin, int64_t end,
                      int worker) {
    for (int64_t next; begin < end && !context_must_stop(context); begin = next) {
        next = begin + min_int(range->stretch, end - begin);
        range->task(range->data, begin, next, worker);
    }
}

// The last grain has the items that are left over.
static int64_t first_item(const Share *share, uint32_t grain) {
    return grain < share->grain_count ? share->begin + grain * share->grain : share->end;
}

static void work(ThreadPool *pool, int worker) {
    const int size = pool->size;
    for (int i = 0; i < size; i++) {
        Share *share = &pool->workers[worker + i < size ? worker + i : worker + i - size].share;
        uint32_t finished = 0;
        for (Grains piece; claim(share, i == 0, &piece); finished += piece.end - piece.first) {
            run_range(pool->context, &share->range, first_item(share, piece.first),
                      first_item(share, piece.end), worker);
        }
        if (finished) {
            atomic_fetch_sub(&share->unfinished, finished);
        }
    }
}

static bool is_wanted(const Worker *worker) {
    Grains left = atomic_load(&worker->share.unclaimed);
    return left.first != left.end || atomic_load(&worker->pool->closing);
}

static void await_work(const Worker *worker) {
    ThreadPool *pool = worker->pool;
    double bedtime = 0;
    for (unsigned spins = 1; !is_wanted(worker); spins++) {
        relax(spins);
        if (spins % SPINS_PER_YIELD) {
            continue;
        }
        if (bedtime == 0) {
            bedtime = monotonic_seconds() + SPIN_SECONDS;
        } else if (monotonic_seconds() > bedtime) {
            unsigned jobs = atomic_load(&pool->jobs);
            atomic_fetch_add(&pool->sleepers, 1);
            if (!is_wanted(worker)) {
                system_wait(&pool->jobs, jobs);
            }
            atomic_fetch_sub(&pool->sleepers, 1);
            bedtime = 0;
        }
    }
}

static void *serve(void *argument) {
    Worker *worker = argument;
    for (await_work(worker); !atomic_load(&worker->pool->closing); await_work(worker)) {
        work(worker->pool, worker->index);
    }
    return NULL;
}

// Starts as many threads as the system allows.
static ThreadPool *start_pool(Context *context) {
    int wanted = context->thread_count < MAX_THREADS ? context->thread_count : MAX_THREADS;
    char *block = heap_allocate(
        context->heap, LINE_PAIR + sizeof(ThreadPool) + (size_t)wanted * sizeof(Worker), LIVES_ON);
    if (!block) {
        return NULL;
    }
    ThreadPool *pool = (ThreadPool *)(block + -(uintptr_t)block % LINE_PAIR);
    *pool = (ThreadPool){block, context, system_process_id(), .size = 1};
    pool->workers[0] = (Worker){.pool = pool};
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
        atomic_fetch_add(&pool->jobs, 1);
        system_wake_all(&pool->jobs);
        for (int i = 1; i < pool->size; i++) {
            system_join_thread(pool->workers[i].thread);
        }
    }
    heap_free(pool ? pool->block : NULL);
}

// Asking for the process's id is a system call, so it is only done when the workers seem idle.
static bool was_forked(const ThreadPool *pool) {
    bool idle = atomic_load(&pool->sleepers) || atomic_load(&pool->jobs) % 64 == 0;
    return idle && pool->process != system_process_id();
}

static void post(Share *share, const Range *range, int64_t begin, int64_t count, int64_t grain) {
    const uint32_t grains = count < grain ? count > 0 : (uint32_t)(count / grain);
    share->grain_count = grains;
    share->grain = grain;
    share->begin = begin;
    share->end = begin + count;
    share->range = *range;
    atomic_store_explicit(&share->unfinished, grains, memory_order_relaxed);
    atomic_store_explicit(&share->unclaimed, ((Grains){0, grains}), memory_order_release);
}

// Only grains that a thread has claimed are waited for, so one that has lost its core, or does not
// exist after a fork, holds nothing up.
static void await_shares(const ThreadPool *pool) {
    for (int i = 0; i < pool->size; i++) {
        for (unsigned spins = 1; atomic_load(&pool->workers[i].share.unfinished); spins++) {
            relax(spins);
            context_beat(pool->context);
            if (spins % SPINS_PER_YIELD == 0 && pool->process != system_process_id()) {
                return; // the claim is from a thread that the fork left behind
            }
        }
    }
}

static void run_shared(ThreadPool *pool, const Range *range, int64_t count, int64_t grain) {
    const int size = pool->size;
    const int64_t each = count / size;
    const int64_t extra = count % size;
    // The caller's share comes last, so that a thread which is still looking around finds its own.
    for (int i = size - 1; i >= 0; i--) {
        post(&pool->workers[i].share, range, i * each + min_int(i, extra), each + (i < extra),
             grain);
    }
    atomic_fetch_add(&pool->jobs, 1);
    if (atomic_load(&pool->sleepers)) {
        system_wake_all(&pool->jobs);
    }
    work(pool, 0);
    await_shares(pool);
}

static int64_t items_within(double cost, double item_cost) {
    return cost > item_cost ? (int64_t)(cost / fmax(item_cost, 1e-3)) : 1;
}

static bool is_worth_sharing(ThreadPool *pool, double cost) {
    if (cost >= SHARED_JOB_COST || cost < FOLLOWING_JOB_COST || !pool || !pool->followers) {
        return cost >= SHARED_JOB_COST;
    }
    pool->followers--;
    return true;
}

bool parallel_for(Context *context, int64_t count, double item_cost, RangeTask *task, void *data) {
    double cost = (double)count * item_cost;
    if (!is_worth_sharing(context->pool, cost)) {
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
    const Range range = {task, data, items_within(LONGEST_PIECE_COST, item_cost)};
    if (pool && pool->size > 1 && count > 1) {
        pool->followers = cost >= SHARED_JOB_COST ? FOLLOWING_JOBS : pool->followers;
        run_shared(pool, &range, count,
                   max_int(items_within(GRAIN_COST, item_cost), count / MOST_GRAINS));
    } else {
        run_range(context, &range, 0, count, 0);
    }
    return context_poll(context);
}
