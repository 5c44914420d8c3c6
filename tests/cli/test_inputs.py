"""How -i, -w and --fill reach parameters."""

from pathlib import Path

import numpy as np
import pytest
from command import EXIT_INPUT, run, tvmlite
from outcomes import error_of, identity, output_of

NESTED = "def @main(%a: int32, %p: (int32, (), (int32, int32)), %b.c: int32) { (%a, %p, %b.c) }"
NESTED_RESULT = "(1, (2, (), (3, 4)), 5)"
SUBTRACT = "def @main(%x: Tensor[(n), float32], %w: Tensor[(n), float32]) { %x - %w }"


def test_members_bind_by_name_and_others_are_passed_over():
    np.savez("in.npz", unused=[0], w=[1.0], x=[5.0])
    assert output_of(SUBTRACT, "-i", "in.npz") == "[4.]"


def test_default_names_bind_by_position_with_tuples_flattened():
    np.savez("in.npz", 1, 2, 3, 4, 5)
    assert output_of(NESTED, "-i", "in.npz") == NESTED_RESULT
    assert output_of(NESTED, "-w", "in.npz") == NESTED_RESULT


def test_tuples_take_literals_files_and_single_fields():
    np.savez("p.npz", 2, 3, 4)
    others = ["-i", "%a=1", "-i", "b.c=5"]
    assert output_of(NESTED, *others, "-i", "p=(2, (), (3, 4))") == NESTED_RESULT
    assert output_of(NESTED, *others, "-i", "p=p.npz") == NESTED_RESULT
    assert output_of(NESTED, *others, "-i", "p=(2, (), (3, 9))", "-i", "p.2.1=4") == NESTED_RESULT


def test_positions_count_stored_weights():
    np.savez("w.npz", arr_0=[10.0])
    np.savez("in.npz", arr_1=[3.0])
    output_of(SUBTRACT, "-w", "w.npz", "-o", "stored.tbc", command="build")
    assert tvmlite("run", "stored.tbc", "-i", "in.npz").stdout == "[7.]\n"
    assert tvmlite("run", "stored.tbc", "-i", "in.npz", "-w", "x=[4]").stdout == "[1.]\n"
    done = tvmlite("run", "stored.tbc", "-i", "in.npz", "-i", "x=[4]")
    assert done.returncode == EXIT_INPUT and "stored" in done.stderr


def test_a_replaced_weight_leaves_no_trace():
    for name, weight in (("old.tbc", "w=[1, 2, 3]"), ("fresh.tbc", "w=[4]")):
        output_of(SUBTRACT, "-w", weight, "-o", name, command="build")
    assert tvmlite("build", "old.tbc", "-w", "w=[4]", "-o", "new.tbc").returncode == 0
    assert Path("new.tbc").read_bytes() == Path("fresh.tbc").read_bytes()


def test_a_tuple_cannot_be_stored():
    assert "p.0" in error_of(EXIT_INPUT, NESTED, "-w", "p.0=1", "-o", "a.tbc", command="build")


def test_file_names_may_look_like_other_things():
    Path("lr=0.1").mkdir()
    np.save("lr=0.1/x.npy", [7.0])
    np.save("1.npy", [2.0])
    assert output_of(SUBTRACT, "-i", "lr=0.1/x.npy", "-i", "w=1.npy") == "[5.]"
    assert output_of(SUBTRACT, "-i", "x=lr=0.1/x.npy", "-w", "w=1.npy") == "[5.]"


def test_another_entry():
    program = "def @main() { 1 }\ndef @twice(%x: int32) { %x * 2 }"
    assert output_of(program, "--entry", "twice", "-i", "x=4") == "8"
    assert output_of(program, "--entry", "@twice", "-w", "x=5") == "10"


@pytest.mark.parametrize(
    "type_text, literal, printed",
    [
        ("Tensor[(2, 2), int8]", " [ [1,-2], [+3, 4,], ]", "[[ 1 -2]\n [ 3  4]]"),
        ("Tensor[(4), float32]", "[1 .5 -inf nan]", "[ 1.   0.5 -inf  nan]"),
        ("Tensor[(3), bool]", "[True, false, 1]", "[ True False  True]"),
        ("Tensor[(2, 0), int32]", "[[], []]", "[]"),
        ("int64", "-9223372036854775807", "-9223372036854775807"),
        ("uint64", "18446744073709551615", "18446744073709551615"),
        ("bfloat16", "1.00390625", "1.0"),
        ("float64", "1e-320", "1e-320"),
    ],
)
def test_a_literal_takes_its_parameters_dtype(type_text, literal, printed):
    assert output_of(identity(type_text), "-i", f"x={literal}") == printed


