"""Statically quantised convolutions and products run in integers, on every instruction set."""

import itertools
import re

import numpy as np
import pytest
from byte_graphs import ByteGraph, Reals
from command import assert_same, main_of, run
from tuned import BYTE_INSTRUCTION_SETS, assert_planned, plan_of

FORMS = ["qdq", "qlinear"]
# The dtype and zero point of the data, the kind of weights, and the same for the result.
CODINGS = [
    (("uint8", 131), "int8 per_channel", ("uint8", 117)),
    (("int8", -128), "int8", ("int8", 127)),
    (("uint8", 255), "uint8 per_channel asymmetric", ("int8", -3)),
    (("int8", 7), "uint8 unbiased", ("uint8", 0)),
    (("uint8", 0), "int8 asymmetric", ("uint8", 255)),
    (("int8", 127), "int8 per_channel asymmetric unbiased", ("int8", -128)),
]
CLAMPS = [lambda y: y, Reals.relu, lambda y: y, lambda y: y.clip(-0.7, 1.3), lambda y: y]

# The method, the image's shape, the outputs, the window's size, and its other attributes.
CONVOLUTIONS = {
    "stem": ("direct", (1, 3, 33, 35), 32, (3, 3), {"strides": [2, 2], "padding": [0, 0, 1, 1]}),
    "pointwise": ("direct", (2, 67, 9, 7), 83, (1, 1), {}),
    "strided_pointwise": ("direct", (1, 64, 9, 8), 16, (1, 1), {"strides": [2, 2]}),
    "deep": ("direct", (1, 256, 5, 6), 70, (3, 3), {"padding": [1, 1]}),
    "one_pixel": ("direct", (1, 130, 3, 3), 37, (3, 3), {}),
    "dilated": ("direct", (1, 13, 12, 11), 19, (3, 2), {"dilation": [2, 3], "padding": [2, 3]}),
    "grouped": ("direct", (2, 15, 9, 9), 21, (3, 3), {"groups": 3, "padding": [1, 1]}),
    "groups_of_4": ("", (1, 32, 9, 9), 32, (3, 3), {"groups": 8, "padding": [1, 1]}),
    "groups_of_8": ("", (1, 40, 9, 19), 40, (3, 3), {"groups": 5, "strides": [2, 2]}),
    "groups_of_16": ("", (1, 48, 19, 19), 48, (3, 3), {"groups": 3, "padding": [1, 1]}),
    "depthwise": ("depthwise", (2, 72, 14, 23), 72, (3, 3), {"groups": 72, "padding": [1, 1]}),
    "depthwise_strided": ("depthwise", (1, 37, 15, 16), 37, (5, 5),
                          {"groups": 37, "strides": [2, 2], "padding": [1, 2, 2, 1]}),
    "depthwise_dilated": ("depthwise", (2, 19, 13, 12), 19, (3, 3),
                          {"groups": 19, "dilation": [3, 2], "padding": [3, 2]}),
    "depthwise_sparse": ("depthwise", (2, 3, 13, 12), 3, (2, 2),
                         {"groups": 3, "strides": [3, 4], "padding": [2, 2]}),
    "1d": ("direct", (2, 21, 50), 33, (5,), {"padding": [2, 2]}),
    "depthwise_1d": ("depthwise", (2, 40, 90), 40, (31,), {"groups": 40, "padding": [30, 0]}),
    "3d": ("direct", (1, 6, 5, 6, 7), 17, (3, 2, 3), {"padding": [1, 0, 1]}),
}  # fmt: skip


def in_every_coding(graph, shape, layer):
    return [
        graph.quantize(clamp(layer(graph.input(*data, *shape), kind)), *result)
        for (data, kind, result), clamp in zip(CODINGS, itertools.cycle(CLAMPS))
    ]


@pytest.mark.parametrize(
    ("name", "form"),
    [
        (name, form)
        for name, form in itertools.product(CONVOLUTIONS, FORMS)
        if form == "qdq" or len(CONVOLUTIONS[name][3]) == 2
    ],
)
def test_convolutions(name, form):
    method, shape, outputs, kernel, window = CONVOLUTIONS[name]
    graph = ByteGraph(1, form)
    results = in_every_coding(
        graph, shape, lambda x, kind: graph.conv(x, outputs, kernel, kind, **window)
    )
    graph.check(results, {f"conv*+qnn.quantize_linear [{method}": len(CODINGS)})


