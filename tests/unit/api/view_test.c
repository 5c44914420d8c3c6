// What a host can and cannot see of views.
#include "tests/unit/api/host.h"

#define FLOATS "Tensor[(?), float32]"
#define CUT(bounds) "def @main(%x: " FLOATS ") { strided_slice(" bounds ") }"

static const float *elements_of(const tl_value *value) {
    tl_tensor view;
    OK(tl_tensor_view(vm, value, &view));
    return view.data;
}

START_TEST(a_slice_does_not_change_with_the_hosts_buffer) {
    float buffer[] = {1, 2, 3, 4};
    tl_value *rest = call(compile_main(CUT("%x, begin=[1], end=[4]")), VALUES(wrapped(4, buffer)));
    buffer[2] = 9;
    CHECK_TEXT(rest, "[2. 3. 4.]");
}

START_TEST(a_result_keeps_at_most_twice_its_size_alive) {
    const tl_function *rest = compile_main(CUT("%x, begin=[1], end=[9]"));
    tl_value *whole =
        call(compile_main("def @main(%x: " FLOATS ") { -%x }"), VALUES(VECTOR(1, 2, 3, 4)));
    tl_value *three = call(rest, &whole, 1);
    tl_value *two = call(rest, &three, 1);
    tl_value *one = call(rest, &two, 1);
    ck_assert_ptr_eq(elements_of(two), elements_of(whole) + 2);
    ck_assert_ptr_ne(elements_of(one), elements_of(whole) + 3);
    CHECK_TEXT(one, "[-4.]");
}

static const char *add_last_elements(void *sum, const tl_step *step) {
    *(float *)sum += ((const float *)step->results[0].data)[2 * step->results[0].dims[1] - 1];
    return NULL;
}

START_TEST(an_observer_sees_spaced_rows_as_dense) {
    const tl_function *function = compile_main(
        "def @main(%x: Tensor[(?, 32), float32]) { concatenate((%x * 10f, %x * 100f), axis=1) }");
    float rows[64] = {[63] = 1};
    tl_value *x;
    OK(tl_tensor_create(
        vm, &(tl_tensor){.dtype = TL_FLOAT32, .rank = 2, .dims = (int64_t[]){2, 32}, .data = rows},
        &x));
    float sum = 0;
    OK(tl_observe(vm, add_last_elements, &sum));
    call(function, VALUES(keep(x)));
    ck_assert_float_eq(sum, 10 + 100 + 100);
}

void add_tests(TCase *tests) {
    add_host_fixture(tests);
    tcase_add_test(tests, a_slice_does_not_change_with_the_hosts_buffer);
    tcase_add_test(tests, a_result_keeps_at_most_twice_its_size_alive);
    tcase_add_test(tests, an_observer_sees_spaced_rows_as_dense);
}
