// Calls whose results go to buffers that the host owns.
#include <stdlib.h>

#include "vm/run/vm.h"
#include "vm/value/open_types.h"

typedef struct Destination {
    const Tensor *tensor;
    size_t argument_count; // of those that overlap it
} Destination;

typedef struct Delivery {
    Context *context;
    TensorObject *const *destinations;
    size_t count;
    Destination *sorted; // by address, without those that are empty
    size_t sorted_count;
    size_t next;
    Tensor *results;
} Delivery;

static bool overlap(const Tensor *a, const Tensor *b) {
    uintptr_t a_start = (uintptr_t)a->data;
    uintptr_t b_start = (uintptr_t)b->data;
    return a_start < b_start + tensor_bytes(b) && b_start < a_start + tensor_bytes(a);
}

static int compare_addresses(const void *a, const void *b) {
    uintptr_t first = (uintptr_t)((const Destination *)a)->tensor->data;
    uintptr_t second = (uintptr_t)((const Destination *)b)->tensor->data;
    return (first > second) - (first < second);
}

static bool sort_destinations(Delivery *delivery) {
    Destination *sorted = arena_new(&delivery->context->scratch, delivery->count, sizeof *sorted);
    if (!sorted) {
        return false;
    }
    size_t count = 0;
    for (size_t i = 0; i < delivery->count; i++) {
        sorted[count].tensor = &delivery->destinations[i]->tensor;
        count += sorted[count].tensor->count > 0;
    }
    if (count > 1) {
        qsort(sorted, count, sizeof *sorted, compare_addresses);
    }
    delivery->sorted = sorted;
    delivery->sorted_count = count;
    bool are_apart = true;
    for (size_t i = 1; i < count; i++) {
        are_apart &= !overlap(sorted[i - 1].tensor, sorted[i].tensor);
    }
    return are_apart || fail(delivery->context, STATUS_USAGE, "two destinations overlap");
}

