"""Layers by their definitions."""

import numpy as np
from windows import conv


def convolve(x, w, padding=(1, 1, 1, 1), **attributes):
    """In float64, with the padding that a 3 by 3 filter usually has."""
    return conv(x.astype("float64"), w, padding=padding, **attributes)


def softmax(x, axis=-1):
    with np.errstate(invalid="ignore"):
        powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)
