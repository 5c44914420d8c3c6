// What --quantize changes: the size of the weights, the time of a call, and each output.
#pragma once

#include "cli/trial.h"

// With --json, it prints members for an object that is open.
bool print_comparison(Session *session, const Trial *floats, const Trial *quantized);
