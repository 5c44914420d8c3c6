// tvmlite: a bytecode VM for tensor programs. docs/embedding.md is the guide to this header.
//
// Failure    A function that returns tl_status leaves the cause on its VM, and sets its `out_`
//            handles to NULL. NULL, or the wrong kind of value, is a status and never a crash.
//            The other functions answer NULL with NULL or 0.
// Ownership  The caller releases each VM, module, value and state that an `out_` parameter gives
//            it, in any order, on any thread, even in a callback from an operation that uses it.
//            Arguments stay the caller's. Functions, types and names are `const`, and last as long
//            as the module or value that they came from.
// Text       An `out_text` belongs to the VM, and lasts until the VM gives out another.
// Threads    A VM serves one thread at a time. Any number of VMs may share modules and values.
#ifndef TVMLITE_H
#define TVMLITE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct tl_vm tl_vm;
typedef struct tl_module tl_module;
typedef struct tl_function tl_function;
typedef struct tl_state tl_state;
typedef struct tl_type tl_type;
typedef struct tl_value tl_value;

struct DLManagedTensor; // from <dlpack/dlpack.h>

const char *tl_version(void);

// ---- Errors -----------------------------------------------------------------------------------

typedef enum tl_status {
    TL_OK,
    TL_RUNTIME_ERROR, // a running program failed
    TL_USAGE_ERROR,   // the API was misused
    TL_PROGRAM_ERROR, // a program was refused before it ran
    TL_INPUT_ERROR,   // an argument or file is missing, unreadable or does not fit
    TL_OUT_OF_MEMORY, // an allocation failed or passed the memory limit
    TL_LIMIT_REACHED, // call depth, instruction budget or timeout
    TL_INTERRUPTED,
} tl_status;

typedef struct tl_frame {
    const char *message;
    const char *file; // "" if the frame has no place
    uint32_t line;    // from 1; 0 if there is none
    uint32_t column;
} tl_frame;

// Why the VM's last operation failed, as people read it, or "" if it succeeded.
const char *tl_error(tl_vm *vm);

// The same as a stack: frame 0 is the cause, and the rest lead outwards. False past the last.
bool tl_error_frame(const tl_vm *vm, size_t index, tl_frame *out_frame);

// ---- VMs --------------------------------------------------------------------------------------

// Both may be called from any thread, and must not call the library. Blocks must be aligned as
// malloc aligns them.
typedef struct tl_allocator {
    void *(*allocate)(void *user, size_t size);
    void (*release)(void *user, void *block, size_t size);
    void *user;
} tl_allocator;

// A NULL allocator means malloc. Modules and values go on using their VM's after it is released.
tl_status tl_vm_create(const tl_allocator *allocator, tl_vm **out_vm);
void tl_vm_release(tl_vm *vm);

// docs/limits.md gives the ranges and defaults.
typedef enum tl_setting {
    TL_THREADS,
    TL_OPTIMISE,          // 0 gives the plain path to the modules that the VM loads from now on
    TL_MEMORY_LIMIT,      // bytes
    TL_CALL_DEPTH_LIMIT,  // calls in progress, without tail calls
    TL_NESTING_LIMIT,     // of expressions, types and patterns
    TL_RANK_LIMIT,        // dimensions of a tensor
    TL_INSTRUCTION_LIMIT, // steps in one call; 0 for no limit
    TL_TIMEOUT,           // seconds for one call; 0 for no limit
    TL_SEED,              // starts the VM's random numbers over; -1 makes them unrepeatable
    TL_QUANTIZE,          // 8 or 4 bits for the weights of modules loaded from now on; 0 for none
} tl_setting;

tl_status tl_set(tl_vm *vm, tl_setting setting, double value);
double tl_get(const tl_vm *vm, tl_setting setting);

// A negative size leaves a dimension as the program has it. A sequence's shape is its items'.
typedef struct tl_shape {
    const char *name;
    int rank;
    const int64_t *dims;
} tl_shape;

// Fixes the shapes of @main's inputs in what the VM loads or imports from now on, which fails if it
// lacks one of the inputs. They are copied, and replace the earlier ones.
tl_status tl_set_shapes(tl_vm *vm, const tl_shape *shapes, size_t count);

