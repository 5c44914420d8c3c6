// Calls whose results go to buffers that the host owns.
#include <stdlib.h>

#include "vm/run/vm.h"

typedef struct Delivery {
    Context *context;
    TensorObject *const *destinations;
    size_t count;
    size_t next;
    Tensor *results;
} Delivery;

static bool overlap(const Tensor *a, const Tensor *b) {
    uintptr_t a_start = (uintptr_t)a->data;
    uintptr_t b_start = (uintptr_t)b->data;
    return a_start < b_start + tensor_bytes(b) && b_start < a_start + tensor_bytes(a);
}

static int compare_addresses(const void *a, const void *b) {
    uintptr_t first = (uintptr_t)(*(const Tensor *const *)a)->data;
    uintptr_t second = (uintptr_t)(*(const Tensor *const *)b)->data;
    return (first > second) - (first < second);
}

static bool check_apart(const Delivery *delivery) {
    Arena *scratch = &delivery->context->scratch;
    Arena mark = *scratch;
    const Tensor **sorted = arena_new(scratch, delivery->count, sizeof(Tensor *));
    if (!sorted) {
        return false;
    }
    size_t count = 0;
    for (size_t i = 0; i < delivery->count; i++) {
        sorted[count] = &delivery->destinations[i]->tensor;
        count += sorted[count]->count > 0;
    }
    qsort(sorted, count, sizeof(Tensor *), compare_addresses);
    bool are_apart = true;
    for (size_t i = 1; i < count; i++) {
        are_apart &= !overlap(sorted[i - 1], sorted[i]);
    }
    arena_rewind(scratch, mark);
    return are_apart || fail(delivery->context, STATUS_USAGE, "two destinations overlap");
}

// Errs towards true for values that are not tensors or tuples.
static bool may_overlap(const Value *value, const Delivery *delivery) {
    bool found = value->kind > VALUE_TUPLE;
    for (size_t i = 0; value->kind == VALUE_TUPLE && !found && i < value->record->count; i++) {
        found = may_overlap(&value->record->fields[i], delivery);
    }
    for (size_t i = 0; value->kind == VALUE_TENSOR && !found && i < delivery->count; i++) {
        found = overlap(&value->boxed->tensor, &delivery->destinations[i]->tensor);
    }
    return found;
}

static size_t count_tensors(const Type *type) {
    size_t count = type->kind == TYPE_TENSOR;
    for (uint32_t i = 0; i < type->count; i++) {
        count += count_tensors(type->items[i]);
    }
    return count;
}

static void flatten(Delivery *delivery, Value *value) {
    if (value->kind != VALUE_TUPLE) {
        delivery->results[delivery->next++] = value_tensor(value);
        return;
    }
    for (size_t i = 0; i < value->record->count; i++) {
        flatten(delivery, &value->record->fields[i]);
    }
}

// A result may itself be an argument that lies in another result's destination, so such results
// are set aside before anything is written.
static bool stage(const Delivery *delivery, size_t index, bool arguments_overlap) {
    Tensor *result = &delivery->results[index];
    const Tensor *destination = &delivery->destinations[index]->tensor;
    if (result->dtype != destination->dtype || !tensor_same_dims(result, destination)) {
        return fail(delivery->context, STATUS_INPUT, "result %zu is %s, but its destination is %s",
                    index, tensor_label(result).text, tensor_label(destination).text);
    }
    if (arguments_overlap && delivery->count > 1) {
        result->data =
            arena_copy(&delivery->context->scratch, result->data, tensor_bytes(result), 1);
    }
    return result->data || !result->count;
}

static bool deliver(Delivery *delivery, Value *result, bool arguments_overlap) {
    delivery->results = arena_new(&delivery->context->scratch, delivery->count, sizeof(Tensor));
    bool staged = delivery->results;
    if (staged) {
        flatten(delivery, result);
    }
    for (size_t i = 0; staged && i < delivery->count; i++) {
        staged = stage(delivery, i, arguments_overlap);
    }
    for (size_t i = 0; staged && i < delivery->count; i++) {
        const Tensor *from = &delivery->results[i];
        if (from->count && from->data != delivery->destinations[i]->tensor.data) {
            memmove(delivery->destinations[i]->tensor.data, from->data, tensor_bytes(from));
        }
    }
    return staged;
}

bool vm_call_into(Vm *vm, Module *module, uint32_t function_index, Value *arguments,
                  TensorObject *const *destinations, size_t destination_count) {
    const Function *function = &module->functions.items[function_index];
    const Type *type = type_result(function->type);
    Delivery delivery = {&vm->context, destinations, destination_count};
    if (!type->is_plain || count_tensors(type) != destination_count) {
        return fail(&vm->context, STATUS_INPUT,
                    "@%s returns %s, which does not fit %zu destination%s", function->name,
                    type_label(type).text, destination_count, destination_count == 1 ? "" : "s");
    }
    if (destination_count > 1 && !check_apart(&delivery)) {
        return false;
    }
    bool arguments_overlap = false;
    const Value *argument = arguments;
    for (uint32_t i = 0; i < function_arity(function); i++) {
        if (!function->bindings || function->bindings[i] == NO_INDEX) {
            arguments_overlap |= may_overlap(argument++, &delivery);
        }
    }
    vm->destinations = destinations;
    vm->destination_count = arguments_overlap ? 0 : destination_count;
    Value result = {0};
    bool done = vm_call(vm, module, function_index, arguments, &result);
    vm->destination_count = 0;
    Arena mark = vm->context.scratch;
    done = done && deliver(&delivery, &result, arguments_overlap);
    arena_rewind(&vm->context.scratch, mark);
    value_clear(&result);
    return done;
}
