#include "cli/top.h"

#include <cjson/cJSON.h>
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
    char **labels; // NULL without --labels or a ZipMap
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

// The keys of a ZipMap result are its classes' names.
static bool take_keys(Session *session, Ranking *ranking, size_t result) {
    char property[64];
    snprintf(property, sizeof property, "result.%zu.keys", result);
    bool is_named = tl_result_name(session->entry, result);
    cJSON *keys = is_named ? cJSON_Parse(tl_property(session->module, property)) : NULL;
    bool done = true;
    if (keys && (size_t)cJSON_GetArraySize(keys) == ranking->class_count) {
        ranking->labels = session_allocate(session, ranking->class_count, sizeof *ranking->labels);
        done = ranking->labels;
        char **label = ranking->labels;
        for (const cJSON *key = keys->child; done && key; key = key->next, label++) {
            *label = cJSON_IsString(key) ? strdup(key->valuestring) : cJSON_PrintUnformatted(key);
            done = *label || fail(session, EXIT_RUNTIME, "out of memory");
        }
    }
    cJSON_Delete(keys);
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

static bool print_rows(Session *session, const tl_tensor *scores, size_t result) {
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
    bool done = ranking.classes && (session->options.labels ? read_labels(session, &ranking)
                                                            : take_keys(session, &ranking, result));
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

// Its rank is -1 unless the field is a tensor. The dimensions last only as long as `*out_field`.
static tl_tensor view_field(tl_vm *vm, const tl_value *tuple, size_t index, tl_value **out_field) {
    tl_tensor view;
    bool is_tensor = tl_field_get(vm, tuple, index, out_field) == TL_OK &&
                     tl_tensor_view(vm, *out_field, &view) == TL_OK;
    return is_tensor ? view : (tl_tensor){.rank = -1};
}

static bool is_float(tl_dtype dtype) { return dtype >= TL_FLOAT16 && dtype <= TL_FLOAT64; }

// A classifier may first give a label for each row. Its scores are then the floats with those rows.
static size_t find_scores(tl_vm *vm, const tl_value *tuple) {
    tl_value *first;
    tl_tensor labels = view_field(vm, tuple, 0, &first);
    int rank = labels.rank - (labels.dtype == TL_UTF8);
    bool are_labels =
        !is_float(labels.dtype) && (rank == 0 || rank == 1 || (rank == 2 && labels.dims[1] == 1));
    size_t found = 0;
    for (size_t i = 1; are_labels && !found && i < tl_field_count(tuple); i++) {
        tl_value *field;
        tl_tensor scores = view_field(vm, tuple, i, &field);
        bool has_rows =
            rank ? scores.rank >= 2 && scores.dims[0] == labels.dims[0] : scores.rank >= 1;
        found = has_rows && is_float(scores.dtype) ? i : 0;
        tl_value_release(field);
    }
    tl_value_release(first);
    return found;
}

bool print_top(Session *session, tl_value *result) {
    tl_vm *vm = session->vm;
    tl_value *field = NULL;
    tl_value *reals = NULL;
    tl_tensor scores;
    bool is_tuple = tl_value_kind(result) == TL_TUPLE;
    size_t index = is_tuple ? find_scores(vm, result) : 0;
    bool done =
        (!is_tuple || succeeded(session, tl_field_get(vm, result, index, &field))) &&
        succeeded(session, tl_tensor_convert(vm, is_tuple ? field : result, TL_FLOAT64, &reals)) &&
        succeeded(session, tl_tensor_view(vm, reals, &scores));
    done = done ? print_rows(session, &scores, index) : fail_within("in the scores for --top");
    tl_value_release(field);
    tl_value_release(reals);
    return done;
}
