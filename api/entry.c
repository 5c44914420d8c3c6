#include "api/entry.h"

_Static_assert((int)TL_RUNTIME_ERROR == STATUS_RUNTIME && (int)TL_USAGE_ERROR == STATUS_USAGE &&
                   (int)TL_PROGRAM_ERROR == STATUS_PROGRAM && (int)TL_INPUT_ERROR == STATUS_INPUT &&
                   (int)TL_OUT_OF_MEMORY == STATUS_MEMORY &&
                   (int)TL_LIMIT_REACHED == STATUS_LIMIT &&
                   (int)TL_INTERRUPTED == STATUS_INTERRUPTED,
               "a status code is its own tl_status");

Context *api_enter(tl_vm *vm) {
    if (!vm || atomic_exchange_explicit(&vm->is_busy, true, memory_order_acquire)) {
        return NULL;
    }
    vm->heartbeat.thread = system_current_thread();
    float_mode_enter(&vm->host_float_mode);
    vm->host_locale = uselocale(vm->c_locale);
    status_clear(&vm->machine.context.status);
    return &vm->machine.context;
}

tl_status api_leave(tl_vm *vm, bool succeeded) {
    Context *context = &vm->machine.context;
    if (succeeded) {
        status_clear(&context->status);
    } else if (context->status.code == STATUS_OK) {
        context_report(context, STATUS_RUNTIME,
                       "failed without a cause, which is a bug in tvmlite");
    }
    StatusCode code = context->status.code;
    if (code == STATUS_INTERRUPTED) {
        tl_withdraw_interrupt(vm);
    }
    if (vm->temporary.chunk) {
        arena_release(&vm->temporary);
        vm->line_indices = (Map){0};
    }
    while (vm->held_count) {
        object_release(vm->held[--vm->held_count]);
    }
    uselocale(vm->host_locale);
    float_mode_leave(&vm->host_float_mode);
    if (vm->is_released) {
        api_free_vm(vm);
    } else {
        atomic_store_explicit(&vm->is_busy, false, memory_order_release);
    }
    return (tl_status)code;
}

Text *api_start_text(tl_vm *vm) {
    text_release(&vm->text);
    text_append(&vm->text, "", 0);
    return &vm->text;
}

const char *api_finish_text(tl_vm *vm) {
    if (vm->text.failed) {
        text_release(&vm->text);
    }
    return vm->text.data;
}
