#include "vm/core/heap.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

#include "vm/core/sanitizer.h"
#include "vm/system/system.h"

// Sizes are rounded up to one of eight steps in each doubling, which wastes at most an eighth.
enum { STEP_BITS = 3, SMALL_STEP = 32, SMALL_LIMIT = SMALL_STEP << STEP_BITS };
enum { CLASS_COUNT = 64 << STEP_BITS, CACHE_SLACK = 1 << 20 };
enum { LARGEST_PAGE = 64 << 10, MANY_BLOCKS = 64, LIMIT_PER_LOAN = 2 << STEP_BITS };

typedef struct Block {
    union {
        Heap *heap;         // while in use
        struct Block *next; // while cached
    };
    size_t size; // with this header
} Block;

// In the size of a cached block that `heap_trim` has seen. Such sizes are multiples of SMALL_STEP.
enum { STALE = 1 };

struct Heap {
    Allocator allocator;
    size_t limit;
    atomic_size_t shares; // the owner, and each block taken from the allocator
    atomic_size_t bytes;
    atomic_bool caching;
    // Guards the rest. A thread that finds it taken goes around the cache instead of waiting.
    atomic_flag busy;
    atomic_size_t cached_bytes; // which any thread may read
    size_t peak_live_bytes;
    size_t largest_class;  // that has been cached
    size_t largest_wanted; // the class, since the cache was trimmed
    Block *cached[CLASS_COUNT];
};

// Advises the system about the whole pages of this size within a block.
static void advise(char *block, size_t size, size_t page, PageAdvice advice) {
    size_t skip = -(uintptr_t)block % page;
    if (block && size >= skip + page) {
        system_advise(block + skip, (size - skip) / page * page, advice);
    }
}

// Large tensors are faster with fewer TLB misses and page faults.
static void *system_allocate(void *user, size_t size) {
    (void)user;
    char *block = malloc(size);
    advise(block, size, HUGE_PAGE, PAGES_HUGE);
    return block;
}

// malloc may keep a large block resident, and weights would then be held twice after all.
static void system_release(void *user, void *block, size_t size) {
    (void)user;
    if (size > 4 * LARGEST_PAGE) {
        advise(block, size, LARGEST_PAGE, PAGES_UNUSED);
    }
    free(block);
}

Heap *heap_create(const Allocator *allocator, size_t limit) {
    Allocator chosen = allocator ? *allocator : (Allocator){system_allocate, system_release, NULL};
    Heap *heap = chosen.allocate(chosen.user, sizeof *heap);
    if (heap) {
        *heap = (Heap){.allocator = chosen, .limit = limit, .shares = 1, .busy = ATOMIC_FLAG_INIT};
    }
    return heap;
}

static void drop_share(Heap *heap) {
    if (atomic_fetch_sub(&heap->shares, 1) == 1) {
        heap->allocator.release(heap->allocator.user, heap, sizeof *heap);
    }
}

static bool try_lock(Heap *heap) {
    return !atomic_flag_test_and_set_explicit(&heap->busy, memory_order_acquire);
}

static void unlock(Heap *heap) { atomic_flag_clear_explicit(&heap->busy, memory_order_release); }

static bool is_caching(const Heap *heap) {
    return atomic_load_explicit(&heap->caching, memory_order_relaxed);
}

// Returns the class that holds `*size`, and rounds the size up to it.
static size_t size_class(size_t *size) {
    int shift = *size <= SMALL_LIMIT ? __builtin_ctz(SMALL_STEP)
                                     : 63 - __builtin_clzll(*size - 1) - STEP_BITS;
    size_t steps = ((*size - 1) >> shift) + 1;
    *size = steps << shift;
    return ((size_t)(shift - __builtin_ctz(SMALL_STEP)) << STEP_BITS) + steps;
}

static size_t cached_bytes(const Heap *heap) {
    return atomic_load_explicit(&heap->cached_bytes, memory_order_relaxed);
}

static void push_cached(Heap *heap, Block **list, Block *block) {
    block->next = *list;
    *list = block;
    atomic_store_explicit(&heap->cached_bytes, cached_bytes(heap) + block->size,
                          memory_order_relaxed);
}

static Block *pop_cached(Heap *heap, Block **list) {
    Block *block = *list;
    *list = block->next;
    block->size &= ~(size_t)STALE;
    atomic_store_explicit(&heap->cached_bytes, cached_bytes(heap) - block->size,
                          memory_order_relaxed);
    return block;
}

static void give_back(Heap *heap, Block *block) {
    size_t size = block->size;
    sanitizer_allow(block, size);
    atomic_fetch_sub(&heap->bytes, size);
    heap->allocator.release(heap->allocator.user, block, size);
    drop_share(heap);
}

static void empty_cache(Heap *heap) {
    for (size_t i = 0; i < CLASS_COUNT && cached_bytes(heap); i++) {
        while (heap->cached[i]) {
            give_back(heap, pop_cached(heap, &heap->cached[i]));
        }
    }
}

// A block that was only lent to far smaller needs counts as unused.
static void drop_stale_blocks(Heap *heap) {
    size_t largest_kept = heap->largest_wanted + (1 << STEP_BITS);
    heap->largest_wanted = 0;
    for (size_t i = 0; i < CLASS_COUNT; i++) {
        for (Block **list = &heap->cached[i]; *list;) {
            if ((*list)->size & STALE || i > largest_kept) {
                give_back(heap, pop_cached(heap, list));
            } else {
                (*list)->size |= STALE;
                list = &(*list)->next;
            }
        }
    }
}

