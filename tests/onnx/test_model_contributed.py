"""The operators that ONNX Runtime's optimiser writes, and its other additions to the standard."""

import numpy as np
import pytest
from command import assert_same
from draws import floats, rng
from onnx_model import check_node, check_node_fails, graph, model, node, run_model

MICROSOFT = dict(domain="com.microsoft", atol=1e-5)


@pytest.mark.parametrize(
    "activation, parameters, function",
    [
        ("Relu", [], lambda x: x.clip(0)),
        ("Clip", [-0.5, 1.0], lambda x: x.clip(-0.5, 1)),
        ("HardSigmoid", [0.25, 0.125], lambda x: (x / 4 + 0.125).clip(0, 1)),
    ],
)
def test_fused_conv_adds_before_it_activates(activation, parameters, function):
    x, w, bias, residual = floats(1, 3, 4, 4), floats(2, 3, 1, 1), floats(2), floats(1, 2, 2, 2)
    sums = np.einsum("nchw,oc->nohw", x[..., ::2, ::2], w[..., 0, 0]) + bias[:, None, None]
    options = dict(activation=activation, strides=[2, 2], **MICROSOFT)
    options.update(dict(activation_params=parameters) if parameters else {})
    check_node("FusedConv", [x, w, bias, residual], function(sums + residual), **options)


@pytest.mark.parametrize(
    "activation, parameters, function",
    [
        ("LeakyRelu", dict(activation_alpha=0.25), lambda x: np.maximum(x, x / 4)),
        ("Elu", {}, lambda x: np.where(x > 0, x, np.expm1(x))),
        (
            "ScaledTanh",
            dict(activation_alpha=2.0, activation_beta=3.0),
            lambda x: 2 * np.tanh(3 * x),
        ),
    ],
)
def test_fused_gemm_keeps_its_own_alpha_apart(activation, parameters, function):
    a, b, c = floats(2, 3), floats(4, 3), floats(4)
    options = dict(activation=activation, alpha=0.5, transB=1, **parameters, **MICROSOFT)
    check_node("FusedGemm", [a, b, c], function(a @ b.T / 2 + c), **options)


def test_an_unknown_activation_is_refused():
    options = dict(domain="com.microsoft", activation="Loop")
    check_node_fails("FusedGemm", [floats(2, 2)] * 2, 'but found "Loop"', **options)


def test_skip_layer_normalization_gives_its_statistics():
    (x, skip), gain = floats(2, 2, 3, 4), floats(4)
    mean = (x + skip).mean(-1, keepdims=True)
    inverse = 1 / np.sqrt((x + skip).var(-1, keepdims=True) + 0.5)
    expected = [(x + skip - mean) * inverse * gain, mean, inverse, x + skip]
    check_node("SkipLayerNormalization", [x, skip, gain], expected, epsilon=0.5, **MICROSOFT)


def test_standard_operators_under_other_names():
    x = floats(2, 3)
    check_node("Trilu", [x], np.tril(x), upper=0, **MICROSOFT)
    check_node("GatherND", [x, np.int32([[1], [0]])], x[::-1], fixed=[1], **MICROSOFT)
    check_node("ExpandDims", [x, np.int32(-1)], x[..., None], **MICROSOFT)
    check_node("Range", [np.int32([2]), np.int32([5])], np.int32([2, 3, 4]), **MICROSOFT)
    padded = np.pad(x, [(1, 0), (0, 2)], constant_values=7)
    check_node(
        "Pad", [x, np.int64([[1, 0, 0, 2]]), np.float32([7])], padded, fixed=[1], **MICROSOFT
    )
    expected = [np.float32([2, 1, 3]), np.int64([0, 1, 1, 2]), np.int64([1, 2, 1])]
    check_node("Unique", [np.float32([2, 1, 1, 3])], expected, **MICROSOFT)


def test_pooling_with_channels_last():
    x = rng.integers(0, 256, (1, 4, 4, 3), "uint8")
    expected = x.reshape(1, 2, 2, 2, 2, 3).max((2, 4))
    check_node("NhwcMaxPool", [x], expected, kernel_shape=[2, 2], strides=[2, 2], **MICROSOFT)


