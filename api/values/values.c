// Tuples, data values and types, as hosts build and read them.
#include "api/values/values.h"

#include "api/values/open_values.h"
#include "vm/value/open_types.h"

enum { STEPS_BETWEEN_POLLS = 4096 };

static bool has_fields(ValueKind kind) { return kind == VALUE_TUPLE || kind == VALUE_DATA; }

static bool walk_from(Walk *walk, Value root) {
    Value *value = &root;
    for (size_t step = 1; walk->visit(walk, value); step++) {
        if (has_fields(value->kind) &&
            !ARRAY_PUSH(walk->arena, &walk->levels, (WalkLevel){value->record, 0})) {
            return false;
        }
        for (value = NULL; !value && walk->levels.count;) {
            WalkLevel *level = &walk->levels.items[walk->levels.count - 1];
            if (level->next < level->record->count) {
                value = &level->record->fields[level->next++];
            } else if (!walk->close || walk->close(walk, level->record)) {
                walk->levels.count--;
            } else {
                return false;
            }
        }
        if (!value) {
            return true;
        }
        if (step % STEPS_BETWEEN_POLLS == 0 && !context_poll(walk->arena->context)) {
            return false;
        }
    }
    return false;
}

// The root is held, since a heartbeat may release it.
bool walk_value(Walk *walk, Value root) {
    bool done = walk_from(walk, value_retain(root));
    value_clear(&root);
    return done;
}

Label value_label(Value value) {
    Label label = {""};
    if (value.kind == VALUE_SCALAR || value.kind == VALUE_TENSOR) {
        Tensor tensor = value_tensor(&value);
        label = tensor_label(&tensor);
    } else if (value.kind == VALUE_TUPLE) {
        size_t count = value.record->count;
        label_append(&label, "a tuple of %zu field%s", count, count == 1 ? "" : "s");
    } else if (value.kind == VALUE_DATA && data_kind(value.record) != TL_DATA) {
        label_append(&label, data_kind(value.record) == TL_NONE ? "none" : "a sequence");
    } else if (value.kind == VALUE_DATA) {
        const Constructor *constructor = value.record->constructor;
        label_append(&label, "%s of the type %s", constructor->name,
                     constructor->declaration->name);
    } else if (value.kind == VALUE_RESOURCE) {
        label_append(&label, "a module");
    } else {
        label_append(&label, value.kind == VALUE_CLOSURE ? "a function" : "a reference");
    }
    return label;
}

const Type *value_own_type(Value value) {
    if (value.kind == VALUE_CLOSURE) {
        return value.record->routine->function->type;
    }
    return value.kind == VALUE_REFERENCE ? value.record->type : NULL;
}

tl_value *tl_value_retain(tl_value *value) { return object_retain(object_of(value)); }

void tl_value_release(tl_value *value) { object_release(object_of(value)); }

tl_kind tl_value_kind(const tl_value *value) {
    static const tl_kind KINDS[VALUE_RESOURCE + 1] = {
        [VALUE_TENSOR] = TL_TENSOR,    [VALUE_TUPLE] = TL_TUPLE,         [VALUE_DATA] = TL_DATA,
        [VALUE_CLOSURE] = TL_FUNCTION, [VALUE_REFERENCE] = TL_REFERENCE,
    };
    tl_kind kind = value ? KINDS[object_of(value)->kind] : TL_NOTHING;
    return kind == TL_DATA ? data_kind((const Record *)value) : kind;
}

static bool check_fields(Context *context, tl_value *const *fields, size_t count) {
    if (count && !REQUIRE(fields)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (!tl_value_kind(fields[i])) {
            return fail(context, STATUS_USAGE, "field %zu is not a value", i);
        }
    }
    return true;
}

// The record is NULL after a failure.
static Record *with_fields(Record *record, tl_value *const *fields) {
    for (size_t i = 0; record && i < record->count; i++) {
        record_fill(record, i, value_retain(value_borrow(object_of(fields[i]))));
    }
    return record;
}

static Record *create_record(Context *context, ValueKind kind, tl_value *const *fields,
                             size_t count, Object *owner) {
    return check_fields(context, fields, count)
               ? with_fields(record_create(context, kind, count, owner), fields)
               : NULL;
}

tl_status tl_sequence_create(tl_vm *vm, tl_value *const *items, size_t count,
                             tl_value **out_value) {
    API_GIVE_FOR(vm, out_value, items, count,
                 check_fields(context, items, count)
                     ? with_fields(host_sequence_create(context, count), items)
                     : NULL);
}

tl_status tl_tuple_create(tl_vm *vm, tl_value *const *fields, size_t count, tl_value **out_value) {
    API_GIVE_FOR(vm, out_value, fields, count,
                 create_record(context, VALUE_TUPLE, fields, count, NULL));
}

static const Constructor *constructor_named(const DataDeclaration *declaration, const char *name) {
    for (uint32_t tag = 0; tag < declaration->constructor_count; tag++) {
        if (strcmp(declaration->constructors[tag].name, name) == 0) {
            return &declaration->constructors[tag];
        }
    }
    return NULL;
}

static const Constructor *find_constructor(const TypeTable *types, const char *name) {
    const Constructor *constructor = NULL;
    for (size_t i = 0; !constructor && i < types->declarations.count; i++) {
        constructor = constructor_named(types->declarations.items[i], name);
    }
    return constructor;
}

