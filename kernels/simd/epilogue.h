// What a tuned kernel does to its sums before it stores them, while they are still in registers.
#pragma once

#include <math.h>
#include <stdint.h>

// In this order. `bias` has an element for each column or channel; `residual` is laid out like the
// result. Both may be NULL.
typedef struct Finish {
    const float *bias;
    const float *residual;
    float low; // infinite for no bound
    float high;
} Finish;

#define NO_FINISH ((Finish){.low = -INFINITY, .high = INFINITY})

// The same work, for the part of the result that starts at this element and this column.
static inline Finish finish_from(const Finish *finish, int64_t element, int64_t column) {
    return (Finish){finish->bias ? finish->bias + column : 0,
                    finish->residual ? finish->residual + element : 0, finish->low, finish->high};
}
