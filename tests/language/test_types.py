"""Inference: types left out, generics, dimensions, and arithmetic on shapes."""

import numpy as np
import pytest
from command import EXIT_RUNTIME
from programs import LIST, fails, gives, output, result_type

i32, f32 = np.int32, np.float32
V = f32([1, 2, 3])

RESULT_TYPES = {
    "(%c) { if (%c) { 1 } else { 2 } }": "int32",
    "(%c: bool) { if (%c) { [1, 2] } else { [1, 2, 3] } }": "Tensor[(?), int32]",
    "(%c: bool, %x: Tensor[(n, 2), int8]) { if (%c) { %x } else { -%x } }": "Tensor[(n, 2), int8]",
    "() { Nil }": "List[()]",
    "() { let %same = fn [A](%a: A) { %a }; Cons(1, %same(Nil)) }": "List[int32]",
    "() { Cons(Nil, Cons(Cons(1f, Nil), Nil)) }": "List[List[float32]]",
    "() { Cons([1], Cons([1, 2], Nil)) }": "List[Tensor[(?), int32]]",
    "() { let %r = ref(Nil); ref_write(%r, Cons(True, Nil)); ref_read(%r) }": "List[bool]",
    "(%f) { let %y: int8 = %f(1f); %y }": "int8",
    "(%p) { match (%p) { (%a: int8, %b: bool) => %b } }": "bool",
    "(%x: Tensor[(5, 8), float32], %w, %b) { nn.bias_add(nn.dense(%x, %w, units=3), %b) }": (
        "Tensor[(5, 3), float32]"
    ),
    "(%x: Tensor[(m, 4), int8]) { fn (%y: Tensor[(n, k), int8]) { transpose(%y) }(%x) }": (
        "Tensor[(4, m), int8]"
    ),
    """(%x: Tensor[(batch, 4, 6), float32]) {
         %0 = shape_of(%x, dtype="int64");
         %1 = take(%0, 1) * take(%0, 2) / 2i64;
         %2 = concatenate((take(%0, [0]), expand_dims(%1, axis=0), [2i64]));
         dyn.reshape(%x, cast(%2, dtype="int32"))
       }""": "Tensor[(batch, 12, 2), float32]",
    """(%x: Tensor[(?, 3), float32]) {
         if (take(shape_of(%x), 1) == 1) { squeeze(%x, axis=[1]) } else { %x }
       }""": "Tensor[(?, 3), float32]",
}


@pytest.mark.parametrize("function", RESULT_TYPES, ids=range(len(RESULT_TYPES)))
def test_result_type(function):
    assert result_type(f"{LIST} def @main{function}") == RESULT_TYPES[function]


def test_only_functions_that_are_not_generic_are_public():
    program = f"""{LIST}
    def @twice(%x) {{ %x + %x }}
    def @main() {{ @twice(@length(Nil)) }}"""
    assert output("check", program).splitlines() == [
        "def @twice(%x: int32) -> int32",
        "def @main() -> int32",
    ]


def test_an_extern_function_has_only_a_type():
    program = "extern def @erf(%x: float64) -> float64;\ndef @main() { @erf(1f64) }"
    assert result_type(program) == "float64"


def test_recursion_without_annotations():
    program = """
    def @main(%n: int32) { (@is_even(%n), @factorial(%n)) }
    def @is_even(%n) { if (%n != 0) { @is_odd(%n - 1) } else { True } }
    def @is_odd(%n) { if (%n != 0) { @is_even(%n - 1) } else { False } }
    def @factorial(%n) { if (%n > 1) { %n * @factorial(%n - 1) } else { 1 } }"""
    gives(program, [np.bool_(False), i32(120)], n=i32(5))


@pytest.mark.parametrize("header", ["fn (%i, %all)", "fn [T](%i: int32, %all: T)"])
def test_loop_state_that_grows(header):
    program = f"""def @main(%x: Tensor[(3), float32]) {{
      let %grow = {header} {{
        if (%i < 3) {{ %grow(%i + 1, concatenate((%all, %x))) }} else {{ %all }}
      }};
      %grow(0, %x)
    }}"""
    gives(program, np.tile(V, 4), x=V)


