"""Mathematical functions, rounding and activations."""

import math

import numpy as np
import pytest
from arrays import FLOATS, NUMBERS, TOLERANCE, check_each, extremes, sample
from command import EXIT_REFUSED, check_fails

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

erf = np.vectorize(math.erf)
SAME_NAME = ["exp", "log", "log2", "log10", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
INVERSES = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
FUNCTIONS = {
    **{f"{name}(%x)": getattr(np, name) for name in SAME_NAME},
    **{f"a{name}(%x)": getattr(np, f"arc{name}") for name in INVERSES},
    "rsqrt(%x)": lambda x: 1 / np.sqrt(x),
    "erf(%x)": erf,
    "fast_erf(%x)": erf,
    "fast_exp(%x)": np.exp,
    "fast_tanh(%x)": np.tanh,
    "sigmoid(%x)": lambda x: 1 / (1 + np.exp(-x)),
    "nn.silu(%x)": lambda x: x / (1 + np.exp(-x)),
    "nn.gelu(%x)": lambda x: x / 2 * (1 + erf(x / math.sqrt(2))),
    'nn.gelu(%x, approximate="tanh")': lambda x: (
        x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    ),
}


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions(dtype):
    x = np.concatenate([extremes(dtype), sample(dtype, 600) * 3, np.array([89, -100], dtype)])
    cases = {call: exact(x.astype("float64")).astype(dtype) for call, exact in FUNCTIONS.items()}
    check_each(cases, TOLERANCE[dtype], x=x)


@pytest.mark.parametrize("dtype", FLOATS)
def test_rounding(dtype):
    x = np.concatenate([extremes(dtype), np.arange(-12, 12, dtype=dtype) / 4])
    away = np.where(np.abs(x - np.trunc(x)) >= 0.5, np.trunc(x) + np.sign(x), np.trunc(x))
    cases = {f"{name}(%x)": getattr(np, name)(x) for name in ("floor", "ceil", "trunc")}
    check_each({**cases, "round(%x)": away}, x=x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_whole_results_are_exact(dtype):
    n = np.arange(11, dtype=dtype)
    bases, exponents = np.meshgrid(np.arange(1, 11, dtype=dtype), n[:8])
    cases = {
        "log2(%twos)": n,
        "log10(%tens)": n,
        "power(%bases, %exponents)": (bases.astype(int) ** exponents.astype(int)).astype(dtype),
    }
    powers = {"twos": 2 ** np.arange(11), "tens": 10 ** np.arange(11)}
    inputs = {name: x.astype(dtype) for name, x in powers.items()}
    check_each(cases, bases=bases, exponents=exponents, **inputs)


def test_integers_are_whole_already():
    x = extremes("int64")
    check_each({f"{name}(%x)": x for name in ("floor", "ceil", "trunc", "round")}, x=x)
    check_fails("exp(%x)", EXIT_REFUSED, "a float dtype, but found int64", x=x)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_rectifiers(dtype):
    x = np.stack([extremes(dtype)] * 3)[None]
    slopes = sample(dtype, 3)
    leaky = np.where(x > 0, x, x * slopes[:, None])
    cases = {
        "nn.relu(%x)": np.maximum(x, 0),
        "nn.leaky_relu(%x, alpha=3f)": np.where(x > 0, x, x * 3),
        "nn.prelu(%x, %slopes)": leaky,
        "prelu(%x, %column)": leaky,
    }
    check_each(cases, x=x, slopes=slopes, column=slopes[:, None])
