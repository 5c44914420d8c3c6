// Holds every operator in the table to the contracts of vm/op/op.h, on ordinary and hostile calls.
// $TVMLITE_TRIALS sets the number of random calls for each, for a longer search.
#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "ops/table.h"
#include "tests/support/suite.h"
#include "tests/unit/ops/trial.h"
#include "vm/op/authoring.h"

enum { DEFAULT_TRIALS = 1000, POOL_SIZE = 32, MAX_SYMBOLIC = 16 };
enum { SEARCH_LIMIT = 500000, MAX_OBJECTIONS = 64 };

// Calls that ask for more end in an error, which is an outcome like any other.
enum { MEMORY_LIMIT = 2 << 20, MAX_RESULT_BYTES = 64 << 10 };
static const double SECONDS_LIMIT = 0.25;

static Context context;
static Dice dice;
static const Trial *trial;
static Attr attrs[MAX_ATTRS];
static Tensor operands[MAX_TRIAL_OPERANDS];
static Label last_error;

static void expect(bool holds, const char *contract) {
    if (!holds) {
        Text text = {.context = &context};
        heap_set_limit(context.heap, SIZE_MAX / 2);
        trial_print(&text, trial);
        ck_abort_msg("%s: %s [last error: %s]", contract, text.data, last_error.text);
    }
}

// New memory is filled with this, so that what depends on it changes from run to run.
static int poison;

static void *allocate_poisoned(void *user, size_t size) {
    (void)user;
    return memset(malloc(size), poison, size);
}

static void release(void *user, void *block, size_t size) {
    (void)user;
    (void)size;
    free(block);
}

static void setup(void) {
    ck_assert(context_open(&context, &(Allocator){allocate_poisoned, release, NULL}));
    heap_set_limit(context.heap, MEMORY_LIMIT);
    context.thread_count = 1;
}

static void teardown(void) {
    arena_release(&context.scratch);
    ck_assert_uint_eq(heap_bytes_in_use(context.heap), 0);
    context_close(&context);
}

// Checks that there is a status exactly after a failure, and clears it.
static StatusCode take_status(bool succeeded) {
    StatusCode code = context.status.code;
    if (code != STATUS_OK) {
        last_error = (Label){""};
        label_append(&last_error, "%s", context.status.frames[0].message);
    }
    expect(succeeded == (code == STATUS_OK), "a failure, and nothing else, leaves a status");
    expect(code == STATUS_OK || code == STATUS_RUNTIME || code == STATUS_MEMORY ||
               code == STATUS_LIMIT,
           "a failure has the caller's blame");
    status_clear(&context.status);
    return code;
}

static OpCall call_with(const Tensor *in, bool tuned) {
    OpCall call = {.context = &context, .op = trial->op, .attrs = attrs, .in = in};
    call.in_count = trial->operand_count;
    call.tuned = tuned;
    call.blame = STATUS_RUNTIME;
    return call;
}

static StatusCode infer(OpCall *call) { return take_status(op_check(call) && op_infer(call)); }

// A run's results, which outlast the scratch arena.
typedef struct Outcome {
    StatusCode code;
    int count;
    TensorObject **results;
} Outcome;

// An operator gives up on memory or time at a point that differs between paths.
static bool is_conclusive(StatusCode code) { return code == STATUS_OK || code == STATUS_RUNTIME; }

static Outcome run(bool tuned, int filling) {
    Tensor in[MAX_TRIAL_OPERANDS];
    for (int i = 0; i < trial->operand_count; i++) {
        in[i] = operands[i];
        if (op_operand_spec(trial->op, trial->operand_count, i)->flags & OPERAND_SHAPE_ONLY) {
            in[i].data = NULL;
        }
    }
    poison = filling;
    context.deadline = monotonic_seconds() + SECONDS_LIMIT;
    OpCall call = call_with(in, tuned);
    _Atomic uint64_t draws = 0;
    call.state = trial->op->traits & OP_IS_RANDOM ? &draws : NULL;
    context.randomness = (Randomness){0};
    Outcome outcome = {infer(&call)};
    for (int i = 0; outcome.code == STATUS_OK && i < call.out_count; i++) {
        if (tensor_is_static(&call.out[i]) && tensor_bytes(&call.out[i]) > MAX_RESULT_BYTES) {
            outcome.code = STATUS_MEMORY;
        }
    }
    if (outcome.code == STATUS_OK) {
        outcome.code = take_status(op_run(&call));
    }
    if (outcome.code == STATUS_OK) {
        size_t size = (size_t)call.out_count * sizeof *call.owned;
        outcome.count = call.out_count;
        outcome.results = memcpy(malloc(size), call.owned, size);
    }
    arena_release(&context.scratch);
    return outcome;
}

