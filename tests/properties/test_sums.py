"""The accuracy of whatever sums outside matrix products, against NumPy in a wider type.

An output's error must be a small multiple of the rounding of the values that it depends on, however
many they are, and whatever lies elsewhere in the tensor.
"""

import numpy as np
import pytest
from command import main_of, run
from tuned import INSTRUCTION_SETS

# In units of the dtype's epsilon. A running sum of these tests' long lines is off by thousands.
ALLOWED_ERROR = 16
EPSILON = 1e-5
PATHS = [(["-O0"], "baseline"), *(([], name) for name in INSTRUCTION_SETS)]

# Each case takes `x` of shape (outer, length, inner), and works along the middle axis. It gives an
# expression, the exact result, and the magnitude against which that result's error is measured.


def mean(x):
    return x.mean(1, keepdims=True)


def total(x):
    return x.sum(1, keepdims=True)


def reductions(x):
    axis = "axis=[1], keepdims=True"
    yield f"sum(%x, {axis})", total(x), total(abs(x))
    yield f"mean(%x, {axis})", mean(x), mean(abs(x))
    # The rounding of the mean that it is given adds its square.
    variance = mean((x - mean(x)) ** 2)
    yield f"variance(%x, mean(%x, {axis}), {axis})", variance, variance + 1e-6 * mean(x) ** 2


def scans(x):
    sums, magnitudes = x.cumsum(1), abs(x).cumsum(1)
    yield "cumsum(%x, axis=1)", sums, magnitudes
    shifted = [np.pad(a[:, :-1], [(0, 0), (1, 0), (0, 0)]) for a in (sums, magnitudes)]
    yield "cumsum(%x, axis=1, exclusive=True)", *shifted


def softmaxes(x):
    shifted = x - x.max(1, keepdims=True)
    logarithms = shifted - np.log(total(np.exp(shifted)))
    # An exponential magnifies the rounding of its argument.
    yield "nn.softmax(%x, axis=1)", np.exp(logarithms), np.exp(logarithms) * (1 - shifted)
    yield "nn.log_softmax(%x, axis=1)", logarithms, 1 - logarithms


def norms(x):
    _, length, inner = x.shape
    centred = x - mean(x)
    standard = centred / np.sqrt(mean(centred**2) + EPSILON)
    plain = "scale=False, center=False"
    expected = standard, 1 + abs(standard)
    yield f"nn.layer_norm(%x, %ones, %ones, axis=1, {plain})", *expected
    channels = f"strided_slice(%ones, begin=[0], end=[{inner}])"
    if inner <= length:
        yield f"nn.instance_norm(%x, {channels}, {channels}, axis=2, {plain})", *expected
    if inner == 1:
        yield f"nn.group_norm(%x, %ones, %ones, num_groups=1, {plain})", *expected
    scaled = x / np.sqrt(mean(x**2) + EPSILON)
    yield "nn.rms_norm(%x, %ones, axis=1)", scaled, abs(scaled)
    unit = x / np.sqrt(np.maximum(total(x**2), EPSILON))
    yield f"nn.l2_normalize(%x, eps={EPSILON}, axis=[1])", unit, abs(unit)


def window_means(x, bounds):
    return [np.concatenate([mean(a[:, i:j]) for i, j in bounds], 1) for a in (x, abs(x))]


