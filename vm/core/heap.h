// All of the library's memory: the host's allocator, a limit, and a cache of freed blocks.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { HUGE_PAGE = 2 << 20 };

// Both functions may be called from any thread. Blocks must be aligned as malloc aligns them.
typedef struct Allocator {
    void *(*allocate)(void *user, size_t size);
    void (*release)(void *user, void *block, size_t size);
    void *user;
} Allocator;

typedef struct Heap Heap;

// A NULL allocator means malloc. Returns NULL when there is no memory.
Heap *heap_create(const Allocator *allocator, size_t limit);

// Gives up the owner's share. The heap itself lasts until its last block is freed.
void heap_close(Heap *heap);

typedef enum Lifetime {
    LIVES_ON,
    // It is freed within the call, so it may borrow a cached block that is larger. A network then
    // works in a few blocks whatever its sizes, as it would in a planned workspace.
    LIVES_BRIEFLY,
    LIVES_ONCE, // the cache will not keep it once it is freed
} Lifetime;

enum { SMALLEST_BORROWER = 32 << 10 };

// Returns a block aligned to 16 bytes, or NULL.
void *heap_allocate(Heap *heap, size_t size, Lifetime lifetime);

// Accepts NULL, and may be called from any thread.
void heap_free(void *memory);

// While caching is on, freed blocks are kept for reuse, so that warm calls never reach the
// allocator. Turning it off returns them.
void heap_set_caching(Heap *heap, bool caching);

// Returns the cached blocks that nothing has used since the previous call, unless they are few.
void heap_trim(Heap *heap);

size_t heap_bytes_in_use(const Heap *heap); // with the cache
size_t heap_live_bytes(const Heap *heap);   // without it
size_t heap_limit(const Heap *heap);
void heap_set_limit(Heap *heap, size_t limit);
