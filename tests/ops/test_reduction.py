"""Reductions and scans."""

from itertools import combinations

import numpy as np
import pytest
from arrays import FLOATS, NUMBERS, TOLERANCE, check_each, check_every_build, extremes, sample
from command import EXIT_REFUSED, EXIT_RUNTIME, assert_same, check, check_fails, main_of, run

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def axis_sets(rank):
    return [axes for size in range(1, rank + 1) for axes in combinations(range(rank), size)]


def widened(x):
    return x.astype("float64") if x.dtype.kind == "f" else x


def position(function, x, axes, last=False):
    """Counts positions over the reduced axes in row-major order."""
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    flat = moved.reshape(*moved.shape[: x.ndim - len(axes)], -1)
    found = flat.shape[-1] - 1 - function(flat[..., ::-1], -1) if last else function(flat, -1)
    return found.astype("int32")


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_set_of_axes(dtype):
    x = sample(dtype, 3, 1, 4, 5)
    cases = {}
    for axes in axis_sets(x.ndim):
        for name in ("sum", "prod", "max", "min"):
            expected = getattr(np, name)(widened(x), axes).astype(dtype)
            cases[f"{name}(%x, axis={list(axes)})"] = expected
        for name in ("argmax", "argmin"):
            cases[f"{name}(%x, axis={list(axes)})"] = position(getattr(np, name), x, axes)
    check_each(cases, TOLERANCE.get(dtype, 0), x=x)


