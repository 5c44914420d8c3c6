// Functions and their types, as nested Python tuples.
#include "native.h"

static PyObject *string_or_none(const char *text) {
    return text ? string_of(text) : Py_NewRef(Py_None);
}

PyObject *result_names(const tl_function *function) {
    PyObject *names = PyList_New(0);
    for (size_t i = 0; names && i < tl_result_count(function); i++) {
        names = append(names, string_or_none(tl_result_name(function, i)));
    }
    return names;
}

// A size, a name or None for each dimension.
static PyObject *describe_shape(const tl_type *type, const tl_tensor *view) {
    PyObject *shape = view->rank < 0 ? Py_NewRef(Py_None) : PyList_New(0);
    for (int axis = 0; shape && axis < view->rank; axis++) {
        int64_t size = view->dims[axis];
        shape = append(shape, size >= 0 ? PyLong_FromLongLong(size)
                                        : string_or_none(tl_type_dim_name(type, axis)));
    }
    return shape;
}

// (text, dtype, shape, fields, is_optional). The recursion is bounded by the depth that a type may
// have.
static PyObject *describe_type(tl_vm *vm, const tl_type *type) {
    const char *text;
    if (!succeeded(vm, tl_type_format(vm, type, &text))) {
        return NULL;
    }
    PyObject *is_optional = tl_type_is_optional(type) ? Py_True : Py_False;
    if (tl_type_kind(type) == TL_TENSOR) {
        tl_tensor view;
        return succeeded(vm, tl_type_view(vm, type, &view))
                   ? Py_BuildValue("NsN[]O", string_of(text), tl_dtype_name(view.dtype),
                                   describe_shape(type, &view), is_optional)
                   : NULL;
    }
    PyObject *name = string_of(text); // before the fields' text replaces it
    PyObject *fields = name ? PyList_New(0) : NULL;
    bool has_fields = tl_type_kind(type) == TL_TUPLE || tl_type_kind(type) == TL_SEQUENCE;
    for (size_t i = 0; fields && has_fields && tl_type_item(type, i); i++) {
        fields = append(fields, describe_type(vm, tl_type_item(type, i)));
    }
    return Py_BuildValue("NOONO", name, Py_None, Py_None, fields, is_optional);
}

static PyObject *describe_defaults(tl_vm *vm, const tl_function *function) {
    PyObject *defaults = PyList_New(0);
    for (size_t i = 0; defaults && tl_default_name(function, i); i++) {
        const tl_type *type = tl_default_type(function, i);
        PyObject *described = type ? describe_type(vm, type) : Py_NewRef(Py_None);
        defaults = append(defaults,
                          Py_BuildValue("NN", string_of(tl_default_name(function, i)), described));
    }
    return defaults;
}

// (signature, [(name, type, is_bound)...], result type, [(name, type or None)...] of the defaults)
PyObject *describe_function(tl_vm *vm, const tl_function *function) {
    PyObject *parameters = PyList_New(0);
    for (size_t i = 0; parameters && i < tl_parameter_count(function); i++) {
        PyObject *type = describe_type(vm, tl_parameter_type(function, i));
        PyObject *is_bound = tl_parameter_is_bound(function, i) ? Py_True : Py_False;
        parameters =
            append(parameters,
                   Py_BuildValue("NNO", string_of(tl_parameter_name(function, i)), type, is_bound));
    }
    PyObject *result = parameters ? describe_type(vm, tl_function_result(function)) : NULL;
    const char *text;
    PyObject *defaults = result ? describe_defaults(vm, function) : NULL;
    bool has_text = defaults && succeeded(vm, tl_function_signature(vm, function, &text));
    return Py_BuildValue("NNNN", has_text ? string_of(text) : NULL, parameters, result, defaults);
}
