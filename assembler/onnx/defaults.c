#include "assembler/onnx/defaults.h"

#include "assembler/onnx/entry.h"
#include "assembler/onnx/file/tensors.h"

// Before this, an initializer had to be listed as an input, and was a constant all the same.
enum { FIRST_IR_WITH_DEFAULTS = 4 };

// Some operators need an operand to be constant, such as the axes that decide a result's rank. So
// there are several attempts, and each makes parameters of fewer inputs.
typedef enum Attempt { ALL, NO_INTEGER_LISTS, NO_SMALL_INTEGERS, ONLY_WEIGHTS, NONE } Attempt;

static Attempt last_attempt_with(const Tensor *value) {
    return onnx_is_weight(value)            ? ONLY_WEIGHTS
           : dtype_in(value->dtype, FLOATS) ? NO_SMALL_INTEGERS
           : value->rank != 1               ? NO_INTEGER_LISTS
                                            : ALL;
}

// The model runs without what has just failed, so only a lack of memory or a stop is passed on.
static bool forgive(Reader *reader) {
    Status *status = &reader->context->status;
    if (status->code == STATUS_MEMORY || status->code == STATUS_INTERRUPTED) {
        return false;
    }
    status_clear(status);
    reader->failed = false;
    return true;
}

static bool list_defaults(Importer *importer, DefaultInputList *defaults) {
    const GraphProto *graph = importer->model.graph;
    Map initializers = {0};
    for (size_t i = 0; i < graph->initializers.count; i++) {
        TensorProto *tensor = &graph->initializers.items[i];
        MapEntry *entry =
            map_insert(importer->arena, &initializers, tensor->name, strlen(tensor->name));
        if (!entry) {
            return false;
        }
        entry->pointer = tensor;
    }
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const ValueInfoProto *input = &graph->inputs.items[i];
        MapEntry *entry = map_find(&initializers, input->name, strlen(input->name));
        if (entry && entry->pointer) {
            if (!ARRAY_PUSH(importer->arena, defaults, (DefaultInput){input, entry->pointer})) {
                return false;
            }
            entry->pointer = NULL;
        }
    }
    return true;
}

// A matrix that is stored as another's transpose has no tensor of its own, and narrow
// integers have no dtype in which to be given.
static bool read_value(Importer *importer, Reader *reader, DefaultInput *input) {
    TensorProto *initializer = input->initializer;
    if (sub_byte_bits(initializer->data_type) ||
        (importer->names && !onnx_is_weight_name(initializer->name))) {
        return true;
    }
    IrFunction *main = importer->program->globals.items[0];
    IrBlock discarded = {main};
    IrBuilder builder = {importer->program, &discarded, &main->frame};
    const IrValue *value = import_tensor(importer, &builder, initializer);
    input->value = value && value->kind == IR_CONSTANT ? value->tensor : NULL;
    return value || forgive(reader);
}

// Gives the number of parameters.
static size_t choose_parameters(DefaultInputList *defaults, Attempt attempt) {
    size_t count = 0;
    for (size_t i = 0; i < defaults->count; i++) {
        DefaultInput *input = &defaults->items[i];
        input->is_parameter = input->value && attempt <= last_attempt_with(&input->value->tensor);
        count += input->is_parameter;
    }
    return count;
}

static bool unfold(Importer *importer, Reader *reader, DefaultInputList *defaults) {
    IrProgram *program = importer->program;
    size_t refused_count = 0;
    size_t fault_count = importer->fault_count;
    for (Attempt attempt = importer->names ? ONLY_WEIGHTS : ALL; attempt <= NONE; attempt++) {
        size_t count = choose_parameters(defaults, attempt);
        if (count && count != refused_count) {
            program->defaults.unfolded = translate_entry(importer, defaults);
            if (program->defaults.unfolded && importer->fault_count <= fault_count) {
                return true;
            }
            program->defaults.unfolded = NULL;
            if (!forgive(reader)) {
                return false;
            }
            program->globals.count = 1;
            refused_count = count;
        }
    }
    return true;
}

static bool describe(Importer *importer, const DefaultInput *input) {
    IrProgram *program = importer->program;
    if (input->is_parameter) {
        return ARRAY_PUSH(&program->arena, &program->defaults.values, input->value);
    }
    // In text, an old model's weights are parameters under their own names, like any other's.
    const IrValue *constant = input->initializer->constant;
    if (importer->names && importer->model.ir_version < FIRST_IR_WITH_DEFAULTS && constant &&
        onnx_is_weight(&constant->type->tensor)) {
        return true;
    }
    const char *name = input->declared->name;
    name = arena_string(&program->arena, name, strlen(name));
    return name && ARRAY_PUSH(&program->arena, &program->defaults.fixed_names, name);
}

bool translate_defaults(Importer *importer, Reader *reader) {
    DefaultInputList defaults = {0};
    bool done = list_defaults(importer, &defaults);
    bool can_be_given = importer->model.ir_version >= FIRST_IR_WITH_DEFAULTS;
    for (size_t i = 0; done && can_be_given && i < defaults.count; i++) {
        done = read_value(importer, reader, &defaults.items[i]);
    }
    done = done && unfold(importer, reader, &defaults);
    for (size_t i = 0; done && i < defaults.count; i++) {
        done = describe(importer, &defaults.items[i]);
    }
    IrProgram *program = importer->program;
    IrFunction *unfolded = program->defaults.unfolded;
    if (done && unfolded && importer->names) {
        unfolded->index = 0;
        program->globals.items[0] = unfolded;
        program->globals.count = 1;
    }
    return done;
}
