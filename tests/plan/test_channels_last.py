"""Images stay channels-last between convolutions, whatever lies between them."""

import numpy as np
import pytest
from command import main_of, run, type_of
from tuned import INSTRUCTION_SETS, assert_close, assert_planned, floats, plan_of
from windows import call, conv, pad, pool, pool_windows

RANDOM = np.random.default_rng(0)


def check_between(body, function, plan=None, shape=(2, 32, 20, 18), weights=None, keeps=True):
    """Runs `body` on %y, the result of a convolution, with known and with unknown sizes.

    If it `keeps` the layout, a convolution follows, and only the two ends are transposed.
    """
    x = floats(RANDOM, *shape)
    name, ones = f"nn.conv{len(shape) - 2}d", [1] * (len(shape) - 2)
    weights = {"first": floats(RANDOM, 64, shape[1], *ones) / 4, **(weights or {})}
    expected = function(conv(x, weights["first"]))
    text = f"let %y = {name}(%x, %first); let %z = ({{ {body} }}); "
    if keeps:
        weights["last"] = floats(RANDOM, 32, expected.shape[1], *ones)
        expected = conv(expected, weights["last"])
    program = main_of(text + (f"{name}(%z, %last)" if keeps else "%z"), {"x": x, **weights})
    unknown = f"Tensor[(?, {shape[1]}{', ?' * len(ones)}), float32]"
    for form in program, program.replace(type_of(x), unknown, 1):
        ends = {"^transpose ": 2} if keeps else {}
        assert_planned(plan_of(form, weights), {**ends, **(plan or {})})
        results = run(form, {"x": x}, weights, ["--threads", 1])
        assert_close(results, [expected])
    assert run(form, {"x": x}, weights, ["--threads", 3])[0].tobytes() == results[0].tobytes()
    for name in INSTRUCTION_SETS[:-1]:
        assert_close(run(program, {"x": x}, weights, env={"TVMLITE_SIMD": name}), [expected])


def test_a_channel_shuffle_and_its_halves():
    body = """let %groups = reshape(%y, newshape=[0, -4, 2, 32, 0, 0]);
    let %mixed = reshape(transpose(%groups, axes=[0, 2, 1, 3, 4]), newshape=[0, -3, 0, 0]);
    let %halves = split(%mixed, indices_or_sections=2, axis=1);
    concatenate((%halves.0, abs(%halves.1)), axis=1)"""

    def expected(y):
        mixed = y.reshape(2, 2, 32, 20, 18).swapaxes(1, 2).reshape(y.shape)
        return np.hstack([mixed[:, :32], abs(mixed[:, 32:])])

    plan = {"^transpose+reshape+transpose+reshape+transpose": 1, "^*-> *(stride 64)": 2}
    check_between(body, expected, plan)


def test_slices_by_position_and_by_axis():
    body = """let %a = strided_slice(%y, begin=[0, 8, 1], end=[2, 40, 99], strides=[1, 1, 2]);
    strided_slice(%a, begin=[-1], end=[-99], strides=[-1], axes=[-1])"""
    check_between(body, lambda y: y[:, 8:40, 1::2, ::-1])


def test_slices_that_are_joined_again_in_another_order():
    body = """let %parts = split(%y, indices_or_sections=[16, 40], axis=1);
    concatenate((%parts.0, %parts.2, %parts.1, %parts.0, %parts.1, %parts.2), axis=1)"""
    check_between(body, lambda y: np.hstack([y[:, :16], y[:, 40:], y[:, 16:40], y]))


def test_depth_to_space():
    def expected(y):
        return y.reshape(2, 16, 2, 2, 20, 18).transpose(0, 1, 4, 2, 5, 3).reshape(2, 16, 40, 36)

    check_between('nn.depth_to_space(%y, block_size=2, mode="CRD")', expected)


def test_asking_for_a_shape_transposes_nothing():
    body = 'let %s = cast(shape_of(%y), dtype="float32"); %y * take(%s, 2) + take(%s, 1)'
    check_between(body, lambda y: y * 20 + 64)


