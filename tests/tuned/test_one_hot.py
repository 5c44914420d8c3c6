"""Products of one-hot rows, which pick rows of their weights."""

import numpy as np
import pytest
from command import main_of, run
from tuned import assert_close, assert_planned, check_tuned, floats, plan_of

DEPTH = 257
RANDOM = np.random.default_rng(0)
POSITIONS, TABLE = RANDOM.integers(-9, DEPTH + 9, (3, 200)), floats(RANDOM, DEPTH, 64)
COUNT = np.arange(DEPTH)
ONE_HOT = f'one_hot(%i, 1f, 0f, depth={DEPTH}, dtype="float32")'
COMPARED = 'cast(equal(%count, expand_dims(%i, axis=-1)), dtype="float32")'
FORMS = {
    "one_hot": f"matmul({ONE_HOT}, %w)",
    "dense": f"nn.dense({ONE_HOT}, transpose(%w))",
    "cast": f'matmul(cast(dyn.one_hot(%i, 1, 0, {DEPTH}), dtype="float32"), %w)',
    "equal": f"matmul({COMPARED}, %w)",
}


def one_hot(positions, count=COUNT):
    return (positions[..., None] == count).astype("float64")


@pytest.mark.parametrize("form", FORMS)
def test_rows_are_picked(form):
    weights, plan = {"w": TABLE, "count": COUNT}, {"take": 1, "gemm": 0}
    check_tuned(FORMS[form], one_hot(POSITIONS) @ TABLE, {"i": POSITIONS}, weights, plan)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint64"])
def test_positions_of_any_integer_dtype(dtype):
    positions = POSITIONS.astype(dtype)
    program = main_of(FORMS["one_hot"], {"i": positions, "w": TABLE})
    assert_planned(plan_of(program, {"w": TABLE}), ["take"])
    assert_close(run(program, {"i": positions}, {"w": TABLE}), [one_hot(positions) @ TABLE])


SPOILED = np.where(COUNT[:, None] + np.arange(64) == 0, np.float32("nan"), TABLE)
SQUARE = np.resize(POSITIONS, DEPTH)


@pytest.mark.parametrize(
    ("rows", "given", "expected"),
    [
        (ONE_HOT, {"w": SPOILED}, one_hot(POSITIONS) @ SPOILED),
        (ONE_HOT, {"i": POSITIONS / 2}, one_hot(POSITIONS / 2) @ TABLE),
        (ONE_HOT.replace("1f", "2f"), {}, 2 * one_hot(POSITIONS) @ TABLE),
        (ONE_HOT.replace("0f", "-1f"), {}, (2 * one_hot(POSITIONS) - 1) @ TABLE),
        (ONE_HOT.replace("depth", "axis=0, depth"), {"i": SQUARE}, one_hot(SQUARE).T @ TABLE),
        (COMPARED, {"count": COUNT // 2}, one_hot(POSITIONS, COUNT // 2) @ TABLE),
    ],
)
def test_other_products_stay(rows, given, expected):
    weights = {"i": POSITIONS, "w": TABLE, "count": COUNT, **given}
    program = main_of(f"matmul({rows}, %w)", weights)
    inputs = {"i": weights.pop("i")}
    assert_planned(plan_of(program, weights), {"take": 0, "gemm": 1})
    assert_close(run(program, inputs, weights), [expected])
