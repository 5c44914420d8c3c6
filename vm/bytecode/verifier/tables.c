// Verifies what instructions refer to: types, constants, operators, sites and function headers.
#include "vm/bytecode/verifier/verifier.h"

typedef struct Tables {
    Verifier *verifier;
    const Module *module;
    uint64_t *parameters_needed; // for each type: one more than its highest type parameter
    Map known_ops;
    Map public_names;
} Tables;

// Checks the table entry at `index`.
typedef bool EntryCheck(Tables *tables, size_t index);

static bool verify_name(Tables *tables, const char *name) {
    return name || refuse(tables->verifier, "a name is missing");
}

static bool verify_list(Tables *tables, const void *items, size_t count) {
    return items || !count || refuse(tables->verifier, "a list of %zu items is missing", count);
}

static bool is_among_first_types(const Module *module, const Type *type, size_t count) {
    return type && type->index < count && module->types.types.items[type->index] == type;
}

static bool verify_type_use(Tables *tables, const Type *type, uint32_t parameter_count) {
    if (!is_among_first_types(tables->module, type, tables->module->types.types.count)) {
        return refuse(tables->verifier, "a type is not one of the module's");
    }
    return tables->parameters_needed[type->index] <= parameter_count ||
           refuse(tables->verifier, "%s has a type parameter that is not declared here",
                  type_label(type).text);
}

static bool has_right_form(const TypeTable *table, const Type *type) {
    const DataDeclaration *declaration = type->declaration;
    switch (type->kind) {
    case TYPE_TENSOR:
        return type->count == 0 && (unsigned)type->tensor.dtype < DTYPE_COUNT;
    case TYPE_TUPLE:
        return true;
    case TYPE_FUNCTION:
        return type->count >= 1;
    case TYPE_REFERENCE:
        return type->count == 1;
    case TYPE_DATA:
        return declaration && declaration->index < table->declarations.count &&
               table->declarations.items[declaration->index] == declaration &&
               type->count == declaration->parameter_count;
    case TYPE_PARAMETER:
        return type->count == 0;
    }
    return false;
}

static bool verify_type(Tables *tables, size_t index) {
    const TypeTable *table = &tables->module->types;
    const Type *type = table->types.items[index];
    if (!type || type->index != index || !has_right_form(table, type)) {
        return refuse(tables->verifier, "the type is malformed");
    }
    uint64_t *needed = tables->parameters_needed;
    needed[index] = type->kind == TYPE_PARAMETER ? (uint64_t)type->parameter + 1 : 0;
    for (uint32_t i = 0; i < type->count; i++) {
        if (!is_among_first_types(tables->module, type->items[i], index)) {
            return refuse(tables->verifier, "a type's items must be earlier types of the module");
        }
        needed[index] = (uint64_t)max_int(needed[index], needed[type->items[i]->index]);
    }
    for (int i = 0; i < type->tensor.rank; i++) {
        int64_t dim = type->tensor.dims[i];
        if (dim_is_named(dim) && !verify_index(tables->verifier, "dimension name",
                                               dim_name_index(dim), table->dim_names.count)) {
            return false;
        }
    }
    return true;
}

static bool verify_constructor(Tables *tables, const DataDeclaration *declaration, uint32_t tag) {
    const Constructor *constructor = &declaration->constructors[tag];
    if (constructor->tag != tag || constructor->declaration != declaration) {
        return refuse(tables->verifier, "constructor %u has the wrong tag or declaration", tag);
    }
    bool is_sound = verify_name(tables, constructor->name) &&
                    verify_list(tables, constructor->fields, constructor->field_count);
    for (uint32_t i = 0; is_sound && i < constructor->field_count; i++) {
        is_sound = verify_type_use(tables, constructor->fields[i], declaration->parameter_count);
    }
    return is_sound;
}

static bool verify_declaration(Tables *tables, size_t index) {
    const DataDeclaration *declaration = tables->module->types.declarations.items[index];
    if (declaration->parameter_count >= MAX_TYPE_SIZE) {
        return refuse(tables->verifier, "no type can have %u parameters",
                      declaration->parameter_count);
    }
    bool is_sound = verify_name(tables, declaration->name) &&
                    verify_list(tables, declaration->constructors, declaration->constructor_count);
    for (uint32_t tag = 0; is_sound && tag < declaration->constructor_count; tag++) {
        is_sound = verify_constructor(tables, declaration, tag);
    }
    return is_sound;
}

