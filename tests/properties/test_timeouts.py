"""Products and convolutions of many seconds notice a timeout, whichever kernel runs them."""

import time

import numpy as np
import pytest
from command import EXIT_RUNTIME, attempt, main_of
from tuned import assert_planned, plan_of

NWC, NHWC = 'data_layout="NWC"', 'data_layout="NHWC"'
EXPANDED = f"nn.conv2d(%x, %u, {NHWC})"
# The step, its expression, the shape of its data, the shapes of its weights, and their dtype.
CASES = {
    "pool": ("nn.avg_pool1d", 'nn.avg_pool1d(%x, pool_size=[100000], layout="NWC")',
             (1, 400_000, 16), {}, "float32"),
    "planar": ("^nn.conv1d  ", f"nn.conv1d(%x, %w, groups=16, {NWC})",
               (1, 400_000, 16), {"w": (16, 1, 100_000)}, "float32"),
    "planar_transposed": ("^nn.conv1d_transpose  ", "nn.conv1d_transpose(%x, %w)",
                          (1, 1, 2_000_000), {"w": (1, 1, 500_000)}, "float32"),
    "depthwise": ("[depthwise,", f"nn.conv1d(%x, %w, groups=8, {NWC})",
                  (1, 3_000_000, 8), {"w": (8, 1, 1024)}, "float32"),
    "direct": ("[direct,", f"nn.conv1d(%x, %w, {NWC})",
               (1, 1_000_000, 1), {"w": (16, 1, 200_000)}, "float32"),
    "bytes": ("weights int8", f'nn.conv1d(%x, %w, {NWC}, out_dtype="int32")',
              (1, 1_500_000, 1), {"w": (16, 1, 500_000)}, "uint8"),
    "deep_integers": ("^nn.dense  ", "nn.dense(%x, %x)", (2000, 10_000), {}, "int64"),
    "wide_block": ("by rows", f"nn.conv2d({EXPANDED}, %w, groups=16, {NHWC})",
                   (1, 1500, 4096, 1), {"u": (16, 1, 1000, 3), "w": (16, 1, 9, 1)}, "float32"),
    "tall_block": ("[depthwise,", f"nn.conv2d({EXPANDED}, %w, groups=8, {NHWC})",
                   (1, 3500, 4096, 1), {"u": (8, 1, 2000, 3), "w": (8, 1, 1024, 1)}, "float32"),
    "attention": ("[blocks of queries", "nn.attention(%x, %x, %x)",
                  (1, 1, 200_000, 32), {}, "float32"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_long_work_stops_soon_after_the_timeout(name):
    step, expression, shape, weight_shapes, dtype = CASES[name]
    inputs = {"one": np.ones((), dtype)}
    weights = {name: np.ones(shape, dtype) for name, shape in weight_shapes.items()}
    body = f"%x = broadcast_to(%one, shape={list(shape)}); sum({expression})"
    program = main_of(body, {**inputs, **weights})
    assert_planned(plan_of(program, weights), [step])
    start = time.monotonic()
    done, _ = attempt(program, inputs, weights, ["--timeout", 0.2, "--threads", 1])
    assert done.returncode == EXIT_RUNTIME
    assert "timeout" in done.stderr
    # Loose enough for a sanitizer on a busy machine.
    assert time.monotonic() - start < 4
