#include "vm/value/type.h"

#include <inttypes.h>

#include "vm/value/open_types.h"

static bool summarise(Context *context, Type *type) {
    uint64_t size = 1;
    type->is_plain = type->kind == TYPE_TENSOR || type->kind == TYPE_TUPLE;
    type->has_parameters = type->kind == TYPE_PARAMETER;
    for (int i = 0; i < type->tensor.rank; i++) {
        type->has_names |= dim_is_named(type->tensor.dims[i]);
    }
    for (uint32_t i = 0; i < type->count; i++) {
        const Type *item = type->items[i];
        size += item->size;
        type->depth = (uint32_t)max_int(type->depth, item->depth + 1);
        type->has_names |= item->has_names;
        type->has_parameters |= item->has_parameters;
        type->is_plain &= item->is_plain;
    }
    if (type->depth > MAX_TYPE_DEPTH) {
        return fail(context, STATUS_PROGRAM, "a type is nested deeper than the limit of %d",
                    MAX_TYPE_DEPTH);
    }
    type->size = (uint32_t)size;
    return size <= MAX_TYPE_SIZE ||
           fail(context, STATUS_PROGRAM, "a type has more parts than the limit of %d",
                MAX_TYPE_SIZE);
}

// A type's key is its kind, one detail of that kind, and then its dimensions or items.
static const Type *intern_with_key(TypeTable *table, Type draft, const int64_t *key, size_t words) {
    MapEntry *entry = map_find(&table->interned, key, words * sizeof *key);
    if (entry) {
        return entry->constant;
    }
    Arena *arena = table->arena;
    if (!summarise(arena->context, &draft)) {
        return NULL;
    }
    draft.index = (uint32_t)table->types.count;
    draft.table = table;
    draft.items = arena_copy(arena, draft.items, draft.count, sizeof(const Type *));
    draft.tensor.dims =
        arena_copy(arena, draft.tensor.dims, (size_t)draft.tensor.rank, sizeof *key);
    const Type *type = arena_copy(arena, &draft, 1, sizeof draft);
    if (!draft.items || !draft.tensor.dims || !type || !ARRAY_PUSH(arena, &table->types, type)) {
        return NULL;
    }
    entry = map_insert(arena, &table->interned, key, words * sizeof *key);
    if (!entry) {
        table->types.count--;
        return NULL;
    }
    entry->constant = type;
    return type;
}

static const Type *intern(TypeTable *table, Type draft, int64_t detail) {
    Arena *scratch = &table->arena->context->scratch;
    Arena mark = *scratch;
    size_t words = 2 + draft.count + (size_t)draft.tensor.rank;
    int64_t small_key[2 + MAX_RANK];
    int64_t *key =
        words <= COUNT_OF(small_key) ? small_key : arena_new(scratch, words, sizeof *key);
    if (!key) {
        return NULL;
    }
    key[0] = draft.kind;
    key[1] = detail;
    for (size_t i = 0; i < words - 2; i++) {
        key[2 + i] = draft.kind == TYPE_TENSOR ? draft.tensor.dims[i] : draft.items[i]->index;
    }
    const Type *type = intern_with_key(table, draft, key, words);
    arena_rewind(scratch, mark);
    return type;
}

const Type *type_tensor(TypeTable *table, DType dtype, int rank, const int64_t *dims) {
    Context *context = table->arena->context;
    if (rank > context->limits.rank) {
        context_report(context, STATUS_PROGRAM,
                       "a tensor has %d dimensions, but the rank limit is %d", rank,
                       context->limits.rank);
        return NULL;
    }
    const char *fault = dims_fault(dtype, rank, dims);
    if (fault) {
        context_report(context, STATUS_PROGRAM, "the shape %s %s", dims_label(dims, rank).text,
                       fault);
        return NULL;
    }
    Type draft = {.kind = TYPE_TENSOR, .tensor = tensor_view(dtype, rank, dims, NULL)};
    return intern(table, draft, dtype);
}

const Type *type_compound(TypeTable *table, TypeKind kind, const Type *const *items, size_t count) {
    return intern(table, (Type){.kind = kind, .items = items, .count = (uint32_t)count}, 0);
}

