"""`--results` and `results=`, in every form that a model can take."""

import pickle

import numpy as np
import pytest
from command import EXIT_INPUT, EXIT_USAGE, assert_same
from command import tvmlite as command
from onnx_model import graph, model, node, value

import tvmlite

X = np.float32([1, 2, 3])
NODES = [node("Exp", "x", "inner"), node("Neg", "inner", "a,b"), node("Sin", "inner", "sine")]


def model_of(nodes, outputs):
    return model(graph(nodes, [value("x", "float32", ["n"])], outputs))


def succeed(*words):
    done = command(*words)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(params=["onnx", "tir", "tbc"])
def path(request, tmp_path):
    source = tmp_path / "model.onnx"
    source.write_bytes(model_of(NODES, ["a,b", "sine"]))
    target = source.with_suffix(f".{request.param}")
    if target != source:
        succeed("import" if request.param == "tir" else "build", source, "-o", target)
    return target


def stored(path, results):
    output = path.with_suffix(".npz")
    succeed("run", path, "-i", "x=[1, 2, 3]", "--results", results, "-o", output)
    return dict(np.load(output))


def test_results_are_stored_under_their_names(path):
    expected = {"a,b": -np.exp(X), "sine": np.sin(np.exp(X))}
    for text, names in {"all": ["a,b", "sine"], r"sine,a\,b": ["sine", "a,b"]}.items():
        members = stored(path, text)
        assert list(members) == names
        assert_same(list(members.values()), [expected[name] for name in names])


def test_other_results_are_not_computed(path):
    assert "sin" in succeed("dis", "--plan", path).replace("sine", "")
    assert "sin" not in succeed("dis", "--plan", path, "--results", r"a\,b").replace("sine", "")
    module = pickle.loads(pickle.dumps(tvmlite.load(path, results=["a,b"])))
    assert module["main"].result_names == ("a,b",)
    assert_same([module(X)], -np.exp(X))


def test_an_inner_value_is_a_result_except_in_bytecode(path):
    if path.suffix == ".tbc":
        with pytest.raises(tvmlite.InputError, match="no names for inner values"):
            tvmlite.load(path, results=["inner"])
    else:
        results = tvmlite.load(path, results=["x", "inner", "sine"])(X)
        assert_same([results["inner"], results[0]], [np.exp(X), X])


def test_a_wrong_name_is_refused(path):
    done = command("run", path, "--results", "cosine")
    assert done.returncode == EXIT_INPUT
    assert '"cosine"; its results are "a,b", "sine"' in done.stderr
    for text in ["sine,sine", "sine,", ""]:
        assert command("run", path, "--results", text).returncode == EXIT_USAGE
    with pytest.raises(tvmlite.ArgumentTypeError, match="a list of results' names"):
        tvmlite.load(path, results="sine")


def test_nodes_that_are_not_needed_may_be_unsupported():
    contents = model_of([node("Unheard", "inner", "y"), *NODES], ["y"])
    assert_same([tvmlite.load(contents, results=["inner"])(X)], np.exp(X))


BRANCHES = """
#[property "result.0" = "first"]
#[property "result.1" = "second"]
def @down(%n: int32) -> (int32, (int32, int32)) {
  if (%n == 0) { (7, (8, 9)) } else { @down(%n - 1) }
}
def @main(%n: int32) { if (%n > 0) { @down(%n) } else { (%n, (%n * 2, %n * 3)) } }
"""


@pytest.mark.parametrize("suffix", [".tir", ".tbc"])
def test_every_way_out_of_main_gives_the_chosen_results(tmp_path, suffix):
    path = tmp_path / f"branches{suffix}"
    path.write_text(BRANCHES) if suffix == ".tir" else tvmlite.compile(BRANCHES).save(path)
    module = tvmlite.load(path, results=["second", "first"])
    assert (module(2), module(-1)) == (((8, 9), 7), ((-2, -3), -1))
    lone = pickle.loads(pickle.dumps(tvmlite.load(path, results=["second"])))
    assert lone(2)["second"] == (8, 9)
    succeed("run", path, "-i", "n=1", "--results", "second", "-o", tmp_path / "out.npz")
    assert dict(np.load(tmp_path / "out.npz")) == {"second.0": 8, "second.1": 9}


def test_a_main_that_calls_itself_keeps_its_results(tmp_path):
    text = BRANCHES.replace("@down(%n) }", "@main(-%n) }")
    tvmlite.compile(text).save(tmp_path / "loop.tbc")
    for contents in text.encode(), (tmp_path / "loop.tbc").read_bytes():
        with pytest.raises(tvmlite.InputError, match="itself calls it"):
            tvmlite.load(contents, results=["first"])
