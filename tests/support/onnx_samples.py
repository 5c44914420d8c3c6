"""Small ONNX models that between them reach the main parts of the importer."""

import numpy as np
from onnx_model import Reference, function, graph, model, node, value, values_like


def ones(*shape):
    return np.ones(shape, "float32")


def sample(nodes, shape, constants=(), functions=()):
    return model(graph(nodes, [value("x", "float32", shape)], "y", constants), functions=functions)


LAYERS = [
    node("Conv", "x w", "a", auto_pad="SAME_UPPER"),
    node("MaxPool", "a", "b", kernel_shape=[2, 2]),
    node("Flatten", "b", "c"),
    node("Gemm", "c m", "y", alpha=0.5, transB=1),
]
SHAPES = [
    node("Shape", "x", "s"),
    node("Gather", "s order", "t"),
    node("Reshape", "x t", "a"),
    node("ReduceSum", "a order", "y", keepdims=0),
]
BRANCHES = {
    "then_branch": graph([node("Twice", "before", "z", domain="local", slope=0.5)], [], "z"),
    "else_branch": graph([node("Add", "before x", "z")], [], "z"),
}
STEP = graph([node("If", "going", "after", **BRANCHES)], "i going before", "going after after")
CONTROL = [node("Loop", "count go x", "last y", body=STEP)]
TWICE = [node("LeakyRelu", "p", "q", alpha=Reference("slope")), node("Add", "q q", "r")]
OPEN = [
    node("Squeeze", "x", "flat"),
    node("Concat", "flat x", "joined", axis=0),
    node("Squeeze", "joined", "either"),
    node("SequenceConstruct", "either", "y"),
]

ML = dict(domain="ai.onnx.ml")
TREE = dict(
    nodes_treeids=[0] * 5, nodes_nodeids=[0, 2, 1, 3, 4], nodes_featureids=[0] * 5,
    nodes_modes=["BRANCH_EQ", "BRANCH_EQ", "LEAF", "LEAF", "LEAF"],
    nodes_values=[1.0, 2.0, 0.0, 0.0, 0.0],
    nodes_truenodeids=[1, 3, 0, 0, 0], nodes_falsenodeids=[2, 4, 0, 0, 0], class_treeids=[0] * 3,
    class_nodeids=[1, 3, 4], class_ids=[0, 0, 2], class_weights=[1.0] * 3, **ML,
)  # fmt: skip
MACHINE = dict(
    classlabels_ints=[0, 1], vectors_per_class=[1, 1], support_vectors=[1.0, 0.0, 2.0] * 2,
    coefficients=[1.0, -1.0], rho=[0.5], prob_a=[-1.0], prob_b=[0.0], **ML,
)  # fmt: skip
TABULAR = [
    node(
        "TreeEnsembleClassifier", "x", "label scores", classlabels_strings=["a", "bb", "é"], **TREE
    ),
    node("Concat", "label words", "all", axis=0),
    node(
        "LabelEncoder",
        "all",
        "codes",
        keys_strings=["é", "a"],
        values_strings=["1", "2.5"],
        default_string="0",
        **ML,
    ),
    node("Cast", "codes", "numbers", to=1),
    node("ReduceSum", "numbers", "sum"),
    node("Add", "scores sum", "rows"),
    node("SVMClassifier", "rows", "winner chances", **MACHINE),
    node("ZipMap", "chances", "y", classlabels_int64s=[0, 1], **ML),
]

MODELS = {
    "open": sample(OPEN, [None, 2]),
    "sequences": model(
        graph(
            [node("Identity", "x", "y"), node("Optional", [], "none")],
            [value("x", "float32", [2], "sequence optional")],
            "y none",
        )
    ),
    "tabular": sample(TABULAR, [None, 2], {"words": np.array(["a"])}),
    "layers": sample(LAYERS, ["batch", 1, 2, 3], {"w": ones(2, 1, 2, 2), "m": ones(3, 4)}),
    "shapes": sample(SHAPES, [None, 2], {"order": np.int64([1, 0])}),
    "control": sample(
        CONTROL,
        [2],
        {"count": np.int64(2), "go": np.array(True)},
        [function("Twice", "p", "r", TWICE, slope=1.0)],
    ),
    "recurrent": sample(
        [node("GRU", "x w w", "y", hidden_size=2)], [3, 1, 2], {"w": ones(1, 6, 2)}
    ),
}


# The two biases are equal, so that they are stored once.
DEFAULTS = dict(
    scale=np.float32(0.5),
    w=np.float32(np.arange(1024).reshape(32, 32) % 7),
    first=np.ones(32, "float32"),
    second=np.ones(32, "float32"),
    shape=np.int64([4, 16]),
)


def model_with_defaults(listed=True, ir_version=10):
    """Its initializers are listed as inputs, before the real one."""
    nodes = [
        node("MatMul", "x w", "product"),
        node("Add", "product first", "shifted"),
        node("Mul", "shifted scale", "scaled"),
        node("Sub", "scaled second", "flat"),
        node("Reshape", "flat shape", "y"),
    ]
    inputs = [*values_like(DEFAULTS if listed else {}), value("x", "float32", [2, 32])]
    return model(graph(nodes, inputs, "y", DEFAULTS), ir_version=ir_version)


def result_with_defaults(x, **given):
    scale, w, first, second, shape = (DEFAULTS | given).values()
    return np.float32((x @ w + first) * scale - second).reshape(shape)


MODELS["defaults"] = model_with_defaults()
