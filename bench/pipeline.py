"""Times whole runs of examples/pipelines/classify.tir beside the same pipeline in Python, and warm
calls of the examples' models alone and linked."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from PIL import Image

from bench import table

EXAMPLES = Path(__file__).resolve().parents[1] / "examples" / "pipelines"
# The shapes of each model's float inputs, for `--shape` and for the link's declaration.
MODELS: dict[str, dict[str, tuple[int, ...]]] = {
    "resnet50.onnx": {"image": (1, 3, 224, 224)},
    "ppocr.onnx": {"x": (1, 3, 480, 640)},
    "silero.onnx": {"input": (1, 576), "state": (2, 1, 128)},
}
INTEGERS = {"silero.onnx": {"sr": 16000}}

Command = list[str | Path]


def output(command: Command, text: str = "") -> str:
    return subprocess.check_output(command, input=text, text=True)


def whole_runs(tvmlite: Path, folder: Path, photo: Path, rounds: int) -> bool:
    model, labels = folder / "resnet50.onnx", folder / "classes.txt"
    ours: Command = [tvmlite, "run", EXAMPLES / "classify.tir", "--link", f"net={model}"]
    ours += ["-i", photo, "--top", "5", "--labels", labels]
    theirs: Command = [sys.executable, EXAMPLES / "in_python.py", model, photo, labels]
    # This also brings the files into the page cache.
    if len({re.sub(r"\([\d.]+\)", "", output(command)) for command in (ours, theirs)}) > 1:
        print(f"the classes differ for {photo}", file=sys.stderr)
        return False

    def seconds(command: Command) -> float:
        start = time.perf_counter()
        output(command)
        return time.perf_counter() - start

    turns = [(seconds(theirs), seconds(ours)) for _ in range(rounds)]
    row(photo.name, turns)
    return True


def warm_calls(tvmlite: Path, model: Path, rounds: int) -> None:
    shapes, integers = MODELS[model.name], INTEGERS.get(model.name, {})
    bench: Command = [tvmlite, "bench", "--json", "--threads", "1", "--fill", "random"]
    bench += [f"--shape={name}={'x'.join(map(str, shape))}" for name, shape in shapes.items()]
    bench += [f"--input={name}={value}" for name, value in integers.items()]
    types = {name: f"Tensor[{shape}, float32]" for name, shape in shapes.items()}
    types |= dict.fromkeys(integers, "int64")
    typed = ", ".join(f"%{name}: {text}" for name, text in types.items())
    names = ", ".join(f"%{name}" for name in types)
    caller = f"extern def @net({typed}); def @main({typed}) {{ @net({names}) }}"

    def seconds(*words: str | Path) -> float:
        return float(json.loads(output([*bench, *words], caller))["median_seconds"])

    row(model.name, [(seconds(model), seconds("-", f"--link=net={model}")) for _ in range(rounds)])


def row(title: str, turns: list[tuple[float, float]]) -> None:
    first, second = map(statistics.median, zip(*turns))
    table.row(title, table.duration(first), table.duration(second), f"{second / first:.2f}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.pipeline", description=__doc__)
    parser.add_argument("folder", type=Path, help="that examples/pipelines/fetch.py has filled")
    parser.add_argument("--build", type=Path, default=Path("build"), metavar="FOLDER")
    parser.add_argument("--rounds", type=int, default=9, help="a third as many for warm calls")
    options = parser.parse_args()
    tvmlite, folder = options.build / "tvmlite", options.folder

    photos = folder / "cat.png", folder / "cat-12-megapixels.jpg"
    Image.open(photos[0]).resize((4032, 3024)).save(photos[1], quality=90)
    table.header("A whole run", "Python", "tvmlite", "Ratio")
    agree = all([whole_runs(tvmlite, folder, photo, options.rounds) for photo in photos])
    table.header("A warm call, 1 thread", "Alone", "Linked", "Ratio")
    for name in MODELS:
        warm_calls(tvmlite, folder / name, max(options.rounds // 3, 1))
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
