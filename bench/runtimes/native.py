"""Builds the C helpers, and calls C functions without declaring each."""

import ctypes
import importlib.util
import os
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from bench.runtimes.interface import Failure, Timer
from bench.tensors import Array

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
# The peak is that of the instruction set which tvmlite is held to.
CEILINGS = {"baseline": [], "avx2": ["-mavx2", "-mfma"], "avxvnni": ["-mavx2", "-mfma"]}
PEAK_TARGET = CEILINGS.get(os.environ.get("TVMLITE_SIMD", ""), ["-march=native"])
HELPER_FLAGS = {"repeat": [], "peak": [*PEAK_TARGET, "-fopenmp"]}


def build_helpers(build: Path) -> None:
    (build / "bench").mkdir(exist_ok=True)
    for name, flags in HELPER_FLAGS.items():
        source, library = HERE / f"{name}.c", build / "bench" / f"{name}.so"
        command = [os.environ.get("CC", "cc"), "-O3", "-shared", "-fPIC", f"-I{ROOT}", *flags]
        subprocess.run([*command, source, "-o", library], check=True)


def helper(build: Path, name: str) -> ctypes.CDLL:
    return ctypes.CDLL(f"{build}/bench/{name}.so")


def wheel_file(package: str, pattern: str) -> Path:
    """Finds a file in an installed package, without importing that."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise Failure(f"{package} is not installed: see bench/requirements.txt")
    return next(Path(spec.origin).parent.glob(pattern))


def array_of(kind: Any, items: Iterable[Any]) -> Any:
    listed = list(items)
    return (kind * len(listed))(*listed)


def pointer(array: Array) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def create(function: Callable[..., object], *arguments: Any) -> ctypes.c_void_p:
    """Calls a function that gives a handle through its last parameter."""
    handle = ctypes.c_void_p()
    function(*arguments, ctypes.byref(handle))
    return handle


def timer(build: Path, function: Any, *arguments: Any) -> Timer:
    """The timer keeps the arguments alive. The function's `errcheck` explains its failures."""
    repeat = helper(build, "repeat").repeat
    repeat.restype = ctypes.c_double

    def time(count: int) -> float:
        words = (ctypes.c_void_p * 8)(*(ctypes.cast(x, ctypes.c_void_p) for x in arguments))
        seconds: float = repeat(function, words, ctypes.c_int64(count))
        if seconds < 0:
            function(*arguments)
            raise Failure("a call failed, and then succeeded")
        return seconds

    return time


class Library:
    """A shared library whose functions return 0, or else fail with what `explain` says."""

    def __init__(self, path: Path, explain: Callable[[], str]) -> None:
        self.unchecked = ctypes.CDLL(str(path))
        self.explain = explain

    def __getattr__(self, name: str) -> Any:
        function = self.unchecked[name]
        function.errcheck = self.check
        setattr(self, name, function)  # so that it is looked up once
        return function

    def check(self, status: Any, *_: Any) -> Any:
        if status:
            raise Failure(self.explain())

    def text(self, name: str, *arguments: Any) -> str:
        function = self.unchecked[name]
        function.restype = ctypes.c_char_p
        return str(function(*arguments).decode(errors="replace"))
