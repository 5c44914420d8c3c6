"""Attention, in the forms that exporters and front ends write."""

import numpy as np
import pytest
from arrays import sample
from command import EXIT_RUNTIME, attempt, check_fails
from direct_sums import softmax
from patterns import check_becomes, check_is_not, check_values, declare

Q, K, V = (sample("float32", 2, 4, n, 8, seed=i) for i, n in enumerate([5, 7, 7]))
MASK = sample("float32", 2, 1, 5, 7)
KEEP = np.tri(5, 7, 1, dtype=bool)
SWAP = "axes=[0, 1, 3, 2]"
SCORES = f"matmul(%q, transpose(%k, {SWAP}))"
UNKNOWN = dict.fromkeys("qkvm", "?, ?, ?, ?")


def scores(q=Q, k=K):
    return q.astype("float64") @ k.swapaxes(-1, -2)


def attend(text):
    return f"matmul(nn.softmax({text}), %v)"


@pytest.mark.parametrize(
    "text",
    [
        f"{SCORES} / 4f + %m",
        f"%m + 0.25f * {SCORES}",
        f"matmul(%q * 0.5f, transpose(%k, {SWAP}) * 0.5f) + %m",
        "matmul(%q / 2f, %k, transpose_b=True) * 0.5f + %m",
    ],
)
def test_scales_and_a_mask(text):
    expected = softmax(scores() / 4 + MASK) @ V
    check_becomes("nn.attention", attend(text), expected, UNKNOWN, q=Q, k=K, v=V, m=MASK)


def test_several_masks_are_added_first():
    bias = sample("float32", 4, 1, 7)
    expected = softmax(scores() + bias + MASK) @ V
    body = attend(f"{SCORES} + %b + %m")
    check_becomes("add nn.attention", body, expected, q=Q, k=K, v=V, b=bias, m=MASK)


@pytest.mark.parametrize(
    ("q", "k", "v"),
    [
        (Q[:1], K, V[:1]),
        (Q[:, :1], K, V),
        (Q, K[:, :1], V),
        (Q, K, V[:, :1]),
        (Q[:, :, :1], K, V),
        (Q, K[:, :, :1], V),
        (Q[:, :1], K[:, :1], V[:, :1]),
    ],
)
def test_any_unknown_size_may_broadcast(q, k, v):
    mask = sample("float32", 2, 4, 5, 7)
    expected = softmax(scores(q, k) + mask) @ v
    check_becomes(
        "nn.attention", attend(f"{SCORES} + %m"), expected, UNKNOWN, q=q, k=k, v=v, m=mask
    )


def test_heads_that_only_divide_are_still_an_error():
    check_fails(attend(SCORES), EXIT_RUNTIME, "broadcast", "qkv", q=Q, k=K[:, :2], v=V[:, :2])


def test_a_row_with_every_key_masked():
    mask = np.where(np.tri(5, 7, -1), 0, -np.inf).astype("float32")
    weights = softmax(scores() + mask)
    inputs = {"q": Q, "k": K, "v": V, "m": mask}
    zeroed = f"let %w = nn.softmax({SCORES} + %m); matmul(where(isnan(%w), {{}}, %w), %v)"
    check_becomes("nn.attention", attend(f"{SCORES} + %m"), weights @ V, **inputs)
    check_becomes("nn.attention", zeroed.format("0f"), np.nan_to_num(weights) @ V, **inputs)
    check_is_not("nn.attention", zeroed.format("1f"), np.nan_to_num(weights, nan=1) @ V, **inputs)


@pytest.mark.parametrize(
    "text", [f"where(%keep, {SCORES} / 4f, -9f)", f"where(logical_not(%keep), -9f, {SCORES} / 4f)"]
)
@pytest.mark.parametrize("keep", [KEEP, KEEP[:, 5:6]])
def test_a_key_that_where_hides_may_be_nan(text, keep):
    k = K.copy()
    k[0, 1, 6] = np.nan
    expected = softmax(np.where(keep, scores(k=k) / 4, -9) + MASK) @ V
    assert np.isfinite(expected[:, :, :4]).all()
    left = check_values(attend(f"{text} + %m"), expected, q=Q, k=k, v=V, m=MASK, keep=keep)
    assert (left["nn.attention"], left["where"]) == (1, 0)


