#include "vm/system/system.h"

#include <limits.h>
#include <linux/futex.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int system_process_id(void) { return getpid(); }

bool system_entropy(void *to, size_t size) { return getentropy(to, size) == 0; }

static double read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double monotonic_seconds(void) { return read_clock(CLOCK_MONOTONIC); }

double coarse_monotonic_seconds(void) { return read_clock(CLOCK_MONOTONIC_COARSE); }

ThreadId system_current_thread(void) { return pthread_self(); }

bool system_start_thread(ThreadId *out_thread, size_t stack_size, void *run(void *), void *user) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    bool is_started = pthread_create(out_thread, &attributes, run, user) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return is_started;
}

void system_join_thread(ThreadId thread) { pthread_join(thread, NULL); }

size_t system_find_stack(uintptr_t *out_bottom) {
    pthread_attr_t attributes;
    void *bottom = NULL;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &bottom, &size);
        pthread_attr_destroy(&attributes);
    }
    *out_bottom = (uintptr_t)bottom;
    return size;
}

void system_yield(void) { sched_yield(); }

void system_sleep(int microseconds) { usleep((useconds_t)microseconds); }

void system_wait(atomic_uint *word, unsigned value) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
}

void system_wake_all(atomic_uint *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

void system_advise(void *pages, size_t size, PageAdvice advice) {
    madvise(pages, size, advice == PAGES_HUGE ? MADV_HUGEPAGE : MADV_DONTNEED);
}

void system_trim_malloc(void) { malloc_trim(0); }
