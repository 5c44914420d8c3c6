"""The REPL on a real pseudo-terminal."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time
from pathlib import Path

import pytest
from command import TVMLITE

CTRL_C, CTRL_D, UP = "\x03", "\x04", "\x1b[A"
PATIENCE = 60


class Terminal:
    def __init__(self):
        self.screen, device = os.openpty()
        fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
        self.process = subprocess.Popen(
            ["setsid", "--ctty", TVMLITE],
            stdin=device,
            stdout=device,
            stderr=device,
            env={**os.environ, "HOME": os.getcwd(), "TERM": "xterm", "NO_COLOR": "1"},
        )
        os.close(device)
        self.unread = ""
        self.wait_for_prompt()

    def wait_for(self, text):
        """All that was shown up to and with the text."""
        while text not in self.unread:
            assert select.select([self.screen], [], [], PATIENCE)[0], self.unread
            self.unread += os.read(self.screen, 4096).decode(errors="replace")
        before, _, self.unread = self.unread.partition(text)
        return re.sub(r"\x1b\[[0-9;?]*\w|\r", "", before + text)

    def wait_for_prompt(self, prompt=">>> "):
        shown = self.wait_for(prompt)
        # Keys that arrive before the editor has taken the terminal are echoed, or lost, and so is
        # a Ctrl-C before it is waiting for one.
        deadline = time.monotonic() + PATIENCE
        while termios.tcgetattr(self.screen)[3] & termios.ICANON or not self.is_asleep():
            assert time.monotonic() < deadline
            time.sleep(0.001)
        return shown

    def is_asleep(self):
        return ") S " in Path(f"/proc/{self.process.pid}/stat").read_text()

    def press(self, keys):
        os.write(self.screen, keys.encode())

    def enter(self, line, prompt=">>> "):
        self.press(line + "\n")
        self.wait_for("\n")
        return self.wait_for_prompt(prompt)

    def interrupt(self):
        self.press(CTRL_C)
        return self.wait_for_prompt()

    def leave(self, keys):
        self.press(keys)
        assert self.process.wait(PATIENCE) == 0


@pytest.fixture
def open_terminal():
    opened = []

    def start():
        opened.append(Terminal())
        return opened[-1]

    yield start
    for terminal in opened:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.screen)


def test_faults_and_interrupts_leave_the_bindings_intact(open_terminal):
    terminal = open_terminal()
    terminal.enter("let %x = [1f, 2f, 3f, 4f];")
    terminal.enter("def @double(%x: Tensor[(4), float32]) {", prompt="... ")
    terminal.enter("\t%x + %x }")
    assert "element [1] of the divisor is 0" in terminal.enter("divide([42, 99], [3, 0])")
    assert "a function" in terminal.enter("add(%x, @double)")
    empty_slice = "strided_slice(%x, axes=[], begin=[], end=[], strides=[])"
    assert "[1. 2. 3. 4.] : Tensor[(4), float32]" in terminal.enter(empty_slice)

    terminal.enter("def @spin(%n: int32) -> int32 { @spin(%n + 1) }")
    for _ in range(2):
        terminal.press("let %x = @spin(0);\n")
        terminal.wait_for("Ctrl-C stops")
        assert "error: interrupted" in terminal.interrupt()
    terminal.enter("let %x = (", prompt="... ")
    terminal.interrupt()

    assert "[2. 4. 6. 8.] : Tensor[(4), float32]" in terminal.enter("@double(%x)")
    terminal.leave(CTRL_D)


def test_completion(open_terminal):
    Path("library.tir").write_text("type Shade { Crimson }\ndef @triple(%n: int32) { %n * 3 }")
    terminal = open_terminal()
    terminal.enter(":lo\tlib\t")
    terminal.enter("let %fourteen = 14;")
    assert "42 : int32" in terminal.enter("@tr\t(%fo\t)")
    assert "Crimson : Shade" in terminal.enter("Cri\t")
    assert "[[1 2]] : " in terminal.enter("expand_d\t([1, 2], ax\t0)")
    terminal.press("nn.conv2d\t")
    assert "nn.conv2d  nn.conv2d_transpose" in terminal.wait_for_prompt()
    terminal.interrupt()
    terminal.leave(":quit\n")


def test_history_outlasts_the_session(open_terminal):
    first = open_terminal()
    first.enter("6 * 7")
    assert "42 : int32" in first.enter(UP)
    first.leave(CTRL_D)
    assert "42 : int32" in open_terminal().enter(UP)
