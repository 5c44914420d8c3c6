"""Functions, arithmetic, comparisons, casts and selections."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from bench.sweep.case import FLOATS, INTEGERS, NUMBERS, Case, Node, Operand, Shape, constant, onnx

SMALL, LARGE = (3, 7, 53), (19, 101, 131)
POSITIVE, UNIT, OVER_ONE = (0.1, 9), (-0.99, 0.99), (1.1, 9)

Function = Callable[..., Any] | None
Span = tuple[float, float] | None

# Relay's name, NumPy's function, ONNX's operator, the dtypes and the span of the elements.
UNARY: list[tuple[str, Function, str, list[str], Span]] = [
    ("negative", np.negative, "Neg", NUMBERS, None),
    ("abs", np.abs, "Abs", NUMBERS, None),
    ("sign", np.sign, "Sign", NUMBERS, None),
    ("nn.relu", lambda a: np.maximum(a, 0), "Relu", NUMBERS, None),
    ("floor", np.floor, "Floor", FLOATS, None),
    ("ceil", np.ceil, "Ceil", FLOATS, None),
    ("trunc", np.trunc, "", FLOATS, None),
    ("round_even", np.rint, "Round", FLOATS, None),
    ("sqrt", np.sqrt, "Sqrt", FLOATS, POSITIVE),
    ("rsqrt", lambda a: 1 / np.sqrt(a), "", FLOATS, POSITIVE),
    ("isnan", np.isnan, "IsNaN", FLOATS, None),
    ("isinf", np.isinf, "IsInf", FLOATS, None),
    ("bitwise_not", np.invert, "BitwiseNot", INTEGERS, None),
    ("logical_not", np.logical_not, "Not", ["bool"], None),
]
FUNCTIONS: list[tuple[str, Function, str, list[str], Span]] = [
    ("exp", np.exp, "Exp", FLOATS, None),
    ("log", np.log, "Log", FLOATS, POSITIVE),
    ("log2", np.log2, "", FLOATS, POSITIVE),
    ("log10", np.log10, "", FLOATS, POSITIVE),
    ("sigmoid", lambda a: 1 / (1 + np.exp(-a)), "Sigmoid", FLOATS, None),
    ("tanh", np.tanh, "Tanh", FLOATS, None),
    ("erf", None, "Erf", ["float32", "float16"], None),
    ("nn.gelu", None, "Gelu", ["float32", "float16"], None),
    ("sin", np.sin, "Sin", FLOATS, None),
    ("cos", np.cos, "Cos", FLOATS, None),
    ("tan", np.tan, "Tan", FLOATS, UNIT),
    ("asin", np.arcsin, "Asin", FLOATS, UNIT),
    ("acos", np.arccos, "Acos", FLOATS, UNIT),
    ("atan", np.arctan, "Atan", FLOATS, None),
    ("sinh", np.sinh, "Sinh", FLOATS, None),
    ("cosh", np.cosh, "Cosh", FLOATS, None),
    ("asinh", np.arcsinh, "Asinh", FLOATS, None),
    ("acosh", np.arccosh, "Acosh", FLOATS, OVER_ONE),
    ("atanh", np.arctanh, "Atanh", FLOATS, UNIT),
]
BINARY: list[tuple[str, Function, str, list[str], Span]] = [
    ("add", np.add, "Add", NUMBERS, None),
    ("multiply", np.multiply, "Mul", NUMBERS, None),
    ("maximum", np.maximum, "Max", NUMBERS, None),
    ("divide", np.divide, "Div", FLOATS, POSITIVE),
    ("divide", np.floor_divide, "Div", INTEGERS, (1, 100)),
    ("floor_divide", np.floor_divide, "", ["float32", *INTEGERS], (1, 100)),
    ("floor_mod", np.mod, "Mod", INTEGERS, (1, 100)),
    ("mod", np.fmod, "", NUMBERS, (1, 100)),
    ("power", np.power, "Pow", [*FLOATS, "int32"], (1, 4)),
    ("bitwise_xor", np.bitwise_xor, "BitwiseXor", INTEGERS, None),
    ("left_shift", np.left_shift, "", INTEGERS, (0, 7)),
    ("right_shift", np.right_shift, "", INTEGERS, (0, 7)),
    ("logical_and", np.logical_and, "And", ["bool"], None),
]
COMPARISONS: list[tuple[str, Function, str, list[str], Span]] = [
    ("less", np.less, "Less", NUMBERS, None),
    ("equal", np.equal, "Equal", NUMBERS, None),
]
BROADCASTS: list[tuple[Shape, Shape]] = [
    (LARGE, ()),
    (LARGE, (131,)),
    (LARGE, (101, 1)),
    ((19, 1, 131), (101, 1)),
    ((32, 37, 7, 7), (37, 1, 1)),
    ((1, 227, 227, 3), (3,)),
    ((50021, 5), (50021, 1)),
    ((7, 1, 13), (11, 1)),
]
CASTS = [
    *(("float32", other) for other in ["float64", "float16", "int32", "int64", "int8", "bool"]),
    *((other, "float32") for other in ["float64", "float16", "int32", "int64", "int8", "bool"]),
    *(("int32", other) for other in ["int64", "int8", "float64", "float16"]),
    *((other, "int32") for other in ["int64", "int8", "float64", "float16"]),
    ("float64", "float16"),
    ("float16", "float64"),
]


def shapes(dtype: str) -> list[Shape]:
    return [SMALL, LARGE] if dtype in ("float32", "int32", "bool") else [LARGE]


def same_shapes() -> Iterator[Case]:
    tables = [("unary", UNARY, "a"), ("function", FUNCTIONS, "a")]
    tables += [("binary", BINARY, "ab"), ("compare", COMPARISONS, "ab")]
    for family, rows, names in tables:
        for name, function, kind, dtypes, span in rows:
            relay = f"{name}({', '.join(f'%{x}' for x in names)})"
            node = Node(kind, *names) if kind else None
            for dtype in dtypes:
                for shape in shapes(dtype):
                    operands = [Operand(shape, dtype, span)] * len(names)
                    yield Case(family, relay, operands, function, node)


def broadcasts() -> Iterator[Case]:
    for pair in BROADCASTS:
        for dtype in NUMBERS:
            operands = [Operand(shape, dtype) for shape in pair]
            yield Case("broadcast", "%a - %b", operands, np.subtract, onnx.Sub("a", "b"))
        operands = [Operand(shape) for shape in pair]
        yield Case("broadcast", "%a > %b", operands, np.greater, onnx.Greater("a", "b"))


def scalar_divisions() -> Iterator[Case]:
    for dtype in ["uint8", "int8", "int16", "int32", "int64"]:
        operands = [Operand(LARGE, dtype, (0, 127)), constant(7, dtype)]
        yield Case("binary", "divide(%a, %b)", operands, np.floor_divide, onnx.Div("a", "b"))
        operands = [Operand(LARGE, dtype), Operand((), dtype, (3, 100))]
        yield Case("binary", "floor_divide(%a, %b)", operands, np.floor_divide)
        yield Case("binary", "floor_mod(%a, %b)", operands, np.mod, onnx.Mod("a", "b"))


def casts() -> Iterator[Case]:
    for source, target in CASTS:
        relay = f'cast(%a, dtype="{target}")'
        node = onnx.Cast("a", to=np_dtype_to_tensor_dtype(np.dtype(target)))
        for shape in shapes(source):
            function = partial(np.array, dtype=target)
            yield Case("cast", relay, [Operand(shape, source)], function, node)


def selections(shape: Shape, dtype: str) -> Iterator[Case]:
    data = Operand(shape, dtype)
    for mask, other in [(shape, shape), (shape[1:], ())]:
        operands = [Operand(mask, "bool"), data, Operand(other, dtype)]
        yield Case("select", "where(%a, %b, %c)", operands, np.where, onnx.Where("a", "b", "c"))
    low, high = np.array([-1, 2], dtype)
    clip = onnx.Clip("a", low, high)
    yield Case("select", "clip(%a, a_min=-1, a_max=2)", [data], lambda a: a.clip(low, high), clip)
    if dtype in FLOATS:
        yield Case(
            "select",
            "nn.leaky_relu(%a, alpha=0.125)",
            [data],
            lambda a: np.maximum(a, a * 0.125),
            onnx.LeakyRelu("a", alpha=0.125),
        )
        yield Case(
            "select",
            "nn.prelu(%a, %b, axis=2)",
            [data, Operand(shape[2:], dtype)],
            lambda a, b: np.where(a < 0, a * b, a),
            onnx.PRelu("a", "b"),
        )


def cases() -> Iterator[Case]:
    yield from same_shapes()
    yield from broadcasts()
    yield from scalar_divisions()
    yield from casts()
    for dtype in NUMBERS:
        for shape in shapes(dtype):
            yield from selections(shape, dtype)
