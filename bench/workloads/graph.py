"""Builds an ONNX model with seeded weights and inputs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.tensors import Array, Tensors

OPSET = 20
ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 3
IR_VERSION = 9


def declare(name: str, like: Array) -> onnx.ValueInfoProto:
    dtype = helper.np_dtype_to_tensor_dtype(like.dtype)
    return helper.make_tensor_value_info(name, dtype, like.shape)


class Graph:
    """Values are known by their names. The last node gives the result."""

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self.random = np.random.default_rng(0)
        self.inputs: Tensors = {}
        self.weights: Tensors = {}
        self.nodes: list[onnx.NodeProto] = []
        # For the results whose types ONNX cannot infer.
        self.declared: list[onnx.ValueInfoProto] = []
        # The `flops` or the `bytes` that bound its time, if either does.
        self.work: dict[str, int] = {}

    def count(self, unit: str, amount: int) -> None:
        self.work[unit] = self.work.get(unit, 0) + amount

    def normal(self, shape: Sequence[int], mean: float = 0, deviation: float = 1) -> Array:
        return self.random.normal(mean, deviation, shape).astype(np.float32)

    def input(self, *shape: int) -> str:
        name = f"{self.prefix}x{len(self.inputs)}"
        self.inputs[name] = self.normal(shape)
        return name

    def constant(self, value: Any, dtype: type = np.float32) -> str:
        name = f"{self.prefix}w{len(self.weights)}"
        self.weights[name] = np.asarray(value, dtype)
        return name

    def weight(self, *shape: int, mean: float = 0, deviation: float = 0.1) -> str:
        return self.constant(self.normal(shape, mean, deviation))

    def op(self, kind: str, *operands: str, **attributes: Any) -> str:
        name = f"{self.prefix}v{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, operands, [name], **attributes))
        return name

    def proto(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto]
    ) -> onnx.GraphProto:
        weights = [numpy_helper.from_array(array, name) for name, array in self.weights.items()]
        return helper.make_graph(self.nodes, f"{self.prefix}graph", inputs, outputs, weights)

    def save(self, path: Path, opset: int = OPSET) -> None:
        inputs = [declare(name, array) for name, array in self.inputs.items()]
        opsets = {"": opset} | {node.domain: ML_OPSET for node in self.nodes if node.domain}
        results = self.declared or [helper.make_empty_tensor_value_info(self.nodes[-1].output[0])]
        model = helper.make_model(
            self.proto(inputs, results),
            opset_imports=[helper.make_opsetid(*pair) for pair in opsets.items()],
            ir_version=IR_VERSION,
        )
        onnx.save(onnx.shape_inference.infer_shapes(model, strict_mode=True), path)
