// The plane is cut into parallel strips, and a survivor is filed in each strip that it touches.
// Boxes that intersect share a strip, so a candidate need only meet the survivors in its own.
// Exporters keep classes apart by moving each one's boxes far from the others', which this undoes.
#include "kernels/boxes/suppress.h"

#include <math.h>
#include <string.h>

#include "kernels/boxes/overlaps.h"
#include "vm/core/sizes.h"

enum {
    FEWEST_PER_STRIP = 64,   // candidates, on average
    MOST_STRIPS_PER_BOX = 3, // on average, since a strip is at least twice the mean box
    COMPARISONS_PER_POLL = 1 << 20,
};

typedef struct Strip {
    BoxBlock *blocks;
    int64_t count;
} Strip;

typedef struct Grid {
    int64_t count; // of strips
    bool cuts_rows;
    float margin;
    double origin, scale;
    Strip *strips;
} Grid;

typedef struct Interval {
    double low, high;
} Interval;

// False for a box that is inside out or not finite, whose overlap with any other is 0 or NaN.
static bool find_extent(const Grid *grid, Box box, Interval *out_extent) {
    *out_extent = grid->cuts_rows ? (Interval){box.top, (double)box.bottom + grid->margin}
                                  : (Interval){box.left, (double)box.right + grid->margin};
    double length = out_extent->high - out_extent->low;
    return length >= 0 && length < INFINITY;
}

static Grid cut_along(const Candidates *candidates, bool cuts_rows, float margin) {
    Grid grid = {1, cuts_rows, margin};
    Interval all = {INFINITY, -INFINITY};
    double lengths = 0;
    for (int64_t i = 0; i < candidates->count; i++) {
        Interval extent;
        if (find_extent(&grid, candidates->items[i].box, &extent)) {
            all.low = extent.low < all.low ? extent.low : all.low;
            all.high = extent.high > all.high ? extent.high : all.high;
            lengths += extent.high - extent.low;
        }
    }
    if (lengths > 0) {
        const double span = all.high - all.low;
        const double per_candidate = fmin(span / (2 * lengths), 1.0 / FEWEST_PER_STRIP);
        grid.count = max_int((int64_t)(per_candidate * (double)candidates->count), 1);
        grid.origin = all.low;
        grid.scale = (double)grid.count / span;
    }
    return grid;
}

static Grid choose_grid(const Candidates *candidates, const Suppression *rule) {
    bool spares_disjoint = rule->spares_equal ? rule->threshold >= 0 : rule->threshold > 0;
    if (!spares_disjoint ||
        min_int(candidates->count, rule->limit) < 4 * (int64_t)FEWEST_PER_STRIP) {
        return (Grid){.count = 1};
    }
    Grid columns = cut_along(candidates, false, rule->margin);
    Grid rows = cut_along(candidates, true, rule->margin);
    return rows.count > columns.count ? rows : columns;
}

typedef struct StripRange {
    Strip *begin, *end;
} StripRange;

static Strip *strip_at(const Grid *grid, double position) {
    return grid->strips +
           min_int((int64_t)((position - grid->origin) * grid->scale), grid->count - 1);
}

static inline StripRange strips_of(const Grid *grid, Box box) {
    Interval extent;
    if (grid->count == 1 || !find_extent(grid, box, &extent)) {
        return (StripRange){grid->strips, grid->strips + (grid->count == 1)};
    }
    return (StripRange){strip_at(grid, extent.low), strip_at(grid, extent.high) + 1};
}

static int64_t most_strips(int64_t count) { return count / FEWEST_PER_STRIP + 1; }

static size_t strips_size(int64_t count) {
    return (size_t)round_up(most_strips(count) * (int64_t)sizeof(Strip), CACHE_LINE);
}

size_t suppression_workspace(int64_t count) {
    int64_t blocks = MOST_STRIPS_PER_BOX * count / BLOCK_BOXES + most_strips(count);
    return strips_size(count) + (size_t)blocks * sizeof(BoxBlock);
}

// Gives each strip room for all the candidates that touch it.
static void lay_out_strips(Grid *grid, const Candidates *candidates, char *workspace) {
    grid->strips = memset(workspace, 0, (size_t)grid->count * sizeof(Strip));
    for (int64_t i = 0; grid->count > 1 && i < candidates->count; i++) {
        StripRange range = strips_of(grid, candidates->items[i].box);
        for (Strip *strip = range.begin; strip < range.end; strip++) {
            strip->count++;
        }
    }
    BoxBlock *blocks = (BoxBlock *)(workspace + strips_size(candidates->count));
    for (Strip *strip = grid->strips; strip < grid->strips + grid->count; strip++) {
        int64_t room = ceil_divide(strip->count, BLOCK_BOXES);
        *strip = (Strip){blocks, 0};
        blocks += room;
    }
}

static void file_survivor(Strip *strip, const Candidate *survivor, float margin) {
    BoxBlock *block = &strip->blocks[strip->count / BLOCK_BOXES];
    const int64_t lane = strip->count++ % BLOCK_BOXES;
    if (lane == 0) {
        memset(block, 0xff, offsetof(BoxBlock, group)); // NaN
    }
    block->left[lane] = survivor->box.left;
    block->top[lane] = survivor->box.top;
    block->right[lane] = survivor->box.right;
    block->bottom[lane] = survivor->box.bottom;
    block->area[lane] = box_area(survivor->box, margin);
    block->group[lane] = survivor->group;
}

bool suppress_overlaps(const Context *context, const Suppression *rule, Candidates *candidates,
                       void *workspace) {
    const OverlapLoops *loops = overlap_loops();
    Grid grid = choose_grid(candidates, rule);
    lay_out_strips(&grid, candidates, workspace);
    int64_t kept = 0;
    int64_t comparisons = 0;
    for (int64_t i = 0; i < candidates->count && kept < rule->limit; i++) {
        const Candidate *rival = &candidates->items[i];
        const StripRange range = strips_of(&grid, rival->box);
        Strip *strip = range.begin;
        for (; strip < range.end; strip++) {
            comparisons += strip->count + BLOCK_BOXES;
            if (loops->suppresses(strip->blocks, strip->count, rival, rule)) {
                break;
            }
        }
        if (strip == range.end) {
            for (strip = range.begin; !rival->is_harmless && strip < range.end; strip++) {
                file_survivor(strip, rival, rule->margin);
            }
            candidates->items[kept++] = *rival;
        }
        if (comparisons >= COMPARISONS_PER_POLL) {
            comparisons = 0;
            if (context_must_stop(context)) {
                return false;
            }
        }
    }
    candidates->count = kept;
    return true;
}
