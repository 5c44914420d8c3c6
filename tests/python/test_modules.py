"""Loading modules in Python: weights, settings, signatures, errors and pickles."""

import doctest
import itertools
import pickle

import numpy as np
import pytest
from command import ROOT, assert_same
from onnx_model import graph, model, node, value
from onnx_samples import DEFAULTS, model_with_defaults, result_with_defaults
from outcomes import ENDLESS_LOOP

import tvmlite

DENSE = """def @main(%x: Tensor[(batch, 256), float32], %w: Tensor[(256, 256), float32]) {
  nn.dense(%x, %w)
}"""
DIVIDE = "def @main(%a: int32, %b: int32) {\n  divide(%a, %b)\n}"
X = np.random.default_rng(1).integers(-3, 4, (5, 256)).astype(np.float32)
W = np.random.default_rng(2).integers(-3, 4, (256, 256)).astype(np.float32)


def test_the_guides_examples(monkeypatch):
    monkeypatch.chdir(ROOT)
    for results in (
        doctest.testfile("docs/python.md", module_relative=False),
        doctest.testfile("docs/state.md", module_relative=False),
        doctest.testmod(tvmlite, globs={"tvmlite": tvmlite}),
    ):
        assert results.attempted and not results.failed


@pytest.mark.parametrize("name", ["w", "arr_1"])
def test_weights_come_from_a_file_or_a_mapping(tmp_path, name):
    weights = {name: W.astype(np.float64), "unused": X}
    np.savez(tmp_path / "w.npz", **weights)
    with np.load(tmp_path / "w.npz") as archive:
        modules = [
            tvmlite.compile(DENSE, weights=w) for w in (weights, archive, tmp_path / "w.npz")
        ]
    weights[name][...] = 0
    for module in modules:
        assert_same([module(X)], X @ W.T)


def test_another_entry_gets_the_weights():
    module = tvmlite.compile(DENSE.replace("@main", "@layer"), weights={"w": W}, entry="layer")
    assert_same([module(X)], X @ W.T)


def test_a_saved_module_loads_from_its_file_or_its_bytes(tmp_path):
    path = tmp_path / "dense.tbc"
    tvmlite.compile(DENSE, weights={"w": W}).save(path)
    for module in (tvmlite.load(path, threads=1), tvmlite.compile(path.read_bytes())):
        assert_same([module(X)], X @ W.T)


def test_signatures():
    function = tvmlite.compile(
        "def @f(%p: (Tensor[(n, ?, 3), int8], bool), %w: float32) { %w }",
        weights={"w": 1},
        entry="@f",
    )["f"]
    pair, weight = function.parameters
    assert (function.name, pair.name, pair.is_bound, weight.is_bound) == ("f", "p", False, True)
    assert (pair.type.dtype, str(pair.type)) == (None, "(Tensor[(n, ?, 3), int8], bool)")
    assert [field.shape for field in pair.type.fields] == [("n", None, 3), ()]
    assert function.result.dtype == "float32"


@pytest.mark.parametrize(
    "action, kind, words",
    [
        (lambda: tvmlite.load("absent.tir"), tvmlite.InputError, "absent.tir"),
        (lambda: tvmlite.load("a\0b"), tvmlite.InputError, "null"),
        (lambda: tvmlite.load(None), tvmlite.ArgumentTypeError, "a path"),
        (lambda: tvmlite.compile(None), tvmlite.ArgumentTypeError, "text"),
        (lambda: tvmlite.compile("def @main() { ad(1, 2) }"), tvmlite.ProgramError, ":1:15"),
        (lambda: tvmlite.compile(DIVIDE + "\0"), tvmlite.ProgramError, ":3:2"),
        (lambda: tvmlite.compile("\udc80"), tvmlite.ProgramError, ":1:1"),
        (lambda: tvmlite.compile("def @f() { 1 }")(), tvmlite.ProgramError, "no function @main"),
        (lambda: tvmlite.compile(DIVIDE)["f"], tvmlite.ProgramError, "no function @f"),
        (lambda: tvmlite.compile(DIVIDE, entry="f"), tvmlite.ProgramError, "no function @f"),
        (lambda: tvmlite.compile(DIVIDE).save("absent/a.onnx"), tvmlite.UsageError, "model.tbc"),
        (lambda: tvmlite.compile(DIVIDE, threads=0), tvmlite.UsageError, "thread count"),
        (lambda: tvmlite.compile(DIVIDE, threads="2"), tvmlite.ArgumentTypeError, "threads"),
        (lambda: tvmlite.compile(DIVIDE, thread=2), tvmlite.ArgumentTypeError, "'thread'"),
        (lambda: tvmlite.compile(DENSE, max_rank=1), tvmlite.ProgramError, "rank limit"),
        (lambda: tvmlite.compile(DENSE, weights={"v": W}), tvmlite.InputError, "first is 'v'"),
        (lambda: tvmlite.compile(DENSE, weights={"w": X}), tvmlite.InputError, "%w"),
        (lambda: tvmlite.compile(ENDLESS_LOOP, timeout=0.01)(0), tvmlite.LimitError, "timeout"),
        (lambda: tvmlite.compile(ENDLESS_LOOP, max_instructions=9)(0), tvmlite.LimitError, "9"),
        (lambda: tvmlite.compile(DENSE, max_memory=1), tvmlite.OutOfMemoryError, "memory limit"),
    ],
)
def test_errors_have_a_class_and_pickle(action, kind, words):
    with pytest.raises(tvmlite.Error, match=words) as caught:
        action()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert type(caught.value) is type(copy) is kind
    assert (str(copy), copy.frames) == (str(caught.value), caught.value.frames)


