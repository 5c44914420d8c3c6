// What memory held before it was overwritten, so that a call that fails can put it back.
#pragma once

#include "vm/core/arena.h"

typedef struct JournalEntry JournalEntry;

// `(Journal){.arena.context = context}` is empty.
typedef struct Journal {
    Arena arena;
    JournalEntry *newest;
    size_t bytes; // that its entries take
} Journal;

// Call it before the write. A NULL journal saves nothing.
bool journal_save(Journal *journal, void *address, size_t size);

// Puts back all that was saved, the newest first. It cannot fail.
void journal_undo(const Journal *journal);

void journal_clear(Journal *journal);
