"""Makes the files in 0.1.0/. README.md says how to run it."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

FOLDER = Path(__file__).resolve().with_name("0.1.0")
RANDOM = np.random.default_rng(1)
MICROSOFT, ML = dict(domain="com.microsoft"), dict(domain="ai.onnx.ml")


def floats(*shape):
    return RANDOM.uniform(-1, 1, shape).astype("float32")


def octets(dtype, *shape):
    return RANDOM.integers(0, 60, shape).astype(dtype)


INPUTS = dict(
    matrix=floats(2, 4),
    positive=floats(2, 4) / 4 + 0.5,
    line=floats(1, 2, 5),
    image=floats(1, 2, 4, 4),
    volume=floats(1, 1, 2, 3, 3),
    tokens=floats(1, 3, 8),
    heads=floats(1, 2, 3, 4),
    ids=np.int64([[2, 0, 1, 2], [1, 1, 0, 3]]),
    pixels=octets("uint8", 1, 2, 3, 3),
    axis=np.int64([1]),
    sizes=np.int64([4, 2]),
    flag=np.array(True),
)


class Graph:
    """Calling it adds a node. An input is a value's name, None, or a constant."""

    def __init__(self, prefix=""):
        self.prefix, self.nodes, self.constants = prefix, [], []

    def name_of(self, given):
        if given is None or isinstance(given, str):
            return given or ""
        array = np.asarray(given)
        array = array.astype("float32") if array.dtype == "float64" else array
        name = f"{self.prefix}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def __call__(self, op_type, *inputs, outputs=1, **attributes):
        inputs = [self.name_of(given) for given in inputs]
        names = [f"{self.prefix}{op_type}_{len(self.nodes)}{'_' * i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op_type, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def proto(self, inputs, outputs):
        outputs = [onnx.ValueInfoProto(name=name) for name in outputs]
        return helper.make_graph(self.nodes, "graph", inputs, outputs, self.constants)


def declared(name, array, has_sizes=True):
    dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
    is_fixed = has_sizes or array.ndim < 2
    return helper.make_tensor_value_info(
        name, dtype, [d if is_fixed else None for d in array.shape]
    )


def elementwise(op):
    for name in ["Celu", "Elu", "Gelu", "HardSigmoid", "HardSwish"]:
        op(name, "matrix")
    for name in ["LeakyRelu", "Mish", "Relu", "Selu", "Softplus"]:
        op(name, "matrix")
    op("Gelu", "matrix", approximate="tanh")
    op("PRelu", "matrix", floats(4))
    op("Mul", "matrix", op("Sigmoid", "matrix"))
    value = "positive"
    for name in ["Acos", "Sin", "Asin", "Atan", "Cos", "Cosh", "Acosh", "Sinh"]:
        value = op(name, value)
    for name in ["Asinh", "Tanh", "Atanh", "Tan", "Erf", "Exp", "Log"]:
        value = op(name, value)
    op("Pow", op("Sqrt", "positive"), "matrix")
    op("Round", op("Div", op("Cast", "ids", to=TensorProto.FLOAT), 2.0))
    op("Mod", op("Neg", "ids"), 3)
    op("Mod", "matrix", "positive", fmod=1)
    op("Clip", "matrix", -0.25, 0.5)
    op("BitwiseXor", "ids", op("BitwiseNot", op("Div", "ids", 2)))
    op("BitShift", "pixels", np.uint8(1), direction="LEFT")
    op("Where", op("Less", "matrix", "positive"), op("Floor", "matrix"), op("Sign", "matrix"))
    op("Cast", "matrix", to=TensorProto.FLOAT16)


def reductions(op):
    for name in ["Sum", "Prod", "Max", "Min", "Mean"]:
        op(f"Reduce{name}", "matrix", "axis")
    for name in ["L1", "L2", "LogSumExp", "Max", "Mean"]:
        op(f"Reduce{name}", "tokens", [-1], keepdims=0)
    op("ArgMax", "ids", axis=1, select_last_index=1)
    op("CumSum", "matrix", 1, exclusive=1, reverse=1)
    op("TopK", "matrix", [2], outputs=2)
    op("Det", "image")
    op("Unique", "ids", outputs=4, axis=1)
    op("NegativeLogLikelihoodLoss", "matrix", [3, 0], np.abs(floats(4)))
    op("SoftmaxCrossEntropyLoss", "matrix", [1, 2], reduction="sum")


def movement(op):
    op("Reshape", "matrix", "sizes")
    op("Reshape", "heads", op("Concat", op("Shape", "heads", end=2), [-1], axis=0))
    op("Expand", op("ReduceMax", "matrix"), "sizes")
    op("Squeeze", op("Transpose", op("Unsqueeze", "matrix", [0]), perm=[2, 0, 1]), [1])
    op("ConstantOfShape", "sizes", value=numpy_helper.from_array(np.int32([7])))
    op("Range", 1, op("Size", "matrix"), 3)
    op("EyeLike", "matrix", k=1)
    op("Slice", "matrix", [-1], [0], [1], [-2])
    op("Slice", "matrix", "axis", [3], [1])
    op("Split", "matrix", [1, 3], outputs=2, axis=1)
    for mode in ("constant", "reflect", "edge", "wrap"):
        op("Pad", "matrix", [0, 1, 0, 2], mode=mode)
    op("Tile", "ids", [1, 2])
    op("Trilu", "matrix", 1)
    op("ReverseSequence", "matrix", [3, 2], batch_axis=0, time_axis=1)
    op("DepthToSpace", op("SpaceToDepth", "image", blocksize=2), blocksize=2, mode="CRD")
    op("Gather", floats(4), "ids")
    op("GatherElements", "matrix", "ids", axis=1)
    op("GatherND", "matrix", [[1, -1], [0, 2]])
    op("ScatterElements", "matrix", "ids", "positive", axis=1, reduction="add")
    op("ScatterND", "matrix", [[1]], floats(1, 4))
    op("NonZero", "ids")
    op("OneHot", "sizes", 5, [0.0, 2.0])
    op("Compress", "matrix", [True, False, True], axis=1)
    items = op("SequenceInsert", op("SequenceConstruct", "matrix", "positive"), "matrix")
    op("ConcatFromSequence", items, axis=0, new_axis=1)


def control(op):
    branches = {}
    for name, op_type in (("then_branch", "Add"), ("else_branch", "Sub")):
        branch = Graph(name)
        branches[name] = branch.proto([], [branch(op_type, "matrix", "positive")])
    op("If", "flag", **branches)
    body = Graph("loop")
    turn = dict(turn=np.int64(0), going=np.array(True), total=INPUTS["matrix"])
    total = body("Add", "total", "positive")
    results = [body("Identity", "going"), total, body("ReduceSum", total)]
    body = body.proto([declared(*pair) for pair in turn.items()], results)
    op("Loop", 3, "flag", "matrix", outputs=2, body=body)
    body = Graph("scan")
    results = [body("Add", "sum", "row"), body("Mul", "sum", "row")]
    body = body.proto([declared(name, floats(4)) for name in ("sum", "row")], results)
    op("Scan", floats(4), "matrix", outputs=2, body=body, num_scan_inputs=1)


def tensors(op):
    for group in (elementwise, reductions, movement, control):
        group(op)


def windows(op):
    op("Conv", "line", floats(2, 2, 2), dilations=[2])
    op("Relu", op("Conv", "image", floats(2, 2, 3, 3), floats(2), pads=[1] * 4, strides=[2, 2]))
    op("Conv", "image", floats(2, 1, 3, 3), group=2)
    op("Conv", "volume", floats(2, 1, 2, 2, 2))
    op("ConvTranspose", "line", floats(2, 1, 2), strides=[2])
    op("ConvTranspose", "image", floats(2, 1, 2, 2), pads=[1] * 4)
    op("MaxPool", "image", outputs=2, kernel_shape=[2, 2], strides=[2, 2], storage_order=1)
    op("MaxPool", "line", kernel_shape=[2], strides=[2], ceil_mode=1)
    op("AveragePool", "image", kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER")
    op("LpPool", "volume", kernel_shape=[2, 2, 2])
    op("GlobalAveragePool", "image")
    op("GlobalMaxPool", "image")


def images(op):
    op("Resize", "image", None, [1, 1, 0.75, 0.75])
    op("Resize", "image", None, None, [1, 2, 2, 3], mode="linear", antialias=1)
    corners = dict(coordinate_transformation_mode="align_corners")
    op("Resize", "image", None, None, [1, 2, 3, 2], mode="cubic", **corners)
    op("GridSample", "image", op("AffineGrid", floats(1, 2, 3), [1, 2, 2, 2]))
    op("Col2Im", "line", [6], [2])
    op("DeformConv", "image", floats(1, 2, 3, 3), floats(1, 18, 2, 2), None, floats(1, 9, 2, 2))
    for mode in ("avg", "max"):
        region = [[0.5, 0.5, 2.5, 3.0]]
        op("RoiAlign", "image", region, [0], mode=mode, output_height=2, output_width=2)
    op("MaxRoiPool", "image", [[0.0, 0, 0, 3, 2]], pooled_shape=[2, 2])
    boxes = np.float32([[[0, i / 4, 1, 1 + i / 4] for i in range(5)]])
    op("NonMaxSuppression", boxes, "line", [3], [0.5], [-0.5])


def norms(op):
    op("BatchNormalization", "line", floats(2), floats(2), floats(2), [0.5, 2.0])
    op("InstanceNormalization", "line", floats(2), floats(2))
    op("GroupNormalization", "line", floats(2), floats(2), num_groups=1)
    op("LayerNormalization", "matrix", floats(4), floats(4))
    op("RMSNormalization", "matrix", floats(4))
    op("LRN", "heads", size=3)
    for name in ("Softmax", "LogSoftmax", "Hardmax", "LpNormalization"):
        op(name, "matrix")


def products(op):
    op("Gemm", "matrix", floats(3, 4), floats(3), alpha=0.5, transB=1)
    op("MatMul", "tokens", floats(8, 3))
    op("MatMul", "heads", floats(4))
    op("Einsum", "matrix", "positive", equation="ij,kj->ik")
    op("DynamicQuantizeLinear", "matrix", outputs=3)
    zero, scale = np.uint8(9), 0.05
    op("MatMulInteger", "pixels", octets("int8", 3, 2), zero)
    op("DequantizeLinear", op("QuantizeLinear", "matrix", 0.011, np.int8(3)), 0.011, np.int8(3))
    op("ConvInteger", "pixels", octets("uint8", 2, 2, 2, 2), zero)
    for name, shape in (("QLinearConv", (2, 2, 2, 2)), ("QLinearMatMul", (3, 2))):
        op(name, "pixels", scale, zero, octets("uint8", *shape), scale, zero, 0.13, zero)


def sequences(op):
    lengths, steps = np.int32([3, 2]), op("Reshape", "heads", [3, 2, 4])
    for name, gates, options in (
        ("RNN", 1, dict(activations=["Relu"], direction="reverse")),
        ("GRU", 3, dict(linear_before_reset=1)),
        ("LSTM", 4, dict(clip=0.9)),
    ):
        weights = floats(1, 2 * gates, 4), floats(1, 2 * gates, 2), floats(1, 4 * gates)
        op(name, steps, *weights, lengths, outputs=2, hidden_size=2, **options)
    op("Attention", "heads", floats(1, 1, 3, 4), floats(1, 1, 3, 4), is_causal=1)
    op("Attention", "heads", "heads", "heads", floats(3, 3), scale=0.3)
    op("RotaryEmbedding", "heads", floats(4, 2), floats(4, 2), [[0, 3, 1]])
    left, right = (op("Slice", "heads", [start], [start + 2], [3]) for start in (0, 2))
    turned = op("Concat", op("Neg", right), left, axis=3)
    op("Add", op("Mul", "heads", floats(3, 4)), op("Mul", turned, floats(3, 4)))
    signal = op("Unsqueeze", "matrix", [2])
    op("DFT", op("DFT", signal, None, 1), None, 1, inverse=1)
    op("STFT", signal, 1, op("HannWindow", 3), onesided=1)
    op("MelWeightMatrix", 2, 8, 8000, 0.0, 4000.0)
    grams = dict(ngram_counts=[0, 2], ngram_indexes=[0, 1, 2], pool_int64s=[1, 2, 0, 1])
    lengths = dict(min_gram_length=1, max_gram_length=2, max_skip_count=0)
    op("TfIdfVectorizer", "ids", mode="TF", **grams, **lengths)


def layers(op):
    for group in (windows, norms, products, sequences):
        group(op)


def domains(op):
    op("FastGelu", "matrix", floats(4), **MICROSOFT)
    op("FusedMatMul", "matrix", "positive", alpha=0.5, transB=1, **MICROSOFT)
    op("SkipLayerNormalization", "tokens", "tokens", floats(8), floats(8), **MICROSOFT)
    blocks = RANDOM.integers(0, 256, (4, 1, 8)).astype("uint8")
    wide = op("Concat", "tokens", "tokens", axis=2)
    op("MatMulNBits", wide, blocks, floats(4), K=16, N=4, bits=4, block_size=16, **MICROSOFT)
    op("Attention", "tokens", floats(8, 12), floats(12), num_heads=2, **MICROSOFT)
    op("MultiHeadAttention", "tokens", "tokens", "tokens", num_heads=2, **MICROSOFT)
    op("RotaryEmbedding", "heads", [[0, 2, 1]], floats(3, 2), floats(3, 2), **MICROSOFT)
    lengths, heads = (np.int32([2]), np.int32(3)), dict(num_heads=2, kv_num_heads=1)
    given = wide, "tokens", "tokens", None, None, *lengths
    op("GroupQueryAttention", *given, outputs=3, **heads, **MICROSOFT)
    op("Normalizer", op("Scaler", "matrix", offset=[0.5], scale=[2.0], **ML), norm="L2", **ML)
    op("OneHotEncoder", "sizes", cats_int64s=[2, 3, 4], **ML)
    linear = dict(coefficients=floats(8).tolist(), intercepts=[0.0, 1.0], classlabels_ints=[7, 9])
    op("LinearClassifier", "matrix", outputs=2, post_transform="SOFTMAX", **linear, **ML)
    tree = dict(
        nodes_treeids=[0] * 5,
        nodes_nodeids=[0, 1, 2, 3, 4],
        nodes_modes=["BRANCH_LEQ", "LEAF", "BRANCH_GT", "LEAF", "LEAF"],
        nodes_featureids=[0, 0, 1, 0, 0],
        nodes_values=[0.0, 0.0, 0.5, 0.0, 0.0],
        nodes_truenodeids=[1, 0, 3, 0, 0],
        nodes_falsenodeids=[2, 0, 4, 0, 0],
    )
    votes = dict(treeids=[0] * 3, nodeids=[1, 3, 4], ids=[0, 1, 2], weights=[0.25, 0.5, 0.75])
    targets, classes = ({f"{p}_{k}": v for k, v in votes.items()} for p in ("target", "class"))
    op("TreeEnsembleRegressor", "matrix", n_targets=3, **tree, **targets, **ML)
    labels = dict(classlabels_int64s=[4, 6, 8])
    op("TreeEnsembleClassifier", "matrix", outputs=2, **labels, **tree, **classes, **ML)


def opset_27(op):
    given = "tokens", floats(1, 3, 8), "tokens", floats(1, 2, 4, 4), -np.abs(floats(1, 3, 2))
    op("LinearAttention", *given, floats(1, 3, 2), outputs=2, q_num_heads=2, kv_num_heads=2)
    op("CausalConvWithState", "line", floats(2, 1, 3), floats(2), floats(1, 2, 2), outputs=2)
    op("TensorScatter", "heads", floats(1, 2, 1, 4), "axis")
    op("CumProd", "matrix", 1)


def seeded(op):
    op("RandomUniform", shape=[4], seed=1.0)
    op("RandomNormalLike", "matrix", seed=2.0)
    op("Bernoulli", "positive", seed=3.0)
    op("Multinomial", "matrix", sample_size=3, seed=4.0)


def model_of(fill, opset, has_sizes):
    """Every value that no node reads is an output."""
    graph = Graph()
    fill(graph)
    read = {name for node in graph.nodes for name in node.input}
    inputs = {name: array for name, array in INPUTS.items() if name in read}
    outputs = [name for node in graph.nodes for name in node.output if name not in read]
    main = graph.proto([declared(*pair, has_sizes) for pair in inputs.items()], outputs)
    opsets = {"": opset, "com.microsoft": 1, "ai.onnx.ml": 3}
    imports = [helper.make_opsetid(*pair) for pair in opsets.items()]
    return helper.make_model(main, opset_imports=imports, ir_version=10), inputs, outputs


def onnx_runtime(model):
    return onnxruntime.InferenceSession(model.SerializeToString())


def make(command, name, fill, opset, has_sizes, peer):
    model, inputs, outputs = model_of(fill, opset, has_sizes)
    stem = FOLDER / name
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, f"{folder}/{name}.onnx")
        for words in (
            ["import", "-o", f"{stem}.tir"],
            ["build", "-o", f"{stem}.tbc"],
            ["run", "-i", FOLDER / "inputs.npz", "-o", "out.npz"],
        ):
            subprocess.run([command, *words, f"{name}.onnx"], cwd=folder, check=True)
        results = dict(zip(outputs, np.load(f"{folder}/out.npz").values(), strict=True))
    for output, wanted in zip(outputs, peer(model).run(None, inputs) if peer else []):
        close = dict(rtol=1e-4, atol=1e-5, strict=True, err_msg=output)
        np.testing.assert_allclose(results[output], wanted, **close)
    np.savez_compressed(f"{stem}.npz", **results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="the absolute path of tvmlite 0.1.0")
    released = parser.parse_args().command
    FOLDER.mkdir(exist_ok=True)
    np.savez_compressed(FOLDER / "inputs.npz", **INPUTS)
    make(released, "tensors", tensors, 21, True, onnx_runtime)
    make(released, "unknown_sizes", movement, 21, False, onnx_runtime)
    make(released, "layers", layers, 23, True, onnx_runtime)
    make(released, "images", images, 21, True, onnx_runtime)
    make(released, "domains", domains, 21, True, onnx_runtime)
    make(released, "opset_27", opset_27, 27, True, ReferenceEvaluator)
    make(released, "seeded", seeded, 21, True, None)
