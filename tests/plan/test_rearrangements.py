"""Runs of transposes, reshapes, slices and concatenations move each element once."""

import numpy as np
import pytest
from command import assert_same, main_of, run
from tuned import (
    INSTRUCTION_SETS,
    assert_fails_as_unoptimised,
    assert_planned,
    count_steps,
    floats,
    plan_of,
    with_unknown_batch,
)
from windows import call

RANDOM = np.random.default_rng(0)


def sliced(text, axis, begin, end, step=1):
    return call("strided_slice", text, begin=[begin], end=[end], strides=[step], axes=[axis])


def joined(axis, *texts):
    return f"concatenate(({', '.join(texts)}), axis={axis})"


def check_one_step(body, expected, x):
    known = main_of(body, {"x": x})
    for program in known, with_unknown_batch(known, {"x": x}):
        assert_planned(plan_of(program), {"-> *Tensor": 1})
        for name in INSTRUCTION_SETS:
            assert_same(run(program, {"x": x}, env={"TVMLITE_SIMD": name}), expected, 0, 0)


def test_pixels_gathered_into_channels():
    x = floats(RANDOM, 1, 3, 96, 70)
    rows = "".join(f"let %r{y} = {sliced('%x', 2, y, 999, 2)};" for y in (0, 1))
    corners = [(0, 0), (1, 0), (0, 1), (1, 1)]
    parts = joined(1, *(sliced(f"%r{y}", 3, column, 999, 2) for y, column in corners))
    expected = np.hstack([x[..., y::2, column::2] for y, column in corners])
    body = f"{rows} transpose({parts}, axes=[0, 2, 3, 1])"
    check_one_step(body, expected.transpose(0, 2, 3, 1), x)


def test_a_roll_and_a_partition_into_windows():
    x = floats(RANDOM, 1, 28, 28, 24)
    body = f"""let %y = {joined(1, sliced("%x", 1, 3, 28), sliced("%x", 1, 0, 3))};
    let %z = {joined(2, sliced("%y", 2, 3, 28), sliced("%y", 2, 0, 3))};
    transpose(reshape(%z, newshape=[1, 4, 7, 4, 7, 24]), axes=[0, 1, 3, 2, 4, 5])"""
    rolled = np.roll(x, (-3, -3), (1, 2))
    check_one_step(body, rolled.reshape(1, 4, 7, 4, 7, 24).swapaxes(2, 3), x)


@pytest.mark.parametrize("groups", [2, 3, 4])
def test_interleaved_channels(groups):
    x = floats(RANDOM, 200, 19 * groups)
    body = f"""let %y = reshape(transpose(%x), newshape=[{groups}, 19, 200]);
    transpose(reshape(transpose(%y, axes=[1, 0, 2]), newshape=[-1, 200]))"""
    check_one_step(body, x.reshape(200, groups, 19).swapaxes(1, 2).reshape(x.shape), x)


def test_a_growing_concatenation_is_copied_once():
    x = floats(RANDOM, 40, 36, 2)
    body = "-%x"
    for factor in range(4):
        body = joined(1, f"%x * {factor + 2}f", body)
    program = with_unknown_batch(main_of(body, {"x": x}), {"x": x})
    assert_planned(plan_of(program), {"^concatenate": 1})
    assert_same(run(program, {"x": x}), np.hstack([x * 5, x * 4, x * 3, x * 2, -x]))


def test_an_error_names_the_member():
    x = floats(RANDOM, 5, 7)
    body = "transpose(reshape(transpose(%x), newshape=[2, -1]))"
    program = main_of(body, {"x": x}, ["x"])
    assert_planned(plan_of(program), ["^transpose+reshape+transpose"])
    assert_fails_as_unoptimised(program, {"x": x})


def random_shape(random, count):
    shape = [1] * random.integers(2, 6)
    for prime in 2, 3, 5, 7:
        while count and count % prime == 0:
            shape[random.integers(len(shape))] *= prime
            count //= prime
    shape[0] *= count
    return shape


def random_slice(random, text, array, axis):
    size = array.shape[axis]
    begin, step = int(random.integers(size // 2 + 1)), int(random.choice([1, 1, 2, -1]))
    begin, end = (begin, size) if step > 0 else (size - 1 - begin, -size - 1)
    return sliced(text, axis, begin, end, step), array[
        (slice(None),) * axis + (slice(begin, end, step),)
    ]


def random_move(random, text, array):
    kind, axis = random.integers(4), int(random.integers(array.ndim))
    if kind == 0:
        axes = random.permutation(array.ndim).tolist()
        return call("transpose", text, axes=axes), array.transpose(axes)
    if kind == 1 and array.size:
        shape = random_shape(random, array.size)
        return call("reshape", text, newshape=shape), array.reshape(shape)
    if kind == 2:
        return random_slice(random, text, array, axis)
    texts, arrays = zip(*(random_slice(random, text, array, axis) for _ in range(2)))
    return joined(axis, *texts), np.concatenate(arrays, axis)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_random_runs(dtype):
    random = np.random.default_rng(1)
    x = random.integers(-99, 99, (6, 20, 14, 12)).astype(dtype)
    lines, expected = [], []
    for run_number in range(60):
        text, array = "%x", x
        for step in range(random.integers(2, 8)):
            move, array = random_move(random, text, array)
            text = f"%v{run_number}_{step}"
            lines.append(f"let {text} = {move};")
        lines.append(f"let %r{run_number} = {text};")
        expected.append(array)
    body = "\n".join(lines) + f"({', '.join(f'%r{i}' for i in range(60))})"
    for dynamic in (), ["x"]:
        program = main_of(body, {"x": x}, dynamic)
        assert count_steps(plan_of(program), "^*+concatenate") >= 5
        assert_same(run(program, {"x": x}, flags=["--threads", 2]), expected, 0, 0)
