"""Every allocation may fail, at every stage and in every family of operators."""

import subprocess
from pathlib import Path

import pytest
from command import BUILD, ROOT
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


def test_chosen_results(tmp_path):
    nodes = [node("Exp", "x", "inner"), node("Neg", "inner", "y"), node("Sin", "x", "z")]
    (tmp_path / "m.onnx").write_bytes(model(graph(nodes, [value("x", "float32", [2])], ["y", "z"])))
    (tmp_path / "m.tir").write_text(
        '#[property "result.0" = "y"] def @main(%x: float32) { let %inner = -%x; (-%inner, %x) }'
    )
    for name in "m.onnx", "m.tir":
        sweep(tmp_path / name, "inner", "y")
