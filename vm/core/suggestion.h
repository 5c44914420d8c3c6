// Finds the nearest name to a misspelt one.
#pragma once

#include "vm/core/status.h"

// `(Suggestion){name, length}` has been offered nothing yet.
typedef struct Suggestion {
    const char *wanted;
    size_t length;
    const char *best;
    size_t distance;
} Suggestion;

// The candidate must outlast the suggestion. Of equally near ones, the first is kept.
void suggestion_offer(Suggestion *suggestion, const char *candidate);

// "; did you mean %bias?", or nothing if no candidate came near.
Label suggestion_label(const Suggestion *suggestion, const char *sigil);
