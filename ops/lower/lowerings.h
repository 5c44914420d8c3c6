// The planner's rewrites from Relay's operators onto the tuned kernels.
#pragma once

#include "vm/plan/graph.h"

extern const Lowering LOWERINGS[];

Lower lower_attention;
Lower lower_recurrence;
Lower lower_conv;
Lower lower_integer_conv;
Lower lower_integer_product;
Lower lower_pool;
Lower lower_product;
Lower lower_transposed_conv;
