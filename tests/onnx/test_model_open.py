"""Open ranks, sequences and --shape, from the command."""

from pathlib import Path

import numpy as np
import pytest
from command import EXIT_INPUT, EXIT_USAGE, tvmlite
from onnx_model import graph, model, node, value


def write(nodes, inputs, outputs="y"):
    Path("model.onnx").write_bytes(model(graph(nodes, inputs, outputs)))


def output(*words):
    done = tvmlite(*words)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[0]


def all_forms():
    for command, name in ("build", "model.tbc"), ("import", "model.tir"):
        assert tvmlite(command, "model.onnx", "-o", name).returncode == 0
    return "model.onnx", "model.tbc", "model.tir"


def test_open_ranks_survive_in_text_and_bytecode():
    write([node("Squeeze", "x", "y")], [value("x", "int32")])
    for name in all_forms():
        assert output("check", name).startswith("def @main(%x: Tensor[*, int32])")
        assert output("run", name, "-i", "x=[[[1],[2]]]") == "[1 2]"
        assert output("run", name, "-i", "x=[7]") == "7"
        assert output("run", name, "--fill", "ones", "--shape", "x=1x3") == "[1 1 1]"


def test_sequences_come_from_files_and_literals():
    nodes = [node("SequenceErase", "s", "y"), node("OptionalHasElement", "maybe", "has")]
    inputs = [value("maybe", "int32", [], "optional"), value("s", "int32", [None], "sequence")]
    write(nodes, inputs, "y has")
    items = [np.int64([1, 2]), np.int64([3]), np.int64([4])]
    np.savez("items.npz", *items)
    np.savez("named.npz", **{f"s.{i}": items[i] for i in (2, 0, 1)})
    np.savez("placed.npz", 0, *items)
    for name in all_forms():
        for given in "s=items.npz", "named.npz", "s=([1,2],[3],[4])":
            assert output("run", name, "-i", given) == "(Sequence([1 2], [3]), False)"
    assert output("run", "model.onnx", "-i", "placed.npz") == "(Sequence([1 2], [3]), True)"
    assert output("run", "model.onnx", "--fill", "ones") == "(Sequence(), False)"
    assert tvmlite("run", "model.onnx", "-i", "named.npz", "-o", "out.npz").returncode == 0
    assert [a.tolist() for a in np.load("out.npz").values()] == [[1, 2], [3], False]
    np.savez("gap.npz", **{"s.1": items[0], "other": items[0]})
    for words, message in [(["-i", "gap.npz"], "item 0 of the sequence"), ([], "s=FILE.npz")]:
        done = tvmlite("run", "model.onnx", *words)
        assert done.returncode == EXIT_INPUT and message in done.stderr


def test_shape_fixes_an_input():
    write([node("Squeeze", "x", "y")], [value("x", "int32")])
    signature = "def @main(%x: Tensor[(1, 3), int32]) -> Tensor[(3), int32]"
    assert output("check", "model.onnx", "--shape", "x=1x3") == signature
    assert output("check", "model.onnx", "--shape", "x=") == "def @main(%x: int32) -> int32"
    for command, name in ("build", "model.tbc"), ("import", "model.tir"):
        assert tvmlite(command, "model.onnx", "--shape", "x=1x3", "-o", name).returncode == 0
        assert output("check", name) == signature
    done = tvmlite("run", "model.onnx", "--fill", "ones")
    assert done.returncode == EXIT_INPUT and "--shape x=" in done.stderr


def test_a_shape_need_not_fit_the_branches_that_it_rules_out():
    write([node("Squeeze", "x", "y")], [value("x", "int32", ["a", "b"])])
    for name in all_forms():
        assert output("run", name, "--fill", "ones", "--shape", "x=1x3") == "[1 1 1]"
        assert tvmlite("run", name, "-i", "x=[[1]]", "--shape", "x=1x3").returncode == EXIT_INPUT


@pytest.mark.parametrize("stated", [None, ["n"]])
def test_a_shape_counts_strings(stated):
    write([node("Identity", "x", "y")], [value("x", str, stated)])
    for name in all_forms():
        assert output("run", name, "--fill", "zeros", "--shape", "x=2") == "['' '']"


def test_a_weight_needs_a_rank():
    write([node("Identity", "x", "y")], [value("x", "int32")])
    assert "of a known rank" in tvmlite("run", "model.onnx", "-w", "x=[1]").stderr
    assert output("run", "model.onnx", "-w", "x=[1]", "--shape", "x=?") == "[1]"
    write([node("Identity", "x", "y")], [value("x", "int32", [], "sequence")])
    assert "cannot bind" in tvmlite("build", "model.onnx", "-w", "x=(1,2)", "-o", "a.tbc").stderr


def test_shape_applies_to_text():
    Path("add.tir").write_text(
        "def @main(%a: Tensor[(n, ?), int32], %b: Tensor[(?, n), int32]) { %a + transpose(%b) }"
    )
    assert "%b: Tensor[(2, n), int32]" in output("check", "add.tir", "--shape", "b=2x?")
    done = tvmlite("run", "add.tir", "--fill", "ones", "--shape", "b=2x3")
    assert done.stdout.split() == ["[[2", "2]", "[2", "2]", "[2", "2]]"]


@pytest.mark.parametrize(
    "shape, status",
    [
        *((text, EXIT_USAGE) for text in ["x", "x=2x", "x=-1", "x=2,3", "x=" + "9" * 20]),
        *((text, EXIT_INPUT) for text in ["z=2", "x=2x2", "x=3"]),
    ],
)
def test_a_bad_shape(shape, status):
    write([node("Neg", "x", "y")], [value("x", "int32", [2])])
    assert tvmlite("check", "model.onnx", "--shape", shape).returncode == status
