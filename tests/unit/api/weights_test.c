// Planning holds large weights once, in packed form, and loses nothing by it.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/unit/api/host.h"

enum { COLUMNS = 203, DEPTH = 400, COUNT = COLUMNS * DEPTH };

// Whole numbers are stored as bfloat16, and thirds as float32.
static const float UNITS[] = {1, 1.0F / 3};

// These must come through packing too, bit for bit.
static const float ODDITIES[] = {
    -0.0F, 0x1p-99F, 0x1.8p-126F, 0x1p-133F, 0x1p127F, INFINITY, __builtin_nansf("0x10000")};
enum { ODDITY_COUNT = sizeof ODDITIES / sizeof *ODDITIES };

// The oddity is the last weight.
static tl_module *bound_layer(float unit, float oddity) {
    static float elements[COUNT];
    for (int i = 0; i < COUNT; i++) {
        elements[i] = (float)(i % 251) * unit;
    }
    elements[COUNT - 1] = oddity;
    tl_module *module = compile("def @main(%x: Tensor[(?, 400), float32],"
                                "          %w: Tensor[(203, 400), float32]) { nn.dense(%x, %w) }");
    tl_value *weights;
    OK(tl_tensor_create(vm, &(tl_tensor){TL_FLOAT32, 2, (int64_t[]){COLUMNS, DEPTH}, elements},
                        &weights));
    OK(tl_bind(vm, find(module, "main"), "w", weights));
    tl_value_release(weights);
    return module;
}

START_TEST(packed_weights_replace_their_source) {
    static char before[2 * sizeof(float) * COUNT];
    static char after[sizeof before];
    tl_module *module = bound_layer(UNITS[_i % 2], ODDITIES[_i / 2]);
    size_t size = saved_bytes(module, before, sizeof before);
    long unplanned = ledger.live_bytes;
    OK(tl_plan(vm, module));
    ck_assert_int_lt(ledger.live_bytes - unplanned, COUNT * sizeof(float) / 4);
    ck_assert_uint_eq(saved_bytes(module, after, sizeof after), size);
    ck_assert_mem_eq(before, after, size);
}

START_TEST(planning_goes_on_after_a_failure) {
    float x[DEPTH] = {[7] = 1};
    tl_value *input;
    OK(tl_tensor_create(vm, &(tl_tensor){TL_FLOAT32, 2, (int64_t[]){1, DEPTH}, x}, &input));
    tl_module *module = bound_layer(1, 0);
    long failures = 0;
    do {
        ledger.refused_request = ledger.requests + ++failures;
    } while (tl_plan(vm, module) == TL_OUT_OF_MEMORY);
    ledger.refused_request = 0;
    ck_assert_int_gt(failures, 3);
    tl_tensor result;
    OK(tl_tensor_view(vm, call(find(module, "main"), VALUES(keep(input))), &result));
    for (int i = 0; i < COLUMNS; i++) {
        ck_assert_float_eq(((const float *)result.data)[i], (float)((i * DEPTH + 7) % 251));
    }
}

// Each way in which a host comes by elements that it may write, for a small and a large tensor.
START_TEST(a_bound_weight_does_not_follow_the_hosts_writes) {
    static float buffer[COUNT];
    int64_t count = _i % 2 ? COUNT : 4;
    const tl_function *view = compile_main("def @main(%x: Tensor[(?), float32]) {"
                                           "  reshape(%x, newshape=[-1]) }");
    const tl_function *copy = compile_main("def @main(%x: Tensor[(?), float32]) { %x + %x }");
    tl_value *source = _i / 2 % 2 ? wrapped(count, buffer) : vector(count, buffer);
    tl_value *weight = _i / 4 == 1 ? call(view, &source, 1) : source;
    tl_tensor elements;
    OK(tl_tensor_view(vm, source, &elements));
    if (_i / 4 == 2) {
        OK(tl_call(vm, copy, &source, 1, &weight));
        OK(tl_tensor_unshare(vm, &weight, &elements));
        keep(weight);
    }
    const tl_function *pick =
        compile_main("def @main(%i: int32, %w: Tensor[(?), float32]) { take(%w, %i) }");
    *(float *)elements.data = 5;
    OK(tl_bind(vm, pick, "w", weight));
    *(float *)elements.data = 6;
    CHECK_TEXT(call(pick, VALUES(integer(0))), "5.0");
}

START_TEST(a_weight_from_a_file_is_not_copied) {
    char path[] = P_tmpdir "/weights-XXXXXX.npy";
    close(mkstemps(path, strlen(".npy")));
    OK(tl_tensors_save(vm, path, vector(COUNT, NULL), NULL));
    tl_value *members;
    tl_value *weight;
    OK(tl_tensors_load(vm, path, &members, NULL));
    unlink(path);
    OK(tl_field_get(vm, keep(members), 0, &weight));
    const tl_function *function = compile_main("def @main(%w: Tensor[(?), float32]) { %w }");
    long before = ledger.live_bytes;
    OK(tl_bind(vm, function, "w", keep(weight)));
    ck_assert_int_lt(ledger.live_bytes - before, COUNT);
}

void add_tests(TCase *tests) {
    add_host_fixture(tests);
    tcase_add_loop_test(tests, packed_weights_replace_their_source, 0, 2 * ODDITY_COUNT);
    tcase_add_loop_test(tests, a_bound_weight_does_not_follow_the_hosts_writes, 0, 12);
    tcase_add_test(tests, a_weight_from_a_file_is_not_copied);
    tcase_add_test(tests, planning_goes_on_after_a_failure);
}
