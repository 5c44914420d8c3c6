#pragma once

#include "ops/quantize/survey.h"

// Gives a function's code as it is once the quantised weights are placeholders. That adds types and
// operators to the module, and changes nothing else.
bool quantize_function(Survey *survey, uint32_t function, Function *out_function);
