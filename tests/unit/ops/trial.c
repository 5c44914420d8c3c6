#include "tests/unit/ops/trial.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#define PICK(dice, array) (array)[roll(dice, COUNT_OF(array))]

enum { MAX_TRIAL_ELEMENTS = 2048 };

static const int64_t MILD_INTS[] = {0, 1, 1, 1, 2, 2, 3, -1};
static const int64_t HOSTILE_INTS[] = {
    0,
    -1,
    -2,
    -3,
    -4,
    7,
    64,
    1 << 16,
    1 << 30,
    INT32_MAX,
    -INT32_MAX,
    INT32_MIN,
    1LL << 32,
    1LL << 62,
    INT64_MAX,
    INT64_MIN,
    INT64_MIN + 1,
    DIM_LOWEST_NUMBER,
};
static const double MILD_REALS[] = {0.25, 0.5, 1, 2};
static const double HOSTILE_REALS[] = {
    0, -0.0, -1, 0.5, 1e-42, 3e9, -3e9, 1e19, FLT_MAX, -DBL_MAX, DBL_MIN, INFINITY, -INFINITY, NAN,
};

// For the string attributes that list no choices: layouts and einsum's equations.
static const char *const WORDS[] = {
    "",    "NCW", "NWC",  "NCHW",   "NHWC",  "NCDHW",     "NDHWC",     "NCHW2c",
    "OIW", "WIO", "OIHW", "HWIO",   "HWOI",  "IOHW",      "DHWIO",     "NNHW",
    "HWI", "i",   "ii->", "ij->ji", "i,j->", "ij,jk->ik", "...i,...i", "NCHW99999999999c",
};

int roll(Dice *dice, int sides) { return (int)(nrand48(dice->state) >> 8) % sides; }

static const OperandSpec *spec_of(const Trial *trial, int index) {
    return op_operand_spec(trial->op, trial->operand_count, index);
}

static DType allowed_dtype(unsigned dtypes, Dice *dice) {
    static const DType USUAL[] = {DTYPE_FLOAT32, DTYPE_INT32, DTYPE_INT8};
    bool is_usual = roll(dice, 4);
    for (size_t i = 0; is_usual && i < COUNT_OF(USUAL); i++) {
        if (dtype_in(USUAL[i], dtypes)) {
            return USUAL[i];
        }
    }
    DType dtype;
    do {
        dtype = roll(dice, dtypes & STRINGS ? DTYPE_COUNT : DTYPE_UTF8);
    } while (!dtype_in(dtype, dtypes));
    return dtype;
}

void trial_retype(Trial *trial, int index, DType dtype) {
    DType old = trial->operands[index].dtype;
    for (int i = 0; i < trial->operand_count; i++) {
        if (trial->operands[i].dtype == old && dtype_in(dtype, spec_of(trial, i)->dtypes)) {
            trial->operands[i].dtype = dtype;
        }
    }
    trial->operands[index].dtype = dtype;
}

static int list_length(const Attr *old, bool is_hostile, Dice *dice) {
    if (old->count > 0 && old->count <= MAX_TRIAL_LIST && roll(dice, 3)) {
        return old->count;
    }
    return roll(dice, is_hostile && roll(dice, 2) ? MAX_TRIAL_LIST + 1 : 7);
}

static int64_t some_int(bool is_hostile, Dice *dice) {
    return is_hostile ? PICK(dice, HOSTILE_INTS) : PICK(dice, MILD_INTS);
}

static double some_real(bool is_hostile, Dice *dice) {
    return is_hostile ? PICK(dice, HOSTILE_REALS) : PICK(dice, MILD_REALS);
}

// Either all items are the same, or a few of them are drawn afresh.
static void change_list(TrialAttr *attr, AttrKind kind, bool is_hostile, Dice *dice) {
    int count = list_length(&attr->value, is_hostile, dice);
    count -= kind == ATTR_PAIRS ? count % 2 : 0;
    bool is_uniform = roll(dice, 2);
    bool starts_hostile = is_hostile && is_uniform;
    int64_t integer = some_int(starts_hostile, dice);
    double real = some_real(starts_hostile, dice);
    for (int i = 0; i < count; i++) {
        bool is_fresh = !is_uniform && roll(dice, 2);
        attr->ints[i] = is_fresh ? some_int(is_hostile, dice) : integer;
        attr->reals[i] = is_fresh ? some_real(is_hostile, dice) : real;
    }
    attr->value = (Attr){.kind = kind, .count = count};
    attr->has_own_list = true;
}

