"""The real models, and where their files are kept.

A model's folder holds one .onnx file for each way that it was made, and .npz files of sample inputs
that suit all of them. Folders within it hold the real inputs that calibrate and judge quantisation.
"""

import argparse
import os
from pathlib import Path

from bench.models import zoo


class Recipe:
    """A float model, and the function in quantise.py that is applied to it, with its options."""

    def __init__(self, original: str, method: str, **options: object) -> None:
        self.original, self.method, self.options = original, method, options


PUBLISHED = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
}
EXPORTED = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "mobilenetv2": "timm/mobilenetv2_100.ra_in1k",
    "efficientnet": "timm/efficientnet_b0.ra_in1k",
    "vit": "google/vit-base-patch16-224",
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "t5": "google-t5/t5-small",
    "whisper": "openai/whisper-tiny",
    "whisper-decoder": "openai/whisper-tiny",
}
QUANTISED = {
    "resnet50-qdq": Recipe("resnet50", "static", form="QDQ", activations="QUInt8"),
    "mobilenetv2-qdq": Recipe("mobilenetv2", "static", form="QDQ", activations="QUInt8"),
    "efficientnet-qdq": Recipe("efficientnet", "static", form="QDQ", activations="QInt8"),
    "resnet18-qop": Recipe(
        "resnet18", "static", form="QOperator", activations="QUInt8", per_channel=False
    ),
    "mobilenetv2-qop": Recipe("mobilenetv2", "static", form="QOperator", activations="QUInt8"),
    "minilm-fused-int8": Recipe("minilm", "dynamic", fused=True),
    "vit-int8": Recipe("vit", "dynamic", per_channel=True),
    "minilm-int4": Recipe("minilm", "blocks", is_symmetric=True, accuracy_level=4),
    "minilm-int4-float": Recipe("minilm", "blocks", is_symmetric=False),
    "smollm2-int4": Recipe("smollm2", "blocks", is_symmetric=True, accuracy_level=4),
    # With 4-bit products it keeps only a quarter of its top tokens, too few to check a result by.
    "gpt2-int8": Recipe(
        "gpt2", "blocks", bits=8, is_symmetric=True, accuracy_level=4, embedding=True
    ),
}
NAMES = [*PUBLISHED, *EXPORTED, *QUANTISED, *zoo.MODELS]
# These have no samples, and are fetched only by name, since they need llama.cpp.
GENERATORS = {
    f"smollm2-{size.lower()}-{precision}": (f"HuggingFaceTB/SmolLM2-{size}-Instruct", precision)
    for size in ("135M", "360M")
    for precision in ("int4", "int8", "fp16")
}
GGUF = "model.gguf"

# A quantised model is judged by how far it is from the model that it was made from.
UNQUANTISED = {"minilm-int8": "minilm"} | {name: x.original for name, x in QUANTISED.items()}

CALIBRATION, EVALUATION = "calibration", "evaluation"
# A text's tokens with their float32 logits, and the inputs that are the same for every token.
TEXT, FIXED_INPUTS = "generation/text", "generation/inputs"

TOLERANCE = 1e-3


def add_folder_option(parser: argparse.ArgumentParser) -> None:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser.add_argument(
        "--models",
        type=Path,
        default=cache / "tvmlite" / "models",
        metavar="FOLDER",
        help="where the models are kept (default: %(default)s)",
    )


def command_line(script: str, description: str | None, known: list[str]) -> argparse.ArgumentParser:
    def model_name(text: str) -> str:
        if text not in known:
            raise argparse.ArgumentTypeError(f"expected one of {', '.join(known)}; found {text}")
        return text

    parser = argparse.ArgumentParser(f"python3 -m bench.models.{script}", description=description)
    parser.add_argument("names", nargs="*", type=model_name, help=f"default: {' '.join(NAMES)}")
    add_folder_option(parser)
    return parser


def model_files(folder: Path, name: str) -> list[Path]:
    files = sorted((folder / name).glob("*.onnx"))
    if not files:
        raise SystemExit(
            f"error: {folder / name} holds no model. To fetch it:\n"
            f"  python3 -m bench.models.fetch --models {folder} {name}"
        )
    return files


def input_files(home: Path, within: str = "", stem: str = "*") -> list[Path]:
    """The .npz files in a model's folder, or in a folder within it."""
    files = sorted((home / within).glob(f"{stem}.npz"))
    if not files:
        raise SystemExit(f"error: there is no {home / within / stem}.npz: fetch {home.name} again")
    return files


def float_file(folder: Path, name: str) -> Path:
    """The file to quantise. Of two exports it is TorchScript's, whose weights are all untied."""
    return model_files(folder, name)[-1]


def unquantised(folder: Path, name: str) -> Path | None:
    return float_file(folder, UNQUANTISED[name]) if name in UNQUANTISED else None


def report(model: Path, sample: str, agrees: bool, words: str) -> bool:
    verdict = "ok" if agrees else "WRONG"
    print(f"{verdict:6} {model.parent.name}/{model.name} on {sample}: {words}", flush=True)
    return agrees