void heap_trim(Heap *heap) {
    if (cached_bytes(heap) <= CACHE_SLACK || !try_lock(heap)) {
        return;
    }
    size_t before = cached_bytes(heap);
    size_t block_count = atomic_load(&heap->shares);
    drop_stale_blocks(heap);
    if (cached_bytes(heap) < before / 2) {
        heap->peak_live_bytes = heap_bytes_in_use(heap);
    }
    unlock(heap);
    // malloc holds on to small blocks, which `system_release` does not advise about.
    if (atomic_load(&heap->shares) + MANY_BLOCKS < block_count &&
        heap->allocator.release == system_release) {
        system_trim_malloc();
    }
}

void heap_set_caching(Heap *heap, bool caching) {
    if (is_caching(heap) == caching) {
        return;
    }
    while (!try_lock(heap)) {
        system_yield();
    }
    atomic_store(&heap->caching, caching);
    empty_cache(heap);
    unlock(heap);
}

void heap_close(Heap *heap) {
    if (heap) {
        heap_set_caching(heap, false);
        drop_share(heap);
    }
}

// The smallest block that is larger. If there is none, the largest makes way for a new one.
static Block *borrow_cached(Heap *heap, size_t class) {
    size_t smallest = SMALLEST_BORROWER;
    size_t first = size_class(&smallest);
    // What is lent cannot be taken back, so it stays below what rounding may waste of the limit.
    if (class <= first || heap_bytes_in_use(heap) > heap->limit / LIMIT_PER_LOAN) {
        return NULL;
    }
    for (size_t i = class; i <= heap->largest_class; i++) {
        if (heap->cached[i]) {
            return pop_cached(heap, &heap->cached[i]);
        }
    }
    for (size_t i = class; i > first; i--) {
        if (heap->cached[i]) {
            give_back(heap, pop_cached(heap, &heap->cached[i]));
            break;
        }
    }
    return NULL;
}

// On a miss, drops a cache that has outgrown the program's needs or stands in the limit's way.
static Block *take_cached(Heap *heap, size_t class, size_t size) {
    if (heap->cached[class]) {
        return pop_cached(heap, &heap->cached[class]);
    }
    size_t wanted = heap_bytes_in_use(heap) + size;
    size_t live = wanted - cached_bytes(heap);
    if (live <= heap->limit && live > heap->peak_live_bytes) {
        heap->peak_live_bytes = live;
    }
    if (wanted > heap->limit || wanted > 2 * heap->peak_live_bytes + CACHE_SLACK) {
        empty_cache(heap);
    }
    return NULL;
}

static Block *take_new(Heap *heap, size_t size) {
    bool fits = atomic_fetch_add(&heap->bytes, size) + size <= heap->limit;
    Block *block = fits ? heap->allocator.allocate(heap->allocator.user, size) : NULL;
    if (!block) {
        atomic_fetch_sub(&heap->bytes, size);
        return NULL;
    }
    atomic_fetch_add(&heap->shares, 1);
    block->size = size;
    return block;
}

void *heap_allocate(Heap *heap, size_t size, Lifetime lifetime) {
    if (size > heap->limit || size > SIZE_MAX / 4) {
        return NULL;
    }
    size_t total = size + sizeof(Block);
    Block *block = NULL;
    if (lifetime == LIVES_ONCE) {
        total |= SMALL_STEP / 2; // no class has such a size
        if (heap_bytes_in_use(heap) + size > heap->limit && try_lock(heap)) {
            empty_cache(heap);
            unlock(heap);
        }
    } else if (is_caching(heap) && try_lock(heap)) {
        size_t class = size_class(&total);
        heap->largest_wanted = class > heap->largest_wanted ? class : heap->largest_wanted;
        block = lifetime == LIVES_BRIEFLY ? borrow_cached(heap, class) : NULL;
        block = block ? block : take_cached(heap, class, total);
        unlock(heap);
    }
    block = block ? block : take_new(heap, total);
    if (!block) {
        return NULL;
    }
    block->heap = heap;
    sanitizer_forbid(block + 1, block->size - sizeof(Block));
    sanitizer_allow(block + 1, size);
    return block + 1;
}

void heap_free(void *memory) {
    if (!memory) {
        return;
    }
    Block *block = (Block *)memory - 1;
    Heap *heap = block->heap;
    size_t rounded = block->size;
    size_t class = size_class(&rounded);
    bool kept = false;
    if (rounded == block->size && is_caching(heap) && try_lock(heap)) {
        kept = is_caching(heap);
        if (kept) {
            sanitizer_forbid(memory, rounded - sizeof(Block));
            push_cached(heap, &heap->cached[class], block);
            heap->largest_class = class > heap->largest_class ? class : heap->largest_class;
        }
        unlock(heap);
    }
    if (!kept) {
        give_back(heap, block);
    }
}

size_t heap_bytes_in_use(const Heap *heap) { return atomic_load(&heap->bytes); }

size_t heap_live_bytes(const Heap *heap) { return heap_bytes_in_use(heap) - cached_bytes(heap); }

size_t heap_limit(const Heap *heap) { return heap->limit; }

void heap_set_limit(Heap *heap, size_t limit) { heap->limit = limit; }
