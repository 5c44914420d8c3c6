#include "cli/top.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/terminal.h"

enum { MAX_LABEL_SIZE = 4096 };

typedef struct Class {
    double score;
    size_t index;
} Class;

typedef struct Ranking {
    size_t class_count;
    Class *classes;
    char **labels; // NULL without --labels
} Ranking;

static bool read_lines(Session *session, FILE *file, const Ranking *ranking) {
    const char *path = session->options.labels;
    char line[MAX_LABEL_SIZE];
    for (size_t i = 0; i < ranking->class_count; i++) {
        if (!fgets(line, sizeof line, file)) {
            return ferror(file)
                       ? fail(session, EXIT_INPUT, "cannot read %s: %s", path, strerror(errno))
                       : fail(session, EXIT_INPUT, "expected %zu labels in %s, but found %zu",
                              ranking->class_count, path, i);
        }
        if (!strchr(line, '\n') && !feof(file)) {
            return fail(session, EXIT_INPUT, "line %zu of %s is not text of under %d bytes", i + 1,
                        path, MAX_LABEL_SIZE - 1);
        }
        const char *label = line + (strncmp(line, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
        size_t length = strcspn(label, "\r\n");
        while (length && isblank((unsigned char)label[length - 1])) {
            length--;
        }
        ranking->labels[i] = strndup(label, length);
        if (!ranking->labels[i]) {
            return fail(session, EXIT_RUNTIME, "out of memory");
        }
    }
    // One line too many usually means that every label is off by one.
    char more;
    return fscanf(file, " %c", &more) != 1 ||
           fail(session, EXIT_INPUT, "expected %zu labels in %s, but found more",
                ranking->class_count, path);
}

static bool read_labels(Session *session, Ranking *ranking) {
    const char *path = session->options.labels;
    FILE *file = fopen(path, "r");
    if (!file) {
        return fail(session, EXIT_INPUT, "cannot read %s: %s", path, strerror(errno));
    }
    ranking->labels = session_allocate(session, ranking->class_count, sizeof *ranking->labels);
    bool done = ranking->labels && read_lines(session, file, ranking);
    fclose(file);
    return done;
}

// Best first. NaN ranks above everything, and ties keep their order.
static int compare_classes(const void *left, const void *right) {
    const Class *a = left;
    const Class *b = right;
    int order = isnan(a->score) || isnan(b->score) ? !isnan(a->score) - !isnan(b->score)
                                                   : (a->score < b->score) - (a->score > b->score);
    return order ? order : (a->index > b->index) - (a->index < b->index);
}

static void print_row(const Ranking *ranking, const double *scores, size_t top) {
    for (size_t i = 0; i < ranking->class_count; i++) {
        ranking->classes[i] = (Class){scores[i], i};
    }
    qsort(ranking->classes, ranking->class_count, sizeof *ranking->classes, compare_classes);
    for (size_t i = 0; i < top && i < ranking->class_count; i++) {
        const Class *class = &ranking->classes[i];
        print_text(i ? "   " : "");
        if (ranking->labels) {
            print_text(ranking->labels[class->index]);
        } else {
            printf("%zu", class->index);
        }
        printf(" (%.4f)", class->score);
    }
    print_text("\n");
}

static bool print_rows(Session *session, const tl_tensor *scores) {
    if (scores->rank == 0) {
        return fail(session, EXIT_USAGE,
                    "--top needs an axis of classes, but the result is a scalar");
    }
    if (scores->count == 0) {
        return true;
    }
    // Convolutional classifiers end in shapes such as (1, 1000, 1, 1).
    int axis = scores->rank - 1;
    while (axis > 1 && scores->dims[axis] == 1) {
        axis--;
    }
    Ranking ranking = {.class_count = (size_t)scores->dims[axis]};
    ranking.classes = session_allocate(session, ranking.class_count, sizeof *ranking.classes);
    bool done = ranking.classes && (!session->options.labels || read_labels(session, &ranking));
    for (size_t start = 0; done && start < (size_t)scores->count; start += ranking.class_count) {
        print_row(&ranking, (const double *)scores->data + start, session->options.top);
    }
    for (size_t i = 0; ranking.labels && i < ranking.class_count; i++) {
        free(ranking.labels[i]);
    }
    free(ranking.labels);
    free(ranking.classes);
    return done;
}

bool print_top(Session *session, tl_value *result) {
    tl_vm *vm = session->vm;
    tl_value *first = NULL;
    tl_value *reals = NULL;
    tl_tensor scores;
    bool is_tuple = tl_value_kind(result) == TL_TUPLE;
    bool done =
        (!is_tuple || succeeded(session, tl_field_get(vm, result, 0, &first))) &&
        succeeded(session, tl_tensor_convert(vm, is_tuple ? first : result, TL_FLOAT64, &reals)) &&
        succeeded(session, tl_tensor_view(vm, reals, &scores));
    done = done ? print_rows(session, &scores) : fail_within("in the scores for --top");
    tl_value_release(first);
    tl_value_release(reals);
    return done;
}
