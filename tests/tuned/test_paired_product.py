"""Products that pair their terms add data to weights, so unlike sizes must not cost accuracy."""

import numpy as np
import pytest
from command import main_of, run
from tuned import INSTRUCTION_SETS, assert_close, floats

ROWS, DEPTH, COLUMNS = 50, 700, 150


def operands(seed):
    random = np.random.RandomState(seed)
    return random, floats(random, ROWS, DEPTH), floats(random, COLUMNS, DEPTH)


def products(x, w):
    """With constant weights and without, on each instruction set."""
    program = main_of("nn.dense(%x, %w)", {"x": x, "w": w})
    for name in INSTRUCTION_SETS:
        yield run(program, {"x": x}, {"w": w}, ["--threads", 2], {"TVMLITE_SIMD": name})[0]
    yield run(program, {"x": x, "w": w})[0]


def assert_accurate(x, w):
    """Each sum is as near as its own terms allow, and NaN and infinity are where they belong."""
    with np.errstate(invalid="ignore"):
        terms = x.astype("float64")[:, None] * w
        expected, magnitudes = terms.sum(2), np.abs(terms).sum(2)
    finite = np.isfinite(expected)
    for got in products(x, w):
        np.testing.assert_array_equal(got[~finite], expected[~finite])
        assert (np.abs(got[finite] - expected[finite]) <= 2e-6 * magnitudes[finite]).all()


@pytest.mark.parametrize(("row_powers", "column_powers"), [(3, 3), (25, 4), (4, 10)])
def test_rows_and_columns_of_any_size(row_powers, column_powers):
    random, x, w = operands(row_powers)
    x *= 10 ** (row_powers * floats(random, ROWS, 1))
    w *= 10 ** (column_powers * floats(random, COLUMNS, 1))
    assert_accurate(x, w)


def test_features_in_unlike_units():
    random, x, w = operands(0)
    units = 10 ** (6 * floats(random, DEPTH))
    assert_accurate(x * units, w / units)


def test_large_elements_that_the_weights_ignore():
    _, x, w = operands(1)
    x[::3, 30:32], x[20:40, 600] = 1e5, -3e4
    w[:, 30:32] = w[:, 600] = 0
    assert_accurate(x, w)


def test_a_small_column_does_not_hide_the_errors_of_large_ones():
    random, x, w = operands(6)
    x[:, 3] *= 1e6
    w[:, 3] /= 1e6
    w[5::16] = 1e-12 * floats(random, 10, DEPTH)
    for got in products(x, w):
        assert_close([got], [x.astype("float64") @ w.T])


def test_constant_stretches_that_barely_overlap():
    """Their roundings all fall the same way."""
    random = np.random.RandomState(7)
    x, w = (np.repeat(2 + floats(random, count, 1), 528, 1) for count in (ROWS, COLUMNS))
    x[:, 266:] = w[:, :262] = 0
    assert_accurate(x, w)


def test_rows_and_columns_of_zeros_give_zeros():
    _, x, w = operands(2)
    x[7] = x[30:45] = w[3] = w[140] = 0
    assert_accurate(x, w)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_keeps_to_its_row_or_column(value):
    _, x, w = operands(3)
    x[4, 0] = x[5, 1] = x[49, 699] = w[70, 301] = value
    assert_accurate(x, w)


def test_weights_that_select_are_exact():
    random, x, _ = operands(4)
    chosen = random.permutation(DEPTH)[:COLUMNS]
    for got in products(x, np.eye(DEPTH, dtype="float32")[chosen]):
        np.testing.assert_array_equal(got, x[:, chosen])


@pytest.mark.parametrize("unit", [1, 0.25])
def test_whole_numbers_are_exact(unit):
    _, x, w = operands(5)
    x, w = np.round(3000 * np.abs(x)), np.round(3 * w + 2) * np.float32(unit)
    for got in products(x, w):
        np.testing.assert_array_equal(got, x.astype("float64") @ w.T)


@pytest.mark.parametrize(("data", "weights"), [(3e38, 1e-10), (1e-42, 1e5)])
def test_data_at_the_ends_of_the_range(data, weights):
    _, x, w = operands(8)
    x, w = x * np.float32(data), w * np.float32(weights)
    expected = x.astype("float64") @ w.T
    for got in products(x, w):
        assert_close([got], [expected])
    any_rows = main_of("nn.dense(%x, %w)", {"x": x, "w": w}).replace(f"({ROWS},", "(?,")
    assert_close(run(any_rows, {"x": x[:1]}, {"w": w}), [expected[:1]])
