"""Resizing, sampling and boxes."""

import numpy as np
import pytest
from draws import floats
from onnx_model import check_node, check_node_fails, graph, model, node, run_model, values_like

POSITIONS = {
    "half_pixel": lambda i, size, length: (i + 0.5) * size / length - 0.5,
    "asymmetric": lambda i, size, length: i * size / length,
    "align_corners": lambda i, size, length: i * (size - 1) / (len(i) - 1),
    "half_pixel_symmetric": lambda i, size, length: (
        (i + 0.5 - len(i) / 2) * size / length + size / 2 - 0.5
    ),
}
FILTERS = {
    "linear": lambda d: np.maximum(1 - d, 0),
    "cubic": lambda d: np.select(
        [d < 1, d < 2], [1.25 * d**3 - 2.25 * d**2 + 1, -0.75 * (d**3 - 5 * d**2 + 8 * d - 4)]
    ),
}


def interpolate(x, axis, length, mode, transform="half_pixel", antialias=0, exclude_outside=0):
    size = x.shape[axis]
    positions = POSITIONS[transform](np.arange(int(length)), size, length)
    sources = np.arange(size) if exclude_outside else np.arange(-20, size + 20)
    shrinkage = min(length / size, 1) if antialias else 1
    weights = FILTERS[mode](abs(sources - positions[:, None]) * shrinkage)
    weights /= weights.sum(1, keepdims=True)
    rows = np.moveaxis(x.take(sources, axis, mode="clip"), axis, -1) @ weights.T
    return np.moveaxis(rows, -1, axis).astype("float32")


@pytest.mark.parametrize("mode", FILTERS)
@pytest.mark.parametrize("transform", POSITIONS)
def test_resize_by_scales(mode, transform):
    x = floats(2, 5, 7)
    expected = interpolate(interpolate(x, 2, 5.25, mode, transform), 1, 12.5, mode, transform)
    options = dict(mode=mode, coordinate_transformation_mode=transform, axes=[-1, 1], atol=1e-5)
    check_node("Resize", [x, None, np.float32([0.75, 2.5])], expected, fixed=[2], **options)


@pytest.mark.parametrize("mode", FILTERS)
@pytest.mark.parametrize("exclude_outside", [0, 1])
def test_antialiasing(mode, exclude_outside):
    x = floats(11, 8)
    options = dict(mode=mode, antialias=1, exclude_outside=exclude_outside)
    expected = interpolate(interpolate(x, 0, 3, **options), 1, 12, **options)
    check_node("Resize", [x, None, None, np.int64([3, 12])], expected, atol=1e-5, **options)


@pytest.mark.parametrize(
    "nearest_mode, sources",
    [
        ("floor", [0, 0, 1, 1, 2, 2]),
        ("ceil", [0, 1, 1, 2, 2, 2]),
        ("round_prefer_floor", [0, 0, 1, 1, 2, 2]),
        ("round_prefer_ceil", [0, 1, 1, 2, 2, 2]),
    ],
)
def test_a_whole_multiple_keeps_its_rounding(nearest_mode, sources):
    x = np.arange(9).reshape(1, 1, 3, 3)
    options = dict(nearest_mode=nearest_mode, coordinate_transformation_mode="asymmetric")
    expected = x[:, :, sources][..., sources]
    check_node("Resize", [x, None, np.float32([1, 1, 2, 2])], expected, fixed=[2], **options)


@pytest.mark.parametrize("policy, factor", [("not_larger", 2), ("not_smaller", 3)])
def test_keeping_the_aspect_ratio(policy, factor):
    x = floats(2, 3)
    inputs, expected = [x, None, None, np.int64([6, 6])], x.repeat(factor, 0).repeat(factor, 1)
    check_node("Resize", inputs, expected, fixed=[3], keep_aspect_ratio_policy=policy)


def test_cropping_extrapolates():
    inputs = [np.float32([0, 10, 20]), np.float32([0.25, 1.25]), None, np.int64([3])]
    options = dict(coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=-1.0)
    check_node("Resize", inputs, np.float32([5, 15, -1]), mode="linear", **options)


def test_interpolated_integers_are_rounded():
    inputs = [np.uint8([0, 255]), None, np.float32([2])]
    check_node("Resize", inputs, np.uint8([0, 64, 191, 255]), mode="linear")


