"""ONNX Runtime, through the C library in its wheel."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from bench.runtimes.interface import Entry, Failure, Job, Timer
from bench.runtimes.native import array_of, create, pointer, timer, wheel_file
from bench.tensors import Array, Tensors

# The wheel has no header. These are places in its `struct OrtApi`, which only ever grows.
API_VERSION = 17
SLOTS = {
    "GetErrorMessage": 2,
    "CreateEnv": 3,
    "CreateSession": 7,
    "Run": 9,
    "CreateSessionOptions": 10,
    "SetSessionGraphOptimizationLevel": 23,
    "SetIntraOpNumThreads": 24,
    "CreateTensorWithDataAsOrtValue": 49,
    "CreateCpuMemoryInfo": 69,
    "AddFreeDimensionOverrideByName": 124,
}
# The numbers of ONNX's `TensorProto.DataType`.
DTYPES = {
    **{"float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7},
    **{"bool": 9, "float16": 10, "float64": 11, "uint32": 12, "uint64": 13},
}
LOG_ERRORS = 3
ALL_OPTIMISATIONS = 99


def library_path() -> Path:
    return wheel_file("onnxruntime", "capi/libonnxruntime.so.*")


class Api:
    def __init__(self) -> None:
        get_base = ctypes.CDLL(str(library_path())).OrtGetApiBase
        get_base.restype = POINTER(CFUNCTYPE(POINTER(c_void_p), ctypes.c_uint32))
        self.table = get_base()[0](API_VERSION)

    def __getattr__(self, name: str) -> Any:
        function: Any = CFUNCTYPE(c_void_p)(self.table[SLOTS[name]])
        function.errcheck = self.check
        return function

    def check(self, status: int | None, *_: Any) -> None:
        if status:
            message = CFUNCTYPE(c_char_p, c_void_p)(self.table[SLOTS["GetErrorMessage"]])
            raise Failure(message(status).decode())


class OnnxRuntime:
    def __init__(self, entry: Entry, job: Job) -> None:
        self.build = entry.build
        self.api = api = Api()
        environment = create(api.CreateEnv, LOG_ERRORS, b"bench")
        options = create(api.CreateSessionOptions)
        api.SetSessionGraphOptimizationLevel(options, ALL_OPTIMISATIONS)
        api.SetIntraOpNumThreads(options, entry.threads)
        for name, size in job.dimensions.items() if entry.fixed_shapes else ():
            api.AddFreeDimensionOverrideByName(options, name.encode(), c_int64(size))
        self.session = create(api.CreateSession, environment, bytes(entry.model), options)
        self.memory = create(api.CreateCpuMemoryInfo, 0, 0)

    def wrap(self, array: Array) -> c_void_p:
        data = pointer(array), c_size_t(array.nbytes)
        shape = array_of(c_int64, array.shape), c_size_t(array.ndim)
        dtype = DTYPES[array.dtype.name]
        return create(self.api.CreateTensorWithDataAsOrtValue, self.memory, *data, *shape, dtype)

    def names_and_values(self, tensors: Tensors) -> tuple[Any, Any]:
        names = array_of(c_char_p, map(str.encode, tensors))
        return names, array_of(c_void_p, map(self.wrap, tensors.values()))

    def prepare(self, job: Job) -> Timer:
        inputs = *self.names_and_values(job.inputs), len(job.inputs)
        names, values = self.names_and_values(job.outputs)
        outputs = names, len(job.outputs), values
        return timer(self.build, self.api.Run, self.session, None, *inputs, *outputs)
