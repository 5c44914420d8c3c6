"""The time of a warm call, beside the peers and the machine's peak."""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from bench import chart, table
from bench.contest import ORIGINAL, Session, Worker, interleave
from bench.reference import Reference
from bench.runtimes.interface import Entry, Failure, Job
from bench.trial import Trial
from bench.workloads.rows import (
    QUANTISED_ROWS,
    ROWS,
    SUITES,
    TABULAR,
    ZOO,
    Generated,
    Real,
    Row,
    Workload,
    expand,
)

# The speed-up is over the faster of these. ncnn is only shown, as it needs a converted model.
RIVALS = ["onnxruntime", "openvino"]
PEERS = [*RIVALS, "ncnn"]
PEAK_NAMES = {"flops": ("FMA", "GFLOP/s"), "bytes": ("memory", "GB/s")}


@dataclass
class Measurement:
    row: str
    threads: int
    work: dict[str, int]
    # The median of each runtime's fastest entry, and of every entry.
    seconds: dict[str, float]
    entries: dict[str, float]
    failures: dict[str, str]
    # The peers that were timed although they lost more accuracy than the quantised model explains.
    inexact: list[str]

    @property
    def speedup(self) -> float | None:
        rivals = [self.seconds[name] for name in RIVALS if name in self.seconds]
        if not rivals or "tvmlite" not in self.seconds:
            return None
        return min(rivals) / self.seconds["tvmlite"]

    @property
    def share_of_peak(self) -> str:
        if not {"peak", "tvmlite"} <= self.seconds.keys():
            return ""
        [(unit, amount)], peak = self.work.items(), self.seconds["peak"]
        name, rate = PEAK_NAMES[unit]
        return f"{peak / self.seconds['tvmlite']:.0%} of {amount / peak / 1e9:.0f} {rate} {name}"


def entries(
    row: Row, workload: Workload, model: Path, threads: int, options: argparse.Namespace
) -> Iterator[Entry]:
    yield Entry("tvmlite", workload.relay or model, threads, options.build, bits=workload.bits)
    if workload.bits:
        yield Entry(ORIGINAL, model, threads, options.build)
    # On small work a peer can be faster with one thread, which its user would then choose.
    counts = sorted({1, threads}) if isinstance(row, Generated) else [threads]
    # ncnn's converter crashes on the dynamo exporter's files.
    converts = isinstance(row, Real) and row.with_ncnn and model.stem == "torchscript"
    # Of the peers, only ONNX Runtime has the operators of ai.onnx.ml.
    is_tabular = row in TABULAR.values()
    for peer in options.peers:
        if is_tabular and peer != "onnxruntime":
            continue
        if peer in RIVALS or converts:
            yield from (Entry(peer, model, n, options.build, fixed_shapes=True) for n in counts)


def contestants(
    row: Row, workload: Workload, threads: int, options: argparse.Namespace
) -> Iterator[tuple[Entry, Trial]]:
    for model in workload.models:
        trial = Trial(Reference(model, workload.unquantised), workload.inputs, workload.tolerance)
        yield from ((entry, trial) for entry in entries(row, workload, model, threads, options))
    if workload.unquantised:
        trial = Trial(Reference(workload.unquantised), workload.inputs)
        yield Entry(ORIGINAL, workload.unquantised, threads, options.build), trial


def default_rounds(name: str) -> int:
    """These rows are many, and a call on the largest takes much of a second."""
    return 3 if name in TABULAR else 5 if name in ZOO else 15


