"""Makes the files from which a language model generates: ONNX, and GGUF for llama.cpp."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np
import torch
import transformers
from huggingface_hub import snapshot_download

from bench.generation.llama import silence_log
from bench.models import catalog
from bench.models.text import long_text
from bench.tensors import Array, save_samples

GGUF_TYPES = {
    "int4": llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0,
    "int8": llama_cpp.LLAMA_FTYPE_MOSTLY_Q8_0,
    "fp16": llama_cpp.LLAMA_FTYPE_MOSTLY_F16,
}


def build_onnx(checkpoint: str, precision: str, folder: Path) -> None:
    # Only for a GPU does the builder give float16 a GroupQueryAttention. CPUs run that too.
    target = "cuda" if precision == "fp16" else "cpu"
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", target]
    options = ["prune_lm_head=true", "shared_embeddings=false", "hf_token=false"]
    with tempfile.TemporaryDirectory() as cache:
        places = ["-i", checkpoint, "-o", str(folder), "-c", cache]
        command = [*builder, *places, "-p", precision, "--extra_options", *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def interleave_halves(weight: Array, head_size: int) -> Array:
    """llama.cpp rotates neighbouring channels, where the checkpoint pairs a head's two halves."""
    return (
        weight.reshape(-1, 2, head_size // 2, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
    )


def write_gguf(model: Any, path: Path) -> None:
    """In float16, and without a tokenizer, which the other runtimes do not load either."""
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weight = parameter.detach().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = interleave_halves(weight, config.head_dim)
        stored = weight.astype(np.float16) if weight.ndim == 2 else weight
        writer.add_tensor(names.get_name(name, [".weight"]), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def build_gguf(model: Any, precision: str, path: Path) -> None:
    silence_log()
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = GGUF_TYPES[precision]
    # Else the output layer would keep more bits than it has in the ONNX file, and be slower.
    settings.pure = True
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, path.name)
        write_gguf(model, source)
        if llama_cpp.llama_model_quantize(bytes(source), bytes(path), settings):
            raise SystemExit(f"error: llama.cpp could not write {path}")


def save_text(model: Any, repository: str, folder: Path) -> None:
    tokens = long_text(repository)
    with torch.no_grad():
        logits = model(torch.from_numpy(tokens)).logits.numpy()
    save_samples(folder, {catalog.TEXT: {"tokens": tokens[0], "logits": logits[0]}})


def build(name: str, folder: Path) -> None:
    repository, precision = catalog.GENERATORS[name]
    checkpoint = snapshot_download(repository, allow_patterns=["*.json", "*.safetensors"])
    build_onnx(checkpoint, precision, folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    build_gguf(model, precision, folder / catalog.GGUF)
    save_text(model, repository, folder)
    print(f"ok     {name}/model.onnx and {catalog.GGUF}", flush=True)
