#include "kernels/conv/winograd/grid.h"

static Grid lay_out(const ConvShape *conv, WinogradMethod method, int side, bool is_result) {
    Grid grid = {.image_pixels = 1, conv->batch};
    for (int i = 0; i < MAX_SPATIAL_RANK; i++) {
        WindowAxis window = method_axis(method, &conv->window, i);
        GridAxis *axis = &grid.axes[i];
        *axis = (GridAxis){is_result ? window.out : window.in, 1, 1, .stride = 1};
        if (transforms_axis(method, i)) {
            axis->side = side;
            axis->spacing = window.dilation;
        }
        axis->count = cells_along(axis->size, axis->side, axis->spacing);
        for (int back = 1; back < axis_place(method, i); back++) {
            WindowAxis inner = axis_from_end(&conv->window, back);
            axis->stride *= is_result ? inner.out : inner.in;
        }
        grid.image_pixels *= axis->size;
        grid.count *= axis->count;
    }
    return grid;
}

Grid lay_out_tiles(const ConvShape *conv, WinogradMethod method) {
    return lay_out(conv, method, method.tile, true);
}

Grid lay_out_blocks(const ConvShape *conv, WinogradMethod method, int side) {
    return lay_out(conv, method, side, false);
}

Cell cell_at(const Grid *grid, int64_t index) {
    Cell cell;
    for (int i = AXIS_ACROSS; i >= 0; i--) {
        const GridAxis *axis = &grid->axes[i];
        int64_t place = index % axis->count;
        cell.phase[i] = place % axis->spacing;
        cell.at[i] = (place - cell.phase[i]) * axis->side + cell.phase[i];
        index /= axis->count;
    }
    cell.image = index;
    return cell;
}
