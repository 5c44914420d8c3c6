#include "assembler/print/printer.h"

#include "assembler/syntax/constants.h"
#include "assembler/syntax/lexer.h"
#include "vm/value/open_types.h"

enum { MAX_INDENT = 40, LONGEST_BARE_NAME = 200, MAX_PARAMETERS_ON_A_LINE = 6 };

// Hands out names that differ. Each taken name leads to the last suffix that was tried after it.
typedef struct Namespace {
    Map taken;
    size_t temporaries;
} Namespace;

// A value's `number` is the index of its name.
typedef struct Printer {
    Text *text;
    const Map *names_by_offset;
    Arena arena;
    Namespace globals;
    Namespace locals;
    ARRAY(const char *) names;
    int indent;
} Printer;

static void put(Printer *printer, const char *string) {
    text_append(printer->text, string, strlen(string));
}

static void new_line(Printer *printer) {
    text_format(printer->text, "\n%*s", 2 * (int)min_int(printer->indent, MAX_INDENT), "");
}

// A value that wants no name gets a number.
static bool give_name(Printer *printer, Namespace *space, IrValue *value, const char *wanted) {
    Text name = {.context = printer->arena.context};
    MapEntry *stem = wanted ? map_find(&space->taken, wanted, strlen(wanted)) : NULL;
    do {
        name.size = 0;
        if (stem) {
            text_format(&name, "%s_%zu", wanted, ++stem->index);
        } else if (wanted) {
            text_format(&name, "%s", wanted);
        } else {
            text_format(&name, "%zu", space->temporaries++);
        }
    } while (!name.failed && map_find(&space->taken, name.data, name.size));
    const char *kept = name.failed ? NULL : arena_string(&printer->arena, name.data, name.size);
    bool done = kept && map_insert(&printer->arena, &space->taken, kept, name.size);
    text_release(&name);
    value->number = (uint32_t)printer->names.count;
    return done && ARRAY_PUSH(&printer->arena, &printer->names, kept);
}

static bool can_be_bare(const char *name) {
    size_t length = 0;
    while (is_name_character(name[length]) || (name[length] == '.' && !is_digit(*name))) {
        length++;
    }
    return length && length < LONGEST_BARE_NAME && !name[length];
}

static void print_name(Printer *printer, const IrValue *value, bool must_quote) {
    const char *name = printer->names.items[value->number];
    put(printer, value->block ? "%" : "@");
    if (must_quote || !can_be_bare(name)) {
        text_quote(printer->text, name);
    } else {
        put(printer, name);
    }
}

static void print_use(Printer *printer, const IrValue *value) {
    if (value->kind == IR_CONSTANT) {
        print_constant(printer->text, &value->tensor->tensor);
    } else {
        print_name(printer, value, false);
    }
}

static void print_uses(Printer *printer, const char *open, IrValue *const *values, size_t count,
                       const char *close) {
    put(printer, open);
    for (size_t i = 0; i < count; i++) {
        put(printer, i ? ", " : "");
        print_use(printer, values[i]);
    }
    put(printer, close);
}

static void print_tuple(Printer *printer, IrValue *const *fields, size_t count) {
    print_uses(printer, "(", fields, count, count == 1 ? ",)" : ")");
}

static void print_operator(Printer *printer, const IrValue *value) {
    const Op *op = value->operation->op;
    int count = (int)value->count;
    const char *separator = "";
    text_format(printer->text, "%s(", op->name);
    for (int first = 0, end = 0; first < count; first = end, separator = ", ") {
        const OperandSpec *spec = op_operand_spec(op, count, first);
        while (end < count && op_operand_spec(op, count, end) == spec) {
            end++;
        }
        put(printer, separator);
        if (spec->flags & OPERAND_TUPLE) {
            print_tuple(printer, value->operands + first, (size_t)(end - first));
        } else {
            print_use(printer, value->operands[first]);
        }
    }
    for (int i = 0; i < schema_size(op->attrs); i++) {
        if (!attr_equal(&value->operation->attrs[i], &op->attrs[i].fallback)) {
            text_format(printer->text, "%s%s=", separator, op->attrs[i].name);
            attr_print(printer->text, &value->operation->attrs[i]);
            separator = ", ";
        }
    }
    put(printer, ")");
}

