"""Updates reuse their operand: each loop here runs in too little memory for a second copy."""

import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from command import assert_same, main_of, run, tvmlite
from onnx_model import graph, model, node, run_model, value
from tuned import count_steps, plan_of

ROWS, TURNS = 40_000, 5
ROOM_FOR_ONE = ["--max-memory", ROWS * 64 * 4 * 3 // 2]
ROW = np.arange(64, dtype="float32").reshape(1, 64)
PLACE = "reshape(%i, newshape=[1])"
UPDATES = {
    "scatter_nd": 'scatter_nd({}, reshape(%i, newshape=[1, 1]), %row, mode="add")',
    "scatter_elements": "scatter_elements({}, broadcast_to(%i, shape=[1, 64]), %row)",
    "strided_set": f"strided_set({{}}, %row, {PLACE}, {PLACE} + 1, {PLACE} * 0 + 1)",
    "through_views": "reshape(scatter_elements(reshape({}, newshape=[-1, 1, 64]), "
    "broadcast_to(%i, shape=[1, 1, 64]), expand_dims(%row, axis=0)), newshape=[-1, 64])",
}
# The type of a loop's state, its first value, one turn, and the way to the tensor.
CARRIERS = {
    "parameter": ("T", "%zeros", "UPDATE(%s)", "%s"),
    "twice": ("T", "%zeros", "let %y = UPDATE(%s); let %row = %row * 0f; ADD(%y)", "%s"),
    "branch": ("T", "%zeros", "if (%i >= 0) { UPDATE(%s) } else { %s }", "%s"),
    "tuple": ("(T, int32)", "(%zeros, 0)", "(UPDATE(%s.0), %s.1 + 1)", "%s.0"),
    "nested": ("((T,), int32)", "((%zeros,), 0)", "((UPDATE((%s.0).0),), %s.1)", "(%s.0).0"),
    "tuple_kept_by_one_arm": (
        "(T, int32)",
        "(%zeros, 0)",
        "let %x = %s.0; if (%i < 0) { %s } else { (UPDATE(%x), 1) }",
        "%s.0",
    ),
    "data": (
        "Box",
        "Full(%zeros, 1)",
        "match (%s) { Full(%x, %n) => Full(UPDATE(%x), %n), _ => %s }",
        "match? (%s) { Full(%x, _) => %x }",
    ),
    "reference": (
        "ref(T)",
        "ref(%zeros)",
        "let %u = ref_write(%s, UPDATE(ref_read(%s))); %s",
        "ref_read(%s)",
    ),
    "reference_written_in_one_arm": (
        "ref(T)",
        "ref(%zeros)",
        "let %x = ref_read(%s); let %u = if (%i < 0) { () } else { ref_write(%s, UPDATE(%x)) }; %s",
        "ref_read(%s)",
    ),
    "tuple_in_a_reference": (
        "ref((T, int32))",
        "ref((%zeros, 0))",
        "let %p = ref_read(%s); let %u = ref_write(%s, (UPDATE(%p.0), %p.1)); %s",
        "ref_read(%s).0",
    ),
    "callee": ("T", "%zeros", "@deep(2, %i, %s, %row)", "%s"),
}
PROGRAM = """
type Box {{ Full(T, int32), Empty }}
def @deep(%n: int32, %i: int32, %x: T, %row: ROW) -> T {{
  if (%n == 0) {{ UPDATE(%x) }} else {{ ADD(@deep(%n - 1, %i, %x, %row * 1f)) }}
}}
def @loop(%i: int32, %s: {0}, %row: ROW) -> {0} {{
  if (%i == TURNS) {{ %s }} else {{ @loop(%i + 1, {{ {2} }}, %row) }}
}}
def @main(%row: ROW) {{
  let %zeros: T = zeros(shape=[ROWS, 64], dtype="float32");
  let %s = @loop(0, {1}, %row);
  strided_slice({3}, begin=[0], end=[8], axes=[0])
}}
"""


def program_of(carrier, update, length):
    """UPDATE writes the row, and ADD adds zeros to it."""
    functions = {"UPDATE": UPDATES[update], "ADD": UPDATES["scatter_nd"].replace("%row", "%row*0f")}
    text = PROGRAM.format(*CARRIERS[carrier])
    for name, form in functions.items():
        while name in text:
            before, _, rest = text.partition(name + "(")
            end = next(i for i in range(len(rest)) if rest[:i].count(")") > rest[:i].count("("))
            text = before + form.format(rest[: end - 1]) + rest[end:]
    words = {"TURNS": TURNS, "ROWS": ROWS, "T": f"Tensor[({length}, 64), float32]"}
    words["ROW"] = "Tensor[(1, 64), float32]"
    return re.sub(r"\b[A-Z]+\b", lambda word: str(words[word[0]]), text)


FILLED = np.concatenate([ROW] * TURNS + [ROW * 0] * (8 - TURNS))


@pytest.mark.parametrize("length", [ROWS, "?"])
@pytest.mark.parametrize("carrier", CARRIERS)
def test_whatever_carries_the_tensor(carrier, length):
    program = program_of(carrier, "scatter_nd", length)
    for flags in [], ["-O0"]:
        assert_same(run(program, {"row": ROW}, flags=[*ROOM_FOR_ONE, *flags]), FILLED)


@pytest.mark.parametrize("length", [ROWS, "?"])
@pytest.mark.parametrize("update", UPDATES)
def test_each_update(update, length):
    program = program_of("parameter", update, length)
    assert_same(run(program, {"row": ROW}, flags=ROOM_FOR_ONE), FILLED)


def test_a_cache_of_keys():
    cache = f"Tensor[(1, 2, {ROWS // 2}, 64), float32]"
    row_type = "Tensor[(1, 2, 1, 64), float32]"
    program = f"""
    def @loop(%i: Tensor[(1), int64], %cache: {cache}, %row: {row_type}) -> {cache} {{
      if (sum(%i) == 3i64) {{ %cache }}
      else {{ @loop(%i + 1i64, nn.update_cache(%cache, %row, %i, 0), %row + 1f) }}
    }}
    def @main(%i: Tensor[(1), int64], %row: {row_type}) {{
      let %cache = ones(shape=[1, 2, {ROWS // 2}, 64], dtype="float32");
      strided_slice(@loop(%i, %cache, %row), begin=[0], end=[4], axes=[2])
    }}"""
    row = np.arange(128, dtype="float32").reshape(1, 2, 1, 64)
    expected = np.concatenate([row * 0 + 1, row, row + 1, row * 0], axis=2)
    assert_same(run(program, {"i": np.int64([1]), "row": row}, flags=ROOM_FOR_ONE), expected)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "uint32", "float16"])
