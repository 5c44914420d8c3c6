"""ONNX's sequences and optionals, where only the run tells what they hold."""

import numpy as np
import pytest
from onnx_model import graph, model, node, value

import tvmlite

VECTORS = value("s", "float32", [None], "sequence")
POSITION = value("at", "int64", [])


def build(nodes, inputs, outputs="y", constants=(), **settings):
    return tvmlite.compile(model(graph(nodes, inputs, outputs, constants)), **settings)


def ragged(count):
    return [np.float32(np.arange(i % 4) + i) for i in range(count)]


def assert_items(found, expected):
    assert isinstance(found, list)
    assert [(a.shape, a.tolist()) for a in found] == [(a.shape, a.tolist()) for a in expected]


@pytest.mark.parametrize("optimise", [True, False])
@pytest.mark.parametrize("count", [1, 2, 7, 20])
def test_every_position(count, optimise):
    nodes = [
        node("SequenceAt", "s at", "item"),
        node("SequenceErase", "s at", "shorter"),
        node("SequenceInsert", "s item at", "longer"),
        node("SequenceAt", "longer at", "again"),
        node("SequenceLength", "shorter", "length"),
    ]
    module = build(
        nodes, [VECTORS, POSITION], "item shorter longer again length", optimise=optimise
    )
    items = ragged(count)
    for at in range(-count, count):
        item, shorter, longer, again, length = module(items, at)
        expected = [*items[:at], items[at], *items[at:]]
        assert_items([item, again], [items[at], expected[at]])
        assert_items(shorter, items[:at] + items[at:][1:])
        assert_items(longer, expected)
        assert length == count - 1
    for at in count, -count - 1, 2**63 - 1, -(2**63):
        with pytest.raises(tvmlite.Error, match="position outside its sequence"):
            module(items, at)


def test_items_of_different_ranks():
    arrays = dict(a=np.ones((2, 3), "float32"), b=np.float32(5), c=np.float32([1, 2]))
    nodes = [
        node("SequenceConstruct", "a b c", "s"),
        node("SequenceAt", "s at", "item"),
        node("Neg", "item", "y"),
        node("SequenceErase", "s at", "rest"),
    ]
    module = build(nodes, [POSITION], "y rest", arrays)
    for at, item in enumerate(arrays.values()):
        y, rest = module(at)
        assert_items([y, *rest], [-item, *(a for a in arrays.values() if a is not item)])


def collecting_model(**settings):
    """Appends each row to a sequence, and then reads them all from it again."""
    append = [node("Gather", "x i", "row"), node("SequenceInsert", "rows row", "more")]
    read = [node("SequenceAt", "all i", "item")]
    nodes = [
        node("SequenceEmpty", [], "empty"),
        node("Loop", ["n", "", "empty"], "all", body=graph(append, "i c rows", "c more")),
        node("Loop", ["n", ""], "y", body=graph(read, "i c", "c item")),
    ]
    inputs = [value("x", "float32", [None, 2]), value("n", "int64", [])]
    return build(nodes, inputs, "y all", **settings)


def test_appending_and_reading_take_few_steps_each():
    count = 20000
    x = np.float32(np.arange(2 * count).reshape(-1, 2))
    module = collecting_model(max_instructions=500 * count)
    y, rows = module(x, count)
    assert np.array_equal(y, x) and np.array_equal(rows, x)
    assert module(x, 0)[1] == []


def test_a_long_chain_of_insertions_loads_in_little_memory():
    count = 3000
    nodes = [node("SequenceEmpty", [], "s0")]
    nodes += [node("SequenceInsert", f"s{i} x", f"s{i + 1}") for i in range(count)]
    nodes += [node("ConcatFromSequence", f"s{count}", "y", axis=0)]
    module = build(nodes, [value("x", "int32", [2])], max_memory=128 << 20)
    assert module([1, 2]).tolist() == [1, 2] * count


def test_concatenating_passes_over_empty_items():
    block, empty = np.int32([[1, 2, 3], [4, 5, 6]]), np.zeros((0, 0), "int32")
    join = node("ConcatFromSequence", "s", "y", axis=1)
    given = build([join], [value("s", "int32", None, "sequence")])
    inputs = [value(name, "int32", [None, None]) for name in "ab"]
    made = build([node("SequenceConstruct", "a b a b", "s"), join], inputs)
    assert_items([given([empty, block] * 2), made(empty, block)], [np.tile(block, 2)] * 2)


