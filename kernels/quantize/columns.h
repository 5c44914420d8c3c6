// A language model keeps biases in nearly constant columns of its last weights, and meets them with
// data that is hundreds of times the rest. Rounding such a column as coarsely as its neighbours
// would be most of the model's error, so it is centred and magnified first.
#pragma once

#include "kernels/quantize/encode.h"

// Fills the encoding's centres and spreads, with 0 and 1 for a column that is not nearly constant.
bool measure_columns(Context *context, const BlockEncoding *encoding, bool *out_any_is_constant);
