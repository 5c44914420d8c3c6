#include "vm/link/merge.h"

#include "vm/bytecode/opcode.h"
#include "vm/link/signature.h"
#include "vm/link/thunk.h"
#include "vm/value/contents.h"

typedef struct Merger {
    Module *into;
    Arena arena;
    Map shared_types; // the root's data types, and those that pass between modules
    Map constants;    // indices from 1, by address

    // For the unit that is being merged. Its indices lead to the merged ones, from 1.
    const Module *from;
    TypeCopier types;
    uint32_t first_site;
    uint32_t *operators;
    uint32_t *functions;
    ARRAY(uint32_t) reached; // its functions, in their new order
} Merger;

static const char *keep_string(const Merger *merger, const char *string) {
    return arena_string(&merger->into->arena, string, strlen(string));
}

static bool add_source(Merger *merger, LinkedSource linked) {
    Source *source = &linked.source;
    linked.first_site += merger->first_site;
    source->name = keep_string(merger, source->name);
    source->text = arena_string(&merger->into->arena, source->text, source->size);
    return source->name && source->text &&
           ARRAY_PUSH(&merger->into->arena, &merger->into->linked_sources, linked);
}

static bool add_sites(Merger *merger) {
    const Module *from = merger->from;
    Module *into = merger->into;
    merger->first_site = (uint32_t)into->sites.count;
    bool done = add_source(merger, (LinkedSource){from->source, from->names_are_hints});
    for (size_t i = 0; done && i < from->linked_sources.count; i++) {
        done = add_source(merger, from->linked_sources.items[i]);
    }
    Label main = {""};
    label_append(&main, "@main of %s", basename(from->source.name));
    const char *name = NULL;
    for (size_t i = 0; done && i < from->sites.count; i++) {
        Site site = from->sites.items[i];
        if (!i || site.function != from->sites.items[i - 1].function) {
            name = keep_string(merger, strcmp(site.function, "@main") ? site.function : main.text);
        }
        site.function = name;
        site.caller += site.caller == NO_INDEX ? 0 : merger->first_site;
        done = name && ARRAY_PUSH(&into->arena, &into->sites, site);
    }
    return done;
}

// These three replace an index with the merged one, and add what it stands for if that is new.
static bool map_constant(Merger *merger, uint32_t *index) {
    TensorObject *tensor = merger->from->constants.items[*index];
    return module_pool_constant(merger->into, &merger->arena, &merger->constants, tensor, index);
}

static bool map_operator(Merger *merger, uint32_t *index) {
    const OperatorUse *use = &merger->from->operators.items[*index];
    uint32_t *merged = &merger->operators[*index];
    if (!*merged && module_add_operator(merger->into, use->op, use->attrs)) {
        *merged = (uint32_t)merger->into->operators.count;
    }
    *index = *merged - 1;
    return *merged;
}

static bool map_function(Merger *merger, uint32_t *index) {
    Module *into = merger->into;
    uint32_t *merged = &merger->functions[*index];
    if (!*merged && ARRAY_PUSH(&merger->arena, &merger->reached, *index) &&
        ARRAY_PUSH(&into->arena, &into->functions, (Function){0})) {
        *merged = (uint32_t)into->functions.count;
    }
    *index = *merged - 1;
    return *merged;
}

static const Instruction *copy_code(Merger *merger, const Function *function) {
    Arena *arena = &merger->into->arena;
    Instruction *code =
        arena_copy(arena, function->instructions, function->instruction_count, sizeof *code);
    bool done = code;
    for (uint32_t i = 0; done && i < function->instruction_count; i++) {
        Instruction *at = &code[i];
        IndexRole role = OPCODE_FORMS[at->opcode].index;
        at->site += merger->first_site;
        at->operands = arena_copy(arena, at->operands, at->operand_count, sizeof *at->operands);
        done = at->operands && context_poll(arena->context) &&
               (role != INDEX_CONSTANT || map_constant(merger, &at->index)) &&
               (role != INDEX_OPERATOR || map_operator(merger, &at->index)) &&
               (role != INDEX_FUNCTION || map_function(merger, &at->index));
    }
    return done ? code : NULL;
}

static bool copy_parameters(Merger *merger, const Function *function, Function *copy) {
    Arena *arena = &merger->into->arena;
    const char **names = arena_new(arena, function_arity(function), sizeof *names);
    bool done = names && (!function->bindings || function_allow_bindings(copy, arena));
    for (uint32_t i = 0; done && i < function_arity(function); i++) {
        names[i] = keep_string(merger, function->parameter_names[i]);
        done = names[i];
        if (done && function_binds(function, i)) {
            copy->bindings[i] = function->bindings[i];
            done = map_constant(merger, &copy->bindings[i]);
        }
    }
    copy->parameter_names = names;
    return done;
}

