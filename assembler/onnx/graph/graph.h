// Translates graphs node by node, and keeps track of what their names stand for.
#pragma once

#include "assembler/onnx/graph/symbols.h"
#include "assembler/onnx/graph/ties.h"
#include "assembler/onnx/importer.h"
#include "assembler/onnx/node.h"
#include "vm/value/open_types.h"

enum { NEWEST_OPSET = 29 };

// How many more nodes may be translated than the file holds.
enum { MAX_EXPANSION = 1 << 20 };

typedef struct Importer {
    IrProgram *program;
    Arena *arena;
    OnnxNames *names; // or NULL
    ModelProto model;
    Map translations;  // by operator type
    Map old_forms;     // likewise, for an operator that has two rows
    Map functions;     // by `function_key`
    Map carried_types; // that loops were found to need (loop.c)
    Symbols symbols;
    Ties ties;
    size_t node_count;
    size_t nodes_left; // to translate: local functions and loop bodies count every time
    const Reader *reader;
    const InputShapes *shapes;
    const DataDeclaration *open_declarations[OPEN_KIND_COUNT]; // once they are needed
    // For graph/cases.h.
    size_t splits_left;
    size_t fault_count;           // of the refusals that were left for the run
    const NodeProto *failed_node; // the innermost
    bool is_hopeless;             // the failure is the model's, whichever case met it
    bool lacks_support;           // the failure is an attribute or input that is not handled
    bool has_several_faults;      // the failure stands for those of several cases
} Importer;

// The names of one graph, or of one call of a local function.
struct OnnxScope {
    Importer *importer;
    const OnnxScope *outer; // whose names are visible too
    Map names;
    int opset;
    const OnnxNode *caller; // of the local function that this is within, or NULL
    const FunctionProto *function;
    const Answer *answers; // graph/questions.h: the newest that holds here
};

// One with no names of its own.
static inline OnnxScope scope_within(const OnnxScope *outer) {
    OnnxScope scope = *outer;
    scope.outer = outer;
    scope.names = (Map){0};
    return scope;
}

// Fills the importer's maps.
bool index_operators(Importer *importer);

// With its domain in front, unless that is the default one.
Label operator_name(const NodeProto *node);

// What a node applies: a local function, or else a row of the table, or else neither.
FunctionProto *find_local_function(const Importer *importer, const NodeProto *node);
// The row is the newest for this opset. If all are for later ones, it is the oldest.
const Translation *find_translation(const Importer *importer, const NodeProto *node, int opset);

// Reads the tensor the first time that it is asked for.
IrValue *import_tensor(Importer *importer, const IrBuilder *builder, TensorProto *tensor);

bool scope_add_initializers(OnnxScope *scope, const GraphProto *graph);
bool scope_define(OnnxScope *scope, const char *name, IrValue *value);
bool scope_define_value(OnnxScope *scope, const char *name, OnnxValue value);

// What this very scope defines the name as, or NULL. It is empty for an initializer.
const OnnxValue *scope_own_value(const OnnxScope *scope, const char *name);

// Adds one node, and defines its outputs. It fails without a report if it fills in the question.
bool translate_node(OnnxScope *scope, const IrBuilder *builder, const NodeProto *proto,
                    Question *out_question);

// Adds the graph's nodes, once its initializers and inputs are defined. Gives its outputs, or NULL.
IrValue **translate_graph(OnnxScope *scope, const IrBuilder *builder, const GraphProto *graph);

// The same for a graph that is the node's attribute, at the node's builder.
IrValue **translate_subgraph(OnnxNode *node, const GraphProto *graph, IrValue *const *inputs,
                             size_t count);
