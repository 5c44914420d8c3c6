"""Each case sets a package up as its own manual does, and gives a call that returns its answers.

The imports are inside the cases, since they must follow the choice of a runtime.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Call = Callable[[], list[Any]]

MINILM = "Xenova/all-MiniLM-L6-v2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
T5 = "google-t5/t5-small"
EXPORTS = Path.home() / ".cache/tvmlite/optimum"
SAMPLE_RATE = 16_000
SENTENCES = [
    "The ferry leaves at half past nine.",
    "Invoice 4821 is due on 3 March.",
    "Bake for forty minutes, and let it cool on a rack.",
    "Nobody had watered the tomatoes since June.",
]


def rapidocr() -> Call:
    from PIL import Image, ImageDraw
    from rapidocr import RapidOCR

    page = Image.new("RGB", (800, 320), "white")
    ImageDraw.Draw(page).text((30, 30), "\n".join(SENTENCES), "black", font_size=30, spacing=36)
    engine = RapidOCR(params={"Global.log_level": "error"})

    def call() -> list[Any]:
        read = engine(np.asarray(page))
        return [read.txts, read.boxes, read.scores]

    return call


def babble(seconds: int) -> Any:
    """Vowels at a wandering pitch, with a pause in every third second."""
    time = np.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE
    pitch = 130 + 25 * np.sin(5 * time)
    phase = 2 * np.pi * np.cumsum(pitch) / SAMPLE_RATE
    formants = 550 + 220 * np.sin(17 * time), 1500 + 550 * np.sin(11 * time), 2600
    voice = sum(
        np.sin(harmonic * phase) / harmonic / (1 + ((harmonic * pitch - formant) / 90) ** 2)
        for harmonic in range(1, 28)
        for formant in formants
    )
    return (voice * np.sin(12 * time) ** 2 * (time % 3 < 2)).astype(np.float32)


def silero_vad() -> Call:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model = load_silero_vad(onnx=True)
    sound = torch.from_numpy(babble(9))

    def call() -> list[Any]:
        spans = [(span["start"], span["end"]) for span in get_speech_timestamps(sound, model)]
        return [spans, model.audio_forward(sound[:SAMPLE_RATE:2], SAMPLE_RATE // 2).numpy()]

    return call


def fastembed() -> Call:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from huggingface_hub import snapshot_download

    TextEmbedding.add_custom_model(MINILM, PoolingType.MEAN, True, ModelSource(hf=MINILM), 384)
    folder = snapshot_download(MINILM, allow_patterns=["*.json", "onnx/model.onnx"])
    model = TextEmbedding(MINILM, specific_model_path=folder)
    return lambda: list(model.embed(SENTENCES * 4))


def optimum_features(use_io_binding: bool) -> Call:
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(MINILM)(SENTENCES, padding=True, return_tensors="pt")
    model = ORTModelForFeatureExtraction.from_pretrained(
        MINILM, subfolder="onnx", file_name="model.onnx", use_io_binding=use_io_binding
    )
    return lambda: [model(**tokens).last_hidden_state.numpy()]


def optimum_generation(class_name: str, name: str, prompt: str) -> Call:
    from huggingface_hub import snapshot_download
    from optimum import onnxruntime
    from transformers import AutoTokenizer

    model_class = getattr(onnxruntime, class_name)
    checkpoint = snapshot_download(name, allow_patterns=["*.json", "*.safetensors"])
    exported = EXPORTS / name
    if not exported.exists():
        unfinished = EXPORTS / f"{name}.unfinished"
        model_class.from_pretrained(checkpoint, export=True).save_pretrained(unfinished)
        unfinished.rename(exported)
    tokens = AutoTokenizer.from_pretrained(checkpoint)(prompt, return_tensors="pt")
    model = model_class.from_pretrained(exported)
    return lambda: [model.generate(**tokens, max_new_tokens=12, do_sample=False).numpy()]


CASES: dict[str, Callable[[], Call]] = {
    "rapidocr: a page of 4 lines": rapidocr,
    "silero-vad: 10 s of sound": silero_vad,
    "fastembed: 16 sentences": fastembed,
    "Optimum: MiniLM": partial(optimum_features, False),
    "Optimum: MiniLM with IOBinding": partial(optimum_features, True),
    "Optimum: 12 tokens of SmolLM2": partial(
        optimum_generation, "ORTModelForCausalLM", SMOLLM, "Once upon a time"
    ),
    "Optimum: a translation by T5": partial(
        optimum_generation,
        "ORTModelForSeq2SeqLM",
        T5,
        f"translate English to German: {SENTENCES[0]}",
    ),
}