static const char *some_string(const AttrSpec *spec, Dice *dice) {
    int choices = 0;
    while (spec->choices && spec->choices[choices]) {
        choices++;
    }
    return choices ? spec->choices[roll(dice, choices)] : PICK(dice, WORDS);
}

static void change_attr(Trial *trial, int index, bool is_hostile, Dice *dice) {
    const AttrSpec *spec = &trial->op->attrs[index];
    TrialAttr *attr = &trial->attrs[index];
    AttrKind kind = spec->flags & ATTR_OR_INT && roll(dice, 2) ? ATTR_INT : spec->kind;
    if (kind == ATTR_UNUSED || (!(spec->flags & ATTR_REQUIRED) && roll(dice, 6) == 0)) {
        *attr = (TrialAttr){.value = spec->fallback};
    } else if (attr_is_list(&(Attr){.kind = kind})) {
        change_list(attr, kind, is_hostile, dice);
    } else if (kind == ATTR_REAL) {
        *attr = (TrialAttr){.value = REAL_VALUE(some_real(is_hostile, dice))};
    } else if (kind == ATTR_STRING) {
        *attr = (TrialAttr){.value = STRING_VALUE(some_string(spec, dice))};
    } else {
        int64_t value = kind == ATTR_INT ? some_int(is_hostile, dice)
                                         : roll(dice, kind == ATTR_BOOL ? 2 : DTYPE_UTF8);
        *attr = (TrialAttr){.value = {.kind = kind, .integer = value}};
    }
}

static Shape uniform_shape(int rank, int64_t size) {
    Shape shape = {0};
    while (shape.rank < rank) {
        shape_push(&shape, size);
    }
    return shape;
}

static int guess_operand_count(const Op *op, Dice *dice) {
    int tuple_length = 1 + roll(dice, 3);
    int count = 0;
    for (const OperandSpec *spec = op->operands; spec && spec->name; spec++) {
        if (spec->flags & OPERAND_OPTIONAL && roll(dice, 3) == 0) {
            break;
        }
        count += spec->flags & OPERAND_TUPLE ? tuple_length : 1;
    }
    return count;
}

// For operators whose shapes are too unlikely to be found by chance.
static const struct {
    const char *op_name;
    Shape shapes[MAX_TRIAL_OPERANDS];     // up to the first scalar
    Flavour flavours[MAX_TRIAL_OPERANDS]; // those that are not ONES
} HINTS[] = {
    {"vision.multibox_transform_loc", {{3, {1, 3, 2}}, {2, {1, 8}}, {3, {1, 2, 4}}}},
    {"vision.proposal", {{4, {1, 24, 2, 2}}, {4, {1, 48, 2, 2}}, {2, {1, 3}}}},
    {"ml.svm", {{2, {5, 3}}, {2, {3, 3}}, {2, {2, 3}}, {1, {3}}, {1, {3}}, {1, {3}}, {1, {3}}}},
    {"ml.tree_ensemble",
     {{2, {3, 2}},
      {1, {2}},
      {1, {2}},
      {1, {2}},
      {1, {2}},
      {2, {2, 2}},
      {1, {9}},
      {1, {8}},
      {1, {8}},
      {1, {2}},
      {1, {2}}},
     {[5] = SIGNED, COUNTING}},
};

static void follow_hints(Trial *trial) {
    for (size_t i = 0; i < COUNT_OF(HINTS); i++) {
        bool applies = strcmp(HINTS[i].op_name, trial->op->name) == 0;
        for (size_t j = 0; applies && j < MAX_TRIAL_OPERANDS && HINTS[i].shapes[j].rank; j++) {
            trial->operands[j].shape = HINTS[i].shapes[j];
            trial->operands[j].flavour =
                HINTS[i].flavours[j] ? HINTS[i].flavours[j] : trial->operands[j].flavour;
        }
    }
}

