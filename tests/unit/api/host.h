// A host for the API's tests. Its VM's allocator counts, so every test also checks for leaks.
#pragma once

#include <string.h>

#include "tests/support/ledger.h"
#include "tests/support/suite.h"

#define LIST_TYPE "type List[A] { Cons(A, List[A]), Nil }\n"
#define ENDLESS_LOOP "def @main(%n: int32) -> int32 { if (%n < 0) { %n } else { @main(%n) } }"

extern tl_vm *vm;

// Gives each test `vm`. Afterwards, releases it and all that the helpers below returned.
void add_host_fixture(TCase *tests);

#define OK(call) ck_assert_msg((call) == TL_OK, "%s", tl_error(vm))
#define FAILS(call, status, words) check_failure(call, status, words, __LINE__)
void check_failure(tl_status found, tl_status expected, const char *words, int line);

tl_value *keep(tl_value *value);
tl_module *compile(const char *text);
const tl_function *find(const tl_module *module, const char *name);
const tl_function *compile_main(const char *text);

// Reads back what saving the module writes, and gives its size.
size_t saved_bytes(const tl_module *module, char *bytes, size_t room);

tl_value *integer(int32_t value);
tl_value *vector(int64_t count, const float *elements);
tl_value *wrapped(int64_t count, float *elements);
tl_value *call(const tl_function *function, tl_value *const *arguments, size_t count);
tl_value *construct(const tl_module *module, const char *name, tl_value *const *fields,
                    size_t count);
tl_value *tuple(tl_value *const *fields, size_t count);

// An array and its length.
#define VALUES(...)                                                                                \
    (tl_value *[]){__VA_ARGS__}, sizeof((tl_value *[]){__VA_ARGS__}) / sizeof(void *)
#define VECTOR(...) vector(sizeof((float[]){__VA_ARGS__}) / sizeof(float), (float[]){__VA_ARGS__})

const char *text_of(tl_value *value);
#define CHECK_TEXT(value, text) ck_assert_str_eq(text_of(value), text)

// Runs a function on a thread with a stack of 256 KB.
void on_small_stack(void *(*work)(void *));
