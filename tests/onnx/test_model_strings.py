"""Strings, the operators that look them up, and ZipMap."""

import json

import numpy as np
import pytest
from command import assert_same, run, tvmlite
from onnx_model import (
    STRING,
    attempt_model,
    check_node,
    check_node_fails,
    data_type,
    field,
    graph,
    model,
    node,
    run_model,
    value,
)

ML = dict(domain="ai.onnx.ml")
WORDS = np.array([["red", "", "grün"], ["re", "天", "red "]])
OTHERS = np.array(["a much longer one", "re", "grün"])
MASK = np.array([True, False, True])


@pytest.mark.parametrize(
    "op_type, inputs, expected, attributes",
    [
        ("Identity", [WORDS], WORDS, {}),
        ("Concat", [WORDS, OTHERS[None]], np.vstack([WORDS, OTHERS]), dict(axis=0)),
        ("Gather", [WORDS, np.int64([-1, 0])], WORDS[:, [2, 0]], dict(axis=1)),
        ("Gather", [OTHERS, np.int64(1)], OTHERS[1], {}),
        ("Reshape", [WORDS, np.int64([-1, 1])], WORDS.reshape(-1, 1), {}),
        ("Slice", [WORDS, np.int64([1]), np.int64([1])], WORDS[1:1], {}),
        ("Split", [WORDS], [WORDS[:1], WORDS[1:]], dict(num_outputs=2)),
        ("Transpose", [WORDS], WORDS.T, {}),
        ("Where", [MASK, WORDS, OTHERS], np.where(MASK, WORDS, OTHERS), {}),
        ("Constant", [], WORDS, dict(value=WORDS)),
        ("Constant", [], OTHERS, dict(value_strings=OTHERS.tolist())),
        ("Constant", [], OTHERS[2], dict(value_string="grün")),
        ("Shape", [WORDS], np.int64([2, 3]), {}),
        ("Equal", [WORDS[..., None], OTHERS], WORDS[..., None] == OTHERS, {}),
        ("StringConcat", [WORDS, OTHERS], np.char.add(WORDS, OTHERS), {}),
        ("ScatterND", [OTHERS, np.int64([[1]]), WORDS[1, 1:2]], np.where(MASK, OTHERS, "天"), {}),
        ("OneHot", [np.int64(1), np.int64(3), OTHERS[:2]], OTHERS[[0, 1, 0]], {}),
        ("ArrayFeatureExtractor", [WORDS, np.int64([2])], WORDS[:, 2:], ML),
        ("Cast", [np.int64([-(2**63), 7])], np.array([str(-(2**63)), "7"]), dict(to=STRING)),
        ("Cast", [np.float32([0.5, 2, np.nan])], np.array(["0.5", "2", "NaN"]), dict(to=STRING)),
        ("Cast", [np.array([" 1e3", "-INF"])], np.float32([1000, -np.inf]), dict(to=1)),
        ("Cast", [np.array([str(2**62 + 1), "-2.5"])], np.int64([2**62 + 1, -2]), dict(to=7)),
    ],
)
def test_operators_on_strings(op_type, inputs, expected, attributes):
    check_node(op_type, inputs, expected, fixed=range(1, len(inputs)), **attributes)


@pytest.mark.parametrize(
    "op_type, inputs, mentions, attributes",
    [
        ("Add", [WORDS, WORDS], "not supported with strings", {}),
        ("ScatterElements", [OTHERS, np.int64([0, 0, 0]), OTHERS], "reduce", dict(reduction="add")),
        ("StringNormalizer", [WORDS], "one row", dict(stopwords=["re"])),
        ("StringNormalizer", [OTHERS], "tr_TR", dict(locale="tr_TR")),
        ("Equal", [WORDS, np.int64(1)], "strings with numbers", {}),
        ("Concat", [OTHERS, np.int64([1])], "input 1 to have strings", dict(axis=0)),
        ("Cast", [OTHERS], 'element [0] to be a number, but found "a much', dict(to=1)),
        ("OneHotEncoder", [WORDS], "does not know", dict(cats_strings=["re"], zeros=0, **ML)),
        ("OneHotEncoder", [WORDS], "expected numbers", dict(cats_int64s=[1], **ML)),
        ("ZipMap", [np.float32([[1]])], "its 2 keys", dict(classlabels_int64s=[1, 2], **ML)),
        (
            "LabelEncoder",
            [WORDS],
            "its 1 keys",
            dict(keys_strings=["a"], values_int64s=[1, 2], **ML),
        ),
    ],
)
def test_faults(op_type, inputs, mentions, attributes):
    check_node_fails(op_type, inputs, mentions, **attributes)


