"""Results' names, dimensions' names and metadata, through every form that a model can take."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from command import tvmlite as command
from onnx_model import field, graph, model, node, value

import tvmlite

METADATA = {"character": 'a\n"b"\\\né', "empty": "", "k" * 500: "long key"}
ABOUT = {
    "producer_name": "maker",
    "producer_version": "1.2",
    "domain": "org.example",
    "version": "7",
    "description": "Two\nlines",
    "graph_name": "net",
    "graph_description": "inner",
}


def described_model():
    main = graph(
        [node("Neg", "x", "minus/x:0"), node("Concat", "x x", "twice", axis=0)],
        [value("x", "float32", ["past + 1", "2d"])],
        ["minus/x:0", value("twice", "float32", ['2*"n"', "2d"])],
    )
    main += field(2, "net") + field(10, "inner")
    about = field(2, "maker") + field(3, "1.2") + field(4, "org.example") + field(5, 7)
    entries = [field(1, key) + field(2, text) for key, text in METADATA.items()]
    return model(main) + about + field(6, "Two\nlines") + field(14, entries)


@pytest.fixture(params=["onnx", "tir", "tbc"])
def path(request, tmp_path):
    source = tmp_path / "model.onnx"
    source.write_bytes(described_model())
    target = source.with_suffix(f".{request.param}")
    if target != source:
        done = command("import" if request.param == "tir" else "build", source, "-o", target)
        assert done.returncode == 0, done.stderr
    return target


def test_a_module_keeps_what_its_model_says(path):
    module = tvmlite.load(path)
    main = module["main"]
    assert main.result_names == ("minus/x:0", "twice")
    assert main.parameters[0].type.shape == ("past + 1", "2d")
    assert main.result.fields[1].shape == ('2*"n"', "2d")
    assert module.metadata == METADATA
    assert module.properties.items() >= ABOUT.items()
    lines = command("check", path).stdout.splitlines()
    assert '("past + 1", "2d")' in lines[0]
    assert {"// result.1: twice", "// description: Two..."} <= set(lines)


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_contents_load_as_their_file_does(path, kind):
    assert tvmlite.load(kind(path.read_bytes())).metadata == METADATA


def test_a_model_proto_loads():
    proto = SimpleNamespace(SerializeToString=described_model)
    assert tvmlite.load(proto)([[1.0]])["minus/x:0"].tolist() == [[-1]]


def test_results_are_indexed_by_name_or_position():
    results = tvmlite.compile(described_model())([[1.0]])
    for held in results, pickle.loads(pickle.dumps(results)):
        minus, twice = held
        assert held["minus/x:0"] is held[0] is minus and held["twice"] is held[-1] is twice
        assert isinstance(held, tuple) and np.array_equal(twice, [[1], [1]])
    with pytest.raises(KeyError, match="twice"):
        results["thrice"]


def test_text_names_the_results_of_main_only():
    module = tvmlite.compile("""
        #[property "result.1" = "b"]
        #[property "result.2" = "beyond the last"]
        def @main() { (1, 2) }
        def @other() { (3, 4) }""")
    assert module["main"].result_names == (None, "b") and module()["b"] == 2
    assert module["other"].result_names == (None, None)


def test_a_null_character_in_metadata_does_not_refuse_the_model():
    content = described_model() + field(14, field(1, "binary") + field(2, b"a\xff\0b"))
    assert tvmlite.compile(content).metadata["binary"] == "a\\xff"
