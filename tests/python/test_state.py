"""module.stateful: pairing, starting, reading, setting, cutting back and copying."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from decoders import FORMS, PAST, attend, by_heads, decoder, random_tokens, step_inputs
from numpy.testing import assert_allclose, assert_array_equal
from onnx_model import graph, model, node, value

import tvmlite

ROWS = """
def @main(%x: Tensor[(n, 2), int32], %rows: Tensor[(?, 2), int32], %divisor: int32) {
  %all = concatenate((%rows, %x));
  (%all, sum(%all, axis=[0]) / %divisor)
}"""


def check_step(state, form, tokens, begin, end):
    found = state(**step_inputs(form, tokens, begin, end))
    assert_allclose(found, attend(tokens, begin, end), atol=2e-5)
    assert state.length == end


def check_cache(state, tokens, length):
    for name, past in zip("kv", PAST, strict=True):
        assert_array_equal(state.state[past], by_heads(tokens[name][:, :length]))


@pytest.mark.parametrize("optimise", [True, False])
@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("form", FORMS)
def test_a_decoder_gives_what_the_whole_sequence_would(form, batch, optimise):
    state = tvmlite.compile(decoder(form), optimise=optimise).stateful()
    tokens = random_tokens(batch, 150)
    assert state.length == 0 and state.state[PAST[0]].shape == (1, 2, 0, 64)
    check_step(state, form, tokens, 0, 5)
    for begin in range(5, 80):
        check_step(state, form, tokens, begin, begin + 1)
    check_step(state, form, tokens, 80, 150)
    check_cache(state, tokens, 150)
    state.reset()
    check_step(state, form, random_tokens(2, 4), 0, 4)


@pytest.mark.parametrize("form", FORMS)
def test_copies_and_cuts_do_not_reach_each_other(form):
    tokens = random_tokens(2, 12)
    other = {n: np.concatenate([a[:, :6], -a[:, 6:]], 1) for n, a in tokens.items()}
    state = tvmlite.compile(decoder(form)).stateful()
    check_step(state, form, tokens, 0, 9)
    branch, read = state.copy(), state.state[PAST[0]]
    branch.truncate(6)
    check_cache(branch, tokens, 6)
    check_step(branch, form, other, 6, 8)
    check_step(state, form, tokens, 9, 10)
    twin = copy.deepcopy(state)
    state.truncate(6)
    check_step(state, form, other, 6, 12)
    check_step(twin, form, tokens, 10, 12)
    check_cache(twin, tokens, 12)
    check_cache(branch, other, 8)
    assert_array_equal(read, by_heads(tokens["k"][:, :9]))
    twin.state = branch.state
    check_step(twin, form, other, 8, 9)
    twin.truncate(0)
    check_step(twin, form, tokens, 0, 3)


def test_threads_continue_one_prompt():
    prompt = random_tokens(1, 8)
    base = tvmlite.compile(decoder("Concat"), threads=1).stateful()
    check_step(base, "Concat", prompt, 0, 8)

    def go_on(seed):
        state, more = base.copy(), random_tokens(1, 20, seed)
        tokens = {name: np.concatenate([prompt[name], more[name]], 1) for name in prompt}
        for begin in range(8, 28):
            check_step(state, "Concat", tokens, begin, begin + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(go_on, range(8)))
    check_cache(base, prompt, 8)


def test_positions_pair_a_relay_program():
    state = tvmlite.compile(ROWS).stateful({0: "rows"})
    assert_array_equal(state([[1, 2]], 1), [1, 2])
    assert_array_equal(state([[3, 4], [2, 2]], divisor=2), [3, 4])
    assert list(state.state) == ["rows"] and state.length == 3
    with pytest.raises(tvmlite.RunError, match="division by zero"):
        state([[9, 9]], 0)
    assert_array_equal(state.state["rows"], [[1, 2], [3, 4], [2, 2]])


def test_the_state_shares_nothing_with_the_host():
    state = tvmlite.compile("""
        def @main(%x: Tensor[(2), float32], %last: Tensor[(2), float32]) { (%last, %x) }
    """).stateful({-1: "last"})
    x = np.float32([1, 2])
    assert_array_equal(state(x), [0, 0])
    x[:] = 5
    state.state["last"][:] = 6
    assert_array_equal(state(x), [1, 2])
    state.state["last"] = x
    x[:] = 7
    assert_array_equal(state(x), [5, 5])


def running_sum(parameter, result, shape=(2, None, 3)):
    nodes = [node("Add", ["x", parameter], [result]), node("ReduceSum", [result], "y", keepdims=0)]
    inputs = [value("x", "float32", [None, 3]), value(parameter, "float32", shape)]
    return tvmlite.compile(model(graph(nodes, inputs, ["y", result])))


@pytest.mark.parametrize(
    "names", [("state", "stateN"), ("h", "hn"), ("c", "cn"), ("state_in", "state_out")]
)
def test_a_recurrent_state_starts_as_zeros_for_the_batch(names):
    state = running_sum(*names).stateful()
    assert [state(np.ones((4, 3))) for _ in range(3)] == [24, 48, 72]
    assert state.length == 0
    with pytest.raises(tvmlite.UsageError, match="cannot be cut back"):
        state.truncate(0)


def test_so_does_one_in_relay():
    state = tvmlite.compile(
        "def @main(%x: Tensor[(?, 2), int32], %h: Tensor[(?, 2), int32]) { (%h + %x, %h) }"
    ).stateful({0: "h"})
    assert_array_equal(state([[1, 2]]), [[0, 0]])
    assert_array_equal(state([[1, 2]]), [[1, 2]])


@pytest.mark.parametrize("length", ["past", "tokens", None])
def test_a_cache_that_is_appended_to_in_parts_starts_empty(length):
    nodes = [
        node("Split", "past_0", "k v", axis=0, num_outputs=2),
        *(node("Concat", [name, "x"], f"{name}2", axis=2) for name in "kv"),
        node("Concat", "k2 v2", "present_0", axis=0),
    ]
    shapes = dict(x=[1, "batch", "tokens"], mask=["total"], past_0=[2, "batch", length])
    inputs = [value(name, "float32", shape) for name, shape in shapes.items()]
    output = value("present_0", "float32", [2, "batch", "total"])
    state = tvmlite.compile(model(graph(nodes, inputs, [output]))).stateful()
    state(np.ones((1, 3, 4)), np.ones(4))
    assert state.state["past_0"].shape == (2, 3, 4) and state.length == 4


def test_a_sliding_window():
    state = tvmlite.compile("""
        def @main(%x: Tensor[(2, 1), int32], %seen: Tensor[(2, ?), int32]) {
          strided_slice(concatenate((%seen, %x), axis=1), begin=[-3], end=[99], axes=[1])
        }""").stateful({0: "seen"})
    for n in range(6):
        state([[n], [-n]])
    assert_array_equal(state.state["seen"], [[3, 4, 5], [-3, -4, -5]])


@pytest.mark.parametrize(
    "past, present, parts",
    [
        ("past_key_values.0.{}.key", "present.0.{}.key", ["decoder", "encoder"]),
        ("past_key_{}_0", "present_key_{}_0", ["self", "cross"]),
    ],
)
def test_a_merged_decoder_keeps_its_encoder_cache(past, present, parts):
    decoder_past, encoder_past = map(past.format, parts)
    outputs = ["y", *map(present.format, parts)]
    grow = node("Concat", [decoder_past, "x"], "longer", axis=1)
    first = [node("Identity", "x", "a"), node("Neg", "hidden", "b"), node("ReduceSum", "b", "c")]
    later = [grow, node("ReduceSum", [encoder_past], "d"), node("Identity", "nothing", "e")]
    branches = dict(
        then_branch=graph(later, [], "d longer e", dict(nothing=np.zeros((0, 1), "float32"))),
        else_branch=graph(first, [], "c a b"),
    )
    names = dict(x="n", hidden="source", **{decoder_past: "past", encoder_past: "source_out"})
    inputs = [value(name, "float32", ["batch", length]) for name, length in names.items()]
    main = graph(
        [node("If", "cached", outputs, **branches)],
        [*inputs, value("cached", "bool", [1])],
        outputs,
    )
    state = tvmlite.compile(model(main)).stateful()
    hidden = np.ones((1, 9))
    assert [state([[n]], hidden, [n > 0]).item() for n in range(3)] == [-9] * 3
    assert state.length == 3
    state.truncate(2)
    assert_array_equal(state.state[decoder_past], [[0, 1]])
    assert_array_equal(state.state[encoder_past], -hidden)


def test_the_other_results_come_as_a_plain_call_gives_them():
    module = tvmlite.compile("""
        #[property "result.2" = "square"]
        def @main(%n: int32) { (%n, %n + 1, %n * %n) }
        def @count(%n: int32) { %n + 1 }""")
    state = module.stateful({1: "n"})
    assert [state()["square"] for _ in range(3)] == [0, 1, 4] and state() == (3, 9)
    counter = module["count"].stateful({0: "n"})
    assert counter() == () and counter.state["n"] == 1


@pytest.mark.parametrize(
    "pairs, mention",
    [
        (None, "give the pairs"),
        ({}, "at least one pair"),
        ({2: "rows"}, "no result 2"),
        ({"all": "rows"}, "no result 'all'"),
        ({0: "cache"}, "no parameter %cache"),
        ({1: "rows"}, "tensors of one type"),
        ({0: "rows", -2: "rows"}, "two results"),
    ],
)
def test_pairs_that_cannot_be(pairs, mention):
    with pytest.raises(tvmlite.UsageError, match=mention):
        tvmlite.compile(ROWS).stateful(pairs)


def test_misuse_changes_nothing():
    state = tvmlite.compile(ROWS).stateful({0: "rows"})
    state([[1, 2]], 1)
    for misuse, mention in [
        (lambda: state.truncate(2), "from 0 to 1"),
        (lambda: state.truncate(-1), "from 0 to 1"),
        (lambda: state.truncate("1"), "expected a length"),
        (lambda: state.state.update(dict(rows=[1, 2])), "%rows"),
        (lambda: state.state.update(dict(x=[[1, 2]])), "does not hold"),
        (lambda: state([[1, 2]], 1, rows=[[1, 2]]), "in the state"),
        (lambda: state([[1, 2, 3]], 1), "%x"),
    ]:
        with pytest.raises(tvmlite.Error, match=mention):
            misuse()
    assert_array_equal(state.state["rows"], [[1, 2]])
