// Non-maximum suppression within each of many classes.
#pragma once

#include "kernels/boxes/box.h"
#include "vm/core/context.h"
#include "vm/value/dtype.h"

// Boxes with a score for each class.
typedef struct ClassScores {
    const Box *boxes;
    const void *scores;
    DType dtype; // of the scores: float32, whose box_stride is 1, or float64
    int64_t box_count, box_stride;
    int64_t class_count, class_stride;
    double lowest_score;
    bool orders_corners;
    Suppression rule;
} ClassScores;

// Each class's survivors from the best down, as indices of boxes.
typedef struct Selection {
    int64_t *indices; // `room` for each class
    int64_t room;
    int64_t *counts;
    int64_t class_count; // 0 if there is no room
    int64_t total;
} Selection;

// The selection lies in the context's scratch memory.
bool select_by_class(Context *context, const ClassScores *job, Selection *out_selection);
