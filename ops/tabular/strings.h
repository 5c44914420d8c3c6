// What the operators on strings share.
#pragma once

#include "vm/op/authoring.h"
#include "vm/value/string_tensor.h"

static const String EMPTY_STRING = {""};

Shape outline_of(const Tensor *strings);
bool yield_strings(OpCall *call, Shape outline, int64_t width);

// The result must have room for both.
void set_string(const Tensor *strings, int64_t index, String head, String tail);

// Runs `visit` for each of so many strings, on this thread, whose locale is C's.
typedef bool StringVisitor(OpCall *call, int64_t index, void *state);
bool for_each_string(OpCall *call, int64_t count, StringVisitor *visit, void *state);
