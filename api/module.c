// Modules: loading and saving them, and describing their functions.
#include "api/entry.h"
#include "api/loader.h"
#include "api/values/values.h"
#include "vm/bytecode/disassemble.h"
#include "vm/bytecode/dot.h"
#include "vm/tbc/tbc.h"

static void dispose_handle(Resource *resource) { module_release(((tl_module *)resource)->code); }

static bool has_externs(const Module *code) {
    bool found = false;
    for (size_t i = 0; i < code->functions.count; i++) {
        found |= code->functions.items[i].is_extern;
    }
    return found;
}

static bool takes_only_tensors(const Function *function) {
    bool is_plain = true;
    for (uint32_t i = 0; i < function_arity(function); i++) {
        is_plain &= function->type->items[i]->is_plain;
    }
    return is_plain;
}

// Takes over the module.
static tl_module *create_handle(tl_vm *vm, Module *code) {
    size_t size = sizeof(tl_module) + code->functions.count * sizeof(tl_function);
    tl_module *module = resource_create(&vm->machine.context, size, dispose_handle);
    if (!module) {
        module_release(code);
        return NULL;
    }
    module->code = code;
    module->optimise = vm->optimise;
    module->weight_bits = vm->weight_bits;
    bool is_closed = !has_externs(code);
    for (uint32_t i = 0; i < code->functions.count; i++) {
        Function *function = &code->functions.items[i];
        if (function->is_public) {
            module->functions[module->function_count++] =
                (tl_function){module, i, function, is_closed && takes_only_tensors(function)};
        }
    }
    return module;
}

static tl_module *load(tl_vm *vm, Reader *reader) {
    heap_set_caching(reader->context->heap, false);
    Module *code = load_program(vm, reader);
    return code ? create_handle(vm, code) : NULL;
}

static tl_module *load_file(tl_vm *vm, const char *path) {
    Reader reader;
    tl_module *module = reader_open(&reader, &vm->machine.context, path) ? load(vm, &reader) : NULL;
    reader_close(&reader);
    return module;
}

static tl_module *load_bytes(tl_vm *vm, const char *name, const void *bytes, size_t size) {
    Reader reader = reader_of_bytes(&vm->machine.context, name, bytes, size);
    return load(vm, &reader);
}

static tl_module *load_stream(tl_vm *vm, const char *name, int descriptor) {
    size_t size = 0;
    char *bytes = file_read_stream(&vm->machine.context, descriptor, name, &size);
    tl_module *module = bytes ? load_bytes(vm, name, bytes, size) : NULL;
    heap_free(bytes);
    return module;
}

tl_status tl_load_file(tl_vm *vm, const char *path, tl_module **out_module) {
    API_GIVE(vm, out_module, REQUIRE(path) ? load_file(vm, path) : NULL);
}

tl_status tl_load_bytes(tl_vm *vm, const char *name, const void *bytes, size_t size,
                        tl_module **out_module) {
    API_GIVE(vm, out_module,
             REQUIRE(name) && REQUIRE(bytes) ? load_bytes(vm, name, bytes, size) : NULL);
}

tl_status tl_load_stream(tl_vm *vm, const char *name, int descriptor, tl_module **out_module) {
    API_GIVE(vm, out_module, REQUIRE(name) ? load_stream(vm, name, descriptor) : NULL);
}

tl_status tl_compile(tl_vm *vm, const char *text, tl_module **out_module) {
    API_GIVE(vm, out_module, REQUIRE(text) ? load_bytes(vm, "<text>", text, strlen(text)) : NULL);
}

void tl_module_release(tl_module *module) { object_release((Object *)module); }

static bool save(Context *context, Module *module, const char *path) {
    Writer writer;
    bool is_complete = writer_open(&writer, context, path) && tbc_save(&writer, module);
    return writer_finish(&writer, is_complete);
}

tl_status tl_module_save(tl_vm *vm, const tl_module *module, const char *path) {
    API_RUN(vm, HOLD(module) && REQUIRE(path) && api_check_not_planning(context, module) &&
                    api_quantize(context, module) && save(context, module->code, path));
}

static TensorObject *save_bytes(Context *context, Module *module) {
    Writer writer = writer_to_memory(context);
    TensorObject *bytes = NULL;
    if (tbc_save(&writer, module)) {
        int64_t size = (int64_t)writer.pending.size;
        Tensor view = tensor_view(DTYPE_UINT8, 1, &size, writer.pending.data);
        bytes = tensor_over_host(context, &view, heap_free, view.data);
    }
    if (bytes) {
        writer.pending.data = NULL;
    }
    writer_finish(&writer, bytes);
    return bytes;
}

