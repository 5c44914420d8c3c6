// What a host can and cannot see of updates in place.
#include <dlpack/dlpack.h>

#include "tests/unit/api/host.h"

#define FLOATS "Tensor[(?), float32]"
#define SET                                                                                        \
    "def @set(%x: " FLOATS ", %i: int32) {"                                                        \
    "  scatter_elements(%x, reshape(%i, newshape=[1]), full(9f, shape=[1], dtype=\"float32\")) "   \
    "}\n"

static const void *last_address;
static int32_t move_count;

static int32_t count_moves(const DLTensor *tensor) {
    move_count += tensor->data != last_address;
    last_address = tensor->data;
    return move_count;
}

START_TEST(a_growing_tensor_seldom_moves) {
    tl_module *module =
        compile("extern def @moves(%x: " FLOATS ") -> int32;\n"
                "def @grow(%n: int32, %x: " FLOATS ", %row: " FLOATS ") -> (int32, float32) {"
                "  let %moves = @moves(%x);"
                "  if (%n == 0) { (%moves, sum(%x)) }"
                "  else { @grow(%n - 1, concatenate((%x, %row)), %row) } }\n"
                "def @main(%row: " FLOATS ") { @grow(10000, %row, %row) }");
    OK(tl_link_c(vm, module, "moves", NULL, (void (*)(void))count_moves));
    tl_value *row = VECTOR(1, 2);
    tl_value *sum;
    OK(tl_field_get(vm, call(find(module, "main"), &row, 1), 1, &sum));
    CHECK_TEXT(keep(sum), "30003.0");
    CHECK_TEXT(row, "[1. 2.]");
    ck_assert_int_le(move_count, 25); // 1.5 to that power passes 10,000
}

START_TEST(arguments_are_never_changed) {
    tl_module *module =
        compile(SET "def @view(%x: " FLOATS ") { @set(reshape(%x, newshape=[-1]), 0) }");
    float buffer[] = {1, 2};
    tl_value *tensors[] = {VECTOR(1, 2), wrapped(2, buffer)};
    for (size_t i = 0; i < 2; i++) {
        CHECK_TEXT(call(find(module, "set"), VALUES(tensors[i], integer(0))), "[9. 2.]");
        CHECK_TEXT(call(find(module, "view"), VALUES(tensors[i])), "[9. 2.]");
        CHECK_TEXT(tensors[i], "[1. 2.]");
    }
}

START_TEST(nor_is_a_tensor_that_only_an_argument_holds) {
    tl_module *module = compile(SET "def @wrap(%x: " FLOATS ") { (-%x,) }\n"
                                    "def @field(%p: (" FLOATS ",)) { @set(%p.0, 0) }");
    tl_value *holder = call(find(module, "wrap"), VALUES(VECTOR(1, 2)));
    CHECK_TEXT(call(find(module, "field"), &holder, 1), "[ 9. -2.]");
    tl_value *field;
    OK(tl_field_get(vm, holder, 0, &field));
    CHECK_TEXT(keep(field), "[-1. -2.]");
}

START_TEST(a_failure_leaves_the_hosts_reference_as_it_was) {
    tl_module *module =
        compile(SET "def @make(%x: " FLOATS ") { (ref(-%x),) }\n"
                    "def @read(%p: (ref(" FLOATS "),)) { ref_read(%p.0) }\n"
                    "def @main(%p: (ref(" FLOATS "),), %i: int32) {"
                    "  let %cell = %p.0; ref_write(%cell, @set(@set(ref_read(%cell), 0), %i)) }");
    tl_value *holder = call(find(module, "make"), VALUES(VECTOR(1, 2, 3)));
    tl_value *result;
    FAILS(tl_call(vm, find(module, "main"), VALUES(holder, integer(3)), &result), TL_RUNTIME_ERROR,
          "index 3");
    CHECK_TEXT(call(find(module, "read"), &holder, 1), "[-1. -2. -3.]");
    call(find(module, "main"), VALUES(holder, integer(2)));
    CHECK_TEXT(call(find(module, "read"), &holder, 1), "[ 9. -2.  9.]");
}

void add_tests(TCase *tests) {
    add_host_fixture(tests);
    tcase_add_test(tests, a_growing_tensor_seldom_moves);
    tcase_add_test(tests, arguments_are_never_changed);
    tcase_add_test(tests, nor_is_a_tensor_that_only_an_argument_holds);
    tcase_add_test(tests, a_failure_leaves_the_hosts_reference_as_it_was);
}
