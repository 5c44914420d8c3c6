#include "vm/bytecode/disassemble.h"

#include <inttypes.h>

#include "vm/bytecode/opcode.h"
#include "vm/core/lines.h"

enum {
    TYPE_COLUMN = 48,
    LONGEST_QUOTATION = 96, // bytes of a source line
    MOST_ELEMENTS = 8,      // of a constant
    LARGEST_TYPE = 64,      // parts of a register's type
};

typedef struct Listing {
    Text *text;
    const Module *module;
    Arena arena;
    LineIndex *lines; // for each source
    const Line *quoted_line;
    size_t output_line_start;
    const Function *function;
} Listing;

// Names and source lines come from users, so each line is made safe for a terminal.
static void end_line(Listing *listing) {
    Text *text = listing->text;
    if (!text->failed && text->data) {
        replace_controls(text->data + listing->output_line_start);
        text->failed = !context_poll(text->context);
    }
    text_append(text, "\n", 1);
    listing->output_line_start = text->size;
}

static Listing start_listing(Text *text, const Module *module) {
    Listing listing = {text, module, .arena.context = text->context};
    listing.output_line_start = text->size;
    size_t count = module->linked_sources.count + 1;
    listing.lines = arena_new(&listing.arena, count, sizeof *listing.lines);
    text->failed |= !listing.lines;
    for (size_t i = 0; i < count && !text->failed; i++) {
        text->failed =
            !line_index_build(&listing.lines[i], &listing.arena, module_source(module, i));
    }
    return listing;
}

static void quote_line(Listing *listing, uint32_t site) {
    size_t index = module_source_index(listing->module, site);
    const Source *source = module_source(listing->module, index);
    const Line *line =
        line_index_find(&listing->lines[index], listing->module->sites.items[site].span.offset);
    if (!line || line == listing->quoted_line) {
        return;
    }
    listing->quoted_line = line;
    const char *from = line->start;
    size_t room = (size_t)min_int(source->text + source->size - from, 2 * LONGEST_QUOTATION);
    size_t indent = 0;
    while (indent < room && (from[indent] == ' ' || from[indent] == '\t')) {
        indent++;
    }
    size_t end = indent;
    // A cut falls between characters.
    while (end < room && from[end] != '\n' && from[end] != '\r' &&
           (end < indent + LONGEST_QUOTATION || (from[end] & 0xc0) == 0x80)) {
        end++;
    }
    text_format(listing->text, "    // %u: %.*s%s", line->number, (int)(end - indent),
                from + indent, end < room && from[end] != '\n' && from[end] != '\r' ? "..." : "");
    end_line(listing);
}

static void print_element(Text *text, const Tensor *tensor, int64_t index) {
    int64_t integer = element_as_int(tensor->data, tensor->dtype, index);
    if (tensor->dtype == DTYPE_BOOL) {
        text_format(text, "%s", integer ? "True" : "False");
    } else if (dtype_in(tensor->dtype, FLOATS)) {
        text_format(text, "%.7g", element_as_real(tensor->data, tensor->dtype, index));
    } else if (tensor->dtype == DTYPE_UINT64) {
        text_format(text, "%" PRIu64, (uint64_t)integer);
    } else {
        text_format(text, "%" PRId64, integer);
    }
}

static void print_constant(Text *text, const Module *module, uint32_t index) {
    const Tensor *tensor = &module->constants.items[index]->tensor;
    if (tensor->count > MOST_ELEMENTS) {
        text_format(text, "#%u", index);
        return;
    }
    text_append(text, "[", tensor->rank > 0);
    for (int64_t i = 0; i < tensor->count; i++) {
        text_format(text, "%s", i ? ", " : "");
        print_element(text, tensor, i);
    }
    text_append(text, "]", tensor->rank > 0);
}

void function_print_name(Text *text, const Module *module, uint32_t index) {
    const Function *function = &module->functions.items[index];
    text_format(text, "@%s", function->name);
    if (!function->is_public && !function->is_extern) {
        text_format(text, "#%u", index);
    }
}

