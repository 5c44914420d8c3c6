// Nodes whose results, but for the root's, are used only among themselves: what fusion makes into
// one step.
#pragma once

#include "vm/plan/graph.h"
#include "vm/value/broadcast.h"

typedef struct Group {
    Node *members[MAX_PROGRAM_STEPS]; // the root, and then each after its consumers
    int member_count;
    Wire *inputs[MAX_PROGRAM_INPUTS];
    int input_count;
    Node *head; // a tuned operator whose epilogue the members are, or NULL
} Group;

// Whether a node may join the group, which has all of its consumers.
typedef bool GroupFilter(const Group *group, const Node *node, const void *data);

// Takes in producers for as long as the filter and the engine's limits allow.
Group group_grow(Node *root, GroupFilter *admits, const void *data);

// Whether the wire is made in the group's block, and only the members use it.
bool group_owns(const Group *group, const Wire *wire);

// Numbers the inputs, and then the members' results in the order that they are computed.
uint8_t group_slot(const Group *group, const Wire *wire);

// Makes the root stand for all the members, as an operator with these operands.
void group_replace(const Group *group, const Op *op, void *state, Wire **in, int in_count);
