"""tvmlite, through the C form of `module.stateful()`."""

import ctypes
from ctypes import byref, c_double, c_int64, c_size_t, c_void_p

import numpy as np

from bench.generation.interface import Decoder, Signature
from bench.runtimes.interface import Entry, Job
from bench.runtimes.native import array_of, create
from bench.runtimes.tvmlite import DTYPES, TL_THREADS, Tensor, Tvmlite
from bench.tensors import Array


class Stateful(Tvmlite):
    def __init__(self, entry: Entry, signature: Signature) -> None:
        super().__init__(entry, Job({}, {}))
        self.signature, self.length = signature, 0
        self.state = create(self.api.tl_state_create, self.vm, self.main, None, c_size_t(0))
        self.fixed = {name: self.wrap(x) for name, x in signature.fixed_inputs.items()}
        self.parameters = [name for name in signature.inputs if name not in signature.cache]
        self.result = c_void_p()

    def view(self, value: c_void_p) -> Array:
        tensor = Tensor()
        self.api.tl_tensor_view(self.vm, value, byref(tensor))
        dtype = np.dtype(DTYPES[tensor.dtype])
        block = ctypes.c_char * (tensor.count * dtype.itemsize)
        return np.frombuffer(block.from_address(tensor.data), dtype)

    def read(self, tokens: Array) -> Array:
        release = self.api.unchecked.tl_value_release
        release(self.result)
        inputs = self.signature.step(tokens, self.length)
        values = {name: self.wrap(x) for name, x in inputs.items()}
        arguments = array_of(c_void_p, map((values | self.fixed).get, self.parameters))
        count = c_size_t(len(arguments))
        self.api.tl_state_call(self.vm, self.state, arguments, count, byref(self.result))
        for value in values.values():
            release(value)
        self.length += len(tokens)
        return self.view(self.result)[-self.signature.vocabulary :]

    def truncate(self, length: int) -> None:
        self.api.tl_state_truncate(self.vm, self.state, c_int64(length))
        self.length = length

    def set_threads(self, count: int) -> None:
        self.api.tl_set(self.vm, TL_THREADS, c_double(count))


def load(entry: Entry, signature: Signature, capacity: int) -> Decoder:
    return Stateful(entry, signature)
