// Tensors, to and from Python.
#include "native.h"

_Static_assert(sizeof(npy_intp) == sizeof(int64_t), "shapes cross without being converted");

// NumPy has no bfloat16, and float32 holds it exactly.
static const struct {
    int number;
    char kind;
} NUMPY_TYPES[] = {
    [TL_BOOL] = {NPY_BOOL, 'b'},        [TL_INT8] = {NPY_INT8, 'i'},
    [TL_INT16] = {NPY_INT16, 'i'},      [TL_INT32] = {NPY_INT32, 'i'},
    [TL_INT64] = {NPY_INT64, 'i'},      [TL_UINT8] = {NPY_UINT8, 'u'},
    [TL_UINT16] = {NPY_UINT16, 'u'},    [TL_UINT32] = {NPY_UINT32, 'u'},
    [TL_UINT64] = {NPY_UINT64, 'u'},    [TL_FLOAT16] = {NPY_FLOAT16, 'f'},
    [TL_BFLOAT16] = {NPY_FLOAT32, 'f'}, [TL_FLOAT32] = {NPY_FLOAT32, 'f'},
    [TL_FLOAT64] = {NPY_FLOAT64, 'f'},  [TL_UTF8] = {NPY_UINT8, 'U'},
};

// By kind and size, since `long` and `long long` have different numbers.
static bool find_dtype(PyArrayObject *array, tl_dtype *out_dtype) {
    if (PyArray_ISUSERDEF(array)) {
        // The one that ml_dtypes defines, and JAX uses.
        *out_dtype = TL_BFLOAT16;
        PyObject *name = PyType_GetName(PyArray_DESCR(array)->typeobj);
        bool is_bfloat16 = name && PyUnicode_CompareWithASCIIString(name, "bfloat16") == 0;
        Py_XDECREF(name);
        return is_bfloat16 && PyArray_ITEMSIZE(array) == 2;
    }
    for (int dtype = TL_FLOAT64; dtype >= 0; dtype--) {
        if (NUMPY_TYPES[dtype].kind == PyArray_DESCR(array)->kind && dtype != TL_BFLOAT16 &&
            tl_dtype_size(dtype) == (size_t)PyArray_ITEMSIZE(array)) {
            *out_dtype = dtype;
            return true;
        }
    }
    return false;
}

// A VM may let go of a tensor in the middle of a later call.
static void release_array(void *array) {
    PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(array);
    PyGILState_Release(state);
}

static tl_value *wrap_array(const Target *target, PyArrayObject *given, tl_dtype dtype) {
    PyObject *dense = PyArray_ISCARRAY_RO(given)
                          ? Py_NewRef((PyObject *)given)
                          : PyArray_FromArray(given, PyArray_DescrFromType(PyArray_TYPE(given)),
                                              NPY_ARRAY_CARRAY_RO | NPY_ARRAY_ENSUREARRAY);
    if (!dense) {
        return NULL;
    }
    PyArrayObject *array = (PyArrayObject *)dense;
    tl_tensor tensor = {dtype, PyArray_NDIM(array), PyArray_DIMS(array), PyArray_DATA(array)};
    tl_value *value;
    bool is_wrapped =
        succeeded(target->vm, tl_tensor_wrap(target->vm, &tensor, release_array, dense, &value));
    if (!value) {
        Py_DECREF(dense);
    }
    return kept_if(is_wrapped, value);
}

static tl_value *from_strings(const Target *target, PyObject *object) {
    PyObject *bytes =
        PyObject_CallFunction(package.encode_strings, "Os", object, target->parameter);
    tl_value *value = bytes ? wrap_array(target, (PyArrayObject *)bytes, TL_UTF8) : NULL;
    Py_XDECREF(bytes);
    return value;
}

static tl_value *from_array(const Target *target, PyArrayObject *given) {
    tl_dtype dtype;
    if (!find_dtype(given, &dtype)) {
        return (tl_value *)PyErr_Format(package.ArgumentTypeError,
                                        "expected a tensor for %%%s, but found an array of %S",
                                        target->parameter, PyArray_DESCR(given));
    }
    return wrap_array(target, given, dtype);
}

// Takes the array over.
static tl_value *from_new_array(const Target *target, PyObject *array) {
    tl_value *value = array ? from_array(target, (PyArrayObject *)array) : NULL;
    Py_XDECREF(array);
    return value;
}

