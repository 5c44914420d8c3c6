// Caller: calls one of a program's functions with Python's arguments.
#include "native.h"

enum { FEW_ARGUMENTS = 8 };

typedef struct Input {
    const char *name;
    const tl_type *type;
} Input;

typedef struct Caller {
    PyObject object;
    vectorcallfunc vectorcall;
    Program *program;
    PyObject *name;
    // The first call sets the rest, since a module need not have a @main until it is called.
    const tl_function *function;
    Input *inputs; // the parameters that are not bound
    Py_ssize_t input_count;
    PyObject *positions; // of the inputs, by name
} Caller;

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

static bool find_function(Caller *caller, tl_vm *vm) {
    const tl_function *function;
    const char *name = PyUnicode_AsUTF8(caller->name);
    if (!name || !succeeded(vm, tl_function_find(vm, caller->program->module, name, &function))) {
        return false;
    }
    Input *inputs = PyMem_Calloc(tl_parameter_count(function), sizeof *inputs);
    Py_ssize_t count = 0;
    for (size_t i = 0; inputs && i < tl_parameter_count(function); i++) {
        if (!tl_parameter_is_bound(function, i)) {
            inputs[count++] =
                (Input){tl_parameter_name(function, i), tl_parameter_type(function, i)};
        }
    }
    PyObject *positions = inputs ? positions_of(inputs, count) : PyErr_NoMemory();
    // Another thread may have got there first, while this one collected garbage.
    if (!positions || caller->function) {
        PyMem_Free(inputs);
        Py_XDECREF(positions);
        return positions;
    }
    caller->function = function;
    caller->inputs = inputs;
    caller->input_count = count;
    caller->positions = positions;
    return true;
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
    Target target = {vm, caller->program->module, input->name, input->type};
    values[position] = value_from_python(target, argument);
    return values[position];
}

static bool take_arguments(const Caller *caller, tl_vm *vm, PyObject *const *arguments,
                           Py_ssize_t count, PyObject *names, tl_value **values) {
    bool is_taken = count <= caller->input_count ||
                    refuse(caller, vm, "expected %zd argument%s, but found %zd",
                           caller->input_count, caller->input_count == 1 ? "" : "s", count);
    for (Py_ssize_t i = 0; is_taken && i < count; i++) {
        is_taken = take(caller, vm, i, arguments[i], values);
    }
    for (Py_ssize_t i = 0; is_taken && names && i < PyTuple_GET_SIZE(names); i++) {
        PyObject *name = PyTuple_GET_ITEM(names, i);
        PyObject *position = PyDict_GetItem(caller->positions, name);
        is_taken = position
                       ? take(caller, vm, PyLong_AsSsize_t(position), arguments[count + i], values)
                       : refuse(caller, vm, "there is no parameter %%%U, or it is a weight", name);
    }
    for (Py_ssize_t i = count; is_taken && i < caller->input_count; i++) {
        is_taken =
            values[i] || refuse(caller, vm, "the argument %%%s is missing", caller->inputs[i].name);
    }
    return is_taken;
}

static PyObject *call(const Caller *caller, tl_vm *vm, PyObject *const *arguments, Py_ssize_t given,
                      PyObject *names) {
    size_t count = (size_t)caller->input_count;
    tl_value *few[FEW_ARGUMENTS] = {0};
    tl_value **values = count <= FEW_ARGUMENTS ? few : PyMem_Calloc(count, sizeof *values);
    if (!values) {
        return PyErr_NoMemory();
    }
    tl_value *result = NULL;
    bool has_run = take_arguments(caller, vm, arguments, given, names, values) &&
                   WITHOUT_GIL(vm, tl_call(vm, caller->function, values, count, &result));
    for (size_t i = 0; i < count; i++) {
        tl_value_release(values[i]);
    }
    if (values != few) {
        PyMem_Free(values);
    }
    if (!has_run) {
        tl_value_release(result);
    }
    return has_run ? value_to_python(vm, result) : NULL;
}

// A keyword may name a default input, which another plan takes as an argument. Gives the caller of
// that plan, None if there is no need for one, or NULL.
static PyObject *caller_for(const Caller *caller, PyObject *names) {
    bool has_defaults = names && tl_default_name(caller->function, 0);
    for (Py_ssize_t i = 0; has_defaults && i < PyTuple_GET_SIZE(names); i++) {
        if (!PyDict_GetItem(caller->positions, PyTuple_GET_ITEM(names, i))) {
            return PyObject_CallMethod((PyObject *)caller->program, "caller_with_inputs", "OO",
                                       caller->name, names);
        }
    }
    return Py_NewRef(Py_None);
}

static PyObject *caller_call(PyObject *self, PyObject *const *arguments, size_t flagged_count,
                             PyObject *names) {
    Caller *caller = (Caller *)self;
    tl_vm *vm = program_take_vm(caller->program);
    bool is_found = vm && (caller->function || find_function(caller, vm));
    PyObject *other = is_found ? caller_for(caller, names) : NULL;
    PyObject *result = NULL;
    if (other == Py_None) {
        result = call(caller, vm, arguments, PyVectorcall_NARGS(flagged_count), names);
    } else if (other) {
        result = PyObject_Vectorcall(other, arguments, flagged_count, names);
    }
    Py_XDECREF(other);
    program_return_vm(caller->program, vm);
    return result;
}

static PyObject *caller_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    PyObject *program;
    PyObject *name;
    bool is_parsed = PyArg_ParseTuple(arguments, "O!U", &ProgramType, &program, &name);
    Caller *caller = is_parsed ? (Caller *)type->tp_alloc(type, 0) : NULL;
    if (caller) {
        caller->vectorcall = caller_call;
        caller->program = (Program *)Py_NewRef(program);
        caller->name = Py_NewRef(name);
    }
    // Subclasses inherit this by themselves only from Python 3.12 on.
    if (type->tp_call == PyVectorcall_Call) {
        type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    }
    return (PyObject *)caller;
}

static void caller_dealloc(Caller *caller) {
    Py_DECREF(caller->program);
    Py_DECREF(caller->name);
    Py_XDECREF(caller->positions);
    PyMem_Free(caller->inputs);
    Py_TYPE(caller)->tp_free(caller);
}

PyTypeObject CallerType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "tvmlite._native.Caller",
    .tp_basicsize = sizeof(Caller),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_new = caller_new,
    .tp_dealloc = (destructor)caller_dealloc,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(Caller, vectorcall),
};
