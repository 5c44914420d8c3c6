#include "kernels/gemm/patches.h"

// As far as the end of the image's row. Returns how many that is.
static int64_t find_along_row(const Patches *patches, int64_t pixel, int64_t most,
                              int64_t *out_offsets, uint64_t *out_masks) {
    enum { WIDTH = PATCH_AXES - 1 };
    int64_t x = pixel % patches->counts[WIDTH];
    int64_t count = most < patches->counts[WIDTH] - x ? most : patches->counts[WIDTH] - x;
    int64_t stride = patches->strides[WIDTH];
    int64_t offset = x * stride;
    uint64_t mask = UINT64_MAX;
    for (int axis = WIDTH - 1; axis >= 0; axis--) {
        pixel /= patches->counts[axis + 1];
        int64_t place = pixel % patches->counts[axis];
        offset += place * patches->strides[axis];
        mask &= patches->masks[axis] ? patches->masks[axis][place] : UINT64_MAX;
    }
    for (int64_t i = 0; i < count; i++) {
        out_offsets[i] = offset + i * stride;
    }
    const uint64_t *along_row = patches->masks[WIDTH];
    for (int64_t i = 0; along_row && i < count; i++) {
        out_masks[i] = mask & along_row[x + i];
    }
    return count;
}

void find_patches(const Patches *patches, int64_t first, int64_t count, int64_t *out_offsets,
                  uint64_t *out_masks) {
    const int64_t *pixels = patches->pixels;
    for (int64_t i = 0; i < count;) {
        i += find_along_row(patches, pixels ? pixels[first + i] : first + i, pixels ? 1 : count - i,
                            out_offsets + i, out_masks + i);
    }
}
