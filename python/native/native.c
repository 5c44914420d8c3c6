// The extension's start, and its errors.
#define IMPORTS_NUMPY
#include "native.h"

Package package;

PyObject *string_of(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

PyObject *append(PyObject *list, PyObject *item) {
    if (!item || PyList_Append(list, item) < 0) {
        Py_CLEAR(list);
    }
    Py_XDECREF(item);
    return list;
}

PyObject *apply(PyObject *function, PyObject *argument) {
    PyObject *result = argument ? PyObject_CallFunctionObjArgs(function, argument, NULL) : NULL;
    Py_XDECREF(argument);
    return result;
}

void free_instance(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

static PyObject *error_frames(const tl_vm *vm) {
    PyObject *frames = PyList_New(0);
    tl_frame frame;
    for (size_t i = 0; frames && tl_error_frame(vm, i, &frame); i++) {
        frames = append(frames, Py_BuildValue("NNII", string_of(frame.message),
                                              string_of(frame.file), frame.line, frame.column));
    }
    return frames;
}

bool succeeded(tl_vm *vm, tl_status status) {
    if (PyErr_Occurred()) {
        tl_withdraw_interrupt(vm);
        return false;
    }
    if (status == TL_OK) {
        return true;
    }
    PyObject *error = PyObject_CallFunction(package.error_of_status, "iNN", status,
                                            string_of(tl_error(vm)), error_frames(vm));
    if (error) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_DECREF(error);
    }
    return false;
}

void *add_place(const Target *target) {
    if (PyErr_ExceptionMatches(package.InputError)) {
        PyObject *type;
        PyObject *error;
        PyObject *traceback;
        PyErr_Fetch(&type, &error, &traceback);
        PyErr_Format(type, "%S\n  in the argument %%%s", error, target->parameter);
        Py_DECREF(type);
        Py_XDECREF(error);
        Py_XDECREF(traceback);
    }
    return NULL;
}

static bool import_from(const char *module_name, const char *name, PyObject **out_object) {
    PyObject *module = PyImport_ImportModule(module_name);
    *out_object = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return *out_object;
}

static bool import_package(void) {
    return import_from("tvmlite._errors", "ArgumentTypeError", &package.ArgumentTypeError) &&
           import_from("tvmlite._errors", "InputError", &package.InputError) &&
           import_from("tvmlite._errors", "UsageError", &package.UsageError) &&
           import_from("tvmlite._errors", "error_of_status", &package.error_of_status) &&
           import_from("tvmlite._values", "Data", &package.Data) &&
           import_from("tvmlite._values", "data_of", &package.data_of) &&
           import_from("tvmlite._values", "array_of_literal", &package.array_of_literal) &&
           import_from("tvmlite._values", "array_of_other", &package.array_of_other) &&
           import_from("tvmlite._values", "export_dlpack", &package.export_dlpack) &&
           import_from("tvmlite._strings", "encode_strings", &package.encode_strings) &&
           import_from("tvmlite._strings", "decode_strings", &package.decode_strings) &&
           import_from("tvmlite._results", "results_type", &package.results_type);
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject *base,
                     PyTypeObject **out_type) {
    *out_type = (PyTypeObject *)PyType_FromSpecWithBases(spec, (PyObject *)base);
    return *out_type && PyModule_AddType(module, *out_type) == 0;
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tvmlite._native", .m_size = -1};
    import_array();
    PyObject *module = import_package() ? PyModule_Create(&definition) : NULL;
    if (module && !(add_type(module, &program_spec, NULL, &package.Program) &&
                    add_type(module, &caller_spec, NULL, &package.Caller) &&
                    add_type(module, &stateful_spec, package.Caller, &package.Stateful) &&
                    PyModule_AddStringConstant(module, "version", tl_version()) == 0)) {
        Py_CLEAR(module);
    }
    return module;
}
