// Loading, binding and calling, and how long things live.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/unit/api/host.h"

#define SCALE "def @main(%x: Tensor[(n), float32], %w: Tensor[(n), float32]) { %x * %w }"
#define DIVIDE "def @main(%a: int32, %b: int32) {\n  divide(%a, %b)\n}"

START_TEST(functions_describe_themselves) {
    tl_module *module = compile("def @first() { 1 }\n"
                                "def @main(%x: Tensor[(?, 3), int8], %p: (bool, int32)) { %p.1 }");
    const tl_function *function = find(module, "main");
    ck_assert_str_eq(tl_function_name(function), "main");
    ck_assert_ptr_nonnull(tl_function_at(module, 1));
    ck_assert_ptr_null(tl_function_at(module, 2));
    ck_assert_uint_eq(tl_parameter_count(function), 2);
    ck_assert_str_eq(tl_parameter_name(function, 1), "p");
    tl_tensor shape;
    OK(tl_type_view(vm, tl_parameter_type(function, 0), &shape));
    ck_assert(shape.dtype == TL_INT8 && shape.rank == 2 && shape.dims[0] < 0 && shape.dims[1] == 3);
    const tl_type *pair = tl_parameter_type(function, 1);
    ck_assert_int_eq(tl_type_kind(pair), TL_TUPLE);
    ck_assert_ptr_eq(tl_type_item(pair, 1), tl_function_result(function));
    ck_assert_ptr_null(tl_type_item(pair, 2));
    FAILS(tl_function_find(vm, module, "mane", &function), TL_PROGRAM_ERROR, "@first");
}

START_TEST(a_failure_has_frames_and_leaves_the_vm_usable) {
    const tl_function *divide = compile_main(DIVIDE);
    tl_value *result = integer(0);
    FAILS(tl_call(vm, divide, VALUES(integer(1), integer(0)), &result), TL_RUNTIME_ERROR, "zero");
    ck_assert_ptr_null(result);
    tl_frame frame;
    bool has_place = false;
    for (size_t i = 0; tl_error_frame(vm, i, &frame); i++) {
        has_place |= frame.line == 2 && frame.column == 3 && strcmp(frame.file, "<text>") == 0;
    }
    ck_assert(has_place);
    ck_assert_str_eq(frame.message, "in @main");
    CHECK_TEXT(call(divide, VALUES(integer(42), integer(6))), "7");
    ck_assert_str_eq(tl_error(vm), "");
    ck_assert(!tl_error_frame(vm, 0, &frame));
}

START_TEST(arguments_are_checked_and_never_converted) {
    const tl_function *scale = compile_main(SCALE);
    tl_value *x = VECTOR(1, 2);
    tl_value *result;
    FAILS(tl_call(vm, scale, VALUES(x), &result), TL_INPUT_ERROR, "2 arguments for @main(%x, %w)");
    FAILS(tl_call(vm, scale, VALUES(x, x, x), &result), TL_INPUT_ERROR, "but found 3");
    FAILS(tl_call(vm, scale, VALUES(x, integer(1)), &result), TL_INPUT_ERROR,
          "%w to be Tensor[(n), float32], but found int32");
    FAILS(tl_call(vm, scale, VALUES(tuple(&x, 1), x), &result), TL_INPUT_ERROR, "found a tuple");
    FAILS(tl_call(vm, scale, VALUES(x, VECTOR(1, 2, 3)), &result), TL_INPUT_ERROR,
          "n is 2 in %x, but 3 on axis 0 of %w");
}

START_TEST(bools_are_zero_or_one) {
    const tl_function *negate =
        compile_main("def @main(%b: Tensor[(2), bool]) { logical_not(%b) }");
    uint8_t bytes[] = {1, 0};
    tl_value *bools;
    OK(tl_tensor_wrap(vm, &(tl_tensor){TL_BOOL, 1, (int64_t[]){2}, bytes}, NULL, NULL, &bools));
    CHECK_TEXT(call(negate, &bools, 1), "[False  True]");
    bytes[1] = 2;
    tl_value *result;
    FAILS(tl_call(vm, negate, &bools, 1, &result), TL_INPUT_ERROR, "0 or 1");
    tl_value_release(bools);
}

START_TEST(many_arguments_arrive_in_order) {
    char text[512] = "def @main(%p0: int32";
    tl_value *arguments[20] = {integer(0)};
    for (int i = 1; i < 20; i++) {
        sprintf(strchr(text, '\0'), ", %%p%d: int32", i);
        arguments[i] = integer(i);
    }
    sprintf(strchr(text, '\0'), ") { (%%p19, %%p8, %%p0) }");
    CHECK_TEXT(call(compile_main(text), arguments, 20), "(19, 8, 0)");
}

