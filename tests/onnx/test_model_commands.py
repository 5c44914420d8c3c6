"""Models through the commands: errors, names, and `tvmlite import`."""

from pathlib import Path

import numpy as np
import pytest
from command import EXIT_REFUSED, EXIT_RUNTIME, EXIT_USAGE, assert_same, tvmlite
from onnx_model import attempt_model, graph, model, node, run_model, value

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((3, 64), "float32")
W = RANDOM.standard_normal((64, 80), "float32")


def succeed(*words):
    done = tvmlite(*words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def save(main):
    Path("model.onnx").write_bytes(model(main))


def run_imported(**inputs):
    advice = succeed("import", "model.onnx", "-o", "model.tir")
    assert "tvmlite run model.tir -w model.safetensors" in advice
    np.savez("in.npz", **inputs)
    succeed("run", "model.tir", "-w", "model.safetensors", "-i", "in.npz", "-o", "out.npz")
    return list(np.load("out.npz").values())


@pytest.mark.parametrize("program", ["model.onnx", "model.tbc"])
def test_division_by_zero_names_the_node(program):
    inputs = [value(name, "int32", [4]) for name in "ab"]
    save(graph([node("Div", "a b", "c", name="quotient")], inputs, "c"))
    succeed("build", "model.onnx", "-o", "model.tbc")
    done = tvmlite("run", program, "-i", "a=[42,99,-50,7]", "-i", "b=[3,0,0,1]")
    assert done.returncode == EXIT_RUNTIME
    assert "zero" in done.stderr.splitlines()[0]
    assert 'model.onnx: Div node "quotient": a, b -> c' in done.stderr
    printed = succeed("run", program, "-i", "a=[42,99,-50,7]", "-i", "b=[3,2,4,1]")
    assert printed == "[ 14  49 -12   7]\n"


@pytest.mark.parametrize(
    ("faulty", "words"),
    [
        (node("MatMul", "x x", "y"), "MatMul node 1: x, x -> y"),
        (node("Add", "x", "y"), "Add needs 2 inputs"),
        (node("Softmax", "x", "y", axis=2), "an axis of a tensor of rank 2, but found 2"),
        (node("Softmax", "x", "y", axis=1.0), "attribute axis to be an integer"),
        (node("Concat", "x x", "y"), "Concat needs the attribute axis"),
        (node("Neg", "x", "y z"), "Neg is not supported with output 1"),
    ],
)
def test_a_refusal_names_the_node(faulty, words):
    main = graph([node("Abs", "x", "a"), faulty], [value("x", "float32", [2, 3])], "y")
    done, _ = attempt_model(model(main))
    assert done.returncode == EXIT_REFUSED
    assert words in done.stderr
    assert " node 1: " in done.stderr


def test_a_trace_names_the_nodes():
    nodes = [node("Neg", "x", "t", name="first"), node("Abs", "t", "y", name="second")]
    save(graph(nodes, [value("x", "int32", [])], "y"))
    first, second = tvmlite("run", "model.onnx", "-i", "x=2", "--trace").stderr.splitlines()
    assert 'Neg node "first": x -> t  negative' in first
    assert 'Abs node "second": t -> y  abs' in second


def test_every_missing_operator_is_listed():
    many = [f"Operator{i}" for i in range(60)]
    branch = graph([node("Rare", "x", "z"), node("Gelu", "x", "g", domain="vendor")], [], "z")
    nodes = [node(op_type, "x", "y") for op_type in ["Rare", "Add", "Neg", *many]]
    nodes.append(node("If", "x", "y", then_branch=branch))
    done, _ = attempt_model(model(graph(nodes, [], "y"), opset=6))
    assert done.returncode == EXIT_REFUSED
    assert "63 unsupported operators: Rare (2), Add of opset 6 (1), " in done.stderr
    assert all(f"{name} (1)" in done.stderr for name in [*many, "vendor.Gelu"])


def test_dimension_names_are_hints():
    inputs = [value(name, "float32", ["n", 4]) for name in "ab"]
    nodes = [
        node("Add", "a b", "sum"),
        node("Shape", "b", "rows", end=1),
        node("Concat", "rows rest", "shape", axis=0),
        node("Reshape", "a shape", "reshaped"),
        node("Shape", "a", "own", end=1),
        node("Equal", "own rows", "same"),
    ]
    main = graph(nodes, inputs, "sum reshaped same", {"rest": np.int64([-1])})
    a, b = X[:, :4], X[:1, :4]
    expected = [a + b, a.reshape(1, -1), np.array([False])]
    assert_same(run_model(model(main), {"a": a, "b": b}), expected)
    save(main)
    assert_same(run_imported(a=a, b=b), expected)


def test_import_keeps_the_names():
    nodes = [node("MatMul", "x layer.weight", "/layer/out:0"), node("Relu", "/layer/out:0", "y")]
    save(graph(nodes, [value("x", "float32", ["batch", 64])], "y", {"layer.weight": W}))
    assert_same(run_imported(x=X), np.maximum(X @ W, 0), atol=1e-5)
    text = Path("model.tir").read_text()
    assert "%x: Tensor[(batch, 64), float32]" in text
    assert '%"/layer/out:0" = matmul(%x, %layer.weight);' in text


@pytest.mark.parametrize(
    "name", ["input.1", "0", "a b", 'q"\\', "x=1", "two\nlines", "größe", "%x) {", "n" * 300]
)
def test_any_name_works(name):
    weights = {name + "é": W[0], name + "è": W[1], "__metadata__": W[2]}
    nodes = [node("Sum", [name, *weights], [name + "!"]), node("Neg", [name + "!"], "y")]
    save(graph(nodes, [value(name, "float32", [name])], "y", weights))
    succeed("import", "model.onnx", "-o", "model.tir")
    for program in (["model.onnx"], ["model.tir", "-w", "model.safetensors"]):
        succeed("run", *program, "-i", f"{name}=[2]", "-o", "y.npy")
        assert_same([np.load("y.npy")], -(2 + W[0] + W[1] + W[2]))


def test_tied_weights_are_stored_once():
    almost = W.T.copy()
    almost[-1, 3] += 1
    weights = {"w": W, "copy": W, "transposed": W.T, "almost": almost}
    nodes = [
        node("MatMul", "x w", "a"),
        node("MatMul", "a transposed", "b"),
        node("MatMul", "b copy", "c"),
        node("MatMul", "c almost", "y"),
    ]
    save(graph(nodes, [value("x", "float32", X.shape)], "y", weights))
    assert_same(run_imported(x=X), X @ W @ W.T @ W @ almost, atol=0.1)
    assert Path("model.safetensors").stat().st_size // W.nbytes == 2
    assert "transpose(" not in Path("model.tir").read_text()


def test_weights_that_differ_in_one_place_stay_apart():
    weights = {"a": np.zeros(1 << 18, "float32"), "b": np.zeros(1 << 18, "float32")}
    weights["b"][1000] = 1
    assert_same(run_model(model(graph([], [], "a b", weights))), list(weights.values()))


def test_a_failed_import_writes_nothing():
    save(graph([node("Rare", [], "y")], [], "y"))
    assert tvmlite("import", "model.onnx", "-o", "model.tir").returncode == EXIT_REFUSED
    assert tvmlite("import", "model.onnx", "-o", "model.onnx").returncode == EXIT_USAGE
    assert [path.name for path in Path().iterdir()] == ["model.onnx"]
