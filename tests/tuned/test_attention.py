"""Attention on the plain and tuned paths, against NumPy in float64."""

import numpy as np
import pytest
from command import EXIT_REFUSED, check, check_fails
from tuned import check_tuned, floats


def attention(q, k, v, mask=0, scale=0.3):
    k, v = (m.astype("float64").repeat(q.shape[1] // m.shape[1], 1) for m in (k, v))
    scores = q @ k.swapaxes(2, 3) * scale + mask
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.nan_to_num(weights / weights.sum(-1, keepdims=True)) @ v


@pytest.mark.parametrize(
    ("queries", "keys", "depth"),
    [(1, 1, 1), (1, 130, 64), (2, 9, 21), (16, 16, 32), (70, 1100, 40), (130, 75, 64)],
)
def test_heads_are_read_through_their_transposes(queries, keys, depth):
    random = np.random.RandomState(keys)
    q, k = floats(random, 2, queries, 6, depth), floats(random, 2, keys, 2, depth)
    v, mask = floats(random, 2, 2, keys, depth + 3), floats(random, 2, 1, 1, keys)
    swap = "axes=[0, 2, 1, 3]"
    body = f"""%0 = transpose(%q, {swap}); %1 = transpose(%k, {swap});
      transpose(nn.attention(%0, %1, %v, %mask, scale=0.3f), {swap})"""
    expected = attention(q.swapaxes(1, 2), k.swapaxes(1, 2), v, mask).swapaxes(1, 2)
    check_tuned(body, expected, {"q": q, "k": k, "v": v}, {"mask": mask})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("mask_shape", [(5, 7), (4, 5, 1), (3, 1, 5, 7)])
def test_a_row_with_every_key_masked_is_zero(mask_shape, dtype):
    random = np.random.RandomState(0)
    q, k, v = (
        floats(random, *shape).astype(dtype) for shape in [(1, 4, 5, 8), (1, 2, 7, 8), (1, 2, 7, 3)]
    )
    mask = floats(random, *mask_shape).astype(dtype)
    mask[..., 2, :] = -np.inf
    body = "nn.attention(%q, %k, %v, %mask, scale=0.3f, zero_nan=True)"
    check(body, attention(q, k, v, mask).astype(dtype), q=q, k=k, v=v, mask=mask)


def test_heads_must_divide():
    q, k = np.zeros((1, 4, 2, 8), "float32"), np.zeros((1, 3, 2, 8), "float32")
    check_fails("nn.attention(%q, %k, %k)", EXIT_REFUSED, "heads", q=q, k=k)
