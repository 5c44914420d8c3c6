"""Loops that fill, grow or read a tensor, a row at a time."""

from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from onnx import helper

from bench.features.contest import Feature, Host, timed
from bench.runtimes.interface import Timer
from bench.runtimes.native import create
from bench.workloads.graph import Graph, declare

WIDTH = 64
OPSET_WITH_TENSOR_SCATTER = 24
LOOP = """
def @loop(%i: int32, %x: {rows}, %row: {row}) -> {rows} {{
  if (%i == {size}) {{ %x }} else {{ @loop(%i + 1, {update}, %row + 1f) }}
}}
def @main() {{ @loop(0, {start}, {first_row}) }}
"""
LOOP_OVER_REFERENCE = """
def @loop(%i: int32, %cell: ref({rows}), %row: {row}) -> {rows} {{
  let %x = ref_read(%cell);
  if (%i == {size}) {{ %x }} else {{
    let %done = ref_write(%cell, {update});
    @loop(%i + 1, %cell, %row + 1f)
  }}
}}
def @main() {{ let %start: {rows} = {start}; @loop(0, ref(%start), {first_row}) }}
"""
PLACE = "reshape(%i, newshape=[1])"
SCATTER = 'scatter_nd(%x, reshape(%i, newshape=[1, 1]), %row, mode="update")'
SET_SLICE = f'strided_set(%x, %row, {PLACE}, {PLACE} + 1, ones(shape=[1], dtype="int32"))'
APPEND = "concatenate((%x, %row))"
ADD_TO_LAST = SCATTER.replace("%row", 'take(%x, %i - 1, axis=0, mode="wrap") + %row')
SLIDE = "concatenate((split(%x, indices_or_sections=[1]).1, %row))"

Peer = Callable[[int], object]


def fill(size: int) -> object:
    x, row = np.zeros((size, WIDTH), np.float32), np.zeros(WIDTH, np.float32)
    one = np.ones_like(row)
    for i in range(size):
        x[i] = row
        row = row + one
    return x


def accumulate(size: int) -> object:
    x, row = np.zeros((size, WIDTH), np.float32), np.zeros(WIDTH, np.float32)
    one = np.ones_like(row)
    for i in range(size):
        x[i] = x[i - 1] + row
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


def slide(size: int) -> object:
    queue, row = deque(np.zeros((size, 1, WIDTH), np.float32)), np.zeros((1, WIDTH), np.float32)
    one = np.ones_like(row)
    for _ in range(size):
        queue.popleft()
        queue.append(row)
        row = row + one
    return np.concatenate(queue)


def contest(host: Host, program: Path, peer: Peer, size: int) -> list[Timer]:
    main = create(host.api.tl_function_find, host.vm, host.load(program), b"main")

    def ours() -> None:
        host.api.unchecked.tl_value_release(create(host.api.tl_call, host.vm, main, None, 0))

    return [timed(ours), timed(lambda: peer(size))]


def relay_loop(form: str, update: str, peer: Peer, host: Host, size: int) -> list[Timer]:
    text = form.format(
        rows=f"Tensor[({'?' if peer in (grow, slide) else size}, {WIDTH}), float32]",
        row=f"Tensor[(1, {WIDTH}), float32]",
        start=f'zeros(shape=[{0 if update == APPEND else size}, {WIDTH}], dtype="float32")',
        first_row=f'zeros(shape=[1, {WIDTH}], dtype="float32")',
        size=size,
        update=update,
    )
    return contest(host, host.write("loop.tir", text), peer, size)


def onnx_loop(kind: str, peer: Peer, host: Host, size: int) -> list[Timer]:
    """The tensor is (1, rows, WIDTH), as a cache is."""
    body = Graph("body_")
    place = body.op("Reshape", "i", body.constant([1], np.int64))
    if kind == "ScatterND":
        place = body.op("Concat", body.constant([0], np.int64), place, axis=0)
        place = body.op("Reshape", place, body.constant([1, 1, 2], np.int64))
        updated = body.op(kind, "x", place, "row")
    else:
        updated = body.op(kind, "x", "row", *([] if kind == "Concat" else [place]), axis=1)
    results = [body.op("Identity", "more"), updated, body.op("Add", "row", body.constant(1))]
    untyped = helper.make_empty_tensor_value_info
    parameters = [declare("i", np.array(0)), declare("more", np.array(True))]
    proto = body.proto([*parameters, untyped("x"), untyped("row")], [*map(untyped, results)])
    graph = Graph()
    shape = [1, 0 if kind == "Concat" else size, WIDTH]
    start = graph.op("ConstantOfShape", graph.constant(shape, np.int64))
    operands = [graph.constant(size, np.int64), "", start, graph.constant(np.zeros((1, 1, WIDTH)))]
    graph.nodes.append(helper.make_node("Loop", operands, ["filled", "last"], body=proto))
    graph.save(host.folder / "loop.onnx", OPSET_WITH_TENSOR_SCATTER)
    return contest(host, host.folder / "loop.onnx", peer, size)


LOOPS = {
    "Fill {} rows by scatter_nd": partial(relay_loop, LOOP, SCATTER, fill),
    "Fill {} rows by strided_set": partial(relay_loop, LOOP, SET_SLICE, fill),
    "Fill {} rows in a reference": partial(relay_loop, LOOP_OVER_REFERENCE, SCATTER, fill),
    "Fill {} rows, each from the last": partial(relay_loop, LOOP, ADD_TO_LAST, accumulate),
    "Fill {} rows by ONNX's ScatterND": partial(onnx_loop, "ScatterND", fill),
    "Fill {} rows by ONNX's TensorScatter": partial(onnx_loop, "TensorScatter", fill),
    "Append {} rows": partial(relay_loop, LOOP, APPEND, grow),
    "Append {} rows in a reference": partial(relay_loop, LOOP_OVER_REFERENCE, APPEND, grow),
    "Append {} rows by ONNX's Concat": partial(onnx_loop, "Concat", grow),
    "Pass {} rows through a queue as long": partial(relay_loop, LOOP, SLIDE, slide),
}
FEATURES = [Feature(title, 5000, prepare, "numpy") for title, prepare in LOOPS.items()]
