// A linked file is loaded when a declaration asks for it, since text cannot be typed without it.
// All are merged at the end, so a file that several programs use is there once.
#include "api/loader.h"

#include "api/source.h"
#include "ops/table.h"
#include "vm/bytecode/verify.h"
#include "vm/link/merge.h"
#include "vm/tbc/tbc.h"

enum { MAX_LINK_DEPTH = 16 };

typedef struct LinkedFile {
    Unit unit; // has no module while it is being loaded
    FileInfo info;
    InputShapes shapes; // that a model was imported for
    bool is_model;
} LinkedFile;

typedef struct Loader {
    Resolver resolver;
    const tl_vm *vm;
    Context *context;
    Arena arena;
    bool *is_used; // for each of the VM's links
    ARRAY(LinkedFile *) files;
    ARRAY(Unit *) loaded; // in the order in which they were finished
    Unit *current;        // whose declarations are being resolved
    int depth;
} Loader;

static bool is_bytecode(const Reader *reader) {
    // The name counts too, so that a damaged file is not taken for text.
    const char *extension = strrchr(reader->name, '.');
    return tbc_recognise(reader_start(reader)) || (extension && strcmp(extension, ".tbc") == 0);
}

static bool resolve_bytecode(Loader *loader, Module *module) {
    bool done = true;
    for (size_t i = 0; done && i < module->functions.count; i++) {
        const Function *function = &module->functions.items[i];
        Declaration declaration = {function->name,
                                   module_source_at(module, function->site),
                                   module->sites.items[function->site].span,
                                   &module->types,
                                   .lists_parameters = true,
                                   function_arity(function),
                                   function->parameter_names,
                                   function->type->items,
                                   type_result(function->type)};
        done = !function->is_extern || loader->resolver.resolve(&loader->resolver, &declaration);
    }
    return done;
}

// The unit keeps its module even after a failure.
static bool read_unit(Loader *loader, Reader *reader, LoadRequest *request, Unit *unit) {
    Unit *outer = loader->current;
    loader->current = unit;
    bool is_compiled = is_bytecode(reader);
    Module *module = is_compiled ? tbc_load(reader, &OP_TABLE) : source_load(reader, request);
    bool done = module && (!is_compiled || resolve_bytecode(loader, module));
    unit->module = module;
    loader->current = outer;
    return done;
}

static bool find_entry(Context *context, Unit *unit) {
    const Module *module = unit->module;
    for (unit->entry = 0; unit->entry < module->functions.count; unit->entry++) {
        const Function *function = &module->functions.items[unit->entry];
        if (strcmp(function->name, "main") == 0 && function->is_public) {
            return true;
        }
    }
    return fail(context, STATUS_PROGRAM, "%s has no function @main to link", module->source.name);
}

// A model is imported for the shapes that its declaration gives, as with `--shape`.
static bool declared_shapes(Arena *arena, const Declaration *declaration, InputShapes *shapes) {
    bool done = true;
    for (uint32_t i = 0; done && i < declaration->count; i++) {
        const Type *type = declaration->parameters[i];
        if (type && type->kind == TYPE_TENSOR) {
            InputShape given = {.shape.rank = type->tensor.rank, .position = i};
            given.shape.rank -= type->tensor.dtype == DTYPE_UTF8; // a shape counts whole strings
            for (int axis = 0; axis < given.shape.rank; axis++) {
                int64_t dim = type->tensor.dims[axis];
                given.shape.dims[axis] = dim_is_known(dim) ? dim : DIM_ANY;
            }
            done = given.shape.rank < 0 || ARRAY_PUSH(arena, shapes, given);
        }
    }
    return done;
}

static bool same_shapes(const InputShapes *a, const InputShapes *b) {
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++) {
        const Shape *first = &a->items[i].shape;
        const Shape *second = &b->items[i].shape;
        same = a->items[i].position == b->items[i].position && first->rank == second->rank &&
               memcmp(first->dims, second->dims, (size_t)first->rank * sizeof *first->dims) == 0;
    }
    return same;
}

static bool load_file(Loader *loader, const char *path, LinkedFile *file) {
    if (loader->depth == MAX_LINK_DEPTH) {
        return fail(loader->context, STATUS_PROGRAM, "links are nested deeper than the limit of %d",
                    MAX_LINK_DEPTH);
    }
    LoadRequest request = {file->shapes, .optimise = loader->vm->optimise, &loader->resolver};
    Reader reader;
    loader->depth++;
    bool done = reader_open(&reader, loader->context, path) &&
                read_unit(loader, &reader, &request, &file->unit);
    loader->depth--;
    reader_close(&reader);
    file->is_model = request.is_model;
    return done && find_entry(loader->context, &file->unit) &&
           ARRAY_PUSH(&loader->arena, &loader->loaded, &file->unit);
}