tl_status tl_module_save_bytes(tl_vm *vm, const tl_module *module, tl_value **out_bytes) {
    API_GIVE(vm, out_bytes,
             HOLD(module) && api_check_not_planning(context, module) &&
                     api_quantize(context, module)
                 ? save_bytes(context, module->code)
                 : NULL);
}

size_t tl_module_weight_bytes(const tl_module *module) {
    size_t bytes = 0;
    for (size_t i = 0; module && i < module->code->constants.count; i++) {
        bytes += tensor_bytes(&module->code->constants.items[i]->tensor);
    }
    return bytes;
}

tl_status tl_text_save(tl_vm *vm, const char *path, const char *text) {
    API_RUN(vm, REQUIRE(path) && REQUIRE(text) && file_write(context, path, text, strlen(text)));
}

tl_status tl_bytes_save(tl_vm *vm, const char *path, const void *bytes, size_t size) {
    API_RUN(vm, REQUIRE(path) && REQUIRE(bytes) && file_write(context, path, bytes, size));
}

static const char *disassemble(tl_vm *vm, const Module *module) {
    module_disassemble(api_start_text(vm), module);
    return api_finish_text(vm);
}

tl_status tl_disassemble(tl_vm *vm, const tl_module *module, const char **out_text) {
    API_GIVE(vm, out_text,
             HOLD(module) && api_quantize(context, module) ? disassemble(vm, module->code) : NULL);
}

static const char *draw(tl_vm *vm, const Module *module) {
    module_draw(api_start_text(vm), module);
    return api_finish_text(vm);
}

tl_status tl_graph(tl_vm *vm, const tl_module *module, const char **out_text) {
    API_GIVE(vm, out_text,
             HOLD(module) && api_quantize(context, module) ? draw(vm, module->code) : NULL);
}

static const tl_function *find_function(Context *context, const tl_module *module,
                                        const char *name) {
    for (size_t i = 0; i < module->function_count; i++) {
        if (strcmp(module->functions[i].code->name, name) == 0) {
            return &module->functions[i];
        }
    }
    Label names = {""};
    for (size_t i = 0; i < module->function_count; i++) {
        label_append(&names, "%s@%s", i ? ", " : "", module->functions[i].code->name);
    }
    context_report(context, STATUS_PROGRAM, "there is no function @%s to call: %s has %s", name,
                   module->code->source.name, names.text[0] ? names.text : "none");
    status_locate(&context->status, &module->code->source, (Span){0});
    return NULL;
}

tl_status tl_function_find(tl_vm *vm, const tl_module *module, const char *name,
                           const tl_function **out_function) {
    API_GIVE(vm, out_function,
             REQUIRE(module) && REQUIRE(name) ? find_function(context, module, name) : NULL);
}

const tl_function *tl_function_at(const tl_module *module, size_t index) {
    return module && index < module->function_count ? &module->functions[index] : NULL;
}

const char *tl_function_name(const tl_function *function) {
    return function ? function->code->name : NULL;
}

const tl_type *tl_function_result(const tl_function *function) {
    return function ? (const tl_type *)type_result(function->code->type) : NULL;
}

const char *tl_result_name(const tl_function *function, size_t index) {
    if (!function || strcmp(function->code->name, "main") != 0 ||
        index >= function_result_count(function->code)) {
        return NULL;
    }
    return tl_property(function->module, result_name_key(index).text);
}

size_t tl_result_count(const tl_function *function) {
    return function ? function_result_count(function->code) : 0;
}

const char *tl_property_key(const tl_module *module, size_t index) {
    bool exists = module && index < module->code->properties.list.count;
    return exists ? module->code->properties.list.items[index].key : NULL;
}

const char *tl_property(const tl_module *module, const char *key) {
    return module && key ? properties_get(&module->code->properties, key) : NULL;
}

static const char *signature(tl_vm *vm, const Function *function) {
    function_print_signature(api_start_text(vm), function);
    return api_finish_text(vm);
}

tl_status tl_function_signature(tl_vm *vm, const tl_function *function, const char **out_text) {
    API_GIVE(vm, out_text, REQUIRE(function) ? signature(vm, function->code) : NULL);
}

size_t tl_parameter_count(const tl_function *function) {
    return function ? function_arity(function->code) : 0;
}

const char *tl_parameter_name(const tl_function *function, size_t index) {
    return index < tl_parameter_count(function) ? function->code->parameter_names[index] : NULL;
}

const tl_type *tl_parameter_type(const tl_function *function, size_t index) {
    bool exists = index < tl_parameter_count(function);
    return exists ? (const tl_type *)function->code->type->items[index] : NULL;
}

bool tl_parameter_is_bound(const tl_function *function, size_t index) {
    return index < tl_parameter_count(function) && function_binds(function->code, index);
}