def test_softmax_and_layer_norm_over_channels():
    gamma, beta = floats(RANDOM, 64), floats(RANDOM, 64)

    def expected(y):
        shares = np.exp(y) / np.exp(y).sum(1, keepdims=True)
        standard = (y - y.mean(1, keepdims=True)) / np.sqrt(y.var(1, keepdims=True) + 1e-5)
        return shares + standard * gamma[:, None, None] + beta[:, None, None]

    body = "nn.softmax(%y, axis=1) + nn.layer_norm(%y, %gamma, %beta, axis=-3)"
    check_between(body, expected, weights={"gamma": gamma, "beta": beta})


@pytest.mark.parametrize(
    ("name", "axis", "exclude"),
    [
        ("mean", [2, 3], False),
        ("sum", [-2], False),
        ("min", [0], False),
        ("max", [1, 3], True),
        ("sum", [0, 1, 2, 3], False),
    ],
)
def test_reductions_that_drop_axes(name, axis, exclude):
    reduced = tuple({0, 1, 2, 3} - set(axis) if exclude else axis)
    check_between(
        call(name, "%y", axis=axis, exclude=exclude),
        lambda y: getattr(np, name)(y, reduced),
        {"^transpose*, 64, 20, 18)": 0, "^transpose*(?, 64, ?, ?)": 0},
        keeps=False,
    )


def padded(text, before, after, value="0f", channels=0):
    widths = [[0, 0], [0, channels], *map(list, zip(before, after))]
    return f"nn.pad({text}, {value}, pad_width={widths})"


@pytest.mark.parametrize(
    ("before", "value", "channels", "is_folded"),
    [(1, 0, 0, True), (0, 1, 0, False), (-1, 0, 0, False), (0, 0, 2, False)],
)
def test_padding_before_a_convolution(before, value, channels, is_folded):
    w = floats(RANDOM, 32, 64 + channels, 3, 5)
    data = padded("%y", [before, 0], [1, 2], f"{value}f", channels)

    def expected(y):
        y = np.pad(pad(y, [before, 0], [1, 2], value), [(0, 0), (0, channels), (0, 0), (0, 0)])
        return conv(y, w, strides=[2, 1], padding=[0, 1])

    body = call("nn.conv2d", data, "%w", strides=[2, 1], padding=[0, 1])
    check_between(body, expected, {"nn.pad": int(not is_folded)}, weights={"w": w})


def test_padding_before_a_transpose_and_a_convolution():
    w = floats(RANDOM, 32, 64, 3, 3)
    last = "transpose(%y, axes=[0, 2, 3, 1])"
    data = f"nn.pad({last}, 0f, pad_width=[[0, 0], [0, 1], [2, 0], [0, 0]])"
    body = f"nn.conv2d(transpose({data}, axes=[0, 3, 1, 2]), %w)"
    check_between(body, lambda y: conv(pad(y, [0, 2], [1, 0]), w), {"nn.pad": 0}, weights={"w": w})


@pytest.mark.parametrize(
    ("kind", "is_rectified", "own", "is_folded"),
    [
        ("max", True, 0, True),
        ("max", False, 0, False),
        ("avg", False, 0, True),
        ("avg", False, 1, False),
    ],
)
def test_padding_before_pooling(kind, is_rectified, own, is_folded):
    window = {"strides": [2, 2], "padding": [own, 0]}
    data = padded("nn.relu(%y)" if is_rectified else "%y", [0, 1], [0, 1])

    def expected(y):
        y = pad(np.maximum(y, 0) if is_rectified else y, [0, 1], [0, 1])
        return pool(kind, y, pool_windows(y.shape, [3, 3], **window))

    body = call(f"nn.{kind}_pool2d", data, pool_size=[3, 3], **window)
    check_between(body, expected, {"nn.pad": int(not is_folded)})


@pytest.mark.parametrize("axis", [2, 3, -1, -2])
def test_a_spatial_axis_of_size_one_comes_and_goes(axis):
    weights = {"w": floats(RANDOM, 64, 64, 3, 3) / 8}
    wide = f"nn.conv2d(expand_dims(%y, axis={axis}), %w, padding=[1, 1])"

    def expected(y):
        return conv(np.expand_dims(y, axis), weights["w"], padding=[1] * 4).squeeze(axis)

    check_between(f"squeeze({wide}, axis=[{axis}])", expected, shape=(2, 32, 90), weights=weights)


