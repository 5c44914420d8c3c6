// Keeps images channels-last through a whole network.
//
// A lowering transposes its input to channels-last and its result back. Transposes then cancel, and
// the operators in between move to the other side of them, so that only the outermost remain.
#pragma once

#include "ops/lower/stand_in.h"
#include "vm/value/layout.h"

enum { LOWEST_IMAGE_RANK = 3, HIGHEST_IMAGE_RANK = 5 };

// Whether the spatial axes lie in order, from this axis on.
bool is_in_order(const Layout *layout, int first_spatial_axis);

// Whether a layout is NCHW, or NHWC, or their like in another rank.
bool is_channels_first(const Layout *layout);
bool is_channels_last(const Layout *layout);

Wire *to_channels_last(Graph *graph, Wire *wire);
Wire *to_channels_first(Graph *graph, Wire *wire);

// The same image, which now has a channels-last form.
Wire *by_way_of_channels_last(Graph *graph, Wire *wire);

// Gives a new result the sizes of the one that it replaces, transposed by `axes` unless that is
// NULL. The bytecode may declare more of them than a rule can find, and the VM checks those.
Wire *with_declared_sizes(Graph *graph, Wire *wire, const Wire *original, const int64_t *axes);

// Axis i of its result is this axis of its operand.
Shape permutation_of(const Node *transposition);

// `axes` has an entry for each of the wire's.
bool is_transposed_by(const Wire *wire, const int64_t *axes);

// Whether the wire is a channels-last image that has been transposed back.
bool has_channels_last_form(const Wire *wire);

// Adds a stand-in that has its first operand and its result channels-last, for a node that has them
// channels-first.
Wire *add_between_transposes(Graph *graph, const Node *node, StandIn *stand_in,
                             const Tuning *tuning);

// The same for a node that has both in `layout`, which is one of the two above.
Wire *add_channels_last(Graph *graph, const Node *node, StandIn *stand_in, const Layout *layout,
                        const Tuning *tuning);

Lower lower_transpose;
Lower lower_elementwise;

// For operators whose attributes say which axis is which: `axis`, `axes`, `pad_width` or `layout`.
Lower lower_by_axes;
Lower lower_reduction;

// The node's attributes as that would have them, or NULL if they do not suit.
Attr *attrs_for_channels_last(Graph *graph, const Node *node);

// For a reshape that keeps the batch and the channels, and so is one of the channels-last form too.
Wire *add_moved_view(Graph *graph, const Node *view);

// Whether the attribute `axis` names the channels of a channels-first image.
bool acts_on_channels(Graph *graph, const Node *node);

// For operators that are fast only along the last axis.
Lower lower_along_channels;

// Asking for its shape does not make a transpose run.
Lower lower_shape_of;
