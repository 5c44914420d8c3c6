// A reshape whose elements nothing reads is dead code, even if its shape was used. If its sizes do
// not add up, the model must fail all the same.
#pragma once

#include "assembler/ir/sizes.h"

// Follows each such reshape of a finished function with a check, unless it is sure to fit.
bool check_unused_reshapes(Sizes *sizes, IrFunction *function);