static void print_signature(Text *text, const Function *function) {
    text_format(text, "(");
    for (uint32_t i = 0; i < function_arity(function) && !text->failed; i++) {
        text_format(text, "%s%%%s: ", i ? ", " : "", function->parameter_names[i]);
        type_print(text, function->type->items[i]);
    }
    text_format(text, ") -> ");
    type_print(text, type_result(function->type));
}

void function_print_signature(Text *text, const Function *function) {
    size_t start = text->size;
    text_format(text, "%sdef @%s", function->is_extern ? "extern " : "", function->name);
    print_signature(text, function);
    if (!text->failed) {
        replace_controls(text->data + start);
    }
}

static void end_line_with_type(Listing *listing, uint32_t result) {
    Text *text = listing->text;
    const Type *type = listing->function->register_types[result];
    int64_t column = (int64_t)(text->size - listing->output_line_start);
    text_format(text, "%*s: ", (int)max_int(TYPE_COLUMN - column, 1), "");
    if (type->size > LARGEST_TYPE) {
        text_format(text, "%s with %u parts", type_kind_phrase(type->kind), type->size);
    } else {
        type_print(text, type);
    }
    end_line(listing);
}

static void print_operands(Text *text, const Instruction *instruction) {
    for (uint32_t i = 0; i < instruction->operand_count; i++) {
        text_format(text, "%s r%u", i ? "," : "", instruction->operands[i]);
    }
}

static void print_operator(Listing *listing, const Instruction *instruction) {
    Text *text = listing->text;
    const OperatorUse *use = &listing->module->operators.items[instruction->index];
    text_format(text, "%s", use->op->name);
    print_operands(text, instruction);
    const char *separator = instruction->operand_count ? ", " : " ";
    for (int i = 0; i < schema_size(use->op->attrs); i++) {
        const AttrSpec *spec = &use->op->attrs[i];
        if (!attr_equal(&use->attrs[i], &spec->fallback)) {
            text_format(text, "%s%s=", separator, spec->name);
            attr_print(text, &use->attrs[i]);
            separator = ", ";
        }
    }
}

static void print_constructor(Text *text, const Function *function,
                              const Instruction *instruction) {
    uint32_t data =
        instruction->opcode == OPCODE_CONSTRUCT ? instruction->result : instruction->operands[0];
    const DataDeclaration *declaration = function->register_types[data]->declaration;
    text_format(text, "%s", declaration->constructors[instruction->index].name);
    if (instruction->opcode == OPCODE_FIELD) {
        text_format(text, ".%u", instruction->field);
    }
}

static void print_label(Listing *listing, uint32_t at) {
    bool is_join = listing->function->instructions[at].opcode == OPCODE_JOIN;
    text_format(listing->text, "%s%u", is_join ? "end" : "else", at);
}

void instruction_print_name(Text *text, const Module *module, const Function *function,
                            const Instruction *instruction) {
    const OpcodeForm *form = &OPCODE_FORMS[instruction->opcode];
    text_format(text, "%s", form->name);
    if (form->index == INDEX_CONSTANT) {
        text_format(text, " ");
        print_constant(text, module, instruction->index);
    } else if (form->index == INDEX_FUNCTION) {
        text_format(text, " ");
        function_print_name(text, module, instruction->index);
    } else if (form->index == INDEX_CONSTRUCTOR) {
        text_format(text, " ");
        print_constructor(text, function, instruction);
    }
}

static void print_plain_instruction(Listing *listing, const Instruction *instruction) {
    Text *text = listing->text;
    const OpcodeForm *form = &OPCODE_FORMS[instruction->opcode];
    instruction_print_name(text, listing->module, listing->function, instruction);
    print_operands(text, instruction);
    if (form->index == INDEX_TUPLE_FIELD) {
        text_format(text, ".%u", instruction->index);
    } else if (form->index == INDEX_INSTRUCTION) {
        text_format(text, ", ");
        print_label(listing, instruction->index);
    }
}

