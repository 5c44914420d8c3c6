// Tensor files under damage and memory pressure. tests/formats compares them with NumPy's.
#include "formats/tensor_file.h"

#include "formats/tvm_params.h"
#include "tests/support/suite.h"
#include "tests/unit/formats/fixture.h"

static const char *const PATHS[] = {"out.npy", "out.npz", "out.safetensors"};
enum { WRITTEN_FORMATS = COUNT_OF(PATHS), ALL_FORMATS };

#define WORD(low) low "\0\0\0\0\0\0\0"
#define RECORD                                                                                     \
    "\x3f\xa1\xb4\x96\xf0\x40\x5e\xdd" WORD("\0") WORD("\1") "\1\0\0\0"                            \
                                                             "\0\x10\1\0" WORD("\2")               \
                                                                 WORD("\4") "\5\0\xfe\xff"
static const char PARAMS[] =
    "\xb7\x9c\x04\x05\x4f\x8d\xe5\xf7" WORD("\0") WORD("\1") WORD("\1") "w" WORD("\1") RECORD;

static TensorObject *counting(int64_t rows) {
    TensorObject *object = tensor_create(&context, DTYPE_INT32, 2, (int64_t[]){rows, 3});
    for (int32_t i = 0; i < object->tensor.count; i++) {
        ((int32_t *)object->tensor.data)[i] = i;
    }
    return object;
}

static void save_counting(const char *path, int64_t rows) {
    NamedTensor member = {"w", counting(rows)};
    ck_assert(tensor_file_save(&context, path, &member, 1));
    tensor_release(member.tensor);
}

static char *small_file(int format, size_t *out_size) {
    const char *path = format < WRITTEN_FORMATS ? PATHS[format] : "out.params";
    if (format < WRITTEN_FORMATS) {
        save_counting(path, 2);
    } else {
        ck_assert(file_write(&context, path, PARAMS, sizeof PARAMS - 1));
    }
    return read_file(path, out_size);
}

static bool is_readable(const char *bytes, size_t size) {
    Reader reader = reader_of_bytes(&context, "given", bytes, size);
    TensorList list = {.arena.context = &context};
    bool is_read = tensor_file_read(&reader, &list);
    tensor_list_release(&list);
    return is_read;
}

START_TEST(a_tensor_is_never_held_twice) {
    enum { ROWS = 500000, OVERHEAD = 100000 };
    heap_set_limit(context.heap, ROWS * sizeof(int32_t[3]) + OVERHEAD);
    save_counting(PATHS[_i], ROWS);
    TensorList list = {.arena.context = &context};
    ck_assert(tensor_file_load(&context, PATHS[_i], &list));
    heap_set_limit(context.heap, SIZE_MAX);
    TensorObject *expected = counting(ROWS);
    const Tensor *got = &list.members.items[0].tensor->tensor;
    ck_assert(tensor_same_dims(got, &expected->tensor));
    ck_assert(memcmp(got->data, expected->tensor.data, tensor_bytes(got)) == 0);
    tensor_release(expected);
    tensor_list_release(&list);
}

START_TEST(any_truncation_is_refused) {
    size_t size;
    char *bytes = small_file(_i, &size);
    ck_assert(is_readable(bytes, size));
    while (size-- > 0) {
        ck_assert(!is_readable(bytes, size));
        expect_failure(STATUS_INPUT, size > 8 ? "given is truncated" : "given");
    }
    heap_free(bytes);
}

// The memory limit shows that no size in the file is believed.
START_TEST(any_changed_bit_is_refused_or_harmless) {
    size_t size;
    char *bytes = small_file(_i, &size);
    heap_set_limit(context.heap, 1 << 17);
    for (size_t bit = 0; bit < 8 * size; bit++) {
        bytes[bit / 8] ^= 1 << bit % 8;
        if (!is_readable(bytes, size)) {
            expect_failure(STATUS_INPUT, "given");
        }
        bytes[bit / 8] ^= 1 << bit % 8;
    }
    heap_free(bytes);
}

START_TEST(running_out_of_memory_is_a_status) {
    size_t size;
    char *bytes = small_file(_i, &size);
    NamedTensor member = {"w", counting(2)};
    bool succeeded = false;
    for (size_t limit = heap_bytes_in_use(context.heap); !succeeded; limit += 48) {
        heap_set_limit(context.heap, limit);
        bool is_saved = _i == WRITTEN_FORMATS || tensor_file_save(&context, PATHS[_i], &member, 1);
        succeeded = is_saved && is_readable(bytes, size);
        expect_failure(STATUS_MEMORY, "out of memory");
        ck_assert_int_eq(count_files(), 1);
    }
    tensor_release(member.tensor);
    heap_free(bytes);
}

START_TEST(one_ndarray_record_is_read) {
    TensorObject *object = tvm_ndarray_read(&context, RECORD, sizeof RECORD - 1);
    ck_assert_str_eq(tensor_label(&object->tensor).text, "Tensor[(2), int16]");
    ck_assert_mem_eq(object->tensor.data, ((int16_t[]){5, -2}), 4);
    tensor_release(object);
    ck_assert(!tvm_ndarray_read(&context, RECORD, sizeof RECORD));
    expect_failure(STATUS_PROGRAM, "1 bytes more than it declares");
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, fixture_open, fixture_close);
    tcase_add_loop_test(tests, a_tensor_is_never_held_twice, 0, WRITTEN_FORMATS);
    tcase_add_loop_test(tests, any_truncation_is_refused, 0, ALL_FORMATS);
    tcase_add_loop_test(tests, any_changed_bit_is_refused_or_harmless, 0, ALL_FORMATS);
    tcase_add_loop_test(tests, running_out_of_memory_is_a_status, 0, ALL_FORMATS);
    tcase_add_test(tests, one_ndarray_record_is_read);
}
