"""OpenVINO, through the C library in its wheel."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int64, c_size_t, c_void_p

from bench.runtimes.interface import Entry, Job, Timer
from bench.runtimes.native import Library, array_of, create, pointer, timer, wheel_file
from bench.tensors import Array, Tensors

DTYPES = {"float32": 4, "int32": 9, "int64": 10}
PROPERTIES = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}


class Shape(ctypes.Structure):
    _fields_ = [("rank", c_int64), ("dims", POINTER(c_int64))]


class PartialShape(ctypes.Structure):
    _fields_ = [("least_rank", c_int64), ("most_rank", c_int64), ("dims", c_void_p)]


def shape_of(array: Array) -> Shape:
    return Shape(array.ndim, array_of(c_int64, array.shape))


class OpenVino:
    def __init__(self, entry: Entry, job: Job) -> None:
        self.build = entry.build
        self.api: Library = Library(wheel_file("openvino", "libs/libopenvino_c.so*"), self.explain)
        core = create(self.api.ov_core_create)
        model = create(self.api.ov_core_read_model, core, bytes(entry.model), None)
        if entry.fixed_shapes:
            self.reshape(model, job.inputs)
        properties = PROPERTIES | {"INFERENCE_NUM_THREADS": str(entry.threads)}
        words = [word.encode() for pair in properties.items() for word in pair]
        compiled = c_void_p()
        self.api.ov_core_compile_model(
            core, model, b"CPU", c_size_t(len(words)), byref(compiled), *words
        )
        self.request = create(self.api.ov_compiled_model_create_infer_request, compiled)

    def explain(self) -> str:
        return self.api.text("ov_get_last_err_msg")

    def reshape(self, model: c_void_p, inputs: Tensors) -> None:
        # The C API cannot describe a scalar's shape, which is fixed in any case.
        inputs = {name: array for name, array in inputs.items() if array.ndim}
        shapes = (PartialShape * len(inputs))()
        for array, shape in zip(inputs.values(), shapes):
            self.api.ov_shape_to_partial_shape(shape_of(array), byref(shape))
        names = array_of(c_char_p, map(str.encode, inputs))
        self.api.ov_model_reshape(model, names, shapes, c_size_t(len(inputs)))

    def prepare(self, job: Job) -> Timer:
        for name, array in (job.inputs | job.outputs).items():
            described = DTYPES[array.dtype.name], shape_of(array), pointer(array)
            tensor = create(self.api.ov_tensor_create_from_host_ptr, *described)
            self.api.ov_infer_request_set_tensor(self.request, name.encode(), tensor)
        return timer(self.build, self.api.ov_infer_request_infer, self.request)
