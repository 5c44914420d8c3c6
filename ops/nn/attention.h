// The operator nn.attention.
#pragma once

#include "kernels/attention/attention.h"
#include "vm/op/authoring.h"

bool attention_geometry(const OpCall *call, Attention *out_attention);
