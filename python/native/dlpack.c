// Other libraries' tensors, by either version of DLPack.
#include "native.h"

#include <dlpack/dlpack.h>

// DLManagedTensorVersioned, which headers before DLPack 1.0 lack.
typedef struct Versioned {
    uint32_t major;
    uint32_t minor;
    void *manager;
    void (*deleter)(struct Versioned *self);
    uint64_t flags;
    DLTensor tensor;
} Versioned;

static void delete_adapter(DLManagedTensor *adapter) {
    Versioned *versioned = adapter->manager_ctx;
    if (versioned->deleter) {
        versioned->deleter(versioned);
    }
    free(adapter);
}

// The library never writes to an argument, so the flag for read-only tensors needs no look.
static DLManagedTensor *adapt(Versioned *versioned) {
    if (versioned->major != 1) {
        return (void *)PyErr_Format(package.InputError, "expected DLPack 1, but found version %u",
                                    versioned->major);
    }
    DLManagedTensor *adapter = malloc(sizeof *adapter);
    if (!adapter) {
        return (void *)PyErr_NoMemory();
    }
    *adapter = (DLManagedTensor){versioned->tensor, versioned, delete_adapter};
    return adapter;
}

tl_value *tensor_from_dlpack(tl_vm *vm, PyObject *object) {
    PyObject *capsule = apply(package.export_dlpack, Py_NewRef(object));
    if (!capsule) {
        return NULL;
    }
    bool is_versioned = PyCapsule_IsValid(capsule, "dltensor_versioned");
    DLManagedTensor *tensor = is_versioned
                                  ? adapt(PyCapsule_GetPointer(capsule, "dltensor_versioned"))
                                  : PyCapsule_GetPointer(capsule, "dltensor");
    tl_value *value = NULL;
    bool is_taken = tensor && succeeded(vm, tl_tensor_from_dlpack(vm, tensor, &value));
    if (value) {
        PyCapsule_SetName(capsule, is_versioned ? "used_dltensor_versioned" : "used_dltensor");
    } else if (is_versioned) {
        free(tensor);
    }
    Py_DECREF(capsule);
    return kept_if(is_taken, value);
}
