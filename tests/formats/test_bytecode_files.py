"""Building, listing and running .tbc files with the command."""

import re
from pathlib import Path

import numpy as np
import pytest
from command import EXIT_INPUT, EXIT_REFUSED, EXIT_RUNTIME, ROOT, assert_same, tvmlite

SOURCE = Path(__file__).with_name("every_opcode.tir")
VERSION_1 = Path(__file__).with_name("version_1.tbc")


def build(source, output, *flags):
    done = tvmlite("build", source, "-w", "scale=[1,2,3]", "-o", output, *flags)
    assert done.returncode == 0, done.stderr
    return output


def run(program, n, *flags):
    return tvmlite("run", program, "-i", "x=[[1,1,1],[0,2,4]]", "-i", f"n={n}", *flags)


def check_results(program, folder):
    done = run(program, 4, "-o", folder / "out.npz")
    assert done.returncode == 0, done.stderr
    # The total is 4 + 3 + 2 + 1, and adding b slowly takes b + 1 calls.
    expected = [np.float32([6, 16]), np.int32(10), np.int32(4 + 3 + 2)]
    with np.load(folder / "out.npz") as archive:
        assert_same(list(archive.values()), expected)


def test_a_version_1_file_still_runs(tmp_path):
    check_results(VERSION_1, tmp_path)


def test_the_version_1_file_has_every_documented_instruction():
    manual = (ROOT / "docs" / "bytecode.md").read_text()
    documented = set(re.findall(r"^\| \d+ \| `(?:r = )?(\w+)", manual, re.MULTILINE))
    listing = tvmlite("dis", VERSION_1).stdout
    listed = set(re.findall(r"^    (?:r\d+ = )?(\w+)", listing, re.MULTILINE))
    assert len(documented) == 22
    assert documented - listed == {"operator"}  # which is listed under the operator's own name
    assert "axis=[1]" in listing


@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_a_built_file_runs(tmp_path, flags):
    check_results(build(SOURCE, tmp_path / "built.tbc", *flags), tmp_path)


def test_the_bytes_depend_only_on_the_source(tmp_path):
    copy = tmp_path / SOURCE.name
    copy.write_bytes(SOURCE.read_bytes())
    first = build(SOURCE, tmp_path / "first.tbc").read_bytes()
    assert build(copy, tmp_path / "second.tbc").read_bytes() == first
    assert tvmlite("build", tmp_path / "first.tbc", "-o", tmp_path / "third.tbc").returncode == 0
    assert (tmp_path / "third.tbc").read_bytes() == first


def test_errors_quote_the_source():
    done = run(VERSION_1, 0)
    assert done.returncode == EXIT_RUNTIME
    assert "every_opcode.tir:20:3" in done.stderr
    assert "match? (%items) {" in done.stderr


DAMAGE = {
    "truncated": lambda data: data[:-1],
    "checksum": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    "version 3": lambda data: data[:8] + b"\3" + data[9:],
    "copied as text": lambda data: data.replace(b"\r\n", b"\n"),
    "Git LFS": lambda data: b"version https://git-lfs.github.com/spec/v1\n",
    "is empty": lambda data: b"",
}


@pytest.mark.parametrize("mentions", DAMAGE)
def test_damage_is_refused_with_its_cause(tmp_path, mentions):
    (tmp_path / "bad.tbc").write_bytes(DAMAGE[mentions](VERSION_1.read_bytes()))
    done = tvmlite("check", "bad.tbc", cwd=tmp_path)
    assert done.returncode == EXIT_REFUSED
    assert "bad.tbc" in done.stderr
    assert mentions in done.stderr


def test_an_unwritable_output_is_an_error(tmp_path):
    done = tvmlite("build", SOURCE, "-o", tmp_path / "absent" / "out.tbc")
    assert done.returncode == EXIT_INPUT
    assert "cannot write" in done.stderr
