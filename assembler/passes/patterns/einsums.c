// An einsum that is one batched matrix product becomes that, so that other patterns see it.
#include <string.h>

#include "assembler/passes/patterns/patterns.h"

enum { LEFT, RIGHT, RESULT, TERM_COUNT };

// A letter for each axis.
typedef struct Term {
    char labels[MAX_RANK + 1];
} Term;

// False unless the equation spells out all axes of the operands and the result, `rank` in each.
static bool read_terms(const char *equation, int rank, Term out_terms[TERM_COUNT]) {
    int term = 0;
    int count = 0;
    for (const char *next = equation; *next; next++) {
        if (*next == ',' || *next == '>') {
            if (count != rank || ++term == TERM_COUNT) {
                return false;
            }
            count = 0;
        } else if (*next != ' ' && *next != '-') {
            if (*next == '.' || count == rank || strchr(out_terms[term].labels, *next)) {
                return false;
            }
            out_terms[term].labels[count++] = *next;
        }
    }
    return term == RESULT && count == rank;
}

// The one label of the term that the other lacks, or 0.
static char only_extra(const Term *term, const Term *other) {
    char extra = 0;
    for (const char *label = term->labels; *label; label++) {
        if (!strchr(other->labels, *label)) {
            if (extra) {
                return 0;
            }
            extra = *label;
        }
    }
    return extra;
}

static IrValue *rearranged(Matcher *matcher, IrValue *value, const Term *from, const Term *to) {
    int64_t order[MAX_RANK];
    for (int i = 0; to->labels[i]; i++) {
        order[i] = strchr(from->labels, to->labels[i]) - from->labels;
    }
    return value ? make_transpose(matcher, value, order) : NULL;
}

static Term with_matrix(Term batch, char rows, char columns) {
    size_t count = strlen(batch.labels);
    batch.labels[count] = rows;
    batch.labels[count + 1] = columns;
    return batch;
}

// An einsum broadcasts an axis of size 1, even one that it sums.
static bool shared_sizes_agree(Matcher *matcher, const IrValue *value, const Term *terms) {
    bool agree = true;
    for (int i = 0; terms[LEFT].labels[i]; i++) {
        const char *twin = strchr(terms[RIGHT].labels, terms[LEFT].labels[i]);
        agree &= !twin || same_size(size_along(matcher, value->operands[LEFT], i),
                                    size_along(matcher, value->operands[RIGHT],
                                               (int)(twin - terms[RIGHT].labels)));
    }
    return agree;
}

static IrValue *as_product(Matcher *matcher, IrValue *value) {
    Term terms[TERM_COUNT] = {0};
    if (value->kind != IR_OPERATOR || value->count != 2 ||
        strcmp(value->operation->op->name, "einsum") != 0 || !is_float(value) ||
        !read_terms(attr_string(CALL_OF(value), "equation"), rank_of_value(value), terms) ||
        !shared_sizes_agree(matcher, value, terms)) {
        return NULL;
    }
    char kept[] = {only_extra(&terms[LEFT], &terms[RIGHT]),
                   only_extra(&terms[RIGHT], &terms[LEFT])};
    char summed = only_extra(&terms[LEFT], &terms[RESULT]);
    if (!kept[LEFT] || !summed || summed != only_extra(&terms[RIGHT], &terms[RESULT])) {
        return NULL;
    }
    Term batch = {0};
    int count = 0;
    for (const char *label = terms[RESULT].labels; *label; label++) {
        if (*label != kept[LEFT] && *label != kept[RIGHT]) {
            batch.labels[count++] = *label;
        }
    }
    // The rows come from the operand whose own axis is the earlier in the result.
    int first =
        strchr(terms[RESULT].labels, kept[LEFT]) > strchr(terms[RESULT].labels, kept[RIGHT]);
    Term left = with_matrix(batch, kept[first], summed);
    Term right = with_matrix(batch, summed, kept[!first]);
    Term product = with_matrix(batch, kept[first], kept[!first]);
    IrValue *a = rearranged(matcher, value->operands[first], &terms[first], &left);
    IrValue *b = rearranged(matcher, value->operands[!first], &terms[!first], &right);
    return rearranged(matcher, make_product(matcher, PRODUCT_NUMPY, NULL, a, b), &product,
                      &terms[RESULT]);
}

const PatternRow EINSUM_PATTERNS[] = {
    {ANY_VALUE, as_product},
    {0},
};
