// What to tell the user of an operator that tvmlite lacks.
#pragma once

// Follows the operator's name in a sentence. `name` has its domain in front. NULL if there is
// nothing to say.
const char *operator_remedy(const char *name);
