// Program: a loaded module, and the VMs that run it.
#include "native.h"

#include <sys/syscall.h>
#include <unistd.h>

enum { CALLS_BETWEEN_SHRINKS = 256 };

static const char *const SETTING_NAMES[] = {
    [TL_THREADS] = "threads",
    [TL_OPTIMISE] = "optimise",
    [TL_MEMORY_LIMIT] = "max_memory",
    [TL_CALL_DEPTH_LIMIT] = "max_call_depth",
    [TL_NESTING_LIMIT] = "max_nesting",
    [TL_RANK_LIMIT] = "max_rank",
    [TL_INSTRUCTION_LIMIT] = "max_instructions",
    [TL_TIMEOUT] = "timeout",
    [TL_SEED] = "seed",
    [TL_QUANTIZE] = "quantize",
};

static bool apply_quantize(tl_vm *vm, PyObject *value) {
    static const struct {
        const char *name;
        int bits;
    } TYPES[] = {{"int8", 8}, {"int4", 4}};
    for (size_t i = 0; PyUnicode_Check(value) && i < Py_ARRAY_LENGTH(TYPES); i++) {
        if (PyUnicode_CompareWithASCIIString(value, TYPES[i].name) == 0) {
            return succeeded(vm, tl_set(vm, TL_QUANTIZE, TYPES[i].bits));
        }
    }
    return PyErr_Format(package.ArgumentTypeError,
                        "expected 'int8', 'int4' or None for quantize, but found %.80R", value);
}

// A list of each name and its sizes, which are int64s in bytes.
static bool apply_shapes(tl_vm *vm, PyObject *list) {
    Py_ssize_t count = PyList_Size(list);
    tl_shape *shapes = count < 0 ? NULL : PyMem_Calloc((size_t)count, sizeof *shapes);
    bool done = shapes || (count >= 0 && PyErr_NoMemory());
    for (Py_ssize_t i = 0; shapes && done && i < count; i++) {
        Py_ssize_t size = 0;
        done = PyArg_ParseTuple(PyList_GetItem(list, i), "sy#", &shapes[i].name, &shapes[i].dims,
                                &size);
        shapes[i].rank = (int)(Py_MIN(size, INT_MAX) / sizeof(int64_t));
    }
    done = done && succeeded(vm, tl_set_shapes(vm, shapes, (size_t)count));
    PyMem_Free(shapes);
    return done;
}

// A tuple of strings.
static bool apply_results(tl_vm *vm, PyObject *tuple) {
    Py_ssize_t count = PyTuple_Size(tuple);
    const char **names = count < 0 ? NULL : PyMem_Calloc((size_t)count, sizeof *names);
    bool done = names || (count >= 0 && PyErr_NoMemory());
    for (Py_ssize_t i = 0; names && done && i < count; i++) {
        names[i] = text_of(PyTuple_GetItem(tuple, i));
        done = names[i];
    }
    done = done && succeeded(vm, tl_set_results(vm, names, (size_t)count));
    PyMem_Free(names);
    return done;
}

// A tuple of each name and its path. Only the VM that loads the program needs them.
static bool apply_links(tl_vm *vm, PyObject *tuple) {
    Py_ssize_t count = PyTuple_Size(tuple);
    tl_link *links = count < 0 ? NULL : PyMem_Calloc((size_t)count, sizeof *links);
    bool done = links || (count >= 0 && PyErr_NoMemory());
    for (Py_ssize_t i = 0; links && done && i < count; i++) {
        done = PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "sy", &links[i].name, &links[i].path);
    }
    done = done && succeeded(vm, tl_set_links(vm, links, (size_t)count));
    PyMem_Free(links);
    return done;
}

