"""Matrix products."""

import numpy as np
import pytest
from arrays import FLOATS, INTEGERS, TOLERANCE, check_each, sample
from command import EXIT_REFUSED, EXIT_RUNTIME, assert_same, check, check_fails, main_of, run
from windows import call


def product(a, b):
    return (a.astype("float64") @ b.astype("float64")).astype(a.dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_sums_wrap(dtype):
    x, w = sample(dtype, 5, 7), sample(dtype, 3, 7)
    check("nn.dense(%x, %w)", x @ w.T, x=x, w=w)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("rows", "depth", "units"), [(1, 1, 1), (1, 300, 70), (261, 130, 67)])
def test_dense_across_block_edges(dtype, rows, depth, units):
    x, w = sample(dtype, rows, depth), sample(dtype, units, depth, seed=1)
    check_each({"nn.dense(%x, %w)": product(x, w.T)}, 10 * TOLERANCE[dtype], x=x, w=w)


@pytest.mark.parametrize("shape", [(6,), (2, 3, 4, 6), (0, 6)])
def test_dense_keeps_leading_axes(shape):
    x, w = sample("float32", *shape), sample("float32", 5, 6)
    check("nn.dense(%x, %w, units=5)", product(x, w.T), x=x, w=w)


def test_operands_are_cast_to_out_dtype():
    x, w = sample("uint8", 4, 300), sample("int8", 9, 300)
    cases = {
        call("nn.dense", "%x", "%w", out_dtype=dtype): x.astype(dtype) @ w.T.astype(dtype)
        for dtype in ("int16", "int32", "int64", "float64")
    }
    check_each(cases, x=x, w=w)


def test_bytes_that_cancel_are_still_true_as_bools():
    x, w = np.uint8([[1, 1], [0, 0]]), np.int8([[1, -1]])
    check_each({'nn.dense(%x, %w, out_dtype="bool")': np.array([[True], [False]])}, x=x, w=w)


def test_an_empty_sum_is_zero():
    x, w = np.ones((2, 0), "float32"), np.ones((3, 0), "float32")
    check("nn.dense(%x, %w)", np.zeros((2, 3), "float32"), x=x, w=w)


def test_nan_stays_in_its_row_and_column():
    x, w = sample("float32", 6, 5), sample("float32", 11, 5)
    x[2, 1], w[10, 4] = np.nan, np.inf
    check("nn.dense(%x, %w)", product(x, w.T), x=x, w=w)


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
@pytest.mark.parametrize(
    ("name", "a_batch", "b_batch"),
    [
        ("nn.matmul", (2,), ()),
        ("nn.batch_matmul", (3,), (3,)),
        ("nn.batch_matmul", (1,), (3,)),
        ("matmul", (2, 1, 3), (4, 1)),
    ],
)
def test_transposes_and_broadcasting(name, a_batch, b_batch, transpose_a, transpose_b):
    a, b = sample("float32", *a_batch, 5, 4), sample("float32", *b_batch, 4, 9)
    check(
        call(name, "%a", "%b", transpose_a=transpose_a, transpose_b=transpose_b),
        product(a, b),
        a=np.ascontiguousarray(a.swapaxes(-1, -2) if transpose_a else a),
        b=np.ascontiguousarray(b.swapaxes(-1, -2) if transpose_b else b),
    )


def test_matmul_takes_vectors():
    v, m = sample("int32", 4), sample("int32", 2, 4, 4)
    check_each(
        {"matmul(%v, %v)": v @ v, "matmul(%v, %m)": v @ m, "matmul(%m, %v)": m @ v}, v=v, m=m
    )


def test_units_give_the_weight_its_type():
    x, w = sample("float32", 2, 3), sample("float32", 4, 3)
    program = "def @main(%x: Tensor[(2, 3), float32], %w) { nn.dense(%x, %w, units=4) }"
    assert_same(run(program, {"x": x, "w": w}), product(x, w.T))


def test_threads_do_not_change_the_result():
    inputs = {"x": sample("float64", 300, 200), "w": sample("float64", 150, 200)}
    program = main_of("nn.dense(%x, %w)", inputs)
    one, three = (run(program, inputs, flags=["--threads", count]) for count in (1, 3))
    assert_same(one, three, 0, 0)


@pytest.mark.parametrize(
    ("body", "a_shape", "b_shape", "mentions"),
    [
        ("nn.dense(%a, %b)", (2, 3), (4, 5), "found 3 and 5"),
        ("nn.dense(%a, %b, units=7)", (2, 3), (4, 3), "units"),
        ("nn.dense(%a, %b)", (), (4, 3), "rank"),
        ("nn.dense(%a, %b)", (2, 3), (3,), "rank 2"),
        ("nn.batch_matmul(%a, %b)", (2, 3, 3), (4, 3, 3), "broadcast"),
        ("matmul(%a, %b, transpose_b=True)", (3,), (3,), "rank"),
    ],
)
def test_refusals(body, a_shape, b_shape, mentions):
    check_fails(body, EXIT_REFUSED, mentions, a=np.ones(a_shape), b=np.ones(b_shape))


def test_a_late_mismatch_is_a_run_time_error():
    a, b = np.ones((2, 3), "float32"), np.ones((4, 5), "float32")
    check_fails("nn.dense(%a, %b)", EXIT_RUNTIME, "found 3 and 5", dynamic=["a"], a=a, b=b)