const Type *type_data(TypeTable *table, const DataDeclaration *declaration,
                      const Type *const *arguments) {
    Type draft = {.kind = TYPE_DATA, .declaration = declaration, .items = arguments};
    draft.count = declaration->parameter_count;
    return intern(table, draft, declaration->index);
}

const Type *type_parameter(TypeTable *table, uint32_t parameter) {
    return intern(table, (Type){.kind = TYPE_PARAMETER, .parameter = parameter}, parameter);
}

DataDeclaration *type_declare(TypeTable *table, const char *name, uint32_t parameter_count) {
    DataDeclaration *declaration = arena_new(table->arena, 1, sizeof *declaration);
    const char *copy = declaration ? arena_string(table->arena, name, strlen(name)) : NULL;
    if (!copy) {
        return NULL;
    }
    *declaration = (DataDeclaration){.name = copy,
                                     .index = (uint32_t)table->declarations.count,
                                     .parameter_count = parameter_count};
    return ARRAY_PUSH(table->arena, &table->declarations, declaration) ? declaration : NULL;
}

bool type_name_dim(TypeTable *table, const char *name, size_t length, int64_t *out_dim) {
    MapEntry *entry = map_insert(table->arena, &table->name_indices, name, length);
    if (entry && !entry->index) {
        const char *copy = arena_string(table->arena, name, length);
        if (!copy || !ARRAY_PUSH(table->arena, &table->dim_names, copy)) {
            return false;
        }
        entry->index = table->dim_names.count;
    }
    *out_dim = entry ? dim_from_name(entry->index - 1) : DIM_ANY;
    return entry;
}

static const Type *substitute(TypeTable *table, const Type *type, const Type *const *arguments) {
    if (!type->has_parameters) {
        return type;
    }
    if (type->kind == TYPE_PARAMETER) {
        return arguments[type->parameter];
    }
    Arena *scratch = &table->arena->context->scratch;
    Arena mark = *scratch;
    const Type **items = arena_new(scratch, type->count, sizeof(const Type *));
    bool done = items;
    for (uint32_t i = 0; done && i < type->count; i++) {
        items[i] = substitute(table, type->items[i], arguments);
        done = items[i];
    }
    const Type *result = NULL;
    if (done) {
        result = type->kind == TYPE_DATA ? type_data(table, type->declaration, items)
                                         : type_compound(table, type->kind, items, type->count);
    }
    arena_rewind(scratch, mark);
    return result;
}

const Type *type_of_field(TypeTable *table, const Type *data_type, const Constructor *constructor,
                          uint32_t field) {
    return substitute(table, constructor->fields[field], data_type->items);
}

bool type_admits(const Type *type, const Tensor *tensor) {
    return type->kind == TYPE_TENSOR && tensors_agree(&type->tensor, tensor);
}

bool types_agree(const Type *a, const Type *b) {
    if (a == b) {
        return true;
    }
    if (b->kind == TYPE_TENSOR) {
        return type_admits(a, &b->tensor);
    }
    bool agree = a->kind == b->kind && a->count == b->count && a->declaration == b->declaration &&
                 a->parameter == b->parameter;
    for (uint32_t i = 0; agree && i < a->count; i++) {
        agree = types_agree(a->items[i], b->items[i]);
    }
    return agree;
}

const char *type_kind_phrase(TypeKind kind) {
    static const char *const PHRASES[] = {"a tensor",    "a tuple",      "a function",
                                          "a reference", "a data value", "a type parameter"};
    return PHRASES[kind];
}

// Types print into growing text or, for messages, into a label, which needs no memory.
typedef struct Sink {
    Text *text;
    Label *label;
    bool is_exact; // open types appear as the data types that they are
} Sink;

static void put(Sink sink, const char *string) {
    if (sink.text) {
        text_append(sink.text, string, strlen(string));
    } else {
        label_append(sink.label, "%s", string);
    }
}

