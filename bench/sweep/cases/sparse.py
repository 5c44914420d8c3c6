"""Sparse products, beside the dense product that a peer would do instead."""

from collections.abc import Iterator

import numpy as np

from bench.sweep.case import Case, Operand, constant, onnx


def product(rows: int, depth: int, units: int) -> Case:
    random = np.random.default_rng(0)
    matrix = np.where(random.random((units, depth)) < 0.05, random.random((units, depth)), 0)
    starts = np.cumsum([0, *np.count_nonzero(matrix, axis=1)])
    compressed = [
        constant(matrix[matrix != 0], "float32"),
        constant(matrix.nonzero()[1], "int32"),
        constant(starts, "int32"),
    ]
    node = onnx.MatMul("a", matrix.T.astype(np.float32))
    operands = [Operand((rows, depth)), *compressed]
    return Case("sparse", "nn.sparse_dense(%a, %b, %c, %d)", operands, onnx=node)


def cases() -> Iterator[Case]:
    yield product(1, 523, 301)
    yield product(32, 523, 301)
    yield product(5, 1009, 523)
    yield product(211, 157, 263)
