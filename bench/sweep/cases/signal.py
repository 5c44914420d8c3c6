"""Fourier transforms."""

from collections.abc import Iterator

import numpy as np

from bench.sweep.case import Case, Operand
from bench.tensors import Array


def fourier(real: Array, imaginary: Array) -> tuple[Array, Array]:
    spectrum = np.fft.fft(real + 1j * imaginary)
    return spectrum.real.copy(), spectrum.imag.copy()


def spectrogram(signal: Array, window: Array) -> Array:
    frames = np.lib.stride_tricks.sliding_window_view(signal, len(window))[::160]
    spectra = np.fft.rfft(frames * window).T
    return np.ascontiguousarray(np.stack([spectra.real, spectra.imag], -1))


def cases() -> Iterator[Case]:
    for dtype in ["float32", "float64"]:
        for shape in [(32, 1024), (37, 400), (3, 1009), (1, 60), (1, 65536), (1009, 12), (5, 1155)]:
            yield Case("signal", "dft(%a, %b)", [Operand(shape, dtype)] * 2, fourier)
        for length in 400, 512:
            relay = f"stft(%a, %b, n_fft={length}, hop_length=160)"
            operands = [Operand((16001,), dtype), Operand((length,), dtype)]
            yield Case("signal", relay, operands, spectrogram)
