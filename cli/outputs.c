#include "cli/outputs.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { MAX_LINKS = 40 };

// Paths are kept rather than inodes, since a file may be replaced during a session.
struct Source {
    Source *next;
    SourceKind kind;
    char path[];
};

bool sources_add(Session *session, Source **sources, SourceKind kind, const char *path) {
    for (const Source *source = *sources; source; source = source->next) {
        if (source->kind == kind && strcmp(source->path, path) == 0) {
            return true;
        }
    }
    Source *source = session_allocate(session, 1, sizeof *source + strlen(path) + 1);
    if (!source) {
        return false;
    }
    *source = (Source){*sources, kind};
    memcpy(source->path, path, strlen(path));
    *sources = source;
    return true;
}

typedef struct DataFiles {
    Session *session;
    Source **sources;
    bool failed;
} DataFiles;

static void add_data_file(void *user, const char *path) {
    DataFiles *files = user;
    files->failed =
        files->failed || !sources_add(files->session, files->sources, SOURCE_WEIGHTS, path);
}

static bool add_data_files(Session *session, Source **sources, const char *path) {
    DataFiles files = {session, sources};
    tl_status status = tl_import_data_files(session->vm, path, add_data_file, &files);
    // Loading says better what is wrong with a file that cannot be read, and then nothing is
    // written.
    bool will_not_load = status == TL_PROGRAM_ERROR || status == TL_INPUT_ERROR;
    return (will_not_load || succeeded(session, status)) && !files.failed;
}

bool sources_add_program(Session *session, Source **sources, const char *path) {
    return add_data_files(session, sources, path) &&
           sources_add(session, sources, SOURCE_PROGRAM, path);
}

bool sources_add_linked(Session *session, Source **sources, const char *path) {
    return add_data_files(session, sources, path) &&
           sources_add(session, sources, SOURCE_LINKED, path);
}

// Both a parameter's name and a path may hold an equals sign, so each reading that exists counts.
static bool add_given(Session *session, Source **sources, const Given *given) {
    SourceKind kind = given->is_weight ? SOURCE_WEIGHTS : SOURCE_TENSORS;
    for (const char *path = given->text;; path++) {
        if (access(path, F_OK) == 0 && !(sources_add(session, sources, kind, path) &&
                                         add_data_files(session, sources, path))) {
            return false;
        }
        path = strchr(path, '=');
        if (!path) {
            return true;
        }
    }
}

bool sources_add_options(Session *session, Source **sources) {
    const Options *options = &session->options;
    bool going = !options->labels || sources_add(session, sources, SOURCE_LABELS, options->labels);
    for (int i = 0; going && i < options->given_count; i++) {
        going = add_given(session, sources, &options->given[i]);
    }
    for (int i = 0; going && i < options->library_count; i++) {
        going = sources_add(session, sources, SOURCE_LIBRARY, options->libraries[i]);
    }
    for (size_t i = 0; going && i < options->link_count; i++) {
        going = sources_add_linked(session, sources, options->links[i].path);
    }
    return going;
}

void sources_release(Source *sources) {
    while (sources) {
        Source *next = sources->next;
        free(sources);
        sources = next;
    }
}

// The name that writing to a path replaces or creates, after symbolic links.
typedef struct Destination {
    char folder[PATH_MAX];
    char name[PATH_MAX];
    bool is_descriptor; // such as /dev/stdout, which is appended to
} Destination;

static Destination destination_of(const char *path) {
    Destination found = {0};
    char current[2 * PATH_MAX];
    snprintf(current, sizeof current, "%s", path);
    for (int links = 0; links < MAX_LINKS; links++) {
        char target[PATH_MAX] = "";
        bool is_link = readlink(current, target, sizeof target - 1) > 0;
        const char *slash = strrchr(current, '/');
        snprintf(found.name, sizeof found.name, "%.*s", PATH_MAX - 1, slash ? slash + 1 : current);
        snprintf(found.folder, sizeof found.folder, "%.*s", PATH_MAX - 1, dirname(current));
        struct statfs file_system;
        found.is_descriptor =
            statfs(found.folder, &file_system) == 0 && file_system.f_type == PROC_SUPER_MAGIC;
        if (!is_link || found.is_descriptor) {
            break;
        }
        snprintf(current, sizeof current, "%s/%s", *target == '/' ? "" : found.folder, target);
    }
    return found;
}

