"""tvmlite, through include/tvmlite.h."""

import ctypes
from ctypes import byref, c_double, c_int, c_int64, c_void_p
from typing import Any

from bench.runtimes.interface import Entry, Job, Timer
from bench.runtimes.native import Library, array_of, create, pointer, timer
from bench.tensors import Array, Tensors

LIBRARY = "api/libtvmlite.so"
# In the order of `enum tl_dtype`.
DTYPES = [
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "bfloat16", "float32", "float64"),
]
TL_THREADS, TL_QUANTIZE = 0, 9


class Tensor(ctypes.Structure):
    _fields_ = [
        ("dtype", c_int),
        ("rank", c_int),
        ("dims", ctypes.POINTER(c_int64)),
        ("data", c_void_p),
        ("count", c_int64),
    ]


class Tvmlite:
    def __init__(self, entry: Entry, job: Job) -> None:
        self.build = entry.build
        self.api: Library = Library(entry.build / LIBRARY, self.explain)
        self.vm = create(self.api.tl_vm_create, None)
        self.api.tl_set(self.vm, TL_THREADS, c_double(entry.threads))
        if entry.bits:
            self.api.tl_set(self.vm, TL_QUANTIZE, c_double(entry.bits))
        module = create(self.api.tl_load_file, self.vm, bytes(entry.model))
        self.main = create(self.api.tl_function_find, self.vm, module, b"main")
        for name, weight in job.weights.items():
            self.api.tl_bind(self.vm, self.main, name.encode(), self.wrap(weight))

    def explain(self) -> str:
        return self.api.text("tl_error", self.vm)

    def wrap(self, array: Array) -> c_void_p:
        dims = array_of(c_int64, array.shape)
        tensor = Tensor(DTYPES.index(array.dtype.name), array.ndim, dims, pointer(array))
        return create(self.api.tl_tensor_wrap, self.vm, byref(tensor), None, None)

    def values(self, tensors: Tensors) -> tuple[Any, int]:
        return array_of(c_void_p, map(self.wrap, tensors.values())), len(tensors)

    def prepare(self, job: Job) -> Timer:
        arguments = *self.values(job.inputs), *self.values(job.outputs)
        return timer(self.build, self.api.tl_call_into, self.vm, self.main, *arguments)
