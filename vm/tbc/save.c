// Writes a module as a bytecode file. It mirrors decode.c.
#include "vm/plan/weights.h"
#include "vm/tbc/format.h"
#include "vm/value/contents.h"

typedef struct Encoder {
    XXH3_state_t hash;
    Writer *writer;
    Module *module;
    Arena temporary;
    ARRAY(TensorObject *) held; // the constants, with their elements
    Map pool;                   // from a constant's fingerprint to its index in the file
    ARRAY(const Tensor *) pooled;
    uint32_t *pool_indices; // for each of the module's constants
} Encoder;

static void put(Encoder *encoder, const void *bytes, size_t size) {
    if (size && writer_put(encoder->writer, bytes, size)) {
        XXH3_64bits_update(&encoder->hash, bytes, size);
    }
}

static void put_byte(Encoder *encoder, unsigned byte) { put(encoder, &byte, 1); }
static void put_word(Encoder *encoder, size_t word) { put(encoder, &word, sizeof(uint32_t)); }

static void put_list(Encoder *encoder, const void *items, size_t count, size_t item_size) {
    put_word(encoder, count);
    put(encoder, items, count * item_size);
}

static void put_string(Encoder *encoder, const char *string) {
    put_list(encoder, string, strlen(string), 1);
}

static void put_types(Encoder *encoder, const Type *const *types, uint32_t count) {
    put_word(encoder, count);
    for (uint32_t i = 0; i < count; i++) {
        put_word(encoder, types[i]->index);
    }
}

static void put_tensor_type(Encoder *encoder, const Tensor *tensor) {
    put_byte(encoder, tensor->dtype);
    put_byte(encoder, (unsigned)tensor->rank);
    put(encoder, tensor->dims, (size_t)tensor->rank * sizeof *tensor->dims);
}

// The text as far as the last line that an error can quote, which leaves out `#[metadata]`.
static size_t quotable_size(const Module *module, size_t index) {
    const Source *source = module_source(module, index);
    const LinkedSource *linked = module->linked_sources.items;
    size_t end =
        index < module->linked_sources.count ? linked[index].first_site : module->sites.count;
    size_t size = 0;
    for (size_t i = index ? linked[index - 1].first_site : 0; i < end; i++) {
        Span span = module->sites.items[i].span;
        size = (size_t)max_int(size, (int64_t)span.offset + span.length);
    }
    while (size < source->size && source->text[size] != '\n') {
        size++;
    }
    return size;
}

static bool has_defaults(const Module *module) {
    return module->defaults.count || module->defaults.fixed_count;
}

static void encode_source(Encoder *encoder, size_t index, bool names_are_hints, unsigned flags) {
    const Source *source = module_source(encoder->module, index);
    put_byte(encoder, flags | (names_are_hints ? FLAG_NAMES_ARE_HINTS : 0) |
                          (source->is_listing ? FLAG_SOURCE_IS_LISTING : 0));
    // Without its folder, so that the bytes do not depend on where the program was built.
    put_string(encoder, source->name ? basename(source->name) : "");
    put_list(encoder, source->text, quotable_size(encoder->module, index), 1);
}

static void encode_sources(Encoder *encoder) {
    const Module *module = encoder->module;
    size_t count = module->linked_sources.count;
    encode_source(encoder, 0, module->names_are_hints,
                  (has_defaults(module) ? FLAG_HAS_DEFAULTS : 0) |
                      (module->properties.list.count ? FLAG_HAS_PROPERTIES : 0) |
                      (count ? FLAG_HAS_LINKED_SOURCES : 0));
    if (count) {
        put_word(encoder, count);
    }
    for (size_t i = 0; i < count; i++) {
        put_word(encoder, module->linked_sources.items[i].first_site);
        encode_source(encoder, i + 1, module->linked_sources.items[i].names_are_hints, 0);
    }
}

static void encode_type(Encoder *encoder, const Type *type) {
    put_byte(encoder, type->kind);
    if (type->kind == TYPE_TENSOR) {
        put_tensor_type(encoder, &type->tensor);
    } else if (type->kind == TYPE_PARAMETER) {
        put_word(encoder, type->parameter);
    } else {
        if (type->kind == TYPE_DATA) {
            put_word(encoder, type->declaration->index);
        }
        put_types(encoder, type->items, type->count);
    }
}

static void encode_constructors(Encoder *encoder, const DataDeclaration *declaration) {
    put_word(encoder, declaration->constructor_count);
    for (uint32_t tag = 0; tag < declaration->constructor_count; tag++) {
        const Constructor *constructor = &declaration->constructors[tag];
        put_string(encoder, constructor->name);
        put_types(encoder, constructor->fields, constructor->field_count);
    }
}

