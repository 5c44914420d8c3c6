"""Random mixtures of reductions and elementwise work. TVMLITE_SEEDS=1000:5000 runs other seeds.

Every value is a small whole number or NaN, so sums are exact in any order.
"""

import os
import random

import numpy as np
import pytest
from command import run
from tuned import INSTRUCTION_SETS, count_steps, plan_of

SEEDS = range(*map(int, os.environ.get("TVMLITE_SEEDS", "0:60").split(":")))
# The dimensions before, along and after the reduced axes: short and long slabs, narrow and wide.
OUTER = [(), (1,), (3,), (2, 5), (70,)]
REDUCED = [(2,), (5,), (17,), (100,), (3, 7), (300,), (2049,), (4097,), (40_000,)]
INNER = [(), (), (), (1,), (3,), (17,), (2, 20), (1024,)]
BINARY = {name: getattr(np, name) for name in ("add", "subtract", "multiply", "maximum", "minimum")}


class RowProgram:
    """Values are pairs of a name and an array. Those that have the shape to reduce are wide."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        pick = self.random.choice
        self.shape = (10**6,)
        while np.prod(self.shape) > 300_000:
            outer, reduced = pick(OUTER), pick(REDUCED)
            self.shape = outer + reduced + pick(INNER)
        self.axes = tuple(range(len(outer), len(outer) + len(reduced)))
        self.dtype = pick(["float32"] * 4 + ["float64", "int32"])
        # Open dimensions may be broadcast, which the plan cannot know.
        self.openness, self.hides_ones = pick([0, 0, 0.5]), pick([False, True])
        self.parameters, self.inputs, self.lines = [], {}, []
        self.wide = [self.parameter(self.shape)]
        self.result = self.narrow(3)
        if pick([False, True]):
            self.result = self.binary(pick(self.wide), self.kept(self.result))

    def chance(self, probability):
        return self.random.random() < probability

    def parameter(self, shape):
        name = f"p{len(self.inputs)}"
        array = self.inputs[name] = np.asarray(self.numbers.integers(-3, 4, shape), self.dtype)
        if self.dtype != "int32" and array.size > 50 and self.chance(0.1):
            array.flat[self.random.randrange(array.size)] = np.nan
        may_hide = (
            (size > 1 or self.hides_ones) and axis - len(shape) + len(self.shape) <= self.axes[-1]
            for axis, size in enumerate(shape)
        )
        dims = (
            "?" if may and self.chance(self.openness) else str(size)
            for may, size in zip(may_hide, shape)
        )
        self.parameters.append(f"%{name}: Tensor[({', '.join(dims)}), {self.dtype}]")
        return f"%{name}", array

    def let(self, expression, array):
        self.lines.append(f"let %v{len(self.lines)} = {expression};")
        return f"%v{len(self.lines) - 1}", np.asarray(array, self.dtype)

    def partner(self, shape):
        shape = shape[self.random.choice([0, self.random.randint(0, len(shape))]) :]
        return self.parameter([1 if self.chance(0.3) else size for size in shape])

    def binary(self, *operands):
        (a, left), (b, right) = self.random.sample(operands, 2)
        if self.chance(0.15):
            return self.let(f"where(less({a}, {b}), {b}, {a})", np.where(left < right, right, left))
        name = self.random.choice(list(BINARY))
        return self.let(f"{name}({a}, {b})", BINARY[name](left, right))

    def tame(self, value):
        name, array = value
        if not (np.abs(array) > 100).any():
            return value
        return self.let(f"clip({name}, a_min=-100f, a_max=90f)", array.clip(-100, 90))

    def kept(self, value):
        name, array = value
        if array.ndim == len(self.shape) or (self.axes[0] == 0 and self.chance(0.5)):
            return value
        call = f"expand_dims({name}, axis={self.axes[0]}, num_newaxis={len(self.axes)})"
        return self.let(call, np.expand_dims(array, self.axes))

    def terms(self, depth):
        value = self.random.choice(self.wide)
        for _ in range(self.random.choice([0, 1, 1, 2, 3])):
            if depth and self.chance(0.3):
                other = self.kept(self.narrow(depth - 1))
            else:
                other = (
                    self.partner(self.shape) if self.chance(0.5) else self.random.choice(self.wide)
                )
            value = self.tame(self.binary(value, other))
            self.wide.append(value)
        return value

    def narrow(self, depth, keeps=None):
        keeps = self.chance(0.5) if keeps is None else keeps
        name, array = self.terms(depth)
        kind = self.random.choice(["sum", "max", "min", "sum" if self.dtype == "int32" else "mean"])
        call = f"{kind}({name}, axis={list(self.axes)}, keepdims={keeps})"
        reduced = getattr(np, kind)(array.astype("float64"), self.axes, keepdims=keeps)
        if kind == "mean":
            call, reduced = f"floor({call})", np.floor(reduced.astype(self.dtype))
        value = self.tame(self.let(call, reduced))
        for _ in range(self.random.choice([0, 1, 2])):
            nests = depth and self.chance(0.4)
            other = self.narrow(depth - 1, keeps) if nests else self.partner(value[1].shape)
            value = self.tame(self.binary(value, other))
        return value

    @property
    def text(self):
        return (
            f"def @main({', '.join(self.parameters)}) {{ {' '.join(self.lines)} {self.result[0]} }}"
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_fused_and_plain_runs_agree_with_numpy(seed):
    program = RowProgram(seed)
    simd = {"TVMLITE_SIMD": INSTRUCTION_SETS[seed % len(INSTRUCTION_SETS)]}
    for flags in ["-O0"], ["--threads", 1 + seed % 2]:
        [result] = run(program.text, program.inputs, {}, flags, simd)
        np.testing.assert_array_equal(result, program.result[1], strict=True)


def test_most_of_the_programs_are_fused():
    fused = [count_steps(plan_of(RowProgram(seed).text), "[by rows]") > 0 for seed in range(20)]
    assert sum(fused) >= 15
