// Hosts never see how open types (vm/value/open_types.h) are built. To them a union is whichever
// alternative it holds, and a sequence has its items as its fields.
#pragma once

#include "api/entry.h"

// TL_SEQUENCE, TL_NONE or TL_DATA.
tl_kind data_kind(const Record *record);

// With empty fields.
Record *host_sequence_create(Context *context, size_t count);

// Replaces a host's value, which is empty for none, with the program's. One that cannot have the
// type stays as it is, for the check to refuse. The caller still owns `*value` after a failure.
bool value_from_host(Context *context, Module *module, const Type *type, Value *value);

// The other way, for a result.
bool value_to_host(Context *context, const Type *type, Value *value);
