// Fusion of reductions with the elementwise operators around them. fusion.c finds the groups,
// schedule.c makes a program of each, and operator.c runs it.
#pragma once

#include "kernels/reduce/row_program.h"
#include "vm/plan/fused.h"
#include "vm/plan/group.h"

// What the reductions of a group have in common.
typedef struct RowDomain {
    Shape wide;   // of their operands
    Shape narrow; // of their results, with `keepdims`
    Axes axes;    // which are neighbours
} RowDomain;

typedef enum RowForm {
    FORM_NONE,
    FORM_WIDE,
    FORM_KEPT,    // narrow, with the reduced axes as 1
    FORM_DROPPED, // narrow, without them
} RowForm;

Shape dropped_shape(const RowDomain *domain);

AxisSplit split_domain(const RowDomain *domain);

// The form to which a member's operands broadcast.
RowForm operand_form(const RowDomain *domain, const Node *member);

// An operand, as an input of one of the two programs.
typedef struct RowInput {
    uint8_t operand;
    uint8_t slot;
    RowForm form;               // to which it broadcasts
    Shape shape;                // its dimensions, among the domain's axes
    uint8_t own_axes[MAX_RANK]; // where the operand has each of those
} RowInput;

// A member as it was. Its operands count through the fused operator's, and then the members.
typedef struct RowMember {
    FusedMember original;
    uint8_t operand_count;
    uint8_t operands[MAX_ELEMENT_OPERANDS];
} RowMember;

typedef struct FusedRows {
    Op op;
    RowDomain domain;
    RowForm result_form;
    DType result_dtype;
    bool is_static;
    RowProgram program;
    DType wide_dtypes[MAX_PROGRAM_INPUTS];
    DType narrow_dtypes[MAX_PROGRAM_INPUTS];
    RowInput *inputs;
    int input_count;
    RowMember members[MAX_PROGRAM_STEPS]; // each before its consumers
    int member_count;
} FusedRows;

// Fills in the program and its inputs, given the domain and the members. Returns false if planning
// has failed, or the program would have too many inputs.
bool schedule_rows(Graph *graph, const Group *group, FusedRows *fused);

// It lacks a name.
extern const Op FUSED_ROWS_OP;