static bool apply_setting(tl_vm *vm, PyObject *name, PyObject *value) {
    if (PyUnicode_Check(name) && PyUnicode_CompareWithASCIIString(name, "results") == 0) {
        return apply_results(vm, value);
    }
    if (PyUnicode_Check(name) && PyUnicode_CompareWithASCIIString(name, "shapes") == 0) {
        return apply_shapes(vm, value);
    }
    for (tl_setting setting = 0; setting < Py_ARRAY_LENGTH(SETTING_NAMES); setting++) {
        if (!PyUnicode_Check(name) ||
            PyUnicode_CompareWithASCIIString(name, SETTING_NAMES[setting]) != 0) {
            continue;
        }
        if (value == Py_None) {
            return true;
        }
        if (setting == TL_QUANTIZE) {
            return apply_quantize(vm, value);
        }
        double number = PyFloat_AsDouble(value);
        if (PyErr_Occurred()) {
            return PyErr_Format(package.ArgumentTypeError,
                                "expected a number for %U, but found %.80R", name, value);
        }
        return succeeded(vm, tl_set(vm, setting, number));
    }
    return PyErr_Format(package.ArgumentTypeError,
                        "there is no setting %R; help(tvmlite.Settings) lists them", name);
}

// Python's own C handler only notes a signal. This runs the handlers that are written in Python, as
// only the main thread may, and stops the VM if one raises.
static void handle_signals(void *vm) {
    if (syscall(SYS_gettid) == getpid()) {
        PyGILState_STATE state = PyGILState_Ensure();
        if (PyErr_Occurred() || PyErr_CheckSignals() < 0) {
            tl_interrupt(vm);
        }
        PyGILState_Release(state);
    }
}

static void handle_stop(void *user) {
    const Watcher *watcher = user;
    if (__atomic_load_n(watcher->stop, __ATOMIC_RELAXED)) {
        tl_interrupt(watcher->vm);
    }
    handle_signals(watcher->vm);
}

void watch_for_stop(Watcher *watcher) { tl_set_heartbeat(watcher->vm, handle_stop, watcher); }

void end_watch(const Watcher *watcher) {
    tl_set_heartbeat(watcher->vm, handle_signals, watcher->vm);
    tl_withdraw_interrupt(watcher->vm);
}

// `settings` may be NULL.
static tl_vm *create_vm(PyObject *settings) {
    tl_vm *vm;
    bool is_ready = tl_vm_create(NULL, &vm) == TL_OK
                        ? succeeded(vm, tl_set_heartbeat(vm, handle_signals, vm))
                        : PyErr_NoMemory() != NULL;
    PyObject *name;
    PyObject *value;
    for (Py_ssize_t at = 0; is_ready && settings && PyDict_Next(settings, &at, &name, &value);) {
        is_ready = apply_setting(vm, name, value);
    }
    if (!is_ready) {
        tl_vm_release(vm);
    }
    return is_ready ? vm : NULL;
}

// Calls that overlap must not draw the same numbers. The first VM keeps the seed as it was given.
static void vary_seed(tl_vm *vm, size_t index) {
    double seed = tl_get(vm, TL_SEED);
    if (vm && seed >= 0) {
        tl_set(vm, TL_SEED, (double)(((uint64_t)seed + index * 0x9e3779b97f4a7c15) % (1ULL << 53)));
    }
}

// A VM gives memory back only as it runs, and those that a burst of threads left may never again.
static void shrink_unneeded(Program *program) {
    if (program->idle_count < program->unneeded_count) {
        program->unneeded_count = program->idle_count;
    }
    if (++program->recent_calls % CALLS_BETWEEN_SHRINKS == 0) {
        for (tl_vm **vm = program->idle; vm < program->idle + program->unneeded_count; vm++) {
            tl_set(*vm, TL_MEMORY_LIMIT, tl_get(*vm, TL_MEMORY_LIMIT));
        }
        program->unneeded_count = program->idle_count;
    }
}

// The GIL guards the list. It has room for every VM, so that returning one cannot fail.
tl_vm *program_take_vm(Program *program) {
    if (program->idle_count) {
        tl_vm *vm = program->idle[--program->idle_count];
        shrink_unneeded(program);
        return vm;
    }
    tl_vm **idle = PyMem_Realloc(program->idle, (program->vm_count + 1) * sizeof *idle);
    if (!idle) {
        return (tl_vm *)PyErr_NoMemory();
    }
    program->idle = idle;
    size_t index = program->vm_count++;
    tl_vm *vm = create_vm(program->settings);
    vary_seed(vm, index);
    return vm;
}

void program_return_vm(Program *program, tl_vm *vm) {
    if (vm) {
        program->idle[program->idle_count++] = vm;
    }
}

