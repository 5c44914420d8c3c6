"""Literals, names, comments, encodings, and what only TVM's printer writes."""

import base64
import json
import struct

import numpy as np
import pytest
from command import EXIT_REFUSED, tvmlite
from programs import LIST, gives, refusal, result_type

i32, f32 = np.int32, np.float32
X = np.arange(6, dtype=f32).reshape(2, 3)


def test_literals_have_the_dtype_of_their_suffix():
    literals = {
        "7": i32(7),
        "-2147483648": i32(-(2**31)),
        "2147483648": np.int64(2**31),
        "-128i8": np.int8(-128),
        "300i16": np.int16(300),
        "5i32": i32(5),
        "-9223372036854775808i64": np.int64(-(2**63)),
        "255u8": np.uint8(255),
        "65535u16": np.uint16(65535),
        "7u32": np.uint32(7),
        "18446744073709551615u64": np.uint64(2**64 - 1),
        "2f": f32(2),
        "2.5": f32(2.5),
        "1e3": f32(1000),
        "-3.40282e+38f": f32(-3.40282e38),
        "1e-05f32": f32(1e-5),
        "1.41406f16": np.float16(1.41406),
        "0.1f64": np.float64(0.1),
        'cast(1.5bf16, dtype="float32")': f32(1.5),
        "inff": f32("inf"),
        "-inff64": np.float64("-inf"),
        "-nanf16": np.float16("nan"),
        "True": np.bool_(True),
        "[[1, 2], [3, 4], [5, 6]]": i32([[1, 2], [3, 4], [5, 6]]),
        "[0.5, -inf,]": f32([0.5, -np.inf]),
    }
    gives(f"def @main() {{ ({', '.join(literals)}) }}", list(literals.values()))


