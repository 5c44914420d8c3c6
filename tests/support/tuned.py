"""Checks a program's plan, and its results on every build of the kernels and on several threads."""

import functools
import os
import re
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from command import EMULATOR, EXIT_RUNTIME, attempt, main_of, run, tvmlite, type_of

# A name is a ceiling. The emulated processors have only the baseline, and must find that out.
INSTRUCTION_SETS = ("avx512",) if EMULATOR else ("baseline", "avx2", "avx512")
# Bytes have a microkernel with and without a dot product at each width.
BYTE_INSTRUCTION_SETS = INSTRUCTION_SETS + (() if EMULATOR else ("avxvnni", "avx512bw"))


def floats(random, *shape):
    return random.uniform(-1, 1, shape).astype("float32")


def plan_of(program, weights=None, instruction_set="avx512"):
    """The steps that `dis --plan` lists, without their numbers."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "weights.npz")
        np.savez(path, **(weights or {}))
        flags = ["-w", path] if weights else []
        environment = {**os.environ, "TVMLITE_SIMD": instruction_set}
        done = tvmlite("dis", "--plan", "-", *flags, stdin=program, env=environment)
    assert done.returncode == 0, done.stderr
    return re.findall(r"^ *\d+  (.*)$", done.stdout, re.MULTILINE)


def count_steps(steps, text):
    """How many steps hold the text, in which `*` stands for anything and `^` for the start."""
    pattern = re.escape(text).replace(r"\*", ".*").replace(r"\^", "^")
    return sum(bool(re.search(pattern, step)) for step in steps)


def assert_planned(steps, plan):
    """`plan` says how many steps hold each text: a dictionary, or a list with repeats."""
    wanted = dict(Counter(plan))
    assert {text: count_steps(steps, text) for text in wanted} == wanted, "\n".join(steps)


@functools.cache
def vector_lanes():
    """The floats in a vector of this processor's best build."""
    weights = {"w": np.ones((2, 2), "float32")}
    steps = plan_of(main_of("nn.dense(%x, %w)", {"x": weights["w"], **weights}), weights)
    return 16 if count_steps(steps, "on avx512]") else 8 if count_steps(steps, "on avx2]") else 4


def assert_close(results, expected, tolerance=2e-5):
    """The error is measured against the largest finite element. NaN and infinity must match."""
    assert len(results) == len(expected)
    for got, wanted in zip(results, expected):
        assert (got.dtype, got.shape) == (np.float32, wanted.shape)
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-30)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * largest)


def assert_fails_as_unoptimised(program, inputs, weights=None):
    """The run-time error has the words and the place that it has under -O0."""
    tuned, plain = (attempt(program, inputs, weights or {}, flags)[0] for flags in ([], ["-O0"]))
    assert tuned.returncode == plain.returncode == EXIT_RUNTIME
    assert re.sub(r"\S*/", "", tuned.stderr) == re.sub(r"\S*/", "", plain.stderr)


def with_unknown_batch(program, inputs):
    for name, array in inputs.items():
        declared = f"%{name}: {type_of(array)}"
        program = program.replace(declared, declared.replace(f"({array.shape[0]}", "(?", 1))
    return program


def check_tuned(body, expected, inputs, weights, plan=None):
    """Runs `body` with packed weights, with weights as inputs, and with unknown input sizes.

    The first of those must have the steps that `plan` gives to `assert_planned`.
    """
    expected = expected if isinstance(expected, (list, tuple)) else [expected]
    program = main_of(body, {**inputs, **weights})
    if plan:
        assert_planned(plan_of(program, weights), plan)
    for name in INSTRUCTION_SETS:
        results = run(program, inputs, weights, ["--threads", 1], {"TVMLITE_SIMD": name})
        assert_close(results, expected)
    assert_close(run(program, {**inputs, **weights}), expected)
    if EMULATOR:
        return  # The rest reaches no other kernel.
    for got, single in zip(run(program, inputs, weights, ["--threads", 3]), results):
        assert got.tobytes() == single.tobytes(), "the thread count changed the result"
    assert_close(run(with_unknown_batch(program, inputs), inputs, weights), expected)


class Batch:
    """Many expressions as one program, since starting a process costs more than a small case."""

    def __init__(self):
        self.expressions, self.inputs, self.weights = [], {}, {}
        self.names = {}

    def add(self, expression, inputs, weights):
        """An array that several expressions are given becomes one parameter."""
        renamed = {}
        for given, parameters in (inputs, self.inputs), (weights, self.weights):
            for name, array in given.items():
                renamed[name] = self.names.setdefault(id(array), f"{name}_{len(self.names)}")
                parameters[renamed[name]] = array
        self.expressions.append(re.sub(r"%(\w+)", lambda m: f"%{renamed[m[1]]}", expression))

    def program(self):
        return main_of(f"({', '.join(self.expressions)},)", {**self.inputs, **self.weights})

    def plan(self):
        return plan_of(self.program(), self.weights)

    def run(self, instruction_set="avx512", threads=1, flags=(), binds=True):
        """Without `binds`, the weights are inputs like the rest."""
        given = (self.inputs, self.weights) if binds else ({**self.inputs, **self.weights}, {})
        flags = [*flags, "--threads", threads]
        return run(self.program(), *given, flags, {"TVMLITE_SIMD": instruction_set})
