"""The table of workloads."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from bench.models.catalog import model_files, unquantised
from bench.tensors import Tensors, load_tensors
from bench.workloads import networks, synthetic
from bench.workloads.graph import Graph
from bench.workloads.layers import Layers


@dataclass
class Workload:
    """A row's files and inputs."""

    models: list[Path]
    inputs: Tensors
    work: dict[str, int]
    unquantised: Path | None = None
    # What tvmlite runs instead of the models, and the weights that it binds.
    relay: Path | None = None
    weights: Tensors = field(default_factory=dict)


@dataclass
class Real:
    title: str
    model: str
    sample: str
    work: dict[str, int]
    with_ncnn: bool = False

    def workload(self, models: Path, scratch: Path) -> Workload:
        files = model_files(models, self.model)
        inputs = load_tensors(files[0].with_name(self.sample))
        return Workload(files, inputs, self.work, unquantised(models, self.model))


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


MODELS: dict[str, Row] = {
    "resnet18": Real("ResNet-18", "resnet18", "batch1.npz", megaflops(3630), with_ncnn=True),
    "resnet50": Real("ResNet-50", "resnet50", "batch1.npz", megaflops(8180), with_ncnn=True),
    "mobilenetv2": Real("MobileNetV2", "mobilenetv2", "batch1.npz", megaflops(602), with_ncnn=True),
    "minilm16": Real("MiniLM-L6, 16 tokens", "minilm", "tokens16.npz", megaflops(342)),
    "minilm128": Real("MiniLM-L6, 128 tokens", "minilm", "tokens128.npz", megaflops(2870)),
    "minilm-int8": Real("MiniLM-L6 int8, 128 tokens", "minilm-int8", "tokens128.npz", {}),
    "vit": Real("ViT-B/16", "vit", "batch1.npz", megaflops(35100)),
    "gpt2": Real("GPT-2, one token", "gpt2", "cached128.npz", megabytes(504)),
    "smollm2": Real("SmolLM2-135M, one token", "smollm2", "cached128.npz", megabytes(544)),
    "lstm": Generated("LSTM, 2 x 256, 100 steps", lambda: synthetic.recurrent("LSTM", 2, 256, 100)),
}
KERNELS: dict[str, Row] = {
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

SUITES = {"main": MODELS | KERNELS, "models": MODELS, "relay": RELAY, "odd": ODD}
ROWS = MODELS | KERNELS | RELAY | ODD
