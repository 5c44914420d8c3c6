// ONNX Runtime's own attention operators, as its CPU kernels compute them, and what they share.
#pragma once

#include "assembler/onnx/operators/layers/heads.h"

enum { QUERY, KEY, VALUE, PARTS };
enum { HEAD_AXIS = 1, LENGTH_AXIS };

bool option_is_on(OnnxNode *node, const char *option);

// Refuses the node if this attribute is positive.
void refuse_option(OnnxNode *node, const char *name);

// Every query sees every key, so far. A scale of 0 stands for the usual one.
AttentionParts unmasked_parts(OnnxNode *node, IrValue *const heads[PARTS]);

// `tables` are the cosines and sines, and `places` are (batch, length). A width of 0 stands for
// all that the tables cover.
IrValue *build_rotated_heads(OnnxNode *node, IrValue *value, IrValue *const tables[2],
                             IrValue *places, int64_t width, bool is_interleaved);

// For each sequence, as many places from its start as `query` is long.
IrValue *build_places_from(OnnxNode *node, IrValue *starts, IrValue *query);
