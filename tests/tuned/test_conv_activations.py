"""Activations that convolutions absorb, alone and inside a fused depthwise block."""

import math

import numpy as np
import pytest
from command import main_of, run, type_of
from direct_sums import convolve
from tuned import (
    INSTRUCTION_SETS,
    Batch,
    assert_close,
    assert_fails_as_unoptimised,
    assert_planned,
    check_tuned,
    floats,
    plan_of,
)
from windows import written


def hard_swish(y):
    return y * np.clip(y + 3, 0, 6) / 6


def gelu(y):
    return y * (1 + np.vectorize(math.erf)(y / math.sqrt(2))) / 2


def relu6(text):
    return f"clip({text}, a_min=0f, a_max=6f)"


# Y is the convolution's result, and %s and %t have an element for each channel.
SPELLINGS = {
    f"Y * {relu6('Y + 3f')} / 6f": lambda y, s, t: hard_swish(y),
    f"Y * {relu6('Y + 3f')} / 6f * 1.5f + 0.25f": lambda y, s, t: hard_swish(y) * 1.5 + 0.25,
    f"Y * {relu6('Y + 3f')} / 6f * %s - %t": lambda y, s, t: hard_swish(y) * s - t,
    f"({relu6('3f + Y')} * 0.16666667f) * Y": lambda y, s, t: hard_swish(y),
    "(Y / 6f) * minimum(nn.relu(Y + 3f), 6f)": lambda y, s, t: hard_swish(y),
    "Y * clip(Y * 0.2f + 0.5f, a_min=0f, a_max=1f)": lambda y, s, t: y * np.clip(y / 5 + 0.5, 0, 1),
    "0.5f * Y * clip(Y + 2f, a_min=0f, a_max=2f)": lambda y, s, t: y * np.clip(y + 2, 0, 2) / 2,
    "Y * sigmoid(Y)": lambda y, s, t: y / (1 + np.exp(-y)),
    "sigmoid(Y * 1.702f) * Y + %t": lambda y, s, t: y / (1 + np.exp(-1.702 * y)) + t,
    "Y * 0.5f * (1f + erf(Y * 0.70710678f))": lambda y, s, t: gelu(y),
    "Y * 0.5f * (1f + tanh(0.79788456f * (Y + 0.044715f * Y * Y * Y)))": lambda y, s, t: (
        y * (1 + np.tanh(0.79788456 * (y + 0.044715 * y**3))) / 2
    ),
    "maximum(nn.leaky_relu(Y, alpha=0.2f), -0.4f)": lambda y, s, t: np.maximum(y, y / 5).clip(-0.4),
    "maximum(0.1f * Y, Y)": lambda y, s, t: np.maximum(y, y / 10),
    "nn.prelu(Y, reshape(%s, newshape=[-1]))": lambda y, s, t: np.where(y > 0, y, y * s),
    "nn.relu(Y) + %s * nn.relu(-Y)": lambda y, s, t: np.where(y > 0, y, -y * s),
}

# These only look like activations, or go on in a way that the epilogue cannot.
NEAR_MISSES = {
    "Y * clip(Y + 3f, a_min=1f, a_max=6f)": lambda y, s, t: y * np.clip(y + 3, 1, 6),
    f"(Y + 1f) * {relu6('Y + 3f')}": lambda y, s, t: (y + 1) * np.clip(y + 3, 0, 6),
    f"Y * {relu6('3f - Y')}": lambda y, s, t: y * np.clip(3 - y, 0, 6),
    f"Y * {relu6('Y + %s')}": lambda y, s, t: y * np.clip(y + s, 0, 6),
    f"Y * {relu6('Y + 3f')} + Y": lambda y, s, t: 6 * hard_swish(y) + y,
    "Y * sigmoid(Y + 1f)": lambda y, s, t: y / (1 + np.exp(-y - 1)),
    "Y * (sigmoid(Y) * 2f)": lambda y, s, t: 2 * y / (1 + np.exp(-y)),
    "maximum(Y, Y * 2f)": lambda y, s, t: np.maximum(y, 2 * y),
    f"6f / (Y * {relu6('Y + 3f')} + 9f)": lambda y, s, t: 6 / (6 * hard_swish(y) + 9),
    f"(Y * {relu6('Y + 3f')} + %t) * %s": lambda y, s, t: (6 * hard_swish(y) + t) * s,
    "%t - nn.relu(nn.leaky_relu(Y)) * %s": lambda y, s, t: t - np.maximum(y, 0) * s,
}

