"""Quantised conversions and layers."""

from collections.abc import Iterator

import numpy as np

from bench.sweep.case import Case, Node, Operand, Shape, constant, onnx, weight

SCALE, ZERO = np.float32(0.03125), np.int8(3)
BYTES = (0, 256)


# The input, the filters' count, their size, the stride and the groups.
CONVOLUTIONS: list[tuple[Shape, int, int, int, int]] = [
    ((1, 37, 29, 29), 43, 3, 1, 1),
    ((1, 3, 113, 113), 19, 7, 2, 1),
    ((32, 19, 7, 7), 37, 1, 1, 1),
    ((1, 36, 29, 29), 60, 3, 1, 4),
    ((1, 67, 29, 29), 67, 3, 2, 67),
    ((1, 3, 13, 13), 5, 3, 1, 1),
]


def conversions() -> Iterator[Case]:
    for shape in [(3, 7, 53), (19, 101, 131)]:
        relay = 'qnn.quantize(%a, 0.03125, 3, out_dtype="int8")'
        node = onnx.QuantizeLinear("a", SCALE, ZERO)
        # The two round halves differently.
        yield Case("qnn", relay, [Operand(shape)], onnx=node, tolerance=0.02)
        relay = 'qnn.dequantize(%a, 0.03125, 3, out_dtype="float32")'
        node = onnx.DequantizeLinear("a", SCALE, ZERO)
        yield Case("qnn", relay, [Operand(shape, "int8")], onnx=node)
        relay = 'qnn.requantize(%a, 0.03125, 3, 0.05, 3, out_dtype="int8")'
        node = onnx.QuantizeLinear(node, np.float32(0.05), ZERO)
        yield Case("qnn", relay, [Operand(shape, "int8")], onnx=node, tolerance=0.02)
        scales = np.linspace(0.01, 0.02, shape[1], dtype=np.float32)
        relay = 'qnn.requantize(%a, %b, 0, 1f, 3, axis=1, out_dtype="int8")'
        operands = [Operand(shape, "int32", (-9000, 9000)), constant(scales, "float32")]
        node = onnx.QuantizeLinear(onnx.DequantizeLinear("a", "b"), np.float32(1), ZERO)
        yield Case("qnn", relay, operands, onnx=node, tolerance=0.02)


def arithmetic() -> Iterator[Case]:
    for shape in [(3, 7, 53), (19, 101, 131)]:
        operand = Operand(shape, "int8")
        for name in "Add", "Mul":
            relay = f"qnn.{name.lower()}(%a, %b, {SCALE}, 3, {SCALE}, 3, 0.25, 3)"
            operands = "a", SCALE, ZERO, "b", SCALE, ZERO, np.float32(0.25), ZERO
            node = Node(f"QLinear{name}", *operands, domain="com.microsoft")
            yield Case("qnn", relay, [operand, operand], onnx=node, tolerance=0.05)
        node = onnx.QLinearSigmoid("a", SCALE, ZERO, SCALE, ZERO, domain="com.microsoft")
        relay = f"qnn.sigmoid(%a, {SCALE}, 3, {SCALE}, 3)"
        yield Case("qnn", relay, [operand], onnx=node, tolerance=0.05)


def products() -> Iterator[Case]:
    for rows, depth, units in [(1, 1009, 523), (32, 301, 203), (211, 157, 263)]:
        data, node = Operand((rows, depth), "uint8", BYTES), onnx.Transpose("b")
        operands = [data, weight((units, depth), "int8", (-9, 9))]
        relay = f'qnn.dense(%a, %b, 3, 0, 1f, 1f, units={units}, out_dtype="int32")'
        yield Case("qnn", relay, operands, onnx=onnx.MatMulInteger("a", node, np.uint8(3)))
        relay = 'nn.dense(%a, %b, out_dtype="int32")'
        operands = [Operand((rows, depth), "int8"), operands[1]]
        yield Case("product", relay, operands, onnx=onnx.MatMulInteger("a", node))
    for batch, rows, depth, units in [(1, 211, 157, 263), (32, 37, 29, 43), (1, 1, 1009, 523)]:
        operands = [
            Operand((batch, rows, depth), "uint8", BYTES),
            Operand((batch, depth, units), "int8", (-9, 9)),
        ]
        relay = 'qnn.batch_matmul(%a, %b, 3, 5, 1f, 1f, out_dtype="int32")'
        yield Case(
            "qnn", relay, operands, onnx=onnx.MatMulInteger("a", "b", np.uint8(3), np.int8(5))
        )


def convolutions() -> Iterator[Case]:
    for shape, filters, size, stride, groups in CONVOLUTIONS:
        kernel = weight((filters, shape[1] // groups, size, size), "uint8", BYTES)
        ours = f"strides={stride}, padding={size // 2}, groups={groups}"
        theirs = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": groups}
        relay = f'qnn.conv2d(%a, %b, 3, 131, 1f, 1f, {ours}, out_dtype="int32")'
        node = onnx.ConvInteger("a", "b", np.uint8(3), np.uint8(131), **theirs)
        yield Case("qnn", relay, [Operand(shape, "uint8", BYTES), kernel], onnx=node)


def cases() -> Iterator[Case]:
    for family in conversions, arithmetic, products, convolutions:
        yield from family()