static bool load(Program *program, tl_vm *vm, const char *path, const Py_buffer *contents) {
    tl_module **module = &program->module;
    return WITHOUT_GIL(
        vm, contents->buf ? tl_load_bytes(vm, path, contents->buf, (size_t)contents->len, module)
                          : tl_load_file(vm, path, module));
}

static PyObject *program_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    const char *path;
    Py_buffer contents;
    PyObject *settings;
    PyObject *links = NULL;
    if (!PyArg_ParseTuple(arguments, "yz*O!|O", &path, &contents, &PyDict_Type, &settings,
                          &links)) {
        return NULL;
    }
    Program *program = (Program *)PyType_GenericAlloc(type, 0);
    if (program) {
        program->settings = PyDict_Copy(settings);
        tl_vm *vm = program->settings ? program_take_vm(program) : NULL;
        bool is_loaded =
            vm && (!links || apply_links(vm, links)) && load(program, vm, path, &contents);
        program_return_vm(program, vm);
        if (!is_loaded) {
            Py_CLEAR(program);
        }
    }
    PyBuffer_Release(&contents);
    return (PyObject *)program;
}

static void program_dealloc(Program *program) {
    for (size_t i = 0; i < program->idle_count; i++) {
        tl_vm_release(program->idle[i]);
    }
    PyMem_Free(program->idle);
    tl_module_release(program->module);
    Py_XDECREF(program->settings);
    free_instance(&program->object);
}

// A capsule, or the error that says why the member cannot be used.
static PyObject *read_member(tl_vm *vm, const tl_value *tuple, size_t index) {
    tl_value *tensor;
    tl_status status = tl_field_get(vm, tuple, index, &tensor);
    tl_frame cause;
    if (status == TL_INPUT_ERROR && tl_error_frame(vm, 0, &cause)) {
        return apply(package.InputError, string_of(cause.message));
    }
    return succeeded(vm, status) ? capsule_of(tensor) : NULL;
}

static PyObject *read_tensors(Program *program, tl_vm *vm, PyObject *arguments) {
    (void)program;
    const char *path;
    const char *const *names = NULL;
    tl_value *tuple = NULL;
    bool is_read = PyArg_ParseTuple(arguments, "y", &path) &&
                   WITHOUT_GIL(vm, tl_tensors_load(vm, path, &tuple, &names));
    PyObject *tensors = is_read ? PyDict_New() : NULL;
    for (size_t i = 0; tensors && i < tl_field_count(tuple); i++) {
        PyObject *member = read_member(vm, tuple, i);
        PyObject *name = member ? string_of(names[i]) : NULL;
        if (!name || PyDict_SetItem(tensors, name, member) < 0) {
            Py_CLEAR(tensors);
        }
        Py_XDECREF(name);
        Py_XDECREF(member);
    }
    tl_value_release(tuple);
    return tensors;
}

static PyObject *bind_weight(Program *program, tl_vm *vm, PyObject *arguments) {
    const char *name;
    Py_ssize_t index;
    int is_default;
    PyObject *weight;
    const tl_function *function;
    if (!PyArg_ParseTuple(arguments, "snpO", &name, &index, &is_default, &weight) ||
        !succeeded(vm, tl_function_find(vm, program->module, name, &function))) {
        return NULL;
    }
    Target target = {vm, program->module, tl_parameter_name(function, (size_t)index),
                     tl_parameter_type(function, (size_t)index)};
    if (is_default) {
        target.parameter = tl_default_name(function, (size_t)index);
        target.type = tl_default_type(function, (size_t)index);
    }
    tl_value *value = value_from_python(target, weight);
    bool is_bound = value && succeeded(vm, tl_bind(vm, function, target.parameter, value));
    tl_value_release(value);
    return is_bound ? Py_NewRef(Py_None) : NULL;
}

static PyObject *expose(Program *program, tl_vm *vm, PyObject *arguments) {
    const char *name;
    const char *input;
    const tl_function *function;
    bool is_exposed = PyArg_ParseTuple(arguments, "ss", &name, &input) &&
                      succeeded(vm, tl_function_find(vm, program->module, name, &function)) &&
                      succeeded(vm, tl_default_expose(vm, function, input));
    return is_exposed ? Py_NewRef(Py_None) : NULL;
}