# The data's shape, the filters' shape, and the attributes.
LAYERS = {
    "pointwise": ((1, 40, 15, 17), (83, 40, 1, 1), {"padding": [0] * 4}),
    "deep": ((1, 1100, 3, 5), (20, 1100, 1, 1), {"padding": [0] * 4}),
    "one pixel": ((1, 40, 1, 1), (70, 40, 1, 1), {"padding": [0] * 4}),
    "groups": ((2, 48, 6, 7), (57, 16, 3, 3), {"padding": [1] * 4, "groups": 3}),
    "stem": ((1, 3, 30, 41), (16, 3, 3, 3), {"padding": [1] * 4, "strides": [2, 2]}),
    "few outputs": ((1, 64, 19, 21), (3, 64, 3, 3), {"padding": [1] * 4, "strides": [3, 3]}),
    "depthwise": ((2, 37, 9, 19), (37, 1, 3, 3), {"padding": [1] * 4, "groups": 37}),
}


def check_after_layer(layer, formulas, data_floor=-1):
    """Gives the plan. Each formula has its own filters, so that no two share a convolution."""
    random = np.random.RandomState(1)
    data, filters, attrs = layer
    x, w = floats(random, *data), floats(random, *filters) * 4 / math.sqrt(math.prod(filters[1:]))
    x = np.maximum(x, data_floor)
    b, s, t = (floats(random, filters[0], 1, 1) for _ in range(3))
    y = (convolve(x, w, **attrs) + b) * 1.25 + t
    batch = Batch()
    for formula in formulas:
        layer_text = f"((nn.conv2d(%x, %w, {written(attrs)}) + %b) * 1.25f + %t)"
        weights = {"w": w.copy(), "b": b, "s": s, "t": t}
        batch.add(formula.replace("Y", layer_text), {"x": x}, weights)
    expected = [function(y, s, t) for function in formulas.values()]
    for name in INSTRUCTION_SETS:
        assert_close(batch.run(name, threads=2), expected)
    assert_close(batch.run(binds=False), expected)
    return batch.plan()


@pytest.mark.parametrize("layer", LAYERS)
def test_every_spelling_is_absorbed(layer):
    steps = check_after_layer(LAYERS[layer], SPELLINGS)
    assert_planned(steps, {", activates]": len(SPELLINGS), "constant": 0})


def test_near_misses_keep_their_meaning():
    check_after_layer(LAYERS["pointwise"], NEAR_MISSES)


def test_data_that_is_half_zeros():
    layer = (1, 96, 9, 11), (128, 96, 1, 1), {"padding": [0] * 4}
    assert_planned(check_after_layer(layer, SPELLINGS, 0), {", activates]": len(SPELLINGS)})


def test_winograd_leaves_activations_to_the_post_ops():
    layer = (1, 32, 24, 24), (32, 32, 3, 3), {"padding": [1] * 4}
    assert_planned(check_after_layer(layer, SPELLINGS), {"[winograd": len(SPELLINGS)})


def test_batch_norm_after_a_clamp():
    random = np.random.RandomState(2)
    x, w = floats(random, 1, 24, 9, 11), floats(random, 35, 24, 1, 1)
    gamma, beta, mean, variance = (floats(random, 35) + 2 for _ in range(4))
    weights = {"w": w, "gamma": gamma, "beta": beta, "mean": mean, "variance": variance}
    body = "nn.batch_norm(nn.relu(nn.conv2d(%x, %w)), %gamma, %beta, %mean, %variance).0"
    program = main_of(body, {"x": x, **weights})
    assert_planned(plan_of(program, weights), {"+scale_shift [direct*activates]": 1})
    y = np.maximum(convolve(x, w, padding=[0] * 4), 0).transpose(0, 2, 3, 1)
    expected = (y - mean) / np.sqrt(variance + 1e-5) * gamma + beta
    assert_close(run(program, {"x": x}, weights), [expected.transpose(0, 3, 1, 2)])


def test_factors_that_would_leave_the_range_are_not_merged():
    x = np.full((1, 24, 2, 2), 1e-30, "float32")
    weights = {"w": np.ones((16, 24, 1, 1), "float32")}
    body = (
        "(nn.conv2d(%x, %w) * 1e25f * 1e25f, nn.conv2d(%x * 1e30f * 1e30f, %w) * 1e-25f * 1e-25f)"
    )
    results = run(main_of(body, {"x": x, **weights}), {"x": x}, weights)
    assert_close(results, [np.full((1, 16, 2, 2), 24 * size) for size in (1e20, 1e-20)])


