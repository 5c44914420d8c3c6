"""Runs real models with the tvmlite command, and compares the results with ONNX Runtime's."""

import subprocess
import sys
import tempfile
from pathlib import Path

from bench.models import catalog
from bench.reference import Expectation, Reference
from bench.tensors import load_tensors


def check(command: Path, model: Path, sample: Path, expected: Expectation) -> tuple[bool, str]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "outputs.npz")
        run = subprocess.run(
            [command, "run", model, "-i", sample, "-o", output], capture_output=True, text=True
        )
        if run.returncode != 0:
            return False, f"exit status {run.returncode}\n{run.stderr.rstrip()}"
        return expected.judge(list(load_tensors(output).values()))


def compare(command: Path, folder: Path, name: str) -> bool:
    sound = True
    for model in catalog.model_files(folder, name):
        reference = Reference(model, catalog.unquantised(folder, name))
        for sample in catalog.input_files(folder / name):
            expected = reference.expect(load_tensors(sample), catalog.TOLERANCE)
            sound &= catalog.report(model, sample.stem, *check(command, model, sample, expected))
    return sound


def main() -> int:
    parser = catalog.command_line("compare", __doc__, catalog.NAMES)
    parser.add_argument(
        "--tvmlite", type=Path, default=Path("build/tvmlite"), help="default: %(default)s"
    )
    options = parser.parse_args()
    if not options.tvmlite.is_file():
        parser.error(f"{options.tvmlite} does not exist: run scripts/build")
    names = options.names or catalog.NAMES
    return 0 if all([compare(options.tvmlite, options.models, name) for name in names]) else 1


if __name__ == "__main__":
    sys.exit(main())
