"""Reading models: encodings, external data, and files that are refused."""

import os
import random
from pathlib import Path

import numpy as np
import pytest
from command import EXIT_INPUT, EXIT_REFUSED, assert_same, tvmlite
from onnx_model import (
    attempt_model,
    field,
    graph,
    model,
    node,
    run_model,
    tensor,
    value,
    varint,
)

WEIGHT = np.arange(6, dtype="float32").reshape(2, 3)


def giving(initializer):
    return model(graph([node("Identity", "w", "y")], [], "y", [initializer]))


def refusal(content, *flags):
    done, _ = attempt_model(content, flags=flags)
    assert done.returncode == EXIT_REFUSED, done.stderr
    return done.stderr


def packed(numbers):
    return b"".join(map(varint, numbers))


@pytest.mark.parametrize(
    ("array", "elements"),
    [
        (np.float32([1.5, -2]), field(4, [1.5, -2.0])),
        (np.float32([1.5, -2]), field(4, np.float32([1.5, -2]).tobytes())),
        (np.float64([1e300, -2]), field(10, np.float64([1e300, -2]).tobytes())),
        (np.float16([1, -2]), field(5, packed([0x3C00, 0xC000]))),
        (np.int8([-128, 5, 7]), field(5, packed([-128, 5])) + field(5, 7)),
        (np.int64([-(2**63), 3]), field(7, [-(2**63), 3])),
        (np.uint32([2**32 - 1]), field(11, packed([2**32 - 1]))),
        (np.array([True, False, True]), field(5, [1, 0, 256])),
        (np.array([True, False]), field(9, b"\x07\x00")),
        (np.zeros((0, 3), "float32"), b""),
    ],
)
def test_encodings_of_elements(array, elements):
    (result,) = run_model(giving(tensor("w", array, elements)))
    assert_same([result], array, rtol=0, atol=0)
    assert result.tobytes() == array.tobytes()


@pytest.mark.parametrize("elements", [field(4, [1.0] * 5), field(4, [1.0] * 7), field(9, b"1234")])
def test_elements_must_fill_the_shape(elements):
    assert 'the tensor "w" is Tensor[(2, 3), float32], but has' in refusal(
        giving(tensor("w", WEIGHT, elements))
    )


@pytest.mark.parametrize("dims", [[2**40], [2**62, 2**62], [-1], [-(2**63)], [1] * 17])
def test_a_shape_is_not_trusted(dims):
    assert "model.onnx " in refusal(giving(field(1, dims) + field(2, 1) + field(8, "w")))


def test_an_unused_weight_is_not_read():
    strings = field(1, 1) + field(2, 8) + field(8, "unused")
    main = graph([node("Identity", "w", "y")], [], "y", [strings, tensor("w", WEIGHT)])
    assert_same(run_model(model(main)), WEIGHT)


def test_an_unsupported_element_type_is_named():
    assert "(float4e2m1) is not supported" in refusal(giving(field(2, 23) + field(8, "w")))


def external(path, location, **entries):
    pairs = {"location": location, **entries}
    listed = [field(1, key) + field(2, str(text)) for key, text in pairs.items()]
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(giving(tensor("w", WEIGHT, field(13, listed) + field(14, 1))))
    return tvmlite("run", path, "-o", "y.npy")


@pytest.mark.parametrize("offset", [0, 5, 5 << 30])
def test_external_data(offset):
    os.makedirs("folder/data")
    with open("folder/data/weights", "wb") as file:
        file.seek(offset)
        file.write(WEIGHT.tobytes())
    done = external("folder/model.onnx", "./data/../data/weights", offset=offset, length=24)
    assert done.returncode == 0, done.stderr
    assert_same([np.load("y.npy")], WEIGHT)


def test_links_of_a_model_cache_are_followed():
    os.makedirs("blobs")
    os.makedirs("snapshot")
    Path("blobs/2").write_bytes(WEIGHT.tobytes())
    os.symlink("../blobs/1", "snapshot/model.onnx")
    os.symlink("../blobs/2", "snapshot/model.data")
    assert external("snapshot/model.onnx", "model.data").returncode == 0
    assert_same([np.load("y.npy")], WEIGHT)


