"""Casts, and the operators that return their operand."""

import math

import numpy as np
import pytest
from arrays import FLOATS, INTEGERS, NUMBERS, check_each, check_every_build, extremes, sample
from command import check

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def converted(x, dtype):
    if x.dtype.kind != "f" or dtype not in INTEGERS:
        return x.astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    whole = [0 if math.isnan(value) else int(min(max(value, low), high)) for value in x.tolist()]
    return np.array(whole, dtype)


@pytest.mark.parametrize("source", NUMBERS)
def test_cast_to_every_dtype(source):
    x = np.concatenate([extremes(source), sample(source, 90) * (200 if source in FLOATS else 1)])
    cases = {f'cast(%x, dtype="{dtype}")': converted(x, dtype) for dtype in ["bool", *NUMBERS]}
    cases["cast_like(%x, %other)"] = converted(x, "int16")
    check_each(cases, x=x, other=sample("int16", 2, 3))


@pytest.mark.parametrize("source", ["bool", *NUMBERS])
def test_casts_near_every_limit_in_whole_vectors(source):
    limits = np.outer([1, -1], 2.0 ** np.array([7, 8, 15, 16, 24, 31, 32, 53, 63, 64]))
    near = limits.reshape(-1, 1) * [1, 1 - 2.0**-24, 1 - 2.0**-53] + [[[0]], [[-0.5]], [[-1]]]
    special = np.concatenate([near.ravel(), extremes("float64"), sample("float64", 141)])
    x = np.tile(converted(special, source), 2)
    cases = {f'cast(%x, dtype="{dtype}")': converted(x, dtype) for dtype in ["bool", *NUMBERS]}
    check_every_build(cases, x=x)


def test_every_float16_and_bfloat16_survives_a_round_trip():
    bits = np.arange(1 << 16, dtype="uint16")
    halves, singles = bits.view("float16"), (bits.astype("uint32") << 16).view("float32")
    cases = {
        'cast(%halves, dtype="float32")': halves.astype("float32"),
        'cast(cast(%halves, dtype="float64"), dtype="float16")': halves,
        'cast(cast(%singles, dtype="bfloat16"), dtype="float32")': singles,
        "isnan(%halves)": np.isnan(halves),
        "isinf(%halves)": np.isinf(halves),
        "isfinite(%halves)": np.isfinite(halves),
    }
    check_every_build(cases, halves=halves, singles=singles)


def test_identities():
    x = sample("float32", 2, 3)
    calls = [
        "copy(%x)",
        "annotation.stop_fusion(%x)",
        "annotation.checkpoint(%x)",
        'annotation.cast_hint(%x, dtype="int8")',
        'annotation.compiler_begin(%x, compiler="other")',
        'annotation.compiler_end(%x, compiler="other")',
        "on_device(%x, constrain_result=True)",
        "device_copy(%x)",
    ]
    check_each(dict.fromkeys(calls, x), x=x)
    check("nn.dropout(%x, rate=0.9f)", [x, np.ones_like(x)], x=x)
