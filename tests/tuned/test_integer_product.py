"""Tuned qnn.dense is exact, on every instruction set."""

import platform
from pathlib import Path

import numpy as np
import pytest
from command import EMULATOR, assert_same, main_of, run
from tuned import BYTE_INSTRUCTION_SETS, assert_planned, floats, plan_of

PACKED = "[gemm, weights int8 "


def extremes(random, dtype, *shape):
    """Mostly the ends of the range, where a saturating instruction would go wrong."""
    limits = np.iinfo(dtype)
    return (
        random.randint(limits.min - 300, limits.max + 300, shape)
        .clip(limits.min, limits.max)
        .astype(dtype)
    )


@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(1, 1, 1), (1, 1101, 333), (7, 37, 70), (130, 2304, 130)]
)
@pytest.mark.parametrize(
    ("data_dtype", "weight_dtype", "weight_zeros"),
    [
        ("uint8", "int8", (0, 1)),
        ("int8", "uint8", (128, 129)),
        ("int8", "int8", (-128, 128)),
        ("uint8", "uint8", (300, 900)),
    ],
)
def test_sums_are_exact(data_dtype, weight_dtype, weight_zeros, rows, depth, columns):
    random = np.random.RandomState(depth)
    inputs = {"x": extremes(random, data_dtype, rows, depth), "zero": np.int32(117)}
    weights = {
        "w": extremes(random, weight_dtype, columns, depth),
        "zeros": random.randint(*weight_zeros, columns).astype("int32"),
    }
    product = f'qnn.dense(%x, %w, %zero, %zeros, 1f, 1f, units={columns}, out_dtype="int32")'
    sums = (inputs["x"].astype("int64") - 117) @ (weights["w"].astype("int64").T - weights["zeros"])
    # A constant zero point keeps the two products apart.
    scaled = f'cast({product.replace("%zero,", "117,")}, dtype="float32") * 0.5f'
    program = main_of(f"({product}, {scaled})", {**inputs, **weights})
    plan = [f"qnn.dense {PACKED}", f"qnn.dense+cast+multiply {PACKED}"]
    assert_planned(plan_of(program, weights), plan)
    for name in BYTE_INSTRUCTION_SETS:
        results = run(program, inputs, weights, env={"TVMLITE_SIMD": name})
        assert_same(results, [sums.astype("int32"), sums.astype("float32") / 2], rtol=0, atol=0)


@pytest.mark.parametrize("rows", ["40", "?"])
def test_sums_are_dequantised_with_a_scale_of_the_call(rows):
    random = np.random.RandomState(0)
    inputs = {
        "x": extremes(random, "uint8", 40, 2200),
        "scales": floats(random, 150),
        "skip": 1e5 * floats(random, 40, 150),
    }
    weights = {"w": extremes(random, "int8", 150, 2200), "bias": 1e5 * floats(random, 150)}
    body = """%0 = qnn.dense(%x, %w, 9, 0, 1f, 1f, units=150, out_dtype="int32");
        nn.relu(%scales * cast(%0, dtype="float32") + %bias + %skip)"""
    sums = ((inputs["x"].astype("int64") - 9) @ weights["w"].astype("int64").T).astype("float32")
    expected = np.maximum(inputs["scales"] * sums + weights["bias"] + inputs["skip"], 0)
    program = main_of(body, {**inputs, **weights}).replace("(40,", f"({rows},")
    assert_planned(plan_of(program, weights), [f"dense+cast+multiply+add+add+nn.relu {PACKED}"])
    for name in BYTE_INSTRUCTION_SETS:
        results = run(program, inputs, weights, env={"TVMLITE_SIMD": name})
        assert_same(results, expected, rtol=0, atol=0)


@pytest.mark.skipif(bool(EMULATOR) or platform.machine() != "x86_64", reason="x86 only")
@pytest.mark.parametrize(
    ("ceiling", "features", "microkernel"),
    [
        ("baseline", [], "baseline"),
        ("avx2", ["avx2"], "avx2"),
        ("avxvnni", ["avx_vnni"], "avxvnni"),
        ("avx512bw", ["avx512bw"], "avx512"),
        ("avx512", ["avx512bw", "avx512_vnni"], "avx512vnni"),
    ],
)
def test_each_instruction_set_has_its_microkernel(ceiling, features, microkernel):
    if not set(features) <= set(Path("/proc/cpuinfo").read_text().split()):
        pytest.skip("this processor lacks it")
    w = np.ones((8, 8), "int8")
    program = main_of('nn.dense(%x, %w, out_dtype="int32")', {"x": w, "w": w})
    assert_planned(plan_of(program, {"w": w}, ceiling), [f"{PACKED}on {microkernel}]"])
