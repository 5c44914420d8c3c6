"""A step remembers its last shapes, which must never stand in for others, or for values."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tvmlite

OUTER_SUM = """def @main(%a: Tensor[(?, ?), int32], %b: Tensor[(?, ?), int32]) {
  transpose(%a + %b)
}"""


def ramp(*shape):
    return np.arange(np.prod(shape), dtype="int32").reshape(shape)


def is_right(module, first, second):
    a, b = ramp(*first), ramp(*second)
    return np.array_equal(module(a, b), (a + b).T)


def test_shapes_repeat_change_and_fail():
    module = tvmlite.compile(OUTER_SUM)
    for shapes in [((0, 0), (0, 0)), ((2, 1), (1, 3)), ((1, 2), (3, 1)), ((2, 1), (1, 0))] * 2:
        assert is_right(module, *shapes) and is_right(module, *shapes)
        for _ in range(2):
            with pytest.raises(tvmlite.Error, match=r"found \(2, 2\) and \(3, 1\)"):
                module(ramp(2, 2), ramp(3, 1))
        assert is_right(module, *shapes)


def test_values_change_under_the_same_shapes():
    module = tvmlite.compile(
        """def @main(%x: Tensor[(?), int32], %shape: Tensor[(2), int32]) {
          (dyn.reshape(%x, %shape), argwhere(%x < take(%shape, 0)))
        }"""
    )
    for shape in [(2, 6), (2, 6), (4, 3), (2, 6)]:
        reshaped, found = module(ramp(12), np.int32(shape))
        assert reshaped.shape == shape and len(found) == shape[0]


def test_threads_disagree_about_shapes():
    module = tvmlite.compile(OUTER_SUM, threads=1)

    def call_often(size):
        return all(is_right(module, (size, 1), (1, 9 - size + i // 4 % 2)) for i in range(500))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(call_often, range(1, 5)))
