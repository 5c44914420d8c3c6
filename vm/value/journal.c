#include "vm/value/journal.h"

#include <string.h>

struct JournalEntry {
    JournalEntry *older;
    void *address;
    size_t size;
    char saved[];
};

bool journal_save(Journal *journal, void *address, size_t size) {
    if (!journal || !size) {
        return true;
    }
    JournalEntry *entry = arena_new(&journal->arena, 1, sizeof *entry + size);
    if (entry) {
        *entry = (JournalEntry){journal->newest, address, size};
        memcpy(entry->saved, address, size);
        journal->newest = entry;
        journal->bytes += sizeof *entry + size;
    }
    return entry;
}

void journal_undo(const Journal *journal) {
    for (const JournalEntry *entry = journal->newest; entry; entry = entry->older) {
        memcpy(entry->address, entry->saved, entry->size);
    }
}

void journal_clear(Journal *journal) {
    arena_release(&journal->arena);
    journal->newest = NULL;
    journal->bytes = 0;
}
