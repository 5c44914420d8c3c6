"""Quantised operators."""

import numpy as np
import pytest
from command import assert_same
from direct_sums import softmax
from draws import floats, rng
from onnx_model import check_node, check_node_fails, graph, model, node, run_model, values_like
from quantization import dequantize, dynamic_quantize, integers, powers_of_two, quantize
from windows import conv

MICROSOFT = dict(domain="com.microsoft")
BYTES = ["uint8", "int8"]


def rounded(steps, zero):
    return quantize(steps, np.float32(1), zero)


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
    scale, zero = powers_of_two(*shape), integers("uint8", *shape)
    steps = rounded(x / spread(scale), spread(zero))
    check_node("QuantizeLinear", [x, scale, zero], steps, fixed=[1, 2], **options)
    real = (steps.astype("float32") - spread(zero)) * spread(scale)
    check_node("DequantizeLinear", [steps, scale, zero], real, fixed=[1, 2], **options)


def test_convolutions_pad_with_the_zero_point():
    x, x_zero = integers("uint8", 1, 2, 4, 4), np.uint8(120)
    w, w_zero, w_scale = integers("int8", 3, 2, 3, 3), integers("int8", 3), powers_of_two(3)
    centred = x.astype("int32") - 120, w.astype("int32") - w_zero[:, None, None, None]
    sums = conv(*centred, padding=[1] * 4).astype("int32")
    check_node("ConvInteger", [x, w, x_zero, w_zero], sums, fixed=[1, 3], pads=[1] * 4)
    bias, zero = np.int32([500, 0, -500]), np.uint8(99)
    steps = (sums + bias[:, None, None]) * w_scale[:, None, None] / 128
    inputs = [x, np.float32(0.5), x_zero, w, w_scale, w_zero, np.float32(64), zero, bias]
    check_node("QLinearConv", inputs, rounded(steps, zero), fixed=[3, 4, 5], pads=[1] * 4)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_a_linear_convolution_sums_exactly(rank):
    """The sums are beyond float32, and the bias leaves only their last digits."""
    x = rng.integers(250, 256, (1, 700, *[2] * rank)).astype("uint8")
    w = rng.integers(250, 256, (17, 700, *[2] * rank)).astype("uint8")
    sums, digits = conv(x.astype("int64"), w.astype("int64")), integers("uint8", 17)
    one, zero = np.float32(1), np.uint8(0)
    inputs = [x, one, zero, w, one, zero, one, zero, (digits - sums.ravel()).astype("int32")]
    check_node("QLinearConv", inputs, digits.reshape(sums.shape), fixed=range(1, 9))


def test_linear_mat_mul_by_rows_and_columns():
    a, a_scale, a_zero = integers("uint8", 2, 5), powers_of_two(2), integers("uint8", 2)
    b, b_scale, b_zero = integers("int8", 5, 3), powers_of_two(3), integers("int8", 3)
    real = ((a.T - 1.0 * a_zero) * a_scale).T @ ((b - 1.0 * b_zero) * b_scale)
    inputs = [a, a_scale, a_zero, b, b_scale, b_zero, np.float32(16), np.int8(-3)]
    check_node("QLinearMatMul", inputs, rounded(real / 16, np.int8(-3)))


@pytest.mark.parametrize("dtype", BYTES)
def test_a_convolution_on_a_line_with_its_channels_last(dtype):
    x, w, zero = integers(dtype, 2, 4, 9), integers("int8", 6, 2, 3), integers(dtype)
    sums = conv(
        x.astype("int32") - zero.astype("int32"), w.astype("int32"), groups=2, padding=[1, 1]
    )
    one = np.float32(1)
    inputs = [x.swapaxes(1, 2).copy(), one, zero, w, one, np.int8(0), np.float32(256), zero]
    options = dict(group=2, kernel_shape=[3], auto_pad="SAME_UPPER", channels_last=1, **MICROSOFT)
    expected = rounded(sums / 256, zero).swapaxes(1, 2)
    check_node("QLinearConv", inputs, expected, fixed=range(1, 8), **options)


def operand(dtype, *shape, each=()):
    """Integers with their scale and zero point, and the reals that they stand for."""
    triple = [integers(dtype, *shape), powers_of_two(*each), integers(dtype, *each)]
    return triple, dequantize(*triple)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("each", [(), (5,)])
def test_products_that_give_floats(dtype, each):
    (a, a_real), (b, b_real) = operand(dtype, 2, 3, 19), operand("int8", 19, 5, each=each)
    bias, x = floats(5), floats(2, 3, 19)
    inputs = [a[0], b[0], a[1], b[1], a[2], b[2], bias]
    options = dict(fixed=[1, 3, 5], atol=1e-4, **MICROSOFT)
    check_node("MatMulIntegerToFloat", inputs, a_real @ b_real + bias, **options)
    expected = np.float32(np.float64(dequantize(*dynamic_quantize(x))) @ b_real + bias)
    options["fixed"] = [1, 2, 3]
    check_node("DynamicQuantizeMatMul", [x, *b, bias], expected, **options)


def test_a_product_of_16_bit_integers():
    a, b = integers("int16", 3, 2) // 2, integers("int16", 2, 4)
    check_node("MatMulInteger16", [a, b], a.astype("int32") @ b, **MICROSOFT)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("transposes", [0, 1])
