"""One attention layer with a cache, in each form that exporters write, and its NumPy definition."""

import numpy as np
from onnx_model import field, graph, model, node, value

HEADS, KEY_HEADS, DEPTH = 4, 2, 64
FORMS = ["GroupQueryAttention", "Attention", "Concat"]
PAST = ["past_key_values.0.key", "past_key_values.0.value"]
PRESENT = ["present.0.key", "present.0.value"]


def repeated_heads(cache, name):
    return [
        node("Shape", [cache], [f"{name}.shape"]),
        node("Slice", f"{name}.shape zero one", f"{name}.batch"),
        node("Slice", f"{name}.shape two three", f"{name}.length"),
        node("Concat", f"{name}.batch groups {name}.length depth", f"{name}.wide", axis=0),
        node("Concat", f"{name}.batch heads {name}.length depth", f"{name}.merged", axis=0),
        node("Unsqueeze", [cache, "two"], f"{name}.5d"),
        node("Expand", f"{name}.5d {name}.wide", f"{name}.repeated"),
        node("Reshape", f"{name}.repeated {name}.merged", name),
    ]


def written_out():
    nodes = []
    for name in "qkv":
        nodes += [
            node("Reshape", f"{name} {name}.sizes", f"{name}.split"),
            node("Transpose", f"{name}.split", f"{name}.heads", perm=[0, 2, 1, 3]),
        ]
    for name, past, present in zip("kv", PAST, PRESENT, strict=True):
        nodes += [node("Concat", [past, f"{name}.heads"], [present], axis=-2)]
        nodes += repeated_heads(present, f"{name}.all")
    return nodes + [
        node("Transpose", "k.all", "k.turned", perm=[0, 1, 3, 2]),
        node("MatMul", "q.heads k.turned", "products"),
        node("Mul", "products scale", "scores"),
        node("Add", "scores mask", "masked"),
        node("Softmax", "masked", "weights", axis=-1),
        node("MatMul", "weights v.all", "y.heads"),
        node("Transpose", "y.heads", "y.split", perm=[0, 2, 1, 3]),
        node("Reshape", "y.split merge", "y"),
    ]


def decoder(form, length="past"):
    widths = dict(q=HEADS * DEPTH, k=KEY_HEADS * DEPTH, v=KEY_HEADS * DEPTH)
    inputs = [value(name, "float32", ["batch", "tokens", width]) for name, width in widths.items()]
    inputs += [value(name, "float32", ["batch", KEY_HEADS, length, DEPTH]) for name in PAST]
    outputs = ["y", *PRESENT]
    if form == "GroupQueryAttention":
        inputs += [value("lasts", "int32", ["batch"]), value("total", "int32", [])]
        operands = [*"qkv", *PAST, "lasts", "total"]
        counts = dict(num_heads=HEADS, kv_num_heads=KEY_HEADS)
        nodes = [node(form, operands, outputs, domain="com.microsoft", **counts)]
    else:
        inputs += [value("mask", "float32", ["tokens", "total"])]
        counts = dict(q_num_heads=HEADS, kv_num_heads=KEY_HEADS)
        operands, causal = [*"qkv", "mask", *PAST], int(form == "causal Attention")
        attention = [node("Attention", operands, outputs, is_causal=causal, **counts)]
        nodes = written_out() if form == "Concat" else attention
    numbers = dict(zero=[0], one=[1], two=[2], three=[3], heads=[HEADS], depth=[DEPTH])
    numbers |= dict(groups=[KEY_HEADS, HEADS // KEY_HEADS], merge=[0, 0, HEADS * DEPTH])
    constants = {name: np.int64(items) for name, items in numbers.items()}
    constants |= {f"{n}.sizes": np.int64([0, 0, w // DEPTH, DEPTH]) for n, w in widths.items()}
    constants["scale"] = np.float32(DEPTH**-0.5)
    main = graph(nodes, inputs, outputs, constants)
    return model(main, 23) + field(8, field(1, "com.microsoft") + field(2, 1))


def random_tokens(batch, count, seed=0):
    random = np.random.default_rng(seed)
    return {
        name: random.standard_normal((batch, count, heads * DEPTH), np.float32)
        for name, heads in zip("qkv", (HEADS, KEY_HEADS, KEY_HEADS), strict=True)
    }


def causal_mask(begin, end):
    return np.where(np.arange(end) <= np.arange(begin, end)[:, None], 0, -np.inf).astype("float32")


def step_inputs(form, tokens, begin, end):
    inputs = {name: array[:, begin:end] for name, array in tokens.items()}
    if form != "GroupQueryAttention":
        return inputs | dict(mask=causal_mask(begin, end))
    return inputs | dict(lasts=np.full(len(tokens["q"]), end - 1, np.int32), total=np.int32(end))


def by_heads(array):
    return array.reshape(*array.shape[:2], array.shape[2] // DEPTH, DEPTH).transpose(0, 2, 1, 3)


def attend(tokens, begin, end):
    query = by_heads(tokens["q"][:, begin:end]).astype(np.float64)
    key, held = (by_heads(tokens[name][:, :end]).repeat(HEADS // KEY_HEADS, 1) for name in "kv")
    weights = np.exp(query @ key.swapaxes(2, 3) * DEPTH**-0.5 + causal_mask(begin, end))
    result = weights / weights.sum(-1, keepdims=True) @ held
    return result.transpose(0, 2, 1, 3).reshape(len(query), end - begin, -1)
