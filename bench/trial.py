"""Turns a workload into a job for a worker, and checks what the worker makes of it."""

import numpy as np

from bench.contest import Session, Worker
from bench.reference import QUANTIZE_TOLERANCE, TOLERANCE, Approximation, Reference
from bench.runtimes.interface import Entry, Failure, Job
from bench.tensors import Tensors


def blank(outputs: Tensors) -> Tensors:
    return {
        name: np.full_like(x, np.nan if x.dtype.kind == "f" else -1) for name, x in outputs.items()
    }


class Trial:
    def __init__(self, reference: Reference, inputs: Tensors, tolerance: float = TOLERANCE) -> None:
        self.expected = reference.expect(inputs, tolerance)
        self.job = Job(inputs, blank(self.expected.outputs), reference.dimensions(inputs))

    def check(self, worker: Worker, entry: Entry) -> bool:
        """Fails on a wrong result, but only returns False for a peer's on a quantised model.

        At their defaults the peers' int8 sums can saturate, and that is the speed to beat.
        """
        found = worker.ask(Session.outputs)
        expected = self.expected
        if entry.bits:
            expected = Approximation(expected.outputs, QUANTIZE_TOLERANCE)
        agrees, words = expected.judge(found)
        excused = entry.is_peer and isinstance(expected, Approximation)
        if not agrees and not (excused and all(np.isfinite(x).all() for x in found)):
            raise Failure(f"wrong result: {words}")
        return agrees