@pytest.mark.parametrize(
    "type_text, literal, cause",
    [
        ("int32", "1.5", "expected an integer, but found '1.5'"),
        ("int8", "128", "does not fit int8"),
        ("uint64", "-1", "does not fit uint64"),
        ("int64", "9223372036854775808", "does not fit int64"),
        ("bool", "2", "does not fit bool"),
        ("int32", "", "the literal ends"),
        ("Tensor[(2), float32]", "[1, two]", "'two'"),
        ("Tensor[(2), float32]", "[1,, 2]", "','"),
        ("Tensor[(2), float32]", "[1, 2", "']'"),
        ("Tensor[(2), float32]", "(1, 2)", "square brackets"),
        ("Tensor[(2), float32]", "1,2", "as in 'x=[1, 2]'"),
        ("Tensor[(2), float32]", "1.5 2", "square brackets"),
        ("Tensor[(2), float32]", "{1, 2}", "expected a number, but found '{1'"),
        ("Tensor[(2), float32]", "[1, 2, 3]", "found Tensor[(3), float32]"),
        ("Tensor[(?, ?), float32]", "[[1], [2, 3]]", "lists of 1 and of 2"),
        ("Tensor[(?, ?), float32]", "[[1], 2]", "nested"),
        pytest.param("float32", "[" * 50000, "dimensions", id="deep"),
        ("fn () -> int32", "1", "only tensors"),
    ],
)
def test_a_bad_literal_names_the_cause(type_text, literal, cause):
    message = error_of(EXIT_INPUT, identity(type_text), "-i", f"x={literal}")
    assert cause in message and "%x" in message


@pytest.mark.parametrize(
    "given, dtype", [(np.float64(0.1), "float16"), (np.int64(255), "uint8"), (np.uint8(7), "int64")]
)
def test_floats_convert_to_floats_and_integers_to_integers(given, dtype):
    (result,) = run(identity(dtype), {"x": given})
    assert result.dtype == dtype and result == given.astype(dtype)


@pytest.mark.parametrize(
    "given, dtype, cause",
    [
        ([1, 256], "uint8", "element [1] is 256"),
        ([1, -1], "uint64", "element [1] is -1"),
        ([1.0, 2.0], "int32", "found float64"),
        ([1, 2], "float32", "found int64"),
        ([1, 0], "bool", "found int64"),
        ([True, False], "int8", "found bool"),
    ],
)
def test_other_dtypes_are_refused(given, dtype, cause):
    np.save("x.npy", given)
    message = error_of(EXIT_INPUT, identity(f"Tensor[(2), {dtype}]"), "-i", "x=x.npy")
    assert cause in message and "%x" in message


@pytest.mark.parametrize(
    "words, cause",
    [
        (["-i", "x=[1]"], "-i w=FILE.npy"),
        (["-i", "y=[1]"], "no parameter %y"),
        (["-i", "x = [1]"], "a space at its end"),
        (["-i", "[1, 2]"], "expected NAME=[1, 2]"),
        (["-i", "x=absent.npy"], "absent.npy: No such file"),
        (["-i", "three.npz"], "takes only 2"),
        (["-i", "x=three.npz"], "three.npz has 3"),
        (["-i", "strange.npz", "--fill", "ones"], "'image'"),
        (["-i", "x=[1]", "-i", "w=[1, 2]"], "n is 1 in %x, but 2"),
        (["-i", "x=[1]", "-w", "w=[1, 2]"], "n is 1 in %x, but 2"),
    ],
)
def test_inputs_that_do_not_fit(words, cause):
    np.savez("three.npz", [1.0], [2.0], [3.0])
    np.savez("strange.npz", image=[1.0])
    assert cause in error_of(EXIT_INPUT, SUBTRACT, *words)


def test_fill_supplies_only_what_is_missing():
    program = "def @main(%a: int8, %p: (Tensor[(?, 2), float16], bool)) { (%a, %p) }"
    assert output_of(program, "--fill", "ones", "-i", "a=5") == "(5, ([[1. 1.]],\n  True))"
    assert output_of(program, "--fill", "zeros") == "(0, ([[0. 0.]],\n  False))"


def test_fill_follows_the_named_dimensions_that_are_given():
    assert output_of(SUBTRACT, "--fill", "ones", "-i", "w=[1, 2, 3]") == "[ 0. -1. -2.]"


def test_random_inputs_are_spread_out_and_repeatable():
    program = """def @main(%a: Tensor[(999), float32], %b: Tensor[(999), float32],
                           %i: Tensor[(999), int64]) { (%a, %b, %i) }"""
    a, b, indices = run(program, flags=["--fill", "random"])
    assert 0 <= a.min() < 0.05 and 0.95 < a.max() < 1 and not (a == b).all()
    assert set(indices) == {0, 1}
    assert (run(program, flags=["--fill", "random"])[0] == a).all()
