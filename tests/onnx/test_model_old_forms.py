"""Old opsets, and models that break the specification in ways that ONNX Runtime lets pass."""

import numpy as np
import pytest
from command import assert_same
from draws import floats
from onnx_model import (
    attempt_model,
    check_node,
    check_node_fails,
    field,
    graph,
    model,
    node,
    run_model,
    tensor,
    value,
    values_like,
)


def test_old_resizes_take_the_next_element_where_they_shrink():
    x = floats(1, 1, 5, 2)
    expected = x[:, :, [0, 2, 4]].repeat(2, 3)
    check_node("Resize", [x, np.float32([1, 1, 0.6, 2])], expected, 10, fixed=[1])
    check_node("Upsample", [x], x.repeat(2, 2).repeat(3, 3), 7, scales=[1.0, 1.0, 2.0, 3.0])


@pytest.mark.parametrize("op_type, opset", [("Upsample", 9), ("Resize", 10)])
def test_old_linear_resizes_are_asymmetric(op_type, opset):
    x, scales = np.float32([[[[1, 3, 7]]]]), np.float32([1, 1, 1, 2])
    check_node(op_type, [x, scales], np.float32([[[[1, 2, 3, 5, 7, 7]]]]), opset, mode="linear")


def test_experimental_operators():
    x = floats(1, 2, 4, 5)
    check_node("Affine", [x], 2 * x + 3, 7, alpha=2.0, beta=3.0)
    check_node("Scale", [x], 2 * x, 7, scale=2.0)
    check_node("ScaledTanh", [x], 2 * np.tanh(3 * x), 7, alpha=2.0, beta=3.0)
    check_node("ParametricSoftplus", [x], 2 * np.log1p(np.exp(3 * x)), 7, alpha=2.0, beta=3.0)
    check_node("ThresholdedRelu", [x], x * (x > 0.5), 7, alpha=0.5)
    check_node(
        "ImageScaler", [x], 2 * x + np.float32([[[1]], [[5]]]), 7, scale=2.0, bias=[1.0, 5.0]
    )
    check_node("Crop", [x], x[..., 2:4, 1:3], 7, border=[1, 2, 2, 0])
    check_node("Crop", [x], x[..., 2:3, 1:4], 7, border=[1, 2, 0, 0], scale=[1, 3])
    check_node_fails("Crop", [x], "within the image", 7, border=[1, 2, 0, 0], scale=[3, 3])
    bounds = [np.int64([1]), np.int64([3]), np.int64([2])]
    check_node("DynamicSlice", [x, *bounds], x[:, :, 1:3], 9, fixed=[1, 2, 3])
    check_node("Reshape", [x], x.reshape(1, 40), 4, shape=[0, -1])


def test_old_normalisations():
    x, gain = floats(2, 3, 4, 5), floats(5)
    standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    check_node("LayerNormalization", [x, gain], standard * gain, 11)
    centred = x - x.mean((0, 2, 3), keepdims=True)
    check_node("MeanVarianceNormalization", [x], centred, 7, normalize_variance=0)
    check_node("MeanVarianceNormalization", [x], (x - x.mean()) / x.std(), 7, across_channels=1)


@pytest.mark.parametrize(
    "shape, each, opset, options", [((6,), (1,), 15, {}), ((2, 3, 4), (3, 4), 7, dict(spatial=0))]
)
def test_batch_normalization_of_other_shapes(shape, each, opset, options):
    x, gain, shift, mean, variance = floats(*shape), *floats(3, *each), abs(floats(*each))
    expected = (x - mean) / np.sqrt(variance + 1e-5) * gain + shift
    check_node("BatchNormalization", [x, gain, shift, mean, variance], expected, opset, **options)


def test_batch_normalization_by_the_batch():
    x, (gain, shift, mean, variance) = floats(4, 3, 5), floats(4, 3)
    own_mean, own_variance = x.mean((0, 2)), x.var((0, 2))
    y = ((x.swapaxes(1, 2) - own_mean) / np.sqrt(own_variance + 1e-5) * gain + shift).swapaxes(1, 2)
    expected = [y, 0.75 * mean + 0.25 * own_mean, 0.75 * variance + 0.25 * own_variance]
    inputs = [x, gain, shift, mean, variance]
    check_node("BatchNormalization", inputs, expected, training_mode=1, momentum=0.75)


def test_scan_with_a_batch_and_lengths():
    step = graph([node("Add", "sum x", "next"), node("Neg", "next", "y")], "sum x", "next y")
    start, x, lengths = floats(2, 3), floats(2, 4, 3), np.int64([4, 2])
    sums = start[:, None] + x.cumsum(1)
    options = dict(body=step, num_scan_inputs=1)
    check_node("Scan", [None, start, x], [sums[:, -1], -sums], 8, **options)
    sums[0], sums[1, :2] = start[0] + x[0, ::-1].cumsum(0), start[1] + x[1, 1::-1].cumsum(0)
    sums[1, 2:] = 0
    expected = [sums[[0, 1], [3, 1]], -sums]
    check_node("Scan", [lengths, start, x], expected, 8, directions=[1], **options)


