// NULLs, wrong kinds and impossible numbers are statuses.
#include <math.h>

#include "tests/unit/api/host.h"

#define REFUSES_NULL(call) FAILS(call, TL_USAGE_ERROR, "is NULL")

static const tl_tensor SCALAR = {TL_INT32};

START_TEST(there_may_be_no_vm) {
    tl_value *value = integer(1);
    ck_assert_int_eq(tl_tensor_create(NULL, &SCALAR, &value), TL_USAGE_ERROR);
    ck_assert_ptr_null(value);
    ck_assert_int_eq(tl_set(NULL, TL_THREADS, 1), TL_USAGE_ERROR);
    ck_assert_int_eq(tl_vm_create(NULL, NULL), TL_USAGE_ERROR);
    tl_vm *other;
    ck_assert_int_eq(tl_vm_create(&(tl_allocator){0}, &other), TL_USAGE_ERROR);
    ck_assert_str_eq(tl_error(NULL), "error: there is no VM\n");
    tl_interrupt(NULL);
    tl_withdraw_interrupt(NULL);
    tl_vm_release(NULL);
    tl_module_release(NULL);
    tl_value_release(NULL);
}

START_TEST(accessors_answer_null_with_nothing) {
    tl_frame frame;
    ck_assert(!tl_error_frame(NULL, 0, &frame) && !tl_get(NULL, TL_THREADS));
    ck_assert(!tl_function_at(NULL, 0) && !tl_function_name(NULL) && !tl_function_result(NULL));
    ck_assert(!tl_parameter_count(NULL) && !tl_parameter_name(NULL, 0));
    ck_assert(!tl_parameter_type(NULL, 0) && !tl_parameter_is_bound(NULL, 0));
    ck_assert(!tl_value_retain(NULL) && !tl_value_kind(NULL) && !tl_field_count(NULL));
    ck_assert(!tl_data_constructor(NULL) && !tl_data_constructor(integer(1)));
    ck_assert(!tl_type_kind(NULL) && !tl_type_item(NULL, 0));
    ck_assert(!tl_dtype_name((tl_dtype)14) && !tl_dtype_size((tl_dtype)-1));
    ck_assert(!tl_operator_name(SIZE_MAX) && !tl_operator_summary(SIZE_MAX));
}

START_TEST(module_functions_refuse_null) {
    tl_module *module = compile("def @main(%x: int32) { %x }");
    const tl_function *function = find(module, "main");
    tl_value *one = integer(1);
    tl_module *loaded;
    const tl_function *found;
    tl_value *value;
    const char *text;
    REFUSES_NULL(tl_load_file(vm, NULL, &loaded));
    REFUSES_NULL(tl_load_bytes(vm, NULL, "", 0, &loaded));
    REFUSES_NULL(tl_load_bytes(vm, "name", NULL, 1, &loaded));
    REFUSES_NULL(tl_load_stream(vm, NULL, 0, &loaded));
    REFUSES_NULL(tl_compile(vm, NULL, &loaded));
    REFUSES_NULL(tl_compile(vm, "", NULL));
    REFUSES_NULL(tl_module_save(vm, NULL, "path"));
    REFUSES_NULL(tl_module_save(vm, module, NULL));
    REFUSES_NULL(tl_text_save(vm, NULL, "text"));
    REFUSES_NULL(tl_text_save(vm, "path", NULL));
    REFUSES_NULL(tl_bytes_save(vm, NULL, "bytes", 5));
    REFUSES_NULL(tl_bytes_save(vm, "path", NULL, 5));
    REFUSES_NULL(tl_disassemble(vm, NULL, &text));
    REFUSES_NULL(tl_function_find(vm, NULL, "main", &found));
    REFUSES_NULL(tl_function_find(vm, module, NULL, &found));
    REFUSES_NULL(tl_function_signature(vm, NULL, &text));
    REFUSES_NULL(tl_bind(vm, NULL, "x", one));
    REFUSES_NULL(tl_bind(vm, function, NULL, one));
    REFUSES_NULL(tl_bind(vm, function, "x", NULL));
    REFUSES_NULL(tl_plan(vm, NULL));
    REFUSES_NULL(tl_call(vm, NULL, &one, 1, &value));
    REFUSES_NULL(tl_call(vm, function, NULL, 1, &value));
    REFUSES_NULL(tl_call(vm, function, VALUES(NULL), &value));
    REFUSES_NULL(tl_call(vm, function, &one, 1, NULL));
    REFUSES_NULL(tl_call_into(vm, function, &one, 1, NULL, 1));
    REFUSES_NULL(tl_call_into(vm, function, &one, 1, VALUES(NULL)));
    REFUSES_NULL(tl_operator_help(vm, NULL, &text));
    FAILS(tl_load_stream(vm, "closed", -1, &loaded), TL_INPUT_ERROR, "closed");
}