// `%a.1` would mean the variable of that name, if there were one.
static void print_projection(Printer *printer, const IrValue *value) {
    const IrValue *tuple = value->operands[0];
    Label whole = {""};
    label_append(&whole, "%s.%u", printer->names.items[tuple->number], value->index);
    print_name(printer, tuple, map_find(&printer->locals.taken, whole.text, strlen(whole.text)));
    text_format(printer->text, ".%u", value->index);
}

// Inference turns these two matches back into one test, and one read.
static void print_inspection(Printer *printer, const IrValue *value) {
    bool reads = value->kind == IR_FIELD;
    uint32_t count = value->constructor->field_count;
    print_uses(printer, reads ? "match? (" : "match (", value->operands, 1, ") { ");
    put(printer, value->constructor->name);
    for (uint32_t i = 0; i < count; i++) {
        put(printer, i ? ", " : "(");
        put(printer, reads && i == value->index ? "%field" : "_");
    }
    put(printer, count ? ")" : "");
    put(printer, reads ? " => %field }" : " => True, _ => False }");
}

static bool print_block(Printer *printer, const IrBlock *block);

// From the parameters on.
static bool print_function(Printer *printer, const IrFunction *function) {
    put(printer, "(");
    for (size_t i = 0; i < function->parameters.count; i++) {
        IrValue *parameter = function->parameters.items[i];
        if (!give_name(printer, &printer->locals, parameter, parameter->name)) {
            return false;
        }
        put(printer, i ? "," : "");
        if (function->parameters.count > MAX_PARAMETERS_ON_A_LINE) {
            new_line(printer);
            put(printer, "    ");
        } else {
            put(printer, i ? " " : "");
        }
        print_use(printer, parameter);
        put(printer, ": ");
        type_print_exactly(printer->text, parameter->type);
    }
    put(printer, ") -> ");
    type_print_exactly(printer->text, type_result(function->value->type));
    put(printer, function->body ? " " : ";");
    return !function->body || print_block(printer, function->body);
}

static bool print_expression(Printer *printer, const IrValue *value) {
    static const char *const BRACKETS[][2] = {
        [IR_REF_NEW] = {"ref(", ")"},         [IR_REF_READ] = {"ref_read(", ")"},
        [IR_REF_WRITE] = {"ref_write(", ")"}, [IR_CHECK] = {"", ""},
        [IR_FAIL] = {"match? (", ") {}"},
    };
    IrValue *const *operands = value->operands;
    switch (value->kind) {
    case IR_FUNCTION:
        put(printer, "fn ");
        return print_function(printer, value->function);
    case IR_IF:
        print_uses(printer, "if (", operands, 1, ") ");
        if (!print_block(printer, value->branches[0])) {
            return false;
        }
        put(printer, " else ");
        return print_block(printer, value->branches[1]);
    case IR_OPERATOR:
        print_operator(printer, value);
        break;
    case IR_TUPLE:
        print_tuple(printer, operands, value->count);
        break;
    case IR_PROJECT:
        print_projection(printer, value);
        break;
    case IR_CONSTRUCT:
        put(printer, value->constructor->name);
        print_uses(printer, value->count ? "(" : "", operands, value->count,
                   value->count ? ")" : "");
        break;
    case IR_IS:
    case IR_FIELD:
        print_inspection(printer, value);
        break;
    case IR_CALL:
        print_use(printer, operands[0]);
        print_uses(printer, "(", operands + 1, value->count - 1, ")");
        break;
    default:
        print_uses(printer, BRACKETS[value->kind][0], operands, value->count,
                   BRACKETS[value->kind][1]);
    }
    return true;
}

// Whether the value's type would not follow from its expression.
static bool needs_annotation(const IrValue *value) {
    return value->kind == IR_CHECK || (value->kind == IR_CONSTRUCT && value->type->count) ||
           (value->kind == IR_REF_NEW && value->type->items[0] != value->operands[0]->type);
}

static bool needs_let(const IrValue *value) {
    return value->kind == IR_FUNCTION || needs_annotation(value);
}

