"""Quantisation as ONNX defines it, in NumPy."""

import numpy as np

RNG = np.random.default_rng(11)


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.asarray(RNG.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def powers_of_two(*shape):
    """Scales under which the arithmetic is exact."""
    return np.asarray(2.0 ** RNG.integers(-3, 0, shape), "float32")


def quantize(x, scale, zero):
    """NaN gives the lowest integer."""
    limits = np.iinfo(zero.dtype)
    steps = np.rint(np.float32(x) / scale).astype("float64") + zero
    return np.fmin(np.fmax(steps, limits.min), limits.max).astype(zero.dtype)


def dequantize(q, scale, zero):
    return (q.astype("int64") - zero).astype("float32") * np.float32(scale)


def dynamic_quantize(x):
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.float32(1) if low == high else (high - low) / np.float32(255)
    zero = quantize(-low, scale, np.uint8(0))
    return quantize(x, scale, zero), scale, zero


def pack(codes, bits):
    """Along the last axis, which is padded to whole bytes, from each byte's low bits up."""
    each = 8 // bits
    padded = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % each)])
    grouped = padded.reshape(*codes.shape[:-1], -1, each).astype("int64") & (1 << bits) - 1
    return (grouped << np.arange(0, 8, bits)).sum(-1).astype("uint8")


def block_weights(codes, scales, zeros, length):
    """From codes of shape (..., blocks, block size)."""
    reals = (np.float32(codes) - np.float32(zeros)[..., None]) * np.float32(scales)[..., None]
    return reals.reshape(*codes.shape[:-2], -1)[..., :length]
