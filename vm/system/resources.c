#include "vm/system/system.h"

#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static bool read_small_file(const char *path, char *text, size_t size) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return false;
    }
    ssize_t length = read(file, text, size - 1);
    close(file);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

// The file's first number, divided by its second if it has one. Infinite if it sets no limit.
static double read_limit(const char *folder, const char *name) {
    char path[PATH_MAX + 32];
    char text[64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (!read_small_file(path, text, sizeof text)) {
        return INFINITY;
    }
    char *rest;
    long long amount = strtoll(text, &rest, 10);
    long long period = strtoll(rest, NULL, 10);
    return amount > 0 ? (double)amount / (double)(period > 0 ? period : 1) : INFINITY;
}

// Each of these reads both cgroup versions' files, of which a folder has one set.
static double core_quota(const char *folder) {
    double quota = read_limit(folder, "cpu.cfs_quota_us");
    return isinf(quota) ? read_limit(folder, "cpu.max")
                        : quota / read_limit(folder, "cpu.cfs_period_us");
}

static double memory_quota(const char *folder) {
    return fmin(read_limit(folder, "memory.max"), read_limit(folder, "memory.limit_in_bytes"));
}

// The tightest quota among this process's groups and their ancestors.
static double cgroup_quota(const char *controller, double (*quota_in)(const char *folder)) {
    static const char ROOT[] = "/sys/fs/cgroup";
    char groups[4096];
    double tightest = INFINITY;
    if (!read_small_file("/proc/self/cgroup", groups, sizeof groups)) {
        return tightest;
    }
    char *rest = groups;
    for (char *line; (line = strsep(&rest, "\n"));) {
        // A line is "id:controllers:path". Version 2 lists no controllers.
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line || (*controllers && !strstr(controllers, controller))) {
            continue;
        }
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s/%s%s", ROOT, controllers, line);
        for (; strlen(folder) >= strlen(ROOT); *strrchr(folder, '/') = '\0') {
            tightest = fmin(tightest, quota_in(folder));
        }
    }
    return tightest;
}

int system_cores(void) {
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)fmax(1, fmin((double)cores, ceil(cgroup_quota("cpu", core_quota))));
}

size_t system_memory(void) {
    double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return (size_t)fmin(installed, cgroup_quota("memory", memory_quota));
}

unsigned long system_processor_capabilities(void) { return getauxval(AT_HWCAP); }
