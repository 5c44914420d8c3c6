"""Chats with a language model from Hugging Face, and prints each word as it is generated.

python examples/generate_text.py [QUESTION...]
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from huggingface_hub import cached_assets_path, snapshot_download
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import tvmlite

# The chat format is ChatML, which SmolLM2 and Qwen use.
END_OF_TURN = "<|im_end|>"
TURN = f"<|im_start|>user\n{{}}{END_OF_TURN}\n<|im_start|>assistant\n"
CANDIDATES = 40
CONVERTER_PACKAGES = "onnxruntime-genai onnx-ir torch transformers"


def convert(checkpoint: Path, folder: Path) -> None:
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu", "-p", "int8"]
    places = [f"--input={checkpoint}", f"--output={folder}", f"--cache_dir={folder}/cache"]
    options = ["--extra_options", "prune_lm_head=true", "shared_embeddings=false", "hf_token=false"]
    if subprocess.call([*builder, *places, *options], stdout=sys.stderr):
        sys.exit(f"error: the conversion failed. It needs: pip install {CONVERTER_PACKAGES}")


def fetch(repository: str, file: str) -> tuple[Path, Path]:
    """The model and its tokenizer. A checkpoint without that ONNX file is converted, once."""
    folder = Path(snapshot_download(repository, allow_patterns=["*.json", f"{file}*"]))
    if (folder / file).exists():
        return folder / file, folder / "tokenizer.json"
    converted = cached_assets_path("tvmlite", repository)
    if not (converted / "tokenizer.json").exists():  # which is written last
        print(f"{repository} has no {file}, so its checkpoint is being converted", file=sys.stderr)
        snapshot_download(repository, allow_patterns="*.safetensors")
        convert(folder, converted)
    return converted / "model.onnx", converted / "tokenizer.json"


def sample(logits: NDArray[np.float32], temperature: float, random: np.random.Generator) -> int:
    """Draws from the softmax of the likeliest tokens: Gumbel noise turns that into an argmax."""
    likeliest = np.argpartition(logits, -CANDIDATES)[-CANDIDATES:]
    scores = logits[likeliest] + temperature * random.gumbel(size=CANDIDATES)
    return int(likeliest[scores.argmax()])


class Chat:
    """The model's state is the KV cache of all that has been said, so no token is read twice."""

    def __init__(self, model: tvmlite.Module, tokenizer: Tokenizer) -> None:
        self.model, self.tokenizer = model.stateful(), tokenizer
        self.takes_positions = any(x.name == "position_ids" for x in model["main"].parameters)

    def read(self, tokens: list[int]) -> NDArray[np.float32]:
        """The logits of the token that follows."""
        past = self.model.length
        total = past + len(tokens)
        inputs = {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, total), np.int64)}
        if self.takes_positions:
            inputs["position_ids"] = np.arange(past, total)[None]
        return np.asarray(self.model(**inputs)[0, -1], np.float32)

    def answer(
        self, question: str, limit: int, temperature: float, random: np.random.Generator
    ) -> Iterator[str]:
        before = f"{END_OF_TURN}\n" if self.model.length else ""
        logits = self.read(self.tokenizer.encode(before + TURN.format(question)).ids)
        stream = DecodeStream()  # holds back a token that ends within a character
        for _ in range(limit):
            token = sample(logits, temperature, random)
            if token == self.tokenizer.token_to_id(END_OF_TURN):
                return
            yield stream.step(self.tokenizer, token) or ""
            logits = self.read([token])


def typed_questions() -> Iterator[str]:
    while True:
        try:
            yield input("> " if sys.stdin.isatty() else "")
        except EOFError:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("questions", nargs="*", help="default: each line that you type")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or a folder"
    )
    parser.add_argument("--file", default="onnx/model.onnx", help="the model's file within that")
    parser.add_argument(
        "--temperature", type=float, default=0.3, help="0 takes the likeliest token"
    )
    parser.add_argument("--max-tokens", type=int, default=300, help="in one answer")
    parser.add_argument("--seed", type=int)
    options = parser.parse_args()

    folder = Path(options.model)
    local = folder / options.file, folder / "tokenizer.json"
    model, tokenizer = local if folder.is_dir() else fetch(options.model, options.file)
    chat = Chat(tvmlite.load(model), Tokenizer.from_file(str(tokenizer)))
    random = np.random.default_rng(options.seed)
    for question in options.questions or typed_questions():
        for text in chat.answer(question, options.max_tokens, options.temperature, random):
            print(text, end="", flush=True)
        print()


if __name__ == "__main__":
    main()
