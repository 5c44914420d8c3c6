"""Loops that fill or grow a tensor, a row at a time."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bench.features.contest import Feature, Host, timed
from bench.runtimes.interface import Timer
from bench.runtimes.native import create

WIDTH = 64
LOOP = """
def @loop(%i: int32, %x: {rows}, %row: Tensor[(1, {width}), float32]) -> {rows} {{
  if (%i == {size}) {{ %x }} else {{ @loop(%i + 1, {update}, %row + 1f) }}
}}
def @main() {{
  @loop(0, zeros(shape=[{start}, {width}], dtype="float32"),
        zeros(shape=[1, {width}], dtype="float32"))
}}
"""
PLACE = "reshape(%i, newshape=[1])"
SCATTER = 'scatter_nd(%x, reshape(%i, newshape=[1, 1]), %row, mode="update")'
SET_SLICE = f'strided_set(%x, %row, {PLACE}, {PLACE} + 1, ones(shape=[1], dtype="int32"))'


def fill(size: int) -> object:
    x, row = np.zeros((size, WIDTH), np.float32), np.zeros(WIDTH, np.float32)
    one = np.ones_like(row)
    for i in range(size):
        x[i] = row
        row = row + one
    return x


def grow(size: int) -> object:
    """With a list, since np.concatenate in the loop would take quadratic time."""
    rows, row = [], np.zeros((1, WIDTH), np.float32)
    one = np.ones_like(row)
    for _ in range(size):
        rows.append(row)
        row = row + one
    return np.concatenate(rows)


def loop(update: str, peer: Callable[[int], object], host: Host, size: int) -> list[Timer]:
    start, length = (0, "?") if peer is grow else (size, size)
    rows = f"Tensor[({length}, {WIDTH}), float32]"
    text = LOOP.format(rows=rows, width=WIDTH, size=size, start=start, update=update)
    module = host.load(host.write("loop.tir", text))
    main = create(host.api.tl_function_find, host.vm, module, b"main")

    def ours() -> None:
        host.api.unchecked.tl_value_release(create(host.api.tl_call, host.vm, main, None, 0))

    return [timed(ours), timed(lambda: peer(size))]


FEATURES = [
    Feature("Fill {} rows by scatter_nd", 5000, partial(loop, SCATTER, fill), "numpy"),
    Feature("Fill {} rows by strided_set", 5000, partial(loop, SET_SLICE, fill), "numpy"),
    Feature("Append {} rows", 5000, partial(loop, "concatenate((%x, %row))", grow), "numpy"),
]
