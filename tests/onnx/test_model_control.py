"""If, Loop, Scan, local functions and sequences."""

from pathlib import Path

import numpy as np
import pytest
from command import EXIT_REFUSED, EXIT_RUNTIME, assert_same, tvmlite
from onnx_model import (
    Reference,
    attempt_model,
    function,
    graph,
    model,
    node,
    run_model,
    values_like,
)

X = np.arange(12, dtype="float32").reshape(4, 3)
ONE = {"one": np.int64(1)}


def check(nodes, outputs, expected, constants=(), functions=(), **inputs):
    """Runs the graph with static shapes, with unknown ones, and as imported text."""
    for dynamic, flags in ((False, ["-O0"]), (False, []), (True, [])):
        main = graph(nodes, values_like(inputs, dynamic), outputs, constants)
        assert_same(run_model(model(main, functions=functions), inputs, flags), expected)
    Path("model.onnx").write_bytes(model(main, functions=functions))
    np.savez("in.npz", **inputs)
    assert tvmlite("import", "model.onnx", "-o", "model.tir").returncode == 0
    done = tvmlite("run", "model.tir", "-w", "model.safetensors", "-i", "in.npz", "-o", "out.npz")
    assert done.returncode == 0, done.stderr
    assert_same(list(np.load("out.npz").values()), expected)


def failure(nodes, functions=(), **inputs):
    main = graph(nodes, values_like(inputs), "y")
    done, _ = attempt_model(model(main, functions=functions), inputs)
    return done.returncode, done.stderr


@pytest.mark.parametrize("truth", [True, False])
def test_if_with_scopes_and_different_sizes(truth):
    weight = np.full((8, 3), 2, "float32")
    first = graph([node("Concat", "x w", "z", axis=0)], [], "z", {"w": weight})
    second = graph([node("Add", "x w", "z")], [], "z")
    nodes = [node("If", "c", "y", then_branch=first, else_branch=second)]
    expected = np.concatenate([X, weight]) if truth else X + 1
    check(nodes, "y", expected, {"w": np.float32(1)}, x=X, c=np.array([truth]))


def test_a_branch_that_shapes_rule_out_need_not_fit():
    squeezed = graph([node("Squeeze", "x axes", "z")], [], "z")
    nodes = [
        node("Shape", "x", "columns", start=1),
        node("Equal", "columns one", "c"),
        node("If", "c", "y", then_branch=squeezed, else_branch=graph([], [], "x")),
    ]
    main = graph(nodes, values_like({"x": X}), "y", {**ONE, "axes": np.int64([1])})
    assert_same(run_model(model(main), {"x": X}), X)


@pytest.mark.parametrize("scans", [False, True])
@pytest.mark.parametrize(
    ("trips", "starts", "stop", "steps"),
    [(5, None, 99, 5), (0, True, 99, 0), (-3, None, 99, 0), (9, False, 99, 0), (9, True, 2, 3)]
    + [(None, True, 10, 11)],
)
def test_loop(scans, trips, starts, stop, steps):
    step = [node("Add", "total i", "next"), node("Less", "i stop", "more")]
    body = graph(step, "i c total", ["more", "next", "next"][: 2 + scans])
    given = {"trips": trips, "starts": starts, "stop": stop, "first": 100}
    inputs = {name: np.array(item) for name, item in given.items() if item is not None}
    listed = [name if name in inputs else "" for name in ("trips", "starts", "first")]
    outputs = ["last", "all"][: 1 + scans]
    totals = 100 + np.cumsum(np.arange(steps))
    expected = [np.int64(100 + sum(range(steps))), totals][: 1 + scans]
    check([node("Loop", listed, outputs, body=body)], outputs, expected, **inputs)


def test_a_carried_value_may_grow():
    body = graph([node("Concat", "rows x", "longer", axis=0)], "i c rows", "c longer")
    nodes = [node("Loop", ["n", "", "x"], "y", body=body)]
    check(nodes, "y", np.tile(X, (4, 1)), x=X, n=np.array(3))


def test_nested_loops():
    inner = graph([node("Mul", "i j", "product")], "j d", "d product")
    outer = graph([node("Loop", ["n", ""], "row", body=inner)], "i c", "c row")
    nodes = [node("Loop", ["n", ""], "y", body=outer)]
    check(nodes, "y", np.outer(np.arange(5), np.arange(5)), n=np.array(5))


def test_a_long_loop_scans_with_few_calls_in_progress():
    nodes = [node("Loop", ["n", ""], "y", body=graph([], "i c", "c i"))]
    content = model(graph(nodes, [], "y", {"n": np.int64(50_000)}))
    assert_same(run_model(content, flags=["--max-call-depth", 30]), np.arange(50_000))


