"""Results: printed as NumPy prints them, ranked, or written to files."""

import os
from pathlib import Path

import numpy as np
import pytest
from command import EXIT_INPUT, EXIT_RUNTIME, EXIT_USAGE, type_of
from outcomes import error_of, identity, output_of

LIST = "type List[A] { Cons(A, List[A]), Nil }\n"
SHAPES = [
    (),
    (1,),
    (5,),
    (40,),
    (1001,),
    (3, 4),
    (2, 30),
    (40, 40),
    (2, 3, 2),
    (7, 1, 30, 7),
    (0, 3),
]


def check_printing(array):
    np.save("x.npy", array)
    assert output_of(identity(type_of(array)), "-i", "x=x.npy") == str(array)


@pytest.mark.parametrize("seed", range(60))
def test_random_arrays_print_as_in_numpy(seed):
    random = np.random.RandomState(seed)
    dtype = ["float32", "float64", "int32", "float32", "bool", "uint64", "float16"][seed % 7]
    # NumPy's versions disagree on when large float16 and float32 values take an exponent.
    scale = 10.0 ** random.randint(-6, {"float16": 2, "float32": 5}.get(dtype, 9))
    array = random.normal(size=SHAPES[seed % len(SHAPES)])
    if dtype.startswith("float"):
        array = np.round(array + random.choice([0, 5]), random.choice([1, 3, 20])) * scale
    else:
        array = array > 0 if dtype == "bool" else (array * 1000).astype("int64")
    check_printing(np.asarray(array).astype(dtype))


@pytest.mark.parametrize(
    "elements",
    [
        [np.nan, 1],
        [-np.inf, np.nan],
        [np.inf, 1e-9, 0],
        [0.0, -0.0],
        [1e-300, 1e5],
        [1e8],
        [1e-4, 0.1],
        [1, 1001],
        [0.999999999, 2],
        1e16,
        1.5e-5,
        -0.0,
        np.nan,
    ],
    ids=str,
)
def test_special_floats_print_as_in_numpy(elements):
    check_printing(np.array(elements, "float64"))


def test_large_whole_floats_keep_their_digits():
    assert output_of(identity("Tensor[(1), float16]"), "-i", "x=[4992]") == "[4992.]"


def test_other_values_print_as_relay_writes_them():
    program = LIST + "def @main() { (Cons(1, Nil), (2f,), (), fn (%x: int8) { %x }, ref(True)) }"
    assert output_of(program) == "(Cons(1, Nil), (2.0,), (), <fn (int8) -> int8>, <ref(bool)>)"


def test_matrices_in_a_tuple_line_up():
    program = "def @main(%x: Tensor[(2, 1), int32]) { (%x, 3) }"
    assert output_of(program, "-i", "x=[[1], [2]]") == "([[1]\n  [2]],\n 3)"


def test_files_hold_the_tensors_depth_first():
    assert output_of(LIST + "def @main() { (1, Cons((2, 3), Nil), 4) }", "-o", "out.npz") == ""
    assert [(name, int(array)) for name, array in np.load("out.npz").items()] == [
        (f"arr_{i}", i + 1) for i in range(4)
    ]


@pytest.mark.parametrize("name", ["out.npy", "out.npz", "out.safetensors"])
def test_a_written_result_is_an_input(name):
    program = identity("Tensor[(2), int16]")
    output_of(program, "-i", "x=[3, -4]", "-o", name)
    assert output_of(program, "-i", name) == "[ 3 -4]"


@pytest.mark.parametrize(
    "status, body", [(EXIT_RUNTIME, "1 / %x"), (EXIT_INPUT, "(%x, fn () { %x })")]
)
def test_a_failed_run_leaves_the_old_file(status, body):
    Path("out.npz").write_text("old")
    error_of(status, f"def @main(%x: int32) {{ {body} }}", "-i", "x=0", "-o", "out.npz")
    assert os.listdir() == ["out.npz"] and Path("out.npz").read_text() == "old"


def test_files_that_cannot_be_written():
    assert ".npz" in error_of(EXIT_USAGE, "not even read", "-o", "out.txt")
    assert "absent/out.npy" in error_of(EXIT_INPUT, "def @main() { 1 }", "-o", "absent/out.npy")


@pytest.mark.parametrize(("keys", "best"), [("[]", "1"), ("[5, 9]", "9"), (r"[\"a\", \"b\"]", "b")])
def test_top_passes_over_a_classifiers_labels(keys, best):
    program = f"""#[property "result.1" = "scores"] #[property "result.1.keys" = "{keys}"]
        def @main(%x: Tensor[(1, 2), float32]) {{ (argmax(%x, axis=[1]), %x) }}"""
    assert output_of(program, "-i", "x=[[0.25, 0.75]]", "--top", 1) == f"{best} (0.7500)"


def test_top_ranks_each_row():
    program = identity("Tensor[(2, 3, 1), float32]")
    scores = "x=[[[0.25], [0.5], [0.25]], [[1], [-2], [nan]]]"
    assert output_of(program, "-i", scores, "--top", 2) == (
        "1 (0.5000)   0 (0.2500)\n2 (nan)   0 (1.0000)"
    )


def test_labels_stay_text():
    Path("labels").write_bytes("\ufeffcat \t\r\n\x1b[2Jdog\r\n猫".encode())
    words = ["-i", "x=[3, 2, 1]", "--top", 9, "--labels", "labels"]
    assert output_of(identity("Tensor[(3), int8]"), *words) == (
        "cat (3.0000)   ?[2Jdog (2.0000)   猫 (1.0000)"
    )


@pytest.mark.parametrize("labels, cause", [("a\n", "found 1"), ("a\nb\nc\n", "found more")])
def test_labels_must_match_the_classes(labels, cause):
    Path("labels").write_text(labels)
    words = ["-i", "x=[1, 2]", "--top", 1, "--labels", "labels"]
    assert cause in error_of(EXIT_INPUT, identity("Tensor[(2), int8]"), *words)
