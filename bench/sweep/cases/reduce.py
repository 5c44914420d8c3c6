"""Reductions and scans."""

from collections.abc import Iterator

import numpy as np

from bench.sweep.case import NUMBERS, Case, Operand, Shape, onnx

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


def axes_for(dtype: str) -> list[tuple[Shape, tuple[int, ...]]]:
    return AXES if dtype in ("float32", "int32") else AXES[:3]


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


def cases() -> Iterator[Case]:
    for dtype in NUMBERS:
        for shape, axes in axes_for(dtype):
            yield from reductions(shape, axes, dtype)
            if len(axes) == 1:
                yield from along_axis(shape, axes[0], dtype)
