"""The table of workloads."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bench.models import zoo
from bench.models.catalog import input_files, model_files, unquantised
from bench.reference import TOLERANCE
from bench.tensors import Tensors, load_tensors
from bench.workloads import networks, synthetic, tabular
from bench.workloads.graph import Graph
from bench.workloads.layers import Layers


@dataclass
class Workload:
    """A row's files and inputs."""

    models: list[Path]
    inputs: Tensors
    work: dict[str, int]
    unquantised: Path | None = None
    # What tvmlite quantises the models to, while the peers run them as they are.
    bits: int = 0
    # What tvmlite runs instead of the models, and the weights that it binds.
    relay: Path | None = None
    weights: Tensors = field(default_factory=dict)
    tolerance: float = TOLERANCE


@dataclass
class Real:
    title: str
    model: str
    sample: str
    work: dict[str, int] = field(default_factory=dict)
    with_ncnn: bool = False
    bits: int = 0

    def workload(self, models: Path, scratch: Path) -> Workload:
        files = model_files(models, self.model)
        [sample] = input_files(models / self.model, stem=self.sample)
        original = unquantised(models, self.model)
        return Workload(files, load_tensors(sample), self.work, original, self.bits)


class ZooRow(Real):
    def workload(self, models: Path, scratch: Path) -> Workload:
        workload = super().workload(models, scratch)
        workload.work = json.loads((models / self.model / zoo.WORK).read_text())
        workload.tolerance = zoo.MODELS[self.model].tolerance or TOLERANCE
        return workload


@dataclass
class Generated:
    title: str
    build: Callable[[], Graph]
    as_relay: bool = False

    def workload(self, models: Path, scratch: Path) -> Workload:
        graph = self.build()
        workload = Workload([scratch / "generated.onnx"], graph.inputs, graph.work)
        graph.save(workload.models[0])
        if self.as_relay and isinstance(graph, Layers):
            workload.relay, workload.weights = scratch / "generated.tir", graph.weights
            workload.relay.write_text(graph.relay())
        return workload


Row = Real | Generated


def megaflops(amount: int) -> dict[str, int]:
    """Two for each multiply-add of the matrix products and of convolutions done directly."""
    return {"flops": amount * 10**6}


def megabytes(amount: int) -> dict[str, int]:
    """The float32 weights and the KV cache, read once."""
    return {"bytes": amount * 10**6}