def test_a_mask_that_is_expanded_to_the_shape_of_the_scores():
    body = f"let %s = {SCORES} / 4f; " + attend("where(expand(%keep, shape_of(%s)), %s, -9f)")
    expected = softmax(np.where(KEEP, scores() / 4, -9)) @ V
    dims = {"q": "n, 4, ?, 8", "k": "n, 4, ?, 8"}
    left = check_values(body, expected, dims, q=Q, k=K, v=V, keep=KEEP)
    assert (left["nn.attention"], left["matmul"]) == (1, 0)


def test_heads_stay_in_the_transposes_that_the_kernel_reads_through():
    q, k, v = (m.swapaxes(1, 2) for m in (Q, K, V))
    body = """let %s = matmul(transpose(%q, axes=[0, 2, 1, 3]), transpose(%k, axes=[0, 2, 3, 1]));
      matmul(nn.softmax(%s), transpose(%v, axes=[0, 2, 1, 3]))"""
    names = "transpose transpose transpose nn.attention"
    check_becomes(names, body, softmax(scores()) @ V, q=q, k=k, v=v)


@pytest.mark.parametrize(
    "weights",
    [
        "reshape(nn.dropout(nn.softmax(%masked)).0, newshape=[-1, 5, 7])",
        "nn.softmax(reshape(%masked, newshape=[-1, 5, 7]))",
    ],
)
def test_batch_matmul_between_reshapes(weights):
    body = f"""let %flat = reshape(transpose(%k, {SWAP}), newshape=[-1, 8, 7]);
      let %kt = transpose(%flat, axes=[0, 2, 1]);
      let %s = nn.batch_matmul(reshape(%q, newshape=[-1, 5, 8]), %kt, transpose_b=True);
      let %masked = reshape(%s, newshape=[2, 4, 5, 7]) / 4f + %m;
      let %vt = transpose(reshape(%v, newshape=[-1, 7, 8]), axes=[0, 2, 1]);
      reshape(nn.batch_matmul({weights}, %vt, transpose_b=True), newshape=[2, 4, 5, 8])"""
    check_becomes("nn.attention", body, softmax(scores() / 4 + MASK) @ V, q=Q, k=K, v=V, m=MASK)


def test_lower_ranks():
    body = "nn.batch_matmul(nn.softmax(nn.batch_matmul(%q, %k, transpose_b=True)), %v)"
    expected = softmax(scores()) @ V
    assert check_values(body, expected[0], q=Q[0], k=K[0], v=V[0])["nn.attention"]
    body = "nn.matmul(nn.softmax(nn.dense(%q, %k)), %v)"
    assert check_values(body, expected[0, 0], q=Q[0, 0], k=K[0, 0], v=V[0, 0])["nn.attention"]


DOUBLED = """reshape(broadcast_to(expand_dims(%x, axis={axis}), shape=[2, 2, 2, 7, 8]),
  newshape=[2, 4, 7, 8])"""


def grouped(repeat):
    k, v = (repeat.replace("%x", name) for name in ("%k", "%v"))
    return f"matmul(nn.softmax(matmul(%q, {k}, transpose_b=True)), {v})"


@pytest.mark.parametrize(
    "repeat",
    [
        "repeat(%x, repeats=2, axis=1)",
        DOUBLED.format(axis=2),
    ],
)
def test_repeated_heads_are_shared(repeat):
    k, v = K[:, :2], V[:, :2]
    expected = softmax(scores(k=k.repeat(2, 1))) @ v.repeat(2, 1)
    check_becomes("nn.attention", grouped(repeat), expected, q=Q, k=k, v=v)
    expected = softmax(scores(Q[:, :1], k.repeat(2, 1))) @ v.repeat(2, 1)
    check_becomes(
        "nn.attention", grouped(repeat), expected, {"q": "2, ?, 5, 8"}, q=Q[:, :1], k=k, v=v
    )


