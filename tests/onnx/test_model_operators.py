"""The basic ONNX operators against NumPy, above all where Relay's namesakes differ."""

import math

import numpy as np
import pytest
from command import EXIT_RUNTIME
from direct_sums import softmax
from onnx_model import attempt_model, check_node, check_node_fails, graph, model, node, values_like

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((2, 4, 3), "float32")
M = RANDOM.standard_normal((3, 5), "float32")
ROW, COLUMN, CHANNELS = M[0], M[:, 0], X[0, :, 0]
EMPTY = np.zeros((2, 0), "float32")
BYTES = RANDOM.integers(0, 256, (2, 4, 3), "uint8")
WEIGHT_BYTES = RANDOM.integers(-128, 128, (3, 5), "int8")
f32, i32, i64 = np.float32, np.int32, np.int64
ERF = np.vectorize(math.erf, otypes=["float32"])


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + f32(1e-5))


def case(op_type, inputs, expected, **options):
    return pytest.param(op_type, inputs, expected, options, id=op_type)


ELEMENTWISE = [
    case("Round", [f32([0.5, 1.5, 2.5, -2.5] * 9)], f32([0, 2, 2, -2] * 9)),
    case("Round", [np.float64([0.5, -3.5])], np.float64([0, -4])),
    case("Mod", [i32([-7, 7]), i32([3, -3])], i32([2, -2])),
    case("Mod", [i32([-7, 7]), i32([3, -3])], i32([-1, 1]), fmod=1),
    case("Pow", [i32([4, 9]), f32(0.5)], i32([2, 3])),
    case("Pow", [X, i64(2)], X * X),
    case("Mean", [X, COLUMN, X], (2 * X + COLUMN) / 3),
    case("Clip", [X, None, f32(0.5)], np.minimum(X, f32(0.5)), fixed=[2]),
    case("Clip", [X, f32(1), f32(-1)], np.full_like(X, -1), fixed=[1, 2]),
    case("Clip", [i64([0, 2**60 + 3]), i64(2**60 + 1)], i64([1, 3]) + 2**60, fixed=[1]),
    case("Clip", [X], X.clip(-0.5, 1), opset=10, min=-0.5, max=1.0),
    case("IsInf", [f32([np.inf, -np.inf, 1])], np.array([False, True, False]), detect_positive=0),
    case("BitShift", [BYTES, np.uint8(2)], BYTES >> 2, direction="RIGHT"),
    case("Cast", [X * 9], (X * 9).astype("int8"), to=3),
    case("Softplus", [f32([-40, 0, 200])], f32([math.exp(-40), math.log(2), 200]), atol=0),
    case("Gelu", [X], X * (1 + ERF(X / f32(2**0.5))) / 2),
    case("Elu", [X], np.where(X > 0, X, 2 * np.expm1(X)), alpha=2.0),
    case("Celu", [X], np.where(X > 0, X, 2 * np.expm1(X / 2)), alpha=2.0),
    case("HardSwish", [X * 4], X * 4 * (X * 4 / 6 + 0.5).clip(0, 1)),
    case("Shrink", [i32([-5, 1, 5])], i32([-3, 0, 3]), bias=2.0, lambd=1.5),
    case("Swish", [X], X / (1 + np.exp(-X)), opset=24),
    case("Swish", [X], X / (1 + np.exp(-2 * X)), opset=24, alpha=2.0),
    case("Selu", [X], 3 * np.where(X > 0, X, 2 * np.expm1(X)), alpha=2.0, gamma=3.0),
    case("HardSigmoid", [X * 4], (X * 4 / 5 + f32(0.25)).clip(0, 1), beta=0.25),
    case("Mish", [X], X * np.tanh(np.log1p(np.exp(X)))),
    case("Softsign", [X], X / (1 + abs(X))),
    case("ThresholdedRelu", [f32([-1, 0.5, 0.75])], f32([0, 0, 0.75]), alpha=0.5),
    case("Reciprocal", [X], 1 / X),
    case("CastLike", [X * 9, i32(0)], (X * 9).astype("int32")),
    case("Dropout", [X, f32(0.9)], [X, np.ones(X.shape, bool)], fixed=[1]),
]
SHAPES = [
    case("Constant", [], M, value=M),
    case("Constant", [], i64(-3), value_int=-3),
    case("Constant", [], f32(0.5), value_float=0.5),
    case("Constant", [], i64([4, 2**40]), value_ints=[4, 2**40]),
    case("Constant", [], f32([1.5, -2]), value_floats=[1.5, -2.0]),
    case("Size", [X], i64(24)),
    case("Expand", [M, i64([1, 5])], M, fixed=[1]),
    case(
        "ReverseSequence",
        [i32([[1, 2, 3], [4, 5, 6]]), i64([2, 3])],
        i32([[2, 1, 3], [6, 5, 4]]),
        batch_axis=0,
        time_axis=1,
    ),
    case("Reshape", [X, i64([0, -1, 2])], X.reshape(2, 6, 2), fixed=[1]),
    case("Reshape", [EMPTY, i64([0, 7])], EMPTY.reshape(0, 7), fixed=[1], allowzero=1),
    case("Flatten", [X], X.reshape(1, 24), axis=0),
    case("Flatten", [X], X.reshape(24, 1), axis=3),
    case("Flatten", [EMPTY], EMPTY, axis=-1),
    case("Unsqueeze", [M, i64([-1, 0])], M[None, ..., None], fixed=[1]),
    case("Squeeze", [M[:, None], i64([-2])], M, fixed=[1]),
    case("Transpose", [X], X.T),
    case("Expand", [M[:, :1], i64([2, 1, 4])], M[:, :1] * np.ones((2, 1, 4), f32), fixed=[1]),
    case("Shape", [X], i64([4]), start=-2, end=-1),
    case("ConstantOfShape", [i64([2, 3])], np.full((2, 3), 7, i32), fixed=[0], value=i32([7])),
    case("EyeLike", [M], np.eye(3, 5, -1, "int32"), k=-1, dtype=6),
    case("Range", [i64(9), i64(0), i64(-4)], i64([9, 5, 1]), fixed=[0, 1, 2]),
    case(
        "Slice",
        [X, i64([-1, 1]), i64([-(2**63), 99]), i64([-1, 1]), i64([-2, 1])],
        X[:, 1:, ::-2],
        fixed=[1, 2, 3, 4],
    ),
    case("Slice", [X], X[1:, :2], opset=9, starts=[1, 0], ends=[2, 2]),
    case("Split", [M], [M[:, :2], M[:, 2:4], M[:, 4:]], axis=1, num_outputs=3),
    case("Split", [M, i64([0, 3])], [M[:0], M], fixed=[1]),
    case("Tile", [M, i64([2, 1])], np.tile(M, (2, 1)), fixed=[1]),
    case(
        "Pad",
        [M, i64([1, 2]), None, i64([-1])],
        np.pad(M, [(0, 0), (1, 2)], "wrap"),
        fixed=[1, 3],
        mode="wrap",
    ),
    case("Trilu", [M, i64(1)], np.tril(M, 1), upper=0),
]
INDICES = [
    case("Gather", [X, i64([[-1, 0]])], X[:, [[-1, 0]]], axis=1),
    case("GatherElements", [M, i64([[4], [-5]])], f32([[M[0, 4]], [M[1, 0]]]), axis=1),
    case("GatherND", [X, i64([[1, -1], [0, 2]])], X[[1, 0], [-1, 2]], fixed=[1]),
    case(
        "ScatterND",
        [i32([1, 2]), i64([[1], [1]]), i32([3, 4])],
        i32([1, 24]),
        fixed=[1],
        reduction="mul",
    ),
    case("ScatterElements", [i32([1, 2]), i64([-2]), i32([5])], i32([5, 2])),
    case("NonZero", [M > 0], np.array(np.nonzero(M > 0))),
    case("Compress", [M, np.array([False, True])], M[:, 1:2], axis=1),
    case("OneHot", [i64([-1, 5, 0]), i64(3), i32([2, 7])], i32([[2, 2, 7], [2, 2, 2], [7, 2, 2]])),
]
REDUCTIONS = [
    case("ReduceL1", [X, i64([1])], abs(X).sum(1), fixed=[1], keepdims=0),
    case("ReduceSumSquare", [X], (X * X).sum(keepdims=True)),
    case("ReduceLogSum", [abs(X), i64([-1])], np.log(abs(X).sum(2, keepdims=True)), fixed=[1]),
    case("ReduceSum", [X, i64([-1, 0])], X.sum((0, 2)), fixed=[1], keepdims=0),
    case("ReduceSum", [X], X, noop_with_empty_axes=1),
    case("ReduceMean", [X], X.mean(1, keepdims=True), opset=13, axes=[1]),
    case("ReduceMax", [EMPTY, i64([1])], f32([[-np.inf]] * 2), fixed=[1]),
    case("ReduceMin", [EMPTY.astype(i32)], i32(2**31 - 1), keepdims=0),
    case("ReduceMax", [EMPTY > 0], np.False_, keepdims=0),
    case("ReduceL2", [i32([3, 4])], i32([5])),
    case("ReduceLogSumExp", [f32([1000, 1000])], f32([1000 + math.log(2)])),
    case("ReduceLogSumExp", [f32([-np.inf] * 2)], f32([-np.inf])),
    case("ArgMax", [i32([3, 1, 3])], i64([2]), select_last_index=1),
    case(
        "CumSum", [X, i32(-2)], X[:, ::-1].cumsum(1)[:, ::-1] - X, fixed=[1], reverse=1, exclusive=1
    ),
    case("TopK", [ROW, i64([2])], [np.sort(ROW)[:2], ROW.argsort()[:2]], fixed=[1], largest=0),
    case("TopK", [ROW, i64([0])], [f32([]), i64([])], fixed=[1]),
]
LAYERS = [
    case("MatMul", [X, M], X @ M, fixed=[1]),
    case("Gemm", [M, M.T, ROW], 2 * M.T @ M + 3 * ROW, transA=1, transB=1, alpha=2.0, beta=3.0),
    case("Einsum", [X, M], X.sum(0) @ M, equation="bij,jk->ik"),
    case(
        "MatMulInteger",
        [BYTES, WEIGHT_BYTES, np.uint8(9), WEIGHT_BYTES[0]],
        (i32(BYTES) - 9) @ (i32(WEIGHT_BYTES) - WEIGHT_BYTES[0]),
        fixed=[1, 3],
    ),
    case(
        "MatMulInteger",
        [BYTES[0], WEIGHT_BYTES, BYTES[1, :, 0]],
        (i32(BYTES[0]) - BYTES[1, :, :1]) @ i32(WEIGHT_BYTES),
    ),
    case(
        "DynamicQuantizeLinear",
        [f32([-10, 1, 3, 500])],
        [np.uint8([0, 5, 7, 255]), f32(2), np.uint8(5)],
    ),
    case("DynamicQuantizeLinear", [f32([0, 0])], [np.uint8([0, 0]), f32(1), np.uint8(0)]),
    case("Softmax", [X], softmax(X, 1), axis=1),
    case("Softmax", [X], softmax(X, (1, 2)), opset=11),
    case("Hardmax", [X], f32(X.max(1, keepdims=True) == X), axis=1),
    case("LayerNormalization", [X, COLUMN], standardised(X, 2) * COLUMN),
    case(
        "LayerNormalization",
        [X, X[0], COLUMN],
        [standardised(X, (1, 2)) * X[0] + COLUMN, X.mean((1, 2), keepdims=True)],
        axis=1,
    ),
    case(
        "RMSNormalization",
        [X, COLUMN],
        X / np.sqrt((X * X).mean(2, keepdims=True) + f32(1e-5)) * COLUMN,
        opset=23,
    ),
    case(
        "GroupNormalization",
        [X, f32([2, 3]), f32([0, 0])],
        (standardised(X.reshape(2, 2, 6), 2) * f32([[2], [3]])).reshape(X.shape),
        opset=18,
        num_groups=2,
    ),
    case(
        "BatchNormalization",
        [X, CHANNELS, -CHANNELS, CHANNELS, f32([3] * 4)],
        (X - CHANNELS[:, None]) / 2 * CHANNELS[:, None] - CHANNELS[:, None],
        epsilon=1.0,
    ),
    case(
        "LRN",
        [X],
        X / (1 + X**2 + np.pad(X[:, 1:], [(0, 0), (0, 1), (0, 0)]) ** 2),
        size=2,
        alpha=2.0,
        beta=1.0,
    ),
    case(
        "InstanceNormalization",
        [X, CHANNELS, -CHANNELS],
        (standardised(X, 2) - 1) * CHANNELS[:, None],
        atol=1e-5,
    ),
    case("MeanVarianceNormalization", [X], standardised(X, (0, 2)), atol=1e-4, axes=[0, 2]),
    case(
        "RMSNormalization",
        [X, COLUMN],
        X / np.sqrt((X * X).mean(2, keepdims=True) + 1) * COLUMN,
        opset=23,
        epsilon=1.0,
    ),
    case("LpNormalization", [f32([[3, 4], [0, 0]])], f32([[0.6, 0.8], [0, 0]])),
]


