// Takes a program through every stage, refusing each allocation in turn: once, and from there on.
// Each stage must end in a status and work when it is tried again, the result must not change, and
// nothing may leak. Prints how many allocations each stage made.
//
// The heap's cache and the arenas hide most allocations from a host's allocator, so the linker
// sends the calls of both here instead.
#include <stdio.h>
#include <stdlib.h>

#include "api/entry.h"
#include "tests/support/ledger.h"
#include "tests/support/made_up.h"
#include "vm/tbc/tbc.h"

// No heap gives this much, so asking for it takes the library's own way to fail.
#define TOO_MUCH (SIZE_MAX / 2)

static struct {
    long requests;
    long first_refused;
    long last_refused;
} faults;

static bool refuses(void) {
    faults.requests++;
    return faults.requests >= faults.first_refused && faults.requests <= faults.last_refused;
}

#define WRAP(Result, name, parameters, arguments)                                                  \
    Result real_##name parameters __asm__("__real_" #name);                                        \
    Result wrap_##name parameters __asm__("__wrap_" #name);                                        \
    Result wrap_##name parameters { return real_##name arguments; }

static size_t asked(size_t amount) { return amount >= TOO_MUCH || refuses() ? TOO_MUCH : amount; }

WRAP(void *, heap_allocate, (Heap * heap, size_t size, Lifetime lifetime),
     (heap, asked(size), lifetime))
WRAP(void *, arena_new, (Arena * arena, size_t count, size_t size), (arena, asked(count), size))
WRAP(void *, arena_buffer, (Arena * arena, size_t count, size_t size), (arena, asked(count), size))
WRAP(void *, arena_copy, (Arena * arena, const void *items, size_t count, size_t size),
     (arena, items, asked(count), size))
WRAP(char *, arena_string, (Arena * arena, const char *text, size_t length),
     (arena, text, asked(length)))
WRAP(bool, arena_grow, (Arena * arena, void *items, size_t *capacity, size_t size),
     (arena, items, capacity, asked(size)))

static const Recipe RECIPE = {.unknown_size = 3, .elements = ELEMENTS_SMALL};

typedef struct Job {
    const char *path;
    const tl_link *links;
    size_t link_count;
    tl_vm *vm;
    tl_module *source;
    Text bytecode;
    tl_module *module;
    tl_value *result;
    const char *printed;
} Job;

static const tl_function *main_of(const tl_module *module) {
    const tl_function *function = tl_function_at(module, 0);
    for (size_t i = 1; function && strcmp(tl_function_name(function), "main") != 0; i++) {
        function = tl_function_at(module, i);
    }
    return function;
}

static tl_status assemble(Job *job) {
    tl_status status = tl_set_links(job->vm, job->links, job->link_count);
    status = status ? status : tl_load_file(job->vm, job->path, &job->source);
    return status ? status : tl_set_links(job->vm, NULL, 0);
}

static tl_status bind(Job *job) { return bind_made_up(job->vm, main_of(job->source), RECIPE); }

static bool save_to_memory(Context *context, Job *job) {
    Writer writer = writer_to_memory(context);
    bool is_saved = tbc_save(&writer, (job->module ? job->module : job->source)->code);
    text_release(&job->bytecode);
    job->bytecode = writer.pending;
    writer.pending = (Text){.context = context};
    writer_finish(&writer, false);
    return is_saved;
}

static tl_status save(Job *job) { API_RUN(job->vm, save_to_memory(context, job)); }

static tl_status load(Job *job) {
    return tl_load_bytes(job->vm, "saved", job->bytecode.data, job->bytecode.size, &job->module);
}

static tl_status plan(Job *job) { return tl_plan(job->vm, job->module); }

static tl_status run(Job *job) {
    return call_made_up(job->vm, main_of(job->module), RECIPE, &job->result);
}

static tl_status print(Job *job) { return tl_value_format(job->vm, job->result, &job->printed); }

