"""Reductions, scans, sorts, softmax and normalisations."""

from collections.abc import Iterator

import numpy as np

from bench.sweep.case import FLOATS, NUMBERS, Case, Operand, Shape, onnx, weight
from bench.tensors import Array

SMALL, LARGE = (5, 11, 23), (37, 53, 131)
# Every dtype takes the first three.
AXES: list[tuple[Shape, tuple[int, ...]]] = [
    (LARGE, (2,)),
    (LARGE, (0,)),
    ((250007,), (0,)),
    (LARGE, (1,)),
    ((50021, 5), (1,)),
    ((50021, 5), (0,)),
    (SMALL, (2,)),
    (SMALL, (1,)),
    (LARGE, (0, 2)),
    ((32, 157, 7, 7), (2, 3)),
    ((1, 57, 57, 67), (1, 2)),
]
# NumPy rounds a float16 total at every step.
LOOSE = {"float16": 0.2}


def reductions(shape: Shape, axes: tuple[int, ...], dtype: str) -> Iterator[Case]:
    data, axis = [Operand(shape, dtype)], f"axis={list(axes)}"
    yield Case(
        "reduce",
        f"sum(%a, {axis})",
        data,
        lambda a: np.add.reduce(a, axes, dtype),
        onnx.ReduceSum("a", axes, keepdims=0) if dtype != "int8" else None,
        LOOSE.get(dtype),
    )
    largest = onnx.ReduceMax("a", axes, keepdims=0)
    yield Case("reduce", f"max(%a, {axis})", data, lambda a: np.maximum.reduce(a, axes), largest)
    if dtype != "float32":
        return
    mean = onnx.ReduceMean("a", axes, keepdims=0)
    yield Case("reduce", f"mean(%a, {axis})", data, lambda a: a.mean(axes), mean)
    variance = f"variance(%a, mean(%a, {axis}, keepdims=True), {axis})"
    yield Case("reduce", variance, data, lambda a: a.var(axes))
    yield Case(
        "reduce",
        f"prod(%a, {axis})",
        [Operand(shape, span=(0.999, 1.001))],
        lambda a: np.multiply.reduce(a, axes),
        onnx.ReduceProd("a", axes, keepdims=0),
        1e-3,
    )
    mask = Operand(shape, "bool", make=lambda random: random.random(shape) < 1e-5)
    yield Case("reduce", f"any(%a, {axis})", [mask], lambda a: np.logical_or.reduce(a, axes))


def softmax(a: Array, axis: int) -> Array:
    powers: Array = np.exp(a - a.max(axis, keepdims=True))
    powers /= powers.sum(axis, keepdims=True)
    return powers


def along_axis(shape: Shape, axis: int, dtype: str) -> Iterator[Case]:
    data = [Operand(shape, dtype)]
    yield Case(
        "argmax",
        f'cast(argmax(%a, axis=[{axis}]), dtype="int64")',
        data,
        lambda a: a.argmax(axis),
        onnx.ArgMax("a", axis=axis, keepdims=0),
    )
    yield Case(
        "scan",
        f"cumsum(%a, axis={axis})",
        data,
        lambda a: np.add.accumulate(a, axis, dtype),
        onnx.CumSum("a", axis),
        LOOSE.get(dtype),
    )
    if dtype in FLOATS and (dtype != "float16" or shape[axis] < 1000):
        relay, node = f"nn.softmax(%a, axis={axis})", onnx.Softmax("a", axis=axis)
        yield Case("softmax", relay, data, lambda a: softmax(a, axis), node)
    if dtype == "float32":
        relay = f"nn.log_softmax(%a, axis={axis})"
        yield Case("softmax", relay, data, onnx=onnx.LogSoftmax("a", axis=axis))


def sorts(shape: Shape, axis: int, dtype: str) -> Iterator[Case]:
    data = [Operand(shape, dtype, (-1e9, 1e9) if dtype == "int32" else None)]
    yield Case("sort", f"sort(%a, axis={axis})", data, lambda a: np.sort(a, axis))
    yield Case(
        "sort",
        f'argsort(%a, axis={axis}, dtype="int64")',
        data,
        lambda a: a.argsort(axis, kind="stable"),
    )
    for k in (1, 5, 100) if dtype == "float32" else (5,):
        if k < shape[axis] and dtype != "int8":
            relay = f'topk(%a, k={k}, axis={axis}, dtype="int64")'
            yield Case("sort", relay, data, onnx=onnx.TopK("a", [k], axis=axis, outputs=2))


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
    for dtype in NUMBERS:
        is_main = dtype in ("float32", "int32")
        for shape, axes in AXES if is_main else AXES[:3]:
            yield from reductions(shape, axes, dtype)
            if len(axes) == 1:
                yield from along_axis(shape, axes[0], dtype)
        rows = [((50021,), 0), ((53, 1009), 1), ((101, 307), 0), ((3001, 13), 1), ((3, 211), 1)]
        for shape, axis in rows if is_main else rows[:2]:
            yield from sorts(shape, axis, dtype)
    for dtype in FLOATS:
        for shape in [(1, 37, 57, 101), (32, 67, 7, 7), (1, 6, 9, 23)]:
            yield from normalisations(shape, dtype)
