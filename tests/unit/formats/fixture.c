#include "tests/unit/formats/fixture.h"

#include <check.h>
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "vm/core/thread_pool.h"
#include "vm/file/reader.h"

Context context;
static Label folder;

void fixture_open(void) {
    folder = (Label){P_tmpdir "/tvmlite-test-XXXXXX"};
    ck_assert(mkdtemp(folder.text) && chdir(folder.text) == 0);
    ck_assert(context_open(&context, NULL));
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *walk) {
    (void)file, (void)kind, (void)walk;
    return remove(path);
}

void fixture_close(void) {
    ck_assert_int_eq(nftw(folder.text, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
    thread_pool_destroy(context.pool);
    context.pool = NULL;
    ck_assert_uint_eq(heap_bytes_in_use(context.heap), 0);
    context_close(&context);
}

char *read_file(const char *path, size_t *out_size) {
    int descriptor = open(path, O_RDONLY);
    ck_assert_int_ge(descriptor, 0);
    char *contents = file_read_stream(&context, descriptor, path, out_size);
    close(descriptor);
    return contents;
}

int count_files(void) {
    DIR *listing = opendir(".");
    int count = -2; // . and ..
    while (readdir(listing)) {
        count++;
    }
    closedir(listing);
    return count;
}

void expect_failure(StatusCode code, const char *mentions) {
    const char *message = context.status.frames[0].message;
    ck_assert_msg(context.status.code == code && strstr(message, mentions),
                  "expected \"%s\", but found status %d: %s", mentions, context.status.code,
                  message);
}
