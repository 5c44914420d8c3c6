"""Every method of convolution on many small geometries, against a direct sum."""

import functools
import itertools
import re
from typing import NamedTuple

import numpy as np
import pytest
from command import main_of, run, type_of
from tuned import BYTE_INSTRUCTION_SETS, INSTRUCTION_SETS, Batch, count_steps, floats, plan_of
from windows import call, conv, conv_transpose, stored

# Along one axis: size, kernel, stride, dilation, and the padding before and after.
AXIS_GEOMETRIES = list(
    itertools.product((1, 2, 9), (1, 2, 3, 5), (1, 2, 3), (1, 2), (0, 2), (0, 1))
)
BYTES = [("uint8", "int8"), ("int8", "uint8"), ("int8", "int8"), ("uint8", "uint8")]


class Method(NamedTuple):
    step: str  # as the plan lists it
    ranks: tuple
    groups: int
    inputs: int  # in each group, as are the outputs
    outputs: int
    is_transposed: bool = False


PLANAR = "^nn.conv*d  "
PLANAR_TRANSPOSED = "^nn.conv*d_transpose  "
METHODS = {
    "planar": Method(PLANAR, (1, 2, 3), 1, 3, 2),
    "planar_groups": Method(PLANAR, (1, 2), 3, 2, 1),
    "planar_transposed": Method(PLANAR_TRANSPOSED, (1, 2, 3), 1, 3, 2, True),
    "planar_transposed_groups": Method(PLANAR_TRANSPOSED, (1, 2), 2, 2, 3, True),
    "direct": Method("[direct,", (1, 2, 3), 1, 5, 17),
    "direct_groups": Method("[direct,", (1, 2), 2, 3, 17),
    "depthwise": Method("[depthwise,", (1, 2), 19, 1, 1),
    "col2im": Method("[col2im,", (1, 2, 3), 1, 25, 5, True),
    "col2im_one_output": Method("[col2im,", (1, 2), 1, 9, 1, True),
    "col2im_groups": Method("[col2im,", (2,), 2, 8, 5, True),
    "col2im_depthwise": Method("[col2im,", (2,), 19, 1, 1, True),
}


def fits(geometry, is_transposed):
    size, kernel, stride, dilation, before, after = geometry
    span = (kernel - 1) * dilation + 1
    if is_transposed:
        return (size - 1) * stride + span > before + after
    return span <= size + before + after


def geometries(rank, is_transposed):
    """Each axis takes each geometry that fits, beside random ones. Volumes take a third."""
    random = np.random.default_rng(rank)
    fitting = [g for g in AXIS_GEOMETRIES if fits(g, is_transposed)]
    columns = [random.permutation(fitting)[:: 3 if rank == 3 else 1] for _ in range(rank)]
    for axes in zip(*columns):
        sizes, kernel, strides, dilation, before, after = np.transpose(axes).tolist()
        window = {"strides": strides, "dilation": dilation, "padding": before + after}
        if is_transposed:
            window["output_padding"] = random.integers(strides).tolist()
        yield sizes, kernel, window


@functools.cache
def numbers(dtype, *shape):
    """Small whole floats, so that sums are exact, or integers over their whole range."""
    random = np.random.default_rng(shape)
    if dtype == "float32":
        return random.integers(-4, 5, shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)


@functools.cache
def arranged(dtype, shape, letters, layout):
    return stored(numbers(dtype, *shape), letters, layout)


def layouts_for(rank, index, is_transposed):
    """The logical and the stored order of the data, and of the filters."""
    space = "DHW"[-rank:]
    filters = ("IO" if is_transposed else "OI") + space
    data_layout = ["NC" + space, f"N{space}C"][index % 2]
    kernel_layout = [filters, space + "IO", f"O{space}I"][index % 3]
    return ("NC" + space, data_layout), (filters, kernel_layout)


def add_case(batch, method, index, geometry, dtypes, has_zero_points):
    """Gives the expected result."""
    sizes, kernel, window = geometry
    rank, groups = len(sizes), method.groups
    data, filters = layouts_for(rank, index, method.is_transposed)
    first, second = (method.inputs, method.outputs)[:: 1 if method.is_transposed else -1]
    x_shape, w_shape = (2, groups * method.inputs, *sizes), (groups * first, second, *kernel)
    x, w = (
        numbers(dtypes[0], *x_shape).astype("int64"),
        numbers(dtypes[1], *w_shape).astype("int64"),
    )
    inputs = {"x": arranged(dtypes[0], x_shape, *data)}
    weights = {"w": arranged(dtypes[1], w_shape, *filters)}
    name, operands = f"nn.conv{rank}d" + "_transpose" * method.is_transposed, ["%x", "%w"]
    if has_zero_points:
        zero = int(numbers(dtypes[0], 7)[index % 7])
        zeros = numbers(dtypes[1], 1 if method.is_transposed or index % 5 < 2 else len(w))
        weights["z"] = zeros.astype("int32").squeeze()
        name, operands = "q" + name, [*operands, zero, "%z", "1f", "1f"]
        x, w = x - zero, w - zeros.reshape(-1, 1, 1, 1)
    result = "float32" if dtypes[0] == "float32" else "int32"
    attributes = dict(window, groups=groups, data_layout=data[1], kernel_layout=filters[1])
    batch.add(call(name, *operands, **attributes, out_dtype=result), inputs, weights)
    sums = (conv_transpose if method.is_transposed else conv)(x, w, groups, **window)
    return stored(sums.astype(result), *data)