static bool are_one(int describe(const char *, struct stat *), const char *first,
                    const char *second) {
    struct stat a;
    struct stat b;
    return describe(first, &a) == 0 && describe(second, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static bool is_pipe_or_device(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 && !S_ISREG(file.st_mode);
}

// Two outputs can collide before either exists.
static bool outputs_collide(const char *first, const char *second) {
    Destination a = destination_of(first);
    Destination b = destination_of(second);
    return !(a.is_descriptor && b.is_descriptor) &&
           (are_one(stat, first, second) ||
            (strcmp(a.name, b.name) == 0 && are_one(stat, a.folder, b.folder)));
}

static bool is_harmed(const Source *source, const char *path, unsigned updatable) {
    if (source->kind == SOURCE_OUTPUT) {
        return outputs_collide(source->path, path);
    }
    return are_one(stat, source->path, path) &&
           !(source->kind & updatable && are_one(lstat, source->path, path));
}

static const char *describe_kind(SourceKind kind) {
    return kind == SOURCE_TENSORS   ? "the input"
           : kind == SOURCE_WEIGHTS ? "the weights"
           : kind == SOURCE_LABELS  ? "the labels"
           : kind == SOURCE_LIBRARY ? "the library"
           : kind == SOURCE_LINKED  ? "the linked program"
           : kind == SOURCE_OUTPUT  ? "the other output"
                                    : "the program's file";
}

Conflict find_conflict(const Source *sources, const char *path, unsigned updatable) {
    Conflict conflict = {""};
    const Source *source = is_pipe_or_device(path) ? NULL : sources;
    while (source && !is_harmed(source, path, updatable)) {
        source = source->next;
    }
    if (source) {
        snprintf(conflict.text, sizeof conflict.text, "writing %.200s would overwrite %s %.200s",
                 path, describe_kind(source->kind), source->path);
    }
    return conflict;
}

bool check_output(Session *session, const Source *sources, const char *path, unsigned updatable) {
    Conflict conflict = find_conflict(sources, path, updatable);
    return !*conflict.text || fail(session, EXIT_USAGE, "%s", conflict.text);
}

// The library has the last word, but only once the run is over.
static bool check_folder(Session *session, const char *path) {
    Destination destination = destination_of(path);
    return destination.is_descriptor || is_pipe_or_device(path) ||
           access(destination.folder, W_OK) == 0 ||
           fail(session, EXIT_INPUT, "cannot write %s: %s", path, strerror(errno));
}

static bool claim(Session *session, Source **sources, const char *path, unsigned updatable) {
    return !path ||
           (check_output(session, *sources, path, updatable) && check_folder(session, path) &&
            sources_add(session, sources, SOURCE_OUTPUT, path));
}

bool claim_outputs(Session *session, Source **sources, unsigned updatable) {
    const Options *options = &session->options;
    if (!options->output && !options->profile_path && !options->dump) {
        return true;
    }
    const char *program = options->operands[0];
    bool prints = !options->output || options->top;
    return (strcmp(program, "-") == 0 ? sources_add(session, sources, SOURCE_PROGRAM, "/dev/stdin")
                                      : sources_add_program(session, sources, program)) &&
           sources_add_options(session, sources) &&
           (!prints || sources_add(session, sources, SOURCE_OUTPUT, "/dev/stdout")) &&
           claim(session, sources, options->output, updatable) &&
           claim(session, sources, options->profile_path, 0);
}
