// The bounded reader, and writing whole or not at all.
#include "vm/file/reader.h"
#include "vm/file/writer.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/suite.h"
#include "tests/unit/formats/fixture.h"

enum { LARGE = 100000 };

static unsigned char pattern[LARGE];

static void write_text(const char *path, const char *text) {
    ck_assert(file_write(&context, path, text, strlen(text)));
}

static void expect_text(const char *path, const char *expected) {
    size_t size;
    char *text = read_file(path, &size);
    ck_assert_pstr_eq(text, expected);
    ck_assert_uint_eq(size, strlen(expected));
    heap_free(text);
}

static Label descriptor_path(int descriptor) {
    Label path = {""};
    label_append(&path, "/dev/fd/%d", descriptor);
    return path;
}

static void write_pattern(const char *path) {
    for (size_t i = 0; i < LARGE; i++) {
        pattern[i] = (unsigned char)(i % 251);
    }
    ck_assert(file_write(&context, path, pattern, LARGE));
}

START_TEST(reads_of_any_size_give_the_files_bytes) {
    static const size_t SIZES[] = {1, 7, 16383, 16384, 16385, 40000};
    static unsigned char got[LARGE];
    write_pattern("data");
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        Reader reader;
        ck_assert(reader_open(&reader, &context, "data"));
        memset(got, 0, LARGE);
        while (reader_left(&reader) >= SIZES[i] && !reader.failed) {
            reader_read(&reader, got + reader.position, SIZES[i]);
        }
        ck_assert(reader_read(&reader, got + reader.position, reader_left(&reader)));
        ck_assert(memcmp(got, pattern, LARGE) == 0);
        reader_close(&reader);
    }
}

START_TEST(the_first_failure_is_kept) {
    Reader reader = reader_of_bytes(&context, "three", "\1\2\3", 3);
    ck_assert_uint_eq(reader_number(&reader, 2), 0x201);
    ck_assert(!reader_expect(&reader, UINT64_MAX, 8, "a list"));
    ck_assert_uint_eq(reader_number(&reader, 1), 0);
    ck_assert(!reader_fail(&reader, "is something else"));
    expect_failure(STATUS_INPUT, "for a list, but only 1 are left");
}

START_TEST(a_file_that_shrinks_is_an_error) {
    write_pattern("data");
    Reader reader;
    ck_assert(reader_open(&reader, &context, "data"));
    ck_assert_int_eq(truncate("data", 10), 0);
    ck_assert(!reader_read(&reader, pattern, LARGE));
    expect_failure(STATUS_INPUT, "data was truncated while it was being read");
    reader_close(&reader);
}

START_TEST(a_pipe_is_written_and_read) {
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    write_text(descriptor_path(ends[1]).text, "through a pipe");
    close(ends[1]);
    Reader reader;
    ck_assert(reader_open(&reader, &context, descriptor_path(ends[0]).text));
    ck_assert(reader.size == 14 && bytes_start_with(reader_start(&reader), "through a pipe"));
    reader_close(&reader);
}

START_TEST(what_cannot_be_opened_is_named) {
    Reader reader;
    ck_assert(!reader_open(&reader, &context, "absent"));
    expect_failure(STATUS_INPUT, "cannot read absent: No such file");
    ck_assert(!reader_open(&reader, &context, "."));
    reader_close(&reader);
    expect_failure(STATUS_INPUT, "Is a directory");
    ck_assert(!file_write(&context, "absent/out", "x", 1));
    expect_failure(STATUS_INPUT, "cannot write absent/out: No such file");
    ck_assert(!file_write(&context, ".", "x", 1));
    expect_failure(STATUS_INPUT, "Is a directory");
}

START_TEST(permissions_are_kept_or_follow_the_umask) {
    umask(027);
    struct stat file;
    write_text("out", "old");
    ck_assert(stat("out", &file) == 0 && (file.st_mode & ACCESSPERMS) == 0640);
    ck_assert_int_eq(chmod("out", 0604), 0);
    write_text("out", "new");
    ck_assert(stat("out", &file) == 0 && (file.st_mode & ACCESSPERMS) == 0604);
    expect_text("out", "new");
    ck_assert_int_eq(count_files(), 1);
}

START_TEST(symbolic_links_are_followed) {
    ck_assert(mkdir("folder", 0700) == 0 && symlink("real", "folder/inner") == 0 &&
              symlink("folder/inner", "outer") == 0);
    write_text("outer", "created");
    expect_text("folder/real", "created");
    write_text("outer", "replaced");
    expect_text("folder/real", "replaced");
    ck_assert_int_eq(symlink("loop", "loop"), 0);
    ck_assert(!file_write(&context, "loop", "x", 1));
    expect_failure(STATUS_INPUT, "symbolic links");
}

START_TEST(a_redirected_descriptor_is_not_replaced) {
    write_text("log", "before ");
    write_text(descriptor_path(open("log", O_WRONLY | O_APPEND)).text, "after");
    expect_text("log", "before after");
}

START_TEST(the_holder_of_a_descriptor_goes_on_after_the_file) {
    int log = open("log", O_WRONLY | O_CREAT, 0600);
    write_text(descriptor_path(log).text, "ours ");
    ck_assert_int_eq(write(log, "theirs", 6), 6);
    expect_text("log", "ours theirs");
}

START_TEST(a_path_through_proc_is_replaced_like_any_other) {
    Label through_folder = descriptor_path(open(".", O_RDONLY));
    label_append(&through_folder, "/out");
    write_text("out", "first");
    write_text("/proc/self/cwd/out", "second");
    expect_text("out", "second");
    write_text(through_folder.text, "third");
    expect_text("out", "third");
}

START_TEST(a_full_disk_leaves_the_old_file) {
    write_text("out", "old");
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){LARGE / 2, LARGE / 2}), 0);
    ck_assert(!file_write(&context, "out", pattern, LARGE));
    expect_failure(STATUS_INPUT, "cannot write out: File too large");
    expect_text("out", "old");
    ck_assert_int_eq(count_files(), 1);
}

START_TEST(an_abandoned_file_leaves_no_trace) {
    Writer writer;
    ck_assert(writer_open(&writer, &context, "out") && writer_put(&writer, pattern, LARGE));
    ck_assert(!writer_finish(&writer, false));
    ck_assert_int_eq(count_files(), 0);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, fixture_open, fixture_close);
    tcase_add_test(tests, reads_of_any_size_give_the_files_bytes);
    tcase_add_test(tests, the_first_failure_is_kept);
    tcase_add_test(tests, a_file_that_shrinks_is_an_error);
    tcase_add_test(tests, a_pipe_is_written_and_read);
    tcase_add_test(tests, what_cannot_be_opened_is_named);
    tcase_add_test(tests, permissions_are_kept_or_follow_the_umask);
    tcase_add_test(tests, symbolic_links_are_followed);
    tcase_add_test(tests, a_redirected_descriptor_is_not_replaced);
    tcase_add_test(tests, the_holder_of_a_descriptor_goes_on_after_the_file);
    tcase_add_test(tests, a_path_through_proc_is_replaced_like_any_other);
    tcase_add_test(tests, a_full_disk_leaves_the_old_file);
    tcase_add_test(tests, an_abandoned_file_leaves_no_trace);
}
