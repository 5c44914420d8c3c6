"""What lies between quantised layers stays in bytes, and what only looks like it is left alone."""

import itertools

import numpy as np
import pytest
from byte_graphs import ByteGraph, Bytes, Reals
from command import EXIT_RUNTIME, assert_same, attempt, main_of, run
from tuned import BYTE_INSTRUCTION_SETS, assert_planned, plan_of
from windows import call, pool, pool_windows

CODINGS = [("uint8", 0), ("uint8", 131), ("int8", 127), ("int8", -9)]


def convolved(graph, coding, channels=19, size=(9, 11)):
    """An image that the plan holds channels-last."""
    return graph.quantize(
        graph.conv(graph.input("uint8", 128, 2, 4, *size), channels, (1, 1)), *coding
    )


@pytest.mark.parametrize("is_dyadic", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "unknown"),
    [
        ((3, 1001), (3, 1001), ()),
        ((2, 19, 5, 7), (2, 19, 1, 1), ()),
        ((1,), (4, 33), ()),
        ((5, 1), (1, 70), (0, 1)),
    ],
)
def test_sums_and_products(first, second, unknown, is_dyadic):
    graph, results = ByteGraph(1, is_dyadic=is_dyadic), []
    for a, b in itertools.product(CODINGS, repeat=2):
        x, y = graph.input(*a, *first).reals, graph.input(*b, *second).reals
        for reals, coding in (
            (x + y, a),
            ((x + y).relu(), b),
            ((x * y).clip(-3.1, 9), b),
            (x * y, a),
        ):
            results.append(graph.quantize(reals, *coding, graph.scales(0.06)))
    graph.check(results, {"byte_add": 32, "byte_multiply": 32}, unknown)


@pytest.mark.parametrize("unknown", [(), (0,), (0, 2, 3)])
def test_a_residual_block_with_a_gate(unknown):
    graph = ByteGraph(2, is_dyadic=True)
    x = convolved(graph, ("uint8", 100), size=(8, 8))
    y = graph.quantize(graph.conv(x, 19, (3, 3), padding=[1, 1]), "int8", 3)
    gate = graph.quantize(graph.conv(y, 19, (8, 8)), "uint8", 30)
    gated = graph.quantize(y.reals * gate.reals, "uint8", 128)
    total = graph.quantize((gated.reals + x.reals).relu(), "uint8", 0)
    result = graph.quantize(graph.conv(total, 8, (1, 1)), "int8", 0)
    graph.check([result], {"byte_multiply": 1, "byte_add": 1, "transpose": 2}, unknown)


@pytest.mark.parametrize("unknown", [(), (0,)])
@pytest.mark.parametrize(
    "window",
    [
        {"pool_size": [3, 3], "strides": [2, 2], "padding": [1, 1]},
        {"pool_size": [2, 2], "strides": [2, 2], "ceil_mode": True},
        {"pool_size": [5, 1], "padding": [4, 0, 2, 0]},
    ],
)
def test_max_pooling(window, unknown):
    graph, results = ByteGraph(3, is_dyadic=True), []
    for coding, channels in zip(CODINGS, [3, 16, 37, 64]):
        x = convolved(graph, coding, channels, (5, 259))
        values = x.reals.values
        maxima = pool("max", values, pool_windows(values.shape, **window))
        pooled = Reals(call("nn.max_pool2d", x.reals.text, **window), maxima)
        results.append(graph.quantize(pooled, *coding, x.scale))
    graph.check(results, {"max_pool2d*int8]": 4, "byte_table": 0}, unknown)


@pytest.mark.parametrize("unknown", [(), (0,)])
def test_global_averages(unknown):
    graph, results = ByteGraph(4), []
    forms = [
        "nn.global_avg_pool2d({})",
        "mean({}, axis=[2, 3], keepdims=True)",
        "mean({}, axis=[-1, -2])",
        "nn.avg_pool2d({}, pool_size=[9, 11])",
    ]
    for coding, channels, form in zip(CODINGS, [3, 64, 83, 150], forms):
        graph.is_dyadic = True
        x = convolved(graph, coding, channels).reals
        graph.is_dyadic = False
        means = Reals(form.format(x.text), x.values.mean((2, 3), keepdims="-1" not in form))
        results.append(graph.quantize(means, *coding))
    graph.check(results, {"byte_means": 4, "dequantize": 0}, unknown, has_floats=True)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_concatenation_requantises_only_the_parts_that_differ(axis):
    graph = ByteGraph(5, is_dyadic=True)
    parts = [convolved(graph, coding) for coding in CODINGS]
    parts.append(parts[1])
    text = call("concatenate", f"({', '.join(part.reals.text for part in parts)})", axis=axis)
    joined = Reals(text, np.concatenate([part.reals.values for part in parts], axis))
    result = graph.quantize(joined, *CODINGS[1], parts[1].scale)
    graph.check([result], {"byte_table": 3, "concatenate": 1})


