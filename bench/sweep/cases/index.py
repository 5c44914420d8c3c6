"""Operators that move elements by indices or masks."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bench.sweep.case import Case, Operand, Shape, constant, onnx
from bench.tensors import Array

SMALL, LARGE = (5, 11, 23), (37, 53, 131)


def indices(shape: Shape, size: int) -> Operand:
    return Operand(shape, "int64", (0, size))


def along_axis(shape: Shape, axis: int, dtype: str) -> Iterator[Case]:
    data, size = Operand(shape, dtype), shape[axis]
    yield Case(
        "gather",
        f"take(%a, %b, axis={axis})",
        [data, indices((size,), size)],
        lambda a, b: a.take(b, axis),
        onnx.Gather("a", "b", axis=axis),
    )
    yield Case(
        "gather",
        f"gather(%a, %b, axis={axis})",
        [data, indices(shape, size)],
        lambda a, b: np.take_along_axis(a, b, axis),
        onnx.GatherElements("a", "b", axis=axis),
    )
    order = Operand(shape, "int64", make=lambda random: random.random(shape).argsort(axis))
    relay = f"scatter_elements(%a, %b, %c, axis={axis})"
    node = onnx.ScatterElements("a", "b", "c", axis=axis)
    yield Case("scatter", relay, [data, order, data], onnx=node)
    if dtype != "float16":
        relay = f'scatter_elements(%a, %b, %c, axis={axis}, reduction="add")'
        node = onnx.ScatterElements("a", "b", "c", axis=axis, reduction="add")
        yield Case("scatter", relay, [data, indices(shape, size), data], onnx=node)


def add_at(a: Array, b: Array, c: Array) -> Array:
    result = a.copy()
    np.add.at(result, tuple(b), c)
    return result


def by_coordinates(shape: Shape, depth: int, count: int, dtype: str) -> Iterator[Case]:
    operands = [Operand(shape, dtype), indices((depth, count), min(shape[:depth]))]
    node = onnx.GatherND("a", onnx.Transpose("b"))
    yield Case("gather", "gather_nd(%a, %b)", operands, lambda a, b: a[tuple(b)], node)
    updates = Operand((count, *shape[depth:]), dtype)
    node = onnx.ScatterND("a", onnx.Transpose("b"), "c", reduction="add")
    relay = 'scatter_nd(%a, %b, %c, mode="add")'
    yield Case("scatter", relay, [*operands, updates], add_at, node)


def by_values(shape: Shape, dtype: str) -> Iterator[Case]:
    data, count = Operand(shape, dtype), int(np.prod(shape)) // 5
    upper = onnx.Trilu("a")
    yield Case("mask", "trilu(%a, 0)", [data], np.triu, upper)
    yield Case(
        "mask",
        f'one_hot(%c, %a, %b, depth={shape[2]}, dtype="{dtype}")',
        [constant(1, dtype), constant(0, dtype), indices(shape[:2], shape[2])],
        lambda a, b, c: (c[..., None] == np.arange(shape[2])).astype(dtype),
        onnx.OneHot("c", shape[2], np.array([0, 1], dtype)),
    )
    yield Case(
        "search",
        'cast(argwhere(%a), dtype="int64")',
        [Operand(shape, dtype, make=lambda random: random.random(shape) < 0.3)],
        lambda a: np.ascontiguousarray(np.argwhere(a)),
        onnx.Transpose(onnx.NonZero("a")),
    )
    ordered = Operand((1009,), dtype, make=lambda random: np.sort(random.uniform(-3, 3, 1009)))
    relay = 'searchsorted(%a, %b, dtype="int64")'
    yield Case("search", relay, [ordered, Operand((count,), dtype)], np.searchsorted)


def cases() -> Iterator[Case]:
    for shape in [LARGE, SMALL]:
        for axis in range(3):
            yield from along_axis(shape, axis, "float32")
        for dtype in ["float32", "int32"]:
            yield from by_values(shape, dtype)
    for dtype in ["float64", "float16", "int8"]:
        yield from along_axis(LARGE, 2, dtype)
        yield from by_values(LARGE, dtype)
    for dtype in ["float32", "int32", "float64"]:
        for shape, depth, count in [(LARGE, 3, 20011), (LARGE, 2, 1009), (SMALL, 2, 37)]:
            yield from by_coordinates(shape, depth, count, dtype)
    for mode, theirs, span in [
        ("fast", "raise", 1009),
        ("wrap", "wrap", 2018),
        ("clip", "clip", 2018),
    ]:
        operands = [Operand((1009,)), Operand((50021,), "int64", (-1009, span))]
        yield Case(
            "gather", f'take(%a, %b, mode="{mode}")', operands, partial(np.take, mode=theirs)
        )
    for table, count in [
        ((5003, 67), 2003),
        ((50021,), 50021),
        ((50021, 3), 20011),
        ((1009, 9), 20011),
    ]:
        operands = [Operand(table), indices((count,), table[0])]
        relay, node = "take(%a, %b, axis=0)", onnx.Gather("a", "b")
        yield Case("gather", relay, operands, lambda a, b: a.take(b, 0), node)