// Likewise makes @main compute only the results of these names, in this order, or with no names its
// usual ones. They come as a tuple, but one that is no tuple comes by itself. Except in bytecode, a
// name may be an inner value's.
tl_status tl_set_results(tl_vm *vm, const char *const *names, size_t count);

// Asks the VM to stop, from any thread or a signal handler. The request stands until an operation
// has failed with TL_INTERRUPTED, or until it is withdrawn.
void tl_interrupt(tl_vm *vm);
void tl_withdraw_interrupt(tl_vm *vm);

// While the VM works, it calls `beat(user)` about every 40 ms on the thread that is using it. A
// host that does not own its signals can look for them there, and call tl_interrupt. NULL for none.
tl_status tl_set_heartbeat(tl_vm *vm, void (*beat)(void *user), void *user);

// ---- Modules and functions --------------------------------------------------------------------

// These take Relay text, bytecode or an ONNX model, and verify it. `name` is the file that errors
// cite. Only `tl_load_file` can find a model's external data.
tl_status tl_load_file(tl_vm *vm, const char *path, tl_module **out_module);
tl_status tl_load_bytes(tl_vm *vm, const char *name, const void *bytes, size_t size,
                        tl_module **out_module);
tl_status tl_load_stream(tl_vm *vm, const char *name, int descriptor, tl_module **out_module);
tl_status tl_compile(tl_vm *vm, const char *text, tl_module **out_module);
void tl_module_release(tl_module *module);

// Writes a bytecode file, with the weights that are bound, whole or not at all.
tl_status tl_module_save(tl_vm *vm, const tl_module *module, const char *path);

// The same file in memory, as a vector of uint8.
tl_status tl_module_save_bytes(tl_vm *vm, const tl_module *module, tl_value **out_bytes);

// The size of the module's constants and bound weights, as they are stored now.
size_t tl_module_weight_bytes(const tl_module *module);

// Write any text, such as a program's, or any bytes to a file in the same way: whole or not at all.
tl_status tl_text_save(tl_vm *vm, const char *path, const char *text);
tl_status tl_bytes_save(tl_vm *vm, const char *path, const void *bytes, size_t size);

tl_status tl_disassemble(tl_vm *vm, const tl_module *module, const char **out_text);
tl_status tl_graph(tl_vm *vm, const tl_module *module, const char **out_text); // Graphviz's DOT

// The name has no `@`.
tl_status tl_function_find(tl_vm *vm, const tl_module *module, const char *name,
                           const tl_function **out_function);
const tl_function *tl_function_at(const tl_module *module, size_t index); // NULL past the last
const char *tl_function_name(const tl_function *function);
const tl_type *tl_function_result(const tl_function *function);
tl_status tl_function_signature(tl_vm *vm, const tl_function *function, const char **out_text);

// The results are the fields of the tuple that a function returns, or else the one value.
size_t tl_result_count(const tl_function *function);
const char *tl_result_name(const tl_function *function, size_t index); // NULL unless it has one

// Text that a module carries, such as an ONNX model's "producer_name", or "metadata.KEY" for each
// of its metadata_props. docs/bytecode.md lists the keys.
const char *tl_property_key(const tl_module *module, size_t index); // NULL past the last
const char *tl_property(const tl_module *module, const char *key);  // NULL if it has none

// Parameters are counted as they are declared, bound or not. Their names have no `%`.
size_t tl_parameter_count(const tl_function *function);
const char *tl_parameter_name(const tl_function *function, size_t index);
const tl_type *tl_parameter_type(const tl_function *function, size_t index);
bool tl_parameter_is_bound(const tl_function *function, size_t index);

// Makes a tensor parameter a constant, to be folded and packed once. Bind before the module is
// planned, and before other threads see it. A tensor that the host may write to is copied.
tl_status tl_bind(tl_vm *vm, const tl_function *function, const char *parameter, tl_value *tensor);