def check_method(method, rank, dtype_pairs, has_zero_points=False):
    """Gives the plan's steps, and the number of cases."""
    batch = Batch()
    expected = [
        add_case(
            batch, method, i, geometry, dtype_pairs[i // 6 % len(dtype_pairs)], has_zero_points
        )
        for i, geometry in enumerate(geometries(rank, method.is_transposed))
    ]
    names = BYTE_INSTRUCTION_SETS if dtype_pairs is BYTES else INSTRUCTION_SETS
    ways = [{"instruction_set": name, "threads": 1 + i % 3} for i, name in enumerate(names)]
    for way in [*ways, {"binds": False}, {"flags": ["-O0"]}]:
        for text, found, wanted in zip(batch.expressions, batch.run(**way), expected, strict=True):
            assert found.dtype == wanted.dtype
            assert np.array_equal(found, wanted), f"{text} with {way}"
    return batch.plan(), len(expected)


def cases_of(*names):
    return [(name, rank) for name in names for rank in METHODS[name].ranks]


@pytest.mark.parametrize(("name", "rank"), cases_of(*METHODS))
def test_floats(name, rank):
    steps, count = check_method(METHODS[name], rank, [("float32", "float32")])
    # Padding that is wider than the window, and some strides, call for another method.
    assert count_steps(steps, METHODS[name].step) > count / 2


@pytest.mark.parametrize(("name", "rank"), cases_of("planar", "planar_transposed_groups"))
def test_wide_integers_wrap(name, rank):
    steps, count = check_method(METHODS[name], rank, [("int32", "int32")])
    assert count_steps(steps, METHODS[name].step) == count


@pytest.mark.parametrize(("name", "rank"), cases_of("direct", "depthwise"))
def test_bytes(name, rank):
    steps, count = check_method(METHODS[name], rank, BYTES)
    assert count_steps(steps, METHODS[name].step) > count / 2


@pytest.mark.parametrize(
    "name", ["planar_groups", "planar_transposed", "direct", "direct_groups", "depthwise"]
)
def test_bytes_with_zero_points(name):
    steps, count = check_method(METHODS[name], 2, BYTES, has_zero_points=True)
    assert count_steps(steps, METHODS[name].step.replace("^", "^q")) > count / 2


@pytest.mark.parametrize(
    ("kernel", "stride", "tile"),
    [(3, 1, 4), (4, 1, 3), (5, 1, 2), (5, 2, 4), (6, 2, 4), (7, 2, 3), (8, 2, 3), (9, 2, 2)],
)
def test_winograd(kernel, stride, tile):
    """If the size is unknown, the method is chosen for a typical one, and again in each call."""
    random = np.random.RandomState(kernel)
    weights = {"w": floats(random, 77, 35, kernel, kernel)}
    inputs, calls, expected = {}, [], []
    pads = sorted({0, 1, kernel - 2})
    axes = [
        (size, before, after)
        for size, before, after in itertools.product((1, 2, 5, 6, 11, 16), pads, pads)
        if size + before + after >= kernel
    ]
    for i, pair in enumerate(zip(axes, random.permutation(axes))):
        sizes, before, after = np.transpose(pair).tolist()
        inputs[f"x{i}"] = x = floats(random, 2, 35, *sizes)
        window = {"strides": [stride] * 2, "padding": before + after}
        calls.append(call("nn.conv2d", f"%x{i}", "%w", **window))
        expected.append(conv(np.float64(x), weights["w"], **window))
    program = main_of(f"({', '.join(calls)},)", {**inputs, **weights})
    for x in inputs.values():
        program = program.replace(f": {type_of(x)}", ": Tensor[(2, 35, ?, ?), float32]")
    assert count_steps(plan_of(program, weights), f"[winograd {tile}x{tile},") == len(calls)
    for threads, name in enumerate(INSTRUCTION_SETS, 1):
        results = run(program, inputs, weights, ["--threads", threads], {"TVMLITE_SIMD": name})
        for text, found, wanted in zip(calls, results, expected, strict=True):
            np.testing.assert_allclose(found, wanted, 0, 1e-3, err_msg=f"{text} on {name}")


WINOGRAD_FORMS = [
    # The tile, and for each axis: size, kernel, stride, dilation, padding before and after.
    ("1x4", [(301, 3, 1, 1, 1, 0)]),
    ("1x4", [(203, 5, 1, 3, 12, 0)]),
    ("1x5", [(230, 7, 1, 12, 31, 36)]),
    ("1x5", [(222, 11, 1, 1, 10, 3)]),
    ("1x4", [(131, 5, 1, 1, 0, 0), (1, 1, 1, 1, 0, 0)]),
    ("1x4", [(13, 3, 2, 2, 2, 1), (41, 5, 1, 1, 1, 3)]),
    ("1x5", [(21, 7, 1, 2, 5, 4), (9, 2, 2, 1, 1, 0)]),
    ("1x4", [(12, 3, 1, 1, 1, 1), (7, 1, 2, 1, 0, 0), (9, 1, 1, 1, 0, 0)]),
    ("4x4", [(23, 3, 1, 2, 2, 1), (35, 3, 1, 3, 2, 3)]),
    ("4x4", [(3, 1, 1, 1, 0, 0), (15, 3, 1, 1, 1, 1), (12, 3, 1, 1, 1, 1)]),
    ("4x4", [(5, 3, 2, 1, 3, 1), (11, 3, 1, 1, 1, 1), (12, 3, 1, 1, 0, 1)]),
    ("3x3", [(3, 3, 1, 1, 1, 1), (17, 7, 2, 1, 3, 3), (18, 7, 2, 1, 3, 2)]),
]


def test_winograd_along_any_axes():
    """Each image has one outlier, which must not reach the rest of the tiles that it is in."""
    batch, cases = Batch(), []
    random = np.random.RandomState(0)
    for _, axes in WINOGRAD_FORMS:
        sizes, kernel, strides, dilation, before, after = np.transpose(axes).tolist()
        window = {"strides": strides, "dilation": dilation, "padding": before + after}
        inputs = 79 if np.prod(kernel) < 20 else 15
        x, w = floats(random, 3, inputs, *sizes), floats(random, 75, inputs, *kernel)
        for image, outlier in zip(x, (1e9, -1e9, np.nan)):
            image[tuple(random.randint(image.shape))] = outlier
        batch.add(call(f"nn.conv{len(axes)}d", "%x", "%w", **window), {"x": x}, {"w": w})
        cases.append([conv(f(np.float64(x)), f(w), **window) for f in (np.positive, np.abs)])
    assert re.findall(r"\[winograd (\w+)", str(batch.plan())) == [
        tile for tile, _ in WINOGRAD_FORMS
    ]
    for threads, name in enumerate(INSTRUCTION_SETS, 1):
        for text, found, (exact, size) in zip(batch.expressions, batch.run(name, threads), cases):
            assert np.array_equal(np.isnan(found), np.isnan(exact)), f"{text} on {name}"
            assert not (abs(found - exact) > 1e-5 * size).any(), f"{text} on {name}"


def test_fused_blocks():
    """The rows between the layers take turns in a ring, which each thread fills for itself."""
    batch, expected = Batch(), []
    random = np.random.default_rng(0)
    for (height, _), kernel, window in geometries(2, False):
        taps, stride, pad = random.integers((1, 1, 0), (4, 3, 2)).tolist()
        first = {"strides": [stride] * 2, "padding": [pad] * 4}
        sizes = [(size - 1) * stride + taps - 2 * pad for size in (height, 23)]
        if window["dilation"][0] > 1 or sizes[0] < 1:
            continue
        # Its own copy, since a first layer that two blocks share is fused with neither.
        x = numbers("float32", 3, *sizes, 3).copy()
        shapes = {"u": (19, 3, taps, taps), "w": (19, 1, *kernel), "v": (9, 19, 1, 1)}
        weights = {name: numbers("float32", *shape) for name, shape in shapes.items()}
        text, image = "%x", np.moveaxis(x, 3, 1)
        for name, attributes in ("u", first), ("w", dict(window, groups=19)), ("v", {}):
            text = call("nn.conv2d", text, f"%{name}", **attributes, data_layout="NHWC")
            image = conv(image, weights[name], **attributes)
        batch.add(text, {"x": x}, weights)
        expected.append(np.moveaxis(image, 1, 3))
    assert count_steps(batch.plan(), "[direct+depthwise+pointwise by rows,") > len(expected) / 2
    for threads, name in enumerate(INSTRUCTION_SETS, 1):
        results = batch.run(name, threads)
        for text, found, wanted in zip(batch.expressions, results, expected, strict=True):
            assert np.array_equal(found, wanted), f"{text} on {name}"
