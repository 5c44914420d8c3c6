// The lists of numbers or strings that attributes hold, and finding values in them.
#pragma once

#include "assembler/onnx/string_forms.h"

// Strings are a matrix of their bytes.
typedef struct List {
    IrValue *constant; // NULL if the node has none
    bool has_strings;
} List;

static inline int64_t length_of(List list) { return list.constant ? dim_of(list.constant, 0) : 0; }

List list_attribute(OnnxNode *node, const char *name);

// The one of these attributes that the node has.
List one_list(OnnxNode *node, const char *const *names);

// Where each element of the data is last in the list, or the list's length if it is not there. If
// `out_places` is not NULL, it gets the same for the list's own entries.
IrValue *build_lookup(OnnxNode *node, IrValue *data, List list, IrValue **out_places);