START_TEST(weights_are_bound_before_planning) {
    const tl_function *scale = compile_main(SCALE);
    float weights[] = {10, 100};
    FAILS(tl_bind(vm, scale, "v", VECTOR(1)), TL_INPUT_ERROR, "no parameter %v");
    FAILS(tl_bind(vm, scale, "w", integer(1)), TL_INPUT_ERROR, "%w");
    OK(tl_bind(vm, scale, "w", VECTOR(0)));
    OK(tl_bind(vm, scale, "w", wrapped(2, weights)));
    weights[0] = -1;
    ck_assert(tl_parameter_is_bound(scale, 1) && !tl_parameter_is_bound(scale, 0));
    CHECK_TEXT(call(scale, VALUES(VECTOR(1, 2))), "[ 10. 200.]");
    tl_value *result;
    FAILS(tl_call(vm, scale, VALUES(VECTOR(1)), &result), TL_INPUT_ERROR, "n is 1 in %x");
    FAILS(tl_bind(vm, scale, "x", VECTOR(1, 2)), TL_USAGE_ERROR, "planned already");
}

START_TEST(a_saved_module_keeps_its_weights) {
    tl_module *module = compile(SCALE);
    OK(tl_bind(vm, find(module, "main"), "w", VECTOR(2, 3)));
    OK(tl_plan(vm, module));
    char path[] = "/tmp/tvmlite-XXXXXX";
    close(mkstemp(path));
    OK(tl_module_save(vm, module, path));
    OK(tl_load_file(vm, path, &module));
    unlink(path);
    CHECK_TEXT(call(find(module, "main"), VALUES(VECTOR(1, 2))), "[2. 6.]");
    tl_module_release(module);
}

START_TEST(warm_calls_do_not_allocate) {
    const tl_function *scale = compile_main(SCALE);
    float x[] = {1, 2};
    float y[2];
    tl_value *input = wrapped(2, x);
    tl_value *output = wrapped(2, y);
    long requests = 0;
    for (int i = 0; i < 10; i++) {
        requests = i == 2 ? ledger.requests : requests;
        x[1] = (float)i;
        OK(tl_call_into(vm, scale, VALUES(input, input), &output, 1));
        ck_assert(y[0] == 1 && y[1] == (float)(i * i));
        tl_value *result;
        OK(tl_call(vm, scale, VALUES(input, input), &result));
        tl_value_release(result);
    }
    ck_assert_int_eq(ledger.requests, requests);
}

START_TEST(temporaries_of_many_unknown_sizes_share_a_few_blocks) {
    enum { STAGES = 24, CUT = 1 << 13, LENGTH = 1 << 18 };
    char text[4096] = "def @main(%x: Tensor[(?), float32]) {\n";
    for (int i = 0; i < STAGES; i++) {
        size_t end = strlen(text);
        snprintf(text + end, sizeof text - end,
                 "let %%x = reverse(strided_slice(%%x, begin=[%d], end=[%d]), axis=0);\n", CUT,
                 LENGTH);
    }
    memcpy(text + strlen(text), "sum(%x) }", sizeof "sum(%x) }");
    const tl_function *shrink = compile_main(text);
    static float x[LENGTH];
    x[LENGTH / 2] = 3;
    tl_value *input = wrapped(LENGTH, x);
    long before = ledger.live_bytes;
    long requests = 0;
    for (int i = 0; i < 5; i++) {
        requests = i == 2 ? ledger.requests : requests;
        tl_value *result;
        OK(tl_call(vm, shrink, VALUES(input), &result));
        CHECK_TEXT(result, "3.0");
        tl_value_release(result);
    }
    ck_assert_int_eq(ledger.requests, requests);
    ck_assert_int_lt(ledger.live_bytes - before, 4 * (long)sizeof x);
}

START_TEST(a_slice_that_is_returned_keeps_no_borrowed_block) {
    enum { CALLS = 8, LARGE = 1 << 20, SMALL = 10000 };
    static const char *const SLICES[] = {"strided_slice(%small, begin=[1], end=[9000])",
                                         "reshape(split(reshape(%small, newshape=[-1, 2]), "
                                         "indices_or_sections=2).1, newshape=[-1])"};
    char text[512];
    snprintf(text, sizeof text,
             "def @main(%%x: Tensor[(?), float32], %%y: Tensor[(?), float32]) {\n"
             "let %%small = %%y + take(cumsum(%%x), 0); %s }",
             SLICES[_i]);
    const tl_function *function = compile_main(text);
    static float x[LARGE];
    tl_value *large = wrapped(LARGE, x);
    tl_value *small = wrapped(SMALL, x);
    tl_value *results[CALLS];
    long before = ledger.live_bytes;
    for (int i = 0; i < CALLS; i++) {
        OK(tl_call(vm, function, VALUES(large, small), &results[i]));
    }
    ck_assert_int_lt(ledger.live_bytes - before, 3 * (long)sizeof x);
    for (int i = 0; i < CALLS; i++) {
        tl_value_release(results[i]);
    }
}

