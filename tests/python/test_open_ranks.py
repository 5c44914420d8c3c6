"""ONNX models whose ranks depend on their inputs."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from command import tvmlite as command
from onnx_model import field, graph, model, node, value

import tvmlite


def floats(*shape):
    return np.float32(np.random.default_rng(len(shape)).normal(size=shape))


def open_input(name):
    return value(name, "float32")


def build(nodes, inputs, outputs="y", constants=(), **settings):
    return tvmlite.compile(model(graph(nodes, inputs, outputs, constants)), **settings)


def assert_same(found, expected):
    assert (found.shape, found.dtype) == (np.shape(expected), np.asarray(expected).dtype)
    np.testing.assert_allclose(found, expected, 1e-4, 1e-5)


def choice(condition, result, if_true, if_false):
    """Each branch is a list of nodes that ends in the name `r`."""
    branches = dict(then_branch=graph(if_true, [], "r"), else_branch=graph(if_false, [], "r"))
    return node("If", condition, result, **branches)


def squeeze_last(data, result):
    """What TorchScript writes for squeeze(-1)."""
    return [
        node("Shape", data, f"{result}.shape"),
        node("Gather", f"{result}.shape last", f"{result}.size"),
        node("Equal", f"{result}.size one", f"{result}.is_one"),
        choice(
            f"{result}.is_one",
            result,
            [node("Squeeze", f"{data} last", "r")],
            [node("Identity", data, "r")],
        ),
    ]


LAST = dict(last=np.int64([-1]), one=np.int64([1]))


@pytest.mark.parametrize("optimise", [True, False])
def test_inputs_without_shapes_broadcast(optimise):
    nodes = [node("Add", "a b", "sum"), node("Relu", "sum", "y")]
    module = build(nodes, [open_input("a"), open_input("b")], optimise=optimise)
    assert module["main"].signature.endswith("%b: Tensor[*, float32]) -> Tensor[*, float32]")
    assert module["main"].result[1:3] == ("float32", None)
    shapes = [(), (3,), (2, 1), (2, 1, 1, 3), (1,) * 8]
    for a in map(lambda shape: floats(*shape), shapes):
        for b in map(lambda shape: floats(*shape), shapes):
            assert_same(module(a, b), np.maximum(a + b, np.float32(0)))
    with pytest.raises(tvmlite.InputError, match=r"%a to be Tensor\[\*, float32\]"):
        module(floats(*[1] * 9), 1)


def test_a_rank_that_a_node_refuses_fails_only_its_calls():
    module = build([node("Transpose", "x", "y", name="turn", perm=[1, 0])], [open_input("x")])
    assert module["main"].result.shape == (None, None)
    assert_same(module(floats(2, 3)), floats(2, 3).T)
    with pytest.raises(tvmlite.Error, match='Transpose node "turn"'):
        module(floats(2, 3, 4))


def test_shape_arithmetic_follows_the_rank():
    nodes = [
        node("Shape", "x", "shape"),
        node("Slice", "shape zero last", "batch"),
        node("Concat", "batch halves", "target", axis=0),
        node("Reshape", "x target", "y"),
    ]
    constants = dict(zero=np.int64([0]), last=np.int64([-1]), halves=np.int64([2, -1]))
    module = build(nodes, [open_input("x")], constants=constants)
    for x in floats(4), floats(3, 6), floats(2, 1, 3, 2):
        assert_same(module(x), x.reshape(*x.shape[:-1], 2, -1))


def test_many_inputs_without_shapes_concatenate():
    names = [f"x{i}" for i in range(12)]
    module = build([node("Concat", names, "y", axis=1)], list(map(open_input, names)))
    parts = [floats(2, i, 3) for i in range(12)]
    assert_same(module(*parts), np.concatenate(parts, 1))


def test_too_many_combinations_are_refused_with_a_remedy():
    names = [f"x{i}" for i in range(8)]
    nodes, inputs = [node("Max", names, "y")], list(map(open_input, names))
    with pytest.raises(tvmlite.ProgramError, match="--shape"):
        build(nodes, inputs)
    module = build(nodes, inputs, shapes={name: [None] for name in names})
    assert_same(module(*floats(8, 5)), floats(8, 5).max(0))


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 1, 3), (1, 1, 3), (2, 1, 1), (0, 1, 1)])
@pytest.mark.parametrize("middle", [1, None])
def test_squeeze_without_axes(shape, middle):
    nodes = [node("Squeeze", "x", "y"), node("Shape", "y", "sizes"), node("Size", "sizes", "rank")]
    x = floats(*shape)
    y, rank = build(nodes, [value("x", "float32", ["n", middle, None])], "y rank")(x)
    assert_same(y, x.squeeze())
    assert rank == x.squeeze().ndim


def test_strings_of_open_rank():
    strings = field(1, "x") + field(2, field(1, field(1, 8)))
    module = build([node("Squeeze", "x", "y")], [strings])
    assert module([["a"], ["bc"]]).tolist() == ["a", "bc"]
    assert module(["one"]).tolist() == "one"


def test_a_rank_that_depends_on_values():
    nodes = [node("NonZero", "x", "places"), node("Squeeze", "places", "y")]
    module = build(nodes, [value("x", "int32", [3])])
    for x in np.int32([[0, 0, 0], [0, 5, 0], [1, 0, 1]]):
        assert_same(module(x), np.flatnonzero(x).squeeze())


def test_a_branch_that_later_nodes_refuse_leaves_straight_code(tmp_path):
    nodes = [*squeeze_last("x", "flat"), node("Transpose", "flat", "y", perm=[1, 0])]
    main = graph(nodes, [value("x", "float32", ["n", 3, "t"])], "y", LAST)
    (tmp_path / "model.onnx").write_bytes(model(main))
    listing = command("dis", tmp_path / "model.onnx").stdout
    assert "= require" in listing and " branch r" not in listing
    module = tvmlite.load(tmp_path / "model.onnx")
    assert_same(module(floats(4, 3, 1)), floats(4, 3, 1)[..., 0].T)
    with pytest.raises(tvmlite.Error, match="Transpose node"):
        module(floats(4, 3, 2))


def test_independent_questions_do_not_multiply():
    count = 40
    nodes = [n for i in range(count) for n in squeeze_last(f"x{i}", f"y{i}")]
    inputs = [value(f"x{i}", "float32", [2, None]) for i in range(count)]
    module = build(nodes, inputs, [f"y{i}" for i in range(count)], LAST)
    arrays = [floats(2, 1 + i % 3) for i in range(count)]
    for found, x in zip(module(*arrays), arrays, strict=True):
        assert_same(found, x[:, 0] if x.shape[1] == 1 else x)


def test_a_shape_error_waits_for_its_branch():
    broken = [node("Reshape", "x wrong", "r", name="broken")]
    inputs = [value("x", "float32", [2, 5]), value("c", "bool", [])]
    constants = dict(wrong=np.int64([3, 4]))
    for fails in True, False:
        branches = [broken, [node("Neg", "x", "r")]][:: 1 if fails else -1]
        module = build([choice("c", "y", *branches)], inputs, constants=constants)
        assert_same(module(floats(2, 5), not fails), -floats(2, 5))
        with pytest.raises(tvmlite.Error, match='Reshape node "broken"'):
            module(floats(2, 5), fails)
    with pytest.raises(tvmlite.ProgramError):
        build([choice("c", "y", broken, broken)], inputs, constants=constants)
    with pytest.raises(tvmlite.ProgramError, match="nowhere"):
        build([choice("c", "y", [node("Neg", "nowhere", "r")], [node("Neg", "x", "r")])], inputs)


def test_a_shape_error_waits_for_a_loop_to_take_a_step():
    def looping(count):
        step = [node("Add", "v w", "next", name="broken")]
        body = graph(step, "i c v", ["c", "next", value("w", "float32", [2])])
        inputs = [value("n", "int64", []), value("x", "float32", [3])]
        constants = dict(w=floats(2), one=np.int64(1))
        return build([node("Loop", [count, "", "x"], "y z", body=body)], inputs, "y z", constants)

    module = looping("n")
    y, z = module(0, floats(3))
    assert_same(y, floats(3))
    assert_same(z, floats(0, 2))
    with pytest.raises(tvmlite.Error, match='Add node "broken"'):
        module(1, floats(3))
    with pytest.raises(tvmlite.ProgramError):
        looping("one")


def test_an_attribute_in_a_loop_is_refused_before_the_run():
    body = graph([node("Neg", "v", "next", twice=1)], "i c v", "c next")
    inputs = [value("n", "int64", []), value("x", "float32", [3])]
    with pytest.raises(tvmlite.ProgramError, match="twice"):
        build([node("Loop", ["n", "", "x"], "y", body=body)], inputs)


def test_a_refusal_names_the_cause_that_is_not_a_rank():
    scorer = node("LinearRegressor", "x", "y", domain="ai.onnx.ml", coefficients=[1.0], odd=1)
    with pytest.raises(tvmlite.ProgramError, match="attribute odd"):
        build([scorer], [open_input("x")])


def test_an_error_for_another_rank_is_given_as_an_example():
    scorer = node("LinearRegressor", "x", "y", domain="ai.onnx.ml", coefficients=[1.0, 2.0])
    with pytest.raises(tvmlite.Error, match="for example, LinearRegressor expected a vector"):
        build([scorer], [open_input("x")])(floats(1, 1, 2))


@pytest.mark.parametrize("op_type, reduce", [("ReduceSum", np.sum), ("ReduceMax", np.max)])
def test_a_scalar_has_a_last_axis_to_reduce(op_type, reduce):
    nodes = [node(op_type, "x last", "y", keepdims=0)]
    module = build(nodes, [open_input("x")], constants=dict(last=np.int64([-1])))
    for x in floats(), floats(2, 3):
        assert_same(module(x), reduce(x, -1))


@pytest.mark.parametrize("steps", [0, 1, 3])
def test_a_loop_changes_ranks(steps):
    step = [node("Add", "v w", "v2"), node("Unsqueeze", "u zero", "u2"), node("Squeeze", "w", "s")]
    loop = node("Loop", ["n", "", "x", "x"], "y z rows", body=graph(step, "i c v u", "c v2 u2 s"))
    inputs = [value("n", "int64", []), value("x", "float32", []), value("w", "float32", ["k", 3])]
    module = build([loop], inputs, "y z rows", dict(zero=np.int64([0])))
    for w in floats(1, 3), floats(2, 3):
        y, z, rows = module(steps, 2, w)
        assert_same(y, 2 + steps * w if steps else np.float32(2))
        assert_same(z, np.full([1] * steps, 2, "float32"))
        assert_same(rows, np.float32([w.squeeze()] * steps) if steps else floats(0, 0))


def test_sizes_and_axes_of_unknown_length():
    x = floats(2, 1, 6)
    for op_type, listed, attributes, expected in [
        ("Reshape", [3, 2, -1, 1], {}, x.reshape(3, 2, -1, 1)),
        ("Unsqueeze", [0, 4], {}, x[None, ..., None]),
        ("Squeeze", [1], {}, x[:, 0]),
        ("Expand", [2, 1, 3, 1], {}, x * np.ones((2, 1, 3, 1), "float32")),
        ("ReduceSum", [0, 2], dict(keepdims=0), x.sum((0, 2))),
        ("ReduceSum", [], dict(keepdims=0), x.sum()),
    ]:
        inputs = [value("x", "float32", x.shape), value("listed", "int64", [None])]
        module = build([node(op_type, "x listed", "y", **attributes)], inputs)
        assert_same(module(x, np.int64(listed)), expected)


def test_the_length_of_coordinates_decides_a_rank():
    inputs = [value("x", "float32", [2, 3, 4]), value("at", "int64", [None, None])]
    module = build([node("GatherND", "x at", "y")], inputs)
    x = floats(2, 3, 4)
    for at in [1], [1, 2], [1, 2, 3]:
        assert_same(module(x, [at]), x[tuple(at)][None])


def test_an_operator_with_many_inputs_of_open_rank():
    names = ["x", "scale", "bias", "mean", "variance"]
    module = build([node("BatchNormalization", names, "y")], list(map(open_input, names)))
    x, (scale, bias, mean) = floats(4, 2), floats(3, 2)
    assert_same(module(x, scale, bias, mean, [4, 4]), (x - mean) / 2 * scale + bias)


def test_sixteen_bit_floats_meet_in_their_own_dtype():
    nodes = [node("Exp", "x", "e"), node("Squeeze", "e", "s"), node("Sqrt", "s", "y")]
    module = build(nodes, [value("x", "float16", [None, 2])])
    assert_same(module(np.float16([[12, 0]])), np.float16(np.exp([6, 0])))


def test_all_ranks_share_one_copy_of_the_weights():
    w = floats(1024, 512)
    nodes = [node("Transpose", "w", "turned"), node("MatMul", "x turned", "y")]
    settings = dict(max_memory=4 * w.nbytes, threads=1)
    module = build([node("Neg", "a", "x"), *nodes], [open_input("a")], "y", dict(w=w), **settings)
    arrays = [floats(*[2] * rank, 512) for rank in range(6)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(arrays * 4, pool.map(module, arrays * 4)):
            np.testing.assert_allclose(y, -x @ w.T, 1e-3, 1e-3)
    assert len(pickle.dumps(module)) < 1.1 * w.nbytes


def test_a_state_takes_a_result_of_open_rank():
    nodes = [node("Add", "x state", "stateN"), node("Squeeze", "stateN", "y")]
    module = build(nodes, [open_input("x"), value("state", "float32", [1, 2])], "y stateN")
    running = module.stateful()
    running(1)
    assert_same(running([1, 2]), np.float32([2, 3]))
    with pytest.raises(tvmlite.Error, match="to fit %state"):
        running(floats(1, 1, 2))
    assert module(1, [[0, 0]])["stateN"].shape == (1, 2)


def test_shapes_fix_inputs():
    inputs = [open_input("a"), value("b", "float32", ["n", 3])]
    nodes = [node("Add", "a b", "y")]
    module = build(nodes, inputs, shapes=dict(a=(4, None, 1), b=(2, None)))
    for copy in module, pickle.loads(pickle.dumps(module)):
        assert [p.type.shape for p in copy["main"].parameters] == [(4, None, 1), (2, 3)]
    for shapes, error, words in [
        (dict(b=(2, 4)), tvmlite.InputError, r"cannot give %b the shape \(2, 4\)"),
        (dict(b=(2,)), tvmlite.InputError, "cannot give %b"),
        (dict(c=()), tvmlite.InputError, "no input %c"),
        (dict(a=[1] * 17), tvmlite.UsageError, "rank from 0 to 16"),
        (dict(a=3), TypeError, "expected shapes"),
        ({1: ()}, TypeError, "an input's name"),
    ]:
        with pytest.raises(error, match=words):
            build(nodes, inputs, shapes=shapes)
