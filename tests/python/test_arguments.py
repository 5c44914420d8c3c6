"""What goes into a call from Python, and what comes out."""

import array
import ctypes
import gc
import struct
import sys
import tracemalloc
from collections import deque

import numpy as np
import pytest
from command import assert_same
from outcomes import identity

import tvmlite
from tvmlite import Data

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float16", "float32", "float64"]
LISTS = """
type List[A] { Cons(A, List[A]), Nil }
type Tree[A] { Node(A, List[Tree[A]]) }
def @total(%l: List[int64], %sum: int64) -> int64 {
  match (%l) { Cons(%head, %tail) => @total(%tail, %sum + %head), Nil => %sum }
}
def @count(%n: int64, %l: List[int64]) -> List[int64] {
  if (%n == 0i64) { %l } else { @count(%n - 1i64, Cons(%n, %l)) }
}
def @tree(%t: Tree[int32]) { %t }
"""


def echo(type_text):
    return tvmlite.compile(identity(type_text))


class Exporter:
    """A tensor that offers nothing but DLPack."""

    def __init__(self, source):
        self.source = source

    def __dlpack__(self):
        return self.source.__dlpack__()


class VersionedExporter(Exporter):
    """Gives DLPack 1's read-only capsule, which NumPy does only from 2.1 on."""

    DELETER = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    major = 1
    deletions = 0

    def __dlpack__(self, *, max_version):
        assert max_version[0] == 1
        self.deleter = self.DELETER(lambda _: setattr(self, "deletions", self.deletions + 1))
        manager = (self.major, 0, 0, ctypes.cast(self.deleter, ctypes.c_void_p).value, 1)
        self.shape = np.int64(self.source.shape)
        float32_on_cpu = (self.source.ctypes.data, 1, 0, self.source.ndim, 2, 32, 1)
        layout = (self.shape.ctypes.data, 0, 0)
        self.fields = struct.pack("IIPPQ PiiiBBH PPQ", *manager, *float32_on_cpu, *layout)
        create = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_char_p] * 3)
        return create(("PyCapsule_New", ctypes.pythonapi))(self.fields, b"dltensor_versioned", None)


def test_a_read_only_tensor_crosses_by_dlpack_1():
    tensor = VersionedExporter(np.float32([[1, 2, 3]]))
    module = echo("Tensor[(1, 3), float32]")
    assert_same([module(tensor)], tensor.source)
    assert tensor.deletions == 1
    tensor.major = 2
    with pytest.raises(tvmlite.InputError, match="expected DLPack 1, but found version 2"):
        module(tensor)


def test_a_keyword_that_is_no_string_is_refused():
    with pytest.raises(TypeError):
        echo("int32")(**{1: 2})


def misaligned(source):
    copy = np.zeros(source.nbytes + 1, np.uint8)[1:].view(source.dtype).reshape(source.shape)
    copy[...] = source
    assert not copy.flags.aligned
    return copy


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_every_dtype_crosses(dtype, shape):
    x = np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)
    module = echo(f"Tensor[({', '.join('?' * len(shape))}), {dtype}]")
    assert_same([module(x)], x)
    assert_same([module(x[()])], x)


@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        lambda x: x[::-1, ::2],
        lambda x: np.broadcast_to(x[:1], x.shape),
        lambda x: x.astype(">f4"),
        lambda x: x.astype(">f8").T,
        misaligned,
        memoryview,
        Exporter,
        lambda x: Exporter(x.T[::-1]),
        lambda x: Exporter(x.astype(np.float64)),
    ],
)
def test_no_layout_is_misread(layout):
    x = layout(np.arange(12, dtype=np.float32).reshape(3, 4))
    expected = np.array(getattr(x, "source", x), np.float32)
    assert_same([echo("Tensor[(?, ?), float32]")(x)], expected)


@pytest.mark.parametrize("wrap", [np.asarray, Exporter, memoryview])
def test_dense_arguments_are_read_in_place_and_let_go(wrap):
    x = np.ones(1 << 22, np.float32)
    module = tvmlite.compile(
        "def @main(%x: Tensor[(?), float32]) { sum(%x) }", max_memory=x.nbytes // 2, threads=1
    )
    references = sys.getrefcount(x)
    tracemalloc.start()
    total = module(wrap(x))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert total == x.size and peak < x.nbytes // 2
    assert sys.getrefcount(x) == references


