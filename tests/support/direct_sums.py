"""Convolutions by their definition, in float64."""

import itertools

import numpy as np


def windows(x, kernel, strides, padding, dilation, fill=0.0):
    """Yields each tap, with the elements of a channels-first image that it meets."""
    rank = len(kernel)
    widths = [(0, 0), (0, 0), *zip(padding[:rank], padding[rank:])]
    x = np.pad(x.astype("float64"), widths, constant_values=fill)
    spans = [n - (k - 1) * d for n, k, d in zip(x.shape[2:], kernel, dilation)]
    for tap in itertools.product(*map(range, kernel)):
        cuts = (slice(t * d, t * d + n, s) for t, d, n, s in zip(tap, dilation, spans, strides))
        yield tap, x[(..., *cuts)]


def convolve(x, w, strides=(1, 1), padding=(1, 1, 1, 1), dilation=(1, 1), groups=1):
    total = 0
    for tap, seen in windows(x, w.shape[2:], strides, padding, dilation):
        seen = seen.reshape(len(x), groups, -1, *seen.shape[2:])
        weights = w[(..., *tap)].reshape(groups, len(w) // groups, -1)
        total = total + np.einsum("ngc...,goc->ngo...", seen, weights)
    return total.reshape(len(x), len(w), *total.shape[3:])


def written(attrs):
    return ", ".join(f"{name}={value}" for name, value in attrs.items())
