"""Quantised weights take little more memory than their file, however they are used."""

import numpy as np
import pytest
from command import EXIT_RUNTIME, attempt, main_of, run
from tuned import assert_close, assert_planned, floats, plan_of

UNITS = 1024
BYTES = "qnn.dequantize_linear(qnn.quantize_linear(%x, 0.01f, ZERO), 0.01f, ZERO)"
BYTES = BYTES.replace("ZERO", 'cast(128, dtype="uint8")')
WEIGHTS = 'qnn.dequantize_linear(%codes, 0.001f, cast(128, dtype="uint8"))'
BLOCKS = {"codes": ("uint8", 64, 8), "scales": ("float32", 64)}
# The call, its step, and each operand's dtype and shape for one unit.
LAYERS = {
    "blocks": ("qnn.block_dense(%x, %codes, %scales)", "in blocks", BLOCKS),
    "zeros": (
        "qnn.block_dense(%x, %codes, %scales, %zeros)",
        "in blocks",
        {**BLOCKS, "zeros": ("float32", 64)},
    ),
    "codebook": (
        f"qnn.block_dense(%x, %codes, %scales, codebook={[n / 8 - 1 for n in range(16)]})",
        "in blocks",
        BLOCKS,
    ),
    "bytes": (f"nn.dense({BYTES}, {WEIGHTS})", "weights int8", {"codes": ("uint8", UNITS)}),
    "transposed": (
        f"matmul({BYTES}, transpose({WEIGHTS}))",
        "weights int8",
        {"codes": ("uint8", UNITS)},
    ),
}


@pytest.mark.parametrize("uses", [1, 2])
@pytest.mark.parametrize("name", LAYERS)
def test_weights_are_packed_once_and_then_given_up(name, uses):
    text, step, operands = LAYERS[name]
    random, weights, terms = np.random.default_rng(0), {}, []
    inputs = {f"x{use}": floats(random, 1, UNITS) for use in range(uses)}
    for layer in range(40):
        own = text
        for operand, (dtype, *shape) in operands.items():
            weights[f"{operand}{layer}"] = random.integers(0, 256, (UNITS, *shape), "uint8").astype(
                dtype
            )
            own = own.replace(f"%{operand}", f"%{operand}{layer}")
        terms += [own.replace("%x", f"%{x}") for x in inputs]
    program = main_of(f"({', '.join(terms)})", {**inputs, **weights})
    assert_planned(plan_of(program, weights), {step: len(terms), "dequantize": 0})
    size = sum(array.nbytes for array in weights.values())
    done, results = attempt(
        program, inputs, weights, ["--threads", 2, "--max-memory", int(1.25 * size)]
    )
    assert done.returncode == 0, done.stderr
    assert_close(results, run(program, inputs, weights, ["-O0"]))
    assert attempt(program, inputs, weights, ["--max-memory", size])[0].returncode == EXIT_RUNTIME
