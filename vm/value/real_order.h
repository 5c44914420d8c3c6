// A total order of float64 numbers, for qsort and binary searches.
#pragma once

#include <math.h>

// All NaNs are equal, and come first.
static inline int compare_reals(const void *a, const void *b) {
    double x = *(const double *)a;
    double y = *(const double *)b;
    return isnan(x) || isnan(y) ? !isnan(x) - !isnan(y) : (x > y) - (x < y);
}
