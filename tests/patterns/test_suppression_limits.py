"""Suppression stops at the last survivor that is read."""

import re

import numpy as np
import pytest
from command import assert_same, main_of, run, tvmlite

RANDOM = np.random.default_rng(2)
CORNERS = RANDOM.uniform(0, 60, (1, 2000, 2))
INPUTS = {
    "boxes": np.float32(np.concatenate([CORNERS, CORNERS + 5], -1)),
    "scores": np.float32(RANDOM.uniform(0, 1, (1, 2, 2000)) * [[0.505], [1]]),
    "flag": np.bool_(True),
}
KEEP = "squeeze(take(%rows, [2], axis=1), axis=[1])"


def head(value, end, more=""):
    return f"strided_slice({value}, begin=[0], end=[{end}], axes=[0]{more})"


@pytest.mark.parametrize(
    "use, limit",
    [
        (head("%rows", 30), 30),
        (head(KEEP, 30), 30),
        (head("reshape(strided_slice(%rows, begin=[2], end=[3], axes=[1]), newshape=[-1])", 9), 9),
        (
            head(
                f'(if (%flag) {{ ({KEEP},) }} else {{ (zeros(shape=[0], dtype="int64"),) }}).0', 40
            ),
            40,
        ),
        (f"({head('%rows', 30)}, {head(KEEP, 50, ', strides=[2]')})", 50),
        (head("%rows", 7000), 5000),
        (head("%rows", -3), 5000),
        (head("reshape(%rows, newshape=[-1, 1])", 30), 5000),
        (head("take(%rows, [70], axis=0)", 30), 5000),
        ("strided_slice(%rows, begin=[-3], end=[900], axes=[0])", 5000),
        ("strided_slice(%rows, begin=[90], end=[30], strides=[-1], axes=[0])", 5000),
        ('strided_slice(%rows, begin=[90], end=[30], axes=[0], slice_mode="size")', 5000),
        (f"({head('%rows', 30)}, shape_of(%rows))", 5000),
    ],
)
def test_limit(use, limit):
    body = f"let %rows = vision.select_boxes(%boxes, %scores, 5000, 0.4f, 0.5f); {use}"
    program = main_of(body, INPUTS)
    listing = tvmlite("dis", "-", stdin=program).stdout
    register = re.search(r"vision.select_boxes \w+, \w+, (\w+)", listing)[1]
    assert re.search(rf"{register} = constant .*\b{limit}(i64)?\b", listing), listing
    assert_same(run(program, INPUTS), run(program, INPUTS, flags=["-O0"]), 0, 0)