@pytest.mark.parametrize("batch", [1, 2])
def test_a_broadcast_that_may_do_more_than_repeat_heads(batch):
    k, v = K[:batch, :2], V[:batch, :2]
    size = 'strided_slice(shape_of(%q, dtype="int64"), begin=[0], end=[1])'
    wide, merged = (
        f"concatenate(({size}, stack(({', '.join(f'{n}i64' for n in dims)}))))"
        for dims in ([2, 2, 7, 8], [4, 7, 8])
    )
    body = grouped(
        f"dyn.reshape(expand(expand_dims(%x, axis=2), {wide}), {merged}, allowzero=True)"
    )
    expected = softmax(scores(k=k.repeat(2, 1))) @ v.repeat(2, 1)
    dims = {"q": "?, 4, 5, 8", "k": "?, 2, 7, 8", "v": "?, 2, 7, 8"}
    left = check_values(body, expected, dims, q=Q, k=k, v=v)
    assert (left["nn.attention"], left["minimum"]) == (1, 2)  # neither shape has the repeats
    inputs = {"q": Q[:1], "k": K[:, :2], "v": V[:, :2]}
    done, _ = attempt(declare(body, inputs, dims), inputs)
    assert "as many elements" in done.stderr


def test_tiled_heads_are_not_grouped_ones():
    k, v = K[:, :2], V[:, :2]
    tile = DOUBLED.format(axis=1)
    expected = softmax(scores(k=np.tile(k, (1, 2, 1, 1)))) @ np.tile(v, (1, 2, 1, 1))
    assert check_values(grouped(tile), expected, q=Q, k=k, v=v)["broadcast_to"] == 2


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"matmul(nn.softmax({SCORES}, axis=2), %v)", softmax(scores(), 2) @ V),
        (attend(f"({SCORES} + %m) * 0.5f"), softmax((scores() + MASK) / 2) @ V),
        (attend(f"{SCORES} * %m"), softmax(scores() * MASK) @ V),
        (attend(f"where(%m > 0f, {SCORES} + %m, 0f)"), softmax((scores() + MASK) * (MASK > 0)) @ V),
        (
            f"let %w = nn.softmax({SCORES}); (matmul(%w, %v), %w)",
            (softmax(scores()) @ V, softmax(scores())),
        ),
    ],
)
def test_what_is_nearly_attention(body, expected):
    check_is_not("nn.attention", body, expected, q=Q, k=K, v=V, m=MASK)


def by_window(keys=7):
    """As in Swin, with three windows to an image."""
    masked = f"reshape({SCORES} * 0.5f + %b, newshape=[-1, 3, 4, 5, {keys}]) + %m"
    return attend(f"reshape({masked}, newshape=[-1, 4, 5, {keys}])")


def window_inputs(batch, mask_shape=(1, 3, 1, 5, 7), bias_shape=(4, 5, 7)):
    shapes = [(batch, 4, n, 8) for n in (5, 7, 7)] + [bias_shape, mask_shape]
    return {n: sample("float32", *s, seed=i) for i, (n, s) in enumerate(zip("qkvbm", shapes))}


def attend_by_window(q, k, v, b, m):
    windows = (scores(q, k) / 2 + b).reshape(-1, 3, 4, 5, k.shape[2]) + m
    return softmax(windows).reshape(len(q), 4, 5, -1) @ v


@pytest.mark.parametrize("batch", [3, 6])
@pytest.mark.parametrize("mask_shape", [(1, 3, 1, 5, 7), (3, 4, 1, 7)])
def test_a_mask_for_each_window(batch, mask_shape):
    inputs = window_inputs(batch, mask_shape)
    assert "nn.softmax" not in check_values(by_window(), attend_by_window(**inputs), **inputs)


@pytest.mark.parametrize("shapes", [{"mask_shape": (2, 3, 1, 5, 7)}, {"bias_shape": (6, 1, 5, 7)}])
def test_windows_whose_masks_differ_by_image(shapes):
    inputs = window_inputs(6, **shapes)
    check_values(by_window(), attend_by_window(**inputs), **inputs)


def test_windows_of_any_number_of_images():
    body, dims = "%k = %q + 1f; %v = %q * %q;" + by_window(5), "?, 4, 5, 8"
    inputs = {"q": sample("float32", 9, 4, 5, 8), "m": sample("float32", 3, 1, 5, 5)}
    inputs["b"] = sample("float32", 4, 5, 5)
    q = inputs["q"]
    expected = attend_by_window(k=q + 1, v=q * q, **inputs)
    assert "nn.softmax" not in check_values(body, expected, {"q": dims}, **inputs)
    done, _ = attempt(declare(body, inputs, {"q": dims}), {**inputs, "q": q[:8]}, {}, [])
    assert done.returncode == EXIT_RUNTIME
    assert "reshape" in done.stderr


