"""Properties of random programs. TVMLITE_SEEDS=1000:5000 runs other seeds, or more."""

import os
import re

import numpy as np
import pytest
from command import EXIT_RUNTIME, assert_same, attempt, run, tvmlite
from random_steps import generate
from random_updates import UpdatingProgram

SEEDS = range(*map(int, os.environ.get("TVMLITE_SEEDS", "0:150").split(":")))
TOLERANCE = 1e-5


def inferred_results(text):
    """The dtype and the dimensions of each of @main's results."""
    done = tvmlite("check", "-", stdin=text)
    assert done.returncode == 0, done.stderr
    signature = next(line for line in done.stdout.splitlines() if "@main" in line)
    types = re.findall(r"Tensor\[\((.*?)\), (\w+)\]|(\w+)", signature.rpartition("->")[2])
    return [(dtype or scalar, re.findall(r"[\w?]+", dims)) for dims, dtype, scalar in types]


def assert_inferred_types_hold(program, arrays):
    inferred = inferred_results(program.text)
    assert len(inferred) == len(arrays)
    for (dtype, dims), array in zip(inferred, arrays):
        assert (dtype, len(dims)) == (array.dtype, array.ndim)
        # The generator calls a dimension of 7 `n7`.
        assert all(dim in ("?", str(size), f"n{size}") for dim, size in zip(dims, array.shape))
        assert program.openness or "?" not in dims


@pytest.mark.parametrize("seed", SEEDS)
def test_optimised_and_plain_runs_agree_with_each_other_and_their_types(seed):
    program = generate(seed)
    given = program.text, program.inputs, program.weights
    plain, expected = attempt(*given, ["-O0", "--threads", 1])
    simd = {"TVMLITE_SIMD": ("baseline", "avx2", "avx512")[seed % 3]}
    tuned, found = attempt(*given, ["--threads", 1 + seed % 2], simd)
    assert plain.returncode in (0, EXIT_RUNTIME if program.may_fail else 0), plain.stderr
    assert tuned.returncode == plain.returncode, tuned.stderr + plain.stderr
    if plain.returncode:
        return
    assert_inferred_types_hold(program, found)
    for tensor, got, wanted in zip(program.results, found, expected, strict=True):
        assert (
            (got.dtype, got.shape) == (wanted.dtype, wanted.shape) == (tensor.dtype, tensor.shape)
        )
        if tensor.is_exact:
            np.testing.assert_array_equal(got, wanted, tensor.name)
        else:
            error = TOLERANCE * tensor.magnitude
            np.testing.assert_allclose(got, wanted, TOLERANCE, error, err_msg=tensor.name)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_update_changes_nothing_that_is_still_in_use(seed):
    program = UpdatingProgram(seed)
    for flags in [], ["-O0"]:
        assert_same(run(program.text, program.inputs, flags=flags), program.expected)
