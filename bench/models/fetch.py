"""Fetches published models, and exports or quantises those that are not published as needed."""

import shutil
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from bench.models import catalog, zoo
from bench.models.text import TEXTS, encode, padded_mask, tokens
from bench.tensors import Array, Tensors, numbered, save_samples

SENTENCE_SIZES = {"tokens16": (1, 16), "tokens128": (1, 128), "batch3": (3, 21)}


def encoder_inputs(ids: Array) -> Tensors:
    mask = padded_mask(*ids.shape)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def fetch_published(name: str, folder: Path) -> None:
    repository, file = catalog.PUBLISHED[name]
    shutil.copyfile(hf_hub_download(repository, file), folder / "published.onnx")
    samples = {x: encoder_inputs(tokens(repository, *size)) for x, size in SENTENCE_SIZES.items()}
    real = numbered(catalog.EVALUATION, map(encoder_inputs, encode(repository, TEXTS)))
    save_samples(folder, samples | real)
    print(f"ok     {name}/published.onnx", flush=True)


def fetch(name: str, models: Path) -> bool:
    """Also fetches a quantised model's original, if that is missing."""
    original = catalog.UNQUANTISED.get(name)
    if original and not any((models / original).glob("*.onnx")) and not fetch(original, models):
        return False
    folder = models / name
    folder.mkdir(parents=True, exist_ok=True)
    # The imports are here so that the published models need neither PyTorch nor onnx.
    if name in catalog.EXPORTED:
        from bench.models.export import export

        return export(name, folder)
    if name in catalog.QUANTISED:
        from bench.models.quantise import quantise

        quantise(name, models)
    elif name in catalog.GENERATORS:
        from bench.models.generators import build

        build(name, folder)
    elif name in zoo.MODELS:
        from bench.models.stock import stock

        stock(name, folder)
    else:
        fetch_published(name, folder)
    return True


def main() -> int:
    known = [*catalog.NAMES, *catalog.GENERATORS]
    options = catalog.command_line("fetch", __doc__, known).parse_args()
    return 0 if all([fetch(name, options.models) for name in options.names or catalog.NAMES]) else 1


if __name__ == "__main__":
    sys.exit(main())
