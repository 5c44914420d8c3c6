#include "api/values/print_tensor.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "vm/core/utf8.h"
#include "vm/value/string_tensor.h"

enum {
    LINE_WIDTH = 75,
    MAX_FRACTION = 8,
    SUMMARY_THRESHOLD = 1000, // a larger tensor shows only the edges of each axis
    EDGE_ITEMS = 3,
};

typedef struct Word {
    char text[48];
} Word;

// What the elements that are shown have in common, so that they form columns.
typedef struct Printer {
    Text *text;
    const Tensor *tensor;
    const Tensor *strings; // of which `tensor` is then the outline, or NULL
    int64_t strides[MAX_RANK];
    int margin;
    int column;
    double largest; // of the magnitudes that are finite and not zero
    double smallest;
    bool is_scientific;
    int whole_width;
    int fraction_width;
    int exponent_width;
    int width;
} Printer;

static double round_to_dtype(double value, DType dtype) {
    uint64_t element;
    element_set_real(&element, dtype, 0, value);
    return element_as_real(&element, dtype, 0);
}

// The fewest digits that read back as this finite value, in the form "1.5e+02".
static Word shortest_digits(double value, DType dtype) {
    Word word;
    for (int precision = 0; precision < DBL_DECIMAL_DIG; precision++) {
        snprintf(word.text, sizeof word.text, "%#.*e", precision, value);
        if (round_to_dtype(strtod(word.text, NULL), dtype) == value) {
            break;
        }
    }
    return word;
}

static int whole_digits(const Word *word) { return (int)strcspn(word->text, "."); }

static int fraction_digits(const Word *word) {
    return (int)strcspn(strchr(word->text, '.') + 1, "e");
}

static int exponent_of(const Word *word) {
    return (int)strtol(strchr(word->text, 'e') + 1, NULL, 10);
}

// A finite value with as few digits as identify it. Beyond a scalar, the whole part keeps all its
// digits and the fraction is rounded to MAX_FRACTION.
static Word real_word(const Tensor *tensor, double value, bool is_scientific) {
    Word word = shortest_digits(value, tensor->dtype);
    int fraction = fraction_digits(&word) - (is_scientific ? 0 : exponent_of(&word));
    bool is_shortest = tensor->rank == 0 || (fraction >= 0 && fraction <= MAX_FRACTION);
    double shown = is_shortest ? strtod(word.text, NULL) : value;
    fraction = (int)max_int(0, is_shortest ? fraction : min_int(fraction, MAX_FRACTION));
    snprintf(word.text, sizeof word.text, is_scientific ? "%#.*e" : "%#.*f", fraction, shown);
    char *end = word.text + strcspn(word.text, "e");
    char *kept = end;
    while (kept[-1] == '0') {
        kept--;
    }
    memmove(kept, end, strlen(end) + 1);
    return word;
}

// A bool, an integer, NaN or an infinity.
static Word plain_word(const Tensor *tensor, int64_t index) {
    Word word;
    int64_t integer = element_as_int(tensor->data, tensor->dtype, index);
    if (tensor->dtype == DTYPE_BOOL) {
        snprintf(word.text, sizeof word.text, "%s", integer ? "True" : "False");
    } else if (dtype_in(tensor->dtype, FLOATS)) {
        snprintf(word.text, sizeof word.text, "%s",
                 !integer      ? "nan"
                 : integer > 0 ? "inf"
                               : "-inf");
    } else if (tensor->dtype == DTYPE_UINT64) {
        snprintf(word.text, sizeof word.text, "%" PRIu64, (uint64_t)integer);
    } else {
        snprintf(word.text, sizeof word.text, "%" PRId64, integer);
    }
    return word;
}

static bool read_finite_real(const Tensor *tensor, int64_t index, double *out_value) {
    *out_value = element_as_real(tensor->data, tensor->dtype, index);
    return dtype_in(tensor->dtype, FLOATS) && isfinite(*out_value);
}