def test_infix_signs():
    a, b = 17, 5
    body = "(%a-%b-2, %a/%b*3, -%a + %b*2, %a - -2, -(%a, %b).1, !(%a < %b) && %a != %b || False)"
    expected = [
        i32(a - b - 2),
        i32(a // b * 3),
        i32(-a + b * 2),
        i32(a + 2),
        i32(-b),
        np.bool_(True),
    ]
    gives(f"def @main(%a: int32, %b: int32) {{ {body} }}", expected, a=i32(a), b=i32(b))


def test_names_from_other_frameworks():
    program = """
    def @"my helper"(%"a \\"b\\"\\u00e9": int32) { %"a \\"b\\"é" }
    def @main() {
      let %pair = (1, 2);
      let %pair.1 = 30;
      let %onnx::Conv/w-1:0: int32 = 400;
      let %n:int32 = 5000;
      (%pair.0, %pair.1, %"pair".1, %onnx::Conv/w-1:0, %n-1, @"my helper"(%n/2))
    }"""
    gives(program, [i32(value) for value in (1, 30, 2, 400, 4999, 2500)])


def test_bindings_nest_shadow_and_sequence():
    program = """
    def @main(%x: int32) {
      let %a = let %x = %x + 1; %x * 2;
      let %x = ( let %b = %a; %b + %x );
      let %cell = ref(0);
      ref_write(%cell, %x);; ref_write(%cell, ref_read(%cell) + 1);
      %total = { let %a = 100; %a } + %a;
      (%total, ref_read(%cell))
    }"""
    gives(program, [i32(108), i32(12)], x=i32(3))


@pytest.mark.parametrize("n", [0, 4])
def test_a_graph_binding_outlives_its_block(n):
    program = """
    def @other() { %0 = 5 * 5; %0 }
    def @main(%n: int32) {
      %4 = if (%n == 0) { %1 = %n + 1; %2 = %1 * %1; %2 } else { %2 + %1 };
      %5 = fn () { %3 = %n + 100; %3 };
      (%4, %3, %5(), %0)
    }"""
    first = (n + 1) ** 2 + (n + 1 if n else 0)
    gives(program, [i32(first), i32(n + 100), i32(n + 100), i32(25)], n=i32(n))


def test_compiler_hints_are_ignored():
    device = "VirtualDevice(device_type=1, target=Target(id=55d0, kind='llvm', keys={'cpu'}))"
    program = f"""#[version = "0.0.5"]
    extern type Storage
    type Empty {{
    }}
    def @main(%x {{virtual_device={device}}}: float32 /* ty=float32 span=/a/b:0:0 */,
              hash="a,b)", executor=meta[Executor][0], virtual_device={device}) {{
      %0 = fn (%p, Primitive=1, relay.reshape_only=1) {{ /* a /* nested */ one */ %p + %p }};
      on_device(%0(%x), virtual_device={device})
    }}"""
    gives(program, f32(3), x=f32(1.5))


def test_a_bare_expression_is_main():
    gives("6 * 7", i32(42))
    gives(
        "free_var %x: int32; %0 = %x + 1; free_var %y: int32; %0 * %y", i32(12), x=i32(2), y=i32(4)
    )
    gives("fn (%x: int32) { %x + 1 }", i32(3), x=i32(2))


def test_operators_and_constructors_are_functions():
    body = "@fold(maximum, 0, @map(abs, Cons(3, Cons(-8, Nil)))), @map(Box, Cons(2f, Nil))"
    gives(f"{LIST} def @main() {{ ({body}) }} type Boxed[A] {{ Box(A) }}", [i32(8), f32(2)])


def test_attributes_are_converted():
    program = """def @main(%x: Tensor[(2i64, 3,), float32]) {
      (sum(%x, axis=1, keepdims=1), clip(%x, a_min=1, a_max=inff), cast(%x, dtype=int8),
       nn.softmax(%x, axis=None), argmax(%x, axis=(0,), attrs_type_key="relay.attrs.Reduce"),
       concatenate((%x, %x), axis="1"), nn.dense(%x, %x, units=None, out_dtype=""))
    }"""
    softmax = np.exp(X) / np.exp(X).sum(1, keepdims=True)
    expected = [X.sum(1, keepdims=True), X.clip(1), X.astype(np.int8), softmax]
    gives(program, [*expected, X.argmax(0).astype(i32), np.hstack([X, X]), X @ X.T], x=X)


def ndarray_record(array):
    header = struct.pack("<QQiiiBBH", 0xDD5E40F096B4A13F, 0, 1, 0, array.ndim, 2, 32, 1)
    sizes = struct.pack(f"<{array.ndim + 1}q", *array.shape, array.nbytes)
    return base64.b64encode(header + sizes + array.tobytes()).decode()


def metadata(**changes):
    kinds = ["relay.Constant", "runtime.BoxInt", "relay.attrs.ScanopAttrs"]
    nodes = [
        {"type_key": ""},
        {"type_key": "Map", "keys": kinds, "data": [2, 4, 6]},
        {"type_key": "Array", "data": [3]},
        {"type_key": "relay.Constant", "attrs": {"data": "0", "span": "0"}},
        {"type_key": "Array", "data": [5]},
        {"type_key": "runtime.BoxInt", "repr_str": "2"},
        {"type_key": "Array", "data": [7]},
        {"type_key": kinds[2], "attrs": {"axis": "8", "dtype": "float64", "exclusive": "0"}},
        {"type_key": "IntImm", "attrs": {"dtype": "int32", "value": "1"}},
    ]
    section = {"root": 1, "nodes": nodes, "b64ndarrays": [ndarray_record(X)], **changes}
    return "\n#[metadata]\n" + json.dumps(section)


def test_metadata():
    program = """// #[metadata] in a comment is a comment.
    def @main() {
      %0 = split(meta[relay.Constant][0], indices_or_sections=meta[runtime.BoxInt][0]);
      (%0.1, cumsum(meta[relay.Constant][0], meta[relay.attrs.ScanopAttrs][0]))
    }"""
    gives(program + metadata(), [X[1:], X.cumsum(1, dtype=np.float64)])


def test_metadata_holds_lists_strings_floats_and_truths():
    nodes = [
        {"type_key": ""},
        {"type_key": "Map", "keys": ["Array", "runtime.String", "FloatImm", "runtime.BoxBool"]},
        *({"type_key": "Array", "data": [item]} for item in (6, 7, 8, 9)),
        {"type_key": "Array", "data": [10, 11]},
        {"type_key": "runtime.String", "repr_str": "int8"},
        {"type_key": "FloatImm", "attrs": {"dtype": "float32", "value": "2.5"}},
        {"type_key": "runtime.BoxBool", "repr_str": "true"},
        *({"type_key": "IntImm", "attrs": {"dtype": "int32", "value": axis}} for axis in "10"),
    ]
    nodes[1]["data"] = [2, 3, 4, 5]
    program = """def @main(%x: Tensor[(2, 3), float32]) {
      (transpose(%x, axes=meta[Array][0]), cast(%x, dtype=meta[runtime.String][0]),
       clip(%x, a_min=0, a_max=meta[FloatImm][0]), sum(%x, keepdims=meta[runtime.BoxBool][0]))
    }"""
    expected = [X.T, X.astype("int8"), X.clip(0, 2.5), X.sum(keepdims=True)]
    gives(program + metadata(nodes=nodes), expected, x=X)


@pytest.mark.parametrize(
    "text, mentions",
    [
        ("meta[relay.Constant][0]", "#[metadata] section"),
        ("meta[relay.Constant][1]" + metadata(), "no relay.Constant with index 1"),
        ("meta[runtime.BoxInt][0]" + metadata(), "a constant tensor"),
        ("meta[relay.Constant][0]" + metadata()[:-9], "damaged or cut short"),
        ("meta[relay.Constant][0]" + metadata() + "}", "the end of the program"),
        ("meta[relay.Constant][0]" + metadata(root=99), "no relay.Constant"),
        ("meta[relay.Constant][0]" + metadata(b64ndarrays=["?"]), "base64"),
        ("meta[relay.Constant][0]" + metadata(b64ndarrays=[ndarray_record(X)[:-8]]), ":1:1"),
        ("sum(1, axis=meta[relay.Constant][0])" + metadata(), "numbers, strings or lists"),
    ],
    ids=range(9),
)
def test_damaged_metadata(text, mentions):
    assert mentions in refusal(text)


def test_symbolic_dimensions_from_tvm():
    dims = "meta[tir.SizeVar][0], meta[tir.Var][1], meta[tir.Add][0]"
    program = f"def @main(%x: Tensor[({dims}), int8]) {{ %x }}"
    assert result_type(program) == "Tensor[(size0, var1, ?), int8]"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_encodings(tmp_path, encoding):
    path = tmp_path / "text.tir"
    path.write_bytes(
        "def @main() {\r\n\t// 加法 ✓\r\n\t40 /* ευχαριστώ */ + 2\r\n}".encode(encoding)
    )
    done = tvmlite("run", path)
    if encoding.startswith("utf-8"):
        assert (done.returncode, done.stdout) == (0, "42\n")
    else:
        assert done.returncode == EXIT_REFUSED
        assert "UTF-16" in done.stderr


def test_a_failed_download_is_named():
    assert "Git LFS pointer" in refusal(
        "version https://git-lfs.github.com/spec/v1\noid sha256:00\n"
    )
