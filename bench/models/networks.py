"""Each kind of PyTorch model as a function from tensors to tensors, with sample inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import timm
import torch
import transformers

from bench.models.catalog import CALIBRATION, EVALUATION, FIXED_INPUTS, TEXT
from bench.models.photos import crops
from bench.models.text import TEXTS, encode, long_text, padded_mask, tokens
from bench.tensors import Array, Tensors, numbered

Axes = dict[int, str]
BATCH = {0: "batch"}


@dataclass
class Network:
    model: Any
    forward: Callable[..., Sequence[torch.Tensor]]
    # The dynamic axes of each input and output, in order.
    inputs: dict[str, Axes]
    outputs: dict[str, Axes]
    # The first is traced. Its dynamic sizes are over 1, or the exporter would take them as fixed.
    samples: dict[str, Tensors]
    # Those that calibrate and judge quantisation.
    real_inputs: dict[str, Tensors] = field(default_factory=dict)

    def __call__(self, inputs: Tensors) -> list[Array]:
        with torch.no_grad():
            return [x.numpy() for x in self.forward(*map(torch.from_numpy, inputs.values()))]


def pretrained(kind: Any, repository: str, **options: str) -> Any:
    return kind.from_pretrained(repository, dtype=torch.float32, **options)


def pictures(*shape: int) -> Array:
    """Seeded patches of 16 by 16, with some grain."""
    random = np.random.default_rng(0)
    rows, columns = shape[-2:]
    patches = random.normal(size=(*shape[:-2], rows // 16 + 1, columns // 16 + 1))
    smooth = patches.repeat(16, -2).repeat(16, -1)[..., :rows, :columns]
    return (0.5 * smooth + 0.1 * random.normal(size=shape)).astype(np.float32)


def classifier(
    model: Any,
    forward: Callable[..., Sequence[torch.Tensor]],
    mean: Sequence[float],
    deviation: Sequence[float],
) -> Network:
    def photos(count: int, seed: int) -> list[Tensors]:
        return [{"pixel_values": pixels} for pixels in crops(count, seed, mean, deviation)]

    samples = {f"batch{n}": {"pixel_values": pictures(n, 3, 224, 224)} for n in (2, 1, 3)}
    [samples["photo"]] = photos(1, seed=0)
    real = numbered(EVALUATION, photos(24, seed=0)) | numbered(CALIBRATION, photos(24, seed=1))
    return Network(model, forward, {"pixel_values": BATCH}, {"logits": BATCH}, samples, real)


def convolutional(repository: str) -> Network:
    model = timm.create_model(f"hf_hub:{repository}", pretrained=True).eval()
    config = model.pretrained_cfg
    return classifier(model, lambda pixels: [model(pixels)], config["mean"], config["std"])


def vision_transformer(repository: str) -> Network:
    model = pretrained(transformers.AutoModelForImageClassification, repository)
    config = transformers.AutoImageProcessor.from_pretrained(repository)
    return classifier(
        model, lambda pixels: [model(pixels).logits], config.image_mean, config.image_std
    )


def cache_of(tensors: Sequence[torch.Tensor]) -> Any:
    """A KV cache that holds each layer's keys and then its values."""
    cache = transformers.DynamicCache()
    for layer, (keys, values) in enumerate(zip(tensors[::2], tensors[1::2])):
        cache.update(keys, values, layer)
    return cache


def tensors_of(cache: Any) -> list[torch.Tensor]:
    return [x for layer in cache.layers for x in (layer.keys, layer.values)]


def step_inputs(text: Array, cached: int) -> list[Array]:
    """The tokens, mask and positions that read the rest of a text, after those in the cache."""
    batch, total = text.shape
    positions = np.tile(np.arange(cached, total), (batch, 1))
    return [text[:, cached:].copy(), np.ones((batch, total), np.int64), positions]


def decoder_axes(slots: list[str]) -> tuple[dict[str, Axes], dict[str, Axes]]:
    sequence = BATCH | {1: "sequence"}
    inputs = {"input_ids": sequence, "attention_mask": BATCH | {1: "total"}}
    inputs |= {"position_ids": sequence}
    inputs |= {f"past_key_values.{slot}": BATCH | {2: "past"} for slot in slots}
    outputs = {"logits": sequence} | {f"present.{slot}": BATCH | {2: "total"} for slot in slots}
    return inputs, outputs


def decoder(repository: str) -> Network:
    """A language model that takes its KV cache, which may be empty, and returns it extended."""
    model = pretrained(transformers.AutoModelForCausalLM, repository)
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    head_size = config.hidden_size // config.num_attention_heads
    slots = [f"{n}.{part}" for n in range(config.num_hidden_layers) for part in ("key", "value")]

    def forward(ids: Any, mask: Any, positions: Any, *past: Any) -> list[torch.Tensor]:
        cache = cache_of(past)
        result = model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return [result.logits, *tensors_of(cache)]

    def step(text: Array, cached: int) -> Tensors:
        """The inputs that read the rest of a text, whose first tokens are in the cache."""
        past = [np.zeros((len(text), heads, 0, head_size), np.float32)] * len(slots)
        if cached:
            past = network(step(text[:, :cached], 0))[1:]
        return dict(zip(network.inputs, [*step_inputs(text, cached), *past]))

    def sample(batch: int, cached: int, new: int) -> Tensors:
        return step(tokens(repository, batch, 200)[:, : cached + new], cached)

    network = Network(model, forward, *decoder_axes(slots), {})
    sizes = {"batch2": (2, 5, 3), "prompt": (1, 0, 12), "cached128": (1, 128, 1)}
    network.samples = {name: sample(*size) for name, size in sizes.items()}
    network.samples["prompt128"] = sample(1, 0, 128)
    # One token takes other kernels than a prompt does.
    texts = encode(repository, TEXTS)
    steps = [step(text, cached) for text in texts for cached in (0, text.size - 1)]
    network.real_inputs = numbered(EVALUATION, steps)
    return network


