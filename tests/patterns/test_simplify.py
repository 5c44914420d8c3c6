"""Identities, and reshapes, transposes and arithmetic on shapes that are not needed."""

from random import Random

import numpy as np
import pytest
from arrays import sample
from command import EXIT_RUNTIME, attempt, check_fails, main_of, run
from patterns import check_becomes, check_values, declare, operators_in

X, W, B = sample("float32", 2, 3, 4), sample("float32", 4, 5), sample("float32", 5)


def shape(*sizes):
    """Each size is a number, or a tensor and an axis."""
    items = (
        f'take(shape_of({size[0]}, dtype="int64"), {size[1]})'
        if isinstance(size, tuple)
        else f"{size}i64"
        for size in sizes
    )
    return f"stack(({', '.join(items)},))"


@pytest.mark.parametrize(
    "body",
    [
        "1f * %x * 1f / 1f",
        'cast(copy(nn.dropout(%x).0), dtype="float32")',
        "concatenate((%x,), axis=1)",
        "strided_slice(%x, begin=[0], end=[9], axes=[2])",
        "transpose(transpose(%x, axes=[1, 2, 0]), axes=[2, 0, 1])",
        "squeeze(expand_dims(%x, axis=1), axis=[1])",
        "dyn.broadcast_to(%x, shape_of(exp(%x)))",
        "dyn.reshape(reshape(%x, newshape=[-1, 4]), shape_of(%x), allowzero=True)",
    ],
)
def test_identities(body):
    check_becomes("", body, X, {"x": "?, ?, 4"}, x=X)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%x * full(1f, shape=[1, 1, 1, 1])", X[None]),
        ("strided_slice(%x, begin=[-1], end=[-9], strides=[-1], axes=[2])", X[..., ::-1]),
        ("transpose(transpose(%x, axes=[1, 2, 0]), axes=[1, 2, 0])", X.transpose(2, 0, 1)),
        ("power(%x, 2f)", X * X),
    ],
)
def test_what_is_nearly_an_identity(body, expected):
    assert sum(check_values(body, expected, x=X).values()) == 1


def test_adding_zero_still_clears_the_sign_of_zero():
    inputs = {"x": np.array([-0.0], "float32")}
    assert not np.signbit(run(main_of("%x + 0f", inputs), inputs)[0])


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("nn.matmul", "nn.dense(%x, transpose(%w))"),
        ("matmul", "matmul(%x, transpose(%w), transpose_b=True)"),
        ("matmul", "matmul(transpose(%x, axes=[0, 2, 1]), %w, transpose_a=True)"),
        ("matmul", "reshape(matmul(reshape(%x, newshape=[6, 4]), %w), newshape=[2, 3, 5])"),
    ],
)
def test_products_absorb_transposes_and_reshapes(name, body):
    check_becomes(name, body, X @ W, x=X, w=W)


ZERO_CHECK = "shape_of take cast require"
FLAT_LAYER = "nn.bias_add(matmul(reshape(%x, newshape=[-1, 4]), %w), %b)"


def test_reshapes_around_a_layer_cancel_for_any_size():
    body = f"dyn.reshape({FLAT_LAYER}, {shape(('%x', 0), ('%x', 1), 5)})"
    dims = {"x": "?, ?, 4"}
    check_becomes(f"matmul add {ZERO_CHECK}", body, X @ W + B, dims, x=X, w=W, b=B)
    check_becomes("matmul add", body[:-1] + ", allowzero=True)", X @ W + B, dims, x=X, w=W, b=B)


def test_equal_names_are_equal_sizes_and_question_marks_are_not():
    body = f"nn.relu(dyn.reshape({FLAT_LAYER}, {shape(('%y', 0), ('%y', 1), 5)}, allowzero=True))"
    expected = np.maximum(X @ W + B, 0)
    dims = {"x": "m, n, 4", "y": "m, n"}
    check_becomes("matmul add nn.relu", body, expected, dims, x=X, w=W, b=B, y=X[..., 0])
    dims = {"x": "?, ?, 4", "y": "?, ?"}
    left = check_values(body, expected.reshape(3, 2, 5), dims, x=X, w=W, b=B, y=X[..., 0].T)
    assert left["dyn.reshape"] == 1


def test_a_size_that_stays_in_place_needs_no_arithmetic():
    body = f"let %y = exp(%x); dyn.reshape(%y, {shape(('%y', 0), ('%x', 1), -1, 2)})"
    check_becomes("exp reshape", body, np.exp(X).reshape(2, 3, 2, 2), {"x": "?, ?, 4"}, x=X)


