"""A state's tensors are updated where they lie, and nothing but time and memory shows it."""

import random
import signal
import threading

import numpy as np
import pytest
from decoders import (
    DEPTH,
    FORMS,
    KEY_HEADS,
    PAST,
    attend,
    by_heads,
    decoder,
    random_tokens,
    step_inputs,
)
from numpy.testing import assert_allclose, assert_array_equal
from onnx_model import graph, model, node, value
from random_updates import UpdatingProgram, scatter

import tvmlite

LENGTH = 4000


def filled_state(content, tokens, length):
    """It has too little memory for a copy of either of its tensors."""
    cache = {past: by_heads(tokens[name]) for name, past in zip("kv", PAST, strict=True)}
    limit = sum(array.nbytes for array in cache.values()) * 14 // 10
    state = tvmlite.compile(content, max_memory=limit, threads=2).stateful()
    for name, array in cache.items():
        state.state[name] = np.where((np.arange(LENGTH) < length)[:, None], array, 0)
    return state


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("form", [*FORMS, "causal Attention"])
def test_a_token_copies_no_cache(form, batch):
    tokens = random_tokens(batch, LENGTH)
    state = filled_state(decoder(form), tokens, LENGTH - 3)
    state.truncate(LENGTH - 3)
    for end in range(LENGTH - 2, LENGTH + 1):
        found = state(**step_inputs(form, tokens, end - 1, end))
    assert_allclose(found, attend(tokens, LENGTH - 1, LENGTH), atol=2e-5)
    state.truncate(LENGTH - 1)
    with pytest.raises(tvmlite.OutOfMemoryError):
        state.copy()(**step_inputs(form, tokens, LENGTH - 1, LENGTH))
    assert_array_equal(state(**step_inputs(form, tokens, LENGTH - 1, LENGTH)), found)


def test_nor_one_of_a_fixed_length():
    form, tokens = "GroupQueryAttention", random_tokens(1, LENGTH)
    state = filled_state(decoder(form, length=LENGTH), tokens, 10)
    for end in 11, 12, 8:
        found = state(**step_inputs(form, tokens, end - 1, end))
        assert_allclose(found, attend(tokens, end - 1, end), atol=2e-5)


