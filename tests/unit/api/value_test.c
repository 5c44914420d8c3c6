// Tuples, data values, closures and references, on their way across the boundary.
#include <stdlib.h>
#include <unistd.h>

#include "tests/unit/api/host.h"

#define SUM                                                                                        \
    "def @sum(%l: List[int32], %total: int32) -> int32 {"                                          \
    "  match (%l) { Cons(%h, %t) => @sum(%t, %total + %h), Nil => %total } }\n"
#define ONES                                                                                       \
    "def @ones(%n: int32, %l: List[int32]) -> List[int32] {"                                       \
    "  if (%n == 0) { %l } else { @ones(%n - 1, Cons(1, %l)) } }\n"

START_TEST(tuples_and_data_are_built_and_read) {
    tl_module *module = compile(LIST_TYPE SUM);
    tl_value *nil = construct(module, "Nil", NULL, 0);
    tl_value *list = construct(module, "Cons", VALUES(integer(5), nil));
    ck_assert_int_eq(tl_value_kind(list), TL_DATA);
    ck_assert_str_eq(tl_data_constructor(list), "Cons");
    ck_assert_uint_eq(tl_field_count(list), 2);
    tl_value *head;
    OK(tl_field_get(vm, list, 0, &head));
    CHECK_TEXT(tuple(VALUES(keep(head), tuple(NULL, 0), tuple(&list, 1))),
               "(5, (), (Cons(5, Nil),))");
    CHECK_TEXT(call(find(module, "sum"), VALUES(list, integer(1))), "6");
    FAILS(tl_data_create(vm, module, "Snoc", NULL, 0, &head), TL_INPUT_ERROR, "Snoc");
    FAILS(tl_data_create(vm, module, "Cons", &nil, 1, &head), TL_INPUT_ERROR, "2 fields");
}

START_TEST(every_cell_is_checked) {
    tl_module *module = compile(LIST_TYPE SUM);
    tl_value *nil = construct(module, "Nil", NULL, 0);
    tl_value *wrong_tails[] = {construct(module, "Cons", VALUES(VECTOR(1), nil)), integer(0),
                               tuple(VALUES(integer(1), nil))};
    for (int i = 0; i < 3; i++) {
        tl_value *list = construct(module, "Cons", VALUES(integer(1), wrong_tails[i]));
        tl_value *result;
        FAILS(tl_call(vm, find(module, "sum"), VALUES(list, integer(0)), &result), TL_INPUT_ERROR,
              "a part of %l");
    }
}

static void *pass_a_long_list(void *unused) {
    tl_module *module = compile(LIST_TYPE SUM ONES);
    tl_value *nil = construct(module, "Nil", NULL, 0);
    tl_value *list = call(find(module, "ones"), VALUES(integer(1000000), nil));
    CHECK_TEXT(call(find(compile(LIST_TYPE SUM), "sum"), VALUES(list, integer(0))), "1000000");
    list = call(find(module, "ones"), VALUES(integer(100000), nil));
    ck_assert_uint_eq(strlen(text_of(list)), 100000 * strlen("Cons(1, )") + strlen("Nil"));
    return unused;
}

START_TEST(long_lists_need_no_stack) { on_small_stack(pass_a_long_list); }

START_TEST(shared_parts_are_checked_once) {
    tl_module *module = compile("type Tree { Node(Tree, Tree), Leaf }\n"
                                "def @main(%t: Tree[]) { match (%t) { Leaf => 0, _ => 1 } }");
    tl_value *tree = construct(module, "Leaf", NULL, 0);
    for (int depth = 0; depth < 100; depth++) {
        tree = construct(module, "Node", VALUES(tree, tree));
    }
    CHECK_TEXT(call(find(module, "main"), &tree, 1), "1");
}

START_TEST(data_types_of_other_modules_must_be_the_same) {
    const tl_function *sum = find(compile(LIST_TYPE SUM), "sum");
    const char *const others[] = {
        "type List[A] { Nil, Cons(A, List[A]) } def @main() -> List[int32] { Nil }",
        "type List[A] { Cons(A, A), Nil } def @main() -> List[int32] { Nil }",
        "type List { Cons(int32, List), Nil } def @main() { Nil }",
        "type Chain[A] { Cons(A, Chain[A]), Nil } def @main() -> Chain[int32] { Nil }",
    };
    tl_value *nil = call(compile_main(others[_i]), NULL, 0);
    tl_value *result;
    FAILS(tl_call(vm, sum, VALUES(nil, integer(0)), &result), TL_INPUT_ERROR, "%l");
}