static const char *wanted_name(const Printer *printer, const IrBlock *block, size_t index) {
    const IrValue *value = block->values.items[index];
    if (value->kind == IR_FUNCTION) {
        bool is_named = ir_is_named(value->function) && !is_digit(*value->function->name);
        return is_named ? value->function->name : NULL;
    }
    uint32_t offset = value->span.offset;
    bool is_last =
        index + 1 == block->values.count || block->values.items[index + 1]->span.offset != offset;
    const MapEntry *entry = is_last && printer->names_by_offset
                                ? map_find(printer->names_by_offset, &offset, sizeof offset)
                                : NULL;
    return entry ? entry->constant : NULL;
}

static bool print_binding(Printer *printer, IrValue *value, const char *name) {
    if (!give_name(printer, &printer->locals, value, name)) {
        return false;
    }
    put(printer, needs_let(value) ? "let " : "");
    print_use(printer, value);
    if (needs_annotation(value)) {
        put(printer, ": ");
        type_print_exactly(printer->text, value->type);
    }
    put(printer, " = ");
    bool done = print_expression(printer, value);
    put(printer, ";");
    return done;
}

static bool print_block(Printer *printer, const IrBlock *block) {
    if (!context_enter(printer->arena.context)) {
        return false;
    }
    size_t count = block->values.count;
    bool ends_in_result =
        count && block->values.items[count - 1] == block->result && !needs_let(block->result);
    bool done = true;
    put(printer, "{");
    printer->indent++;
    for (size_t i = 0; done && i < count - ends_in_result; i++) {
        new_line(printer);
        done = print_binding(printer, block->values.items[i], wanted_name(printer, block, i));
    }
    new_line(printer);
    if (done && ends_in_result) {
        done = print_expression(printer, block->result);
    } else if (done) {
        print_use(printer, block->result);
    }
    printer->indent--;
    new_line(printer);
    put(printer, "}");
    context_leave(printer->arena.context);
    return done;
}

static void print_declaration(Text *text, const DataDeclaration *declaration) {
    text_format(text, "type %s", declaration->name);
    for (uint32_t i = 0; i < declaration->parameter_count; i++) {
        text_format(text, "%sT%u", i ? ", " : "[", i);
    }
    text_format(text, "%s {\n", declaration->parameter_count ? "]" : "");
    for (uint32_t i = 0; i < declaration->constructor_count; i++) {
        const Constructor *constructor = &declaration->constructors[i];
        text_format(text, "  %s", constructor->name);
        for (uint32_t j = 0; j < constructor->field_count; j++) {
            text_format(text, j ? ", " : "(");
            type_print_exactly(text, constructor->fields[j]);
        }
        text_format(text, "%s,\n", constructor->field_count ? ")" : "");
    }
    text_format(text, "}\n");
}

// Specialised functions come last, so it is they that get a suffix.
static bool name_globals(Printer *printer, const IrProgram *program) {
    bool done = true;
    for (size_t i = 0; done && i < program->globals.count; i++) {
        IrFunction *global = program->globals.items[i];
        done = give_name(printer, &printer->globals, global->value, global->name);
    }
    return done;
}

bool print_program(IrProgram *program, const Map *names, Text *text) {
    Printer printer = {text, names, {.context = program->context}};
    put(&printer, "#[version = \"0.0.5\"]\n");
    put(&printer, program->names_are_hints ? "#[names_are_hints]\n" : "");
    for (size_t i = 0; i < program->defaults.fixed_names.count; i++) {
        put(&printer, "#[fixed_input = ");
        text_quote(text, program->defaults.fixed_names.items[i]);
        put(&printer, "]\n");
    }
    for (size_t i = 0; i < program->properties.list.count; i++) {
        put(&printer, "#[property ");
        text_quote(text, program->properties.list.items[i].key);
        put(&printer, " = ");
        text_quote(text, program->properties.list.items[i].value);
        put(&printer, "]\n");
    }
    for (size_t i = 0; i < program->declarations.count; i++) {
        put(&printer, "\n");
        print_declaration(text, program->declarations.items[i]);
    }
    bool done = name_globals(&printer, program);
    for (size_t i = 0; done && i < program->globals.count; i++) {
        const IrFunction *global = program->globals.items[i];
        printer.locals = (Namespace){0};
        put(&printer, global->body ? "\ndef " : "\nextern def ");
        print_use(&printer, global->value);
        done = print_function(&printer, global);
        put(&printer, "\n");
    }
    arena_release(&printer.arena);
    return done && !text->failed;
}