static Record *construct(Context *context, Module *module, const char *name,
                         tl_value *const *fields, size_t count) {
    const Constructor *constructor = find_constructor(&module->types, name);
    if (!constructor) {
        context_report(context, STATUS_INPUT, "%s has no constructor %s", module->source.name,
                       name);
        return NULL;
    }
    if (count != constructor->field_count) {
        context_report(context, STATUS_INPUT, "expected %u field%s for %s, but found %zu",
                       constructor->field_count, constructor->field_count == 1 ? "" : "s", name,
                       count);
        return NULL;
    }
    Record *record = create_record(context, VALUE_DATA, fields, count, &module->resource.object);
    if (record) {
        record->constructor = constructor;
    }
    return record;
}

tl_status tl_data_create(tl_vm *vm, const tl_module *module, const char *constructor,
                         tl_value *const *fields, size_t count, tl_value **out_value) {
    API_GIVE_FOR(vm, out_value, fields, count,
                 REQUIRE(module) && REQUIRE(constructor)
                     ? construct(context, module->code, constructor, fields, count)
                     : NULL);
}

const char *tl_data_constructor(const tl_value *value) {
    return tl_value_kind(value) == TL_DATA ? ((const Record *)value)->constructor->name : NULL;
}

size_t tl_field_count(const tl_value *value) {
    return value && has_fields(object_of(value)->kind) ? ((const Record *)value)->count : 0;
}

typedef struct Refusal {
    Resource resource;
    char message[];
} Refusal;

// Its address is what marks a Refusal.
static void dispose_refusal(Resource *resource) { ((Refusal *)resource)->message[0] = '\0'; }

Record *refused_field_create(Context *context, const char *message) {
    size_t size = strlen(message) + 1;
    Refusal *refusal = resource_create(context, sizeof *refusal + size, dispose_refusal);
    if (!refusal) {
        return NULL;
    }
    memcpy(refusal->message, message, size);
    Record *field = record_create(context, VALUE_TUPLE, 0, (Object *)refusal);
    object_release((Object *)refusal);
    return field;
}

static Object *give_field(Context *context, Value field) {
    const Object *owner = field.kind == VALUE_TUPLE ? field.object->owner : NULL;
    if (owner && owner->kind == VALUE_RESOURCE && ((Resource *)owner)->dispose == dispose_refusal) {
        context_report(context, STATUS_INPUT, "%s", ((Refusal *)owner)->message);
        return NULL;
    }
    return value_box(context, field);
}

static Object *get_field(Context *context, const tl_value *value, size_t index) {
    if (index >= tl_field_count(value)) {
        context_report(context, STATUS_USAGE, "%s has no field %zu",
                       value_label(value_borrow(object_of(value))).text, index);
        return NULL;
    }
    return give_field(context, ((const Record *)value)->fields[index]);
}

tl_status tl_field_get(tl_vm *vm, const tl_value *value, size_t index, tl_value **out_field) {
    API_GIVE(vm, out_field, REQUIRE(value) ? get_field(context, value, index) : NULL);
}

tl_kind tl_type_kind(const tl_type *type) {
    static const tl_kind KINDS[TYPE_PARAMETER + 1] = {
        [TYPE_TENSOR] = TL_TENSOR,     [TYPE_TUPLE] = TL_TUPLE,         [TYPE_DATA] = TL_DATA,
        [TYPE_FUNCTION] = TL_FUNCTION, [TYPE_REFERENCE] = TL_REFERENCE,
    };
    const Type *shown = type ? type_alternative(type_of(type), 0) : NULL;
    return !shown                               ? TL_NOTHING
           : type_is_open(shown, OPEN_SEQUENCE) ? TL_SEQUENCE
           : type_is_open(shown, OPEN_NONE)     ? TL_NONE
                                                : KINDS[shown->kind];
}

bool tl_type_is_optional(const tl_type *type) { return type && type_is_optional(type_of(type)); }

const tl_type *tl_type_item(const tl_type *type, size_t index) {
    const Type *shown = type ? type_alternative(type_of(type), 0) : NULL;
    return shown && index < shown->count ? (const tl_type *)shown->items[index] : NULL;
}

// Whether a field's type is its own declaration again, as the List[A] in Cons(A, List[A]) is.
static bool repeats_declaration(const Type *field, const DataDeclaration *declaration) {
    bool repeats = field->kind == TYPE_DATA && field->declaration == declaration;
    for (uint32_t i = 0; repeats && i < field->count; i++) {
        repeats = field->items[i]->kind == TYPE_PARAMETER && field->items[i]->parameter == i;
    }
    return repeats;
}

// Makes no new type, since threads share the module's table.
const tl_type *tl_type_field(const tl_type *type, const char *constructor, size_t index) {
    bool is_data = type && type_of(type)->kind == TYPE_DATA && constructor;
    const Constructor *found =
        is_data ? constructor_named(type_of(type)->declaration, constructor) : NULL;
    if (!found || index >= found->field_count) {
        return NULL;
    }
    const Type *field = found->fields[index];
    if (field->kind == TYPE_PARAMETER) {
        return (const tl_type *)type_of(type)->items[field->parameter];
    }
    return repeats_declaration(field, found->declaration) ? type : (const tl_type *)field;
}

const char *tl_type_dim_name(const tl_type *type, int axis) {
    if (!type || axis < 0 || axis >= type_of(type)->tensor.rank) {
        return NULL;
    }
    int64_t dim = type_of(type)->tensor.dims[axis];
    return dim_is_named(dim) ? type_of(type)->table->dim_names.items[dim_name_index(dim)] : NULL;
}

static const char *format_type(tl_vm *vm, const Type *type) {
    type_print(api_start_text(vm), type);
    return api_finish_text(vm);
}

tl_status tl_type_format(tl_vm *vm, const tl_type *type, const char **out_text) {
    API_GIVE(vm, out_text, REQUIRE(type) ? format_type(vm, type_of(type)) : NULL);
}