static void discard(Outcome outcome) {
    for (int i = 0; i < outcome.count; i++) {
        tensor_release(outcome.results[i]);
    }
    free(outcome.results);
}

static bool same_bytes(const Tensor *a, const Tensor *b) {
    return memcmp(a->data, b->data, tensor_bytes(a)) == 0;
}

static bool close_values(const Tensor *a, const Tensor *b) {
    if (!dtype_in(a->dtype, FLOATS)) {
        return same_bytes(a, b);
    }
    double tolerance = dtype_size(a->dtype) == 2 ? 2e-2 : 1e-3;
    bool is_close = true;
    for (int64_t i = 0; trial_is_mild(trial) && i < a->count; i++) {
        double x = element_as_real(a->data, a->dtype, i);
        double y = element_as_real(b->data, b->dtype, i);
        is_close &= x == y || (isnan(x) && isnan(y)) || fabs(x - y) <= tolerance * (1 + fabs(x));
    }
    return is_close;
}

static void compare(Outcome a, Outcome b, bool (*agree)(const Tensor *, const Tensor *),
                    const char *contract) {
    if (!is_conclusive(a.code) || !is_conclusive(b.code)) {
        return;
    }
    expect(a.code == b.code && a.count == b.count, contract);
    for (int i = 0; i < a.count && i < b.count; i++) {
        const Tensor *x = &a.results[i]->tensor;
        const Tensor *y = &b.results[i]->tensor;
        expect(tensors_agree(x, y) && agree(x, y), contract);
    }
}

static bool comes_from_the_data(const char *element, size_t size) {
    bool is_tuple = trial->op->operands->flags & OPERAND_TUPLE;
    for (int i = 0; i < (is_tuple ? trial->operand_count : 1); i++) {
        if (memmem(operands[i].data, tensor_bytes(&operands[i]), element, size)) {
            return true;
        }
    }
    return false;
}

static void check_traits(const Tensor *result) {
    size_t size = dtype_size(result->dtype);
    for (int64_t i = 0; i < result->count; i++) {
        const char *element = (const char *)result->data + i * size;
        expect(result->dtype != DTYPE_BOOL || *element == 0 || *element == 1, "a bool is 0 or 1");
        expect(!(trial->op->traits & OP_MOVES_DATA) || comes_from_the_data(element, size),
               "an operator that moves data makes none");
    }
    expect(trial->op->fusion != FUSION_VIEW ||
               (tensor_bytes(result) == tensor_bytes(operands) && same_bytes(result, operands)),
           "a view has its operand's bytes");
}

// A size always gets the same name, from which the size can be told again.
static int64_t obscure(int64_t size) {
    bool has_name = size >= 0 && size <= INT32_MAX;
    int64_t forms[] = {size, DIM_ANY, has_name ? dim_from_name((size_t)size) : DIM_ANY};
    return forms[roll(&dice, COUNT_OF(forms))];
}

// What inference might know of an operand.
typedef struct Glimpse {
    int64_t dims[MAX_RANK];
    int64_t elements[MAX_SYMBOLIC];
} Glimpse;