// An ONNX model's inputs that have initializers are weights, and not parameters, until the host
// gives one another value: with tl_bind, or in each call after tl_default_expose. They then all
// become parameters, after the others, and those that were not given stay bound.
const char *tl_default_name(const tl_function *function, size_t index); // NULL past the last

// NULL for an input that can only be a constant. Those come last, and a value for one is refused.
const tl_type *tl_default_type(const tl_function *function, size_t index);

// Makes the input one that calls must pass. Like tl_bind, it comes before the module is planned.
tl_status tl_default_expose(tl_vm *vm, const tl_function *function, const char *name);

// Fuses operators, packs weights and lays out memory now, which otherwise the first call does.
tl_status tl_plan(tl_vm *vm, tl_module *module);

// Plans the module, and lists the steps that its calls run. The listing's form may change.
tl_status tl_disassemble_plan(tl_vm *vm, tl_module *module, const char **out_text);

// ---- Extern functions -------------------------------------------------------------------------

typedef struct tl_link {
    const char *name; // without the `@`
    const char *path; // of Relay text, bytecode or an ONNX model
    bool is_optional; // otherwise a program that does not declare the name fails to load
} tl_link;

// In what the VM loads from now on, `extern def @name` is the file's @main, without its bound
// parameters. The file becomes part of the module. Links are copied, and replace the earlier ones.
tl_status tl_set_links(tl_vm *vm, const tl_link *links, size_t count);

// These give code to those `extern def`s that have none yet, before the module is planned. An offer
// that the program has no use for is passed over.

// The C function takes scalars by value and other tensors as `const DLTensor *`. It returns a
// scalar result, and takes any other as `DLTensor *`s to fill. Last comes `char *error`, to which
// it writes a message to fail. A declaration that differs from `type`, such as "fn (int8) -> bool",
// is refused; a NULL type trusts the program.
enum { TL_ERROR_SIZE = 256 };
tl_status tl_link_c(tl_vm *vm, tl_module *module, const char *name, const char *type,
                    void (*function)(void));

// Offers the functions that a shared library itself defines, and trusts the program for their
// types.
tl_status tl_link_library(tl_vm *vm, tl_module *module, const char *path);

// Offers another module's function under its own name, without its bound parameters. Plans that
// one.
tl_status tl_link_function(tl_vm *vm, tl_module *module, const tl_function *function);

// ---- Tensors ----------------------------------------------------------------------------------

typedef enum tl_dtype {
    TL_BOOL, // one byte that holds 0 or 1
    TL_INT8,
    TL_INT16,
    TL_INT32,
    TL_INT64,
    TL_UINT8,
    TL_UINT16,
    TL_UINT32,
    TL_UINT64,
    TL_FLOAT16,
    TL_BFLOAT16,
    TL_FLOAT32,
    TL_FLOAT64,
    TL_UTF8, // strings: the last axis holds the bytes of each, padded with zeros, and is not empty
} tl_dtype;

const char *tl_dtype_name(tl_dtype dtype);
size_t tl_dtype_size(tl_dtype dtype);

// Describes dense, row-major elements that are aligned to their size. A scalar has rank 0.
typedef struct tl_tensor {
    tl_dtype dtype;
    int rank;
    const int64_t *dims;
    void *data;
    int64_t count; // of elements; the library sets it, and never reads it
} tl_tensor;

// A copy of the elements, or zeros if `data` is NULL.
tl_status tl_tensor_create(tl_vm *vm, const tl_tensor *tensor, tl_value **out_value);

// A tensor over the host's buffer, which the host may refill between calls. A result may be a view
// of it. After a success, `release(user)` is called once nothing uses the buffer; it may be NULL.
tl_status tl_tensor_wrap(tl_vm *vm, const tl_tensor *tensor, void (*release)(void *user),
                         void *user, tl_value **out_value);

// Describes a tensor. Write to its elements only if it came from one of the two functions above.
tl_status tl_tensor_view(tl_vm *vm, const tl_value *value, tl_tensor *out_tensor);

// Lets the host write to any tensor: replaces it with a copy if anything else can see its elements,
// as an argument, a constant or another result may. After a failure, `*value` is as it was.
tl_status tl_tensor_unshare(tl_vm *vm, tl_value **value, tl_tensor *out_tensor);

