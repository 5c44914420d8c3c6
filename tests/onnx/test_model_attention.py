"""Attention and its relatives, in the default domain and in com.microsoft."""

import numpy as np
import pytest
from draws import floats, rng
from onnx_model import check_node, check_node_fails

MICROSOFT = dict(domain="com.microsoft", atol=1e-5)


def split(x, heads):
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def merge(x):
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)


def attend(q, k, v, mask=0, cap=None):
    """The result, and the scores at each stage."""
    k, v = (a.repeat(q.shape[1] // a.shape[1], 1) for a in (k, v))
    scaled = q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])
    capped = cap * np.tanh(scaled / cap) if cap else scaled
    weights = np.exp(capped + mask)
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-30)
    return [a.astype("float32") for a in (weights @ v, scaled, capped, capped + mask, weights)]


def only(allowed):
    return np.where(allowed, 0, -np.inf)


def rotate(x, cos, sin, interleaved):
    """On the last axis, as a product of complex numbers."""
    pairs = cos.shape[-1]
    a, b = (
        np.arange(2 * pairs).reshape(-1, 2).T
        if interleaved
        else np.arange(2 * pairs).reshape(2, -1)
    )
    turned, result = (x[..., a] + 1j * x[..., b]) * (cos + 1j * sin), x.copy()
    result[..., a], result[..., b] = turned.real, turned.imag
    return result


def test_causal_grouped_attention_with_a_cache():
    q, k, v = floats(2, 3, 16), floats(2, 3, 8), floats(2, 3, 12)
    past, mask = [floats(2, 2, 2, 4), floats(2, 2, 2, 6)], floats(3, 5)
    present = [np.concatenate([old, split(new, 2)], 2) for old, new in zip(past, (k, v))]
    result = attend(split(q, 4), *present, mask + only(np.tri(3, 5, 2)))[0]
    options = dict(q_num_heads=4, kv_num_heads=2, is_causal=1, atol=1e-5)
    check_node("Attention", [q, k, v, mask, *past], [merge(result), *present], 23, **options)


@pytest.mark.parametrize("stage", range(4))
def test_scores_at_each_stage(stage):
    q, k, v, mask = floats(1, 4, 2, 4), floats(1, 2, 3, 4), floats(1, 2, 3, 4), floats(2, 3)
    result, *scores = attend(q, k, v, mask, cap=2)
    options = dict(softcap=2.0, qk_matmul_output_mode=stage, atol=1e-5)
    check_node("Attention", [q, k, v, mask], [result, k, v, scores[stage]], 23, **options)


def test_short_masks_and_key_counts_hide_the_last_keys():
    q, k, v = floats(2, 1, 2, 4), floats(2, 1, 4, 4), floats(2, 1, 4, 4)
    allowed = np.array([[[[1, 0, 1, 0]]], [[[1, 0, 0, 0]]]])
    inputs = [q, k, v, np.array([[True, False, True]]), None, None, np.int64([4, 2])]
    check_node("Attention", inputs, attend(q, k, v, only(allowed))[0], 24, atol=1e-5)


@pytest.mark.parametrize("stage", [2, 3])
@pytest.mark.parametrize("causal, left, right", [(1, -1, -1), (1, 1, 2), (0, 1, 2), (0, -1, 0)])
def test_windows_over_a_cache_that_is_kept_outside(stage, causal, left, right):
    q, k, v, counts = floats(2, 2, 3, 4), floats(2, 1, 7, 4), floats(2, 1, 7, 4), np.int64([6, 2])
    ends = counts.reshape(2, 1, 1, 1)
    ahead = np.arange(7) - (np.arange(3)[:, None] + ends - 3)
    allowed = (np.arange(7) < ends) & (ahead <= (0 if causal else right))
    result, *scores = attend(q, k, v, only(allowed & (left < 0 or -ahead <= left)))
    k[0, :, 6:] = v[0, :, 6:] = k[1, :, 2:] = v[1, :, 2:] = np.nan
    options = dict(is_causal=causal, left_window_size=left, right_window_size=right, atol=1e-5)
    inputs, expected = [q, k, v, None, None, None, counts], [result, k, v, scores[stage]]
    check_node("Attention", inputs, expected, 25, qk_matmul_output_mode=stage, **options)


