// Symbolic shape inference, for the ONNX importer and the passes.
//
// Types cannot say that two `?` are equal, and an ONNX model's names are only hints. So each
// unknown size gets a symbol, which the shape rules carry along as they carry any name. Two sizes
// with the same symbol are equal in every run.
#pragma once

#include "assembler/ir/ir.h"

// `(Sizes){program, {.context = context}}` is empty. The owner releases the arena.
typedef struct Sizes {
    IrProgram *program;
    Arena arena;
    Map tensors; // by value
    Map holders; // by type and elements
    Map symbols_by_origin;
    ARRAY(struct SizeSymbol *) symbols;
    bool failed; // with a status. The answers then mean nothing, but are safe to read.
} Sizes;

// Symbols are dimension names that come after any that a type table can hold.
#define FIRST_SYMBOL ((size_t)1 << 40)

static inline bool is_symbol(int64_t dim) {
    return dim_is_named(dim) && dim_name_index(dim) >= FIRST_SYMBOL;
}

static inline size_t symbol_index(int64_t symbol) { return dim_name_index(symbol) - FIRST_SYMBOL; }

// A size of which nothing is known.
int64_t sizes_new_symbol(Sizes *sizes);

// Like `ir_tensor`, with symbols in the dimensions and elements. It learns only from operands that
// it was asked about before, so ask about every value in order.
Tensor sizes_of(Sizes *sizes, const IrValue *value);

static inline bool same_size(int64_t a, int64_t b) { return a == b && a != DIM_ANY; }

bool same_sizes(const int64_t *a, const int64_t *b, int count);
bool same_shape(Sizes *sizes, const IrValue *a, const IrValue *b);

// The elements of a small integer tensor. False if one is neither a number nor a symbol.
bool sizes_held_by(Sizes *sizes, const IrValue *value, Shape *out_elements);

// A slot that all values of this type and these elements share, in which to keep the one that is
// computed. NULL if the elements are not known.
IrValue **sizes_holder(Sizes *sizes, const IrValue *value);

// The two sizes of which this one was computed as the product, or NULL.
const int64_t *sizes_factors(const Sizes *sizes, int64_t size);

// Whether `size` is 0 in every run in which `cause` is.
bool sizes_zero_with(const Sizes *sizes, int64_t size, int64_t cause);

// Without `allowzero`, a reshape reads a size of 0 as "copy the data's dimension". The first tells
// whether that can make a difference to this size on this axis. The result's dimension is then
// another symbol, and the second gives the size that was asked for. It leaves other sizes alone.
bool sizes_may_copy(const Sizes *sizes, const Tensor *data, int axis, int64_t size);
int64_t sizes_requested(const Sizes *sizes, int64_t size);
