// Probabilities of classes from those of each pair, by the second method of Wu, Lin and Weng.
#pragma once

#include <stdint.h>

static inline int64_t coupling_scratch_count(int64_t classes) { return classes * (classes + 2); }

// `wins` has the chance of the lower class for each pair, in order. It may be `out_probabilities`.
void couple_probabilities(const double *wins, int64_t classes, double *scratch,
                          double *out_probabilities);