def test_a_size_that_may_be_broadcast_is_read_from_the_result():
    body = "dyn.broadcast_to(%y, shape_of(%x + %y))"
    dims = {"x": "?, 3, 4", "y": "?, 3, 4"}
    assert check_values(body, X[[0, 0]], dims, x=X, y=X[:1])["dyn.broadcast_to"]


def test_a_size_of_zero_still_copies_a_dimension():
    body = f"""let %y = dyn.reshape(%x, {shape(("%e", 0), 12)});
      dyn.full(1f, stack((take(shape_of(%y, dtype="int64"), 0),)))"""
    check_values(body, np.ones(2), {"x": "?, 3, 4", "e": "?"}, x=X, e=B[:0])


@pytest.mark.parametrize(("ends", "order"), [((0, 1, 3, 2), (0, 1, 3, 2)), ((1, 0, 3, 2), None)])
def test_the_last_axes_swapped_while_flat(ends, order):
    x = sample("float32", 2, 3, 5, 4)
    flat = f"dyn.reshape(%x, {shape(-1, ('%x', 2), 4)})"
    body = f"dyn.reshape(transpose({flat}, axes=[0, 2, 1]), {shape(*(('%x', i) for i in ends))})"
    expected = x.swapaxes(2, 3).reshape([x.shape[i] for i in ends])
    left = check_values(body, expected, {"x": "?, ?, ?, 4"}, x=x)
    assert ("dyn.reshape" not in left) == bool(order)


@pytest.mark.parametrize(("heads", "is_swap"), [(3, True), (2, False)])
def test_the_last_axes_swapped_while_flat_with_an_inferred_batch(heads, is_swap):
    x = sample("float32", 2, 3, 5, 4)
    swapped = "transpose(reshape(%x, newshape=[-1, 5, 4]), axes=[0, 2, 1])"
    body = f"reshape({swapped}, newshape=[-1, {heads}, 4, 5])"
    left = check_values(body, x.swapaxes(2, 3).reshape(-1, heads, 4, 5), {"x": "?, 3, 5, 4"}, x=x)
    assert (left == {"transpose": 1}) == is_swap


def test_a_reshape_that_may_fail_is_kept():
    body = "reshape(reshape(%x, newshape=[7]), newshape=[-1, 1])"
    check_fails(body, EXIT_RUNTIME, "as many elements", ["x"], x=X)


def test_a_reshape_before_a_product_that_may_fail_is_kept():
    flat = "matmul(reshape(%x, newshape=[7, 4]), %w)"
    body = f"dyn.reshape({flat}, {shape(('%x', 0), ('%x', 1), 5)}, allowzero=True)"
    program = declare(body, {"x": X, "w": W}, {"x": "?, ?, 4"})
    assert "as many elements" in attempt(program, {"x": X, "w": W})[0].stderr


@pytest.mark.parametrize(
    ("flat", "ends", "length"),
    [
        ((7, ("%x", 2), 4), (("%x", 0), 3, 4, ("%x", 2)), 5),
        ((-1, ("%x", 2), 4), (("%x", 0), 3, 4, ("%x", 2)), 0),
        ((-1, 5, 4), (7, 3, 4, 5), 5),
    ],
)
def test_reshapes_around_a_swap_that_may_fail_still_do(flat, ends, length):
    inputs = {"x": sample("float32", 2, 3, length, 4)}
    swapped = f"transpose(dyn.reshape(%x, {shape(*flat)}), axes=[0, 2, 1])"
    dims = {"x": "?, 3, 5, 4" if flat[1] == 5 else "?, 3, ?, 4"}
    program = declare(f"dyn.reshape({swapped}, {shape(*ends)})", inputs, dims)
    assert attempt(program, inputs)[0].returncode == EXIT_RUNTIME


def test_a_length_of_zero_still_fails_when_the_reshapes_around_a_layer_cancel():
    inputs = {"x": X[:, :0], "w": W, "b": B}
    body = f"dyn.reshape({FLAT_LAYER}, {shape(('%x', 0), ('%x', 1), 5)})"
    for flags in (["-O0"], []):
        done, _ = attempt(declare(body, inputs, {"x": "?, ?, 4"}), inputs, flags=flags)
        assert "as many elements" in done.stderr


