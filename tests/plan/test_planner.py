"""What the planner must preserve: results, and errors with their words and places."""

import numpy as np
import pytest
from command import EXIT_RUNTIME, assert_same, attempt, main_of, run
from tuned import assert_planned, count_steps, plan_of

IMAGES = "%x: Tensor[(?, 16, ?, ?), float32], %y: Tensor[(?, 16, ?, ?), float32]"


@pytest.mark.parametrize(
    ("body", "height", "words"),
    [
        ("nn.relu(nn.conv2d(%x, %w) + %y)", 6, "(1, 16, 4, 5) and (1, 16, 6, 7)"),
        (
            "nn.relu(nn.conv2d(%x, %w) + %y)",
            2,
            "in nn.conv2d(Tensor[(1, 16, 2, 7), float32], Tensor[(16, 16, 3, 3)",
        ),
        ("concatenate((nn.conv2d(%x, %w), %y), axis=1)", 6, "concatenate"),
        ("abs(exp(%x) * 2f - %y)", 5, "in subtract("),
    ],
)
def test_a_late_shape_error_reads_as_on_the_plain_path(body, height, words):
    program = f"def @main({IMAGES}, %w: Tensor[(16, 16, 3, 3), float32]) {{ {body} }}"
    inputs = {"x": np.ones((1, 16, height, 7), "float32"), "y": np.ones((1, 16, 6, 7), "float32")}
    weights = {"w": np.ones((16, 16, 3, 3), "float32")}
    step = "[direct, channels last" if "conv2d" in body else "^exp+multiply+subtract+abs"
    assert_planned(plan_of(program, weights), [step])
    messages = []
    for flags in (["-O0"], []):
        done, _ = attempt(program, inputs, weights, flags)
        assert done.returncode == EXIT_RUNTIME
        messages.append([line.split("prog.tir")[-1] for line in done.stderr.splitlines()])
    assert messages[0] == messages[1]
    assert words in done.stderr


def test_a_fault_in_bound_weights_waits_for_its_branch():
    weights = {"w": np.zeros(20, "int32")}
    program = main_of("if (%c) { 1 / %w } else { %w + 1 }", {"c": np.array(True), **weights})
    assert_planned(plan_of(program, weights), {"^divide": 1, "^add": 0})
    assert_same(run(program, {"c": np.array(False)}, weights), np.ones(20, "int32"))
    done, _ = attempt(program, {"c": np.array(True)}, weights)
    assert done.returncode == EXIT_RUNTIME
    assert "division by zero" in done.stderr


@pytest.mark.parametrize("size", [1, 7, 256, 257, 1031, 70001, 3200003])
def test_a_chain_keeps_its_order_and_rounding(size):
    random = np.random.RandomState(size)
    x, y = (random.uniform(-2, 2, size).astype("float32") for _ in range(2))
    x[size // 2] = np.nan
    body = """%0 = nn.relu(%x * 1.5f + 0.25f) * %y;
      %1 = 3f / (abs(0.5f - %0) + 1f);
      negative(maximum(%y / (floor(%1 * %1) + 2f), minimum(%0, clip(%1, a_min=1f, a_max=2f))))"""
    one = np.float32(1)
    first = np.maximum(x * (one * 3 / 2) + one / 4, 0) * y
    second = one * 3 / (abs(one / 2 - first) + one)
    expected = -np.maximum(
        y / (np.floor(second * second) + one * 2), np.minimum(first, second.clip(1, 2))
    )
    inputs = {"x": x, "y": y}
    # The shortest are not worth fusing.
    assert count_steps(plan_of(main_of(body, inputs)), "->") == (1 if size > 256 else 16)
    assert_same(run(main_of(body, inputs), inputs), expected.astype("float32"), rtol=0, atol=0)


def test_a_loop_may_swap_keep_and_repeat_its_parameters():
    vector = "Tensor[(3), int32]"
    program = f"""
    def @go(%n: int32, %a: {vector}, %b: {vector}, %c: {vector}, %d: {vector}) -> {vector} {{
      if (%n == 0) {{ %a * 1000 + %b * 10 + %d }} else {{ @go(%n - 1, %b, %a + %d, %c, %c) }}
    }}
    def @main(%x: {vector}) {{ @go(5, %x, %x * 2, %x * 3, %x * 4) }}"""
    assert_planned(plan_of(program), ["^repeat"])
    x = np.array([1, 2, 3], "int32")
    a, b, c, d = x, x * 2, x * 3, x * 4
    for _ in range(5):
        a, b, d = b, a + d, c
    assert_same(run(program, {"x": x}), a * 1000 + b * 10 + d)