@pytest.mark.parametrize("axis", [0, 1])
def test_another_axis_of_size_one(axis):
    body = f"transpose(expand_dims(%y, axis={axis}), axes=[0, 2, 3, 4, 1])"
    check_between(body, lambda y: np.moveaxis(np.expand_dims(y, axis), 1, -1), keeps=False)


def test_a_reduction_that_has_moved_is_fused_by_rows():
    body = "%y * sum(abs(%y), axis=[1], keepdims=True)"
    check_between(body, lambda y: y * abs(y).sum(1, keepdims=True), {"[by rows]": 1})


@pytest.mark.parametrize(
    ("kind", "size", "window"),
    [
        ("max", [13, 13], {"padding": [6, 6]}),
        ("max", [3, 3], {"strides": [2, 2], "ceil_mode": True}),
        ("avg", [2, 3], {"dilation": [2, 3], "padding": [4, 9], "strides": [1, 2]}),
        ("max", [3, 3, 3], {"padding": [1, 1, 1]}),
        ("avg", [5, 2, 3], {"padding": [4, 0, 1], "strides": [2, 1, 2], "dilation": [1, 2, 1]}),
        ("avg", [2, 1, 3], {"padding": [1, 0, 1], "strides": [2, 1, 1], "count_include_pad": True}),
    ],
)
def test_pooling_within_a_concatenation(kind, size, window):
    name = f"nn.{kind}_pool{len(size)}d"
    body = f"let %p = {call(name, '%y', pool_size=size, **window)}; concatenate((%p, -%p), axis=1)"

    def expected(y):
        pooled = pool(kind, y, pool_windows(y.shape, size, **window))
        return np.hstack([pooled, -pooled])

    shape = (2, 32, 7, 150) if len(size) == 2 else (2, 32, 7, 4, 40)
    check_between(body, expected, {"sliding*(stride 128)": 1}, shape)


def upsampled(y, method, factor=2):
    """With asymmetric positions."""
    for axis in range(2, y.ndim):
        places = np.arange(int(y.shape[axis] * factor)) / factor
        below = places.astype(int)
        above = np.minimum(below + 1, y.shape[axis] - 1)
        share = (places - below).reshape(-1, *[1] * (y.ndim - 1 - axis)) * (method == "linear")
        y = y.take(below, axis) * (1 - share) + y.take(above, axis) * share
    return y


def upsampling(method, rank=2, factor=2.0):
    scales = {f"scale_{axis}": factor for axis in "dhw"[-rank:]}
    if rank == 2:
        return call("nn.upsampling", "%y", **scales, method=method)
    scales["coordinate_transformation_mode"] = "asymmetric"
    return call("nn.upsampling3d", "%y", **scales, method=method)


@pytest.mark.parametrize("shape", [(2, 32, 5, 70), (1, 32, 3, 4, 5)])
@pytest.mark.parametrize("method", ["nearest_neighbor", "linear"])
def test_upsampling_adds_and_joins(method, shape):
    up = upsampling(method, len(shape) - 2)
    body = f"let %a = {up.replace('%y', '-%y')} * 3f; concatenate(({up} + %a + 1f, %a), axis=1)"

    def expected(y):
        return np.hstack([1 - 2 * upsampled(y, method), -3 * upsampled(y, method)])

    check_between(body, expected, {"^nn.upsampling*+*-> *(stride 128)": 2}, shape)


def test_a_resize_whose_epilogue_gives_integers():
    steps = f'cast({upsampling("linear")} * 64f, dtype="int32")'
    x = RANDOM.integers(0, 9, (1, 12, 12, 16)).astype("float32") / 8
    body = f"let %y = transpose(%x, axes=[0, 3, 1, 2]); transpose({steps}, axes=[0, 2, 3, 1])"
    program = main_of(body, {"x": x})
    assert_planned(plan_of(program), ["^nn.upsampling+multiply+cast"])
    expected = upsampled(x.transpose(0, 3, 1, 2), "linear").transpose(0, 2, 3, 1) * 64
    np.testing.assert_array_equal(run(program, {"x": x})[0], expected)