static bool verify_constant(Tables *tables, size_t index) {
    const TensorObject *constant = tables->module->constants.items[index];
    const Tensor *tensor = constant ? &constant->tensor : NULL;
    if (!tensor || (unsigned)tensor->dtype >= DTYPE_COUNT || tensor->rank < 0 ||
        dims_fault(tensor->dtype, tensor->rank, tensor->dims) || tensor->count < 0 ||
        tensor->count != tensor_view(tensor->dtype, tensor->rank, tensor->dims, NULL).count) {
        return refuse(tables->verifier, "the constant's dtype, shape or size is impossible");
    }
    if (!verify_list(tables, tensor->data, (size_t)tensor->count)) {
        return false;
    }
    unsigned char bits = 0;
    for (int64_t i = 0; tensor->dtype == DTYPE_BOOL && i < tensor->count; i++) {
        bits |= ((const unsigned char *)tensor->data)[i];
    }
    return bits <= 1 || refuse(tables->verifier, "a bool is neither 0 nor 1");
}

static bool verify_attribute(Tables *tables, const Op *op, const AttrSpec *spec,
                             const Attr *value) {
    bool is_whole = value->kind != ATTR_STRING || value->string;
    if (attr_is_list(value)) {
        is_whole = value->count == 0 || (value->count > 0 && value->ints);
    }
    return (is_whole || refuse(tables->verifier, "the attribute %s is malformed", spec->name)) &&
           attr_check(tables->verifier->context, STATUS_PROGRAM, op->name, spec, value);
}

static bool verify_operator(Tables *tables, size_t index) {
    const OperatorUse *use = &tables->module->operators.items[index];
    const Op *op = use->op;
    if (!map_find(&tables->known_ops, &op, sizeof op)) {
        if (!op || op_find(tables->module->ops, op->name) != op) {
            return refuse(tables->verifier, "the operator is not in the table");
        }
        if (!map_insert(&tables->verifier->arena, &tables->known_ops, &op, sizeof op)) {
            return false;
        }
    }
    int count = schema_size(op->attrs);
    bool is_sound = verify_list(tables, use->attrs, (size_t)count);
    for (int i = 0; is_sound && i < count; i++) {
        is_sound = verify_attribute(tables, op, &op->attrs[i], &use->attrs[i]);
    }
    return is_sound;
}

static bool verify_linked_source(Tables *tables, size_t index) {
    const LinkedSource *linked = &tables->module->linked_sources.items[index];
    return verify_name(tables, linked->source.name) &&
           verify_list(tables, linked->source.text, linked->source.size) &&
           ((linked->first_site <= tables->module->sites.count &&
             (!index || linked[-1].first_site <= linked->first_site)) ||
            refuse(tables->verifier, "its first site is out of order"));
}

static bool verify_site(Tables *tables, size_t index) {
    const Site *site = &tables->module->sites.items[index];
    if ((uint64_t)site->span.offset + site->span.length >
        module_source_at(tables->module, (uint32_t)index)->size) {
        return refuse(tables->verifier, "the position lies outside the source text");
    }
    return verify_name(tables, site->function) &&
           (site->caller == NO_INDEX || site->caller < index ||
            refuse(tables->verifier, "a site's caller must be an earlier site"));
}

static bool verify_binding(Tables *tables, const Function *function, uint32_t parameter) {
    const Module *module = tables->module;
    uint32_t index = function->bindings ? function->bindings[parameter] : NO_INDEX;
    if (index == NO_INDEX) {
        return true;
    }
    if (!verify_index(tables->verifier, "constant", index, module->constants.count)) {
        return false;
    }
    const Type *type = function->type->items[parameter];
    const Tensor *tensor = &module->constants.items[index]->tensor;
    return type_admits(type, tensor) ||
           refuse(tables->verifier, "expected the constant bound to %%%s to be %s, but found %s",
                  function->parameter_names[parameter], type_label(type).text,
                  tensor_label(tensor).text);
}

static bool verify_signature(Tables *tables, const Function *function) {
    if (!verify_type_use(tables, function->type, 0)) {
        return false;
    }
    if (function->type->kind != TYPE_FUNCTION) {
        return refuse(tables->verifier, "expected a function type, but found %s",
                      type_label(function->type).text);
    }
    bool is_sound = verify_list(tables, function->parameter_names, function_arity(function));
    for (uint32_t i = 0; is_sound && i < function_arity(function); i++) {
        is_sound = verify_name(tables, function->parameter_names[i]) &&
                   verify_binding(tables, function, i);
    }
    return is_sound;
}

static bool verify_register_types(Tables *tables, const Function *function) {
    bool is_sound = verify_list(tables, function->register_types, function->register_count);
    for (uint32_t i = 0; is_sound && i < function->register_count; i++) {
        const Type *type = function->register_types[i];
        is_sound = verify_type_use(tables, type, 0) &&
                   (i >= function_arity(function) ||
                    verify_agreement(tables->verifier, "a parameter's register",
                                     function->type->items[i], type));
    }
    return is_sound;
}

