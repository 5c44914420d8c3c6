"""Reductions that are fused with the elementwise work around them."""

import numpy as np
import pytest
from command import main_of, run
from tuned import assert_fails_as_unoptimised, assert_planned, check_tuned, floats, plan_of

ROWS = "axis=[-1], keepdims=True"
PROGRAMS = {
    "unit length": (
        f"%x / maximum(sqrt(sum(%x * %x, {ROWS})), 1e-12f)",
        lambda x, y: x / np.linalg.norm(x, axis=-1, keepdims=True),
    ),
    "cosine": (
        "sum(%x * %y, axis=[1]) / sqrt(sum(%x * %x, axis=[1]) * sum(%y * %y, axis=[1]))",
        lambda x, y: (x * y).sum(1) / np.linalg.norm(x, axis=1) / np.linalg.norm(y, axis=1),
    ),
    "log-sum-exp": (
        f"let %m = max(%x, {ROWS}); log(sum(exp(%x - %m), {ROWS})) + %m",
        lambda x, y: np.log(np.exp(x).sum(-1, keepdims=True)),
    ),
    "standard columns": (
        "let %d = %x - mean(%x, axis=[0]); %d / (sqrt(mean(%d * %d, axis=[0])) + 0.1f)",
        lambda x, y: (x - x.mean(0)) / (x.std(0) + 0.1),
    ),
    "squared error": ("let %d = %x - %y; mean(%d * %d)", lambda x, y: ((x - y) ** 2).mean()),
}


@pytest.mark.parametrize("shape", [(3, 10), (700, 384)])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_is_one_step(name, shape):
    body, reference = PROGRAMS[name]
    x, y = floats(np.random.default_rng(0), 2, *shape)
    expected = np.asarray(reference(x.astype("float64"), y.astype("float64")))
    check_tuned(body, expected, {"x": x, "y": y}, {}, {"[by rows]": 1, "->": 1})


def test_a_masked_mean():
    random = np.random.default_rng(0)
    x, mask = floats(random, 3, 77, 384), random.integers(0, 2, (3, 77, 1))
    body = 'let %m = cast(%mask, dtype="float32"); sum(%x * %m, axis=[1]) / sum(%m, axis=[1])'
    expected = (x * mask).sum(1) / mask.sum(1)
    check_tuned(body, expected, {"x": x, "mask": mask}, {}, ["multiply+sum+divide [by rows]"])


@pytest.mark.parametrize("shape", [(3_000_000, 1), (1_000_000, 3), (40_000, 100)])
def test_a_long_sum_is_as_accurate_as_a_pairwise_one(shape):
    inputs = {"x": np.full(shape, 0.1, "float32")}
    program = main_of("sum(abs(%x), axis=[0])", inputs)
    assert_planned(plan_of(program), ["abs+sum [by rows]"])
    np.testing.assert_allclose(run(program, inputs)[0], shape[0] * float(np.float32(0.1)), 1e-6)


def test_a_result_without_its_axis_broadcasts_along_the_other():
    x = floats(np.random.default_rng(0), 40, 40)
    check_tuned("%x - sum(abs(%x), axis=[1])", x - abs(x).sum(1), {"x": x}, {}, ["[by rows]"])


OPEN = """def @main(%x: Tensor[(?, ?), float32], %y: Tensor[(?, ?), float32]) {{
  {}(abs(%x), axis=[1], keepdims=True) + sum(%x * %y, axis=[1], keepdims=True)
}}"""


@pytest.mark.parametrize(
    "shapes", [[(4, 1), (4, 30)], [(1, 30), (4, 30)], [(4, 0)] * 2, [(0, 5)] * 2]
)
def test_open_dimensions_may_be_broadcast_or_empty(shapes):
    x, y = (floats(np.random.default_rng(0), *shape) for shape in shapes)
    assert_planned(plan_of(OPEN.format("sum")), {"[by rows]": 1, "->": 1})
    expected = abs(x).sum(1, keepdims=True) + (x * y).sum(1, keepdims=True)
    np.testing.assert_allclose(run(OPEN.format("sum"), {"x": x, "y": y})[0], expected, 1e-5)


@pytest.mark.parametrize("shapes", [[(4, 3), (4, 5)], [(4, 0), (4, 0)]])
def test_errors_read_as_they_do_without_fusion(shapes):
    inputs = {name: np.ones(shape, "float32") for name, shape in zip("xy", shapes)}
    assert_fails_as_unoptimised(OPEN.format("max"), inputs)
