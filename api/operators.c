// The operator reference, from the descriptors.
#include "api/entry.h"
#include "ops/table.h"
#include "vm/core/suggestion.h"

const char *tl_operator_name(size_t index) {
    const Op *op = op_at(&OP_TABLE, index);
    return op ? op->name : NULL;
}

const char *tl_operator_summary(size_t index) {
    const Op *op = op_at(&OP_TABLE, index);
    return op ? op->summary : NULL;
}

static void print_form(Text *text, const Op *op) {
    const char *separator = "";
    text_format(text, "`%s(", op->name);
    for (int i = 0; i < op_operand_count(op); i++, separator = ", ") {
        text_format(text, "%s%%%s", separator, op->operands[i].name);
    }
    for (int i = 0; i < schema_size(op->attrs); i++) {
        const AttrSpec *spec = &op->attrs[i];
        if (spec->kind == ATTR_UNUSED) {
            continue;
        }
        text_format(text, "%s%s=", separator, spec->name);
        separator = ", ";
        if (spec->flags & ATTR_REQUIRED) {
            text_format(text, "...");
        } else {
            attr_print(text, &spec->fallback);
        }
    }
    text_format(text, ")`\n");
}

static void print_operand(Text *text, const Op *op, const OperandSpec *spec) {
    text_format(text, "- `%%%s`: %s with ", spec->name,
                spec->flags & OPERAND_TUPLE ? "a tuple of tensors" : "a tensor");
    if (spec->flags & OPERAND_LIKE_FIRST && spec != op->operands) {
        text_format(text, "the dtype of `%%%s`", op->operands->name);
    } else {
        text_format(text, "%s",
                    spec->dtypes == ANY_DTYPE ? "any dtype" : dtypes_label(spec->dtypes).text);
    }
    text_format(text, "%s\n", spec->flags & OPERAND_OPTIONAL ? "; optional" : "");
}

static void print_attribute(Text *text, const AttrSpec *spec) {
    text_format(text, "- `%s`: %s", spec->name,
                spec->choices ? "one of " : attr_kind_phrase(spec->kind));
    for (size_t i = 0; spec->choices && spec->choices[i]; i++) {
        text_format(text, "%s", i ? ", " : "");
        text_quote(text, spec->choices[i]);
    }
    text_format(text, "%s%s%s%s\n", spec->flags & ATTR_OR_INT ? ", or one integer" : "",
                spec->flags & ATTR_POSITIVE ? ", positive" : "",
                spec->flags & ATTR_NON_NEGATIVE ? ", not negative" : "",
                spec->flags & ATTR_REQUIRED ? "; required" : "");
}

static const char *help(tl_vm *vm, const char *name) {
    const Op *op = op_find(&OP_TABLE, name);
    if (!op) {
        Suggestion nearest = {name, strlen(name)};
        for (size_t i = 0; tl_operator_name(i); i++) {
            suggestion_offer(&nearest, tl_operator_name(i));
        }
        context_report(&vm->machine.context, STATUS_USAGE, "there is no operator %s%s", name,
                       suggestion_label(&nearest, "").text);
        return NULL;
    }
    Text *text = api_start_text(vm);
    print_form(text, op);
    text_format(text, "\n%s\n\n", op->summary);
    for (int i = 0; i < op_operand_count(op); i++) {
        print_operand(text, op, &op->operands[i]);
    }
    for (int i = 0; i < schema_size(op->attrs); i++) {
        if (op->attrs[i].kind != ATTR_UNUSED) {
            print_attribute(text, &op->attrs[i]);
        }
    }
    return api_finish_text(vm);
}

tl_status tl_operator_help(tl_vm *vm, const char *name, const char **out_text) {
    API_GIVE(vm, out_text, REQUIRE(name) ? help(vm, name) : NULL);
}
