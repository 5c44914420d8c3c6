"""Generated workloads that exist only as ONNX."""

import numpy as np

from bench.workloads.graph import Graph, declare


def streamed(*shape: int) -> tuple[Graph, str]:
    """A graph that is bound by reading its input and writing as much."""
    graph = Graph()
    x = graph.input(*shape)
    graph.count("bytes", 2 * graph.inputs[x].nbytes)
    return graph, x


def chain(*shape: int) -> Graph:
    graph, x = streamed(*shape)
    y = graph.op("Add", graph.op("Mul", x, graph.constant(1.5)), graph.constant(0.25))
    y = graph.op("Mul", graph.op("Relu", y), x)
    y = graph.op("Abs", graph.op("Sub", y, graph.constant(0.5)))
    y = graph.op("Mul", graph.op("Add", y, x), graph.constant(0.75))
    graph.op("Neg", graph.op("Max", y, x))
    return graph


def softmax(*shape: int) -> Graph:
    graph, x = streamed(*shape)
    graph.op("Softmax", x)
    return graph


def normalise(graph: Graph, x: str, width: int) -> str:
    return graph.op("LayerNormalization", x, graph.weight(width, mean=1), graph.weight(width))


def layer_norm(*shape: int) -> Graph:
    graph, x = streamed(*shape)
    normalise(graph, x, shape[-1])
    return graph


def reduce(graph: Graph, kind: str, x: str, axis: int = -1, keepdims: int = 1) -> str:
    return graph.op(f"Reduce{kind}", x, graph.constant([axis], np.int64), keepdims=keepdims)


def unit_length(*shape: int) -> Graph:
    graph, x = streamed(*shape)
    graph.op("Div", x, graph.op("Max", reduce(graph, "L2", x), graph.constant(1e-12)))
    return graph


def cosine_similarity(*shape: int) -> Graph:
    graph = Graph()
    x, y = graph.input(*shape), graph.input(*shape)
    lengths = graph.op("Mul", *(reduce(graph, "L2", each, keepdims=0) for each in (x, y)))
    graph.op("Div", reduce(graph, "Sum", graph.op("Mul", x, y), keepdims=0), lengths)
    return graph


def log_sum_exp(*shape: int) -> Graph:
    graph = Graph()
    x = graph.input(*shape)
    peak = reduce(graph, "Max", x)
    total = reduce(graph, "Sum", graph.op("Exp", graph.op("Sub", x, peak)))
    graph.op("Add", graph.op("Log", total), peak)
    return graph


def standardised(axis: int, *shape: int) -> Graph:
    graph, x = streamed(*shape)
    centred = graph.op("Sub", x, reduce(graph, "Mean", x, axis))
    variance = reduce(graph, "Mean", graph.op("Mul", centred, centred), axis)
    graph.op("Div", centred, graph.op("Add", graph.op("Sqrt", variance), graph.constant(1e-6)))
    return graph


def masked_mean(batch: int, tokens: int, width: int) -> Graph:
    graph = Graph()
    x, mask = graph.input(batch, tokens, width), graph.op("Relu", graph.input(batch, tokens, 1))
    count = graph.op("Max", reduce(graph, "Sum", mask, 1, 0), graph.constant(1e-9))
    graph.op("Div", reduce(graph, "Sum", graph.op("Mul", x, mask), 1, 0), count)
    return graph


def squared_error(*shape: int) -> Graph:
    graph = Graph()
    error = graph.op("Sub", graph.input(*shape), graph.input(*shape))
    graph.op("ReduceMean", graph.op("Mul", error, error), keepdims=0)
    return graph


def project(graph: Graph, x: str, rows: int, inputs: int, outputs: int) -> str:
    graph.count("flops", 2 * rows * inputs * outputs)
    return graph.op("MatMul", x, graph.weight(inputs, outputs, deviation=inputs**-0.5))


def matmul(rows: int, inputs: int, outputs: int) -> Graph:
    graph = Graph()
    project(graph, graph.input(rows, inputs), rows, inputs, outputs)
    return graph


def recurrent(kind: str, layers: int, width: int, steps: int) -> Graph:
    graph = Graph()
    gates = {"LSTM": 4, "GRU": 3}[kind] * width
    # PyTorch's form of the GRU.
    form = {"linear_before_reset": 1} if kind == "GRU" else {}
    x = graph.input(steps, 1, width)
    for _ in range(layers):
        weights = [graph.weight(1, gates, width, deviation=width**-0.5) for _ in range(2)]
        x = graph.op(kind, x, *weights, graph.weight(1, 2 * gates), hidden_size=width, **form)
        x = graph.op("Squeeze", x, graph.constant([1], np.int64))
        graph.count("flops", 4 * steps * gates * width)
    return graph


def loop(steps: int, width: int) -> Graph:
    """x += tanh(x * rate), with rates so small that the result shows how many steps were taken."""
    body = Graph("body_")
    state = body.input(width)
    rate = body.weight(width, deviation=1 / steps)
    updated = body.op("Add", state, body.op("Tanh", body.op("Mul", state, rate)))
    step, going, floats = np.array(0), np.array(True), body.inputs[state]
    proto = body.proto(
        [declare("step", step), declare("going", going), declare(state, floats)],
        [declare(body.op("Identity", "going"), going), declare(updated, floats)],
    )
    graph = Graph()
    limits = graph.constant(steps, np.int64), graph.constant(True, bool)
    final = graph.op("Loop", *limits, graph.input(width), body=proto)
    # ONNX infers no shape for a loop's state.
    graph.op("Reshape", final, graph.constant([width], np.int64))
    return graph


def encoder(layers: int, tokens: int, heads: int, head_size: int, hidden: int) -> Graph:
    """A transformer that normalises first, and has a gated feed-forward block."""
    graph = Graph()
    width = heads * head_size

    def split(x: str, order: list[int]) -> str:
        x = project(graph, x, tokens, width, width)
        x = graph.op("Reshape", x, graph.constant([1, tokens, heads, head_size], np.int64))
        return graph.op("Transpose", x, perm=order)

    def attend(x: str) -> str:
        graph.count("flops", 4 * tokens * tokens * width)
        scores = graph.op("MatMul", split(x, [0, 2, 1, 3]), split(x, [0, 2, 3, 1]))
        shares = graph.op("Softmax", graph.op("Mul", scores, graph.constant(head_size**-0.5)))
        x = graph.op("MatMul", shares, split(x, [0, 2, 1, 3]))
        x = graph.op("Transpose", x, perm=[0, 2, 1, 3])
        x = graph.op("Reshape", x, graph.constant([1, tokens, width], np.int64))
        return project(graph, x, tokens, width, width)

    def feed_forward(x: str) -> str:
        gate, value = (project(graph, x, tokens, width, hidden) for _ in range(2))
        return project(graph, graph.op("Mul", graph.op("Gelu", gate), value), tokens, hidden, width)

    x = graph.input(1, tokens, width)
    for block in [attend, feed_forward] * layers:
        x = graph.op("Add", x, block(normalise(graph, x, width)))
    return graph
