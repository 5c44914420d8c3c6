"""ONNX Runtime, with its cache bound in place where the model allows that."""

import numpy as np
import onnxruntime

from bench.generation.interface import Decoder, Signature
from bench.runtimes.interface import Entry
from bench.runtimes.ort import LOG_ERRORS
from bench.tensors import Array


class Sessions:
    """A session for each number of threads, since a session cannot change its own."""

    def __init__(self, entry: Entry) -> None:
        self.model = entry.model
        self.sessions: dict[int, onnxruntime.InferenceSession] = {}
        self.set_threads(entry.threads)

    def set_threads(self, count: int) -> None:
        if count not in self.sessions:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = count
            options.log_severity_level = LOG_ERRORS
            self.sessions[count] = onnxruntime.InferenceSession(self.model, options)
        self.session = self.sessions[count]


class SharedBuffers(Sessions):
    """Past and present are one buffer, and the mask's length says how much of it is in use."""

    def __init__(self, entry: Entry, signature: Signature, capacity: int) -> None:
        self.signature, self.length = signature, 0
        shape = signature.cache_shape(capacity)
        self.cache = {name: np.zeros(shape, signature.dtype) for name in signature.cache}
        self.logits = np.empty((1, 1, signature.vocabulary), signature.dtype)
        super().__init__(entry)

    def set_threads(self, count: int) -> None:
        super().set_threads(count)
        wrap = onnxruntime.OrtValue.ortvalue_from_numpy
        self.binding = self.session.io_binding()
        self.binding.bind_ortvalue_output("logits", wrap(self.logits))
        for past, present in self.signature.cache.items():
            buffer = wrap(self.cache[past])
            self.binding.bind_ortvalue_input(past, buffer)
            self.binding.bind_ortvalue_output(present, buffer)

    def read(self, tokens: Array) -> Array:
        inputs = self.signature.step(tokens, self.length)
        for name, array in inputs.items():
            self.binding.bind_cpu_input(name, array)
        self.session.run_with_iobinding(self.binding)
        self.length += len(tokens)
        return self.logits[0, -1, :]

    def truncate(self, length: int) -> None:
        self.length = length


class PassedBuffers(Sessions):
    """Each call's present is the next call's past, without a copy."""

    def __init__(self, entry: Entry, signature: Signature) -> None:
        super().__init__(entry)
        self.signature = signature
        self.cache = [np.zeros(signature.cache_shape(0), signature.dtype)] * len(signature.cache)

    def read(self, tokens: Array) -> Array:
        inputs = self.signature.step(tokens, self.cache[0].shape[2]) | self.signature.fixed_inputs
        logits, *self.cache = self.session.run(
            None, inputs | dict(zip(self.signature.cache, self.cache))
        )
        return np.asarray(logits[0, -1])

    def truncate(self, length: int) -> None:
        self.cache = [x[:, :, :length].copy() for x in self.cache]


def load(entry: Entry, signature: Signature, capacity: int) -> Decoder:
    if signature.shares_buffers:
        return SharedBuffers(entry, signature, capacity)
    return PassedBuffers(entry, signature)
