import numpy as np
import pytest
from onnx_model import graph, model, node, value

import tvmlite

WORDS = np.array([["red", ""], ["grün", "天"]])
SAME = "def @main(%x: Tensor[(?, ?, ?), utf8]) { %x }"


@pytest.mark.parametrize(
    "given",
    [WORDS, WORDS.astype(object), WORDS.tolist(), np.char.encode(WORDS), WORDS.astype(">U7")],
)
def test_strings_come_back_as_unicode(given):
    result = tvmlite.compile(SAME)(given)
    assert result.dtype.kind == "U" and result.tolist() == WORDS.tolist()


@pytest.mark.parametrize("given", [WORDS.T, WORDS[:1], WORDS[:0]])
def test_views(given):
    result = tvmlite.compile(SAME)(given)
    assert result.shape == given.shape and result.tolist() == given.tolist()


def test_one_string():
    assert tvmlite.compile("def @main(%x: Tensor[(?), utf8]) { %x }")("grün").item() == "grün"


@pytest.mark.parametrize(
    "given", [[["a", None]], np.array([["a", np.nan]], object), np.ones((1, 1))]
)
def test_what_is_not_a_string_is_refused(given):
    with pytest.raises(tvmlite.Error, match="expected strings for %x"):
        tvmlite.compile(SAME)(given)


@pytest.mark.parametrize("kind, keys", [("strings", ("b", "天\n")), ("int64s", (-1, 2**60))])
def test_the_keys_of_a_zip_map(kind, keys, tmp_path):
    nodes = [node("ZipMap", "x", "maps", domain="ai.onnx.ml", **{f"classlabels_{kind}": keys})]
    (tmp_path / "m.onnx").write_bytes(model(graph(nodes, [value("x", "f", [None, 2])], "x maps")))
    module = tvmlite.load(tmp_path / "m.onnx")
    assert module.result_keys == dict(maps=keys)
    assert module([[1, 2]])["maps"].tolist() == [[1, 2]]
