"""The accuracy of each tuned product and convolution, against NumPy in float64.

An output's error must be a modest multiple of the rounding of the sum of |weight| |input| over what
it depends on, whatever lies elsewhere in the row, tile or batch.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from tuned import INSTRUCTION_SETS, Batch, assert_planned, floats
from windows import call, conv, conv_transpose

LIMITS = np.finfo("float32")
# In units of float32's epsilon. An outlier rounds each later term of its K block.
ALLOWED_ERROR = 32
# Where one channel dominates, few terms are left to average the transforms' roundings. The worst
# output is then about 30 off, and in one image of a hundred over 128.
ALLOWED_WINOGRAD_ERROR = 256
# Where a patch is as uneven as is accepted, beside the largest magnitude in the window.
ALLOWED_UNEVEN_ERROR = 256
# Of equal terms, which round the same way each time. One running sum is off by thousands.
ALLOWED_LONG_SUM_ERROR = 64


class Kernel(NamedTuple):
    """A function that is linear in `%x`, whose channels are its second axis."""

    step: str  # as the plan lists it
    expression: str
    reference: Callable
    x_shape: tuple
    weight_shapes: dict
    outputs_axis: int = 0  # of the weights
    binds: bool = True
    storage: str = "float32"


def dense(step, rows, depth=600, columns=130, **options):
    shapes = (rows, depth), {"w": (columns, depth)}
    expression = 'nn.dense(%x, cast(%w, dtype="float32"))'
    return Kernel(step, expression, lambda x, w: product(x, w.T), *shapes, **options)


def matmul(rows, depth=600, columns=130):
    shapes = (rows, depth), {"w": (depth, columns)}
    return Kernel("[gemm, weights unpacked", "matmul(%x, %w)", product, *shapes, 1, binds=False)


def product(x, w):
    """A BLAS may pad with zeros, and so make NaN of an infinity."""
    return np.einsum("ik,kj->ij", x, w)


def convolution(step, x_shape, w_shape, **window):
    expression = call(f"nn.conv{len(x_shape) - 2}d", "%x", "%w", **window)
    return Kernel(step, expression, lambda x, w: conv(x, w, **window), x_shape, {"w": w_shape})


def transposed(step, x_shape, w_shape, **window):
    expression = call("nn.conv2d_transpose", "%x", "%w", **window)
    reference = functools.partial(conv_transpose, **window)
    return Kernel(step, expression, lambda x, w: reference(x, w), x_shape, {"w": w_shape}, 1)


def winograd(tile, kernel, stride, x_shape=(1, 32, 22, 22), outputs=48):
    window = {"strides": [stride] * 2, "padding": [(kernel - 1) // 2] * 4}
    w_shape = outputs, x_shape[1], kernel, kernel
    return convolution(f"[winograd {tile}x{tile},", x_shape, w_shape, **window)


def recurrence(rows, units=70):
    """One step, whose activation changes nothing."""
    zeros = f'zeros(shape=[1, {rows}, {units}], dtype="float32")'
    expression = f'nn.rnn({zeros}, %w, %x, f="Affine", alphas=[1f], betas=[0f]).1'
    shapes = (rows, units), {"w": (units, units)}
    return Kernel("nn.rnn [gemm,", expression, lambda x, w: product(x, w.T), *shapes)


SAME = {"padding": [1, 1, 1, 1]}
FUSED_BLOCK = Kernel(
    "[direct+depthwise+pointwise by rows,",
    "nn.conv2d(nn.conv2d(nn.conv2d(%x, %u), %w, padding=[1, 1], groups=40), %v)",
    lambda x, u, w, v: conv(conv(conv(x, u), w, 40, **SAME), v),
    (2, 24, 9, 22),
    {"u": (40, 24, 1, 1), "w": (40, 1, 3, 3), "v": (19, 40, 1, 1)},
)
IMAGE = 2, 24, 9, 12
WINOGRAD = {
    "winograd_3_small": winograd(2, 3, 1, (1, 64, 10, 10), 64),
    "winograd_3": winograd(4, 3, 1),
    "winograd_3_few_channels": winograd(4, 3, 1, (1, 15, 24, 24), 64),
    "winograd_4": winograd(3, 4, 1),
    "winograd_5": winograd(2, 5, 1, (1, 32, 14, 14)),
    "winograd_5_strided": winograd(4, 5, 2, (1, 24, 40, 40), 64),
    "winograd_7_strided": winograd(3, 7, 2, (1, 15, 36, 36)),
    "winograd_9_strided": winograd(2, 9, 2, (1, 15, 24, 24)),
    "winograd_line_5": convolution("[winograd 1x4,", (1, 48, 150), (48, 48, 5), padding=[2, 2]),
    "winograd_line_7": convolution("[winograd 1x5,", (1, 64, 150), (64, 64, 7), padding=[3, 3]),
}
KERNELS = {
    "gemm": dense("[gemm, weights float32", 13),
    "gemv": dense("[gemm, weights float32", 1),
    "gemm_float16": dense("[gemm, weights float16", 13, storage="float16"),
    "gemv_float16": dense("[gemm, weights float16", 1, storage="float16"),
    "gemm_bfloat16": dense("[gemm, weights bfloat16", 13, storage="bfloat16"),
    "gemv_bfloat16": dense("[gemm, weights bfloat16", 1, storage="bfloat16"),
    "unpacked_dots": dense("[gemm, weights unpacked", 3, binds=False),
    "unpacked_copied": dense("[gemm, weights unpacked", 13, binds=False),
    "unpacked_strided": matmul(13),
    "unpacked_streamed": matmul(2, 900, 300),
    "planar": convolution("^nn.conv2d  ", IMAGE, (3, 24, 3, 3), **SAME),
    "planar_transposed": transposed("^nn.conv2d_transpose  ", (2, 5, 9, 12), (5, 3, 3, 3), **SAME),
    "direct": convolution("[direct,", IMAGE, (20, 24, 3, 3), strides=[1, 2], **SAME),
    "direct_groups": convolution("[direct,", IMAGE, (34, 12, 3, 3), groups=2, **SAME),
    "depthwise": convolution("[depthwise,", IMAGE, (24, 1, 3, 3), groups=24, **SAME),
    "narrow_groups": convolution("[depthwise,", IMAGE, (24, 4, 3, 3), groups=6, **SAME),
    "col2im": transposed("[col2im,", IMAGE, (24, 7, 4, 4), strides=[2, 2], **SAME),
    "fused_block": FUSED_BLOCK,
    "recurrence": recurrence(7),
    "recurrence_of_one": recurrence(1),
    **WINOGRAD,
}


def to_storage(kernel, w):
    """NumPy has no bfloat16, but float32 weights that fit it are packed as it."""
    if kernel.storage == "bfloat16":
        return (np.float32(w).view("uint32") & 0xFFFF0000).view("float32")
    return w.astype(kernel.storage)


def weights_for(kernel, make):
    return {name: to_storage(kernel, make(shape)) for name, shape in kernel.weight_shapes.items()}


def wide_result(kernel, x, weights, prepare=np.positive):
    with np.errstate(all="ignore"):
        wide = {name: prepare(w.astype("float64")) for name, w in weights.items()}
        return kernel.reference(prepare(x.astype("float64")), **wide)


def results_of(kernel, cases, is_planned=True):
    """For each pair of an input and weights, the results on each instruction set."""
    batch = Batch()
    for x, weights in cases:
        given = ({"x": x}, weights) if kernel.binds else ({"x": x, **weights}, {})
        batch.add(kernel.expression, *given)
    if is_planned:
        assert_planned(batch.plan(), {kernel.step: len(cases)})
    results = [batch.run(name) for name in INSTRUCTION_SETS]
    for shared, single in zip(batch.run(threads=3), results[-1]):
        assert shared.tobytes() == single.tobytes(), "the thread count changed the result"
    return list(zip(*results))


def error_of(found, exact, magnitude):
    """The worst, in epsilons. Only a sum whose terms overflow on the way may differ in kind."""
    is_finite = np.isfinite(exact)
    np.testing.assert_array_equal(found[~is_finite], exact[~is_finite])
    judged = is_finite & (magnitude < LIMITS.max)
    errors = abs(found[judged] - exact[judged]) / (magnitude[judged] + LIMITS.smallest_normal)
    return errors.max(initial=0) / LIMITS.eps


def assert_accurate(kernel, inputs, weights, allowed):
    """`inputs` has an array for each name of a case."""
    results = results_of(kernel, [(x, weights) for x in inputs.values()])
    for (name, x), found in zip(inputs.items(), results):
        exact, magnitude = wide_result(kernel, x, weights), wide_result(kernel, x, weights, np.abs)
        error = np.max([error_of(each, exact, magnitude) for each in found])
        assert error <= allowed, name


def with_planted(x, where, value):
    x = x.copy()
    x[where] = value if np.ndim(value) or not np.isfinite(value) else x[where] * np.float32(value)
    return x


def planted_inputs(random, shape):
    x = floats(random, *shape)
    inputs = {"nothing": x}
    for value in 1e4, -1e12, 1e38, np.nan, np.inf:
        element = tuple(random.randint(shape))
        places = {
            "element": element,
            "pixel": (element[0], slice(None), *element[2:]),
            "channel": (slice(None), element[1]),
            "half": (..., slice(shape[-1] // 2 | 1, None)),
        }
        for name, where in places.items():
            if np.isfinite(value) or name == "element":
                inputs[f"{name} of {value}"] = with_planted(x, where, value)
    return inputs


def with_gaps(random, w):
    """Some outputs then ignore the channel of an outlier."""
    if w.shape[1] > 8:
        w[random.rand(*w.shape[:2]) < 0.02] = 0
    return w


@pytest.mark.parametrize("name", KERNELS)
def test_an_odd_value_reaches_only_its_own_outputs(name):
    kernel, random = KERNELS[name], np.random.RandomState(0)
    weights = weights_for(kernel, lambda shape: with_gaps(random, floats(random, *shape)))
    inputs = planted_inputs(random, kernel.x_shape)
    if name in WINOGRAD:
        dense = weights_for(kernel, lambda shape: floats(random, *shape))
        assert_accurate(kernel, inputs, dense, ALLOWED_WINOGRAD_ERROR)
        # A filter that ignores a channel must not feel it, which takes the direct method.
        kernel = kernel._replace(step="[direct,")
    assert_accurate(kernel, inputs, weights, ALLOWED_ERROR)


def selection(random, shape, outputs_axis):
    """A single 1 for each output."""
    moved = np.moveaxis(np.zeros(shape), outputs_axis, 0)
    ones = np.eye(moved[0].size)[random.randint(moved[0].size, size=len(moved))]
    return np.moveaxis(ones.reshape(moved.shape), 0, outputs_axis).copy()


@pytest.mark.parametrize("name", KERNELS)
def test_selecting_and_counting_are_exact(name):
    kernel, random = KERNELS[name], np.random.RandomState(1)
    shape = kernel.x_shape
    whole = functools.partial(random.randint, -9, 10)
    selecting = weights_for(kernel, lambda shape: selection(random, shape, kernel.outputs_axis))
    cases = [
        (floats(random, *shape), selecting),
        (np.float32(floats(random, *shape) * 10 ** random.uniform(-30, 38, shape)), selecting),
        (np.float32(random.rand(*shape) < 0.7), weights_for(kernel, np.ones)),
        (np.float32(whole(shape)), weights_for(kernel, whole)),
    ]
    # Such weights may be given another format or method.
    for (x, weights), results in zip(cases, results_of(kernel, cases, is_planned=False)):
        for found in results:
            np.testing.assert_array_equal(found, wide_result(kernel, x, weights))


@pytest.mark.parametrize("name", KERNELS)
def test_non_negative_terms_give_no_negative_sum(name):
    kernel, random = KERNELS[name], np.random.RandomState(2)
    shape = kernel.x_shape
    weights = weights_for(kernel, lambda shape: random.rand(*shape) ** 4)
    inputs = [random.rand(*shape) * (random.rand(*shape) < share) for share in (0.001, 0.02, 0.5)]
    inputs += [random.rand(*shape) ** 40, random.rand(*shape) * (random.rand(shape[-1]) < 0.4)]
    # Every two by two pixels then hold data, but some outputs meet it only with tiny weights.
    inputs += [random.rand(*shape) * (np.arange(shape[-1]) % 2)]
    for w in weights.values():
        w[..., ::2] *= 2.0**-30 if w.ndim > 2 else 1
    cases = [(np.float32(x), weights) for x in inputs]
    for (x, _), results in zip(cases, results_of(kernel, cases, name not in WINOGRAD)):
        is_empty = wide_result(kernel, x, weights) == 0
        for found in results:
            assert found.min() >= 0
            assert not found[is_empty].any()


@pytest.mark.parametrize("queries", [1, 20])
def test_attention_keeps_an_odd_value_to_its_head_and_column(queries):
    random = np.random.RandomState(3)
    weights = {"q": floats(random, 2, 3, queries, 16), "k": floats(random, 2, 3, 150, 16)}

    def attend(v, q, k):
        shares = np.exp(np.float64(weights["q"]) @ weights["k"].swapaxes(2, 3) * 0.25)
        return np.einsum("bhqk,bhkd->bhqd", shares / shares.sum(-1, keepdims=True), v)

    expression = "nn.attention(%q, %k, %x, scale=0.25f)"
    kernel = Kernel("[blocks of queries", expression, attend, (2, 3, 150, 21), {}, binds=False)
    assert_accurate(kernel, planted_inputs(random, kernel.x_shape), weights, ALLOWED_ERROR)


@pytest.mark.parametrize("name", WINOGRAD)
def test_a_nan_does_not_hide_the_outlier_beside_it(name):
    kernel, random = KERNELS[name], np.random.RandomState(4)
    weights, inputs = weights_for(kernel, lambda shape: floats(random, *shape)), {}
    for y in range(0, 8, 2):
        for down, across in (0, 1), (1, 0), (1, 1):
            inputs[y, down, across] = x = floats(random, *kernel.x_shape)
            for place, value in ((y, y), np.nan), ((y + down, y + across), 1e9):
                x[(0, 3, *place[4 - x.ndim :])] = value
    assert_accurate(kernel, inputs, weights, ALLOWED_WINOGRAD_ERROR)


@pytest.mark.parametrize("name", WINOGRAD)
def test_winograds_error_is_bounded_by_the_data_in_each_window(name):
    """Bands whose magnitudes differ by about as much as a tile may hold, and by more."""
    kernel, random = KERNELS[name], np.random.RandomState(5)
    weights = weights_for(kernel, lambda shape: random.uniform(-0.1, 1, shape))
    taps, shape = weights["w"].shape[2], kernel.x_shape
    bands = [np.arange(shape[-1]) // width % 2 for width in (3, 5, 6)]
    inputs = [np.float32(np.ones(shape) * step**band) for step in (8, 30, 120) for band in bands]
    for x, results in zip(inputs, results_of(kernel, [(x, weights) for x in inputs])):
        exact = wide_result(kernel, x, weights)
        padded = np.pad(x.max(tuple(range(x.ndim - 1))), (taps - 1) // 2)
        stride = round(shape[-1] / exact.shape[-1])
        peaks = sliding_window_view(padded, taps)[::stride].max(1)
        bound = peaks * abs(weights["w"]).sum(tuple(range(1, x.ndim)), keepdims=True).swapaxes(0, 1)
        bound = np.broadcast_to(bound, exact.shape)
        for found in results:
            assert error_of(found, exact, bound) <= ALLOWED_UNEVEN_ERROR


def test_winograds_bound_holds_for_deep_sums_of_one_sign():
    kernel, random = winograd(4, 3, 1, (1, 512, 24, 24), 32), np.random.RandomState(6)
    weights = weights_for(kernel, lambda shape: random.uniform(-0.1, 1, shape))
    pixels = 31.0 ** (np.arange(24) // 5 % 2) * random.choice([-1, 1], (24, 24))
    x = np.float32(random.uniform(0.9, 1, kernel.x_shape) * pixels)
    exact = wide_result(kernel, x, weights)
    peaks = sliding_window_view(np.pad(abs(pixels), 1), (3, 3)).max((2, 3))
    bound = peaks * abs(weights["w"]).sum((1, 2, 3)).reshape(1, -1, 1, 1)
    for found in results_of(kernel, [(x, weights)])[0]:
        assert error_of(found, exact, bound) <= ALLOWED_UNEVEN_ERROR


def deep_kernels(depth):
    packed, unpacked = "[gemm, weights float32", "[gemm, weights unpacked"
    kernels = {
        "gemm": dense(packed, 2, depth, 2),
        "gemv": dense(packed, 1, depth, 2),
        "gemm_float16": dense("[gemm, weights float16", 2, depth, 2, storage="float16"),
        "gemv_bfloat16": dense("[gemm, weights bfloat16", 1, depth, 2, storage="bfloat16"),
        "unpacked_dots": dense(unpacked, 2, depth, 2, binds=False),
        "unpacked_strided": matmul(2, depth, 2),
        "planar": convolution("^nn.conv1d  ", (1, 4, depth // 4 + 2), (2, 4, depth // 4)),
        "direct": convolution("[direct,", (1, 4, depth // 4 + 3), (2, 4, depth // 4), strides=[3]),
    }
    if depth > 100_000:
        return kernels
    return kernels | {
        "unpacked_copied": dense(unpacked, 9, depth, 5, binds=False),
        "direct_dilated": convolution(
            "[direct,", (1, 1, 2 * depth + 3), (2, 1, depth), strides=[3], dilation=[2]
        ),
        "depthwise": convolution("^nn.conv1d  ", (1, 8, depth + 2), (8, 1, depth), groups=8),
        "col2im": transposed("[col2im,", (1, depth, 2, 1), (depth, 2, 2, 1)),
        "winograd": winograd(2, 3, 1, (1, depth // 9, 10, 10), 32),
    }


@pytest.mark.parametrize(
    ("depth", "name"),
    [(depth, name) for depth in (100_000, 1_000_000) for name in deep_kernels(depth)],
)
def test_long_sums_of_equal_terms(depth, name):
    kernel = deep_kernels(depth)[name]
    x = np.full(kernel.x_shape, 0.1, "float32")
    weights = weights_for(kernel, lambda shape: np.full(shape, 0.7))
    w = weights["w"]
    allowed = ALLOWED_LONG_SUM_ERROR
    if name == "winograd":
        # It needs a negative weight, and its transforms magnify the error of each sum.
        allowed *= 4
        w[:, 0] *= -1
        exact = conv(np.float64(x[:, :1]), w.sum(1, "float64", keepdims=True), **SAME)
    else:
        exact = (
            wide_result(kernel, x, weights) if name == "col2im" else depth * x.item(0) * w.item(0)
        )
    (results,) = results_of(kernel, [(x, weights)])
    for found in results:
        np.testing.assert_allclose(found, exact, allowed * LIMITS.eps)
