"""Seeded sample data for operator tests, and a way to check many calls in one program."""

import numpy as np
from command import assert_same, check, main_of, run
from tuned import INSTRUCTION_SETS

SIGNED = ["int8", "int16", "int32", "int64"]
INTEGERS = [*SIGNED, "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "float32", "float64"]
NUMBERS = INTEGERS + FLOATS
TOLERANCE = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-12}


def sample(dtype, *shape, seed=0):
    """Integers over their whole range, or normally distributed floats."""
    generator = np.random.default_rng([seed, *shape])
    if dtype == "bool":
        return generator.random(shape) < 0.5
    if dtype in FLOATS:
        return np.asarray(generator.standard_normal(shape), dtype)
    limits = np.iinfo(dtype)
    return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def extremes(dtype):
    if dtype in FLOATS:
        limits = np.finfo(dtype)
        finite = [0.0, -0.0, 1, -1, 0.5, -2.5, limits.max, limits.min, limits.smallest_subnormal]
        return np.array([*finite, np.inf, -np.inf, np.nan], dtype)
    limits = np.iinfo(dtype)
    small = [-1, -7] if dtype in SIGNED else []
    return np.array([0, 1, 2, 7, *small, limits.min, limits.max - 1, limits.max], dtype)


def check_each(cases, tolerance=0.0, **inputs):
    """Checks a dictionary from expressions to their expected values, with one program."""
    check(f"({', '.join(cases)},)", list(cases.values()), tolerance, tolerance, **inputs)


def check_every_build(cases, tolerance=0.0, **inputs):
    """The same for each instruction set. Another thread count must give the same bits."""
    program = main_of(f"({', '.join(cases)},)", inputs)
    for name in INSTRUCTION_SETS:
        results = run(program, inputs, flags=["--threads", 1], env={"TVMLITE_SIMD": name})
        for case, found in zip(cases, results, strict=True):
            try:
                assert_same([found], cases[case], tolerance, tolerance)
            except AssertionError as error:
                raise AssertionError(f"{case} on {name}: {error}") from None
    for found, single in zip(run(program, inputs, flags=["--threads", 3]), results):
        assert found.tobytes() == single.tobytes(), "the thread count changed the result"
