"""The command as a process: signals, broken output and terminals."""

import os
import pty
import resource
import signal
import subprocess
import termios
from pathlib import Path

import pytest
from command import EXIT_INPUT, EXIT_REFUSED, EXIT_RUNTIME, TVMLITE, tvmlite
from outcomes import ENDLESS_LOOP, identity


@pytest.fixture
def terminal():
    """The two ends of a pseudo-terminal."""
    ends = pty.openpty()
    yield ends
    for end in ends:
        os.close(end)


def start_on(terminal, program, *words, **variables):
    Path("prog.tir").write_text(program)
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
    command = [TVMLITE, "run", "prog.tir", *words]
    return subprocess.Popen(command, stderr=terminal[1], env=environment)


def read_until(terminal, wanted):
    shown = b""
    while wanted not in shown:
        shown += os.read(terminal[0], 4096)
    return shown


@pytest.mark.parametrize(
    "variables, coloured", [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_colour_on_a_terminal(terminal, variables, coloured):
    assert start_on(terminal, "def @main() { %y }", **variables).wait() == EXIT_REFUSED
    assert (b"\x1b[1;31m" in read_until(terminal, b"^")) == coloured


@pytest.mark.parametrize("columns, row_lines", [(60, 2), (80, 2), (120, 2), (200, 1)])
def test_a_profile_fits_the_terminal(terminal, columns, row_lines):
    termios.tcsetwinsize(terminal[1], (24, columns))
    body = f"{'tanh(' * 12}exp(%x){')' * 12}"
    program = f"//#line 7 {'long' * 20}.tir\nfn (%x: Tensor[(2, 3, 99), float32]) {{ {body} }}"
    flags = ["--fill=ones", "--profile", "-o", "out.npy"]
    assert start_on(terminal, program, *flags).wait() == 0
    lines = read_until(terminal, b"99)\r\n").decode().splitlines()
    table = lines[lines.index("") :]
    assert max(map(len, table)) <= columns
    row = " ".join(table[-row_lines:])
    assert "exp" in row and "r:7" in row and row.endswith("(2, 3, 99) -> float32(2, 3, 99)")


def test_long_work_shows_progress_and_stops_on_ctrl_c(terminal):
    process = start_on(terminal, ENDLESS_LOOP, "-in=1", "--timeout=100", NO_COLOR="1")
    read_until(terminal, b"running... ")
    process.send_signal(signal.SIGINT)
    assert process.wait() == EXIT_RUNTIME
    assert b"\r\x1b[Kerror: interrupted" in read_until(terminal, b"prog.tir:1:")


def test_ctrl_c_ends_a_wait_for_input():
    os.mkfifo("slow.tir")
    process = subprocess.Popen([TVMLITE, "run", "slow.tir"], stderr=subprocess.PIPE, text=True)
    with open("slow.tir", "w"):
        process.send_signal(signal.SIGINT)
    assert process.communicate()[1] == "error: interrupted\n"
    assert process.returncode == EXIT_RUNTIME


PRINTING_COMMANDS = [["run", "-"], ["dis", "-"], ["ops"], ["--help"]]


def print_into(stream, words, **options):
    return subprocess.run(
        [TVMLITE, *words],
        input="def @main() { 1 }",
        stdout=stream,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


@pytest.mark.parametrize("words", PRINTING_COMMANDS)
@pytest.mark.parametrize("prepare", [None, lambda: os.close(1)], ids=["full", "closed"])
def test_output_that_cannot_be_written_is_an_error(words, prepare):
    with open("/dev/full", "w") as full:
        done = print_into(full, words, preexec_fn=prepare)
    assert done.returncode == EXIT_INPUT
    assert "cannot write standard output" in done.stderr


@pytest.mark.parametrize("words", PRINTING_COMMANDS)
def test_a_pipe_without_a_reader_ends_quietly(words):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as unread:
        done = print_into(unread, words)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_file_that_does_not_fit_leaves_nothing():
    done = tvmlite(
        *["run", "-", "--fill", "ones", "-o", "out.npy"],
        stdin=identity("Tensor[(100000), int32]"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert done.returncode == EXIT_INPUT and "out.npy" in done.stderr
    assert os.listdir() == []


def test_a_message_is_utf8_whatever_the_source_holds(tmp_path):
    source = tmp_path / "binary.tir"
    source.write_bytes(
        "/* é 字 😀 ".encode() + b"\x93 \xc0\xaf \xed\xa0\x80 \xc2\x9b \x1b \xe5 */ )"
    )
    done = subprocess.run([TVMLITE, "check", source], capture_output=True)
    assert "/* é 字 😀 ? ?? ??? ?? ? ? */ )" in done.stderr.decode()