START_TEST(destinations_are_checked_and_may_be_arguments) {
    const tl_function *swap =
        compile_main("def @main(%a: Tensor[(2), float32], %b: Tensor[(2), float32]) { (%b, -%a) }");
    float a[] = {1, 2};
    float b[] = {3, 4};
    tl_value *both[] = {wrapped(2, a), wrapped(2, b)};
    OK(tl_call_into(vm, swap, both, 2, both, 2));
    ck_assert(a[0] == 3 && a[1] == 4 && b[0] == -1 && b[1] == -2);
    FAILS(tl_call_into(vm, swap, both, 2, both, 1), TL_INPUT_ERROR, "1 destination");
    FAILS(tl_call_into(vm, swap, both, 2, VALUES(both[0], wrapped(1, b))), TL_INPUT_ERROR,
          "Tensor[(1), float32]");
    FAILS(tl_call_into(vm, swap, both, 2, VALUES(both[0], VECTOR(0, 0))), TL_USAGE_ERROR,
          "tl_tensor_wrap");
}

static void count_release(void *count) { ++*(int *)count; }

START_TEST(a_buffer_is_released_after_its_last_view) {
    const tl_function *same = compile_main("def @main(%x: Tensor[(1), float32]) { %x }");
    int releases = 0;
    tl_tensor buffer = {TL_FLOAT32, 1, (int64_t[]){1}, (float[]){5}};
    tl_value *input;
    tl_value *result;
    OK(tl_tensor_wrap(vm, &buffer, count_release, &releases, &input));
    OK(tl_call(vm, same, &input, 1, &result));
    tl_value_release(input);
    ck_assert_int_eq(releases, 0);
    tl_value_release(result);
    ck_assert_int_eq(releases, 1);
}

START_TEST(modules_and_values_outlive_their_makers) {
    tl_vm *maker;
    tl_module *module;
    tl_value *made;
    OK(tl_vm_create(&COUNTING_ALLOCATOR, &maker));
    OK(tl_compile(maker,
                  LIST_TYPE "def @main(%k: int32) { (Cons(%k, Nil), fn (%x: int32) { %x * %k }) }",
                  &module));
    OK(tl_call(maker, find(module, "main"), VALUES(integer(6)), &made));
    tl_vm_release(maker);
    CHECK_TEXT(call(find(module, "main"), VALUES(integer(1))),
               "(Cons(1, Nil), <fn (int32) -> int32>)");
    tl_module_release(module);
    const tl_function *user = compile_main(
        LIST_TYPE "def @main(%p: (List[int32], fn (int32) -> int32)) { let %f = %p.1; %f(7) }");
    CHECK_TEXT(call(user, VALUES(keep(made))), "42");
}

static tl_status compile_bind_call_and_print(tl_vm *own, tl_value *weights) {
    tl_module *module = NULL;
    const tl_function *function = NULL;
    tl_value *nil = NULL;
    tl_value *result = NULL;
    const char *text = NULL;
    tl_status status =
        tl_compile(own,
                   LIST_TYPE "def @main(%l: List[Tensor[(2), float32]], %w: Tensor[(2), float32]) {"
                             "Cons(%w + %w, %l) }",
                   &module);
    status = status ? status : tl_function_find(own, module, "main", &function);
    status = status ? status : tl_bind(own, function, "w", weights);
    status = status ? status : tl_data_create(own, module, "Nil", NULL, 0, &nil);
    status = status ? status : tl_call(own, function, &nil, 1, &result);
    status = status ? status : tl_value_format(own, result, &text);
    ck_assert(status || strcmp(text, "Cons([2. 4.], Nil)") == 0);
    tl_value_release(nil);
    tl_value_release(result);
    tl_module_release(module);
    return status;
}

START_TEST(each_allocation_may_fail) {
    tl_value *weights = wrapped(2, (float[]){1, 2});
    long before = ledger.live_bytes;
    for (long turn = 1; ledger.requests >= ledger.refused_request; turn++) {
        ledger.refused_request = ledger.requests + turn;
        tl_vm *own;
        tl_status status = tl_vm_create(&COUNTING_ALLOCATOR, &own);
        status = status ? status : compile_bind_call_and_print(own, weights);
        ck_assert_msg(status == TL_OK || status == TL_OUT_OF_MEMORY, "%s", tl_error(own));
        if (own && status) {
            ck_assert_int_eq(compile_bind_call_and_print(own, weights), TL_OK);
        }
        tl_vm_release(own);
        ck_assert_int_eq(ledger.live_bytes, before);
    }
}

