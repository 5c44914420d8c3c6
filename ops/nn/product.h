// Matrix products: nn.dense, nn.matmul, nn.batch_matmul and NumPy's matmul.
#pragma once

#include "kernels/gemm/bytes.h"
#include "vm/op/authoring.h"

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

// The dtype in which products that give `result` are summed. Integer sums wrap.
DType sum_dtype(DType result);

// An operand rounded or wrapped to the result's dtype, as TVM does first, then as `sum_dtype`.
bool convert_factor(const OpCall *call, const Tensor *operand, DType result, Tensor *out_factor);

// A Gemm, and what it points to.
typedef struct ProductGemm {
    Gemm gemm;
    Weights weights;
    BatchAxis batch[MAX_RANK];
} ProductGemm;

// For a result that is not empty. `b` has a dtype that is a weight format's.
void product_describe(const Product *product, const Tensor *a, const Tensor *b, void *c,
                      ProductGemm *out_gemm);

// Computes a result that is not empty. The operands may have any dtypes.
bool product_compute(const OpCall *call, const Product *product, const Tensor *a, const Tensor *b,
                     const Tensor *out);

// Whether the kernels for bytes give the result, and the same through those.
bool product_suits_bytes(const OpCall *call, const Product *product, const Tensor *a,
                         const Tensor *b, DType result);
bool product_of_bytes(const OpCall *call, const Product *product, const Tensor *a, const Tensor *b,
                      ZeroPoints zeros, const Tensor *out);

FlopCounter product_flops;

extern const AttrSpec DENSE_ATTRS[];
extern const AttrSpec BATCH_MATMUL_ATTRS[];
