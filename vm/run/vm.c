// A VM's lifetime, and the start and end of a call.
#include "vm/run/interpreter.h"

// Stacks that a deep recursion made larger than this are not kept for the next call.
enum { LARGE_BUFFER_BYTES = 1 << 20 };
// Memory that so many calls in a row have not used is given back, within as many again.
enum { CALLS_BETWEEN_TRIMS = 32 };

bool vm_open(Vm *vm, const Allocator *allocator) {
    memset((char *)vm + sizeof vm->context, 0, sizeof *vm - sizeof vm->context);
    vm->journal.arena.context = &vm->context;
    // Scratch keeps its first chunk, so that small kernels never have to fetch one.
    return context_open(&vm->context, allocator) && arena_new(&vm->context.scratch, 1, 1);
}

static void release_stacks(Vm *vm) {
    heap_free(vm->registers);
    heap_free(vm->frames);
    vm->registers = NULL;
    vm->frames = NULL;
    vm->register_capacity = vm->frame_capacity = 0;
}

static void release_workspace(Vm *vm) {
    heap_free(vm->workspace_block);
    vm->workspace_block = vm->workspace = NULL;
    vm->workspace_size = 0;
}

void vm_shrink(Vm *vm) {
    release_stacks(vm);
    release_workspace(vm);
    heap_set_caching(vm->context.heap, false);
}

void vm_close(Vm *vm) {
    cycles_close(&vm->cycles);
    heap_free(vm->modules);
    release_stacks(vm);
    release_workspace(vm);
    context_close(&vm->context);
}

bool vm_grow(Vm *vm, void *array_pointer, size_t *capacity, size_t count, size_t item_size) {
    size_t larger = count + count / 2 + 32;
    char *grown = context_allocate(&vm->context, larger * item_size);
    if (!grown) {
        return false;
    }
    void *items;
    memcpy(&items, array_pointer, sizeof items);
    if (*capacity) {
        memcpy(grown, items, *capacity * item_size);
    }
    memset(grown + *capacity * item_size, 0, (larger - *capacity) * item_size);
    heap_free(items);
    memcpy(array_pointer, &grown, sizeof grown);
    *capacity = larger;
    return true;
}

bool vm_keep_module(Vm *vm, Module *module) {
    for (size_t i = vm->module_count; i-- > 0;) {
        if (vm->modules[i] == &module->resource.object) {
            return true;
        }
    }
    if (vm->module_count == vm->module_capacity &&
        !vm_grow(vm, &vm->modules, &vm->module_capacity, vm->module_count, sizeof(Object *))) {
        return false;
    }
    vm->modules[vm->module_count++] = object_retain(&module->resource.object);
    return true;
}

// Large buffers go to the heap's cache, where the next calls find them again if they need as much.
static void trim(Vm *vm) {
    if (vm->register_capacity * sizeof(Value) > LARGE_BUFFER_BYTES) {
        release_stacks(vm);
    }
    if (vm->workspace_size > LARGE_BUFFER_BYTES) {
        release_workspace(vm);
    }
    heap_trim(vm->context.heap);
    vm->calls_since_trim = 0;
}

static void tidy(Vm *vm) {
    tensor_release(vm->spare);
    vm->spare = NULL;
    if (vm->cycles.count) {
        cycles_end_call(&vm->context, &vm->cycles);
    }
    while (vm->module_count) {
        object_release(vm->modules[--vm->module_count]);
    }
    if (vm->register_capacity * sizeof(Value) > LARGE_BUFFER_BYTES &&
        vm->frame_capacity * sizeof(Frame) > LARGE_BUFFER_BYTES / 16) {
        vm_shrink(vm);
    }
    if (++vm->calls_since_trim == CALLS_BETWEEN_TRIMS) {
        trim(vm);
    }
}

bool vm_call(Vm *vm, Module *module, uint32_t function_index, Value *arguments, Value *out_result) {
    Context *context = &vm->context;
    const Plan *plan = atomic_load_explicit(&module->plan, memory_order_acquire);
    const Routine *routine = plan->entries[function_index];
    const Function *function = routine->function;
    if (function->is_extern) {
        return fail(context, STATUS_USAGE,
                    "@%s is an extern function, which only the program can call", function->name);
    }
    heap_set_caching(context->heap, true);
    if (routine->register_count > vm->register_capacity &&
        !vm_grow(vm, &vm->registers, &vm->register_capacity, routine->register_count,
                 sizeof(Value))) {
        return false;
    }
    vm->shares_references = false;
    for (uint32_t i = 0; i < routine->parameter_count; i++) {
        if (!function->bindings || function->bindings[i] == NO_INDEX) {
            vm->shares_references |= value_leads_to_reference(arguments);
            vm->registers[i] = value_copy(arguments);
            arguments++->kind = VALUE_EMPTY;
        }
    }
    context->deadline =
        context->limits.seconds > 0 ? monotonic_seconds() + context->limits.seconds : 0;
    bool done = interpret(vm, routine, out_result);
    context->deadline = 0;
    tidy(vm);
    return done;
}