def test_special_values_pass_through_hard_swish():
    x = np.ones((1, 16, 1, 5), "float32") * np.float32([np.nan, np.inf, -np.inf, -3, 3e38])
    weights = {"w": np.ones((16, 1, 1, 1), "float32")}
    body = "let %y = nn.conv2d(%x, %w, groups=16); %y * clip(%y / 6f + 0.5f, a_min=0f, a_max=1f)"
    program = main_of(body, {"x": x, **weights})
    assert_planned(plan_of(program, weights), ["+hard_swish [depthwise,"])
    (result,) = run(program, {"x": x}, weights)
    np.testing.assert_array_equal(result[0, 7, 0], np.float32([np.nan, np.inf, np.nan, 0, 3e38]))


def block_of_unknown_size(random, first_kernel, padding, stride):
    """The program, its weights, and a function that gives its result."""
    weights = {
        "u": floats(random, 40, 24, first_kernel, 1),
        "w": floats(random, 40, 1, 5, 5) / 4,
        "v": floats(random, 24, 40, 1, 1),
    }
    first = {"padding": [first_kernel // 2, 0] * 2}
    attrs = {"strides": [stride, 1], "padding": [padding] * 4, "groups": 40}
    adds = stride == 1 and padding == 2
    body = f"""
        let %a = nn.conv2d(%x, %u, {written(first)});
        let %b = nn.conv2d(%a * {relu6("%a + 3f")} / 6f * 0.5f + 1f, %w, {written(attrs)});
        nn.conv2d(%b * sigmoid(%b), %v){" + %x" * adds}"""
    sample = floats(random, 1, 24, 9, 9)
    program = main_of(body, {"x": sample, **weights})

    def compute(x):
        a = hard_swish(convolve(x, weights["u"], **first)) / 2 + 1
        b = convolve(a, weights["w"], **attrs)
        return convolve(b / (1 + np.exp(-b)), weights["v"], padding=[0] * 4) + (x if adds else 0)

    return program.replace(type_of(sample), "Tensor[(?, 24, ?, ?), float32]"), weights, compute


@pytest.mark.parametrize(("first_kernel", "padding", "stride"), [(1, 2, 1), (3, 2, 2), (1, 0, 1)])
def test_block_of_unknown_size(first_kernel, padding, stride):
    random = np.random.RandomState(3)
    program, weights, compute = block_of_unknown_size(random, first_kernel, padding, stride)
    assert_planned(plan_of(program, weights), {"[direct+depthwise+pointwise by rows,": 1})
    for shape in (2, 24, 23, 45), (3, 24, 7, 6), (1, 24, 5, 4100):
        x = floats(random, *shape)
        alone, shared = (run(program, {"x": x}, weights, ["--threads", n]) for n in (1, 3))
        assert_close(alone, [compute(x)])
        assert alone[0].tobytes() == shared[0].tobytes()


@pytest.mark.parametrize("shape", [(0, 24, 8, 30), (1, 24, 0, 30), (1, 24, 8, 0)])
def test_block_on_an_empty_image(shape):
    program, weights, _ = block_of_unknown_size(np.random.RandomState(4), 1, 4, 1)
    inputs = {"x": np.zeros(shape, "float32")}
    assert_close(run(program, inputs, weights), run(program, inputs, weights, ["-O0"]))


def test_block_reports_the_stage_that_does_not_fit():
    program, weights, _ = block_of_unknown_size(np.random.RandomState(5), 1, 0, 1)
    assert_fails_as_unoptimised(program, {"x": np.zeros((1, 24, 3, 30), "float32")}, weights)


def test_blocks_end_where_the_image_is_narrow():
    random = np.random.RandomState(6)
    x = floats(random, 1, 16, 12, 40)
    shapes = {"a": (16, 1, 3, 3), "b": (32, 16, 1, 1), "c": (32, 1, 3, 3), "d": (64, 32, 1, 1)}
    weights = {name: floats(random, *shape) for name, shape in shapes.items()}
    body, image = "%x", x
    for name, w in weights.items():
        attrs = {"padding": [w.shape[2] // 2] * 4, "groups": image.shape[1] // w.shape[1]}
        body = f"nn.relu(nn.conv2d({body}, %{name}, {written(attrs)}))"
        image = np.maximum(convolve(image, w, **attrs), 0)
    plan = ["[depthwise, ", "[direct+depthwise+pointwise by rows,"]
    check_tuned(body, image, {"x": x}, weights, plan)