static const Unit *provide(Loader *loader, const char *path, const Declaration *declaration) {
    LinkedFile *file = arena_new(&loader->arena, 1, sizeof *file);
    if (!file || !declared_shapes(&loader->arena, declaration, &file->shapes)) {
        return NULL;
    }
    const LinkedFile *twin = NULL;
    bool exists = system_describe_path(path, &file->info);
    for (size_t i = 0; exists && i < loader->files.count; i++) {
        const LinkedFile *earlier = loader->files.items[i];
        if (!is_same_file(&earlier->info, &file->info)) {
            continue;
        }
        if (!earlier->unit.module) {
            context_report(loader->context, STATUS_PROGRAM,
                           "the links form a cycle: %s needs itself for @%s", path,
                           declaration->name);
            return NULL;
        }
        if (!earlier->is_model || same_shapes(&earlier->shapes, &file->shapes)) {
            return &earlier->unit;
        }
        twin = earlier;
    }
    bool done = ARRAY_PUSH(&loader->arena, &loader->files, file) && load_file(loader, path, file) &&
                (!twin || module_share_constants(file->unit.module, twin->unit.module));
    return done ? &file->unit : NULL;
}

static bool resolve(Resolver *resolver, Declaration *declaration) {
    Loader *loader = (Loader *)resolver;
    Context *context = loader->context;
    const Links *links = &loader->vm->links;
    const tl_link *link = links_find(links, declaration->name);
    if (!link) {
        return true;
    }
    loader->is_used[link - links->items] = true;
    // Bytecode that was merged from several files may declare a name more than once.
    Map *providers = &loader->current->providers;
    const MapEntry *earlier = map_find(providers, link->name, strlen(link->name));
    const Unit *unit = earlier ? earlier->constant : provide(loader, link->path, declaration);
    if (!unit) {
        context_explain(context, "in %s, linked to @%s", link->path, link->name);
        return fail_here(context, declaration->source, declaration->span);
    }
    MapEntry *entry = map_insert(&loader->arena, providers, link->name, strlen(link->name));
    return entry && (entry->constant = unit) &&
           declaration_complete(declaration, &loader->arena, unit->module,
                                &unit->module->functions.items[unit->entry]);
}

static bool check_links_used(const Loader *loader, const char *program) {
    const Links *links = &loader->vm->links;
    for (size_t i = 0; i < links->count; i++) {
        const tl_link *link = &links->items[i];
        if (!loader->is_used[i] && !link->is_optional) {
            return fail(loader->context, STATUS_INPUT,
                        "cannot link %s: %s has no `extern def @%s` that lacks code", link->path,
                        program, link->name);
        }
    }
    return true;
}

// Records each of the program's own links, as the file's name and the declaration's type.
static bool describe_links(Context *context, const Unit *root) {
    Module *module = root->module;
    bool done = true;
    for (size_t i = 0; done && i < module->functions.count; i++) {
        const Function *function = &module->functions.items[i];
        const Unit *provider = unit_provider(root, function);
        if (provider) {
            Label key = {""};
            label_append(&key, "link.%s", function->name);
            Text text = {context};
            text_format(&text, "%s, as ", basename(provider->module->source.name));
            type_print(&text, function->type);
            done = !text.failed &&
                   properties_set(&module->properties, &module->arena, key.text, text.data);
            text_release(&text);
        }
    }
    return done;
}

static bool link_all(Loader *loader, Unit *root, const char *program) {
    return check_links_used(loader, program) &&
           (!loader->loaded.count ||
            (describe_links(loader->context, root) &&
             merge_units(loader->context, root, loader->loaded.items, loader->loaded.count)));
}

Module *load_program(const tl_vm *vm, Reader *reader) {
    Context *context = reader->context;
    Loader loader = {{resolve}, vm, context, {.context = context}};
    LoadRequest request = {vm->shapes, vm->results, vm->optimise, &loader.resolver};
    Unit root = {0};
    loader.is_used = arena_new(&loader.arena, vm->links.count, sizeof(bool));
    bool done = loader.is_used && read_unit(&loader, reader, &request, &root) &&
                link_all(&loader, &root, reader->name);
    for (size_t i = 0; i < loader.files.count; i++) {
        module_release(loader.files.items[i]->unit.module);
    }
    arena_release(&loader.arena);
    Module *module = root.module;
    if (done && (module->is_verified || module_verify(context, module)) &&
        module_fix_shapes(context, module, &request.shapes) &&
        module_select_results(context, module, &request.results)) {
        return module;
    }
    module_release(module);
    return NULL;
}
