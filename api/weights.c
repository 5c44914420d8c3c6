// What comes before a module's first call: binding weights, exposing default inputs, quantising
// and planning.
#include "vm/plan/weights.h"
#include "api/values/arguments.h"
#include "api/values/values.h"
#include "ops/quantize/quantize.h"
#include "vm/plan/listing.h"
#include "vm/value/open_types.h"

bool api_check_not_planning(Context *context, const tl_module *module) {
    return module->planning_thread != system_current_thread() ||
           fail(context, STATUS_USAGE, "a callback cannot use the module that is being planned");
}

bool api_check_unplanned(Context *context, const tl_module *module, const char *action) {
    return api_check_not_planning(context, module) &&
           (!module->code->draft_plan ||
            fail(context, STATUS_USAGE,
                 "the module is planned already; %s before tl_plan and the first call", action));
}

// NULL if it has none.
static DefaultInputs *defaults_of(const tl_function *function) {
    DefaultInputs *defaults = function ? &function->module->code->defaults : NULL;
    bool has_any = defaults && (defaults->count || defaults->fixed_count);
    return has_any && defaults->entry == function->index ? defaults : NULL;
}

// The function's code with any default inputs as its last parameters.
static Function *unfolded_code(const tl_function *function) {
    const DefaultInputs *defaults = defaults_of(function);
    return defaults ? &function->module->code->functions.items[defaults->unfolded] : function->code;
}

const char *tl_default_name(const tl_function *function, size_t index) {
    const DefaultInputs *defaults = defaults_of(function);
    if (!defaults || index >= (size_t)defaults->count + defaults->fixed_count) {
        return NULL;
    }
    const Function *code = unfolded_code(function);
    return index < defaults->count
               ? code->parameter_names[function_arity(code) - defaults->count + index]
               : defaults->fixed_names[index - defaults->count];
}

const tl_type *tl_default_type(const tl_function *function, size_t index) {
    const DefaultInputs *defaults = defaults_of(function);
    if (!defaults || index >= defaults->count) {
        return NULL;
    }
    const Function *code = unfolded_code(function);
    return (const tl_type *)code->type->items[function_arity(code) - defaults->count + index];
}

// Lets the unfolded twin take the function's place, if the parameter is one that only it has.
static void unfold_for(tl_function *function, uint32_t parameter) {
    Function *folded = function->code;
    if (parameter < function_arity(folded)) {
        return;
    }
    Function *unfolded = unfolded_code(function);
    for (uint32_t i = 0; i < function_arity(folded); i++) {
        unfolded->bindings[i] = folded->bindings ? folded->bindings[i] : NO_INDEX;
    }
    folded->bindings = NULL;
    folded->is_public = false;
    unfolded->is_public = true;
    DefaultInputs *defaults = &function->module->code->defaults;
    function->index = defaults->entry = defaults->unfolded;
    function->code = unfolded;
}

// The first of any parameters with one name is the one that is found.
static bool index_parameters(Context *context, tl_function *handle) {
    const Function *function = unfolded_code(handle);
    Arena *arena = &handle->module->code->arena;
    Map indices = {0};
    arena->context = context;
    for (uint32_t i = function_arity(function); i-- > 0;) {
        const char *name = function->parameter_names[i];
        MapEntry *entry = map_insert(arena, &indices, name, strlen(name));
        if (!entry) {
            return false;
        }
        entry->index = i;
    }
    handle->parameter_indices = indices;
    return true;
}

static bool fail_to_find(Context *context, const tl_function *function, const char *name) {
    for (size_t i = 0; tl_default_name(function, i); i++) {
        if (strcmp(tl_default_name(function, i), name) == 0) {
            context_report(context, STATUS_INPUT,
                           "%%%s cannot be given a value: it is a constant of the program", name);
            return fail_within(context,
                               "an initializer is one before ONNX's IR version 4, where an "
                               "operator needs it to be, and if it is small, in imported text");
        }
    }
    return fail(context, STATUS_INPUT, "@%s has no parameter %%%s", function->code->name, name);
}

// Among the parameters of the unfolded code.
static bool find_parameter(Context *context, tl_function *function, const char *name,
                           uint32_t *out_index) {
    if (!function->parameter_indices.count && !index_parameters(context, function)) {
        return false;
    }
    const MapEntry *entry = map_find(&function->parameter_indices, name, strlen(name));
    *out_index = entry ? (uint32_t)entry->index : NO_INDEX;
    return entry || fail_to_find(context, function, name);
}

static bool add_binding(Context *context, tl_function *function, uint32_t parameter,
                        TensorObject *tensor) {
    Module *module = function->module->code;
    module->arena.context = context;
    uint32_t constant;
    if (!function_allow_bindings(function->code, &module->arena) ||
        !module_add_constant(module, tensor, &constant)) {
        return false;
    }
    unfold_for(function, parameter);
    function->code->bindings[parameter] = constant;
    return true;
}