def measure(
    name: str, workload: Workload, threads: int, options: argparse.Namespace
) -> Measurement:
    workers: dict[Entry, Worker] = {}
    failures: dict[str, str] = {}
    inexact = []
    with ExitStack() as stack:
        for entry, trial in contestants(ROWS[name], workload, threads, options):
            worker = stack.enter_context(Worker())
            try:
                worker.ask(Session.start, entry, replace(trial.job, weights=workload.weights))
                if not trial.check(worker, entry):
                    inexact.append(entry.runtime)
                workers[entry] = worker
            except Failure as failure:
                # Quantised models use ONNX Runtime's own operators, which another peer may lack.
                if workload.unquantised and entry.is_peer and entry.runtime != "onnxruntime":
                    reason = str(failure).strip().splitlines()[-1]
                    print(f"{name}: {entry} sits out: {reason}", file=sys.stderr)
                else:
                    failures[str(entry)] = str(failure)
                    print(f"{name}: {entry}: {failure}", file=sys.stderr)
        if workload.work:
            entry = Entry("peak", workload.models[0], threads, options.build)
            workers[entry] = stack.enter_context(Worker())
            workers[entry].ask(Session.start, entry, Job({}, {}, workload.work))
        medians = interleave(workers, options.rounds or default_rounds(name))
    slowest_first = sorted(medians, key=lambda entry: -medians[entry])
    fastest = {entry.runtime: medians[entry] for entry in slowest_first}
    every = {str(entry): seconds for entry, seconds in medians.items()}
    return Measurement(name, threads, workload.work, fastest, every, failures, inexact)


def cells(measurement: Measurement, runtimes: list[str]) -> list[object]:
    speedup = measurement.speedup
    times = {
        name: table.duration(seconds) + ("*" if name in measurement.inexact else "")
        for name, seconds in measurement.seconds.items()
    }
    return [
        ROWS[measurement.row].title,
        measurement.threads,
        *(times.get(name, "") for name in runtimes),
        f"{speedup:.2f}x" if speedup else "",
        measurement.share_of_peak,
    ]


def geometric_means(speedups: dict[int, dict[str, float]]) -> dict[str, dict[int, float]]:
    """Only of the suites that have a speed-up in every row, as part of one would mislead."""
    return {
        suite: {
            threads: statistics.geometric_mean(by_row[row] for row in rows)
            for threads, by_row in speedups.items()
        }
        for suite, rows in SUITES.items()
        if all(rows.keys() <= by_row.keys() for by_row in speedups.values())
    }


def worst_row(suite: str, speedups: dict[int, dict[str, float]]) -> str:
    speedup, threads, row = min(
        (by_row[row], threads, row) for threads, by_row in speedups.items() for row in SUITES[suite]
    )
    return f"{ROWS[row].title}: {speedup:.2f}x at {table.threads(threads)}"


def summarise(measurements: list[Measurement], options: argparse.Namespace) -> None:
    if any(measurement.inexact for measurement in measurements):
        print("\n\\* Less accurate than the quantised model allows.")
    speedups = {
        threads: {m.row: m.speedup for m in measurements if m.threads == threads and m.speedup}
        for threads in options.threads
    }
    means = geometric_means(speedups)
    if means:
        table.header("Geometric mean", "Rows", *map(table.threads, speedups), "Worst row")
    for suite, by_threads in means.items():
        figures = (f"{mean:.2f}x" for mean in by_threads.values())
        table.row(suite, len(SUITES[suite]), *figures, worst_row(suite, speedups))
    if options.json:
        rows = [asdict(m) | {"speedup": m.speedup} for m in measurements]
        options.json.write_text(json.dumps({"rows": rows, "means": means}, indent=1) + "\n")
    if options.chart:
        series = {
            table.threads(threads): {ROWS[row].title: x for row, x in by_row.items()}
            for threads, by_row in speedups.items()
        }
        options.chart.write_text(chart.speedups(series))


def run(options: argparse.Namespace) -> bool:
    names = expand(options.rows)
    original = [ORIGINAL] if QUANTISED_ROWS.keys() & names else []
    runtimes = ["tvmlite", *original, *options.peers]
    table.header("Workload", "Threads", *runtimes, "Speed-up", "tvmlite's share of the peak")
    measurements = []
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            workload = ROWS[name].workload(options.models, Path(scratch))
            for threads in options.threads:
                measurements.append(measure(name, workload, threads, options))
                table.row(*cells(measurements[-1], runtimes))
    summarise(measurements, options)
    return not any(measurement.failures for measurement in measurements)