static Tensor glimpse_of(const Tensor *real, bool hides_dims, Glimpse *glimpse) {
    for (int i = 0; i < real->rank; i++) {
        glimpse->dims[i] = hides_dims ? obscure(real->dims[i]) : real->dims[i];
    }
    Tensor known = tensor_view(real->dtype, real->rank, glimpse->dims, NULL);
    if (!tensor_is_static(&known) || roll(&dice, 2)) {
        return known;
    }
    if (roll(&dice, 2) || !dtype_in(real->dtype, SIGNED_INTEGERS) || real->count > MAX_SYMBOLIC) {
        return *real;
    }
    for (int64_t i = 0; i < real->count; i++) {
        // A reshape gives 0 a meaning of its own, which a name does not have.
        int64_t value = dim_from_int(element_as_int(real->data, real->dtype, i));
        glimpse->elements[i] = value == 0 ? value : obscure(value);
    }
    known.elements = glimpse->elements;
    return known;
}

static bool admits(const Tensor *inferred, const Tensor *real) {
    bool fits = tensors_agree(inferred, real);
    for (int i = 0; fits && i < real->rank; i++) {
        int64_t dim = inferred->dims[i];
        fits = !dim_is_named(dim) || (int64_t)dim_name_index(dim) == real->dims[i];
    }
    return fits;
}

static void check_inference(Outcome real, bool hides_dims) {
    Glimpse glimpses[MAX_TRIAL_OPERANDS];
    Tensor in[MAX_TRIAL_OPERANDS];
    for (int i = 0; i < trial->operand_count; i++) {
        in[i] = glimpse_of(&operands[i], hides_dims, &glimpses[i]);
    }
    OpCall call = call_with(in, true);
    StatusCode code = infer(&call);
    if (code == STATUS_OK && op_is_static(&call)) {
        OpCall again = call_with(operands, true);
        expect(infer(&again) != STATUS_RUNTIME, "a settled rule has seen all that it refuses");
    }
    if (real.code == STATUS_OK && code == STATUS_OK) {
        expect(call.out_count == real.count, "the number of results is known beforehand");
        for (int i = 0; i < real.count; i++) {
            expect(admits(&call.out[i], &real.results[i]->tensor), "inference admits the result");
        }
    } else if (real.code == STATUS_OK && code == STATUS_RUNTIME) {
        // Where a result's rank follows from a dimension, the rule must say that it needs that.
        expect(hides_dims && strstr(last_error.text, "known"), "inference accepts a sound call");
    }
    arena_release(&context.scratch);
}

static void check_contracts(Outcome plain) {
    Outcome plain_again = run(false, 0xff);
    Outcome tuned = run(true, 0);
    Outcome tuned_again = run(true, 0xff);
    compare(plain, plain_again, same_bytes, "the plain path uses no uninitialised memory");
    compare(tuned, tuned_again, same_bytes, "the tuned path uses no uninitialised memory");
    compare(plain, tuned, close_values, "the plain and tuned paths agree");
    for (int i = 0; i < tuned.count; i++) {
        check_traits(&tuned.results[i]->tensor);
    }
    discard(plain_again);
    discard(tuned);
    discard(tuned_again);
}

// Whether the call ran, and gave some elements.
static bool attempt(const Trial *attempted) {
    trial = attempted;
    for (const TrialOperand *in = trial->operands; in < trial->operands + trial->operand_count;
         in++) {
        if (dims_fault(in->dtype, in->shape.rank, in->shape.dims)) {
            return false;
        }
    }
    trial_attrs(trial, attrs);
    for (int i = 0; i < trial->operand_count; i++) {
        operands[i] = trial_tensor(trial, i, &dice);
    }
    Outcome plain = run(false, 0);
    Label error = last_error;
    if (is_conclusive(plain.code)) {
        check_contracts(plain);
    }
    check_inference(plain, false);
    check_inference(plain, true);
    last_error = error;
    bool gave_elements = plain.count > 0 && plain.results[0]->tensor.count > 0;
    discard(plain);
    for (int i = 0; i < trial->operand_count; i++) {
        free(operands[i].data);
    }
    return gave_elements;
}

// Calls to make further ones from. Once it is full, a newcomer replaces any of them.
typedef struct Pool {
    Trial trials[POOL_SIZE];
    int count;
} Pool;

static void pool_add(Pool *pool, const Trial *added) {
    pool->trials[pool->count < POOL_SIZE ? pool->count++ : roll(&dice, POOL_SIZE)] = *added;
}

