"""Operators that make a tensor from scalars or from a shape."""

import numpy as np
import pytest
from arrays import NUMBERS, check_each, sample
from command import EXIT_REFUSED, EXIT_RUNTIME, check, check_fails


def test_filled_with_every_dtype():
    cases = {}
    for dtype in ["bool", *NUMBERS]:
        cases[f'zeros(shape=[2, 0], dtype="{dtype}")'] = np.zeros((2, 0), dtype)
        cases[f'ones(shape=[], dtype="{dtype}")'] = np.ones((), dtype)
        cases[f'full(%v, shape=[37], dtype="{dtype}")'] = np.full(37, 7.5).astype(dtype)
        cases[f'dyn.zeros(%shape, dtype="{dtype}")'] = np.zeros((3, 5), dtype)
    cases['dyn.ones(%shape, dtype="int8")'] = np.ones((3, 5), "int8")
    cases["dyn.full(%v, %shape)"] = np.full((3, 5), 7.5, "float32")
    cases["full(%v, shape=[300, 1001])"] = np.full((300, 1001), 7.5, "float32")
    check_each(cases, fixed=["shape"], v=np.float32(7.5), shape=np.int64([3, 5]))


def test_from_a_shape():
    x = sample("int16", 4, 1, 3)
    cases = {
        "zeros_like(%x)": np.zeros_like(x),
        "ones_like(%x)": np.ones_like(x),
        "full_like(%x, -2.5f)": np.full_like(x, -2),
        "shape_of(%x)": np.int32(x.shape),
        'shape_of(1f, dtype="int64")': np.int64([]),
        'ndarray_size(%x, dtype="int64")': np.int64(12),
    }
    check_each(cases, x=x)


@pytest.mark.parametrize(
    "dtype, bounds",
    [
        ("int32", (2, 2000, 3)),
        ("int32", (5, 5, 1)),
        ("int32", (5, 0, 1)),
        ("int8", (127, -128, -100)),
        ("int64", (-(2**63), 2**63 - 1, 2**62)),
        ("uint64", (2**63 - 2, 2**63 + 2, 1)),
    ],
)
def test_integer_range(dtype, bounds):
    a, b, c = np.array(bounds, dtype)
    check("arange(%a, %b, %c)", np.array(range(*bounds), dtype), a=a, b=b, c=c)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_real_range(dtype):
    a, b, c = np.array([4.5, -3, -0.625], dtype)
    check("arange(%a, %b, %c)", np.arange(4.5, -3, -0.625).astype(dtype), a=a, b=b, c=c)


@pytest.mark.parametrize(
    "body, status, mentions",
    [
        ("zeros(shape=[2, -1])", EXIT_REFUSED, "negative"),
        ("ones(shape=[4611686018427387904, 2])", EXIT_REFUSED, "too large"),
        ("full(%n, shape=[2])", EXIT_REFUSED, "scalar"),
        ("dyn.zeros(%n)", EXIT_RUNTIME, "negative"),
        ("arange(0, 5, 0)", EXIT_REFUSED, "step"),
        ("arange(0, 5, take(%n, 0))", EXIT_RUNTIME, "step"),
        ('shape_of(zeros(shape=[200]), dtype="int8")', EXIT_REFUSED, "fit the dtype int8"),
    ],
)
def test_errors(body, status, mentions):
    check_fails(body, status, mentions, n=np.int32([0, -1]))


@pytest.mark.parametrize("dtype", ["int16", "int32", "int64", "float32", "float64"])
def test_a_range_of_several_chunks(dtype):
    start, stop, step = np.array([-1500, 1601, 3], dtype)
    cases = {
        f'arange(%start, %stop, %step, dtype="{result}")': np.arange(-1500, 1601, 3, dtype=result)
        for result in (dtype, "float16")
    }
    check_each(cases, start=start, stop=stop, step=step)
