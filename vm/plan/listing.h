// The listing of a plan, for people and tests to read.
#pragma once

#include "vm/plan/plan.h"

// Lists each routine's steps, one a line. Check `text->failed` afterwards.
void plan_list(Text *text, const Plan *plan);
