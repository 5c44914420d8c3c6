"""dft and stft, against NumPy's FFT."""

import numpy as np
import pytest
from command import EXIT_REFUSED, EXIT_RUNTIME, check, check_fails


def signal(*shape, dtype="float64", seed=2):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(dtype)


@pytest.mark.parametrize(
    "shape",
    [
        (1,),
        (3, 2),
        (2, 3, 7),
        (5, 64),
        (40, 400),
        (3, 1155),
        (2, 194),
        (2, 202),
        (73728,),
        (100003,),
    ],
)
def test_dft(shape):
    re, im = signal(*shape), signal(*shape, seed=3)
    forward, inverse = np.fft.fft(re + 1j * im), np.fft.ifft(re + 1j * im)
    check(
        "(dft(%re, %im), dft(%re, %im, inverse=True))",
        [forward.real, forward.imag, inverse.real, inverse.imag],
        rtol=0,
        atol=1e-11,
        re=re,
        im=im,
    )


def test_dft_keeps_dtypes_and_empty_shapes():
    x, empty = np.float32([1, 2, 3, 4]), signal(3, 0)
    expected = [np.float32([10, -2, -2, -2]), np.float16([0, 2, 0, -2]), empty, empty]
    check("(dft(%x, %zero), dft(%e, %e))", expected, x=x, zero=np.zeros(4, "float16"), e=empty)


def spectra(x, window, n_fft, hop):
    starts = range(0, x.shape[-1] - n_fft + 1, hop)
    frames = np.stack([x[..., s : s + len(window)] * window for s in starts], -1)
    bins = np.fft.fft(frames, axis=-2)
    return np.stack([bins.real, bins.imag], -1).astype(x.dtype)


def test_stft():
    x, window = signal(2, 50, dtype="float32"), np.hanning(12).astype("float32")
    check(
        "(stft(%x, %w, n_fft=12), stft(%x, %w, n_fft=12, hop_length=5, win_length=12, "
        "normalized=True, onesided=False))",
        [spectra(x, window, 12, 3)[:, :7], spectra(x, window, 12, 5) / np.float32(12**0.5)],
        x=x,
        w=window,
    )


def test_stft_of_one_signal_with_a_short_integer_window():
    x, window = signal(20), np.int32([1, 2, 3])
    expected = spectra(x, window, 8, 4)[[0, 1, 2, 0, 1]]
    check("stft(%x, %w, n_fft=8, hop_length=4, win_length=3)", expected, x=x, w=window)


@pytest.mark.parametrize(
    ("body", "mentions"),
    [
        ("dft(%x, %w)", "im_data"),
        ("dft(1f, 1f)", "rank"),
        ("stft(%x, %w)", "n_fft"),
        ("stft(%x, %w, n_fft=4, hop_length=0)", "hop_length"),
        ("stft(%x, %w, n_fft=6)", "window"),
        ("stft(%w, %x, n_fft=6)", "samples"),
    ],
)
def test_refusals(body, mentions):
    check_fails(body, EXIT_REFUSED, mentions, x=signal(8), w=signal(4))


def test_short_signal_at_run_time():
    check_fails("stft(%x, %w, n_fft=4)", EXIT_RUNTIME, "samples", ["x"], x=signal(3), w=signal(4))
