// Operators' attributes, and the `#[metadata]` section that they and constants refer to.
#pragma once

#include "assembler/syntax/parser.h"
#include "vm/core/suggestion.h"

// An attribute's value as it was written, before the schema says what it should be.
typedef struct Written {
    Attr scalar; // for a list, its kind is ATTR_INTS
    ARRAY(struct Written) items;
} Written;

// `meta[kind][index]`.
typedef struct MetaReference {
    const char *kind;
    int64_t index;
    Span span;
} MetaReference;

// attributes.c

// At `name=`, or at a reference to a whole set of attributes.
bool at_attribute(const Parser *parser);

// Passes over text up to a comma or a closing bracket that it has not opened.
bool skip_attribute(Parser *parser);

// Reads the rest of an operator's list, which is at its first attribute or is NULL.
const IrOperation *parse_attributes(Parser *parser, const Op *op, Span start, List *list);

bool resolve_dtype(Parser *parser, const char *name, Span span, DType *out_dtype);
void suggest_dtypes(Suggestion *suggestion);

// metadata.c

// Reads the section if there is one, and takes it off the program's source.
bool open_metadata(Parser *parser);
void close_metadata(Parser *parser);

bool at_meta_reference(const Parser *parser);
bool parse_meta_reference(Parser *parser, MetaReference *out_reference);
IrValue *parse_meta_constant(Parser *parser);

// A number, a string or a list.
bool metadata_value(Parser *parser, const MetaReference *reference, Written *out_value);

// The name of field `index` in a set of attributes, which is NULL past the last.
bool metadata_field_name(Parser *parser, const MetaReference *set, int index,
                         const char **out_name);

bool metadata_field(Parser *parser, const MetaReference *set, const AttrSpec *spec,
                    Written *out_value);
