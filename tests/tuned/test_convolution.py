"""Tuned convolution and pooling, against direct sums in float64."""

import numpy as np
import pytest
from direct_sums import convolve
from tuned import (
    INSTRUCTION_SETS,
    Batch,
    assert_close,
    assert_planned,
    check_tuned,
    floats,
    vector_lanes,
)
from windows import conv, conv_transpose, pool, pool_windows, written

PLANAR = "^nn.conv*d  "


def per_channel(vector):
    return vector.reshape(-1, 1, 1)


def random_convolution(random):
    """Also gives the method that suits it."""
    rank = int(random.choice([1, 2, 2, 2, 3]))
    groups, inputs, outputs, method = [
        (1, random.randint(24, 70), random.randint(16, 150), ", channels last,"),
        (random.randint(2, 5), random.randint(1, 9), random.randint(17, 30), "[direct,"),
        (random.randint(2, 5), random.randint(1, 4), random.randint(5, 16), PLANAR),
        (random.randint(8, 50), 1, 1, "[depthwise," if rank < 3 else PLANAR),
    ][random.randint(4)]
    kernel = random.choice([1, 2, 3, 3, 5] if rank < 3 else [1, 2], rank)
    dilation = random.choice([1, 1, 1, 2], rank)
    spans = (kernel - 1) * dilation + 1
    x = floats(
        random,
        random.randint(1, 3),
        groups * inputs,
        *(spans + random.randint(0, 40 // rank, rank)),
    )
    attrs = {
        "strides": random.choice([1, 1, 2, 3], rank).tolist(),
        "padding": random.randint(0, np.tile(spans, 2)).tolist(),
        "dilation": dilation.tolist(),
        "groups": groups,
    }
    return x, floats(random, groups * outputs, inputs, *kernel), attrs, method


@pytest.mark.parametrize("seed", range(30))
def test_random_geometry(seed):
    x, w, attrs, method = random_convolution(np.random.RandomState(seed))
    body = f"nn.conv{x.ndim - 2}d(%x, %w, {written(attrs)})"
    check_tuned(body, convolve(x, w, **attrs), {"x": x}, {"w": w}, [method])


@pytest.mark.parametrize(
    ("layout", "groups", "inputs", "method"),
    [
        ("HWIO", 1, 20, "[direct,"),
        ("OHWI", 1, 20, "[direct,"),
        ("HWIO", 2, 10, "[direct,"),
        ("OHWI", 2, 10, "[direct,"),
        ("HWOI", 20, 1, "[depthwise,"),
        ("IOHW", 1, 20, PLANAR),
    ],
)
def test_channels_last_layouts(layout, groups, inputs, method):
    random = np.random.RandomState(1)
    x, w = floats(random, 2, 20, 9, 11), floats(random, 20, inputs, 3, 3)
    layouts = f'data_layout="NHWC", kernel_layout="{layout}"'
    body = f"nn.conv2d(%x, %w, padding=[1, 1], groups={groups}, {layouts})"
    stored = w.transpose(["OIHW".index(axis) for axis in layout]).copy()
    expected = convolve(x, w, groups=groups).transpose(0, 2, 3, 1)
    plan = {method: 1, "transpose": 0}
    check_tuned(body, expected, {"x": x.transpose(0, 2, 3, 1).copy()}, {"w": stored}, plan)


@pytest.mark.parametrize("layout", ["HWIO", "OHWI"])
def test_winograd_reads_each_order_of_filters(layout):
    random = np.random.RandomState(1)
    x, w = floats(random, 1, 40, 24, 21), floats(random, 70, 40, 3, 3)
    body = f'nn.conv2d(%x, %w, padding=[1, 1], kernel_layout="{layout}")'
    stored = w.transpose(["OIHW".index(axis) for axis in layout]).copy()
    check_tuned(body, convolve(x, w), {"x": x}, {"w": stored}, ["[winograd 4x4,"])


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1)])
def test_common_depthwise_windows(kernel, stride):
    random = np.random.RandomState(kernel)
    x, w = floats(random, 1, 37, 12, 47), floats(random, 37, 1, kernel, kernel)
    attrs = {"strides": [stride] * 2, "padding": [kernel // 2] * 4, "groups": 37}
    body = f"nn.conv2d(%x, %w, {written(attrs)})"
    check_tuned(body, convolve(x, w, **attrs), {"x": x}, {"w": w}, ["[depthwise,"])


@pytest.mark.parametrize("channels", [8, 21])
def test_depthwise_tiles_at_every_width(channels):
    """Each width ends in its own mix of whole, short and padded tiles."""
    random = np.random.RandomState(channels)
    batch, expected = Batch(), []
    forms = [(3, 1, 1), (3, 2, 1), (5, 1, 2), (5, 2, 1), (7, 1, 3), (3, 2, 2), (4, 3, 1)]
    for width in *range(1, 24), 28, 43:
        x = floats(random, 1, channels, 11, width)
        for kernel, stride, dilation in forms:
            w = floats(random, channels, 1, kernel, kernel)
            attrs = {"strides": [3 - stride % 2, stride], "dilation": [dilation] * 2}
            attrs.update(padding=[kernel // 2 * dilation] * 4, groups=channels)
            batch.add(f"nn.conv2d(%x, %w, {written(attrs)})", {"x": x}, {"w": w})
            expected.append(convolve(x, w, **attrs))
    assert_planned(batch.plan(), {"[depthwise,": len(expected)})
    for name in INSTRUCTION_SETS:
        assert_close(batch.run(name), expected)


@pytest.mark.parametrize(
    ("groups", "inputs", "outputs"),
    [(17, 1, 2), (21, 1, 3), (19, 1, 6), (13, 2, 4), (11, 2, 2), (9, 4, 4)],
)
def test_narrow_groups_with_any_window(groups, inputs, outputs):
    random = np.random.RandomState(groups)
    x = floats(random, 2, 24, 9, 29)
    u, v = floats(random, groups * inputs, 24, 1, 1), floats(random, 20, groups * outputs, 1, 1)
    batch, expected = Batch(), []
    for kernel, stride, dilation in (
        (3, 1, 1),
        (3, 2, 1),
        (3, 1, 2),
        (5, 1, 1),
        (7, 2, 1),
        (1, 1, 1),
    ):
        w = floats(random, groups * outputs, inputs, kernel, kernel)
        attrs = {"strides": [stride] * 2, "dilation": [1, dilation], "groups": groups}
        attrs.update(padding=[kernel // 2] * 4)
        body = f"nn.conv2d(nn.conv2d(nn.conv2d(%x, %u), %w, {written(attrs)}), %v)"
        batch.add(body, {"x": x}, {"u": u.copy(), "w": w, "v": v})
        middle = convolve(convolve(x, u, padding=[0] * 4), w, **attrs)
        expected.append(convolve(middle, v, padding=[0] * 4))
    if outputs < vector_lanes():
        assert_planned(batch.plan(), {"[direct+depthwise+pointwise by rows,": len(expected)})
    for name in INSTRUCTION_SETS:
        assert_close(batch.run(name), expected)
    assert_close(batch.run(binds=False), expected)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(("groups", "width"), [(9, 2), (5, 4), (11, 4), (13, 8), (3, 16)])
def test_narrow_groups_between_pointwise_layers(groups, width, stride):
    random = np.random.RandomState(groups)
    x, channels = floats(random, 2, 50, 9, 25), groups * width
    shapes = {"u": (channels, 50, 1, 1), "w": (channels, width, 3, 3), "v": (60, channels, 1, 1)}
    weights = {name: floats(random, *shape) for name, shape in shapes.items()}
    attrs = {"strides": [stride] * 2, "padding": [1] * 4, "groups": groups}
    body = f"nn.conv2d(nn.conv2d(nn.conv2d(%x, %u), %w, {written(attrs)}), %v)"
    middle = convolve(convolve(x, weights["u"], padding=[0] * 4), weights["w"], **attrs)
    plan = {"[direct+depthwise+pointwise by rows,": int(width <= vector_lanes())}
    check_tuned(body, convolve(middle, weights["v"], padding=[0] * 4), {"x": x}, weights, plan)


# These reach both of Winograd's tile sizes, in one shared block and in many.
WINOGRAD_SIZES = [
    (4, 1, 64, 64, 30, 27),
    (4, 2, 35, 83, 17, 18),
    (2, 2, 144, 130, 7, 7),
    (2, 3, 600, 20, 6, 6),
    (2, 1, 128, 128, 14, 14),
]


@pytest.mark.parametrize(("tile", "batch", "inputs", "outputs", "height", "width"), WINOGRAD_SIZES)
def test_residual_block(tile, batch, inputs, outputs, height, width):
    random = np.random.RandomState(2)
    x, skip = (
        floats(random, batch, inputs, height, width),
        floats(random, batch, outputs, height, width),
    )
    weights = {name: floats(random, outputs) for name in ("bias", "gamma", "beta", "mean")}
    weights.update(w=floats(random, outputs, inputs, 3, 3), variance=floats(random, outputs) + 2)
    body = """%0 = nn.bias_add(nn.conv2d(%x, %w, padding=[1, 1]), %bias);
      %1 = nn.batch_norm(%0, %gamma, %beta, %mean, %variance);
      nn.relu(%1.0 + %skip)"""
    v = {name: per_channel(vector) for name, vector in weights.items()}
    centred = convolve(x, weights["w"]) + v["bias"] - v["mean"]
    normal = centred / np.sqrt(v["variance"] + 1e-5) * v["gamma"] + v["beta"]
    plan = [f"nn.conv2d+add+scale_shift+add+nn.relu [winograd {tile}x{tile},"]
    check_tuned(body, np.maximum(normal + skip, 0), {"x": x, "skip": skip}, weights, plan)


@pytest.mark.parametrize("poisoned", [False, True])
@pytest.mark.parametrize(
    ("kernel", "stride", "tile"),
    [(4, 1, 3), (5, 1, 2), (5, 2, 4), (6, 2, 4), (7, 2, 3), (8, 2, 3), (9, 2, 2)],
)
def test_large_filters(kernel, stride, tile, poisoned):
    random = np.random.RandomState(kernel)
    inputs = 15 if stride == 2 else 63
    x, w = floats(random, 2, inputs, 37, 42), floats(random, 70, inputs, kernel, kernel)
    x[1, 2, 20, 20] = np.nan if poisoned else 0
    attrs = {"strides": [stride] * 2, "padding": [2, min(3, kernel - 2), 1, 0]}
    body = f"nn.conv2d(%x, %w, {written(attrs)})"
    check_tuned(body, convolve(x, w, **attrs), {"x": x}, {"w": w}, [f"[winograd {tile}x{tile},"])


@pytest.mark.parametrize(
    ("tile", "sizes", "inputs", "kernel", "strides"),
    [
        ("1x5", (311,), 301, (7,), [1]),
        ("4x4", (3, 16, 15), 150, (3, 3, 3), [1, 1, 1]),
        ("4x4", (4, 23, 24), 141, (3, 5, 5), [2, 2, 2]),
    ],
)
def test_large_filters_are_transformed_in_each_call(tile, sizes, inputs, kernel, strides):
    random = np.random.RandomState(inputs)
    x, w = floats(random, 1, inputs, *sizes), floats(random, 70, inputs, *kernel)
    attrs = {"strides": strides, "padding": [k // 2 for k in kernel] * 2}
    body = f"nn.conv{len(sizes)}d(%x, %w, {written(attrs)})"
    plan = [f"[winograd {tile}, streamed,"]
    check_tuned(body, conv(np.float64(x), w, **attrs), {"x": x}, {"w": w}, plan)


@pytest.mark.parametrize(
    ("groups", "method"), [(1, "[winograd"), (8, "[depthwise,"), (32, "[depthwise,")]
)
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_bad_pixel_reaches_only_its_own_outputs(poison, groups, method):
    random = np.random.RandomState(3)
    x, w = floats(random, 1, 32, 24, 24), floats(random, 32, 32 // groups, 3, 3)
    x[0, 5, 9, 14] = poison
    expected = np.maximum(convolve(x, w, groups=groups), 0) * 2
    body = f"nn.relu(nn.conv2d(%x, %w, padding=[1, 1], groups={groups})) * 2f"
    check_tuned(body, expected, {"x": x}, {"w": w}, [f"nn.conv2d+nn.relu+multiply {method}"])


@pytest.mark.parametrize(("kernel", "stride", "pad"), [(2, 2, 0), (3, 1, 1), (3, 2, 1), (4, 3, 2)])
def test_pooling_between_convolutions(kernel, stride, pad):
    random = np.random.RandomState(4)
    x, w = floats(random, 2, 3, 13, 38), floats(random, 21, 3, 3, 3)
    x[1, 1, 4, 4] = np.nan
    window = {"pool_size": [kernel] * 2, "strides": [stride] * 2, "padding": [pad] * 4}
    attrs = written(window)
    body = f"""%0 = nn.conv2d(%x, %w, padding=[1, 1]);
      (nn.max_pool2d(%0, {attrs}), nn.avg_pool2d(%0, {attrs}), nn.global_avg_pool2d(%0))"""
    image = convolve(x, w)
    windows = pool_windows(image.shape, **window)
    expected = [pool(kind, image, windows) for kind in ("max", "avg")]
    expected.append(image.mean((2, 3), keepdims=True))
    # The image goes to channels last, and only the two pooled images come back.
    plan = {"nn.max_pool2d [sliding,": 1, "nn.avg_pool2d [sliding,": 1, "^transpose": 3}
    check_tuned(body, expected, {"x": x}, {"w": w}, plan)


def test_other_operators_follow_the_layout():
    random = np.random.RandomState(5)
    x, w, slope = floats(random, 2, 4, 6, 7), floats(random, 16, 4, 3, 3), floats(random, 16)
    body = """%0 = nn.prelu(nn.conv2d(%x, %w, padding=[1, 1]), %slope);
      %1 = split(%0 * sigmoid(mean(%0, axis=[2, 3], keepdims=True)),
                 indices_or_sections=[3], axis=1);
      %2 = nn.pad(concatenate((%1.1, %x, %1.0), axis=1), 0f,
                  pad_width=[[0, 0], [1, 0], [0, 2], [3, 0]]);
      (nn.upsampling(%2, scale_h=2f, scale_w=2f), max(%0, axis=[1], keepdims=True))"""
    image = convolve(x, w)
    image = np.where(image > 0, image, image * per_channel(slope))
    gated = image / (1 + np.exp(-image.mean((2, 3), keepdims=True)))
    padded = np.pad(
        np.concatenate([gated[:, 3:], x, gated[:, :3]], 1), [(0, 0), (1, 0), (0, 2), (3, 0)]
    )
    expected = [padded.repeat(2, 2).repeat(2, 3), image.max(1, keepdims=True)]
    # The input is transposed once for its two uses, and the result inside the resize.
    plan = {"nn.conv2d+prelu [direct,": 1, "^transpose": 1, "^nn.upsampling+transpose": 1}
    check_tuned(body, expected, {"x": x}, {"w": w, "slope": slope}, plan)


@pytest.mark.parametrize(
    ("kernel", "stride", "dilation", "extra"),
    [(4, 2, 1, 0), (3, 2, 2, 1), (2, 3, 1, 2), (3, 1, 1, 0)],
)
@pytest.mark.parametrize(
    ("inputs", "method"), [(5, "^nn.conv2d_transpose  "), (29, "_transpose+add+tanh [col2im,")]
)
def test_transposed(inputs, method, kernel, stride, dilation, extra):
    random = np.random.RandomState(6)
    x, w, bias = (
        floats(random, 2, inputs, 5, 7),
        floats(random, inputs, 21, kernel, kernel),
        floats(random, 21),
    )
    span = (kernel - 1) * dilation + 1
    full = np.zeros((2, 21, 4 * stride + span + extra, 6 * stride + span + extra))
    for down, across in np.ndindex(kernel, kernel):
        reached = full[..., down * dilation :: stride, across * dilation :: stride][..., :5, :7]
        reached += np.einsum("nihw,io->nohw", x.astype("float64"), w[..., down, across])
    attrs = {"strides": [stride] * 2, "dilation": [dilation] * 2, "output_padding": [extra] * 2}
    body = f"""%0 = nn.conv2d_transpose(%x, %w, padding=[1, 0, 0, 1], {written(attrs)});
      tanh(nn.bias_add(%0, %bias))"""
    expected = np.tanh(full[..., 1:, :-1] + per_channel(bias))
    check_tuned(body, expected, {"x": x}, {"w": w, "bias": bias}, [method])


@pytest.mark.parametrize(
    ("sizes", "outputs", "kernel", "stride", "dilation"),
    [
        ((769,), 32, 8, 4, 1),
        ((700,), 40, 5, 2, 61),
        ((37, 45), 24, 3, 2, 1),
        ((90, 171), 1, 2, 2, 1),
        ((7, 9, 8), 17, 4, 2, 1),
    ],
)
def test_transposed_in_several_turns(sizes, outputs, kernel, stride, dilation):
    """The contributions then go round a ring, from one image into the next."""
    random, rank = np.random.RandomState(9), len(sizes)
    x, w = floats(random, 2, 12, *sizes), floats(random, 12, outputs, *[kernel] * rank)
    x.flat[x.size // 3] = np.nan
    attrs = {"strides": [stride] * rank, "dilation": [dilation] * rank, "padding": [1] * 2 * rank}
    sums = conv_transpose(np.float64(x), w, **attrs)
    bias, skip = floats(random, outputs, *[1] * rank), floats(random, *sums.shape)
    body = f"nn.relu(nn.conv{rank}d_transpose(%x, %w, {written(attrs)}) + %bias + %skip)"
    expected, plan = np.maximum(sums + bias + skip, 0), ["_transpose+add+add+nn.relu [col2im,"]
    check_tuned(body, expected, {"x": x, "skip": skip}, {"w": w, "bias": bias}, plan)


@pytest.mark.parametrize(
    ("first", "kernel", "stride", "last"),
    [(1, 3, 1, True), (1, 5, 2, True), (3, 3, 2, True), (1, 3, 4, False), (0, 3, 1, True)],
)
def test_separable_blocks(first, kernel, stride, last):
    random = np.random.RandomState(7)
    inputs = 24 if first == 1 else 3
    x = floats(random, 3, inputs if first else 40, 33, 29)
    weights = {
        "expand": floats(random, 40, inputs, first or 1, first or 1),
        "bias": floats(random, 40),
    }
    weights.update(
        filter=floats(random, 40, 1, kernel, kernel), project=floats(random, 19, 40, 1, 1)
    )
    body, image = "%x", x
    if first:
        body = f"clip(nn.bias_add(nn.conv2d({body}, %expand), %bias), a_min=0f, a_max=1f)"
        image = np.clip(
            convolve(x, weights["expand"], padding=[0] * 4) + per_channel(weights["bias"]), 0, 1
        )
    attrs = {"strides": [stride] * 2, "padding": [kernel // 2] * 4, "groups": 40}
    body = f"nn.relu(nn.conv2d({body}, %filter, {written(attrs)}))"
    image = np.maximum(convolve(image, weights["filter"], **attrs), 0)
    if last:
        body, image = (
            f"nn.conv2d({body}, %project)",
            convolve(image, weights["project"], padding=[0] * 4),
        )
    skip = floats(random, *image.shape)
    plan = [f"+add+abs [{'direct+' * bool(first)}depthwise{'+pointwise' * last} by rows,"]
    check_tuned(f"abs({body} + %skip)", abs(image + skip), {"x": x, "skip": skip}, weights, plan)


def test_a_nan_weight_spoils_the_padding_too():
    random = np.random.RandomState(8)
    x, w, project = (
        floats(random, 1, 20, 6, 24),
        floats(random, 20, 1, 3, 3),
        floats(random, 5, 20, 1, 1),
    )
    w[3, 0, 0, 0] = np.nan
    body = "nn.conv2d(nn.conv2d(%x, %w, padding=[1, 1], groups=20), %project)"
    expected, plan = np.full((1, 5, 6, 24), np.nan), {"[depthwise,": 1, "by rows": 0}
    check_tuned(body, expected, {"x": x}, {"w": w, "project": project}, plan)
