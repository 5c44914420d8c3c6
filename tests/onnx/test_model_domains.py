"""The fused layers of com.microsoft, and the models of ai.onnx.ml."""

import math

import numpy as np
import pytest
from draws import floats
from onnx_model import check_node, check_node_fails

MICROSOFT, ML = dict(domain="com.microsoft", atol=1e-5), dict(domain="ai.onnx.ml")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def root_mean_square(x):
    return np.sqrt((x * x).mean(-1, keepdims=True))


def standard(x):
    return (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)


def test_gelus():
    x, bias = floats(2, 5), floats(5)
    y = x + bias
    exact = np.float32(y * (1 + np.vectorize(math.erf)(y / 2**0.5)) / 2)
    check_node("Gelu", [y], exact, **MICROSOFT)
    check_node("BiasGelu", [x, bias], exact, **MICROSOFT)
    fast = y * (1 + np.tanh((2 / np.pi) ** 0.5 * (y + 0.044715 * y**3))) / 2
    check_node("FastGelu", [x, bias], fast, **MICROSOFT)
    check_node("QuickGelu", [x], x * sigmoid(1.702 * x), **MICROSOFT)


def test_fused_mat_mul():
    a, b = floats(4, 2, 3), floats(2, 5, 4)
    expected = np.einsum("kbm,bnk->bmn", a, b) / 2
    options = dict(alpha=0.5, transA=1, transBatchA=1, transB=1)
    check_node("FusedMatMul", [a, b], expected, **options, **MICROSOFT)


def test_norms():
    x, skip, (scale, shift, bias) = floats(2, 3, 8), floats(2, 3, 8), floats(3, 8)
    total = x + skip + bias
    expected = standard(total) * scale + shift
    check_node("SkipLayerNormalization", [x, skip, scale, shift, bias], expected, **MICROSOFT)
    expected = total / root_mean_square(total) * scale
    check_node("SkipSimplifiedLayerNormalization", [x, skip, scale, bias], expected, **MICROSOFT)
    check_node("SimplifiedLayerNormalization", [total, scale], expected, epsilon=1e-12)


def test_embedding_with_its_norm():
    words, segments, mask = np.int32([[[4, 0, 2]], [[0, 1, 1]], [[1, 1, 0]]])
    tables, (scale, shift) = [floats(5, 8), floats(4, 8), floats(2, 8)], floats(2, 8)
    total = tables[0][words] + tables[1][:3] + tables[2][segments]
    inputs = [words, segments, *tables, scale, shift, mask]
    expected = [standard(total) * scale + shift, np.int32([2]), total]
    check_node("EmbedLayerNormalization", inputs, expected, **MICROSOFT)


X = np.float32([[3, -4], [0, 0]])


@pytest.mark.parametrize(
    "op_type, inputs, expected, options",
    [
        ("Scaler", [X], [[4, -12], [-2, 0]], dict(offset=[1.0, 0.0], scale=[2.0, 3.0])),
        ("Normalizer", [X], [[0.6, -0.8], [0, 0]], dict(norm="L2")),
        ("Normalizer", [X], [[3 / 7, -4 / 7], [0, 0]], dict(norm="L1")),
        ("Binarizer", [X], [[1, 0], [0, 0]], {}),
        ("Imputer", [X], [[3, -4], [7, 8]], dict(imputed_value_floats=[7.0, 8.0])),
        ("ArrayFeatureExtractor", [X, np.int64([1])], [[-4], [0]], {}),
        ("OneHotEncoder", [np.int64([5, 6])], [[0, 1], [0, 0]], dict(cats_int64s=[2, 5])),
        ("LinearRegressor", [X], [[3], [1]], dict(coefficients=[2.0, 1.0], intercepts=[1.0])),
    ],
)
def test_features(op_type, inputs, expected, options):
    check_node(op_type, inputs, np.float32(expected), **options, **ML)


@pytest.mark.parametrize("dtype", ["float64", "int64", "int32"])
def test_wide_inputs_are_not_rounded_first(dtype):
    x = np.array([[2**24 + 1]], dtype)
    check_node("Scaler", [x], np.float32([[2]]), offset=[2.0**24], scale=[2.0], **ML)
    line = dict(coefficients=[1.0], intercepts=[-(2.0**24)], **ML)
    check_node("LinearRegressor", [x], np.float32([[1]]), **line)
    lines = dict(coefficients=[0.0, 1.0], intercepts=[0.5, -(2.0**24)], multi_class=0, **ML)
    expected = [np.int64([9]), np.float32([[0.5, 1]])]
    check_node("LinearClassifier", [x], expected, classlabels_ints=[7, 9], **lines)


@pytest.mark.parametrize("norm, size", [("MAX", 4), ("L1", 7), ("L2", 5)])
@pytest.mark.parametrize("units", [np.float32([8e37, 1e-30]), np.float64([1e200, 1e-200])])
def test_norms_of_extreme_rows(norm, size, units):
    x = units[:, None] * np.float32([3, 4])
    check_node("Normalizer", [x], np.float32([[3, 4]] * 2) / size, norm=norm, **ML)


def test_values_that_a_cast_would_confuse():
    expected = np.float32([[0, 0], [1, 0], [0, 1]])
    check_node("OneHotEncoder", [np.float32([np.nan, 0.5, 1])], expected, cats_int64s=[0, 1], **ML)
    options = dict(imputed_value_int64s=[7], replaced_value_int64=2**32, **ML)
    check_node("Imputer", [np.int32([[0]])], np.int32([[0]]), **options)


def test_lists_must_fit_the_features():
    check_node_fails("Scaler", [X[:, :1]], "as many elements", offset=[1.0, 2.0], **ML)
    options = dict(targets=2, coefficients=[1.0] * 4, intercepts=[1.0], **ML)
    check_node_fails("LinearRegressor", [X], "an intercept for each", **options)


def test_linear_classifier():
    options = dict(
        coefficients=[1.0, 0.0, 0.0, 1.0], intercepts=[0.0, 1.0], classlabels_ints=[7, 9]
    )
    expected = [np.int64([7, 9]), sigmoid(X + np.float32([0, 1]))]
    check_node("LinearClassifier", [X], expected, post_transform="LOGISTIC", **options, **ML)
