"""Operators that read or write evenly spaced positions of each axis."""

import itertools

import numpy as np
import pytest
from arrays import check_each, sample
from command import EXIT_REFUSED, EXIT_RUNTIME, check_fails

X = sample("float32", 4, 5, 6)
LOWEST, HIGHEST = -(2**63), 2**63 - 1


def test_bounds_behave_as_in_python():
    x = sample("int16", 7)
    bounds = [LOWEST, -8, -7, -1, 0, 3, 7, HIGHEST]
    cases = {
        f"strided_slice(%x, begin=[{begin}], end=[{end}], strides=[{step}])": x[begin:end:step]
        for begin, end, step in itertools.product(bounds, bounds, [LOWEST, -2, -1, 1, 3, HIGHEST])
    }
    check_each(cases, x=x)


def test_several_axes():
    cases = {
        "strided_slice(%x, begin=[1, 4, 0], end=[3, 0, 6], strides=[1, -2, 2])": X[
            1:3, 4:0:-2, ::2
        ],
        "strided_slice(%x, begin=[1, 2], end=[3], strides=[1])": X[1:3, 2:],
        "strided_slice(%x, begin=[1, 2], end=[5, 3], strides=[2, 1], axes=[-1, 0])": X[
            2:3, :, 1:5:2
        ],
        'strided_slice(%x, begin=[1, -2, 4], end=[-1, 2, 9], slice_mode="size")': X[1:, -2:, 4:],
        "slice_like(%x, %model)": X[:2, :3],
        "slice_like(%x, %model, axes=[-2])": X[:, :3],
        "reverse(%x, axis=1)": X[:, ::-1],
        "reverse(%x, axis=-1)": X[..., ::-1],
        "reverse(%x)": np.flip(X),
    }
    check_each(cases, x=X, model=sample("int8", 2, 3))


def test_bounds_as_operands():
    bounds = {"begin": np.int64([-1, 1]), "end": np.int64([LOWEST, 9]), "step": np.int32([-2, 3])}
    values = sample("float32", 2, 2, 6)
    changed = X.copy()
    changed[::-2, 1::3] = values
    cases = {
        "dyn.strided_slice(%x, %begin, %end, %step)": X[::-2, 1::3],
        "dyn.strided_slice(%x, %begin, %end, %step, axes=[2, 0])": X[1::3, :, ::-2],
        "strided_set(%x, %values, %begin, %end, %step)": changed,
    }
    check_each(cases, fixed=bounds, x=X, values=values, **bounds)


@pytest.mark.parametrize(
    "body, status, mentions",
    [
        ("strided_slice(%x, begin=[0], end=[1], strides=[0])", EXIT_REFUSED, "not zero"),
        ("strided_slice(%x, begin=[0], end=[1], axes=[0, 1])", EXIT_REFUSED, "each of 2 axes"),
        ("strided_slice(%x, begin=[0, 0], end=[1, 1], axes=[2, -1])", EXIT_REFUSED, "twice"),
        ("dyn.strided_slice(%x, %n, %n, %n)", EXIT_RUNTIME, "not zero"),
        ("strided_set(%x, %x, %n, %n, ones_like(%n))", EXIT_RUNTIME, "shape (0, 5, 6)"),
        ("slice_like(%x, transpose(%x))", EXIT_REFUSED, "fit within"),
    ],
)
def test_errors(body, status, mentions):
    check_fails(body, status, mentions, x=X, n=np.int32([0]))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "uint64"])
def test_common_steps_along_long_rows(dtype):
    x = sample(dtype, 3, 131)
    cases = {
        "reverse(%x, axis=1)": x[:, ::-1],
        "strided_slice(%x, begin=[0], end=[131], strides=[2], axes=[1])": x[:, ::2],
        "stack((%x, bitwise_not(%x)), axis=2)": np.stack([x, ~x], 2),
    }
    check_each(cases, x=x)
