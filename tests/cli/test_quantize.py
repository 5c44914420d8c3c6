"""--quantize: which weights it takes, what they then compute, and what it reports."""

import json
import re

import numpy as np
import pytest
from command import EXIT_INPUT, EXIT_RUNTIME, EXIT_USAGE, attempt, main_of, run, tvmlite

# Of normal values, rounded evenly over the range of a block of 128 or 32, with the data's rounding.
ERRORS = {"int8": 0.012, "int4": 0.09}
# Bytes for a weight, with scales and padding.
SIZES = {"int8": 1.25, "int4": 0.72}
INT8 = ["--quantize", "int8"]


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


X, W, SQUARE, TABLE = normal(5, 200), normal(70, 200), normal(96, 96), normal(5300, 200)
IDS = np.int32([[0, 5299, 17], [17, 64, 4000]])


def error_of(found, exact):
    return np.linalg.norm(np.float64(found) - exact) / np.linalg.norm(np.float64(exact))


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Writes m.tir, i.npz and w.npz in the current folder."""
    monkeypatch.chdir(tmp_path)

    def write(program, inputs, weights):
        (tmp_path / "m.tir").write_text(program)
        np.savez("i.npz", **inputs)
        np.savez("w.npz", **weights)

    return write


def succeed(*words, **options):
    done = tvmlite(*words, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def quantized(files, tmp_path):
    """Checks that a built file is small, and close to `exact`, and that `run` gives the same."""

    def check(body, exact, inputs, weights, kind="int8", before="", dynamic=(), flags=()):
        program = before + main_of(body, inputs | weights, dynamic)
        files(program, inputs, weights)
        succeed("build", "m.tir", "-w", "w.npz", "--quantize", kind, "-o", "m.tbc", *flags)
        size = (tmp_path / "m.tbc").stat().st_size
        assert size < 2500 + sum(w.size for w in weights.values()) * SIZES[kind]
        succeed("run", "m.tbc", "-i", "i.npz", "-o", "out.npy", *flags)
        found = np.load("out.npy")
        assert (found.dtype, found.shape) == (exact.dtype, exact.shape)
        assert 0 < error_of(found, exact) < ERRORS[kind]
        direct = run(program, inputs, weights, ["--quantize", kind, *flags])
        np.testing.assert_array_equal(direct[0], found)

    return check


@pytest.mark.parametrize("flags", [[], ["-O0"]])
@pytest.mark.parametrize("kind", ERRORS)
@pytest.mark.parametrize(
    ("body", "weight"),
    [
        ("nn.dense(%x, %w)", W),
        ("nn.matmul(%x, %w)", W.T),
        ("matmul(%x, %w, transpose_b=True)", W),
        ("matmul(%x, transpose(%w))", W),
        ("nn.dense(%x, transpose(%w, axes=[-1, 0]))", W.T),
        ("nn.dense(%x, transpose(%w, axes=[0, 1]))", W),
        ('nn.dense(%x, transpose(cast(%w, dtype="float32")))', np.float16(W.T)),
        ('nn.dense(%x, cast(cast(%w, dtype="bfloat16"), dtype="float32"))', W),
        (
            "squeeze(nn.batch_matmul(expand_dims(%x, axis=0), "
            "transpose(expand_dims(%w, axis=0), axes=[0, 2, 1])))",
            W,
        ),
        ("if (sum(%x) > 99999f) { nn.dense(-%x, %w) } else { nn.dense(%x, %w) }", W),
    ],
)
def test_products(quantized, body, weight, kind, flags):
    quantized(body, X @ W.T, {"x": X}, {"w": weight}, kind, flags=flags)


def test_a_product_of_halves(quantized):
    x, w = np.float16(X), np.float16(W)
    quantized("nn.dense(%x, %w)", np.float16(X @ W.T), {"x": x}, {"w": w})


@pytest.mark.parametrize("kind", ERRORS)
def test_rows_keep_their_precision_at_any_scale(kind):
    scales = np.float32(10.0 ** np.linspace(-30, 4, 70))[:, None]
    w = np.vstack([W * scales, np.abs(W), 0 * W[:1]])
    x = np.eye(200, dtype=np.float32)
    program = main_of("nn.dense(%x, %w)", {"x": x, "w": w})
    found = run(program, {"x": x}, {"w": w}, ["--quantize", kind])[0].T
    assert max(map(error_of, found[:-1], w[:-1])) < 1.2 * ERRORS[kind]
    assert not found[-1].any()


def test_four_bits_beat_rounding_between_the_extremes():
    w, x = normal(512, 32), np.eye(32, dtype=np.float32)
    program = main_of("nn.dense(%x, %w)", {"x": x, "w": w})
    found = run(program, {"x": x}, {"w": w}, ["--quantize", "int4"])[0].T
    step = np.ptp(w, axis=1, keepdims=True) / 15
    assert error_of(found, w) < 0.97 * error_of(np.round(w / step) * step, w)


@pytest.mark.parametrize("kind", ERRORS)
def test_a_table(quantized, kind):
    quantized("take(%w, %i, axis=0)", TABLE[IDS], {"i": IDS}, {"w": TABLE}, kind)


def test_a_table_keeps_its_mode(quantized):
    body = 'take(%w, %i, axis=-2, mode="wrap")'
    quantized(body, np.float16(TABLE[3]), {"i": np.int32(5303)}, {"w": np.float16(TABLE)})


def test_a_tied_weight_is_stored_once(quantized):
    ids = IDS % 70
    body = "matmul(take(%w, %i, axis=0), transpose(%w))"
    quantized(body, W[ids] @ W.T, {"i": ids}, {"w": W})


@pytest.mark.parametrize(
    ("body", "weight"), [("nn.dense(%x + take(%w, 0, axis=0), %w)", W), ("nn.dense(%x, %w)", TABLE)]
)
def test_a_product_onto_a_vocabulary_keeps_8_bits_and_float_data(files, body, weight):
    files(main_of(body, {"x": X, "w": weight}), {}, {"w": weight})
    listing = succeed("dis", "m.tir", "-w", "w.npz", "--plan", "--quantize", "int4")
    assert "float32 data, weights of 8 bits" in listing


@pytest.mark.parametrize("dynamic", [(), ("x",)])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_nearly_constant_columns_of_a_vocabulary_may_meet_huge_data(is_transposed, dynamic):
    w, x = TABLE.copy(), X.copy()
    w[:, [3, 199]] = w[:, [3, 199]] / 200 + [2, -3]
    w[:, 50] = 1
    x[:, [3, 50, 199]] *= 500
    table = "transpose(%w)" if is_transposed else "%w"
    inputs, weights = {"x": x, "i": IDS}, {"w": w.T if is_transposed else w}
    body = f"(nn.dense(%x, {table}), take({table}, %i, axis=0))"
    scores, rows = run(main_of(body, inputs | weights, dynamic), inputs, weights, INT8)
    exact = np.float64(x) @ w.T
    means = exact.mean(1, keepdims=True)
    assert 0.001 < error_of(scores - means, exact - means) < ERRORS["int8"]
    assert 0.001 < error_of(rows, w[IDS]) < ERRORS["int8"]


def test_a_weight_that_is_read_both_ways():
    program = main_of("matmul(nn.dense(%x, %w), %w)", {"x": X, "w": W})
    found = run(program, {"x": X}, {"w": W}, INT8)[0]
    assert 0.001 < error_of(found, X @ W.T @ W) < ERRORS["int8"]


ROWS, MATRIX = "Tensor[(5, 96), float32]", "Tensor[(96, 96), float32]"
LOOP = f"""def @loop(%n: int32, %x: {ROWS}, %w: {MATRIX}) -> {ROWS} {{
  if (%n == 0) {{ %x }} else {{ @loop(%n - 1, nn.dense(%x, %w), %w) }} }}"""
CLOSURE = f"""let %f = fn (%n: int32, %y: {ROWS}) -> {ROWS} {{
  if (%n == 0) {{ %y }} else {{ %f(%n - 1, nn.dense(%y, %w)) }} }}; %f(%n, %x)"""


def test_a_weight_that_a_loop_captures(quantized):
    x = normal(5, 96)
    quantized(CLOSURE, x @ SQUARE.T, {"n": np.int32(1), "x": x}, {"w": SQUARE})


def test_a_weight_that_is_passed_to_a_public_function_stays():
    inputs = {"n": np.int32(1), "x": normal(5, 96)}
    program = LOOP + main_of("@loop(%n, %x, %w)", inputs | {"w": SQUARE})
    assert error_of(run(program, inputs, {"w": SQUARE}, INT8)[0], inputs["x"] @ SQUARE.T) < 1e-6


def with_element(value):
    w = W.copy()
    w[69, 199] = value
    return w


@pytest.mark.parametrize(
    ("body", "inputs", "weight"),
    [
        ("nn.dense(%x, %w)", {"x": X}, W[:16]),
        ("nn.dense(%x, %w)", {"x": X}, with_element(np.nan)),
        ("nn.dense(%x, %w)", {"x": X}, with_element(-np.inf)),
        ("nn.dense(%x, %w)", {"x": X}, with_element(1e9)),
        ("nn.dense(%x, %w)", {"x": np.float64(X)}, np.float64(W)),
        ("nn.dense(%w, %x)", {"x": X}, W),
        ("(nn.dense(%x, %w), %w)", {"x": X}, W),
        ("take(%w, %i, axis=0)", {"i": IDS}, TABLE[:5000]),
        ("take(%w, %i, axis=1)", {"i": IDS}, TABLE),
        ("nn.dense(%x, reshape(%w, newshape=[70, 200]))", {"x": X}, W.reshape(200, 70)),
    ],
)
def test_weights_that_stay_as_they_are(body, inputs, weight):
    program = main_of(body, inputs | {"w": weight})
    found, exact = (run(program, inputs, {"w": weight}, flags)[0] for flags in (INT8, []))
    np.testing.assert_array_equal(found, exact)


def test_quantising_twice_changes_nothing(files, tmp_path):
    table = np.tile(np.float16(normal(64, 512)), (1024, 1))
    files(main_of("take(%w, %i, axis=0)", {"i": IDS, "w": table}), {}, {"w": table})
    succeed("build", "m.tir", "-w", "w.npz", "--quantize", "int4", "-o", "once.tbc")
    succeed("build", "once.tbc", "--quantize", "int4", "-o", "twice.tbc")
    assert succeed("dis", "twice.tbc").count("qnn.block_dequantize") == 1
    assert (tmp_path / "once.tbc").read_bytes() == (tmp_path / "twice.tbc").read_bytes()


def test_the_file_does_not_depend_on_the_machine(files, tmp_path, monkeypatch):
    files(main_of("take(%w, %i, axis=0)", {"i": IDS, "w": TABLE}), {}, {"w": TABLE})
    words = "build", "m.tir", "-w", "w.npz", "--quantize", "int4"
    succeed(*words, "-o", "a.tbc", "--threads", 3)
    monkeypatch.setenv("TVMLITE_SIMD", "baseline")
    succeed(*words, "-o", "b.tbc", "--threads", 1)
    assert (tmp_path / "a.tbc").read_bytes() == (tmp_path / "b.tbc").read_bytes()


def test_data_of_unknown_length_is_still_checked(quantized):
    quantized("nn.dense(%x, %w)", X @ W.T, {"x": X}, {"w": W}, dynamic=["x"])
    program = main_of("nn.dense(%x, %w)", {"x": X, "w": W}, ["x"])
    done, _ = attempt(program, {"x": X[:, :199]}, {"w": W}, INT8)
    assert done.returncode == EXIT_RUNTIME
    assert "199" in done.stderr


PAIR = "type Box[A] { Boxed(A) }\n" + main_of("(nn.dense(%x, %w), Boxed(%x))", {"x": X, "w": W})


def test_a_quantised_weight_cannot_be_replaced(files):
    files(PAIR, {"x": X}, {"w": W})
    succeed("build", "m.tir", "-w", "w.npz", *INT8, "-o", "m.tbc")
    done = tvmlite("run", "m.tbc", "-w", "w.npz", "-i", "i.npz")
    assert done.returncode == EXIT_INPUT
    assert "has been quantised" in done.stderr


def test_listings(files):
    files(PAIR, {}, {"w": W})
    assert "qnn.block_dense" in succeed("dis", "m.tir", "-w", "w.npz", *INT8)
    assert "weights of 8 bits" in succeed("dis", "m.tir", "-w", "w.npz", "--plan", *INT8)
    assert "qnn." not in succeed("dis", "m.tir", "-w", "w.npz")


def test_build_reports_on_samples(files, tmp_path):
    files(PAIR, {"x": X}, {"w": W})
    words = "build", "m.tir", "-w", "w.npz", *INT8, "-o"
    report = succeed(*words, "a.tbc", "-i", "i.npz")
    errors = re.findall(r"output \d +relative error (\S+),", report)
    found = run(PAIR, {"x": X}, {"w": W}, INT8)[0]
    assert list(map(float, errors)) == pytest.approx([error_of(found, X @ W.T), 0], rel=0.06)
    assert "from 0.06 MB" in report
    assert succeed(*words, "b.tbc") == ""
    assert (tmp_path / "a.tbc").read_bytes() == (tmp_path / "b.tbc").read_bytes()


def test_bench_reports_on_a_piped_program(files):
    files(PAIR, {"x": X}, {"w": W})
    words = "bench", "-", "-w", "w.npz", "-i", "i.npz", "--json", *INT8
    report = json.loads(succeed(*words, stdin=PAIR))
    found = run(PAIR, {"x": X}, {"w": W}, INT8)[0]
    largest = np.abs(found - X @ W.T).max()
    assert report["outputs"][0]["largest_error"] == pytest.approx(largest, rel=1e-3)
    assert W.size < report["weight_bytes"] < report["float_weight_bytes"] / 3
    assert report["float_weight_bytes"] == W.nbytes


@pytest.mark.parametrize(
    "words", [["run", "--quantize", "8"], ["build", "-i", "i.npz", "-o", "m.tbc"], ["check", *INT8]]
)
def test_wrong_usage(files, words):
    files(PAIR, {"x": X}, {"w": W})
    done = tvmlite(*words, "m.tir")
    assert done.returncode == EXIT_USAGE
    assert "--quantize" in done.stderr
