// Transposes a block of any shape and element size, in squares of 16 bytes a side.
#pragma once

#include <stdint.h>

// to[row][column] = from[column][row]. Pitches are in bytes, and the size is 1, 2, 4 or 8.
void transpose_block(void *to, int64_t to_pitch, const void *from, int64_t from_pitch, int64_t rows,
                     int64_t columns, int64_t size);
