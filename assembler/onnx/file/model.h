// The parts of an ONNX file that matter for running it. Tensors' elements stay in the file.
//
// Strings are never NULL: one that the file leaves out is empty. So is the default domain's name.
// As in all protocol buffers, a field that should occur once may occur again: a number or string
// then replaces the earlier one, and a message is merged with it.
#pragma once

#include "assembler/onnx/file/wire.h"
#include "vm/value/tensor.h"

typedef struct GraphProto GraphProto;
typedef ARRAY(const char *) Strings;
typedef ARRAY(int64_t) Integers;

typedef struct TensorProto {
    const char *name;
    int64_t data_type;
    Integers dims;
    Reader *reader;
    ARRAY(Message) parts; // of the message, which may be written in several
    bool is_external;
    const char *location;
    const char *offset;
    const char *length;
    struct TensorProto *values; // these two replace the parts of a sparse tensor
    struct TensorProto *indices;
    // Once it has been read.
    struct IrValue *constant;
    bool is_transposed; // the constant is its transpose
} TensorProto;

// ONNX's numbers.
typedef enum AttributeType {
    ATTRIBUTE_FLOAT = 1,
    ATTRIBUTE_INT = 2,
    ATTRIBUTE_STRING = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_GRAPH = 5,
    ATTRIBUTE_FLOATS = 6,
    ATTRIBUTE_INTS = 7,
    ATTRIBUTE_STRINGS = 8,
} AttributeType;

typedef struct AttributeProto {
    const char *name;
    const char *reference; // in a function: the caller's attribute that this stands for
    int64_t type;
    int64_t integer;
    double real;
    const char *string;
    Integers ints;
    ARRAY(double) reals;
    Strings strings;
    TensorProto *tensor;
    GraphProto *graph;
} AttributeProto;

typedef ARRAY(AttributeProto) Attributes;

typedef struct NodeProto {
    const char *name;
    const char *op_type;
    const char *domain;
    const char *overload;
    Strings inputs; // an empty name leaves one out
    Strings outputs;
    Attributes attributes;
    size_t position; // among its graph's nodes in the file
    Span span;       // its line in the model's listing
} NodeProto;

typedef struct Dimension {
    int64_t size; // negative if it is not fixed
    const char *name;
} Dimension;

// A sequence or an optional is described by the tensors in it.
typedef struct ValueInfoProto {
    const char *name;
    bool is_tensor;
    bool is_sequence;
    bool is_optional;
    bool has_shape;
    int64_t key_type; // of a map, whose values the rest describes; otherwise 0
    int64_t data_type;
    ARRAY(Dimension) dims;
} ValueInfoProto;

struct GraphProto {
    ARRAY(NodeProto) nodes;
    ARRAY(TensorProto) initializers;
    ARRAY(ValueInfoProto) inputs;
    ARRAY(ValueInfoProto) outputs;
    const char *name; // these two may be NULL
    const char *description;
};

typedef struct FunctionProto {
    const char *name;
    const char *domain;
    const char *overload;
    GraphProto body;    // its inputs and outputs have only names
    Strings parameters; // the attributes that have no default
    Attributes defaults;
    int opset;
    bool is_surveyed;
    int64_t inlined_count; // of its nodes, with those of the functions that it calls
} FunctionProto;

typedef struct StringEntry {
    const char *key;
    const char *value;
} StringEntry;

typedef struct ModelProto {
    GraphProto *graph;
    ARRAY(FunctionProto) functions;
    int64_t ir_version;
    int opset; // of the default domain; 0 if it is not imported
    // These strings may be NULL.
    const char *producer_name;
    const char *producer_version;
    const char *domain;
    const char *description;
    int64_t version;
    bool has_version;
    ARRAY(StringEntry) metadata;
} ModelProto;

bool model_read(Reader *reader, Arena *arena, ModelProto *out_model);