def test_moves_are_made_on_bytes():
    graph = ByteGraph(6, is_dyadic=True)
    x = convolved(graph, ("int8", 11), 12, (4, 5))
    text, values = x.reals.text, x.reals.values
    groups = f"reshape({text}, newshape=[2, 3, 4, 4, 5])"
    shuffled = Reals(
        f"reshape(transpose({groups}, axes=[0, 2, 1, 3, 4]), newshape=[2, 12, 4, 5])",
        values.reshape(2, 3, 4, 4, 5).swapaxes(1, 2).reshape(values.shape),
    )
    sliced = Reals(f"strided_slice({text}, begin=[0, 3], end=[2, 9])", values[:, 3:9])
    results = [graph.quantize(shuffled, "int8", 11, x.scale), graph.quantize(sliced, "uint8", 200)]
    graph.check(results, {"byte_table": 1})


FUNCTIONS = [
    "sigmoid(%x)",
    "tanh(%x)",
    "nn.leaky_relu(%x, alpha=0.1)",
    "%x * clip(%x + 3f, a_min=0.0, a_max=6.0) / 6f",
    "%x * 0.5f * (1f + erf(%x * 0.70710678f))",
    "log(%x)",
    "1f / %x",
    "where(%x > 0f, %x, exp(%x) - 1f)",
    "%x + %x",
    """qnn.dequantize_linear(qnn.quantize_linear(sin(%x), 0.01f, cast(3, dtype="int8")),
        0.02f, cast(1, dtype="int8")) * %x""",
]


@pytest.mark.parametrize("coding", CODINGS)
def test_a_table_equals_its_function_at_every_value(coding):
    graph = ByteGraph(7)
    codes = np.resize(graph.random.permutation(256), (3, 277)).astype(coding[0])
    x = Bytes(graph.parameter(codes, True), np.float64(codes), 0.037, *coding)
    results = [
        graph.quantize(
            Reals(function.replace("%x", graph.bind(x.reals.text)), x.reals.values), *result, 0.021
        )
        for function, result in zip(FUNCTIONS, itertools.cycle(CODINGS))
    ]
    program = graph.program(results)
    assert_planned(
        plan_of(program, graph.weights), {"^byte_table  ": len(FUNCTIONS), "quantize": 0}
    )
    expected = graph.run(program, flags=["-O0"])
    sigmoid = 1 / (1 + np.exp(-x.reals.values)) / 0.021
    np.testing.assert_allclose(expected[0], sigmoid, 0, 0.5002)
    for name in BYTE_INSTRUCTION_SETS:
        assert_same(graph.run(program, name), expected)