@pytest.mark.parametrize(
    "body",
    ["dyn.broadcast_to(%b, shape_of(%y))", "expand(%b, shape_of(%y))", "broadcast_to_like(%b, %y)"],
)
def test_a_broadcast_that_may_fail_is_kept(body):
    check_fails(body, EXIT_RUNTIME, "broadcast", ["y"], b=B, y=B[:3])


def test_a_long_chain_of_views_takes_linear_time():
    lines = "".join(
        f"%{i + 1} = reshape(%{i}, newshape=[-1, {2 + i % 2}]);\n" for i in range(20000)
    )
    program = f"def @main(%x: Tensor[(6, 6), float32]) {{ %0 = exp(%x);\n{lines} %20000 }}"
    assert operators_in(program) == {"exp": 1, "reshape": 1}


def test_a_broadcast_that_repeats_nothing_outlives_its_operand():
    body = "let %y = dyn.broadcast_to(exp(%x), shape_of(%z)); (%y, negative(%x), %y + %y)"
    expected = np.exp(X[None]), -X, 2 * np.exp(X[None])
    check_values(body, expected, {"x": "?, 3, 4", "z": "1, ?, 3, 4"}, x=X, z=X[None])


def random_step(random, values):
    """An operation on earlier values, whose sizes it reads at run time, and NumPy's result."""
    (a, x), (b, y) = (random.choice(list(values.items())) for _ in range(2))
    order = random.sample(range(x.ndim), x.ndim)
    sizes = shape(*((a, axis) for axis in order))
    choices = [
        (f"transpose({a}, axes={order})", lambda: x.transpose(order)),
        (f"dyn.reshape({a}, {sizes}, allowzero=True)", lambda: x.reshape(x.transpose(order).shape)),
        (f"dyn.reshape({a}, shape_of({b}), allowzero=True)", lambda: x.reshape(y.shape)),
        (f"reshape({a}, newshape=[-1, 3])", lambda: x.reshape(-1, 3)),
        (f"dyn.broadcast_to({a}, shape_of({b}))", lambda: np.broadcast_to(x, y.shape)),
        (f"expand({a}, shape_of({b}))", lambda: x + 0 * y),
        (f"{a} + {b}", lambda: x + y),
        (f"nn.relu(matmul({a}, {b}))", lambda: np.maximum(x @ y, 0)),
    ]
    text, compute = random.choice(choices)
    try:
        return text, compute()
    except ValueError:
        return random_step(random, values)


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_on_sizes_that_only_happen_to_agree(seed):
    random = Random(seed)
    sizes = [1, 2, 3, 3] + [0] * (seed % 3 == 0)
    inputs = {
        name: sample("float64", random.choice(sizes), random.choice(sizes), 3, seed=i) / 4
        for i, name in enumerate("xyz")
    }
    values = {f"%{name}": array for name, array in inputs.items()}
    body = ""
    for i in range(60):
        text, values[f"%v{i}"] = random_step(random, values)
        body += f"let %v{i} = {text};\n"
    kept = random.sample(list(values), 20)
    expected = tuple(values[name] for name in kept)
    check_values(f"{body}({', '.join(kept)})", expected, dict.fromkeys(inputs, "?, ?, 3"), **inputs)


ROW_SUMS = "sum(%x, axis=[2], keepdims=True)"


@pytest.mark.parametrize(
    ("broadcast", "dims"),
    [
        (f"broadcast_to({ROW_SUMS}, shape=[2, 3, 4])", "2, 3, 4"),
        (f"broadcast_to_like({ROW_SUMS}, %x)", "?, ?, ?"),
        (f"dyn.broadcast_to({ROW_SUMS}, shape_of(%x))", "?, ?, ?"),
    ],
)
def test_an_elementwise_operator_broadcasts_by_itself(broadcast, dims):
    expected = X * X.sum(2, keepdims=True)
    check_becomes("sum multiply", f"%x * {broadcast}", expected, {"x": dims}, x=X)


def test_a_broadcast_stays_if_it_adds_sizes_or_can_fail():
    x = X[:1]
    wider = "%x * broadcast_to(%y, shape=[2, 3, 4])"
    check_becomes("broadcast_to multiply", wider, (x * W[:, 0]).repeat(2, 0), x=x, y=W[:, 0])
    inputs = {"x": x, "y": X}
    program = declare("%x * broadcast_to_like(%y, %x)", inputs, {"x": "?, 3, 4", "y": "?, 3, 4"})
    assert attempt(program, inputs)[0].returncode == EXIT_RUNTIME
