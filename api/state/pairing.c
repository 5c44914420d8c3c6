// Decides which results become which arguments of the next call.
#include "api/state/state.h"
#include "vm/value/open_types.h"

// A result is paired with the parameter whose name has the second of these in place of the first.
typedef struct Renaming {
    const char *result;
    const char *parameter;
} Renaming;

static const Renaming PREFIXES[] = {
    {"present", "past_key_values"},
    {"present", "past"},
    {"new_", ""},
    {"next_", ""},
};
static const Renaming SUFFIXES[] = {{"N", ""}, {"n", ""}, {"_out", "_in"}, {"_out", ""}};

typedef struct Matcher {
    Context *context;
    const tl_function *function;
    Map parameters;      // by name, without those that are bound
    uint32_t *result_of; // for each parameter, from 1
} Matcher;

static bool index_parameters(Matcher *matcher, Arena *arena) {
    const tl_function *function = matcher->function;
    for (size_t i = tl_parameter_count(function); i-- > 0;) {
        const char *name = tl_parameter_name(function, i);
        if (!tl_parameter_is_bound(function, i)) {
            MapEntry *entry = map_insert(arena, &matcher->parameters, name, strlen(name));
            if (!entry) {
                return false;
            }
            entry->index = i;
        }
    }
    matcher->result_of = arena_new(arena, tl_parameter_count(function), sizeof(uint32_t));
    return matcher->result_of;
}

// A result's rank may be open, and is then checked by each call.
static bool fits(const Function *code, size_t result, size_t parameter) {
    const Type *type = code->type->items[parameter];
    const Type *alternative;
    bool can_agree = false;
    for (size_t i = 0; (alternative = type_alternative(function_result_type(code, result), i));
         i++) {
        if (alternative->kind != TYPE_TENSOR) {
            return false;
        }
        can_agree |= types_agree(type, alternative);
    }
    return can_agree;
}

static bool add_given_pair(Matcher *matcher, tl_pair pair) {
    Context *context = matcher->context;
    const Function *code = matcher->function->code;
    if (!REQUIRE(pair.parameter)) {
        return false;
    }
    const MapEntry *entry = map_find(&matcher->parameters, pair.parameter, strlen(pair.parameter));
    if (!entry) {
        return fail(context, STATUS_USAGE, "@%s has no parameter %%%s, or it is a weight",
                    code->name, pair.parameter);
    }
    if (pair.result >= function_result_count(code)) {
        return fail(context, STATUS_USAGE, "@%s has no result %zu: it returns %s", code->name,
                    pair.result, type_label(type_result(code->type)).text);
    }
    if (matcher->result_of[entry->index]) {
        return fail(context, STATUS_USAGE, "%%%s is paired with two results", pair.parameter);
    }
    matcher->result_of[entry->index] = (uint32_t)pair.result + 1;
    return fits(code, pair.result, entry->index) ||
           fail(context, STATUS_USAGE,
                "expected result %zu and %%%s to be tensors of one type, but found %s and %s",
                pair.result, pair.parameter,
                type_label(function_result_type(code, pair.result)).text,
                type_label(code->type->items[entry->index]).text);
}

static bool try_name(Matcher *matcher, size_t result, const Label *name) {
    const MapEntry *entry = map_find(&matcher->parameters, name->text, strlen(name->text));
    bool is_match = entry && !matcher->result_of[entry->index] &&
                    fits(matcher->function->code, result, entry->index);
    if (is_match) {
        matcher->result_of[entry->index] = (uint32_t)result + 1;
    }
    return is_match;
}

static bool pair_by_name(Matcher *matcher, size_t result, const char *name) {
    bool is_paired = false;
    for (const Renaming *r = PREFIXES; !is_paired && r < PREFIXES + COUNT_OF(PREFIXES); r++) {
        if (strncmp(name, r->result, strlen(r->result)) == 0) {
            Label wanted = {""};
            label_append(&wanted, "%s%s", r->parameter, name + strlen(r->result));
            is_paired = try_name(matcher, result, &wanted);
        }
    }
    // "hn" is the next "h", but "mean" is not the next "mea".
    bool is_recurrent = strcmp(name, "hn") == 0 || strcmp(name, "cn") == 0;
    for (const Renaming *r = SUFFIXES; !is_paired && r < SUFFIXES + COUNT_OF(SUFFIXES); r++) {
        int stem = (int)min_int((int64_t)strlen(name), INT32_MAX) - (int)strlen(r->result);
        if (stem > 0 && strcmp(name + stem, r->result) == 0 &&
            (is_recurrent || strstr(name, "state") || strstr(name, "cache"))) {
            Label wanted = {""};
            label_append(&wanted, "%.*s%s", stem, name, r->parameter);
            is_paired = try_name(matcher, result, &wanted);
        }
    }
    return is_paired;
}

static bool pair_by_names(Matcher *matcher) {
    const Function *code = matcher->function->code;
    bool has_any = false;
    for (size_t i = 0; i < function_result_count(code); i++) {
        const char *name = tl_result_name(matcher->function, i);
        has_any |= name && pair_by_name(matcher, i, name);
    }
    return has_any ||
           fail(matcher->context, STATUS_USAGE,
                "no result of @%s is named after a parameter, as present.0.key is after "
                "past_key_values.0.key; give the pairs, from a result's name or position to a "
                "parameter's name, as in pairs={1: \"state\"}",
                code->name);
}

static bool list_pairs(Pairing *pairing, const uint32_t *result_of) {
    const tl_function *function = pairing->function;
    pairing->returned_count = function_result_count(function->code);
    pairing->is_kept_result = arena_new(&pairing->arena, pairing->returned_count, sizeof(bool));
    bool done = pairing->is_kept_result;
    for (uint32_t i = 0; done && i < tl_parameter_count(function); i++) {
        if (!result_of[i]) {
            pairing->given_count += !tl_parameter_is_bound(function, i);
            continue;
        }
        Pair pair = {i, result_of[i] - 1, NO_AXIS};
        const char *name = tl_parameter_name(function, i);
        pair.is_written_once =
            strstr(name, "past") && (strstr(name, ".encoder.") || strstr(name, "_cross"));
        pairing->returned_count -= !pairing->is_kept_result[pair.result];
        pairing->is_kept_result[pair.result] = true;
        done = ARRAY_PUSH(&pairing->arena, &pairing->pairs, pair);
    }
    return done;
}

static void dispose_pairing(Resource *resource) { arena_release(&((Pairing *)resource)->arena); }

Pairing *pairing_create(tl_vm *vm, const tl_function *function, const tl_pair *pairs,
                        size_t count) {
    Context *context = &vm->machine.context;
    Matcher matcher = {context, function};
    bool done = index_parameters(&matcher, &vm->temporary) && (count || pair_by_names(&matcher));
    for (size_t i = 0; done && i < count; i++) {
        done = add_given_pair(&matcher, pairs[i]);
    }
    Pairing *pairing = done ? resource_create(context, sizeof *pairing, dispose_pairing) : NULL;
    if (!pairing) {
        return NULL;
    }
    pairing->resource.object.owner = object_retain(&function->module->resource.object);
    pairing->arena.context = context;
    pairing->function = function;
    pairing->lends = true;
    for (uint32_t i = 0; i < function->code->type->count; i++) {
        pairing->lends &= function->code->type->items[i]->is_plain;
    }
    if (!list_pairs(pairing, matcher.result_of) || !find_length_axes(pairing, &vm->temporary)) {
        object_release(&pairing->resource.object);
        return NULL;
    }
    return pairing;
}
