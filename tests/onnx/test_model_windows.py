"""ONNX's convolutions and pools."""

import numpy as np
import pytest
from draws import floats
from onnx_model import check_node, check_node_fails
from windows import conv, conv_transpose, pad


def same_padding(sizes, kernel, strides, auto_pad):
    total = np.maximum((-(np.negative(sizes) // strides) - 1) * strides + kernel - sizes, 0)
    halves = [*total // 2], [*total - total // 2]
    return sum(halves if auto_pad == "SAME_UPPER" else halves[::-1], [])


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_conv(rank):
    x, w, b = floats(2, 4, *[6] * rank), floats(6, 2, *[2] * rank), floats(6)
    pads, twos = [1] * rank + [0] * rank, [2] * rank
    sums = conv(x, w, 2, padding=pads, strides=twos, dilation=twos) + b.reshape(-1, *[1] * rank)
    options = dict(group=2, pads=pads, strides=twos, dilations=twos)
    check_node("Conv", [x, w, b], sums.astype("float32"), atol=1e-5, **options)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("strides", [[1, 1], [2, 3]])
def test_conv_pads_to_the_same_size(auto_pad, strides):
    x, w = floats(1, 2, 7, 8), floats(3, 2, 4, 3)
    padding = same_padding(np.array([7, 8]), [4, 3], np.array(strides), auto_pad)
    sums = conv(x, w, padding=padding, strides=strides).astype("float32")
    check_node("Conv", [x, w], sums, fixed=[1], atol=1e-5, auto_pad=auto_pad, strides=strides)


@pytest.mark.parametrize(
    "options, padding",
    [
        (dict(pads=[1, 0, 0, 2]), [1, 0, 0, 2]),
        (dict(auto_pad="SAME_UPPER"), [0, 1, 1, 1]),
        (dict(auto_pad="SAME_LOWER"), [1, 1, 0, 1]),
    ],
)
def test_conv_transpose(options, padding):
    x, w = floats(1, 4, 3, 3), floats(4, 3, 3, 4)
    sums = conv_transpose(x, w, 2, padding=padding, strides=[2, 2]).astype("float32")
    options = dict(options, group=2, strides=[2, 2])
    check_node("ConvTranspose", [x, w], sums, fixed=[1], atol=1e-5, **options)


def test_conv_transpose_to_a_given_shape():
    x, w = floats(1, 1, 3), floats(1, 1, 3)
    sums = conv_transpose(x, w, padding=[1, 0], strides=[2]).astype("float32")
    check_node("ConvTranspose", [x, w], sums, fixed=[0, 1], strides=[2], output_shape=[6])


def ceiled_windows(length, kernel, stride, before, after):
    """ceil_mode's windows, cut off where the padding ends."""
    count = -((kernel - length - before - after) // stride) + 1
    starts = [start for start in range(-before, count * stride - before, stride) if start < length]
    return [range(start, min(start + kernel, length + after)) for start in starts]


@pytest.mark.parametrize("window", [(6, 3, 2, 0, 0), (5, 2, 2, 1, 1), (7, 3, 3, 1, 1)])
def test_ceil_mode_adds_only_windows_that_meet_the_data(window):
    length, kernel, stride, *pads = window
    x = floats(1, 1, length)
    windows = ceiled_windows(*window)
    held = [x[0, 0, max(w.start, 0) : w.stop] for w in windows]
    for op_type, values, options in (
        ("MaxPool", [v.max() for v in held], {}),
        ("LpPool", [np.linalg.norm(v, 3) for v in held], dict(p=3)),
        ("AveragePool", [v.mean() for v in held], {}),
        (
            "AveragePool",
            [v.sum() / len(w) for v, w in zip(held, windows)],
            dict(count_include_pad=1),
        ),
    ):
        options.update(kernel_shape=[kernel], strides=[stride], pads=pads, ceil_mode=1)
        check_node(op_type, [x], np.float32([[values]]), **options)


@pytest.mark.parametrize("op_type, fold", [("MaxPool", np.nanmax), ("AveragePool", np.nanmean)])
def test_pools_leave_automatic_padding_out(op_type, fold):
    x = -abs(floats(1, 2, 6))
    windows = np.lib.stride_tricks.sliding_window_view(pad(x, [1], [0], np.nan), 3, 2)[:, :, ::2]
    check_node(
        op_type, [x], fold(windows, -1), kernel_shape=[3], strides=[2], auto_pad="SAME_LOWER"
    )


@pytest.mark.parametrize("storage_order", [0, 1])
def test_max_pool_indices(storage_order):
    x = floats(2, 2, 4, 6)
    windows = x.reshape(2, 2, 2, 2, 3, 2).swapaxes(3, 4).reshape(2, 2, 2, 3, 4)
    n, c, y, z = np.indices(windows.shape[:-1])
    row, column = 2 * y + windows.argmax(-1) // 2, 2 * z + windows.argmax(-1) % 2
    indices = (n * 2 + c) * 24 + (column * 4 + row if storage_order else row * 6 + column)
    options = dict(kernel_shape=[2, 2], strides=[2, 2], storage_order=storage_order)
    check_node("MaxPool", [x], [windows.max(-1), indices], **options)


def test_max_unpool():
    inputs = [np.float32([[[5, 6], [7, 8]]]), np.int64([[[1, 2], [4, 7]]])]
    spread = np.float32([[[0, 5, 6, 0], [7, 0, 0, 8]]])
    check_node("MaxUnpool", inputs, spread, kernel_shape=[2], strides=[2])


@pytest.mark.parametrize("shape", [(2, 3, 5), (2, 3, 4, 5)])
def test_global_pools(shape):
    x = floats(*shape)
    over = dict(axis=tuple(range(2, x.ndim)), keepdims=True)
    check_node("GlobalAveragePool", [x], x.mean(**over))
    check_node("GlobalMaxPool", [x], x.max(**over))
    check_node("GlobalLpPool", [x], np.sqrt((x * x).sum(**over)))


def test_col2im_adds_overlapping_patches():
    patches = floats(1, 8, 9)
    image = np.zeros((1, 2, 4, 6), "float32")
    for c, i, j, y, x in np.ndindex(2, 2, 2, 3, 3):
        image[0, c, y + i, 2 * x + j] += patches[0, c * 4 + i * 2 + j, y * 3 + x]
    inputs = [patches, np.int64([3, 5]), np.int64([2, 2])]
    options = dict(strides=[1, 2], pads=[1, 0, 0, 1])
    check_node("Col2Im", inputs, image[:, :, 1:, :5], fixed=[1, 2], **options)


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64", "int32"])
@pytest.mark.parametrize(
    ("image", "block", "strides", "dilations", "pads"),
    [
        ([20011], [16], [5], [3], [7, 2]),
        ([9, 301], [2, 70], [1, 33], [1, 1], [0, 5, 1, 11]),
        ([12, 40], [3, 8], [3, 8], [1, 1], [0, 0, 1, 0]),
        ([131, 150], [3, 2], [1, 1], [2, 1], [3, 0, 1, 4]),
        ([70, 300], [2, 4], [3, 4], [1, 1], [0, 1, 0, 1]),
        ([3, 4, 2, 5], [2, 2, 3, 2], [1, 2, 1, 2], [1, 1, 1, 2], [0, 1, 1, 0, 1, 0, 1, 2]),
    ],
)
def test_col2im_of_any_geometry(dtype, image, block, strides, dilations, pads):
    before, after = np.split(np.array(pads), 2)
    padded = np.zeros((2, 3, *(image + before + after)), dtype)
    counts = (padded.shape[2:] - (np.array(block) - 1) * dilations - 1) // strides + 1
    patches = np.random.default_rng(0).integers(-9, 9, (2, 3, *block, *counts)).astype(dtype)
    for tap in np.ndindex(*block):
        starts = np.multiply(tap, dilations)
        places = map(slice, starts, starts + counts * strides, strides)
        padded[(..., *places)] += patches[(slice(None), slice(None), *tap)]
    expected = padded[(..., *map(slice, before, before + image))]
    inputs = [patches.reshape(2, -1, counts.prod()), np.int64(image), np.int64(block)]
    check_node("Col2Im", inputs, expected, strides=strides, dilations=dilations, pads=pads)


def test_deform_conv_fades_out_at_every_edge():
    x, w, mask = floats(1, 1, 3, 3), floats(1, 1, 1, 1), floats(1, 1, 3, 3)
    offsets = np.zeros((1, 2, 3, 3), "float32")
    offsets[:, 0] = -0.25
    sampled = 0.75 * x + 0.25 * pad(x, [1, 0], [-1, 0])
    check_node("DeformConv", [x, w, offsets, None, mask], sampled * w * mask)


@pytest.mark.parametrize(
    "mentions, options",
    [
        ("needs the attribute kernel_shape", {}),
        ("strides to have 2 values", dict(kernel_shape=[1, 1], strides=[1])),
        ("strides from 1", dict(kernel_shape=[1, 1], strides=[0, 1])),
        ("pads from 0", dict(kernel_shape=[1, 1], pads=[0, 0, 0, 2**62])),
        ("auto_pad to be one of", dict(kernel_shape=[1, 1], auto_pad="SAME")),
    ],
)
def test_bad_windows_are_refused(mentions, options):
    check_node_fails("MaxPool", [floats(1, 1, 4, 4)], mentions, **options)
