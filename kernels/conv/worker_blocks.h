// Scratch in which each worker keeps what it has prepared, since its next item often needs the
// same.
#pragma once

#include "vm/core/context.h"

typedef struct WorkerBlock {
    int64_t tag; // says what the elements hold; -1 at first
    _Alignas(CACHE_LINE) float elements[];
} WorkerBlock;

typedef struct WorkerBlocks {
    char *first;
    size_t size;
} WorkerBlocks;

static inline WorkerBlock *worker_block(const WorkerBlocks *blocks, int worker) {
    return (WorkerBlock *)(blocks->first + (size_t)worker * blocks->size);
}

static inline bool reserve_worker_blocks(Context *context, int64_t elements,
                                         WorkerBlocks *out_blocks) {
    size_t size = sizeof(WorkerBlock) +
                  ((size_t)elements * sizeof(float) + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    *out_blocks =
        (WorkerBlocks){arena_buffer(&context->scratch, (size_t)context->thread_count, size), size};
    for (int worker = 0; out_blocks->first && worker < context->thread_count; worker++) {
        worker_block(out_blocks, worker)->tag = -1;
    }
    return out_blocks->first;
}