// Declarations and types refer to each other, so the constructors come last.
static void encode_type_table(Encoder *encoder, const TypeTable *table) {
    put_word(encoder, table->dim_names.count);
    for (size_t i = 0; i < table->dim_names.count; i++) {
        put_string(encoder, table->dim_names.items[i]);
    }
    put_word(encoder, table->declarations.count);
    for (size_t i = 0; i < table->declarations.count; i++) {
        put_string(encoder, table->declarations.items[i]->name);
        put_word(encoder, table->declarations.items[i]->parameter_count);
    }
    put_word(encoder, table->types.count);
    for (size_t i = 0; i < table->types.count; i++) {
        encode_type(encoder, table->types.items[i]);
    }
    for (size_t i = 0; i < table->declarations.count; i++) {
        encode_constructors(encoder, table->declarations.items[i]);
    }
}

static bool pool_constant(Encoder *encoder, size_t index) {
    TensorObject *constant =
        module_read_constant(encoder->writer->context, encoder->module, (uint32_t)index);
    if (!constant || !ARRAY_PUSH(&encoder->temporary, &encoder->held, constant)) {
        tensor_release(constant);
        return false;
    }
    const Tensor *tensor = &constant->tensor;
    uint64_t fingerprint = tensor_fingerprint(tensor);
    MapEntry *entry =
        map_insert(&encoder->temporary, &encoder->pool, &fingerprint, sizeof fingerprint);
    if (!entry) {
        return false;
    }
    if (!entry->index || !tensors_equal(encoder->pooled.items[entry->index - 1], tensor)) {
        if (!ARRAY_PUSH(&encoder->temporary, &encoder->pooled, tensor)) {
            return false;
        }
        entry->index = encoder->pooled.count;
    }
    encoder->pool_indices[index] = (uint32_t)entry->index - 1;
    return context_poll(encoder->writer->context);
}

static void mark_used_constants(const Function *function, bool *is_used) {
    for (uint32_t i = 0; function->bindings && i < function_arity(function); i++) {
        if (function->bindings[i] != NO_INDEX) {
            is_used[function->bindings[i]] = true;
        }
    }
    for (uint32_t i = 0; i < function->instruction_count; i++) {
        if (OPCODE_FORMS[function->instructions[i].opcode].index == INDEX_CONSTANT) {
            is_used[function->instructions[i].index] = true;
        }
    }
}

// Leaves out what nothing refers to, such as a weight that was replaced.
static bool pool_constants(Encoder *encoder) {
    const Module *module = encoder->module;
    size_t count = module->constants.count;
    encoder->pool_indices = arena_new(&encoder->temporary, count, sizeof(uint32_t));
    bool *is_used = arena_new(&encoder->temporary, count, sizeof *is_used);
    bool going = encoder->pool_indices && is_used;
    for (size_t i = 0; going && i < module->functions.count; i++) {
        mark_used_constants(&module->functions.items[i], is_used);
    }
    for (size_t i = 0; going && i < count; i++) {
        going = !is_used[i] || pool_constant(encoder, i);
    }
    return going;
}

static void put_constant_index(Encoder *encoder, uint32_t index) {
    put_word(encoder, index == NO_INDEX ? NO_INDEX : encoder->pool_indices[index]);
}

static void encode_attribute(Encoder *encoder, const char *name, const Attr *value) {
    put_string(encoder, name);
    put_byte(encoder, value->kind);
    if (attr_is_list(value)) {
        put_list(encoder, value->ints, (size_t)value->count, sizeof *value->ints);
    } else if (value->kind == ATTR_STRING) {
        put_string(encoder, value->string);
    } else {
        put(encoder, &value->integer, sizeof value->integer);
    }
}

// Defaults are written too, so that a file keeps its meaning if one changes.
static void encode_operator(Encoder *encoder, const OperatorUse *use) {
    int count = schema_size(use->op->attrs);
    size_t set_count = 0;
    for (int i = 0; i < count; i++) {
        set_count += use->attrs[i].kind != ATTR_NONE;
    }
    put_string(encoder, use->op->name);
    put_word(encoder, set_count);
    for (int i = 0; i < count; i++) {
        if (use->attrs[i].kind != ATTR_NONE) {
            encode_attribute(encoder, use->op->attrs[i].name, &use->attrs[i]);
        }
    }
}

static void encode_site(Encoder *encoder, const Site *site, const Site *previous) {
    put_word(encoder, site->span.offset);
    put_word(encoder, site->span.length);
    put_word(encoder, site->caller);
    bool has_new_name = !previous || (site->function != previous->function &&
                                      strcmp(site->function, previous->function) != 0);
    put_byte(encoder, has_new_name ? FLAG_NAME_FOLLOWS : 0);
    if (has_new_name) {
        put_string(encoder, site->function);
    }
}