@pytest.mark.parametrize(
    "delimiter, most", [("", -1), ("", 1), ("-", -1), ("--", -1), ("-", 0), ("天", 1)]
)
def test_splitting(delimiter, most):
    texts = np.array([["a-b---c-", " x \t y天天 z"], ["-", "plain"]])
    parts = [text.split(delimiter or None, most) for text in texts.ravel().tolist()]
    counts = np.int64([len(part) for part in parts])
    padded = np.array([part + [""] * (counts.max() - len(part)) for part in parts])
    expected = [padded.reshape(2, 2, -1), counts.reshape(2, 2)]
    check_node("StringSplit", [texts], expected, delimiter=delimiter, maxsplit=most)


def test_splitting_nothing():
    check_node("StringSplit", [np.array(["", "  "])], [np.empty((2, 0), str), np.int64([0, 0])])


@pytest.mark.parametrize("is_sensitive", [0, 1])
@pytest.mark.parametrize("action, change", dict(NONE=str, LOWER=str.lower, UPPER=str.upper).items())
def test_normalising(action, change, is_sensitive):
    words = ["Über", "ȺȺȺȺȺ", "über", "", "the", "天x"]
    stop_words = ["über", "The"]
    key = str if is_sensitive else str.lower
    kept = [change(word) for word in words if key(word) not in map(key, stop_words)]
    options = dict(stopwords=stop_words, case_change_action=action, is_case_sensitive=is_sensitive)
    check_node("StringNormalizer", [np.array([words])], np.array([kept]), **options)
    check_node("StringNormalizer", [np.array(stop_words)], np.array([""]), **options)


LISTS = dict(
    strings=(["red", "天", "", "red"], ["re", "red", "", "天"], "_Unused"),
    int64s=([2**60, -4, 0, 2**60], [2**60 + 1, 2**60, 0, -4], -1),
    floats=([0.5, np.nan, -0.0, 0.5], [0.25, 0.5, 0.0, np.nan], -0.0),
)


def array_of(items):
    array = np.array(items)
    return np.float32(array) if array.dtype.kind == "f" else array


@pytest.mark.parametrize("keys", LISTS)
@pytest.mark.parametrize("values", LISTS)
def test_label_encoder(keys, values):
    """The first input is no key, and the second is one that is listed twice."""
    listed, inputs, _ = LISTS[keys]
    _, results, default = LISTS[values]
    expected = array_of([default, results[3], results[2], results[1]])
    options = {f"keys_{keys}": listed, f"values_{values}": results}
    check_node("LabelEncoder", [array_of(inputs)], expected, **options, **ML)


def test_label_encoder_with_tensors():
    words, numbers = np.array(["re", "red"]), np.int16([3, 4])
    options = dict(keys_tensor=words, values_tensor=numbers, default_tensor=np.int16([9]), **ML)
    check_node("LabelEncoder", [WORDS], np.int16([[4, 9, 9], [3, 9, 9]]), **options)
    options = dict(keys_tensor=numbers, values_tensor=words, default_tensor=OTHERS[:1], **ML)
    check_node("LabelEncoder", [np.int16([4, 0])], np.array(["red", OTHERS[0]]), **options)


@pytest.mark.parametrize(
    "op_type, lists",
    [
        ("CategoryMapper", dict(cats_strings=["grün", "re"], cats_int64s=[1, 0])),
        ("LabelEncoder", dict(classes_strings=["re", "grün"])),
    ],
)
def test_mappings_go_either_way(op_type, lists):
    options = dict(default_int64=7, default_string="?", **lists, **ML)
    check_node(op_type, [OTHERS], np.int64([7, 0, 1]), **options)
    check_node(op_type, [np.int64([1, 2])], np.array(["grün", "?"]), **options)


def test_one_hot_encoder():
    categories = ["天", "red", ""]
    expected = np.float32(WORDS[..., None] == np.array(categories))
    check_node("OneHotEncoder", [WORDS], expected, cats_strings=categories, **ML)
    expected = np.float32([[0, 1], [1, 0]])
    check_node("OneHotEncoder", [np.int32([2, 5])], expected, cats_int64s=[5, 2], zeros=0, **ML)


def test_murmur_hashes():
    """The expected values are scikit-learn's."""
    words = np.array(["", "abc", "grün", "a much longer one"])
    options = dict(seed=7, domain="com.microsoft")
    check_node(
        "MurmurHash3", [words], np.uint32([415870660, 940791465, 3166418443, 438128396]), **options
    )
    check_node("MurmurHash3", [np.int32([-5])], np.int32([-23208913]), positive=0, **options)


