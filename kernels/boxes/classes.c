#include "kernels/boxes/classes.h"

#include <math.h>

#include "kernels/boxes/overlaps.h"
#include "kernels/boxes/suppress.h"
#include "kernels/sort/order.h"
#include "vm/core/sizes.h"
#include "vm/core/thread_pool.h"

enum { BOX_COST = 4, SURVIVOR_COST = 100 };
// Most runs reach their limit among the best few candidates, so the rest are ranked only on demand.
enum { FIRST_RANKED_PER_SURVIVOR = 2, RANKED_GROWTH = 4 };

// A worker's memory, with room for every box.
typedef struct Workspace {
    int64_t *indices;
    void *scores;
    Ranked *order;
    Candidate *candidates;
    void *suppression;
} Workspace;

typedef struct Selector {
    const Context *context;
    const ClassScores *job;
    Selection *selection;
    Workspace *workspaces;
    bool has_workspace_per_class; // where there are fewer classes than workers
} Selector;

static float float_at_least(double value) {
    float nearest = (float)value;
    return nearest < value ? nextafterf(nearest, INFINITY) : nearest;
}

// The scores that are high enough, with their boxes' indices in the workspace.
static Sequence find_contenders(const ClassScores *job, int64_t class_id, const Workspace *space) {
    int64_t count = 0;
    if (job->dtype == DTYPE_FLOAT32) {
        const float *scores = (const float *)job->scores + class_id * job->class_stride;
        count = overlap_loops()->find_scores(scores, job->box_count,
                                             float_at_least(job->lowest_score), space->indices);
        for (int64_t i = 0; i < count; i++) {
            ((float *)space->scores)[i] = scores[space->indices[i]];
        }
    } else {
        const double *scores = (const double *)job->scores + class_id * job->class_stride;
        for (int64_t i = 0; i < job->box_count; i++) {
            ((double *)space->scores)[count] = scores[i * job->box_stride];
            space->indices[count] = i;
            count += scores[i * job->box_stride] >= job->lowest_score;
        }
    }
    return (Sequence){space->scores, job->dtype, count, 1, .descends = true};
}

static bool select_among_best(const Selector *selector, Sequence scores, int64_t wanted,
                              const Workspace *space, Candidates *out_survivors) {
    const ClassScores *job = selector->job;
    if (!sequence_rank(selector->context, scores, wanted, space->order)) {
        return false;
    }
    for (int64_t i = 0; i < wanted; i++) {
        const int64_t index = space->indices[space->order[i].index];
        const Box box = job->boxes[index];
        space->candidates[i] =
            (Candidate){.index = index, .box = job->orders_corners ? box_ordered(box) : box};
    }
    *out_survivors = (Candidates){space->candidates, wanted};
    return suppress_overlaps(selector->context, &job->rule, out_survivors, space->suppression);
}

static bool select_in_class(const Selector *selector, int64_t class_id, const Workspace *space) {
    const Sequence scores = find_contenders(selector->job, class_id, space);
    Selection *selection = selector->selection;
    Candidates survivors = {0};
    for (int64_t ranked = 0; ranked < scores.length && survivors.count < selection->room;) {
        ranked = ranked ? ranked * RANKED_GROWTH : selection->room * FIRST_RANKED_PER_SURVIVOR;
        ranked = min_int(ranked, scores.length);
        if (!select_among_best(selector, scores, ranked, space, &survivors)) {
            return false;
        }
    }
    for (int64_t i = 0; i < survivors.count; i++) {
        selection->indices[class_id * selection->room + i] = survivors.items[i].index;
    }
    selection->counts[class_id] = survivors.count;
    return true;
}

static void select_in_classes(void *data, int64_t begin, int64_t end, int worker) {
    const Selector *selector = data;
    const Workspace *space =
        &selector->workspaces[selector->has_workspace_per_class ? begin : worker];
    while (begin < end && select_in_class(selector, begin, space)) {
        begin++;
    }
}

static bool reserve_workspace(Arena *scratch, int64_t count, Workspace *out_space) {
    return (out_space->indices = arena_buffer(scratch, (size_t)count, sizeof(int64_t))) &&
           (out_space->scores = arena_buffer(scratch, (size_t)count, sizeof(double))) &&
           (out_space->order =
                arena_buffer(scratch, (size_t)rank_workspace(count, count), sizeof(Ranked))) &&
           (out_space->candidates = arena_buffer(scratch, (size_t)count, sizeof(Candidate))) &&
           (out_space->suppression = arena_buffer(scratch, suppression_workspace(count), 1));
}

static bool run_selector(Context *context, const ClassScores *job, Selection *selection) {
    const int64_t workers = min_int(job->class_count, context->thread_count);
    Selector selector = {context, job, selection,
                         arena_buffer(&context->scratch, (size_t)workers, sizeof(Workspace)),
                         .has_workspace_per_class = workers == job->class_count};
    bool ok = selector.workspaces;
    for (int64_t i = 0; ok && i < workers; i++) {
        ok = reserve_workspace(&context->scratch, job->box_count, &selector.workspaces[i]);
    }
    double cost = BOX_COST * (double)job->box_count + SURVIVOR_COST * (double)selection->room;
    return ok && parallel_for(context, job->class_count, cost, select_in_classes, &selector) &&
           context_poll(context);
}

bool select_by_class(Context *context, const ClassScores *job, Selection *out_selection) {
    Arena *scratch = &context->scratch;
    const int64_t room = min_int(job->box_count, job->rule.limit);
    const int64_t classes = room > 0 ? job->class_count : 0;
    *out_selection = (Selection){.room = room, .class_count = classes};
    if (classes == 0) {
        return true;
    }
    if (!(out_selection->indices =
              arena_buffer(scratch, (size_t)(classes * room), sizeof(int64_t))) ||
        !(out_selection->counts = arena_new(scratch, (size_t)classes, sizeof(int64_t)))) {
        return false;
    }
    Arena mark = *scratch;
    if (!run_selector(context, job, out_selection)) {
        return false;
    }
    arena_rewind(scratch, mark);
    for (int64_t class_id = 0; class_id < classes; class_id++) {
        out_selection->total += out_selection->counts[class_id];
    }
    return true;
}
