"""Exports a model with both of PyTorch's exporters, and checks each export against PyTorch."""

from pathlib import Path
from typing import Any

import torch

from bench.models import catalog
from bench.models.networks import NETWORKS, Network
from bench.reference import Expectation, Reference
from bench.tensors import save_samples


class Traceable(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.model = network.model
        self.function = network.forward

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.function(*inputs))


def exporter_options(network: Network) -> dict[str, dict[str, Any]]:
    return {
        "torchscript": {
            "dynamo": False,
            "opset_version": 17,
            "dynamic_axes": network.inputs | network.outputs,
        },
        "dynamo": {"dynamo": True, "dynamic_shapes": (tuple(network.inputs.values()),)},
    }


def matches_pytorch(network: Network, path: Path) -> bool:
    reference = Reference(path)
    sound = True
    for sample, inputs in network.samples.items():
        expected = Expectation(dict(zip(network.outputs, network(inputs))), catalog.TOLERANCE)
        found = list(reference.run(inputs).values())
        sound &= catalog.report(path, sample, *expected.judge(found))
    return sound


def export(name: str, folder: Path) -> bool:
    """Returns whether both exports are sound. One that is not is left as a .wrong file."""
    network = NETWORKS[name](catalog.EXPORTED[name])
    save_samples(folder, network.samples | network.real_inputs)
    traced = next(iter(network.samples.values()))
    sound = True
    for exporter, options in exporter_options(network).items():
        path = folder / f"{exporter}.onnx"
        torch.onnx.export(
            Traceable(network).eval(),
            tuple(map(torch.from_numpy, traced.values())),
            path,
            input_names=list(network.inputs),
            output_names=list(network.outputs),
            verbose=False,
            **options,
        )
        if not matches_pytorch(network, path):
            path.rename(path.with_suffix(".wrong"))
            sound = False
    return sound
