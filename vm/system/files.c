#include "vm/system/system.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

static FileInfo info_of(const struct stat *file) {
    return (FileInfo){.is_regular = S_ISREG(file->st_mode),
                      .size = (uint64_t)file->st_size,
                      .device = file->st_dev,
                      .inode = file->st_ino,
                      .permissions = file->st_mode & ACCESSPERMS,
                      .owner = file->st_uid,
                      .group = file->st_gid};
}

bool system_describe_path(const char *path, FileInfo *out_info) {
    struct stat file = {0};
    bool is_found = stat(path, &file) == 0;
    *out_info = info_of(&file);
    return is_found;
}

bool system_describe_file(int descriptor, FileInfo *out_info) {
    struct stat file = {0};
    bool is_found = fstat(descriptor, &file) == 0;
    *out_info = info_of(&file);
    return is_found;
}

int64_t system_read_link(const char *path, char target[SYSTEM_PATH_SIZE]) {
    return readlink(path, target, SYSTEM_PATH_SIZE);
}

// The name does not tell: /dev/fd is in procfs, and /proc/self/cwd is not.
bool system_lists_descriptors(const char *folder) {
    struct statfs file_system;
    return statfs(folder, &file_system) == 0 && file_system.f_type == PROC_SUPER_MAGIC;
}

bool system_may_write(const char *path) { return access(path, W_OK) == 0; }

int system_open_to_read(const char *path) { return open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY); }

int system_open_to_append(const char *path, int number) {
    struct stat named;
    struct stat held;
    // Opened anew, a file would get a second position, and the holder's next write would overwrite
    // ours. A socket cannot be opened at all. A pipe is, since the holder's end may not block.
    if (stat(path, &named) == 0 && (S_ISREG(named.st_mode) || S_ISSOCK(named.st_mode)) &&
        number >= 0 && fstat(number, &held) == 0 && held.st_dev == named.st_dev &&
        held.st_ino == named.st_ino) {
        lseek(number, 0, SEEK_END);
        return fcntl(number, F_DUPFD_CLOEXEC, 0);
    }
    return open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
}

int system_create(const char *path, const FileInfo *like) {
    int descriptor =
        open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, like ? like->permissions : DEFFILEMODE);
    if (descriptor >= 0 && like) {
        // Not every user may give a file away, and not every file system has permissions.
        (void)!fchown(descriptor, (uid_t)-1, like->group);
        (void)fchmod(descriptor, like->permissions);
        (void)!fchown(descriptor, like->owner, (gid_t)-1);
    }
    return descriptor;
}

int64_t system_read(int descriptor, void *to, size_t size, int64_t offset) {
    return offset < 0 ? read(descriptor, to, size) : pread(descriptor, to, size, offset);
}

// Takes a blocked signal back, unless it is the host's from before.
static void discard_signal(int number, const sigset_t *pending_before) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    if (!sigismember(pending_before, number)) {
        sigtimedwait(&one, NULL, &(struct timespec){0});
    }
}

// Both signals go to the thread that writes, so blocking them there is enough.
int64_t system_write(int descriptor, const void *bytes, size_t size, int64_t offset) {
    sigset_t raised;
    sigset_t mask;
    sigset_t pending;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &raised, &mask);
    sigpending(&pending);
    ssize_t put =
        offset < 0 ? write(descriptor, bytes, size) : pwrite(descriptor, bytes, size, offset);
    int cause = errno;
    // A reader that leaves halfway raises the signal too, although the write gives a count.
    if (put < 0 ? cause == EPIPE : (size_t)put < size) {
        discard_signal(SIGPIPE, &pending);
    } else if (put < 0 && cause == EFBIG) {
        discard_signal(SIGXFSZ, &pending);
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    errno = cause;
    return put;
}

void system_start_writeback(int descriptor, uint64_t offset, uint64_t size) {
    sync_file_range(descriptor, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
}

bool system_sync_file(int descriptor) { return fsync(descriptor) == 0 || errno == EINVAL; }

bool system_sync_folder(const char *folder) {
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) {
        return errno == EACCES;
    }
    bool is_synced = system_sync_file(descriptor);
    int cause = errno;
    close(descriptor);
    errno = cause;
    return is_synced;
}

bool system_close(int descriptor) { return close(descriptor) == 0; }

bool system_link(const char *path, const char *second_name) { return link(path, second_name) == 0; }

bool system_rename(const char *path, const char *new_path) { return rename(path, new_path) == 0; }

bool system_remove(const char *path) { return unlink(path) == 0; }

const char *system_error_text(char *buffer, size_t size) { return strerror_r(errno, buffer, size); }
