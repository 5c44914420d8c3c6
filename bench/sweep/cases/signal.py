"""Fourier transforms."""

from collections.abc import Iterator

import numpy as np

from bench.sweep.case import Case, Operand
from bench.tensors import Array


def fourier(real: Array, imaginary: Array) -> tuple[Array, Array]:
    spectrum = np.fft.fft(real + 1j * imaginary)
    return spectrum.real.copy(), spectrum.imag.copy()


def cases() -> Iterator[Case]:
    for dtype in ["float32", "float64"]:
        for shape in [(32, 1024), (37, 400), (3, 1009), (1, 60)]:
            yield Case("signal", "dft(%a, %b)", [Operand(shape, dtype)] * 2, fourier)
