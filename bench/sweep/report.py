"""Runs the cases that were asked for, and summarises them."""

import argparse
import os
import re
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import table
from bench.contest import Session, Worker
from bench.runtimes.interface import Failure
from bench.sweep.case import Case
from bench.sweep.cases import CASES
from bench.sweep.measure import measure

PEERS = ["numpy", "onnxruntime"]
# How many times slower than the peer a row may be.
TARGETS = {"float32": 1.25, "int32": 1.25}
OTHER_TARGET = 2
SHORT_SECONDS = 20e-6
# Runtimes are never released, so their process is replaced now and then.
CASES_PER_WORKER = 60
# NumPy gets one thread, and a heap that neither maps nor returns pages for each result.
ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}


@dataclass
class Row:
    case: Case
    seconds: dict[str, float]

    @property
    def peer_seconds(self) -> float:
        return min(self.seconds[peer] for peer in PEERS if peer in self.seconds)

    @property
    def speedup(self) -> float:
        return self.peer_seconds / self.seconds["tvmlite"]

    @property
    def misses_target(self) -> bool:
        return self.speedup * TARGETS.get(self.case.dtype, OTHER_TARGET) < 1

    def print(self) -> None:
        times = (self.seconds.get(runtime) for runtime in ["tvmlite", *PEERS])
        cells = (table.duration(time) if time else "" for time in times)
        table.row(self.case.title, self.case.dtype, *cells, f"{self.speedup:.2f}x")


def print_header(title: str) -> None:
    table.header(title, "dtype", "tvmlite", *PEERS, "Speed-up")


def measure_in_worker(_: Session, index: int, build: Path, rounds: int) -> dict[str, float]:
    """A case holds functions, which cannot be sent to another process, so it goes by its index."""
    return measure(CASES[index][1], build, rounds)


def measure_all(indices: list[int], options: argparse.Namespace) -> Iterator[Row]:
    os.environ |= ENVIRONMENT
    while indices:
        with Worker() as worker:
            for index in indices[:CASES_PER_WORKER]:
                indices = indices[1:]
                case = CASES[index][1]
                try:
                    seconds = worker.ask(measure_in_worker, index, options.build, options.rounds)
                except Failure as failure:
                    print(f"{case.title} in {case.dtype}: {failure}", file=sys.stderr)
                    break
                yield Row(case, seconds)


def summarise(title: str, rows: list[Row], group_of: Callable[[Row], str]) -> None:
    table.header(title, "Rows", "Geometric mean", "Worst", "Missed targets")
    for group in dict.fromkeys(map(group_of, rows)):
        members = [row for row in rows if group_of(row) == group]
        speedups = [row.speedup for row in members]
        mean, missed = statistics.geometric_mean(speedups), sum(x.misses_target for x in members)
        table.row(group, len(members), f"{mean:.2f}x", f"{min(speedups):.2f}x", missed)


def length_of(row: Row) -> str:
    side = "Under" if row.peer_seconds < SHORT_SECONDS else "Over"
    return f"{side} {table.duration(SHORT_SECONDS)}"


def run(options: argparse.Namespace) -> bool:
    indices = [
        index
        for index, (folder, case) in enumerate(CASES)
        if re.search(options.filter, f"{folder} {case.family} {case.dtype} {case.title}")
    ]
    if not indices:
        raise Failure(f"no case matches {options.filter}")
    if options.all:
        print_header("Case")
    rows = []
    for row in measure_all(indices, options):
        rows.append(row)
        if options.all:
            row.print()
    summarise("Family", rows, lambda row: row.case.family)
    summarise("dtype", rows, lambda row: row.case.dtype)
    summarise("The peer's time", rows, length_of)
    summarise("Total", rows, lambda _: "All")
    print_header("The worst cases")
    for row in sorted(rows, key=lambda row: row.speedup)[:10]:
        row.print()
    return len(rows) == len(indices)