@pytest.mark.parametrize("queries", [5, 0])
def test_windows_whose_shape_is_computed(queries):
    """A size of 0 copies the scores' own."""
    images = 'strided_slice(shape_of(%q, dtype="int64"), begin=[0], end=[1]) / 3i64'
    sizes = ", ".join(f"reshape({size}i64, newshape=[1])" for size in (3, 4, queries, 5))
    masked = f"dyn.reshape({SCORES} * 0.5f, concatenate(({images}, {sizes}))) + %m"
    body = "%k = %q + 1f; %v = %q * %q;" + attend(f"reshape({masked}, newshape=[-1, 4, 5, 5])")
    q, m = sample("float32", 6, 4, 5, 8), sample("float32", 3, 1, 5, 5)
    expected = attend_by_window(q, q + 1, q * q, 0, m)
    assert "nn.attention" in check_values(body, expected, {"q": "?, 4, 5, 8"}, q=q, m=m)


@pytest.mark.parametrize(
    ("first", "second", "order"),
    [
        ("b h i d, b h j d -> b h i j", "bhij,bhjd->bhid", (0, 1, 2, 3)),
        ("abcd,aecd->acbe", "aecd,acbe->abcd", (0, 2, 1, 3)),
    ],
)
def test_products_written_as_einsums(first, second, order):
    weights = f'nn.softmax(einsum((%q, %k), equation="{first}") * 0.5f)'
    operands = f"{weights}, %v" if second.startswith("bhij") else f"%v, {weights}"
    inputs = {name: x.transpose(order).copy() for name, x in zip("qkv", (Q, K, V))}
    expected = (softmax(scores() / 2) @ V).transpose(order)
    found = check_values(f'einsum(({operands}), equation="{second}")', expected, **inputs)
    assert set(found) - {"transpose"} == {"nn.attention"}


@pytest.mark.parametrize(
    "equation", ["bij,bkj->kbi", "bij,bjk->bik", "bij,bij->bji", "bij,bkl->bik"]
)
@pytest.mark.parametrize("last", [4, 1])
def test_other_einsums_keep_their_meaning(equation, last):
    a, b = sample("float32", 3, 4, 4), sample("float32", 3, 4, last, seed=1)
    check_values(f'einsum((%a, %b), equation="{equation}")', np.einsum(equation, a, b), a=a, b=b)


def test_a_transposed_result():
    body = f"matmul(transpose(%v, {SWAP}), transpose(nn.softmax({SCORES}), {SWAP}))"
    expected = (softmax(scores()) @ V).swapaxes(2, 3)
    check_becomes("nn.attention transpose", body, expected, q=Q, k=K, v=V)


@pytest.mark.parametrize(
    ("mask_shape", "is_fused"), [((2, 5, 7), 1), ((2, 2, 1, 1, 7), 1), ((2, 1, 1, 7), 0)]
)
def test_two_batch_axes(mask_shape, is_fused):
    q, k, v = (x.reshape(2, 2, 2, -1, 8) for x in (Q, K, V))
    mask = sample("float32", *mask_shape)
    body, expected = (
        attend("matmul(%q, %k, transpose_b=True) + %m"),
        softmax(scores(q, k) + mask) @ v,
    )
    assert check_values(body, expected, q=q, k=k, v=v, m=mask)["nn.attention"] == is_fused


def test_heads_that_are_flattened_into_the_batch():
    q, k, v = (x.reshape(8, -1, 8) for x in (Q, K, V))
    masked = "reshape(matmul(%q, %k, transpose_b=True), newshape=[2, 4, 5, 7]) + %m"
    body = f"reshape({attend(f'reshape({masked}, newshape=[8, 5, 7])')}, newshape=[2, 4, 5, 8])"
    found = check_values(body, softmax(scores() + MASK) @ V, q=q, k=k, v=v, m=MASK)
    assert set(found) == {"reshape", "nn.attention"}
