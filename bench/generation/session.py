"""What a worker's process holds when it generates, and what it can be asked to do."""

import importlib
import time
from pathlib import Path

import numpy as np

from bench.contest import memory, reset_peak_memory
from bench.generation.interface import CHUNK, Decoder, Signature
from bench.models import catalog
from bench.runtimes.interface import Entry, Failure
from bench.tensors import Array, load_tensors

MODULES = {"tvmlite": "tvmlite", "onnxruntime": "ort", "llama.cpp": "llama"}
FIRST_PROMPT = 16
WARM_TOKENS, TURN_TOKENS = 2, 8
# The start of the text that is read as a prompt, before the rest is read token by token.
TEXT_PROMPT = 64


def text_file(model: Path) -> Path:
    return model.parent / f"{catalog.TEXT}.npz"


def log_softmax(logits: Array) -> Array:
    shifted = logits.astype(np.float64) - logits.max()
    return np.asarray(shifted - np.log(np.exp(shifted).sum()))


def divergence(expected: Array, found: Array) -> float:
    """Kullback and Leibler's, in nats, between the distributions that two sets of logits give."""
    p, q = log_softmax(expected), log_softmax(found)
    return float(np.exp(p) @ (p - q))


class Generation:
    def start(self, entry: Entry, signature: Signature, longest: int) -> float:
        """Returns the seconds from opening the model to the first token."""
        try:
            runtime = importlib.import_module(f"bench.generation.{MODULES[entry.runtime]}")
        except ImportError as error:
            raise Failure(f"{error}: see bench/README.md") from None
        self.text = text_file(entry.model)
        with np.load(self.text) as text:
            capacity = max(longest + WARM_TOKENS + TURN_TOKENS, len(text["tokens"]))
            self.tokens = np.resize(text["tokens"], capacity)
        self.resident, began = reset_peak_memory(), time.perf_counter()
        self.decoder: Decoder = runtime.load(entry, signature, capacity)
        self.decoder.read(self.tokens[:FIRST_PROMPT]).argmax()
        return time.perf_counter() - began

    def fill(self, length: int) -> int:
        """Reads so many tokens, generates a few, and returns the peak memory."""
        self.decoder.truncate(0)
        for start in range(0, length, CHUNK):
            self.decoder.read(self.tokens[start : min(start + CHUNK, length)])
        self.generate(length, WARM_TOKENS + TURN_TOKENS)
        return memory("VmHWM") - self.resident

    def generate(self, start: int, count: int) -> float:
        """Every runtime reads the text's own tokens, whichever it would have chosen."""
        began = time.perf_counter()
        for position in range(start, start + count):
            self.decoder.read(self.tokens[position : position + 1])
        return (time.perf_counter() - began) / count

    def time_tokens(self, threads: int, context: int) -> float:
        """The seconds for a token. The cache must hold the context already."""
        self.decoder.set_threads(threads)
        self.decoder.truncate(context)
        self.generate(context, WARM_TOKENS)
        return self.generate(context + WARM_TOKENS, TURN_TOKENS)

    def time_prompt(self, threads: int, length: int) -> float:
        """The seconds for each token of a prompt."""
        self.decoder.set_threads(threads)
        self.decoder.truncate(0)
        began = time.perf_counter()
        self.decoder.read(self.tokens[:length])
        return (time.perf_counter() - began) / length

    def judge(self) -> tuple[float, float]:
        """The mean KL divergence from float32, and the share of its top tokens that are kept."""
        text = load_tensors(self.text)
        self.decoder.truncate(0)
        scores: list[tuple[float, bool]] = []
        for end in range(TEXT_PROMPT, len(text["tokens"]) + 1):
            found = self.decoder.read(text["tokens"][end - 1 if scores else 0 : end])
            expected = text["logits"][end - 1]
            scores.append((divergence(expected, found), found.argmax() == expected.argmax()))
        mean, kept = np.mean(scores, axis=0)
        return float(np.nan_to_num(mean, nan=np.inf)), float(kept)
