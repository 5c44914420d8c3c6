"""Resizing and sampling."""

from collections.abc import Iterator

from bench.sweep.case import Case, Operand, Shape, onnx

RESIZES: list[tuple[Shape, list[int]]] = [
    ((1, 3, 227, 301), [131, 157]),
    ((1, 19, 29, 37), [58, 74]),
    ((32, 5, 13, 13), [23, 23]),
    ((1, 3, 7, 9), [13, 11]),
]
METHODS = {"nearest_neighbor": "nearest", "linear": "linear", "cubic": "cubic"}


def resize(shape: Shape, size: list[int], method: str) -> Case:
    return Case(
        "resize",
        f'image.resize2d(%a, size={size}, method="{method}", rounding_method="floor")',
        [Operand(shape)],
        onnx=onnx.Resize(
            *("a", "", "", [*shape[:2], *size]),
            mode=METHODS[method],
            nearest_mode="floor",
            cubic_coeff_a=-0.5,
        ),
    )


def cases() -> Iterator[Case]:
    for shape, size in RESIZES:
        yield from (resize(shape, size, method) for method in METHODS)
        operands = [Operand(shape), Operand((shape[0], 2, *size), span=(-1.1, 1.1))]
        node = onnx.GridSample("a", onnx.Transpose("b", perm=[0, 2, 3, 1]), align_corners=1)
        yield Case("sample", "image.grid_sample(%a, %b)", operands, onnx=node)
