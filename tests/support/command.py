"""Runs programs through the tvmlite command, which $TVMLITE names."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
TVMLITE = str(Path(os.environ.get("TVMLITE", ROOT / "build" / "tvmlite")).resolve())
BUILD = Path(TVMLITE).parent
# Such as `qemu-x86_64 -cpu qemu64`.
EMULATOR = shlex.split(os.environ.get("TVMLITE_EMULATOR", ""))
EXIT_RUNTIME, EXIT_USAGE, EXIT_REFUSED, EXIT_INPUT = 1, 2, 3, 4


def tvmlite(*words, stdin="", **options):
    command = [*EMULATOR, TVMLITE, *map(str, words)]
    # The sanitizer that Python is given would clash with the command's own.
    environment = dict(options.pop("env", None) or os.environ)
    environment.pop("LD_PRELOAD", None)
    return subprocess.run(
        command,
        env=environment,
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=120,
        **options,
    )


def type_of(array, dynamic=False):
    dims = ", ".join("?" if dynamic else str(dim) for dim in array.shape)
    return f"Tensor[({dims}), {array.dtype}]"


def main_of(body, inputs, dynamic=()):
    """A program whose parameters are the named arrays; those in `dynamic` have `?` dimensions."""
    parameters = (
        f"%{name}: {type_of(np.asarray(a), name in dynamic)}" for name, a in inputs.items()
    )
    return f"def @main({', '.join(parameters)}) {{\n  {body}\n}}\n"


def attempt(program, inputs=None, weights=None, flags=(), env=None):
    """The finished process, and the flattened results if it succeeded."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "prog.tir").write_text(program)
        words = ["run", folder / "prog.tir", "-o", folder / "out.npz", *flags]
        for flag, arrays in (("-i", inputs), ("-w", weights)):
            if arrays:
                np.savez(folder / f"given{flag}.npz", **arrays)
                words += [flag, folder / f"given{flag}.npz"]
        done = tvmlite(*words, env={**os.environ, **(env or {})})
        if done.returncode != 0:
            return done, None
        with np.load(folder / "out.npz") as archive:
            return done, [archive[member] for member in archive.files]


def run(program, inputs=None, weights=None, flags=(), env=None):
    done, results = attempt(program, inputs, weights, flags, env)
    assert done.returncode == 0, done.stderr
    return results


def assert_same(results, expected, rtol=1e-5, atol=1e-6):
    """Dtypes, shapes and integers must match exactly."""
    expected = expected if isinstance(expected, (list, tuple)) else [expected]
    assert len(results) == len(expected)
    for got, wanted in zip(results, map(np.asarray, expected)):
        wanted = (
            np.array(wanted.tolist(), str).reshape(wanted.shape)
            if wanted.dtype.kind == "U"
            else wanted
        )
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=rtol, atol=atol)
        else:
            np.testing.assert_array_equal(got, wanted)


def check(body, expected, rtol=1e-5, atol=1e-6, fixed=(), **inputs):
    """Checks `body` on the plain path, the tuned path, and with `?` for every dimension.

    The inputs named in `fixed` keep their static types: shapes, axes and the like.
    """
    unknown = [name for name in inputs if name not in fixed]
    for dynamic, flags in (((), ["-O0"]), ((), []), (unknown, [])):
        assert_same(run(main_of(body, inputs, dynamic), inputs, flags=flags), expected, rtol, atol)


def check_fails(body, status, mentions, dynamic=(), **inputs):
    """Checks that both paths fail with this exit status and a located message."""
    for flags in (["-O0"], []):
        done, _ = attempt(main_of(body, inputs, dynamic), inputs, flags=flags)
        assert done.returncode == status, done.stderr
        assert "prog.tir:" in done.stderr
        assert mentions in done.stderr.splitlines()[0], done.stderr
