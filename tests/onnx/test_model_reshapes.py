"""What is known of sizes before a run changes no shape, and hides no error of a Reshape."""

import math
from pathlib import Path
from random import Random

import numpy as np
import pytest
from command import EXIT_REFUSED, EXIT_RUNTIME, assert_same, tvmlite
from onnx_model import attempt_model, graph, model, node, run_model, value, values_like


def test_a_zero_from_another_tensor_copies_a_dimension_in_later_arithmetic():
    nodes = [
        node("Shape", "e", "sizes"),
        node("Reshape", "x sizes", "y"),
        node("Shape", "y", "found"),
    ]
    inputs = {"x": np.ones((2, 3), "float32"), "e": np.ones((0, 3), "float32")}
    content = model(graph(nodes, values_like(inputs, dynamic=True), "found"))
    assert_same(run_model(content, inputs), np.int64([2, 3]))


@pytest.mark.parametrize("target", [[7], [-1, 4], [0, 1]])
def test_a_reshape_fails_even_if_only_its_shape_is_used(target):
    nodes = [node("Reshape", "x target", "y"), node("Relu", "y", "z"), node("Shape", "z", "found")]
    main = graph(
        nodes, [value("x", "float32", [None, None])], "found", {"target": np.int64(target)}
    )
    Path("model.onnx").write_bytes(model(main))
    assert tvmlite("import", "model.onnx", "-o", "model.tir").returncode == 0
    for words in (["model.onnx"], ["model.onnx", "-O0"], ["model.tir"]):
        done = tvmlite("run", *words, "-i", "x=[[1,2,3],[4,5,6]]")
        assert done.returncode == EXIT_RUNTIME
        assert "as many elements" in done.stderr


def reshaped(x, sizes, allows_zero):
    """As the specification has it. Raises IndexError or ValueError if the sizes do not fit."""
    return x.reshape([x.shape[i] if n == 0 and not allows_zero else n for i, n in enumerate(sizes)])


def random_model(random):
    """A model of two reshapes to sizes of earlier tensors, its inputs, and its results or None."""
    inputs = {}
    for name in "xe":
        dims = [random.choice([0, 1, 2, 2]) for _ in range(random.choice([2, 3]))]
        inputs[name] = np.arange(math.prod(dims), dtype="float32").reshape(dims)
    arrays, nodes = dict(inputs), []
    constants = {f"[{n}]": np.int64([n]) for n in (-1, 1)}
    for name in "yz":
        data = random.choice(list(arrays))
        places = [(data, axis) for axis in range(arrays[data].ndim)]
        if random.random() < 0.7:
            random.shuffle(places)
        if random.random() < 0.5:
            places[random.randrange(len(places))] = (random.choice(list(arrays)), 0)
        parts = [f"{name}{i}" for i in range(len(places))]
        sizes = [arrays[source].shape[axis] for source, axis in places]
        for part, (source, axis) in zip(parts, places):
            nodes.append(node("Shape", source, part, start=axis, end=axis + 1))
        # What -1 means beside a 0 is not specified.
        if random.random() < 0.4:
            extra = random.choice([1, -1]) if all(sizes) else 1
            at = random.randrange(len(parts))
            parts.insert(at, f"[{extra}]")
            sizes.insert(at, extra)
        allows_zero = random.random() < 0.3
        nodes += [
            node("Concat", parts, f"{name}_sizes", axis=0),
            node("Reshape", [data, f"{name}_sizes"], name, allowzero=int(allows_zero)),
            node("Shape", name, f"{name}_shape"),
        ]
        try:
            arrays[name] = reshaped(arrays[data], sizes, allows_zero)
        except (IndexError, ValueError):
            outputs, expected = [f"{name}_shape"], None
            break
    else:
        arrays |= {f"{name}_shape": np.int64(arrays[name].shape) for name in "yz"}
        outputs = ["y_shape", random.choice(["z", "z_shape"])]
        expected = [arrays[name] for name in outputs]
    main = graph(nodes, values_like(inputs, dynamic=True), outputs, constants)
    return model(main), inputs, expected


@pytest.mark.parametrize("seed", range(8))
def test_random_reshapes_to_sizes_that_may_be_zero(seed):
    random = Random(seed)
    for _ in range(20):
        content, inputs, expected = random_model(random)
        done, results = attempt_model(content, inputs)
        if expected is None:
            assert done.returncode in (EXIT_REFUSED, EXIT_RUNTIME)
        else:
            assert done.returncode == 0, done.stderr
            assert_same(results, expected)
