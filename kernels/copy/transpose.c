#include "kernels/copy/transpose.h"

#include "kernels/copy/strips.h"
#include "vm/core/copy.h"
#include "vm/value/tensor.h"

enum { SIDE_BYTES = 16 };

typedef uint8_t Bytes __attribute__((vector_size(SIDE_BYTES)));
typedef uint16_t Pairs __attribute__((vector_size(SIDE_BYTES)));
typedef uint32_t Quads __attribute__((vector_size(SIDE_BYTES)));
typedef uint64_t Octets __attribute__((vector_size(SIDE_BYTES)));

// Alternates the lanes of `a` and `b`, from lane `first`.
#define ZIP1(first, lanes) (first), (first) + (lanes)
#define ZIP2(first, lanes) ZIP1(first, lanes), ZIP1((first) + 1, lanes)
#define ZIP4(first, lanes) ZIP2(first, lanes), ZIP2((first) + 2, lanes)
#define ZIP8(first, lanes) ZIP4(first, lanes), ZIP4((first) + 4, lanes)
#define ZIP(Vector, half)                                                                          \
    (Bytes)(is_high ? __builtin_shufflevector((Vector)a, (Vector)b, ZIP##half(half, 2 * half))     \
                    : __builtin_shufflevector((Vector)a, (Vector)b, ZIP##half(0, 2 * half)))

ALWAYS_INLINE Bytes zip(Bytes a, Bytes b, bool is_high, int64_t size) {
    return size == 1   ? ZIP(Bytes, 8)
           : size == 2 ? ZIP(Pairs, 4)
           : size == 4 ? ZIP(Quads, 2)
                       : ZIP(Octets, 1);
}

typedef struct Transposition {
    char *to;
    int64_t to_pitch;
    const char *from;
    int64_t from_pitch;
    int64_t rows;
    int64_t columns;
} Transposition;

// Reads `columns` whole vectors and writes `rows` of them, in ascending order.
ALWAYS_INLINE void move_square(Transposition square, int64_t size) {
    const int side = (int)(SIDE_BYTES / size);
    Bytes held[SIDE_BYTES];
#pragma GCC unroll 16
    for (int i = 0; i < side; i++) {
        memcpy(&held[i], square.from + (i < square.columns ? i : 0) * square.from_pitch,
               SIDE_BYTES);
    }
    // A perfect shuffle rotates the bits of each element's place by one.
#pragma GCC unroll 4
    for (int round = 0; round < __builtin_ctz(side); round++) {
        Bytes next[SIDE_BYTES];
#pragma GCC unroll 16
        for (int i = 0; i < side; i++) {
            next[i] = zip(held[i / 2], held[(side + i) / 2], i % 2, size);
        }
#pragma GCC unroll 16
        for (int i = 0; i < side; i++) {
            held[i] = next[i];
        }
    }
#pragma GCC unroll 16
    for (int i = 0; i < side; i++) {
        if (i < square.rows) {
            memcpy(square.to + i * square.to_pitch, &held[i], SIDE_BYTES);
        }
    }
}

ALWAYS_INLINE Transposition part_of(Transposition whole, int64_t row, int64_t column, int64_t rows,
                                    int64_t columns, int64_t size) {
    return (Transposition){whole.to + row * whole.to_pitch + column * size,
                           whole.to_pitch,
                           whole.from + column * whole.from_pitch + row * size,
                           whole.from_pitch,
                           rows,
                           columns};
}

ALWAYS_INLINE void move_each(Transposition block, int64_t size) {
    for (int64_t row = 0; row < block.rows; row++) {
        for (int64_t column = 0; column < block.columns; column++) {
            memcpy(block.to + row * block.to_pitch + column * size,
                   block.from + column * block.from_pitch + row * size, (size_t)size);
        }
    }
}

// The last square in each direction moves back to overlap its neighbour. Where the block is thinner
// than a square, but dense, a vector runs on into the elements that follow, which are ignored or
// written again; so the end of the block is left to a plain loop.
ALWAYS_INLINE void transpose_sized(Transposition block, int64_t size) {
    const int64_t side = SIDE_BYTES / size;
    int64_t row = 0;
    int64_t column = 0;
    if (block.rows >= side && block.columns >= side) {
        for (; row < block.rows; row += side) {
            for (column = 0; column < block.columns; column += side) {
                move_square(part_of(block, min_int(row, block.rows - side),
                                    min_int(column, block.columns - side), side, side, size),
                            size);
            }
        }
        return;
    }
    if (block.rows < side && block.from_pitch == block.rows * size) {
        for (; (block.columns - column - side + 1) * block.rows >= side; column += side) {
            move_square(part_of(block, 0, column, block.rows, side, size), size);
        }
    } else if (block.columns < side && block.to_pitch == block.columns * size) {
        for (; (block.rows - row - side + 1) * block.columns >= side; row += side) {
            move_square(part_of(block, row, 0, side, block.columns, size), size);
        }
    }
    move_each(part_of(block, row, column, block.rows - row, block.columns - column, size), size);
}

void transpose_block(void *to, int64_t to_pitch, const void *from, int64_t from_pitch, int64_t rows,
                     int64_t columns, int64_t size) {
    const Transposition block = {to, to_pitch, from, from_pitch, rows, columns};
    if (size == 4 && rows >= TRANSPOSE_MIN_ROWS && columns >= transpose_kernel()->min_columns) {
        transpose_kernel()->run(to, to_pitch, from, from_pitch, rows, columns);
    } else if (size == 4 && (columns == 2 || columns == 3) && to_pitch == columns * size &&
               rows >= transpose_kernel()->min_columns) {
        transpose_kernel()->interleave(to, from, from_pitch, rows, (int)columns);
    } else {
        SPECIALISE_BY_ELEMENT(size, transpose_sized, block);
    }
}