def test_a_result_is_not_copied_and_is_freed_with_its_array():
    size = 1 << 22
    module = tvmlite.compile(
        "def @main(%x: Tensor[(?), float32]) { (-%x, 1) }", max_memory=6 * size, threads=1
    )
    x = np.ones(size, np.float32)
    held, _ = module(x)
    with pytest.raises(tvmlite.OutOfMemoryError):
        module(x)
    del held
    assert (module(x)[0] == -1).all()


@pytest.mark.parametrize("optimise", [False, True])
@pytest.mark.parametrize("size", [4, 1 << 16])
def test_writing_to_results_changes_nothing_else(optimise, size):
    tensor = f"Tensor[({size}), float32]"
    module = tvmlite.compile(
        f"""def @main(%x: {tensor}, %w: {tensor}) {{
          %y = %x + %w;
          (%x, expand_dims(%x, axis=0), %w, expand_dims(%w, axis=0), %w + %w, %y, %y,
           expand_dims(%y, axis=0))
        }}""",
        weights={"w": np.full(size, 2, np.float32)},
        optimise=optimise,
    )
    x = np.ones(size, np.float32)
    for _ in range(2):
        for result, expected in zip(module(x), [1, 1, 2, 2, 4, 3, 3, 3], strict=True):
            assert (result == expected).all()
            result[...] = -1
    assert (x == 1).all()


def test_a_result_outlives_its_module():
    result = tvmlite.compile("def @main(%x: Tensor[(2), int32]) { -%x }")([1, 2])
    gc.collect()
    assert result.tolist() == [-1, -2]


@pytest.mark.parametrize(
    "dtype, given, expected",
    [
        ("float32", [1, 2.5, True], [1, 2.5, 1]),
        ("float64", [10**30], [1e30]),
        ("int8", (-128, 127.0), [-128, 127]),
        ("int64", [2**62 + 1, 1.0], [2**62 + 1, 1]),
        ("uint64", [2**64 - 1, 1], [2**64 - 1, 1]),
        ("bool", [True, 0], [True, False]),
        ("int16", range(2), [0, 1]),
        ("int32", [], []),
        ("float16", np.array([0.1]), [0.1]),
        ("uint8", np.array([255], np.longlong), [255]),
        ("int64", array.array("b", [-3]), [-3]),
    ],
)
def test_conversions(dtype, given, expected):
    assert_same([echo(f"Tensor[(?), {dtype}]")(given)], np.array(expected, dtype), rtol=0, atol=0)


def test_bfloat16_comes_back_as_float32():
    assert_same([echo("Tensor[(2), bfloat16]")([1.5, 257])], np.float32([1.5, 256]))


@pytest.mark.parametrize(
    "dtype, given, words",
    [
        ("int8", [128], "128, which does not fit int8"),
        ("int8", np.array([128]), "128, which does not fit int8"),
        ("int32", [1.5], "does not fit int32"),
        ("int32", [float("nan")], "does not fit int32"),
        ("uint64", [2**64], "does not fit uint64"),
        ("float32", [10**400], "too large"),
        ("int32", np.array([1.0]), "dtype int32, but found float64"),
        ("float32", np.array([1]), "dtype float32, but found int64"),
        ("bool", np.array([1]), "dtype bool, but found int64"),
        ("bool", np.uint8([2]).view(bool), "0 or 1"),
        ("float32", [[1], [2]], r"found Tensor\[\(2, 1\), float32\]"),
        ("float32", [[1], [2, 3]], "cannot make a tensor"),
        ("float32", Exporter(np.zeros(2, ">f4")), "DLPack"),
    ],
)
def test_arguments_that_do_not_fit(dtype, given, words):
    with pytest.raises(tvmlite.InputError, match=words) as caught:
        echo(f"Tensor[(?), {dtype}]")(given)
    assert "%x" in str(caught.value)


def test_what_is_not_a_tensor_is_a_type_error():
    module = echo("Tensor[(?), float32]")
    others = [module, module["main"], None, print, np, np.ndarray, "1", b"1", {}, Data("Nil"), 1j]
    for other in [*others, *([other] for other in others), np.array(["1"]), np.array([None])]:
        with pytest.raises(TypeError, match="expected a tensor for %x") as caught:
            module(other)
        assert isinstance(caught.value, tvmlite.Error)


def test_arguments_go_by_position_or_name():
    names = [f"p.{i}" for i in range(12)]
    module = tvmlite.compile(
        f"def @main({', '.join(f'%{name}: int32' for name in names)}) {{ (%p.0, %p.2, %p.11) }}",
        weights={"p.1": 0},
    )
    assert module(*range(10, 21)) == (10, 11, 20)
    assert module(7, **{name: int(name[2:]) for name in reversed(names[2:])}) == (7, 2, 11)


