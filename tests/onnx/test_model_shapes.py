"""The importer sees through the shape arithmetic that exporters write."""

from pathlib import Path

import numpy as np
import pytest
from command import assert_same, tvmlite
from onnx_model import graph, model, node, run_model, value

X = np.arange(2 * 5 * 12, dtype="float32").reshape(2, 5, 12)
CONSTANTS = {f"[{n}]": np.int64([n]) for n in (-1, 0, 4, 12)}
LEADING_DIMS = [node("Shape", "x", "leading", end=2)]


def listing(nodes, shape, expected, **constants):
    content = model(graph(nodes, [value("x", "float32", shape)], "y", {**CONSTANTS, **constants}))
    assert_same(run_model(content, {"x": X}), expected)
    Path("model.onnx").write_bytes(content)
    lines = tvmlite("dis", "model.onnx").stdout.splitlines()
    return "\n".join(line for line in lines if "//" not in line)


@pytest.mark.parametrize("shape", [X.shape, ["batch", "length", 12], [None, None, 12]])
def test_splitting_heads_needs_no_shape(shape):
    nodes = [
        *LEADING_DIMS,
        node("Concat", "leading [-1] [4]", "heads", axis=0),
        node("Reshape", "x heads", "y"),
    ]
    code = listing(nodes, shape, X.reshape(2, 5, 3, 4))
    assert "shape_of" not in code
    assert ", 3, 4), float32]" in code


def test_an_inferred_size_is_known_beside_swapped_dimensions():
    nodes = [
        *LEADING_DIMS,
        node("Gather", "leading swap", "swapped"),
        node("Concat", "swapped [-1] [4]", "heads", axis=0),
        node("Reshape", "x heads", "y", allowzero=1),
    ]
    code = listing(nodes, [None, None, 12], X.reshape(5, 2, 3, 4), swap=np.int64([1, 0]))
    assert "-> Tensor[(?, ?, 3, 4), float32]" in code


def test_expand_as_torchscript_writes_it():
    nodes = [
        *LEADING_DIMS,
        node("Concat", "[4] leading [-1]", "wanted", axis=0),
        node("Shape", "wanted", "rank"),
        node("ConstantOfShape", "rank", "ones", value=np.int64([1])),
        node("Mul", "ones [-1]", "keeps"),
        node("Equal", "wanted keeps", "is_kept"),
        node("Where", "is_kept ones wanted", "shape"),
        node("Expand", "x shape", "y"),
    ]
    code = listing(nodes, ["batch", "length", 12], np.stack([X] * 4))
    assert "-> Tensor[(4, batch, length, 12), float32]" in code
    assert "where" not in code


def test_keys_transposed_with_merged_batches():
    nodes = [
        node("Unsqueeze", "x [0]", "heads"),
        node("Neg", "heads", "keys"),
        node("Shape", "keys", "batches", end=2),
        node("Shape", "keys", "length", start=2, end=3),
        node("Concat", "[-1] length [12]", "merging", axis=0),
        node("Reshape", "keys merging", "merged"),
        node("Transpose", "merged", "swapped", perm=[0, 2, 1]),
        node("Concat", "batches [12] length", "parting", axis=0),
        node("Reshape", "swapped parting", "y"),
    ]
    assert " = dyn.reshape" not in listing(nodes, [None, None, 12], -X[None].swapaxes(2, 3))
