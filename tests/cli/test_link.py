"""Models and programs as extern functions, through --link NAME=FILE."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import (
    BUILD,
    EXIT_INPUT,
    EXIT_REFUSED,
    EXIT_RUNTIME,
    EXIT_USAGE,
    ROOT,
    assert_same,
    run,
    tvmlite,
)
from onnx_model import graph, model, node, value

RANDOM = np.random.default_rng(0)
W = (RANDOM.standard_normal((256, 256)) / 16).astype(np.float32)
X = RANDOM.standard_normal((3, 256)).astype(np.float32)
ROWS = "Tensor[(?, 256), float32]"
LIST = "type List[A] { Cons(A, List[A]), Nil }"
NET = ["--link", "net=net.onnx"]


def write(**programs):
    for name, text in programs.items():
        Path(f"{name}.tir").write_text(text)


def write_model(name, *parts):
    Path(name).write_bytes(model(graph(*parts)))


def links(*names):
    return [word for name in names for word in ("--link", f"{name}={name}.tir")]


def output(command, program, *flags):
    write(main=program)
    done = tvmlite(command, "main.tir", *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def refusal(program, status, *flags, command="run"):
    write(main=program)
    done = tvmlite(command, "main.tir", *flags)
    assert done.returncode == status, done.stderr
    return done.stderr


def build(*words):
    done = tvmlite("build", *words)
    assert done.returncode == 0, done.stderr


def net(x):
    return np.tanh(x @ W)


@pytest.fixture(autouse=True)
def network(in_empty_folder):
    nodes = [node("MatMul", "x w", "product"), node("Tanh", "product", "y", name="squash")]
    write_model("net.onnx", nodes, [value("x", "float32", ["batch", 256])], ["y"], {"w": W})


@pytest.mark.parametrize("flags", [[], ["-O0"]])
@pytest.mark.parametrize(
    "declaration",
    [
        "",
        "(%a)",
        f" -> {ROWS}",
        "(%a: Tensor[(3, 256), float32])",
        "(%a: Tensor[(n, ?), float32]) -> Tensor[(n, 256), float32]",
    ],
)
def test_a_declaration_says_as_much_as_it_likes(declaration, flags):
    program = f"extern def @net{declaration}; def @main(%x) {{ @net(%x) + 1f }}"
    assert_same(run(program, {"x": X}, flags=NET + flags), net(X) + 1, atol=1e-5)


def test_declared_shapes_are_the_models():
    program = "extern def @net(%x: Tensor[(3, ?), float32]); def @main(%x) { @net(%x) }"
    assert "-> Tensor[(3, 256), float32]\n// link.net: net.onnx" in output("check", program, *NET)


@pytest.mark.parametrize(
    "declaration, words",
    [
        ("(%a, %b)", "expected @net to have 1 parameter, as net.onnx has, but found 2"),
        ("(%a: Tensor[(3, 255), float32])", "expected %a of @net to be " + ROWS),
        ("(%a: Tensor[(256), float32])", "but found Tensor[(256), float32]"),
        ("(%a: Tensor[(?, 256), int8])", "but found Tensor[(?, 256), int8]"),
        ("(%a) -> (float32, float32)", "expected the result of @net to be " + ROWS),
    ],
)
def test_a_declaration_that_does_not_fit(declaration, words):
    error = refusal(f"\nextern def @net{declaration}; 1", EXIT_REFUSED, *NET, command="check")
    assert words in error and "main.tir:2:12" in error
    assert f"declared: @net{declaration}\n" in error
    assert f"linked:   @main(%x: {ROWS}) -> {ROWS}\n" in error


def test_the_files_own_names_must_keep_their_order():
    write(minus="def @main(%a: int32, %b: int32) { %a - %b }")
    program = "extern def @minus({}); @minus(5, 3)"
    assert output("run", program.format("%b, %c"), *links("minus")) == "2"
    error = refusal(program.format("%b, %a"), EXIT_REFUSED, *links("minus"))
    assert "expected parameter 1 of @minus to be %a, as in minus.tir, but found %b" in error


@pytest.mark.parametrize("arguments", ["", "1f"])
def test_a_call_that_does_not_fit_shows_the_models_parameters(arguments):
    error = refusal(f"extern def @net; @net({arguments})", EXIT_REFUSED, *NET)
    assert f"@net takes (%x: {ROWS})" in error


def test_the_runtime_only_library_runs_what_was_built():
    digits = ROOT / "examples" / "digits"
    build(digits / "model.tir", "-w", digits / "weights.npz", "-o", "digits.tbc")
    write(main="extern def @net; def @main(%x) { @net(%x) }")
    build("main.tir", "--link", "net=digits.tbc", "-o", "all.tbc")
    host = BUILD / "examples" / "embed"
    printed = subprocess.run([host, "all.tbc"], capture_output=True, text=True, check=True).stdout
    assert re.search(r"\b3\b", printed)


def test_sizes_that_only_one_side_knows_are_checked():
    write(same=f"def @main(%x: {ROWS}) {{ %x }}")
    np.save("x.npy", X)
    for declaration, words in [
        ("(%x) -> Tensor[(2, 256), float32]", "(2, 256)"),
        ("(%x: Tensor[(n, ?), float32]) -> Tensor[(?, n), float32]", "dimension n to be 3"),
    ]:
        program = f"extern def @same{declaration}; def @main(%x: {ROWS}) {{ @same(%x) }}"
        assert words in refusal(program, EXIT_RUNTIME, *links("same"), "-i", "x=x.npy")
    program = "extern def @same(%x: Tensor[(?, ?), float32]); def @main(%x) { @same(%x) }"
    assert "256" in refusal(program, EXIT_RUNTIME, *links("same"), "-i", "x=[[1]]")


def test_each_file_says_whether_its_names_are_checked():
    pair = "def @main(%a: Tensor[(n), int8], %b: Tensor[(n), int8]) { %b }"
    write(checked=pair, hinted="#[names_are_hints]" + pair)
    caller = "extern def @{0}(%a: Tensor[(?), int8], %b: Tensor[(?), int8]) -> Tensor[(?), int8];"
    caller += "def @main(%a, %b) {{ @{0}(%a, %b) }}"
    inputs = ["-i", "a=[1]", "-i", "b=[2, 3]"]
    assert output("run", caller.format("hinted"), *links("hinted"), *inputs) == "[2 3]"
    write(main="#[names_are_hints]" + caller.format("checked"))
    build("main.tir", *links("checked"), "-o", "all.tbc")
    assert "dimension n to be 1" in tvmlite("run", "all.tbc", *inputs).stderr


def test_weights_are_packed_once():
    """Under two names and shapes, from two places, in a loop, and on a constant."""
    program = f"""
    extern def @net;
    extern def @again(%x: Tensor[(3, 256), float32]);
    def @loop(%x: {ROWS}, %n: int32) -> {ROWS} {{
      if (%n == 0) {{ %x }} else {{ @loop(@net(%x), %n - 1) }}
    }}
    def @main(%x) {{ @again(%x) + @loop(%x, 3) + @net(ones(shape=[1, 256], dtype="float32")) }}
    """
    flags = [*NET, "--link", "again=./net.onnx"]
    expected = net(X) + net(net(net(X))) + net(np.ones((1, 256), np.float32))
    assert_same(run(program, {"x": X}, flags=flags), expected, atol=1e-5)
    size = re.search(r"(\d+) bytes of constants", output("dis", program, *flags))
    assert int(size[1]) < 1.1 * W.nbytes
    plan = output("dis", program, "--plan", *flags)
    assert plan.count("tanh") == 2, plan


def test_bound_weights():
    """Those of linked bytecode, however small, and those that the program passes on."""
    parameters = f"%w: Tensor[(256, 256), float32], %x: {ROWS}, %b: Tensor[(1), float32]"
    write(layer=f"def @main({parameters}) {{ nn.dense(%x, %w) + exp(%b) }}")
    np.save("w.npy", W)
    build("layer.tir", "-w", "w=w.npy", "-w", "b=[0]", "-o", "layer.tbc")
    program = "extern def @layer; def @main(%x) { @layer(%x) }"
    flags = ["--link", "layer=layer.tbc"]
    assert_same(run(program, {"x": X}, flags=flags), X @ W.T + 1, atol=1e-5)
    plan = output("dis", program, "--plan", *flags)
    assert "weights float32" in plan and "exp" not in plan

    program = "extern def @layer; def @main(%w, %x) { @layer(%w, %x, [0f]) }"
    assert_same(run(program, {"x": X}, {"w": W}, links("layer")), X @ W.T + 1, atol=1e-5)
    assert "weights float32" in output("dis", program, "--plan", "-w", "w=w.npy", *links("layer"))
    build("main.tir", *links("layer"), "-w", "w=w.npy", "--quantize", "int8", "-o", "small.tbc")
    assert Path("small.tbc").stat().st_size < W.nbytes / 3


def test_a_linked_model_is_quantised():
    program = "extern def @net; def @main(%x) { @net(%x) }"
    assert_same(run(program, {"x": X}, flags=[*NET, "--quantize", "int8"]), net(X), atol=0.05)
    flags = [*NET, "--quantize", "int8", "--fill", "random", "-o", "small.tbc"]
    done = tvmlite("build", "-", *flags, stdin=program)
    assert done.returncode == 0, done.stderr
    assert Path("small.tbc").stat().st_size < W.nbytes / 3


def test_errors_reach_into_built_links():
    write(
        inner="def @main(%n: int32) {\n  1 / %n\n}",
        outer="extern def @inner;\ndef @main(%n) {\n\n  @inner(%n)\n}",
    )
    build("outer.tir", *links("inner"), "-o", "outer.tbc")
    write(main="extern def @outer;\ndef @main(%n) { @outer(%n) }")
    build("main.tir", "--link", "outer=outer.tbc", "-o", "all.tbc")
    done = tvmlite("run", "all.tbc", "-i", "n=0")
    assert done.returncode == EXIT_RUNTIME
    assert " --> inner.tir:2:3\n  |\n2 |   1 / %n\n" in done.stderr
    assert done.stderr.splitlines()[-5:] == [
        "  in @main of inner.tir",
        "  in @inner at outer.tir:1:12",
        "  in @main of outer.tir at outer.tir:4:3",
        "  in @outer at main.tir:1:12",
        "  in @main at main.tir:2:17",
    ]


def test_errors_and_profiles_name_a_models_nodes():
    inputs = [value("x", "int32", [2]), value("i", "int32", [])]
    write_model("pick.onnx", [node("Gather", "x i", "y", name="choose")], inputs, ["y"])
    program = "extern def @pick;\ndef @main(%i) { @pick([4, 5], %i) }"
    flags = ["--link", "pick=pick.onnx"]
    error = refusal(program, EXIT_RUNTIME, *flags, "-i", "i=2")
    assert re.search(r"pick.onnx: Gather.*choose", error) and "main.tir:2:17" in error
    done = tvmlite("run", "main.tir", *flags, "-i", "i=1", "--profile")
    assert "pick.onnx: choose  " in done.stderr
    assert "// from pick.onnx" in output("dis", program, *flags)
    assert "digraph" in output("graph", program, *flags)


def test_names_stay_apart():
    """But for the data types in signatures, which a program need not even declare."""
    helper = "type T {{ {0} }} def @helper() {{ {1} }}"
    write(
        make=LIST
        + helper.format("B(int8), A", "match (A) { A => 1, B(_) => 2 }")
        + "def @main(%n: int32) { Cons(%n, Cons(@helper(), Nil)) }",
        total=LIST
        + """def @main(%list: List[int32], %f: fn (int32) -> int32) -> int32 {
          match (%list) { Cons(%head, %tail) => %f(%head) + @main(%tail, %f), Nil => 0 }
        }""",
    )
    program = "extern def @make; extern def @total;" + helper.format("A, C", "10")
    program += "def @main() { (@total(@make(4), fn (%n) { %n * @helper() }), C) }"
    for flags in [], ["-O0"]:
        assert output("run", program, *links("make", "total"), *flags) == "(50, C)"
    program = "extern def @make; def @main() { match? (@make(4)) { Cons(%head, _) => %head } }"
    assert output("run", LIST + program, *links("make")) == "4"
    error = refusal(LIST.replace("Nil", "End") + program, EXIT_REFUSED, *links("make"))
    assert "declare the type List differently" in error and "main.tir:1:" in error


def test_open_types_take_the_declared_ones():
    nodes = [node("OptionalHasElement", "maybe", "has"), node("Squeeze", "x", "y")]
    inputs = [value("x", "float32"), value("maybe", "int8", [], within=["optional"])]
    write_model("open.onnx", nodes, inputs, ["has", "y"])
    flags = ["--link", "f=open.onnx"]
    for type_, argument, has in ("()", "()", False), ("int8", "1i8", True):
        program = f"""
        extern def @f(%x: Tensor[(?, ?), float32], %maybe: {type_}) -> (bool, Tensor[(?), float32]);
        def @main(%x) {{ @f(%x, {argument}) }}"""
        assert_same(run(program, {"x": X[:1]}, flags=flags), [has, X[0]])
    error = refusal(program, EXIT_RUNTIME, *flags, "-i", "x=[[1, 2], [3, 4]]")
    assert "declared type, but found Tensor[(2, 2), float32]" in error
    assert "leaves a type open" in refusal("extern def @f; @f(1f, ())", EXIT_REFUSED, *flags)


def test_sequences_and_strings_pass_between_models():
    numbers = [value("x", "float32", [None])]
    write_model("split.onnx", [node("SplitToSequence", "x", "s")], numbers, ["s"])
    sequence = [value("s", "float32", [None], within=["sequence"])]
    write_model("count.onnx", [node("SequenceLength", "s", "n")], sequence, ["n"])
    strings = [value("a", "U1", [None])]
    write_model("twice.onnx", [node("StringConcat", "a a", "b")], strings, ["b"])
    program = """
    extern def @split; extern def @count; extern def @twice(%a: Tensor[(2, ?), utf8]);
    def @main(%x, %a) { (@count(@split(%x)), @twice(%a)) }"""
    flags = [f"--link={name}={name}.onnx" for name in ("split", "count", "twice")]
    inputs = {"x": X[0], "a": np.array(["ab", "c"])}
    assert_same(run(program, inputs, flags=flags), [np.int64(256), np.array(["abab", "cc"])])


def test_a_file_that_two_others_link_is_there_once():
    caller = "extern def @net; def @main(%x) { @net(%x) }"
    write(left=caller, right=caller)
    program = "extern def @left; extern def @right; def @main(%x) { @left(@right(%x)) }"
    flags = [*links("left", "right"), *NET]
    assert_same(run(program, {"x": X}, flags=flags), net(net(X)), atol=1e-5)
    assert output("dis", program, *flags).count("= tanh") == 1


def test_bytecode_is_linked_later_and_keeps_its_c_functions():
    write(root="extern def @cbrt(%x: float64) -> float64; def @main(%x) { @cbrt(%x) }")
    write(main="extern def @root(%x: float64) -> float64; def @main() { @root(8f64) }")
    build("main.tir", "-o", "main.tbc")
    assert "--link root=FILE" in tvmlite("run", "main.tbc").stderr
    assert tvmlite("run", "main.tbc", *links("root"), "--link", "libm.so.6").stdout == "2.0\n"
    done = tvmlite("check", "main.tbc", "--link", "root=net.onnx")
    assert done.returncode == EXIT_REFUSED and "main.tir:1:12" in done.stderr


@pytest.mark.parametrize("path", ["a=b.so", "./c=d/lib.so", "c=d/lib.so"])
def test_a_librarys_path_may_hold_an_equals_sign(path):
    os.mkdir("c=d")
    command = ["cc", "-shared", "-xc", "-", "-o", path]
    subprocess.run(command, input="int f(void) { return 7; }", text=True, check=True)
    assert output("run", "extern def @f() -> int32; @f()", "--link", path) == "7"


@pytest.mark.parametrize(
    "flags, status, words",
    [
        ([], EXIT_REFUSED, "link one with --link f=FILE"),
        (["f=one.tir", "g=one.tir"], EXIT_INPUT, "main.tir has no `extern def @g`"),
        (["f=one.tir", "@f=one.tir"], EXIT_USAGE, "@f is linked to two files"),
        (["net.onnx"], EXIT_USAGE, "--link NAME=net.onnx"),
        (["f="], EXIT_USAGE, "expected NAME=FILE"),
        (["f=missing.onnx"], EXIT_INPUT, "in missing.onnx, linked to @f"),
        (["f=cut.onnx"], EXIT_REFUSED, "in cut.onnx, linked to @f"),
        (["f=cut.tbc"], EXIT_REFUSED, "truncated"),
        (["f=wrong.tir"], EXIT_REFUSED, "in wrong.tir, linked to @f at main.tir:1:12"),
        (["f=library.tir"], EXIT_REFUSED, "library.tir has no function @main"),
        (["f=main.tir"], EXIT_REFUSED, "cycle"),
        (["f=back.tbc", "g=main.tir"], EXIT_REFUSED, "cycle"),
    ],
)
def test_links_that_fail(flags, status, words):
    write(one="1", wrong="1 + 1f", library="def @g() { 1 }", back="extern def @g() -> int32; @g()")
    build("back.tir", "-o", "back.tbc")
    Path("cut.tbc").write_bytes(Path("back.tbc").read_bytes()[:-9])
    Path("cut.onnx").write_bytes(Path("net.onnx").read_bytes()[:1000])
    assert words in refusal("extern def @f; @f()", status, *(f"--link={flag}" for flag in flags))


def test_links_nest_only_so_deep():
    write(**{f"f{i}": f"extern def @f{i + 1}; @f{i + 1}()" for i in range(20)})
    flags = links(*(f"f{i}" for i in range(20)))
    assert "limit of 16" in refusal("extern def @f0; @f0()", EXIT_REFUSED, *flags)


def test_no_output_replaces_a_linked_file():
    build("net.onnx", "-o", "net.tbc")
    flags = ["--link", "net=net.tbc", "-o", "net.tbc"]
    assert "the linked program" in refusal(
        "extern def @net; 1", EXIT_USAGE, *flags, command="build"
    )


def test_the_repl():
    write(
        half="def @main(%x: Tensor[(?), int32]) { %x / 2 }",
        uses="extern def @half; def @quarter(%x) { @half(@half(%x)) }",
        boxed=LIST + "def @main(%x: int8) { Cons(%x, Nil) }",
    )
    lines = [
        "@quarter([8, 12])",
        ":link @other half.tir",
        ":link other missing.tir",
        "extern def @other(%x: Tensor[(1), int32])",
        "@other([1, 2])",
        "extern def @other(%x: float32);",
        "@other([4])",
        ":link boxed boxed.tir",
        "extern def @boxed;",
        ":link boxed",
    ]
    done = tvmlite("repl", "uses.tir", *links("half"), stdin="\n".join(lines))
    assert done.stdout.splitlines() == [
        "[2 3] : Tensor[(2), int32]",
        "def @other(%x: Tensor[(?), int32]) -> Tensor[(?), int32]",
        "[2] : Tensor[(1), int32]",
        "def @boxed(%x: int8) -> List[int8]",
    ]
    causes = ["missing.tir", "argument 1", "%x of @other", "only tensors", ":link @NAME FILE"]
    errors = re.findall("^error: .*", done.stderr, re.MULTILINE)
    assert len(errors) == len(causes), done.stderr
    assert all(cause in error for cause, error in zip(causes, errors)), done.stderr
