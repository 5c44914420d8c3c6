"""How far quantised runs are from float32 on real inputs, beside ONNX Runtime in its exact mode."""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import table
from bench.contest import Session, Worker
from bench.models import catalog
from bench.reference import QUANTIZE_TOLERANCE, Reference
from bench.runtimes.interface import Entry, Failure, Job
from bench.tensors import Array, Tensors, load_tensors, rms_error
from bench.trial import blank
from bench.workloads.rows import QUANTISED_ROWS, expand

# Two exact runtimes still round a few values apart, which later layers amplify.
ERROR_MARGIN = 0.1
# A share of all the top classes or tokens, some of which are near ties.
TOP_MARGIN = 0.1


@dataclass
class Loss:
    """Of the first output, over all the inputs."""

    error: float
    # How many top classes or tokens were kept, of how many. An embedding has none.
    kept: int
    tops: int

    def cells(self) -> list[str]:
        return [f"{self.error:.4f}", f"{self.kept} of {self.tops}" if self.tops else ""]

    def rivals(self, other: "Loss") -> bool:
        near = self.error <= (1 + ERROR_MARGIN) * other.error
        return near and self.kept >= other.kept - TOP_MARGIN * self.tops


def loss(found: list[Tensors], expected: list[Tensors]) -> Loss:
    name = next(iter(expected[0]))
    pairs = [(a[name], b[name]) for a, b in zip(found, expected, strict=True)]
    error = float(np.mean([rms_error([a], {name: b}) for a, b in pairs]))
    if name != "logits":
        return Loss(error, 0, 0)
    same: Array = np.concatenate([(a.argmax(-1) == b.argmax(-1)).ravel() for a, b in pairs])
    return Loss(error, int(same.sum()), same.size)


def run_tvmlite(entry: Entry, inputs: list[Tensors], like: list[Tensors]) -> list[Tensors]:
    jobs = [Job(given, blank(outputs)) for given, outputs in zip(inputs, like)]
    with Worker() as worker:
        worker.ask(Session.start, entry, jobs[0])
        return [worker.ask(Session.run, job) for job in jobs]


def judge(name: str, bits: int, models: Path, build: Path) -> bool:
    """With `bits`, the model is a float one that tvmlite quantises, so there is no peer."""
    model = catalog.float_file(models, name) if bits else catalog.model_files(models, name)[0]
    original = catalog.unquantised(models, name) or model
    inputs = list(map(load_tensors, catalog.input_files(original.parent, catalog.EVALUATION)))
    exact = list(map(Reference(original).run, inputs))
    title = f"{name} --quantize int{bits}" if bits else name
    try:
        ours = run_tvmlite(Entry("tvmlite", model, 1, build, bits=bits), inputs, exact)
    except Failure as failure:
        print(f"{title}: {failure}", file=sys.stderr)
        table.row(title, len(inputs), *[""] * 5, "FAILED")
        return False
    our_loss = loss(ours, exact)
    if bits:
        sound, peer = our_loss.error <= QUANTIZE_TOLERANCE, [""] * 3
    else:
        theirs = list(map(Reference(model).run, inputs))
        their_loss = loss(theirs, exact)
        sound = our_loss.rivals(their_loss)
        peer = [*their_loss.cells(), f"{loss(ours, theirs).error:.4f}"]
    table.row(title, len(inputs), *our_loss.cells(), *peer, "ok" if sound else "WORSE")
    return sound


def run(options: argparse.Namespace) -> bool:
    rows = [QUANTISED_ROWS[name] for name in expand(options.rows)]
    ours, theirs = ("tvmlite's error", "Top kept"), ("ONNX Runtime's error", "Top kept")
    table.header("Model", "Inputs", *ours, *theirs, "Between the two", "Verdict")
    models = dict.fromkeys((row.model, row.bits) for row in rows)
    return all([judge(name, bits, options.models, options.build) for name, bits in models])
