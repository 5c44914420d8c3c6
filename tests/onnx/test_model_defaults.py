"""Inputs that have initializers: a value that is given for one is used, or else refused."""

from pathlib import Path

import numpy as np
import pytest
from command import EXIT_INPUT, assert_same, tvmlite
from onnx_model import graph, model, node, run_model, value
from onnx_samples import DEFAULTS, model_with_defaults, result_with_defaults

X = np.float32(np.arange(64).reshape(2, 32) % 5)
OTHERS = dict(
    scale=np.float32(3),
    w=np.eye(32, dtype="float32"),
    first=np.arange(32, dtype="float32"),
    shape=np.int64([8, -1]),
)


def succeed(line):
    done = tvmlite(*line.split())
    assert done.returncode == 0, done.stderr
    return done.stdout


def check_run(line, **given):
    succeed(f"run {line} -o y.npy")
    assert_same([np.load("y.npy")], result_with_defaults(X, **given))


def check_refused(line, name):
    done = tvmlite("run", *line.split())
    assert done.returncode == EXIT_INPUT and f"%{name} cannot be given" in done.stderr, done.stderr


@pytest.fixture(autouse=True)
def files(in_empty_folder):
    Path("m.onnx").write_bytes(model_with_defaults())
    np.save("x.npy", X)


@pytest.mark.parametrize("name", OTHERS)
def test_a_given_value_is_used(name):
    given = {name: OTHERS[name]}
    np.savez("one.npz", **given)
    np.savez("both.npz", x=X, **given)
    succeed("build m.onnx -o m.tbc")
    for program in ("m.onnx", "m.onnx -O0", "m.tbc"):
        for inputs in ("-i both.npz", f"-i {name}=one.npz -i x.npy", "-w one.npz -i x.npy"):
            check_run(f"{program} {inputs}", **given)


def test_bytecode_stores_a_new_default():
    np.savez("w.npz", w=OTHERS["w"])
    succeed("build m.onnx -w x=x.npy -w scale=3 -o m.tbc")
    check_run("m.tbc", scale=3)
    check_run("m.tbc -i w.npz", scale=3, w=OTHERS["w"])
    check_run("m.tbc -i scale=4", scale=4)


def test_defaults_that_are_not_given_are_plain_weights():
    Path("plain.onnx").write_bytes(model_with_defaults(listed=False))
    check_run("m.onnx -i x.npy")
    check_run("m.onnx --fill zeros -i x.npy")
    for command in ("check", "dis --plan"):
        assert succeed(f"{command} m.onnx") == succeed(f"{command} plain.onnx")
    sizes = [succeed(f"dis {name}").split()[3] for name in ("m.onnx", "plain.onnx")]
    assert int(sizes[0]) < int(sizes[1]) + 100
    np.savez("two.npz", X, X)
    assert "takes only 1 tensor" in tvmlite("run", "m.onnx", "-i", "two.npz").stderr


def test_a_value_must_fit_its_declaration():
    done = tvmlite("run", "m.onnx", "-i", "x.npy", "-i", "first=[1, 2]")
    assert done.returncode == EXIT_INPUT and "%first to be Tensor[(32), float32]" in done.stderr


def test_imported_text_takes_weights_and_refuses_the_rest():
    succeed("import m.onnx -o m.tir")
    succeed("build m.tir -w m.safetensors -o m.tbc")
    np.savez("first.npz", x=X, first=OTHERS["first"])
    np.savez("scale.npz", x=X, scale=OTHERS["scale"])
    check_run("m.tir -w m.safetensors -i x.npy")
    check_run("m.tir -i first.npz -w m.safetensors", first=OTHERS["first"])
    check_refused("m.tir -w m.safetensors -i scale.npz", "scale")
    check_refused("m.tbc -i scale.npz", "scale")


def test_an_old_models_initializers_are_constants():
    Path("m.onnx").write_bytes(model_with_defaults(ir_version=3))
    np.savez("both.npz", x=X, w=OTHERS["w"])
    check_run("m.onnx -i x.npy")
    check_refused("m.onnx -i both.npz", "w")
    check_refused("m.onnx -i x.npy -w scale=2", "scale")


def test_axes_stay_constant_beside_inputs_that_need_not():
    defaults = dict(axes=np.int64([0]), n=np.int64(2), unused=DEFAULTS["w"])
    nodes = [
        node("Range", "zero n one", "r"),
        node("Gelu", "x", "g"),
        node("Squeeze", "g axes", "y"),
    ]
    inputs = [value("x", "float32", [1, 1, 2]), value("axes", "int64", [None]), "n", "unused"]
    content = model(graph(nodes, inputs, "r y", dict(defaults, zero=0, one=1)))
    x = np.zeros((1, 1, 2), "float32")
    assert_same(run_model(content, dict(x=x, n=3, unused=X)), [np.arange(3), x[0]])
    Path("m.onnx").write_bytes(content)
    check_refused("m.onnx --fill ones -i axes=[1]", "axes")


def test_defaults_stand_beside_inputs_of_open_types():
    nodes = [node("SequenceAt", "s zero", "first"), node("Sum", "x first w", "y")]
    inputs = [value("x", "int32"), value("s", "int32", [2], "sequence"), value("w", "int32", [2])]
    constants = dict(zero=np.int64(0), w=np.int32([100, 200]))
    Path("open.onnx").write_bytes(model(graph(nodes, inputs, "y", constants)))
    succeed("build open.onnx -o open.tbc")
    for name in "open.onnx", "open.tbc":
        for given, expected in ("", 111), ("-i w=[300,0]", 311), ("-w w=[500,0]", 511):
            succeed(f"run {name} -i x=1 -i s=([10,20],[0,0]) {given} -o y.npy")
            assert np.load("y.npy")[0] == expected


def test_a_subgraph_sees_the_given_value():
    turn = graph([node("Add", "v step", "w")], "i go v", "go w")
    nodes = [node("Loop", ["n", "", "start"], "y", body=turn)]
    defaults = dict(n=np.int64(2), step=np.float32(1), start=np.float32(0))
    content = model(graph(nodes, "n step", "y", defaults))
    assert_same(run_model(content, dict(step=5.0)), np.float32(10))
    assert_same(run_model(content, dict(n=7)), np.float32(7))


def test_the_repl_takes_them_by_name():
    lines = [":load x.npy", ":load m.onnx %scale", ":save y.npy @main(%x, 3f)"]
    assert tvmlite("repl", stdin="\n".join(lines)).stderr == ""
    assert_same([np.load("y.npy")], result_with_defaults(X, scale=3))
    assert "not an input with a default" in tvmlite("repl", stdin=":load m.onnx %x").stderr
