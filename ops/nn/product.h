// Matrix products: nn.dense, nn.matmul, nn.batch_matmul and NumPy's matmul.
#pragma once

#include "ops/nn/pairs.h"

// An operator's `variant`.
typedef enum ProductKind {
    PRODUCT_DENSE,  // the second operand is one matrix, stored transposed
    PRODUCT_MATRIX, // the second operand is one matrix
    PRODUCT_BATCH,  // both have rank 3
    PRODUCT_NUMPY,  // any ranks
} ProductKind;

// A batch of products of `rows` x `depth` and `depth` x `columns` matrices. A vector counts as one
// row on the left, and as one column on the right. Before the run, any size may be unknown.
typedef struct Product {
    int64_t rows;
    int64_t columns;
    int64_t depth;
    bool transpose_a; // stored as `depth` x `rows`
    bool transpose_b; // stored as `columns` x `depth`
    // The axes in front of each operand's matrices, and their broadcast.
    Shape a_batch;
    Shape b_batch;
    Shape batch;
    Shape result;
    DType dtype; // of the result
} Product;

// Checks the call's first two operands against each other and the attributes.
bool product_geometry(const OpCall *call, Product *out_product);

// Computes a result that is not empty. The operands may have any dtypes.
bool product_compute(const OpCall *call, const Product *product, const Tensor *a, const Tensor *b,
                     const Tensor *out);

// The same for two factors that `can_pair`.
bool product_of_pairs(const OpCall *call, const Product *product, const Factor *factors,
                      const Tensor *out);

FlopCounter product_flops;

extern const AttrSpec DENSE_ATTRS[];
extern const AttrSpec BATCH_MATMUL_ATTRS[];
