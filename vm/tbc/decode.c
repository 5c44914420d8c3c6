// Builds a module from the body of a bytecode file. It mirrors save.c.
#include "vm/tbc/format.h"
#include "vm/value/tensor_reader.h"

// After any failure the reader gives zeros, so lists are empty and each loop ends by itself.
typedef struct Decoder {
    Reader *reader;
    Module *module;
    Arena temporary;
    ARRAY(const Type *) types; // as the file numbers them
} Decoder;

static bool is_going(const Decoder *decoder) { return !decoder->reader->failed; }

// Takes note of a step that reports its own failure.
static bool note(Decoder *decoder, bool succeeded) {
    decoder->reader->failed |= !succeeded;
    return is_going(decoder);
}

static uint32_t take_word(Decoder *decoder) { return (uint32_t)reader_number(decoder->reader, 4); }

// A number of `size` bytes that must be below `limit`; 0 on failure.
static uint32_t take_below(Decoder *decoder, size_t size, size_t limit, const char *what) {
    uint32_t number = (uint32_t)reader_number(decoder->reader, size);
    bool exists = number < limit ||
                  reader_fail(decoder->reader, "is damaged: there is no %s %u", what, number);
    return exists ? number : 0;
}

// The length of a list. No item takes less than a word.
static uint32_t take_count(Decoder *decoder) {
    uint32_t count = take_word(decoder);
    return reader_expect(decoder->reader, count, sizeof(uint32_t), "a list") ? count : 0;
}

// Room in the module for a list, whose length becomes 0 on failure.
static void *take_list(Decoder *decoder, uint32_t *out_count, size_t item_size) {
    uint32_t count = take_count(decoder);
    void *items = is_going(decoder) ? arena_new(&decoder->module->arena, count, item_size) : NULL;
    *out_count = note(decoder, items) ? count : 0;
    return items;
}

static const char *take_string(Decoder *decoder, Arena *arena) {
    const char *string = reader_string(decoder->reader, arena, take_word(decoder), "a string");
    return string ? string : "";
}

static const char *take_name(Decoder *decoder) {
    return take_string(decoder, &decoder->module->arena);
}

static const Type *take_type(Decoder *decoder) {
    uint32_t index = take_below(decoder, 4, decoder->types.count, "type");
    return is_going(decoder) && decoder->types.items ? decoder->types.items[index] : NULL;
}

static const Type *const *take_types(Decoder *decoder, uint32_t *out_count) {
    const Type **types = take_list(decoder, out_count, sizeof *types);
    for (uint32_t i = 0; i < *out_count; i++) {
        types[i] = take_type(decoder);
    }
    return types;
}

static bool take_tensor_type(Decoder *decoder, DType *out_dtype, Shape *out_shape) {
    *out_dtype = take_below(decoder, 1, DTYPE_COUNT, "dtype");
    return reader_shape(decoder->reader, reader_number(decoder->reader, 1), out_shape);
}

// Gives its flags.
static uint32_t decode_source(Decoder *decoder, uint32_t all_flags, Source *source) {
    uint32_t flags = take_below(decoder, 1, all_flags + 1, "set of flags");
    source->is_listing = flags & FLAG_SOURCE_IS_LISTING;
    source->name = take_name(decoder);
    source->size = take_word(decoder);
    source->text =
        reader_string(decoder->reader, &decoder->module->arena, source->size, "the source text");
    return flags;
}

static bool decode_linked_source(Decoder *decoder) {
    Module *module = decoder->module;
    LinkedSource linked = {.first_site = take_word(decoder)};
    linked.names_are_hints =
        decode_source(decoder, ALL_SOURCE_FLAGS, &linked.source) & FLAG_NAMES_ARE_HINTS;
    return ARRAY_PUSH(&module->arena, &module->linked_sources, linked);
}

static bool decode_dim_name(Decoder *decoder) {
    TypeTable *table = &decoder->module->types;
    const char *name = take_string(decoder, &decoder->temporary);
    size_t index = table->dim_names.count;
    int64_t dim;
    return is_going(decoder) && type_name_dim(table, name, strlen(name), &dim) &&
           (dim == dim_from_name(index) ||
            reader_fail(decoder->reader, "is damaged: it lists the dimension %s twice", name));
}

static bool decode_declaration(Decoder *decoder) {
    const char *name = take_string(decoder, &decoder->temporary);
    uint32_t parameter_count = take_word(decoder);
    return is_going(decoder) && type_declare(&decoder->module->types, name, parameter_count);
}

