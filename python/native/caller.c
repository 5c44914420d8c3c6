// Caller: calls one of a program's functions with Python's arguments.
#include "native.h"

enum { FEW_ARGUMENTS = 8 };

static PyObject *positions_of(const Input *inputs, Py_ssize_t count) {
    PyObject *positions = PyDict_New();
    for (Py_ssize_t i = 0; positions && i < count; i++) {
        PyObject *position = PyLong_FromSsize_t(i);
        if (!position || PyDict_SetItemString(positions, inputs[i].name, position) < 0) {
            Py_CLEAR(positions);
        }
        Py_XDECREF(position);
    }
    return positions;
}

// The names of the results that the state does not keep. Takes the list over.
static PyObject *returned_names(const tl_state *state, PyObject *names) {
    tl_pair pair;
    for (size_t i = 0; names && tl_state_pair(state, i, &pair); i++) {
        PyList_SetItem(names, (Py_ssize_t)pair.result, Py_NewRef(Py_Ellipsis));
    }
    PyObject *returned = names ? PyList_New(0) : NULL;
    for (Py_ssize_t i = 0; returned && i < PyList_Size(names); i++) {
        PyObject *name = PyList_GetItem(names, i);
        returned = name == Py_Ellipsis ? returned : append(returned, Py_NewRef(name));
    }
    Py_XDECREF(names);
    return returned;
}

static PyObject *find_results_type(const tl_state *state, const tl_function *function) {
    PyObject *names = returned_names(state, result_names(function));
    if (!names) {
        return NULL;
    }
    bool has_names = false;
    for (Py_ssize_t i = 0; i < PyList_Size(names); i++) {
        has_names |= PyList_GetItem(names, i) != Py_None;
    }
    bool is_tuple =
        state ? PyList_Size(names) != 1 : tl_type_kind(tl_function_result(function)) == TL_TUPLE;
    PyObject *type = has_names && is_tuple
                         ? PyObject_CallFunction(package.results_type, "(N)", PyList_AsTuple(names))
                         : Py_NewRef(Py_None);
    Py_DECREF(names);
    return type;
}

bool caller_set_function(Caller *caller, const tl_function *function) {
    Input *inputs = PyMem_Calloc(tl_parameter_count(function), sizeof *inputs);
    Py_ssize_t count = 0;
    for (size_t i = 0, kept = 0; inputs && i < tl_parameter_count(function); i++) {
        const char *name = tl_parameter_name(function, i);
        tl_pair pair;
        if (tl_state_pair(caller->state, kept, &pair) && pair.parameter == name) {
            kept++;
        } else if (!tl_parameter_is_bound(function, i)) {
            inputs[count++] = (Input){name, tl_parameter_type(function, i)};
        }
    }
    PyObject *positions = inputs ? positions_of(inputs, count) : PyErr_NoMemory();
    PyObject *results_type = positions ? find_results_type(caller->state, function) : NULL;
    // Another thread may have got there first, while this one collected garbage.
    if (!results_type || caller->function) {
        PyMem_Free(inputs);
        Py_XDECREF(positions);
        Py_XDECREF(results_type);
        return results_type;
    }
    caller->function = function;
    caller->inputs = inputs;
    caller->input_count = count;
    caller->positions = positions;
    caller->results_type = results_type;
    return true;
}

static bool find_function(Caller *caller, tl_vm *vm) {
    const tl_function *function;
    const char *name = text_of(caller->name);
    return name && succeeded(vm, tl_function_find(vm, caller->program->module, name, &function)) &&
           caller_set_function(caller, function);
}

// Raises an error that shows what the function takes.
static bool refuse(const Caller *caller, tl_vm *vm, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    PyObject *cause = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    const char *signature;
    if (cause && succeeded(vm, tl_function_signature(vm, caller->function, &signature))) {
        PyErr_Format(package.ArgumentTypeError, "%U\n  %.300s%s", cause, signature,
                     strlen(signature) > 300 ? "..." : "");
    }
    Py_XDECREF(cause);
    return false;
}

static bool take(const Caller *caller, tl_vm *vm, Py_ssize_t position, PyObject *argument,
                 tl_value **values) {
    const Input *input = &caller->inputs[position];
    if (values[position]) {
        return refuse(caller, vm, "the argument %%%s is given twice", input->name);
    }
    if (argument == Py_None && tl_type_is_optional(input->type)) {
        return true;
    }
    Target target = {vm, caller->program->module, input->name, input->type};
    values[position] = value_from_python(target, argument);
    return values[position];
}

static bool take_arguments(const Caller *caller, tl_vm *vm, PyObject *arguments, PyObject *keywords,
                           tl_value **values) {
    Py_ssize_t count = PyTuple_Size(arguments);
    bool is_taken = count <= caller->input_count ||
                    refuse(caller, vm, "expected %zd argument%s, but found %zd",
                           caller->input_count, caller->input_count == 1 ? "" : "s", count);
    for (Py_ssize_t i = 0; is_taken && i < count; i++) {
        is_taken = take(caller, vm, i, PyTuple_GetItem(arguments, i), values);
    }
    PyObject *name;
    PyObject *argument;
    for (Py_ssize_t at = 0; is_taken && keywords && PyDict_Next(keywords, &at, &name, &argument);) {
        PyObject *position = PyDict_GetItem(caller->positions, name);
        is_taken = position ? take(caller, vm, PyLong_AsSsize_t(position), argument, values)
                            : refuse(caller, vm, "there is no parameter %%%S, or it is a weight%s",
                                     name, caller->state ? " or in the state" : "");
    }
    for (Py_ssize_t i = count; is_taken && i < caller->input_count; i++) {
        is_taken = values[i] || tl_type_is_optional(caller->inputs[i].type) ||
                   refuse(caller, vm, "the argument %%%s is missing", caller->inputs[i].name);
    }
    return is_taken;
}

