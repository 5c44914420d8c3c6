// Stateful: a Caller with a state, and the methods that read and change it.
#include "native.h"

static PyObject *create(PyTypeObject *type, Program *program, const tl_function *function,
                        tl_state *state) {
    Caller *caller = caller_create(type, program, Py_None);
    if (!caller) {
        tl_state_release(state);
        return NULL;
    }
    caller->state = state;
    if (!caller_set_function(caller, function)) {
        Py_CLEAR(caller);
    }
    return (PyObject *)caller;
}

static tl_state *create_state(tl_vm *vm, const tl_function *function, PyObject *list) {
    size_t count = (size_t)PyTuple_Size(list);
    tl_pair *pairs = PyMem_Calloc(count, sizeof *pairs);
    bool is_read = pairs || PyErr_NoMemory();
    for (size_t i = 0; is_read && i < count; i++) {
        is_read = PyArg_ParseTuple(PyTuple_GetItem(list, (Py_ssize_t)i), "ns", &pairs[i].result,
                                   &pairs[i].parameter);
    }
    tl_state *state = NULL;
    if (is_read && !WITHOUT_GIL(vm, tl_state_create(vm, function, pairs, count, &state))) {
        tl_state_release(state);
        state = NULL;
    }
    PyMem_Free(pairs);
    return state;
}

static PyObject *stateful_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    Program *program;
    const char *name;
    PyObject *pairs;
    if (!PyArg_ParseTuple(arguments, "O!sO!", package.Program, &program, &name, &PyTuple_Type,
                          &pairs)) {
        return NULL;
    }
    tl_vm *vm = program_take_vm(program);
    const tl_function *function;
    bool is_found = vm && succeeded(vm, tl_function_find(vm, program->module, name, &function));
    tl_state *state = is_found ? create_state(vm, function, pairs) : NULL;
    program_return_vm(program, vm);
    return state ? create(type, program, function, state) : NULL;
}

static PyObject *copy(Caller *caller, tl_vm *vm, PyObject *unused) {
    (void)unused;
    tl_state *state;
    if (!succeeded(vm, tl_state_copy(vm, caller->state, &state))) {
        tl_state_release(state);
        return NULL;
    }
    return create(Py_TYPE(&caller->object), caller->program, caller->function, state);
}

static PyObject *reset(Caller *caller, tl_vm *vm, PyObject *unused) {
    (void)unused;
    return succeeded(vm, tl_state_reset(vm, caller->state)) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *cut_back(Caller *caller, tl_vm *vm, PyObject *length) {
    if (!PyIndex_Check(length)) {
        return PyErr_Format(package.ArgumentTypeError, "expected a length, but found %.80R",
                            length);
    }
    Py_ssize_t count = PyNumber_AsSsize_t(length, NULL);
    bool is_cut = !PyErr_Occurred() && succeeded(vm, tl_state_truncate(vm, caller->state, count));
    return is_cut ? Py_NewRef(Py_None) : NULL;
}

static PyObject *measure(Caller *caller, tl_vm *vm, PyObject *unused) {
    (void)unused;
    int64_t length;
    bool is_known = succeeded(vm, tl_state_length(vm, caller->state, &length));
    return is_known ? PyLong_FromLongLong(length) : NULL;
}

static PyObject *read_array(Caller *caller, tl_vm *vm, PyObject *name) {
    const char *parameter = text_of(name);
    tl_value *value = NULL;
    bool is_read = parameter && succeeded(vm, tl_state_get(vm, caller->state, parameter, &value));
    return kept_if(is_read, value) ? tensor_to_python(vm, value) : NULL;
}

static const tl_type *parameter_type(const tl_function *function, const char *name) {
    size_t i = 0;
    while (i < tl_parameter_count(function) && strcmp(tl_parameter_name(function, i), name) != 0) {
        i++;
    }
    return tl_parameter_type(function, i);
}

static bool assign(const Caller *caller, tl_vm *vm, tl_state *state, const char *name,
                   PyObject *array) {
    Target target = {vm, caller->program->module, name, parameter_type(caller->function, name)};
    tl_value *value = tensor_from_python(&target, array);
    bool is_set = value && succeeded(vm, tl_state_set(vm, state, name, value));
    tl_value_release(value);
    return is_set;
}

// The arrays go to a copy first, which shows that they all fit.
static PyObject *write_arrays(Caller *caller, tl_vm *vm, PyObject *arrays) {
    tl_state *trial = NULL;
    bool done = succeeded(vm, tl_state_copy(vm, caller->state, &trial));
    tl_state *states[] = {trial, caller->state};
    for (size_t i = PyDict_Size(arrays) == 1; i < Py_ARRAY_LENGTH(states); i++) {
        PyObject *name;
        PyObject *array;
        for (Py_ssize_t at = 0; done && PyDict_Next(arrays, &at, &name, &array);) {
            const char *parameter = text_of(name);
            done = parameter && assign(caller, vm, states[i], parameter, array);
        }
    }
    tl_state_release(trial);
    return done ? Py_NewRef(Py_None) : NULL;
}

#define METHOD_WITH_VM(name) DEFINE_METHOD(name, ((Caller *)self)->program)

METHOD_WITH_VM(copy)
METHOD_WITH_VM(reset)
METHOD_WITH_VM(cut_back)
METHOD_WITH_VM(measure)
METHOD_WITH_VM(read_array)
METHOD_WITH_VM(write_arrays)

static PyObject *list_pairs(PyObject *self, PyObject *unused) {
    (void)unused;
    PyObject *pairs = PyList_New(0);
    tl_pair pair;
    for (size_t i = 0; pairs && tl_state_pair(((Caller *)self)->state, i, &pair); i++) {
        pairs = append(pairs, Py_BuildValue("nN", pair.result, string_of(pair.parameter)));
    }
    return pairs;
}

static PyMethodDef stateful_methods[] = {
    {"copy", copy_method, METH_NOARGS, "Another state with the same contents and weights."},
    {"reset", reset_method, METH_NOARGS, "Makes the state empty or zero again."},
    {"truncate", cut_back_method, METH_O, "Cuts the cache back to its first tokens."},
    {"_length", measure_method, METH_NOARGS},
    {"_read", read_array_method, METH_O},
    {"_write", write_arrays_method, METH_O},
    {"_pairs", list_pairs, METH_NOARGS},
    {0},
};

static PyType_Slot stateful_slots[] = {
    {Py_tp_new, stateful_new},
    {Py_tp_methods, stateful_methods},
    {0},
};

PyType_Spec stateful_spec = {
    .name = "tvmlite._native.Stateful",
    .basicsize = sizeof(Caller),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = stateful_slots,
};