// An error message without its numbers, with the latest call that met it.
typedef struct Objection {
    Label words;
    int times;
    Trial trial;
} Objection;

typedef struct Search {
    Objection objections[MAX_OBJECTIONS];
    int count;
} Search;

static void note_objection(Search *search, const Trial *refused) {
    Label words = {""};
    size_t length = 0;
    for (const char *next = last_error.text; *next && !strchr("(\",", *next); next++) {
        if (isalpha(*next)) {
            words.text[length++] = *next;
        }
    }
    int i = 0;
    while (i < search->count && strcmp(search->objections[i].words.text, words.text) != 0) {
        i++;
    }
    if (i < MAX_OBJECTIONS) {
        search->count += i == search->count;
        search->objections[i] = (Objection){words, search->objections[i].times + 1, *refused};
    }
}

// Needs no knowledge of the operator: a call that meets a rare objection has usually got past the
// common ones, so the search goes on from there.
static void find_sound_call(const Op *op, Trial *found) {
    static Search search;
    memset(&search, 0, sizeof search);
    for (int i = 0; i < SEARCH_LIMIT; i++) {
        if (search.count == 0 || roll(&dice, 8) == 0) {
            trial_guess(found, op, &dice);
        } else {
            const Objection *a = &search.objections[roll(&dice, search.count)];
            const Objection *b = &search.objections[roll(&dice, search.count)];
            *found = a->times < b->times ? a->trial : b->trial;
            for (int changes = roll(&dice, 3); changes >= 0; changes--) {
                trial_nudge(found, &dice);
            }
        }
        if (attempt(found)) {
            return;
        }
        note_objection(&search, found);
    }
    expect(false, "some call of the operator succeeds");
}

// Each operand in turn with every dtype, with hostile values, and as a scalar, of size 1 and empty.
static void sweep_operands(const Trial *sound, Pool *pool) {
    for (int i = 0; i < sound->operand_count; i++) {
        bool takes_strings = op_operand_spec(sound->op, sound->operand_count, i)->dtypes & STRINGS;
        for (DType dtype = 0; dtype < (takes_strings ? DTYPE_COUNT : DTYPE_UTF8); dtype++) {
            Trial varied = *sound;
            trial_retype(&varied, i, dtype);
            if (attempt(&varied)) {
                pool_add(pool, &varied);
                varied.operands[i].flavour = HOSTILE;
                attempt(&varied);
            }
        }
        Trial varied = *sound;
        Shape *shape = &varied.operands[i].shape;
        for (int size = 1; size >= 0; size--) {
            for (int axis = 0; axis < shape->rank; axis++) {
                shape->dims[axis] = size;
                attempt(&varied);
            }
        }
        shape->rank = 0;
        attempt(&varied);
    }
}

static void wander(Pool *pool, long trials) {
    for (long i = 0; i < trials; i++) {
        Trial varied = pool->trials[roll(&dice, pool->count)];
        bool is_provoked = roll(&dice, 2);
        for (int changes = roll(&dice, 3); changes >= 0; changes--) {
            (is_provoked ? trial_provoke : trial_nudge)(&varied, &dice);
        }
        if (attempt(&varied) && !is_provoked) {
            pool_add(pool, &varied);
        }
    }
}

START_TEST(test_operator) {
    static Pool pool;
    const Op *op = op_at(&OP_TABLE, (size_t)_i);
    const char *trials = getenv("TVMLITE_TRIALS");
    ck_assert_msg(op->summary && op_find(&OP_TABLE, op->name) == op, "%s", op->name);
    dice = (Dice){{1, 2, 3}};
    Trial sound;
    find_sound_call(op, &sound);
    pool.count = 0;
    pool_add(&pool, &sound);
    sweep_operands(&sound, &pool);
    wander(&pool, trials ? strtol(trials, NULL, 10) : DEFAULT_TRIALS);
}
END_TEST

void add_tests(TCase *tests) {
    int count = 0;
    while (op_at(&OP_TABLE, (size_t)count)) {
        count++;
    }
    tcase_add_checked_fixture(tests, setup, teardown);
    tcase_add_loop_test(tests, test_operator, 0, count);
}
