"""Quantised operators."""

from statistics import NormalDist

import numpy as np
import pytest
from draws import floats, rng
from onnx_model import check_node, check_node_fails
from windows import conv


def bytes_of(dtype, *shape):
    return rng.integers(0, 256, shape).astype(dtype)


def powers_of_two(*shape):
    """Scales under which the arithmetic is exact."""
    return (2.0 ** rng.integers(-3, 0, shape)).astype("float32")


def quantize(steps, zero):
    limits = np.iinfo(zero.dtype)
    return (np.rint(steps) + zero).clip(limits.min, limits.max).astype(zero.dtype)


def test_halves_round_to_even_before_the_zero_point():
    inputs = [np.float32([1, 3, 5, -1, 999, -999]), np.float32(2), np.int8(1)]
    check_node("QuantizeLinear", inputs, np.int8([1, 3, 3, 1, 127, -128]))
    check_node("QuantizeLinear", inputs[:2], np.uint8([0, 2, 2, 0, 255, 0]))
    check_node("QuantizeLinear", inputs[:2], np.int16([0, 2, 2, 0, 500, -500]), output_dtype=5)


@pytest.mark.parametrize(
    "shape, spread, options",
    [
        ((5,), lambda p: p[:, None], {}),
        ((3,), lambda p: p, dict(axis=-1)),
        ((2, 3, 3), lambda p: p.repeat(2, 1)[:, :5], dict(block_size=2)),
    ],
)
def test_axes_and_blocks(shape, spread, options):
    x = rng.uniform(-20, 20, (2, 5, 3)).astype("float32")
    scale, zero = powers_of_two(*shape), bytes_of("uint8", *shape)
    steps = quantize(x / spread(scale), spread(zero))
    check_node("QuantizeLinear", [x, scale, zero], steps, fixed=[1, 2], **options)
    real = (steps.astype("float32") - spread(zero)) * spread(scale)
    check_node("DequantizeLinear", [steps, scale, zero], real, fixed=[1, 2], **options)


def test_convolutions_pad_with_the_zero_point():
    x, x_zero = bytes_of("uint8", 1, 2, 4, 4), np.uint8(120)
    w, w_zero, w_scale = bytes_of("int8", 3, 2, 3, 3), bytes_of("int8", 3), powers_of_two(3)
    centred = x.astype("int32") - 120, w.astype("int32") - w_zero[:, None, None, None]
    sums = conv(*centred, padding=[1] * 4).astype("int32")
    check_node("ConvInteger", [x, w, x_zero, w_zero], sums, fixed=[1, 3], pads=[1] * 4)
    bias, zero = np.int32([500, 0, -500]), np.uint8(99)
    steps = (sums + bias[:, None, None]) * w_scale[:, None, None] / 128
    inputs = [x, np.float32(0.5), x_zero, w, w_scale, w_zero, np.float32(64), zero, bias]
    check_node("QLinearConv", inputs, quantize(steps, zero), fixed=[3, 4, 5], pads=[1] * 4)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_a_linear_convolution_sums_exactly(rank):
    """The sums are beyond float32, and the bias leaves only their last digits."""
    x = rng.integers(250, 256, (1, 700, *[2] * rank)).astype("uint8")
    w = rng.integers(250, 256, (17, 700, *[2] * rank)).astype("uint8")
    sums, digits = conv(x.astype("int64"), w.astype("int64")), bytes_of("uint8", 17)
    one, zero = np.float32(1), np.uint8(0)
    inputs = [x, one, zero, w, one, zero, one, zero, (digits - sums.ravel()).astype("int32")]
    check_node("QLinearConv", inputs, digits.reshape(sums.shape), fixed=range(1, 9))


def test_linear_mat_mul_by_rows_and_columns():
    a, a_scale, a_zero = bytes_of("uint8", 2, 5), powers_of_two(2), bytes_of("uint8", 2)
    b, b_scale, b_zero = bytes_of("int8", 5, 3), powers_of_two(3), bytes_of("int8", 3)
    real = ((a.T - 1.0 * a_zero) * a_scale).T @ ((b - 1.0 * b_zero) * b_scale)
    inputs = [a, a_scale, a_zero, b, b_scale, b_zero, np.float32(16), np.int8(-3)]
    check_node("QLinearMatMul", inputs, quantize(real / 16, np.int8(-3)))


@pytest.mark.parametrize("has_zeros", [False, True])
def test_four_bit_weights(has_zeros):
    x, scales = floats(2, 40), powers_of_two(2, 3, 1)
    steps, zeros = bytes_of("uint8", 2, 3, 16) % 16, bytes_of("uint8", 2, 4) % 16
    weights = ((steps - (zeros[:, :3, None] if has_zeros else 8) * 1.0) * scales).reshape(2, 48)
    steps, zeros = (a[..., ::2] | a[..., 1::2] << 4 for a in (steps, zeros))
    inputs = [x, steps, scales.ravel(), zeros.ravel() if has_zeros else None]
    options = dict(domain="com.microsoft", K=40, N=2, block_size=16, atol=1e-4)
    check_node("MatMulNBits", inputs, np.float32(x @ weights[:, :40].T), fixed=[1, 2], **options)


def four_bit_levels(quant_type):
    """FP4 has a sign bit. NF4 has evenly spaced quantiles of each half of a normal distribution."""
    if quant_type == 0:
        return np.outer([1, -1], [0, 0.0625, 8, 12, 4, 6, 2, 3]).ravel() / 12
    tail = (1 / 30 + 1 / 32) / 2
    chances = [*np.linspace(tail, 0.5, 8), *np.linspace(0.5, 1 - tail, 9)[1:]]
    quantiles = np.array([NormalDist().inv_cdf(chance) for chance in chances])
    return quantiles / quantiles[-1]


@pytest.mark.parametrize("quant_type", [0, 1])
def test_four_bit_float_weights(quant_type):
    x, scales = floats(2, 13), powers_of_two(3)
    codes = rng.permutation(40).astype("uint8") % 16
    weights = (four_bit_levels(quant_type)[codes] * scales.repeat(16)[:40])[:39].reshape(3, 13)
    inputs = [x, codes[::2] << 4 | codes[1::2], scales]
    options = dict(domain="com.microsoft", K=13, N=3, block_size=16, quant_type=quant_type)
    check_node("MatMulBnb4", inputs, np.float32(x @ weights.T), fixed=[1, 2], atol=1e-5, **options)
    check_node_fails("MatMulBnb4", inputs, "quant_type 0 or 1", **options | dict(quant_type=2))
    check_node_fails("MatMulBnb4", inputs, "elements", **options | dict(N=2**62))


def test_faults():
    x = np.ones((2, 3), "float32")
    check_node_fails("QuantizeLinear", [x, x], "rank 0 or 1")
    check_node_fails("QuantizeLinear", [x, np.float32(1)], "to integers", output_dtype=1)