@pytest.mark.parametrize("location", ["../weights", "./../weights", "a/../../weights", "", None])
def test_external_data_stays_in_the_folder(location):
    Path("weights").write_bytes(WEIGHT.tobytes())
    os.makedirs("folder/a")
    done = external(
        "folder/model.onnx", os.path.abspath("weights") if location is None else location
    )
    assert done.returncode == EXIT_REFUSED
    assert "not within the model's folder" in done.stderr


@pytest.mark.parametrize(
    ("location", "entries", "status", "words"),
    [
        ("absent", {}, EXIT_INPUT, "absent"),
        ("weights", {"offset": 1}, EXIT_INPUT, "truncated"),
        ("weights", {"length": 20}, EXIT_REFUSED, "has 20 bytes"),
        ("weights", {"offset": -1}, EXIT_REFUSED, "offset"),
        ("weights", {"offset": 2**64}, EXIT_REFUSED, "offset"),
        ("pipe", {}, EXIT_INPUT, "regular file"),
    ],
)
def test_bad_external_data(location, entries, status, words):
    Path("weights").write_bytes(WEIGHT.tobytes())
    os.mkfifo("pipe")
    done = external("model.onnx", location, **entries)
    assert done.returncode == status
    assert words in done.stderr
    assert 'tensor "w"' in done.stderr


def test_a_model_over_4_gib():
    gap = 5 << 30
    rest = graph([node("Identity", "w", "y")], [], "y", {"w": WEIGHT})
    doc_string = varint(10 << 3 | 2) + varint(gap)
    with open("model.onnx", "wb") as file:
        file.write(field(1, 10) + field(8, field(2, 21)) + varint(7 << 3 | 2))
        file.write(varint(len(doc_string) + gap + len(rest)) + doc_string)
        file.seek(gap, os.SEEK_CUR)
        file.write(rest)
    assert tvmlite("run", "model.onnx", "-o", "y.npy").returncode == 0
    assert_same([np.load("y.npy")], WEIGHT)


def test_weights_are_not_held_twice():
    weights = {f"w{i}": np.full(1 << 18, i, "float32") for i in range(16)}
    main = graph([node("Sum", list(weights), "y")], [], "y", weights)
    Path("model.onnx").write_bytes(model(main))
    done = tvmlite("check", "model.onnx", "--max-memory", "20M")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (b"def @main() { 1 }", "not an ONNX model"),
        (field(1, 10), "holds no graph"),
        (model(graph([], [], []), opset=99), "opset up to 29"),
        (model(graph([], [value("x")], "x")), "another kind of value"),
        (model(graph([node("Neg", "y", "y")], [], "y")), '"y" is not an input'),
    ],
)
def test_what_is_no_model(content, words):
    assert words in refusal(content)


def test_nesting_is_limited():
    nested = graph([], [], "c")
    for _ in range(101):
        nested = graph([node("If", "c", "c", then_branch=nested)], [], "c")
    assert "nest" in refusal(model(nested), "--max-nesting", 100)


def test_damage_within_an_attribute_is_refused():
    damaged = node("Identity", "w", "y") + field(5, field(1, "note") + b"\xff")
    assert "damaged" in refusal(model(graph([damaged], [], "y", {"w": WEIGHT})))


def test_damage_is_refused_or_harmless():
    nodes = [node("Gemm", "w w", "p", transB=1), node("Softmax", "p", "y", axis=-1)]
    whole = model(graph(nodes, [], "y", {"w": WEIGHT}))
    for length in range(0, len(whole), 7):
        refusal(whole[:length])
    generator = random.Random(0)
    for _ in range(40):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] ^= 1 << generator.randrange(8)
        assert attempt_model(bytes(damaged))[0].returncode in (0, EXIT_REFUSED)
