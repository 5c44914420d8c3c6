"""Checks that each package gives the same answers on both runtimes, and times its whole call."""

import argparse
import multiprocessing
import re
import statistics
import sys
import time
from concurrent.futures import Executor, ProcessPoolExecutor

import numpy as np

from bench import table
from bench.packages import worker
from bench.packages.cases import CASES

# ONNX Runtime's threads spin for a while after a call, which would slow the other's turn.
PAUSE_SECONDS = 0.2


def check_answers(workers: list[Executor], title: str) -> None:
    # The peer goes first, and exports any model that both need.
    theirs, ours = (process.submit(worker.start, title).result() for process in workers[::-1])
    for found, expected in zip(map(np.asarray, ours), map(np.asarray, theirs), strict=True):
        if not expected.size or expected.dtype == object:
            raise AssertionError("the package found nothing to compare")
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4, strict=True)
        else:
            np.testing.assert_array_equal(found, expected, strict=True)


def median_times(workers: list[Executor], rounds: int) -> list[float]:
    def turn(process: Executor) -> float:
        time.sleep(PAUSE_SECONDS)
        return process.submit(worker.time_turn).result()

    turns = [list(map(turn, workers)) for _ in range(rounds)]
    return [statistics.median(times) for times in zip(*turns)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.packages", description=__doc__)
    parser.add_argument("--only", default="", help="the cases whose title matches this pattern")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each runtime")
    options = parser.parse_args()
    titles = [title for title in CASES if re.search(options.only, title)]
    spawn = multiprocessing.get_context("spawn")
    failed = 0
    table.header("Call", "tvmlite", "ONNX Runtime", "Speed-up")
    with (
        ProcessPoolExecutor(1, spawn, worker.use_tvmlite) as tvmlite,
        ProcessPoolExecutor(1, spawn) as peer,
    ):
        for title in titles:
            try:
                check_answers([tvmlite, peer], title)
                ours, theirs = median_times([tvmlite, peer], options.rounds)
            except Exception as error:
                failed += 1
                print(f"{title} failed: {type(error).__name__}: {error}", file=sys.stderr)
            else:
                times = map(table.duration, (ours, theirs))
                table.row(title, *times, f"{theirs / ours:.2f}x")
    print(f"\n{len(titles) - failed} passed, {failed} failed")
    return 1 if failed or not titles else 0


if __name__ == "__main__":
    sys.exit(main())