def run_on_map(op_type, keys, values, **attributes):
    entry = field(1, data_type(keys.dtype)) + field(2, field(1, field(1, data_type(values.dtype))))
    declared = field(1, "x") + field(2, field(5, entry))
    main = graph([node(op_type, "x", "y", **attributes, **ML)], [declared], "y")
    return attempt_model(model(main), dict(arr_0=keys, arr_1=values))


NUMBERS, DIGITS = np.int64([3, 9, 0]), np.array(["10", "2.5", "7"])
VOCABULARY = dict(string_vocabulary=["grün", "blue", "re"])
SPARSE = dict(map_form="SPARSE", max_map=4)


@pytest.mark.parametrize(
    "op_type, keys, values, expected, attributes",
    [
        ("DictVectorizer", OTHERS, np.float32([1, 2, 3]), np.float32([3, 0, 2]), VOCABULARY),
        ("DictVectorizer", OTHERS[:0], NUMBERS[:0], np.int64([0, 0, 0]), VOCABULARY),
        ("DictVectorizer", NUMBERS, DIGITS, np.array(["", "2.5"]), dict(int64_vocabulary=[1, 9])),
        ("CastMap", NUMBERS, DIGITS, np.float32([7, 10, 2.5]), {}),
        ("CastMap", NUMBERS, DIGITS, DIGITS[[2, 0, 1]], dict(cast_to="TO_STRING")),
        ("CastMap", NUMBERS, np.float32([1, 2, 3]), np.float32([3, 0, 0, 1]), SPARSE),
    ],
)
def test_maps(op_type, keys, values, expected, attributes):
    done, results = run_on_map(op_type, keys, values, **attributes)
    assert results, done.stderr
    assert_same(results, expected[None])


def test_a_map_needs_a_value_for_each_key():
    done, _ = run_on_map("CastMap", NUMBERS[:2], DIGITS)
    assert "a value for each key" in done.stderr


def test_feature_vectorizer_cuts_and_pads():
    inputs = [np.int64([[1, 2, 3], [4, 5, 6]]), np.int64([[7], [8]])]
    expected = np.float32([[1, 2, 7, 0], [4, 5, 8, 0]])
    check_node("FeatureVectorizer", inputs, expected, inputdimensions=[2, 2], **ML)


KEYS = ['"quoted"', "天"]
PIPELINE = model(
    graph(
        [
            node("OneHotEncoder", "colour", "hot", cats_strings=["red", "grün"], **ML),
            node("LinearClassifier", "hot", "label scores", classlabels_strings=KEYS,
                 coefficients=[1.0, 0.0, 0.0, 2.0], **ML),
            node("ZipMap", "scores", "maps", classlabels_strings=KEYS, **ML),
            node("Identity", "maps", "chances"),
        ],
        [value("colour", str, [None])],
        "label chances",
    )
)  # fmt: skip
COLOURS = np.array(["grün", "red"])
ANSWERS = [np.array(KEYS[::-1]), np.float32([[0, 2], [1, 0]])]


def test_a_pipeline_keeps_its_strings_and_keys_in_every_form(tmp_path):
    assert_same(run_model(PIPELINE, dict(colour=COLOURS)), ANSWERS)
    onnx, text, bytecode = (tmp_path / f"model.{suffix}" for suffix in ("onnx", "tir", "tbc"))
    onnx.write_bytes(PIPELINE)
    assert tvmlite("import", onnx, "-o", text).returncode == 0
    assert tvmlite("build", onnx, "-o", bytecode).returncode == 0
    assert_same(run(text.read_text(), dict(colour=COLOURS)), ANSWERS)
    assert_same(run_model(bytecode.read_bytes(), dict(colour=COLOURS)), ANSWERS)
    for file in text, bytecode:
        [line] = [line for line in tvmlite("check", file).stdout.splitlines() if "keys" in line]
        assert "result.1.keys" in line and KEYS[1] in line
    assert json.dumps(json.dumps(KEYS, ensure_ascii=False), ensure_ascii=False) in text.read_text()


@pytest.mark.parametrize("words", [OTHERS[1], WORDS])
def test_strings_of_no_stated_rank(words):
    nodes = [node("LabelEncoder", "x", "y", keys_strings=["re"], values_int64s=[4], **ML)]
    content = model(graph(nodes, [value("x", str)], "y"))
    assert_same(run_model(content, dict(x=words)), np.where(words == "re", 4, -1))


def test_numbers_are_not_taken_for_strings():
    done, _ = attempt_model(PIPELINE, dict(colour=np.uint8([[65]])))
    assert "expected strings, but found uint8" in done.stderr
