// The toolkit for writing shape rules and kernels.
#pragma once

#include <inttypes.h>

#include "vm/core/thread_pool.h"
#include "vm/op/op.h"

// Fails with the operator's name in front: op_fail(call, "expected ..., but found ...").
#define op_fail(call, ...) (op_report(call, __VA_ARGS__), false)
void op_report(const OpCall *call, const char *format, ...) PRINTF_LIKE(2);

// Attributes by name. One that the schema lacks reads as None, so that an engine can serve
// operators with different schemas. None reads as 0, false, "" or an empty list.
const Attr *attr_get(const OpCall *call, const char *name);
bool attr_is_set(const OpCall *call, const char *name);
int64_t attr_int(const OpCall *call, const char *name);
bool attr_bool(const OpCall *call, const char *name);
double attr_real(const OpCall *call, const char *name);
const char *attr_string(const OpCall *call, const char *name);
bool attr_is(const OpCall *call, const char *name, const char *choice);
int attr_choice(const OpCall *call, const char *name); // its index among the schema's choices
DType attr_dtype(const OpCall *call, const char *name, DType if_none);

typedef struct Ints {
    const int64_t *items;
    int count;
} Ints;

// A list or pairs. Values of a wide attribute are not confined: see `dim_from_int`.
Ints attr_ints(const OpCall *call, const char *name);

// Clamps any integer into the range that dimension arithmetic treats as a number.
static inline int64_t dim_from_int(int64_t value) { return max_int(value, DIM_LOWEST_NUMBER); }

// Reads a small operand, such as a shape, as dimensions: where a value is unknown it is a name or
// DIM_ANY, and the rule is marked to run again. The operand's own size must be known.
bool op_operand_ints(OpCall *call, int index, Ints *out_ints);

// Whether an operand's data is there to read. If not, the rule is marked to run again.
bool op_has_values(OpCall *call, int index);

// Checks an axis against a rank, and counts a negative one from the end.
bool op_axis(const OpCall *call, int64_t axis, int rank, int *out_axis);

bool op_expect_rank(const OpCall *call, int index, int lowest, int highest);

// Fails if two dimensions are known to differ: "expected WHAT to be 3, but found 4".
bool op_expect_dim(const OpCall *call, const char *what, int64_t expected, int64_t found);

// Broadcasts `shape` against more dimensions, as NumPy does.
bool op_broadcast(const OpCall *call, Shape *shape, const int64_t *dims, int rank);

// Adds a result, refusing a negative dimension, an overflowing size or too high a rank.
bool op_yield(OpCall *call, DType dtype, const Shape *shape);
bool op_yield_like(OpCall *call, DType dtype, const Tensor *tensor);

// The rule of operators whose result has their first operand's type.
bool shape_like_first(OpCall *call);

// The kernel of views.
bool kernel_copy_first(OpCall *call);

// Uninitialised memory, aligned to a cache line, that lasts until the rule or kernel is done.
void *op_scratch(const OpCall *call, int64_t count, size_t item_size);

// A scratch tensor with uninitialised elements.
bool op_temporary(const OpCall *call, DType dtype, const Shape *shape, Tensor *out_tensor);

// The tensor itself if it has this dtype, otherwise a converted scratch copy.
bool op_convert(const OpCall *call, const Tensor *tensor, DType dtype, Tensor *out_tensor);

// For computing a result in another dtype: the result itself if it has this one, otherwise a
// scratch tensor of its shape. `op_convert_into` then delivers it.
bool op_stage(const OpCall *call, const Tensor *result, DType dtype, Tensor *out_tensor);

// Converts or copies all elements, unless the two share their data.
bool op_convert_into(const OpCall *call, const Tensor *from, const Tensor *to);

// Allocates a result whose size depends on data. Its rule must leave a dimension as DIM_ANY even
// on real operands.
bool op_allocate(OpCall *call, int index, const Shape *shape);

// Runs another operator, whose one result has a size that its rule can tell, as a part of this one.
// The result goes to `result->data` if that is set (it must then be the right size), or to scratch.
bool op_apply(const OpCall *call, const Op *op, const Tensor *in, int in_count,
              const NamedAttr *attrs, Tensor *result);

// Runs one loop over all of a call's operands, broadcast to its result.
bool op_run_elementwise(OpCall *call, const ElementKernel *kernel);

// The kernel of elementwise operators that cannot fail: runs the loop that `choose` gives.
bool kernel_elementwise(OpCall *call);
