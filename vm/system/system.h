// Everything that the library asks of the operating system. A port replaces this folder's sources.
//
// This layer knows no context. A call on files fails with false or a negative number, and sets
// errno.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// ---- Files: files.c ---------------------------------------------------------------------------

enum { SYSTEM_PATH_SIZE = 4096 };

typedef struct FileInfo {
    bool is_regular;
    uint64_t size;
    uint64_t device;
    uint64_t inode;
    uint32_t permissions;
    uint32_t owner;
    uint32_t group;
} FileInfo;

static inline bool is_same_file(const FileInfo *a, const FileInfo *b) {
    return a->device == b->device && a->inode == b->inode;
}

// Follows symbolic links.
bool system_describe_path(const char *path, FileInfo *out_info);
bool system_describe_file(int descriptor, FileInfo *out_info);

// Gives the length of the link's target, which is not terminated.
int64_t system_read_link(const char *path, char target[SYSTEM_PATH_SIZE]);

// Whether the folder's entries stand for files that are open already, as those of /dev/fd do.
bool system_lists_descriptors(const char *folder);

bool system_may_write(const char *path);

// These three give a descriptor.
int system_open_to_read(const char *path);

// `number` is the descriptor that the path stands for, or -1.
int system_open_to_append(const char *path, int number);

// Fails if the name is taken. The file gets the permissions and owner of `like`, which may be NULL.
int system_create(const char *path, const FileInfo *like);

// These two may move fewer bytes than asked. A negative offset is the descriptor's own position.
int64_t system_read(int descriptor, void *to, size_t size, int64_t offset);

// A closed pipe or the limit on file sizes is a failure, and never a signal.
int64_t system_write(int descriptor, const void *bytes, size_t size, int64_t offset);

// Starts to send a range to the disk, and does not wait. A failure is left for the sync to report.
void system_start_writeback(int descriptor, uint64_t offset, uint64_t size);

// These succeed where the file system, or the folder's permissions, allow no syncing.
bool system_sync_file(int descriptor);
bool system_sync_folder(const char *folder);

bool system_close(int descriptor);
bool system_link(const char *path, const char *second_name);
bool system_rename(const char *path, const char *new_path);
bool system_remove(const char *path);

// What errno means, in the buffer or in static storage.
const char *system_error_text(char *buffer, size_t size);

// ---- Processes, threads, clocks and memory: process.c -----------------------------------------

int system_process_id(void);

bool system_entropy(void *to, size_t size);

double monotonic_seconds(void);

// Several times as cheap, and good to a few milliseconds.
double coarse_monotonic_seconds(void);

// Never 0.
typedef uintptr_t ThreadId;

ThreadId system_current_thread(void);

// The thread blocks every signal, since those are the host's.
bool system_start_thread(ThreadId *out_thread, size_t stack_size, void *run(void *), void *user);
void system_join_thread(ThreadId thread);

// Gives the size of this thread's stack, or 0 if that is unknown. Slow on a main thread.
size_t system_find_stack(uintptr_t *out_bottom);

void system_yield(void);
void system_sleep(int microseconds);

// Sleeps, if the word holds the value, until it is woken. It may also return for no reason.
void system_wait(atomic_uint *word, unsigned value);
void system_wake_all(atomic_uint *word);

typedef enum PageAdvice {
    PAGES_HUGE,
    PAGES_UNUSED, // their contents may be lost
} PageAdvice;

void system_advise(void *pages, size_t size, PageAdvice advice);

// Gives malloc's free pages back.
void system_trim_malloc(void);

// ---- What this process may use, after CPU affinity and control groups: resources.c ------------

int system_cores(void);
size_t system_memory(void);

// Linux's AT_HWCAP, for processors that cannot be asked for their features.
unsigned long system_processor_capabilities(void);

// ---- Shared libraries: libraries.c ------------------------------------------------------------

// The library's code stays loaded after it is closed. A failure gives NULL and a message.
void *system_open_library(const char *path, const char **out_error);
void system_close_library(void *library);

// NULL unless the library itself defines a function of this name.
void *system_find_function(void *library, const char *name);