static void print_scalar(Text *text, const Tensor *tensor) {
    double value;
    if (!read_finite_real(tensor, 0, &value)) {
        text_format(text, "%s", plain_word(tensor, 0).text);
        return;
    }
    bool is_scientific = value != 0 && (fabs(value) < 1e-4 || fabs(value) >= 1e16);
    Word word = real_word(tensor, value, is_scientific);
    int whole = whole_digits(&word);
    const char *point = fraction_digits(&word) ? "." : is_scientific ? "" : ".0";
    text_format(text, "%.*s%s%s", whole, word.text, point, word.text + whole + 1);
}

// The index along an axis that is shown after `index`.
static int64_t next_shown(const Tensor *tensor, int axis, int64_t index) {
    bool is_cut = tensor->count > SUMMARY_THRESHOLD && tensor->dims[axis] > 2 * EDGE_ITEMS;
    return is_cut && index == EDGE_ITEMS - 1 ? tensor->dims[axis] - EDGE_ITEMS : index + 1;
}

// Many short axes leave nothing to cut, so printing can take long. A stop fails the text.
static bool may_go_on(const Printer *printer) {
    Text *text = printer->text;
    text->failed = text->failed || !context_poll(text->context);
    return !text->failed;
}

static void survey(Printer *printer, int axis, int64_t start,
                   void (*measure)(Printer *printer, int64_t index)) {
    const Tensor *tensor = printer->tensor;
    if (axis == tensor->rank) {
        measure(printer, start);
        return;
    }
    for (int64_t i = 0; i < tensor->dims[axis] && may_go_on(printer);
         i = next_shown(tensor, axis, i)) {
        survey(printer, axis + 1, start + i * printer->strides[axis], measure);
    }
}

static void measure_range(Printer *printer, int64_t index) {
    double value;
    if (read_finite_real(printer->tensor, index, &value) && value != 0) {
        printer->largest = fmax(printer->largest, fabs(value));
        printer->smallest = fmin(printer->smallest, fabs(value));
    }
}

static void widen(int *width, int wanted) { *width = (int)max_int(*width, wanted); }

static void measure_widths(Printer *printer, int64_t index) {
    double value;
    if (!read_finite_real(printer->tensor, index, &value)) {
        widen(&printer->width, (int)strlen(plain_word(printer->tensor, index).text));
        return;
    }
    Word word = real_word(printer->tensor, value, printer->is_scientific);
    widen(&printer->whole_width, whole_digits(&word));
    widen(&printer->fraction_width, fraction_digits(&word));
    widen(&printer->exponent_width, (int)strlen(word.text + strcspn(word.text, "e")));
    widen(&printer->width,
          printer->whole_width + 1 + printer->fraction_width + printer->exponent_width);
}

static void choose_format(Printer *printer) {
    DType dtype = printer->tensor->dtype;
    printer->smallest = INFINITY;
    survey(printer, 0, 0, measure_range);
    printer->is_scientific =
        printer->largest > 0 &&
        (printer->largest >= 1e8 || printer->smallest < round_to_dtype(1e-4, dtype) ||
         round_to_dtype(printer->largest / printer->smallest, dtype) > 1000);
    printer->width = dtype == DTYPE_BOOL ? (int)strlen("False") : 0;
    survey(printer, 0, 0, measure_widths);
}

// Escapes what could steer a terminal, and the quote unless that is 0. Gives the columns that it
// takes, and only counts them if `text` is NULL.
static int print_string(Text *text, String string, char quote) {
    int64_t columns = 0;
    for (size_t at = 0; at < string.size;) {
        uint32_t code;
        int length = utf8_decode(string.bytes + at, string.size - at, &code);
        const char *escape = code == '\n' ? "n" : code == '\t' ? "t" : code == '\r' ? "r" : NULL;
        Word word;
        if (escape || (quote && (code == '\\' || code == (uint32_t)quote))) {
            columns += snprintf(word.text, sizeof word.text, "\\%c", escape ? *escape : (char)code);
        } else if (!length || is_control_character(code)) {
            columns += snprintf(word.text, sizeof word.text, "\\x%02x",
                                length ? code : (uint8_t)string.bytes[at]);
        } else {
            snprintf(word.text, sizeof word.text, "%.*s", length, string.bytes + at);
            columns++;
        }
        if (text) {
            text_format(text, "%s", word.text);
        }
        at += (size_t)max_int(length, 1);
    }
    return (int)min_int(columns, LINE_WIDTH);
}

