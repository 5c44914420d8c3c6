// Shows a host each operator that its VM runs.
#include "api/values/values.h"
#include "vm/core/lines.h"

// Built once in each call, since a search from the top for every step would be quadratic.
static const LineIndex *lines_of(tl_vm *vm, const Source *source) {
    Arena *arena = &vm->temporary;
    MapEntry *entry = map_insert(arena, &vm->line_indices, &source, sizeof(Source *));
    if (entry && !entry->pointer) {
        LineIndex *lines = arena_new(arena, 1, sizeof *lines);
        entry->pointer = lines && line_index_build(lines, arena, source) ? lines : NULL;
    }
    return entry ? entry->pointer : NULL;
}

static bool describe_place(tl_vm *vm, const Module *module, uint32_t site, Label *place) {
    const Source *source = module_source_at(module, site);
    const LineIndex *lines = lines_of(vm, source);
    const Line *line = lines ? line_index_find(lines, module->sites.items[site].span.offset) : NULL;
    if (line && source->is_listing) {
        bool is_last = line == &lines->items[lines->count - 1];
        const char *end = is_last ? source->text + source->size : line[1].start - 1;
        if (source != &module->source) {
            label_append(place, "%s: ", basename(source->name));
        }
        label_append(place, "%.*s", (int)(end - line->start), line->start);
    } else if (line) {
        const char *slash = memrchr(line->file, '/', (size_t)line->file_length);
        const char *name = slash ? slash + 1 : line->file;
        label_append(place, "%.*s:%u", (int)(line->file + line->file_length - name), name,
                     line->number);
    }
    replace_controls(place->text);
    return lines;
}

static const tl_tensor *host_views(Context *context, const Tensor *tensors, int count) {
    tl_tensor *views = arena_new(&context->scratch, (size_t)count, sizeof *views);
    for (int i = 0; views && i < count; i++) {
        views[i] = tensor_for_host(&tensors[i]);
    }
    return views;
}

static bool tell_host(Vm *machine, const Observation *seen) {
    tl_vm *vm = (tl_vm *)machine;
    Context *context = &machine->context;
    const OpCall *call = seen->call;
    Label place = {""};
    tl_step step = {.name = seen->name,
                    .place = place.text,
                    .operands = host_views(context, call->in, call->in_count),
                    .operand_count = (size_t)call->in_count,
                    .results = host_views(context, call->out, call->out_count),
                    .result_count = (size_t)call->out_count,
                    .seconds = seen->seconds,
                    .flops = op_flops(call)};
    if (!step.operands || !step.results || !describe_place(vm, seen->module, call->site, &place)) {
        return false;
    }
    const char *objection = vm->observer ? vm->observer(vm->observer_user, &step) : NULL;
    return !objection || fail(context, STATUS_RUNTIME, "%s", objection);
}

static bool set_observer(tl_vm *vm, tl_observer observer, void *user) {
    vm->observer = observer;
    vm->observer_user = user;
    vm->machine.observer = observer ? tell_host : NULL;
    return true;
}

tl_status tl_observe(tl_vm *vm, tl_observer observer, void *user) {
    API_RUN(vm, set_observer(vm, observer, user));
}
