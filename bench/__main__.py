"""Measures tvmlite beside other runtimes, checks their results, and prints Markdown tables."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

from bench import accuracy, costs, speed
from bench.features import report as features
from bench.generation import measure
from bench.generation import report as generation
from bench.models.catalog import add_folder_option
from bench.runtimes.interface import Failure
from bench.runtimes.native import build_helpers
from bench.runtimes.tvmlite import LIBRARY
from bench.sweep import report
from bench.workloads.rows import QUANTISED_ROWS, QUANTISED_SUITES, ROWS, SUITES

TRANSFORMERS = ["minilm16", "minilm128", "gpt2", "smollm2"]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more; found {text}")
    return int(text)


def length(text: str) -> int:
    return int(text) and positive(text)


def option(parser: argparse.ArgumentParser, name: str, default: object, **details: Any) -> None:
    shown = " ".join(map(str, default)) if isinstance(default, list) else default
    parser.add_argument(name, default=default, help=f"default: {shown}", **details)


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    modes = parser.add_subparsers(required=True)

    def add_mode(name: str, run: Callable[..., bool], summary: str) -> argparse.ArgumentParser:
        mode = modes.add_parser(name, help=summary, description=summary)
        mode.set_defaults(run=run)
        option(mode, "--build", Path("build"), type=Path, metavar="FOLDER")
        return mode

    def add_rows(
        mode: argparse.ArgumentParser, known: list[str], default: list[str], rounds: int = 0
    ) -> None:
        mode.epilog = f"ROW is one of: {', '.join(known)}"
        option(mode, "--rows", default, nargs="+", choices=known, metavar="ROW")
        if rounds:
            option(mode, "--rounds", rounds, type=positive)
        add_folder_option(mode)

    mode = add_mode("speed", speed.run, "the time of a warm call")
    add_rows(mode, [*SUITES, *ROWS], ["zoo"])
    mode.add_argument(
        "--rounds", type=positive, help="default: 5 for the zoo, 3 for tabular rows, else 15"
    )
    option(mode, "--threads", [1, 2], nargs="+", type=positive)
    option(mode, "--peers", speed.PEERS, nargs="*", choices=speed.PEERS)
    mode.add_argument("--json", type=Path, metavar="FILE", help="also write every median")
    mode.add_argument("--chart", type=Path, metavar="FILE", help="also draw the speed-ups as SVG")

    mode = add_mode("accuracy", accuracy.run, "the distance of quantised runs from float32")
    add_rows(mode, [*QUANTISED_SUITES, *QUANTISED_ROWS], list(QUANTISED_SUITES))

    mode = add_mode("generate", generation.run, "language models' tokens, with a KV cache")
    add_rows(mode, [*generation.SUITES, *measure.ROWS], ["135m"], rounds=9)
    option(mode, "--threads", [1, 2], nargs="+", type=positive)
    option(mode, "--peers", measure.PEERS, nargs="*", choices=measure.PEERS)
    option(mode, "--only", measure.MEASURES, nargs="+", choices=measure.MEASURES)
    mode.add_argument("--contexts", nargs="+", type=length, help="default: each model's own")
    mode.add_argument("--json", type=Path, metavar="FILE", help="also write every figure")

    mode = add_mode("sweep", report.run, "every operator family, beside NumPy and ONNX Runtime")
    mode.add_argument(
        "-k", "--filter", default="", metavar="REGEX", help='of "FOLDER FAMILY DTYPE CASE"'
    )
    mode.add_argument("--all", action="store_true", help="also print every row")
    option(mode, "--rounds", 5, type=positive)

    mode = add_mode("start", costs.start, "the time to the first result, and the peak memory")
    add_rows(mode, [*SUITES, *ROWS], ["resnet50", "minilm128", "gpt2"], rounds=5)
    option(mode, "--threads", 2, type=positive)

    mode = add_mode("shapes", costs.shapes, "the cost of a new input shape on every call")
    add_rows(mode, TRANSFORMERS, TRANSFORMERS, rounds=31)
    option(mode, "--threads", 2, type=positive)

    mode = add_mode("sharing", costs.sharing, "two processes that each use every core")
    add_rows(mode, list(ROWS), ["mobilenetv2", "minilm16", "lstm", "matmul64"], rounds=3)

    mode = add_mode("features", features.run, "assembling, files, the REPL and calls, at two sizes")
    mode.add_argument("--only", default="", metavar="REGEX", help="the rows whose titles match")
    option(mode, "--rounds", 3, type=positive)

    add_mode("size", costs.size, "the size of the stripped libraries")
    return parser


def main() -> int:
    parser = command_line()
    options = parser.parse_args()
    options.build = options.build.resolve()
    if not (options.build / LIBRARY).exists():
        parser.error(f"{options.build / LIBRARY} does not exist: run `scripts/build all`")
    try:
        build_helpers(options.build)
        return 0 if options.run(options) else 1
    except (Failure, CalledProcessError) as failure:
        print(failure, file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
