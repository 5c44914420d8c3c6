#include "cli/inspect/profile.h"

#include <cjson/cJSON.h>
#include <limits.h>
#include <math.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/inspect/shapes.h"
#include "cli/terminal.h"

enum { MAX_EVENTS = 500000, MAX_ROWS_SHOWN = 100 };

// In characters.
enum {
    NUMBERS_WIDTH = 39,
    GAP = 2,
    MAX_COLUMN_WIDTH = 32,
    SHAPES_INDENT = 14,
    MIN_LINE_WIDTH = 60,
};

typedef struct Row {
    char *name;
    char *place;
    char *shapes; // of its first step
    size_t steps;
    double seconds;
    double flops;
    struct Row *earlier;
} Row;

typedef struct Table {
    void *tree; // of rows, for `tsearch`
    Row *last;
    size_t count;
} Table;

struct Profile {
    Table by_line;
    Table by_operator;
    const char *path;
    FILE *trace; // to memory, so that the file can be written whole
    char *trace_text;
    size_t trace_size;
    bool is_incomplete;
    size_t steps;
    double seconds;
};

Profile *profile_open(Session *session, const char *path) {
    Profile *profile = session_allocate(session, 1, sizeof *profile);
    if (!profile || !path) {
        return profile;
    }
    profile->path = path;
    profile->trace = open_memstream(&profile->trace_text, &profile->trace_size);
    if (!profile->trace) {
        session_report(session, EXIT_RUNTIME, "out of memory");
        free(profile);
        return NULL;
    }
    fputs("{\"traceEvents\": [", profile->trace);
    return profile;
}

// Events follow each other without gaps, so that the time it takes to write them does not show.
static bool write_event(const Profile *profile, const tl_step *step) {
    cJSON *event = cJSON_CreateObject();
    double start = round(1e9 * profile->seconds);
    double end = round(1e9 * (profile->seconds + step->seconds));
    cJSON *details;
    bool is_complete = cJSON_AddStringToObject(event, "name", step->name) &&
                       cJSON_AddStringToObject(event, "ph", "X") &&
                       cJSON_AddNumberToObject(event, "pid", 1) &&
                       cJSON_AddNumberToObject(event, "tid", 1) &&
                       cJSON_AddNumberToObject(event, "ts", start / 1e3) &&
                       cJSON_AddNumberToObject(event, "dur", (end - start) / 1e3) &&
                       (details = cJSON_AddObjectToObject(event, "args")) != NULL &&
                       cJSON_AddStringToObject(details, "place", step->place) &&
                       cJSON_AddStringToObject(details, "shapes", step_shapes(step).text) &&
                       cJSON_AddNumberToObject(details, "flops", step->flops);
    char *text = is_complete ? cJSON_PrintUnformatted(event) : NULL;
    is_complete = text && fprintf(profile->trace, "%s\n%s", profile->steps ? "," : "", text) > 0;
    cJSON_free(text);
    cJSON_Delete(event);
    return is_complete;
}

static int compare_keys(const void *first, const void *second) {
    const Row *a = first;
    const Row *b = second;
    int order = strcmp(a->place, b->place);
    return order ? order : strcmp(a->name, b->name);
}

static void free_row(void *item) {
    Row *row = item;
    free(row->name);
    free(row->place);
    free(row->shapes);
    free(row);
}

static Row *add_row(Table *table, const tl_step *step, const char *place) {
    Row *row = malloc(sizeof *row);
    if (!row) {
        return NULL;
    }
    *row = (Row){strdup(step->name), strdup(place), strdup(*place ? step_shapes(step).text : "")};
    if (!row->name || !row->place || !row->shapes || !tsearch(row, &table->tree, compare_keys)) {
        free_row(row);
        return NULL;
    }
    row->earlier = table->last;
    table->last = row;
    table->count++;
    return row;
}

static bool count_step(Table *table, const tl_step *step, const char *place) {
    Row **found = tfind(&(Row){(char *)step->name, (char *)place}, &table->tree, compare_keys);
    Row *row = found ? *found : add_row(table, step, place);
    if (row) {
        row->steps++;
        row->seconds += step->seconds;
        row->flops += step->flops;
    }
    return row;
}

const char *profile_add(Profile *profile, const tl_step *step) {
    bool added = profile->trace ? profile->steps >= MAX_EVENTS || write_event(profile, step)
                                : count_step(&profile->by_line, step, step->place) &&
                                      count_step(&profile->by_operator, step, "");
    profile->is_incomplete |= !added;
    profile->steps++;
    profile->seconds += step->seconds;
    return added ? NULL : "out of memory";
}

static int slowest_first(const void *first, const void *second) {
    const Row *a = first;
    const Row *b = second;
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

typedef struct Cell {
    char text[sizeof(Shapes)];
} Cell;

static bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }

static int smaller(int a, int b) { return a < b ? a : b; }

static int larger(int a, int b) { return a > b ? a : b; }

// Long text loses its middle: a fused name starts with its main operator, and a place ends with its
// line.
static Cell shorten(const char *text, int width) {
    Cell cell;
    width = smaller(width, sizeof cell.text - 1);
    size_t length = strlen(text);
    if (length <= (size_t)width) {
        memcpy(cell.text, text, length + 1);
        return cell;
    }
    int head = (width - 3) / 2;
    const char *tail = text + length - (width - 3 - head);
    while (head && continues_character(text[head])) {
        head--;
    }
    while (continues_character(*tail)) {
        tail++;
    }
    snprintf(cell.text, sizeof cell.text, "%.*s...%s", head, text, tail);
    return cell;
}

