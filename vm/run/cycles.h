// Frees reference cycles, which counting cannot. Other values are immutable, so a cycle is always
// closed by writing to a reference, and emptying that reference breaks it.
#pragma once

#include "vm/value/value.h"

// Empty when zeroed.
typedef struct Cycles {
    Record **references; // those that were given a value that may lead back to them; retained
    size_t count;
    size_t capacity;
    // A collection waits until enough has happened to pay for visiting what is alive.
    size_t credit; // in bytes allocated
    size_t survivors;
    bool has_collected; // in this call, which can then afford to do so again at its end
    size_t live_bytes;  // the heap's, when last seen
} Cycles;

// Retains a reference that may have closed a cycle, and collects if that is due.
bool cycles_track(Context *context, Cycles *cycles, Record *reference);

// Collects if that is due, which after a call it is unless many records survived the last time.
void cycles_end_call(Context *context, Cycles *cycles);

// Lets go of all references. Nothing would collect them afterwards, so those that are in a cycle,
// or that a cycle holds, are emptied.
void cycles_close(Cycles *cycles);