@pytest.mark.parametrize(
    ("op_type", "inputs", "expected", "options"),
    ELEMENTWISE + SHAPES + INDICES + REDUCTIONS + LAYERS,
)
def test_operator(op_type, inputs, expected, options):
    check_node(op_type, inputs, expected, **options)


@pytest.mark.parametrize(
    ("op_type", "operand"), [("Gather", [3]), ("TopK", [6]), ("TopK", [-1]), ("Reshape", [4, 4])]
)
def test_operands_out_of_range_are_errors(op_type, operand):
    inputs = {"x": M, "operand": i64(operand)}
    main = graph([node(op_type, "x operand", "y")], values_like(inputs), "y")
    done, _ = attempt_model(model(main), inputs)
    assert done.returncode == EXIT_RUNTIME
    assert f"{op_type} node 0" in done.stderr


@pytest.mark.parametrize(
    ("op_type", "inputs", "mentions", "attributes"),
    [
        case("Gemm", [M, X], "a matrix, but found ranks 2 and 3"),
        case("EyeLike", [X], "a matrix, but found rank 3"),
        case("Constant", [], "a dense value"),
        case("Dropout", [X, f32(0.5), np.True_], "for inference"),
        case("LpNormalization", [X], "p to be 1 or 2", p=3),
        case("MaxPool", [M], "rank 3, 4 or 5", kernel_shape=[2]),
        case("Reshape", [M], "input 1 is missing"),
        case("Unsqueeze", [M], "distinct axes", opset=11, axes=[0, 0]),
        case("Tile", [M, i64([2])], "a count for each of 2"),
    ],
)
def test_refusals(op_type, inputs, mentions, attributes):
    check_node_fails(op_type, inputs, mentions, **attributes)
