"""The quantised operators that ONNX models become."""

import numpy as np
import pytest
from command import EXIT_REFUSED, EXIT_RUNTIME, assert_same, check, check_fails, main_of, run
from quantization import block_weights, dequantize, dynamic_quantize, integers, pack, quantize
from tuned import INSTRUCTION_SETS

RNG = np.random.default_rng(5)


def reals(*shape):
    return RNG.standard_normal(shape).astype("float32")


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32"])
@pytest.mark.parametrize("shape", [(), (3, 1), (67,)])
def test_linear_conversions(dtype, shape):
    scale = np.abs(reals(*shape)) + np.float32(0.1)
    zero = integers(dtype, *shape)
    x, q = reals(3, 67) * 200, integers(dtype, 3, 67)
    check("qnn.quantize_linear(%x, %s, %z)", quantize(x, scale, zero), 0, 0, x=x, s=scale, z=zero)
    expected = dequantize(q, scale, zero)
    check("qnn.dequantize_linear(%q, %s, %z)", expected, 0, 0, q=q, s=scale, z=zero)


@pytest.mark.parametrize("zero", [np.int8(-128), np.int8(3), np.uint8(0), np.uint8(255)])
def test_halves_round_to_even_and_the_rest_saturates(zero, monkeypatch):
    extremes = [np.nan, np.inf, -np.inf, 3e9, -3e9, 4e4, -4e4, 7e4, -0.0]
    x = np.float32([*extremes, *np.arange(-600, 600) / 4, *extremes])
    inputs = {"x": x, "s": np.float32(0.5), "z": zero}
    q = quantize(*inputs.values())
    body = "%q = qnn.quantize_linear(%x, %s, %z); (%q, qnn.dequantize_linear(%q, %s, %z))"
    for name in INSTRUCTION_SETS:
        monkeypatch.setenv("TVMLITE_SIMD", name)
        check(body, (q, dequantize(q, inputs["s"], zero)), 0, 0, **inputs)


@pytest.mark.parametrize(
    "x", [reals(300, 701), np.abs(reals(9)), -np.abs(reals(70)), reals(4) * 0, reals(0, 2)]
)
def test_dynamic_quantize(x, monkeypatch):
    for name in INSTRUCTION_SETS:
        monkeypatch.setenv("TVMLITE_SIMD", name)
        check("qnn.dynamic_quantize(%x)", dynamic_quantize(x), 0, 0, x=x)


@pytest.mark.parametrize("nan", [np.nan, -np.nan])
def test_a_nan_reaches_the_dynamic_scale(nan):
    x = reals(200)
    x[77] = nan
    check("qnn.dynamic_quantize(%x).1", np.float32(np.nan), x=x)


@pytest.mark.parametrize("a_shape, b_shape", [((2, 5, 19), (19, 7)), ((19,), (3, 19, 7))])
@pytest.mark.parametrize("zero_shape", [(), (7,)])
def test_matmul(a_shape, b_shape, zero_shape):
    a, b = integers("uint8", *a_shape), integers("int8", *b_shape)
    zero = integers("int8", *zero_shape).astype("int32")
    expected = (a.astype("int32") - 9) @ (b - zero.reshape(-1))
    check("qnn.matmul(%a, %b, 9, %z, 1f, 1f)", expected, a=a, b=b, z=zero)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zero_dtype", [None, "uint8", "float32"])
@pytest.mark.parametrize("rows, length, scale_dtype", [(5, 37, "float16"), (300, 512, "float32")])
def test_blocks(bits, zero_dtype, rows, length, scale_dtype):
    blocks = -(-length // 16)
    codes = RNG.integers(0, 1 << bits, (rows, blocks, 16))
    inputs = {"c": pack(codes, bits), "s": (reals(rows, blocks) / (1 << bits)).astype(scale_dtype)}
    if zero_dtype:
        inputs["z"] = RNG.uniform(0, 1 << bits, (rows, blocks)).astype(zero_dtype)
    weights = block_weights(codes, inputs["s"], inputs.get("z", 1 << bits - 1), length)
    operands = ", ".join(f"%{name}" for name in inputs) + f", bits={bits}"
    check(f"qnn.block_dequantize({operands}, length={length})", weights, 0, 0, **inputs)
    x = reals(2, 3, length)
    check(f"qnn.block_dense(%x, {operands})", x @ weights.T, 1e-5, 1e-4, x=x, **inputs)


def test_a_codebook():
    book, codes, scales = reals(16), RNG.integers(0, 16, (2, 3, 2, 4)), reals(2, 3, 2)
    body = f"qnn.block_dequantize(%c, %s, codebook={book.tolist()}, length=7)"
    check(body, block_weights(book[codes], scales, 0, 7), c=pack(codes, 4), s=scales)


def test_a_block_product_of_no_depth():
    inputs = {"x": reals(2, 0), "c": integers("uint8", 3, 0, 8), "s": reals(3, 0)}
    found = run(main_of("qnn.block_dense(%x, %c, %s)", inputs), inputs)
    assert_same(found, np.zeros((2, 3), "float32"))


@pytest.mark.parametrize(
    "attrs, depth, scales, mentions",
    [
        ("bits=4", 33, (3, 2), "number of blocks in a row to be 3"),
        ("bits=4", 32, (3, 1), "scales to have shape (3, 2)"),
        ("bits=3", 32, (3, 2), "2, 4 or 8"),
        ("codebook=[1.0]", 32, (3, 2), "16 values"),
    ],
)
def test_blocks_that_do_not_fit(attrs, depth, scales, mentions):
    inputs = {"x": reals(depth), "c": integers("uint8", 3, 2, 8), "s": reals(*scales)}
    body = f"qnn.block_dense(%x, %c, %s, {attrs})"
    check_fails(body, EXIT_REFUSED, mentions, **inputs)
    if attrs == "bits=4":
        check_fails(body, EXIT_RUNTIME, mentions, list(inputs), **inputs)
