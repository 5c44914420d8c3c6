"""Packages that were written for ONNX Runtime, run unmodified on it and on tvmlite."""