// Takes the value over.
static tl_value *convert(tl_vm *vm, tl_value *value, tl_dtype dtype) {
    tl_value *converted = NULL;
    bool is_converted = succeeded(vm, tl_tensor_convert(vm, value, dtype, &converted));
    tl_value_release(value);
    return kept_if(is_converted, converted);
}

static char family_of(tl_dtype dtype) {
    return NUMPY_TYPES[dtype].kind == 'u' ? 'i' : NUMPY_TYPES[dtype].kind;
}

// Takes the value over, and gives it the wanted dtype. Only literals may leave their family.
static tl_value *fit(const Target *target, tl_value *value, tl_dtype wanted, bool is_literal) {
    tl_tensor found;
    if (!succeeded(target->vm, tl_tensor_view(target->vm, value, &found))) {
        return kept_if(false, value);
    }
    if (found.dtype == wanted) {
        return value;
    }
    if (!is_literal && family_of(found.dtype) != family_of(wanted)) {
        PyErr_Format(package.InputError,
                     "expected %%%s to have the dtype %s, but found %s; only floats are converted "
                     "to floats, and integers to integers",
                     target->parameter, tl_dtype_name(wanted), tl_dtype_name(found.dtype));
        return kept_if(false, value);
    }
    value = convert(target->vm, value, wanted);
    return value ? value : add_place(target);
}

// `dtype` is the name of the wanted one, or NULL.
static tl_value *from_object(const Target *target, PyObject *object, const char *dtype,
                             bool *out_is_literal) {
    if (PyArray_CheckExact(object)) {
        return from_array(target, (PyArrayObject *)object);
    }
    if (PyCapsule_IsValid(object, TENSOR_CAPSULE)) {
        return tl_value_retain(PyCapsule_GetPointer(object, TENSOR_CAPSULE));
    }
    *out_is_literal = PyLong_Check(object) || PyFloat_CheckExact(object) || PyList_Check(object) ||
                      PyTuple_Check(object) || PyRange_Check(object);
    if (*out_is_literal) {
        return from_new_array(target, PyObject_CallFunction(package.array_of_literal, "Osz", object,
                                                            target->parameter, dtype));
    }
    if (!PyType_Check(object) && !PyArray_Check(object) &&
        PyObject_HasAttrString(object, "__dlpack__")) {
        tl_value *value = tensor_from_dlpack(target->vm, object);
        return value ? value : add_place(target);
    }
    return from_new_array(
        target, PyObject_CallFunction(package.array_of_other, "Os", object, target->parameter));
}

tl_value *tensor_from_python(const Target *target, PyObject *object) {
    tl_tensor wanted = {0};
    bool is_known = tl_type_kind(target->type) == TL_TENSOR;
    if (is_known && !succeeded(target->vm, tl_type_view(target->vm, target->type, &wanted))) {
        return NULL;
    }
    if (wanted.dtype == TL_UTF8 && !PyCapsule_IsValid(object, TENSOR_CAPSULE)) {
        return from_strings(target, object);
    }
    bool is_literal = false;
    tl_value *value =
        from_object(target, object, is_known ? tl_dtype_name(wanted.dtype) : NULL, &is_literal);
    return value && is_known ? fit(target, value, wanted.dtype, is_literal) : value;
}

static void release_capsule(PyObject *capsule) {
    tl_value_release(PyCapsule_GetPointer(capsule, TENSOR_CAPSULE));
}

PyObject *capsule_of(tl_value *value) {
    PyObject *capsule = PyCapsule_New(value, TENSOR_CAPSULE, release_capsule);
    if (!capsule) {
        tl_value_release(value);
    }
    return capsule;
}

PyObject *tensor_to_python(tl_vm *vm, tl_value *value) {
    tl_tensor view;
    if (!succeeded(vm, tl_tensor_unshare(vm, &value, &view))) {
        tl_value_release(value);
        return NULL;
    }
    if (view.dtype == TL_BFLOAT16) {
        value = convert(vm, value, TL_FLOAT32);
        return value ? tensor_to_python(vm, value) : NULL;
    }
    PyObject *owner = capsule_of(value);
    int number = NUMPY_TYPES[view.dtype].number;
    PyObject *array =
        owner ? PyArray_SimpleNewFromData(view.rank, view.dims, number, view.data) : NULL;
    if (!array) {
        Py_XDECREF(owner);
    } else if (PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0) {
        Py_CLEAR(array);
    }
    return view.dtype == TL_UTF8 ? apply(package.decode_strings, array) : array;
}
