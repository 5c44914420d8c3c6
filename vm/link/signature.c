#include "vm/link/signature.h"

#include "vm/core/map.h"
#include "vm/value/open_types.h"

const Type *signature_copy(TypeCopier *copier, const Function *function) {
    const Type **items = arena_new(copier->arena, function->type->count, sizeof(const Type *));
    size_t count = 0;
    for (uint32_t i = 0; items && i < function->type->count; i++) {
        if (i == function_arity(function) || !function_binds(function, i)) {
            items[count] = type_copy(copier, function->type->items[i]);
            items = items[count++] ? items : NULL;
        }
    }
    return items ? type_compound(copier->table, TYPE_FUNCTION, items, count) : NULL;
}

static bool is_absent(const Type *type) {
    return (type->kind == TYPE_TUPLE && !type->count) || type_is_open(type, OPEN_NONE);
}

static bool is_same_value(const Type *a, const Type *b) {
    return types_agree(a, b) || (is_absent(a) && is_absent(b));
}

uint32_t matching_alternative(const Type *from, const Type *to) {
    bool unwraps = type_is_open(from, OPEN_UNION);
    if (unwraps == type_is_open(to, OPEN_UNION)) {
        return NO_INDEX;
    }
    const Type *alternative;
    for (uint32_t i = 0; (alternative = type_alternative(unwraps ? from : to, i)); i++) {
        if (is_same_value(alternative, unwraps ? to : from)) {
            return i;
        }
    }
    return NO_INDEX;
}

// Whether a value of one type can be handed over as the other. Beyond types that agree, a value
// goes into and out of a union that has a place for it, and `()` stands for an absent optional.
static bool type_converts(const Type *from, const Type *to) {
    if (from->kind != TYPE_TUPLE || to->kind != TYPE_TUPLE) {
        return is_same_value(from, to) || matching_alternative(from, to) != NO_INDEX;
    }
    bool converts = from->count == to->count;
    for (uint32_t i = 0; converts && i < from->count; i++) {
        converts = type_converts(from->items[i], to->items[i]);
    }
    return converts;
}

static const char *const *unbound_names(Arena *arena, const Function *function) {
    const char **names = arena_new(arena, function_arity(function), sizeof *names);
    for (uint32_t i = 0, count = 0; names && i < function_arity(function); i++) {
        if (!function_binds(function, i)) {
            names[count++] = function->parameter_names[i];
        }
    }
    return names;
}

static bool check_fit(Context *context, const Declaration *written, const Declaration *offered) {
    const char *file = offered->source->name;
    if (written->lists_parameters && written->count != offered->count) {
        return fail(context, STATUS_PROGRAM,
                    "expected @%s to have %u parameter%s, as %s has, but found %u", written->name,
                    offered->count, offered->count == 1 ? "" : "s", file, written->count);
    }
    for (uint32_t i = 0; i < written->count; i++) {
        const Type *type = written->parameters[i];
        if (type && !type_converts(type, offered->parameters[i])) {
            return fail(context, STATUS_PROGRAM,
                        "expected %%%s of @%s to be %s, as in %s, but found %s", written->names[i],
                        written->name, type_label(offered->parameters[i]).text, file,
                        type_label(type).text);
        }
    }
    return !written->result || type_converts(offered->result, written->result) ||
           fail(context, STATUS_PROGRAM,
                "expected the result of @%s to be %s, as in %s, but found %s", written->name,
                type_label(offered->result).text, file, type_label(written->result).text);
}

// Arguments go by position, so the file's own names in another order are surely a mistake, and
// inputs of one type would hide it.
static bool check_order(Arena *arena, const Declaration *written, const Declaration *offered) {
    Map names = {0};
    for (uint32_t i = 0; i < written->count; i++) {
        if (!map_insert(arena, &names, written->names[i], strlen(written->names[i]))) {
            return false;
        }
    }
    uint32_t misplaced = NO_INDEX;
    for (uint32_t i = written->count; i-- > 0;) {
        const char *name = offered->names[i];
        if (!map_find(&names, name, strlen(name))) {
            return true;
        }
        misplaced = strcmp(name, written->names[i]) ? i : misplaced;
    }
    return misplaced == NO_INDEX ||
           fail(arena->context, STATUS_PROGRAM,
                "expected parameter %u of @%s to be %%%s, as in %s, but found %%%s", misplaced + 1,
                written->name, offered->names[misplaced], offered->source->name,
                written->names[misplaced]);
}

static void explain_signature(Context *context, const char *role, const Declaration *declaration) {
    Text text = {context};
    text_format(&text, "@%s%s", declaration->name, declaration->lists_parameters ? "(" : "");
    for (uint32_t i = 0; i < declaration->count && text.size < STATUS_MESSAGE_SIZE; i++) {
        const Type *type = declaration->parameters[i];
        text_format(&text, "%s%%%s%s%s", i ? ", " : "", declaration->names[i], type ? ": " : "",
                    type ? type_label(type).text : "");
    }
    const Type *result = declaration->result;
    text_format(&text, "%s%s%s", declaration->lists_parameters ? ")" : "", result ? " -> " : "",
                result ? type_label(result).text : "");
    if (!text.failed) {
        context_explain(context, "%s %s", role, text.data);
    }
    text_release(&text);
}

bool declaration_complete(Declaration *declaration, Arena *arena, const Module *linked,
                          const Function *entry) {
    Context *context = arena->context;
    // The declaring program would take hints for promises.
    TypeCopier copier = {declaration->table, arena, &(Map){0}, STATUS_PROGRAM,
                         function_names_are_hints(linked, entry)};
    const Type *type = type_copier_share_all(&copier) ? signature_copy(&copier, entry) : NULL;
    const Type **items = type ? arena_copy(arena, type->items, type->count, sizeof type) : NULL;
    const char *const *names = items ? unbound_names(arena, entry) : NULL;
    if (!names) {
        return fail_here(context, declaration->source, declaration->span);
    }
    Declaration offered = {entry->name, &linked->source, .lists_parameters = true, type->count - 1,
                           names,       items,           type_result(type)};
    if (!check_fit(context, declaration, &offered) || !check_order(arena, declaration, &offered)) {
        status_locate(&context->status, declaration->source, declaration->span);
        explain_signature(context, "declared:", declaration);
        explain_signature(context, "linked:  ", &offered);
        return false;
    }
    for (uint32_t i = 0; i < declaration->count; i++) {
        items[i] = declaration->parameters[i] ? declaration->parameters[i] : items[i];
    }
    declaration->names = declaration->lists_parameters ? declaration->names : names;
    declaration->lists_parameters = true;
    declaration->count = offered.count;
    declaration->parameters = items;
    declaration->result = declaration->result ? declaration->result : offered.result;
    return true;
}
