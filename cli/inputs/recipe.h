// The lines of Relay that would make a picture or a recording fit a parameter.
#pragma once

#include "cli/inputs/slots.h"
#include "cli/media/media.h"

// Adds them to the error that has just been printed, if the parameter's type shows what it wants.
void print_recipe(const Slots *slots, const Slot *slot, const Media *media,
                  const tl_tensor *wanted);