static const Type *decode_data_type(Decoder *decoder) {
    TypeTable *table = &decoder->module->types;
    uint32_t index = take_below(decoder, 4, table->declarations.count, "data type");
    uint32_t count;
    const Type *const *arguments = take_types(decoder, &count);
    if (!is_going(decoder)) {
        return NULL;
    }
    const DataDeclaration *declaration = table->declarations.items[index];
    if (count != declaration->parameter_count) {
        reader_report(decoder->reader, "is damaged: %s is given %u type arguments instead of %u",
                      declaration->name, count, declaration->parameter_count);
        return NULL;
    }
    return type_data(table, declaration, arguments);
}

static const Type *decode_type_of_kind(Decoder *decoder, TypeKind kind) {
    TypeTable *table = &decoder->module->types;
    if (kind == TYPE_TENSOR) {
        DType dtype;
        Shape shape;
        return take_tensor_type(decoder, &dtype, &shape)
                   ? type_tensor(table, dtype, shape.rank, shape.dims)
                   : NULL;
    }
    if (kind == TYPE_PARAMETER) {
        return type_parameter(table, take_word(decoder));
    }
    if (kind == TYPE_DATA) {
        return decode_data_type(decoder);
    }
    uint32_t count;
    const Type *const *items = take_types(decoder, &count);
    return is_going(decoder) ? type_compound(table, kind, items, count) : NULL;
}

static bool decode_type(Decoder *decoder) {
    TypeKind kind = take_below(decoder, 1, TYPE_PARAMETER + 1, "kind of type");
    const Type *type = decode_type_of_kind(decoder, kind);
    return type && ARRAY_PUSH(&decoder->temporary, &decoder->types, type);
}

static void decode_constructors(Decoder *decoder, DataDeclaration *declaration) {
    Constructor *constructors =
        take_list(decoder, &declaration->constructor_count, sizeof *constructors);
    declaration->constructors = constructors;
    for (uint32_t tag = 0; tag < declaration->constructor_count; tag++) {
        Constructor *constructor = &constructors[tag];
        *constructor = (Constructor){declaration, take_name(decoder), tag};
        constructor->fields = take_types(decoder, &constructor->field_count);
    }
}

static bool decode_constant(Decoder *decoder) {
    DType dtype;
    Shape shape;
    take_tensor_type(decoder, &dtype, &shape);
    TensorObject *tensor = reader_tensor(decoder->reader, dtype, &shape, "a constant");
    uint32_t index;
    bool is_added = tensor && module_add_constant(decoder->module, tensor, &index);
    tensor_release(tensor);
    return is_added;
}

static Attr take_attribute(Decoder *decoder) {
    Attr value = {take_below(decoder, 1, ATTR_UNUSED, "kind of attribute")};
    if (attr_is_list(&value)) {
        uint32_t count;
        int64_t *items = take_list(decoder, &count, sizeof *items);
        reader_read(decoder->reader, items, count * sizeof *items);
        value.ints = items;
        value.count = (int)count;
    } else if (value.kind == ATTR_STRING) {
        value.string = take_name(decoder);
    } else {
        reader_read(decoder->reader, &value.integer, sizeof value.integer);
    }
    return value;
}

static bool decode_operator(Decoder *decoder) {
    Module *module = decoder->module;
    const char *name = take_string(decoder, &decoder->temporary);
    const Op *op = op_find(module->ops, name);
    if (!op) {
        return reader_fail(decoder->reader, "uses the operator %s, which this tvmlite lacks", name);
    }
    Attr *attrs = op_attrs(&module->arena, op, NULL);
    for (uint32_t left = attrs ? take_count(decoder) : 0; left > 0; left--) {
        const char *attribute = take_string(decoder, &decoder->temporary);
        int index = schema_find(op->attrs, attribute);
        if (index < 0) {
            return reader_fail(decoder->reader,
                               "gives %s the attribute %s, which this tvmlite lacks", name,
                               attribute);
        }
        attrs[index] = take_attribute(decoder);
    }
    return attrs && ARRAY_PUSH(&module->arena, &module->operators, (OperatorUse){op, attrs});
}

static bool decode_site(Decoder *decoder) {
    Module *module = decoder->module;
    Site site = module->sites.count ? module->sites.items[module->sites.count - 1] : (Site){0};
    site.span.offset = take_word(decoder);
    site.span.length = take_word(decoder);
    site.caller = take_word(decoder);
    if (take_below(decoder, 1, FLAG_NAME_FOLLOWS + 1, "set of flags")) {
        site.function = take_name(decoder);
    }
    return ARRAY_PUSH(&module->arena, &module->sites, site);
}

