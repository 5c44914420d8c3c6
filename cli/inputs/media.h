// Gives a picture or a recording to a parameter.
#pragma once

#include "cli/inputs/slots.h"

// Without a range, it goes to the one parameter that can be meant.
bool assign_media(Slots *slots, const SlotRange *range, const char *path, bool is_weight);
