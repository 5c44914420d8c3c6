// Einstein summation, as a series of batched matrix products.
#include "kernels/copy/strided.h"
#include "ops/nn/product.h"
#include "ops/table.h"

enum { MAX_LABELS = 64, MAX_TERMS = 64 };

// Labels are numbered as they appear. The axes under an ellipsis are named by their distance from
// its end, which no letter's code is as low as.
typedef uint64_t LabelSet;

typedef struct Subscripts {
    int rank;
    uint8_t labels[MAX_RANK];
} Subscripts;

typedef struct Equation {
    const char *text;
    int label_count;
    char names[MAX_LABELS];
    int64_t sizes[MAX_LABELS];
    int uses[MAX_LABELS];
    int ellipsis_rank;
    Subscripts operands[MAX_TERMS];
    Subscripts result;
} Equation;

static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

static int find_label(const Equation *equation, char name) {
    const char *found = memchr(equation->names, name, (size_t)equation->label_count);
    return found ? (int)(found - equation->names) : -1;
}

// One comma-separated part of the equation.
typedef struct Part {
    char letters[MAX_RANK];
    int count;
    int ellipsis; // the number of letters before it, or -1
} Part;

static bool read_part(const OpCall *call, const char **cursor, Part *out_part) {
    *out_part = (Part){.ellipsis = -1};
    const char *next = *cursor;
    for (; *next && *next != ',' && strncmp(next, "->", 2) != 0; next++) {
        if (out_part->ellipsis < 0 && strncmp(next, "...", 3) == 0) {
            out_part->ellipsis = out_part->count;
            next += 2;
        } else if (is_letter(*next) && out_part->count < MAX_RANK) {
            out_part->letters[out_part->count++] = *next;
        } else if (*next != ' ') {
            return op_fail(call,
                           "expected up to %d letters and one ellipsis in each part of the "
                           "equation, but found \"%s\"",
                           MAX_RANK, *cursor);
        }
    }
    *cursor = next;
    return true;
}

// The name of an axis, in a part whose ellipsis stands for `hidden` axes.
static char axis_name(const Part *part, int hidden, int axis) {
    if (part->ellipsis < 0 || axis < part->ellipsis) {
        return part->letters[axis];
    }
    int distance = part->ellipsis + hidden - axis;
    return distance > 0 ? (char)distance : part->letters[axis - hidden];
}

static bool add_axis(const OpCall *call, Equation *equation, int operand, char name, int64_t dim) {
    int label = find_label(equation, name);
    if (label < 0 && equation->label_count == MAX_LABELS) {
        return op_fail(call, "has more distinct axes than the limit of %d", MAX_LABELS);
    }
    if (label < 0) {
        label = equation->label_count++;
        equation->names[label] = name;
        equation->sizes[label] = 1;
    }
    // An axis of size 1 is broadcast across operands, but a diagonal must be square.
    Subscripts *subscripts = &equation->operands[operand];
    const uint8_t *twin = memchr(subscripts->labels, label, (size_t)subscripts->rank);
    int64_t known =
        twin ? call->in[operand].dims[twin - subscripts->labels] : equation->sizes[label];
    if (dims_differ(known, dim) && (twin || (known != 1 && dim != 1))) {
        return op_fail(call,
                       "expected axes labelled %.3s to have one size, but found %" PRId64
                       " and %" PRId64,
                       is_letter(name) ? (char[]){name, 0} : "...", known, dim);
    }
    Shape size = {1, {equation->sizes[label]}};
    if (!op_broadcast(call, &size, &dim, 1)) {
        return false;
    }
    equation->sizes[label] = size.dims[0];
    equation->uses[label]++;
    subscripts->labels[subscripts->rank++] = (uint8_t)label;
    return true;
}

static bool read_operand(const OpCall *call, const char **cursor, Equation *equation, int index) {
    const Tensor *operand = &call->in[index];
    Part part;
    if (!read_part(call, cursor, &part)) {
        return false;
    }
    int hidden = operand->rank - part.count;
    if (hidden < 0 || (hidden > 0 && part.ellipsis < 0)) {
        return op_fail(
            call,
            "expected operand %d to have the %d axes that the equation labels, but found shape %s",
            index, part.count, dims_label(operand->dims, operand->rank).text);
    }
    equation->ellipsis_rank = (int)max_int(equation->ellipsis_rank, hidden);
    bool fits = true;
    for (int i = 0; fits && i < operand->rank; i++) {
        fits = add_axis(call, equation, index, axis_name(&part, hidden, i), operand->dims[i]);
    }
    return fits;
}

