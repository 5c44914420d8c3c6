"""Random quantised networks are exact, and give the same integers on every instruction set."""

import numpy as np
import pytest
from byte_graphs import ByteGraph, Reals
from command import assert_same
from tuned import BYTE_INSTRUCTION_SETS, assert_planned, plan_of
from windows import call


def pick(graph, *options):
    return options[graph.random.randint(len(options))]


def any_coding(graph):
    dtype = pick(graph, "uint8", "int8")
    return dtype, int(graph.codes(dtype, 1)[0])


def any_convolution(graph, x, style):
    _, channels, *sizes = x.codes.shape
    kind = pick(graph, "int8", "uint8") + pick(graph, "", " per_channel", " unbiased")
    kind += pick(graph, "", "", "", " asymmetric")
    outputs = pick(graph, 3, 8, 12, 16, 33)
    if style == "pointwise":
        return graph.conv(x, outputs, (1, 1), kind)
    kernel = np.array([pick(graph, 1, 2, 3, 3, 3, 5) for _ in sizes])
    dilation = np.array([pick(graph, 1, 1, 1, 2) for _ in sizes])
    span = (kernel - 1) * dilation + 1
    padding = graph.random.randint(np.maximum(span - sizes, 0), span + 1, (2, 2))
    groups = channels if style == "depthwise" else pick(graph, 1, np.gcd(channels, 4))
    window = {
        "groups": int(groups),
        "strides": [pick(graph, 1, 1, 1, 2, 3) for _ in sizes],
        "dilation": dilation.tolist(),
        "padding": padding.ravel().tolist(),
    }
    return graph.conv(x, channels if groups > 1 else outputs, kernel.tolist(), kind, **window)


def any_step(graph, values):
    x = values[-1]
    peer = pick(graph, *(each for each in values if each.codes.shape == x.codes.shape))
    style = pick(graph, *["pointwise", "depthwise"] * 4, "dense", "add", "multiply", "join", "flip")
    if style == "add":
        return x.reals + peer.reals
    if style == "multiply":
        return x.reals * peer.reals
    if style == "join":
        text = call("concatenate", f"({x.reals.text}, {peer.reals.text})", axis=1)
        return Reals(text, np.concatenate([x.reals.values, peer.reals.values], 1))
    if style == "flip":
        return Reals(call("reverse", x.reals.text, axis=1), x.reals.values[:, ::-1])
    return any_convolution(graph, x, style)


def any_network(graph):
    shape = (pick(graph, 1, 2), pick(graph, 3, 8, 16, 19), pick(graph, 1, 4, 7), pick(graph, 3, 29))
    values = [graph.input(*any_coding(graph), *shape)]
    for _ in range(5):
        reals = any_step(graph, values)
        # Bounds that are no whole number of steps are rounded too.
        bound = float(graph.scales(abs(reals.values).max() / 3 + 1e-3)) * 1021 / 1024
        reals = pick(graph, reals, reals, reals.relu(), reals.clip(-bound / 16, bound))
        values.append(graph.quantize(reals, *any_coding(graph), graph.scales(bound / 60)))
    return [pick(graph, *values[1:]), values[-1]][pick(graph, 0, 1, 1) :]


@pytest.mark.parametrize("seed", range(8))
def test_random_networks(seed):
    graph = ByteGraph(seed, ["qdq", "qlinear"][seed % 2], is_dyadic=True)
    results = [result for _ in range(12) for result in any_network(graph)]
    unknown = [(), (), (0,), (0, 2, 3)][seed // 2 % 4]
    graph.check(results, {"[direct, channels last, weights float32": 0}, unknown, has_floats=True)


@pytest.mark.parametrize("form", ["qdq", "qlinear"])
def test_near_ties_round_alike_on_every_instruction_set(form):
    """A fused multiply-add would change only a few results in a million."""
    graph = ByteGraph(0, form)
    x = graph.input("uint8", 131, 1, 32, 6, 6)
    layers = [graph.conv(x, 32, (3, 3), groups=groups) for groups in (1, 2, 4, 32)]
    results = [graph.quantize(reals, "uint8", 128) for reals in layers]
    results.append(graph.quantize(results[0].reals + results[3].reals, "int8", 0))
    program = graph.program(results, unknown=[2, 3])
    assert_planned(plan_of(program, graph.weights), {"byte_add": 1, "-> *float32": 0})
    graph.inputs = {name: graph.codes("uint8", 1, 32, 250, 250) for name in graph.inputs}
    first, *others = (graph.run(program, name) for name in BYTE_INSTRUCTION_SETS)
    for other in others:
        assert_same(other, first)
