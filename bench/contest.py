"""Gives each runtime a process of its own, which is stopped while another is timed."""

import ctypes
import multiprocessing
import os
import signal
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from bench.runtimes.interface import Entry, Failure, Job, Runtime, Timer
from bench.runtimes.ncnn import Ncnn
from bench.runtimes.openvino import OpenVino
from bench.runtimes.ort import OnnxRuntime
from bench.runtimes.peak import Peak
from bench.runtimes.tvmlite import Tvmlite
from bench.tensors import Array, Tensors, aligned

# tvmlite again, on the float model that a quantised row comes from.
ORIGINAL = "tvmlite float32"
RUNTIMES: dict[str, Callable[[Entry, Job], Runtime]] = {
    "tvmlite": Tvmlite,
    ORIGINAL: Tvmlite,
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVino,
    "ncnn": Ncnn,
    "peak": Peak,
}
TURN_SECONDS = 0.04
PR_SET_PDEATHSIG = 1

Key = TypeVar("Key")
Result = TypeVar("Result")


def memory(field: str) -> int:
    """A size from /proc/self/status, in bytes."""
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[field].split()[0]) * 1024


def reset_peak_memory() -> int:
    """Brings VmHWM down to the resident size, which it returns."""
    Path("/proc/self/clear_refs").write_text("5")
    return memory("VmRSS")


def take_turn(timer: Timer, length: float) -> float:
    """The first calls wake the threads and refill the caches, and show how many calls fit."""
    count = 1
    while (seconds := timer(count)) * count < length / 8:
        count *= 4
    return timer(max(1, round(length / seconds)))


class Session:
    """What a worker's process holds, and what it can be asked to do."""

    def start(self, entry: Entry, job: Job) -> tuple[float, int]:
        """Returns the seconds from loading the library to the first result, and the peak memory."""
        self.keep(job)
        before, began = reset_peak_memory(), time.perf_counter()
        self.runtime = RUNTIMES[entry.runtime](entry, self.job)
        self.timer = self.runtime.prepare(self.job)
        self.timer(1)
        # The timer's tensors are over the job's buffers, so it must not outlive them.
        self.first_job = self.job
        return time.perf_counter() - began, memory("VmHWM") - before

    def keep(self, job: Job) -> None:
        inputs = {name: aligned(array) for name, array in job.inputs.items()}
        outputs = {name: aligned(array) for name, array in job.outputs.items()}
        self.job = replace(job, inputs=inputs, outputs=outputs)

    def time_new_job(self, job: Job) -> tuple[float, float]:
        """Times a job's first call and its second, after a call of the first job to warm up."""
        self.keep(job)
        timer = self.runtime.prepare(self.job)
        self.timer(1)
        return timer(1), timer(1)

    def run(self, job: Job) -> Tensors:
        self.keep(job)
        self.runtime.prepare(self.job)(1)
        return self.job.outputs

    def take_turn(self) -> float:
        return take_turn(self.timer, TURN_SECONDS)

    def outputs(self) -> list[Array]:
        return list(self.job.outputs.values())


def serve(connection: Connection, kind: type) -> None:
    # Else a stopped worker would outlive a benchmark that was killed.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    session = kind()
    while True:
        method, arguments = connection.recv()
        try:
            connection.send(method(session, *arguments))
        except Failure as failure:
            connection.send(failure)


class Worker:
    """A session of some kind in a new process, which runs only during `ask`."""

    def __init__(self, kind: type = Session) -> None:
        self.connection, far_end = multiprocessing.Pipe()
        context = multiprocessing.get_context("spawn")
        self.process = context.Process(target=serve, args=(far_end, kind))
        self.process.start()
        far_end.close()

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.join()

    def signal(self, number: int) -> None:
        assert self.process.pid is not None
        os.kill(self.process.pid, number)

    def ask(self, method: Callable[..., Result], *arguments: Any) -> Result:
        self.signal(signal.SIGCONT)
        try:
            self.connection.send((method, arguments))
            answer: Result | Failure = self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            raise Failure(f"its process ended with status {self.process.exitcode}") from None
        self.signal(signal.SIGSTOP)
        if isinstance(answer, Failure):
            raise answer
        return answer


def interleave(
    workers: Mapping[Key, Worker],
    rounds: int,
    turn: Callable[..., float] = Session.take_turn,
    *arguments: Any,
) -> dict[Key, float]:
    """Each worker's median seconds for a call."""
    turns = [[worker.ask(turn, *arguments) for worker in workers.values()] for _ in range(rounds)]
    return dict(zip(workers, map(statistics.median, zip(*turns))))