@pytest.mark.parametrize("optimise", [False, True])
def test_a_module_pickles_before_and_after_a_call(optimise):
    module = tvmlite.compile(DENSE, weights={"w": W}, optimise=optimise)
    for _ in range(2):
        for copy in pickle.loads(pickle.dumps([module, module["main"]])):
            assert_same([copy(X), module(X)], [X @ W.T] * 2)


def test_a_pickle_keeps_its_limits_and_its_source():
    with pytest.raises(tvmlite.LimitError):
        pickle.loads(pickle.dumps(tvmlite.compile(ENDLESS_LOOP, max_instructions=100)))(0)
    module = pickle.loads(pickle.dumps(tvmlite.compile(DIVIDE)))
    with pytest.raises(tvmlite.RunError, match="division by zero") as caught:
        module(1, 0)
    assert ("<text>", 2, 3) in [frame[1:] for frame in caught.value.frames]
    assert module(6, 2) == 3


def test_an_onnx_division_by_zero_names_its_node(tmp_path):
    inputs = [value(name, "int32", [4]) for name in "ab"]
    main = graph([node("Div", "a b", "c", name="the_division")], inputs, "c")
    (tmp_path / "div.onnx").write_bytes(model(main))
    module = tvmlite.load(tmp_path / "div.onnx")
    a = np.int32([42, 99, -50, 7])
    for division in (module, pickle.loads(pickle.dumps(module))):
        with pytest.raises(tvmlite.RunError, match="(?s)division by zero.*the_division"):
            division(a, np.int32([3, 0, 0, 1]))
        assert_same([division(a=a, b=np.int32([3, 2, 7, 1]))], np.int32([14, 49, -7, 7]))


def test_default_inputs_go_by_name():
    x = np.ones((2, 32), np.float32)
    module = tvmlite.compile(model_with_defaults())
    assert [parameter.name for parameter in module["main"].parameters] == ["x"]
    assert list(module["main"].default_inputs) == list(DEFAULTS)
    assert module["main"].default_inputs["w"].shape == (32, 32)
    others = dict(scale=2, first=np.arange(32.0), shape=[1, 64])
    for copy in (module, module["main"], pickle.loads(pickle.dumps(module))):
        for count in (1, 0, 2, 3):
            for given in map(dict, itertools.combinations(others.items(), count)):
                assert_same([copy(x, **given)], result_with_defaults(x, **given))
    with pytest.raises(tvmlite.ArgumentTypeError, match="expected 1 argument"):
        module(x, 2)
    with pytest.raises(tvmlite.ArgumentTypeError, match="no parameter %other"):
        module(x, scale=1, other=2)


def test_default_inputs_can_be_weights():
    x = np.ones((2, 32), np.float32)
    module = tvmlite.compile(model_with_defaults(), weights=dict(x=x, scale=4, shape=[8, 8]))
    assert_same([module()], result_with_defaults(x, scale=4, shape=[8, 8]))
    assert_same([module(scale=5)], result_with_defaults(x, scale=5, shape=[8, 8]))


def test_a_value_for_a_constant_input_is_refused():
    old = model_with_defaults(ir_version=3)
    assert not tvmlite.compile(old)["main"].default_inputs
    with pytest.raises(tvmlite.InputError, match="%scale cannot be given"):
        tvmlite.compile(old, weights=dict(scale=2))
    with pytest.raises(tvmlite.InputError, match="%scale cannot be given"):
        tvmlite.compile(old)(np.ones((2, 32)), scale=2)


@pytest.mark.parametrize("name", ["%w", "arr_3"])
def test_a_stored_weight_is_replaced_by_any_name_that_the_command_takes(tmp_path, name):
    program = "def @main(%v: int32, %p: (int32, int32), %w: int32) { %v + %p.0 + %w }"
    tvmlite.compile(program, weights=dict(w=1)).save(tmp_path / "m.tbc")
    assert tvmlite.load(tmp_path / "m.tbc", weights={"v": 100, name: 5})((20, 0)) == 125


def test_an_unsupported_weight_is_an_error_only_if_it_is_used(tmp_path):
    path = tmp_path / "weights.npz"
    np.savez(path, odd=np.complex64(1), w=np.int32(3))
    assert tvmlite.compile("def @main(%w: int32) { -%w }", weights=path)() == -3
    with pytest.raises(tvmlite.InputError, match="odd.npy .* complex"):
        tvmlite.compile("def @main(%odd: int32) { %odd }", weights=path)
