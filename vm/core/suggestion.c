#include "vm/core/suggestion.h"

#include <string.h>

#include "vm/core/sizes.h"

enum { LONGEST_NAME = 64 };

// Counts insertions, deletions, replacements and swaps of neighbours.
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    uint8_t rows[3][LONGEST_NAME + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        uint8_t *row = rows[i % 3];
        const uint8_t *above = rows[(i + 2) % 3];
        const uint8_t *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= b_length; j++) {
            int64_t best = (int64_t)(i + j);
            if (i && j) {
                best = min_int(min_int(above[j], row[j - 1]) + 1,
                               above[j - 1] + (a[i - 1] != b[j - 1]));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
                best = min_int(best, two_above[j - 2] + 1);
            }
            row[j] = (uint8_t)best;
        }
    }
    return rows[a_length % 3][b_length];
}

static const char *last_word(const char *name, size_t length) {
    const char *dot = memrchr(name, '.', length);
    return dot ? dot + 1 : name;
}

void suggestion_offer(Suggestion *suggestion, const char *candidate) {
    size_t length = strlen(candidate);
    if (length > LONGEST_NAME || suggestion->length > LONGEST_NAME) {
        return;
    }
    size_t distance = edit_distance(suggestion->wanted, suggestion->length, candidate, length);
    // A forgotten or wrong prefix, as in `relu` or `torch.relu` for `nn.relu`, counts as one slip.
    const char *wanted = last_word(suggestion->wanted, suggestion->length);
    const char *word = last_word(candidate, length);
    size_t rest = edit_distance(wanted, suggestion->length - (size_t)(wanted - suggestion->wanted),
                                word, strlen(word));
    if (rest + 1 < distance && (rest == 0 || wanted == suggestion->wanted)) {
        distance = rest + 1;
    }
    bool is_near = distance <= (suggestion->length + 1) / 3;
    if (is_near && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

Label suggestion_label(const Suggestion *suggestion, const char *sigil) {
    Label label = {""};
    if (suggestion->best) {
        label_append(&label, "; did you mean %s%s?", sigil, suggestion->best);
    }
    return label;
}
