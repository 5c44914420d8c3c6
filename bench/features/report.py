"""Times each feature at two sizes, ten times apart, and prints the table."""

import argparse
import re
import tempfile
from pathlib import Path

from bench import table
from bench.features import calls, files, programs, updates
from bench.features.contest import Feature, Host, best_times

FEATURES = [*programs.FEATURES, *files.FEATURES, *calls.FEATURES, *updates.FEATURES]


def print_row(feature: Feature, host: Host, rounds: int) -> None:
    sizes = feature.size, 10 * feature.size
    small, large = (best_times(feature.prepare(host, size), rounds) for size in sizes)
    table.row(
        feature.title.format(" / ".join(f"{size:,}" for size in sizes)),
        table.duration(small[0]),
        table.duration(large[0]),
        f"{large[0] / small[0]:.1f}x",
        feature.peer,
        " / ".join(f"{times[1] / times[0]:.2f}x" for times in (small, large) if feature.peer),
    )


def run(options: argparse.Namespace) -> bool:
    table.header("Feature", "Smaller", "Larger", "Growth", "Peer", "Speed-up")
    with tempfile.TemporaryDirectory() as folder:
        host = Host(options.build, Path(folder))
        for feature in FEATURES:
            if re.search(options.only, feature.title):
                print_row(feature, host, options.rounds)
    return True
