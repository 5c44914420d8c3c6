"""Softmax and the normalisation layers."""

from collections.abc import Iterator

import numpy as np

from bench.sweep.case import FLOATS, Case, Operand, Shape, onnx, weight
from bench.sweep.cases.reduce import axes_for
from bench.tensors import Array


def softmax(a: Array, axis: int) -> Array:
    powers: Array = np.exp(a - a.max(axis, keepdims=True))
    powers /= powers.sum(axis, keepdims=True)
    return powers


def softmaxes(shape: Shape, axis: int, dtype: str) -> Iterator[Case]:
    data = [Operand(shape, dtype)]
    if dtype != "float16" or shape[axis] < 1000:
        relay, node = f"nn.softmax(%a, axis={axis})", onnx.Softmax("a", axis=axis)
        yield Case("softmax", relay, data, lambda a: softmax(a, axis), node)
    if dtype == "float32":
        relay = f"nn.log_softmax(%a, axis={axis})"
        yield Case("softmax", relay, data, onnx=onnx.LogSoftmax("a", axis=axis))


def normalisations(shape: Shape, dtype: str) -> Iterator[Case]:
    data = Operand(shape, dtype)
    last, channel = weight(shape[-1:], dtype), weight(shape[1:2], dtype, (0.5, 2))
    norm = onnx.LayerNormalization("a", "b", "c")
    yield Case("norm", "nn.layer_norm(%a, %b, %c)", [data, last, last], onnx=norm)
    norm = onnx.BatchNormalization(*"abcde")
    yield Case("norm", "nn.batch_norm(%a, %b, %c, %d, %e).0", [data, *[channel] * 4], onnx=norm)
    if dtype == "float64":
        return
    norm = onnx.InstanceNormalization("a", "b", "c")
    yield Case("norm", "nn.instance_norm(%a, %b, %c)", [data, channel, channel], onnx=norm)
    norm = onnx.LpNormalization("a", axis=1)
    yield Case("norm", "nn.l2_normalize(%a, eps=1e-12, axis=[1])", [data], onnx=norm)
    norm = onnx.LRN("a", size=5, bias=2.0)
    yield Case("norm", "nn.lrn(%a)", [data], onnx=norm)


def cases() -> Iterator[Case]:
    for dtype in FLOATS:
        for shape in [(1, 37, 57, 101), (32, 67, 7, 7), (1, 6, 9, 23)]:
            yield from normalisations(shape, dtype)
        for scores, axes in axes_for(dtype):
            if len(axes) == 1:
                yield from softmaxes(scores, axes[0], dtype)
