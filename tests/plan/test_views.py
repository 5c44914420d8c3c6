"""Contiguous parts of a tensor are views, unless that would hold memory or stop an update."""

import numpy as np
import pytest
from command import EXIT_RUNTIME, assert_same, check, check_fails, main_of, run
from tuned import assert_planned, plan_of

X = np.arange(6 * 8 * 64, dtype="float32").reshape(6, 8, 64)
ROWS = 40_000
BIG_BYTES = ROWS * 64 * 4
BIG = f'full(%one, shape=[{ROWS}, 64], dtype="float32")'
ONE = {"one": np.float32(1)}


def room_for(count):
    return ["--max-memory", int(BIG_BYTES * count)]


@pytest.mark.parametrize(
    ("part", "expected", "offset"),
    [
        ("strided_slice(%y, begin=[2], end=[5])", -X[2:5], 4096),
        ("strided_slice(%y, begin=[1, 2], end=[2, 4])", -X[1:2, 2:4], 2560),
        ("strided_slice(%y, begin=[3], end=[2], strides=[-1])", -X[3:4], 6144),
        ('take(%y, -1, axis=0, mode="fast")', -X[-1], 10240),
        ("take(%y, 9, axis=0)", -X[5], 10240),
        ('take(take(%y, 7, axis=0, mode="wrap"), 1, axis=0)', -X[1, 1], 2304),
        ("split(%y, indices_or_sections=3).1", -X[2:4], 4096),
    ],
)
def test_a_known_part_is_an_offset(part, expected, offset):
    body = f"let %y = sort(-%x, is_ascend=False); abs({part})"
    steps = plan_of(main_of(body, {"x": X}))
    start = int(next(s for s in steps if s.startswith("sort")).split("+")[-1].split(":")[0])
    assert_planned(
        steps, {f"^abs  workspace+{start + offset} ": 1, "^take": 0, "slice": 0, "^split": 0}
    )
    check(body, abs(expected), x=X)


def test_a_known_part_of_an_argument_is_an_offset_too():
    steps = plan_of(main_of("take(%x, 2, axis=0) * take(%x, 0, axis=0)", {"x": X}))
    assert_planned(steps, {"^multiply  r0+4096, r0 ": 1, "^take": 0})


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        ("strided_slice(%x, begin=[0], end=[4], strides=[2])", X[:4:2]),
        ("strided_slice(%x, begin=[3], end=[1], strides=[-1])", X[3:1:-1]),
        ("strided_slice(%x, begin=[0, 2], end=[2, 4])", X[:2, 2:4]),
        ("take(%x, 1, axis=1)", X[:, 1]),
        ("split(%x, indices_or_sections=2, axis=2).0", X[..., :32]),
    ],
)
def test_a_part_with_gaps_is_copied(part, expected):
    assert_planned(plan_of(main_of(f"-{part}", {"x": X})), {"(view": 0, "^negative  workspace": 1})
    check(f"-{part}", -expected, x=X)


@pytest.mark.parametrize("dynamic", [(), ["x"]])
def test_a_part_at_a_computed_index(dynamic):
    body, inputs = '-take(%x, %i, axis=0, mode="fast")', {"x": X, "i": np.int32(-2)}
    assert_planned(plan_of(main_of(body, inputs, dynamic)), ["^take*(view)"])
    check(body, -X[-2], **inputs)
    check_fails(body, EXIT_RUNTIME, "index 6 is outside", dynamic, x=X, i=np.int32(6))


@pytest.mark.parametrize("tokens", [1, 3])
def test_a_split_of_what_turns_out_to_be_one_row(tokens):
    x = np.arange(tokens * 960, dtype="float32").reshape(1, tokens, 960)
    program = """def @main(%x: Tensor[(?, ?, 960), float32]) {
      let %parts = split(-%x, indices_or_sections=[576, 768], axis=-1);
      (abs(%parts.0), %parts.1 + %parts.2)
    }"""
    assert_planned(plan_of(program), ["^split*(view)*(view)*(view)"])
    assert_same(run(program, {"x": x}), [x[..., :576], -x[..., 576:768] - x[..., 768:]])


