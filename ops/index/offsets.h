// The gather engine: indices become checked offsets into a tensor, and then drive plain copies.
#pragma once

#include "kernels/copy/strided.h"
#include "vm/op/arguments.h"

// Loops that cannot be shared among threads look for a stop this often.
enum { ITEMS_PER_POLL = 1 << 16 };

// In the order of take's modes.
typedef enum IndexMode {
    INDEX_CLIP,
    INDEX_WRAP,
    INDEX_CHECKED, // from -size to size - 1; anything else is an error
} IndexMode;

// The axis that indices choose from. Its size is for checks, and its number for messages.
typedef struct IndexedAxis {
    int number;
    int64_t size;
    int64_t stride; // what one step adds to an offset
    IndexMode mode;
} IndexedAxis;

// An axis of a tensor with checked indices, and a stride in elements.
IndexedAxis axis_of(const Tensor *data, int axis);

// The position that an index of this dtype chooses, or a negative number if there is none.
int64_t resolve_index(const IndexedAxis *axis, int64_t index, DType dtype);

// Whether all are from 0 to size - 1.
bool indices_are_within(const int64_t *indices, int64_t count, int64_t size);

// Scratch memory; `items` is NULL while they are all zero.
typedef struct Offsets {
    int64_t *items;
    int64_t count;
} Offsets;

// An offset for each position in a shape: the sum of its coordinates times the strides.
bool offsets_of_grid(const OpCall *call, const int64_t *dims, const int64_t *strides, int rank,
                     Offsets *out_offsets);

// Moves each offset along an axis by its own index. There are `offsets->count` integer indices.
bool offsets_advance(const OpCall *call, Offsets *offsets, const void *indices, DType dtype,
                     IndexedAxis axis);

// Does that with each row of `indices`, for the data's axes from `first_axis` on.
bool offsets_advance_rows(const OpCall *call, Offsets *offsets, const Tensor *indices,
                          const Tensor *data, int first_axis);

// Where the elements of `indices` point, when each replaces its own coordinate on one axis.
bool offsets_along_axis(const OpCall *call, const Tensor *indices, const Tensor *data, int axis,
                        Offsets *out_offsets);

// Copies the elements at those places, without keeping their offsets.
bool gather_along_axis(const OpCall *call, const Tensor *data, const Tensor *indices,
                       IndexedAxis axis, void *to);

// Each of `rounds` rounds copies one run of the data for each offset, to the next place in `to`.
// Lengths are in elements.
typedef struct Gather {
    void *to;
    const void *from;
    int64_t element_size;
    Offsets offsets;
    int64_t run_length;
    int64_t rounds;
    int64_t round_length; // how far the data moves on for the next round
} Gather;

bool gather_runs(Context *context, const Gather *gather);

// The rules' parts.

// Refuses to pick `picked` elements from an empty tensor, which no index can do.
bool expect_indexable(const OpCall *call, const Tensor *data, const Tensor *picked);

// Checks indices that replace one coordinate: they have the data's rank, and fit on its other axes.
bool expect_indices_along_axis(const OpCall *call, int *out_axis);

// The shape that the rows of operand 1 select from operand 0, after some leading axes.
bool shape_selected_by_rows(const OpCall *call, int first_axis, Shape *out_shape);
