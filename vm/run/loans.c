// Updates and appends in the memory of an argument that the call has on loan.
//
// The lender keeps its reference, and gets the tensor back as it was if the call fails: a journal
// has what was overwritten. A tensor that grows is given room after each of its rows, so it is no
// longer dense. Steps that cannot read it as it lies get a dense copy.
#include <limits.h>

#include "vm/run/interpreter.h"

// A tensor that has to move gets room for so many more items at least, and otherwise for half as
// many again. Pages that are never touched cost nothing, but huge ones are touched, so a tensor
// that could hold one gets an eighth.
enum { LEAST_SPARE_ITEMS = 64, LARGEST_WITH_AMPLE_ROOM = HUGE_PAGE / 2 };

// A journal may take as much as was lent, and this. After that, a copy is cheaper.
enum { JOURNAL_ALLOWANCE = 64 << 10 };

void vm_lend(Vm *vm, TensorObject *tensor, Loan loan) {
    tensor->loan = loan;
    tensor->zero_rows = 0;
    vm->lent_bytes += tensor_bytes(&tensor->tensor);
    vm->has_loans = true;
}

void vm_end_loans(Vm *vm, bool succeeded) {
    if (!succeeded) {
        journal_undo(&vm->journal);
    }
    journal_clear(&vm->journal);
    vm->lent_bytes = 0;
    vm->has_loans = false;
}

// The axis along which the result is longer than the operand, or -1.
static int grown_axis(const OpCall *call) {
    int axis = call->out[0].rank - 1;
    while (axis >= 0 && call->out[0].dims[axis] == call->in[0].dims[axis]) {
        axis--;
    }
    return axis;
}

static bool has_private_elements(const TensorObject *tensor) {
    return !tensor->object.owner || object_is_private(tensor->object.owner);
}

// Whether the step's first operand is a whole tensor that only its register and its lender hold.
static bool is_sole_borrower(const Activation *at, const OpCall *call) {
    const Slot *slots = at->step->slots;
    if (slots[0].home != HOME_OBJECT) {
        return false;
    }
    const TensorObject *tensor = at->registers[slots[0].index].boxed;
    bool is_sole = tensor->loan != LOAN_NONE &&
                   atomic_load_explicit(&tensor->object.references, memory_order_acquire) == 2 &&
                   tensor_same_dims(&tensor->tensor, &call->in[0]);
    for (int i = 1; i < call->in_count; i++) {
        is_sole &= slots[i].home != HOME_OBJECT || slots[i].index != slots[0].index;
    }
    return is_sole;
}

// Later steps take a tensor of known size to be dense.
static bool may_be_strided(const Step *step, uint32_t index) {
    return !tensor_is_static(&step->views[index]);
}

bool can_update_loan(const Activation *at, const OpCall *call) {
    const Step *step = at->step;
    const Slot *result = &step->slots[step->in_count];
    if (!(step->op->traits & (OP_UPDATES | OP_APPENDS)) || !call->out[0].count ||
        result->home != HOME_OBJECT || result->whole || result->offset ||
        !is_sole_borrower(at, call) ||
        at->vm->journal.bytes > at->vm->lent_bytes + JOURNAL_ALLOWANCE) {
        return false;
    }
    const TensorObject *tensor = at->registers[step->slots[0].index].boxed;
    bool is_last_use = step->slots[0].is_last_use;
    if (step->op->traits & OP_UPDATES && !is_last_use) {
        return false;
    }
    int axis = grown_axis(call);
    if (axis < 0) {
        return is_last_use && has_private_elements(tensor) &&
               (!tensor->tensor.row_stride || may_be_strided(step, step->in_count));
    }
    // Undoing shortens the tensor where it lies, which a move along another axis would scramble.
    bool may_move =
        tensor->loan == LOAN_MOVABLE || (tensor->loan == LOAN_LENGTHENED &&
                                         axis + tensor->tensor.row_axes + 1 == tensor->tensor.rank);
    return may_move && may_be_strided(step, step->in_count) &&
           (is_last_use || may_be_strided(step, 0));
}

// Whether the tensor can grow to the result along the axis, with each element staying where it is.
static bool has_room(const TensorObject *object, const Tensor *result, int axis) {
    const Tensor *tensor = &object->tensor;
    if (dims_product(result->dims, axis) == 1) {
        return !tensor->row_stride && tensor_bytes(result) <= object->capacity;
    }
    int inner_rank = result->rank - axis;
    return tensor->count && tensor->row_stride >= dims_product(result->dims + axis, inner_rank) &&
           tensor_row_length(tensor) == dims_product(tensor->dims + axis, inner_rank);
}

