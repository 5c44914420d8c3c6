#include "assembler/emit/tables.h"

static MapEntry *entry_for(Tables *tables, Map *map, const void *pointer) {
    return map_insert(&tables->arena, map, &pointer, sizeof pointer);
}

const char *tables_string(Tables *tables, const char *string) {
    return arena_string(&tables->module->arena, string, strlen(string));
}

const Type *tables_type(Tables *tables, const Type *type) {
    return type_copy(&tables->types, type);
}

// An entry holds an index plus one, since a new one holds zero.
bool tables_operation(Tables *tables, const IrOperation *operation, uint32_t *out_index) {
    MapEntry *entry = entry_for(tables, &tables->operations, operation);
    if (entry && !entry->index &&
        module_add_operator(tables->module, operation->op, operation->attrs)) {
        entry->index = tables->module->operators.count;
    }
    *out_index = entry ? (uint32_t)entry->index - 1 : NO_INDEX;
    return *out_index != NO_INDEX;
}

bool tables_constant(Tables *tables, TensorObject *tensor, uint32_t *out_index) {
    return module_pool_constant(tables->module, &tables->arena, &tables->constants, tensor,
                                out_index);
}

// What all sites in a frame share. Inlining keeps the chain of callers short.
static const Site *site_template(Tables *tables, const IrFrame *frame) {
    MapEntry *entry = map_find(&tables->frames, &frame, sizeof frame);
    if (entry) {
        return entry->constant;
    }
    Site site = {.function = tables_string(tables, frame->function), .caller = NO_INDEX};
    if (!site.function ||
        (frame->caller && !tables_site(tables, frame->caller, frame->call, &site.caller))) {
        return NULL;
    }
    entry = entry_for(tables, &tables->frames, frame);
    return entry ? (entry->constant = arena_copy(&tables->arena, &site, 1, sizeof site)) : NULL;
}

bool tables_site(Tables *tables, const IrFrame *frame, Span span, uint32_t *out_index) {
    Module *module = tables->module;
    const Site *shared = site_template(tables, frame);
    if (!shared) {
        return false;
    }
    size_t count = module->sites.count;
    const Site *sites = module->sites.items;
    bool repeats = count && sites[count - 1].function == shared->function &&
                   memcmp(&sites[count - 1].span, &span, sizeof span) == 0;
    *out_index = (uint32_t)count - repeats;
    return repeats || ARRAY_PUSH(&module->arena, &module->sites,
                                 (Site){span, shared->function, shared->caller});
}

bool tables_finish(Tables *tables) {
    Module *module = tables->module;
    const Source *source = &tables->program->source;
    module->names_are_hints = tables->program->names_are_hints;
    module->source = *source;
    module->source.name = tables_string(tables, source->name);
    module->source.text = arena_string(&module->arena, source->text, source->size);
    return module->source.name && module->source.text &&
           properties_copy(&module->properties, &module->arena, &tables->program->properties);
}
