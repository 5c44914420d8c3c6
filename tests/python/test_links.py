"""The keyword `links`."""

import pickle

import numpy as np
import pytest
from onnx_model import graph, model, node, value

import tvmlite


def save(path, nodes, inputs, outputs):
    path.write_bytes(model(graph(nodes, inputs, outputs)))
    return path


def test_a_module_no_longer_needs_its_linked_files(tmp_path):
    path = save(tmp_path / "m.onnx", [node("Neg", "x", "y")], [value("x", "int8", ["n"])], ["y"])
    (tmp_path / "p.tir").write_text("extern def @net; def @main(%x, %w) { @net(%x) * @net(%w) }")
    module = tvmlite.load(tmp_path / "p.tir", links={"net": path}, weights={"w": [2]})
    path.unlink()
    for copy in module, pickle.loads(pickle.dumps(module)):
        assert copy([1, 2]).tolist() == [2, 4]


@pytest.mark.parametrize(
    "links, error",
    [
        (["net.onnx"], tvmlite.ArgumentTypeError),
        ({"net": 1}, tvmlite.ArgumentTypeError),
        ({1: "net.onnx"}, tvmlite.ArgumentTypeError),
        ({"net": "missing.onnx"}, tvmlite.InputError),
        ({}, tvmlite.ProgramError),
    ],
)
def test_bad_links(links, error):
    with pytest.raises(error):
        tvmlite.compile("extern def @net; @net()", links=links)


def test_state_passes_through_a_linked_model(tmp_path):
    """The cache that it appends to starts empty, and its other state as zeros."""
    nodes = [node("Concat", "seen x", "all", axis=1), node("Add", "sum x", "total")]
    shapes = {"x": ["batch", 1], "seen": ["batch", "length"], "sum": ["batch", "width"]}
    inputs = [value(name, "float32", shape) for name, shape in shapes.items()]
    path = save(tmp_path / "m.onnx", nodes, inputs, ["all", "total"])
    program = """
    extern def @net;
    def @main(%x, %seen, %sum) { let %r = @net(%x, %seen, %sum); (%r.0, %r.1, %r.0, %r.1 * 2f) }"""
    step = tvmlite.compile(program, links={"net": path}).stateful({0: "seen", 1: "sum"})
    results = [step(np.float32([[x]])) for x in (1, 2, 3)]
    assert [result.tolist() for result in results[-1]] == [[[1, 2, 3]], [[12]]]