static void list_instruction(Listing *listing, uint32_t at) {
    const Instruction *instruction = &listing->function->instructions[at];
    // In verified code, these are exactly the places that branches and jumps go to.
    if (at > 0 && opcode_ends_block(instruction[-1].opcode)) {
        text_format(listing->text, "  ");
        print_label(listing, at);
        text_format(listing->text, ":");
        end_line(listing);
    }
    quote_line(listing, instruction->site);
    bool has_result = opcode_has_result(instruction->opcode);
    text_format(listing->text, has_result ? "    r%u = " : "    ", instruction->result);
    if (instruction->opcode == OPCODE_OPERATOR) {
        print_operator(listing, instruction);
    } else {
        print_plain_instruction(listing, instruction);
    }
    if (has_result) {
        end_line_with_type(listing, instruction->result);
    } else {
        end_line(listing);
    }
}

static void list_given_register(Listing *listing, uint32_t index) {
    const Function *function = listing->function;
    if (index >= function_arity(function)) {
        text_format(listing->text, "    r%u = capture %u", index, index - function_arity(function));
    } else {
        text_format(listing->text, "    r%u = %%%s", index, function->parameter_names[index]);
        if (function->bindings && function->bindings[index] != NO_INDEX) {
            text_format(listing->text, ", bound to ");
            print_constant(listing->text, listing->module, function->bindings[index]);
        }
    }
    end_line_with_type(listing, index);
}

static void list_function(Listing *listing, uint32_t index) {
    Text *text = listing->text;
    const Function *function = &listing->module->functions.items[index];
    listing->function = function;
    listing->quoted_line = NULL;
    if (module_source_index(listing->module, function->site)) {
        text_format(text, "// from %s", module_source_at(listing->module, function->site)->name);
        end_line(listing);
    }
    text_format(text, "%sdef ", function->is_extern ? "extern " : "");
    function_print_name(text, listing->module, index);
    print_signature(text, function);
    end_line(listing);
    uint32_t given = function->is_extern ? 0 : function_arity(function) + function->capture_count;
    for (uint32_t i = 0; i < given && !text->failed; i++) {
        list_given_register(listing, i);
    }
    for (uint32_t at = 0; at < function->instruction_count && !text->failed; at++) {
        list_instruction(listing, at);
    }
}

static void list_declaration(Listing *listing, const DataDeclaration *declaration) {
    Text *text = listing->text;
    text_format(text, "type %s", declaration->name);
    for (uint32_t i = 0; i < declaration->parameter_count && !text->failed; i++) {
        text_format(text, "%sT%u%s", i ? ", " : "[", i,
                    i + 1 == declaration->parameter_count ? "]" : "");
    }
    end_line(listing);
    for (uint32_t tag = 0; tag < declaration->constructor_count; tag++) {
        const Constructor *constructor = &declaration->constructors[tag];
        text_format(text, "    %s", constructor->name);
        for (uint32_t i = 0; i < constructor->field_count && !text->failed; i++) {
            text_format(text, "%s", i ? ", " : "(");
            type_print(text, constructor->fields[i]);
        }
        text_append(text, ")", constructor->field_count > 0);
        end_line(listing);
    }
}

void module_disassemble(Text *text, const Module *module) {
    Listing listing = start_listing(text, module);
    size_t bytes = 0;
    for (size_t i = 0; i < module->constants.count; i++) {
        bytes += tensor_bytes(&module->constants.items[i]->tensor);
    }
    text_format(text, "// %s, with %zu bytes of constants",
                module->source.name ? module->source.name : "a module", bytes);
    end_line(&listing);
    for (size_t i = 0; i < module->types.declarations.count && !text->failed; i++) {
        end_line(&listing);
        list_declaration(&listing, module->types.declarations.items[i]);
    }
    for (uint32_t i = 0; i < module->functions.count && !text->failed; i++) {
        end_line(&listing);
        list_function(&listing, i);
    }
    arena_release(&listing.arena);
}
