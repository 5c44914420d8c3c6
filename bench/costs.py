"""The other costs, beside ONNX Runtime: starting, memory, new input shapes, sharing and size."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench import table
from bench.contest import Session, Worker
from bench.reference import Reference
from bench.runtimes import ort, tvmlite
from bench.runtimes.interface import Entry, Failure
from bench.tensors import Tensors
from bench.trial import Trial
from bench.workloads.rows import ROWS, Workload, expand

# The dimensions that grow with the text, under both exporters' names and the published ones.
GROWING = {"sequence_length", "past", "total"}


def each_model(options: argparse.Namespace) -> Iterator[tuple[str, Workload, Path, Path]]:
    """A title, a workload, one of its models and a scratch folder."""
    for name in expand(options.rows):
        with tempfile.TemporaryDirectory() as scratch:
            workload = ROWS[name].workload(options.models, Path(scratch))
            for model in workload.models:
                yield f"{ROWS[name].title} ({model.stem})", workload, model, Path(scratch)


def start_once(entry: Entry, trial: Trial) -> tuple[float, int]:
    with Worker() as worker:
        cost = worker.ask(Session.start, entry, trial.job)
        trial.check(worker, entry)
    return cost


def quantize_flags(workload: Workload) -> list[str]:
    return ["--quantize", f"int{workload.bits}"] if workload.bits else []


def start_model(
    title: str, workload: Workload, model: Path, scratch: Path, options: argparse.Namespace
) -> None:
    bytecode = scratch / "model.tbc"
    command = [options.build / "tvmlite", "build", model, *quantize_flags(workload)]
    subprocess.run([*command, "-o", bytecode], check=True)
    trial = Trial(Reference(model, workload.unquantised), workload.inputs, workload.tolerance)
    entries = [Entry("onnxruntime", model, options.threads, options.build, fixed_shapes=True)] + [
        Entry("tvmlite", file, options.threads, options.build, bits=workload.bits)
        for file in (model, bytecode)
    ]
    costs = [[start_once(entry, trial) for entry in entries] for _ in range(options.rounds)]
    medians = np.median(costs, axis=0)
    for entry, (seconds, memory) in zip(entries, medians):
        files = entry.model.parent.glob(f"{entry.model.name}*")
        table.row(
            title,
            f"{entry.runtime} from {entry.model.suffix}",
            table.duration(seconds),
            f"{medians[0][0] / seconds:.2f}x",
            table.megabytes(memory),
            table.megabytes(sum(file.stat().st_size for file in files)),
        )


def start(options: argparse.Namespace) -> bool:
    table.header("Workload", "Runtime", "First result", "Speed-up", "Peak memory", "Files")
    sound = True
    for title, workload, model, scratch in each_model(options):
        try:
            start_model(title, workload, model, scratch, options)
        except (Failure, subprocess.CalledProcessError) as failure:
            print(f"{title}: {failure}", file=sys.stderr)
            sound = False
    return sound


def lengthened(reference: Reference, inputs: Tensors, extra: int) -> Tensors:
    """The inputs with `extra` more tokens, which repeat the last."""
    padding = {
        declared.name: [(0, extra if name in GROWING else 0) for name in declared.shape]
        for declared in reference.session.get_inputs()
    }
    return {name: np.pad(array, padding[name], "edge") for name, array in inputs.items()}


def shapes(options: argparse.Namespace) -> bool:
    table.header("Workload", "Runtime", "New shape", "Same shape again", "Extra")
    for title, workload, model, _ in each_model(options):
        reference = Reference(model, workload.unquantised)
        with Worker() as ours, Worker() as theirs:
            workers = {"tvmlite": ours, "onnxruntime": theirs}
            job = Trial(reference, workload.inputs).job
            times: dict[str, list[tuple[float, float]]] = {name: [] for name in workers}
            entries = {name: Entry(name, model, options.threads, options.build) for name in workers}
            for name, worker in workers.items():
                worker.ask(Session.start, entries[name], job)
            for extra in range(1, options.rounds + 1):
                trial = Trial(reference, lengthened(reference, workload.inputs, extra))
                for name, worker in workers.items():
                    times[name].append(worker.ask(Session.time_new_job, trial.job))
                    trial.check(worker, entries[name])
        for name, pairs in times.items():
            ratio = statistics.median(first / second for first, second in pairs)
            medians = map(table.duration, np.median(pairs, axis=0))
            table.row(title, name, *medians, f"{ratio - 1:+.1%}")
    return True


def time_together(command: list[str | Path], processes: int) -> float:
    """The mean call of the slowest of several commands that run at once."""
    running = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(processes)]
    reports = [process.communicate()[0] for process in running]
    if any(process.returncode for process in running):
        raise Failure(f"{command[0]} failed")
    return max(float(json.loads(report)["mean_seconds"]) for report in reports)


def sharing(options: argparse.Namespace) -> bool:
    table.header("Workload", "Alone", "Two at once", "Slow-down, where 2 is fair")
    for title, workload, model, scratch in each_model(options):
        np.savez(scratch / "inputs.npz", allow_pickle=False, **workload.inputs)
        command = [
            options.build / "tvmlite",
            "bench",
            model,
            "-i",
            scratch / "inputs.npz",
            "--json",
            *quantize_flags(workload),
        ]
        times = [[time_together(command, count) for count in (1, 2)] for _ in range(options.rounds)]
        alone, together = np.median(times, axis=0)
        table.row(title, table.duration(alone), table.duration(together), f"{together / alone:.2f}")
    return True


def size(options: argparse.Namespace) -> bool:
    table.header("Library", "Stripped size")
    ours = options.build / tvmlite.LIBRARY
    for library in ours, ours.with_name("libtvmlite-runtime.so"), ort.library_path():
        with tempfile.NamedTemporaryFile() as stripped:
            subprocess.run(["strip", "-o", stripped.name, library], check=True)
            table.row(library.name, table.megabytes(Path(stripped.name).stat().st_size))
    return True
