"""Weights that are quantised in blocks, and integers of fewer than 8 bits."""

from statistics import NormalDist

import numpy as np
import pytest
from command import EXIT_REFUSED, EXIT_RUNTIME, assert_same, tvmlite
from draws import floats, rng
from onnx_model import (
    DATA_TYPES,
    attempt_model,
    check_node,
    check_node_fails,
    field,
    graph,
    model,
    node,
    run_model,
    tensor,
    values_like,
)
from quantization import block_weights, integers, pack, powers_of_two

MICROSOFT = dict(domain="com.microsoft")
TYPES = DATA_TYPES | dict(uint4=21, int4=22, uint2=25, int2=26)


def limits(kind):
    bits = int(kind[-1])
    lowest = 0 if kind[0] == "u" else -(1 << bits - 1)
    return lowest, lowest + (1 << bits) - 1


def codes(kind, *shape):
    return np.asarray(rng.integers(*limits(kind), shape, endpoint=True))


def stored(name, kind, numbers, raw=True):
    packed = pack(numbers.reshape(-1), int(kind[-1]))
    elements = field(9, packed.tobytes()) if raw else field(5, packed.tolist())
    return field(1, numbers.shape) + field(2, TYPES[kind]) + field(8, name) + elements


def dequantized(kind, shape, axis, block, has_zeros=True, scale_dtype="float32"):
    """The node that gives "d", its initializers, and its result. No axis means one scale."""
    each = [1 if not block else size for size in shape]
    if axis is not None:
        each[axis] = -(-shape[axis] // (block or 1))
    w, scales, zeros = codes(kind, *shape), powers_of_two(*each), codes(kind, *each) * has_zeros
    spread = (
        (lambda p: p.repeat(block, axis).take(range(shape[axis]), axis)) if block else np.asarray
    )
    real = np.float32((w - spread(zeros)) * spread(scales))
    if not block:
        scales, zeros = scales.squeeze(), zeros.squeeze()
    constants = [stored("w", kind, w), tensor("s", scales.astype(scale_dtype))]
    constants += [stored("z", kind, zeros, raw=False)] * has_zeros
    inputs = "w s z" if has_zeros else "w s"
    return node("DequantizeLinear", inputs, "d", axis=axis or 0, block_size=block), constants, real


def check_graph(nodes, constants, inputs, expected, folder):
    """Gives the listing of the bytecode."""
    content = model(graph(nodes, values_like(inputs), "y", constants), 25)
    for flags in ([], ["-O0"]):
        assert_same(run_model(content, inputs, flags), expected, 1e-3, 1e-3)
    (folder / "m.onnx").write_bytes(content)
    return tvmlite("dis", folder / "m.onnx").stdout


def constant_bytes(listing):
    return int(listing.split(" with ")[1].split()[0])


@pytest.mark.parametrize("kind", ["int4", "uint4", "int2", "uint2", "int8", "uint8"])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("axis, block", [(0, 64), (1, 0), (None, 0)])
def test_a_product_keeps_its_weights_packed(kind, has_zeros, axis, block, tmp_path):
    dequantize, constants, real = dequantized(kind, (255, 259), axis, block, has_zeros)
    x = floats(2, 3, 255)
    nodes = [dequantize, node("MatMul", "x d", "y")]
    expected = np.float32(np.float64(x) @ real)
    listing = check_graph(nodes, constants, {"x": x}, expected, tmp_path)
    assert "qnn.block_dense" in listing
    assert constant_bytes(listing) < real.size * (int(kind[-1]) + 1) / 8


@pytest.mark.parametrize("block", [3, 16, 1000])
def test_transposed_weights_with_float16_scales(block, tmp_path):
    dequantize, constants, real = dequantized("int4", (7, 37), 1, block, scale_dtype="float16")
    x = np.float16(rng.integers(-2, 3, (2, 37)))
    for rest in (
        [node("Transpose", "d", "t"), node("MatMul", "x t", "y")],
        [node("Gemm", "x d", "y", transB=1)],
    ):
        expected = np.float16(x @ real.T)
        listing = check_graph([dequantize, *rest], constants, {"x": x}, expected, tmp_path)
        assert "qnn.block_dense" in listing


def test_other_uses_see_the_dequantised_matrix(tmp_path):
    dequantize, constants, real = dequantized("uint4", (6, 9), 1, 4)
    x = floats(2, 6)
    check_graph([dequantize, node("MatMul", "x d", "y")], constants, {"x": x}, x @ real, tmp_path)
    check_graph([dequantize, node("Transpose", "d", "y")], constants, {}, real.T, tmp_path)


@pytest.mark.parametrize("condition", [False, True])
def test_both_branches_use_a_matrix_that_is_dequantised_outside(condition, tmp_path):
    dequantize, constants, real = dequantized("int4", (8, 8), 0, 4)
    x = floats(8, 8)
    branches = dict(
        then_branch=graph([node("MatMul", "x d", "a"), node("Add", "a d", "b")], [], "b"),
        else_branch=graph([], [], "d"),
    )
    nodes = [dequantize, node("If", "c", "r", **branches), node("Sub", "r d", "y")]
    inputs = {"x": x, "c": np.array(condition)}
    check_graph(nodes, constants, inputs, x @ real * condition, tmp_path)


def test_a_product_of_two_dequantised_operands_is_left_to_the_planner(tmp_path):
    dequantize, constants, real = dequantized("int8", (256, 256), 1, 0)
    q = integers("int8", 2, 256)
    nodes = [dequantize, node("DequantizeLinear", "q one", "x"), node("MatMul", "x d", "y")]
    constants.append(tensor("one", np.float32(1)))
    assert "qnn.block_dense" not in check_graph(nodes, constants, {"q": q}, q @ real, tmp_path)


def test_data_that_ends_within_the_last_block_is_an_error():
    dequantize, constants, _ = dequantized("int4", (30, 4), 0, 16)
    inputs = {"x": floats(2, 29)}
    for dynamic, status in ((False, EXIT_REFUSED), (True, EXIT_RUNTIME)):
        nodes = [dequantize, node("MatMul", "x d", "y")]
        main = graph(nodes, values_like(inputs, dynamic), "y", constants)
        done, _ = attempt_model(model(main), inputs)
        assert done.returncode == status
        assert "last axis" in done.stderr


@pytest.mark.parametrize("kind", ["int4", "uint8"])
@pytest.mark.parametrize("axis, block", [(1, 16), (0, 4), (0, 0), (1, 0), (None, 0)])
@pytest.mark.parametrize("transposes", [False, True])
def test_a_gather_dequantises_only_its_rows(kind, axis, block, transposes, tmp_path):
    dequantize, constants, real = dequantized(kind, (11, 37), axis, block)
    indices = np.int64([[10, -11, 0], [-1, 5, 5]])
    for along in (0, 1):
        nodes = [dequantize, node("Transpose", "d", "t")]
        nodes.append(node("Gather", "t i" if transposes else "d i", "y", axis=along))
        expected = (real.T if transposes else real).take(indices, along)
        listing = check_graph(nodes, constants, {"i": indices}, expected, tmp_path)
        assert "(11, 37), float32" not in listing


@pytest.mark.parametrize("kind", ["int4", "uint4"])
@pytest.mark.parametrize("shape, axis", [((9, 37), 1), ((20, 3, 5), 0), ((4, 20, 5), 1)])
def test_gather_block_quantized(kind, shape, axis, tmp_path):
    _, constants, real = dequantized(kind, shape, axis, 16)
    options = dict(quantize_axis=axis, block_size=16, **MICROSOFT)
    nodes = [node("GatherBlockQuantized", "w i s z", "y", **options)]
    check_graph(nodes, constants, {"i": np.int32([3, -1])}, real[[3, -1]], tmp_path)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_block_quantized_from_bytes(bits, has_zeros):
    w, zeros = codes(f"uint{bits}", 9, 3, 16), codes(f"uint{bits}", 9, 3)
    scales, indices = powers_of_two(9, 3), np.int64([[8, -9], [2, 2]])
    real = block_weights(w, scales, zeros if has_zeros else 1 << bits - 1, 40)
    inputs = [pack(w.reshape(9, -1)[:, :40], bits), indices, scales]
    inputs += [pack(zeros, bits)] * has_zeros
    options = dict(bits=bits, block_size=16, **MICROSOFT)
    check_node("GatherBlockQuantized", inputs, real[indices], fixed=[0, 2], **options)
    inputs[1] = np.int64([9])
    check_node_fails("GatherBlockQuantized", inputs, "index", **options)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros_kind", [None, "packed", "float"])
@pytest.mark.parametrize("grouping", [None, "in order", "permuted", "uneven"])
def test_matmul_nbits(bits, zeros_kind, grouping):
    x, scales, bias = floats(2, 40), powers_of_two(5, 3), floats(5)
    w, zeros = codes(f"uint{bits}", 5, 3, 16), codes(f"uint{bits}", 5, 3)
    zeros = {None: zeros * 0 + (1 << bits - 1), "packed": zeros, "float": zeros / 4}[zeros_kind]
    groups = np.arange(40) // 16
    groups = {"permuted": rng.permutation(groups), "uneven": groups % 2}.get(grouping, groups)
    real = (w.reshape(5, -1)[:, :40] - zeros[:, groups]) * scales[:, groups]
    given = {None: None, "packed": pack(zeros, bits).ravel(), "float": np.float32(zeros)}
    inputs = [x, pack(w, bits), scales.ravel(), given[zeros_kind], None, bias]
    inputs[4] = np.int32(groups) if grouping else None
    fixed = [i for i in range(1, 6) if inputs[i] is not None]
    options = dict(K=40, N=5, bits=bits, block_size=16, atol=1e-3, fixed=fixed, **MICROSOFT)
    check_node("MatMulNBits", inputs, np.float32(x @ real.T + bias), **options)


@pytest.mark.parametrize("level", [0, 4])
def test_matmul_nbits_keeps_float16_scales_and_its_accuracy_level(level, tmp_path):
    w, scales = codes("uint4", 3, 2, 16), np.float16(powers_of_two(3, 2))
    x = np.float16(rng.choice([-1, 0, 1], (1, 32)))
    options = dict(K=32, N=3, block_size=16, accuracy_level=level, **MICROSOFT)
    nodes = [node("MatMulNBits", "x w s", "y", **options)]
    expected = np.float16(x @ block_weights(w, scales, 8, 32).T)
    listing = check_graph(nodes, {"w": pack(w, 4), "s": scales}, {"x": x}, expected, tmp_path)
    assert "(3, 2), float32" not in listing
    assert ("int8_data=True" in listing) == (level == 4)


def four_bit_levels(quant_type):
    """FP4 has a sign bit. NF4 has evenly spaced quantiles of each half of a normal distribution."""
    if quant_type == 0:
        return np.outer([1, -1], [0, 0.0625, 8, 12, 4, 6, 2, 3]).ravel() / 12
    tail = (1 / 30 + 1 / 32) / 2
    chances = [*np.linspace(tail, 0.5, 8), *np.linspace(0.5, 1 - tail, 9)[1:]]
    quantiles = np.array([NormalDist().inv_cdf(chance) for chance in chances])
    return quantiles / quantiles[-1]


@pytest.mark.parametrize("quant_type", [0, 1])
@pytest.mark.parametrize("depth", [13, 24, 32])
def test_four_bit_float_weights(quant_type, depth):
    x, w, scales = floats(2, depth), codes("uint4", 96), powers_of_two(-(-3 * depth // 16))
    real = four_bit_levels(quant_type)[w[: 3 * depth]] * scales.repeat(16)[: 3 * depth]
    inputs = [x, np.uint8(w[::2] << 4 | w[1::2])[: (3 * depth + 1) // 2], scales]
    options = dict(K=depth, N=3, block_size=16, quant_type=quant_type, **MICROSOFT)
    expected = np.float32(x @ real.reshape(3, -1).T)
    check_node("MatMulBnb4", inputs, expected, fixed=[1, 2], atol=1e-5, **options)
    check_node_fails("MatMulBnb4", inputs, "quant_type 0 or 1", **options | dict(quant_type=2))
    check_node_fails("MatMulBnb4", inputs, "elements", **options | dict(N=2**40))


@pytest.mark.parametrize("kind", ["int4", "uint4", "int2", "uint2"])
def test_quantising_saturates_and_casting_wraps(kind, tmp_path):
    (lowest, highest), x = limits(kind), np.arange(-20, 20, dtype="float32")
    zero = field(1, "value") + field(20, 4) + field(5, stored("", kind, np.array(1)))
    nodes = [node("Constant", "", "z") + field(5, zero), node("Identity", "z", "same")]
    nodes += [node("QuantizeLinear", "x s same", "q"), node("DequantizeLinear", "q s z", "y")]
    expected = np.float32(((np.rint(x / 2) + 1).clip(lowest, highest) - 1) * 2)
    check_graph(nodes, {"s": np.float32(2)}, {"x": x}, expected, tmp_path)
    nodes = [node("Cast", "x", "q", to=TYPES[kind]), node("Cast", "q", "y", to=1)]
    check_graph(nodes, {}, {"x": x}, (x - lowest) % (highest - lowest + 1) + lowest, tmp_path)


@pytest.mark.parametrize(
    "nodes, content, mentions",
    [
        ([node("Identity", "w", "y")], b"12", "integers of 4 bits"),
        ([node("Add", "w w", "y")], b"12", "Add is not supported with integers of 4 bits"),
        ([node("Cast", "w", "y", to=1)], b"1", "is damaged"),
    ],
)
def test_narrow_integers_that_are_refused(nodes, content, mentions):
    constant = field(1, 3) + field(2, TYPES["int4"]) + field(8, "w") + field(9, content)
    done, _ = attempt_model(model(graph(nodes, [], "y", [constant])))
    assert done.returncode == EXIT_REFUSED
    assert mentions in done.stderr
