"""Signals, losses and other operators that few models use."""

import numpy as np
import pytest
from draws import floats, rng
from onnx_model import check_node, check_node_fails


def parts(z):
    return np.stack([z.real, z.imag], -1).astype("float32")


@pytest.mark.parametrize("axis, length", [(1, 5), (1, 8), (-2, 3)])
def test_dft(axis, length):
    x = floats(2, 5, 4, 2)
    z, along = x[..., 0] + 1j * x[..., 1], (length, axis % 4)
    for data, expected, options in (
        (x, parts(np.fft.fft(z, *along)), {}),
        (x, parts(np.fft.ifft(z, *along)), dict(inverse=1)),
        (x[..., :1], parts(np.fft.rfft(z.real, *along)), dict(onesided=1)),
        (x, parts(np.fft.irfft(z, *along))[..., :1], dict(inverse=1, onesided=1)),
    ):
        inputs = [data, np.int64(length), np.int64(axis)]
        check_node("DFT", inputs, expected, fixed=[1, 2], atol=1e-5, **options)


def test_stft():
    x, window = floats(2, 20, 1), floats(6)
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 6, 1)[:, ::4]
    check_node("STFT", [x, np.int64(4), window], parts(np.fft.rfft(frames * window)), atol=1e-5)


@pytest.mark.parametrize("name, window", [("Hann", np.hanning), ("Blackman", np.blackman)])
def test_windows(name, window):
    check_node(f"{name}Window", [np.int64(8)], np.float32(window(9)[:8]), fixed=[0])
    check_node(f"{name}Window", [np.int64(8)], window(8), periodic=0, output_datatype=11)


def test_mel_weights_are_triangles():
    mels = np.linspace(*np.log1p(np.array([100, 4000]) / 700), 7)[:6]
    edges = 65 * 700 * np.expm1(mels) // 8000
    bands = [np.interp(np.arange(33), edges[i : i + 3], [0, 1, 0]) for i in range(4)]
    inputs = [*np.int64([4, 64, 8000]), *np.float32([100, 4000])]
    check_node("MelWeightMatrix", inputs, np.float32(bands).T)


def test_losses():
    scores, weights, targets = floats(4, 3), abs(floats(3)), np.int64([2, 0, 1, 2])
    logarithms = scores - np.log(np.exp(scores).sum(1, keepdims=True))
    each = -logarithms[range(4), targets]
    check_node("SoftmaxCrossEntropyLoss", [scores, targets], [each, logarithms], reduction="none")
    mean = np.float32(np.average(each, weights=weights[targets] * (targets != 1)))
    check_node("NegativeLogLikelihoodLoss", [logarithms, targets, weights], mean, ignore_index=1)


def test_determinants():
    x = floats(4, 5, 5)
    x[0, 0, 0], x[1, :, 2] = 0, 0
    check_node("Det", [x], np.linalg.det(x), rtol=1e-4)


@pytest.mark.parametrize("options", [{}, dict(axis=0), dict(axis=-1)])
def test_unique(options):
    x = rng.integers(-1, 1, (9, 1, 3)).astype("float32")
    distinct, *others = np.unique(x, True, True, True, **options)
    check_node("Unique", [x], [distinct, *(a.ravel() for a in others)], **options)


def test_unique_in_order_of_appearance():
    expected = [np.int64(a) for a in ([7, 2, 5], [0, 1, 3], [0, 1, 0, 2], [2, 1, 1])]
    check_node("Unique", [np.int64([7, 2, 7, 5])], expected, sorted=0)


def test_tensor_scatter_wraps():
    cache, update = floats(2, 4, 3), floats(2, 2, 3)
    expected = cache.copy()
    expected[0, [1, 2]], expected[1, [3, 0]] = update
    check_node("TensorScatter", [cache, update, np.int64([1, 3])], expected, 24, mode="circular")


def test_blocks():
    x = floats(1, 8, 2, 3)
    by_depth = x.reshape(1, 2, 2, 2, 2, 3).transpose(0, 3, 4, 1, 5, 2).reshape(1, 2, 4, 6)
    by_column = x.reshape(1, 2, 2, 2, 2, 3).transpose(0, 1, 4, 2, 5, 3).reshape(1, 2, 4, 6)
    check_node("DepthToSpace", [x], by_depth, blocksize=2)
    check_node("DepthToSpace", [x], by_column, blocksize=2, mode="CRD")
    check_node("SpaceToDepth", [by_depth], x, blocksize=2)


@pytest.mark.parametrize(
    "mode, expected", [("TF", [3, 1, 2]), ("IDF", [2, 1, 0.5]), ("TFIDF", [6, 1, 1])]
)
def test_ngrams(mode, expected):
    options = dict(pool_int64s=[1, 3, 1, 2], ngram_counts=[0, 2], ngram_indexes=[2, 1, 0])
    options.update(min_gram_length=1, max_gram_length=2, max_skip_count=1, weights=[0.5, 1.0, 2.0])
    words = np.int32([1, 1, 2, 2, 3])
    check_node("TfIdfVectorizer", [words], np.float32(expected), mode=mode, **options)
    options["pool_strings"] = list(map(str, options.pop("pool_int64s")))
    check_node("TfIdfVectorizer", [words.astype(str)], np.float32(expected), mode=mode, **options)


def test_faults():
    x = floats(2, 3, 3)
    check_node_fails("DFT", [x], "last dimension of 1 or 2")
    check_node_fails("DFT", [x[..., :1], np.int64(0)], "positive length")
    check_node_fails("Det", [x[:, :2]], "number of columns")
    options = dict(pool_int64s=[1], ngram_counts=[0, 5], ngram_indexes=[0], max_gram_length=2)
    check_node_fails("TfIdfVectorizer", [np.int32([1])], "ngram_counts that fit", **options)