// Equal dimensions satisfy most of what rules demand of operands.
void trial_guess(Trial *trial, const Op *op, Dice *dice) {
    *trial = (Trial){.op = op, .operand_count = guess_operand_count(op, dice)};
    int rank = roll(dice, 6);
    int size = 1 + roll(dice, 2) + 2 * (rank < 5 && roll(dice, 4) == 0);
    for (int i = 0; i < trial->operand_count; i++) {
        const OperandSpec *spec = spec_of(trial, i);
        bool is_like_first = i > 0 && spec->flags & OPERAND_LIKE_FIRST;
        int ranks[] = {rank, rank, 0, 0, 1};
        trial->operands[i] = (TrialOperand){
            .dtype = is_like_first ? trial->operands[0].dtype : allowed_dtype(spec->dtypes, dice),
            .shape = uniform_shape(i == 0 ? rank : PICK(dice, ranks), size),
            .flavour = roll(dice, SIGNED),
        };
    }
    follow_hints(trial);
    for (int i = 0; i < schema_size(op->attrs); i++) {
        trial->attrs[i].value = op->attrs[i].fallback;
        if (op->attrs[i].flags & ATTR_REQUIRED) {
            change_attr(trial, i, false, dice);
        }
    }
}

// Sizes that are equal often have to stay so, so each of them changes too with some chance.
static void resize(Trial *trial, Shape *shape, int64_t size, Dice *dice) {
    if (shape->rank == 0) {
        return;
    }
    int axis = roll(dice, shape->rank);
    int back = shape->rank - axis;
    int64_t old = shape->dims[axis];
    shape->dims[axis] = size;
    int company = roll(dice, 5);
    for (int i = 0; i < trial->operand_count; i++) {
        Shape *other = &trial->operands[i].shape;
        for (int j = 0; j < other->rank; j++) {
            bool follows[] = {false, true, j == axis, other->rank - j == back, roll(dice, 2)};
            other->dims[j] = other->dims[j] == old && follows[company] ? size : other->dims[j];
        }
    }
}

static void change_rank(Shape *shape, int rank) {
    int64_t last = shape->rank ? shape->dims[shape->rank - 1] : 1;
    while (shape->rank < rank) {
        shape_push(shape, shape->rank < 5 ? last : 1);
    }
    shape->rank = rank;
}

static void nudge_operand(Trial *trial, Dice *dice) {
    static const int64_t SIZES_TO_TRY[] = {1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 8, 17, 33};
    int index = roll(dice, trial->operand_count);
    TrialOperand *operand = &trial->operands[index];
    switch (roll(dice, 8)) {
    case 0:
        trial_retype(trial, index, allowed_dtype(spec_of(trial, index)->dtypes, dice));
        break;
    case 1:
        operand->dtype = allowed_dtype(spec_of(trial, index)->dtypes, dice);
        break;
    case 2:
        operand->flavour = roll(dice, HOSTILE);
        break;
    case 3:
        operand->shape = trial->operands[roll(dice, trial->operand_count)].shape;
        break;
    case 4:
        change_rank(&operand->shape, roll(dice, 6));
        break;
    default:
        resize(trial, &operand->shape, PICK(dice, SIZES_TO_TRY), dice);
    }
}

static void provoke_operand(Trial *trial, Dice *dice) {
    static const int64_t HUGE_SIZES[] = {1 << 16, INT32_MAX, 1LL << 40, 1LL << 59, INT64_MAX - 1};
    TrialOperand *operand = &trial->operands[roll(dice, trial->operand_count)];
    switch (roll(dice, 8)) {
    case 0:
        change_rank(&operand->shape, roll(dice, 2) ? 0 : MAX_RANK);
        break;
    case 1:
    case 2:
        resize(trial, &operand->shape, 0, dice);
        break;
    case 3:
        resize(trial, &operand->shape, 0, dice);
        resize(trial, &operand->shape, PICK(dice, HUGE_SIZES), dice);
        break;
    default:
        operand->flavour = HOSTILE;
    }
}

static bool is_affordable(const Trial *trial) {
    bool fits = true;
    for (int i = 0; i < trial->operand_count; i++) {
        const Shape *shape = &trial->operands[i].shape;
        fits &= !dims_fault(trial->operands[i].dtype, shape->rank, shape->dims) &&
                dims_product(shape->dims, shape->rank) <= MAX_TRIAL_ELEMENTS;
    }
    return fits;
}