def test_generic_functions():
    program = f"""{LIST}
    def @double[T](%x: T) {{ %x + %x }}
    def @first[T](%x: T, %ignored) -> T {{ %x }}
    def @main(%x: Tensor[(n), float32]) {{
      let %tag: fn [A](A) -> (A, int32) = fn [A](%a: A) {{ (%a, @length(Cons(%x, Nil))) }};
      let %list = @map(@double, Cons(%x, Cons([5f], Nil)));
      (%tag(True), %tag(%x).0, @double(@first(4, %x)), @first(2i8, ()),
       @fold(fn (%sum, %item) {{ %sum + sum(%item) }}, 0f, %list))
    }}"""
    gives(program, [np.bool_(True), i32(1), V, i32(8), np.int8(2), f32(22)], x=V)


def test_patterns():
    program = f"""{LIST}
    type Shape {{ Dot, Line(int32), Box((int32, int32)) }}
    def @score(%shapes: List[Shape]) -> int32 {{
      match (%shapes) {{
        Cons(Dot, Cons(Dot, _)) => 1,
        Cons(Box((%w, %h)), Nil) => %w * %h,
        Cons(Line(%n), %rest) => {{ let %more = @score(%rest); %n + %more }},
        Cons(_, _) => 1000,
        Nil => 0,
      }}
    }}
    def @main() {{
      (@score(Cons(Dot, Cons(Dot, Nil))), @score(Cons(Line(5), Cons(Box((2, 3)), Nil))),
       @score(Cons(Dot, Nil)), match (Dot, 7) {{ (Line(_), _) => 0, (_, %n) => %n, _ => 9 }})
    }}"""
    gives(program, [i32(1), i32(11), i32(1000), i32(7)])


def test_a_closure_that_captures_nothing_calls_and_passes_itself():
    program = """def @twice(%f: fn (int32) -> int32, %n: int32) -> int32 { %f(%n) + %f(%n) }
    def @main(%n: int32) {
      let %power = fn (%k: int32) -> int32 { if (%k == 0) { 1 } else { @twice(%power, %k - 1) } };
      let %down = fn (%k: int32) -> int32 { if (%k < 3) { %k } else { %down(%k - 3) } };
      (%power(%n), %down(%n))
    }"""
    gives(program, [i32(2**5), i32(5 % 3)], n=i32(5))


def test_a_deformable_convolution_decides_its_offsets_and_weights():
    program = """def @main(%x: Tensor[(1, 4, 6, 7), float32], %offsets, %weights) {
      nn.deformable_conv2d(%x, %offsets, %weights, channels=5, kernel_size=[2, 3])
    }"""
    signature = output("check", program)
    assert "%offsets: Tensor[(1, 12, 5, 5), float32]" in signature
    assert "%weights: Tensor[(5, 4, 2, 3), float32]" in signature


def test_a_partial_match_fails_at_run_time():
    program = f"""{LIST} def @main(%n: int32) {{
      match? (if (%n > 0) {{ Cons(%n, Nil) }} else {{ Nil }}) {{ Cons(%head, _) => %head + 1 }}
    }}"""
    gives(program, i32(3), n=i32(2))
    fails(program, EXIT_RUNTIME, "Nil", n=i32(0))


@pytest.mark.parametrize(
    "body",
    [
        "{ let %y: Tensor[(2), float32] = %x; 0 }",
        "-> Tensor[(2), float32] { %x }",
        "-> Tensor[(2), float32] { if (sum(%x) < 0f) { [1f, 2f] } else { [1f] } }",
        "{ (fn (%y: Tensor[(2), float32]) { 0 })(%x) }",
        "{ ref_write(ref([1f, 2f]), %x) }",
        "{ let %a: Tensor[(n), float32] = %x; let %b: Tensor[(n), float32] = [1f]; 0 }",
    ],
    ids=range(6),
)
def test_a_promised_dimension_is_checked(body):
    fails(f"def @main(%x: Tensor[(?), float32]) {body}", EXIT_RUNTIME, "expected", x=V)
