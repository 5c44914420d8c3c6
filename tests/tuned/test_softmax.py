"""Softmax along rows and columns of each length that has a kernel of its own."""

import numpy as np
import pytest
from direct_sums import softmax
from tuned import INSTRUCTION_SETS, Batch, assert_close

ROWS = [(1, 2), (3001, 1), (3001, 2), (3001, 7), (700, 16), (700, 17), (99, 49), (19, 257)]
COLUMNS = [(2, 2, 9001), (3, 16, 263), (50, 5, 8), (50, 5, 7), (2, 17, 40)]


def scores(shape):
    """Some are masked, and a few are NaN."""
    random = np.random.default_rng(shape)
    kinds = random.random(shape)
    x = np.where(kinds < 0.1, -np.inf, 500 + 9 * random.standard_normal(shape))
    return np.where(kinds > 0.9995, np.nan, x).astype("float32")


@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
def test_rows_and_columns_stay_apart(instruction_set):
    batch, inputs = Batch(), [scores(shape) for shape in ROWS + COLUMNS]
    for x in inputs:
        batch.add("nn.softmax(%x, axis=1)", {"x": x}, {})
    results = batch.run(instruction_set)
    assert_close(results, [softmax(x.astype("float64"), 1) for x in inputs], 1e-6)
    for shared, single in zip(batch.run(instruction_set, threads=3), results):
        np.testing.assert_array_equal(shared, single)