@pytest.mark.parametrize(
    "arguments, named, words",
    [
        ((), {}, "%x is missing"),
        ((1, 2), {}, "expected 1 argument, but found 2"),
        ((1,), {"x": 1}, "%x is given twice"),
        ((), {"y": 1}, "no parameter %y"),
    ],
)
def test_arguments_that_do_not_match_the_parameters(arguments, named, words):
    with pytest.raises(tvmlite.ArgumentTypeError, match=f"{words}.*\n.*@main\\(%x: int32\\)"):
        echo("int32")(*arguments, **named)


def test_tuples():
    module = echo("(int8, (Tensor[(2), float16], ()))")
    number, (vector, empty) = module((1, [[2, 3], ()]))
    assert_same([number, vector], [np.int8(1), np.float16([2, 3])])
    assert empty == ()
    with pytest.raises(tvmlite.InputError, match="a tuple of 3 fields"):
        module((1, ([2, 3], ()), 4))
    with pytest.raises(tvmlite.ArgumentTypeError, match="found NoneType"):
        module((1, None))


def test_long_lists_cross_both_ways():
    module = tvmlite.compile(LISTS)
    length = 50_000
    cells = module["count"](length, Data("Nil"))
    assert (cells.constructor, cells.fields[0], cells.fields[1].fields[0]) == ("Cons", 1, 2)
    assert module["total"](cells, 0) == length * (length + 1) // 2


def test_numbers_inside_nested_generic_types_are_relays():
    tree = Data("Node", 1, Data("Cons", Data("Node", 2, Data("Nil")), Data("Nil")))
    child = tvmlite.compile(LISTS)["tree"](tree).fields[1].fields[0]
    assert_same([child.fields[0]], np.int32(2))


@pytest.mark.parametrize(
    "given, words",
    [
        (Data("Some", 1), "no constructor Some"),
        (Data("Cons", 1), "expected 2 fields"),
        (Data("Cons", None, Data("Nil")), "expected a tensor for %l"),
        ([1, 2], r"expected List\[int64\] for %l, but found list"),
    ],
)
def test_data_that_does_not_fit(given, words):
    with pytest.raises(tvmlite.InputError, match=words):
        tvmlite.compile(LISTS)["total"](given, 0)


def test_a_function_cannot_come_back():
    with pytest.raises(tvmlite.UsageError, match="holds a function"):
        tvmlite.compile("def @main(%x: int32) { (%x, fn (%y: int32) { %x + %y }) }")(1)


MASKED = np.ma.masked_array(np.float32([1, 1e20]), [False, True])


class Variable:
    def __array__(self, dtype=None, copy=None):
        return MASKED


@pytest.mark.filterwarnings("ignore:.*masked element")
@pytest.mark.parametrize(
    "shape, given",
    [
        ("2", MASKED),
        ("2", Variable()),
        ("1, 1, 2", [(MASKED,)]),
        ("1, 2", deque([MASKED])),
        ("2", [1, np.ma.masked]),
        ("", np.ma.masked),
    ],
)
def test_masked_elements_are_refused(shape, given):
    program = identity(f"Tensor[({shape}), float32]")
    with pytest.raises(tvmlite.InputError, match="%x has masked elements"):
        tvmlite.compile(program)(given)
    with pytest.raises(tvmlite.InputError, match="%x has masked elements"):
        tvmlite.compile(program, weights={"x": given})


def test_subclasses_give_their_elements():
    module = tvmlite.compile(identity("Tensor[(2, 2), int32]"))
    plain = np.int32([[1, 2], [3, 4]])
    for given in (np.ma.masked_array(plain, False), plain.astype(">i4").view(np.recarray)):
        assert_same([module(given.T)], plain.T)


def test_times_are_not_taken_for_numbers():
    with pytest.raises(tvmlite.ArgumentTypeError):
        tvmlite.compile(identity("Tensor[(1), int64]"))([np.timedelta64(5, "ns")])


@pytest.mark.parametrize("wrap", [np.asarray, memoryview, np.ma.masked_array])
def test_weights_do_not_follow_their_arrays(wrap):
    weight = np.ones(100000, np.float32)
    module = tvmlite.compile(
        "def @main(%i: int32, %w: Tensor[(?), float32]) { take(%w, %i) }",
        weights={"w": wrap(weight)},
    )
    weight.fill(2)
    assert module(0) == 1