// Floats round to the nearest. An element that an integer or bool cannot hold exactly is an error.
tl_status tl_tensor_convert(tl_vm *vm, tl_value *value, tl_dtype dtype, tl_value **out_value);

// Takes the DLPack tensor over if it succeeds. Only strided or misaligned elements are copied.
tl_status tl_tensor_from_dlpack(tl_vm *vm, struct DLManagedTensor *tensor, tl_value **out_value);

// Shares the elements, for reading, until the deleter is called.
tl_status tl_tensor_to_dlpack(tl_vm *vm, tl_value *value, struct DLManagedTensor **out_tensor);

// ---- Values and types -------------------------------------------------------------------------

typedef enum tl_kind {
    TL_NOTHING,
    TL_TENSOR,
    TL_TUPLE,
    TL_FUNCTION,
    TL_REFERENCE,
    TL_DATA,
    TL_SEQUENCE, // ONNX's, of any length
    TL_NONE,     // an optional that holds nothing
} tl_kind;

tl_value *tl_value_retain(tl_value *value);
void tl_value_release(tl_value *value);
tl_kind tl_value_kind(const tl_value *value);

tl_status tl_tuple_create(tl_vm *vm, tl_value *const *fields, size_t count, tl_value **out_value);

tl_status tl_sequence_create(tl_vm *vm, tl_value *const *items, size_t count, tl_value **out_value);

// Applies one of the module's constructors. The fields' types are checked when it is passed.
tl_status tl_data_create(tl_vm *vm, const tl_module *module, const char *constructor,
                         tl_value *const *fields, size_t count, tl_value **out_value);
const char *tl_data_constructor(const tl_value *value);

// The fields of a tuple or a data value, or the items of a sequence.
size_t tl_field_count(const tl_value *value);
tl_status tl_field_get(tl_vm *vm, const tl_value *value, size_t index, tl_value **out_field);

// Tensors are written as NumPy prints them.
tl_status tl_value_format(tl_vm *vm, tl_value *value, const char **out_text);

// An optional type is described as what it may hold. Its argument may be NULL.
tl_kind tl_type_kind(const tl_type *type);
bool tl_type_is_optional(const tl_type *type);

// A tuple's fields, a function's parameters and then its result, a reference's content, a data
// type's arguments, or what a sequence holds. NULL past the last.
const tl_type *tl_type_item(const tl_type *type, size_t index);

// The type of a field that a data type's constructor has, or NULL. A generic type inside it may
// keep its declaration's parameters, whose kind is TL_NOTHING.
const tl_type *tl_type_field(const tl_type *type, const char *constructor, size_t index);

// Describes a tensor type, with no data. An unknown dimension is negative, and then so is `count`.
// The rank is -1 if it can differ from call to call.
tl_status tl_type_view(tl_vm *vm, const tl_type *type, tl_tensor *out_tensor);
const char *tl_type_dim_name(const tl_type *type, int axis); // NULL unless it has one
tl_status tl_type_format(tl_vm *vm, const tl_type *type, const char **out_text);

// ---- Calls ------------------------------------------------------------------------------------

// Takes an argument for each parameter that is not bound. It checks them, and converts nothing.
// `out_result` may point at one of the arguments, as may `out_value` at a field above: a success
// overwrites that handle without releasing it, and a failure leaves it as it was.
tl_status tl_call(tl_vm *vm, const tl_function *function, tl_value *const *arguments, size_t count,
                  tl_value **out_result);

// The same, but writes the result's tensors, depth first, to tensors over the host's buffers. These
// may be arguments too, which updates then change in place. Two that overlap are refused. A failure
// leaves their elements undefined, unless they overlap an argument.
tl_status tl_call_into(tl_vm *vm, const tl_function *function, tl_value *const *arguments,
                       size_t count, tl_value *const *destinations, size_t destination_count);

