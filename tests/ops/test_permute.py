"""Operators that reorder axes, and through them the strided-copy engine."""

import itertools

import numpy as np
import pytest
from arrays import check_each, sample
from command import EXIT_REFUSED, assert_same, check_fails, main_of, run


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "int64"])
@pytest.mark.parametrize("shape", [(2, 3, 1, 5), (3, 17, 4, 21), (2, 0, 3, 1)])
def test_every_permutation(dtype, shape):
    x = sample(dtype, *shape)
    orders = itertools.permutations(range(4))
    cases = {f"transpose(%x, axes={list(order)})": x.transpose(order) for order in orders}
    cases["transpose(%x, axes=None)"] = x.T
    cases["transpose(%x, axes=[-1, 0, 1, -2])"] = x.transpose(3, 0, 1, 2)
    check_each(cases, x=x)


@pytest.mark.parametrize("instructions", ["baseline", "avx2", "avx512"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "uint64"])
def test_transposes_around_the_block_sizes(instructions, dtype):
    sides = [2, 3, 4, 7, 8, 15, 16, 17, 65, 130]
    shapes = [*itertools.product(sides, sides), (3, 40001), (40001, 5), (515, 1027)]
    inputs = {f"x{i}": sample(dtype, *shape) for i, shape in enumerate(shapes)}
    body = ", ".join(f"transpose(%{name})" for name in inputs)
    program = main_of(f"({body})", inputs)
    results = run(program, inputs, flags=["--threads", 3], env={"TVMLITE_SIMD": instructions})
    assert_same(results, [x.T for x in inputs.values()])


def blocked(x, size):
    """NCHW as NCHW[size]c."""
    x = np.pad(x, [(0, 0), (0, -x.shape[1] % size), (0, 0), (0, 0)])
    return np.moveaxis(x.reshape(x.shape[0], -1, size, *x.shape[2:]), 2, -1)


def test_layout_transform():
    x = sample("float32", 2, 12, 3, 5)
    changes = {
        ("x", "NCHW", "NHWC"): x.transpose(0, 2, 3, 1),
        ("x", "NCHW", "NCHW4c"): blocked(x, 4),
        ("x", "NCHW", "NCHW8c"): blocked(x, 8),
        ("x", "NCHW", "2nHWNC"): x.reshape(1, 2, 12, 3, 5).transpose(1, 3, 4, 0, 2),
        ("b", "NCHW4c", "NHWC"): x.transpose(0, 2, 3, 1),
        ("b", "NCHW4c", "NCHW3c"): blocked(x, 3),
        ("b", "NCHW4c", "NCHW5c"): blocked(x, 5),
    }
    cases = {
        f'layout_transform(%{name}, src_layout="{old}", dst_layout="{new}")': result
        for (name, old, new), result in changes.items()
    }
    check_each(cases, x=x, b=blocked(x, 4))


@pytest.mark.parametrize("layout, order", [("NCHW", (0, 1, 2, 3)), ("NHWC", (0, 2, 3, 1))])
@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_and_space(layout, order, mode):
    deep = sample("int16", 2, 18, 4, 5)
    wide = np.empty((2, 2, 12, 15), "int16")
    for c, row, column in np.ndindex(2, 3, 3):
        channel = (row * 3 + column) * 2 + c if mode == "DCR" else c * 9 + row * 3 + column
        wide[:, c, row::3, column::3] = deep[:, channel]
    deep, wide = (np.ascontiguousarray(a.transpose(order)) for a in (deep, wide))
    attrs = f'block_size=3, layout="{layout}", mode="{mode}"'
    cases = {f"nn.depth_to_space(%deep, {attrs})": wide, f"nn.space_to_depth(%wide, {attrs})": deep}
    check_each(cases, deep=deep, wide=wide)


def test_incomplete_blocks_are_left_out():
    x = sample("int8", 1, 5, 3, 3)
    cases = {
        "nn.depth_to_space(%x, block_size=2)": (
            x[0, :4].reshape(2, 2, 3, 3).transpose(2, 0, 3, 1).reshape(1, 1, 6, 6)
        ),
        "nn.space_to_depth(%x, block_size=2)": (
            x[0, :, :2, :2].transpose(1, 2, 0).reshape(1, 20, 1, 1)
        ),
    }
    check_each(cases, x=x)


def test_yolo_reorg():
    x = sample("float32", 2, 8, 4, 6)
    source, result = x.reshape(2, 2, 8, 12), np.empty_like(x)
    for k in range(8):
        offset, channel = divmod(k, 2)
        result[:, k] = source[:, channel, offset // 2 :: 2, offset % 2 :: 2]
    check_each({"vision.yolo_reorg(%x, stride=2)": result.reshape(2, 32, 2, 3)}, x=x)


@pytest.mark.parametrize(
    "body, mentions",
    [
        ("transpose(%x, axes=[0, 1])", "all 4 axes"),
        ("transpose(%x, axes=[0, 1, 2, -2])", "axis 2 twice"),
        ('layout_transform(%x, src_layout="NCHW", dst_layout="NCHD")', "same axes"),
        ('layout_transform(%x, src_layout="NCHW", dst_layout="NCHW0c")', "dst_layout"),
        ('layout_transform(%x, src_layout="NCH2c", dst_layout="NCH")', "block"),
        ("nn.depth_to_space(%x, block_size=0)", "block_size"),
        ("vision.yolo_reorg(%x, stride=2)", "multiple of 4"),
    ],
)
def test_refused(body, mentions):
    check_fails(body, EXIT_REFUSED, mentions, x=sample("float32", 1, 6, 4, 3))