static PyObject *call(const Caller *caller, tl_vm *vm, PyObject *arguments, PyObject *keywords) {
    size_t count = (size_t)caller->input_count;
    tl_value *few[FEW_ARGUMENTS] = {0};
    tl_value **values = count <= FEW_ARGUMENTS ? few : PyMem_Calloc(count, sizeof *values);
    if (!values) {
        return PyErr_NoMemory();
    }
    tl_value *result = NULL;
    bool has_run =
        take_arguments(caller, vm, arguments, keywords, values) &&
        WITHOUT_GIL(vm, caller->state ? tl_state_call(vm, caller->state, values, count, &result)
                                      : tl_call(vm, caller->function, values, count, &result));
    for (size_t i = 0; i < count; i++) {
        tl_value_release(values[i]);
    }
    if (values != few) {
        PyMem_Free(values);
    }
    if (!has_run) {
        tl_value_release(result);
    }
    PyObject *converted = has_run ? value_to_python(vm, result) : NULL;
    return caller->results_type == Py_None ? converted : apply(caller->results_type, converted);
}

// A keyword may name a default input, which another plan takes as an argument. Gives the caller of
// that plan, None if there is no need for one, or NULL.
static PyObject *caller_for(const Caller *caller, PyObject *keywords) {
    bool has_defaults = keywords && !caller->state && tl_default_name(caller->function, 0);
    PyObject *name;
    for (Py_ssize_t at = 0; has_defaults && PyDict_Next(keywords, &at, &name, NULL);) {
        if (!PyDict_GetItem(caller->positions, name)) {
            return PyObject_CallMethod((PyObject *)caller->program, "caller_with_inputs", "OO",
                                       caller->name, keywords);
        }
    }
    return Py_NewRef(Py_None);
}

// `stop` may be NULL.
static PyObject *call_until(Caller *caller, const char *stop, PyObject *arguments,
                            PyObject *keywords) {
    tl_vm *vm = program_take_vm(caller->program);
    bool is_found = vm && (caller->function || find_function(caller, vm));
    PyObject *other = is_found ? caller_for(caller, keywords) : NULL;
    PyObject *result = NULL;
    if (other == Py_None && stop) {
        Watcher watcher = {vm, stop};
        watch_for_stop(&watcher);
        result = call(caller, vm, arguments, keywords);
        end_watch(&watcher);
    } else if (other == Py_None) {
        result = call(caller, vm, arguments, keywords);
    } else if (other) {
        result = call_until((Caller *)other, stop, arguments, keywords);
    }
    Py_XDECREF(other);
    program_return_vm(caller->program, vm);
    return result;
}

static PyObject *caller_call(PyObject *self, PyObject *arguments, PyObject *keywords) {
    return call_until((Caller *)self, NULL, arguments, keywords);
}

static PyObject *call_until_method(PyObject *self, PyObject *arguments, PyObject *keywords) {
    Py_buffer stop;
    if (!PyArg_ParseTuple(arguments, "w*", &stop)) {
        return NULL;
    }
    PyObject *none =
        stop.len == 1 ? PyTuple_New(0) : PyErr_Format(package.UsageError, "expected one byte");
    PyObject *result = none ? call_until((Caller *)self, stop.buf, none, keywords) : NULL;
    Py_XDECREF(none);
    PyBuffer_Release(&stop);
    return result;
}

Caller *caller_create(PyTypeObject *type, Program *program, PyObject *name) {
    Caller *caller = (Caller *)PyType_GenericAlloc(type, 0);
    if (caller) {
        caller->program = (Program *)Py_NewRef(&program->object);
        caller->name = Py_NewRef(name);
    }
    return caller;
}

static PyObject *caller_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    Program *program;
    PyObject *name;
    bool is_parsed = PyArg_ParseTuple(arguments, "O!U", package.Program, &program, &name);
    return is_parsed ? (PyObject *)caller_create(type, program, name) : NULL;
}

static void caller_dealloc(Caller *caller) {
    Py_DECREF(&caller->program->object);
    Py_DECREF(caller->name);
    Py_XDECREF(caller->positions);
    Py_XDECREF(caller->results_type);
    PyMem_Free(caller->inputs);
    tl_state_release(caller->state);
    free_instance(&caller->object);
}

static PyMethodDef caller_methods[] = {
    {"_call_until", (PyCFunction)(void (*)(void))call_until_method, METH_VARARGS | METH_KEYWORDS},
    {0},
};

static PyType_Slot caller_slots[] = {
    {Py_tp_methods, caller_methods},
    {Py_tp_new, caller_new},
    {Py_tp_dealloc, caller_dealloc},
    {Py_tp_call, caller_call},
    {0},
};

PyType_Spec caller_spec = {
    .name = "tvmlite._native.Caller",
    .basicsize = sizeof(Caller),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = caller_slots,
};