// The first destination that the tensor overlaps, or NULL.
static Destination *find_overlap(const Delivery *delivery, const Tensor *tensor) {
    size_t low = 0;
    for (size_t high = delivery->sorted_count; low < high;) {
        size_t middle = (low + high) / 2;
        const Tensor *other = delivery->sorted[middle].tensor;
        if ((uintptr_t)other->data + tensor_bytes(other) <= (uintptr_t)tensor->data) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    bool is_found = low < delivery->sorted_count && overlap(delivery->sorted[low].tensor, tensor);
    return is_found ? &delivery->sorted[low] : NULL;
}

// Counts the value in each destination that it overlaps, and returns whether there is any. What is
// not a tensor or a tuple may overlap them all.
static bool count_overlaps(const Delivery *delivery, const Value *value) {
    bool found = false;
    if (value->kind == VALUE_TUPLE) {
        for (size_t i = 0; i < value->record->count; i++) {
            found |= count_overlaps(delivery, &value->record->fields[i]);
        }
    } else if (value->kind >= VALUE_TENSOR) {
        const Tensor *tensor = value->kind == VALUE_TENSOR ? &value->boxed->tensor : NULL;
        Destination *at = tensor ? find_overlap(delivery, tensor) : delivery->sorted;
        for (; at && at < delivery->sorted + delivery->sorted_count &&
               (!tensor || overlap(at->tensor, tensor));
             at++) {
            at->argument_count++;
            found = true;
        }
    }
    return found;
}

// An argument that alone has the very memory of a destination gets an object of its own, on loan.
static bool lend_destination(Vm *vm, const Delivery *delivery, Value *argument,
                             TensorObject **out_lent) {
    const Tensor *tensor = argument->kind == VALUE_TENSOR ? &argument->boxed->tensor : NULL;
    const Destination *destination = tensor ? find_overlap(delivery, tensor) : NULL;
    if (!destination || destination->argument_count != 1 ||
        destination->tensor->data != tensor->data ||
        tensor_bytes(destination->tensor) != tensor_bytes(tensor)) {
        return true;
    }
    TensorObject *lent = *out_lent = tensor_share(&vm->context, tensor, NULL);
    if (lent) {
        lent->object.is_host_writable = true;
        vm_lend(vm, lent, LOAN_FIXED);
        value_clear(argument);
        *argument = value_retain((Value){.kind = VALUE_TENSOR, .boxed = lent});
    }
    return lent;
}

// Whether the type has only tensors, of a rank that may be open, and tuples of them.
static bool count_tensors(const Type *type, size_t *count) {
    bool is_tuple = type->kind == TYPE_TUPLE;
    bool can = true;
    const Type *alternative;
    for (size_t i = 0; !is_tuple && (alternative = type_alternative(type, i)); i++) {
        can &= alternative->kind == TYPE_TENSOR;
    }
    for (uint32_t i = 0; is_tuple && can && i < type->count; i++) {
        can = count_tensors(type->items[i], count);
    }
    *count += !is_tuple;
    return can;
}

// A program may have declared a look-alike of a union.
static bool flatten(Delivery *delivery, const Type *type, Value *value) {
    bool done = true;
    for (uint32_t i = 0; done && type->kind == TYPE_TUPLE && i < type->count; i++) {
        done = flatten(delivery, type->items[i], &value->record->fields[i]);
    }
    if (type->kind == TYPE_TUPLE) {
        return done;
    }
    while (value->kind == VALUE_DATA && value->record->count) {
        value = &value->record->fields[0];
    }
    if (value->kind != VALUE_SCALAR && value->kind != VALUE_TENSOR) {
        return fail(delivery->context, STATUS_INPUT, "result %zu is no tensor", delivery->next);
    }
    delivery->results[delivery->next++] = value_tensor(value);
    return true;
}

// A result may itself be an argument that lies in another result's destination, so such results
// are set aside before anything is written.
static bool stage(const Delivery *delivery, size_t index) {
    Tensor *result = &delivery->results[index];
    const Tensor *destination = &delivery->destinations[index]->tensor;
    if (result->dtype != destination->dtype || !tensor_same_dims(result, destination)) {
        return fail(delivery->context, STATUS_INPUT, "result %zu is %s, but its destination is %s",
                    index, tensor_label(result).text, tensor_label(destination).text);
    }
    if (delivery->count > 1 && result->data != destination->data &&
        find_overlap(delivery, result)) {
        result->data =
            arena_copy(&delivery->context->scratch, result->data, tensor_bytes(result), 1);
    }
    return result->data || !result->count;
}

static bool deliver(Delivery *delivery, const Type *type, Value *result) {
    delivery->results = arena_new(&delivery->context->scratch, delivery->count, sizeof(Tensor));
    bool staged = delivery->results && flatten(delivery, type, result);
    for (size_t i = 0; staged && i < delivery->count; i++) {
        staged = stage(delivery, i);
    }
    for (size_t i = 0; staged && i < delivery->count; i++) {
        const Tensor *from = &delivery->results[i];
        if (from->count && from->data != delivery->destinations[i]->tensor.data) {
            memmove(delivery->destinations[i]->tensor.data, from->data, tensor_bytes(from));
        }
    }
    return staged;
}

static bool call_and_deliver(Vm *vm, Module *module, uint32_t function_index, Value *arguments,
                             Delivery *delivery) {
    const Function *function = &module->functions.items[function_index];
    size_t count = 0;
    bool arguments_overlap = false;
    for (uint32_t i = 0; i < function_arity(function); i++) {
        if (!function->bindings || function->bindings[i] == NO_INDEX) {
            arguments_overlap |= count_overlaps(delivery, &arguments[count++]);
        }
    }
    TensorObject **lent =
        arguments_overlap ? arena_new(&vm->context.scratch, count, sizeof(TensorObject *)) : NULL;
    bool done = lent || !arguments_overlap;
    for (size_t i = 0; done && lent && i < count; i++) {
        done = lend_destination(vm, delivery, &arguments[i], &lent[i]);
    }
    vm->destinations = delivery->destinations;
    const Type *type = type_result(function->type);
    vm->destination_count = arguments_overlap || !type->is_plain ? 0 : delivery->count;
    Value result = {0};
    done = done && vm_call(vm, module, function_index, arguments, &result) &&
           deliver(delivery, type, &result);
    vm->destination_count = 0;
    value_clear(&result);
    vm_end_loans(vm, done);
    for (size_t i = 0; lent && i < count; i++) {
        if (lent[i]) {
            lent[i]->loan = LOAN_NONE;
            tensor_release(lent[i]);
        }
    }
    return done;
}

bool vm_call_into(Vm *vm, Module *module, uint32_t function_index, Value *arguments,
                  TensorObject *const *destinations, size_t destination_count) {
    const Function *function = &module->functions.items[function_index];
    const Type *type = type_result(function->type);
    size_t result_count = 0;
    if (!count_tensors(type, &result_count) || result_count != destination_count) {
        return fail(&vm->context, STATUS_INPUT,
                    "@%s returns %s, which does not fit %zu destination%s", function->name,
                    type_label(type).text, destination_count, destination_count == 1 ? "" : "s");
    }
    Arena mark = vm->context.scratch;
    Delivery delivery = {&vm->context, destinations, destination_count};
    bool done = sort_destinations(&delivery) &&
                call_and_deliver(vm, module, function_index, arguments, &delivery);
    arena_rewind(&vm->context.scratch, mark);
    return done;
}