static PyObject *plan(Program *program, tl_vm *vm, PyObject *arguments) {
    (void)arguments;
    return WITHOUT_GIL(vm, tl_plan(vm, program->module)) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *describe(Program *program, tl_vm *vm, PyObject *arguments) {
    const char *name;
    const tl_function *function;
    bool is_found = PyArg_ParseTuple(arguments, "s", &name) &&
                    succeeded(vm, tl_function_find(vm, program->module, name, &function));
    return is_found ? describe_function(vm, function) : NULL;
}

static PyObject *name_results(Program *program, tl_vm *vm, PyObject *arguments) {
    const char *name;
    const tl_function *function;
    bool is_found = PyArg_ParseTuple(arguments, "s", &name) &&
                    succeeded(vm, tl_function_find(vm, program->module, name, &function));
    return is_found ? result_names(function) : NULL;
}

static PyObject *save(Program *program, tl_vm *vm, PyObject *arguments) {
    const char *path;
    bool is_saved = PyArg_ParseTuple(arguments, "y", &path) &&
                    WITHOUT_GIL(vm, tl_module_save(vm, program->module, path));
    return is_saved ? Py_NewRef(Py_None) : NULL;
}

#define METHOD_WITH_VM(name) DEFINE_METHOD(name, (Program *)self)

METHOD_WITH_VM(read_tensors)
METHOD_WITH_VM(bind_weight)
METHOD_WITH_VM(expose)
METHOD_WITH_VM(plan)
METHOD_WITH_VM(describe)
METHOD_WITH_VM(name_results)
METHOD_WITH_VM(save)

// On a VM of its own, so that the file neither meets the memory limit nor stays in a VM's cache.
static PyObject *to_bytes(PyObject *self, PyObject *arguments) {
    (void)arguments;
    tl_vm *vm = create_vm(NULL);
    tl_value *file = NULL;
    tl_tensor view;
    bool is_saved = vm &&
                    WITHOUT_GIL(vm, tl_module_save_bytes(vm, ((Program *)self)->module, &file)) &&
                    succeeded(vm, tl_tensor_view(vm, file, &view));
    PyObject *bytes = is_saved ? PyBytes_FromStringAndSize(view.data, view.count) : NULL;
    tl_value_release(file);
    tl_vm_release(vm);
    return bytes;
}

static PyObject *function_names(PyObject *self, PyObject *arguments) {
    (void)arguments;
    const tl_module *module = ((Program *)self)->module;
    PyObject *names = PyList_New(0);
    for (size_t i = 0; names && tl_function_at(module, i); i++) {
        names = append(names, string_of(tl_function_name(tl_function_at(module, i))));
    }
    return names;
}

static PyObject *properties(PyObject *self, PyObject *arguments) {
    (void)arguments;
    const tl_module *module = ((Program *)self)->module;
    PyObject *items = PyList_New(0);
    const char *key;
    for (size_t i = 0; items && (key = tl_property_key(module, i)); i++) {
        items =
            append(items, Py_BuildValue("NN", string_of(key), string_of(tl_property(module, key))));
    }
    return items;
}

static PyObject *settings(PyObject *self, PyObject *arguments) {
    (void)arguments;
    return PyDict_Copy(((Program *)self)->settings);
}

static PyMethodDef program_methods[] = {
    {"read_tensors", read_tensors_method, METH_VARARGS},
    {"bind_weight", bind_weight_method, METH_VARARGS},
    {"expose", expose_method, METH_VARARGS},
    {"plan", plan_method, METH_NOARGS},
    {"describe", describe_method, METH_VARARGS},
    {"result_names", name_results_method, METH_VARARGS},
    {"properties", properties, METH_NOARGS},
    {"save", save_method, METH_VARARGS},
    {"to_bytes", to_bytes, METH_NOARGS},
    {"function_names", function_names, METH_NOARGS},
    {"settings", settings, METH_NOARGS},
    {0},
};

static PyType_Slot program_slots[] = {
    {Py_tp_new, program_new},
    {Py_tp_dealloc, program_dealloc},
    {Py_tp_methods, program_methods},
    {0},
};

PyType_Spec program_spec = {
    .name = "tvmlite._native.Program",
    .basicsize = sizeof(Program),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = program_slots,
};