@pytest.mark.parametrize("cap", [0.0, 2.0])
@pytest.mark.parametrize("form", [np.bool_, lambda allowed: np.float32(only(allowed))])
def test_a_query_with_no_key_gives_zeros(form, cap):
    (q, k, v), padding = floats(3, 1, 2, 4, 4), np.arange(4) >= 2
    result = attend(q, k, v, only(padding * np.tri(4)), cap)[0]
    assert not result[:, :, :2].any()
    check_node("Attention", [q, k, v, form(padding)], result, 23, is_causal=1, softcap=cap)


def test_a_scale_of_zero_is_not_the_default():
    q, k, v = floats(3, 1, 1, 3, 4)
    check_node("Attention", [q, k, v], attend(0 * q, k, v)[0], 23, scale=0.0)


def test_float16_scores_may_be_beyond_its_range():
    q, k = np.full((2, 1, 1, 2, 4), 60000, "float16")
    v = np.float16([[[[60000], [64000]]]])
    past = [k, np.float32(v)]
    expected = [np.full_like(v, 62000), np.tile(k, (2, 1)), np.tile(past[1], (2, 1))]
    check_node("Attention", [q, k, past[1], None, *past], expected, 23)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("pairs", [2, 4])
def test_rotary_embedding(interleaved, pairs):
    x, cos, sin = floats(2, 3, 16), floats(9, pairs), floats(9, pairs)
    places = rng.integers(0, 9, (2, 3))
    turned = rotate(split(x, 2), cos[places][:, None], sin[places][:, None], interleaved)
    options = dict(interleaved=interleaved, rotary_embedding_dim=2 * pairs, num_heads=2)
    check_node("RotaryEmbedding", [x, cos, sin, places], merge(turned), 23, **options)
    inputs = [split(x, 2), places, cos, sin]
    check_node("RotaryEmbedding", inputs, turned, **options, **MICROSOFT)
    inputs[2:] = (np.hstack([table, floats(9, 4 - pairs)]) for table in (cos, sin))
    check_node("RotaryEmbedding", inputs, turned, **options, **MICROSOFT)


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
def test_linear_attention(rule):
    q, k, v, past = floats(1, 4, 6), floats(1, 4, 3), floats(1, 4, 2), floats(1, 1, 3, 2)
    decay = -abs(floats(1, 4, 3)) if "gated" in rule else None
    rate = floats(1, 4, 1) if "delta" in rule else None
    state, rows = past[0, 0], []
    for t in range(4):
        state = state if decay is None else state * np.exp(decay[0, t, :, None])
        written = v[0, t] if rate is None else rate[0, t] * (v[0, t] - k[0, t] @ state)
        state = state + np.outer(k[0, t], written)
        rows.append((q[0, t].reshape(2, 3) @ state).ravel() / np.sqrt(3))
    expected = [np.float32([rows]), state[None, None]]
    options = dict(update_rule=rule, q_num_heads=2, kv_num_heads=1, atol=1e-5)
    check_node("LinearAttention", [q, k, v, past, decay, rate], expected, 27, **options)


@pytest.mark.parametrize("steps", [0, 3])
def test_linear_attention_with_more_value_heads_and_every_state(steps):
    (q, k), v, past = floats(2, 1, steps, 2, 3), floats(1, steps, 4, 2), floats(1, 4, 3, 2)
    q, k, v = np.float16(q), np.float16(k), np.float16(v)
    written = np.einsum("bthk,bthv->bthkv", np.float32(k).repeat(2, 2), v)
    states = past[:, None] + written.cumsum(1)
    rows = np.einsum("bthk,bthkv->bthv", q.repeat(2, 2), states).reshape(1, steps, 8)
    inputs = [q.reshape(1, steps, 6), k.reshape(1, steps, 6), v.reshape(1, steps, 8), past]
    heads = dict(q_num_heads=2, kv_num_heads=2, v_num_heads=4)
    options = dict(update_rule="linear", scale=1.0, chunk_size=2, rtol=1e-3, atol=1e-5, **heads)
    expected = [np.float16(rows), past + written.sum(1), states]
    check_node("LinearAttention", inputs, expected, 27, **options)


