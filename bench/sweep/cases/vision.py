"""Pooling over regions."""

from collections.abc import Iterator

import numpy as np

from bench.sweep.case import Case, Operand, constant, onnx


def regions(count: int, size: int) -> Operand:
    """Rows of an image's index, which is 0, and two corners."""
    low, high = np.array([0, 0, 0, 0.5, 0.5]), np.array([0, 0.4, 0.4, 0.9, 0.9])
    return Operand((count, 5), make=lambda random: random.uniform(low, high, (count, 5)) * size)


def suppression(count: int, classes: int) -> Case:
    low, high = np.array([0, 0, 0.45, 0.45]), np.array([0.4, 0.4, 0.9, 0.9])
    boxes = Operand((1, count, 4), make=lambda random: random.uniform(low, high, (count, 4)))
    limits = [constant(50, "int64"), constant(0.5, "float32"), constant(0.3, "float32")]
    operands = [boxes, Operand((1, classes, count), span=(0, 1)), *limits]
    node = onnx.NonMaxSuppression(*"abcde")
    return Case("vision", "vision.select_boxes(%a, %b, %c, %d, %e)", operands, onnx=node)


def cases() -> Iterator[Case]:
    for channels, size, count in [(67, 53, 37), (5, 13, 3)]:
        node = onnx.RoiAlign(
            *("a", onnx.Slice("b", [1], [5], [1]), [0] * count),
            output_height=7,
            output_width=7,
            sampling_ratio=2,
            coordinate_transformation_mode="output_half_pixel",
        )
        relay = "vision.roi_align(%a, %b, pooled_size=[7, 7], spatial_scale=1, sample_ratio=2)"
        operands = [Operand((1, channels, size, size)), regions(count, size)]
        yield Case("vision", relay, operands, onnx=node)
        relay = "vision.roi_pool(%a, %b, pooled_size=[7, 7], spatial_scale=1)"
        yield Case("vision", relay, operands, onnx=onnx.MaxRoiPool("a", "b", pooled_shape=[7, 7]))
    yield suppression(53, 3)
    yield suppression(2003, 11)
