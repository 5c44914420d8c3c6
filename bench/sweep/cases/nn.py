"""Matrix products, convolutions, pooling and normalisations."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bench.sweep.case import FLOATS, Case, Node, Operand, Shape, onnx, weight
from bench.sweep.cases import normalisation

# The input, the filters' count, their size, the stride and the groups.
CONVOLUTIONS: list[tuple[Shape, int, int, int, int]] = [
    ((1, 19, 1009), 37, 5, 1, 1),
    ((1, 3, 13, 13), 5, 3, 1, 1),
    ((1, 3, 113, 113), 19, 7, 2, 1),
    ((1, 37, 29, 29), 43, 3, 1, 1),
    ((32, 19, 7, 7), 37, 1, 1, 1),
    ((1, 36, 29, 29), 60, 3, 1, 4),
    ((1, 67, 29, 29), 67, 3, 2, 67),
    ((1, 7, 11, 13, 17), 19, 3, 1, 1),
    ((3, 83, 211), 83, 7, 1, 83),
    ((1, 11, 9, 13, 17), 11, 3, 1, 11),
    ((1, 17, 31, 31), 34, 3, 1, 17),
    ((1, 53, 41, 41), 1, 5, 1, 1),
]
POOLS: list[tuple[Shape, int, int]] = [
    ((1, 37, 1009), 3, 2),
    ((1, 5, 13, 13), 2, 2),
    ((1, 37, 57, 57), 3, 2),
    ((32, 19, 13, 13), 3, 1),
    ((1, 7, 17, 19, 23), 2, 2),
    ((1, 3, 211, 223), 5, 3),
]
# The batch, the rows, the depth and the columns.
BATCHES = [
    (1, 211, 157, 263),
    (32, 37, 29, 43),
    (1009, 3, 5, 3),
    (1, 523, 409, 1),
    (37, 1, 67, 131),
]
EINSUMS: list[tuple[str, list[Shape]]] = [
    ("ij,jk->ik", [(131, 157), (157, 101)]),
    ("bhqd,bhkd->bhqk", [(3, 5, 37, 29), (3, 5, 43, 29)]),
    ("ij,ij->i", [(523, 301), (523, 301)]),
    ("i,j->ij", [(301,), (523,)]),
]


def products(dtype: str) -> Iterator[Case]:
    # NumPy is far slower than ONNX Runtime without BLAS.
    has_blas = dtype in ("float32", "float64")
    for rows, depth, units in [
        (1, 1009, 523),
        (32, 301, 203),
        (211, 157, 263),
        (3, 19, 11),
        (5, 523, 409),
    ]:
        node = onnx.MatMul("a", onnx.Transpose("b"))
        for right in weight((units, depth), dtype), Operand((units, depth), dtype):
            operands = [Operand((rows, depth), dtype), right]
            relay = "nn.dense(%a, %b)" if right.is_weight else "nn.matmul(%a, %b, transpose_b=1)"
            yield Case(
                "product", relay, operands, (lambda a, b: a @ b.T) if has_blas else None, node
            )
    for batch, rows, depth, units in BATCHES:
        operands = [Operand((batch, rows, depth), dtype), Operand((batch, depth, units), dtype)]
        function = np.matmul if has_blas else None
        yield Case("product", "nn.batch_matmul(%a, %b)", operands, function, onnx.MatMul("a", "b"))
    for equation, shapes in EINSUMS:
        yield Case(
            "einsum",
            f'einsum((%a, %b), equation="{equation}")',
            [Operand(shape, dtype) for shape in shapes],
            partial(np.einsum, equation) if dtype != "float16" else None,
            onnx.Einsum("a", "b", equation=equation),
        )


def channels_last(shape: Shape) -> Shape:
    return (shape[0], *shape[2:], shape[1])


def between_transposes(kind: str, *others: str, **attributes: Any) -> Node:
    layer = Node(kind, onnx.Transpose("a", perm=[0, 3, 1, 2]), *others, **attributes)
    return onnx.Transpose(layer, perm=[0, 2, 3, 1])


def convolutions(dtype: str) -> Iterator[Case]:
    for shape, filters, size, stride, groups in CONVOLUTIONS:
        rank = len(shape) - 2
        strides, pads, window = [stride] * rank, [size // 2] * 2 * rank, (size,) * rank
        ours = f"strides={strides}, padding={pads}, groups={groups}"
        theirs = {"strides": strides, "pads": pads, "group": groups}
        data, kernel = Operand(shape, dtype), weight((filters, shape[1] // groups, *window), dtype)
        relay = f"nn.conv{rank}d(%a, %b, {ours})"
        yield Case("convolution", relay, [data, kernel], onnx=onnx.Conv("a", "b", **theirs))
        if dtype != "float32":
            continue
        if rank == 2:
            relay = f'nn.conv2d(%a, %b, {ours}, data_layout="NHWC")'
            node = between_transposes("Conv", "b", **theirs)
            yield Case("convolution", relay, [Operand(channels_last(shape)), kernel], onnx=node)
        if size == 3:
            operands = [data, Operand(kernel.shape)]
            relay = f"nn.conv{rank}d(%a, %b, {ours}, channels={filters})"
            yield Case("convolution", relay, operands, onnx=onnx.Conv("a", "b", **theirs))
        kernel = weight((shape[1], filters // groups, *window))
        relay = f"nn.conv{rank}d_transpose(%a, %b, {ours})"
        yield Case("transposed", relay, [data, kernel], onnx=onnx.ConvTranspose("a", "b", **theirs))


def pools(dtype: str) -> Iterator[Case]:
    for name, kind in [("max", "MaxPool"), ("avg", "AveragePool")]:
        for shape, size, stride in POOLS:
            rank = len(shape) - 2
            ours = f"pool_size={[size] * rank}, strides={[stride] * rank}"
            theirs: dict[str, Any] = {"kernel_shape": [size] * rank, "strides": [stride] * rank}
            relay, node = f"nn.{name}_pool{rank}d(%a, {ours})", Node(kind, "a", **theirs)
            yield Case("pool", relay, [Operand(shape, dtype)], onnx=node)
            if rank == 2:
                relay = f'nn.{name}_pool2d(%a, {ours}, layout="NHWC")'
                data = Operand(channels_last(shape), dtype)
                yield Case("pool", relay, [data], onnx=between_transposes(kind, **theirs))
        if dtype == "int8":
            return
        relay, node = f"nn.global_{name}_pool2d(%a)", Node(f"Global{kind}", "a")
        for shape in (32, 157, 7, 7), (1, 19, 101, 67):
            yield Case("pool", relay, [Operand(shape, dtype)], onnx=node)


def attention(dtype: str) -> Iterator[Case]:
    for queries, keys in (1, 211), (67, 67):
        operands = [Operand((2, 5, length, 40), dtype) for length in (queries, keys, keys)]
        scores = onnx.MatMul("a", onnx.Transpose("b", perm=[0, 1, 3, 2]))
        node = onnx.MatMul(onnx.Softmax(scores), "c")
        yield Case("attention", "nn.attention(%a, %b, %c)", operands, onnx=node, tolerance=0.02)


def cases() -> Iterator[Case]:
    for dtype in [*FLOATS, "int32"]:
        yield from products(dtype)
    for dtype in ["float32", "float16"]:
        yield from convolutions(dtype)
        yield from pools(dtype)
    for dtype in FLOATS:
        yield from attention(dtype)
    yield from pools("int8")
    yield from normalisation.cases()
