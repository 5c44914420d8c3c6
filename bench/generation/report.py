"""Runs the generation benchmark, and prints its tables."""

import argparse
import json
import statistics
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field

from bench import table
from bench.generation.measure import ROWS, Accuracy, Contest, Footprint, Timing
from bench.runtimes.interface import Failure

SUITES = {size: [name for name in ROWS if size in name] for size in ("135m", "360m")}
# The means are over 4 and 8 bits.
MEANS = {title: [x for x in names if "int" in x] for title, names in SUITES.items()}
MEANS["both"] = [name for names in MEANS.values() for name in names]
TITLES = {"tokens": "context of {}", "prompt": "prompt of {}", "first-token": "first token"}
# tvmlite may pass ONNX Runtime's divergence on the same file by this factor, and by this much.
DIVERGENCE_MARGIN, DIVERGENCE_FLOOR = 1.1, 1e-4
# No sound runtime comes near this, even at 4 bits.
MOST_DIVERGENCE = 1.0


@dataclass
class Results:
    timings: list[Timing] = field(default_factory=list)
    memory: dict[str, dict[str, Footprint]] = field(default_factory=dict)
    accuracy: dict[str, dict[str, Accuracy]] = field(default_factory=dict)


def title(timing: Timing) -> str:
    return TITLES[timing.measure].format(timing.length)


def show(timings: Iterable[Timing], runtimes: list[str], results: Results) -> None:
    for timing in timings:
        results.timings.append(timing)
        cells = {
            name: table.duration(x) if timing.measure == "first-token" else f"{1 / x:.1f} tokens/s"
            for name, x in timing.seconds.items()
        }
        speedup = f"{timing.speedup:.2f}x" if timing.speedup else ""
        figures = (cells.get(name, "") for name in runtimes)
        table.row(timing.model, title(timing), timing.threads, *figures, speedup)


def measure(name: str, runtimes: list[str], options: argparse.Namespace, results: Results) -> None:
    with ExitStack() as stack:
        contest = Contest(name, options, stack)
        if {"tokens", "memory"} & set(options.only):
            results.memory[name] = contest.fill()
        timers = {
            "tokens": contest.time_tokens,
            "prompt": contest.time_prompts,
            "first-token": contest.time_first_tokens,
        }
        for kind, timer in timers.items():
            if kind in options.only:
                show(timer(), runtimes, results)
        if "accuracy" in options.only:
            results.accuracy[name] = contest.judge()


def show_memory(memory: dict[str, dict[str, Footprint]]) -> None:
    table.header("Model", "Runtime", "Peak memory", "Weights and cache", "Extra")
    for name, footprints in memory.items():
        for runtime, x in sorted(footprints.items(), reverse=True):
            sizes = map(table.megabytes, (x.peak, x.weights_and_cache))
            table.row(name, runtime, *sizes, f"{x.peak / x.weights_and_cache - 1:+.0%}")


def show_accuracy(accuracy: dict[str, dict[str, Accuracy]]) -> bool:
    table.header("Model", "Runtime", "KL divergence from float32", "Top tokens kept", "Verdict")
    sound = True
    for name, scores in accuracy.items():
        for runtime, x in sorted(scores.items(), reverse=True):
            limit = MOST_DIVERGENCE
            if runtime == "tvmlite" and "onnxruntime" in scores:
                limit = DIVERGENCE_MARGIN * scores["onnxruntime"].divergence + DIVERGENCE_FLOOR
            passes = x.divergence <= limit
            sound &= passes
            verdict = "ok" if passes else "WRONG"
            table.row(name, runtime, f"{x.divergence:.3g}", f"{x.top_tokens_kept:.0%}", verdict)
    return sound


def show_means(timings: list[Timing], options: argparse.Namespace) -> None:
    """Only where every row has run, as part of a suite would mislead."""
    rows = []
    for suite, names in MEANS.items():
        for kind in "tokens", "prompt":
            for threads in options.threads:
                speedups = {
                    f"{x.model}, {title(x)}": x.speedup
                    for x in timings
                    if x.model in names and (x.measure, x.threads) == (kind, threads) and x.speedup
                }
                each = len(ROWS[names[0]].contexts) if kind == "tokens" else 1
                if len(speedups) == each * len(names) and not options.contexts:
                    mean = statistics.geometric_mean(speedups.values())
                    worst, where = min(zip(speedups.values(), speedups))
                    rows.append((suite, kind, threads, f"{mean:.2f}x", f"{worst:.2f}x: {where}"))
    if rows:
        table.header("4 and 8 bits", "Measure", "Threads", "Geometric mean", "Worst row")
    for row in rows:
        table.row(*row)


def run(options: argparse.Namespace) -> bool:
    runtimes = ["tvmlite", *options.peers]
    results, sound = Results(), True
    if TITLES.keys() & options.only:
        table.header("Model", "Measure", "Threads", *runtimes, "Speed-up")
    for name in dict.fromkeys(x for row in options.rows for x in SUITES.get(row, [row])):
        try:
            measure(name, runtimes, options, results)
        except Failure as failure:
            print(f"{name}: {failure}", file=sys.stderr)
            sound = False
    if results.memory and "memory" in options.only:
        show_memory(results.memory)
    if results.accuracy:
        sound &= show_accuracy(results.accuracy)
    show_means(results.timings, options)
    if options.json:
        options.json.write_text(json.dumps(asdict(results), indent=1) + "\n")
    return sound