def test_resize_between_convolutions():
    arrays = dict(x=floats(1, 3, 4, 5))
    weights = dict(w=floats(3, 3, 1, 1), scales=np.float32([1, 1, 2, 3]))
    nodes = [node("Conv", "x w", "a"), node("Upsample", "a scales", "b"), node("Conv", "b w", "y")]
    (result,) = run_model(model(graph(nodes, values_like(arrays), "y", weights), 9), arrays)
    matrix = weights["w"][:, :, 0, 0]
    expected = np.einsum("oc,nchw->nohw", matrix @ matrix, arrays["x"]).repeat(2, 2).repeat(3, 3)
    np.testing.assert_allclose(result, expected, atol=1e-5)


def test_center_crop_pad():
    x = floats(5, 2, 2)
    expected = np.pad(x[1:3], [(0, 0), (0, 0), (1, 2)])
    check_node("CenterCropPad", [x, np.int64([5, 2])], expected, fixed=[1], axes=[-1, 0])


@pytest.mark.parametrize("align_corners", [0, 1])
def test_grids(align_corners):
    x, theta = floats(1, 2, 3, 4), floats(1, 2, 3)
    rows, columns = (np.linspace(-1, 1, n) * (1 if align_corners else 1 - 1 / n) for n in (3, 4))
    points = np.stack([*np.meshgrid(columns, rows), np.ones((3, 4))], -1)[None].astype("float32")
    inputs, options = [theta, np.int64(x.shape)], dict(align_corners=align_corners, atol=1e-5)
    check_node("AffineGrid", inputs, points @ theta[0].T, fixed=[1], **options)
    check_node("GridSample", [x, points[..., :2] * np.float32([-1, 1])], x[..., ::-1], **options)


@pytest.mark.parametrize(
    "options, value",
    [
        ({}, 10 * 1.5 + 2.25),
        (dict(coordinate_transformation_mode="output_half_pixel"), 10 * 2 + 3),
        (dict(mode="max"), 22 * 0.5 * 0.75),
    ],
)
def test_roi_align(options, value):
    ramp = np.add.outer(10 * np.arange(5), np.arange(5)).astype("float32")[None, None]
    inputs = [ramp, np.float32([[2.5, 1, 3, 3]]), np.int64([0])]
    check_node("RoiAlign", inputs, np.float32([[[[value]]]]), sampling_ratio=1, **options)


def test_max_roi_pool():
    x = floats(1, 2, 4, 4)
    expected = x[:, :, 1:3].reshape(1, 2, 1, 2, 2, 2).max((3, 5))
    check_node("MaxRoiPool", [x, np.float32([[0, 0, 1, 3, 2]])], expected, pooled_shape=[1, 2])


@pytest.mark.parametrize(
    "limit, overlap, threshold, kept",
    [(9, 0.5, None, [1, 0, 2]), (9, 0, None, [1, 2]), (9, 0.5, 0, [1, 0]), (0, 0.5, None, [])],
)
def test_suppression_spares_equal_overlaps(limit, overlap, threshold, kept):
    boxes = np.float32([[[0, 0, 1, 1], [1, 2, 0, 0], [5, 5, 6, 6]]])
    inputs = [boxes, np.float32([[[1, 2, 0]]]), np.int64([limit]), np.float32([overlap])]
    inputs += [] if threshold is None else [np.float32([threshold])]
    check_node("NonMaxSuppression", inputs, np.int64([[0, 0, i] for i in kept]).reshape(-1, 3))


def test_suppression_of_boxes_that_are_given_by_their_centres():
    # The first two share a third of their union. Taken as corners, none would overlap that much.
    boxes = np.float32([[[1, 1, 2, 2], [2, 1, 2, 2], [9, 9, 2, 2]]])
    inputs = [boxes, np.float32([[[3, 2, 1]]]), np.int64([3]), np.float32([0.3])]
    check_node("NonMaxSuppression", inputs, np.int64([[0, 0, 0], [0, 0, 2]]), center_point_box=1)


def test_resize_faults():
    x, twos = floats(2, 2), np.float32([2, 2])
    check_node_fails("Resize", [x], "either scales or sizes")
    check_node_fails("Resize", [x, None, -twos], "positive, finite scales")
    check_node_fails("Resize", [x, None, twos], "found 1 twice", axes=[1, -1])
    check_node_fails("Resize", [x, None, twos], '"area"', mode="area")
    check_node_fails("Resize", [x[:0], None, None, np.int64([1, 1])], "data to interpolate from")