START_TEST(a_result_may_take_its_arguments_place) {
    tl_module *module = compile(LIST_TYPE "def @main(%n: int32) { 12 / %n - 3 }"
                                          "def @empty() -> List[int32] { Nil }");
    tl_value *x = integer(4);
    OK(tl_call(vm, find(module, "main"), &x, 1, &x));
    tl_value *zero = keep(x);
    CHECK_TEXT(zero, "0");
    FAILS(tl_call(vm, find(module, "main"), &x, 1, &x), TL_RUNTIME_ERROR, "division by zero");
    ck_assert_ptr_eq(x, zero);
    OK(tl_tuple_create(vm, &x, 1, &x));
    CHECK_TEXT(keep(x), "(0,)");
    tl_value *fields[] = {zero, call(find(module, "empty"), NULL, 0)};
    OK(tl_data_create(vm, module, "Cons", fields, 2, &fields[1]));
    CHECK_TEXT(keep(fields[1]), "Cons(0, Nil)");
}

START_TEST(a_failure_spares_a_destination_that_is_an_argument) {
    const tl_function *step = compile_main("def @main(%x: Tensor[(2), float32], %n: int32) {"
                                           "  (%x + 1f, 1 / %n) }");
    float state[] = {1, 2};
    int32_t quotient;
    tl_value *x = wrapped(2, state);
    tl_value *second;
    OK(tl_tensor_wrap(vm, &(tl_tensor){TL_INT32, .data = &quotient}, NULL, NULL, &second));
    FAILS(tl_call_into(vm, step, VALUES(x, integer(0)), VALUES(x, second)), TL_RUNTIME_ERROR,
          "division by zero");
    keep(second);
    CHECK_TEXT(x, "[1. 2.]");
}

START_TEST(destinations_that_overlap_are_refused) {
    const tl_function *pair =
        compile_main("def @main(%x: Tensor[(2), float32]) { (%x + 1f, %x + 2f) }");
    float buffer[4] = {0};
    tl_value *x = VECTOR(10, 20);
    FAILS(tl_call_into(vm, pair, &x, 1, VALUES(wrapped(2, buffer + 1), wrapped(2, buffer))),
          TL_USAGE_ERROR, "overlap");
    OK(tl_call_into(vm, pair, &x, 1, VALUES(wrapped(2, buffer + 2), wrapped(2, buffer))));
    CHECK_TEXT(wrapped(4, buffer), "[12. 22. 11. 21.]");
}

START_TEST(a_seed_starts_the_random_numbers_over) {
    const tl_function *draw = compile_main("random([1])");
    double drawn[4];
    for (int i = 0; i < 4; i++) {
        if (i % 2 == 0) {
            OK(tl_set(vm, TL_SEED, 5));
        }
        tl_tensor result;
        OK(tl_tensor_view(vm, call(draw, NULL, 0), &result));
        drawn[i] = *(const double *)result.data;
    }
    ck_assert(drawn[0] != drawn[1] && drawn[0] == drawn[2] && drawn[1] == drawn[3]);
}

void add_tests(TCase *tests) {
    add_host_fixture(tests);
    tcase_add_test(tests, a_result_may_take_its_arguments_place);
    tcase_add_test(tests, a_failure_spares_a_destination_that_is_an_argument);
    tcase_add_test(tests, destinations_that_overlap_are_refused);
    tcase_add_test(tests, a_seed_starts_the_random_numbers_over);
    tcase_add_test(tests, functions_describe_themselves);
    tcase_add_test(tests, a_failure_has_frames_and_leaves_the_vm_usable);
    tcase_add_test(tests, arguments_are_checked_and_never_converted);
    tcase_add_test(tests, bools_are_zero_or_one);
    tcase_add_test(tests, many_arguments_arrive_in_order);
    tcase_add_test(tests, weights_are_bound_before_planning);
    tcase_add_test(tests, a_saved_module_keeps_its_weights);
    tcase_add_test(tests, warm_calls_do_not_allocate);
    tcase_add_test(tests, temporaries_of_many_unknown_sizes_share_a_few_blocks);
    tcase_add_loop_test(tests, a_slice_that_is_returned_keeps_no_borrowed_block, 0, 2);
    tcase_add_test(tests, destinations_are_checked_and_may_be_arguments);
    tcase_add_test(tests, a_buffer_is_released_after_its_last_view);
    tcase_add_test(tests, modules_and_values_outlive_their_makers);
    tcase_add_test(tests, each_allocation_may_fail);
}
