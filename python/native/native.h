// What the files of the extension `tvmlite._native` share.
//
// As in Python's own API, a function that returns false or NULL has set an exception. The GIL is
// held everywhere but inside WITHOUT_GIL.
#pragma once

// One wheel serves every Python from 3.11 on.
#define Py_LIMITED_API 0x030b0000
#pragma GCC diagnostic error "-Wimplicit-function-declaration"
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL tvmlite_numpy_api
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <stdlib.h>
#include <string.h>
#include <tvmlite.h>

// The extension's types, and the package's Python side.
typedef struct Package {
    PyTypeObject *Program;
    PyTypeObject *Caller;
    PyTypeObject *Stateful;
    PyObject *ArgumentTypeError;
    PyObject *InputError;
    PyObject *UsageError;
    PyObject *error_of_status;
    PyObject *Data;
    PyObject *data_of;
    PyObject *array_of_literal;
    PyObject *array_of_other;
    PyObject *export_dlpack;
    PyObject *encode_strings;
    PyObject *decode_strings;
    PyObject *results_type;
} Package;

extern Package package;

// Raises the VM's error, unless a signal handler has raised one of its own meanwhile.
bool succeeded(tl_vm *vm, tl_status status);

// The same for an operation that may take long.
#define WITHOUT_GIL(vm, operation)                                                                 \
    __extension__({                                                                                \
        PyThreadState *thread = PyEval_SaveThread();                                               \
        tl_status outcome = (operation);                                                           \
        PyEval_RestoreThread(thread);                                                              \
        succeeded(vm, outcome);                                                                    \
    })

// The library's text may quote bytes of a file that are not UTF-8.
PyObject *string_of(const char *text);

static inline const char *text_of(PyObject *string) {
    return PyUnicode_AsUTF8AndSize(string, NULL);
}

// Takes over the argument, which is NULL after a failure.
PyObject *apply(PyObject *function, PyObject *argument);

// Takes over the list and the item, which is NULL after a failure. Gives the list back, or NULL.
PyObject *append(PyObject *list, PyObject *item);

// An operation may give out a value although a signal handler has raised.
static inline tl_value *kept_if(bool is_wanted, tl_value *value) {
    if (!is_wanted) {
        tl_value_release(value);
    }
    return is_wanted ? value : NULL;
}

// A module, with the VMs that run it: one for each call that is in progress.
typedef struct Program {
    PyObject object;
    tl_module *module;
    PyObject *settings;
    tl_vm **idle;
    size_t idle_count;
    size_t vm_count;
    size_t unneeded_count; // of the idle VMs, which no call has taken lately
    unsigned recent_calls;
} Program;

extern PyType_Spec program_spec;
extern PyType_Spec caller_spec;
extern PyType_Spec stateful_spec;

// Ends the deallocation of an instance of one of those, or of a subclass.
void free_instance(PyObject *object);

tl_vm *program_take_vm(Program *program);
void program_return_vm(Program *program, tl_vm *vm);

// Stops a VM's work once another thread has set a byte.
typedef struct Watcher {
    tl_vm *vm;
    const char *stop;
} Watcher;

void watch_for_stop(Watcher *watcher);
void end_watch(const Watcher *watcher);

// Defines NAME_method, which calls NAME with one of the VMs of `program`, an expression of `self`.
#define DEFINE_METHOD(name, program)                                                               \
    static PyObject *name##_method(PyObject *self, PyObject *arguments) {                          \
        tl_vm *vm = program_take_vm(program);                                                      \
        PyObject *result = vm ? name((void *)self, vm, arguments) : NULL;                          \
        program_return_vm(program, vm);                                                            \
        return result;                                                                             \
    }

typedef struct Input {
    const char *name;
    const tl_type *type;
} Input;

// Calls one of a program's functions.
typedef struct Caller {
    PyObject object;
    Program *program;
    PyObject *name;
    tl_state *state; // of a Stateful
    // The first call sets the rest, since a module need not have a @main until it is called.
    const tl_function *function;
    Input *inputs; // the parameters that are neither bound nor in the state
    Py_ssize_t input_count;
    PyObject *positions;    // of the inputs, by name
    PyObject *results_type; // a tuple that has the results' names, or None
} Caller;

Caller *caller_create(PyTypeObject *type, Program *program, PyObject *name);
bool caller_set_function(Caller *caller, const tl_function *function);

// Where a value is going. `type` is NULL where it is unknown.
typedef struct Target {
    tl_vm *vm;
    const tl_module *module;
    const char *parameter;
    const tl_type *type;
} Target;

// Adds the parameter to the message of the InputError that is being raised. Always NULL.
void *add_place(const Target *target);

// The name of a capsule that holds a tl_value.
#define TENSOR_CAPSULE "tvmlite.tensor"

tl_value *value_from_python(Target target, PyObject *object);
tl_value *tensor_from_python(const Target *target, PyObject *object);
tl_value *tensor_from_dlpack(tl_vm *vm, PyObject *object);

// These take the value over, also if they fail.
PyObject *value_to_python(tl_vm *vm, tl_value *value);
PyObject *tensor_to_python(tl_vm *vm, tl_value *value);
PyObject *capsule_of(tl_value *value);

// A list with a string or None for each result.
PyObject *result_names(const tl_function *function);

// Nested tuples, which tvmlite/_module.py turns into Parameters and Types.
PyObject *describe_function(tl_vm *vm, const tl_function *function);
