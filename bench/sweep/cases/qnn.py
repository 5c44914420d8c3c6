"""Quantised conversions and layers."""

from collections.abc import Iterator

import numpy as np

from bench.sweep.case import Case, Operand, onnx, weight

SCALE, ZERO = np.float32(0.03125), np.int8(3)
BYTES = (0, 256)


def cases() -> Iterator[Case]:
    for shape in [(3, 7, 53), (19, 101, 131)]:
        relay = 'qnn.quantize(%a, 0.03125, 3, out_dtype="int8")'
        node = onnx.QuantizeLinear("a", SCALE, ZERO)
        # The two round halves differently.
        yield Case("qnn", relay, [Operand(shape)], onnx=node, tolerance=0.02)
        relay = 'qnn.dequantize(%a, 0.03125, 3, out_dtype="float32")'
        node = onnx.DequantizeLinear("a", SCALE, ZERO)
        yield Case("qnn", relay, [Operand(shape, "int8")], onnx=node)
    for rows, depth, units in [(1, 1009, 523), (32, 301, 203)]:
        operands = [Operand((rows, depth), "uint8", BYTES), weight((units, depth), "int8", (-9, 9))]
        relay = f'qnn.dense(%a, %b, 3, 0, 1f, 1f, units={units}, out_dtype="int32")'
        node = onnx.MatMulInteger("a", onnx.Transpose("b"), np.uint8(3))
        yield Case("qnn", relay, operands, onnx=node)
    operands = [Operand((1, 37, 29, 29), "uint8", BYTES), weight((43, 37, 3, 3), "uint8", BYTES)]
    relay = 'qnn.conv2d(%a, %b, 3, 0, 1f, 1f, kernel_size=[3, 3], channels=43, out_dtype="int32")'
    yield Case("qnn", relay, operands, onnx=onnx.ConvInteger("a", "b", np.uint8(3)))
