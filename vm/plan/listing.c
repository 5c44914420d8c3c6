#include "vm/plan/listing.h"

#include <inttypes.h>

#include "vm/bytecode/disassemble.h"

// For the steps that have no operator.
static const char *const STEP_NAMES[] = {
    [STEP_RESERVE] = "reserve",
    [STEP_GUARD] = "guard",
    [STEP_CHECK] = "check",
    [STEP_RECORD] = "record",
    [STEP_PROJECT] = "project",
    [STEP_IS] = "is",
    [STEP_FIELD] = "field",
    [STEP_REF_READ] = "ref_read",
    [STEP_REF_WRITE] = "ref_write",
    [STEP_BRANCH] = "branch",
    [STEP_JUMP] = "jump",
    [STEP_CALL] = "call",
    [STEP_TAIL_CALL] = "tail_call",
    [STEP_REPEAT] = "repeat",
    [STEP_RETURN] = "return",
    [STEP_FAIL] = "fail",
    [STEP_REF_VACATE] = "ref_vacate",
    [STEP_RELEASE] = "release",
};

static void print_routine_name(Text *text, const Routine *routine) {
    const Module *module = routine->module;
    size_t start = text->size;
    function_print_name(text, module, (uint32_t)(routine->function - module->functions.items));
    if (!text->failed) {
        replace_controls(text->data + start);
    }
}

static void print_place(Text *text, const Slot *slot) {
    if (slot->home == HOME_NOWHERE || slot->home == HOME_CONSTANT) {
        text_format(text, "constant");
    } else {
        text_format(text, slot->home == HOME_WORKSPACE ? "workspace+%zu" : "r%zu", slot->index);
    }
}

// A view in a register, or one with spaced rows, also says where it lies.
static void print_view(Text *text, const Step *step, uint32_t index) {
    const Slot *slot = &step->slots[index];
    if (slot->home == HOME_OBJECT && slot->whole && slot->whole->slot.index != slot->index) {
        text_format(text, " in r%zu+%zu", slot->whole->slot.index, slot->offset);
    } else if (slot->home == HOME_OBJECT && slot->offset) {
        text_format(text, "+%zu", slot->offset);
    }
    if (step->views[index].row_stride) {
        text_format(text, " (stride %" PRId64 ")", step->views[index].row_stride);
    }
    if (slot->sharing != SHARE_NEVER) {
        text_format(text, slot->sharing == SHARE_ALWAYS ? " (view)" : " (view if large)");
    }
}

// What a step has besides its operands and results.
static void print_detail(Text *text, const Step *step) {
    if (step->op && step->op->describe) {
        Label kernel = step->op->describe(&(OpCall){.op = step->op, .state = step->state});
        text_format(text, kernel.text[0] ? " [%s]" : "%s", kernel.text);
    }
    if (step->op && step->reuses_operand) {
        text_format(text, " [in place]");
    }
    switch (step->kind) {
    case STEP_RESERVE:
        text_format(text, " %zu bytes", step->size);
        break;
    case STEP_BRANCH:
    case STEP_JUMP:
    case STEP_REPEAT:
        text_format(text, " to %u", step->target);
        break;
    case STEP_CALL:
    case STEP_TAIL_CALL:
        if (step->routine) {
            text_format(text, " ");
            print_routine_name(text, step->routine);
        }
        break;
    default:
        break;
    }
}

static void list_step(Text *text, const Step *step, uint32_t index) {
    text_format(text, "%5u  %s", index, step->op ? step->name : STEP_NAMES[step->kind]);
    print_detail(text, step);
    for (uint32_t i = 0; i < step->in_count + step->out_count; i++) {
        text_format(text, "%s", i == step->in_count ? "  -> " : i ? ", " : "  ");
        print_place(text, &step->slots[i]);
        if (step->op) {
            print_view(text, step, i);
        }
        if (step->op && i >= step->in_count) {
            text_format(text, ": %s", tensor_label(&step->views[i]).text);
        }
    }
    text_format(text, "\n");
}

void plan_list(Text *text, const Plan *plan) {
    for (size_t i = 0; i < plan->routines.count && !text->failed; i++) {
        const Routine *routine = plan->routines.items[i];
        text_format(text, "%sdef ", i ? "\n" : "");
        print_routine_name(text, routine);
        text_format(text, "\n");
        for (uint32_t at = 0; at < routine->step_count; at++) {
            list_step(text, &routine->steps[at], at);
        }
    }
}