CLASSICS: dict[str, Row] = {
    "resnet18": Real("ResNet-18", "resnet18", "photo", megaflops(3630), with_ncnn=True),
    "resnet50": Real("ResNet-50", "resnet50", "photo", megaflops(8180), with_ncnn=True),
    "mobilenetv2": Real("MobileNetV2", "mobilenetv2", "photo", megaflops(602), with_ncnn=True),
    "minilm16": Real("MiniLM-L6, 16 tokens", "minilm", "tokens16", megaflops(342)),
    "minilm128": Real("MiniLM-L6, 128 tokens", "minilm", "tokens128", megaflops(2870)),
    "vit": Real("ViT-B/16", "vit", "photo", megaflops(35100)),
    "gpt2": Real("GPT-2, one token", "gpt2", "cached128", megabytes(504)),
    "smollm2": Real("SmolLM2-135M, one token", "smollm2", "cached128", megabytes(544)),
}
SYNTHETIC: dict[str, Row] = {
    "lstm": Generated("LSTM, 2 x 256, 100 steps", lambda: synthetic.recurrent("LSTM", 2, 256, 100)),
    "mlp": Generated("MLP 64-64-64-10", lambda: networks.perceptron(64, 64, 64, 10)),
    "chain1k": Generated("10 elementwise, 1K floats", lambda: synthetic.chain(1024)),
    # In two dimensions, as OpenVINO does not thread a vector.
    "chain4m": Generated("10 elementwise, 4M floats", lambda: synthetic.chain(2048, 2048)),
    "softmax": Generated("Softmax, 512 x 1024", lambda: synthetic.softmax(512, 1024)),
    "layernorm": Generated("Layer norm, 512 x 1024", lambda: synthetic.layer_norm(512, 1024)),
    "loop": Generated("Loop, 10,000 steps", lambda: synthetic.loop(10_000, 16)),
    "matmul64": Generated("Matmul 64", lambda: synthetic.matmul(64, 64, 64)),
    "matmul1024": Generated("Matmul 1024", lambda: synthetic.matmul(1024, 1024, 1024)),
}
RELAY: dict[str, Row] = {
    "relay-dense": Generated("nn.dense 1024 (Relay)", lambda: networks.dense(1024), as_relay=True),
    "relay-resnet18": Generated(
        "ResNet-18 v2 (Relay)",
        lambda: networks.preactivation_resnet((224, 224), [64, 128, 256, 512]),
        as_relay=True,
    ),
    "relay-mobilenet": Generated(
        "MobileNet v1 (Relay)", lambda: networks.mobilenet((224, 224), 32), as_relay=True
    ),
}
# These show whether a gain belongs to the shapes above.
ODD: dict[str, Row] = {
    "odd-resnet": Generated(
        "ResNet, 40 to 328 wide, 197 x 251",
        lambda: networks.preactivation_resnet((197, 251), [40, 88, 168, 328]),
    ),
    "odd-mobilenet": Generated(
        "MobileNet x0.69, 183 x 209", lambda: networks.mobilenet((183, 209), 22)
    ),
    "odd-gated": Generated(
        "Grouped and gated blocks", lambda: networks.gated_network((231, 187), [28, 60, 108, 204])
    ),
    "odd-encoder": Generated(
        "Gated encoder, 77 tokens", lambda: synthetic.encoder(4, 77, 7, 40, 750)
    ),
    "odd-gru": Generated("GRU, 3 x 180, 61 steps", lambda: synthetic.recurrent("GRU", 3, 180, 61)),
    "odd-mlp": Generated("MLP 37-101-53-7", lambda: networks.perceptron(37, 101, 53, 7)),
    "odd-matmul": Generated("Matmul 333 x 777 x 555", lambda: synthetic.matmul(333, 777, 555)),
}
REDUCING_PROGRAMS: dict[str, tuple[str, Callable[..., Graph]]] = {
    "unit": ("L2 normalisation", synthetic.unit_length),
    "cosine": ("Cosine similarity", synthetic.cosine_similarity),
    "logsumexp": ("Log-sum-exp", synthetic.log_sum_exp),
    "zrows": ("Standardised rows", partial(synthetic.standardised, 1)),
    "zcolumns": ("Standardised columns", partial(synthetic.standardised, 0)),
    "pooled": ("Masked mean", partial(synthetic.masked_mean, 2)),
    "mse": ("Mean squared error", synthetic.squared_error),
}
REDUCING: dict[str, Row] = {
    f"{name}-{rows}": Generated(f"{title}, {rows} x {width}", partial(build, rows, width))
    for name, (title, build) in REDUCING_PROGRAMS.items()
    for rows, width in ((8, 100), (64, 384), (2000, 768))
}
TABULAR_MODELS: dict[str, tuple[str, Callable[[int], Graph]]] = {
    "xgboost": (
        "100 boosted trees of depth 6",
        lambda rows: tabular.boosted(rows, 30, 100, 64, 6, 0),
    ),
    "lightgbm": (
        "20 x 5 boosted trees of 31 leaves",
        lambda rows: tabular.boosted(rows, 50, 100, 31, 31, 5),
    ),
    "forest": (
        "Random forest, 64 trees of 500 leaves",
        lambda rows: tabular.random_forest(rows, 20, 64, 500, 3, pure=True),
    ),
    "pruned": (
        "Random forest, 32 pruned trees, 10 classes",
        lambda rows: tabular.random_forest(rows, 64, 32, 64, 10, pure=False),
    ),
    "svc": (
        "RBF SVC, 3 classes with probabilities",
        lambda rows: tabular.svm(rows, 20, 300, "RBF", 3, probability=True),
    ),
    "svr": ("Polynomial SVR, 500 vectors", lambda rows: tabular.svm(rows, 30, 500, "POLY", 0)),
}
TABULAR: dict[str, Row] = {
    f"{name}-{rows}": Generated(f"{title}, {rows:,} row{'s' * (rows > 1)}", partial(build, rows))
    for name, (title, build) in TABULAR_MODELS.items()
    for rows in (1, 1000, 100_000)
}
QUANTISED = {
    "resnet50-qdq": Real("ResNet-50 QDQ", "resnet50-qdq", "photo"),
    "mobilenetv2-qdq": Real("MobileNetV2 QDQ", "mobilenetv2-qdq", "photo"),
    "efficientnet-qdq": Real("EfficientNet-B0 QDQ, signed", "efficientnet-qdq", "photo"),
    "resnet18-qop": Real("ResNet-18 QOperator", "resnet18-qop", "photo"),
    "mobilenetv2-qop": Real("MobileNetV2 QOperator", "mobilenetv2-qop", "photo"),
    "minilm-int8": Real("MiniLM-L6 int8, 128 tokens", "minilm-int8", "tokens128"),
    "minilm-fused-int8": Real("MiniLM-L6 int8, fused", "minilm-fused-int8", "tokens128"),
    "vit-int8": Real("ViT-B/16 int8", "vit-int8", "photo"),
    "minilm-int4": Real("MiniLM-L6 int4", "minilm-int4", "tokens128"),
    "minilm-int4-float": Real("MiniLM-L6 int4, float inputs", "minilm-int4-float", "tokens128"),
    "smollm2-int4": Real("SmolLM2-135M int4, one token", "smollm2-int4", "cached128"),
    "smollm2-int4-prompt": Real("SmolLM2-135M int4, 128 tokens", "smollm2-int4", "prompt128"),
    "gpt2-int8": Real("GPT-2 int8 blocks, one token", "gpt2-int8", "cached128"),
}
ON_LOAD = {
    "minilm128+int8": Real("MiniLM-L6, 128 tokens, --quantize int8", "minilm", "tokens128", bits=8),
    "vit+int8": Real("ViT-B/16, --quantize int8", "vit", "photo", bits=8),
    "gpt2+int8": Real("GPT-2, one token, --quantize int8", "gpt2", "cached128", bits=8),
}

ZOO: dict[str, Row] = {name: ZooRow(x.title, name, zoo.SAMPLE) for name, x in zoo.MODELS.items()}

QUANTISED_SUITES = {"quantised": QUANTISED, "on-load": ON_LOAD}
QUANTISED_ROWS = QUANTISED | ON_LOAD
SUITES: dict[str, Mapping[str, Row]] = {
    "zoo": ZOO,
    "zoo-tuned": {name: ZOO[name] for name in zoo.TUNED},
    "zoo-held-out": {name: ZOO[name] for name in zoo.HELD_OUT},
    "classics": CLASSICS,
    "synthetic": SYNTHETIC,
    "relay": RELAY,
    "odd": ODD,
    "reducing": REDUCING,
    "tabular": TABULAR,
    **QUANTISED_SUITES,
}
ROWS = {name: row for suite in SUITES.values() for name, row in suite.items()}


def expand(words: Iterable[str]) -> list[str]:
    """The rows that these rows and suites name, once each."""
    return list(dict.fromkeys(row for word in words for row in SUITES.get(word, [word])))