def translator(repository: str) -> Network:
    """The encoder and the decoder in one graph, without a cache."""
    # The dynamo exporter fails to decompose T5's default attention.
    model = pretrained(transformers.AutoModelForSeq2SeqLM, repository, attn_implementation="eager")

    def forward(ids: Any, mask: Any, target: Any) -> list[torch.Tensor]:
        return [model(ids, attention_mask=mask, decoder_input_ids=target, use_cache=False).logits]

    source, target = BATCH | {1: "source"}, BATCH | {1: "target"}
    inputs = {"input_ids": source, "attention_mask": source, "decoder_input_ids": target}
    samples = {
        f"batch{batch}": {
            "input_ids": tokens(repository, batch, read),
            "attention_mask": padded_mask(batch, read),
            "decoder_input_ids": tokens(repository, batch, written),
        }
        for batch, read, written in [(2, 11, 5), (1, 40, 17)]
    }
    return Network(model, forward, inputs, {"logits": target}, samples)


def transcriber(repository: str) -> Network:
    """The encoder and the decoder in one graph, on 30 seconds of spectrogram."""
    model = pretrained(transformers.AutoModelForSpeechSeq2Seq, repository)

    def forward(features: Any, target: Any) -> list[torch.Tensor]:
        # Without a mask the model calls torch.diff, which the TorchScript exporter lacks.
        text = {"decoder_input_ids": target, "decoder_attention_mask": torch.ones_like(target)}
        return [model(features, **text, use_cache=False).logits]

    target = BATCH | {1: "target"}
    inputs = {"input_features": BATCH, "decoder_input_ids": target}
    samples = {
        f"batch{batch}": {
            "input_features": pictures(batch, model.config.num_mel_bins, 3000),
            "decoder_input_ids": tokens(repository, batch, written),
        }
        for batch, written in [(2, 5), (1, 12)]
    }
    return Network(model, forward, inputs, {"logits": target}, samples)


def transcriber_decoder(repository: str) -> Network:
    """The decoder alone, with a KV cache. It is also given the encoder's keys and values."""
    model = pretrained(transformers.AutoModelForSpeechSeq2Seq, repository)
    config = model.config
    layers = range(config.decoder_layers)
    slots = [f"{n}.decoder.{part}" for n in layers for part in ("key", "value")]
    audio_names = [f"past_key_values.{slot.replace('decoder', 'encoder')}" for slot in slots]
    # It only tells the layers that there is an encoder, since their cache holds all that they need.
    encoded = torch.zeros(1, 1, config.d_model)

    def forward(ids: Any, mask: Any, positions: Any, *past: Any) -> list[torch.Tensor]:
        heard = past[len(slots) :]
        own, audio = cache_of(past[: len(slots)]), cache_of(heard)
        for layer, keys, values in zip(audio.layers, heard[::2], heard[1::2]):
            layer.keys, layer.values = keys, values  # in place of copies, which would be exported
        states = model.model.decoder(
            ids,
            attention_mask=mask,
            position_ids=positions,
            encoder_hidden_states=encoded,
            past_key_values=transformers.EncoderDecoderCache(own, audio),
        )
        return [model.proj_out(states.last_hidden_state), *tensors_of(own)]

    text = long_text(repository)
    with torch.no_grad():
        features = torch.from_numpy(pictures(1, config.num_mel_bins, 3000))
        whole = model(features, decoder_input_ids=torch.from_numpy(text), use_cache=True)
    cache = whole.past_key_values
    audio = dict(zip(audio_names, (x.numpy() for x in tensors_of(cache.cross_attention_cache))))

    def sample(batch: int, cached: int, new: int) -> Tensors:
        past = [x[:, :, :cached].numpy() for x in tensors_of(cache.self_attention_cache)]
        single = [*step_inputs(text[:, : cached + new], cached), *past, *audio.values()]
        return {name: x.repeat(batch, 0) for name, x in zip(inputs, single)}

    inputs, outputs = decoder_axes(slots)
    inputs |= dict.fromkeys(audio_names, BATCH)
    samples = {"batch2": sample(2, 5, 3), "prompt": sample(1, 0, 4), "cached128": sample(1, 128, 1)}
    real = {TEXT: {"tokens": text[0], "logits": whole.logits[0].numpy()}, FIXED_INPUTS: audio}
    return Network(model, forward, inputs, outputs, samples, real)


NETWORKS = {
    "resnet18": convolutional,
    "resnet50": convolutional,
    "mobilenetv2": convolutional,
    "efficientnet": convolutional,
    "vit": vision_transformer,
    "gpt2": decoder,
    "smollm2": decoder,
    "t5": translator,
    "whisper": transcriber,
    "whisper-decoder": transcriber_decoder,
}
