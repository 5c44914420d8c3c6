// The assembler under failed allocations, damaged text, a small stack and a request to stop.
#include <pthread.h>
#include <stdlib.h>

#include "ops/table.h"
#include "tests/unit/assembler/fixture.h"
#include "vm/bytecode/verify.h"
#include "vm/tbc/tbc.h"

enum { SMALL_STACK = 256 << 10 };

typedef struct Ledger {
    long until_failure;
    long blocks;
} Ledger;

// New blocks hold junk that differs each time, which must not reach a module.
static void *allocate(void *user, size_t size) {
    Ledger *ledger = user;
    if (--ledger->until_failure == 0) {
        return NULL;
    }
    ledger->blocks++;
    return memset(malloc(size), (int)ledger->until_failure, size);
}

static void release(void *user, void *block, size_t size) {
    (void)size;
    ((Ledger *)user)->blocks--;
    free(block);
}

static void reopen(Ledger *ledger) {
    vm_close(&vm);
    ck_assert(vm_open(&vm, ledger ? &(Allocator){allocate, release, ledger} : NULL));
}

START_TEST(every_allocation_may_fail) {
    bool failed = true;
    for (long turn = 1; failed; turn++) {
        Ledger ledger = {0};
        reopen(&ledger);
        ledger.until_failure = turn;
        Module *module = assemble_text(TOUR, _i);
        Text printed = module ? reprint(TOUR, _i) : (Text){.failed = true};
        failed = ledger.until_failure <= 0;
        ck_assert_int_eq(printed.failed, failed);
        ck_assert_int_eq(vm.context.status.code, failed ? STATUS_MEMORY : STATUS_OK);
        ck_assert_int_eq(vm.context.depth, 0);
        text_release(&printed);
        module_release(module);
        reopen(NULL);
        ck_assert_int_eq(ledger.blocks, 0);
    }
}
END_TEST

START_TEST(the_same_text_gives_the_same_bytes) {
    Ledger ledger = {0};
    reopen(&ledger);
    Writer files[] = {writer_to_memory(&vm.context), writer_to_memory(&vm.context)};
    for (int i = 0; i < 2; i++) {
        Module *module = assemble_text(TOUR, true);
        require(module && module_verify(&vm.context, module) && tbc_save(&files[i], module), "");
        ck_assert_ptr_null(strstr(module->source.text, "#[metadata]"));
        module_release(module);
    }
    ck_assert_uint_eq(files[0].pending.size, files[1].pending.size);
    ck_assert_mem_eq(files[0].pending.data, files[1].pending.data, files[0].pending.size);
    ck_assert(writer_finish(&files[0], true) && writer_finish(&files[1], true));
    reopen(NULL);
}
END_TEST

// The text is copied to a block of its exact size, so that a sanitizer sees any overrun.
static void check_damaged(size_t size, size_t gap, size_t gap_end) {
    size_t rest = size - gap_end;
    char *text = malloc(gap + rest);
    memcpy(text, TOUR, gap);
    memcpy(text + gap, TOUR + gap_end, rest);
    Module *module = assemble(&vm.context, &OP_TABLE, "test.tir", text, gap + rest,
                              &(ResultNames){0}, NULL, true);
    const Status *status = &vm.context.status;
    require(module ? module_verify(&vm.context, module)
                   : status->code == STATUS_PROGRAM && status->frames[0].place.line,
            "");
    module_release(module);
    free(text);
}

START_TEST(damaged_text_is_refused_with_a_place_or_verifies) {
    size_t size = strlen(TOUR);
    for (size_t at = 1; at < size; at++) {
        check_damaged(size, at, at + 1);
        check_damaged(size, at, size);
    }
}
END_TEST

static void *assemble_deep(void *text) { return assemble_text(text, true); }

START_TEST(a_small_stack_is_not_overrun) {
    static const char *const NESTS[][2] = {
        {"negative(", ")"}, {"fn () {", "}()"}, {"if (%c) { 1 } else {", "}"}, {"1 + ", ""}};
    Text text = {.context = &vm.context};
    text_format(&text, "free_var %%c: bool;");
    for (int i = 0; i < 2 * 4000; i++) {
        text_format(&text, "%s%s", i == 4000 ? "1" : "", NESTS[_i][i / 4000]);
    }
    pthread_attr_t attributes;
    pthread_t thread;
    void *module;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL_STACK);
    ck_assert(!pthread_create(&thread, &attributes, assemble_deep, text.data));
    ck_assert(!pthread_join(thread, &module) && !module);
    require(strstr(vm.context.status.frames[0].message, "stack"), "");
    pthread_attr_destroy(&attributes);
    text_release(&text);
}
END_TEST

START_TEST(assembling_can_be_stopped) {
    atomic_store(&vm.context.stop_requested, true);
    ck_assert_ptr_null(assemble_text(TOUR, true));
    ck_assert_int_eq(vm.context.status.code, STATUS_INTERRUPTED);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, fixture_open, fixture_close);
    tcase_add_loop_test(tests, every_allocation_may_fail, 0, 2);
    tcase_add_test(tests, the_same_text_gives_the_same_bytes);
    tcase_add_test(tests, damaged_text_is_refused_with_a_place_or_verifies);
    tcase_add_loop_test(tests, a_small_stack_is_not_overrun, 0, 4);
    tcase_add_test(tests, assembling_can_be_stopped);
}
