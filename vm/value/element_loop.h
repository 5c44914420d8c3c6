// The inner loop of an elementwise operation.
#pragma once

#include "vm/value/dtype.h"

// One elementwise operation over dense runs of `count` elements. `out` may be the same buffer as an
// operand whose elements have the same size.
typedef struct ElementKernel ElementKernel;
typedef void ElementLoop(void *out, const void *const *in, size_t count, const ElementKernel *self);

// Several such operations in one pass (vm/value/broadcast.h).
typedef struct Chain Chain;
typedef void ChainLoop(const Chain *chain, size_t count);

enum { MAX_ELEMENT_OPERANDS = 3 };

struct ElementKernel {
    ElementLoop *loop;
    float cost; // rough cycles for one element; 0 for the cheapest operations
    // If it is cheap enough to share a pass with its neighbours: their loop, and its code there.
    ChainLoop *chain;
    int chain_code;
    // The rest is the loop's own.
    ElementLoop *inner;
    DType inner_dtype;
    DType dtypes[2];
    union {
        double reals[2];
        int64_t ints[2];
        const void *parameters;
    };
};
