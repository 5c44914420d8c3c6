// What a host hooks into a run: extern functions, and an observer.
#include "tests/unit/api/host.h"

#define TWICE_PROGRAM                                                                              \
    "extern def @twice(%n: int32) -> int32; def @main(%n: int32) { @twice(%n) + 1 }"
#define CODE(function) (void (*)(void))(function)

static int32_t twice(int32_t n, char *error) {
    if (n < 0) {
        memcpy(error, "too low", sizeof "too low");
    }
    return 2 * n;
}

START_TEST(a_c_function) {
    tl_module *module = compile(TWICE_PROGRAM);
    FAILS(tl_plan(vm, module), TL_PROGRAM_ERROR, "@twice is not linked");
    FAILS(tl_link_c(vm, module, "twice", "fn (int64) -> int64", CODE(twice)), TL_PROGRAM_ERROR,
          "found fn (int32) -> int32");
    OK(tl_link_c(vm, module, "unused", NULL, CODE(twice)));
    OK(tl_link_c(vm, module, "twice", "fn(int32)->int32", CODE(twice)));
    tl_value *result;
    FAILS(tl_call(vm, find(module, "main"), VALUES(integer(-1)), &result), TL_RUNTIME_ERROR,
          "too low");
    CHECK_TEXT(call(find(module, "main"), VALUES(integer(20))), "41");
    FAILS(tl_link_c(vm, module, "twice", NULL, CODE(twice)), TL_USAGE_ERROR, "planned already");
}

START_TEST(another_modules_function) {
    tl_module *other;
    OK(tl_compile(vm, "def @twice(%factor: int32, %n: int32) { %factor * %n }", &other));
    tl_module *module = compile(TWICE_PROGRAM);
    OK(tl_bind(vm, find(other, "twice"), "factor", integer(2)));
    OK(tl_link_function(vm, module, find(other, "twice")));
    tl_module_release(other);
    CHECK_TEXT(call(find(module, "main"), VALUES(integer(20))), "41");
}

START_TEST(functions_that_do_not_fit) {
    static const char *const OTHERS[] = {"def @twice() { 1 }", "def @twice(%n: int8) { 1 }",
                                         "def @twice(%n: int32) { (1,) }",
                                         "def @twice(%n: int32, %m: int32) { 1 }"};
    tl_module *module = compile(TWICE_PROGRAM);
    for (size_t i = 0; i < sizeof OTHERS / sizeof *OTHERS; i++) {
        FAILS(tl_link_function(vm, module, find(compile(OTHERS[i]), "twice")), TL_PROGRAM_ERROR,
              "expected the extern function @twice");
    }
    tl_module *whole = compile("def @main() { 1 }");
    FAILS(tl_link_function(vm, whole, find(whole, "main")), TL_USAGE_ERROR, "planned already");
    FAILS(tl_link_function(vm, module, NULL), TL_USAGE_ERROR, "NULL");
    FAILS(tl_link_library(vm, module, NULL), TL_USAGE_ERROR, "NULL");
    FAILS(tl_link_c(vm, module, "twice", NULL, NULL), TL_USAGE_ERROR, "NULL");
}

static const char *refuse_above_ten(void *count, const tl_step *step) {
    ++*(int *)count;
    return *(const int32_t *)step->results[0].data > 10 ? "too high" : NULL;
}

START_TEST(an_observer_can_stop_a_call) {
    const tl_function *function = compile_main("def @main(%n: int32) { %n * %n - %n }");
    int count = 0;
    OK(tl_observe(vm, refuse_above_ten, &count));
    CHECK_TEXT(call(function, VALUES(integer(3))), "6");
    tl_value *result;
    FAILS(tl_call(vm, function, VALUES(integer(4)), &result), TL_RUNTIME_ERROR, "in multiply");
    OK(tl_observe(vm, NULL, NULL));
    CHECK_TEXT(call(function, VALUES(integer(4))), "12");
    ck_assert_int_eq(count, 3);
}

