// States from C, and calls into their own arguments.
#include <dlpack/dlpack.h>

#include "tests/unit/api/host.h"

#define ROWS "Tensor[(2, ?), float32]"
#define FLOATS "Tensor[(?), float32]"
#define APPEND                                                                                     \
    "def @main(%x: " FLOATS ", %rows: " ROWS ") {"                                                 \
    "  let %all = concatenate((%rows, reshape(%x, newshape=[2, -1])), axis=1);"                    \
    "  (%all, ndarray_size(%all)) }"

static tl_state *create(const tl_function *function) {
    tl_state *state;
    OK(tl_state_create(vm, function, &(tl_pair){0, "rows"}, 1, &state));
    return state;
}

static tl_value *step(tl_state *state, tl_value *x) {
    tl_value *result;
    OK(tl_state_call(vm, state, &x, 1, &result));
    return result;
}

static tl_value *rows_of(tl_state *state) {
    tl_value *rows;
    OK(tl_state_get(vm, state, "rows", &rows));
    return keep(rows);
}

START_TEST(a_growing_state_seldom_reaches_the_allocator) {
    tl_state *state = create(compile_main(APPEND));
    tl_value *x = VECTOR(1, 2);
    tl_value_release(step(state, x));
    long requests = ledger.requests;
    for (int i = 1; i < 10000; i++) {
        tl_value_release(step(state, x));
    }
    ck_assert_int_le(ledger.requests - requests, 20); // 64 times 1.5 to the 13th passes 10,000
    int64_t length;
    OK(tl_state_length(vm, state, &length));
    ck_assert_int_eq(length, 10000);
    OK(tl_state_truncate(vm, state, 2));
    CHECK_TEXT(rows_of(state), "[[1. 1.]\n [2. 2.]]");
    tl_state_release(state);
}

START_TEST(a_refused_allocation_changes_nothing) {
    const tl_function *function = compile_main(APPEND);
    tl_value *x = VECTOR(1, 2);
    tl_status status = TL_OUT_OF_MEMORY;
    for (long refused = 1; status != TL_OK; refused++) {
        tl_state *state = create(function);
        tl_value_release(step(state, x));
        tl_state *copy = NULL;
        tl_value *result = NULL;
        OK(tl_set(vm, TL_MEMORY_LIMIT, tl_get(vm, TL_MEMORY_LIMIT))); // empties the heap's cache
        ledger.refused_request = ledger.requests + refused;
        status = tl_state_copy(vm, state, &copy);
        status = status ? status : tl_state_call(vm, state, &x, 1, &result);
        ledger.refused_request = 0;
        ck_assert(status == TL_OK ? refused > 5 : status == TL_OUT_OF_MEMORY);
        CHECK_TEXT(rows_of(state), status ? "[[1.]\n [2.]]" : "[[1. 1.]\n [2. 2.]]");
        tl_value_release(result);
        tl_state_release(copy);
        tl_state_release(state);
    }
}

static float second_row(const DLTensor *tensor) {
    return ((const float *)tensor->data)[tensor->shape[1]];
}

static const char *note_second_row(void *user, const tl_step *observed) {
    const tl_tensor *rows = &observed->operands[0];
    if (strcmp(observed->name, "concatenate") == 0) {
        *(float *)user = ((const float *)rows->data)[rows->dims[1]];
    }
    return NULL;
}

START_TEST(extern_functions_and_observers_see_dense_tensors) {
    tl_module *module =
        compile("extern def @second(%rows: " ROWS ") -> float32;\n"
                "def @main(%x: " FLOATS ", %rows: " ROWS ") {"
                "  let %all = concatenate((%rows, reshape(%x, newshape=[2, -1])), axis=1);"
                "  (%all, @second(%all)) }");
    OK(tl_link_c(vm, module, "second", NULL, (void (*)(void))second_row));
    tl_state *state = create(find(module, "main"));
    CHECK_TEXT(keep(step(state, VECTOR(1, 2))), "2.0");
    float seen = 0;
    OK(tl_observe(vm, note_second_row, &seen));
    CHECK_TEXT(keep(step(state, VECTOR(3, 4))), "2.0");
    ck_assert(seen == 2);
    tl_state_release(state);
}

START_TEST(a_value_that_outlasts_the_call_keeps_a_dense_tensor) {
    tl_module *module =
        compile("def @main(%x: " FLOATS ", %rows: " ROWS ") {"
                "  let %all = concatenate((%rows, reshape(%x, newshape=[2, -1])), axis=1);"
                "  (%all, ref(%rows)) }\n"
                "def @read(%p: (ref(" ROWS "),)) { -ref_read(%p.0) }");
    tl_state *state = create(find(module, "main"));
    keep(step(state, VECTOR(1, 2, 3, 4)));
    OK(tl_state_truncate(vm, state, 1));
    tl_value *holder = tuple(VALUES(keep(step(state, VECTOR(5, 6)))));
    CHECK_TEXT(call(find(module, "read"), &holder, 1), "[[-1.]\n [-3.]]");
    tl_state_release(state);
}

static int32_t interrupt(int32_t n) {
    tl_interrupt(vm);
    return n;
}