static void encode_instruction(Encoder *encoder, const Instruction *instruction) {
    Opcode opcode = instruction->opcode;
    put_byte(encoder, opcode);
    put_word(encoder, instruction->site);
    if (opcode_has_result(opcode)) {
        put_word(encoder, instruction->result);
    }
    if (OPCODE_FORMS[opcode].index == INDEX_CONSTANT) {
        put_constant_index(encoder, instruction->index);
    } else if (OPCODE_FORMS[opcode].index != INDEX_UNUSED) {
        put_word(encoder, instruction->index);
    }
    if (opcode == OPCODE_FIELD) {
        put_word(encoder, instruction->field);
    }
    put_list(encoder, instruction->operands, instruction->operand_count, sizeof(uint32_t));
}

static void encode_function(Encoder *encoder, const Function *function) {
    put_string(encoder, function->name);
    put_byte(encoder,
             (function->is_public ? FLAG_PUBLIC : 0) | (function->is_extern ? FLAG_EXTERN : 0));
    put_word(encoder, function->site);
    put_word(encoder, function->type->index);
    put_word(encoder, function_arity(function));
    for (uint32_t i = 0; i < function_arity(function); i++) {
        put_string(encoder, function->parameter_names[i]);
    }
    uint32_t binding_count = function->bindings ? function_arity(function) : 0;
    put_word(encoder, binding_count);
    for (uint32_t i = 0; i < binding_count; i++) {
        put_constant_index(encoder, function->bindings[i]);
    }
    put_word(encoder, function->capture_count);
    put_types(encoder, function->register_types, function->register_count);
    put_word(encoder, function->instruction_count);
    for (uint32_t i = 0; i < function->instruction_count; i++) {
        encode_instruction(encoder, &function->instructions[i]);
    }
}

static void encode_defaults(Encoder *encoder, const DefaultInputs *defaults) {
    put_word(encoder, defaults->entry);
    put_word(encoder, defaults->unfolded);
    put_word(encoder, defaults->count);
    put_word(encoder, defaults->fixed_count);
    for (uint32_t i = 0; i < defaults->fixed_count; i++) {
        put_string(encoder, defaults->fixed_names[i]);
    }
}

static void encode_properties(Encoder *encoder, const Properties *properties) {
    put_word(encoder, properties->list.count);
    for (size_t i = 0; i < properties->list.count; i++) {
        put_string(encoder, properties->list.items[i].key);
        put_string(encoder, properties->list.items[i].value);
    }
}

static void encode_body(Encoder *encoder) {
    const Module *module = encoder->module;
    encode_sources(encoder);
    encode_type_table(encoder, &module->types);
    put_word(encoder, encoder->pooled.count);
    for (size_t i = 0; i < encoder->pooled.count; i++) {
        const Tensor *tensor = encoder->pooled.items[i];
        put_tensor_type(encoder, tensor);
        put(encoder, tensor->data, tensor_bytes(tensor));
    }
    put_word(encoder, module->operators.count);
    for (size_t i = 0; i < module->operators.count; i++) {
        encode_operator(encoder, &module->operators.items[i]);
    }
    put_word(encoder, module->sites.count);
    for (size_t i = 0; i < module->sites.count; i++) {
        encode_site(encoder, &module->sites.items[i], i ? &module->sites.items[i - 1] : NULL);
    }
    put_word(encoder, module->functions.count);
    for (size_t i = 0; i < module->functions.count; i++) {
        encode_function(encoder, &module->functions.items[i]);
    }
    if (has_defaults(module)) {
        encode_defaults(encoder, &module->defaults);
    }
    if (module->properties.list.count) {
        encode_properties(encoder, &module->properties);
    }
}

bool tbc_save(Writer *writer, Module *module) {
    Encoder encoder = {.writer = writer, .module = module, .temporary.context = writer->context};
    XXH3_64bits_reset(&encoder.hash);
    TbcHeader header = {TBC_MAGIC, TBC_VERSION};
    bool is_saved = pool_constants(&encoder) && writer_put(writer, &header, sizeof header);
    if (is_saved) {
        encode_body(&encoder);
        header.body_size = writer_size(writer) - sizeof header;
        header.checksum = XXH3_64bits_digest(&encoder.hash);
        is_saved = writer_patch(writer, 0, &header, sizeof header);
    }
    for (size_t i = 0; i < encoder.held.count; i++) {
        tensor_release(encoder.held.items[i]);
    }
    arena_release(&encoder.temporary);
    return is_saved;
}
