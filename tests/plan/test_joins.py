"""Operators write their results into the concatenations that read them."""

import numpy as np
import pytest
from command import EXIT_RUNTIME, assert_same, attempt, check, main_of, run
from tuned import INSTRUCTION_SETS, assert_planned, check_tuned, floats, plan_of, with_unknown_batch
from windows import call, conv, conv_transpose, pool, pool_windows

RANDOM = np.random.default_rng(0)
X = floats(RANDOM, 2, 32, 24, 24)
SAME = {"padding": [1, 1]}


def filters(*shape):
    return floats(RANDOM, *shape) / 8


def relu(x):
    return np.maximum(x, 0)


def silu(x):
    return x / (1 + np.exp(-x))


def pooled(kind, x, size, **window):
    return pool(kind, x, pool_windows(x.shape, [size, size], **window))


def test_any_operator_writes_into_an_outer_concatenation():
    x = floats(RANDOM, 1, 16, 64)
    body = """let %a = sort(%x); let %b = reshape(cumsum(%a), newshape=[1, 16, 64]);
    -stack((concatenate((%a, %b), axis=1), concatenate((exp(%b * 0f), %a * %b), axis=1)))"""
    assert_planned(plan_of(main_of(body, {"x": x})), {"^concatenate": 0, "^stack": 0})
    a = np.sort(x)
    b = np.cumsum(a, dtype="float64").astype("float32").reshape(a.shape)
    check(body, -np.stack([np.hstack([a, b]), np.hstack([b * 0 + 1, a * b])]), atol=1e-4, x=x)


def test_a_concatenation_that_is_returned_takes_no_second_copy():
    parts = ", ".join(f'full(%x + {n}f, shape=[1000000], dtype="float32")' for n in range(4))
    program = f"def @part(%x: float32) {{ concatenate(({parts})) }}\n"
    program += """def @main(%x: float32) {
      let %y = if (%x > 0f) { @part(%x) } else { @part(-%x) };
      (min(%y), max(%y))
    }"""
    results = run(program, {"x": np.float32(1)}, flags=["--max-memory", "20M"])
    assert_same(results, [np.float32(1), np.float32(4)])


@pytest.mark.parametrize("width", [32, 33, 128, 200, 600])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_elementwise_operators_write_and_read_spaced_rows(width, dtype):
    x = RANDOM.integers(-9, 9, (3, 70, width)).astype(dtype)
    inputs = {"x": x, "row": x[0, 0], "column": x[0, :, :1]}
    body = """let %a = %x * %row + %column; let %b = abs(%a);
    -concatenate((%a, %x, %b, (%a - %b) * %column), axis=-1)"""
    assert_planned(plan_of(main_of(body, inputs)), {f"->*(stride {4 * width})": 3})
    a = x * inputs["row"] + inputs["column"]
    check(body, -np.concatenate([a, x, abs(a), (a - abs(a)) * inputs["column"]], -1), **inputs)


def test_parts_that_do_not_match_are_refused_by_the_concatenation():
    program = """def @main(%x: Tensor[(?, 64), float32], %y: Tensor[(?, 64), float32]) {
      concatenate((-%x, -%y), axis=1) }"""
    assert_planned(plan_of(program), {"^negative* in r*(stride 128)": 2})
    x = floats(RANDOM, 50, 64)
    assert_same(run(program, {"x": x[:0], "y": x[:0]}), np.zeros((0, 128), "float32"))
    for rows in (1, 50), (50, 1), (0, 50):
        done, _ = attempt(program, {"x": x[: rows[0]], "y": x[: rows[1]]})
        assert done.returncode == EXIT_RUNTIME
        assert "expected shapes that match" in done.stderr


