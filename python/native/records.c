// Tuples, sequences and data values, to and from Python. A list may have millions of cells, so both
// ways keep their unfinished records on the heap.
#include "native.h"

typedef struct Record {
    struct Record *parent;
    const tl_type *type;
    PyObject *constructor; // NULL for a tuple or a sequence
    bool is_sequence;      // of a result
    PyObject *items;       // a tuple of the fields in Python
    size_t next;
    size_t count;
    tl_value *fields[];
} Record;

// Takes over the constructor and the items, which is NULL after a failure.
static bool open_record(Record **top, const tl_type *type, PyObject *constructor, PyObject *items) {
    size_t count = items ? (size_t)PyTuple_Size(items) : 0;
    bool goes_on = items && PyErr_CheckSignals() == 0;
    Record *record = goes_on ? PyMem_Calloc(1, sizeof *record + count * sizeof(tl_value *)) : NULL;
    if (!record) {
        Py_XDECREF(constructor);
        Py_XDECREF(items);
        return goes_on && PyErr_NoMemory();
    }
    *record = (Record){*top, type, constructor, .items = items, .count = count};
    *top = record;
    return true;
}

static void close_record(Record **top) {
    Record *record = *top;
    *top = record->parent;
    for (size_t i = 0; i < record->count; i++) {
        tl_value_release(record->fields[i]);
    }
    Py_XDECREF(record->constructor);
    Py_DECREF(record->items);
    PyMem_Free(record);
}

static void close_records(Record *top) {
    while (top) {
        close_record(&top);
    }
}

// ---- From Python ------------------------------------------------------------------------------

static bool refuse(const Target *target, PyObject *object) {
    const char *type;
    PyObject *found = PyType_GetName(Py_TYPE(object));
    if (found && succeeded(target->vm, tl_type_format(target->vm, target->type, &type))) {
        PyErr_Format(package.ArgumentTypeError, "expected %.300s for %%%s, but found %U", type,
                     target->parameter, found);
    }
    Py_XDECREF(found);
    return false;
}

static bool open_data(Record **top, const tl_type *type, PyObject *data) {
    PyObject *constructor = PyObject_GetAttrString(data, "constructor");
    bool is_named = constructor && text_of(constructor);
    PyObject *fields = is_named ? PyObject_GetAttrString(data, "fields") : NULL;
    PyObject *items = fields ? PySequence_Tuple(fields) : NULL;
    Py_XDECREF(fields);
    return open_record(top, type, constructor, items);
}

// Converts a tensor, or opens a record.
static bool start_argument(const Target *target, PyObject *object, Record **top,
                           tl_value **out_tensor) {
    tl_kind kind = tl_type_kind(target->type);
    bool is_data = PyObject_TypeCheck(object, (PyTypeObject *)package.Data);
    if (kind == TL_NOTHING) {
        kind = is_data ? TL_DATA : PyTuple_Check(object) ? TL_TUPLE : TL_TENSOR;
    }
    if (kind == TL_TENSOR) {
        *out_tensor = tensor_from_python(target, object);
        return *out_tensor;
    }
    if ((kind == TL_TUPLE || kind == TL_SEQUENCE) &&
        (PyTuple_Check(object) || PyList_Check(object))) {
        return open_record(top, target->type, NULL, PySequence_Tuple(object));
    }
    return kind == TL_DATA && is_data ? open_data(top, target->type, object)
                                      : refuse(target, object);
}

// NULL if the record does not fit its type, which the call will explain.
static const tl_type *type_of_next(const Record *record) {
    return record->constructor
               ? tl_type_field(record->type, text_of(record->constructor), record->next)
               : tl_type_item(record->type,
                              tl_type_kind(record->type) == TL_SEQUENCE ? 0 : record->next);
}

static bool finish_argument(const Target *target, Record **top, tl_value **out_value) {
    tl_vm *vm = target->vm;
    Record *record = *top;
    tl_status status = record->constructor
                           ? tl_data_create(vm, target->module, text_of(record->constructor),
                                            record->fields, record->count, out_value)
                       : tl_type_kind(record->type) == TL_SEQUENCE
                           ? tl_sequence_create(vm, record->fields, record->count, out_value)
                           : tl_tuple_create(vm, record->fields, record->count, out_value);
    close_record(top);
    return succeeded(vm, status) || add_place(target);
}

tl_value *value_from_python(Target target, PyObject *object) {
    if (tl_type_kind(target.type) == TL_TENSOR) {
        return tensor_from_python(&target, object);
    }
    Record *top = NULL;
    tl_value *value = NULL;
    bool is_well = start_argument(&target, object, &top, &value);
    while (is_well && top) {
        if (value) {
            top->fields[top->next++] = value;
            value = NULL;
        } else if (top->next < top->count) {
            target.type = type_of_next(top);
            is_well = start_argument(&target, PyTuple_GetItem(top->items, (Py_ssize_t)top->next),
                                     &top, &value);
        } else {
            is_well = finish_argument(&target, &top, &value);
        }
    }
    close_records(top);
    return value;
}

// ---- To Python --------------------------------------------------------------------------------

// Takes the value over, and converts a tensor or opens a record. The record itself is let go of
// before its fields are converted, so that those that nothing else holds need no copy.
static bool start_result(tl_vm *vm, tl_value *value, Record **top, PyObject **out_array) {
    tl_kind kind = tl_value_kind(value);
    if (kind == TL_TENSOR) {
        *out_array = tensor_to_python(vm, value);
        return *out_array;
    }
    if (kind == TL_NONE) {
        tl_value_release(value);
        *out_array = Py_NewRef(Py_None);
        return true;
    }
    PyObject *constructor = kind == TL_DATA ? string_of(tl_data_constructor(value)) : NULL;
    if (kind == TL_FUNCTION || kind == TL_REFERENCE) {
        PyErr_Format(package.UsageError,
                     "Python takes only tensors, tuples and data values, but the result holds %s",
                     kind == TL_FUNCTION ? "a function" : "a reference");
    }
    size_t count = tl_field_count(value);
    bool is_open = (kind == TL_TUPLE || kind == TL_SEQUENCE || constructor) &&
                   open_record(top, NULL, constructor, PyTuple_New((Py_ssize_t)count));
    if (is_open) {
        (*top)->is_sequence = kind == TL_SEQUENCE;
    }
    for (size_t i = 0; is_open && i < count; i++) {
        is_open = succeeded(vm, tl_field_get(vm, value, i, &(*top)->fields[i]));
    }
    tl_value_release(value);
    return is_open;
}

static PyObject *finish_result(Record **top) {
    PyObject *constructor = (*top)->constructor;
    PyObject *items = (*top)->items;
    PyObject *result = constructor
                           ? PyObject_CallFunctionObjArgs(package.data_of, constructor, items, NULL)
                       : (*top)->is_sequence ? PySequence_List(items)
                                             : Py_NewRef(items);
    close_record(top);
    return result;
}

PyObject *value_to_python(tl_vm *vm, tl_value *value) {
    Record *top = NULL;
    PyObject *result = NULL;
    bool is_well = start_result(vm, value, &top, &result);
    while (is_well && top) {
        if (result) {
            PyTuple_SetItem(top->items, (Py_ssize_t)top->next++, result);
            result = NULL;
        } else if (top->next < top->count) {
            value = top->fields[top->next];
            top->fields[top->next] = NULL;
            is_well = start_result(vm, value, &top, &result);
        } else {
            result = finish_result(&top);
            is_well = result;
        }
    }
    close_records(top);
    return result;
}
