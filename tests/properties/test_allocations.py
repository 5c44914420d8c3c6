"""Every allocation may fail, at every stage and in every family of operators."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import BUILD, ROOT, tvmlite
from onnx_model import graph, model, node, value
from onnx_samples import MODELS

SWEEP = BUILD / "tests" / "unit" / "proof" / "allocation_sweep"
PROGRAMS = sorted((Path(__file__).parent / "programs").glob("*.tir"))
PROGRAMS.append(ROOT / "tests" / "formats" / "every_opcode.tir")


def sweep(*words):
    done = subprocess.run([SWEEP, *words], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    counts = dict(line.split() for line in done.stdout.splitlines())
    assert all(int(counts[stage]) for stage in ("assemble", "save", "load", "plan", "run"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_each_allocation_fails_in_turn(program):
    sweep(program)


@pytest.mark.parametrize("program", PROGRAMS[-3:], ids=lambda path: path.stem)
def test_the_same_without_optimisation(program):
    sweep(program, "-O0")


@pytest.mark.parametrize("name", MODELS)
def test_the_same_for_onnx(name, tmp_path):
    (tmp_path / "model.onnx").write_bytes(MODELS[name])
    sweep(tmp_path / "model.onnx")


def test_linked_programs(tmp_path):
    """A model under two shapes and with an open type, bytecode with a link of its own, and text."""
    inputs = [value("x", "float32"), value("b", "float32", [], within=["optional"])]
    content = graph([node("Mul", "x w", "y")], inputs, ["y"], {"w": np.float32([2, 3])})
    (tmp_path / "m.onnx").write_bytes(model(content))
    (tmp_path / "box.tir").write_text(
        "type Box { Full(float32) } def @main(%x: float32) { let %f = fn () { -%x }; Full(%f()) }"
    )
    (tmp_path / "inner.tir").write_text(
        "extern def @box; def @main(%x: float32, %w: float32) { @box(%x * %w) }"
    )
    flags = ["--link", "box=box.tir", "-w", "w=2", "-o", "inner.tbc"]
    assert tvmlite("build", "inner.tir", *flags, cwd=tmp_path).returncode == 0
    (tmp_path / "main.tir").write_text("""
        extern def @scalar(%x: float32, %b: ());
        extern def @vector(%x: Tensor[(2), float32], %b: float32);
        extern def @box;
        extern def @inner(%x);
        def @main(%x: float32) {
          (@vector(@scalar(%x, ()), %x), if (%x > 0f) { @box(%x) } else { @inner(%x) })
        }""")
    links = {"scalar": "m.onnx", "vector": "m.onnx", "box": "box.tir", "inner": "inner.tbc"}
    sweep(tmp_path / "main.tir", *(f"{name}={tmp_path / file}" for name, file in links.items()))


def test_chosen_results(tmp_path):
    nodes = [node("Exp", "x", "inner"), node("Neg", "inner", "y"), node("Sin", "x", "z")]
    (tmp_path / "m.onnx").write_bytes(model(graph(nodes, [value("x", "float32", [2])], ["y", "z"])))
    (tmp_path / "m.tir").write_text(
        '#[property "result.0" = "y"] def @main(%x: float32) { let %inner = -%x; (-%inner, %x) }'
    )
    for name in "m.onnx", "m.tir":
        sweep(tmp_path / name, "inner", "y")
