"""Attention on the plain and tuned paths, against NumPy in float64."""

import numpy as np
import pytest
from command import EXIT_REFUSED, EXIT_RUNTIME, check, check_fails, main_of, run
from direct_sums import softmax
from tuned import INSTRUCTION_SETS, assert_planned, check_tuned, floats, plan_of

BLOCKS = "nn.attention [blocks of queries,"


def attention(q, k, v, mask=0, scale=0.3):
    k, v = (m.astype("float64").repeat(q.shape[1] // m.shape[1], 1) for m in (k, v))
    scores = q @ k.swapaxes(2, 3) * scale + mask
    return np.nan_to_num(softmax(scores)) @ v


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
    check_tuned(
        body, expected, {"q": q, "k": k, "v": v}, {"mask": mask}, {BLOCKS: 1, "^transpose": 0}
    )


@pytest.mark.parametrize(("queries", "keys", "depth"), [(1, 700, 64), (2, 131, 21), (40, 300, 24)])
def test_a_cache_of_16_bits_is_not_widened_whole(queries, keys, depth):
    random = np.random.RandomState(keys)
    q = floats(random, 2, 6, queries, depth)
    k = floats(random, 2, keys, 2, depth).astype("float16")
    v = floats(random, 2, 2, keys, depth + 3).astype("float16")
    body = """%0 = cast(transpose(%k, axes=[0, 2, 1, 3]), dtype="float32");
      nn.attention(%q, %0, cast(%v, dtype="float32"), scale=0.3f)"""
    expected = attention(q, k.swapaxes(1, 2), v)
    check_tuned(body, expected, {"q": q, "k": k, "v": v}, {}, {BLOCKS: 1, "cast": 0})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_decoding_step_with_masked_chunks_and_uneven_scores(dtype):
    random = np.random.RandomState(1)
    q, k, v = (
        floats(random, *shape).astype(dtype)
        for shape in [(3, 8, 1, 32), (3, 2, 1000, 32), (3, 2, 1000, 5)]
    )
    mask = np.zeros((3, 1, 1, 1000), dtype)
    mask[0, ..., :700] = mask[1] = -np.inf
    mask[2, ..., 500:] = 200
    body = "nn.attention(%q, %k, %v, %mask, scale=0.3f, zero_nan=True)"
    check_rows(body, attention(q, k, v, mask), atol=1e-5, q=q, k=k, v=v, mask=mask)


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


@pytest.mark.parametrize("queries", [1, 5])
def test_zero_weights_still_meet_a_value_that_is_nan(queries):
    q, k = np.ones((1, 1, queries, 8), "float32"), np.ones((1, 1, 7, 8), "float32")
    v, mask = k.copy(), np.full(7, -np.inf, "float32")
    v[..., 3, 2] = np.nan
    body = "nn.attention(%q, %k, %v, %mask, scale=0.3f, zero_nan=True)"
    check_rows(body, attention(q, k, v, mask), q=q, k=k, v=v, mask=mask)


def test_heads_must_divide():
    q, k = np.zeros((1, 4, 2, 8), "float32"), np.zeros((1, 3, 2, 8), "float32")
    check_fails("nn.attention(%q, %k, %k)", EXIT_REFUSED, "heads", q=q, k=k)


def check_rows(body, expected, rtol=2e-6, atol=2e-6, is_tuned=True, **inputs):
    """On the plain path and each tuned one. Each element is judged beside its own size."""
    program = main_of(body, inputs)
    assert_planned(plan_of(program), {BLOCKS: int(is_tuned)})
    ways = [(["-O0"], {})] + [([], {"TVMLITE_SIMD": name}) for name in INSTRUCTION_SETS]
    for flags, environment in ways:
        (result,) = run(program, inputs, {}, flags, environment)
        np.testing.assert_allclose(result, expected, rtol, atol)


def windowed(options):
    return f"nn.attention(%q, %k, %v, %mask, True, %offsets, %lengths, scale=0.3f, {options})"


@pytest.mark.parametrize("queries", [1, 2, 7, 300])
@pytest.mark.parametrize("left, right", [(None, 0), (0, 0), (140, 0), (3, 200), (None, None)])
def test_keys_outside_the_window_are_never_used(queries, left, right):
    random = np.random.RandomState(queries)
    q, k, v = floats(random, 3, 2, queries, 8), *floats(random, 2, 3, 1, 400, 8)
    offsets, lengths = np.int64([390 - queries, -1, 135]), np.int64([390, 999, 200])
    mask = floats(random, queries, 400)
    ahead = np.arange(400) - np.arange(queries)[:, None] - offsets[:, None, None, None]
    seen = np.arange(400) < lengths[:, None, None, None]
    seen = seen & (-ahead <= (999 if left is None else left))
    seen = seen & (ahead <= (999 if right is None else right))
    expected = attention(q, k, v, np.where(seen, mask, -np.inf))
    k[~seen.any(2)], v[~seen.any(2)] = np.nan, np.inf
    body = windowed(f"left_window={left}, right_window={right}")
    inputs = dict(q=q, k=k, v=v, mask=mask, offsets=offsets, lengths=lengths)
    check_rows(body, expected, **inputs)
    check_tuned(body, expected, inputs, {}, [BLOCKS])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("queries", [2, 16_000])
def test_masks_that_are_alike_for_all_keys_are_not_spread(queries, dtype):
    random = np.random.RandomState(0)
    q, k, v = floats(random, 3, 1, 1, queries, 4).astype(dtype)
    mask = random.choice([0, 2, -np.inf], (queries, 1)).astype(dtype)
    keep = np.arange(queries)[:, None] % 3 > 0
    # A query sees its own key and the one before. One that keeps neither weighs them alike.
    lead = (q * (k - np.roll(k, 1, 2))).sum(-1, keepdims=True) * keep
    share = 1 / (1 + np.exp(-lead))
    share[..., 0, :] = 1
    expected = (share * v + (1 - share) * np.roll(v, 1, 2)) * np.isfinite(mask)
    inputs = dict(q=q, k=k, v=v, mask=mask, keep=keep)
    body = """nn.attention(%q, %k, %v, %mask, %keep, left_window=1, right_window=0, fill=-3f,
      zero_nan=True)"""
    (result,) = run(main_of(body, inputs), inputs, {}, ["--max-memory", "32M"])
    np.testing.assert_allclose(result, expected, atol=1e-5)


def test_extreme_offsets_and_windows():
    q, k, v = floats(np.random.RandomState(0), 3, 2, 1, 4, 8)
    most = 2**63 - 1
    inputs = dict(q=q, k=k, v=v, mask=np.float32(0), lengths=np.int64(most))
    expected = attention(q, k, v) * np.reshape([1, 0], (2, 1, 1, 1))
    body = windowed(f"left_window={most}i64, right_window=0")
    check_rows(body, expected, offsets=np.int64([most, -most]), **inputs)
    check_fails(body, EXIT_REFUSED, "offsets", offsets=np.int64([0, 0, 0]), **inputs)


@pytest.mark.parametrize("spoiled", ["q", "k", "v"])
@pytest.mark.parametrize("poison", [np.nan, np.inf, 3e38])
def test_a_token_reaches_only_the_rows_that_see_it(spoiled, poison):
    inputs = dict(zip("qkv", floats(np.random.RandomState(1), 3, 1, 2, 20, 8)))
    expected = attention(*inputs.values(), np.where(np.tri(20), 0, -np.inf))
    inputs[spoiled][0, 1, 15] = poison
    hidden = np.float32(np.where(np.tri(20), 0, -np.inf))
    for rule in ("right_window=0", "%mask, skip_masked=True"):
        body = f"""%0 = nn.attention(%q, %k, %v, {rule}, scale=0.3f);
          strided_slice(reshape(%0, newshape=[40, 8]), begin=[0], end=[35])"""
        check_rows(body, expected.reshape(40, 8)[:35], mask=hidden, **inputs)


def test_a_nan_that_a_row_sees_is_kept():
    q, k, v = floats(np.random.RandomState(2), 3, 1, 1, 6, 4)
    expected = attention(q, k, v, np.where(np.tri(6), 0, -np.inf))
    k[..., 4, 0], v[..., 2, 1] = np.nan, np.nan
    expected[..., 4:, :], expected[..., 2:, 1] = np.nan, np.nan
    body = "nn.attention(%q, %k, %v, scale=0.3f, right_window=0, skip_masked=True)"
    check_rows(body, expected, q=q, k=k, v=v)


@pytest.mark.parametrize("queries", [1, 9])
@pytest.mark.parametrize(
    "size, scale, value_size",
    [(1, 0.3, 3e38), (1e19, 1e-38, 1), (1e-25, 1e38, 1), (1e20, 1, 1), (1e15, 1e14, 1), (1, 0, 1)],
)
def test_nothing_overflows_where_the_result_fits(queries, size, scale, value_size):
    random = np.random.RandomState(3)
    q, k = (np.float32(floats(random, 1, 1, n, 64) * size) for n in (queries, 200))
    v = np.float32(abs(floats(random, 1, 1, 200, 5)) * value_size)
    body = f"nn.attention(%q, %k, %v, scale={float(scale)}f)"
    # An extreme scale is left to the plain kernel.
    is_tuned = 1e-15 < scale < 1e15
    check_rows(body, attention(q, k, v, scale=scale), is_tuned=is_tuned, q=q, k=k, v=v)


@pytest.mark.parametrize("queries", [1, 3])
def test_many_keys_are_summed_accurately(queries):
    q = np.ones((1, 1, queries, 1), "float32")
    k = np.full((1, 1, 100_000, 1), -1, "float32")
    k[..., 0, :] = 0
    v = np.tile(np.float32([0.1, 1 / 3, 1000.7]), (1, 1, 100_000, 1))
    check_rows("nn.attention(%q, %k, %v)", v[:, :, :queries], 3e-6, 0, q=q, k=k, v=v)


def test_a_large_mask_absorbs_the_scores():
    q, k, v = floats(np.random.RandomState(4), 3, 1, 1, 5, 4)
    expected = np.broadcast_to(v.mean(2, keepdims=True), v.shape)
    check_rows("nn.attention(%q, %k, %v, -1e9f)", expected, q=q, k=k, v=v)


@pytest.mark.parametrize("queries", [1, 9])
def test_softcap(queries):
    random = np.random.RandomState(5)
    q, (k, v), mask = (
        floats(random, 1, 2, queries, 8),
        floats(random, 2, 1, 2, 21, 8),
        floats(random, 21),
    )
    weights = np.exp(1.5 * np.tanh(np.float64(q) @ k.swapaxes(2, 3) * 2 / 1.5) + mask)
    body = "nn.attention(%q, %k, %v, %mask, scale=2f, softcap=1.5f)"
    check_rows(body, weights / weights.sum(-1, keepdims=True) @ v, q=q, k=k, v=v, mask=mask)


def test_a_cache_takes_new_rows_at_each_sequences_start():
    random = np.random.RandomState(6)
    cache, rows = floats(random, 2, 3, 4, 5), floats(random, 2, 3, 2, 5)
    expected = np.zeros((2, 3, 6, 5), "float32")
    for i, start in enumerate([4, 1]):
        expected[i, :, : start + 2] = np.concatenate([cache[i, :, :start], rows[i]], 1)
    body, inputs = "nn.update_cache(%cache, %rows, %starts, 6)", dict(cache=cache, rows=rows)
    check(body, expected, starts=np.int64([4, 1]), **inputs)
    for start in (-1, 5):
        check_fails(body, EXIT_RUNTIME, "from 0 to 4 tokens", starts=np.int64([0, start]), **inputs)


@pytest.mark.parametrize(("queries", "keys"), [(1, 300), (49, 49), (20, 700)])
@pytest.mark.parametrize("peak_value", [0, 3e38])
def test_keys_whose_weights_are_subnormal_still_count(queries, keys, peak_value):
    q, k = np.zeros((1, 2, queries, 8), "float32"), np.zeros((1, 2, keys, 8), "float32")
    v = abs(floats(np.random.RandomState(0), 1, 2, keys, 8)) * np.float32(1e30)
    mask = np.full((1, 1, 1, keys), -100, "float32")
    mask[..., 3], v[:, :, 3] = 0, peak_value
    inputs = {"q": q, "k": k, "v": v, "mask": mask}
    program = main_of("nn.attention(%q, %k, %v, %mask, scale=0.3f)", inputs)
    for name in INSTRUCTION_SETS:
        [found] = run(program, inputs, {}, [], {"TVMLITE_SIMD": name})
        np.testing.assert_allclose(found, attention(q, k, v, mask), rtol=1e-4)
