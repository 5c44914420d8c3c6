// Orders a group's members in phases, and writes them as a wide and a narrow program.
#include "ops/lower/rows/rows.h"

// Until the inputs have been counted, the slots of steps count from here.
enum { FIRST_STEP = 64 };

typedef enum Role { ROLE_NARROW, ROLE_WIDE, ROLE_REDUCTION, ROLE_VIEW } Role;

// One of the two programs, as it grows.
typedef struct Side {
    ElementProgram *program;
    ElementStep *steps;
    DType *dtypes; // of the inputs
} Side;

typedef struct Schedule {
    const Group *group;
    FusedRows *fused;
    Side wide;
    Side narrow;
    RowPhase *phase;
    int reduction_count;
    bool overflows;
    // For each member, in the order of `FusedRows.members`.
    const Node *nodes[MAX_PROGRAM_STEPS];
    Role roles[MAX_PROGRAM_STEPS];
    int phases[MAX_PROGRAM_STEPS];
    uint8_t slots[MAX_PROGRAM_STEPS];
} Schedule;

// The member that gives one of a member's operands. It is negative for an operand of the group.
static int producer_of(const Schedule *schedule, int member, int operand) {
    return schedule->fused->members[member].operands[operand] - schedule->group->input_count;
}

static Role role_of(const RowDomain *domain, const Node *node) {
    bool reads_wide = operand_form(domain, node) == FORM_WIDE;
    if (node->is_fusible) {
        return reads_wide ? ROLE_WIDE : ROLE_NARROW;
    }
    return reads_wide ? ROLE_REDUCTION : ROLE_VIEW;
}

// Each member gets the first phase that has its operands. Wide ones then wait for their first
// consumer, so that few last from one phase to another.
static void choose_phases(Schedule *schedule) {
    const FusedRows *fused = schedule->fused;
    const int last = fused->member_count - 1;
    int needed[MAX_PROGRAM_STEPS];
    for (int i = 0; i <= last; i++) {
        for (int k = 0; k < fused->members[i].operand_count; k++) {
            int from = producer_of(schedule, i, k);
            int ready =
                from < 0 ? 0 : schedule->phases[from] + (schedule->roles[from] == ROLE_REDUCTION);
            schedule->phases[i] = (int)max_int(schedule->phases[i], ready);
        }
        needed[i] = MAX_PROGRAM_STEPS;
    }
    for (int i = last; i >= 0; i--) {
        if (i < last && schedule->roles[i] == ROLE_WIDE) {
            schedule->phases[i] = needed[i];
        }
        for (int k = 0; k < fused->members[i].operand_count; k++) {
            int from = producer_of(schedule, i, k);
            if (from >= 0) {
                needed[from] = (int)min_int(needed[from], schedule->phases[i]);
            }
        }
    }
}

static uint8_t add_input(Schedule *schedule, const Side *side, DType dtype) {
    if (side->program->input_count == MAX_PROGRAM_INPUTS) {
        schedule->overflows = true;
        return 0;
    }
    side->dtypes[side->program->input_count] = dtype;
    return (uint8_t)side->program->input_count++;
}

static void export_slot(const Side *side, uint8_t slot) {
    if (slot >= FIRST_STEP) {
        side->steps[slot - FIRST_STEP].is_exported = true;
    }
}

static void align_with_domain(const RowDomain *domain, RowForm form, const Tensor *tensor,
                              RowInput *input) {
    input->shape.rank = domain->wide.rank;
    for (int axis = domain->wide.rank - 1, own = tensor->rank; axis >= 0; axis--) {
        bool is_missing = own == 0 || (form == FORM_DROPPED && has_axis(domain->axes, axis));
        input->shape.dims[axis] = is_missing ? 1 : tensor->dims[--own];
        input->own_axes[axis] = (uint8_t)own;
    }
}

static uint8_t slot_of_operand(Schedule *schedule, uint8_t operand, RowForm form) {
    FusedRows *fused = schedule->fused;
    const Tensor *tensor = &schedule->group->inputs[operand]->tensor;
    RowInput input = {operand, .form = form};
    for (int i = 0; i < fused->input_count; i++) {
        if (fused->inputs[i].operand == operand && fused->inputs[i].form == form) {
            return fused->inputs[i].slot;
        }
    }
    align_with_domain(&fused->domain, form, tensor, &input);
    input.slot =
        add_input(schedule, form == FORM_WIDE ? &schedule->wide : &schedule->narrow, tensor->dtype);
    fused->inputs[fused->input_count++] = input;
    return input.slot;
}

static uint8_t slot_of_spread(Schedule *schedule, int member) {
    RowProgram *program = &schedule->fused->program;
    const uint8_t from = schedule->slots[member];
    for (int i = 0; i < program->wide.input_count; i++) {
        if (program->spreads[i] == from) {
            return (uint8_t)i;
        }
    }
    uint8_t slot =
        add_input(schedule, &schedule->wide, schedule->nodes[member]->out[0]->tensor.dtype);
    program->spreads[slot] = from;
    export_slot(&schedule->narrow, from);
    return slot;
}

