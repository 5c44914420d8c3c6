"""What every runtime is told of a decoder, and what it provides."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from bench.models import catalog
from bench.tensors import Array, Tensors, load_tensors

# The most tokens that are read in one call, which is also llama.cpp's default.
CHUNK = 512


@dataclass
class Signature:
    """A decoder's ONNX inputs and outputs, for a batch of one."""

    inputs: list[str]
    # The output that follows each input of the cache.
    cache: dict[str, str]
    heads: int
    head_size: int
    dtype: np.dtype[Any]
    vocabulary: int
    # GroupQueryAttention can take its past and give its present in one buffer.
    shares_buffers: bool
    fixed_inputs: Tensors

    def cache_shape(self, length: int) -> tuple[int, ...]:
        return 1, self.heads, length, self.head_size

    def cache_elements(self, length: int) -> int:
        return len(self.cache) * math.prod(self.cache_shape(length))

    def step(self, tokens: Array, cached: int) -> Tensors:
        """The inputs that change from call to call, other than the cache."""
        total = cached + len(tokens)
        inputs = {"input_ids": tokens[None], "attention_mask": np.ones((1, total), np.int64)}
        if "position_ids" in self.inputs:
            inputs["position_ids"] = np.arange(cached, total)[None]
        return inputs


def read_signature(model: Path) -> Signature:
    import onnx  # here, since the workers have no use for it

    graph = onnx.load(model, load_external_data=False).graph
    logits, *present = graph.output
    inputs = [x.name for x in graph.input]
    cache = {x.name.replace("present", "past_key_values"): x.name for x in present}
    [past] = (x.type.tensor_type for x in graph.input if x.name == next(iter(cache)))
    _, heads, _, head_size = (dim.dim_value for dim in past.shape.dim)
    # onnxruntime-genai's builder leaves this size open in the model.
    if not head_size:
        config = json.loads(model.with_name("genai_config.json").read_text())
        head_size = config["model"]["decoder"]["head_size"]
    fixed = model.parent / f"{catalog.FIXED_INPUTS}.npz"
    return Signature(
        inputs,
        cache,
        heads,
        head_size,
        onnx.helper.tensor_dtype_to_np_dtype(past.elem_type),
        logits.type.tensor_type.shape.dim[-1].dim_value,
        any(node.op_type == "GroupQueryAttention" for node in graph.node),
        load_tensors(fixed) if fixed.exists() else {},
    )


class Decoder(Protocol):
    """It is made from an Entry, a Signature and the most tokens that its cache will hold."""

    def read(self, tokens: Array) -> Array:
        """Adds the tokens to the cache. The last one's logits last until the next call."""

    def truncate(self, length: int) -> None: ...

    def set_threads(self, count: int) -> None: ...