static bool add_result_axis(const OpCall *call, Equation *equation, char name) {
    Subscripts *result = &equation->result;
    int label = find_label(equation, name);
    if (label < 0 || memchr(result->labels, label, (size_t)result->rank)) {
        return op_fail(call,
                       "expected result labels that are distinct and label an operand's axis, but "
                       "found %c in equation \"%s\"",
                       name, equation->text);
    }
    if (result->rank == MAX_RANK) {
        return op_fail(call, "would make more dimensions than the rank limit of %d", MAX_RANK);
    }
    result->labels[result->rank++] = (uint8_t)label;
    return true;
}

// Without an arrow, the result has the ellipsis and then the letters used once, in ASCII order.
static bool imply_result(const OpCall *call, Equation *equation) {
    bool fits = true;
    for (int distance = equation->ellipsis_rank; fits && distance > 0; distance--) {
        fits = add_result_axis(call, equation, (char)distance);
    }
    for (char name = 'A'; fits && name <= 'z'; name++) {
        int label = find_label(equation, name);
        fits = label < 0 || equation->uses[label] > 1 || add_result_axis(call, equation, name);
    }
    return fits;
}

static bool read_result(const OpCall *call, const char *cursor, Equation *equation) {
    Part part;
    if (!read_part(call, &cursor, &part)) {
        return false;
    }
    if (*cursor) {
        return op_fail(call, "expected one result, but found equation \"%s\"", equation->text);
    }
    int hidden = part.ellipsis < 0 ? 0 : equation->ellipsis_rank;
    bool fits = true;
    for (int i = 0; fits && i < part.count + hidden; i++) {
        fits = add_result_axis(call, equation, axis_name(&part, hidden, i));
    }
    return fits;
}

static bool read_equation(const OpCall *call, Equation *equation) {
    *equation = (Equation){.text = attr_string(call, "equation")};
    if (call->in_count > MAX_TERMS) {
        return op_fail(call, "was given %d operands, but the limit is %d", call->in_count,
                       MAX_TERMS);
    }
    const char *cursor = equation->text;
    for (int i = 0; i < call->in_count; i++) {
        if (!read_operand(call, &cursor, equation, i)) {
            return false;
        }
        if ((*cursor == ',') != (i + 1 < call->in_count)) {
            return op_fail(call, "expected an equation for %d operand%s, but found \"%s\"",
                           call->in_count, call->in_count == 1 ? "" : "s", equation->text);
        }
        cursor += *cursor == ',';
    }
    return *cursor ? read_result(call, cursor + strlen("->"), equation)
                   : imply_result(call, equation);
}

static bool einsum_shape(OpCall *call) {
    Equation equation;
    if (!read_equation(call, &equation)) {
        return false;
    }
    Shape shape = {0};
    for (int i = 0; i < equation.result.rank; i++) {
        shape_push(&shape, equation.sizes[equation.result.labels[i]]);
    }
    return op_yield(call, call->in[0].dtype, &shape);
}

// An operand or a partial product. It varies along its labels, none of which has size 1, and is
// broadcast along the rest.
typedef struct Term {
    char *data;
    LabelSet labels;
    int64_t strides[MAX_LABELS]; // in bytes
} Term;

typedef struct Summation {
    const OpCall *call;
    Equation equation;
    DType dtype;
    Term result;
    Term *terms;
    int term_count;
} Summation;

static int64_t set_size(const Summation *sum, LabelSet labels) {
    int64_t size = 1;
    for (; labels; labels &= labels - 1) {
        size = dim_multiply(size, sum->equation.sizes[__builtin_ctzll(labels)]);
    }
    return size;
}

enum { GROUPS = 3 };

// A dense term with an axis for each group of labels, as yet without elements.
static Term dense_term(const Summation *sum, const LabelSet *groups) {
    Term term = {NULL, groups[0] | groups[1] | groups[2]};
    int64_t stride = dim_multiply(set_size(sum, term.labels), (int64_t)dtype_size(sum->dtype));
    for (int group = 0; group < GROUPS; group++) {
        for (LabelSet rest = groups[group]; rest; rest &= rest - 1) {
            stride /= sum->equation.sizes[__builtin_ctzll(rest)];
            term.strides[__builtin_ctzll(rest)] = stride;
        }
    }
    return term;
}

