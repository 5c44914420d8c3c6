// Divides a batch of images into cells: the tiles of a result, or the blocks of an input.
#pragma once

#include "kernels/conv/conv.h"
#include "kernels/conv/winograd/method.h"

// A cell's pixels are `spacing` apart, so under a dilated filter that many cells interleave.
typedef struct GridAxis {
    int64_t size;
    int64_t side; // of a cell
    int64_t spacing;
    int64_t count;  // of cells
    int64_t stride; // in pixels
} GridAxis;

typedef struct Grid {
    GridAxis axes[MAX_SPATIAL_RANK]; // in the method's order
    int64_t image_pixels;
    int64_t count; // through the batch
} Grid;

typedef struct Cell {
    int64_t image;
    int64_t at[MAX_SPATIAL_RANK];    // of its first pixel
    int64_t phase[MAX_SPATIAL_RANK]; // among the cells that interleave
} Cell;

static inline int64_t cells_along(int64_t size, int64_t side, int64_t spacing) {
    return size / (side * spacing) * spacing + min_int(size % (side * spacing), spacing);
}

// Cells are one pixel thick along the axes that the method does not transform.
Grid lay_out_tiles(const ConvShape *conv, WinogradMethod method);
Grid lay_out_blocks(const ConvShape *conv, WinogradMethod method, int side);

Cell cell_at(const Grid *grid, int64_t index);

static inline void next_cell(const Grid *grid, Cell *cell) {
    _Pragma("GCC unroll 3") for (int i = AXIS_ACROSS; i >= 0; i--) {
        const GridAxis *axis = &grid->axes[i];
        if (++cell->phase[i] == axis->spacing) {
            cell->phase[i] = 0;
            cell->at[i] += (axis->side - 1) * axis->spacing;
        }
        if (++cell->at[i] < axis->size) {
            return;
        }
        cell->at[i] = cell->phase[i] = 0;
    }
    cell->image++;
}

// Its first pixel, counted through the batch.
static inline int64_t cell_origin(const Grid *grid, const Cell *cell) {
    const GridAxis *axes = grid->axes;
    return cell->image * grid->image_pixels + cell->at[AXIS_OUTER] * axes[AXIS_OUTER].stride +
           cell->at[AXIS_DOWN] * axes[AXIS_DOWN].stride +
           cell->at[AXIS_ACROSS] * axes[AXIS_ACROSS].stride;
}

// From one of a cell's pixels to the next.
static inline int64_t cell_step(const GridAxis *axis) { return axis->spacing * axis->stride; }

// A bit for each of `count` pixels from `start` on, if it is within the image.
static inline unsigned pixels_inside(const GridAxis *axis, int64_t start, int64_t count) {
    Terms inside = terms_within(start, axis->spacing, count, axis->size);
    return ((1U << inside.count) - 1) << inside.first;
}
