// Arithmetic on sizes, and the most dimensions that a tensor has.
#pragma once

#include <stdint.h>

enum { MAX_RANK = 16 };

static inline int64_t min_int(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max_int(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t ceil_divide(int64_t a, int64_t b) { return a / b + (a % b > 0); }
static inline int64_t round_up(int64_t a, int64_t step) { return ceil_divide(a, step) * step; }
