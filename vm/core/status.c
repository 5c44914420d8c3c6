#include "vm/core/status.h"

#include <stdio.h>
#include <string.h>

#include "vm/core/lines.h"
#include "vm/core/utf8.h"

void label_append(Label *label, const char *format, ...) {
    size_t used = strlen(label->text);
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(label->text + used, sizeof label->text - used, format, arguments);
    va_end(arguments);
    if (used + (size_t)length >= sizeof label->text) {
        memcpy(label->text + sizeof label->text - sizeof "...", "...", sizeof "...");
    }
}

// The length of the character that starts here, or 0 if it is malformed or a control.
static int printable_length(const char *text) {
    uint32_t code;
    int length = utf8_decode(text, LONGEST_CHARACTER, &code);
    return is_control_character(code) ? 0 : length;
}

void replace_controls(char *text) {
    while (*text) {
        int length = printable_length(text);
        if (!length) {
            *text = *text == '\t' ? ' ' : '?';
        }
        text += length ? length : 1;
    }
}

void status_clear(Status *status) {
    status->code = STATUS_OK;
    status->count = 0;
    status->dropped = 0;
}

void status_set(Status *status, StatusCode code, const char *format, va_list arguments) {
    status_clear(status);
    status->code = code;
    status_push(status, format, arguments);
}

// One node of an imported model becomes several operators, whose names mean nothing to its author.
// Once a cause has both its node and its frame "in OPERATOR(OPERANDS)", they speak of the node.
static void blame_node(Status *status) {
    char *cause = status->frames[0].message;
    char *call = status->frames[1].message;
    if (status->count != 2 || strncmp(call, "in ", strlen("in ")) != 0) {
        return;
    }
    const Place *place = &status->frames[!status->frames[0].place.file[0]].place;
    const char *name = call + strlen("in ");
    size_t length = strcspn(name, " (");
    if (!place->file[0] || place->line || name[length] != '(') {
        return;
    }
    char text[STATUS_MESSAGE_SIZE];
    if (strncmp(cause, name, length) == 0 && cause[length] == ' ') {
        snprintf(text, sizeof text, "%.*s%s", (int)strcspn(place->excerpt, " "), place->excerpt,
                 cause + length);
        memcpy(cause, text, sizeof text);
    }
    const char *operands = name + length + 1;
    int size = (int)strlen(operands) - 1;
    snprintf(text, sizeof text, "with %.*s%s", size, operands, size ? "" : "no operands");
    if (strncmp(name, "require(", length + 1) == 0) {
        snprintf(text, sizeof text, "in a check of the node's operands");
    }
    memcpy(call, text, sizeof text);
}

void status_push(Status *status, const char *format, va_list arguments) {
    if (status->count == STATUS_MAX_FRAMES) {
        status->dropped++;
        return;
    }
    // An argument may be a message of this same stack.
    StatusFrame frame = {0};
    vsnprintf(frame.message, sizeof frame.message, format, arguments);
    replace_controls(frame.message);
    status->frames[status->count++] = frame;
    blame_node(status);
}

static uint32_t count_characters(const char *from, const char *to) {
    uint32_t count = 0;
    for (; from < to; from++) {
        count += !continues_character(*from);
    }
    return count;
}

// Copies the part of the line [start, end) around `at` that fits, cut between characters.
static void take_excerpt(Place *place, const char *start, const char *end, const char *at,
                         size_t length) {
    enum { ROOM = 150, LEAD = 60 };
    bool cut_front = end - start > ROOM && at - start > LEAD;
    const char *from = cut_front ? at - LEAD : start;
    while (from < at && continues_character(*from)) {
        from++;
    }
    const char *to = end - from > ROOM ? from + ROOM : end;
    while (to < end && to > at && continues_character(*to)) {
        to--;
    }
    snprintf(place->excerpt, sizeof place->excerpt, "%s%.*s%s", cut_front ? "..." : "",
             (int)(to - from), from, to < end ? "..." : "");
    replace_controls(place->excerpt);
    uint32_t marked = count_characters(at, (size_t)(to - at) < length ? to : at + length);
    place->mark_offset = count_characters(from, at) + (cut_front ? 3 : 0);
    place->mark_length = marked ? marked : 1;
}

void status_locate(Status *status, const Source *source, Span span) {
    if (!status->count || status->dropped || !source->text || span.offset > source->size) {
        return;
    }
    Place *place = &status->frames[status->count - 1].place;
    if (place->file[0]) {
        return;
    }
    Line line = source_line(source, span.offset);
    snprintf(place->file, sizeof place->file, "%.*s", line.file_length, line.file);
    replace_controls(place->file);

    const char *at = source->text + span.offset;
    const char *end = at;
    while (end < source->text + source->size && *end != '\n' && *end != '\r') {
        end++;
    }
    take_excerpt(place, line.start, end, at, span.length);
    if (!source->is_listing) {
        place->line = line.number;
        place->column = count_characters(line.start, at) + 1;
    }
    blame_node(status);
}

typedef struct Output {
    char *buffer;
    size_t size;
    size_t length;
} Output;

PRINTF_LIKE(2) static void put(Output *output, const char *format, ...) {
    size_t room = output->length < output->size ? output->size - output->length : 0;
    va_list arguments;
    va_start(arguments, format);
    char *end = room ? output->buffer + output->length : NULL;
    output->length += (size_t)vsnprintf(end, room, format, arguments);
    va_end(arguments);
}

static void put_quotation(Output *output, const Place *place) {
    if (!place->line) {
        put(output, " --> %s: %s\n", place->file, place->excerpt);
        return;
    }
    int margin = snprintf(NULL, 0, "%u", place->line);
    put(output, "%*s--> %s:%u:%u\n", margin, "", place->file, place->line, place->column);
    put(output, "%*s |\n%u | %s\n", margin, "", place->line, place->excerpt);
    put(output, "%*s | %*s", margin, "", (int)place->mark_offset, "");
    for (uint32_t i = 0; i < place->mark_length; i++) {
        put(output, "^");
    }
    put(output, "\n");
}

size_t status_render(const Status *status, char *buffer, size_t size) {
    Output output = {.size = size};
    output.buffer = buffer;
    put(&output, "%s", "");
    if (!status->count) {
        return 0;
    }
    put(&output, "error: %s\n", status->frames[0].message);
    // The innermost place is quoted in full, and the others are only named.
    int quoted = 0;
    while (quoted < status->count && !status->frames[quoted].place.file[0]) {
        quoted++;
    }
    if (quoted < status->count) {
        put_quotation(&output, &status->frames[quoted].place);
    }
    for (int i = 1; i < status->count; i++) {
        const Place *place = &status->frames[i].place;
        put(&output, "  %s", status->frames[i].message);
        if (i != quoted && place->line) {
            put(&output, " at %s:%u:%u", place->file, place->line, place->column);
        }
        put(&output, "\n");
    }
    if (status->dropped) {
        put(&output, "  and %zu more\n", status->dropped);
    }
    return output.length;
}