def test_transposed_convolution_with_padding_as_an_input():
    x, w = floats(1, 1, 5), floats(1, 1, 3)
    expected = np.convolve(x[0, 0], w[0, 0])[None, None, 1:-2]
    check_node("ConvTransposeWithDynamicPads", [x, w, np.int64([1, 2])], expected, **MICROSOFT)


def test_unfolding():
    x = floats(2, 7, 3)
    expected = np.lib.stride_tricks.sliding_window_view(x, 3, 1)[:, ::2]
    check_node("UnfoldTensor", [x], expected, dim=1, size=3, step=2, **MICROSOFT)


def test_distances_between_points_far_from_the_origin():
    a, b = floats(3, 5) + 1000, floats(4, 5) + 1000
    expected = np.linalg.norm(a[:, None] - b, axis=2)
    check_node("CDist", [a, b], expected, metric="euclidean", **MICROSOFT)


def test_crop_and_resize():
    x = floats(2, 1, 5, 5)
    fixed = dict(x=x, box=np.float32([[0, 0.25, 1, 0.75]]), at=np.int32([1]), size=np.int32([3, 3]))
    nodes = [node("CropAndResize", "x box at size", "y", domain="com.microsoft")]
    assert_same(run_model(model(graph(nodes, [], "y", fixed))), [x[1:, :, ::2, 1:4]], 1e-5, 1e-6)


def test_inverse():
    x = floats(2, 4, 4)
    x[0, 0, 0] = 0
    expected = np.linalg.inv(x.astype("float64")).astype("float32")
    check_node("Inverse", [x], expected, **MICROSOFT)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_gates():
    (x, y), gain, bias = floats(2, 2, 3, 4), floats(4), floats(4)
    check_node("GatedAdd", [x, y, x[..., :1]], x + y * x[..., :1], **MICROSOFT)
    check_node("ScaledSiLU", [x], 2 * x * sigmoid(2 * x), alpha=2.0, **MICROSOFT)
    expected = [gain * np.log1p(np.exp(x + bias)), sigmoid(y)]
    check_node("LinearAttentionGate", [x, bias, gain, y], expected, **MICROSOFT)
    runs = x.reshape(-1, 2)
    normalised = (runs / np.sqrt((runs**2).mean(1, keepdims=True) + 1e-5) * gain[:2]).reshape(
        x.shape
    )
    check_node("GatedRMSNorm", [x, gain[:2], y], normalised * y * sigmoid(y), **MICROSOFT)


def test_a_recurrence_with_options_that_the_standard_lacks():
    x, w = floats(1, 1, 4), floats(1, 1, 2)
    expected = np.convolve(x[0, 0], w[0, 0, ::-1])[None, None, :4]
    check_node("CausalConvWithState", [x, w], expected, fixed=[1], ndim=1, **MICROSOFT)
    check_node_fails("CausalConvWithState", [x, w], "ndim is 1", ndim=2, domain="com.microsoft")


@pytest.mark.parametrize("activation", ["relu", "swiglu"])
def test_mixture_of_experts(activation):
    x, routes, first, bias = floats(5, 4), floats(5, 3), floats(3, 6, 4), floats(3, 6)
    hidden = np.einsum("th,eih->tei", x, first) + bias
    gate, value = hidden[..., ::2].clip(max=1), hidden[..., 1::2].clip(-1, 1)
    hidden = hidden.clip(0) if activation == "relu" else gate * sigmoid(gate) * value
    second = floats(3, 4, hidden.shape[2])
    shares = np.exp(routes) * (routes > routes.min(1, keepdims=True))
    expected = np.einsum("te,tei,ehi->th", shares / shares.sum(1, keepdims=True), hidden, second)
    options = dict(k=2, normalize_routing_weights=1, swiglu_fusion=1, swiglu_limit=1.0, **MICROSOFT)
    check_node(
        "MoE", [x, routes, first, bias, second], expected, activation_type=activation, **options
    )
