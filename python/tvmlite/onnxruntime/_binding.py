"""IOBinding: inputs and outputs that are named before a run."""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tvmlite.onnxruntime._options import RunOptions
from tvmlite.onnxruntime._status import Status
from tvmlite.onnxruntime._value import OrtValue, check_device, numeric_dtype

if TYPE_CHECKING:
    from tvmlite.onnxruntime._session import InferenceSession


def _value_at(address: int, element_type: Any, shape: Sequence[int]) -> OrtValue:
    dtype = numeric_dtype(element_type)
    size = math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or (size and not address):
        raise RuntimeError(f"cannot bind a buffer of the shape {shape} at the address {address}")
    memory: Any = (ctypes.c_char * size).from_address(address) if size else bytearray()
    return OrtValue(np.ndarray(tuple(shape), dtype, memory))


class IOBinding:
    """Inputs are read in place at each run. Results are copied to the buffers that are bound."""

    def __init__(self, session: "InferenceSession") -> None:
        self._input_names = frozenset(session._parameters)
        self._inputs: dict[str, OrtValue] = {}
        self._buffers: dict[str, OrtValue | None] = {}
        self._outputs: dict[str, OrtValue] = {}

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        if name not in self._input_names:
            raise RuntimeError(f"cannot bind {name}, which is not an input of the model")
        self._inputs[name] = ortvalue

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self.bind_ortvalue_input(name, OrtValue(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        check_device(device_type)
        self.bind_ortvalue_input(name, _value_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._buffers[name] = self._outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, a run makes a buffer, which later runs fill while it fits."""
        check_device(device_type)
        if buffer_ptr is None:
            self._buffers[name], self._outputs[name] = None, OrtValue(None)
        elif element_type is None or shape is None:
            raise ValueError("`element_type` and `shape` are needed with `buffer_ptr`")
        else:
            self.bind_ortvalue_output(name, _value_at(buffer_ptr, element_type, shape))

    def get_outputs(self) -> list[OrtValue]:
        return list(self._outputs.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [
            value.numpy().copy() if value.is_tensor() else value._contents
            for value in self._outputs.values()
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """The CPU's memory is always up to date."""

    synchronize_outputs = synchronize_inputs

    def _run(self, session: "InferenceSession", options: RunOptions | None) -> None:
        if not self._buffers:
            raise RuntimeError("Error in execution: At least one output should be requested.")
        try:
            results = session.run_with_ort_values(list(self._buffers), self._inputs, options)
        except (Status, ValueError) as error:
            raise RuntimeError(f"Error in execution: {error}") from error
        for (name, buffer), result in zip(self._buffers.items(), results):
            output = self._outputs[name]
            if output.is_tensor() and result.is_tensor() and output.shape() == result.shape():
                # A result of that type has been widened to float32.
                is_narrow = result._data_type == output.data_type() == "tensor(bfloat16)"
                array = result.numpy()
                output.update_inplace(array.astype(output.numpy().dtype) if is_narrow else array)
            elif buffer is None:
                self._outputs[name] = result
            else:
                raise RuntimeError(
                    f"Error in execution: the output {name} has the shape {result.shape()}, "
                    f"but its buffer has {buffer.shape()}"
                )