def test_qgemm(dtype, transposes):
    (a, a_real), (b, b_real) = operand(dtype, 3, 19), operand("int8", 19, 5, each=(5,))
    bias, scale, zero = np.int32(integers("int16", 5)), np.float32(16), integers(dtype)
    real = np.float32((a_real @ b_real + bias * a[1] * b[1]) / 2)
    if transposes:
        a[0], b[0] = a[0].T.copy(), b[0].T.copy()
    options = dict(transA=transposes, transB=transposes, alpha=0.5, fixed=[3, 4, 5], **MICROSOFT)
    check_node("QGemm", [*a, *b, bias], real, **options)
    check_node("QGemm", [*a, *b, bias, scale, zero], quantize(real, scale, zero), **options)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    "op_type, options, function, scale",
    [
        ("Sigmoid", {}, lambda x: 1 / (1 + np.exp(-x)), 1 / 64),
        ("LeakyRelu", dict(alpha=0.25), lambda x: np.maximum(x, x / 4), 0.5),
        ("Softmax", dict(opset=13, axis=1), lambda x: softmax(x, 1), 1 / 63),
        ("Softmax", dict(opset=11, axis=2), lambda x: softmax(x, (2, 3)), 1 / 63),
        ("Softmax", dict(opset=11), lambda x: softmax(x, 3), 1 / 63),
        ("ReduceMean", dict(axes=[1], keepdims=0), lambda x: x.mean(1), 0.5),
        ("GlobalAveragePool", {}, lambda x: x.mean((2, 3), keepdims=True), 0.5),
        ("GlobalAveragePool", dict(channels_last=1), lambda x: x.mean((1, 2), keepdims=True), 0.5),
        (
            "AveragePool",
            dict(kernel_shape=[1, 2], strides=[1, 2], channels_last=1),
            lambda x: (x[:, :, ::2] + x[:, :, 1::2]) / 2,
            0.5,
        ),
        (
            "AveragePool",
            dict(kernel_shape=[4, 1], strides=[4, 1], ceil_mode=1, count_include_pad=1),
            lambda x: np.stack([x[:, :, :4].sum(2), x[:, :, 4:].sum(2)], 2) / 4,
            0.5,
        ),
    ],
)
def test_qlinear_functions(dtype, op_type, options, function, scale):
    shape = (2, 4, 6, 8) if op_type == "AveragePool" else (2, 4, 8, 4)
    (x, real), scale, zero = operand(dtype, *shape), np.float32(scale), np.dtype(dtype).type(9)
    given = dict(zip("abcde", [*x, scale, zero]))
    nodes = [node("QLinear" + op_type, list(given), "y", **options, **MICROSOFT)]
    found = run_model(model(graph(nodes, values_like(given), "y")), given)
    assert_same(found, quantize(function(np.float64(real)), scale, zero))


@pytest.mark.parametrize("dtype", BYTES)
def test_qlinear_operators_of_two_tensors(dtype):
    (a, a_real), (b, b_real) = operand(dtype, 3, 70), operand(dtype, 1, 70)
    result, chosen = [np.float32(2), integers(dtype)], floats(3, 1) > 0
    for op_type, inputs, real in [
        ("QLinearAdd", [*a, *b, *result], a_real + b_real),
        ("QLinearMul", [*a, *b, *result], a_real * b_real),
        ("QLinearWhere", [chosen, *a, *b, *result], np.where(chosen, a_real, b_real)),
    ]:
        check_node(op_type, inputs, quantize(real, *result), **MICROSOFT)
    joined = quantize(np.concatenate([a_real, b_real]), *result)
    check_node("QLinearConcat", [*result, *a, *b], joined, axis=-2, **MICROSOFT)
    zero = np.zeros((), dtype)
    sums = quantize(dequantize(a[0], a[1], zero) + b_real, result[0], zero)
    check_node("QLinearAdd", [*a[:2], None, *b, result[0]], sums, **MICROSOFT)


def test_the_conversions_of_microsofts_domain():
    q, real = operand("int16", 3, 4, each=(4,))
    check_node("DequantizeLinear", q, real, **MICROSOFT)
    check_node("QuantizeLinear", [real, *q[1:]], q[0], **MICROSOFT)


def test_qattention_masks_its_keys():
    (x, _), (w, _) = operand("uint8", 2, 5, 12), operand("int8", 12, 24, each=(24,))
    x[1], w[1], bias, lengths = x[1] / np.float32(16), w[1] / 64, floats(24), np.int32([5, 2])
    projected = dequantize(*x) @ dequantize(*w) + bias
    q, k, v = projected.reshape(2, 5, 3, 2, 4).transpose(2, 0, 3, 1, 4)
    is_real = np.arange(5) < lengths[:, None, None, None]
    heads = softmax(np.where(is_real, q @ k.swapaxes(2, 3) / 2, -np.inf), -1) @ v
    inputs = [x[0], w[0], bias, np.float32(x[1]), w[1], lengths, x[2], w[2]]
    options = dict(num_heads=2, fixed=[1, 2, 4, 7], atol=1e-5, **MICROSOFT)
    check_node("QAttention", inputs, heads.swapaxes(1, 2).reshape(2, 5, 8), **options)


def test_quantised_embeddings_with_their_normalisation():
    triples, reals = zip(*(operand("uint8", *s) for s in [(9, 8), (7, 8), (2, 8), (8,), (8,)]))
    words, segments = (rng.integers(0, n, (2, 5), "int32") for n in (9, 2))
    x = reals[0][words] + reals[1][:5] + reals[2][segments]
    x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True) * reals[3] + reals[4]
    tables, scales, zeros = zip(*triples)
    inputs = [words, segments, *tables, np.int32(np.arange(5) < [[5], [3]]), *scales, *zeros]
    check_node("QEmbedLayerNormalization", inputs, [x, np.int32([5, 3])], atol=1e-4, **MICROSOFT)


def test_faults():
    x = np.ones((2, 3), "float32")
    check_node_fails("QuantizeLinear", [x, x], "rank 0 or 1")
    check_node_fails("QuantizeLinear", [x, np.float32(1)], "to integers", output_dtype=1)