def test_tensor_scatter_is_in_place_and_undone():
    nodes = [node("TensorScatter", "past row at", "present"), node("Div", "at divisor", "y")]
    inputs = dict(past=[1, 2, LENGTH, 64], row=[1, 2, 1, 64])
    inputs = [value(name, "float32", shape) for name, shape in inputs.items()]
    inputs += [value(name, "int64", [1]) for name in ("at", "divisor")]
    content = model(graph(nodes, inputs, "present y"), 24)
    expected, row = np.zeros((1, 2, LENGTH, 64), "float32"), np.ones((1, 2, 1, 64))
    tight = tvmlite.compile(content, max_memory=expected.nbytes * 3 // 2).stateful()
    assert [tight(row, [at], [1]) for at in range(3)] == [0, 1, 2]
    state = tvmlite.compile(content).stateful()
    state(row, [5], [1])
    with pytest.raises(tvmlite.RunError):
        state(-row, [5], [0])
    expected[:, :, 5] = 1
    assert_array_equal(state.state["past"], expected)


def test_sequences_of_different_lengths_share_a_cache():
    form, tokens, lengths = "GroupQueryAttention", random_tokens(2, 12), np.int32([8, 3])
    state = tvmlite.compile(decoder(form)).stateful()
    state(**step_inputs(form, tokens, 0, 8) | dict(lasts=lengths - 1))
    for _ in range(4):
        step = {name: array[[0, 1], lengths, None] for name, array in tokens.items()}
        found = state(**step, lasts=lengths, total=lengths[0] + 1)
        for i, length in enumerate(lengths):
            assert_allclose(found[i], attend(tokens, length, length + 1)[i], atol=2e-5)
        lengths += 1
    expected = by_heads(tokens["k"]) * (np.arange(12) < lengths[:, None])[:, None, :, None]
    with pytest.raises(tvmlite.RunError, match="sequence 1"):
        state(**step, lasts=[2, 99], total=13)
    assert_array_equal(state.state[PAST[0]], expected)


@pytest.mark.parametrize("length", [12, "past"])
@pytest.mark.parametrize("seed", range(5))
def test_a_cache_has_only_zeros_after_its_last_token(seed, length):
    """Even if it had rows of zeros before others, and a call goes back or skips ahead."""
    draw, tokens = np.random.default_rng(seed), random_tokens(2, 12)
    for name in "kv":
        tokens[name][:, ::3] = 0
    state = tvmlite.compile(decoder("GroupQueryAttention", length=length)).stateful()
    for turn in range(40):
        if turn % 10 == 0:
            state.state[PAST[0]] = state.state[PAST[1]] = expected = by_heads(tokens["k"]).copy()
        lasts = draw.integers(0, draw.integers(1, 13), 2)
        step = {name: array[[0, 1], lasts, None] for name, array in tokens.items()}
        if draw.random() < 0.2:
            with pytest.raises(tvmlite.RunError, match="sequence 1"):
                state(**step, lasts=[0, 99], total=12)
        state = state.copy() if draw.random() < 0.2 else state
        state(**step, lasts=lasts, total=12)
        for i, last in enumerate(lasts):
            expected[i, :, last:] = 0
            expected[i, :, last] = by_heads(tokens["k"])[i, :, last]
        assert_array_equal(state.state[PAST[0]], expected)


def test_a_growing_cache_is_never_held_twice():
    layers, shape, turns = range(16), (KEY_HEADS, 64, DEPTH), 40
    declared = f"Tensor[({KEY_HEADS}, ?, {DEPTH}), float32]"
    parameters = ", ".join(f"%c{i}: {declared}" for i in layers)
    results = ", ".join(f"concatenate((%c{i}, %x), axis=1)" for i in layers)
    final_bytes = len(layers) * turns * np.prod(shape) * 4
    text = f"def @main(%x: {declared}, {parameters}) {{ ({results}) }}"
    module = tvmlite.compile(text, max_memory=final_bytes * 1.3)
    state = module.stateful({i: f"c{i}" for i in layers})
    for turn in range(turns):
        state(np.full(shape, turn, "float32"))
    assert_array_equal(state.state["c9"][1, ::64, 0], range(turns))


def test_an_interrupted_call_is_undone_and_a_busy_state_refuses():
    state = tvmlite.compile("""
        def @spin(%n: int32) -> int32 { if (%n < 1) { %n } else { @spin(%n) } }
        def @main(%n: int32, %x: Tensor[(2, 1), int32], %all: Tensor[(2, ?), int32]) {
          let %longer = concatenate((%all, %x), axis=1);
          (%longer, @spin(%n + 0 * sum(%longer)))
        }""").stateful({0: "all"})
    state(0, [[1], [2]])

    def interrupt(*_):
        with pytest.raises(tvmlite.UsageError, match="in use"):
            state.reset()
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGUSR1, interrupt)
    threading.Timer(0.2, signal.raise_signal, [signal.SIGUSR1]).start()
    with pytest.raises(KeyboardInterrupt):
        state(1, [[3], [4]])
    signal.signal(signal.SIGUSR1, previous)
    assert_array_equal(state.state["all"], [[1], [2]])


@pytest.mark.parametrize("seed", range(60))
def test_a_value_that_is_still_held_is_never_overwritten(seed):
    program = UpdatingProgram(seed)
    state = tvmlite.compile(program.text).stateful({0: "a"})
    given = {name: array for name, array in program.inputs.items() if name != "a"}
    state.state["a"] = held = program.inputs["a"]
    for _ in range(2):
        given["b"] = np.resize(given["b"], held.shape)
        values = {"np": np, "scatter": scatter, "a": held, **given}
        exec("\n".join(program.python), values)
        held, *expected = (values[name] for name in program.kept)
        found = state(**given)
        for pair in zip(found if isinstance(found, tuple) else [found], expected, strict=True):
            assert_array_equal(*pair)
        assert_array_equal(state.state["a"], held)


