"""What every runtime is given, and what it provides."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from bench.tensors import Tensors

# Makes a call so many times, and returns the mean seconds.
Timer = Callable[[int], float]


class Failure(Exception):
    """A runtime refused a model, failed to run it or gave a wrong result."""


@dataclass(frozen=True)
class Entry:
    """One way to run a workload."""

    runtime: str
    model: Path
    threads: int
    build: Path
    # A runtime that can specialise a model to the first job's shapes does so.
    fixed_shapes: bool = False
    # tvmlite quantises the model's float weights to so many bits as it loads them.
    bits: int = 0
    # Settings of llama.cpp.
    flash_attention: bool = False
    maps_file: bool = True

    @property
    def is_peer(self) -> bool:
        return not self.runtime.startswith("tvmlite")

    def __str__(self) -> str:
        return f"{self.runtime} on {self.model.name}, threads={self.threads}"


@dataclass
class Job:
    """A call's inputs and outputs, in the model's order."""

    inputs: Tensors
    outputs: Tensors
    # The sizes that the inputs give to the model's named dimensions.
    dimensions: dict[str, int] = field(default_factory=dict)
    # What a Relay program has bound.
    weights: Tensors = field(default_factory=dict)


class Runtime(Protocol):
    def prepare(self, job: Job) -> Timer:
        """Sets up a call that reads the job's inputs and writes its outputs in place."""
