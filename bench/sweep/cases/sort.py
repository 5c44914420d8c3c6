"""Sorts, in whole and in part."""

from collections.abc import Iterator

import numpy as np

from bench.sweep.case import NUMBERS, Case, Operand, Shape, onnx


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


def cases() -> Iterator[Case]:
    for dtype in NUMBERS:
        is_main = dtype in ("float32", "int32")
        rows = [((50021,), 0), ((53, 1009), 1), ((101, 307), 0), ((3001, 13), 1), ((3, 211), 1)]
        for shape, axis in rows if is_main else rows[:2]:
            yield from sorts(shape, axis, dtype)