static bool is_arranged(const Summation *sum, const Term *term, const LabelSet *groups) {
    Term dense = dense_term(sum, groups);
    return memcmp(dense.strides, term->strides, sizeof dense.strides) == 0;
}

// A tensor with an axis for each group of labels: over `data`, or in scratch if that is NULL.
static bool grouped_tensor(const Summation *sum, const LabelSet *groups, void *data,
                           Tensor *out_tensor) {
    Shape shape = {GROUPS,
                   {set_size(sum, groups[0]), set_size(sum, groups[1]), set_size(sum, groups[2])}};
    if (!data) {
        return op_temporary(sum->call, sum->dtype, &shape, out_tensor);
    }
    const int64_t *dims =
        arena_copy(&sum->call->context->scratch, shape.dims, GROUPS, sizeof *dims);
    if (dims) {
        *out_tensor = tensor_view(sum->dtype, GROUPS, dims, data);
    }
    return dims;
}

// Room for a term. The last one goes straight to the result, if that has its arrangement.
static bool new_term(const Summation *sum, const LabelSet *groups, bool is_last, Tensor *out_tensor,
                     Term *out_term) {
    bool is_result = is_last && is_arranged(sum, &sum->result, groups);
    if (!grouped_tensor(sum, groups, is_result ? sum->result.data : NULL, out_tensor)) {
        return false;
    }
    *out_term = dense_term(sum, groups);
    out_term->data = out_tensor->data;
    return true;
}

static void add_view_axis(const Summation *sum, const Term *term, int label, View *view) {
    view->axes[view->rank++] = (ViewAxis){sum->equation.sizes[label], term->strides[label]};
}

// Gives a term as a batch of matrices, which is a copy unless it lies that way.
static bool arrange(const Summation *sum, const Term *term, const LabelSet *groups,
                    Tensor *out_tensor) {
    if (is_arranged(sum, term, groups)) {
        return grouped_tensor(sum, groups, term->data, out_tensor);
    }
    if (__builtin_popcountll(groups[0] | groups[1] | groups[2]) > MAX_VIEW_RANK) {
        return op_fail(sum->call, "needs a partial product of more axes than the limit of %d",
                       MAX_VIEW_RANK);
    }
    View view = {term->data, (int64_t)dtype_size(sum->dtype)};
    for (int group = 0; group < GROUPS; group++) {
        for (LabelSet rest = groups[group]; rest; rest &= rest - 1) {
            add_view_axis(sum, term, __builtin_ctzll(rest), &view);
        }
    }
    return grouped_tensor(sum, groups, NULL, out_tensor) &&
           view_pack(sum->call->context, out_tensor->data, &view);
}

// Multiplies `a` by `b`, summing over all labels but those kept.
static bool contract(const Summation *sum, Term *a, const Term *b, LabelSet kept) {
    LabelSet batch = a->labels & b->labels & kept;
    LabelSet rows = a->labels & ~b->labels & kept;
    LabelSet columns = b->labels & ~a->labels & kept;
    LabelSet depth = (a->labels | b->labels) & ~kept;
    Product product = {.rows = set_size(sum, rows),
                       .columns = set_size(sum, columns),
                       .depth = set_size(sum, depth),
                       .batch = {1, {set_size(sum, batch)}}};
    product.a_batch = product.b_batch = product.batch;
    const LabelSet upright[] = {batch, depth, columns};
    const LabelSet transposed[] = {batch, columns, depth};
    product.transpose_b = depth && is_arranged(sum, b, transposed);
    Tensor factors[2];
    Tensor out;
    if (!arrange(sum, a, (LabelSet[]){batch, rows, depth}, &factors[0]) ||
        !arrange(sum, b, product.transpose_b ? transposed : upright, &factors[1]) ||
        !new_term(sum, (LabelSet[]){batch, rows, columns}, sum->term_count == 2, &out, a)) {
        return false;
    }
    return depth ? product_compute(sum->call, &product, &factors[0], &factors[1], &out)
                 : op_apply(sum->call, op_find(&OP_TABLE, "multiply"), factors, 2, NULL, &out);
}

