// Decides when each register lets go of its value. The sooner a tensor is down to one holder, the
// more updates can reuse its memory.
#pragma once

#include "vm/plan/graph.h"

typedef struct WireList {
    Wire **items;
    size_t count;
    size_t capacity;
} WireList;

// Empties a reference that is sure to be written before it is read again.
typedef struct Vacancy {
    WireList references; // the one to empty, then others that are read meanwhile and may be it
    struct Vacancy *next;
} Vacancy;

// What a node does about ownership, and what is done just before it.
typedef struct Handover {
    bool *is_last_use; // for each operand: nothing that can run later reads it
    bool takes_field;  // nothing that can run later reads the field that it reads
    WireList released; // holders that nothing reads, or only the other arm of a branch
    Vacancy *vacancies;
} Handover;

// One for each node of a placed graph, or NULL.
Handover *graph_find_handovers(Graph *graph, const Routine *routine);