@pytest.mark.parametrize(
    ("form", "shape", "outputs", "padding", "unknown"),
    [("qdq", (2, 37, 13, 11), 83, [1, 1], ()), ("qlinear", (1, 64, 11, 14), 32, [0, 2, 3, 0], ()),
     ("qdq", (1, 33, 3, 5), 40, [1, 0], (0, 2, 3))],
)  # fmt: skip
def test_winograd_without_a_dot_product(form, shape, outputs, padding, unknown):
    graph = ByteGraph(3, form)
    results = in_every_coding(
        graph, shape, lambda x, kind: graph.conv(x, outputs, (3, 3), kind, padding=padding)
    )
    graph.check(results, {"conv*+qnn.quantize_linear [": len(CODINGS)}, unknown)
    steps = plan_of(graph.program(results, unknown), graph.weights, "avx2")
    assert_planned(steps, {"[winograd": len(CODINGS) if multiplies_int16() else 0})


def multiplies_int16():
    weights = {"w": np.ones((8, 8), "int8")}
    product = 'qnn.dense(%x, %w, 0, 0, 1f, 1f, units=8, out_dtype="int32")'
    steps = plan_of(main_of(product, {"x": weights["w"], **weights}), weights, "avx2")
    return not re.search("dotprod|vnni", "".join(steps))


@pytest.mark.parametrize(("channels", "is_winograd"), [(917, True), (918, False)])
@pytest.mark.parametrize("layout", ["OIHW", "HWIO"])
def test_the_largest_winograd_sums_are_exact(channels, is_winograd, layout):
    x = np.full((1, channels, 12, 12), 255, "uint8")
    w = np.full((32, channels, 3, 3), -128, "int8")
    w[1:, :, 0, 1] = 127
    expected = 255 * (w.astype("int64") - 127).sum((1, 2, 3))
    weights = {"w": np.ascontiguousarray(w.transpose(["OIHW".index(axis) for axis in layout]))}
    program = main_of(
        f'qnn.conv2d(%x, %w, 0, 127, 1f, 1f, kernel_layout="{layout}", out_dtype="int32")',
        {"x": x, **weights},
    )
    steps = plan_of(program, weights, "avx2")
    assert_planned(steps, {"[winograd": int(is_winograd and multiplies_int16())})
    (sums,) = run(program, {"x": x}, weights, [], {"TVMLITE_SIMD": "avx2"})
    np.testing.assert_array_equal(sums, np.broadcast_to(expected[:, None, None], (1, 32, 10, 10)))


@pytest.mark.parametrize("name", ["stem", "grouped", "depthwise_strided"])
def test_images_of_unknown_size(name):
    method, shape, outputs, kernel, window = CONVOLUTIONS[name]
    graph = ByteGraph(2)
    results = in_every_coding(
        graph, shape, lambda x, kind: graph.conv(x, outputs, kernel, kind, **window)
    )
    graph.check(results, {f"conv*+qnn.quantize_linear [{method}": len(CODINGS)}, unknown=(0, 2, 3))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("layer", "shape", "columns", "unknown"),
    [
        (ByteGraph.dense, (1, 1280), 301, ()),
        (ByteGraph.dense, (7, 9001), 19, (0,)),
        (ByteGraph.matmul, (2, 65, 131), 70, (0, 1)),
        (ByteGraph.matmul, (50, 2), 3, ()),
    ],
)
def test_products(layer, shape, columns, unknown, form):
    graph = ByteGraph(3, form)
    results = in_every_coding(graph, shape, lambda x, kind: layer(graph, x, columns, kind))
    graph.check(results, {"+qnn.quantize_linear [gemm, weights int8": len(CODINGS)}, unknown)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("stride", "size", "unknown"), [(1, 3, ()), (2, 5, (0,))])
