// Values as text: `([1 2], Cons(3, Nil), <fn (int32) -> int32>)`.
#include "api/values/open_values.h"
#include "api/values/print_tensor.h"
#include "api/values/values.h"

enum {
    MAX_MARGIN = 16,
    MAX_INLINE_ELEMENTS = 6,
    // A value that shares its parts can be longer in print than any memory.
    MAX_PRINTED_BYTES = 64 << 20,
};

typedef struct ValuePrinter {
    Walk walk;
    Text *text;
    bool follows_block;
} ValuePrinter;

// Whether a value gets lines of its own among its neighbours.
static bool is_block(const Value *value) {
    return value->kind == VALUE_TENSOR &&
           (value->boxed->tensor.rank > 1 || value->boxed->tensor.count > MAX_INLINE_ELEMENTS);
}

// Exact up to MAX_MARGIN, and one more for any later column.
static int current_column(const Text *text) {
    int column = 0;
    while (column <= MAX_MARGIN && (size_t)column < text->size &&
           text->data[text->size - (size_t)column - 1] != '\n') {
        column++;
    }
    return column;
}

static void start_field(ValuePrinter *printer, const Value *value) {
    Text *text = printer->text;
    size_t depth = printer->walk.levels.count;
    bool is_first = printer->walk.levels.items[depth - 1].next == 1;
    bool starts_line = is_first ? is_block(value) && current_column(text) > MAX_MARGIN
                                : is_block(value) || printer->follows_block;
    text_append(text, ",", !is_first);
    if (starts_line) {
        text_format(text, "\n%*s", (int)min_int((int64_t)depth, MAX_MARGIN), "");
    } else {
        text_append(text, " ", !is_first);
    }
}

static bool is_sequence(const Record *record) {
    return record->object.kind == VALUE_DATA && data_kind(record) == TL_SEQUENCE;
}

static bool has_brackets(const Record *record) {
    return record->object.kind == VALUE_TUPLE || record->count > 0 || is_sequence(record);
}

static bool print_value(Walk *walk, Value *value) {
    ValuePrinter *printer = (ValuePrinter *)walk;
    Text *text = printer->text;
    if (walk->levels.count) {
        start_field(printer, value);
    }
    printer->follows_block = is_block(value);
    if (value->kind == VALUE_SCALAR || value->kind == VALUE_TENSOR) {
        Tensor tensor = value_tensor(value);
        tensor_print(text, &tensor, is_block(value) ? current_column(text) : 0);
    } else if (value_own_type(*value)) {
        text_format(text, "<");
        type_print(text, value_own_type(*value));
        text_format(text, ">");
    } else {
        text_format(text, "%s%s", value->kind == VALUE_DATA ? value->record->constructor->name : "",
                    has_brackets(value->record) ? "(" : "");
    }
    return !text->failed && text->size < MAX_PRINTED_BYTES;
}

static bool close_record(Walk *walk, const Record *record) {
    Text *text = ((ValuePrinter *)walk)->text;
    text_append(text, ",", record->object.kind == VALUE_TUPLE && record->count == 1);
    text_append(text, ")", has_brackets(record));
    return !text->failed;
}

static const char *format(tl_vm *vm, Value value) {
    ValuePrinter printer = {{.arena = &vm->temporary, .visit = print_value, .close = close_record},
                            api_start_text(vm)};
    if (!walk_value(&printer.walk, value)) {
        printer.text->failed |= printer.text->size < MAX_PRINTED_BYTES;
        text_format(printer.text, " ...");
    }
    return api_finish_text(vm);
}

tl_status tl_value_format(tl_vm *vm, tl_value *value, const char **out_text) {
    API_GIVE(vm, out_text, REQUIRE(value) ? format(vm, value_borrow(object_of(value))) : NULL);
}
