"""No operator's memory is a product of sizes that its job does not need."""

import numpy as np
from command import assert_same
from draws import floats, rng
from onnx_model import (
    attempt_model,
    function,
    graph,
    lone_node,
    model,
    node,
    run_model,
    value,
    values_like,
)

LIMIT = ["--max-memory", "48M", "--threads", "2"]


def run_node(op_type, inputs, **attributes):
    given, nodes, outputs = lone_node(op_type, inputs, 1, attributes)
    return run_model(model(graph(nodes, values_like(given), outputs)), given, LIMIT)[0]


def test_a_large_vocabulary():
    size = 20000
    words, pool = rng.integers(0, size, (4, 2000)), rng.permutation(size).tolist()
    options = dict(pool_int64s=pool, ngram_counts=[0], ngram_indexes=pool, max_gram_length=1)
    expected = np.float32([np.bincount(row, minlength=size) for row in words])
    assert_same([run_node("TfIdfVectorizer", [words], **options)], [expected], 0, 0)


def test_a_broadcast_product():
    a, b = floats(64, 1, 1, 256), floats(1, 8, 256, 256)
    assert_same([run_node("MatMul", [a, b])], [a @ b], 1e-4, 1e-4)


def test_deformable_convolution():
    x, w = floats(2, 64, 68, 68), floats(2, 64, 5, 5)
    windows = np.lib.stride_tricks.sliding_window_view(x, (5, 5), (2, 3))
    expected = np.einsum("nchwij,ocij->nohw", windows, w, optimize=True)
    result = run_node("DeformConv", [x, w, np.zeros((2, 50, 64, 64), "float32")])
    assert_same([result], [expected], 1e-4, 1e-3)


def test_causal_attention_with_padding():
    count = 4000
    zeros, v = np.zeros((1, count, 4), "float32"), floats(1, count + 1, 4)
    padding = np.int32([np.arange(count + 1) > 0])
    options = dict(num_heads=1, unidirectional=1, mask_filter_value=float(np.finfo("f4").min))
    inputs = [zeros, v, v, None, padding]
    result = run_node("MultiHeadAttention", inputs, domain="com.microsoft", **options)
    means = v[0, 1:].cumsum(0) / np.arange(1, count + 1, dtype="float32")[:, None]
    assert_same([result[0]], [np.vstack([v.mean(1), means[:-2], means[-1:]])], 1e-4, 1e-5)


def test_attention_with_padding_and_a_bias_that_the_batch_shares():
    (q, k, v), bias = floats(3, 256, 256, 2), floats(1, 1, 256, 256)
    padding = rng.integers(0, 2, (256, 256), "int32")
    options = dict(num_heads=1, scale=0.5, domain="com.microsoft")
    result = run_node("MultiHeadAttention", [q, k, v, None, padding, bias], **options)
    weights = np.exp(q[-2:] @ k[-2:].swapaxes(1, 2) / 2 + bias[0]) * (padding[-2:, None] > 0)
    assert_same([result[-2:]], [weights / weights.sum(2, keepdims=True) @ v[-2:]], 1e-4, 1e-5)


def growing_body(depth):
    """Appends the sum of what the loop inside it gives."""
    inner = [node("Identity", "one", f"sum{depth}")]
    if depth:
        inner = [
            node("Loop", ["count", "", "one"], f"list{depth}", body=growing_body(depth - 1)),
            node("ReduceSum", f"list{depth}", f"sum{depth}"),
        ]
    nodes = [*inner, node("Concat", f"old{depth} sum{depth}", f"new{depth}", axis=0)]
    return graph(nodes, f"step{depth} on{depth} old{depth}", f"on{depth} new{depth}")


def test_nested_loops_whose_values_grow():
    nodes = [node("Loop", ["count", "", "one"], "y", body=growing_body(24))]
    main = graph(nodes, [value("count", "int64", [])], "y", dict(one=np.float32([1])))
    assert_same(run_model(model(main), dict(count=np.int64(1)), LIMIT), [np.float32([1, 25])], 0, 0)


def test_functions_that_expand_too_far_are_refused_at_once():
    functions = [function("f0", "x", "y", [node("Neg", "x", "y")])]
    for i in range(80):
        calls = [node(f"f{i}", *names, domain="local") for names in ("xt", "ty")]
        functions.append(function(f"f{i + 1}", "x", "y", calls))
    main = graph([node("f80", "x", "y", domain="local")], [value("x", "float32", [])], "y")
    done, _ = attempt_model(model(main, functions=functions), dict(x=np.float32(1)), LIMIT)
    assert "expand too far" in done.stderr
