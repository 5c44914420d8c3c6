#include "api/values/arguments.h"

#include <inttypes.h>

#include "api/values/values.h"
#include "vm/core/processor.h"
#include "vm/value/type_copier.h"

enum { CELLS_BETWEEN_POLLS = 1024 };

struct NamedDim {
    const char *parameter; // that first gave it a size, or NULL
    int64_t size;
};

typedef struct Cell {
    const Record *record;
    const Type *type;
} Cell;

// Data values are as long as they like and may share their tails, so they wait in a list, and a
// shared one is looked at once.
struct DataCheck {
    // A module's own table is shared between threads and cannot grow, so types meet in this one.
    TypeTable types;
    Map data_types;
    TypeCopier common;
    ARRAY(Cell) waiting;
    Map seen;
};

static const char *parameter_name(const ArgumentCheck *check) {
    return check->function->parameter_names[check->parameter];
}

// Out of line, to keep its labels out of the recursion's frames.
__attribute__((noinline)) static bool fail_to_fit(const ArgumentCheck *check, const Type *type,
                                                  Value value, bool is_part) {
    const Type *own_type = value_own_type(value);
    bool has_strings = type->kind == TYPE_TENSOR && type->tensor.dtype == DTYPE_UTF8;
    return fail(check->arena->context, STATUS_INPUT, "expected %s%%%s to be %s, but found %s%s",
                is_part ? "a part of " : "", parameter_name(check), type_label(type).text,
                own_type ? type_label(own_type).text : value_label(value).text,
                has_strings ? "; the last axis of each holds the bytes of one string" : "");
}

static bool check_names(ArgumentCheck *check, const Type *type, const Tensor *tensor) {
    const TypeTable *table = &check->module->types;
    if (!check->dims) {
        check->dims = arena_new(check->arena, table->dim_names.count, sizeof *check->dims);
    }
    for (int axis = 0; check->dims && axis < tensor->rank; axis++) {
        if (!dim_is_named(type->tensor.dims[axis])) {
            continue;
        }
        size_t index = dim_name_index(type->tensor.dims[axis]);
        NamedDim *dim = &check->dims[index];
        if (!dim->parameter) {
            *dim = (NamedDim){parameter_name(check), tensor->dims[axis]};
        } else if (dim->size != tensor->dims[axis]) {
            return fail(check->arena->context, STATUS_INPUT,
                        "the dimension %s is %" PRId64 " in %%%s, but %" PRId64
                        " on axis %d of %%%s",
                        table->dim_names.items[index], dim->size, dim->parameter,
                        tensor->dims[axis], axis, parameter_name(check));
        }
    }
    return check->dims;
}

WIDE_LOOP(gather_bits, WIDEST_VECTOR, (uint8_t * bits, const uint8_t *bytes), (bits, bytes)) {
    uint8_t seen = *bits;
    for (int64_t i = begin; i < end; i++) {
        seen |= bytes[i];
    }
    *bits = seen;
}

// A host may have written any byte, and may do so again between calls.
static bool check_bools(const ArgumentCheck *check, const Tensor *tensor) {
    uint8_t bits = 0;
    // Only a state's tensor has a row stride, and the host cannot write to that.
    gather_bits(&bits, tensor->data, tensor->row_stride ? 0 : tensor->count);
    return bits <= 1 || fail(check->arena->context, STATUS_INPUT,
                             "expected the bools of %%%s to be 0 or 1, but found another byte",
                             parameter_name(check));
}

static bool check_tensor(ArgumentCheck *check, const Type *type, Value value, bool is_part) {
    Tensor tensor = value_tensor(&value);
    if (!type_admits(type, &tensor)) {
        return fail_to_fit(check, type, value, is_part);
    }
    return (tensor.dtype != DTYPE_BOOL || check_bools(check, &tensor)) &&
           (!type->has_names || check->module->names_are_hints ||
            check_names(check, type, &tensor));
}

static TypeCopier *common_types(ArgumentCheck *check) {
    if (!check->data && (check->data = arena_new(check->arena, 1, sizeof *check->data))) {
        check->data->types.arena = check->arena;
        check->data->common = (TypeCopier){&check->data->types, check->arena,
                                           &check->data->data_types, STATUS_INPUT, true};
    }
    return check->data ? &check->data->common : NULL;
}

// Closures and references are opaque, and carry the type that their own module verified.
static bool check_opaque(ArgumentCheck *check, const Type *type, Value value, bool is_part) {
    const Type *own_type = value_own_type(value);
    if (own_type == type) {
        return true;
    }
    TypeCopier *common = common_types(check);
    const Type *expected = common ? type_copy(common, type) : NULL;
    const Type *found = expected ? type_copy(common, own_type) : NULL;
    return found && (types_agree(expected, found) || fail_to_fit(check, type, value, is_part));
}

static bool check_data(ArgumentCheck *check, const Type *type, Value value, bool is_part) {
    TypeCopier *common = common_types(check);
    Cell cell = {value.record, common ? type_copy(common, type) : NULL};
    const DataDeclaration *declaration =
        cell.type ? declaration_copy(common, value.record->constructor->declaration) : NULL;
    if (!declaration || declaration != cell.type->declaration) {
        return declaration && fail_to_fit(check, type, value, is_part);
    }
    if (!object_is_unique(value.object)) {
        MapEntry *seen = map_insert(check->arena, &check->data->seen, &cell, sizeof cell);
        if (!seen || seen->index++) {
            return seen;
        }
    }
    return ARRAY_PUSH(check->arena, &check->data->waiting, cell);
}

// Recursion follows only the type's tuples, whose depth and size are bounded.
static bool check_value(ArgumentCheck *check, const Type *type, Value value, bool is_part) {
    switch (value.kind) {
    case VALUE_SCALAR:
    case VALUE_TENSOR:
        return check_tensor(check, type, value, is_part);
    case VALUE_DATA:
        return check_data(check, type, value, is_part);
    case VALUE_CLOSURE:
    case VALUE_REFERENCE:
        return check_opaque(check, type, value, is_part);
    default:
        break;
    }
    if (value.kind != VALUE_TUPLE || type->kind != TYPE_TUPLE ||
        value.record->count != type->count) {
        return fail_to_fit(check, type, value, is_part);
    }
    bool fits = true;
    for (uint32_t i = 0; fits && i < type->count; i++) {
        fits = check_value(check, type->items[i], value.record->fields[i], true);
    }
    return fits;
}

static bool check_fields(ArgumentCheck *check, Cell cell) {
    const Constructor *constructor =
        &cell.type->declaration->constructors[cell.record->constructor->tag];
    bool fits = true;
    for (uint32_t i = 0; fits && i < constructor->field_count; i++) {
        const Type *type = type_of_field(&check->data->types, cell.type, constructor, i);
        fits = type && check_value(check, type, cell.record->fields[i], true);
    }
    return fits;
}

bool argument_check(ArgumentCheck *check, uint32_t parameter, Value value) {
    Context *context = check->arena->context;
    check->parameter = parameter;
    bool fits = check_value(check, check->function->type->items[parameter], value, false);
    for (size_t cells = 1; fits && check->data && check->data->waiting.count; cells++) {
        fits = check_fields(check, check->data->waiting.items[--check->data->waiting.count]) &&
               (cells % CELLS_BETWEEN_POLLS != 0 || context_poll(context));
    }
    return fits || fail_within(context, "in the argument %%%s of @%s", parameter_name(check),
                               check->function->name);
}
