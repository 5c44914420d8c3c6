"""What a feature is given, what it provides, and how it is timed."""

import time
from collections.abc import Callable
from ctypes import c_double, c_void_p
from dataclasses import dataclass
from pathlib import Path

from bench.runtimes.interface import Timer
from bench.runtimes.native import Library, create
from bench.runtimes.tvmlite import LIBRARY, TL_THREADS

TURN_SECONDS = 0.02


class Host:
    """A VM with one thread, and a folder for files."""

    def __init__(self, build: Path, folder: Path) -> None:
        self.build = build
        self.folder = folder
        self.api: Library = Library(build / LIBRARY, lambda: self.api.text("tl_error", self.vm))
        self.vm = create(self.api.tl_vm_create, None)
        self.api.tl_set(self.vm, TL_THREADS, c_double(1))

    def write(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def load(self, program: Path) -> c_void_p:
        return create(self.api.tl_load_file, self.vm, bytes(program))

    def release(self, module: c_void_p) -> None:
        self.api.unchecked.tl_module_release(module)


@dataclass(frozen=True)
class Feature:
    title: str  # with `{}` for the size
    size: int  # the smaller one
    # Sets up a size, and gives tvmlite's timer and then the peer's.
    prepare: Callable[[Host, int], list[Timer]]
    peer: str = ""


def timed(action: Callable[[], object]) -> Timer:
    def timer(count: int) -> float:
        began = time.perf_counter()
        for _ in range(count):
            action()
        return (time.perf_counter() - began) / count

    return timer


def best_times(timers: list[Timer], rounds: int) -> list[float]:
    """The timers take turns, after a call that warms each up and shows how many fit in a turn."""
    counts = [max(1, int(TURN_SECONDS / timer(1))) for timer in timers]
    turns = [[timer(count) for timer, count in zip(timers, counts)] for _ in range(rounds)]
    return [min(times) for times in zip(*turns)]
