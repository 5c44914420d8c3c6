#include "assembler/onnx/text.h"

#include "assembler/ir/builder.h"
#include "assembler/onnx/importer.h"
#include "assembler/onnx/text_files.h"
#include "assembler/passes/passes.h"
#include "assembler/print/printer.h"
#include "formats/tensor_file.h"

typedef struct Extraction {
    IrBuilder main;
    const OnnxNames *names;
    Map taken;      // the parameters' names; each leads to the last suffix tried after it
    Map parameters; // by the address of the constant's tensor
    ARRAY(NamedTensor) weights;
} Extraction;

// The model's name in printable ASCII, which any reader of the weights can take, and made unique.
static const char *weight_name(Extraction *extraction, const IrValue *constant) {
    Arena *arena = &extraction->main.program->arena;
    const MapEntry *given =
        map_find(&extraction->names->constants, &constant->tensor, sizeof(TensorObject *));
    bool is_usable = given && strcmp(given->constant, "__metadata__") != 0;
    Label stem = {""};
    label_append(&stem, "%.200s", is_usable ? (const char *)given->constant : "weight");
    for (char *c = stem.text; *c; c++) {
        *c = (char)(*c < ' ' || *c > '~' ? '_' : *c);
    }
    Label name = stem;
    MapEntry *first = map_find(&extraction->taken, stem.text, strlen(stem.text) + 1);
    while (map_find(&extraction->taken, name.text, strlen(name.text) + 1)) {
        name = stem;
        label_append(&name, "_%zu", ++first->index);
    }
    const MapEntry *entry = map_insert(arena, &extraction->taken, name.text, strlen(name.text) + 1);
    return entry ? entry->key : NULL;
}

static bool extract(Extraction *extraction, IrValue **use) {
    const IrValue *constant = *use;
    if (constant->kind != IR_CONSTANT || !onnx_is_weight(&constant->type->tensor)) {
        return true;
    }
    Arena *arena = &extraction->main.program->arena;
    MapEntry *entry =
        map_insert(arena, &extraction->parameters, &constant->tensor, sizeof(TensorObject *));
    const char *name = entry && !entry->pointer ? weight_name(extraction, constant) : NULL;
    if (name && ARRAY_PUSH(arena, &extraction->weights, (NamedTensor){name, constant->tensor})) {
        entry->pointer = ir_parameter(&extraction->main, name, constant->type);
    }
    *use = entry ? entry->pointer : NULL;
    return *use;
}

static bool extract_from_block(Extraction *extraction, IrBlock *block) {
    bool done = true;
    for (size_t i = 0; done && i < block->values.count; i++) {
        IrValue *value = block->values.items[i];
        for (uint32_t j = 0; done && j < value->count; j++) {
            done = extract(extraction, &value->operands[j]);
        }
        for (int j = 0; done && j < ir_block_count(value); j++) {
            done = extract_from_block(extraction, ir_block(value, j));
        }
    }
    return done && extract(extraction, &block->result);
}

static bool extract_weights(Extraction *extraction, IrProgram *program) {
    IrFunction *main = program->globals.items[0];
    extraction->main = (IrBuilder){program, main->body, &main->frame, main->span};
    const IrDefaults *defaults = &program->defaults;
    size_t input_count = main->parameters.count - defaults->values.count;
    bool done = true;
    for (size_t i = 0; done && i < main->parameters.count; i++) {
        const char *name = main->parameters.items[i]->name;
        done = map_insert(&program->arena, &extraction->taken, name, strlen(name) + 1) &&
               (i < input_count ||
                ARRAY_PUSH(&program->arena, &extraction->weights,
                           (NamedTensor){name, defaults->values.items[i - input_count]}));
    }
    for (size_t i = 0; done && i < defaults->fixed_names.count; i++) {
        const char *name = defaults->fixed_names.items[i];
        done = map_insert(&program->arena, &extraction->taken, name, strlen(name) + 1);
    }
    return done && extract_from_block(extraction, main->body) &&
           ir_declare_result(&extraction->main, type_result(main->value->type));
}

bool onnx_write_text(Reader *model, const OpTable *ops, const InputShapes *shapes,
                     const ResultNames *results, bool optimise, const char *text_path,
                     const char *weights_path) {
    IrProgram program;
    ir_open(&program, model->context, ops, (Source){model->name});
    OnnxNames names = {0};
    Extraction extraction = {.names = &names};
    Text text = {.context = model->context};
    bool done =
        tensor_file_check_path(model->context, weights_path) &&
        onnx_import(&program, model, shapes, results, &names) &&
        (optimise ? optimise_program(&program) : remove_dead_code(&program)) &&
        extract_weights(&extraction, &program) && print_program(&program, &names.nodes, &text) &&
        save_imported(model, &(ImportedFiles){text_path, &text, weights_path,
                                              extraction.weights.items, extraction.weights.count});
    text_release(&text);
    ir_close(&program);
    return done;
}