def assigned(x):
    x = x.copy()
    x[0, 0, 0] = 7
    return x


# Each takes a tensor of rank 3 to another, in Relay and in NumPy.
CORNER = "strided_slice(X, begin=[0, 0, 0], end=[1, 1, 1]) * 0"
SIZES = "shape_of(X)"
STEPS = [
    *(
        (
            f"concatenate((X, strided_slice(-X, begin=[0], end=[1], axes=[{axis}])), axis={axis})",
            lambda x, axis=axis: np.concatenate([x, -x.take([0], axis)], axis),
        )
        for axis in (0, 1, 1, 1, 1, 2)
    ),
    ("concatenate((X, X), axis=1)", lambda x: np.concatenate([x, x], 1)),
    ("squeeze(expand_dims(X, axis=1), axis=[1])", lambda x: x),
    (f"dyn.reshape(reshape(X, newshape=[-1]), {SIZES})", lambda x: x),
    (f"dyn.reshape(reshape(X, newshape=[0, -1]), {SIZES})", lambda x: x),
    (f"dyn.broadcast_to(X, {SIZES})", lambda x: x),
    ("X + 1", lambda x: x + 1),
    ("transpose(X, axes=[1, 0, 2])", lambda x: x.swapaxes(0, 1)),
    ("strided_slice(X, begin=[-1], end=[99], axes=[0])", lambda x: x[-1:]),
    (f"scatter_elements(X, {CORNER}, {CORNER} + 7)", assigned),
    ("if (%divisor > 0) { X } else { -X }", lambda x: x),
    ("@same(2, (X,)).0", lambda x: x),
]


@pytest.mark.parametrize("seed", range(150))
def test_any_reader_gets_the_right_answer(seed):
    draw = random.Random(seed)
    steps = [(draw.choice(STEPS), draw.choice([i, i, draw.randint(0, i)])) for i in range(4)]
    kept, shown = draw.randint(1, 4), draw.randint(0, 4)
    lets = "".join(
        f"let %v{i + 1}: T = {relay.replace('X', f'%v{source}')};\n"
        for i, ((relay, _), source) in enumerate(steps)
    )
    text = f"""
        def @same(%n: int32, %p: (T,)) -> (T,) {{
          if (%n == 0) {{ %p }} else {{ @same(%n - 1, %p) }}
        }}
        def @main(%v0: T, %divisor: int32) {{
          {lets} (%v{kept}, %v{shown}, ndarray_size(%v{kept}) / %divisor)
        }}""".replace("T", "Tensor[(?, ?, ?), int32]")
    state = tvmlite.compile(text, optimise=seed % 5 > 0).stateful({0: "v0"})
    held = np.arange(24, dtype="int32").reshape(draw.choice([(2, 4, 3), (1, 6, 4), (1, 1, 24)]))
    state.state["v0"] = held
    copies = []
    for _ in range(8):
        action = draw.choice(["call", "call", "call", "fail", "copy", "cut"])
        if action == "call" and held.size < 10_000:
            values = [held]
            for (_, function), source in steps:
                values.append(function(values[source]))
            assert_array_equal(state(1)[0], values[shown], text)
            held = values[kept]
        elif action == "fail":
            with pytest.raises(tvmlite.RunError):
                state(0)
        elif action == "copy":
            copies.append((state.copy(), held))
        elif action == "cut" and state.length > 1:
            state.truncate(state.length - 1)
            held = held[tuple(map(slice, state.state["v0"].shape))]
        assert_array_equal(state.state["v0"], held, text)
    for copy, expected in copies:
        assert_array_equal(copy.state["v0"], expected, text)