def test_a_table_neither_adds_nor_hides_an_error():
    body = """let %n = cast(qnn.dequantize_linear(%x, 1f, cast(0, dtype="uint8")), dtype="int32");
        qnn.quantize_linear(cast(200 / %n, dtype="float32"), 1f, cast(0, dtype="uint8"))"""
    x = np.arange(1, 256, dtype="uint8")
    program = main_of(body, {"x": x})
    assert_planned(plan_of(program), {"byte_table": 0})
    assert_same(run(program, {"x": x}), 200 // x)
    done, _ = attempt(program, {"x": x - 1})
    assert done.returncode == EXIT_RUNTIME and "division by zero" in done.stderr


def test_operands_that_do_not_broadcast_are_reported_as_the_program_wrote_them():
    graph = ByteGraph(8)
    total = graph.input("uint8", 1, 6).reals + graph.input("uint8", 2, 6).reals
    program = graph.program([graph.quantize(total, "uint8", 0)], unknown=[0])
    assert_planned(plan_of(program), ["byte_add"])
    inputs = {"p0": np.zeros(6, "uint8"), "p1": np.zeros(5, "uint8")}
    tuned, plain = (attempt(program, inputs, flags=flags)[0] for flags in ([], ["-O0"]))
    assert tuned.returncode == plain.returncode == EXIT_RUNTIME
    assert tuned.stderr.splitlines()[0] == plain.stderr.splitlines()[0]


def test_empty_batches():
    graph = ByteGraph(9, is_dyadic=True)
    x = convolved(graph, ("uint8", 7), size=(5, 24))
    y = graph.quantize(graph.conv(x, 19, (3, 3), groups=19), "uint8", 9)
    uses = ["nn.global_avg_pool2d({})", "nn.max_pool2d({}, pool_size=[2, 2])", "sigmoid({})"]
    results = [
        graph.quantize(Reals(use.format(y.reals.text), y.reals.values), "int8", 0) for use in uses
    ]
    program = graph.program(results, unknown=[0])
    assert_planned(plan_of(program, graph.weights), ["by rows", "byte_means", "max_pool2d*int8]"])
    graph.inputs = {name: array[:0] for name, array in graph.inputs.items()}
    assert_same(graph.run(program), graph.run(program, flags=["-O0"]))


# Each changes an ordinary graph, whose arithmetic is exact in float32.
ORDINARY = {
    "x_scale": np.float32(2**-4), "x_zero": np.uint8(100),
    "w_scale": np.float32(2**-7), "w_zero": np.int8(0),
    "y_scale": np.float32(2**-1), "y_zero": np.uint8(128),
    "bias": np.float32(0.75),
}  # fmt: skip
POWERS = np.float32(2.0 ** -(np.arange(8) % 3 + 4))
ODD_SCALES = [0, -0.25, np.nan, np.inf, 2.0**100, 2.0**-100, 2.0**39, 2.0**-39]
NEAR_MISSES = {
    "none": {},
    "data_by_channel": {"x_scale": POWERS.reshape(8, 1, 1)},
    "data_zeros_by_column": {"x_zero": np.arange(8, dtype="uint8")},
    "result_by_channel": {"y_scale": 16 * POWERS.reshape(8, 1, 1)},
    "weights_by_last_axis": {"w_scale": POWERS},
    "weights_by_first_axis": {"w_scale": POWERS.reshape(8, 1)},
    "weight_zeros_by_last_axis": {"w_zero": np.arange(8, dtype="int8")},
    "int16_data": {"x_zero": np.int16(-300)},
    "int16_result": {"y_zero": np.int16(-300)},
    "int16_weights": {"w_zero": np.int16(300)},
    "bias_by_column": {"bias": 64 * POWERS},
    **{f"bias_{bias}": {"bias": np.float32(bias)} for bias in [3e38, -np.inf, np.nan]},
    **{
        f"{name}_{scale:.2g}": {name: np.float32(scale)}
        for name in ["x_scale", "w_scale", "y_scale"]
        for scale in ODD_SCALES
    },
}
USES = [
    "nn.conv2d(%x, expand_dims(%w, axis=2, num_newaxis=2)) + %bias",
    "nn.conv2d(%x, %filters) + %bias",
    "nn.relu(nn.conv2d(%x, %depthwise, groups=8) + %bias)",
    "nn.dense(reshape(%x, newshape=[-1, 8]), %w) + %bias",
    "matmul(%x, %w) + %bias",
    "matmul(%x, transpose(%w))",
    "%x + reverse(%x, axis=3)",
    "nn.relu(%x * reverse(%x, axis=3))",
    'nn.max_pool2d(%x, pool_size=[2, 2], layout="NHWC")',
    'nn.max_pool2d(%x, pool_size=[2, 2], dilation=[2, 2], layout="NHWC")',
    'nn.max_pool2d(%x, pool_size=[2, 2], padding=[2, 2], layout="NHWC")',
    "nn.global_avg_pool2d(transpose(%x, axes=[0, 3, 1, 2]))",
    "nn.pad(%x, 0f, pad_width=[[0, 0], [0, 0], [1, 1], [1, 1]])",
    "concatenate((%x, -%x), axis=3)",
    "abs(%x)",
]


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses_give_the_plain_result(name):
    graph = ByteGraph(10)
    weights = {**ORDINARY, **NEAR_MISSES[name]}
    inputs = {"codes": graph.codes("uint8", 1, 8, 8, 8).astype(weights["x_zero"].dtype)}
    lines = ["let %x = qnn.dequantize_linear(%codes, %x_scale, %x_zero);"]
    for use, shape in {"w": (8, 8), "filters": (8, 8, 8, 8), "depthwise": (8, 1, 8, 8)}.items():
        weights[f"{use}_codes"] = (graph.codes("int8", *shape) // 8).astype(weights["w_zero"].dtype)
        lines.append(f"let %{use} = qnn.dequantize_linear(%{use}_codes, %w_scale, %w_zero);")
    uses = [use for use in USES if weights["y_scale"].ndim == 0 or "conv" in use]
    results = "".join(f"qnn.quantize_linear({use}, %y_scale, %y_zero), " for use in uses)
    program = main_of(f"{' '.join(lines)} ({results})", {**inputs, **weights})
    if name == "none":
        assert_planned(
            plan_of(program, weights), ["[depthwise", "byte_add", "byte_multiply", "byte_means"]
        )
    for use, tuned, plain in zip(
        uses, run(program, inputs, weights), run(program, inputs, weights, ["-O0"])
    ):
        np.testing.assert_array_equal(tuned, plain, use)
