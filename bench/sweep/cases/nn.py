"""Matrix products, convolutions and pooling."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.sweep.case import FLOATS, Case, Node, Operand, Shape, onnx, weight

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
]
POOLS: list[tuple[Shape, int, int]] = [
    ((1, 37, 1009), 3, 2),
    ((1, 5, 13, 13), 2, 2),
    ((1, 37, 57, 57), 3, 2),
    ((32, 19, 13, 13), 3, 1),
    ((1, 7, 17, 19, 23), 2, 2),
]


def products(dtype: str) -> Iterator[Case]:
    for rows, depth, units in [(1, 1009, 523), (32, 301, 203), (211, 157, 263), (3, 19, 11)]:
        operands = [Operand((rows, depth), dtype), weight((units, depth), dtype)]
        node = onnx.MatMul("a", onnx.Transpose("b"))
        function = (lambda a, b: a @ b.T) if dtype in ("float32", "float64") else None
        yield Case("product", "nn.dense(%a, %b)", operands, function, node)
    for batch, rows, depth, units in [(1, 211, 157, 263), (32, 37, 29, 43), (1009, 3, 5, 3)]:
        operands = [Operand((batch, rows, depth), dtype), Operand((batch, depth, units), dtype)]
        function = np.matmul if dtype in ("float32", "float64") else None
        yield Case("product", "nn.batch_matmul(%a, %b)", operands, function, onnx.MatMul("a", "b"))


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
        relay, node = f"nn.global_{name}_pool2d(%a)", Node(f"Global{kind}", "a")
        yield Case("pool", relay, [Operand((32, 157, 7, 7), dtype)], onnx=node)


def cases() -> Iterator[Case]:
    for dtype in [*FLOATS, "int32"]:
        yield from products(dtype)
    for dtype in ["float32", "float16"]:
        yield from convolutions(dtype)
        yield from pools(dtype)
