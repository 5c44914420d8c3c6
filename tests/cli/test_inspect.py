"""--check-nan, --trace, --dump, --profile and `graph`."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import EXIT_INPUT, EXIT_RUNTIME, attempt, main_of, run, tvmlite

LOOP = """def @main(%n: int32, %x: Tensor[(4), float32]) -> Tensor[(4), float32] {
  if (%n == 0) { %x } else {
    @main(%n - 1, exp(%x))
  }
}"""


def report(body, flags, weights=None, **inputs):
    program = main_of(body, {**inputs, **(weights or {})})
    return attempt(program, inputs, weights, flags)[0]


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_check_nan_names_the_operator_that_fusion_would_hide(dtype):
    x = ones(100_000)
    x[-2:] = -1
    body = f'%y = cast(%x, dtype="{dtype}");\n%z = log(%y);\ncast(%z == %z, dtype="int8")'
    done = report(body, ["--check-nan"], x=x)
    assert done.returncode == EXIT_RUNTIME
    assert "log made NaN in 2 elements" in done.stderr and "prog.tir:3:6" in done.stderr


@pytest.mark.parametrize(
    "body, x, words",
    [
        ("exp(%x)", [100, 0], "exp made infinity in 1 element\n"),
        ("-%x", [np.nan, 0], "an input or constant that has NaN"),
        ("%x - %x", [np.inf, 0], "subtract made NaN in 1 element\n"),
        ("nn.softmax(%x + 1f)", [-np.inf, 0], None),
    ],
)
def test_check_nan_lets_a_mask_pass(body, x, words):
    done = report(body, ["--check-nan"], x=np.float32(x))
    assert words in done.stderr if words else done.returncode == 0


def test_trace_follows_each_turn_of_a_loop():
    done, _ = attempt(LOOP, {"n": 2, "x": np.float32([0, -1, -2, -3])}, flags=["--trace"])
    ranges = re.findall(r"prog.tir:3  exp  .* from (\S+) to (\S+)", done.stderr)
    once = np.exp([-3, 0])
    np.testing.assert_allclose(np.float64(ranges), [once, np.exp(once)], rtol=1e-5)


def test_dump_saves_every_result():
    x = np.float32([[1, 2], [3, 4]])
    body = "%p = split(reshape(%x * %x, newshape=[4]), indices_or_sections=2); sum(%p.1)"
    assert report(body, ["--dump", "out"], x=x).returncode == 0
    assert {name: np.load(f"out/{name}").tolist() for name in os.listdir("out")} == {
        "0001-multiply.npy": [[1, 4], [9, 16]],
        "0002-reshape.npy": [1, 4, 9, 16],
        "0003-split-0.npy": [1, 4],
        "0003-split-1.npy": [9, 16],
        "0004-sum.npy": 25,
    }


@pytest.mark.parametrize("flags", [["--dump", "no/folder"], ["--profile=no/trace.json"]])
def test_a_place_that_cannot_be_written(flags):
    assert report("-%x", flags, x=ones(2)).returncode == EXIT_INPUT


@pytest.mark.parametrize(
    "body, x, w, name, flops",
    [
        ("nn.dense(%x, %w)", ones(3, 5), ones(7, 5), "nn.dense", 2 * 3 * 5 * 7),
        ("tanh(nn.dense(%x, %w))", ones(30, 5), ones(70, 5), "nn.dense+tanh", 30 * 70 * 11),
        (
            "nn.relu(nn.conv2d(%x, %w, groups=2))",
            ones(1, 64, 6, 6),
            ones(64, 32, 3, 3),
            "nn.conv2d+nn.relu",
            2 * (64 * 4 * 4) * (32 * 3 * 3),
        ),
        (
            "nn.conv1d_transpose(%x, %w, strides=[2])",
            ones(1, 4, 6),
            ones(4, 2, 3),
            "nn.conv1d_transpose",
            2 * (4 * 6) * (2 * 3),
        ),
        (
            "nn.attention(%x, %w, %w)",
            ones(1, 2, 3, 8),
            ones(1, 2, 5, 8),
            "nn.attention",
            2 * (2 * 3 * 5) * (8 + 8),
        ),
        (
            'qnn.dense(%x, %w, 0, 0, 1f, 1f, out_dtype="int32")',
            np.ones((3, 8), "int8"),
            np.ones((5, 8), "int8"),
            "qnn.dense",
            2 * 3 * 5 * 8,
        ),
        ("exp(%x * %w)", ones(1000), 2 * ones(1), "multiply+exp", 2000),
    ],
)
def test_the_profile_names_fused_steps_and_counts_their_work(body, x, w, name, flops):
    assert report(body, ["--profile=trace.json"], {"w": w}, x=x).returncode == 0
    events = {e["name"]: e for e in json.loads(Path("trace.json").read_text())["traceEvents"]}
    assert events[name]["args"]["flops"] == flops
    assert events[name]["args"]["place"] == "prog.tir:2"
    assert events[name]["ph"] == "X" and events[name]["dur"] > 0


def test_long_names_keep_to_their_columns():
    name = "é" * 60 + ".tir"
    Path(name).write_text(f"fn (%x: Tensor[(999), float32]) {{ {'tanh(' * 12}exp(%x){')' * 12} }}")
    lines = tvmlite("run", name, "--fill", "ones", "--profile").stderr.splitlines()
    *_, operator, place, _, _, _ = lines[-1].split()
    assert operator == "exp+tanh+tanh+...+tanh+tanh+tanh"
    assert place == "ééééééé...éééé.tir:1"
    assert lines[-1].encode().index(b"float32") == lines[-2].index("shapes")


def test_the_trace_is_json_even_after_a_failure_and_with_an_odd_name():
    Path('a"\\.tir').write_text("def @main(%x: int32) { 1 / (%x - 1) }")
    done = tvmlite("run", 'a"\\.tir', "-i", "x=1", "--profile=trace.json")
    (event,) = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert done.returncode == EXIT_RUNTIME and event["args"]["place"] == 'a"\\.tir:1'


@pytest.mark.parametrize("command", ["run", "bench"])
def test_the_tables_count_the_steps_of_one_call(command):
    Path("p.tir").write_text(LOOP)
    done = tvmlite(command, "p.tir", "-i", "n=3", "--fill", "zeros", "--profile")
    rows = [line.split() for line in done.stderr.splitlines() if "p.tir:" in line]
    assert {(row[4], row[5]): int(row[2]) for row in rows} == {
        ("equal", "p.tir:2"): 4,
        ("subtract", "p.tir:3"): 3,
        ("exp", "p.tir:3"): 3,
    }
    assert sum(float(row[1].rstrip("%")) for row in rows) == pytest.approx(100, abs=0.2)


def test_profiling_leaves_results_alone():
    inputs = {"n": 2, "x": np.float32([0, -1, -2, -3])}
    (result,) = run(LOOP, inputs, flags=["--profile"])
    np.testing.assert_allclose(result, np.exp(np.exp(inputs["x"])), rtol=1e-5)


def test_graphviz_reads_the_graph():
    program = r"""def @main(%"a\"&lt;\\N": int32, %c: bool) {
      %y = if (%c) { if (%c) { -%"a\"&lt;\\N" } else { 1 } } else { 2 };
      if (%c) { expand_dims(%y, axis=0) } else { [3] }
    }"""
    source = tvmlite("graph", "-O0", "-", stdin=program).stdout
    drawn = subprocess.run(["dot", "-Tjson"], input=source, capture_output=True, text=True)
    assert (drawn.returncode, drawn.stderr) == (0, "")
    graph = json.loads(drawn.stdout)
    texts = [[op["text"] for op in o.get("_ldraw_", []) if "text" in op] for o in graph["objects"]]
    edges = {(texts[edge["tail"]][0], texts[edge["head"]][0]) for edge in graph["edges"]}
    assert {('%a"&lt;\\N', "negative"), ("negative", "join"), ("join", "join")} <= edges
    assert ["expand_dims", "axis=0", "Tensor[(1), int32]"] in texts
    assert texts.count(["then"]) == texts.count(["else"]) == 3