@pytest.mark.parametrize("length", [0, 4])
@pytest.mark.parametrize("taps, dilation", [(1, 1), (3, 1), (3, 3)])
def test_causal_conv_carries_its_last_inputs(taps, dilation, length):
    x, w, past = floats(2, 3, length), floats(3, 1, taps), floats(2, 3, (taps - 1) * dilation)
    whole = np.concatenate([past, x], 2)
    sums = sum(whole[:, :, i * dilation :][:, :, :length] * w[:, :, i] for i in range(taps))
    inputs, expected = [x, w, None, past], [sums, whole[:, :, length:]]
    check_node("CausalConvWithState", inputs, expected, 27, fixed=[1], dilation=dilation)


GROUPED = dict(num_heads=2, kv_num_heads=1, **MICROSOFT)


def grouped_step(tokens, count, past, *more):
    """The inputs for the last `count` tokens of a sequence's queries, keys and values."""
    total = tokens[0].shape[2]
    new = [merge(part[:, :, total - count :]) for part in tokens]
    return [*new, *past, np.int32([total - 1]), np.int32(total), *more]


def grouped_tokens(total):
    return [floats(1, heads, total, 4) for heads in (2, 1, 1)]


def with_spare_rows(cache, capacity, fill):
    spare = np.full((1, 1, capacity - cache.shape[2], 4), fill, "float32")
    return np.concatenate([cache, spare], 2)


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("count", [1, 3, 5])
def test_group_query_attention_leaves_spare_cache_rows_unread(causal, count):
    q, *cached = tokens = grouped_tokens(5)
    bias = floats(1, 2, 5, 5)
    result = attend(q, *cached, bias + only(np.tri(5, k=0 if causal else 5)), cap=2)[0]
    past = [with_spare_rows(part[:, :, :-count], 8, np.nan) for part in cached]
    inputs = grouped_step(tokens, count, past, None, None, None, bias[:, :, -count:])
    expected = [merge(result[:, :, -count:]), *(with_spare_rows(part, 8, 0) for part in cached)]
    check_node("GroupQueryAttention", inputs, expected, causal=causal, softcap=2.0, **GROUPED)


@pytest.mark.parametrize("count", [2, 5])
def test_group_query_attention_on_another_layers_cache(count):
    q, *cached = tokens = grouped_tokens(5)
    inputs = grouped_step(tokens, count, cached)
    inputs[1:3] = floats(2, 1, 0, 4)
    result = merge(attend(q, *cached, only(np.tri(5)))[0][:, :, -count:])
    check_node("GroupQueryAttention", inputs, [result, *cached], **GROUPED)


@pytest.mark.parametrize("capacity", [3, 5])
@pytest.mark.parametrize("total, count", [(2, 2), (9, 9), (5, 1), (6, 1), (11, 1), (13, 7)])
def test_a_sliding_cache_keeps_the_newest_tokens(capacity, total, count):
    def resident(part, length, fill):
        first = 0
        while length - first > capacity:
            first += capacity - 2
        return with_spare_rows(part[:, :, first:length], capacity, fill)

    q, *cached = tokens = grouped_tokens(total)
    result = attend(q, *cached, only(np.tri(total) - np.tri(total, k=-3)))[0][:, :, -count:]
    inputs = grouped_step(tokens, count, [resident(a, total - count, np.nan) for a in cached])
    expected = [merge(result), *(resident(part, total, 0) for part in cached)]
    options = dict(sliding_window_cache=1, local_window_size=3, **GROUPED)
    check_node("GroupQueryAttention", inputs, expected, **options)


