"""Awkward values and sizes, where ONNX differs from Relay or rounding would decide the result."""

import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from command import EXIT_RUNTIME, assert_same, tvmlite
from draws import floats
from onnx_model import (
    attempt_model,
    check_node,
    check_node_fails,
    field,
    graph,
    model,
    node,
    run_model,
    tensor,
    value,
    values_like,
)

EXACT = dict(rtol=0, atol=0)
HALF = Fraction(1, 2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_remainders_are_exact(dtype):
    a = np.array([1e10, -1e10, 5.5, 0.3, 7, -7, np.inf], dtype)[:, None]
    b = np.array([3, -0.1, 1e-3, np.inf, -np.inf, 0], dtype)
    with np.errstate(invalid="ignore"):
        check_node("Mod", [a, b], np.fmod(a, b), fmod=1, **EXACT)
        check_node("Mod", [a, b], np.mod(a, b), opset=28, **EXACT)


def test_the_sign_of_nan():
    x = np.float32([np.nan, -3, 0, np.inf])
    check_node("Sign", [x], np.sign(x))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64"])
def test_shifts_beyond_the_width(dtype):
    x, counts = np.array([[-3], [5]]).astype(dtype), np.array([0, 1, 7, 64, -1]).astype(dtype)
    check_node("BitShift", [x, counts], x << counts, opset=28, direction="LEFT")
    check_node("BitShift", [x, counts], x >> counts, opset=28, direction="RIGHT")


@pytest.mark.parametrize("fixed", [(1, 2, 3, 4), (3,)])
def test_a_backward_slice_starts_within_the_axis(fixed):
    x = np.arange(4)
    for start, expected in (-9, [0]), (-3, [1, 0]), (9, [3, 2, 1, 0]):
        given = dict(zip("xbeas", [x, *np.int64([[start], [-99], [0], [-1]])]))
        constants = {name: given.pop(name) for i, name in enumerate("xbeas") if i in fixed}
        main = graph([node("Slice", "x b e a s", "y")], values_like(given), "y", constants)
        assert_same(run_model(model(main), given), [np.int64(expected)])


@pytest.mark.parametrize("mode", ["wrap", "reflect", "edge"])
def test_padding_repeats_only_what_is_not_cropped(mode):
    x = np.arange(5)
    check_node("Pad", [x, np.int64([-2, 2])], np.pad(x[2:], (0, 2), mode), fixed=[1], mode=mode)


POSITIONS = {
    "half_pixel": lambda i, size, length: (i + HALF) * size / length - HALF,
    "half_pixel_symmetric": lambda i, size, length: (i + HALF) * size / length - HALF,
    "asymmetric": lambda i, size, length: Fraction(i * size, length),
    "align_corners": lambda i, size, length: Fraction(i * (size - 1), length - 1),
    "tf_crop_and_resize": lambda i, size, length: Fraction(i * (size - 1), length - 1),
}
ROUNDINGS = {
    "round_prefer_floor": lambda position: math.ceil(position - HALF),
    "round_prefer_ceil": lambda position: math.floor(position + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("transform", POSITIONS)
def test_resizing_finds_exact_neighbours(transform, rounding):
    options = dict(coordinate_transformation_mode=transform, nearest_mode=rounding)
    constants, nodes, expected = dict(roi=np.float32([0, 1])), [], []
    for size in (6, 14, 21, 26, 4001):
        constants[f"x{size}"] = np.arange(size)
        for length in (*range(2, 42), 3001):
            constants[f"n{length}"] = np.int64([length])
            inputs = [f"x{size}", "roi", "", f"n{length}"]
            nodes.append(node("Resize", inputs, f"y{len(nodes)}", **options))
            positions = (POSITIONS[transform](i, size, length) for i in range(length))
            expected.append(np.clip([*map(ROUNDINGS[rounding], positions)], 0, size - 1))
    outputs = [f"y{i}" for i in range(len(nodes))]
    assert_same(run_model(model(graph(nodes, [], outputs, constants))), expected)


def test_a_rounded_scale_means_the_fraction():
    options = dict(coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    x = np.arange(300)
    check_node("Resize", [x, None, np.float32([1 / 3])], x[::3], fixed=[2], **options)


@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_wide_dtypes_are_interpolated_in_float64(dtype):
    x = np.array([[2**30 + 1, 2**30 + 5], [2**30 + 9, 2**30 + 13]], dtype)
    expected = (2**30 + 1 + np.arange(3) * 2 + np.arange(3)[:, None] * 4).astype(dtype)
    options = dict(mode="linear", coordinate_transformation_mode="align_corners", **EXACT)
    check_node("Resize", [x, None, None, np.int64([3, 3])], expected, fixed=[3], **options)


def assert_fails_when_run(nodes, mentions, constants=(), opset=21, outputs="y", **inputs):
    """The inputs `x` and `other` have unknown dimensions."""
    declared = [
        value(name, x.dtype, [None] * x.ndim if name in ("x", "other") else x.shape)
        for name, x in inputs.items()
    ]
    content = model(graph(nodes, declared, outputs, constants), opset)
    for flags in ([], ["-O0"]):
        done, _ = attempt_model(content, inputs, flags)
        assert done.returncode == EXIT_RUNTIME, done.stderr
        assert mentions in done.stderr.splitlines()[0]


def test_reshapes_that_do_not_add_up():
    x, mentions = floats(3, 2), "as many elements"
    nodes = [node("Shape", "other", "sizes"), node("Reshape", "x sizes", "y")]
    assert_fails_when_run(nodes, mentions, x=x, other=floats(5))
    nodes = [node("Shape", "x", "own"), node("Reshape", "x s", "a"), node("Reshape", "a own", "y")]
    assert_fails_when_run(nodes, mentions, dict(s=np.int64([-1, 4])), x=x)
    assert_fails_when_run([node("Reshape", "x s", "y")], "found -3", x=x, s=np.int64([-3]))


@pytest.mark.parametrize("sizes", [[2, 2], [3, 4], [7, -2], [0, 0]])
def test_splits_that_do_not_add_up(sizes):
    nodes = [node("Split", "x sizes", "y z")]
    assert_fails_when_run(nodes, "add up", x=floats(5), sizes=np.int64(sizes))
    if min(sizes) >= 0:
        assert_fails_when_run(nodes, "add up", dict(sizes=np.int64(sizes)), x=floats(5))


def test_equal_parts_must_divide_the_axis_before_opset_18():
    assert_fails_when_run([node("Split", "x", "y z")], "add up", opset=13, x=floats(5))
    x = floats(5)
    check_node("Split", [x], [x[:2], x[2:4], x[4:], x[5:]], num_outputs=4)


def test_checks_survive_in_text_and_bytecode():
    nodes = [node("Split", "x sizes", "a b")]
    main = graph(nodes, [value("x", "int32", ["n"])], "a", dict(sizes=np.int64([1, 1])))
    Path("model.onnx").write_bytes(model(main))
    for command, name in ("import", "model.tir"), ("build", "model.tbc"):
        assert tvmlite(command, "model.onnx", "-o", name).returncode == 0
        assert tvmlite("run", name, "-i", "x=[1,2]").returncode == 0
        assert "add up to the axis" in tvmlite("run", name, "-i", "x=[1]").stderr


def test_scanned_values_have_their_declared_shape_after_no_steps():
    inputs = dict(steps=np.int64(0), x=floats(2, 3))
    outputs = ["go", value("row", "float32", ["n", 3])]
    body = graph([node("Neg", "x", "row")], "i go", outputs)
    main = graph([node("Loop", ["steps", ""], "y", body=body)], values_like(inputs, True), "y")
    assert_same(run_model(model(main), inputs), [np.zeros((0, 0, 3), "float32")])


def test_messages_that_are_written_in_parts():
    def float_data(*numbers):
        return field(4, np.float32(numbers).tobytes())

    def dimension(size):
        return field(2, field(1, field(1, 1) + field(2, field(1, field(1, size)))))

    constant = field(1, "value") + field(20, 4)
    constant += field(5, [tensor("", np.float32([0, 0]), float_data(1)), float_data(2)])
    alpha = field(1, "alpha") + field(20, 1) + field(2, [9.0, 0.5])
    twice = tensor("w", np.float32([9])) + field(9, np.float32(3).tobytes())
    first = graph([node("Constant", [], "c") + field(5, constant)], [], [], [twice])
    nodes = [node("Sum", "x c w", "a"), node("LeakyRelu", "a", "y") + field(5, alpha)]
    second = graph(nodes, [value("x") + dimension(1) + dimension(2)], "y")
    results = run_model(model(first) + field(7, second), dict(x=np.float32([[-6, 1]])))
    assert_same(results, [np.float32([[-1, 6]])])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_clip_has_finite_default_bounds(dtype):
    x, largest = np.array([-np.inf, 1, np.inf], dtype), np.finfo(dtype).max
    check_node("Clip", [x], np.array([-largest, 1, largest], dtype))
    check_node("Clip", [x, x[1]], np.array([1, 1, largest], dtype), fixed=[1])


def test_the_nearest_pixel_is_found_before_it_is_reflected():
    # Position -1.5 rounds to -2, which mirrors pixel 1. Its mirror image 0.5 would round to 0.
    inputs = [np.float32([[[[10, 20]]]]), np.float32([[[[-2, 0]]]])]
    options = dict(mode="nearest", padding_mode="reflection")
    check_node("GridSample", inputs, np.float32([[[[20]]]]), **options)


def test_a_point_on_the_brink_of_a_region_is_inside():
    # The three points lie at 3 2/3, 5 and 6 1/3, and the image's reach ends at 5.
    inputs = [np.ones((1, 1, 5, 5), "float32"), np.float32([[3, 0, 7, 1]]), np.int64([0])]
    options = dict(opset=10, output_width=3, sampling_ratio=1)
    check_node("RoiAlign", inputs, np.float32([[[[1, 1, 0]]]]), **options)


def test_what_broadcasts_to_a_result_may_not_enlarge_it():
    x = floats(2, 3)
    check_node_fails("Gemm", [x[:1], x.T, floats(2, 2)], "C to broadcast to the product")
    expected = 2 * x / np.sqrt((x**2).mean(1, keepdims=True))
    check_node("RMSNormalization", [x, np.float32([2])], expected, opset=23, epsilon=0.0)


def test_a_fused_product_does_not_transpose_a_vector():
    x = floats(2, 3)
    check_node("FusedMatMul", [x, x[0]], x @ x[0], domain="com.microsoft", transB=1)


def test_unpooling_to_a_given_shape():
    inputs = [np.float32([[[[5]]]]), np.int64([[[[4]]]]), np.int64([1, 1, 3, 3])]
    expected = np.float32([[np.diag([0, 5, 0])]])
    check_node("MaxUnpool", inputs, expected, fixed=[2], kernel_shape=[2, 2], strides=[2, 2])


def test_a_dilated_average_counts_its_overhang():
    options = dict(kernel_shape=[2], dilations=[2], strides=[2], ceil_mode=1, count_include_pad=1)
    check_node("AveragePool", [np.float32([[[1, 2, 3, 4]]])], np.float32([[[2, 1.5]]]), **options)


def test_integer_convolutions_are_exact():
    data = np.full((1, 2, 33, 33), 255, "uint8")
    weights = np.full((2, 1, 33, 33), 255, "uint8")
    expected = np.full((1, 2, 1, 1), 255 * 255 * 33 * 33, "int32")
    check_node("ConvInteger", [data, weights], expected, fixed=[1], group=2)


def test_gated_activations_take_one_shape():
    a, b = floats(2, 3), floats(2, 3)
    check_node("SwiGLU", [a, b], a / (1 + np.exp(-2 * a)) * b, opset=28, alpha=2.0)
    erf = np.vectorize(math.erf)(a / math.sqrt(2)).astype("float32")
    check_node("GeGLU", [a, b], a * (1 + erf) / 2 * b, opset=29)
    check_node_fails("SwiGLU", [a, b[:1]], "two inputs of one shape", 28)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_log_probability_near_zero(axis):
    x = np.float32(np.eye(40) * 20)
    x[0, 1] = x[1, 0] = 20
    wide = x.astype("float64") - 20
    expected = wide - np.log(np.exp(wide).sum(axis, keepdims=True))
    check_node("LogSoftmax", [x], expected.astype("float32"), axis=axis, atol=0)


def test_functions_near_zero():
    x = np.float32([1e-20, -1e-8, 0.5, 30])
    check_node("Expm1", [x], np.expm1(x), opset=29, atol=0)
    check_node("Log1p", [x], np.log1p(x), opset=29, atol=0)


def test_running_sums_of_logarithms():
    x = np.float32([[-np.inf, -np.inf, 1000, 1000, 1], [1, np.inf, np.inf, np.nan, 0]]).T
    with np.errstate(invalid="ignore"):
        check_node("LogCumSumExp", [x], np.logaddexp.accumulate(x), opset=29)


@pytest.mark.parametrize("transposes", [0, 1])
def test_grouped_products(transposes):
    rows, weights, bias = floats(5, 4), floats(3, 4, 6), floats(3, 6)
    groups = np.int32([[2, 0], [0, 0], [2, 2], [0, 2], [2, 0]])
    expected = np.einsum("mk,mskn->msn", rows, weights[groups]) + bias[groups]
    inputs = [rows, weights.swapaxes(1, 2) if transposes else weights, groups, bias]
    check_node("GroupedMatMul", inputs, expected, opset=29, transB=transposes, atol=1e-5)
    check_node_fails("GroupedMatMul", [rows, weights, groups + 1], "3 matrices, but found 3", 29)


@pytest.mark.parametrize("dtype", ["int8", "int64", "float32"])
def test_scattered_means(dtype):
    high = np.iinfo(dtype).max if "int" in dtype else 3e38
    data, updates = np.array([high, -1, 4], dtype), np.array([high, -2, high], dtype)
    expected = np.array([high, -2 if "int" in dtype else -1.5, 4], dtype)
    places, options = np.int64([0, -2, 0]), dict(opset=29, reduction="mean")
    check_node("ScatterElements", [data, places, updates], expected, **options)
    given = dict(data=data, places=places[:, None], updates=updates)
    nodes = [node("ScatterND", "data places updates", "y", reduction="mean")]
    assert_same(run_model(model(graph(nodes, values_like(given), "y"), 29), given), [expected])


def test_hamming_windows_by_opset():
    cosines = np.cos(np.arange(5) * 2 * np.pi / 5)
    for opset, alpha in (28, 25 / 46), (29, 0.54):
        expected = np.float32(alpha - (1 - alpha) * cosines)
        check_node("HammingWindow", [np.int64(5)], expected, opset=opset, fixed=[0])