def test_nodes_out_of_order():
    x = floats(3)
    branch = graph([node("Add", "inner late", "z"), node("Abs", "x", "inner")], [], "z")
    nodes = [
        node("If", "truth", "y", then_branch=branch, else_branch=graph([], [], "x")),
        node("Neg", "early", "late"),
        node("Exp", "x", "early"),
    ]
    inputs = dict(x=x, truth=np.bool_(True))
    results = run_model(model(graph(nodes, values_like(inputs), "y")), inputs)
    assert_same(results, [abs(x) - np.exp(x)], 1e-5, 1e-6)


def test_a_long_chain_in_reverse():
    nodes = [node("Neg", f"v{i}", f"v{i + 1}") for i in reversed(range(20001))]
    content = model(graph(nodes, [value("v0", "float32", [])], "v20001"))
    assert run_model(content, dict(v0=np.float32(2)))[0] == -2


def test_a_cycle_is_refused():
    nodes = [node("Neg", "b", "a"), node("Neg", "a", "b")]
    done, _ = attempt_model(model(graph(nodes, [], "a")))
    assert '"a" is not an input' in done.stderr


def test_initializers_among_a_subgraphs_inputs():
    x, two = floats(3), dict(two=np.float32(2))
    branch = graph([node("Mul", "x two", "z")], "two", "z", two)
    nodes = [node("If", "truth", "y", then_branch=branch, else_branch=graph([], [], "x"))]
    inputs = dict(x=x, truth=np.bool_(True))
    assert_same(run_model(model(graph(nodes, values_like(inputs), "y"), 9), inputs), [2 * x], 0, 0)


def test_pooling_data_that_is_shorter_than_a_window():
    x = floats(1, 2, 2, 4)
    windows = x.reshape(1, 2, 1, 2, 2, 2)
    options = dict(kernel_shape=[3, 2], strides=[3, 2], auto_pad="")
    check_node("MaxPool", [x], windows.max((3, 5)), **options)
    check_node("AveragePool", [x], windows.mean((3, 5)), **options)
    check_node("AveragePool", [x], windows.sum((3, 5)) / 6, 11, count_include_pad=1, **options)
    check_node("AveragePool", [x], windows.mean((3, 5)), 19, count_include_pad=1, **options)
    check_node("LpPool", [x], abs(windows).sum((3, 5)), p=1, **options)
    check_node_fails("MaxPool", [x], "kernel that fits", kernel_shape=[5, 2], strides=[3, 2])


@pytest.mark.parametrize("shape", [(0, 0), (7, 0)])
def test_concat_passes_over_an_empty_part(shape):
    x, empty = floats(2, 3), floats(*shape)
    check_node("Concat", [empty, x, empty, x], np.hstack([x, x]), axis=1)


def test_lists_of_unknown_length():
    x = floats(2, 3, 4)
    check_node("ReduceSum", [x, np.int64([0, 2])], x.sum((0, 2), keepdims=True))
    check_node("ReduceMax", [x, np.int64([])], x, noop_with_empty_axes=1)
    check_node("Split", [x, np.int64([3, 1])], [x[..., :3], x[..., 3:]], axis=2)
    check_node("Tile", [x, np.int64([1, 2, 1])], np.tile(x, (1, 2, 1)))
    check_node("Pad", [x, np.int64([0, 1, 0, 0, 0, 2])], np.pad(x, [(0, 0), (1, 0), (0, 2)]))


def test_loose_operands():
    x = floats(2, 3)
    check_node("ReduceSum", [x], x.sum(1), 11, axes=[1, -1], keepdims=0)
    check_node("Unsqueeze", [x, np.int64(1)], x[:, None])
    check_node("Compress", [x, np.bool_([1, 0, 1, 1])], x[:, ::2], axis=1)
    inputs = dict(x=np.float32(3), low=np.float32([0]), high=np.float32([1]))
    content = model(graph([node("Clip", "x low high", "y")], values_like(inputs), "y"))
    assert_same(run_model(content, inputs), [np.float32(1)], 0, 0)


@pytest.mark.parametrize(
    "size, auto_pad, start", [(4, "NOTSET", 2), (4, "SAME_UPPER", 1), (8, "NOTSET", 0)]
)
def test_an_output_shape_for_data_of_any_size(size, auto_pad, start):
    x, w = floats(1, 1, 3), floats(1, 1, 3)
    whole = np.convolve(np.kron(x[0, 0], np.float32([1, 0])), w[0, 0])
    options = dict(strides=[2], output_shape=[size], auto_pad=auto_pad, fixed=[1])
    check_node("ConvTranspose", [x, w], whole[None, None, start : start + size], **options)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]], [1, 6], [[0, 3], [1, 2]], [1]])
def test_sparse_weights(indices):
    sparse = field(1, tensor("w", np.float32([7, 8]))) + field(2, tensor("", np.int64(indices)))
    sparse += field(3, [2, 3])
    constant = node("Constant", [], "c")
    constant += field(5, field(1, "sparse_value") + field(20, 11) + field(22, sparse))
    done, results = attempt_model(model(graph([constant], [], "w c") + field(15, sparse)))
    if indices in ([1, 5], [[0, 1], [1, 2]]):
        assert_same(results, [np.float32([[0, 7, 0], [0, 0, 8]])] * 2, 0, 0)
    else:
        assert 'indices of the sparse tensor "w" do not fit' in done.stderr


def test_dropout_that_drops_nothing():
    x = floats(3)
    check_node("Dropout", [x, np.float32(0), np.bool_(True)], [x, np.ones(3, bool)])
    check_node_fails("Dropout", [x, np.float32(0.5), np.bool_(True)], "for inference")
