// Gives a module's extern functions their code: files, C functions, libraries, or other modules.

#include "api/entry.h"
#include "vm/plan/foreign.h"

_Static_assert((int)TL_ERROR_SIZE == FOREIGN_MESSAGE_SIZE, "hosts are told the message's size");

const tl_link *links_find(const Links *links, const char *name) {
    for (size_t i = 0; i < links->count; i++) {
        if (strcmp(links->items[i].name, name) == 0) {
            return &links->items[i];
        }
    }
    return NULL;
}

static bool add_link(Arena *arena, Links *links, const tl_link *link) {
    Context *context = arena->context;
    if (!REQUIRE(link->name) || !REQUIRE(link->path)) {
        return false;
    }
    if (links_find(links, link->name)) {
        return fail(context, STATUS_USAGE, "@%s is linked to two files", link->name);
    }
    tl_link copy = {arena_string(arena, link->name, strlen(link->name)),
                    arena_string(arena, link->path, strlen(link->path)), link->is_optional};
    return copy.name && copy.path && ARRAY_PUSH(arena, links, copy);
}

static bool set_links(tl_vm *vm, const tl_link *links, size_t count) {
    Arena arena = {.context = &vm->machine.context};
    Links copies = {0};
    bool done = true;
    for (size_t i = 0; done && i < count; i++) {
        done = add_link(&arena, &copies, &links[i]);
    }
    arena_release(done ? &vm->links_arena : &arena);
    if (done) {
        vm->links_arena = arena;
        vm->links = copies;
    }
    return done;
}

tl_status tl_set_links(tl_vm *vm, const tl_link *links, size_t count) {
    API_RUN(vm, (!count || REQUIRE(links)) && set_links(vm, links, count));
}

static bool check_unplanned(Context *context, const tl_module *module) {
    return api_check_unplanned(context, module, "link it");
}

// The first function of this name from `index` on that is extern and has no code yet, or NULL.
// A NULL name stands for any.
static Function *next_unlinked(const Module *module, const char *name, size_t *index) {
    while (*index < module->functions.count) {
        Function *function = &module->functions.items[(*index)++];
        if (function->is_extern && !function->link.function && !function->link.routine &&
            (!name || strcmp(function->name, name) == 0)) {
            return function;
        }
    }
    return NULL;
}

static bool fail_to_fit(Context *context, const Module *module, const Function *function,
                        const char *offered) {
    context_report(context, STATUS_PROGRAM,
                   "expected the extern function @%s to be %s, but found %s", function->name,
                   offered, type_label(function->type).text);
    return module_fail_at(context, module, function->site);
}

static bool same_but_for_spaces(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, " ");
        b += strspn(b, " ");
        if (*a != *b || !*a) {
            return *a == *b;
        }
    }
}

static bool check_type(Context *context, const Module *module, const Function *function,
                       const char *type) {
    Text declared = {context};
    type_print(&declared, function->type);
    bool fits = !declared.failed && (same_but_for_spaces(declared.data, type) ||
                                     fail_to_fit(context, module, function, type));
    text_release(&declared);
    return fits;
}

static bool link_c(Context *context, const Module *module, const char *name, const char *type,
                   void (*code)(void)) {
    Function *function;
    for (size_t i = 0; (function = next_unlinked(module, name, &i));) {
        if (type && !check_type(context, module, function, type)) {
            return false;
        }
        function->link.function = code;
    }
    return true;
}

tl_status tl_link_c(tl_vm *vm, tl_module *module, const char *name, const char *type,
                    void (*function)(void)) {
    API_RUN(vm, REQUIRE(module) && REQUIRE(name) && REQUIRE(function) &&
                    check_unplanned(context, module) &&
                    link_c(context, module->code, name, type, function));
}

static bool link_library(Context *context, const Module *module, const char *path) {
    const char *error;
    void *library = system_open_library(path, &error);
    if (!library) {
        return fail(context, STATUS_INPUT, "cannot link the library: %s", error);
    }
    Function *function;
    for (size_t i = 0; (function = next_unlinked(module, NULL, &i));) {
        function->link.function = (void (*)(void))system_find_function(library, function->name);
    }
    system_close_library(library);
    return true;
}

tl_status tl_link_library(tl_vm *vm, tl_module *module, const char *path) {
    API_RUN(vm, HOLD(module) && REQUIRE(path) && check_unplanned(context, module) &&
                    link_library(context, module->code, path));
}

// An extern function's types are plain, so they can be compared with another table's.
static bool can_stand_for(const tl_function *offered, const Function *function) {
    uint32_t given = 0;
    for (size_t i = 0; i < tl_parameter_count(offered); i++) {
        if (!tl_parameter_is_bound(offered, i) &&
            (given == function_arity(function) ||
             !types_agree(function->type->items[given++], offered->code->type->items[i]))) {
            return false;
        }
    }
    return given == function_arity(function) &&
           types_agree(type_result(function->type), type_result(offered->code->type));
}

// Only a planned module is linked to one that is not, so modules never hold each other in a cycle.
static bool link_function(Context *context, const tl_module *handle, const tl_function *offered) {
    Module *module = handle->code;
    Module *other = offered->module->code;
    if (!api_plan(context, offered->module) || !check_unplanned(context, handle)) {
        return false;
    }
    Function *function;
    for (size_t i = 0; (function = next_unlinked(module, offered->code->name, &i));) {
        if (!can_stand_for(offered, function)) {
            return fail_to_fit(context, module, function, type_label(offered->code->type).text);
        }
        function->link.routine = other->plan->entries[offered->index];
        function->link.owner = object_retain(&other->resource.object);
    }
    return true;
}

tl_status tl_link_function(tl_vm *vm, tl_module *module, const tl_function *function) {
    API_RUN(vm,
            HOLD(module) && HOLD_FUNCTION(function) && link_function(context, module, function));
}
