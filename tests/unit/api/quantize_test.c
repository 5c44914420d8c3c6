// TL_QUANTIZE: the setting, the memory that it saves, and running out of memory on the way.
#include <math.h>
#include <stdio.h>

#include "tests/unit/api/host.h"

enum { SMALL = 64, LARGE = 1024 };

static tl_value *filled(int64_t rows, int64_t length, float value) {
    tl_value *tensor;
    tl_tensor view;
    OK(tl_tensor_create(vm, &(tl_tensor){TL_FLOAT32, 2, (int64_t[]){rows, length}}, &tensor));
    OK(tl_tensor_view(vm, tensor, &view));
    for (int64_t i = 0; i < view.count; i++) {
        ((float *)view.data)[i] = value;
    }
    return tensor;
}

static const char *const LAYERS[] = {"nn.dense(%x, transpose(%w))",
                                     "nn.dense(%x * take(%w, 0, axis=0) * 2f, %w)"};

static tl_module *bound_layer(const char *layer, int size) {
    char text[200];
    snprintf(text, sizeof text,
             "def @main(%%x: Tensor[(1, ?), float32], %%w: Tensor[(%d, %d), float32]) { %s }", size,
             size, layer);
    tl_module *module = compile(text);
    tl_value *weight = filled(size, size, 0.5F);
    OK(tl_bind(vm, find(module, "main"), "w", weight));
    tl_value_release(weight);
    return module;
}

// Every weight is 0.5, so a row of ones gives half its length.
static void check_layer(const tl_module *module, int size) {
    tl_tensor result;
    OK(tl_tensor_view(vm, call(find(module, "main"), VALUES(keep(filled(1, size, 1)))), &result));
    ck_assert_int_eq(result.count, size);
    for (int i = 0; i < size; i++) {
        ck_assert_float_eq_tol(((const float *)result.data)[i], 0.5F * (float)size,
                               0.001F * (float)size);
    }
}

START_TEST(the_setting_is_off_by_default_and_holds_from_loading) {
    tl_module *before = bound_layer(LAYERS[0], SMALL);
    FAILS(tl_set(vm, TL_QUANTIZE, 2), TL_USAGE_ERROR, "8, 4 or 0");
    FAILS(tl_set(vm, TL_QUANTIZE, NAN), TL_USAGE_ERROR, "8, 4 or 0");
    OK(tl_set(vm, TL_QUANTIZE, 4));
    ck_assert(tl_get(vm, TL_QUANTIZE) == 4);
    tl_module *after = bound_layer(LAYERS[0], SMALL);
    OK(tl_set(vm, TL_QUANTIZE, 0));
    check_layer(before, SMALL);
    check_layer(after, SMALL);
    ck_assert_uint_eq(tl_module_weight_bytes(before), sizeof(float) * SMALL * SMALL);
    ck_assert_uint_lt(tl_module_weight_bytes(after), (size_t)SMALL * SMALL);
}

START_TEST(the_floats_are_freed) {
    OK(tl_set(vm, TL_QUANTIZE, 8));
    long before = ledger.live_bytes;
    tl_module *module = bound_layer(LAYERS[0], LARGE);
    OK(tl_plan(vm, module));
    ck_assert_int_lt(ledger.live_bytes - before, 2L * LARGE * LARGE);
    check_layer(module, LARGE);
}

START_TEST(planning_goes_on_after_any_allocation_has_failed) {
    OK(tl_set(vm, TL_QUANTIZE, 8));
    long failures = 0;
    for (tl_status status = TL_OUT_OF_MEMORY; status != TL_OK; failures++) {
        tl_module *module = bound_layer(LAYERS[_i], SMALL);
        ledger.refused_request = ledger.requests + failures + 1;
        status = tl_plan(vm, module);
        ledger.refused_request = 0;
        ck_assert(status == TL_OK || status == TL_OUT_OF_MEMORY);
        check_layer(module, SMALL);
        ck_assert_uint_lt(tl_module_weight_bytes(module), (size_t)2 * SMALL * SMALL);
    }
    ck_assert_int_gt(failures, 5);
}

void add_tests(TCase *tests) {
    add_host_fixture(tests);
    tcase_add_test(tests, the_setting_is_off_by_default_and_holds_from_loading);
    tcase_add_test(tests, the_floats_are_freed);
    tcase_add_loop_test(tests, planning_goes_on_after_any_allocation_has_failed, 0, 2);
}