@pytest.mark.parametrize("factor", [4.0, 0.5])
def test_a_last_resize_gives_channels_first(factor):
    plan = {"^nn.upsampling+transpose": 1, "^transpose": 1}
    body = upsampling("linear", factor=factor)
    check_between(body, lambda y: upsampled(y, "linear", factor), plan, keeps=False)


def standardised(y, groups):
    rows = y.astype("float64").reshape(len(y), groups, -1)
    rows = (rows - rows.mean(-1, keepdims=True)) / np.sqrt(rows.var(-1, keepdims=True) + 1e-5)
    return rows.reshape(y.shape)


@pytest.mark.parametrize(("channels", "groups"), [(64, 64), (64, 8), (21, 3)])
def test_group_and_instance_norm(channels, groups):
    weights = {"gamma": floats(RANDOM, channels), "beta": floats(RANDOM, channels)}
    data = f"strided_slice(%y, begin=[0], end=[{channels}], axes=[1])"
    norm = call("nn.instance_norm", data, "%gamma", "%beta")
    if groups < channels:
        norm = call("nn.group_norm", data, "%gamma", "%beta", num_groups=groups)

    def expected(y):
        gamma, beta = (vector[:, None, None] for vector in weights.values())
        return np.maximum(standardised(y[:, :channels], groups) * gamma + beta, 0)

    check_between(
        f"nn.relu({norm})", expected, {"_norm+nn.relu [channels last]": 1}, weights=weights
    )


def test_instance_norm_of_extreme_values():
    x = floats(RANDOM, 2, 50, 60, 17)
    x[0, ..., 1] += 1e6
    x[0, ..., 2] *= 1e30
    x[1, 0, 0, 3] = 1e8
    x[1, 7, 7, 4] = np.nan
    x[1, 0, 0, 5] = np.inf
    x[1, ..., 16] = 5
    inputs = {"x": x, "ones": np.ones(17, "float32")}
    body = "nn.instance_norm(transpose(%x, axes=[0, 3, 1, 2]), %ones, %ones, center=False)"
    assert_planned(plan_of(main_of(body, inputs)), ["^nn.instance_norm [channels last]"])
    with np.errstate(invalid="ignore"):
        expected = standardised(x.transpose(0, 3, 1, 2), 17)
    np.testing.assert_allclose(run(main_of(body, inputs), inputs)[0], expected, 1e-5, 1e-6)


@pytest.mark.parametrize(("size", "gain"), [(1e37, 1e-6), (1e-2, 1e37), (1, np.inf)])
def test_group_norm_with_a_scale_beyond_float32(size, gain):
    x = floats(RANDOM, 2, 30, 40, 20) * np.float32(size)
    gamma = np.where(np.arange(20) % 3, gain, 1).astype("float32")
    inputs = {"x": x, "gamma": gamma, "beta": np.zeros_like(gamma)}
    body = "nn.group_norm(transpose(%x, axes=[0, 3, 1, 2]), %gamma, %beta, num_groups=4)"
    assert_planned(plan_of(main_of(body, inputs)), ["^nn.group_norm [channels last]"])
    (result,) = run(main_of(body, inputs), inputs)
    expected = standardised(x.transpose(0, 3, 1, 2), 4) * gamma[:, None, None]
    for channel in range(20):
        assert_close([result[:, channel]], [expected[:, channel]])


@pytest.mark.parametrize("place", ["after", "before"])
def test_rounding_by_a_large_shift_beside_a_convolution(place):
    x = floats(RANDOM, 1, 9, 9, 32) * 8
    weights = {"w": np.eye(32, dtype="float32")[None, None], "b": floats(RANDOM, 32)}
    copied = 'nn.conv2d({}, %w, data_layout="NHWC", kernel_layout="HWIO")'
    rounded = "{} + %b + 12582912f - 12582912f"
    outer, inner = (rounded, copied) if place == "after" else (copied, rounded)
    program = main_of(outer.format(inner.format("%x")), {"x": x, **weights})
    np.testing.assert_array_equal(run(program, {"x": x}, weights)[0], np.rint(x + weights["b"]))


