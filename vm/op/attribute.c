#include "vm/op/attribute.h"

#include <inttypes.h>
#include <math.h>

int schema_size(const AttrSpec *schema) {
    int size = 0;
    while (schema && schema[size].name) {
        size++;
    }
    return size;
}

int schema_find(const AttrSpec *schema, const char *name) {
    for (int i = 0; schema && schema[i].name; i++) {
        if (schema[i].name == name ||
            (*schema[i].name == *name && strcmp(schema[i].name, name) == 0)) {
            return i;
        }
    }
    return -1;
}

const char *attr_kind_phrase(AttrKind kind) {
    static const char *const PHRASES[] = {
        "None",
        "an integer",
        "True or False",
        "a number",
        "a string",
        "a dtype",
        "a list of integers",
        "a list of numbers",
        "a list of integer pairs",
        "anything",
    };
    return (size_t)kind < COUNT_OF(PHRASES) ? PHRASES[kind] : "an unknown kind of value";
}

static bool kind_fits(const AttrSpec *spec, const Attr *value) {
    if (value->kind == ATTR_NONE) {
        return !(spec->flags & ATTR_REQUIRED) && spec->fallback.kind == ATTR_NONE;
    }
    return (value->kind == spec->kind && spec->kind != ATTR_UNUSED) ||
           (value->kind == ATTR_INT && spec->flags & ATTR_OR_INT);
}

// What the integer should have been, or NULL if it is fine.
static const char *integer_fault(unsigned flags, AttrKind kind, int64_t value) {
    if (kind == ATTR_BOOL || kind == ATTR_DTYPE) {
        if (kind == ATTR_DTYPE && value == DTYPE_UTF8) {
            return "a dtype of numbers or bools";
        }
        int64_t limit = kind == ATTR_BOOL ? 2 : DTYPE_COUNT;
        return value < 0 || value >= limit ? attr_kind_phrase(kind) : NULL;
    }
    if (flags & ATTR_POSITIVE && value <= 0) {
        return "positive";
    }
    if (flags & ATTR_NON_NEGATIVE && value < 0) {
        return "zero or more";
    }
    return !(flags & ATTR_WIDE) && (value < -INT32_MAX || value > INT32_MAX) ? "within 32 bits"
                                                                             : NULL;
}

// Empty if the value is in range, otherwise "X, but found Y".
static Label range_fault(const AttrSpec *spec, const Attr *value) {
    Label fault = {""};
    bool is_list = value->kind == ATTR_INTS || value->kind == ATTR_PAIRS;
    bool is_one = value->kind == ATTR_INT || value->kind == ATTR_BOOL || value->kind == ATTR_DTYPE;
    const int64_t *ints = is_list ? value->ints : &value->integer;
    for (int i = 0; i < (is_list ? value->count : is_one); i++) {
        const char *wanted = integer_fault(spec->flags, value->kind, ints[i]);
        if (wanted) {
            label_append(&fault, "%s, but found %" PRId64, wanted, ints[i]);
            return fault;
        }
    }
    if (value->kind == ATTR_PAIRS && value->count % 2) {
        label_append(&fault, "pairs, but found %d integers", value->count);
    }
    if (value->kind == ATTR_STRING && spec->choices) {
        for (const char *const *choice = spec->choices; *choice; choice++) {
            if (strcmp(*choice, value->string) == 0) {
                return (Label){""};
            }
            label_append(&fault, "%s\"%s\", ", choice[1] ? "" : "or ", *choice);
        }
        label_append(&fault, "but found \"%s\"", value->string);
    }
    return fault;
}

bool attr_check(Context *context, StatusCode blame, const char *op_name, const AttrSpec *spec,
                const Attr *value) {
    if (!kind_fits(spec, value)) {
        if (value->kind == ATTR_NONE && spec->flags & ATTR_REQUIRED) {
            return fail(context, blame, "%s needs the attribute %s (%s)", op_name, spec->name,
                        attr_kind_phrase(spec->kind));
        }
        return fail(context, blame, "%s expected %s for the attribute %s, but found %s", op_name,
                    attr_kind_phrase(spec->kind), spec->name, attr_kind_phrase(value->kind));
    }
    Label fault = range_fault(spec, value);
    return !fault.text[0] || fail(context, blame, "%s expected the attribute %s to be %s", op_name,
                                  spec->name, fault.text);
}

bool attr_equal(const Attr *a, const Attr *b) {
    if (a->kind != b->kind || a->kind == ATTR_NONE) {
        return a->kind == b->kind;
    }
    if (attr_is_list(a)) {
        return a->count == b->count &&
               (!a->count || memcmp(a->ints, b->ints, (size_t)a->count * sizeof *a->ints) == 0);
    }
    return a->kind == ATTR_STRING ? strcmp(a->string, b->string) == 0 : a->integer == b->integer;
}

bool attr_keep(Arena *arena, Attr *value) {
    if (attr_is_list(value)) {
        value->ints = arena_copy(arena, value->ints, (size_t)value->count, sizeof *value->ints);
        return value->ints;
    }
    if (value->kind == ATTR_STRING) {
        value->string = arena_string(arena, value->string, strlen(value->string));
        return value->string;
    }
    return true;
}

static void print_real(Text *text, double value) {
    text_real(text, isnan(value) ? NAN : value);
    text_append(text, "f", 1);
}

static void print_list(Text *text, const Attr *value) {
    bool pairs = value->kind == ATTR_PAIRS;
    text_append(text, "[", 1);
    for (int i = 0; i < value->count; i++) {
        text_format(text, "%s%s", i ? ", " : "", pairs && i % 2 == 0 ? "[" : "");
        if (value->kind == ATTR_REALS) {
            print_real(text, value->reals[i]);
        } else {
            text_format(text, "%" PRId64 "%s", value->ints[i], pairs && i % 2 ? "]" : "");
        }
    }
    text_append(text, "]", 1);
}

void attr_print(Text *text, const Attr *value) {
    switch (value->kind) {
    case ATTR_NONE:
    case ATTR_UNUSED:
        text_format(text, "None");
        break;
    case ATTR_INT:
        text_format(text, "%" PRId64, value->integer);
        break;
    case ATTR_BOOL:
        text_format(text, "%s", value->integer ? "True" : "False");
        break;
    case ATTR_REAL:
        print_real(text, value->real);
        break;
    case ATTR_STRING:
        text_quote(text, value->string);
        break;
    case ATTR_DTYPE:
        text_quote(text, dtype_name((DType)value->integer));
        break;
    case ATTR_INTS:
    case ATTR_REALS:
    case ATTR_PAIRS:
        print_list(text, value);
        break;
    }
}