def test_a_carried_value_keeps_its_dtype():
    body = graph([node("Cast", "v", "w", to=6)], "i c v", "c w")
    status, message = failure([node("Loop", ["n", "", "x"], "y", body=body)], x=X[0], n=np.array(2))
    assert status == EXIT_REFUSED
    assert "of one dtype" in message


def test_scan_with_axes_and_directions():
    step = [node("Mul", "a b", "product"), node("Add", "state product", "next")]
    scan = node(
        "Scan",
        "zero x t",
        "last sums products",
        body=graph(step, "state a b", "next next product"),
        num_scan_inputs=2,
        scan_input_axes=[0, -1],
        scan_input_directions=[0, 1],
        scan_output_axes=[1, 0],
        scan_output_directions=[0, 1],
    )
    t = X.T + 1
    products = X * t.T[::-1]
    expected = [products.sum(0), products.cumsum(0).T, products[::-1]]
    check([scan], "last sums products", expected, zero=np.zeros(3, "float32"), x=X, t=t)


def test_scanned_inputs_have_one_length():
    body = graph([node("Add", "a b", "z")], "a b", "z")
    nodes = [node("Scan", "short long", "y", body=body, num_scan_inputs=2)]
    status, message = failure(nodes, short=X[:2], long=X)
    assert status == EXIT_RUNTIME
    assert "Scan node 0" in message


def test_local_functions():
    leaky = [node("LeakyRelu", "a", "b", alpha=Reference("slope")), node("Clip", "b low", "c")]
    twice = [node("Leaky", "a", "b", domain="local", slope=Reference("k")), node("Add", "b b", "c")]
    functions = [
        function("Leaky", "a low", "c", leaky, slope=0.5),
        function("Twice", "a", "c", twice),
    ]
    nodes = [
        node("Twice", "x", "a", domain="local", k=0.25),
        node("Twice", "x", "b", domain="local"),
        node("Leaky", "x low", "c", domain="local"),
    ]
    expected = [-X / 2, -X, np.maximum(-X / 2, -2)]
    check(nodes, "a b c", expected, {"low": np.float32(-2)}, functions, x=-X)


def test_recursive_and_exploding_functions_are_refused():
    def calls(name):
        return [node(name, "x", "t", domain="local"), node(name, "t", "y", domain="local")]

    doubling = [function(f"F{i}", "x", "y", calls(f"F{i + 1}")) for i in range(60)]
    for functions, words in (
        ([function("F0", "x", "y", calls("F0"))], "nest"),
        ([*doubling, function("F60", "x", "x", [])], "expand"),
    ):
        status, message = failure(calls("F0"), functions, x=X)
        assert status == EXIT_REFUSED
        assert words in message


def test_sequences():
    nodes = [
        node("SplitToSequence", "x", "rows", keepdims=0),
        node("SequenceAt", "rows last", "bottom"),
        node("SequenceErase", "rows one", "fewer"),
        node("SequenceInsert", "fewer bottom one", "changed"),
        node("ConcatFromSequence", "changed", "stacked", axis=1, new_axis=1),
        node("SequenceLength", "fewer", "count"),
        node("SequenceAt", "rows i", "chosen"),
        node("SplitToSequence", "x two", "parts", axis=1),
        node("SequenceAt", "parts one", "rest"),
    ]
    inputs = {"x": X, "i": np.array(2)}
    constants = {**ONE, "two": np.int64(2), "last": np.int64(-1)}
    main = graph(nodes, values_like(inputs), "stacked count chosen rest", constants)
    assert_same(run_model(model(main), inputs), [X[[0, 3, 2, 3]].T, np.int64(3), X[2], X[:, 2:]])


def test_a_loop_appends_to_a_sequence():
    step = [node("Gather", "x i", "row"), node("SequenceInsert", "rows row", "more")]
    nodes = [
        node("SequenceEmpty", [], "none"),
        node("Loop", ["n", "", "none"], "all", body=graph(step, "i c rows", "c more")),
        node("ConcatFromSequence", "all", "y", axis=0),
    ]
    check(nodes, "y", X[:3].ravel(), {"n": np.int64(3)}, x=X)


def test_optionals():
    nodes = [
        node("Optional", "x", "full"),
        node("Optional", [], "empty"),
        node("OptionalHasElement", "full", "a"),
        node("OptionalHasElement", "empty", "b"),
        node("OptionalGetElement", "full", "c"),
    ]
    check(nodes, "a b c", [np.True_, np.False_, X], x=X)
