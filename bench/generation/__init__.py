"""Generating tokens with a KV cache, beside ONNX Runtime and llama.cpp."""
