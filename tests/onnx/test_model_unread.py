"""What a translation does not read is refused by name, unless it cannot change the result."""

import numpy as np
import pytest
from command import EXIT_REFUSED, assert_same
from onnx_model import (
    Reference,
    attempt_model,
    check_node,
    function,
    graph,
    model,
    node,
    run_model,
    values_like,
)

X = np.float32([[1, -2], [3, 4]])
INPUTS = dict(x=X, flag=np.bool_(True))


def model_of(nodes, functions=()):
    main = graph(nodes, values_like(INPUTS), "y", dict(one=np.float32(1)))
    return model(main, functions=functions)


def assert_refused(nodes, mentions, functions=()):
    done, _ = attempt_model(model_of(nodes, functions), INPUTS)
    assert done.returncode == EXIT_REFUSED
    assert mentions in done.stderr.splitlines()[0]


STRANGERS = [
    (node("Relu", "x", "y", leak=0.5), "Relu is not supported with the attribute leak"),
    (node("Relu", "x flag", "y"), 'Relu is not supported with input 1, "flag"'),
    (node("Relu", "x x", "y"), 'Relu is not supported with input 1, "x"'),
    (node("Reciprocal", "x one", "y"), 'input 1, "one"'),
    (node("Relu", "x", "y mask"), 'Relu is not supported with output 1, "mask"'),
    (node("ReduceSum", "x flag", "y", axes=[0]), 'input 1, "flag"'),
]


@pytest.mark.parametrize(("stranger", "mentions"), STRANGERS)
def test_in_graphs_subgraphs_and_functions(stranger, mentions):
    assert_refused([stranger], mentions)
    branch = graph([stranger], [], "y")
    assert_refused([node("If", "flag", "y", then_branch=branch, else_branch=branch)], mentions)
    wrapper = function("Wrapper", "x flag one", "y", [stranger])
    assert_refused([node("Wrapper", "x flag one", "y", domain="local")], mentions, [wrapper])


def test_a_function_takes_what_it_declares():
    body = [node("Relu", "x", "y", leak=Reference("absent"))]
    wrapper = [function("Wrapper", "x", "y", body, spare=1)]
    call = node("Wrapper", "x", "y", domain="local", spare=2)
    assert_same(run_model(model_of([call], wrapper), INPUTS), [np.maximum(X, 0)], 0, 0)
    assert_refused([node("Wrapper", "x", "y", domain="local", other=2)], "attribute other", wrapper)
    assert_refused([node("Wrapper", "x flag", "y", domain="local")], 'input 1, "flag"', wrapper)


def test_what_cannot_change_the_result_is_accepted():
    ones, zeros = np.ones(2, "float32"), np.zeros(2, "float32")
    check_node("BatchNormalization", [X, ones, zeros, zeros, ones], X, momentum=0.5, epsilon=0.0)
    check_node("Cast", [X], X.astype("int32"), to=6, saturate=0, round_mode="up")
    check_node("Dropout", [X, np.float32(0.5)], X, seed=3)
    check_node("Gemm", [X, X, ones], X @ X, beta=0.0)
    check_node("MaxPool", [X[None]], X[None], kernel_shape=[1], storage_order=1)
    check_node("ReduceSum", [X[:1], np.int64([0])], X[:1], fixed=[1], noop_with_empty_axes=1)
    check_node("Identity", [X], X, __note="from a tool")


def test_a_name_is_not_cut_at_a_null_character():
    nodes = [node("Neg", "x", ["a\0b"]), node("Exp", "x", ["a\0c"]), node("Abs", ["a\0b"], "y")]
    assert_refused(nodes, "has a null character")
