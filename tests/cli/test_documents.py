"""Runs the terminal sessions in the documents, and compares what they show."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from command import BUILD, ROOT


@pytest.mark.parametrize(
    "name",
    [
        "README.md",
        "docs/command.md",
        "docs/language.md",
        "docs/limits.md",
        "docs/media.md",
        "docs/repl.md",
        "examples/README.md",
    ],
)
def test_sessions(name):
    os.symlink(ROOT / "examples", "examples")
    environment = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}"}
    sessions = re.findall(r"```console\n(.*?)```", Path(ROOT, name).read_text(), re.DOTALL)
    assert sessions
    for session in sessions:
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE):
            done = subprocess.run(
                f"exec 2>&1; {command}", shell=True, env=environment, capture_output=True, text=True
            )
            assert done.stdout == shown, command
            assert done.returncode == 0 or shown.startswith("error:"), command
