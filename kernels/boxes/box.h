// Scored boxes, and the rule by which one suppresses another.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct Box {
    float left, top, right, bottom;
} Box;

typedef struct Candidate {
    double score;
    double group; // boxes compete only within a group
    int64_t index;
    Box box;
    bool is_harmless; // it may be suppressed, but suppresses nothing
} Candidate;

typedef struct Candidates {
    Candidate *items;
    int64_t count;
} Candidates;

typedef struct Suppression {
    float threshold;   // for the intersection of two boxes over their union
    bool spares_equal; // an overlap of exactly the threshold does not suppress
    float margin;      // added to widths and heights: 1 where corners are whole pixels
    int64_t limit;     // on the number of survivors
} Suppression;

// For two opposite corners, in either order.
static inline Box box_ordered(Box box) {
    return (Box){
        box.left < box.right ? box.left : box.right, box.top < box.bottom ? box.top : box.bottom,
        box.left > box.right ? box.left : box.right, box.top > box.bottom ? box.top : box.bottom};
}

static inline float box_area(Box box, float margin) {
    return (box.right - box.left + margin) * (box.bottom - box.top + margin);
}