static char quote_for(String string) {
    return memchr(string.bytes, '\'', string.size) && !memchr(string.bytes, '"', string.size)
               ? '"'
               : '\'';
}

static int element_width(const Printer *printer, int64_t index) {
    String string = printer->strings ? string_at(printer->strings, index) : (String){0};
    return printer->strings ? print_string(NULL, string, quote_for(string)) + 2 : printer->width;
}

static void print_element(const Printer *printer, int64_t index) {
    double value;
    Word word;
    if (printer->strings) {
        String string = string_at(printer->strings, index);
        char quote = quote_for(string);
        text_append(printer->text, &quote, 1);
        print_string(printer->text, string, quote);
        text_append(printer->text, &quote, 1);
    } else if (!read_finite_real(printer->tensor, index, &value)) {
        text_format(printer->text, "%*s", printer->width, plain_word(printer->tensor, index).text);
    } else if (printer->is_scientific) {
        snprintf(word.text, sizeof word.text, "%#.*e", printer->fraction_width, value);
        int exponent = exponent_of(&word);
        *strchr(word.text, 'e') = '\0';
        text_format(printer->text, "%*se%+0*d", printer->width - printer->exponent_width, word.text,
                    printer->exponent_width - 1, exponent);
    } else {
        word = real_word(printer->tensor, value, false);
        int padding = printer->fraction_width - fraction_digits(&word);
        text_format(printer->text, "%*s%*s", printer->width - padding, word.text, padding, "");
    }
}

// Moves on to where the next item of an axis goes. An item of the last axis is `width` long.
static void separate(Printer *printer, int axis, int width) {
    Text *text = printer->text;
    int indent = printer->margin + axis + 1;
    int lines = printer->tensor->rank - axis - 1;
    if (lines == 0 && printer->column + 1 + width < LINE_WIDTH - axis) {
        text_append(text, " ", 1);
        printer->column += 1 + width;
        return;
    }
    while (!text->failed && text->data[text->size - 1] == ' ') {
        text->size--;
    }
    for (int i = 0; i < max_int(lines, 1); i++) {
        text_append(text, "\n", 1);
    }
    text_format(text, "%*s", indent, "");
    printer->column = indent + width;
}

static void print_axis(Printer *printer, int axis, int64_t start) {
    const Tensor *tensor = printer->tensor;
    if (axis == tensor->rank) {
        print_element(printer, start);
        return;
    }
    text_append(printer->text, "[", 1);
    printer->column = printer->margin + axis + 1 + element_width(printer, start);
    for (int64_t i = 0; i < tensor->dims[axis] && may_go_on(printer);) {
        print_axis(printer, axis + 1, start + i * printer->strides[axis]);
        int64_t next = next_shown(tensor, axis, i);
        if (next > i + 1) {
            separate(printer, axis, (int)strlen("..."));
            text_format(printer->text, "...");
        }
        if (next < tensor->dims[axis]) {
            separate(printer, axis, element_width(printer, start + next * printer->strides[axis]));
        }
        i = next;
    }
    text_append(printer->text, "]", 1);
}

void tensor_print(Text *text, const Tensor *tensor, int column) {
    const Tensor *strings = tensor->dtype == DTYPE_UTF8 ? tensor : NULL;
    Tensor shown = strings ? strings_outline(strings) : *tensor;
    if (shown.rank == 0 && strings) {
        text_append(text, "", 0);
        print_string(text, string_at(strings, 0), 0);
    } else if (shown.rank == 0) {
        print_scalar(text, tensor);
    } else if (shown.count == 0) {
        text_format(text, "[]");
    } else {
        Printer printer = {text, &shown, strings, .margin = column};
        dims_strides(shown.dims, shown.rank, printer.strides);
        if (!strings) {
            choose_format(&printer);
        }
        print_axis(&printer, 0, 0);
    }
}
