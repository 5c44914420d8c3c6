// Reads a layout from an operator's attributes, and moves tensors into and out of it.
#pragma once

#include "vm/op/authoring.h"
#include "vm/value/layout.h"

// Reads an attribute that arranges `letters`, such as "NCHW".
bool layout_parse(const OpCall *call, const char *attribute, const char *letters,
                  Layout *out_layout);

// The layout that keeps `letters` in their order.
Layout layout_in_order(const char *letters);

static inline bool layout_is_blocked(const Layout *layout) {
    return layout->rank > layout->logical_rank;
}

// Checks an operand against its layout, and gives its logical shape.
bool layout_logical_shape(const OpCall *call, const Layout *layout, int operand, Shape *out_shape);

// The shape in which a logical shape is stored. Fails if blocks do not divide their axis.
bool layout_stored_shape(const OpCall *call, const Layout *layout, const Shape *logical,
                         Shape *out_shape);

// A stored tensor with its logical shape, as `dtype`. It is copied to scratch only if need be.
bool layout_unpack(const OpCall *call, const Layout *layout, const Tensor *stored, DType dtype,
                   Tensor *out_logical);

// Where to compute a result with its logical shape, as `dtype`: in the result itself, or in
// scratch. Either way, `layout_pack` then finishes the result.
bool layout_stage(const OpCall *call, const Layout *layout, const Tensor *stored, DType dtype,
                  Tensor *out_logical);
bool layout_pack(const OpCall *call, const Layout *layout, const Tensor *logical,
                 const Tensor *stored);
