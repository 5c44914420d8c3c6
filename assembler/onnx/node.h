// What the translation of one ONNX node works with.
//
// Failure is sticky: after the first, `failed` is set and every function here that builds a value
// gives NULL without another report. They all accept NULL values, so calls nest and a translation
// seldom checks anything. Attributes and dimensions then read as harmless defaults.
//
// A node is refused for any attribute that its translation does not read, and for any input beyond
// the required ones that it does not use. `node_ignore` and `node_ignore_input` pass over those
// that cannot change the result.
#pragma once

#include <inttypes.h>

#include "assembler/ir/builder.h"
#include "assembler/onnx/file/model.h"
#include "vm/op/authoring.h"

typedef struct Answer Answer;
typedef struct Deferred Deferred;
typedef struct OnnxNode OnnxNode;
typedef struct OnnxScope OnnxScope;
typedef struct Question Question;

// Gives the first output. It stores any others in `node->out`.
typedef IrValue *Translator(OnnxNode *node);

// How a translation is given float16 and bfloat16 tensors.
typedef enum Precision {
    COMPUTES,   // as float32. Its float32 outputs are rounded to `out_dtypes` where that is needed.
    MOVES_DATA, // all as float32 or all as they are stored, whichever needs no conversion
    AS_STORED,  // rounded, in the model's dtypes. Its outputs are taken as they are.
} Precision;

// A value of the model. One of a 16-bit float dtype may be held in float32, not yet rounded.
typedef struct OnnxValue {
    IrValue *value;
    DType dtype;        // bool stands in for the dtype of what is no tensor
    int bits;           // 2 or 4 for integers that are so narrow (graph/sub_byte.h), or 0
    Deferred *deferred; // in place of `value` (graph/deferred.h)
} OnnxValue;

static inline OnnxValue exact_value(IrValue *value) {
    bool is_tensor = value && value->type->kind == TYPE_TENSOR;
    return (OnnxValue){value, is_tensor ? value->type->tensor.dtype : DTYPE_BOOL};
}

// A row of a family's table in operators/. Tables end with `{0}`.
typedef struct Translation {
    // In another domain than the default one, it follows the domain and a dot, and `since` is 0.
    const char *op_type;
    int since;  // the oldest opset whose meaning `translate` knows
    int inputs; // so many inputs, from the first, are certain to be there
    Translator *translate;
    // These tell apart the rows that share a translator.
    const char *op;
    int variant;
    Precision precision;
    unsigned defers;      // a bit for each input that may be deferred, and is then NULL in `in`
    bool takes_sequences; // otherwise every input is certain to be a tensor
    bool takes_unions;  // as they are (unions.h). Otherwise it is translated for each alternative.
    bool takes_strings; // as they are (string_forms.h)
} Translation;

// The arrays of inputs and outputs have at least this many entries, whatever the node lists.
enum { MIN_NODE_SLOTS = 18 };

struct OnnxNode {
    IrBuilder builder;
    const Translation *translation;
    int opset;
    IrValue **in; // NULL for one that is left out
    size_t in_count;
    IrValue **out;
    size_t out_count;
    bool failed;
    Arena *arena; // lasts for the whole import
    const NodeProto *proto;
    OnnxScope *scope;
    OnnxValue *given;  // the inputs, before `Precision` is applied
    DType *out_dtypes; // that of the first float input, unless the translation sets another
    bool *has_read;    // for each attribute
    // Of the first output, as in OnnxValue.
    int out_bits;
    Deferred *deferred;
    Question *question; // graph/questions.h
};

// Refuses the model, with the operator's name in front: "expected ..., but found ...". Gives NULL.
void *node_refuse(OnnxNode *node, const char *format, ...) PRINTF_LIKE(2);

// Passes on a value from the IR's builder, and notes the failure if it is NULL.
IrValue *node_check(OnnxNode *node, IrValue *value);

// Zeroed memory, or NULL.
void *node_allocate(OnnxNode *node, size_t count, size_t item_size);

// Whether the model has a name for this output.
bool node_wants(const OnnxNode *node, size_t output);

void node_ignore(const OnnxNode *node, const char *attribute);
void node_ignore_input(OnnxNode *node, size_t input);

// The functions here call this for the values that they use. It accepts NULL.
void note_read(const IrValue *value);

// Attributes. One of another type is refused. Asking whether the node has one does not read it.
bool node_has(const OnnxNode *node, const char *name);
int64_t node_attribute_type(const OnnxNode *node, const char *name); // 0 if it is absent
const AttributeProto *node_attribute(OnnxNode *node, const char *name, AttributeType type);
const AttributeProto *node_required(OnnxNode *node, const char *name, AttributeType type);
int64_t node_int(OnnxNode *node, const char *name, int64_t fallback);
double node_real(OnnxNode *node, const char *name, double fallback);
const char *node_string(OnnxNode *node, const char *name, const char *fallback);
Ints node_ints(OnnxNode *node, const char *name); // empty if it is absent
DType node_dtype(OnnxNode *node, const char *name, DType fallback);
const GraphProto *node_subgraph(OnnxNode *node, const char *name, size_t output_count); // required
IrValue *node_tensor(OnnxNode *node, const char *name); // NULL if it is absent
IrValue *node_read(OnnxNode *node, TensorProto *tensor);

// The index of a string attribute among the choices, of which the first is the default.
int node_choice(OnnxNode *node, const char *name, const char *const *choices);
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

// Checks an axis against a rank, and counts a negative one from the end.
int node_axis(OnnxNode *node, int64_t axis, int rank);

// An input that newer opsets have in place of an attribute with a list of integers: the input, or
// the attribute as a constant, or NULL.
IrValue *node_input_or_ints(OnnxNode *node, size_t input, const char *name);

// What is known of a tensor. A dimension that is not known is a symbol or `?`. Equal symbols are
// certain to be equal at run time.
static inline int rank_of(const IrValue *value) { return value ? value->type->tensor.rank : 0; }
static inline DType dtype_of(const IrValue *value) {
    return value ? value->type->tensor.dtype : DTYPE_FLOAT32;
}
// A negative axis counts from the end. `?` if there is no such axis.
int64_t dim_of(const IrValue *value, int axis);

// The elements of an integer constant. False, with no failure, for any other value.
bool node_constant_ints(OnnxNode *node, const IrValue *value, Ints *out_ints);

// The elements of a short int64 vector or scalar, as dimensions. False if nothing is known of them.
bool known_elements(const IrValue *value, Shape *out_elements);

// The one element of a constant. False for any other value.
bool constant_real(const IrValue *value, double *out_real);

// Applies one of tvmlite's operators: APPLY(node, "add", a, b), or with attributes
// APPLY_WITH(node, "nn.softmax", NAMED({"axis", INT_VALUE(1)}), x).
IrValue *node_apply(OnnxNode *node, const char *op, const NamedAttr *attrs,
                    IrValue *const *operands, size_t count);
#define APPLY(node, op, ...) node_apply(node, op, NULL, IR_VALUES(__VA_ARGS__))
#define APPLY_WITH(node, op, attrs, ...) node_apply(node, op, attrs, IR_VALUES(__VA_ARGS__))

// The translator of a row whose `op` takes the required inputs as they are.
IrValue *translate_directly(OnnxNode *node);
