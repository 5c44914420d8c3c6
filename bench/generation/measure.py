"""Measures one model in every runtime."""

import argparse
import statistics
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from bench.contest import Worker, interleave
from bench.generation.interface import Signature, read_signature
from bench.generation.session import Generation
from bench.models import catalog
from bench.runtimes.interface import Entry, Failure

PEERS = ["onnxruntime", "llama.cpp"]
MEASURES = ["tokens", "prompt", "first-token", "memory", "accuracy"]
# Prompts and new processes take far longer than tokens do, and so get fewer turns.
LONG_TURN_SHARE = 3
LLAMA_CACHE_BYTES = 2


@dataclass(frozen=True)
class Row:
    contexts: tuple[int, ...] = (0, 512, 2048)
    prompt: int = 512


# Whisper's decoder has only 448 positions.
ROWS = dict.fromkeys(catalog.GENERATORS, Row()) | {"whisper-decoder": Row((0, 256), prompt=128)}


@dataclass
class Timing:
    """The median seconds in each runtime's fastest setting: for a token, or to the first."""

    model: str
    measure: str
    length: int | None
    threads: int
    seconds: dict[str, float]

    @property
    def speedup(self) -> float | None:
        peers = [self.seconds[name] for name in PEERS if name in self.seconds]
        return min(peers) / self.seconds["tvmlite"] if peers else None


@dataclass
class Footprint:
    peak: int
    weights_and_cache: int


@dataclass
class Accuracy:
    divergence: float
    top_tokens_kept: float


def entries(name: str, options: argparse.Namespace) -> Iterator[Entry]:
    threads = max(options.threads)
    for model in catalog.model_files(options.models, name):
        yield Entry("tvmlite", model, threads, options.build)
        if "onnxruntime" in options.peers:
            yield Entry("onnxruntime", model, threads, options.build)
    if "llama.cpp" in options.peers and name in catalog.GENERATORS:
        gguf = options.models / name / catalog.GGUF
        # Which is better depends on the measure, the context and the number of threads.
        plain = Entry("llama.cpp", gguf, threads, options.build)
        yield from (plain, replace(plain, flash_attention=True, maps_file=False))


def least(values: dict[Entry, float]) -> dict[str, float]:
    """Of each runtime's entries."""
    return {entry.runtime: values[entry] for entry in sorted(values, key=lambda x: -values[x])}


class Contest:
    """A worker for each entry, all of which last as long as the stack."""

    def __init__(self, name: str, options: argparse.Namespace, stack: ExitStack) -> None:
        self.name, self.options, self.row = name, options, ROWS[name]
        self.contexts = sorted(options.contexts or self.row.contexts, reverse=True)
        self.long_rounds = max(1, options.rounds // LONG_TURN_SHARE)
        self.workers = {x: stack.enter_context(Worker(Generation)) for x in entries(name, options)}
        models = catalog.model_files(options.models, name)
        self.signatures: dict[Path, Signature] = {x: read_signature(x) for x in models}
        for entry, worker in self.workers.items():
            self.start(entry, worker)

    def signature(self, entry: Entry) -> Signature:
        return self.signatures[entry.model.with_suffix(".onnx")]

    def start(self, entry: Entry, worker: Worker) -> float:
        longest = max(self.contexts[0], self.row.prompt)
        try:
            return worker.ask(Generation.start, entry, self.signature(entry), longest)
        except Failure as failure:
            raise Failure(f"{entry}: {failure}") from None

    def weights_and_cache(self, entry: Entry) -> int:
        signature = self.signature(entry)
        size = LLAMA_CACHE_BYTES if entry.runtime == "llama.cpp" else signature.dtype.itemsize
        files = entry.model.parent.glob(f"{entry.model.name}*")
        return signature.cache_elements(self.contexts[0]) * size + sum(
            file.stat().st_size for file in files
        )

    def fill(self) -> dict[str, Footprint]:
        """Fills every cache to the longest context, and gives each runtime's least memory."""
        peaks = {x: w.ask(Generation.fill, self.contexts[0]) for x, w in self.workers.items()}
        return {
            entry.runtime: Footprint(peaks[entry], self.weights_and_cache(entry))
            for entry in sorted(peaks, key=lambda x: -peaks[x])
        }

    def take_turns(
        self, measure: str, method: Callable[..., float], length: int, rounds: int
    ) -> Iterator[Timing]:
        for threads in self.options.threads:
            medians = interleave(self.workers, rounds, method, threads, length)
            yield Timing(self.name, measure, length, threads, least(medians))

    def time_tokens(self) -> Iterator[Timing]:
        """After `fill`. The longest context is first, so that the rest only cut the cache back."""
        for context in self.contexts:
            yield from self.take_turns(
                "tokens", Generation.time_tokens, context, self.options.rounds
            )

    def time_prompts(self) -> Iterator[Timing]:
        return self.take_turns("prompt", Generation.time_prompt, self.row.prompt, self.long_rounds)

    def start_anew(self, entry: Entry) -> float:
        with Worker(Generation) as worker:
            return self.start(entry, worker)

    def time_first_tokens(self) -> Iterator[Timing]:
        for threads in self.options.threads:
            listed = [replace(entry, threads=threads) for entry in self.workers]
            turns = [list(map(self.start_anew, listed)) for _ in range(self.long_rounds)]
            medians = dict(zip(listed, map(statistics.median, zip(*turns))))
            yield Timing(self.name, "first-token", None, threads, least(medians))

    def judge(self) -> dict[str, Accuracy]:
        """Each runtime's worst entry, so that none is timed unchecked."""
        scores = {x: Accuracy(*w.ask(Generation.judge)) for x, w in self.workers.items()}
        return {x.runtime: scores[x] for x in sorted(scores, key=lambda x: scores[x].divergence)}
