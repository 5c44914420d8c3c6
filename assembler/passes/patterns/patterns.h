// The tables of patterns, one for each file. Each ends with `{0}`.
#pragma once

#include "assembler/passes/patterns/match.h"

// These keep every bit of a result.
extern const PatternRow IDENTITY_PATTERNS[];
extern const PatternRow SHAPE_PATTERNS[];
extern const PatternRow TRANSPOSE_PATTERNS[];
extern const PatternRow PRODUCT_PATTERNS[];

// These may round differently.
extern const PatternRow ACTIVATION_PATTERNS[];
extern const PatternRow NORM_PATTERNS[];
extern const PatternRow POOLING_PATTERNS[];
extern const PatternRow ROTARY_PATTERNS[];
extern const PatternRow EINSUM_PATTERNS[];
extern const PatternRow ATTENTION_PATTERNS[];
