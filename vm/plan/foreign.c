#include "vm/plan/foreign.h"

#include "vm/plan/planner.h"

// The routine checks its arguments, takes their tuples apart, calls, and builds its result.
typedef struct Stub {
    Arena *arena;
    Routine *routine;
    ARRAY(Step) steps;
    ARRAY(int64_t) names;
    ARRAY(Slot) slots; // of the call
    ARRAY(Tensor) views;
} Stub;

// Nothing is released before the routine returns.
static Slot register_slot(const Type *type, size_t index) {
    bool is_scalar = type->kind == TYPE_TENSOR && !type->tensor.rank;
    return (Slot){.home = is_scalar ? HOME_SCALAR : HOME_OBJECT, .index = index};
}

static Slot new_register(const Stub *stub, const Type *type) {
    return register_slot(type, stub->routine->register_count++);
}

static bool add_step(Stub *stub, Step step) {
    step.site = stub->routine->function->site;
    step.slots =
        arena_copy(stub->arena, step.slots, (size_t)step.in_count + step.out_count, sizeof(Slot));
    return step.slots && ARRAY_PUSH(stub->arena, &stub->steps, step);
}

static bool knows_name(const Stub *stub, int64_t dim) {
    bool found = false;
    for (size_t i = 0; i < stub->names.count; i++) {
        found |= stub->names.items[i] == dim;
    }
    return found;
}

static bool add_tensor(Stub *stub, const Type *type, Slot slot) {
    if (stub->slots.count == MAX_FOREIGN_TENSORS) {
        return fail(stub->arena->context, STATUS_PROGRAM,
                    "this extern function passes more tensors than the limit of %d",
                    MAX_FOREIGN_TENSORS);
    }
    return ARRAY_PUSH(stub->arena, &stub->slots, slot) &&
           ARRAY_PUSH(stub->arena, &stub->views, type->tensor);
}

static bool unpack_argument(Stub *stub, const Type *type, Slot slot) {
    bool done = type->kind == TYPE_TUPLE || add_tensor(stub, type, slot);
    for (int axis = 0; done && axis < type->tensor.rank; axis++) {
        int64_t dim = type->tensor.dims[axis];
        done = !dim_is_named(dim) || knows_name(stub, dim) ||
               ARRAY_PUSH(stub->arena, &stub->names, dim);
    }
    for (uint32_t i = 0; done && i < type->count; i++) {
        Slot slots[] = {slot, new_register(stub, type->items[i])};
        done = add_step(stub, (Step){STEP_PROJECT, 0, 1, 1, slots, .field = i}) &&
               unpack_argument(stub, type->items[i], slots[1]);
    }
    return done;
}

static bool add_result(Stub *stub, const Type *type, Slot slot) {
    for (int axis = 0; axis < type->tensor.rank; axis++) {
        if (!dim_is_known(type->tensor.dims[axis]) && !knows_name(stub, type->tensor.dims[axis])) {
            return fail(stub->arena->context, STATUS_PROGRAM,
                        "expected each dimension of an extern function's result to be a number or "
                        "a name from its parameters, but found %s",
                        type_label(type).text);
        }
    }
    return add_tensor(stub, type, slot);
}

static bool pack_result(Stub *stub, const Type *type, Slot *out_slot) {
    *out_slot = new_register(stub, type);
    if (type->kind == TYPE_TENSOR) {
        return add_result(stub, type, *out_slot);
    }
    Slot *slots = arena_new(stub->arena, (size_t)type->count + 1, sizeof *slots);
    if (!slots) {
        return false;
    }
    for (uint32_t i = 0; i < type->count; i++) {
        if (!pack_result(stub, type->items[i], &slots[i])) {
            return false;
        }
    }
    slots[type->count] = *out_slot;
    return add_step(stub,
                    (Step){STEP_RECORD, 0, type->count, 1, slots, .record_kind = VALUE_TUPLE});
}

static ffi_type *scalar_type(Context *context, DType dtype) {
    static ffi_type *const TYPES[DTYPE_COUNT] = {
        [DTYPE_BOOL] = &ffi_type_uint8,     [DTYPE_INT8] = &ffi_type_sint8,
        [DTYPE_INT16] = &ffi_type_sint16,   [DTYPE_INT32] = &ffi_type_sint32,
        [DTYPE_INT64] = &ffi_type_sint64,   [DTYPE_UINT8] = &ffi_type_uint8,
        [DTYPE_UINT16] = &ffi_type_uint16,  [DTYPE_UINT32] = &ffi_type_uint32,
        [DTYPE_UINT64] = &ffi_type_uint64,  [DTYPE_FLOAT32] = &ffi_type_float,
        [DTYPE_FLOAT64] = &ffi_type_double,
    };
    if (!TYPES[dtype]) {
        context_report(context, STATUS_PROGRAM,
                       "an extern function cannot pass a scalar %s, which has no type in C",
                       dtype_name(dtype));
    }
    return TYPES[dtype];
}