START_TEST(value_functions_refuse_null) {
    tl_value *one = integer(1);
    tl_value *value;
    tl_tensor view;
    struct DLManagedTensor *managed;
    const char *text;
    REFUSES_NULL(tl_tensor_create(vm, NULL, &value));
    REFUSES_NULL(tl_tensor_create(vm, &(tl_tensor){TL_INT8, 1}, &value));
    REFUSES_NULL(tl_tensor_wrap(vm, &SCALAR, NULL, NULL, &value));
    REFUSES_NULL(tl_tensor_view(vm, NULL, &view));
    REFUSES_NULL(tl_tensor_view(vm, one, NULL));
    REFUSES_NULL(tl_tensor_convert(vm, NULL, TL_INT8, &value));
    REFUSES_NULL(tl_tensor_from_dlpack(vm, NULL, &value));
    REFUSES_NULL(tl_tensor_to_dlpack(vm, NULL, &managed));
    REFUSES_NULL(tl_tuple_create(vm, NULL, 1, &value));
    REFUSES_NULL(tl_data_create(vm, NULL, "Nil", NULL, 0, &value));
    REFUSES_NULL(tl_field_get(vm, NULL, 0, &value));
    REFUSES_NULL(tl_value_format(vm, NULL, &text));
    REFUSES_NULL(tl_type_view(vm, NULL, &view));
    REFUSES_NULL(tl_type_format(vm, NULL, &text));
    REFUSES_NULL(tl_set_results(vm, NULL, 1));
    REFUSES_NULL(tl_set_results(vm, (const char *[]){NULL}, 1));
    REFUSES_NULL(tl_tensors_load(vm, NULL, &value, NULL));
    REFUSES_NULL(tl_tensors_save(vm, NULL, one, NULL));
    REFUSES_NULL(tl_tensors_save(vm, "x.npy", NULL, NULL));
    REFUSES_NULL(tl_tensors_check_path(vm, NULL));
    FAILS(tl_tuple_create(vm, VALUES(one, NULL), &value), TL_USAGE_ERROR, "field 1");
}

START_TEST(wrong_kinds_are_named) {
    tl_module *module = compile("def @main(%p: (int32,)) { %p }");
    const tl_function *function = find(module, "main");
    tl_value *single = tuple(VALUES(integer(1)));
    tl_value *value;
    tl_tensor view;
    FAILS(tl_tensor_view(vm, single, &view), TL_USAGE_ERROR, "found a tuple of 1 field");
    FAILS(tl_field_get(vm, single, 1, &value), TL_USAGE_ERROR, "no field 1");
    FAILS(tl_field_get(vm, integer(1), 0, &value), TL_USAGE_ERROR, "int32 has no field 0");
    FAILS(tl_type_view(vm, tl_function_result(function), &view), TL_USAGE_ERROR, "(int32,)");
    FAILS(tl_bind(vm, function, "p", single), TL_INPUT_ERROR, "expected a tensor");
    FAILS(tl_call(vm, function, VALUES((tl_value *)module), &value), TL_INPUT_ERROR, "a module");
}

START_TEST(impossible_tensors_are_refused) {
    tl_value *value;
    int32_t storage[2];
    FAILS(tl_tensor_create(vm, &(tl_tensor){(tl_dtype)99}, &value), TL_USAGE_ERROR, "dtype");
    FAILS(tl_tensor_create(vm, &(tl_tensor){TL_INT8, -1}, &value), TL_INPUT_ERROR, "-1");
    FAILS(tl_tensor_wrap(vm, &(tl_tensor){TL_INT32, 0, NULL, (char *)storage + 1}, NULL, NULL,
                         &value),
          TL_USAGE_ERROR, "aligned");
    const int64_t shapes[][2] = {{-1, 1}, {0, INT64_MIN}, {1LL << 62, -2}, {1LL << 40, 1LL << 40}};
    for (int i = 0; i < 4; i++) {
        tl_tensor tensor = {TL_INT32, 2, shapes[i], storage};
        FAILS(tl_tensor_create(vm, &tensor, &value), TL_INPUT_ERROR, "the shape");
        FAILS(tl_tensor_wrap(vm, &tensor, NULL, NULL, &value), TL_INPUT_ERROR, "the shape");
    }
}

START_TEST(settings_have_ranges) {
    FAILS(tl_set(vm, TL_THREADS, 0), TL_USAGE_ERROR, "from 1 to 256");
    FAILS(tl_set(vm, TL_THREADS, 1.5), TL_USAGE_ERROR, "whole");
    FAILS(tl_set(vm, TL_TIMEOUT, NAN), TL_USAGE_ERROR, "timeout");
    FAILS(tl_set(vm, (tl_setting)99, 1), TL_USAGE_ERROR, "99");
    for (tl_setting setting = TL_THREADS; setting <= TL_TIMEOUT; setting++) {
        OK(tl_set(vm, setting, 1));
        ck_assert(tl_get(vm, setting) == 1);
    }
}

static tl_status status_from_within;

static void use_the_vm(void *unused) {
    (void)unused;
    status_from_within = tl_set(vm, TL_THREADS, 1);
}

START_TEST(a_busy_vm_refuses_more_work) {
    tl_value *buffer;
    tl_value *reference;
    tl_tensor tensor = {TL_FLOAT32, 1, (int64_t[]){1}, (float[]){1}};
    OK(tl_tensor_wrap(vm, &tensor, use_the_vm, NULL, &buffer));
    tl_module *module =
        compile("def @hold(%x: Tensor[(1), float32]) { ref(%x) }\n"
                "def @drop(%r: ref(Tensor[(1), float32])) { ref_write(%r, -ref_read(%r)) }");
    reference = call(find(module, "hold"), &buffer, 1);
    tl_value_release(buffer);
    call(find(module, "drop"), &reference, 1);
    ck_assert_int_eq(status_from_within, TL_USAGE_ERROR);
}

void add_tests(TCase *tests) {
    add_host_fixture(tests);
    tcase_add_test(tests, there_may_be_no_vm);
    tcase_add_test(tests, accessors_answer_null_with_nothing);
    tcase_add_test(tests, module_functions_refuse_null);
    tcase_add_test(tests, value_functions_refuse_null);
    tcase_add_test(tests, wrong_kinds_are_named);
    tcase_add_test(tests, impossible_tensors_are_refused);
    tcase_add_test(tests, settings_have_ranges);
    tcase_add_test(tests, a_busy_vm_refuses_more_work);
}
