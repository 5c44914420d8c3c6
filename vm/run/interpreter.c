// The dispatch loop, with calls and returns.
#include "vm/run/interpreter.h"

#include <inttypes.h>

// Steps between looks at the stop request, the clock and the instruction budget.
enum { FUEL = 1024 };

static void clear_registers(Value *registers, uint32_t from, uint32_t to) {
    for (uint32_t i = from; i < to; i++) {
        value_clear(&registers[i]);
    }
}

static inline bool reserve_registers(Activation *at, size_t count) {
    Vm *vm = at->vm;
    size_t base = (size_t)(at->registers - vm->registers);
    if (base + count <= vm->register_capacity) {
        return true;
    }
    bool grown = vm_grow(vm, &vm->registers, &vm->register_capacity, base + count, sizeof(Value));
    at->registers = vm->registers + base;
    return grown;
}

static bool reserve_workspace(Vm *vm, size_t size) {
    if (size <= vm->workspace_size) {
        return true;
    }
    heap_free(vm->workspace_block);
    vm->workspace_block = context_allocate(&vm->context, size + CACHE_LINE);
    vm->workspace_size = vm->workspace_block ? size : 0;
    vm->workspace = vm->workspace_block;
    if (vm->workspace) {
        vm->workspace += -(uintptr_t)vm->workspace % CACHE_LINE;
    }
    return vm->workspace;
}

__attribute__((always_inline)) static inline bool run_loop(const Activation *at) {
    const Step *step = at->step;
    Value *registers = at->registers;
    char *workspace = at->vm->workspace;
    const void *in[MAX_ELEMENT_OPERANDS];
    in[0] = slot_data(&step->slots[0], registers, workspace);
#pragma GCC unroll 2
    for (uint32_t i = 1; i < MAX_ELEMENT_OPERANDS; i++) {
        if (i < step->in_count) {
            in[i] = slot_data(&step->slots[i], registers, workspace);
        }
    }
    const Tensor *view = &step->views[step->in_count];
    void *out = open_result(at, &step->slots[step->in_count], view);
    if (!out) {
        return false;
    }
    step->element_kernel->loop(out, in, (size_t)view->count, step->element_kernel);
    if (step->releases) {
        release_last_uses(at);
    }
    return true;
}

static inline void run_scalar(const Step *step, Value *registers) {
    const Slot *first = step->slots;
    const Slot *last = first + step->in_count - 1;
    const void *in[] = {first->home == HOME_SCALAR ? registers[first->index].scalar : first->data,
                        last->home == HOME_SCALAR ? registers[last->index].scalar : last->data};
    void *out = open_scalar(&registers[last[1].index], step->views[step->in_count].dtype);
    step->element_kernel->loop(out, in, 1, step->element_kernel);
}

// Finds the callee, and lays out its first registers just above the running frame.
static const Routine *stage_call(Activation *at) {
    const Step *step = at->step;
    const Slot *arguments = step->slots + !step->routine;
    Record *closure = step->routine ? NULL : slot_value(step->slots, at->registers)->record;
    const Routine *callee = step->routine ? step->routine : closure->routine;
    if (!reserve_registers(at, (size_t)at->routine->register_count + callee->register_count) ||
        (callee->module != at->routine->module && !vm_keep_module(at->vm, callee->module))) {
        return NULL;
    }
    Value *staged = at->registers + at->routine->register_count;
    if (closure) {
        for (size_t i = 0; i < closure->count; i++) {
            staged[callee->parameter_count + i] = value_retain(closure->fields[i]);
        }
        staged[callee->parameter_count + closure->count] = slot_take(step->slots, at->registers);
    }
    for (uint32_t i = 0; i < callee->parameter_count; i++) {
        staged[i] = slot_take(&arguments[i], at->registers);
    }
    return callee;
}

static bool call(Activation *at) {
    Vm *vm = at->vm;
    if (at->depth + 1 >= vm->context.limits.call_depth) {
        return fail(&vm->context, STATUS_LIMIT,
                    "calls are nested deeper than the call depth limit of %zu",
                    vm->context.limits.call_depth);
    }
    if (at->depth == vm->frame_capacity &&
        !vm_grow(vm, &vm->frames, &vm->frame_capacity, at->depth + 1, sizeof(Frame))) {
        return false;
    }
    const Routine *callee = stage_call(at);
    if (!callee) {
        return false;
    }
    vm->frames[at->depth++] = (Frame){at->routine, at->step};
    at->registers += at->routine->register_count;
    at->routine = callee;
    at->step = callee->steps;
    return true;
}

static inline void move_down(Value *to, Value *from, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        to[i] = value_copy(&from[i]);
        from[i].kind = VALUE_EMPTY;
    }
}

static bool tail_call(Activation *at) {
    const Routine *callee = stage_call(at);
    if (!callee) {
        return false;
    }
    uint32_t count = at->routine->register_count;
    clear_registers(at->registers, 0, count);
    move_down(at->registers, at->registers + count, routine_input_count(callee));
    at->routine = callee;
    at->step = callee->steps;
    return true;
}

