"""GELU and SiLU, in the forms that front ends write."""

import math

import numpy as np
import pytest
from arrays import sample
from patterns import check_becomes, check_is_not

X = sample("float32", 3, 11) * 3
erf = np.vectorize(math.erf)


def gelu(x):
    return x * (1 + erf(x / math.sqrt(2))) / 2


def gelu_tanh(x, cubic=0.044715):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + cubic * x**3))) / 2


@pytest.mark.parametrize(
    "body",
    [
        "%x * (erf(%x / 1.4142135f) + 1f) * 0.5f",
        "(0.5f * %x) * (1f + erf(0.70710678f * %x))",
        "%x * (0.5f + erf(%x * 0.707107f) * 0.5f)",
        "(1f + erf(%x / sqrt(2f))) * %x / 2f",
        'copy(%x) * (erf(cast(%x, dtype="float32") / 1.41421f) + 1f) * 0.5f',
    ],
)
def test_gelu_with_erf(body):
    check_becomes("nn.gelu", body, gelu(X), {"x": "?, ?"}, x=X)


@pytest.mark.parametrize(
    "argument",
    [
        "(%x + power(%x, 3f) * 0.044715f) * 0.7978846f",
        "0.797885f * (0.044715f * %x * %x * %x + %x)",
        "%x * 0.7978845608f * (1f + 0.044715f * power(%x, 2f))",
    ],
)
def test_gelu_with_tanh(argument):
    check_becomes("nn.gelu", f"%x * 0.5f * (tanh({argument}) + 1f)", gelu_tanh(X), x=X)


def test_gelu_of_a_product_keeps_the_product():
    body = "let %y = %x * 3f; %y * (erf(%y / 1.4142135f) + 1f) * 0.5f"
    check_becomes("multiply nn.gelu", body, gelu(X * 3), x=X)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%x * (erf(%x / 1.41f) + 1f) * 0.5f", X * (1 + erf(X / 1.41)) / 2),
        ("%x * (erf(%x / 1.4142135f) + 1f)", 2 * gelu(X)),
        ("abs(%x) * (erf(%x / 1.4142135f) + 1f) * 0.5f", np.sign(X) * gelu(X)),
        ("%x * (erf(%x / 1.4142135f) + 1f) * full(0.5f, shape=[1, 1, 1])", gelu(X)[None]),
        (
            "%x * 0.5f * (tanh((%x + power(%x, 3f) * 0.045f) * 0.7978846f) + 1f)",
            gelu_tanh(X, 0.045),
        ),
    ],
)
def test_what_is_nearly_gelu(body, expected):
    check_is_not("nn.gelu", body, expected, x=X)


def test_gelu_with_constants_that_were_rounded_to_float16():
    root, cubic, scale = (float(np.float16(c)) for c in (2**0.5, 0.044715, (2 / math.pi) ** 0.5))
    check_becomes("nn.gelu", f"%x * (erf(%x / {root}f) + 1f) * 0.5f", gelu(X), None, 2e-4, x=X)
    body = f"%x * 0.5f * (tanh((%x + power(%x, 3f) * {cubic}f) * {scale}f) + 1f)"
    check_becomes("nn.gelu", body, gelu_tanh(X), None, 2e-4, x=X)
    check_is_not(
        "nn.gelu", "%x * (erf(%x / 1.414f) + 1f) * 0.5f", X * (1 + erf(X / 1.414)) / 2, x=X
    )


def test_float64_needs_all_the_digits():
    x = X.astype("float64")
    body = "%x * (erf(%x / {}f64) + 1f64) * 0.5f64"
    check_becomes("nn.gelu", body.format(math.sqrt(2)), gelu(x), tolerance=1e-13, x=x)
    check_is_not("nn.gelu", body.format(1.4142135), gelu(x), x=x)


def test_silu():
    logistic = 1 / (1 + np.exp(-X))
    check_becomes("nn.silu", "%x * sigmoid(%x)", X * logistic, x=X)
    check_becomes("nn.silu", "sigmoid(%x) * %x", X * logistic, x=X)
    check_is_not("nn.silu", "abs(%x) * sigmoid(%x)", abs(X) * logistic, x=X)
    check_is_not("nn.silu", "(%x * sigmoid(%x), sigmoid(%x))", (X * logistic, logistic), x=X)
