"""Operators on lists of coordinates."""

import numpy as np
import pytest
from arrays import check_each, sample
from command import EXIT_REFUSED, EXIT_RUNTIME, check, check_fails


def test_argwhere():
    inputs = {
        "dense": sample("bool", 7, 1, 50, 9),
        "sparse": sample("uint8", 300, 20, 3) // 255,
        "flat": sample("uint8", 3001) // 250,
        "special": np.float32([0, -0.0, np.nan, 1e-45]),
        "empty": sample("int32", 2, 0),
        "scalar": np.int64(3),
    }
    cases = {f"argwhere(%{name})": np.argwhere(x).astype("int32") for name, x in inputs.items()}
    check_each(cases, **inputs)


def test_unravel_index_and_invert_permutation():
    order = np.random.default_rng(1).permutation(60).astype("int16")
    cases = {
        "unravel_index(%order, %shape)": np.int16(np.unravel_index(order, (3, 4, 5))),
        "unravel_index(-1, %shape)": np.int32([2, 3, 4]),
        "invert_permutation(%order)": np.argsort(order).astype("int16"),
    }
    check_each(cases, order=order, shape=np.int64([3, 4, 5]))


def test_sparse_to_dense():
    cases = {
        "sparse_to_dense(%pairs, %v, 9, output_shape=[2, 2])": np.float32([[9, 2], [3, 9]]),
        "dyn.sparse_to_dense(%pairs, %v, 0f, %shape)": np.float32([[0, 2, 0], [3, 0, 0]]),
        "sparse_to_dense(%shape, 7, 0, output_shape=[4])": np.int32([0, 0, 7, 7]),
        "sparse_to_dense(1, 7, 0, output_shape=[2])": np.int32([0, 7]),
    }
    pairs, shape = np.int64([[1, 0], [0, 1], [1, 0]]), np.int32([2, 3])
    check_each(cases, fixed=["shape"], pairs=pairs, v=np.float32([1, 2, 3]), shape=shape)


def test_sparse_reshape():
    dense = sample("bool", 2, 3, 6)
    expected = [np.argwhere(dense.reshape(9, 4)), np.int32([9, 4])]
    shapes = {"old": np.int64(dense.shape), "new": np.int32([9, -1])}
    check("sparse_reshape(%i, %old, %new)", expected, i=np.argwhere(dense), **shapes)


@pytest.mark.parametrize(
    "given, indices, values, was_empty",
    [
        (
            [[2, 5], [0, 1], [2, 3]],
            [[0, 1], [1, 0], [2, 5], [2, 3], [3, 0]],
            [1, 9, 0, 2, 9],
            [1, 3],
        ),
        ([], [[0, 0], [1, 0], [2, 0], [3, 0]], [9, 9, 9, 9], [0, 1, 2, 3]),
    ],
)
def test_sparse_fill_empty_rows(given, indices, values, was_empty):
    expected = [np.int64(indices), np.int64(values), np.int64(np.isin(range(4), was_empty))]
    inputs = {"i": np.int32(given).reshape(-1, 2), "v": np.arange(len(given))}
    check("sparse_fill_empty_rows(%i, %v, %shape, 9)", expected, shape=np.int64([4, 6]), **inputs)


@pytest.mark.parametrize(
    "body, status, mentions",
    [
        ("unravel_index(4, %n)", EXIT_RUNTIME, "index 4 is outside axis 0 of size 4"),
        ("invert_permutation(%n)", EXIT_RUNTIME, "index 2 is outside"),
        ("invert_permutation(subtract(%n, 1))", EXIT_RUNTIME, "index 1 twice"),
        ("sparse_to_dense(%i, 1, 0, output_shape=[3, 2])", EXIT_RUNTIME, "axis 1 of size 2"),
        ("sparse_to_dense(%i, 1, 0, output_shape=[3])", EXIT_REFUSED, "number of coordinates"),
        ("sparse_reshape(%i, %n, add(%n, 1))", EXIT_RUNTIME, "as many elements"),
        ("sparse_fill_empty_rows(%i, %n, %n, 0)", EXIT_RUNTIME, "index 2 is outside axis 0"),
    ],
)
def test_errors(body, status, mentions):
    check_fails(body, status, mentions, i=np.int32([[0, 1], [2, 2]]), n=np.int32([2, 2]))