def test_such_a_split_takes_no_memory():
    program = """def @main(%one: float32, %shape: Tensor[(3), int64]) {
      let %parts = split(dyn.full(%one, %shape, dtype="float32"), indices_or_sections=4, axis=2);
      (max(%parts.0), min(%parts.1), max(%parts.2), min(%parts.3))
    }"""
    inputs = {**ONE, "shape": np.int64([1, 1, ROWS * 64])}
    assert_same(run(program, inputs, flags=room_for(1.3)), [np.float32(1)] * 4)


@pytest.mark.parametrize("index", ["3", "%i"])
def test_small_parts_keep_few_large_tensors_alive(index):
    big = "cumsum(" + BIG.replace("%one", "%one + {}f") + ", axis=1)"
    rows = [
        f"take(reshape({big.format(n)}, newshape=[-1, 640]), {index}, axis=0)" for n in range(12)
    ]
    inputs = {**ONE, "i": np.int32(3)}
    expected = np.stack([np.tile(np.arange(1, 65, dtype="float32"), 10) * n for n in range(1, 13)])
    for body, wanted in ("stack(({}))", expected), ("({})", list(expected)):
        program = main_of(body.format(", ".join(rows)), inputs)
        assert_same(run(program, inputs, flags=room_for(6.5)), wanted)


@pytest.mark.parametrize("length", [ROWS // 8, "?"])
@pytest.mark.parametrize(
    "turn",
    [
        "@loop(%i + 1, SET(take(%x, %i, axis=0)), %row)",
        "@loop(%i + 1, SET(take(%x, 0, axis=0)), %row)",
        "let %y = SET(%row); @loop(%i + 1, %y, take(%y, %i, axis=0))",
        "let %old = take(%x, %i, axis=0); let %y = SET(%row); @loop(%i + 1, %y, %old * %row)",
        "let %rest = split(%x, indices_or_sections=[1]).0; @loop(%i + 1, SET(%rest * 1f), %row)",
    ],
)
def test_a_row_that_was_read_does_not_stop_an_update(turn, length):
    rows, row = f"Tensor[({length}, 512), float32]", "Tensor[(512), float32]"
    program = f"""
    def @loop(%i: int32, %x: {rows}, %row: {row}) -> float32 {{
      if (%i == 4) {{ max(%x) }} else {{ {turn} }}
    }}
    def @main(%one: float32) {{
      @loop(0, full(%one, shape=[{ROWS // 8}, 512], dtype="float32"),
            ones(shape=[512], dtype="float32"))
    }}"""
    before, _, rest = program.partition("SET(")
    end = next(i for i in range(len(rest)) if rest[:i].count(")") > rest[:i].count("("))
    values = f"reshape({rest[: end - 1]}, newshape=[1, 512])"
    update = f'scatter_nd(%x, reshape(%i + 1, newshape=[1, 1]), {values}, mode="add")'
    x, carried = np.ones((5, 1)), np.ones(1)
    for i in range(4):
        old = x[i].copy()
        x[i + 1] += old if "SET(take(%x, %i" in turn else carried
        carried = old if "take(%y" in turn else old * carried if "%old" in turn else carried
    assert_same(run(before + update + rest[end:], ONE, flags=room_for(1.5)), np.float32(x.max()))


def test_taking_the_rest_of_a_tensor_again_and_again_is_linear():
    """Copying each rest would move 5 TB."""
    program = """
    def @total(%n: int32, %x: Tensor[(?, 64), float32], %sum: float32) -> float32 {
      if (%n == 0) { %sum } else {
        let %parts = split(%x, indices_or_sections=[1]);
        @total(%n - 1, %parts.1, %sum + sum(%parts.0))
      }
    }
    def @main(%one: float32) { @total(200000, full(%one, shape=[200000, 64], dtype="float32"), 0f) }
    """
    assert_planned(plan_of(program), ["^split*(view)*(view if large)"])
    assert_same(run(program, ONE), np.float32(200000 * 64))
