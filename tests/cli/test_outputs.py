"""No output destroys a file that the user did not mean to replace."""

import json
import os
import resource
import shutil
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import EXIT_INPUT, EXIT_REFUSED, EXIT_USAGE, TVMLITE, tvmlite
from onnx_model import field, graph, model, node, tensor, value

WEIGHTS = np.arange(20, dtype="float32")
IMPORT = ["import", "model.onnx", "-o", "model.tir"]
RUN = ["run", "add.tir", "-i", "x=x.npy", "-w", "w.npz"]


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def succeed(*words, **options):
    done = tvmlite(*words, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refuse(*words, status=EXIT_USAGE, mentions="would overwrite", **options):
    """The command fails, and changes no file."""
    before = contents()
    done = tvmlite(*words, **options)
    assert done.returncode == status and mentions in done.stderr, done.stderr
    assert contents() == before


def write_model(weights=WEIGHTS, op_type="Add", location=None):
    entry = location and field(13, field(1, "location") + field(2, location)) + field(14, 1)
    nodes, inputs = [node(op_type, "x w", "y")], [value("x", "float32", [20])]
    Path("model.onnx").write_bytes(model(graph(nodes, inputs, "y", [tensor("w", weights, entry)])))
    if location:
        Path(location).write_bytes(weights.tobytes())


def write_checkpoint(path, weights, **more):
    described = {**more, "w": dict(dtype="F32", shape=[20], data_offsets=[0, 80])}
    header = json.dumps(described, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    Path(path).write_bytes(len(header).to_bytes(8, "little") + header + weights.tobytes())


def check_import(weights):
    succeed("run", "model.tir", "-w", "model.safetensors", "--fill", "ones", "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), weights + 1)


def limit_files_to(size):
    return dict(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)))


@pytest.fixture(autouse=True)
def files(in_empty_folder):
    Path("add.tir").write_text("def @main(%x: Tensor[(2), int32], %w: int32) { %x + %w }\n")
    np.save("x.npy", np.int32([1, 2]))
    np.savez("w.npz", w=np.int32(10))
    Path("labels").write_text("cat\ndog\n")
    write_model()


@pytest.mark.parametrize("place", [shutil.copy, os.symlink, os.link])
@pytest.mark.parametrize("more", [{}, {"__metadata__": {"format": "pt"}}])
def test_an_import_leaves_a_checkpoint_alone(place, more):
    write_checkpoint("blob", -WEIGHTS, **more)
    place("blob", "model.safetensors")
    refuse(*IMPORT, status=EXIT_INPUT, mentions="would replace model.safetensors")


def test_an_import_replaces_an_earlier_one_unless_that_was_edited():
    succeed(*IMPORT)
    write_model(2 * WEIGHTS)
    succeed(*IMPORT)
    check_import(2 * WEIGHTS)
    weights = Path("model.safetensors")
    whole = weights.read_bytes()
    assert "__metadata__" in json.loads(whole[8 : 8 + int.from_bytes(whole[:8], "little")])
    weights.write_bytes(whole[:-4] + np.float32(0.5).tobytes())
    refuse(*IMPORT, status=EXIT_INPUT, mentions="has changed since")


def test_an_import_keeps_unmarked_weights_that_are_the_same():
    write_checkpoint("model.safetensors", WEIGHTS)  # as 0.1.0 wrote them
    before = Path("model.safetensors").read_bytes()
    succeed(*IMPORT)
    check_import(WEIGHTS)
    assert Path("model.safetensors").read_bytes() == before


def test_a_failed_import_leaves_both_files():
    succeed(*IMPORT)
    write_model(op_type="Unheard")
    refuse(*IMPORT, status=EXIT_REFUSED, mentions="Unheard")
    write_model(2 * WEIGHTS)
    Path("model.tir").unlink()
    os.symlink("/dev/full", "model.tir")
    refuse(*IMPORT, status=EXIT_INPUT, mentions="No space")


@pytest.mark.parametrize("location", ["model.tir", "model.safetensors"])
def test_an_import_leaves_external_data_alone(location):
    write_model(location=location)
    refuse(*IMPORT)


def test_an_import_leaves_the_model_alone_and_keeps_its_files_apart():
    os.symlink("model.onnx", "link.tir")
    refuse("import", "model.onnx", "-o", "link.tir")
    os.symlink("model.tir", "model.safetensors")
    refuse(*IMPORT, mentions="the same file")


@pytest.mark.parametrize("name", ["add.tir", "x.npy", "w.npz", "labels"])
def test_a_profile_replaces_nothing_that_is_read(name):
    os.symlink(name, "soft.json")
    os.link(name, "hard.json")
    for path in (name, f"./{name}", f"/proc/self/cwd/{name}", "soft.json", "hard.json"):
        refuse(*RUN, "--top", 1, "--labels", "labels", f"--profile={path}")


@pytest.mark.parametrize(
    "location, words",
    [
        ("model.data", ["run", "--fill", "ones", "--profile=model.data"]),
        ("data.safetensors", ["run", "--fill", "ones", "-o", "data.safetensors"]),
        ("data.tbc", ["build", "-o", "data.tbc"]),
    ],
)
def test_no_output_replaces_external_data(location, words):
    write_model(location=location)
    refuse(*words, "model.onnx")
    refuse("repl", "model.onnx", stdin=f":save {location} 1\n", status=0)


def test_the_profile_of_a_benchmark_does_not_replace_the_program():
    refuse("bench", *RUN[1:], "--profile=add.tir")


def test_a_result_replaces_only_an_input_that_it_names():
    refuse(*RUN, "-o", "w.npz")
    for number, name in enumerate(["add.tir", "x.npy"]):
        os.symlink(name, f"{number}.npy")
        refuse(*RUN, "-o", f"{number}.npy")
    succeed(*RUN, "-o", "./x.npy")
    assert np.load("x.npy").tolist() == [11, 12]


def test_bytecode_replaces_only_bytecode_that_it_names():
    os.symlink("add.tir", "link.tbc")
    refuse("build", "add.tir", "-o", "link.tbc")
    shutil.copy("w.npz", "w.tbc")
    refuse("build", "add.tir", "-w", "w.tbc", "-o", "w.tbc")
    succeed("build", "add.tir", "-o", "add.tbc")
    succeed("build", "add.tbc", "-w", "w.npz", "-o", "add.tbc")
    assert succeed("run", "add.tbc", "-i", "x.npy") == "[11 12]\n"


def test_outputs_do_not_replace_each_other():
    os.symlink("out.npy", "dangling.json")
    for path in ("out.npy", "./out.npy", "dangling.json"):
        refuse(*RUN, "-o", "out.npy", f"--profile={path}")
    refuse(*RUN, "--dump", "dump", "-o", "dump/0001-add.npy", status=1)


def test_a_dump_replaces_an_earlier_one_unless_that_is_an_input():
    for _ in range(2):
        succeed(*RUN, "--dump", "dump")
    refuse("run", "add.tir", "-i", "x=dump/0001-add.npy", "-i", "w=1", "--dump", "dump", status=1)


def test_redirected_streams_count_as_files():
    with open("add.tir") as program:
        command = [TVMLITE, "run", "-", *RUN[2:], "--profile=add.tir"]
        assert subprocess.run(command, stdin=program).returncode == EXIT_USAGE
    with open("log", "w") as log:
        assert subprocess.run([TVMLITE, *RUN, "--profile=log"], stdout=log).returncode == EXIT_USAGE
        subprocess.run([TVMLITE, *RUN, "--profile=/dev/stdout"], stdout=log, check=True)
    trace = Path("log").read_text().removesuffix("[11 12]\n")
    assert json.loads(trace)["traceEvents"][0]["name"] == "add"


def test_a_path_through_proc_is_replaced():
    for _ in range(2):
        succeed(*RUN, "-o", "/proc/self/cwd/out.npy")
    assert Path("out.npy").read_bytes().count(b"NUMPY") == 1


def test_a_profile_is_written_whole_and_keeps_the_mode():
    trace = Path("trace.json")
    trace.write_text("old")
    trace.chmod(0o640)
    words = [*RUN, "--profile=trace.json"]
    refuse(*words, status=EXIT_INPUT, mentions="File too large", **limit_files_to(50))
    refuse(*RUN, "--profile=absent/trace.json", status=EXIT_INPUT, mentions="No such file")
    succeed(*words)
    assert json.loads(trace.read_text()) and stat.S_IMODE(trace.stat().st_mode) == 0o640


def test_saving_to_a_closed_pipe_is_reported():
    reader, writer = os.pipe()
    os.close(reader)
    for flag in ("-o", "--profile="):
        done = tvmlite(*RUN, f"{flag}/dev/fd/{writer}", pass_fds=[writer])
        assert done.returncode == EXIT_INPUT and "Broken pipe" in done.stderr
    os.close(writer)


def test_the_repl_saves_over_a_program_only_if_nothing_is_lost():
    succeed("repl", "add.tir", stdin="def @one() { 1 }\n:save add.tir\n")
    assert succeed("check", "add.tir").count("def @") == 2
    Path("noted.tir").write_text("def @f() { 1 }\n// A note.\ndef @g() { 2 }\n")
    refuse("repl", "noted.tir", stdin=":save noted.tir\n", status=0)
    succeed(*IMPORT)
    refuse("repl", stdin=":load model.tir\n:save model.tir\n", status=0)
    os.symlink("add.tir", "link.npy")
    refuse("repl", "add.tir", stdin=":save link.npy 1\n", status=0)


def test_the_repl_saves_whole_or_not_at_all():
    line = ":save x.npy %x + 1\n"
    refuse("repl", "x.npy", stdin=line, status=0, mentions="large", **limit_files_to(50))
    succeed("repl", "x.npy", stdin=line)
    assert np.load("x.npy").tolist() == [2, 3]
