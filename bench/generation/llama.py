"""llama.cpp, through the bindings of its C API in llama-cpp-python."""

import llama_cpp
import numpy as np

from bench.generation.interface import CHUNK, Decoder, Signature
from bench.runtimes.interface import Entry, Failure
from bench.tensors import Array

IGNORE = llama_cpp.llama_log_callback(lambda *_: None)


def silence_log() -> None:
    llama_cpp.llama_log_set(IGNORE, None)


class Llama:
    def __init__(self, entry: Entry, signature: Signature, capacity: int) -> None:
        silence_log()
        llama_cpp.llama_backend_init()
        loading = llama_cpp.llama_model_default_params()
        if not entry.maps_file:
            loading.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE
        model = llama_cpp.llama_model_load_from_file(bytes(entry.model), loading)
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx, settings.n_batch, settings.n_ubatch = capacity, CHUNK, CHUNK
        settings.n_threads = settings.n_threads_batch = entry.threads
        settings.flash_attn_type = entry.flash_attention
        self.context = model and llama_cpp.llama_init_from_model(model, settings)
        if not self.context:
            raise Failure(f"cannot load {entry.model}")
        self.vocabulary = signature.vocabulary

    def read(self, tokens: Array) -> Array:
        ids = (llama_cpp.llama_token * len(tokens))(*tokens.tolist())
        if status := llama_cpp.llama_decode(
            self.context, llama_cpp.llama_batch_get_one(ids, len(ids))
        ):
            raise Failure(f"llama_decode returned {status}")
        logits = llama_cpp.llama_get_logits_ith(self.context, -1)
        return np.ctypeslib.as_array(logits, [self.vocabulary])

    def truncate(self, length: int) -> None:
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(self.context), 0, length, -1)

    def set_threads(self, count: int) -> None:
        llama_cpp.llama_set_n_threads(self.context, count, count)


def load(entry: Entry, signature: Signature, capacity: int) -> Decoder:
    return Llama(entry, signature, capacity)
