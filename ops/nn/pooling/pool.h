// Max and average pooling in one to three dimensions: sliding, adaptive and global.
#pragma once

#include "kernels/pool/pool.h"
#include "ops/nn/window/layout.h"
#include "ops/nn/window/window.h"

// An operator's `variant` is its spatial rank, with these flags.
enum { POOL_AVERAGE = 4, POOL_ADAPTIVE = 8, POOL_GLOBAL = 16 };

// Checks operand `data` against the attributes.
bool pool_geometry(const OpCall *call, int data, Pool *out_pool);

ShapeRule pool_shape;
extern const AttrSpec MAX_POOL2D_ATTRS[];
extern const AttrSpec AVG_POOL2D_ATTRS[];
