"""Sparse operators, against the same arithmetic on dense matrices."""

import numpy as np
import pytest
from command import EXIT_REFUSED, EXIT_RUNTIME, check, check_fails, main_of, run

SPARSE = "%values, %indices, %indptr"


def dense(*shape, dtype="float32"):
    return np.random.default_rng(4).integers(-5, 6, shape).astype(dtype)


def thinned(rows, columns, block=(1, 1), dtype="float32"):
    kept = np.random.default_rng(5).random((rows // block[0], columns // block[1])) < 0.4
    kept[1] = False
    return dense(rows, columns, dtype=dtype) * np.kron(kept, np.ones(block)).astype(dtype)


def compressed(matrix, block=()):
    height, width = (*block, 1, 1)[:2]
    blocks = matrix.reshape(len(matrix) // height, height, -1, width).swapaxes(1, 2)
    kept = blocks.any((2, 3))
    return {
        "values": blocks[kept].reshape(-1, *block),
        "indices": kept.nonzero()[1].astype("int32"),
        "indptr": np.cumsum([0, *kept.sum(1)]).astype("int32"),
    }


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8", "int64"])
@pytest.mark.parametrize("block", [(), (3, 2)])
def test_sparse_dense(block, dtype):
    x, matrix = dense(5, 8, dtype=dtype), thinned(12, 8, block or (1, 1), dtype)
    check(
        f"(nn.sparse_dense(%x, {SPARSE}), nn.sparse_dense(%x, {SPARSE}, sparse_lhs=True))",
        [x @ matrix.T, matrix @ x.T],
        x=x,
        **compressed(matrix, block),
    )


@pytest.mark.parametrize("rows", [1, 3, 8])
def test_sparse_dense_of_few_rows(rows):
    x, matrix = dense(rows, 57), thinned(9, 57)
    check(f"nn.sparse_dense(%x, {SPARSE})", x @ matrix.T, x=x, **compressed(matrix))


@pytest.mark.parametrize("rows", [1, 9])
def test_a_long_sparse_row_is_summed_accurately(rows):
    x, matrix = np.ones((rows, 200_000), "float32"), np.full((1, 200_000), 0.1, "float32")
    inputs = {"x": x, **compressed(matrix)}
    [result] = run(main_of(f"nn.sparse_dense(%x, {SPARSE})", inputs), inputs)
    np.testing.assert_allclose(result, np.full((rows, 1), 20_000), rtol=2e-5)


def test_sparse_dense_of_many_rows_and_of_no_entries():
    x, matrix = dense(2500, 6), thinned(4, 6)
    for each in (matrix, matrix * 0):
        check(f"nn.sparse_dense(%x, {SPARSE})", x @ each.T, x=x, **compressed(each))


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize(("size", "block"), [(1, (2,)), (1, (2, 2)), (3, (2, 1))])
def test_sparse_conv2d(layout, size, block):
    x, matrix = dense(2, 4, 5, 6), thinned(6, 4 * size * size, (*block, 1)[:2])
    padded = np.pad(x, [(0, 0), (0, 0), (size // 2,) * 2, (size // 2,) * 2])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))
    if layout == "NCHW":
        expected = np.einsum("nchwij,ocij->nohw", windows, matrix.reshape(6, 4, size, size))
    else:
        expected = np.einsum("nchwij,oijc->nhwo", windows, matrix.reshape(6, size, size, 4))
        x = x.transpose(0, 2, 3, 1).copy()
    check(
        f'nn.sparse_conv2d(%x, {SPARSE}, layout="{layout}", kernel_size=[{size}, {size}])',
        expected,
        x=x,
        **compressed(matrix, block),
    )


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_sparse_add(dtype):
    x, matrix = dense(4, 7, dtype=dtype), thinned(4, 7, dtype=dtype)
    check(f"nn.sparse_add(%x, {SPARSE})", x + matrix, x=x, **compressed(matrix))


def test_repeated_and_negative_indices_add_up():
    parts = dict(values=np.float32([1, 2]), indices=np.int64([2, -1]), indptr=np.int64([0, 2]))
    check(f"nn.sparse_add(%x, {SPARSE})", np.float32([[0, 0, 3]]), x=np.zeros((1, 3), "f"), **parts)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_sparse_transpose(dtype):
    matrix = thinned(7, 7, dtype=dtype)
    expected = list(compressed(matrix.T).values())
    check(f"nn.sparse_transpose({SPARSE})", expected, **compressed(matrix))


@pytest.mark.parametrize(
    "call", ["nn.sparse_dense(%x, {})", "nn.sparse_add(%x, {})", "nn.sparse_transpose({})"]
)
@pytest.mark.parametrize(
    ("indices", "indptr", "mentions"),
    [
        ([0, 2], [0, 1, 2], "element [1] of indices"),
        ([0, 1], [0, 2, 1], "element [2] of indptr"),
        ([0, 1], [0, 1, 3], "element [2] of indptr"),
        ([0, 1], [-1, 1, 2], "element [0] of indptr"),
    ],
)
def test_damaged_structure(call, indices, indptr, mentions):
    parts = dict(values=dense(2), indices=np.int32(indices), indptr=np.int32(indptr))
    check_fails(call.format(SPARSE), EXIT_RUNTIME, mentions, x=dense(2, 2), **parts)


@pytest.mark.parametrize(
    ("body", "mentions"),
    [
        ("nn.sparse_dense(%x, %values, %indptr, %indptr)", "number of indices"),
        ("nn.sparse_dense(%x, %image, %indices, %indptr)", "rank"),
        (f"nn.sparse_add(%x, {SPARSE})", "rows"),
        (f"nn.sparse_conv2d(%image, {SPARSE}, kernel_size=[2, 2])", "kernel_size"),
    ],
)
def test_refusals(body, mentions):
    parts = dict(values=dense(2), indices=np.int32([0, 1]), indptr=np.int32([0, 1, 2]))
    check_fails(body, EXIT_REFUSED, mentions, x=dense(3, 2), image=dense(1, 2, 2, 2), **parts)
