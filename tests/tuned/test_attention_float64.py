"""Float64 attention by blocks, against NumPy in extended precision."""

import numpy as np
import pytest
from command import main_of, run, tvmlite
from direct_sums import softmax
from tuned import INSTRUCTION_SETS


def doubles(random, *shape):
    return random.uniform(-1, 1, shape)


def weighed(scores, v):
    return np.float64(softmax(scores) @ v)


def products(q, k):
    return np.longdouble(q) @ k.swapaxes(2, 3)


def check_blocks(body, expected, **inputs):
    program = main_of(body, inputs)
    assert "blocks of queries" in tvmlite("dis", "--plan", "-", stdin=program).stdout
    for name in INSTRUCTION_SETS:
        (result,) = run(program, inputs, env={"TVMLITE_SIMD": name})
        assert result.dtype == np.float64
        np.testing.assert_allclose(result, expected, rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize(
    ("queries", "keys", "depth"),
    [(1, 1, 1), (2, 300, 21), (16, 16, 32), (31, 1100, 9), (5, 7, 600)],
)
def test_heads_are_read_through_their_transposes(queries, keys, depth):
    random = np.random.RandomState(keys)
    q, k = doubles(random, 2, queries, 2, depth), doubles(random, 2, keys, 1, depth)
    v, mask = doubles(random, 2, keys, 2, depth + 3), doubles(random, 2, 1, 1, keys)
    heads = ", ".join(f"transpose(%{name}, axes=[0, 2, 1, 3])" for name in "qkv")
    scores = products(q.swapaxes(1, 2), k.swapaxes(1, 2)) / 4 + mask
    expected = weighed(scores, v.swapaxes(1, 2))
    check_blocks(f"nn.attention({heads}, %mask, scale=0.25f)", expected, q=q, k=k, v=v, mask=mask)


@pytest.mark.parametrize("queries", [1, 150])
def test_softcap_fill_and_window(queries):
    random = np.random.RandomState(queries)
    q, (k, v) = doubles(random, 1, 2, queries, 8), doubles(random, 2, 1, 2, 400, 8)
    keep = random.rand(queries, 400) < 0.7
    ahead = np.arange(400) - np.arange(queries)[:, None] - 200
    seen = (ahead <= 0) & (ahead >= -140)
    scores = np.where(keep, 1.5 * np.tanh(products(q, k) * 2 / 1.5), -3)
    expected = weighed(np.where(seen, scores, -np.inf), v)
    k[:, :, ~seen.any(0)], v[:, :, ~seen.any(0)] = np.nan, np.inf
    body = """nn.attention(%q, %k, %v, 0f64, %keep, 200i64, scale=2f, softcap=1.5f, fill=-3f,
      left_window=140, right_window=0)"""
    check_blocks(body, expected, q=q, k=k, v=v, keep=keep)


@pytest.mark.parametrize("queries", [1, 9])
def test_nothing_overflows_where_the_result_fits(queries):
    random = np.random.RandomState(0)
    q, k = doubles(random, 1, 1, queries, 8), doubles(random, 1, 1, 200, 8)
    v = abs(doubles(random, 1, 1, 200, 5)) * 1e308
    check_blocks("nn.attention(%q, %k, %v)", weighed(products(q, k), v), q=q, k=k, v=v)


def test_a_nan_reaches_the_rows_that_see_it_and_one_that_sees_nothing():
    q, k, v = doubles(np.random.RandomState(1), 3, 1, 1, 11, 4)
    mask = np.zeros((11, 11))
    expected = weighed(np.where(np.tri(11), products(q, k), -np.inf), v)
    k[..., 9, 0], v[..., 6, 1], mask[2] = np.nan, np.nan, -np.inf
    expected[..., 9:, :], expected[..., 6:, 1], expected[..., 2, :] = np.nan, np.nan, np.nan
    body = "nn.attention(%q, %k, %v, %mask, right_window=0)"
    check_blocks(body, expected, q=q, k=k, v=v, mask=mask)


def test_float32_heads_deeper_than_one_running_sum():
    q, k, v = np.float32(doubles(np.random.RandomState(2), 3, 1, 1, 70, 1100))
    inputs = {"q": q, "k": k, "v": v}
    (result,) = run(main_of("nn.attention(%q, %k, %v, scale=0.125f)", inputs), inputs)
    np.testing.assert_allclose(result, weighed(products(q, k) / 8, v), rtol=0, atol=5e-6)
