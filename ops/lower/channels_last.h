// Keeps images channels-last through a whole network.
//
// A lowering transposes its input to channels-last and its result back. Transposes then cancel, and
// the operators in between move to the other side of them, so that only the outermost remain.
#pragma once

#include "vm/plan/graph.h"

Shape shape_with_channels_last(const Tensor *channels_first);
Shape shape_with_channels_first(const Tensor *channels_last);

Wire *to_channels_last(Graph *graph, Wire *wire);
Wire *to_channels_first(Graph *graph, Wire *wire);

// `axes` has an entry for each of the wire's.
bool is_transposed_by(const Wire *wire, const int64_t *axes);

// Whether the wire is a channels-last image that has been transposed back.
bool has_channels_last_form(const Wire *wire);

Lower lower_transpose;
Lower lower_elementwise;

// For operators whose attributes say which axis is which: `axis`, `pad_width` or `layout`.
Lower lower_by_axes;