// Exporters write names such as "past + 1".
static void put_dim_name(Sink sink, const char *name) {
    static const char WORD[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    if (name[0] > '9' && !name[strspn(name, WORD)]) {
        put(sink, name);
    } else if (sink.text) {
        text_quote(sink.text, name);
    } else {
        label_append(sink.label, "\"%s\"", name);
    }
}

static void put_tensor(Sink sink, const Type *type) {
    const Tensor *tensor = &type->tensor;
    for (int i = 0; i < tensor->rank; i++) {
        int64_t dim = tensor->dims[i];
        Label number = {""};
        label_append(&number, "%" PRId64, dim);
        put(sink, i ? ", " : "Tensor[(");
        // The ONNX importer's symbols are names beyond the table's.
        if (dim_is_named(dim) && dim_name_index(dim) < type->table->dim_names.count) {
            put_dim_name(sink, type->table->dim_names.items[dim_name_index(dim)]);
        } else {
            put(sink, dim_is_known(dim) ? number.text : "?");
        }
    }
    put(sink, tensor->rank ? "), " : "");
    put(sink, dtype_name(tensor->dtype));
    put(sink, tensor->rank ? "]" : "");
}

static void put_parameter(Sink sink, uint32_t parameter) {
    Label name = {""};
    label_append(&name, "T%u", parameter);
    put(sink, name.text);
}

static void put_type(Sink sink, const Type *type);

static void put_items(Sink sink, const char *open, const Type *type, uint32_t count,
                      const char *close) {
    put(sink, open);
    for (uint32_t i = 0; i < count; i++) {
        put(sink, i ? ", " : "");
        put_type(sink, type->items[i]);
    }
    put(sink, close);
}

// `Tensor[*, float32]` stands for all the ranks that an input without a shape may have.
static void put_union(Sink sink, const Type *type) {
    int lowest = type->items[0]->tensor.dtype == DTYPE_UTF8;
    size_t ranks = 0;
    const Type *alternative;
    while ((alternative = type_alternative(type, ranks)) && alternative->kind == TYPE_TENSOR &&
           alternative->tensor.rank == lowest + (int)ranks &&
           (!ranks || !tensor_is_static(&alternative->tensor))) {
        ranks++;
    }
    size_t first = ranks > MAX_OPEN_RANK ? ranks : 0;
    if (first) {
        put(sink, "Tensor[*, ");
        put(sink, dtype_name(type->items[0]->tensor.dtype));
        put(sink, "]");
    }
    for (size_t i = first; (alternative = type_alternative(type, i)); i++) {
        put(sink, i ? " | " : "");
        put_type(sink, alternative);
    }
}

static void put_data(Sink sink, const Type *type) {
    if (!sink.is_exact && type_is_open(type, OPEN_UNION)) {
        put_union(sink, type);
    } else if (!sink.is_exact && type_is_open(type, OPEN_NONE)) {
        put(sink, "None");
    } else {
        bool is_sequence = !sink.is_exact && type_is_open(type, OPEN_SEQUENCE);
        put(sink, is_sequence ? "Sequence" : type->declaration->name);
        put_items(sink, "[", type, type->count, "]");
    }
}

static void put_type(Sink sink, const Type *type) {
    switch (type->kind) {
    case TYPE_TENSOR:
        put_tensor(sink, type);
        break;
    case TYPE_TUPLE:
        put_items(sink, "(", type, type->count, type->count == 1 ? ",)" : ")");
        break;
    case TYPE_FUNCTION:
        put_items(sink, "fn (", type, type->count - 1, ") -> ");
        put_type(sink, type_result(type));
        break;
    case TYPE_REFERENCE:
        put_items(sink, "ref(", type, 1, ")");
        break;
    case TYPE_DATA:
        put_data(sink, type);
        break;
    case TYPE_PARAMETER:
        put_parameter(sink, type->parameter);
        break;
    }
}

void type_print(Text *text, const Type *type) { put_type((Sink){.text = text}, type); }

void type_print_exactly(Text *text, const Type *type) {
    put_type((Sink){.text = text, .is_exact = true}, type);
}

Label type_label(const Type *type) {
    Label label = {""};
    put_type((Sink){.label = &label}, type);
    return label;
}