def test_products_write_their_columns():
    x, weights = floats(RANDOM, 100, 64), {"v": filters(48, 64), "w": filters(700, 64)}
    body = "abs(concatenate((nn.relu(nn.dense(%x, %v)), tanh(nn.dense(%x, %w))), axis=1))"
    expected = abs(np.hstack([relu(x @ weights["v"].T), np.tanh(x @ weights["w"].T)]))
    check_tuned(body, expected, {"x": x}, weights, {"^concatenate": 0, "^nn.dense*(stride 748)": 2})


def check_block(body, expected, weights, plan, x=X):
    """With an unknown batch, the block is placed all the same."""
    check_tuned(body, expected, {"x": x}, weights, plan)
    program = with_unknown_batch(main_of(body, {"x": x, **weights}), {"x": x})
    assert_planned(plan_of(program, weights), {k: v for k, v in plan.items() if "stride" in k})


def test_an_inception_block():
    weights = {
        "stem": filters(32, 32, 1, 1),
        "point": filters(40, 32, 1, 1),
        "square": filters(72, 32, 3, 3),
        "grouped": filters(32, 16, 3, 3),
        "deep": filters(32, 1, 3, 3),
    }
    body = """let %y = nn.conv2d(%x, %stem);
    let %gated = nn.conv2d(%y, %square, padding=[1, 1]);
    concatenate((nn.relu(nn.conv2d(%y, %point)), %gated * sigmoid(%gated),
      tanh(nn.conv2d(%y, %grouped, padding=[1, 1], groups=2)),
      tanh(nn.conv2d(%y, %deep, padding=[1, 1], groups=32)),
      nn.max_pool2d(%y, pool_size=[3, 3], padding=[1, 1]),
      tanh(nn.avg_pool2d(%y, pool_size=[5, 5], padding=[2, 2]))), axis=1)"""
    y = conv(X, weights["stem"])
    parts = [
        relu(conv(y, weights["point"])),
        silu(conv(y, weights["square"], **SAME)),
        np.tanh(conv(y, weights["grouped"], 2, **SAME)),
        np.tanh(conv(y, weights["deep"], 32, **SAME)),
        pooled("max", y, 3, **SAME),
        np.tanh(pooled("avg", y, 5, padding=[2, 2])),
    ]
    plan = {"^concatenate": 0, "^nn.*->*(stride 240)": 6, "winograd*(stride": 1}
    check_block(body, np.hstack(parts), weights, plan)


def test_winograd_recomputes_a_tile_in_its_place():
    x, weights = X.copy(), {"w": filters(64, 32, 3, 3), "v": filters(32, 32, 1, 1)}
    x[1, 3, 10, 10] = np.inf
    body = "concatenate((nn.conv2d(%x, %v), nn.conv2d(%x, %w, padding=[1, 1])), axis=1)"
    expected = np.hstack([conv(x, weights["v"]), conv(x, weights["w"], **SAME)])
    check_block(body, expected, weights, {"winograd*(stride 96)": 1}, x)


def test_a_dense_block_grows_in_one_tensor():
    weights = {"stem": filters(32, 32, 1, 1)}
    body, features = "let %f0 = nn.conv2d(%x, %stem);\n", [conv(X, weights["stem"])]
    for n in range(1, 5):
        scale, w = floats(RANDOM, 32 * n, 1, 1), filters(32, 32 * n, 1, 1)
        weights |= {f"s{n}": scale, f"w{n}": w}
        joined = f"concatenate(({''.join(f'%f{k}, ' for k in range(n))}), axis=1)"
        body += f"let %f{n} = nn.conv2d(nn.relu({joined} * %s{n}), %w{n});\n"
        features.append(conv(relu(np.hstack(features) * scale), w))
    body += "concatenate((%f0, %f1, %f2, %f3, %f4), axis=1)"
    plan = {"^concatenate": 0, "^nn.conv2d*->*(stride 160)": 5, "normalises*(stride 160)*->": 4}
    check_block(body, np.hstack(features), weights, plan)


