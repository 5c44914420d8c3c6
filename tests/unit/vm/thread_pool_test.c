// The pool does each item once, whatever the sizes, and no two threads share a worker's number.
#include "tests/support/suite.h"
#undef fail // Check has one too

#include "vm/core/thread_pool.h"

enum { MOST_ITEMS = 1000, MOST_WORKERS = 5, JOBS = 3000 };

typedef struct Tally {
    int visits[MOST_ITEMS];
    atomic_bool is_busy[MOST_WORKERS];
    atomic_int clashes;
    atomic_int arrivals;
} Tally;

static void visit(void *data, int64_t begin, int64_t end, int worker) {
    Tally *tally = data;
    tally->clashes += atomic_exchange(&tally->is_busy[worker], true) || begin >= end;
    for (int64_t i = begin; i < end; i++) {
        tally->visits[i]++;
    }
    tally->is_busy[worker] = false;
}

START_TEST(each_item_is_done_once) {
    static const double COSTS[] = {0, 50, 3e3, 1e5, 1e7};
    Context context;
    ck_assert(context_open(&context, NULL));
    context.thread_count = _i;
    int faults = 0;
    for (int job = 0; job < JOBS; job++) {
        Tally tally = {0};
        const int count = job % 3 ? job * 37 % MOST_ITEMS : job % 7;
        faults += !parallel_for(&context, count, COSTS[job % COUNT_OF(COSTS)], visit, &tally);
        for (int i = 0; i < MOST_ITEMS; i++) {
            faults += tally.visits[i] != (i < count);
        }
        faults += tally.clashes;
    }
    ck_assert_int_eq(faults, 0);
    context_close(&context);
}

// Returns only once both items have been started.
static void meet(void *data, int64_t begin, int64_t end, int worker) {
    (void)begin, (void)end, (void)worker;
    Tally *tally = data;
    for (tally->arrivals++; tally->arrivals < 2;) {
        system_yield();
    }
}

START_TEST(a_sleeping_worker_wakes_for_a_job) {
    Context context;
    ck_assert(context_open(&context, NULL));
    context.thread_count = 2;
    for (int pause = 0; pause < 1000; pause += 25) {
        system_sleep(pause);
        ck_assert(parallel_for(&context, 2, 1e7, meet, &(Tally){0}));
    }
    context_close(&context);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, each_item_is_done_once, 1, MOST_WORKERS + 1);
    tcase_add_test(tests, a_sleeping_worker_wakes_for_a_job);
}
