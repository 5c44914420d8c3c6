#include "vm/plan/group.h"

static void add_member(Group *group, Node *node) {
    group->members[group->member_count++] = node;
    for (int i = 0; i < node->in_count; i++) {
        if (node->in[i]->uses_in_group++ == 0) {
            group->inputs[group->input_count++] = node->in[i];
        }
    }
}

static bool has_all_uses(const Group *group, const Wire *wire, uint32_t uses) {
    return wire->producer && wire->producer->block == group->members[0]->block &&
           wire->uses == uses;
}

Group group_grow(Node *root, GroupFilter *admits, const void *data) {
    Group group = {0};
    add_member(&group, root);
    for (int i = 0; i < group.input_count && group.member_count < MAX_PROGRAM_STEPS; i++) {
        Wire *wire = group.inputs[i];
        if (has_all_uses(&group, wire, wire->uses_in_group) &&
            group.input_count - 1 + wire->producer->in_count <= MAX_PROGRAM_INPUTS &&
            admits(&group, wire->producer, data)) {
            wire->uses_in_group = 0;
            group.inputs[i] = group.inputs[--group.input_count];
            add_member(&group, wire->producer);
            i = -1;
        }
    }
    for (int i = 0; i < group.input_count; i++) {
        group.inputs[i]->uses_in_group = 0;
    }
    return group;
}

bool group_owns(const Group *group, const Wire *wire) {
    uint32_t uses = 0;
    for (int i = 0; i < group->member_count; i++) {
        for (int k = 0; k < group->members[i]->in_count; k++) {
            uses += group->members[i]->in[k] == wire;
        }
    }
    return has_all_uses(group, wire, uses);
}

uint8_t group_slot(const Group *group, const Wire *wire) {
    for (int i = 0; i < group->input_count; i++) {
        if (group->inputs[i] == wire) {
            return (uint8_t)i;
        }
    }
    int slot = group->input_count;
    for (int i = group->member_count - 1; i > 0 && group->members[i]->out[0] != wire; i--) {
        slot++;
    }
    return (uint8_t)slot;
}

void group_replace(const Group *group, const Op *op, void *state, Wire **in, int in_count) {
    Node *root = group->members[0];
    for (int i = 1; i < group->member_count; i++) {
        group->members[i]->is_dead = true;
        root->is_static &= group->members[i]->is_static;
    }
    if (group->head) {
        group->head->is_dead = true;
        root->is_static &= group->head->is_static;
        root->site = group->head->site;
    }
    root->in = in;
    root->in_count = in_count;
    root->op = op;
    root->attrs = NULL;
    root->state = state;
    root->is_fusible = false;
}