// `net.onnx: Add node "sum": a, b -> c` becomes `net.onnx: sum`, since only the name tells one row
// from the next.
static Cell brief_place(const char *place) {
    Cell cell;
    const char *opening = strstr(place, " node \"");
    const char *name = opening ? opening + strlen(" node \"") : NULL;
    const char *end = name ? strstr(name, "\": ") : NULL;
    if (!end) {
        return shorten(place, INT_MAX);
    }
    const char *space = memrchr(place, ' ', (size_t)(opening - place));
    snprintf(cell.text, sizeof cell.text, "%.*s%.*s", space ? (int)(space + 1 - place) : 0, place,
             (int)(end - name), name);
    return cell;
}

typedef struct Widths {
    int name;
    int place; // 0 in the table by operator
    int shapes;
    bool has_shapes_below;
} Widths;

// Names and places share what the numbers leave of a line. Shapes that do not fit go below them.
static Widths fit_columns(const Row *rows, size_t count) {
    Widths widths = {sizeof "operator" - 1, *rows->place ? sizeof "line" - 1 : 0};
    for (const Row *row = rows; row < rows + count; row++) {
        widths.name = larger(widths.name, (int)strnlen(row->name, MAX_COLUMN_WIDTH));
        widths.place =
            larger(widths.place, (int)strnlen(brief_place(row->place).text, MAX_COLUMN_WIDTH));
        widths.shapes = larger(widths.shapes, (int)strlen(row->shapes));
    }
    int line = larger(terminal_width(), MIN_LINE_WIDTH);
    int room = line - NUMBERS_WIDTH - (widths.place ? GAP : 0);
    widths.name = smaller(widths.name, larger(room / 2, room - widths.place));
    widths.place = smaller(widths.place, room - widths.name);
    widths.has_shapes_below = widths.name + widths.place + GAP + widths.shapes > room;
    widths.shapes = line - SHAPES_INDENT;
    return widths;
}

static void print_words(const Widths *widths, const char *name, const char *place,
                        const char *shapes) {
    char line[3 * sizeof(Cell) + SHAPES_INDENT + 8];
    Cell cells[] = {shorten(name, widths->name), shorten(place, widths->place),
                    shorten(shapes, widths->shapes)};
    if (!widths->place) {
        snprintf(line, sizeof line, "%s\n", cells[0].text);
    } else if (widths->has_shapes_below) {
        snprintf(line, sizeof line, "%-*s  %s\n%*s%s\n", widths->name, cells[0].text, cells[1].text,
                 SHAPES_INDENT, "", cells[2].text);
    } else {
        snprintf(line, sizeof line, "%-*s  %-*s  %s\n", widths->name, cells[0].text, widths->place,
                 cells[1].text, cells[2].text);
    }
    print_error(line);
}

static void print_rows(const Row *rows, size_t count, double total, double calls) {
    Widths widths = fit_columns(rows, count);
    fprintf(stderr, "\n%12s %6s %8s %8s  ", "microseconds", "share", "steps", "GFLOP/s");
    print_words(&widths, "operator", widths.place ? "line" : "", "shapes");
    for (const Row *row = rows; row < rows + count; row++) {
        char rate[32] = "-";
        if (row->flops > 0 && row->seconds > 0) {
            snprintf(rate, sizeof rate, "%.2f", row->flops / row->seconds / 1e9);
        }
        fprintf(stderr, "%12.2f %5.1f%% %8.0f %8s  ", 1e6 * row->seconds / calls,
                total > 0 ? 100 * row->seconds / total : 0, (double)row->steps / calls, rate);
        print_words(&widths, row->name, brief_place(row->place).text, row->shapes);
    }
}

static bool print_table(Session *session, const Table *table, double total, double calls) {
    Row *rows = session_allocate(session, table->count, sizeof *rows);
    if (!rows) {
        return false;
    }
    size_t count = table->count;
    for (const Row *row = table->last; row; row = row->earlier) {
        rows[--count] = *row;
    }
    qsort(rows, table->count, sizeof *rows, slowest_first);
    print_rows(rows, table->count < MAX_ROWS_SHOWN ? table->count : MAX_ROWS_SHOWN, total, calls);
    if (table->count > MAX_ROWS_SHOWN) {
        fprintf(stderr, "and %zu quicker ones\n", table->count - MAX_ROWS_SHOWN);
    }
    free(rows);
    return true;
}

static bool print_tables(Session *session, const Profile *profile, double calls) {
    fprintf(stderr, "profile: %.0f steps and %.2f microseconds in operators, for one call\n",
            (double)profile->steps / calls, 1e6 * profile->seconds / calls);
    return !profile->steps ||
           (print_table(session, &profile->by_operator, profile->seconds, calls) &&
            print_table(session, &profile->by_line, profile->seconds, calls));
}

static bool finish_trace(Session *session, Profile *profile) {
    if (profile->steps > MAX_EVENTS) {
        fprintf(stderr, "profile: the trace has the first %d steps of %zu\n", MAX_EVENTS,
                profile->steps);
    }
    bool is_whole = fputs("\n]}\n", profile->trace) >= 0 && !profile->is_incomplete;
    is_whole = fclose(profile->trace) == 0 && is_whole && profile->trace_text;
    fflush(stdout);
    bool done =
        is_whole ? succeeded(session, tl_text_save(session->vm, profile->path, profile->trace_text))
                 : fail(session, EXIT_RUNTIME, "cannot write %s: out of memory", profile->path);
    free(profile->trace_text);
    return done;
}

bool profile_close(Session *session, Profile *profile, size_t call_count) {
    progress_hide();
    bool done = profile->trace ? finish_trace(session, profile)
                               : print_tables(session, profile, (double)call_count);
    tdestroy(profile->by_line.tree, free_row);
    tdestroy(profile->by_operator.tree, free_row);
    free(profile);
    return done;
}