def test_a_skip_connection_and_what_comes_up_to_meet_it():
    weights = {"down": filters(32, 32, 3, 3), "up": filters(32, 40, 2, 2)}
    body = """let %skip = nn.relu(nn.conv2d(%x, %down, padding=[1, 1]));
    let %low = nn.max_pool2d(%skip, pool_size=[2, 2], strides=[2, 2]);
    let %high = nn.conv2d_transpose(%low, %up, strides=[2, 2], kernel_layout="IOHW");
    concatenate((%skip, tanh(%high)), axis=1)"""
    skip = relu(conv(X, weights["down"], **SAME))
    high = conv_transpose(pooled("max", skip, 2, strides=[2, 2]), weights["up"], strides=[2, 2])
    plan = {"^concatenate": 0, "->*(stride 72)": 2, "^nn.max_pool2d*(stride 72)*->": 1}
    check_block(body, np.hstack([skip, np.tanh(high)]), weights, plan)


def test_a_split_and_a_separable_branch_with_a_shortcut():
    weights = {"w": filters(64, 32, 1, 1), "deep": filters(32, 1, 3, 3), "v": filters(32, 32, 1, 1)}
    body = """let %halves = split(nn.conv2d(%x, %w), indices_or_sections=2, axis=1);
    let %y = nn.conv2d(nn.conv2d(%halves.1, %deep, padding=[1, 1], groups=32), %v);
    concatenate((%halves.0, %halves.1, %y * sigmoid(%y) + %halves.1), axis=1)"""
    y = conv(X, weights["w"])
    branch = silu(conv(conv(y[:, 32:], weights["deep"], 32, **SAME), weights["v"])) + y[:, 32:]
    plan = {"^strided_slice*(stride 96)": 1, "by rows*(stride 96)": 1, "^concatenate": 0}
    check_block(body, np.hstack([y, branch]), weights, plan)


def test_a_residual_stays_dense():
    weights = {"w": filters(32, 32, 1, 1), "v": filters(32, 32, 1, 1)}
    body = """let %y = nn.conv2d(%x, %w);
    concatenate((nn.relu(nn.conv2d(%y, %v) + %y), nn.conv2d(%y, %w)), axis=1)"""
    y = conv(X, weights["w"])
    expected = np.hstack([relu(conv(y, weights["v"]) + y), conv(y, weights["w"])])
    check_tuned(body, expected, {"x": X}, weights, {"^concatenate": 1, "->*(stride 64)": 1})


@pytest.mark.parametrize("gives_bytes", [False, True])
def test_layers_of_bytes(gives_bytes):
    x = RANDOM.integers(-3, 4, (1, 128, 12, 12), "int8")
    shapes = {"point": (136, 128, 1, 1), "square": (144, 128, 3, 3), "deep": (128, 1, 3, 3)}
    weights = {name: RANDOM.integers(-1, 2, shape, "int8") for name, shape in shapes.items()}
    layers, parts = [], []
    for name, w in weights.items():
        window = {"padding": [w.shape[2] // 2] * 2, "groups": 128 // w.shape[1]}
        layer = call("qnn.conv2d", "%x", f"%{name}", 0, 0, "1f", "1f", **window, out_dtype="int32")
        sums = conv(x.astype("int32"), w.astype("int32"), **window).astype("int32")
        if gives_bytes:
            layer = f'qnn.quantize_linear(cast({layer}, dtype="float32"), 0.5f, 0i8)'
        layers.append(layer)
        parts.append(np.clip(2 * sums, -128, 127).astype("int8") if gives_bytes else sums)
    program = main_of(f"concatenate(({', '.join(layers)}), axis=1)", {"x": x, **weights})
    assert_planned(plan_of(program, weights), {"^concatenate": 0, "^qnn.conv2d*(stride 408)": 3})
    for name in INSTRUCTION_SETS:
        assert_same(run(program, {"x": x}, weights, env={"TVMLITE_SIMD": name}), np.hstack(parts))
