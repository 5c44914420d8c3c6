"""The terms in which a case of the sweep is written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bench.tensors import Array

FLOATS = ["float32", "float64", "float16"]
INTEGERS = ["int32", "int8"]
NUMBERS = [*FLOATS, *INTEGERS]

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Operand:
    """A tensor whose elements are made when its case runs."""

    shape: Shape
    dtype: str = "float32"
    # Elements are drawn evenly from [low, high). Integers default to a wider span than floats.
    span: tuple[float, float] | None = None
    # A weight is known to the runtimes before the first call.
    is_weight: bool = False
    # Makes the elements instead, where they need a structure.
    make: Callable[[np.random.Generator], Array] | None = None

    def values(self, random: np.random.Generator) -> Array:
        if self.make:
            return self.make(random).astype(self.dtype).reshape(self.shape)
        if self.dtype in FLOATS:
            low, high = self.span or (-3, 3)
            return np.asarray(random.uniform(low, high, self.shape), self.dtype)
        low, high = self.span or ((0, 2) if self.dtype == "bool" else (-100, 100))
        return np.asarray(random.integers(int(low), int(high), self.shape)).astype(self.dtype)


def weight(shape: Shape, dtype: str = "float32", span: tuple[float, float] = (-1, 1)) -> Operand:
    return Operand(shape, dtype, span, is_weight=True)


def constant(value: Any, dtype: str) -> Operand:
    """A weight with the given elements."""
    array = np.asarray(value, dtype)
    return Operand(array.shape, dtype, is_weight=True, make=lambda _: array)


class Node:
    """A call of an ONNX operator.

    An operand is another node, the name of one of the case's operands, "" for one that is left out,
    or the elements of a constant.
    """

    def __init__(self, kind: str, *operands: Any, outputs: int = 1, **attributes: Any) -> None:
        self.kind, self.operands, self.attributes = kind, operands, attributes
        self.outputs = outputs


class Nodes:
    """`onnx.Add("a", "b")` is `Node("Add", "a", "b")`."""

    def __getattr__(self, kind: str) -> Callable[..., Node]:
        return partial(Node, kind)


onnx = Nodes()


@dataclass(frozen=True)
class Case:
    """One job, written for each runtime that can do it. Its operands are named a, b, c...."""

    family: str
    relay: str
    operands: Sequence[Operand]
    numpy: Callable[..., Any] | None = None
    onnx: Node | None = None
    # Replaces the usual bound on the error, as a share of the result's largest element.
    tolerance: float | None = None

    @property
    def dtype(self) -> str:
        """That of the first operand which is not a mask."""
        return next((x.dtype for x in self.operands if x.dtype != "bool"), "bool")

    @property
    def title(self) -> str:
        shapes = ("x".join(map(str, x.shape)) or "scalar" for x in self.operands)
        return f"`{self.relay}` of {', '.join(shapes)}"
