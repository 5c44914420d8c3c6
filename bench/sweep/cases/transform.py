"""Operators that move elements by their places alone."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bench.sweep.case import Case, Operand, Shape, constant, onnx

# These operators see only an element's size.
SIZES = ["float32", "float64", "float16", "int8"]
SMALL, LARGE = (5, 11, 23), (37, 53, 131)
TRANSPOSES: list[tuple[Shape, Shape]] = [
    ((509, 613), (1, 0)),
    ((37, 29), (1, 0)),
    (LARGE, (1, 0, 2)),
    (LARGE, (2, 1, 0)),
    ((1, 3, 227, 227), (0, 2, 3, 1)),
    ((1, 227, 227, 3), (0, 3, 1, 2)),
    ((32, 67, 11, 11), (0, 2, 3, 1)),
    ((211, 197, 5), (1, 0, 2)),
]


def transpose(shape: Shape, axes: Shape, dtype: str) -> Case:
    return Case(
        "transpose",
        f"transpose(%a, axes={list(axes)})",
        [Operand(shape, dtype)],
        lambda a: a.transpose(axes).copy(),
        onnx.Transpose("a", perm=axes),
    )


def along_axis(shape: Shape, axis: int, dtype: str) -> Iterator[Case]:
    data, size = Operand(shape, dtype), shape[axis]
    for start, end, step in [(1, size - 1, 1), (0, size, 2)]:
        where = (slice(None),) * axis + (slice(start, end, step),)
        yield Case(
            "slice",
            f"strided_slice(%a, begin=[{start}], end=[{end}], strides=[{step}], axes=[{axis}])",
            [data],
            partial(lambda where, a: a[where].copy(), where),
            onnx.Slice("a", [start], [end], [axis], [step]),
        )
    reverse = onnx.Slice("a", [-1], [-size - 1], [axis], [-1])
    relay = f"reverse(%a, axis={axis})"
    yield Case("slice", relay, [data], lambda a: np.flip(a, axis).copy(), reverse)
    yield Case(
        "join",
        f"split(%a, indices_or_sections=[2], axis={axis})",
        [data],
        lambda a: [part.copy() for part in np.split(a, [2], axis)],
        onnx.Split("a", [2, size - 2], axis=axis, outputs=2),
    )
    relay, node = f"concatenate((%a, %b), axis={axis})", onnx.Concat("a", "b", axis=axis)
    yield Case("join", relay, [data, data], lambda *both: np.concatenate(both, axis), node)
    relay = f"stack((%a, %b), axis={axis + 1})"
    yield Case("join", relay, [data, data], lambda *both: np.stack(both, axis + 1))
    relay = f"repeat(%a, repeats=3, axis={axis})"
    yield Case("repeat", relay, [data], lambda a: a.repeat(3, axis))
    reps = [2 if other == axis else 1 for other in range(len(shape))]
    relay = f"tile(%a, reps={reps})"
    yield Case("repeat", relay, [data], lambda a: np.tile(a, reps), onnx.Tile("a", reps))
    yield Case(
        "repeat",
        f"broadcast_to(%a, shape={list(shape)})",
        [Operand((*shape[:axis], 1, *shape[axis + 1 :]), dtype)],
        lambda a: np.broadcast_to(a, shape).copy(),
        onnx.Expand("a", shape),
    )


def pad(shape: Shape, widths: list[int], mode: str, dtype: str) -> Case:
    pairs = [[width, width] for width in widths]
    return Case(
        "pad",
        f'nn.pad(%a, %b, pad_width={pairs}, pad_mode="{mode}")',
        [Operand(shape, dtype), constant(0, dtype)],
        lambda a, _: np.pad(a, pairs, mode),  # type: ignore[call-overload]
        onnx.Pad("a", widths * 2, mode=mode),
    )


def images(dtype: str) -> Iterator[Case]:
    for mode in ["constant", "reflect", "edge"]:
        yield pad((1, 19, 113, 113), [0, 0, 2, 2], mode, dtype)
        if dtype == "float32":
            yield pad((32, 67, 7, 7), [0, 0, 1, 1], mode, dtype)
            yield pad((1, 227, 227, 3), [0, 3, 3, 0], mode, dtype)
            yield pad((1, 3, 13, 13), [0, 0, 1, 1], mode, dtype)
    yield Case(
        "transpose",
        "nn.depth_to_space(%a, block_size=2)",
        [Operand((1, 76, 57, 57), dtype)],
        lambda a: a.reshape(2, 2, 19, 57, 57).transpose(2, 3, 0, 4, 1).reshape(1, 19, 114, 114),
        onnx.DepthToSpace("a", blocksize=2),
    )
    yield Case(
        "transpose",
        "nn.space_to_depth(%a, block_size=2)",
        [Operand((1, 19, 114, 114), dtype)],
        lambda a: a.reshape(19, 57, 2, 57, 2).transpose(2, 4, 0, 1, 3).reshape(1, 76, 57, 57),
        onnx.SpaceToDepth("a", blocksize=2),
    )


def ranges(dtype: str) -> Iterator[Case]:
    for count in [1009, 250007]:
        operands = [replace(constant(value, dtype), is_weight=False) for value in (1, count, 1)]
        relay, node = f'arange(%a, %b, %c, dtype="{dtype}")', onnx.Range("a", "b", "c")
        yield Case("create", relay, operands, partial(np.arange, dtype=dtype), node)


def cases() -> Iterator[Case]:
    for dtype in SIZES:
        yield from (transpose(shape, axes, dtype) for shape, axes in TRANSPOSES)
        yield from along_axis(LARGE, 2, dtype)
        yield from images(dtype)
    for dtype in ["float32", "int32"]:
        yield from ranges(dtype)
    for shape, axis in [(LARGE, 0), (LARGE, 1), (SMALL, 1), (SMALL, 2), ((50021, 5), 1)]:
        yield from along_axis(shape, axis, "float32")
