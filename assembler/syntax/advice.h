// What to write in Relay instead of the words and signs that people bring from other languages.
#pragma once

#include "vm/core/status.h"

// "; a function's result is its last expression" for `return`, and nothing for most tokens.
Label advice_label(const char *token, size_t length);
