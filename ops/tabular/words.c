// The operators that look into strings: for their words, and for the case of their letters.
#include <ctype.h>
#include <limits.h>
#include <locale.h>
#include <wchar.h>
#include <wctype.h>

#include "ops/tabular/strings.h"
#include "vm/core/map.h"

typedef struct Splitting {
    String delimiter; // empty for runs of white space
    int64_t most_splits;
    bool writes;
    int64_t most_parts; // these two are found if it does not write
    int64_t width;
} Splitting;

static String after(String string, size_t count) {
    return (String){string.bytes + count, string.size - count};
}

static String trimmed(String string) {
    while (string.size && isspace((unsigned char)string.bytes[string.size - 1])) {
        string.size--;
    }
    while (string.size && isspace((unsigned char)string.bytes[0])) {
        string = after(string, 1);
    }
    return string;
}

static size_t first_part_size(String string, String delimiter) {
    if (delimiter.size) {
        const char *found = memmem(string.bytes, string.size, delimiter.bytes, delimiter.size);
        return found ? (size_t)(found - string.bytes) : string.size;
    }
    size_t size = 0;
    while (size < string.size && !isspace((unsigned char)string.bytes[size])) {
        size++;
    }
    return size;
}

static bool split_string(OpCall *call, int64_t index, void *state) {
    Splitting *job = state;
    String rest = string_at(&call->in[0], index);
    int64_t count = 0;
    rest = job->delimiter.size ? rest : trimmed(rest);
    for (bool goes_on = rest.size; goes_on; count++) {
        size_t size = count == job->most_splits ? rest.size : first_part_size(rest, job->delimiter);
        if (job->writes) {
            set_string(&call->out[0], index * job->most_parts + count, (String){rest.bytes, size},
                       EMPTY_STRING);
        }
        job->width = max_int(job->width, (int64_t)size);
        goes_on = size < rest.size;
        rest = after(rest, goes_on ? size + job->delimiter.size : size);
        rest = job->delimiter.size ? rest : trimmed(rest);
    }
    job->most_parts = max_int(job->most_parts, count);
    if (job->writes) {
        ((int64_t *)call->out[1].data)[index] = count;
    }
    return true;
}

static bool split_all(OpCall *call, Splitting *job) {
    const char *delimiter = attr_string(call, "delimiter");
    job->delimiter = (String){delimiter, strlen(delimiter)};
    job->most_splits = attr_int(call, "maxsplit");
    return for_each_string(call, strings_outline(&call->in[0]).count, split_string, job);
}

static bool split_shape(OpCall *call) {
    bool is_known = op_has_values(call, 0);
    Splitting job = {.most_parts = is_known ? 0 : DIM_ANY, is_known ? 1 : DIM_ANY};
    if (!op_expect_rank(call, 0, 1, MAX_RANK - 1) || (is_known && !split_all(call, &job))) {
        return false;
    }
    Shape outline = outline_of(&call->in[0]);
    Shape parts = outline;
    shape_push(&parts, job.most_parts);
    return yield_strings(call, parts, job.width) && op_yield(call, DTYPE_INT64, &outline);
}

static bool split_kernel(OpCall *call) {
    const Tensor *parts = &call->out[0];
    if (parts->count) {
        memset(parts->data, 0, (size_t)parts->count);
    }
    return split_all(call, &(Splitting){.writes = true, parts->dims[parts->rank - 2]});
}

// A letter's other case may have more bytes, but never over twice as many.
static bool change_case_shape(OpCall *call) {
    int64_t width = strings_width(&call->in[0]);
    return yield_strings(call, outline_of(&call->in[0]), dim_add(width, width));
}

// Bytes that are not UTF-8 stay as they are.
static bool change_letters(OpCall *call, int64_t index, void *state) {
    wctrans_t mapping = *(const wctrans_t *)state;
    const Tensor *out = &call->out[0];
    char *to = (char *)out->data + index * strings_width(out);
    set_string(out, index, EMPTY_STRING, EMPTY_STRING);
    for (String rest = string_at(&call->in[0], index); rest.size;) {
        wchar_t letter;
        char changed[MB_LEN_MAX];
        size_t size = mbrtowc(&letter, rest.bytes, rest.size, &(mbstate_t){0});
        bool is_valid = size && size <= rest.size;
        size_t new_size = is_valid ? wcrtomb(changed, (wchar_t)towctrans((wint_t)letter, mapping),
                                             &(mbstate_t){0})
                                   : SIZE_MAX;
        size = is_valid ? size : 1;
        to = new_size <= 2 * size ? mempcpy(to, changed, new_size) : mempcpy(to, rest.bytes, size);
        rest = after(rest, size);
    }
    return true;
}

static bool change_case_kernel(OpCall *call) {
    locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!unicode) {
        return op_fail(call, "needs the system's locale C.UTF-8");
    }
    locale_t previous = uselocale(unicode);
    wctrans_t mapping = wctrans(attr_choice(call, "to") ? "toupper" : "tolower");
    bool done =
        for_each_string(call, strings_outline(&call->in[0]).count, change_letters, &mapping);
    uselocale(previous);
    freelocale(unicode);
    return done;
}

static bool is_among_shape(OpCall *call) {
    Shape outline = outline_of(&call->in[0]);
    return op_yield(call, DTYPE_BOOL, &outline);
}

static bool add_word(OpCall *call, int64_t index, void *words) {
    String word = string_at(&call->in[1], index);
    return map_insert(&call->context->scratch, words, word.bytes, word.size);
}

static bool find_word(OpCall *call, int64_t index, void *words) {
    String word = string_at(&call->in[0], index);
    ((bool *)call->out[0].data)[index] = map_find(words, word.bytes, word.size);
    return true;
}

static bool is_among_kernel(OpCall *call) {
    Map words = {0};
    return for_each_string(call, strings_outline(&call->in[1]).count, add_word, &words) &&
           for_each_string(call, call->out[0].count, find_word, &words);
}

const Op words_ops[] = {
    {"strings.change_case", "Each string with its letters in one case, letter for letter.",
     OPERANDS({"data", STRINGS}), ATTRS(CHOICE_ATTR("to", "lower", "upper")), change_case_shape,
     change_case_kernel, .traits = OP_IS_INTERNAL},
    {"strings.is_among", "Whether each string is one of `words`.",
     OPERANDS({"data", STRINGS}, {"words", STRINGS}), NULL, is_among_shape, is_among_kernel,
     .traits = OP_IS_INTERNAL},
    {"strings.split",
     "Each string's parts between delimiters, or else between white space, padded with empty "
     "ones; and their number.",
     OPERANDS({"data", STRINGS}),
     ATTRS(STRING_ATTR("delimiter", ""), INT_ATTR("maxsplit", ATTR_WIDE, -1)), split_shape,
     split_kernel, .traits = OP_IS_INTERNAL},
    {0},
};