@pytest.mark.parametrize("shape", [None, [None, None]])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_concatenating_and_stacking(axis, shape):
    inputs = [value("s", "int32", shape, "sequence")]
    block = np.int32(np.arange(12).reshape(3, 4))
    parts = [block.take(range(count), axis) for count in (2, 0, 3)]
    joined = build([node("ConcatFromSequence", "s", "y", axis=axis)], inputs)
    stacked = build([node("ConcatFromSequence", "s", "y", axis=axis, new_axis=1)], inputs)
    assert_items([joined(parts), joined([block])], [np.concatenate(parts, axis), block])
    assert_items([stacked([block, -block])], [np.stack([block, -block], axis)])
    for module, items in (joined, []), (joined, [block, block[0]]), (stacked, parts):
        with pytest.raises(tvmlite.Error):
            module(items)


@pytest.mark.parametrize("length", [0, 1, 7])
def test_splitting(length):
    x = np.float32(np.arange(2 * length).reshape(2, length))
    data = value("x", "float32", [2, None])
    columns = build([node("SplitToSequence", "x", "y", axis=1, keepdims=0)], [data])
    kept = build([node("SplitToSequence", "x", "y", axis=1)], [data])
    by = build([node("SplitToSequence", "x by", "y", axis=-1)], [data, value("by", "int32")])
    assert_items(columns(x), list(x.T))
    unbind = node("SplitToSequence", "x one", "y", axis=1, keepdims=0)
    assert_items(build([unbind], [data], constants=dict(one=np.int64(1)))(x), list(x.T))
    assert_items(kept(x), list(x.T[..., None]))
    assert_items(by(x, 3), [x[:, i : i + 3] for i in range(0, length, 3)])
    assert_items(by(x, [0, length, 0]), [x[:, :0], x, x[:, :0]])
    for sizes in 0, [length + 1], [-1, length + 1], [[length]]:
        with pytest.raises(tvmlite.Error, match="SplitToSequence expected"):
            by(x, sizes)


def test_mapping():
    body = [node("Add", "a b", "sum"), node("Mul", "sum k", "p"), node("Shape", "a", "q")]
    mapping = node("SequenceMap", "s t scale", "y sizes", body=graph(body, "a b k", "p q"))
    inputs = [VECTORS, value("t", "float32", None, "sequence"), value("scale", "float32", [])]
    module = build([mapping], inputs, "y sizes")
    others = [np.ones([1] * i, "float32") for i in range(5)]
    y, sizes = module(ragged(5), others, 2)
    assert_items(y, [(a + b) * 2 for a, b in zip(ragged(5), others)])
    assert_items(sizes, [np.int64(a.shape) for a in ragged(5)])
    assert module([], [], 2) == ([], [])
    with pytest.raises(tvmlite.Error, match="sequences of one length"):
        module(ragged(4), others, 2)


def test_a_sequence_of_known_length_is_a_list_too():
    nodes = [node("SequenceConstruct", "x x", "y"), node("SequenceEmpty", [], "none")]
    inputs = [value("x", "float32", [])]
    assert build(nodes, inputs)(1) == [1, 1]
    assert build(nodes, inputs, "none")(1) == []


def test_optional_inputs_and_outputs():
    branches = dict(
        then_branch=graph(
            [node("OptionalGetElement", "s", "r"), node("SequenceLength", "r", "n")], [], "n"
        ),
        else_branch=graph([node("Constant", [], "n", value_int=-1)], [], "n"),
    )
    nodes = [
        node("OptionalHasElement", "s", "has"),
        node("If", "has", "y", **branches),
        node("Identity", "s", "same"),
    ]
    module = build(nodes, [value("s", "float32", [], "sequence optional")], "y same")
    assert "%s: Sequence[float32] | None" in module["main"].signature
    assert module() == module(None) == (-1, None)
    assert module([]) == (0, [])
    assert module(s=[4, 5]) == (2, [4, 5])
    needed = build([node("OptionalGetElement", "x", "y")], [value("x", "int32", [], "optional")])
    assert needed(3) == 3
    with pytest.raises(tvmlite.Error, match="found no element"):
        needed()


def test_items_are_checked():
    module = build([node("Identity", "s", "y")], [value("s", "float32", [2], "sequence")])
    assert module["main"].parameters[0].type.fields[0].shape == (2,)
    with pytest.raises(tvmlite.InputError, match=r"a part of %s to be Tensor\[\(2\), float32\]"):
        module([[1, 2], [1, 2, 3]])
    with pytest.raises(TypeError, match=r"expected Sequence\["):
        module(np.ones((3, 2), "float32"))