def pools(x):
    length = x.shape[1]
    for parts in 1, 2, 7:
        bounds = [(i * length // parts, -(-(i + 1) * length // parts)) for i in range(parts)]
        call = f'nn.adaptive_avg_pool1d(%x, output_size=[{parts}], layout="NWC")'
        yield call, *window_means(x, bounds)
    for stride in 1, 3:
        size = length - 4
        bounds = [(max(i, 0), i + size) for i in range(-2, 7, stride)]
        window = f"pool_size=[{size}], strides=[{stride}], padding=[2]"
        yield f'nn.avg_pool1d(%x, {window}, layout="NWC")', *window_means(x, bounds)


FAMILIES = [reductions, scans, softmaxes, norms, pools]


def exact_cases(x, families):
    wide = x.astype(np.longdouble if x.dtype == np.float64 else np.float64)
    with np.errstate(all="ignore"):
        return [case for family in families for case in family(wide)]


def run_cases(cases, x, flags, instruction_set, threads=1):
    inputs = {"x": x, "ones": np.ones(x.shape[1], x.dtype)}
    program = main_of(f"({', '.join(case[0] for case in cases)},)", inputs)
    flags = [*flags, "--threads", threads]
    return run(program, inputs, flags=flags, env={"TVMLITE_SIMD": instruction_set})


def assert_accurate(cases, results, path):
    for (expression, exact, magnitude), found in zip(cases, results, strict=True):
        limits = np.finfo(found.dtype)
        # 16-bit floats are computed in float32, and rounded once.
        allowed = float(limits.eps) * (1 if found.dtype == np.float16 else ALLOWED_ERROR)
        with np.errstate(all="ignore"):
            errors = abs(found - exact) / (magnitude + limits.smallest_normal)
            wrong = ~(errors <= allowed)
            # That leaves NaN, and results too large for the dtype.
            np.testing.assert_array_equal(
                found[wrong],
                exact[wrong].astype(found.dtype),
                f"{expression} on {path}: off by {errors[wrong].max(initial=0) / limits.eps} eps",
            )


def check_accuracy(x, families=FAMILIES):
    """Gives the results on each path."""
    cases = exact_cases(x, families)
    results = [run_cases(cases, x, *path) for path in PATHS]
    for found, path in zip(results, PATHS):
        assert_accurate(cases, found, path)
    for shared, single in zip(run_cases(cases, x, *PATHS[-1], threads=3), results[-1]):
        assert shared.tobytes() == single.tobytes(), "the thread count changed the result"
    return results


LONG_SHAPES = [
    (1, 1_000_000, 1),
    (1, 1_100_000, 1),
    (1, 200_000, 3),
    (1, 40_000, 19),
    (1, 9001, 67),
]


@pytest.mark.parametrize("shape", LONG_SHAPES)
def test_long_sums_of_nearly_equal_terms(shape):
    """Equal terms round the same way each time, so their errors add up."""
    x = np.full(shape, 0.1, "float32")
    x[:, 1] = 0.7
    check_accuracy(x)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.parametrize("shape", [(1, 40_000, 1), (1, 8000, 9)])
def test_long_sums_in_other_dtypes(dtype, shape):
    if dtype == "float64" and np.finfo(np.longdouble).eps == np.finfo(dtype).eps:
        pytest.skip("NumPy has no wider type here")
    x = np.full(shape, 0.1, dtype)
    x[:, 1] = 0.7
    check_accuracy(x)


def random_shape(random, seed):
    return 3, int(random.integers(*[(8, 70), (70, 3000)][seed % 2])), [1, 3, 21, 70][seed // 2 % 4]


@pytest.mark.parametrize("seed", range(8))
def test_an_odd_value_reaches_only_its_own_line(seed):
    random = np.random.default_rng(seed)
    x = random.standard_normal(random_shape(random, seed)).astype("float32")
    clean = check_accuracy(x)
    touched = np.zeros((len(x), 1, x.shape[2]), bool)
    # The square of the second does not fit, although the variance of a long line does.
    for outer, value in enumerate([1e7, -3e19, np.nan]):
        inner = random.integers(x.shape[2])
        x[outer, random.integers(x.shape[1]), inner] = value
        touched[outer, 0, inner] = True
    x = np.concatenate([x, x[:1] * np.float32(1e25)])
    for before, after in zip(clean, check_accuracy(x)):
        for old, new in zip(before, after):
            np.testing.assert_array_equal(np.where(touched, old, new[:-1]), old)


@pytest.mark.parametrize("seed", range(8))
def test_a_mean_that_dwarfs_the_spread(seed):
    random = np.random.default_rng(seed)
    x = random.standard_normal(random_shape(random, seed))
    check_accuracy((x + [[[1e3]], [[-1e5]], [[1e6]]]).astype("float32"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("inner", [1, 5])
def test_norms_of_the_largest_numbers(dtype, inner):
    if np.finfo(np.longdouble).max == np.finfo(dtype).max:
        pytest.skip("NumPy has no wider type here")
    x = np.random.default_rng(0).uniform(0.25, 0.5, (2, 300, inner)) * np.finfo(dtype).max
    check_accuracy(x.astype(dtype), [norms])


@pytest.mark.parametrize("seed", range(8))
def test_sums_of_whole_numbers_are_exact(seed):
    random = np.random.default_rng(seed)
    x = random.integers(-999, 5000, random_shape(random, seed)).astype("float32")
    cases = [case for case in exact_cases(x, [reductions, scans]) if "sum(" in case[0]]
    for path in PATHS:
        for (_, exact, _), found in zip(cases, run_cases(cases, x, *path)):
            np.testing.assert_array_equal(found, exact)


@pytest.mark.parametrize("inner", [1, 3, 21])
def test_running_sums_keep_their_order_infinities_and_signed_zeros(inner):
    x = np.random.default_rng(inner).random((3, 5000, inner), "float32") ** 30
    x[1, 700], x[2] = np.inf, -0.0
    (sums,) = run(main_of("cumsum(%x, axis=1)", {"x": x}), {"x": x})
    assert (sums[:, 1:] >= sums[:, :-1]).all()
    assert np.isposinf(sums[1, 700:]).all()
    assert np.signbit(sums[2]).all()


def test_local_response_over_many_channels():
    def cases(x):
        result = x / (1 + total(x**2)) ** 0.75
        size = 2 * x.shape[1] + 1
        yield f"nn.lrn(%x, size={size}, alpha={size}.0, bias=1.0)", result, result

    check_accuracy(np.full((1, 3000, 2), 0.1, "float32"), [cases])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_losses_of_many_samples(dtype):
    count = 200_000
    inputs = {
        "x": np.full((count, 2), -0.1, dtype),
        "shares": np.full((count, 2), 0.5, dtype),
        "classes": np.ones(count, "int32"),
        "weights": np.full(2, 0.3, dtype),
    }
    body = "(nn.cross_entropy_with_logits(%x, %shares), nn.nll_loss(%x, %classes, %weights))"
    for flags, name in PATHS:
        results = run(main_of(body, inputs), inputs, flags=flags, env={"TVMLITE_SIMD": name})
        np.testing.assert_allclose(results, 0.1, rtol=ALLOWED_ERROR * np.finfo(dtype).eps)
