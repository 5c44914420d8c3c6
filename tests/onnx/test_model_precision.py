"""Intermediates are wide enough: 16-bit floats are only stored, and integers do not wrap."""

from pathlib import Path

import numpy as np
import pytest
from command import assert_same, tvmlite
from onnx_model import check_node, function, graph, model, node, run_model, values_like

HALF = dict(rtol=2e-3, atol=0)
LARGE = np.float16([[300, 400, -1200], [30000, 40000, 50000]])
WIDE = LARGE.astype("float64")
MICROSOFT = dict(domain="com.microsoft")


def run_nodes(nodes, outputs="y", constants=(), functions=(), **inputs):
    main = graph(nodes, values_like(inputs), outputs, constants)
    return run_model(model(main, functions=functions), inputs)


def standardised(x):
    return (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)


@pytest.mark.parametrize(
    ("op_type", "attributes", "expected"),
    [
        ("ReduceL2", dict(axes=[0]), np.sqrt((WIDE**2).sum(0, keepdims=True))),
        ("ReduceLogSum", {}, np.log(WIDE.sum(keepdims=True))),
        ("LpNormalization", {}, WIDE / np.sqrt((WIDE**2).sum(1, keepdims=True))),
        ("MeanVarianceNormalization", dict(axes=[1]), standardised(WIDE)),
        ("HardSigmoid", dict(alpha=1e-8, beta=0.0), np.clip(WIDE * 1e-8, 0, 1)),
    ],
)
def test_an_operator_rounds_only_its_result(op_type, attributes, expected):
    check_node(op_type, [LARGE], expected.astype("float16"), opset=13, **attributes, **HALF)


def test_sums_that_pass_the_largest_float16_on_the_way():
    row = LARGE[1]
    check_node("Mean", [row, row, row], row, **HALF)
    check_node("Sum", [row, row, -row], row, **HALF)
    expected = (WIDE @ WIDE.T * 1e-6).astype("float16")
    check_node("Gemm", [LARGE, LARGE], expected, alpha=1e-6, transB=1, **HALF)
    updates = [np.float16([60000]), np.int64([0, 0]), np.float16([60000, -60000])]
    check_node("ScatterElements", updates, np.float16([60000]), reduction="add")
    expected = standardised(WIDE[None]).astype("float16")
    inputs = [LARGE[None], LARGE[None], np.ones(3, "float16")]
    check_node("SkipLayerNormalization", inputs, expected, atol=1e-3, **MICROSOFT)


def test_values_stay_in_float32_across_movers_and_functions():
    square = function("Square", "a", "b", [node("Mul", "a a", "b")])
    nodes = [
        node("Square", "x", "squares", domain="local"),
        node("Transpose", "squares", "moved"),
        node("Sqrt", "moved", "y"),
    ]
    assert_same(run_nodes(nodes, functions=[square], x=LARGE), [np.abs(LARGE.T)], 0, 0)


def test_casts_outputs_and_comparisons_see_rounded_values():
    x = np.float16([1, 300])
    nodes = [
        node("Mul", "x x", "square"),
        node("IsInf", "square", "overflows"),
        node("Add", "square tiny", "sum"),
        node("Equal", "sum x", "same"),
        node("Cast", "sum", "narrow", to=10),
        node("Cast", "narrow", "wide", to=1),
    ]
    results = run_nodes(nodes, "square overflows same wide", dict(tiny=np.float16(1e-4)), x=x)
    rounded = np.float16([1, np.inf])
    expected = [rounded, np.isinf(rounded), rounded == x, rounded.astype("float32")]
    assert_same(results, expected, 0, 0)


def test_weights_are_stored_as_float16():
    weights = np.arange(256 * 256).reshape(256, 256).astype("float16") / np.float16(1e4)
    nodes = [node("Gather", "w i", "rows"), node("MatMul", "rows w", "y")]
    inputs = values_like(dict(i=np.int64([1])))
    Path("model.onnx").write_bytes(model(graph(nodes, inputs, "y", dict(w=weights))))
    assert tvmlite("build", "model.onnx", "-o", "model.tbc").returncode == 0
    assert Path("model.tbc").stat().st_size < 1.1 * weights.nbytes