static bool bind_parameter(tl_vm *vm, tl_function *function, const char *name, Value value) {
    Context *context = &vm->machine.context;
    ArgumentCheck check = {&vm->temporary, function->module->code, unfolded_code(function)};
    uint32_t parameter;
    if (!api_check_unplanned(context, function->module, "bind weights") ||
        !find_parameter(context, function, name, &parameter)) {
        return false;
    }
    const Type *type = check.function->type->items[parameter];
    if (type_is_open(type, OPEN_UNION) || type_is_open(type, OPEN_SEQUENCE)) {
        return fail(context, STATUS_INPUT,
                    "cannot bind %%%s, which is %s: a weight is one tensor of a known rank", name,
                    type_label(type).text);
    }
    if (!argument_check(&check, parameter, value)) {
        return is_placeholder(type) &&
               fail_within(
                   context,
                   "a weight that has been quantised has this type, and cannot be replaced");
    }
    if (value.kind != VALUE_TENSOR && value.kind != VALUE_SCALAR) {
        return fail(context, STATUS_INPUT, "cannot bind %%%s: expected a tensor, but found %s",
                    name, value_label(value).text);
    }
    Tensor view = value_tensor(&value);
    bool can_share = value.kind == VALUE_TENSOR && !tensor_storage(value.boxed)->is_host_writable;
    TensorObject *tensor = can_share ? object_retain(value.object) : tensor_clone(context, &view);
    bool is_bound = tensor && add_binding(context, function, parameter, tensor);
    tensor_release(tensor);
    return is_bound;
}

tl_status tl_bind(tl_vm *vm, const tl_function *function, const char *parameter, tl_value *tensor) {
    API_RUN(vm, HOLD_FUNCTION(function) && REQUIRE(parameter) && HOLD(tensor) &&
                    bind_parameter(vm, (tl_function *)function, parameter,
                                   value_borrow(object_of(tensor))));
}

static bool expose(Context *context, tl_function *function, const char *name) {
    uint32_t parameter;
    if (!api_check_unplanned(context, function->module, "expose inputs") ||
        !find_parameter(context, function, name, &parameter)) {
        return false;
    }
    const DefaultInputs *defaults = defaults_of(function);
    if (!defaults || parameter < function_arity(unfolded_code(function)) - defaults->count) {
        return fail(context, STATUS_INPUT, "%%%s is not an input with a default", name);
    }
    unfold_for(function, parameter);
    if (function->code->bindings) {
        function->code->bindings[parameter] = NO_INDEX;
    }
    return true;
}

tl_status tl_default_expose(tl_vm *vm, const tl_function *function, const char *name) {
    API_RUN(vm, HOLD_FUNCTION(function) && REQUIRE(name) &&
                    expose(context, (tl_function *)function, name));
}

// Does work that has the module's turn, and that its callbacks must therefore not wait for.
static bool prepare(Context *context, tl_module *module, bool (*work)(Context *, tl_module *)) {
    if (atomic_load_explicit(&module->code->plan, memory_order_acquire)) {
        return true;
    }
    if (!api_check_not_planning(context, module)) {
        return false;
    }
    ThreadId nobody = 0;
    bool is_first =
        atomic_compare_exchange_strong(&module->planning_thread, &nobody, system_current_thread());
    bool done = work(context, module);
    if (is_first) {
        module->planning_thread = 0;
    }
    return done;
}

static bool quantize(Context *context, tl_module *module) {
    Module *code = module->code;
    if (!module_take_turn(context, code)) {
        return false;
    }
    bool done = code->draft_plan || module_quantize(context, code, module->weight_bits);
    module_end_turn(code);
    return done;
}

bool api_quantize(Context *context, const tl_module *module) {
    return !module->weight_bits || prepare(context, (tl_module *)module, quantize);
}

static bool plan(Context *context, tl_module *module) {
    return (!module->weight_bits || quantize(context, module)) &&
           module_plan(context, module->code, module->optimise);
}

bool api_plan(Context *context, tl_module *module) { return prepare(context, module, plan); }

tl_status tl_plan(tl_vm *vm, tl_module *module) {
    API_RUN(vm, HOLD(module) && api_plan(context, module));
}

static const char *list_plan(tl_vm *vm, const Module *module) {
    plan_list(api_start_text(vm), module->plan);
    return api_finish_text(vm);
}

tl_status tl_disassemble_plan(tl_vm *vm, tl_module *module, const char **out_text) {
    API_GIVE(vm, out_text,
             HOLD(module) && api_plan(context, module) ? list_plan(vm, module->code) : NULL);
}
