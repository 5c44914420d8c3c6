"""ONNX's standard backend interface, as `onnx.backend.base` defines it. It needs `onnx`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from tvmlite._errors import ArgumentTypeError, Error, UsageError
from tvmlite._results import Results, results_type
from tvmlite.onnxruntime import InferenceSession

__all__ = ["BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class BackendRep:
    """A model that is ready to run any number of times."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._input_names = [item.name for item in session.get_inputs()]
        self._outputs = session.get_outputs()
        self._results_type = results_type(tuple(item.name for item in self._outputs))

    def run(self, inputs: Any, **kwargs: Any) -> Results:
        """Takes a list, a mapping by name or one array. The outputs can be indexed by name too."""
        results = self._session.run(None, _by_name(inputs, self._input_names))
        return self._results_type(
            _as_bfloat16(result) if "bfloat16" in output.type else result
            for result, output in zip(results, self._outputs)
        )


def _by_name(inputs: Any, names: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    listed = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(listed) > len(names):
        raise ArgumentTypeError(f"expected the inputs {names}, but found {len(listed)} of them")
    return dict(zip(names, listed))


def _as_bfloat16(result: Any) -> Any:
    if isinstance(result, list):
        return list(map(_as_bfloat16, result))
    dtype = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
    return None if result is None else result.astype(dtype)


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def prepare(model: Any, device: str = "CPU", **kwargs: Any) -> BackendRep:
    """Takes a `ModelProto`, its bytes or a path. Test runners pass keywords of their own."""
    if not supports_device(device):
        raise UsageError(f"expected the device CPU, but found {device}")
    is_message = not isinstance(model, str | bytes | os.PathLike)
    return BackendRep(InferenceSession(model.SerializeToString() if is_message else model))


def is_compatible(model: Any, device: str = "CPU", **kwargs: Any) -> bool:
    try:
        prepare(model, device)
    except Error:
        return False
    return True


def run_model(model: Any, inputs: Any, device: str = "CPU", **kwargs: Any) -> Results:
    return prepare(model, device).run(inputs)


def _declare(name: str, value: Any) -> Any:
    is_sequence = isinstance(value, list) and value and isinstance(value[0], np.ndarray)
    array = np.asarray(value[0] if is_sequence else value)
    element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    if is_sequence:
        return onnx.helper.make_tensor_sequence_value_info(name, element_type, None)
    return onnx.helper.make_tensor_value_info(name, element_type, array.shape)


def run_node(
    node: Any, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
) -> Results:
    """Runs one `NodeProto`, in the newest opset unless `opset_version` is given."""
    feed = _by_name(inputs, [name for name in node.input if name])
    graph = onnx.helper.make_graph(
        [node],
        node.op_type,
        [_declare(name, value) for name, value in feed.items()],
        [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    newest = {"": onnx.defs.onnx_opset_version(), "ai.onnx.ml": onnx.defs.onnx_ml_opset_version()}
    versions = newest | {node.domain: kwargs.get("opset_version", newest.get(node.domain, 1))}
    opsets = [onnx.helper.make_opsetid(*item) for item in versions.items()]
    return run_model(onnx.helper.make_model(graph, opset_imports=opsets), feed, device)