// The labels of the result, and of all terms but two.
static LabelSet labels_needed(const Summation *sum, int first, int second) {
    LabelSet needed = sum->result.labels;
    for (int i = 0; i < sum->term_count; i++) {
        needed |= i == first || i == second ? 0 : sum->terms[i].labels;
    }
    return needed;
}

// Sums a term over the labels that it alone has.
static bool sum_private_labels(const Summation *sum, int index) {
    Term *term = &sum->terms[index];
    LabelSet kept = term->labels & labels_needed(sum, index, index);
    Tensor rows;
    Tensor out;
    return kept == term->labels ||
           (arrange(sum, term, (LabelSet[]){0, kept, term->labels & ~kept}, &rows) &&
            new_term(sum, (LabelSet[]){0, kept, 0}, sum->term_count == 1, &out, term) &&
            op_apply(sum->call, op_find(&OP_TABLE, "sum"), &rows, 1, NAMED({"axis", INTS_VALUE(2)}),
                     &out));
}

// Replaces the two terms whose product is the smallest with that product.
static bool contract_best_pair(Summation *sum) {
    int first = 0;
    int second = 1;
    int64_t smallest = DIM_TOO_LARGE;
    for (int i = 0; i < sum->term_count; i++) {
        for (int j = i + 1; j < sum->term_count; j++) {
            LabelSet labels = sum->terms[i].labels | sum->terms[j].labels;
            int64_t size = set_size(sum, labels & labels_needed(sum, i, j));
            if (size < smallest) {
                smallest = size;
                first = i;
                second = j;
            }
        }
    }
    if (!contract(sum, &sum->terms[first], &sum->terms[second],
                  labels_needed(sum, first, second))) {
        return false;
    }
    sum->terms[second] = sum->terms[--sum->term_count];
    return true;
}

// A label that is repeated steps along all its axes at once, which gives their diagonal.
static Term term_of(const Tensor *tensor, const Subscripts *subscripts) {
    View view = view_of(tensor);
    Term term = {tensor->data};
    for (int i = 0; i < view.rank; i++) {
        int label = subscripts->labels[i];
        if (view.axes[i].size != 1) {
            term.labels |= (LabelSet)1 << label;
            term.strides[label] += view.axes[i].stride;
        }
    }
    return term;
}

static bool einsum_kernel(OpCall *call) {
    const Tensor *out = &call->out[0];
    for (int i = 0; i < call->in_count; i++) {
        if (call->in[i].count == 0) {
            return fill_zeros(call->context, out);
        }
    }
    Summation sum = {call, .dtype = sum_dtype(out->dtype), .term_count = call->in_count};
    sum.terms = op_scratch(call, sum.term_count, sizeof(Term));
    Tensor staged;
    if (!sum.terms || !read_equation(call, &sum.equation) ||
        !op_stage(call, out, sum.dtype, &staged)) {
        return false;
    }
    for (int i = 0; i < sum.term_count; i++) {
        Tensor operand;
        if (!op_convert(call, &call->in[i], sum.dtype, &operand)) {
            return false;
        }
        sum.terms[i] = term_of(&operand, &sum.equation.operands[i]);
    }
    const Subscripts *result = &sum.equation.result;
    sum.result = term_of(&staged, result);
    bool done = true;
    for (int i = 0; done && i < sum.term_count; i++) {
        done = sum_private_labels(&sum, i);
    }
    while (done && sum.term_count > 1) {
        done = contract_best_pair(&sum);
    }
    View view = {sum.terms[0].data, (int64_t)dtype_size(sum.dtype)};
    for (int i = 0; i < result->rank; i++) {
        add_view_axis(&sum, &sum.terms[0], result->labels[i], &view);
    }
    return done && (view.data == staged.data || view_pack(call->context, staged.data, &view)) &&
           op_convert_into(call, &staged, out);
}

const Op einsum_ops[] = {
    {"einsum",
     "Sums products of the operands over the axes that an equation such as ij,jk->ik drops.",
     OPERANDS({"operands", NUMBERS, OPERAND_TUPLE | OPERAND_LIKE_FIRST}),
     ATTRS(REQUIRED_ATTR("equation", ATTR_STRING, 0)), einsum_shape, einsum_kernel},
    {0},
};
