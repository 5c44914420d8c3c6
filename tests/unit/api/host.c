#include "tests/unit/api/host.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_KEPT = 256 };

tl_vm *vm;

static tl_value *values[MAX_KEPT];
static size_t value_count;
static tl_module *modules[MAX_KEPT];
static size_t module_count;

static void set_up(void) { OK(tl_vm_create(&COUNTING_ALLOCATOR, &vm)); }

static void tear_down(void) {
    tl_vm_release(vm);
    while (module_count) {
        tl_module_release(modules[--module_count]);
    }
    while (value_count) {
        tl_value_release(values[--value_count]);
    }
    ck_assert_int_eq(ledger.live_bytes, 0);
}

void add_host_fixture(TCase *tests) { tcase_add_checked_fixture(tests, set_up, tear_down); }

void check_failure(tl_status found, tl_status expected, const char *words, int line) {
    ck_assert_msg(found == expected && strstr(tl_error(vm), words),
                  "line %d: expected status %d with '%s', but found %d: %s", line, expected, words,
                  found, tl_error(vm));
}

tl_value *keep(tl_value *value) {
    ck_assert_uint_lt(value_count, MAX_KEPT);
    return values[value_count++] = value;
}

tl_module *compile(const char *text) {
    ck_assert_uint_lt(module_count, MAX_KEPT);
    OK(tl_compile(vm, text, &modules[module_count]));
    return modules[module_count++];
}

const tl_function *find(const tl_module *module, const char *name) {
    const tl_function *function;
    OK(tl_function_find(vm, module, name, &function));
    return function;
}

const tl_function *compile_main(const char *text) { return find(compile(text), "main"); }

size_t saved_bytes(const tl_module *module, char *bytes, size_t room) {
    char path[] = P_tmpdir "/weights-XXXXXX";
    close(mkstemp(path));
    OK(tl_module_save(vm, module, path));
    FILE *file = fopen(path, "rb");
    size_t size = fread(bytes, 1, room, file);
    fclose(file);
    unlink(path);
    return size;
}

tl_value *integer(int32_t value) {
    tl_value *tensor;
    OK(tl_tensor_create(vm, &(tl_tensor){TL_INT32, 0, NULL, &value}, &tensor));
    return keep(tensor);
}

tl_value *vector(int64_t count, const float *elements) {
    tl_value *tensor;
    OK(tl_tensor_create(vm, &(tl_tensor){TL_FLOAT32, 1, &count, (void *)elements}, &tensor));
    return keep(tensor);
}

tl_value *wrapped(int64_t count, float *elements) {
    tl_tensor buffer = {TL_FLOAT32, 1, &count};
    buffer.data = elements;
    tl_value *tensor;
    OK(tl_tensor_wrap(vm, &buffer, NULL, NULL, &tensor));
    return keep(tensor);
}

tl_value *call(const tl_function *function, tl_value *const *arguments, size_t count) {
    tl_value *result;
    OK(tl_call(vm, function, arguments, count, &result));
    return keep(result);
}

tl_value *construct(const tl_module *module, const char *name, tl_value *const *fields,
                    size_t count) {
    tl_value *value;
    OK(tl_data_create(vm, module, name, fields, count, &value));
    return keep(value);
}

tl_value *tuple(tl_value *const *fields, size_t count) {
    tl_value *value;
    OK(tl_tuple_create(vm, fields, count, &value));
    return keep(value);
}

const char *text_of(tl_value *value) {
    const char *text;
    OK(tl_value_format(vm, value, &text));
    return text;
}

void on_small_stack(void *(*work)(void *)) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    ck_assert_int_eq(pthread_attr_setstacksize(&attributes, 256 << 10), 0);
    ck_assert_int_eq(pthread_create(&thread, &attributes, work, NULL), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}
