// Saving when the system fails, or would send a signal.
#include "formats/tensor_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/suite.h"
#include "tests/unit/formats/fixture.h"

enum { LARGE = 1 << 20 };

static const char *const NAMES[] = {"out.npy", "out.npz", "out.safetensors"};

// The two functions below stand in for the C library's. They log their calls, and fail one.
static Label calls;
static int calls_before_failure = -1;

static bool may_call(const char *name) {
    label_append(&calls, "%s, ", name);
    errno = EIO;
    return calls_before_failure-- != 0;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int fsync(int descriptor) {
    struct stat file;
    ck_assert_int_eq(fstat(descriptor, &file), 0);
    return may_call(S_ISDIR(file.st_mode) ? "sync folder" : "sync file") ? 0 : -1;
}

int rename(const char *from, const char *to) {
    return may_call("rename") ? renameat(AT_FDCWD, from, AT_FDCWD, to) : -1;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static void expect_text(const char *path, const char *expected) {
    char *text = read_file(path, &(size_t){0});
    ck_assert_pstr_eq(text, expected);
    heap_free(text);
}

START_TEST(a_file_is_synced_before_it_is_renamed_and_its_folder_after) {
    calls = (Label){""};
    ck_assert(file_write(&context, "out", "x", 1));
    ck_assert_str_eq(calls.text, "sync file, rename, sync folder, ");
}

static bool write_pair(void) {
    Writer pair[2];
    ck_assert(writer_open(&pair[0], &context, "first") && writer_put(&pair[0], "new", 3));
    ck_assert(writer_open(&pair[1], &context, "second") && writer_put(&pair[1], "new", 3));
    return writers_finish(pair, 2, true);
}

START_TEST(files_that_belong_together_survive_a_failure_of_any_call) {
    bool exist = _i;
    ck_assert(!exist || (file_write(&context, "first", "old", 3) &&
                         file_write(&context, "second", "old", 3)));
    for (int failing = 0; failing < 6; failing++) {
        calls_before_failure = failing;
        ck_assert(!write_pair());
        expect_failure(STATUS_INPUT, "Input/output error");
        ck_assert_int_eq(count_files(), exist ? 2 : 0);
        if (exist) {
            expect_text("first", "old");
            expect_text("second", "old");
        }
    }
    calls_before_failure = -1;
    ck_assert(write_pair());
    expect_text("first", "new");
    expect_text("second", "new");
    ck_assert_int_eq(count_files(), 2);
}

static bool save_large(const char *path) {
    NamedTensor member = {"x", tensor_create(&context, DTYPE_UINT8, 1, (int64_t[]){LARGE})};
    memset(member.tensor->tensor.data, 1, LARGE);
    bool is_saved = tensor_file_save(&context, path, &member, 1);
    tensor_release(member.tensor);
    return is_saved;
}

static void expect_signal_state(int number, bool is_blocked, bool is_pending) {
    sigset_t set;
    struct sigaction action;
    ck_assert(pthread_sigmask(SIG_BLOCK, NULL, &set) == 0);
    ck_assert_int_eq(sigismember(&set, number), is_blocked);
    ck_assert(sigpending(&set) == 0);
    ck_assert_int_eq(sigismember(&set, number), is_pending);
    ck_assert(sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
}

// With the signal deadly, then blocked by the host, and then pending too.
static void expect_failures(const char *path, int number, const char *cause) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    ck_assert(signal(number, SIG_DFL) != SIG_ERR);
    for (int state = 0; state < 3; state++) {
        ck_assert(pthread_sigmask(state ? SIG_BLOCK : SIG_UNBLOCK, &one, NULL) == 0);
        ck_assert(state < 2 || raise(number) == 0);
        ck_assert(!save_large(path));
        expect_failure(STATUS_INPUT, cause);
        expect_signal_state(number, state > 0, state > 1);
    }
}

static void link_to_descriptor(const char *name, int descriptor) {
    Label path = {""};
    label_append(&path, "/dev/fd/%d", descriptor);
    ck_assert_int_eq(symlink(path.text, name), 0);
}

START_TEST(a_closed_pipe_is_an_error_and_no_signal) {
    int ends[2];
    ck_assert(pipe(ends) == 0 && close(ends[0]) == 0);
    link_to_descriptor(NAMES[_i], ends[1]);
    expect_failures(NAMES[_i], SIGPIPE, "Broken pipe");
}

static void *read_a_little(void *descriptor) {
    char byte;
    (void)!read(*(int *)descriptor, &byte, 1);
    close(*(int *)descriptor);
    return NULL;
}

START_TEST(a_reader_that_leaves_halfway_is_an_error_and_no_signal) {
    int ends[2];
    pthread_t reader;
    ck_assert(signal(SIGPIPE, SIG_DFL) != SIG_ERR && pipe(ends) == 0);
    link_to_descriptor("out.npy", ends[1]);
    ck_assert_int_eq(pthread_create(&reader, NULL, read_a_little, &ends[0]), 0);
    ck_assert(!save_large("out.npy"));
    expect_failure(STATUS_INPUT, "Broken pipe");
    pthread_join(reader, NULL);
}

START_TEST(the_limit_on_file_sizes_is_an_error_and_no_signal) {
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){LARGE / 2, LARGE / 2}), 0);
    expect_failures(NAMES[_i], SIGXFSZ, "File too large");
    ck_assert_int_eq(count_files(), 0);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, fixture_open, fixture_close);
    tcase_add_test(tests, a_file_is_synced_before_it_is_renamed_and_its_folder_after);
    tcase_add_loop_test(tests, files_that_belong_together_survive_a_failure_of_any_call, 0, 2);
    tcase_add_loop_test(tests, a_closed_pipe_is_an_error_and_no_signal, 0, COUNT_OF(NAMES));
    tcase_add_test(tests, a_reader_that_leaves_halfway_is_an_error_and_no_signal);
    tcase_add_loop_test(tests, the_limit_on_file_sizes_is_an_error_and_no_signal, 0,
                        COUNT_OF(NAMES));
}