static bool verify_extern(Tables *tables, const Function *function) {
    for (uint32_t i = 0; i < function->type->count; i++) {
        if (!function->type->items[i]->is_plain) {
            return refuse(tables->verifier,
                          "an extern function passes only tensors and tuples, but found %s",
                          type_label(function->type->items[i]).text);
        }
    }
    return (!function->instruction_count && !function->capture_count) ||
           refuse(tables->verifier, "an extern function has no code and no captures");
}

static bool verify_frame(Tables *tables, const Function *function) {
    uint64_t given = (uint64_t)function_arity(function) + function->capture_count;
    return given <= function->register_count ||
           refuse(tables->verifier, "%u registers cannot hold the parameters and captures",
                  function->register_count);
}

static bool verify_public(Tables *tables, const Function *function) {
    Verifier *verifier = tables->verifier;
    size_t length = strlen(function->name);
    if (function->capture_count) {
        return refuse(verifier, "@%s is public, but has captures", function->name);
    }
    if (map_find(&tables->public_names, function->name, length)) {
        return refuse(verifier, "two public functions are called @%s", function->name);
    }
    return map_insert(&verifier->arena, &tables->public_names, function->name, length);
}

static bool verify_function(Tables *tables, size_t index) {
    const Function *function = &tables->module->functions.items[index];
    return verify_name(tables, function->name) &&
           verify_index(tables->verifier, "site", function->site, tables->module->sites.count) &&
           verify_signature(tables, function) && verify_register_types(tables, function) &&
           (function->is_extern ? verify_extern : verify_frame)(tables, function) &&
           verify_list(tables, function->instructions, function->instruction_count) &&
           (!function->is_public || verify_public(tables, function));
}

// The twin must be able to take the entry's place, and the weights that are bound to it.
static bool is_twin(const Function *twin, const Function *entry, uint32_t extra_count) {
    uint32_t count = function_arity(entry);
    bool fits = !twin->is_public && !twin->is_extern && !twin->capture_count && twin->bindings &&
                strcmp(twin->name, entry->name) == 0 &&
                function_arity(twin) == (uint64_t)count + extra_count;
    for (uint32_t i = 0; fits && i < function_arity(twin); i++) {
        fits = i < count ? types_agree(twin->type->items[i], entry->type->items[i])
                         : twin->bindings[i] != NO_INDEX;
    }
    return fits;
}

static bool verify_defaults(Tables *tables) {
    Verifier *verifier = tables->verifier;
    const Module *module = tables->module;
    const DefaultInputs *defaults = &module->defaults;
    if (!defaults->count && !defaults->fixed_count) {
        return true;
    }
    bool is_sound =
        verify_index(verifier, "function", defaults->entry, module->functions.count) &&
        verify_index(verifier, "function", defaults->unfolded, module->functions.count) &&
        verify_list(tables, defaults->fixed_names, defaults->fixed_count);
    for (uint32_t i = 0; is_sound && i < defaults->fixed_count; i++) {
        is_sound = verify_name(tables, defaults->fixed_names[i]);
    }
    if (!is_sound) {
        return false;
    }
    const Function *entry = &module->functions.items[defaults->entry];
    const Function *twin = &module->functions.items[defaults->unfolded];
    return (twin == entry ? defaults->count <= function_arity(entry)
                          : is_twin(twin, entry, defaults->count)) ||
           refuse(verifier, "the default inputs of @%s do not match its parameters", entry->name);
}

static bool verify_each(Tables *tables, const char *what, size_t count, EntryCheck *check) {
    Verifier *verifier = tables->verifier;
    verifier->work_limit += count;
    for (size_t i = 0; i < count; i++) {
        if (!verifier_spend(verifier, 1) || !check(tables, i)) {
            return fail_within(verifier->context, "in %s %zu", what, i);
        }
    }
    return true;
}

bool verify_tables(Verifier *verifier) {
    const Module *module = verifier->module;
    const TypeTable *types = &module->types;
    Tables tables = {verifier, module};
    tables.parameters_needed = arena_new(&verifier->arena, types->types.count, sizeof(uint64_t));
    return tables.parameters_needed &&
           verify_list(&tables, module->source.text, module->source.size) &&
           (!module->source.text || verify_name(&tables, module->source.name)) &&
           verify_each(&tables, "type", types->types.count, verify_type) &&
           verify_each(&tables, "data type", types->declarations.count, verify_declaration) &&
           verify_each(&tables, "constant", module->constants.count, verify_constant) &&
           verify_each(&tables, "operator", module->operators.count, verify_operator) &&
           verify_each(&tables, "linked source", module->linked_sources.count,
                       verify_linked_source) &&
           verify_each(&tables, "site", module->sites.count, verify_site) &&
           verify_each(&tables, "function", module->functions.count, verify_function) &&
           verify_defaults(&tables);
}