static void change(Trial *trial, bool is_hostile, Dice *dice) {
    int attr_count = schema_size(trial->op->attrs);
    Trial changed = *trial;
    if (attr_count > 0 && (trial->operand_count == 0 || roll(dice, attr_count + 4) >= 4)) {
        change_attr(&changed, roll(dice, attr_count), is_hostile, dice);
    } else if (trial->operand_count > 0) {
        (is_hostile ? provoke_operand : nudge_operand)(&changed, dice);
    }
    if (is_affordable(&changed)) {
        *trial = changed;
    }
}

void trial_nudge(Trial *trial, Dice *dice) { change(trial, false, dice); }

void trial_provoke(Trial *trial, Dice *dice) { change(trial, true, dice); }

void trial_attrs(const Trial *trial, Attr *out_attrs) {
    for (int i = 0; i < schema_size(trial->op->attrs); i++) {
        const TrialAttr *attr = &trial->attrs[i];
        out_attrs[i] = attr->value;
        if (attr->has_own_list && attr->value.kind == ATTR_REALS) {
            out_attrs[i].reals = attr->reals;
        } else if (attr->has_own_list) {
            out_attrs[i].ints = attr->ints;
        }
    }
}

bool trial_is_mild(const Trial *trial) {
    bool is_mild = true;
    for (int i = 0; i < trial->operand_count; i++) {
        is_mild &= trial->operands[i].flavour != HOSTILE;
    }
    for (int i = 0; i < schema_size(trial->op->attrs); i++) {
        const Attr *value = &trial->attrs[i].value;
        is_mild &= value->kind != ATTR_REAL || fabs(value->real) < 100;
    }
    return is_mild;
}

// Floats are multiples of a quarter, so that sums are exact and ties are common.
static void set_element(const Tensor *tensor, int64_t index, Flavour flavour, Dice *dice) {
    bool is_real = dtype_in(tensor->dtype, FLOATS);
    if (flavour == HOSTILE && roll(dice, 3)) {
        if (is_real) {
            element_set_real(tensor->data, tensor->dtype, index, PICK(dice, HOSTILE_REALS));
        } else {
            element_set_int(tensor->data, tensor->dtype, index, PICK(dice, HOSTILE_INTS));
        }
        return;
    }
    int steps = is_real ? 4 : 1;
    int drawn = roll(dice, 8 * steps);
    int64_t values[FLAVOUR_COUNT] = {
        [ONES] = steps,
        [COUNTING] = index % 16,
        [SMALL] = drawn % (2 * steps),
        [SIZES] = 1 + drawn % (3 * steps),
        [SIGNED] = drawn - 4 * steps,
        [HOSTILE] = drawn % (2 * steps),
    };
    int digit_zero = tensor->dtype == DTYPE_UTF8 ? '0' : 0;
    element_set_real(tensor->data, tensor->dtype, index,
                     digit_zero + (double)values[flavour] / steps);
}

Tensor trial_tensor(const Trial *trial, int index, Dice *dice) {
    const TrialOperand *operand = &trial->operands[index];
    Tensor tensor = tensor_view(operand->dtype, operand->shape.rank, operand->shape.dims, NULL);
    tensor.data = malloc(tensor_bytes(&tensor));
    for (int64_t i = 0; i < tensor.count; i++) {
        set_element(&tensor, i, operand->flavour, dice);
    }
    return tensor;
}

void trial_print(Text *text, const Trial *trial) {
    Attr attrs[MAX_ATTRS];
    trial_attrs(trial, attrs);
    text_format(text, "%s(", trial->op->name);
    for (int i = 0; i < trial->operand_count; i++) {
        const TrialOperand *operand = &trial->operands[i];
        text_format(text, "%s %s of flavour %d, ", dtype_name(operand->dtype),
                    dims_label(operand->shape.dims, operand->shape.rank).text, operand->flavour);
    }
    for (int i = 0; i < schema_size(trial->op->attrs); i++) {
        text_format(text, "%s=", trial->op->attrs[i].name);
        attr_print(text, &attrs[i]);
        text_format(text, ", ");
    }
    text_format(text, ")");
}
