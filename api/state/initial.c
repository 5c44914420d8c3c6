// What a state holds before its first call: an empty cache, or zeros.
#include "api/state/state.h"
#include "vm/op/authoring.h"

// In nn.update_cache's (batch, heads, length, depth).
enum { CACHE_LENGTH_AXIS = 2 };

// How far appends are looked for.
enum { DEEPEST_CALL = 64 };

static const Tensor *parameter_tensor(const Pairing *pairing, const Pair *pair) {
    return &pairing->function->code->type->items[pair->parameter]->tensor;
}

// The axis along which the instruction lengthens its operands, or NO_AXIS.
static int appended_axis(const Module *module, const Function *code,
                         const Instruction *instruction) {
    const OperatorUse *use = &module->operators.items[instruction->index];
    if (use->op->id != OP_CONCATENATE) {
        return strcmp(use->op->name, "nn.update_cache") == 0 ? CACHE_LENGTH_AXIS : NO_AXIS;
    }
    int axis = (int)attr_int(&(OpCall){.op = use->op, .attrs = use->attrs}, "axis");
    return axis < 0 ? axis + code->register_types[instruction->result]->tensor.rank : axis;
}

typedef struct AppendSearch {
    const Module *module;
    Arena *arena;
    const int **by_function; // what `find_appends` has given, or has so far
    int depth;
} AppendSearch;

static const int *find_appends(AppendSearch *search, uint32_t function);

// Text may hand its state on to a linked model. A model's own calls are its loops.
static bool follow_call(AppendSearch *search, const Function *code, const Instruction *call,
                        int *axes) {
    const Module *module = search->module;
    if (!module->linked_sources.count || function_names_are_hints(module, code) ||
        module->functions.items[call->index].is_extern || search->depth == DEEPEST_CALL) {
        return true;
    }
    search->depth++;
    const int *callee = find_appends(search, call->index);
    search->depth--;
    for (uint32_t i = 0; callee && i < call->operand_count; i++) {
        axes[call->operands[i]] = callee[i] ? callee[i] : axes[call->operands[i]];
    }
    return callee;
}

// For each register, the axis along which it is appended to, from 1. This goes backwards, so that
// a cast or a check hands the axis on to its operand.
static const int *find_appends(AppendSearch *search, uint32_t function) {
    if (search->by_function[function]) {
        return search->by_function[function];
    }
    const Module *module = search->module;
    const Function *code = &module->functions.items[function];
    int *axes = arena_new(search->arena, code->register_count, sizeof *axes);
    search->by_function[function] = axes;
    for (uint32_t pc = code->instruction_count; axes && pc-- > 0;) {
        const Instruction *instruction = &code->instructions[pc];
        Opcode opcode = instruction->opcode;
        if ((opcode == OPCODE_CALL || opcode == OPCODE_TAIL_CALL) &&
            !follow_call(search, code, instruction, axes)) {
            return NULL;
        }
        bool is_operator = opcode == OPCODE_OPERATOR;
        int axis = is_operator ? appended_axis(module, code, instruction) + 1 : 0;
        if (opcode == OPCODE_CHECK ||
            (is_operator && module->operators.items[instruction->index].op->id == OP_CAST)) {
            axis = axes[instruction->result];
        }
        for (uint32_t i = 0; axis && i < instruction->operand_count; i++) {
            axes[instruction->operands[i]] = axis;
        }
    }
    return axes;
}

// NULL unless the host gave a tensor.
static const Tensor *given_tensor(tl_value *const *given, size_t index) {
    const TensorObject *argument = given ? (const TensorObject *)given[index] : NULL;
    return argument && argument->object.kind == VALUE_TENSOR ? &argument->tensor : NULL;
}

// The size that the host's arguments give to a named dimension: 1 without them, and DIM_ANY if none
// of their types has the name.
static int64_t size_in_arguments(const Pairing *pairing, int64_t dim, tl_value *const *given) {
    const tl_function *function = pairing->function;
    for (uint32_t i = 0, next_pair = 0, taken = 0;
         dim_is_named(dim) && taken < pairing->given_count; i++) {
        bool is_kept =
            next_pair < pairing->pairs.count && pairing->pairs.items[next_pair].parameter == i;
        next_pair += is_kept;
        if (is_kept || tl_parameter_is_bound(function, i)) {
            continue;
        }
        const Tensor *declared = &function->code->type->items[i]->tensor;
        const Tensor *found = given_tensor(given, taken++);
        for (int axis = 0; axis < declared->rank; axis++) {
            if (declared->dims[axis] == dim) {
                return found && axis < found->rank ? found->dims[axis] : 1;
            }
        }
    }
    return DIM_ANY;
}

