#include "vm/core/arena.h"

#include <stdint.h>
#include <string.h>

#include "vm/core/context.h"
#include "vm/core/sanitizer.h"

enum { FIRST_CHUNK = 8 << 10, LARGEST_CHUNK = 1 << 20 };

struct ArenaChunk {
    ArenaChunk *previous;
    char *end;
};

static bool add_chunk(Arena *arena, size_t room) {
    size_t size =
        arena->chunk ? 2 * (size_t)(arena->chunk->end - (char *)arena->chunk) : FIRST_CHUNK;
    size = size < LARGEST_CHUNK ? size : LARGEST_CHUNK;
    size = size < room + sizeof(ArenaChunk) ? room + sizeof(ArenaChunk) : size;
    // Every pass over a long program allocates as it goes, so this lets each of them notice a stop.
    bool may_go_on = size < LARGEST_CHUNK || context_poll(arena->context);
    Lifetime lifetime = arena == &arena->context->scratch ? LIVES_BRIEFLY : LIVES_ON;
    ArenaChunk *chunk = may_go_on ? context_allocate_for(arena->context, size, lifetime) : NULL;
    if (!chunk) {
        return false;
    }
    *chunk = (ArenaChunk){arena->chunk, (char *)chunk + size};
    arena->chunk = chunk;
    arena->next = (char *)(chunk + 1);
    sanitizer_forbid(arena->next, size - sizeof *chunk);
    return true;
}

static void *take(Arena *arena, size_t count, size_t item_size, size_t alignment) {
    size_t size;
    if (__builtin_mul_overflow(count, item_size, &size) || size > SIZE_MAX / 2) {
        size = SIZE_MAX / 2;
    }
    size_t room = size + alignment + SANITIZER_GAP;
    bool fits = arena->chunk && room <= (size_t)(arena->chunk->end - arena->next);
    if (!fits && !add_chunk(arena, room)) {
        return NULL;
    }
    char *piece = arena->next + (-(uintptr_t)arena->next & (alignment - 1));
    arena->next = piece + size + SANITIZER_GAP;
    sanitizer_allow(piece, size);
    return piece;
}

void *arena_new(Arena *arena, size_t count, size_t item_size) {
    void *items = take(arena, count, item_size, sizeof(int64_t));
    return items ? memset(items, 0, count * item_size) : NULL;
}

void *arena_buffer(Arena *arena, size_t count, size_t item_size) {
    return take(arena, count, item_size, CACHE_LINE);
}

void *arena_copy(Arena *arena, const void *items, size_t count, size_t item_size) {
    void *copy = take(arena, count, item_size, sizeof(int64_t));
    return copy && count ? memcpy(copy, items, count * item_size) : copy;
}

char *arena_string(Arena *arena, const char *text, size_t length) {
    char *copy = arena_new(arena, length + 1, 1);
    return copy && length ? memcpy(copy, text, length) : copy;
}

void arena_rewind(Arena *arena, Arena mark) {
    while (arena->chunk != mark.chunk) {
        ArenaChunk *previous = arena->chunk->previous;
        heap_free(arena->chunk);
        arena->chunk = previous;
    }
    arena->next = mark.next;
    if (arena->chunk) {
        sanitizer_forbid(arena->next, (size_t)(arena->chunk->end - arena->next));
    }
}

void arena_release(Arena *arena) { arena_rewind(arena, (Arena){0}); }

bool arena_grow(Arena *arena, void *items_pointer, size_t *capacity, size_t item_size) {
    size_t larger = *capacity ? 2 * *capacity : 4;
    void *moved = take(arena, larger, item_size, sizeof(int64_t));
    if (!moved) {
        return false;
    }
    void *items;
    memcpy(&items, items_pointer, sizeof items);
    if (*capacity) {
        memcpy(moved, items, *capacity * item_size);
    }
    memcpy(items_pointer, &moved, sizeof moved);
    *capacity = larger;
    return true;
}
