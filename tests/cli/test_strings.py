"""Strings in files, in literals and on the terminal."""

import numpy as np
import pytest
from command import EXIT_INPUT, EXIT_REFUSED, assert_same, attempt, run, tvmlite

WORDS = np.array([["it's", "", "a\nb"], ["\x1b[0m\x85", "天😀", "\\ \"'"]])


def identity(rank):
    return f"def @main(%x: Tensor[({'?, ' * rank}?), utf8]) {{ %x }}"


@pytest.mark.parametrize(
    "array",
    [WORDS, np.asfortranarray(WORDS), WORDS.astype(">U9"), WORDS[:0], np.array("a\0b")],
)
def test_files(array):
    assert_same(run(identity(array.ndim), dict(x=array)), array)


@pytest.mark.parametrize("array", [WORDS, np.array([f"w{i}" * (i % 4) for i in range(60)])])
def test_what_is_printed_is_a_literal(array):
    done = tvmlite("run", "-", "-i", f"x={array}", stdin=identity(array.ndim))
    assert done.stdout == f"{array}\n", done.stderr


def test_plain_words_and_filling():
    assert tvmlite("run", "-", "-i", "x=[a, 1]", stdin=identity(1)).stdout == "['a' '1']\n"
    assert tvmlite("run", "-", "--fill", "random", stdin=identity(1)).stdout == "['']\n"


@pytest.mark.parametrize("literal, mentions", [("['a]", "closing quote"), (r"['\q']", "backslash")])
def test_damaged_literals(literal, mentions):
    done = tvmlite("run", "-", "-i", f"x={literal}", stdin=identity(1))
    assert done.returncode == EXIT_INPUT and mentions in done.stderr


def test_what_is_no_character():
    done, _ = attempt(identity(1), dict(x=np.uint32([0xD800]).view("U1")))
    assert done.returncode == EXIT_INPUT and "U+D800" in done.stderr
    program = "strings.from_bytes([97u8, 255u8, 226u8])"
    assert_same(run(program), np.array("a\ufffd\ufffd"))
    assert tvmlite("run", "-", stdin=program).stdout == "a\\xff\\xe2\n"


def test_safetensors_has_no_strings(tmp_path):
    done = tvmlite("run", "-", "-i", "x=[a]", "-o", tmp_path / "x.safetensors", stdin=identity(1))
    assert done.returncode and "write .npz" in done.stderr


@pytest.mark.parametrize(
    "program, mentions",
    [
        ("def @main(%x: utf8) { %x }", "no last axis"),
        ("def @main(%x: Tensor[(2), utf8]) { %x + %x }", "found utf8"),
        ('cast([1], dtype="utf8")', "a dtype of numbers"),
    ],
)
def test_strings_are_not_numbers(program, mentions):
    done = tvmlite("check", "-", stdin=program)
    assert done.returncode == EXIT_REFUSED and mentions in done.stderr, done.stderr