@pytest.mark.parametrize("past_length, places", [(0, [4, 5, 6]), (2, [4, 0, 8])])
def test_a_prompt_counts_on_from_its_first_position(past_length, places):
    q, k, v = tokens = grouped_tokens(past_length + 3)
    cos, sin = floats(2, 9, 2)
    past = [k[:, :, :-3], v[:, :, :-3]]
    inputs = grouped_step(tokens, 3, past, cos, sin, np.int64([[4, 0, 8]]))
    q, new = (rotate(part[:, :, -3:], cos[places], sin[places], 0) for part in (q, k))
    k = np.concatenate([past[0], new], 2)
    result = merge(attend(q, k, v, only(np.tri(3, past_length + 3, past_length)))[0])
    check_node("GroupQueryAttention", inputs, [result, k, v], fixed=[7, 8], do_rotary=1, **GROUPED)


def test_group_query_attention_decodes_sequences_of_different_lengths():
    new, past = floats(2, 1, 16), [floats(2, 1, 3, 4), floats(2, 1, 3, 4)]
    cos, sin, last = floats(9, 2), floats(9, 2), np.int32([1, 3])
    q, k, v = np.split(split(new, 4), [2, 3], 1)
    q, k = (rotate(a, cos[last, None, None], sin[last, None, None], 0) for a in (q, k))
    present = [np.concatenate([old, np.zeros_like(k)], 2) for old in past]
    present[0][[0, 1], :, last], present[1][[0, 1], :, last] = k[:, :, 0], v[:, :, 0]
    present[0][0, :, 2] = present[1][0, :, 2] = 0
    ages = last[:, None, None, None] - np.arange(4)
    result = attend(q, *present, only((ages >= 0) & (ages < 3)))[0]
    inputs = [new, None, None, *past, last, np.int32(4), cos, sin]
    options = dict(num_heads=2, kv_num_heads=1, do_rotary=1, local_window_size=3, **MICROSOFT)
    check_node("GroupQueryAttention", inputs, [merge(result), *present], fixed=[7, 8], **options)


@pytest.mark.parametrize("padding", [np.int32([3, 2]), np.int32([[1, 1, 1], [1, 1, 0]])])
def test_padded_self_attention(padding):
    x, w, bias = floats(2, 3, 4), floats(4, 12) / 2, floats(12)
    allowed = np.arange(3) < np.reshape([3, 2], (2, 1, 1, 1))
    heads = (split(part, 2) for part in np.split(x @ w + bias, 3, 2))
    result = merge(attend(*heads, only(allowed * np.tri(3)))[0])
    options = dict(num_heads=2, unidirectional=1, **MICROSOFT)
    check_node("Attention", [x, w, bias, padding], result, **options)
    inputs = [*np.split(x @ w, 3, 2), bias, padding]
    check_node("MultiHeadAttention", inputs, result, fixed=[0], **options)


@pytest.mark.parametrize(
    "listed, allowed",
    [([3, 2, 1, 0], [[0, 1, 1], [1, 1, 0]]), ([3, 2, 0, 3, 6, 0, 3, 6], [[1, 1, 1], [1, 1, 0]])]
    + [([[-1, 2, 1], [1, 1, 0]], [[0, 1, 1], [1, 1, 0]])],
)
def test_other_forms_of_padding(listed, allowed):
    x, w = floats(2, 3, 4), floats(4, 12) / 2
    heads = (split(part, 2) for part in np.split(x @ w, 3, 2))
    result = merge(attend(*heads, only(np.reshape(allowed, (2, 1, 1, 3))))[0])
    check_node("Attention", [x, w, None, np.int32(listed)], result, num_heads=2, **MICROSOFT)


@pytest.mark.parametrize("queries, keys", [(3, 5), (5, 3), (1, 4)])
def test_unidirectional_cross_attention(queries, keys):
    """The diagonal starts after the past keys, and the last query sees every key."""
    q, (k, v), past = floats(1, queries, 4), floats(2, 1, keys, 4), floats(2, 1, 1, 2, 4)
    allowed = np.tri(queries, keys + 2, 2)
    allowed[-1] = 1
    present = [np.concatenate([old, split(new, 1)], 2) for old, new in zip(past, (k, v))]
    expected = [merge(attend(split(q, 1), *present, only(allowed))[0]), *present]
    inputs, options = [q, k, v, None, None, None, *past], dict(num_heads=1, unidirectional=1)
    check_node("MultiHeadAttention", inputs, expected, **options, **MICROSOFT)