static bool prepare_interface(const Stub *stub, Foreign *foreign, size_t in_count) {
    Context *context = stub->arena->context;
    const Tensor *views = stub->views.items;
    size_t count = stub->views.count + !foreign->returns_scalar;
    ffi_type **types = arena_new(stub->arena, count, sizeof(ffi_type *));
    foreign->interface = arena_new(stub->arena, 1, sizeof *foreign->interface);
    if (!types || !foreign->interface) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        bool is_by_value = i < in_count && !views[i].rank;
        types[i] = is_by_value ? scalar_type(context, views[i].dtype) : &ffi_type_pointer;
        if (!types[i]) {
            return false;
        }
    }
    ffi_type *result =
        foreign->returns_scalar ? scalar_type(context, views[in_count].dtype) : &ffi_type_void;
    return result && (ffi_prep_cif(foreign->interface, FFI_DEFAULT_ABI, (unsigned)count, result,
                                   types) == FFI_OK ||
                      fail(context, STATUS_PROGRAM, "libffi cannot call a function of this type"));
}

static bool describe_call(const Stub *stub, Step *step, size_t in_count) {
    const Function *function = stub->routine->function;
    const Type *result = type_result(function->type);
    Foreign *foreign = arena_new(stub->arena, 1, sizeof *foreign);
    Label name = {""};
    label_append(&name, "@%s", function->name);
    replace_controls(name.text);
    step->name = arena_string(stub->arena, name.text, strlen(name.text));
    if (!foreign || !step->name) {
        return false;
    }
    *foreign = (Foreign){
        {step->name}, function->link.function, result->kind == TYPE_TENSOR && !result->tensor.rank};
    step->in_count = (uint32_t)in_count;
    step->out_count = (uint32_t)(stub->slots.count - in_count);
    step->slots = stub->slots.items;
    step->views = stub->views.items;
    step->op = &foreign->op;
    step->state = foreign;
    return prepare_interface(stub, foreign, in_count);
}

static bool call_c(Stub *stub) {
    const Type *type = stub->routine->function->type;
    for (uint32_t i = 0; i < stub->routine->parameter_count; i++) {
        Slot slot = register_slot(type->items[i], i);
        if (!add_step(stub, (Step){STEP_CHECK, 0, 1, 0, &slot, .type = type->items[i]}) ||
            !unpack_argument(stub, type->items[i], slot)) {
            return false;
        }
    }
    size_t in_count = stub->slots.count;
    size_t call = stub->steps.count;
    Slot result;
    return add_step(stub, (Step){STEP_FOREIGN}) && pack_result(stub, type_result(type), &result) &&
           add_step(stub, (Step){STEP_RETURN, 0, 1, 0, &result}) &&
           describe_call(stub, &stub->steps.items[call], in_count);
}

// The other module's routine has its bound parameters built in.
static bool call_routine(Stub *stub, const Routine *callee) {
    const uint32_t *bindings = callee->function->bindings;
    Slot *slots = arena_new(stub->arena, callee->parameter_count, sizeof *slots);
    for (uint32_t i = 0, given = 0; slots && i < callee->parameter_count; i++) {
        if (!bindings || bindings[i] == NO_INDEX) {
            slots[i] = register_slot(callee->function->type->items[i], given++);
        }
    }
    return slots && add_step(stub, (Step){STEP_TAIL_CALL, 0, callee->parameter_count, 0, slots,
                                          .routine = callee});
}

bool plan_extern(Planner *planner, Routine *routine) {
    const Function *function = routine->function;
    Stub stub = {&planner->plan->arena, routine};
    routine->register_count = routine_input_count(routine);
    bool planned = function->link.routine ? call_routine(&stub, function->link.routine)
                   : function->link.function
                       ? call_c(&stub)
                       : fail(planner->context, STATUS_PROGRAM,
                              "the extern function @%s is not linked: pass --link %s=FILE, or "
                              "--link with a library that defines it, or register it from the host",
                              function->name, function->name);
    routine->names = stub.names.items;
    routine->name_count = (uint32_t)stub.names.count;
    routine->register_count += routine->name_count;
    routine->steps = stub.steps.items;
    routine->step_count = (uint32_t)stub.steps.count;
    return planned || module_fail_at(planner->context, planner->module, function->site);
}
