"""Bytecode and imported text that a release wrote still give its results."""

import re
from pathlib import Path

import numpy as np
import pytest
from command import assert_same, tvmlite

FOLDER = Path(__file__).with_name("0.1.0")
MODELS = sorted(path.stem for path in FOLDER.glob("*.tbc"))

# These two lists describe 0.1.0, so they do not grow with the importer.
INTERNAL_OPERATORS = [
    "determinant", "dyn.max", "dyn.mean", "dyn.min", "dyn.prod", "dyn.sum", "expand",
    "image.resample", "matmul", "noise", "nn.argmax_pool", "nn.attention", "nn.gelu", "nn.gru",
    "nn.linear_attention", "nn.lstm", "nn.modulated_conv2d", "nn.rms_norm", "nn.rnn", "nn.rotary",
    "nn.silu", "prelu", "rank_rows", "round_even", "spectrum", "vision.region_align",
    "vision.select_boxes",
]  # fmt: skip
FAMILIES = dict(
    activation="PRelu", arrangement="Unique", attention="LinearAttention", control="Loop",
    convolution="ConvTranspose", creation="ConstantOfShape", detection="RoiAlign",
    elementwise="Mod", fused="MatMulNBits", fused_attention="GroupQueryAttention",
    indexing="ScatterND", learning="LinearClassifier", loss="SoftmaxCrossEntropyLoss",
    ngrams="TfIdfVectorizer", normalisation="LRN", pooling="MaxPool", product="Gemm",
    quantized="QLinearConv", random="Multinomial", recurrent="LSTM", reduction="TopK",
    reshape="Expand", resize="Resize", sampling="GridSample", sequence="ConcatFromSequence",
    signal="STFT", slicing="Pad", trees="TreeEnsembleClassifier",
)  # fmt: skip


@pytest.mark.parametrize("flags", [[], ["-O0"]], ids=["tuned", "plain"])
@pytest.mark.parametrize("form", ["tbc", "tir"])
@pytest.mark.parametrize("name", MODELS)
def test_results_are_the_same(name, form, flags, tmp_path):
    weights = ["-w", f"{name}.safetensors"] if form == "tir" else []
    words = [f"{name}.{form}", *weights, "-i", "inputs.npz", "-o", tmp_path / "out.npz", *flags]
    done = tvmlite("run", *words, cwd=FOLDER)
    assert done.returncode == 0, done.stderr
    with np.load(tmp_path / "out.npz") as results, np.load(FOLDER / f"{name}.npz") as expected:
        for result, (output, wanted) in zip(results.values(), expected.items(), strict=True):
            print(output)
            assert_same([result], wanted)


def test_the_files_cover_every_family_and_internal_operator():
    listing = "".join(tvmlite("dis", FOLDER / f"{name}.tbc").stdout for name in MODELS)
    text = "".join((FOLDER / f"{name}.tir").read_text() for name in MODELS)
    assert set(FAMILIES.values()) - set(re.findall(r"(\w+) node \d", listing)) == set()
    assert set(INTERNAL_OPERATORS) - set(re.findall(r"= ([\w.]+) r\d", listing)) == set()
    assert set(INTERNAL_OPERATORS) - set(re.findall(r"([\w.]+)\(", text)) == set()