def test_a_bias_for_each_projection():
    parts, bias = floats(3, 2, 4, 6), floats(3, 6)
    expected = merge(attend(*(split(part + row, 2) for part, row in zip(parts, bias)))[0])
    check_node("MultiHeadAttention", [*parts, bias.ravel()], expected, num_heads=2, **MICROSOFT)


def test_queries_that_see_only_padding_weigh_all_keys_alike():
    q, k, v = floats(3, 2, 4, 6)
    padding = np.int32([[0, 0, 1, 1], [1, 1, 1, 0]])
    allowed = np.tri(4, dtype=bool) & (padding[:, None, None] > 0)
    expected = merge(attend(split(q, 2), split(k, 2), split(v, 2), only(allowed))[0])
    expected[0, :2] = v[0].mean(0)
    options = dict(num_heads=2, unidirectional=1, mask_filter_value=float(np.finfo("f4").min))
    check_node("MultiHeadAttention", [q, k, v, None, padding], expected, **options, **MICROSOFT)


@pytest.mark.parametrize("has_beams", [False, True])
def test_decoding_into_a_cache_with_room(has_beams):
    (q, k, v), caches = floats(3, 4, 1, 6), floats(2, 4, 2, 5, 3)
    sources = rng.integers(0, 2, (2, 2, 5), "int32")
    present = caches.copy()
    present[:, :, :, 3:4] = split(k, 2), split(v, 2)
    seen = present[:, :, :, :4].copy()
    for row, token in np.ndindex(4, 3 * has_beams):
        seen[:, row, :, token] = caches[
            :, row // 2 * 2 + sources[row // 2, row % 2, token], :, token
        ]
    result, scores, *_ = attend(split(q, 2), *seen)
    expected, length, sources = (
        [merge(result), *present, scores],
        np.int32([3]),
        sources if has_beams else None,
    )
    inputs = [q, k, v, None, None, None, *caches, length, sources]
    check_node("MultiHeadAttention", inputs, expected, num_heads=2, **MICROSOFT)
    inputs = [q, k, v, None, None, *caches, length, np.int32([2]), sources]
    options = dict(num_heads=2, past_present_share_buffer=1, output_qk=1, **MICROSOFT)
    check_node("DecoderMaskedMultiHeadAttention", inputs, expected, **options)


def test_a_filter_value_beyond_float16_stays_finite():
    q, k, v = np.float16(floats(3, 1, 2, 4))
    expected = np.float16(np.float32(v).mean(1, keepdims=True).repeat(2, 1))
    options = dict(num_heads=1, mask_filter_value=-1e30, rtol=1e-3, **MICROSOFT)
    check_node("MultiHeadAttention", [q, k, v, None, np.int32([0])], expected, **options)


@pytest.mark.parametrize(
    "mentions, options",
    [
        ("qk_output", dict(qk_output=1)),
        ("k_quant_type", dict(k_quant_type="PER_TENSOR")),
        ("local_window_size", dict(causal=0, local_window_size=2)),
        ("sliding_window_cache", dict(sliding_window_cache=1, local_window_size=3)),
        ("from 0 to 2 tokens in the cache, but found 4", {}),
    ],
)
def test_group_query_attention_refuses(mentions, options):
    inputs = grouped_step(grouped_tokens(5), 1, floats(2, 1, 1, 2, 4))
    heads = dict(num_heads=2, kv_num_heads=1, domain="com.microsoft")
    check_node_fails("GroupQueryAttention", inputs, mentions, **heads, **options)


def test_faults():
    x = floats(1, 2, 8)
    check_node_fails("Attention", [x, x, x], "positive q_num_heads", 23)
    check_node_fails(
        "Attention", [x[None]] * 3, "q_num_heads to be the input's 1", 23, q_num_heads=2
    )
    check_node_fails("Attention", [x[None]] * 3, "left_window_size", 25, left_window_size=-2)
    check_node_fails("LinearAttention", [x, x, x], "a decay and a beta", 27)
    options = dict(domain="com.microsoft", smooth_softmax=1)
    check_node_fails("GroupQueryAttention", [x, x, x], "smooth_softmax", **options)