// An operator that has just run. Unless TL_OPTIMISE was 0, it may be several fused into one, its
// tensors may have their axes in another order, and its operands may be overwritten already.
typedef struct tl_step {
    const char *name;  // "nn.relu", "nn.dense+add", or an extern function's "@name"
    const char *place; // "model.tir:12", or an imported model's node
    const tl_tensor *operands;
    size_t operand_count;
    const tl_tensor *results;
    size_t result_count;
    double seconds;
    double flops; // 0 for operators that keep no count
} tl_step;

// Returns NULL to go on, or a message with which the call fails. The step lasts until it returns.
typedef const char *(*tl_observer)(void *user, const tl_step *step);

// Shows the observer each operator of the VM's calls, until it is replaced or set to NULL.
tl_status tl_observe(tl_vm *vm, tl_observer observer, void *user);

// ---- State between calls ----------------------------------------------------------------------

// A state keeps some of a function's results, and passes them to its next call. It starts empty or
// zero, serves one thread at a time, and is left as it was by any operation that fails.

typedef struct tl_pair {
    size_t result;
    const char *parameter;
} tl_pair;

// With no pairs, it pairs the exporters' usual names, such as present.0.key with
// past_key_values.0.key. It plans the module.
tl_status tl_state_create(tl_vm *vm, const tl_function *function, const tl_pair *pairs,
                          size_t count, tl_state **out_state);
void tl_state_release(tl_state *state);

// In the order of the parameters. False past the last.
bool tl_state_pair(const tl_state *state, size_t index, tl_pair *out_pair);

// Like tl_call, without the parameters and results that are paired. One result that is left comes
// by itself, and any other number as a tuple.
tl_status tl_state_call(tl_vm *vm, tl_state *state, tl_value *const *arguments, size_t count,
                        tl_value **out_result);

// The two share their tensors until one of them is called.
tl_status tl_state_copy(tl_vm *vm, tl_state *state, tl_state **out_copy);
tl_status tl_state_reset(tl_vm *vm, tl_state *state);

// Later calls do not change the tensor that is read, and the host's writes do not reach the state.
tl_status tl_state_get(tl_vm *vm, tl_state *state, const char *parameter, tl_value **out_tensor);
tl_status tl_state_set(tl_vm *vm, tl_state *state, const char *parameter, tl_value *tensor);

// How far the tensors that calls add to have grown: the tokens in a cache. 0 if there are none.
tl_status tl_state_length(tl_vm *vm, tl_state *state, int64_t *out_length);

// Cuts those tensors back. It is refused if calls have replaced another, as a recurrent state.
tl_status tl_state_truncate(tl_vm *vm, tl_state *state, int64_t length);

// ---- Tensor files and ONNX: not in the runtime-only library -----------------------------------

// Writes an ONNX model as Relay text. Its weights become parameters, and go to a tensor file.
// Writes both files or neither, and replaces a .safetensors file only if an import wrote it.
tl_status tl_import_onnx(tl_vm *vm, const char *model_path, const char *text_path,
                         const char *weights_path);

// Calls `visit(user, path)` for each file in which an ONNX model keeps external data, or that an
// index of shards names. Any other file has none.
tl_status tl_import_data_files(tl_vm *vm, const char *model_path,
                               void (*visit)(void *user, const char *path), void *user);

// Reads a .npy, .npz, .safetensors or .params file, or an index of shards, as a tuple. `out_names`
// may be NULL. A member whose type is not supported keeps its place, and tl_field_get refuses it.
tl_status tl_tensors_load(tl_vm *vm, const char *path, tl_value **out_tuple,
                          const char *const **out_names);

// Writes the value's tensors, depth first, to a .npy, .npz or .safetensors file, whole or not at
// all. `names` has one for each and ends with NULL, or is NULL for arr_0, arr_1 and so on.
tl_status tl_tensors_save(tl_vm *vm, const char *path, tl_value *value, const char *const *names);

// Fails unless tl_tensors_save knows the path's extension.
tl_status tl_tensors_check_path(tl_vm *vm, const char *path);

// ---- The operator reference -------------------------------------------------------------------

const char *tl_operator_name(size_t index); // NULL past the last
const char *tl_operator_summary(size_t index);

// The operator's form, summary, operands and attributes, as text that is also Markdown.
tl_status tl_operator_help(tl_vm *vm, const char *name, const char **out_text);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