@pytest.mark.parametrize(
    "stages", ["direct+depthwise+pointwise", "direct+depthwise", "depthwise+pointwise"]
)
def test_a_depthwise_block_is_one_step(stages, stride, size, unknown, form):
    graph, results = ByteGraph(4, form, is_dyadic=True), []
    window = {"groups": 37, "strides": [stride] * 2, "padding": [size // 2] * 2}
    for (data, kind, result), clamp in zip(CODINGS, itertools.cycle(CLAMPS)):
        symmetric = kind.replace("asymmetric", "")
        x = graph.input(*data, 2, 11 if "direct" in stages else 37, 7, 23)
        if "direct" in stages:
            expanded = graph.conv(x, 37, (size - 2,) * 2, symmetric, padding=[size // 2 - 1] * 2)
            x = graph.quantize(clamp(expanded), *result)
        x = graph.quantize(clamp(graph.conv(x, 37, (size, size), kind, **window)), *data)
        if "pointwise" in stages:
            x = graph.quantize(graph.conv(x, 21, (1, 1), symmetric), *result)
        results.append(x)
    graph.check(results, {f"[{stages} by rows": len(CODINGS)}, unknown)


def test_a_block_is_split_where_it_must_be():
    """At asymmetric weights, at a value that is used twice, and at a change of zero point."""
    graph = ByteGraph(5, is_dyadic=True)

    def expand(kind="int8"):
        return graph.quantize(
            graph.conv(graph.input("uint8", 9, 1, 8, 6, 24), 20, (1, 1), kind), "uint8", 99
        )

    def depthwise(x):
        return graph.quantize(graph.conv(x, 20, (3, 3), groups=20), "int8", 5)

    shared, recentred = expand(), expand()
    recentred.unrounded, recentred.zero = np.float64(recentred.codes), 140
    results = [
        depthwise(expand("int8 asymmetric")),
        depthwise(shared),
        shared,
        depthwise(recentred),
    ]
    graph.check(results, {"by rows": 0, "[depthwise": 3, "[direct": 3})


@pytest.mark.parametrize("form", FORMS)
def test_sums_that_end_in_floats(form):
    graph = ByteGraph(6, form)
    x, rows = graph.input("uint8", 77, 2, 24, 9, 21), graph.input("int8", -5, 9, 300)
    skip = np.float32(graph.random.randn(9, 45))
    results = [
        graph.conv(x, 35, (3, 3), "uint8 asymmetric").relu(),
        graph.conv(x, 24, (3, 3), groups=24),
        graph.dense(rows, 45) + Reals(graph.parameter(skip, True), skip),
    ]
    results = [Reals(f"sin({each.text})", np.sin(each.values)) for each in results]
    program = graph.program(results)
    assert_planned(plan_of(program, graph.weights), {"dequantize": 0, "+sin [": 3})
    for name in BYTE_INSTRUCTION_SETS:
        assert_same(
            graph.run(program, name), [np.float32(each.values) for each in results], 0, 3e-5
        )


def test_weights_in_a_loop_and_in_branches():
    graph = ByteGraph(7, is_dyadic=True)
    x = graph.input("uint8", 120, 5, 48)
    given, x.text = x.text, "%x"
    layers = [graph.quantize(graph.dense(x, 48), "uint8", 120, 0.25) for _ in range(2)]
    even, odd = (line.partition(" = ")[2].rstrip(";") for line in graph.lines)
    body = f"""let %loop = fn (%i: int32, %x: Tensor[(5, 48), uint8]) -> Tensor[(5, 48), uint8] {{
        if (%i == 0) {{ %x }} else {{ %loop(%i - 1, if (%i == 2) {{ {even} }} else {{ {odd} }}) }}
    }};
    (%loop(%n, {given}), %loop(%n + 2, {given}))"""
    inputs = {**graph.inputs, "n": np.int32(1)}
    program = main_of(body, {**inputs, **graph.weights})
    plan = {"+qnn.quantize_linear [gemm, weights int8": 2, "dequantize": 0}
    assert_planned(plan_of(program, graph.weights), plan)
    once, thrice = run(program, inputs, graph.weights)
    np.testing.assert_array_equal(once, layers[1].codes)
    np.testing.assert_array_equal(thrice, run(program, inputs, graph.weights, ["-O0"])[1])


@pytest.mark.parametrize("form", FORMS)
def test_the_largest_sums_do_not_wrap(form):
    """Every product is 255 * 255. Float32 takes over where int32 would wrap."""
    for depth in [33025] + [33026] * (form == "qdq"):
        graph = ByteGraph(8, form)
        graph.codes = lambda dtype, *shape: np.full(shape, 255 * (len(shape) > 1), dtype)
        y = graph.dense(graph.input("uint8", 0, 2, depth), 3, "uint8 asymmetric unbiased")
        graph.check(
            [graph.quantize(y, "uint8", 0)],
            {"weights int8": depth == 33025},
            has_floats=depth > 33025,
        )


@pytest.mark.parametrize("bias", [2**24 - 9 * 255 * 255, 2**24 + 1, 2**31 - 1, -(2**31)])
def test_an_integer_bias_is_added_exactly(bias):
    graph = ByteGraph(9)
    x = graph.codes("uint8", 1, 16, 6, 6)
    weights = {"d": graph.codes("int8", 16, 1, 3, 3), "w": graph.codes("int8", 16, 16, 3, 3)}
    body = f"""let %bias = cast({bias}i64, dtype="int32");
        (qnn.conv2d(%x, %d, 3, 0, 1f, 1f, groups=16, out_dtype="int32") + %bias,
         qnn.conv2d(%x, %w, 3, 0, 1f, 1f, out_dtype="int32") + %bias)"""
    program = main_of(body, {"x": x, **weights})
    assert_planned(plan_of(program, weights), ["[depthwise", "[direct"])
    assert_same(run(program, {"x": x}, weights), run(program, {"x": x}, weights, ["-O0"]))
