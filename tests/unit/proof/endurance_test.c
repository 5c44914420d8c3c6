// Memory stays flat however long a VM is used.
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/made_up.h"
#include "tests/unit/api/host.h"

enum { WARM_UP = 100, CALLS = 100000, SHAPES = 10000 };

// Each call leaves a cycle through a reference, and fails with tensors live in several frames.
#define KNOT                                                                                       \
    LIST_TYPE                                                                                      \
    "def @knot(%x: Tensor[(?), float32]) {"                                                        \
    "  let %cell = ref(fn (%n: int32) { %x });"                                                    \
    "  let %tied = ref_write(%cell, fn (%n: int32) {"                                              \
    "    if (%n == 0) { %x } else { ref_read(%cell)(%n - 1) + %x } });"                            \
    "  %cell }"                                                                                    \
    "def @main(%x: Tensor[(?), float32], %d: int32) {"                                             \
    "  let %list = Cons(exp(%x), Nil);"                                                            \
    "  let %y = ref_read(@knot(%x))(2) * cast(6 / %d, dtype=\"float32\");"                         \
    "  match (%list) { Cons(%head, _) => %head + %y, Nil => %y } }"

START_TEST(memory_is_flat_over_calls_of_which_half_fail) {
    tl_set(vm, TL_OPTIMISE, _i);
    const tl_function *function = compile_main(KNOT);
    tl_value *x = VECTOR(1, 2, 3);
    tl_value *divisors[] = {integer(0), integer(1)};
    long settled = 0;
    long surprises = 0;
    for (int i = 0; i < WARM_UP + CALLS; i++) {
        settled = i == WARM_UP ? ledger.live_bytes : settled;
        tl_value *result;
        tl_status status = tl_call(vm, function, VALUES(x, divisors[i % 2]), &result);
        surprises += status != (i % 2 ? TL_OK : TL_RUNTIME_ERROR);
        tl_value_release(result);
    }
    ck_assert_int_eq(surprises, 0);
    ck_assert_int_eq(ledger.live_bytes, settled);
}

// Caches may hold a few tensors of the largest size, but nothing for each shape.
START_TEST(memory_is_flat_over_shapes) {
    tl_set(vm, TL_OPTIMISE, _i);
    const tl_function *function =
        compile_main("def @main(%x: Tensor[(?, ?, 1), float32], %w: Tensor[(1, 1), float32]) {"
                     "  sum(nn.relu(nn.dense(%x, %w, units=None) + 1f) * %x, axis=[1]) }");
    OK(bind_made_up(vm, function, (Recipe){0}));
    long peaks[2] = {0};
    for (int i = 0; i < SHAPES; i++) {
        // Both halves meet the same counts of elements, in transposed shapes.
        int64_t pair = i % (SHAPES / 2);
        int64_t dims[] = {1, 1, 1};
        dims[i >= SHAPES / 2] = 1 + pair % 50;
        dims[i < SHAPES / 2] = 51 + pair / 50;
        tl_value *x;
        tl_value *result;
        tl_tensor_create(vm, &(tl_tensor){TL_FLOAT32, 3, dims}, &x);
        OK(tl_call(vm, function, &x, 1, &result));
        tl_value_release(x);
        tl_value_release(result);
        long *peak = &peaks[i >= SHAPES / 2];
        *peak = ledger.live_bytes > *peak ? ledger.live_bytes : *peak;
    }
    ck_assert_int_lt(peaks[1], peaks[0] + (64 << 10));
    ck_assert_int_lt(peaks[1], 4 << 20);
}

// The fixture finds the leak if there is one.
START_TEST(a_cycle_that_the_host_holds_is_freed_with_its_vm) {
    call(find(compile(KNOT), "knot"), VALUES(VECTOR(1, 2)));
}

START_TEST(a_module_does_not_depend_on_its_file) {
    char path[] = "/tmp/tvmlite-XXXXXX";
    close(mkstemp(path));
    tl_module *module = compile("def @main(%x: Tensor[(2), float32], %w: Tensor[(2), float32]) {"
                                "  %x * %w }");
    OK(tl_bind(vm, find(module, "main"), "w", VECTOR(3, 4)));
    OK(tl_module_save(vm, module, path));
    OK(tl_load_file(vm, path, &module));
    ck_assert_int_eq(truncate(path, 0), 0);
    unlink(path);
    CHECK_TEXT(call(find(module, "main"), VALUES(VECTOR(1, 2))), "[3. 8.]");
    tl_module_release(module);
}

void add_tests(TCase *tests) {
    add_host_fixture(tests);
    tcase_add_loop_test(tests, memory_is_flat_over_calls_of_which_half_fail, 0, 2);
    tcase_add_loop_test(tests, memory_is_flat_over_shapes, 0, 2);
    tcase_add_test(tests, a_cycle_that_the_host_holds_is_freed_with_its_vm);
    tcase_add_test(tests, a_module_does_not_depend_on_its_file);
}
