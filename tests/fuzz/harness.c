#include "tests/fuzz/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ops/table.h"
#include "tests/support/ledger.h"
#include "tests/support/made_up.h"
#include "vm/tbc/tbc.h"

enum { MEMORY_LIMIT = 16 << 20, STEP_LIMIT = 2000, FUNCTIONS_CALLED = 4 };
static const double PATIENCE_SECONDS = 0.25;
static const char NO_CAUSE[] = "failed without a cause";

static void require(bool holds, const char *finding, tl_vm *vm) {
    if (!holds) {
        fprintf(stderr, "FINDING: %s\n%s", finding, vm ? tl_error(vm) : "");
        abort();
    }
}

tl_vm *harness_open(void) {
    tl_vm *vm;
    tl_vm_create(&COUNTING_ALLOCATOR, &vm);
    tl_set(vm, TL_THREADS, 1);
    tl_set(vm, TL_MEMORY_LIMIT, MEMORY_LIMIT);
    tl_set(vm, TL_INSTRUCTION_LIMIT, STEP_LIMIT);
    tl_set(vm, TL_TIMEOUT, PATIENCE_SECONDS);
    return vm;
}

void harness_close(tl_vm *vm) {
    tl_vm_release(vm);
    require(ledger.live_bytes == 0, "memory outlived its VM", NULL);
}

bool harness_check(tl_vm *vm, tl_status status) {
    tl_frame cause;
    bool has_cause =
        tl_error_frame(vm, 0, &cause) && strncmp(cause.message, NO_CAUSE, strlen(NO_CAUSE)) != 0;
    require(status == TL_OK || has_cause, "a failure has no cause", vm);
    tl_error(vm);
    return status == TL_OK;
}

// The timeout covers only calls. This stands for a host that interrupts anything else.
static tl_vm *impatient(tl_vm *vm) {
    vm->machine.context.deadline = monotonic_seconds() + PATIENCE_SECONDS;
    return vm;
}

static bool save_and_load(Context *context, Module *module) {
    Writer writer = writer_to_memory(context);
    bool is_saved = tbc_save(&writer, module);
    Reader reader = reader_of_bytes(context, "saved", writer.pending.data, writer.pending.size);
    Module *copy = is_saved ? tbc_load(&reader, &OP_TABLE) : NULL;
    module_release(copy);
    writer_finish(&writer, false);
    return copy;
}

static tl_status round_trip(tl_vm *vm, tl_module *module) {
    API_RUN(vm, save_and_load(context, module->code));
}

static void call_functions(tl_vm *vm, const tl_module *module, Recipe recipe) {
    for (size_t i = 0; i < FUNCTIONS_CALLED && tl_function_at(module, i); i++) {
        tl_value *result;
        const char *text;
        tl_status status = call_made_up(impatient(vm), tl_function_at(module, i), recipe, &result);
        if (harness_check(vm, status) && tl_value_kind(result) != TL_TENSOR) {
            harness_check(vm, tl_value_format(impatient(vm), result, &text));
        }
        tl_value_release(result);
    }
}

// Links a file with these bytes to @f, which its own `extern def @f` would make a cycle.
static tl_status load_linked(tl_vm *vm, const void *bytes, size_t size, tl_module **out_module) {
    int file = memfd_create("linked", 0);
    require(write(file, bytes, size) == (ssize_t)size, "cannot write the file to link", NULL);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    tl_set_links(vm, &(tl_link){"f", path}, 1);
    tl_status status = tl_compile(impatient(vm), "extern def @f;", out_module);
    close(file);
    return status;
}

// Without a name, the bytes are linked to another program.
static bool run_module(const char *name, const void *bytes, size_t size, bool optimise) {
    tl_vm *vm = harness_open();
    tl_set(vm, TL_OPTIMISE, optimise);
    tl_module *module;
    bool is_accepted =
        harness_check(vm, name ? tl_load_bytes(impatient(vm), name, bytes, size, &module)
                               : load_linked(vm, bytes, size, &module));
    // The size picks the variant, so that a finding needs nothing but its file.
    Recipe recipe = {(int64_t)(size % 4), size / 4 % 2 ? ELEMENTS_EXTREME : ELEMENTS_SMALL};
    if (is_accepted && optimise && size / 8 % 2 && tl_function_at(module, 0)) {
        harness_check(vm, bind_made_up(vm, tl_function_at(module, 0), recipe));
    }
    if (is_accepted) {
        call_functions(vm, module, recipe);
    }
    if (is_accepted && optimise) {
        const char *text;
        harness_check(vm, tl_disassemble(impatient(vm), module, &text));
        tl_status status = round_trip(impatient(vm), module);
        require(status != TL_PROGRAM_ERROR, "a module that was saved does not load", vm);
        harness_check(vm, status);
    }
    tl_module_release(module);
    harness_close(vm);
    return is_accepted;
}

void harness_run_module(const char *name, const void *bytes, size_t size) {
    if (run_module(name, bytes, size, true)) {
        run_module(name, bytes, size, false);
        run_module(NULL, bytes, size, true);
    }
}