@pytest.mark.parametrize(
    ("outputs", "shape"), [(8, (2, 32, 20, 18)), (128, (1, 32, 20, 18)), (40, (1, 32, 1, 1))]
)
def test_a_dense_block_normalises_inside_its_convolutions(outputs, shape):
    weights = {"grow": floats(RANDOM, 531, 64, 1, 1), "w": floats(RANDOM, outputs, 595, 1, 1)}
    weights |= {name: floats(RANDOM, 595) for name in ("gamma", "beta", "mean")}
    weights |= {"variance": abs(floats(RANDOM, 595)) + 0.5, "scale": floats(RANDOM, 64, 1, 1)}
    body = """let %grown = nn.conv2d(clip(%scale * %y - 0.25f, a_min=-1, a_max=0.5), %grow);
    let %all = concatenate((%y, %grown), axis=1);
    let %normal = nn.batch_norm(%all, %gamma, %beta, %mean, %variance).0;
    nn.conv2d(nn.relu(%normal * 2f), %w)"""

    def expected(y):
        grow, w, *vectors, scale = weights.values()
        gamma, beta, mean, variance = (vector[:, None, None] for vector in vectors)
        joined = np.hstack([y, conv(np.clip(scale * y - 0.25, -1, 0.5), grow)])
        normal = (joined - mean) / np.sqrt(variance + 1e-5) * gamma + beta
        return conv(np.maximum(normal * 2, 0), w)

    plan = {"normalises its data": 2, "scale_shift": 0}
    check_between(body, expected, plan, shape, weights, keeps=False)


@pytest.mark.parametrize(
    ("kind", "size", "padding", "moves"),
    [("avg", 1, 0, True), ("avg", 1, 1, False), ("avg", 3, 0, False), ("max", 1, 0, False)],
)
def test_averaging_moves_before_a_pointwise_convolution(kind, size, padding, moves):
    weights = {"w": floats(RANDOM, 48, 64, size, size), "b": floats(RANDOM, 48)}
    window = {"strides": [2, 2], "padding": [padding] * 2}
    data = "nn.bias_add(nn.conv2d(abs(%y), %w), %b)"
    body = call(f"nn.{kind}_pool2d", data, pool_size=[2, 2], **window)

    def expected(y):
        y = conv(abs(y), weights["w"]) + weights["b"][:, None, None]
        return pool(kind, y, pool_windows(y.shape, [2, 2], **window))

    check_between(body, expected, {"_pool2d*, 64), float32]": int(moves)}, weights=weights)


def test_padding_and_cropping_by_amounts_that_the_run_decides():
    body = """let %one = take(shape_of(%y), 0) - 1;
    let %wide = dyn.nn.pad(%y, %widths * %one, 2f);
    dyn.strided_slice(%wide, %begin * %one, %end * %one, %steps, axes=[3, 2])"""
    lists = {"widths": [[0, 0], [0, 0], [1, 2], [3, 0]], "begin": [1, 2], "end": [-1, 99]}
    weights = {name: np.int32(items) for name, items in {**lists, "steps": [1, 2]}.items()}
    check_between(body, lambda y: pad(y, [1, 3], [2, 0], 2)[..., 2::2, 1:-1], weights=weights)


def test_images_become_sequences_and_back_without_a_copy():
    w = floats(RANDOM, 64, 64)
    body = """let %tokens = transpose(reshape(%y, newshape=[0, 64, -1]), axes=[0, 2, 1]);
    let %mixed = transpose(nn.dense(%tokens, %w), axes=[0, 2, 1]);
    reshape(%mixed, newshape=[0, 64, 9, -1])"""

    def expected(y):
        return (w @ y.reshape(2, 64, -1)).reshape(2, 64, 9, -1)

    check_between(body, expected, {"transpose": 2}, weights={"w": w})


def test_a_reshape_that_changes_the_batch_is_not_moved():
    body = "reshape(%y, newshape=[-1, 64, 180])"
    check_between(body, lambda y: y.reshape(4, 64, 180), keeps=False)
