// Collection by trial deletion: a record that has more references than the records around it
// account for is held from outside, and so is all that it leads to. It allocates nothing, since it
// must work when memory has run out.
#include "vm/run/cycles.h"

// In bytes of credit.
enum { SURVIVOR_COST = 256, CALL_CREDIT = 256 * SURVIVOR_COST, BATCH_COST = 64 << 10 };

// Linked through `next_visited`, and may grow while it is read.
typedef struct Queue {
    Record *first;
    Record *last;
} Queue;

static void enqueue(Queue *queue, Record *record) {
    *(queue->last ? &queue->last->next_visited : &queue->first) = record;
    queue->last = record;
    record->next_visited = NULL;
}

static Record *child_of(const Record *record, uint32_t index) {
    return value_may_cycle(&record->fields[index]) ? record->fields[index].record : NULL;
}

static void visit(Queue *queue, Record *record, bool mark) {
    if (record->object.is_marked != mark) {
        record->object.is_marked = mark;
        record->holders = 0;
        enqueue(queue, record);
    }
}

// Sets the mark of all that the tracked references lead to, and counts each one's holders among
// them. Gives the first of them.
static Record *traverse(const Cycles *cycles, bool mark) {
    Queue queue = {0};
    for (size_t i = 0; i < cycles->count; i++) {
        visit(&queue, cycles->references[i], mark);
    }
    for (const Record *record = queue.first; record; record = record->next_visited) {
        for (uint32_t i = 0; i < record->count; i++) {
            Record *child = child_of(record, i);
            if (child) {
                visit(&queue, child, mark);
                child->holders++;
            }
        }
    }
    return queue.first;
}

// Spares the records that have no `holders` left, each of which takes one from its children. Gives
// their number.
static size_t spare(Record *visited) {
    Queue queue = {0};
    for (Record *next; visited; visited = next) {
        next = visited->next_visited;
        if (!visited->holders) {
            enqueue(&queue, visited);
        }
    }
    size_t count = 0;
    for (const Record *record = queue.first; record; record = record->next_visited, count++) {
        for (uint32_t i = 0; i < record->count; i++) {
            Record *child = child_of(record, i);
            if (child && child->holders && !--child->holders) {
                enqueue(&queue, child);
            }
        }
    }
    return count;
}

static void untrack_last(Cycles *cycles) {
    Object *reference = &cycles->references[--cycles->count]->object;
    reference->is_tracked = false;
    object_release(reference);
}

// Clears the marks, and empties and lets go of the references that were not spared.
static void sweep(Cycles *cycles) {
    Record **references = cycles->references;
    size_t spared = 0;
    for (size_t i = 0; i < cycles->count; i++) {
        Record *reference = references[i];
        if (!reference->holders) {
            references[i] = references[spared];
            references[spared++] = reference;
        }
    }
    traverse(cycles, false);
    while (cycles->count > spared) {
        value_clear(&references[cycles->count - 1]->fields[0]);
        untrack_last(cycles);
    }
}

static void collect(Context *context, Cycles *cycles) {
    Record *visited = traverse(cycles, true);
    for (size_t i = 0; i < cycles->count; i++) {
        cycles->references[i]->holders++;
    }
    // One holder that is spared is now enough to spare a record.
    for (Record *record = visited; record; record = record->next_visited) {
        record->holders = atomic_load(&record->object.references) == record->holders;
    }
    cycles->survivors = spare(visited);
    sweep(cycles);
    cycles->credit = 0;
    cycles->live_bytes = heap_live_bytes(context->heap);
}

static bool make_room(Context *context, Cycles *cycles) {
    size_t capacity = 2 * cycles->capacity + 8;
    Record **references = context_allocate(context, capacity * sizeof(Record *));
    if (!references) {
        return false;
    }
    for (size_t i = 0; i < cycles->count; i++) {
        references[i] = cycles->references[i];
    }
    heap_free(cycles->references);
    cycles->references = references;
    cycles->capacity = capacity;
    return true;
}

bool cycles_track(Context *context, Cycles *cycles, Record *reference) {
    size_t live_bytes = heap_live_bytes(context->heap);
    cycles->credit += sizeof *reference;
    cycles->credit += live_bytes > cycles->live_bytes ? live_bytes - cycles->live_bytes : 0;
    cycles->live_bytes = live_bytes;
    if (cycles->credit >= cycles->survivors * SURVIVOR_COST + BATCH_COST) {
        collect(context, cycles);
        cycles->has_collected = true;
    }
    if (cycles->count == cycles->capacity && !make_room(context, cycles)) {
        return false;
    }
    reference->object.is_tracked = true;
    cycles->references[cycles->count++] = object_retain(&reference->object);
    return true;
}

void cycles_end_call(Context *context, Cycles *cycles) {
    cycles->credit += CALL_CREDIT;
    if (cycles->has_collected || cycles->credit >= cycles->survivors * SURVIVOR_COST) {
        collect(context, cycles);
    }
    cycles->has_collected = false;
    if (!cycles->count) {
        cycles_close(cycles);
    }
}

void cycles_close(Cycles *cycles) {
    // With all holders counted, sparing peels off whatever no cycle leads to.
    spare(traverse(cycles, true));
    sweep(cycles);
    while (cycles->count) {
        untrack_last(cycles);
    }
    heap_free(cycles->references);
    *cycles = (Cycles){0};
}