@pytest.mark.parametrize("shape", [(3, 9001), (4099, 3), (131, 1030), (129, 65, 2), (2, 257, 17)])
@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_chunks_and_strips(dtype, shape):
    x = (sample("int8", *shape) // 2).astype(dtype)
    cases = {}
    for axes in axis_sets(x.ndim):
        cases[f"sum(%x, axis={list(axes)})"] = x.sum(axes, dtype)
        cases[f"min(%x, axis={list(axes)})"] = x.min(axes)
        cases[f"argmax(%x, axis={list(axes)})"] = position(np.argmax, x, axes)
    for axis in range(x.ndim):
        cases[f"cumsum(%x, axis={axis})"] = x.cumsum(axis, dtype)
    check_each(cases, x=x)


@pytest.mark.parametrize(
    "dtype", ["int8", "uint8", "int16", "int32", "int64", "float32", "float64"]
)
def test_rows_around_the_vector_lengths(dtype):
    lengths = [2, 3, 7, 8, 15, 16, 17, 63, 64, 65, 131, 320, 321, 4097]
    shapes = [*((67, n) for n in lengths), (2, 8200), (2, 12289), (1031, 5, 3), (2, 513, 9)]
    shapes += [(2, 2, 131), (2, 5, 64), (2, 8, 17), (1, 129, 65)]
    inputs, cases = {}, {}
    for i, shape in enumerate(shapes):
        x = inputs[f"x{i}"] = sample(dtype, *shape)
        # Every other lane has an extreme value at both of two places.
        for lane, special in zip(x[::2], np.resize(extremes(dtype), len(x))):
            lane[sample("uint32", 2, seed=i) % len(lane)] = special
        signs = inputs[f"s{i}"] = np.where(x > 0, 1, -1).astype(dtype)
        cases[f"sum(%s{i}, axis=[1])"] = widened(signs).sum(1).astype(dtype)
        cases[f"prod(%s{i}, axis=[1])"] = signs.prod(1, dtype)
        cases[f"all(%x{i} == %x{i}, axis=[1])"] = (x == x).all(1)
        for name in ("max", "min"):
            cases[f"{name}(%x{i}, axis=[1])"] = getattr(np, name)(x, 1)
            for last in (False, True):
                found = position(getattr(np, f"arg{name}"), x, (1,), last)
                cases[f"arg{name}(%x{i}, axis=[1], select_last_index={last})"] = found
    check_every_build(cases, **inputs)


def test_attributes():
    x = sample("float32", 2, 3, 4)
    b = sample("bool", 6, 2)
    cases = {
        "sum(%x)": x.sum(),
        "sum(%x, axis=[])": x.sum(),
        "sum(%x, axis=[-1], keepdims=True)": x.sum(-1, keepdims=True),
        "sum(%x, axis=[1], exclude=True)": x.sum((0, 2)),
        "sum(%x, axis=[0, 1, 2], exclude=True)": x,
        "mean(%x, axis=[0, 2])": x.mean((0, 2)),
        "variance(%x, mean(%x, axis=[1], keepdims=True), axis=[1])": x.var(1),
        "variance(%x, mean(%x, keepdims=True), unbiased=True)": x.var(ddof=1),
        "all(%b, axis=[1])": b.all(1),
        "sum(%b, axis=[1])": b.any(1),
        "any(%b, axis=[1])": b.any(1),
        "argmax(%b, axis=[0], select_last_index=True)": position(np.argmax, b, (0,), last=True),
        "argmin(%b, select_last_index=True)": position(np.argmin, b, (0, 1), last=True),
        "collapse_sum_like(%x, %column)": x.sum((0, 2))[:, None],
        "collapse_sum_to(%x, %shape, shape=[1, 4])": x.sum((0, 1))[None],
        "collapse_sum_to(%x, %shape)": x.sum((0, 1))[None],
        "max(2f)": np.float32(2),
    }
    column, shape = sample("float32", 3, 1), np.array([1, 4])
    check_each(cases, 1e-5, fixed=["shape"], x=x, b=b, column=column, shape=shape)


def test_integer_means_round_toward_zero():
    x = np.zeros((2, 256), "int8")
    x[:, 0] = -7
    cases = {"mean(%x, axis=[1])": np.zeros(2, "int8"), "mean(%y)": np.int32(-3)}
    check_each(cases, x=x, y=np.array([-3, -4], "int32"))


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_and_infinity(dtype):
    x = sample(dtype, 4, 70)
    x[0] = -np.inf
    x[1, [20, 66]] = np.nan
    x[2, 69] = np.inf
    cases = {
        f"{name}(%x, axis=[{axis}])": getattr(x, name)(axis).astype(result)
        for axis in (0, 1)
        for name, result in [("max", dtype), ("min", dtype), ("argmax", "i4"), ("argmin", "i4")]
    }
    check_each(cases, x=x)


def test_empty_tensors():
    x = np.zeros((2, 0), "float32")
    cases = {
        "sum(%x, axis=[1])": np.zeros(2, "float32"),
        "prod(%x)": np.float32(1),
        "mean(%x)": np.float32("nan"),
        "max(%x, axis=[0])": x[0],
        "all(less(%x, %x))": np.True_,
        "any(less(%x, %x))": np.False_,
        "cumsum(%x)": x[0],
    }
    check_each(cases, x=x)
    check_fails("max(%x)", EXIT_REFUSED, "axis 1 of shape (2, 0) is empty", x=x)
    check_fails("argmin(%x)", EXIT_RUNTIME, "is empty", dynamic=["x"], x=x)
    check_fails("mean(%x)", EXIT_RUNTIME, "zero", x=x.astype("int32"))


@pytest.mark.parametrize("count", [5000, 1_100_000])
@pytest.mark.parametrize("places", [[], [7], [-1]])
def test_one_element_settles_any_and_all(count, places):
    b = np.zeros(count, "bool")
    b[places] = True
    check_each({"any(%b)": b.any(), "all(%c)": (~b).all(), "all(%b)": b.all()}, b=b, c=~b)


def test_long_sums_are_accurate_and_independent_of_threads():
    inputs = {"x": np.abs(sample("float32", 1_100_000, 2)), "h": np.ones(5000, "float16")}
    program = main_of("(sum(%x), sum(%x, axis=[0]), sum(%h))", inputs)
    exact = inputs["x"].sum(0, "float64")
    expected = [np.float32(exact.sum()), exact.astype("float32"), np.float16(5000)]
    alone = run(program, inputs, flags=["--threads", 1])
    assert_same(alone, expected, rtol=3e-7)
    assert_same(run(program, inputs, flags=["--threads", 3]), alone, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("sum(%x, axis=[2])", "found axis 2"),
        ("sum(%x, axis=[1, -1])", "axis 1 twice"),
        ("variance(%x, sum(%x, axis=[1]))", "a mean that broadcasts"),
        ("collapse_sum_like(sum(%x, axis=[0]), %x)", "a shape that broadcasts"),
        ("cumsum(%x, axis=-3)", "found axis -3"),
        ("cumsum(less(%x, %x))", "found bool"),
    ],
)
def test_refusals(body, message):
    check_fails(body, EXIT_REFUSED, message, x=sample("float32", 2, 3))


@pytest.mark.parametrize("dtype", NUMBERS)
def test_scans(dtype):
    x = sample(dtype, 3, 4, 5)
    cases = {}
    for name, identity in (("cumsum", 0), ("cumprod", 1)):
        scan = getattr(np, name)
        cases[f"{name}(%x)"] = scan(widened(x)).astype(dtype)
        for axis in range(x.ndim):
            running = scan(widened(x), axis).astype(dtype)
            cases[f"{name}(%x, axis={axis})"] = running
            before = np.insert(np.delete(running, -1, axis), 0, identity, axis)
            cases[f"{name}(%x, axis={axis}, exclusive=True)"] = before
    check_each(cases, TOLERANCE.get(dtype, 0), x=x)


def test_long_scan_in_another_dtype():
    x = sample("bool", 1_100_000)
    check('cumsum(%x, dtype="int32", exclusive=True)', x.cumsum(dtype="int32") - x, x=x)