// Where a member finds an operand, in the program that it reads from.
static uint8_t find_slot(Schedule *schedule, int member, int operand) {
    FusedRows *fused = schedule->fused;
    const RowForm form = operand_form(&fused->domain, schedule->nodes[member]);
    const int from = producer_of(schedule, member, operand);
    uint8_t slot;
    if (from < 0) {
        slot = slot_of_operand(schedule, fused->members[member].operands[operand], form);
    } else if (form == FORM_WIDE && schedule->roles[from] != ROLE_WIDE) {
        slot = slot_of_spread(schedule, from);
    } else {
        slot = schedule->slots[from];
    }
    if (form == FORM_WIDE && slot < FIRST_STEP) {
        schedule->phase->wide_inputs |= (uint16_t)(1U << slot);
    } else if (form == FORM_WIDE && schedule->phases[from] < schedule->phases[member]) {
        fused->program.lasting |= 1U << (slot - FIRST_STEP);
    }
    return slot;
}

static uint8_t add_step(Schedule *schedule, const Side *side, int member) {
    const Node *node = schedule->nodes[member];
    ElementStep step = {node->element_kernel, node->out[0]->tensor.dtype, (uint8_t)node->in_count};
    for (int k = 0; k < node->in_count; k++) {
        step.operands[k] = find_slot(schedule, member, k);
    }
    side->steps[side->program->step_count] = step;
    return (uint8_t)(FIRST_STEP + side->program->step_count++);
}

static uint8_t add_reduction(Schedule *schedule, int member) {
    const Node *node = schedule->nodes[member];
    const DType dtype = node->out[0]->tensor.dtype;
    const uint8_t operand = find_slot(schedule, member, 0);
    const uint8_t result = add_input(schedule, &schedule->narrow, dtype);
    export_slot(&schedule->wide, operand);
    if (!schedule->overflows) {
        schedule->fused->program.reductions[schedule->reduction_count++] =
            (RowReduction){node->op->variant, dtype, node->op->id == OP_MEAN, operand, result};
    }
    return result;
}

static uint8_t add_member(Schedule *schedule, int member) {
    switch (schedule->roles[member]) {
    case ROLE_NARROW:
        return add_step(schedule, &schedule->narrow, member);
    case ROLE_WIDE:
        return add_step(schedule, &schedule->wide, member);
    case ROLE_REDUCTION:
        return add_reduction(schedule, member);
    default:
        return find_slot(schedule, member, 0);
    }
}

static void end_chain(const Side *side) {
    export_slot(side, (uint8_t)(FIRST_STEP + side->program->step_count - 1));
}

static void add_phases(Schedule *schedule) {
    RowProgram *program = &schedule->fused->program;
    const int count = schedule->fused->member_count;
    program->phase_count = schedule->phases[count - 1] + 1;
    for (int phase = 0; phase < program->phase_count && !schedule->overflows; phase++) {
        schedule->phase = &program->phases[phase];
        for (int i = 0; i < count; i++) {
            if (schedule->phases[i] == phase) {
                schedule->slots[i] = add_member(schedule, i);
            }
        }
        end_chain(&schedule->wide);
        end_chain(&schedule->narrow);
        if (!schedule->overflows) {
            schedule->phase[1] =
                (RowPhase){(uint8_t)program->narrow.step_count, (uint8_t)program->wide.step_count,
                           (uint8_t)schedule->reduction_count};
        }
    }
    program->result =
        schedule->roles[count - 1] == ROLE_WIDE ? NO_SLOT : schedule->slots[count - 1];
}

static void settle_slot(const Side *side, uint8_t *slot) {
    if (*slot >= FIRST_STEP && *slot != NO_SLOT) {
        *slot = (uint8_t)(*slot - FIRST_STEP + side->program->input_count);
    }
}

static void settle_steps(const Side *side) {
    for (int i = 0; i < side->program->step_count; i++) {
        for (int k = 0; k < side->steps[i].operand_count; k++) {
            settle_slot(side, &side->steps[i].operands[k]);
        }
    }
    side->program->steps = side->steps;
}

static void settle_slots(const Schedule *schedule) {
    RowProgram *program = &schedule->fused->program;
    settle_steps(&schedule->wide);
    settle_steps(&schedule->narrow);
    settle_slot(&schedule->narrow, &program->result);
    for (int i = 0; i < program->wide.input_count; i++) {
        settle_slot(&schedule->narrow, &program->spreads[i]);
    }
    for (int i = 0; i < schedule->reduction_count; i++) {
        settle_slot(&schedule->wide, &program->reductions[i].operand);
    }
}

bool schedule_rows(Graph *graph, const Group *group, FusedRows *fused) {
    const size_t count = (size_t)fused->member_count;
    RowProgram *program = &fused->program;
    ElementStep *steps = graph_keep(graph, 2 * count, sizeof *steps);
    fused->inputs = graph_keep(graph, count * MAX_ELEMENT_OPERANDS, sizeof *fused->inputs);
    if (graph->failed) {
        return false;
    }
    Schedule schedule = {group,
                         fused,
                         {&program->wide, steps, fused->wide_dtypes},
                         {&program->narrow, steps + count, fused->narrow_dtypes}};
    for (size_t i = 0; i < count; i++) {
        schedule.nodes[i] = group->members[count - 1 - i];
        schedule.roles[i] = role_of(&fused->domain, schedule.nodes[i]);
    }
    memset(program->spreads, NO_SLOT, sizeof program->spreads);
    choose_phases(&schedule);
    add_phases(&schedule);
    settle_slots(&schedule);
    return !schedule.overflows;
}