START_TEST(an_interrupt_in_the_last_step_still_undoes_the_call) {
    tl_module *module = compile("extern def @stop(%n: int32) -> int32;\n"
                                "def @main(%rows: int32) { @stop(%rows + 1) }");
    OK(tl_link_c(vm, module, "stop", NULL, (void (*)(void))interrupt));
    tl_state *state = create(find(module, "main"));
    tl_value *result;
    FAILS(tl_state_call(vm, state, NULL, 0, &result), TL_INTERRUPTED, "");
    CHECK_TEXT(rows_of(state), "0");
    tl_state_release(state);
}

START_TEST(misuse_is_a_status) {
    const tl_function *function = compile_main(APPEND);
    tl_state *state;
    tl_value *value;
    FAILS(tl_state_create(vm, NULL, NULL, 0, &state), TL_USAGE_ERROR, "NULL");
    FAILS(tl_state_create(vm, function, NULL, 1, &state), TL_USAGE_ERROR, "NULL");
    FAILS(tl_state_create(vm, function, &(tl_pair){0}, 1, &state), TL_USAGE_ERROR, "NULL");
    FAILS(tl_state_create(vm, function, &(tl_pair){2, "rows"}, 1, &state), TL_USAGE_ERROR,
          "no result 2");
    FAILS(tl_state_reset(vm, NULL), TL_USAGE_ERROR, "NULL");
    state = create(function);
    FAILS(tl_state_call(vm, state, NULL, 0, &value), TL_INPUT_ERROR, "1 argument");
    FAILS(tl_state_call(vm, state, NULL, 1, &value), TL_USAGE_ERROR, "NULL");
    FAILS(tl_state_call(vm, state, VALUES(NULL), &value), TL_USAGE_ERROR, "NULL");
    FAILS(tl_state_get(vm, state, "x", &value), TL_USAGE_ERROR, "does not hold %x");
    FAILS(tl_state_get(vm, state, NULL, &value), TL_USAGE_ERROR, "NULL");
    FAILS(tl_state_set(vm, state, "rows", NULL), TL_USAGE_ERROR, "NULL");
    FAILS(tl_state_set(vm, state, "rows", VECTOR(1)), TL_INPUT_ERROR, "%rows");
    FAILS(tl_state_length(vm, state, NULL), TL_USAGE_ERROR, "NULL");
    tl_state_release(state);
}

enum { LARGE = 1 << 18 };

#define SET(x, i, value)                                                                           \
    "scatter_elements(" x ", reshape(" i ", newshape=[1]), full(" value ", shape=[1]))"
#define FILL                                                                                       \
    "def @fill(%x: " FLOATS ", %i: int32, %end: int32) -> " FLOATS " {"                            \
    "  if (%i == %end) { %x } else { @fill(" SET("%x", "%i", "9f") ", %i + 1, %end) } }\n"

START_TEST(a_destination_that_is_the_argument_is_updated_in_place) {
    static float buffer[LARGE];
    const tl_function *fill = find(compile(FILL), "fill");
    tl_value *x = wrapped(LARGE, buffer);
    OK(tl_set(vm, TL_MEMORY_LIMIT, sizeof buffer / 2.0));
    OK(tl_call_into(vm, fill, VALUES(x, integer(1), integer(3)), &x, 1));
    ck_assert(buffer[0] == 0 && buffer[1] == 9 && buffer[2] == 9 && buffer[3] == 0);
    FAILS(tl_call_into(vm, fill, VALUES(x, integer(LARGE - 2), integer(LARGE + 1)), &x, 1),
          TL_RUNTIME_ERROR, "index");
    ck_assert(buffer[LARGE - 2] == 0 && buffer[LARGE - 1] == 0);
    // A long loop goes over to a copy before its journal outgrows the tensor.
    OK(tl_set(vm, TL_MEMORY_LIMIT, 6.0 * sizeof buffer));
    OK(tl_call_into(vm, fill, VALUES(x, integer(0), integer(LARGE)), &x, 1));
    ck_assert(buffer[0] == 9 && buffer[LARGE - 1] == 9);
}

START_TEST(but_not_while_another_argument_or_value_sees_it) {
    tl_module *module = compile("def @two(%x: " FLOATS ", %y: " FLOATS
                                ") { " SET("%x", "0", "9f") " + sum(%y) }\n"
                                                            "def @old(%x: " FLOATS
                                                            ") { " SET("%x", "0", "9f") " + %x }");
    float buffer[] = {1, 2};
    tl_value *x = wrapped(2, buffer);
    OK(tl_call_into(vm, find(module, "old"), &x, 1, &x, 1));
    CHECK_TEXT(x, "[10.  4.]");
    OK(tl_call_into(vm, find(module, "two"), VALUES(x, wrapped(1, buffer)), &x, 1));
    CHECK_TEXT(x, "[19. 14.]");
}

void add_tests(TCase *tests) {
    add_host_fixture(tests);
    tcase_add_test(tests, a_growing_state_seldom_reaches_the_allocator);
    tcase_add_test(tests, a_refused_allocation_changes_nothing);
    tcase_add_test(tests, extern_functions_and_observers_see_dense_tensors);
    tcase_add_test(tests, a_value_that_outlasts_the_call_keeps_a_dense_tensor);
    tcase_add_test(tests, an_interrupt_in_the_last_step_still_undoes_the_call);
    tcase_add_test(tests, misuse_is_a_status);
    tcase_add_test(tests, a_destination_that_is_the_argument_is_updated_in_place);
    tcase_add_test(tests, but_not_while_another_argument_or_value_sees_it);
}
