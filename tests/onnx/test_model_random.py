"""Random operators: their distributions, and when their numbers repeat."""

from pathlib import Path

import numpy as np
import pytest
from command import run, tvmlite
from onnx_model import function, graph, model, node, run_model, value


def draw(op_type, given=(), seed=1.0, **options):
    nodes = [node(op_type, list(given), "y", seed=seed, **options)]
    return run_model(model(graph(nodes, [], "y", given)))[0]


def test_random_numbers_have_their_distributions():
    uniform = draw("RandomUniform", shape=[40000], low=2.0, high=4.0)
    assert np.allclose(np.quantile(uniform, [0, 0.25, 1]), [2, 2.5, 4], atol=0.03)
    normal = draw("RandomNormalLike", dict(x=np.zeros(40000)), mean=1.0, scale=2.0)
    assert np.allclose(np.quantile(normal, [0.1587, 0.5, 0.8413]), [-1, 1, 3], atol=0.06)
    assert abs(draw("Bernoulli", dict(x=np.full(40000, 0.2))).mean() - 0.2) < 0.01
    classes = draw("Multinomial", dict(x=np.log([[1, 3, 4]])), sample_size=40000)
    assert np.allclose(np.bincount(classes[0]) / 40000, [0.125, 0.375, 0.5], atol=0.01)


def test_random_numbers_follow_their_seed():
    first, again, other = (draw("RandomNormal", shape=[9], seed=s) for s in (1.0, 1.0, 2.0))
    assert (first == again).all() and (first != other).all()


def test_nodes_without_a_seed_draw_independently():
    nodes = [node("RandomNormal", [], name, shape=[40000]) for name in "ab"]
    first, second = run_model(model(graph(nodes, [], "a b")))
    assert np.allclose(np.cov(first, second), np.eye(2), atol=0.03)


def many_draws(**seed):
    """Twelve rows: from two nodes, two calls of a function, and eight turns of a loop."""
    noise = dict(shape=[1, 20000], **seed)
    turn = [node("RandomUniform", [], "r", **noise), node("Add", "v r", "w")]
    nodes = [
        node("RandomUniform", [], "unused", **noise),
        *(node("RandomUniform", [], name, **noise) for name in "ab"),
        *(node("Noise", [], name, domain="local") for name in "cd"),
        node("Loop", ["n", "", "start"], "sum turns", body=graph(turn, "i go v", "go w r")),
        node("Flatten", "turns", "e"),
        node("Concat", "a b c d e", "y", axis=0),
    ]
    constants = dict(start=np.zeros((1, 20000), "float32"))
    local = function("Noise", [], "r", [node("RandomUniform", [], "r", **noise)])
    return model(graph(nodes, [value("n", "int64", [])], "y", constants), functions=[local])


TURNS = dict(n=np.int64(8))


def are_independent(rows):
    return np.allclose(np.corrcoef(rows), np.eye(len(rows)), atol=0.05)


@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_every_draw_of_every_run_is_new(flags):
    first, second = (run_model(many_draws(), TURNS, flags)[0] for _ in range(2))
    assert first.shape == (12, 20000) and are_independent([*first, *second])


def test_a_seed_repeats_a_run_however_it_is_run():
    [first] = run_model(many_draws(), TURNS, ["--seed", 0])
    [other] = run_model(many_draws(), TURNS, ["--seed", 1])
    assert are_independent([*first, *other])
    Path("m.onnx").write_bytes(many_draws())
    assert tvmlite("build", "m.onnx", "-o", "m.tbc").returncode == 0
    assert tvmlite("import", "m.onnx", "-o", "m.tir").returncode == 0
    for words in (
        "m.onnx -O0",
        "m.onnx --threads=1",
        "m.onnx --threads=3",
        "m.tbc",
        "m.tir -w m.safetensors",
    ):
        assert tvmlite("run", *words.split(), "-in=8", "--seed=0", "-oy.npy").returncode == 0
        assert (np.load("y.npy") == first).all(), words


def test_each_node_with_a_seed_has_its_own_sequence():
    [rows] = run_model(many_draws(seed=3.0), TURNS)
    assert (rows[:5] == rows[0]).all() and are_independent(rows[4:])
    for flags in (["-O0"], ["--seed", 9]):
        assert (run_model(many_draws(seed=3.0), TURNS, flags)[0] == rows).all()


def test_small_draws_are_not_folded_or_shared():
    program = """def @draw() { random([2]) }
    def @main(%c: bool) {
      if (%c) { random([2]) } else { random([3]) };
      (@draw(), @draw(), random([2]))
    }"""
    given = dict(c=np.True_)
    assert len(np.unique([run(program, given), run(program, given)])) == 12
    plain, tuned = (run(program, given, flags=["--seed=4", level]) for level in ("-O0", "-O1"))
    assert np.array_equal(plain, tuned)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_the_upper_bound_is_never_drawn(dtype):
    x = np.zeros(2000, dtype)
    high = float(1024 + 4 * np.spacing(np.array(1024, dtype)))
    nodes = [node("RandomUniformLike", "x", "y", low=1024.0, high=high)]
    [draws] = run_model(model(graph(nodes, [value("x", dtype, x.shape)], "y")), dict(x=x))
    assert draws.min() == 1024 < draws.max() < high