START_TEST(closures_are_checked_by_type) {
    const tl_function *apply = compile_main("def @main(%f: fn (int32) -> int32) { %f(20) }");
    tl_value *right = call(compile_main("def @main() { fn (%x: int32) { %x + 1 } }"), NULL, 0);
    tl_value *wrong = call(compile_main("def @main() { fn (%x: int8) { %x } }"), NULL, 0);
    ck_assert_int_eq(tl_value_kind(right), TL_FUNCTION);
    CHECK_TEXT(call(apply, &right, 1), "21");
    tl_value *result;
    FAILS(tl_call(vm, apply, &wrong, 1, &result), TL_INPUT_ERROR, "found fn (int8) -> int8");
    FAILS(tl_call(vm, apply, VALUES(integer(1)), &result), TL_INPUT_ERROR, "found int32");
}

START_TEST(references_are_checked_by_type) {
    const tl_function *bump = compile_main(
        "def @main(%r: ref(int32)) { let %u = ref_write(%r, ref_read(%r) + 1); ref_read(%r) }");
    tl_value *counter = call(compile_main("def @main() { ref(0) }"), NULL, 0);
    tl_value *wrong = call(compile_main("def @main() { ref(0f) }"), NULL, 0);
    CHECK_TEXT(counter, "<ref(int32)>");
    CHECK_TEXT(call(bump, &counter, 1), "1");
    CHECK_TEXT(call(bump, &counter, 1), "2");
    tl_value *result;
    FAILS(tl_call(vm, bump, &wrong, 1, &result), TL_INPUT_ERROR, "found ref(float32)");
}

#define THUNK_CELL "ref(fn () -> int32)"

// The result of a call on a VM that is gone.
static tl_value *orphan(const char *program) {
    tl_vm *maker;
    tl_value *value;
    OK(tl_vm_create(&COUNTING_ALLOCATOR, &maker));
    OK(tl_call(maker, compile_main(program), NULL, 0, &value));
    tl_vm_release(maker);
    return keep(value);
}

START_TEST(a_released_vm_empties_only_cycles) {
    const tl_function *read = compile_main("def @main(%r: " THUNK_CELL ") { ref_read(%r)() }");
    tl_value *chain = orphan("let %inner = ref(fn () { 7 }); let %r = ref(fn () { 1 });"
                             "ref_write(%r, fn () { ref_read(%inner)() }); %r");
    CHECK_TEXT(call(read, &chain, 1), "7");
    tl_value *cycle =
        orphan("let %r = ref(fn () { 1 }); ref_write(%r, fn () { ref_read(%r)() }); %r");
    tl_value *result;
    FAILS(tl_call(vm, read, &cycle, 1, &result), TL_RUNTIME_ERROR, "was in a cycle");
}

START_TEST(conversion_is_exact_for_integers) {
    tl_value *converted;
    OK(tl_tensor_convert(vm, VECTOR(-128, 127), TL_INT8, &converted));
    CHECK_TEXT(keep(converted), "[-128  127]");
    OK(tl_tensor_convert(vm, VECTOR(2049), TL_FLOAT16, &converted));
    OK(tl_tensor_convert(vm, keep(converted), TL_INT32, &converted));
    CHECK_TEXT(keep(converted), "[2048]");
    FAILS(tl_tensor_convert(vm, VECTOR(1, 128), TL_INT8, &converted), TL_INPUT_ERROR, "[1] is 128");
    FAILS(tl_tensor_convert(vm, VECTOR(0.5F), TL_INT32, &converted), TL_INPUT_ERROR, "0.5");
    FAILS(tl_tensor_convert(vm, integer(-1), TL_UINT64, &converted), TL_INPUT_ERROR, "uint64");
    FAILS(tl_tensor_convert(vm, VECTOR(0x1p63F), TL_INT64, &converted), TL_INPUT_ERROR, "int64");
    FAILS(tl_tensor_convert(vm, VECTOR(0x1p64F), TL_UINT64, &converted), TL_INPUT_ERROR, "uint64");
    OK(tl_tensor_convert(vm, VECTOR(0x1p63F), TL_UINT64, &converted));
    CHECK_TEXT(keep(converted), "[9223372036854775808]");
}

