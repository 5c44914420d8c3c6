// NumPy's unicode arrays, whose strings are code points of four bytes, padded with zeros.
#pragma once

#include "vm/file/reader.h"
#include "vm/value/value.h"

// The last axis of `codes` holds a string. If `is_reversed`, the others are in reverse order.
TensorObject *strings_from_codes(Reader *reader, const Tensor *codes, bool is_reversed);

// The last axis is as long as the longest string. A byte that is not UTF-8 becomes U+FFFD.
bool codes_from_strings(Arena *arena, const Tensor *strings, Tensor *out_codes);