// Saving a planned module has to unpack its weights.
static const struct {
    const char *name;
    tl_status (*perform)(Job *job);
} STAGES[] = {{"assemble", assemble}, {"bind", bind}, {"save", save},   {"load", load},
              {"plan", plan},         {"run", run},   {"resave", save}, {"print", print}};

static void require(bool holds, const char *complaint, const char *stage, tl_vm *vm) {
    if (!holds) {
        fprintf(stderr, "with allocations %ld to %ld refused, %s %s\n%s", faults.first_refused,
                faults.last_refused, stage, complaint, vm ? tl_error(vm) : "");
        exit(EXIT_FAILURE);
    }
}

// Gives true if the stage asked for more after a refusal.
static bool perform(Job *job, size_t stage) {
    const char *name = STAGES[stage].name;
    long before = faults.requests;
    tl_status status = STAGES[stage].perform(job);
    bool was_refused = before < faults.first_refused && faults.first_refused <= faults.requests;
    bool went_on = was_refused && faults.requests > faults.first_refused;
    if (!faults.first_refused) {
        printf("%s %ld\n", name, faults.requests - before);
    }
    if (was_refused) {
        require(status == TL_OK || status == TL_OUT_OF_MEMORY, "blamed another cause", name,
                job->vm);
        faults.last_refused =
            faults.requests < faults.last_refused ? faults.requests : faults.last_refused;
        status = status ? STAGES[stage].perform(job) : status;
    }
    require(status == TL_OK, "failed with memory to spare", name, job->vm);
    return went_on;
}

enum { MOST_WORDS = 8 };

typedef struct Request {
    const char *path;
    bool optimise;
    const char *results[MOST_WORDS];
    size_t result_count;
    tl_link links[MOST_WORDS];
    size_t link_count;
} Request;

// The first run refuses nothing, and sets the result that the others must give.
static bool run_stages(const Request *request, long first_refused, long last_refused) {
    static char *expected;
    Job job = {request->path, request->links, request->link_count};
    faults.first_refused = faults.last_refused = 0;
    tl_vm_create(&COUNTING_ALLOCATOR, &job.vm);
    tl_set(job.vm, TL_OPTIMISE, request->optimise);
    tl_set_results(job.vm, request->results, request->result_count);
    tl_set(job.vm, TL_THREADS, 2);
    tl_set(job.vm, TL_INSTRUCTION_LIMIT,
           1e4); // a refusal that is overlooked may make a loop endless
    faults.requests = 0;
    faults.first_refused = first_refused;
    faults.last_refused = last_refused;
    bool went_on = false;
    for (size_t stage = 0; stage < COUNT_OF(STAGES); stage++) {
        went_on |= perform(&job, stage);
    }
    expected = expected ? expected : strdup(job.printed);
    require(strcmp(job.printed, expected) == 0, "changed", "the result", NULL);
    text_release(&job.bytecode);
    tl_value_release(job.result);
    tl_module_release(job.source);
    tl_module_release(job.module);
    tl_vm_release(job.vm);
    require(ledger.live_bytes == 0, "leaked", "the library", NULL);
    return went_on;
}

int main(int argc, char **argv) {
    if (argc < 2 || argc > MOST_WORDS) {
        fputs("usage: allocation_sweep PROGRAM [-O0] [RESULT]... [NAME=FILE]...\n", stderr);
        return EXIT_FAILURE;
    }
    Request request = {argv[1], true};
    for (char **word = argv + 2; *word; word++) {
        char *equals = strchr(*word, '=');
        if (strcmp(*word, "-O0") == 0) {
            request.optimise = false;
        } else if (equals) {
            *equals = '\0';
            request.links[request.link_count++] = (tl_link){*word, equals + 1};
        } else {
            request.results[request.result_count++] = *word;
        }
    }
    run_stages(&request, 0, 0);
    for (long turn = 1, count = faults.requests; turn <= count; turn++) {
        // Refusing the later ones too only differs if there are any.
        if (run_stages(&request, turn, turn)) {
            run_stages(&request, turn, INT32_MAX);
        }
    }
    return EXIT_SUCCESS;
}
