"""Resizing and sampling."""

from collections.abc import Iterator
from math import prod

from bench.sweep.case import Case, Operand, Shape, constant, onnx, weight

RESIZES: list[tuple[Shape, list[int]]] = [
    ((1, 3, 227, 301), [131, 157]),
    ((1, 19, 29, 37), [58, 74]),
    ((32, 5, 13, 13), [23, 23]),
    ((1, 3, 7, 9), [13, 11]),
    ((3, 7, 1009), [1523]),
    ((1, 3, 11, 13, 17), [19, 23, 29]),
]
METHODS = {"nearest_neighbor": "nearest", "linear": "linear", "cubic": "cubic"}


def resize(shape: Shape, size: list[int], method: str, dtype: str) -> Case:
    return Case(
        "resize",
        f'image.resize{len(size)}d(%a, size={size}, method="{method}", rounding_method="floor")',
        [Operand(shape, dtype)],
        onnx=onnx.Resize(
            *("a", "", "", [*shape[:2], *size]),
            mode=METHODS[method],
            nearest_mode="floor",
            cubic_coeff_a=-0.5,
        ),
        # The two round positions and integers differently.
        tolerance=0.02 if dtype == "uint8" else 1e-3,
    )


def sample(shape: Shape, size: list[int], ours: str, theirs: str) -> Case:
    rank = len(size)
    operands = [Operand(shape), Operand((shape[0], rank, *size), span=(-1.1, 1.1))]
    grid = onnx.Transpose("b", perm=[0, *range(2, rank + 2), 1])
    layout = "NCHW" if rank == 2 else "NCDHW"
    relay = f'image.grid_sample(%a, %b, method="{ours}", layout="{layout}")'
    return Case(
        "sample", relay, operands, onnx=onnx.GridSample("a", grid, align_corners=1, mode=theirs)
    )


def deformable(channels: int, size: int) -> Case:
    offsets = Operand((1, 18, size - 2, size - 2), span=(0, 1))
    operands = [Operand((1, channels, size, size)), offsets, weight((29, channels, 3, 3))]
    return Case(
        "sample", "nn.deformable_conv2d(%a, %b, %c)", operands, onnx=onnx.DeformConv("a", "c", "b")
    )


def col2im(channels: int, image: list[int], block: list[int], stride: int) -> Case:
    count = prod((size - taps) // stride + 1 for size, taps in zip(image, block))
    strides = [stride] * len(image)
    return Case(
        "sample",
        f"image.col2im(%a, %b, %c, strides={strides})",
        [
            Operand((1, channels * prod(block), count)),
            *(constant(x, "int64") for x in (image, block)),
        ],
        onnx=onnx.Col2Im("a", "b", "c", strides=strides),
    )


def cases() -> Iterator[Case]:
    for shape, size in RESIZES:
        yield from (resize(shape, size, method, "float32") for method in list(METHODS)[:2])
        if len(size) > 1:
            yield sample(shape, size, "bilinear", "linear")
        if len(size) == 2:
            yield resize(shape, size, "cubic", "float32")
            yield resize(shape, size, "nearest_neighbor", "uint8")
            yield resize(shape, size, "linear", "uint8")
            yield sample(shape, size, "bicubic", "cubic")
    yield col2im(19, [57, 59], [3, 3], 1)
    yield col2im(67, [9, 9], [3, 3], 2)
    yield col2im(3, [224, 224], [16, 16], 16)
    yield col2im(1, [1, 52224], [1, 1024], 256)
    yield col2im(5, [11, 13, 17], [3, 3, 3], 1)
    yield from (deformable(channels, 23) for channels in (3, 37))
    node = onnx.Transpose(onnx.AffineGrid("a", [3, 1, 67, 83], align_corners=1), perm=[0, 3, 1, 2])
    yield Case(
        "sample", "image.affine_grid(%a, target_shape=[67, 83])", [Operand((3, 2, 3))], onnx=node
    )