def test_a_few_narrow_elements_are_combined_where_they_lie(dtype):
    x = (np.arange(4000).reshape(1000, 4) % 100).astype(dtype)
    inputs = {"x": x, "i": np.int32([[7, 999, 7]]), "u": x[20:23]}
    expected = x.copy()
    np.add.at(expected, inputs["i"][0], inputs["u"])
    assert_same(run(main_of('scatter_nd(%x, %i, %u, mode="add")', inputs), inputs), expected)


def test_the_plan_marks_only_updates_whose_operand_is_at_its_last_use():
    inputs = {"x": np.zeros((100, 64), "float32"), "row": ROW, "i": np.int32(0)}
    update = UPDATES["scatter_nd"].format("%x")
    for body, count in [
        (update, 1),
        (f"({update}, %x)", 0),
        (f"if (%i == 0) {{ {update} }} else {{ -%x }}", 1),
        (f"let %y = if (%i == 0) {{ {update} }} else {{ -%x }}; %x + %y", 0),
        ("concatenate((%x, %row))", 1),
        ("concatenate((%x, %x))", 0),
    ]:
        assert count_steps(plan_of(main_of(body, inputs, ["x"])), "[in place]") == count, body


def test_an_onnx_loop_updates_what_it_carries_and_appends_what_it_scans():
    body = graph(
        [
            node("Unsqueeze", "i zero", "start"),
            node("TensorScatter", "cache row start", "next", axis=1),
            node("Mul", "i i", "square"),
        ],
        [value("i", "int64", []), value("c", "bool", []), "cache"],
        "c next square",
    )
    nodes = [
        node("ConstantOfShape", "shape", "zeros"),
        node("Loop", ["turns", "", "zeros"], "filled squares", body=body),
        node("Slice", "filled zero eight one", "y"),
    ]
    constants = {"shape": [1, ROWS, 64], "zero": [0], "one": [1], "eight": [8]}
    inputs = [value("turns", "int64", []), value("row", "float32", [1, 1, 64])]
    main = graph(nodes, inputs, "y squares", {k: np.int64(v) for k, v in constants.items()})
    content = model(main, opset=24)
    results = run_model(content, {"turns": np.int64(TURNS), "row": ROW[None]}, ROOM_FOR_ONE)
    assert_same(results, [FILLED[None], np.arange(TURNS) ** 2])
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        Path(file.name).write_bytes(content)
        for flags in [], ["-O0"]:
            steps = tvmlite("dis", "--plan", file.name, *flags).stdout.splitlines()
            assert count_steps(steps, "concatenate [in place]") == 1
