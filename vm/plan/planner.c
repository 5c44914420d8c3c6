// Plans a module: every routine that its public functions can reach, then their packed weights.
#include "vm/plan/planner.h"

#include "vm/plan/foreign.h"

// Budgets are a multiple of the module's own size, plus an allowance.
enum {
    FOLDING_FACTOR = 8,
    FOLDING_ALLOWANCE = 64 << 20,
    WIDENING_SHARE = 16,
    WIDENING_ALLOWANCE = 3 << 20,
    SPECIALISING_FACTOR = 4,
    SPECIALISING_ALLOWANCE = 20000,
};

static void dispose_plan(Resource *resource) {
    Plan *plan = (Plan *)resource;
    for (size_t i = 0; i < plan->objects.count; i++) {
        object_release(plan->objects.items[i]);
    }
    for (size_t i = 0; i < plan->weights.count; i++) {
        tensor_release(plan->weights.items[i]->source);
    }
    arena_release(&plan->arena);
}

bool planner_keep(Planner *planner, Object *object) {
    return ARRAY_PUSH(&planner->plan->arena, &planner->plan->objects, object) &&
           object_retain(object);
}

static const Routine *request(Planner *planner, const Function *function, TensorObject **known,
                              bool is_optional) {
    size_t count = (size_t)function_arity(function) + function->capture_count;
    const void **key = arena_new(&planner->arena, count + 1, sizeof(void *));
    if (!key) {
        return NULL;
    }
    memcpy(key, known, count * sizeof(void *));
    key[count] = function;
    if (is_optional && !map_find(&planner->routines, key, (count + 1) * sizeof(void *))) {
        if (planner->specialising_budget < function->instruction_count) {
            memset(known, 0, count * sizeof(void *));
            memset(key, 0, count * sizeof(void *));
        } else {
            planner->specialising_budget -= function->instruction_count;
        }
    }
    MapEntry *entry =
        map_insert(&planner->arena, &planner->routines, key, (count + 1) * sizeof(void *));
    if (!entry || entry->pointer) {
        return entry ? entry->pointer : NULL;
    }
    Request pending = {arena_new(&planner->plan->arena, 1, sizeof(Routine)), (TensorObject **)key};
    if (!pending.routine || !ARRAY_PUSH(&planner->arena, &planner->requests, pending) ||
        !ARRAY_PUSH(&planner->plan->arena, &planner->plan->routines, pending.routine)) {
        return NULL;
    }
    *pending.routine =
        (Routine){planner->module, function, function_arity(function), planner->plan->tuned};
    entry->pointer = pending.routine;
    return pending.routine;
}

const Routine *planner_request(Planner *planner, uint32_t function, TensorObject **known) {
    return request(planner, &planner->module->functions.items[function], known, true);
}

static bool request_entry(Planner *planner, uint32_t index) {
    const Module *module = planner->module;
    const Function *function = &module->functions.items[index];
    TensorObject **known =
        arena_new(&planner->arena, function_arity(function), sizeof(TensorObject *));
    for (uint32_t i = 0; known && function->bindings && i < function_arity(function); i++) {
        if (function->bindings[i] != NO_INDEX) {
            known[i] = module->constants.items[function->bindings[i]];
            if (!map_insert(&planner->arena, &planner->bound, &known[i], sizeof(TensorObject *))) {
                return false;
            }
        }
    }
    planner->plan->entries[index] = known ? request(planner, function, known, false) : NULL;
    return planner->plan->entries[index];
}

static bool plan_routine(Planner *planner, Request request) {
    const Function *function = request.routine->function;
    if (function->is_extern) {
        return plan_extern(planner, request.routine);
    }
    Graph graph = {.planner = planner, .context = planner->context, .function = function};
    graph.arena.context = planner->context;
    graph.kept = &planner->plan->arena;
    size_t *workspace_sizes = NULL;
    bool planned = graph_lift(&graph, &request);
    if (planned) {
        graph_prune(&graph);
        planned =
            context_poll(graph.context) && (!planner->plan->tuned || graph_fuse(&graph)) &&
            context_poll(graph.context) && graph_place(&graph, request.routine, &workspace_sizes) &&
            context_poll(graph.context) && graph_emit(&graph, request.routine, workspace_sizes);
    }
    arena_release(&graph.arena);
    return planned;
}

static bool start_planning(Planner *planner) {
    const Module *module = planner->module;
    planner->folding_budget = FOLDING_ALLOWANCE;
    planner->widening_budget = WIDENING_ALLOWANCE;
    for (size_t i = 0; i < module->constants.count; i++) {
        TensorObject *const *constant = &module->constants.items[i];
        MapEntry *entry = map_insert(&planner->arena, &planner->constant_indices, constant,
                                     sizeof(TensorObject *));
        if (!entry) {
            return false;
        }
        entry->index = i;
        planner->folding_budget += FOLDING_FACTOR * tensor_bytes(&(*constant)->tensor);
        planner->widening_budget += tensor_bytes(&(*constant)->tensor) / WIDENING_SHARE;
    }
    planner->specialising_budget = SPECIALISING_ALLOWANCE;
    for (size_t i = 0; i < module->functions.count; i++) {
        planner->specialising_budget +=
            SPECIALISING_FACTOR * (size_t)module->functions.items[i].instruction_count;
    }
    planner->plan->entries =
        arena_new(&planner->plan->arena, module->functions.count, sizeof(Routine *));
    return planner->plan->entries;
}

static bool fill_plan(Planner *planner) {
    bool planned = start_planning(planner);
    for (uint32_t i = 0; planned && i < planner->module->functions.count; i++) {
        planned = !planner->module->functions.items[i].is_public || request_entry(planner, i);
    }
    for (size_t i = 0; planned && i < planner->requests.count; i++) {
        planned = plan_routine(planner, planner->requests.items[i]);
    }
    return planned;
}

static Plan *make_plan(Context *context, Module *module, bool optimise) {
    Plan *plan = resource_create(context, sizeof *plan, dispose_plan);
    if (!plan) {
        return NULL;
    }
    plan->arena.context = context;
    plan->tuned = optimise;
    Planner planner = {context, module, plan, {.context = context}};
    Arena mark = context->scratch;
    bool planned = fill_plan(&planner);
    arena_rewind(&context->scratch, mark);
    for (size_t i = 0; i < planner.constants.count; i++) {
        tensor_release(planner.constants.items[i]);
    }
    arena_release(&planner.arena);
    if (!planned) {
        object_release(&plan->resource.object);
    }
    return planned ? plan : NULL;
}

bool module_plan(Context *context, Module *module, bool optimise) {
    if (atomic_load_explicit(&module->plan, memory_order_acquire)) {
        return true;
    }
    if (!module->is_verified) {
        return fail(context, STATUS_USAGE, "a module must be verified before it is planned");
    }
    if (!module_take_turn(context, module)) {
        return false;
    }
    heap_set_caching(context->heap, false);
    if (!module->draft_plan) {
        module->draft_plan = make_plan(context, module, optimise);
    }
    bool is_ready = module->draft_plan && plan_pack_weights(context, module, module->draft_plan);
    if (is_ready) {
        atomic_store(&module->plan, module->draft_plan);
    }
    module_end_turn(module);
    return is_ready;
}