START_TEST(only_shared_tensors_are_copied_for_writing) {
    float elements[] = {1, 2};
    const tl_function *function =
        compile_main("def @main(%x: Tensor[(2), float32]) { (reshape(%x, newshape=[2, 1]), -%x) }");
    tl_value *result, *fields[2];
    OK(tl_call(vm, function, VALUES(wrapped(2, elements)), &result));
    OK(tl_field_get(vm, result, 0, &fields[0]));
    OK(tl_field_get(vm, result, 1, &fields[1]));
    tl_value_release(result);
    for (int i = 0; i < 2; i++) {
        tl_tensor before, after;
        OK(tl_tensor_view(vm, fields[i], &before));
        OK(tl_tensor_unshare(vm, &fields[i], &after));
        keep(fields[i]);
        ck_assert((after.data == before.data) == (i == 1));
        ck_assert_float_eq(((float *)after.data)[1], i ? -2 : 2);
    }
}

START_TEST(constructors_give_their_fields_types) {
    const tl_type *list =
        tl_parameter_type(compile_main(LIST_TYPE "def @main(%l: List[int8]) { %l }"), 0);
    ck_assert_ptr_eq(tl_type_field(list, "Cons", 0), tl_type_item(list, 0));
    ck_assert_ptr_eq(tl_type_field(list, "Cons", 1), list);
    ck_assert(!tl_type_field(list, "Cons", 2) && !tl_type_field(list, "Some", 0));
    ck_assert(!tl_type_field(list, NULL, 0) && !tl_type_field(NULL, "Cons", 0));
}

START_TEST(a_module_is_saved_to_memory) {
    tl_value *bytes;
    tl_tensor view;
    tl_module *loaded;
    OK(tl_module_save_bytes(vm, compile("def @main(%n: int32) { %n * 7 }"), &bytes));
    OK(tl_tensor_view(vm, keep(bytes), &view));
    OK(tl_load_bytes(vm, "saved.tbc", view.data, (size_t)view.count, &loaded));
    CHECK_TEXT(call(find(loaded, "main"), VALUES(integer(6))), "42");
    tl_module_release(loaded);
}

START_TEST(tensor_files_keep_names_and_order) {
    char path[] = "/tmp/tvmlite-XXXXXX.npz";
    close(mkstemps(path, strlen(".npz")));
    tl_value *nested = tuple(VALUES(tuple(VALUES(VECTOR(1, 2))), integer(3)));
    FAILS(tl_tensors_save(vm, path, nested, (const char *[]){"z", NULL}), TL_USAGE_ERROR, "2");
    OK(tl_tensors_save(vm, path, nested, (const char *[]){"z", "a", NULL}));
    tl_value *loaded;
    const char *const *names;
    OK(tl_tensors_load(vm, path, &loaded, &names));
    unlink(path);
    CHECK_TEXT(keep(loaded), "([1. 2.], 3)");
    ck_assert(strcmp(names[0], "z") == 0 && strcmp(names[1], "a") == 0 && !names[2]);
}

void add_tests(TCase *tests) {
    add_host_fixture(tests);
    tcase_add_test(tests, tuples_and_data_are_built_and_read);
    tcase_add_test(tests, every_cell_is_checked);
    tcase_add_test(tests, long_lists_need_no_stack);
    tcase_add_test(tests, shared_parts_are_checked_once);
    tcase_add_loop_test(tests, data_types_of_other_modules_must_be_the_same, 0, 4);
    tcase_add_test(tests, closures_are_checked_by_type);
    tcase_add_test(tests, references_are_checked_by_type);
    tcase_add_test(tests, a_released_vm_empties_only_cycles);
    tcase_add_test(tests, conversion_is_exact_for_integers);
    tcase_add_test(tests, only_shared_tensors_are_copied_for_writing);
    tcase_add_test(tests, constructors_give_their_fields_types);
    tcase_add_test(tests, a_module_is_saved_to_memory);
    tcase_add_test(tests, tensor_files_keep_names_and_order);
}