def test_parameters_keep_their_own_dtypes():
    x, one, zero = np.float16([[1000]]), np.float32([1]), np.float32([0])
    check_node("BatchNormalization", [x, one, zero, zero, one * 1e6], np.float16([[1]]), **HALF)
    inputs = [np.float32([[2**24]]), one, zero, np.float64([2**24 + 1]), np.float64([1])]
    check_node("BatchNormalization", inputs, np.float32([[-1]]), epsilon=0.0)
    expected = (WIDE / np.sqrt((WIDE**2).mean(1, keepdims=True))).astype("float32")
    check_node("RMSNormalization", [LARGE, np.ones(3, "float32")], expected, opset=23)
    expected = [standardised(WIDE).astype("float16"), WIDE.mean(1, keepdims=True).astype("float32")]
    check_node("LayerNormalization", [LARGE, np.ones(3, "float16")], expected, **HALF)
    inputs = [np.float32([70000]), np.float16(1000), np.uint8(0)]
    check_node("QuantizeLinear", inputs, np.uint8([70]), opset=23)
    x, scale = np.float16([100]), np.float16(0.003)
    check_node("QuantizeLinear", [x, scale, np.uint16(0)], (x / scale).astype("uint16"))


@pytest.mark.parametrize("fixed", [(), [1]])
def test_exponents_keep_their_own_dtypes(fixed):
    for base, exponent in (np.float16(-1), np.int32(2049)), (np.float32(-1), np.int64(2**24 + 1)):
        check_node("Pow", [base, exponent], np.asarray(base), fixed=fixed)
    check_node("Pow", [np.int32([0, -1]), np.int64(2**32)], np.int32([0, 1]), fixed=fixed)


def test_gemm_scales_integers_by_floats():
    a, b, c = np.int32([[2**30, 2**30]]), np.int32([[2], [2]]), np.int32([10])
    check_node("Gemm", [a, b, c], np.int32([[2**30 + 5]]), alpha=0.25, beta=0.5)
    a, b = np.int64([[2**60 + 1]]), np.int64([[1]])
    check_node("Gemm", [a, b], np.int64([[-(2**61) - 2]]), alpha=-2.0)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_integer_means_do_not_wrap(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    rows = [[high, high, high - 4], [low, low + 1, low + 3], [low, high, 5], [low, low, low]]
    means = [abs(sum(row)) // 3 * (-1 if sum(row) < 0 else 1) for row in rows]
    inputs = [np.array(rows, dtype), np.int64([1])]
    check_node("ReduceMean", inputs, np.array(means, dtype), fixed=[1], keepdims=0)


@pytest.mark.parametrize(
    "between", [node("Clip", "squares least", "kept"), node("Where", "all squares x", "kept")]
)
def test_choosing_does_not_narrow_an_intermediate(between):
    nodes = [node("Mul", "x x", "squares"), between, node("Sqrt", "kept", "y")]
    results = run_nodes(nodes, constants=dict(least=np.float16(1)), x=LARGE, all=np.bool_(True))
    assert_same(results, [np.abs(LARGE)], **HALF)


def test_norms_over_several_axes_keep_their_squares_in_range():
    x = np.float32(WIDE * 1e20).reshape(1, 2, 3)
    scale = np.float32([1, 2, 3])
    row = x.astype("float64").reshape(1, 1, 6)
    inverse = 1 / np.sqrt((row**2).mean(keepdims=True))
    expected = [
        standardised(row).reshape(x.shape) * scale,
        row.mean(keepdims=True),
        1 / row.std(keepdims=True),
    ]
    check_node(
        "LayerNormalization", [x, scale], [np.float32(part) for part in expected], axis=1, atol=0
    )
    expected = [np.float32(x * inverse * scale), np.float32(inverse)]
    check_node("RMSNormalization", [x, scale], expected[0], opset=23, axis=1, atol=0)
    check_node("SimplifiedLayerNormalization", [x, scale], expected, axis=1, atol=0)


def test_powers_near_the_largest_float64():
    largest = np.finfo("float64").max
    base, exponent = np.float64([largest, -largest, 2, 2]), np.float64([1, 1, 1023.9999999, 1024])
    check_node("Pow", [base, exponent], np.float64([largest, -largest, 2**1023.9999999, np.inf]))
