// The forms of Winograd's method.
//
// A tile of outputs comes from a patch of inputs that is `taps - 1` longer. Each position in the
// transformed patch is an independent matrix product. Either height and width are transformed, or
// any one axis. The filter's taps along other axes each have a patch of their own, a slice, and so
// do the parts of a filter that is longer than `taps`. The products sum over slices and channels.
#pragma once

#include "kernels/conv/window.h"

enum { LARGEST_PATCH = 8, MOST_TAPS = 5 };

typedef struct WinogradMethod {
    uint8_t patch; // 4, 6 or 8; 0 for the direct method
    uint8_t tile;
    // With 2, the filter is split into four phases, which count as channels.
    uint8_t stride;
    uint8_t line; // the one axis that is transformed, as `axis_from_end` counts; or 0
} WinogradMethod;

// The method's order of the axes, which has the transformed ones last.
enum { AXIS_OUTER, AXIS_DOWN, AXIS_ACROSS };

// Where that axis is, as `axis_from_end` counts.
static inline int axis_place(WinogradMethod method, int axis) {
    int across = method.line ? method.line : 1;
    int place = MAX_SPATIAL_RANK - axis;
    return axis == AXIS_ACROSS ? across : place - (place <= across);
}

static inline WindowAxis method_axis(WinogradMethod method, const Window *window, int axis) {
    return axis_from_end(window, axis_place(method, axis));
}

static inline bool transforms_axis(WinogradMethod method, int axis) {
    return axis >= (method.line ? AXIS_ACROSS : AXIS_DOWN);
}

static inline int patch_positions(WinogradMethod method) {
    return method.line ? method.patch : method.patch * method.patch;
}

// Those of a slice along an axis, in each phase.
static inline int slice_taps(WinogradMethod method, int axis) {
    return transforms_axis(method, axis) ? method.patch - method.tile + 1 : 1;
}

static inline int64_t slices_along(WinogradMethod method, int axis, int64_t kernel) {
    return ceil_divide(
        kernel, transforms_axis(method, axis) ? slice_taps(method, axis) * method.stride : 1);
}