static const char *const *take_names(Decoder *decoder, uint32_t *out_count) {
    const char **names = take_list(decoder, out_count, sizeof *names);
    for (uint32_t i = 0; i < *out_count; i++) {
        names[i] = take_name(decoder);
    }
    return names;
}

static void decode_parameters(Decoder *decoder, Function *function) {
    uint32_t count;
    function->parameter_names = take_names(decoder, &count);
    uint32_t binding_count;
    uint32_t *bindings = take_list(decoder, &binding_count, sizeof *bindings);
    function->bindings = binding_count ? bindings : NULL;
    if (reader_read(decoder->reader, bindings, binding_count * sizeof *bindings) &&
        (count != function_arity(function) || (binding_count && binding_count != count))) {
        reader_report(decoder->reader, "is damaged: the parameters of @%s do not match its type",
                      function->name);
    }
}

static void decode_instruction(Decoder *decoder, Instruction *instruction) {
    Opcode opcode = take_below(decoder, 1, OPCODE_COUNT, "opcode");
    instruction->opcode = opcode;
    instruction->site = take_word(decoder);
    instruction->result = opcode_has_result(opcode) ? take_word(decoder) : NO_INDEX;
    instruction->index = OPCODE_FORMS[opcode].index == INDEX_UNUSED ? 0 : take_word(decoder);
    instruction->field = opcode == OPCODE_FIELD ? take_word(decoder) : 0;
    uint32_t *operands = take_list(decoder, &instruction->operand_count, sizeof *operands);
    reader_read(decoder->reader, operands, instruction->operand_count * sizeof *operands);
    instruction->operands = operands;
}

static bool decode_function(Decoder *decoder) {
    Function function = {take_name(decoder)};
    uint32_t flags = take_below(decoder, 1, ALL_FUNCTION_FLAGS + 1, "set of flags");
    function.is_public = flags & FLAG_PUBLIC;
    function.is_extern = flags & FLAG_EXTERN;
    function.site = take_word(decoder);
    function.type = take_type(decoder);
    decode_parameters(decoder, &function);
    function.capture_count = take_word(decoder);
    function.register_types = take_types(decoder, &function.register_count);
    Instruction *code = take_list(decoder, &function.instruction_count, sizeof *code);
    function.instructions = code;
    for (uint32_t i = 0; i < function.instruction_count && is_going(decoder); i++) {
        decode_instruction(decoder, &code[i]);
    }
    return ARRAY_PUSH(&decoder->module->arena, &decoder->module->functions, function);
}

static void decode_defaults(Decoder *decoder, DefaultInputs *defaults) {
    defaults->entry = take_word(decoder);
    defaults->unfolded = take_word(decoder);
    defaults->count = take_word(decoder);
    defaults->fixed_names = take_names(decoder, &defaults->fixed_count);
}

static bool decode_property(Decoder *decoder) {
    Module *module = decoder->module;
    const char *key = take_string(decoder, &decoder->temporary);
    const char *value = take_string(decoder, &decoder->temporary);
    return is_going(decoder) && properties_set(&module->properties, &module->arena, key, value);
}

static void decode_table(Decoder *decoder, bool (*decode_entry)(Decoder *decoder)) {
    uint32_t left = take_count(decoder);
    while (left > 0 && note(decoder, decode_entry(decoder))) {
        left--;
    }
}

bool tbc_decode(Reader *body, Module *module) {
    Decoder decoder = {body, module, .temporary.context = body->context};
    uint32_t flags = decode_source(&decoder, ALL_MODULE_FLAGS, &module->source);
    module->names_are_hints = flags & FLAG_NAMES_ARE_HINTS;
    if (flags & FLAG_HAS_LINKED_SOURCES) {
        decode_table(&decoder, decode_linked_source);
    }
    decode_table(&decoder, decode_dim_name);
    decode_table(&decoder, decode_declaration);
    decode_table(&decoder, decode_type);
    for (size_t i = 0; i < module->types.declarations.count; i++) {
        decode_constructors(&decoder, module->types.declarations.items[i]);
    }
    decode_table(&decoder, decode_constant);
    decode_table(&decoder, decode_operator);
    decode_table(&decoder, decode_site);
    decode_table(&decoder, decode_function);
    if (flags & FLAG_HAS_DEFAULTS) {
        decode_defaults(&decoder, &module->defaults);
    }
    if (flags & FLAG_HAS_PROPERTIES) {
        decode_table(&decoder, decode_property);
    }
    arena_release(&decoder.temporary);
    return is_going(&decoder);
}
