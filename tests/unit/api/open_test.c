// Hosts pass and get plain tensors, sequences and NULL where a program has open types.
#include "tests/unit/api/host.h"

#define OPEN_TYPES                                                                                 \
    "type OnnxUnion[A, B] { OnnxFirst(A), OnnxOther(B) }\n"                                        \
    "type OnnxSequence[T] { OnnxEnd, OnnxCell(T, int64, OnnxSequence[T], OnnxSequence[T]) }\n"     \
    "type OnnxNone { OnnxAbsent }\n"
#define ANY_RANK "OnnxUnion[float32, Tensor[(?), float32]]"
#define IDENTITY(type) OPEN_TYPES "def @main(%x: " type ") { %x }"

START_TEST(a_rank_may_differ_between_calls) {
    const tl_function *identity = compile_main(IDENTITY(ANY_RANK));
    tl_tensor view;
    OK(tl_type_view(vm, tl_function_result(identity), &view));
    ck_assert(view.dtype == TL_FLOAT32 && view.rank == -1);
    tl_value *scalar;
    OK(tl_tensor_create(vm, &(tl_tensor){TL_FLOAT32, .data = &(float){3}}, &scalar));
    CHECK_TEXT(call(identity, VALUES(keep(scalar))), "3.0");
    CHECK_TEXT(call(identity, VALUES(VECTOR(1, 2))), "[1. 2.]");
    float elements[2] = {0};
    OK(tl_call_into(vm, identity, VALUES(VECTOR(4, 5)), VALUES(wrapped(2, elements))));
    ck_assert(elements[0] == 4 && elements[1] == 5);
    FAILS(tl_call_into(vm, identity, VALUES(scalar), VALUES(wrapped(2, elements))), TL_INPUT_ERROR,
          "its destination is");
    tl_value *result;
    FAILS(tl_call(vm, identity, VALUES(integer(1)), &result), TL_INPUT_ERROR,
          "float32 | Tensor[(?), float32], but found int32");
}

START_TEST(sequences_and_nones_cross_both_ways) {
    const tl_function *identity =
        compile_main(IDENTITY("OnnxUnion[OnnxSequence[" ANY_RANK "], OnnxNone]"));
    const tl_type *type = tl_parameter_type(identity, 0);
    ck_assert(tl_type_kind(type) == TL_SEQUENCE && tl_type_is_optional(type));
    ck_assert(tl_type_kind(tl_type_item(type, 0)) == TL_TENSOR);
    tl_value *sequence;
    OK(tl_sequence_create(vm, VALUES(VECTOR(1), VECTOR(2, 3)), &sequence));
    tl_value *same = call(identity, VALUES(call(identity, VALUES(keep(sequence)))));
    ck_assert(tl_value_kind(same) == TL_SEQUENCE && tl_field_count(same) == 2);
    CHECK_TEXT(same, "Sequence([1.], [2. 3.])");
    tl_value *none = call(identity, VALUES(NULL));
    ck_assert(tl_value_kind(call(identity, VALUES(none))) == TL_NONE);
    tl_value *result;
    FAILS(tl_call(vm, compile_main(LIST_TYPE "def @main(%x: List[int32]) { %x }"), VALUES(same),
                  &result),
          TL_INPUT_ERROR, "but found a sequence");
}

START_TEST(a_look_alike_does_no_harm) {
    const char *program =
        "type OnnxSequence[T] { OnnxEnd, OnnxCell(int32, int32, int32, int32) }\n"
        "def @main(%x: OnnxSequence[(int32, " ANY_RANK ")]) {\n"
        "  let %y: OnnxSequence[(int32, " ANY_RANK ")] = OnnxCell(1, 2, 3, 4); %y\n"
        "}\n"
        "type OnnxUnion[A, B] { OnnxFirst(A), OnnxOther(B) }\n";
    const tl_function *function = compile_main(program);
    tl_value *empty;
    OK(tl_sequence_create(vm, NULL, 0, &empty));
    tl_value *made = call(function, VALUES(keep(empty)));
    CHECK_TEXT(made, "Sequence(1)");
    tl_value *result;
    FAILS(tl_call(vm, function, VALUES(made), &result), TL_INPUT_ERROR, "a part of %x");
}

START_TEST(shapes_last_until_they_are_replaced) {
    const char *program = "def @main(%x: Tensor[(?, ?), int8]) { %x }";
    tl_shape shapes[] = {{"x", 2, (int64_t[]){-1, 3}}, {"x"}};
    OK(tl_set_shapes(vm, shapes, 1));
    FAILS(tl_set_shapes(vm, shapes, 2), TL_USAGE_ERROR, "two shapes");
    FAILS(tl_set_shapes(vm, &(tl_shape){"x", 1}, 1), TL_USAGE_ERROR, "is NULL");
    tl_tensor view;
    OK(tl_type_view(vm, tl_parameter_type(compile_main(program), 0), &view));
    ck_assert(view.dims[0] < 0 && view.dims[1] == 3);
    OK(tl_set_shapes(vm, NULL, 0));
    OK(tl_type_view(vm, tl_parameter_type(compile_main(program), 0), &view));
    ck_assert_int_lt(view.dims[1], 0);
}

void add_tests(TCase *tests) {
    add_host_fixture(tests);
    tcase_add_test(tests, a_rank_may_differ_between_calls);
    tcase_add_test(tests, sequences_and_nones_cross_both_ways);
    tcase_add_test(tests, a_look_alike_does_no_harm);
    tcase_add_test(tests, shapes_last_until_they_are_replaced);
}