typedef struct Moves {
    uintptr_t address;
    int count;
} Moves;

static const char *count_moves(void *user, const tl_step *step) {
    Moves *moves = user;
    if (strcmp(step->name, "concatenate") == 0) {
        const tl_tensor *old = &step->operands[0];
        ck_assert_int_eq(old->dims[0] + 1, step->results[0].dims[0]);
        ck_assert_int_eq(((const int32_t *)old->data)[old->dims[0] - 1], old->dims[0]);
        moves->count += moves->address != (uintptr_t)step->results[0].data;
        moves->address = (uintptr_t)step->results[0].data;
    }
    return NULL;
}

START_TEST(an_observed_append_is_still_in_place) {
    const tl_function *function =
        compile_main("def @grow(%all: Tensor[(?), int32], %n: int32) -> int32 {"
                     "  if (%n > 1000) { sum(%all) }"
                     "  else { @grow(concatenate((%all, reshape(%n, newshape=[1]))), %n + 1) } }"
                     "def @main(%n: int32) { @grow(reshape(%n, newshape=[1]), %n + 1) }");
    Moves moves = {0};
    OK(tl_observe(vm, count_moves, &moves));
    CHECK_TEXT(call(function, VALUES(integer(1))), "500500");
    ck_assert(moves.count > 0 && moves.count < 30);
}

static bool link_draw_and_observe(tl_vm *own, tl_value *argument) {
    tl_module *module = NULL;
    tl_value *result = NULL;
    const char *text;
    bool failed = tl_compile(own, TWICE_PROGRAM, &module) || tl_graph(own, module, &text) ||
                  tl_link_c(own, module, "twice", "fn (int32) -> int32", CODE(twice)) ||
                  tl_observe(own, refuse_above_ten, &(int){0}) ||
                  tl_call(own, tl_function_at(module, 0), &argument, 1, &result);
    tl_value_release(result);
    tl_module_release(module);
    return !failed;
}

START_TEST(each_allocation_can_fail) {
    tl_value *argument = integer(1);
    for (long refused = 1;; refused++) {
        tl_vm *own;
        OK(tl_vm_create(&COUNTING_ALLOCATOR, &own));
        ledger.refused_request = ledger.requests + refused;
        bool succeeded = link_draw_and_observe(own, argument);
        ck_assert(succeeded || strstr(tl_error(own), "memory"));
        tl_vm_release(own);
        if (ledger.requests < ledger.refused_request) {
            ck_assert(succeeded);
            break;
        }
    }
    ledger.refused_request = 0;
}

START_TEST(links_that_are_not_files) {
    tl_module *module;
    FAILS(tl_set_links(vm, NULL, 1), TL_USAGE_ERROR, "links is NULL");
    FAILS(tl_set_links(vm, &(tl_link){"twice"}, 1), TL_USAGE_ERROR, "path is NULL");
    FAILS(tl_set_links(vm, (tl_link[]){{"f", "a"}, {"f", "b"}}, 2), TL_USAGE_ERROR, "two files");
    OK(tl_set_links(vm, &(tl_link){"f", "missing.tbc"}, 1));
    FAILS(tl_compile(vm, "extern def @f; 1", &module), TL_INPUT_ERROR, "missing.tbc");
    FAILS(tl_compile(vm, "1", &module), TL_INPUT_ERROR, "no `extern def @f`");
    OK(tl_set_links(vm, &(tl_link){"f", "missing.tbc", .is_optional = true}, 1));
    CHECK_TEXT(call(compile_main("1"), NULL, 0), "1");
}

void add_tests(TCase *tests) {
    add_host_fixture(tests);
    tcase_add_test(tests, a_c_function);
    tcase_add_test(tests, another_modules_function);
    tcase_add_test(tests, functions_that_do_not_fit);
    tcase_add_test(tests, links_that_are_not_files);
    tcase_add_test(tests, an_observer_can_stop_a_call);
    tcase_add_test(tests, an_observed_append_is_still_in_place);
    tcase_add_test(tests, each_allocation_can_fail);
}