static bool copy_function(Merger *merger, uint32_t index) {
    const Function *function = &merger->from->functions.items[index];
    const Type **registers =
        arena_new(&merger->into->arena, function->register_count, sizeof(const Type *));
    Function copy = {.name = keep_string(merger, function->name),
                     .is_extern = function->is_extern,
                     .type = type_copy(&merger->types, function->type),
                     .capture_count = function->capture_count,
                     .register_count = function->register_count,
                     .register_types = registers,
                     .instruction_count = function->instruction_count,
                     .site = function->site + merger->first_site};
    bool done = registers && copy.name && copy.type && copy_parameters(merger, function, &copy);
    for (uint32_t i = 0; done && i < function->register_count; i++) {
        registers[i] = type_copy(&merger->types, function->register_types[i]);
        done = registers[i];
    }
    copy.instructions = done ? copy_code(merger, function) : NULL;
    if (copy.instructions) {
        merger->into->functions.items[merger->functions[index] - 1] = copy;
    }
    return copy.instructions;
}

const Unit *unit_provider(const Unit *unit, const Function *function) {
    const MapEntry *entry = function->is_extern
                                ? map_find(&unit->providers, function->name, strlen(function->name))
                                : NULL;
    return entry ? entry->constant : NULL;
}

// Data types that values can take across a link are shared by name. The rest stay the unit's own.
static bool share_types(Merger *merger, Unit *unit) {
    const Module *from = unit->module;
    const Function *entry = &from->functions.items[unit->entry];
    merger->types =
        (TypeCopier){&merger->into->types, &merger->arena, &merger->shared_types, STATUS_PROGRAM};
    TypeCopier nameless = merger->types;
    bool done = type_copy(&merger->types, entry->type);
    for (size_t i = 0; done && i < from->functions.count; i++) {
        const Function *function = &from->functions.items[i];
        done = !unit_provider(unit, function) || type_copy(&merger->types, function->type);
    }
    merger->types.shared = NULL;
    nameless.drops_names = true;
    unit->signature = done ? signature_copy(&nameless, entry) : NULL;
    return unit->signature;
}

static bool link_externs(Module *module, const Unit *unit, size_t first, size_t end) {
    bool done = true;
    for (uint32_t i = (uint32_t)first; done && i < end; i++) {
        const Unit *provider = unit_provider(unit, &module->functions.items[i]);
        done = !provider || write_thunk(module, i, provider->merged_entry, provider->signature);
    }
    return done;
}

static bool merge_unit(Merger *merger, Unit *unit) {
    const Module *from = merger->from = unit->module;
    merger->operators = arena_new(&merger->arena, from->operators.count, sizeof(uint32_t));
    merger->functions = arena_new(&merger->arena, from->functions.count, sizeof(uint32_t));
    merger->reached.count = 0;
    unit->merged_entry = unit->entry;
    bool done = merger->operators && merger->functions && add_sites(merger) &&
                share_types(merger, unit) && map_function(merger, &unit->merged_entry);
    for (size_t i = 0; done && i < merger->reached.count; i++) {
        done = copy_function(merger, merger->reached.items[i]);
    }
    Module *into = merger->into;
    return (done && link_externs(into, unit, unit->merged_entry, into->functions.count)) ||
           fail_within(merger->arena.context, "in linking %s", from->source.name);
}

// A linked function that the program never mentions can only be meant for the host. The others stay
// private, so that they are planned for their callers alone.
static bool publish_unmentioned(Merger *merger, const Unit *root) {
    Module *module = root->module;
    bool *is_mentioned = module_find_mentions(module, &merger->arena);
    for (size_t i = 0; is_mentioned && i < module->functions.count; i++) {
        Function *function = &module->functions.items[i];
        function->is_public |= !is_mentioned[i] && unit_provider(root, function);
    }
    return is_mentioned;
}

bool merge_units(Context *context, Unit *root, Unit *const *units, size_t count) {
    Module *module = root->module;
    size_t own_count = module->functions.count;
    Merger merger = {module, {.context = context}};
    module->arena.context = context;
    module->is_verified = false;
    bool done =
        publish_unmentioned(&merger, root) &&
        type_copier_share_all(&(TypeCopier){&module->types, &merger.arena, &merger.shared_types});
    for (size_t i = 0; done && i < count; i++) {
        done = merge_unit(&merger, units[i]);
    }
    arena_release(&merger.arena);
    return done && link_externs(module, root, 0, own_count);
}

bool module_share_constants(Module *module, const Module *earlier) {
    Arena arena = {.context = module->arena.context};
    Map by_content = {0};
    bool done = true;
    for (size_t i = 0; done && i < earlier->constants.count + module->constants.count; i++) {
        bool is_earlier = i < earlier->constants.count;
        TensorObject **constant = is_earlier
                                      ? &earlier->constants.items[i]
                                      : &module->constants.items[i - earlier->constants.count];
        uint64_t fingerprint = tensor_fingerprint(&(*constant)->tensor);
        MapEntry *entry = map_insert(&arena, &by_content, &fingerprint, sizeof fingerprint);
        TensorObject *known = entry ? entry->pointer : NULL;
        if (entry && is_earlier) {
            entry->pointer = *constant;
        } else if (known && tensors_equal(&known->tensor, &(*constant)->tensor)) {
            object_retain(&known->object);
            tensor_release(*constant);
            *constant = known;
        }
        done = entry && context_poll(arena.context);
    }
    arena_release(&arena);
    return done;
}
