"""The parts of the backend interface that ONNX's runner does not call."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx_model import graph, model, node, value

pytest.importorskip("onnx.helper")  # the folder tests/onnx would pass for `onnx` itself
onnx = pytest.importorskip("onnx")
tvmlite = pytest.importorskip("tvmlite")
backend = pytest.importorskip("tvmlite.backend")

X = np.float32([[1, -2], [3, 4]])


def unary(op_type):
    nodes = [node(op_type, "x", "y")]
    return onnx.load_from_string(model(graph(nodes, [value("x", "float32", [2, 2])], "y")))


@pytest.mark.parametrize("inputs", [X, [X], {"x": X}])
def test_inputs_come_alone_in_a_list_or_by_name(inputs):
    outputs = backend.run_model(unary("Neg"), inputs)
    assert outputs[0] is outputs["y"]
    assert_array_equal(outputs[0], -X, strict=True)


def test_too_many_inputs_are_refused():
    with pytest.raises(TypeError, match="found 2"):
        backend.run_model(unary("Neg"), [X, X])


def test_a_node_runs_by_itself():
    clip = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert_array_equal(backend.run_node(clip, [X, np.float32(2)])[0], np.minimum(X, 2))
    old_clip = onnx.helper.make_node("Clip", ["x"], ["y"], min=0.0)
    assert_array_equal(backend.run_node(old_clip, [X], opset_version=6)[0], np.maximum(X, 0))


def test_what_is_compatible():
    assert backend.is_compatible(unary("Neg"))
    assert not backend.is_compatible(unary("Blur"))
    assert not backend.is_compatible(unary("Neg"), "CUDA")
    with pytest.raises(tvmlite.UsageError, match="CUDA"):
        backend.prepare(unary("Neg"), "CUDA")
