"""The REPL on piped input."""

import os
import re
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import EXIT_INPUT, ROOT, TVMLITE, tvmlite

LIST = "type List[A] { Cons(A, List[A]), Nil }"


def repl(*lines, flags=()):
    """The values that were printed, without their types, and the errors."""
    done = tvmlite("repl", *flags, stdin="\n".join(lines))
    assert done.returncode == 0, done.stderr
    return [line.split(" : ")[0] for line in done.stdout.splitlines()], done.stderr


def values(*lines, flags=()):
    printed, errors = repl(*lines, flags=flags)
    assert errors == ""
    return printed


@pytest.mark.parametrize(
    "session",
    re.findall(r"```repl\n(.*?)```", (ROOT / "docs/repl.md").read_text(), re.DOTALL),
    ids=lambda _: "",
)
def test_the_guides_sessions(session):
    os.symlink(ROOT / "examples", "examples")
    typed = re.compile(r"^(?:>>>|\.\.\.) (.*\n)", re.MULTILINE)
    text = "".join(typed.findall(session))
    done = subprocess.run(
        [TVMLITE], input=text, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.stdout == typed.sub("", session)


def test_earlier_lines_are_not_evaluated_again():
    counter = "let %next = fn () { ref_write(%n, ref_read(%n) + 1); ref_read(%n) };"
    lines = ["let %n = ref(0);", counter, "let %a = %next();", "%a", "%a", "%next()", "%a"]
    assert values(*lines) == ["1", "1", "2", "1"]


def test_a_reference_can_hold_a_closure_from_a_later_line():
    lines = ["let %f = ref(fn (%n: int32) { %n });"]
    lines += [
        "ref_write(%f, fn (%n: int32) { if (%n < 2) { 1 } else { %n * ref_read(%f)(%n - 1) } });"
    ]
    assert values(*lines, "1 + 1", "ref_read(%f)(5)") == ["2", "120"]


def test_redefinition():
    lines = ["def @f() { 1 }", "def @g() { @f() + 10 }", "let %x = 1;"]
    lines += ["let %old = fn () { (@g(), %x) };", "def @f() { 2 }", "let %x = (%x, 2.5);"]
    assert values(*lines, "@g()", "%old()", "%x") == ["12", "(11, 1)", "(1, 2.5)"]


def test_a_redefined_type():
    lines = ["type T { A, B }", "let %t = B;", "type T { A, B }", "%t", "type T { C(int8) }"]
    printed, errors = repl(*lines, "%t", "A", "let %t = C(1i8);", "%t")
    assert printed == ["B", "C(1)"]
    assert "declare the type T differently" in errors and "unknown constructor A" in errors


def test_generic_and_mutually_recursive_functions():
    length = (
        "def @len[A](%l: List[A]) -> int32 { match (%l) { Cons(_, %t) => 1 + @len(%t), _ => 0 } }"
    )
    parity = (
        "def @even(%n: int32) -> bool { if (%n == 0) { True } else { @odd(%n - 1) } } "
        "def @odd(%n: int32) -> bool { if (%n == 0) { False } else { @even(%n - 1) } }"
    )
    lines = [LIST, length, parity, "let %l = Cons(1f, Cons(2f, Nil));"]
    assert values(*lines, "@len(%l)", "@odd(@len(Cons(%l, Nil)))") == ["2", "True"]


@pytest.mark.parametrize(
    "lines, expected",
    [
        (["let %p = (1, (2, 3)); %p.1.0", "let %n = 5", "%n-1", "%n/%n"], ["2", "4", "1"]),
        (["%0 = 2;", "%0 = %0 * %0;", "%0"], ["4"]),
        (['let %"a b" = 3;', '%"a b"'], ["3"]),
        (["let %a = let %b = 2; %b * %b;", "%a"], ["4"]),
        (["add(1, // )", "", "/* ( /* ; */", "*/ 2)"], ["3"]),
        (["if (False) { 1 }", "else", "{ 2 }"], ["2"]),
        (["let %f =", "fn (%x: int32)", "{ %x }", "%f(7)"], ["7"]),
        (["def @f()", "{ 8 }; @f()"], ["8"]),
        (["", "// nothing", ";", "();", "()", "1;\r"], ["()", "1"]),
        (["1", ":q", "2"], ["1"]),
    ],
)
def test_statements_and_lines(lines, expected):
    assert values(*lines) == expected


@pytest.mark.parametrize(
    "line, words",
    [
        ("let %x = 1 / 0;", "division by zero"),
        ("let %x = ;", "expected an expression"),
        ("let %x = 1 +", "ends at <repl>:3:13"),
        ("if (True) { 1 }\n", "expected more"),
        ("def @f() { 1 + 1f }", "<repl>:3:"),
        ("def @f() { 2 } def @g() { @missing() }", "@missing"),
        ("def @g() { %x }", "unknown variable %x"),
        (")", "found `)`"),
        ("1 \0 2", "<repl>:3:3"),
        (":what", "no command :what"),
        (":type", "expected :type EXPRESSION"),
        (":type let %x = 1;", "expected one expression"),
        (":load missing.tir", "missing.tir"),
        (":load %x missing.npy", "missing.npy"),
        (":save out.txt %x", "out.txt"),
        (":save missing/out.tir", "cannot write"),
        (":help nn.nothing", "no operator nn.nothing"),
        (":help relu", "did you mean nn.relu?"),
        ("exit()", ":quit"),
        ("x = 3", "`let %x = 1;`"),
    ],
)
def test_an_error_loses_nothing(line, words):
    printed, errors = repl("let %x = 6;", "def @f() { 7 }", line, "%x * @f()")
    assert printed == ["42"]
    assert words in errors and errors.count("error:") == 1


def test_errors_cite_the_line_of_the_definition():
    Path("lib.tir").write_text('#[version = "0.0.5"]\n\ndef @f(%n: int32) {\n  1 / %n\n}\n')
    _, errors = repl("", "def @g() { @f(0) + 1 }", "", "  @g() + 1", flags=["lib.tir"])
    assert re.findall(r"\S+:\d+:\d+", errors) == ["lib.tir:4:3", "<repl>:2:12", "<repl>:4:3"]


def test_a_line_compiles_only_what_it_uses():
    lines = [f"let %v{i} = {i}; def @f{i}() {{ {i} }} type T{i} {{ C{i} }}" for i in range(1000)]
    listing = "\n".join(values(*lines, "%v3 + @f999()", ":dis (%v3, @f7, C9)"))
    assert listing.startswith("1002\n")
    assert set(re.findall(r"%v\d+|@f\d+|T\d+", listing)) == {"%v3", "@f7", "T9"}


def test_type_runs_nothing_and_time_runs_once():
    bump = "ref_write(%n, ref_read(%n) + 1)"
    printed = values("let %n = ref(0);", f":type {bump}", f":time {bump};", "ref_read(%n)")
    assert (
        printed[0] == "()" and re.fullmatch(r"time +[\d.]+ .?s", printed[1]) and printed[2] == "1"
    )


def test_members_whose_names_would_clash_are_all_loaded():
    np.savez("in.npz", **{"a b": np.int8(1), "a_b": np.int8(2), "a+b": np.int8(3), "a_b_0": 4})
    names = ["%a_b", "%a_b_0", "%a_b_0_0", "%a_b_2"]
    assert values(":load in.npz", *names) == [*names, "2", "4", "1", "3"]


def test_tensor_files():
    np.savez("in.npz", **{"fc.weight": np.arange(3), "a b/c:": np.float32(2), "1.5": np.int8(1)})
    lines = [":load in.npz", ':save "a b.npy" %fc.weight * 2i64', "let %f = fn () { 1 };"]
    assert values(*lines, ":save all.npz") == ["%fc.weight", "%a_b/c_", "%1_5"]
    assert np.load("a b.npy").tolist() == [0, 2, 4]
    assert {name: array.tolist() for name, array in np.load("all.npz").items()} == {
        "fc.weight": [0, 1, 2],
        "a_b/c_": 2,
        "1_5": 1,
    }


def test_saved_definitions_are_a_program():
    values(
        "def @f() { 1 }", LIST, "def @main() { Cons(@f(), Nil) }", "def @f() { 2 }", ":save p.tir"
    )
    assert tvmlite("run", "p.tir").stdout == "Cons(2, Nil)\n"


def test_a_failed_save_leaves_the_old_definitions():
    Path("p.tir").write_text("old")
    done = tvmlite(
        "repl",
        stdin=f"def @f() {{ {list(range(2000))} }}\n:save p.tir",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert "cannot write p.tir: File too large" in done.stderr
    assert os.listdir() == ["p.tir"] and Path("p.tir").read_text() == "old"


def test_a_compiled_program_keeps_its_weights():
    digits = ROOT / "examples/digits"
    tvmlite("build", digits / "model.tir", "-w", digits / "weights.npz", "-o", "digits.tbc")
    lines = ["def @best(%x: Tensor[(?, 8, 8), uint8]) { argmax(@main(%x), axis=1) }"]
    lines += ["let %old = @best;", ":load digits.tbc", ":load digits.tbc"]
    printed = values(
        *lines, "@best(%0to9)", "%old(%0to9)", flags=["digits.tbc", digits / "0to9.npy"]
    )
    assert printed[1:] == ["[0 1 2 3 4 5 6 7 8 9]"] * 2


def test_options_apply_to_each_line():
    lines = ["extern def @hypot(%x: float64, %y: float64) -> float64", "@hypot(3f64, 4f64)"]
    lines += ["def @spin() -> int32 { @spin() }", "@spin()", "1"]
    printed, errors = repl(*lines, flags=["--link", "libm.so.6", "--max-instructions", "1000"])
    assert printed == ["5.0", "1"] and "instruction budget" in errors


def test_a_missing_file_on_the_command_line():
    assert tvmlite("repl", "missing.tir").returncode == EXIT_INPUT