// Parameters may change places, so every argument is set aside before any is passed.
static bool pass_through_stage(Activation *at) {
    const Slot *slots = at->step->slots;
    uint32_t count = at->step->in_count;
    if (!reserve_registers(at, (size_t)at->routine->register_count + count)) {
        return false;
    }
    Value *staged = at->registers + at->routine->register_count;
    for (uint32_t i = 0; i < count; i++) {
        staged[i] = slot_take(&slots[i], at->registers);
    }
    for (uint32_t i = 0; i < count; i++) {
        Value *parameter = &at->registers[slots[count + i].index];
        clear_register(at->vm, parameter);
        move_down(parameter, &staged[i], 1);
    }
    return true;
}

static inline void pass_directly(const Activation *at) {
    Value *registers = at->registers;
    uint32_t count = at->step->in_count;
    for (const Slot *slot = at->step->slots, *end = slot + count; slot < end; slot++) {
        Value *parameter = &registers[slot[count].index];
        clear_register(at->vm, parameter);
        *parameter = slot_take(slot, registers);
    }
}

static inline bool repeat(Activation *at) {
    const Routine *routine = at->routine;
    if (!at->step->reads_parameters) {
        pass_directly(at);
    } else if (!pass_through_stage(at)) {
        return false;
    }
    clear_registers(at->registers, routine_input_count(routine), routine->boxed_end);
    clear_registers(at->registers, routine->register_count - routine->name_count,
                    routine->register_count);
    at->step = routine->steps + at->step->target;
    return true;
}

// Ends the running frame, and goes back to the step that called it.
static void pop_frame(Activation *at) {
    Frame caller = at->vm->frames[--at->depth];
    at->routine = caller.routine;
    at->step = caller.step;
    at->registers -= caller.routine->register_count;
}

// An observed VM refuels at every step, so that one without an observer never has to ask.
static bool refuel(Vm *vm, uint64_t *spent, uint64_t *fuel) {
    Context *context = &vm->context;
    uint64_t tank = vm->observer ? 1 : FUEL;
    uint64_t budget = context->limits.instructions;
    if (budget && *spent == budget) {
        return fail(context, STATUS_LIMIT, "the run passed the instruction budget of %" PRIu64,
                    budget);
    }
    *fuel = budget && budget - *spent < tank ? budget - *spent : tank;
    *spent += *fuel;
    return context_poll(context);
}

static bool run_step(Activation *at) {
    const Step *step = at->step;
    switch (step->kind) {
    case STEP_STATIC_KERNEL:
    case STEP_DYNAMIC_KERNEL:
    case STEP_VIEW:
    case STEP_PARTS:
        return run_operator_step(at);
    case STEP_FOREIGN:
        return run_foreign_step(at);
    case STEP_RESERVE:
        return reserve_workspace(at->vm, step->size);
    default:
        return run_value_step(at);
    }
}

static bool run_any_operator(Activation *at) {
    StepKind kind = at->step->kind;
    return kind == STEP_LOOP || kind == STEP_SCALAR ? run_loop(at) : run_step(at);
}

static bool run(Activation *at, Value *out_result) {
    uint64_t spent = 0;
    uint64_t fuel = 0;
    for (bool going = true; going; fuel--) {
        if (!fuel) {
            if (!refuel(at->vm, &spent, &fuel)) {
                return false;
            }
            if (at->vm->observer && at->step->op) {
                going = run_observed_step(at, run_any_operator);
                at->step += going;
                continue;
            }
        }
        const Step *step = at->step;
        switch (step->kind) {
        case STEP_SCALAR:
            run_scalar(step, at->registers);
            at->step = step + 1;
            break;
        case STEP_LOOP:
            going = run_loop(at);
            at->step = step + going;
            break;
        case STEP_BRANCH:
            at->step = slot_value(step->slots, at->registers)->scalar[0]
                           ? step + 1
                           : at->routine->steps + step->target;
            break;
        case STEP_JUMP:
            at->registers[step->slots[1].index] = slot_take(step->slots, at->registers);
            at->step = at->routine->steps + step->target;
            break;
        case STEP_CALL:
            going = call(at);
            break;
        case STEP_TAIL_CALL:
            going = tail_call(at);
            break;
        case STEP_REPEAT:
            going = repeat(at);
            break;
        case STEP_RETURN: {
            Value result = slot_take(step->slots, at->registers);
            clear_registers(at->registers, 0, at->routine->register_count);
            if (!at->depth) {
                *out_result = result;
                return true;
            }
            pop_frame(at);
            at->registers[at->step->slots[at->step->in_count].index] = result;
            at->step++;
            break;
        }
        default:
            going = run_step(at);
            at->step = step + going;
        }
    }
    return false;
}

// Adds each waiting call to the status stack, a recursion only once, and empties the registers.
static void unwind(Activation *at) {
    Context *context = &at->vm->context;
    module_fail_at(context, at->routine->module, at->site == NO_INDEX ? at->step->site : at->site);
    clear_registers(at->registers, 0, at->routine->register_count);
    for (size_t repeats = 0; at->depth;) {
        pop_frame(at);
        clear_registers(at->registers, 0, at->routine->register_count);
        if (at->depth && at->vm->frames[at->depth - 1].step == at->step) {
            repeats++;
            continue;
        }
        module_fail_through(context, at->routine->module, at->step->site);
        if (repeats) {
            context_explain(context, "(the same call, %zu more times)", repeats);
            repeats = 0;
        }
    }
}

bool interpret(Vm *vm, const Routine *routine, Value *out_result) {
    Activation at = {vm, routine, routine->steps, vm->registers, .site = NO_INDEX};
    if (run(&at, out_result)) {
        return true;
    }
    unwind(&at);
    return false;
}