static int64_t spare_items(const Heap *heap, const Tensor *result, int axis) {
    size_t bytes = tensor_bytes(result);
    size_t item_bytes = bytes / (size_t)result->dims[axis];
    size_t least = item_bytes < LARGEST_WITH_AMPLE_ROOM / LEAST_SPARE_ITEMS
                       ? LEAST_SPARE_ITEMS * item_bytes
                       : LARGEST_WITH_AMPLE_ROOM;
    size_t share = bytes / (bytes <= LARGEST_WITH_AMPLE_ROOM ? 2 : 8);
    return (int64_t)(affordable_room(heap, bytes, share > least ? share : least) / item_bytes);
}

// Moving changes no value, so it needs no undoing. It frees the old elements at once, so a cache
// is never held twice.
static bool make_room(Context *context, TensorObject *tensor, const Tensor *result, int axis) {
    if (has_private_elements(tensor) && has_room(tensor, result, axis)) {
        tensor->tensor.row_axes = result->rank - 1 - axis;
        return true;
    }
    return tensor_move(context, tensor, axis,
                       result->dims[axis] + spare_items(context->heap, result, axis));
}

static bool lengthen(Journal *journal, TensorObject *tensor, const Tensor *result, int axis) {
    bool is_saved = journal_save(journal, (void *)&tensor->tensor.dims[axis], sizeof(int64_t)) &&
                    journal_save(journal, &tensor->tensor.count, sizeof(int64_t));
    if (is_saved) {
        tensor_grow(tensor, result);
        tensor->loan = tensor->loan == LOAN_MOVABLE ? LOAN_LENGTHENED : tensor->loan;
    }
    return is_saved;
}

bool update_loan(const Activation *at, OpCall *call) {
    const Slot *slots = at->step->slots;
    TensorObject *tensor = at->registers[slots[0].index].boxed;
    Journal *journal = &at->vm->journal;
    Tensor *out = &call->out[0];
    int axis = grown_axis(call);
    if (axis >= 0 && !make_room(call->context, tensor, out, axis)) {
        return false;
    }
    *(Tensor *)&call->in[0] = tensor->tensor;
    tensor_lay_over(out, &tensor->tensor);
    call->journal = journal;
    call->given_zero_rows = tensor->zero_rows;
    size_t saved = journal->bytes;
    bool done = call->op->kernel(call);
    tensor->zero_rows = call->left_zero_rows;
    // The journal now points into the elements.
    tensor->loan = journal->bytes == saved ? tensor->loan : LOAN_OVERWRITTEN;
    Value *result = &at->registers[slots[call->in_count].index];
    if (!done) {
        return false;
    }
    if (slots[0].is_last_use) {
        done = axis < 0 || lengthen(journal, tensor, out, axis);
        *result = slot_take(slots, at->registers);
        return done;
    }
    // What the operand's later readers see has not changed.
    TensorObject *longer = tensor_share(call->context, out, &tensor->object);
    if (longer) {
        longer->capacity = tensor->capacity;
        *result = (Value){.kind = VALUE_TENSOR, .boxed = longer};
    }
    return longer;
}

// Strides that the planner chose are only ever given to operators that expect them.
static bool needs_dense_copy(const Activation *at, uint32_t index) {
    const Step *step = at->step;
    const Slot *slot = &step->slots[index];
    if (slot->home != HOME_OBJECT || !at->registers[slot->index].boxed->tensor.row_stride ||
        step->views[index].row_stride) {
        return false;
    }
    bool is_viewed = step->kind == STEP_VIEW && index == 0;
    return !is_viewed && !(index < CHAR_BIT && step->op->viewed_operands >> index & 1);
}

// The copies stand in for one step only, so that the tensors keep their room.
static bool run_on_copies(Activation *at, StepRunner *run, Value *originals) {
    const Step *step = at->step;
    bool done = true;
    for (uint32_t i = 0; done && i < step->in_count; i++) {
        if (needs_dense_copy(at, i)) {
            Value *operand = &at->registers[step->slots[i].index];
            originals[i] = value_retain(*operand);
            done = value_make_dense(&at->vm->context, operand);
        }
    }
    done = done && run(at);
    for (uint32_t i = 0; i < step->in_count; i++) {
        if (originals[i].kind == VALUE_EMPTY) {
            continue;
        }
        Value *operand = &at->registers[step->slots[i].index];
        Value unneeded = originals[i];
        if (operand->kind != VALUE_EMPTY) {
            unneeded = *operand;
            *operand = originals[i];
        }
        value_clear(&unneeded);
    }
    return done;
}

bool run_with_dense_operands(Activation *at, StepRunner *run) {
    uint32_t index = 0;
    while (index < at->step->in_count && !needs_dense_copy(at, index)) {
        index++;
    }
    if (index == at->step->in_count) {
        return run(at);
    }
    Arena *scratch = &at->vm->context.scratch;
    Arena mark = *scratch;
    Value *originals = arena_new(scratch, at->step->in_count, sizeof *originals);
    bool done = originals && run_on_copies(at, run, originals);
    arena_rewind(scratch, mark);
    return done;
}
