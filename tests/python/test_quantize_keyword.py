"""The `quantize` keyword."""

import pickle

import numpy as np
import pytest

import tvmlite

LAYER = (
    "def @main(%w: Tensor[(64, 128), float32], %x: Tensor[(?, 128), float32]) { nn.dense(%x, %w) }"
)
W, X = np.split(np.float32(np.random.default_rng(0).normal(size=(70, 128))), [64])


@pytest.mark.parametrize(("kind", "least", "most"), [("int8", 1e-3, 0.012), ("int4", 0.03, 0.09)])
def test_a_quantised_module_and_its_copies(tmp_path, kind, least, most):
    module = tvmlite.compile(LAYER, weights={"w": W}, quantize=kind)
    found = module(X)
    assert least < np.linalg.norm(found - X @ W.T) / np.linalg.norm(X @ W.T) < most
    module.save(tmp_path / "small.tbc")
    assert (tmp_path / "small.tbc").stat().st_size < W.nbytes / 3
    for copy in tvmlite.load(tmp_path / "small.tbc"), pickle.loads(pickle.dumps(module)):
        np.testing.assert_array_equal(copy(x=X), found)


@pytest.mark.parametrize("value", [8, True, "int2", "int8\0"])
def test_other_values_are_refused(value):
    with pytest.raises(tvmlite.Error, match="'int8', 'int4' or None"):
        tvmlite.compile(LAYER, quantize=value)
