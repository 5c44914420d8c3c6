// Sizes that a reshape would read as "copy a dimension" if they turned out to be 0.
//
// Exporters pass a sequence's length like that all the time. Where a 0 makes the reshape fail, a
// pattern may take the size as it is, and leave a check for 0 in the place of the reshape.
#pragma once

#include "assembler/passes/patterns/match.h"

// The size that the value is asked for on this axis, if that is one to check, or else 0.
int64_t checked_size(Matcher *matcher, const IrValue *value, int axis);

// The shape of the value, in the runs that pass its check.
Shape checked_shape(Matcher *matcher, const IrValue *value);

// Gives the replacement, after adding the check that `checked_shape` counts on, if there is one.
IrValue *with_zero_check(Matcher *matcher, const IrValue *value, IrValue *replacement);
