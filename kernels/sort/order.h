// The sorting engine. Elements of every dtype become integer keys in the same order, in which NaN
// ranks above everything and the two zeros are equal.
#pragma once

#include "vm/core/context.h"
#include "vm/value/dtype.h"

typedef struct Ranked {
    uint64_t key;
    int64_t index;
} Ranked;

// Elements that lie `stride` elements apart.
typedef struct Sequence {
    const char *data;
    DType dtype;
    int64_t length;
    int64_t stride;
    bool descends;
} Sequence;

enum { KEY_BATCH = 256 };

// The keys of elements [first, first + count), which are at most KEY_BATCH.
void sequence_keys(Sequence sequence, int64_t first, int64_t count, uint64_t *out_keys);

// How many entries `sequence_rank` needs as its workspace.
int64_t rank_workspace(int64_t length, int64_t wanted);

// Starts the workspace with the first `wanted` elements in stable sorted order. Safe on worker
// threads. False, with no status, if the run must stop.
bool sequence_rank(const Context *context, Sequence sequence, int64_t wanted, Ranked *workspace);

// For loops over a whole sequence: now and then, whether the run must stop.
static inline bool stops_at(const Context *context, int64_t index) {
    return (index & 0xffff) == 0xffff && context_must_stop(context);
}
