// Each limit, and requests to stop.
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/unit/api/host.h"

#define COUNT_DOWN "def @main(%n: int32) -> int32 { if (%n == 0) { 0 } else { @main(%n - 1) + 1 } }"

static tl_status try_call(const tl_function *function, int32_t argument) {
    tl_value *result;
    tl_status status = tl_call(vm, function, VALUES(integer(argument)), &result);
    tl_value_release(result);
    return status;
}

START_TEST(memory) {
    const tl_function *outer =
        compile_main("def @main(%a: Tensor[(?), float32]) { expand_dims(%a, axis=1) * %a }");
    OK(tl_set(vm, TL_MEMORY_LIMIT, 4000000));
    tl_value *result;
    FAILS(tl_call(vm, outer, VALUES(vector(2000, NULL)), &result), TL_OUT_OF_MEMORY, "4000000");
    CHECK_TEXT(call(outer, VALUES(VECTOR(3))), "[[9.]]");
}

// The small tensor follows a temporary of 4 MB, and is live beside one of 16 MB.
START_TEST(a_borrowed_block_does_not_use_up_the_memory_limit) {
    const tl_function *function = compile_main(
        "def @main(%n: int32) {"
        "  let %size = reshape(%n, newshape=[1]);"
        "  let %one = take(dyn.full(1f, %size * 100, dtype=\"float32\"), %n);"
        "  let %small = dyn.full(%one, %size, dtype=\"float32\");"
        "  take(dyn.full(sum(%small), %size * 400, dtype=\"float32\"), %n) + max(%small) }");
    OK(tl_set(vm, TL_MEMORY_LIMIT, 19e6));
    CHECK_TEXT(call(function, VALUES(integer(10000))), "10001.0");
}

START_TEST(call_depth) {
    const tl_function *count_down = compile_main(COUNT_DOWN);
    OK(tl_set(vm, TL_CALL_DEPTH_LIMIT, 100));
    FAILS(try_call(count_down, 200), TL_LIMIT_REACHED, "100");
    OK(try_call(count_down, 50));
}

START_TEST(nesting) {
    const char *text = "def @main() { ((((((((((((((1,),),),),),),),),),),),),),) }";
    compile(text);
    OK(tl_set(vm, TL_NESTING_LIMIT, 10));
    tl_module *module;
    FAILS(tl_compile(vm, text, &module), TL_PROGRAM_ERROR, "nesting limit of 10");
}

START_TEST(rank) {
    OK(tl_set(vm, TL_RANK_LIMIT, 1));
    tl_module *module;
    tl_value *value;
    FAILS(tl_compile(vm, "def @main(%x: Tensor[(1, 1), int8]) { %x }", &module), TL_PROGRAM_ERROR,
          "rank limit is 1");
    FAILS(tl_tensor_create(vm, &(tl_tensor){TL_INT8, 2, (int64_t[]){1, 1}}, &value), TL_INPUT_ERROR,
          "rank limit is 1");
}

START_TEST(instructions) {
    const tl_function *loop = compile_main(ENDLESS_LOOP);
    OK(tl_set(vm, TL_INSTRUCTION_LIMIT, 5000));
    FAILS(try_call(loop, 1), TL_LIMIT_REACHED, "5000");
    OK(try_call(loop, -1));
}

START_TEST(timeout) {
    const tl_function *loop = compile_main(ENDLESS_LOOP);
    OK(tl_set(vm, TL_TIMEOUT, 0.02));
    FAILS(try_call(loop, 1), TL_LIMIT_REACHED, "0.02 seconds");
    OK(tl_set(vm, TL_TIMEOUT, 0));
    OK(try_call(loop, -1));
}

START_TEST(a_request_to_stop_stands_until_it_is_met) {
    const tl_function *loop = compile_main(ENDLESS_LOOP);
    tl_interrupt(vm);
    FAILS(try_call(loop, -1), TL_INTERRUPTED, "interrupted");
    OK(try_call(loop, -1));
    tl_interrupt(vm);
    tl_withdraw_interrupt(vm);
    OK(try_call(loop, -1));
}

static void *interrupt_soon(void *target) {
    usleep(20000);
    tl_interrupt(target);
    return NULL;
}

START_TEST(another_thread_stops_a_run) {
    const tl_function *loop = compile_main(ENDLESS_LOOP);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, interrupt_soon, vm), 0);
    FAILS(try_call(loop, 1), TL_INTERRUPTED, "interrupted");
    pthread_join(thread, NULL);
    OK(try_call(loop, -1));
}

static void interrupt_on_signal(int number) {
    (void)number;
    tl_interrupt(vm);
}

START_TEST(a_signal_handler_stops_a_run) {
    const tl_function *loop = compile_main(ENDLESS_LOOP);
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = interrupt_on_signal}, NULL);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
    FAILS(try_call(loop, 1), TL_INTERRUPTED, "interrupted");
}

static void stop_at_third_beat(void *beats) {
    if (++*(int *)beats == 3) {
        tl_interrupt(vm);
    }
}

START_TEST(a_heartbeat_can_stop_a_call) {
    const tl_function *endless = compile_main(ENDLESS_LOOP);
    tl_value *result;
    int beats = 0;
    OK(tl_set_heartbeat(vm, stop_at_third_beat, &beats));
    FAILS(tl_call(vm, endless, VALUES(integer(0)), &result), TL_INTERRUPTED, "interrupted");
    ck_assert_int_ge(beats, 3);
    OK(tl_set_heartbeat(vm, NULL, NULL));
}

void add_tests(TCase *tests) {
    add_host_fixture(tests);
    tcase_add_test(tests, a_heartbeat_can_stop_a_call);
    tcase_add_test(tests, memory);
    tcase_add_test(tests, a_borrowed_block_does_not_use_up_the_memory_limit);
    tcase_add_test(tests, call_depth);
    tcase_add_test(tests, nesting);
    tcase_add_test(tests, rank);
    tcase_add_test(tests, instructions);
    tcase_add_test(tests, timeout);
    tcase_add_test(tests, a_request_to_stop_stands_until_it_is_met);
    tcase_add_test(tests, another_thread_stops_a_run);
    tcase_add_test(tests, a_signal_handler_stops_a_run);
}
