// A callback may release what the operation that called it is using, and may try to use it again.
#include "tests/unit/api/host.h"

enum { COUNT = 4096 };

// All that a host holds for one call.
static struct {
    tl_vm *vm;
    tl_module *module;
    const tl_function *main;
    tl_value *x;
    tl_value *destination;
    int callbacks;
} host;

static void release_everything(void *user) {
    (void)user;
    if (!host.callbacks++) {
        tl_value *result;
        ck_assert_int_eq(tl_call(host.vm, host.main, &host.x, 1, &result), TL_USAGE_ERROR);
        tl_value_release(host.x);
        tl_value_release(host.destination);
        tl_module_release(host.module);
        tl_vm_release(host.vm);
        host.x = host.destination = NULL;
    }
}

static float release_in_extern(void) {
    release_everything(NULL);
    return 1;
}

static float one(void) { return 1; }

static const char *release_in_observer(void *user, const tl_step *step) {
    release_everything(user);
    ck_assert_str_ne(step->name, "");
    return NULL;
}

// Freed blocks are overwritten and never reused, so that any later use of one shows.
static void poison(void *user, void *block, size_t size) {
    (void)user;
    memset(block, 0xdd, size);
    ledger.live_bytes -= (long)size;
}

static void *allocate(void *user, size_t size) {
    (void)user;
    static _Alignas(16) char pool[16 << 20];
    static size_t used;
    size_t start = used;
    used += (size + 15) / 16 * 16;
    ck_assert_uint_le(used, sizeof pool);
    ledger.live_bytes += (long)size;
    return pool + start;
}

enum { EXTERN, OBSERVER, HEARTBEAT, CALLBACK_KINDS };

static void set_up_host(int kind, float *results) {
    host = (__typeof__(host)){0};
    OK(tl_vm_create(&(tl_allocator){allocate, poison}, &host.vm));
    OK(tl_compile(host.vm,
                  "extern def @one() -> float32;"
                  "def @main(%x: Tensor[(?), float32]) { let %y = %x + 2f; %y * %y + @one() + %x }",
                  &host.module));
    OK(tl_link_c(host.vm, host.module, "one", NULL,
                 (void (*)(void))(kind == EXTERN ? release_in_extern : one)));
    host.main = find(host.module, "main");
    tl_tensor tensor = {TL_FLOAT32, 1, (int64_t[]){COUNT}};
    OK(tl_tensor_create(host.vm, &tensor, &host.x));
    tensor.data = results;
    OK(tl_tensor_wrap(host.vm, &tensor, NULL, NULL, &host.destination));
    OK(tl_observe(host.vm, kind == OBSERVER ? release_in_observer : NULL, NULL));
    OK(tl_set_heartbeat(host.vm, kind == HEARTBEAT ? release_everything : NULL, NULL));
}

START_TEST(a_call_outlives_the_handles) {
    static float results[COUNT];
    set_up_host(_i % CALLBACK_KINDS, results);
    tl_tensor result = {.data = results};
    if (_i < CALLBACK_KINDS) {
        tl_value *value;
        OK(tl_call(host.vm, host.main, &host.x, 1, &value));
        OK(tl_tensor_view(vm, keep(value), &result));
    } else {
        OK(tl_call_into(host.vm, host.main, &host.x, 1, &host.destination, 1));
    }
    ck_assert_float_eq(((const float *)result.data)[COUNT - 1], 5);
    ck_assert_int_eq(host.callbacks, 1);
}

START_TEST(other_operations_outlive_them_too) {
    static float results[COUNT];
    set_up_host(HEARTBEAT, results);
    tl_value *made = NULL;
    const char *text;
    OK(_i == 0   ? tl_plan(host.vm, host.module)
       : _i == 1 ? tl_disassemble(host.vm, host.module, &text)
       : _i == 2 ? tl_tensor_convert(host.vm, host.x, TL_INT8, &made)
                 : tl_link_function(host.vm, compile("1"), host.main));
    keep(made);
    ck_assert_int_eq(host.callbacks, 1);
}

static void use_the_module(void *user) {
    (void)user;
    tl_value *out;
    FAILS(tl_call(vm, host.main, &host.x, 1, &out), TL_USAGE_ERROR, "being planned");
    FAILS(tl_module_save_bytes(vm, host.module, &out), TL_USAGE_ERROR, "being planned");
    FAILS(tl_bind(vm, host.main, "x", host.x), TL_USAGE_ERROR, "being planned");
    release_everything(NULL);
}

START_TEST(a_callback_does_not_wait_for_the_planning_that_called_it) {
    static float results[COUNT];
    set_up_host(HEARTBEAT, results);
    OK(tl_set_heartbeat(host.vm, use_the_module, NULL));
    OK(tl_plan(host.vm, host.module));
    ck_assert_int_eq(host.callbacks, 1);
}

void add_tests(TCase *tests) {
    add_host_fixture(tests);
    tcase_add_loop_test(tests, a_call_outlives_the_handles, 0, 2 * CALLBACK_KINDS);
    tcase_add_loop_test(tests, other_operations_outlive_them_too, 0, 4);
    tcase_add_test(tests, a_callback_does_not_wait_for_the_planning_that_called_it);
}
