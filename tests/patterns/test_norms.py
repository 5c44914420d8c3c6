"""Decomposed layer norm, RMS norm and softmax."""

import numpy as np
import pytest
from arrays import sample
from patterns import check_becomes, check_is_not, check_values

X, G, B = sample("float32", 2, 70, 70), sample("float32", 70), sample("float32", 70, seed=1)
LAST = "axis=[-1], keepdims=True"
CENTRE = f"let %m = mean(%x, {LAST}); let %c = %x - %m; "


def rms_norm(x, axis=-1):
    return x / np.sqrt((x.astype("float64") ** 2).mean(axis, keepdims=True) + 0.01)


def layer_norm(x, axis=-1):
    return rms_norm(x - x.mean(axis, keepdims=True), axis)


@pytest.mark.parametrize(
    "body",
    [
        f"%c / sqrt(mean(power(%c, 2f), {LAST}) + 0.01f) * %g + %b",
        f"%b + %g * (rsqrt(0.01f + mean(%c * %c, {LAST})) * (%x - %m))",
        f"%c * (1f / sqrt(variance(%x, %m, {LAST}) + 0.01f)) * %g + %b",
        f"%g * %c / power(mean(%c * %c, {LAST}) + 0.01f, 0.5f) + %b",
        f"let %s = rsqrt(mean(%c * %c, {LAST}) + 0.01f) * %g; %x * %s + (%b - %m * %s)",
        f"%c * (%g * rsqrt(maximum(0f, mean(%x * %x, {LAST}) - %m * %m) + 0.01f)) + %b",
        f"%c / sqrt(mean(%x * %x, {LAST}) - power(%m, 2f) + 0.01f) * %g + %b",
    ],
)
def test_layer_norm(body):
    expected = layer_norm(X) * G + B
    check_becomes("nn.layer_norm", CENTRE + body, expected, {"x": "?, ?, 70"}, x=X, g=G, b=B)


@pytest.mark.parametrize("width", [8, 70])
@pytest.mark.parametrize("affine", ["", "* %g", "+ %g", "* %g * %g"])
def test_gamma_and_beta_are_optional(affine, width):
    x, g = X[..., :width], G[:width]
    expected = eval("y " + affine.replace("%", ""), {"y": layer_norm(x), "g": g})
    body = CENTRE + f"%c / sqrt(mean(%c * %c, {LAST}) + 0.01f) {affine}"
    left = check_values(body, expected, x=x, g=g)
    assert (left["nn.layer_norm"], left["add"], left["multiply"]) == (1, 0, affine.count("*") // 2)


@pytest.mark.parametrize(
    "body",
    [
        f"%g * (%x * (1f / sqrt(mean(power(%x, 2f), {LAST}) + 0.01f)))",
        f"%x * power(mean(%x * %x, {LAST}) + 0.01f, -0.5f) * %g",
        "%x / sqrt(mean(%x * %x, axis=[2], keepdims=True) + 0.01f) * %g",
    ],
)
def test_rms_norm(body):
    check_becomes("nn.rms_norm", body, rms_norm(X) * G, x=X, g=G)


def test_gamma_must_lie_along_the_axis():
    body = "%x * rsqrt(mean(%x * %x, axis=[1], keepdims=True) + 0.01f) * %g"
    check_becomes("nn.rms_norm reshape", body, rms_norm(X, 1) * G[:, None], x=X, g=G[:, None])
    check_becomes("ones nn.rms_norm multiply", body, rms_norm(X, 1) * G, x=X, g=G)


def test_a_gamma_of_unknown_length_may_broadcast():
    body = f"%x * rsqrt(mean(%x * %x, {LAST}) + 0.01f) * %g"
    check_becomes("ones nn.rms_norm multiply", body, rms_norm(X) * G[0], {"g": "?"}, x=X, g=G[:1])


CENTRED = X - X.mean(-1, keepdims=True)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            f"%c * rsqrt(maximum(mean(%x * %x, {LAST}) - %m * %m, 1e4f))",
            CENTRED / 100,
        ),
        (
            f"%c * rsqrt(mean(%x * %x, {LAST}) - %m * mean(%c, {LAST}) + 0.01f)",
            CENTRED / np.sqrt((X * X).mean(-1, keepdims=True) + 0.01),
        ),
        (
            f"let %s = rsqrt(mean(%c * %c, {LAST}) + 0.01f); %x * %s + (%m - %x * %s)",
            X.mean(-1, keepdims=True) + 0 * X,
        ),
        (
            f"%c / sqrt(variance(%x, %m, {LAST}, unbiased=True) + 0.01f)",
            CENTRED / np.sqrt(X.var(-1, keepdims=True, ddof=1) + 0.01),
        ),
        (
            f"%c / (sqrt(mean(%c * %c, {LAST})) + 0.01f)",
            CENTRED / (X.std(-1, keepdims=True) + 0.01),
        ),
        (
            f"%x / sqrt(variance(%x, %m, {LAST}) + 0.01f)",
            X / np.sqrt(X.var(-1, keepdims=True) + 0.01),
        ),
        ("%c / sqrt(mean(%c * %c, axis=[1], keepdims=True) + 0.01f)", rms_norm(CENTRED, 1)),
        (f"%c / sqrt(mean(%c * %c, {LAST}, exclude=True) + 0.01f)", rms_norm(CENTRED, (0, 1))),
    ],
)
def test_what_is_nearly_layer_norm(body, expected):
    check_is_not("nn.layer_norm", CENTRE + body, expected, x=X)


def test_softmax():
    powers = np.exp(X - X.max(1, keepdims=True))
    body = """let %e = exp(%x - max(%x, axis=[1], keepdims=True));
      %e / sum(%e, axis=[{}], keepdims=True)"""
    check_becomes("nn.softmax", body.format(-2), powers / powers.sum(1, keepdims=True), x=X)
    check_is_not("nn.softmax", body.format(2), powers / powers.sum(2, keepdims=True), x=X)


def test_softmax_without_the_maximum_still_overflows():
    x = np.array([100, 1], "float32")
    body = "let %e = exp(%x); %e / sum(%e, axis=[0], keepdims=True)"
    check_is_not("nn.softmax", body, [np.nan, 0], x=x)


@pytest.mark.parametrize(
    ("rows", "is_group_norm"), [([0, 7, -1], True), ([0, 4, -1], False), ([1, 7, -1], False)]
)
def test_group_norm_by_way_of_instances(rows, is_group_norm):
    groups = rows[1]
    ones, zeros = (f'{fill}(shape=[{groups}], dtype="float32")' for fill in ("ones", "zeros"))
    norm = f"nn.instance_norm(reshape(%x, newshape={rows}), {ones}, {zeros}, epsilon=0.01)"
    body = f"reshape({norm}, newshape=[2, 70, 70]) * %g + %b"
    g, b = G[:, None], B[:, None]
    expected = layer_norm(X.reshape(rows[0] or 2, groups, -1)).reshape(X.shape) * g + b
    left = check_values(body, expected, x=X, g=g, b=b)
    assert (left["nn.group_norm"], left["add"]) == (is_group_norm, not is_group_norm)