// A dimension's size, from the parameter's type, the result's or the arguments; or DIM_ANY.
static int64_t implied_size(const Pairing *pairing, const Pair *pair, int axis,
                            tl_value *const *given) {
    const Tensor *result = &function_result_type(pairing->function->code, pair->result)->tensor;
    int64_t dims[] = {parameter_tensor(pairing, pair)->dims[axis],
                      axis < result->rank ? result->dims[axis] : DIM_ANY};
    int64_t size = DIM_ANY;
    for (size_t i = 0; size == DIM_ANY && i < COUNT_OF(dims); i++) {
        size = dim_is_known(dims[i]) ? dims[i] : size_in_arguments(pairing, dims[i], given);
    }
    return size;
}

// Models concatenate for many reasons, so only text counts.
static bool text_appends_anywhere(const Module *module) {
    bool found = false;
    for (size_t i = 0; i < module->functions.count; i++) {
        const Function *code = &module->functions.items[i];
        uint32_t count = function_names_are_hints(module, code) ? 0 : code->instruction_count;
        for (const Instruction *at = code->instructions; at < code->instructions + count; at++) {
            found |= at->opcode == OPCODE_OPERATOR &&
                     module->operators.items[at->index].op->traits & OP_APPENDS;
        }
    }
    return found;
}

// Where no append to the parameter shows it, the length is the last dimension that is unknown
// before and after a call. It is not the batch, which comes first and is shared with other inputs.
static int guess_length_axis(const Pairing *pairing, const Pair *pair) {
    const Tensor *before = parameter_tensor(pairing, pair);
    const Tensor *after = &function_result_type(pairing->function->code, pair->result)->tensor;
    int first = NO_AXIS;
    int last = NO_AXIS;
    for (int axis = 0; axis < before->rank; axis++) {
        if (!dim_is_known(before->dims[axis]) && !dim_is_known(after->dims[axis])) {
            first = first == NO_AXIS ? axis : first;
            last = axis;
        }
    }
    // ONNX's names are only hints, and exporters give different lengths the same one.
    bool are_hints = pairing->function->module->code->names_are_hints;
    if (last == NO_AXIS || (are_hints && last != first)) {
        return last;
    }
    bool is_batch = size_in_arguments(pairing, before->dims[last], NULL) != DIM_ANY ||
                    (are_hints && last == 0 && before->rank > 1);
    return is_batch ? NO_AXIS : last;
}

bool find_length_axes(Pairing *pairing, Arena *temporary) {
    const tl_function *function = pairing->function;
    const Module *module = function->module->code;
    AppendSearch search = {module, temporary,
                           arena_new(temporary, module->functions.count, sizeof(int *))};
    const int *appends = search.by_function ? find_appends(&search, function->index) : NULL;
    bool may_all_grow = text_appends_anywhere(module);
    for (size_t i = 0; appends && i < pairing->pairs.count; i++) {
        Pair *pair = &pairing->pairs.items[i];
        const Tensor *tensor = parameter_tensor(pairing, pair);
        int axis = appends[pair->parameter] - 1;
        if (axis >= 0 && axis < tensor->rank) {
            pair->length_axis = dim_is_known(tensor->dims[axis]) ? NO_AXIS : axis;
        } else if (may_all_grow || strstr(pair_name(pairing, i), "past")) {
            pair->length_axis = guess_length_axis(pairing, pair);
        }
    }
    return appends;
}

// The first dimension of the first argument that has any.
static int64_t batch_size(const Pairing *pairing, tl_value *const *given) {
    for (size_t i = 0; i < pairing->given_count; i++) {
        const Tensor *argument = given_tensor(given, i);
        if (argument && argument->rank) {
            return argument->dims[0];
        }
    }
    return 1;
}

TensorObject *initial_tensor(Context *context, const Pairing *pairing, size_t index,
                             tl_value *const *given) {
    const Pair *pair = &pairing->pairs.items[index];
    const Tensor *declared = parameter_tensor(pairing, pair);
    Shape shape = {0};
    for (int axis = 0; axis < declared->rank; axis++) {
        int64_t size = axis == pair->length_axis ? 0 : implied_size(pairing, pair, axis, given);
        shape_push(&shape, size == DIM_ANY ? batch_size(pairing, given) : size);
    }
    TensorObject *tensor = tensor_create(context, declared->dtype, shape.rank, shape.dims);
    if (tensor) {
        memset(tensor->tensor.data, 0, tensor_bytes(&tensor->tensor));
    }
    return tensor;
}
