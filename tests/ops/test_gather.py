"""Operators that read elements at given indices."""

import numpy as np
import pytest
from arrays import INTEGERS, check_each, sample
from command import EXIT_REFUSED, EXIT_RUNTIME, check_fails


def indices(size, *shape):
    """From -size to size - 1."""
    return sample("int64", *shape) % (2 * size) - size


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "float64"])
def test_take(dtype):
    x, i = sample(dtype, 4, 5, 13), indices(4, 2, 3)
    cases = {}
    for axis in [None, 0, 1, -1]:
        cases[f'take(%x, %i, axis={axis}, mode="fast")'] = x.take(i, axis)
        cases[f"take(%x, %far, axis={axis})"] = x.take(i * 9, axis, mode="clip")
        cases[f'take(%x, %far, axis={axis}, mode="wrap")'] = x.take(i * 9, axis, mode="wrap")
        cases[f"take(%x, 2, axis={axis})"] = x.take(2, axis)
    rows = indices(13, 4, 2)
    batched = np.stack([x[b].take(rows[b], 1) for b in range(4)])
    cases['take(%x, %rows, batch_dims=1, axis=2, mode="fast")'] = batched
    cases["take(%x, %none, axis=1)"] = x[:, :0]
    check_each(cases, x=x, i=i, far=i * 9, rows=rows, none=indices(1, 0))


def test_many_indices_just_outside_the_axis():
    x, i = sample("float32", 11, 9), np.resize(np.arange(-11, 22), 700)
    cases = {
        "take(%x, %i, axis=0)": x.take(i, 0, mode="clip"),
        'take(%x, %i, axis=0, mode="wrap")': x.take(i, 0, mode="wrap"),
        'take(%x, minimum(%i, 10i64), axis=0, mode="fast")': x[np.minimum(i, 10)],
    }
    check_each(cases, x=x, i=i)
    low = np.where(i == 21, -12, np.minimum(i, 10))
    check_fails('take(%x, %i, axis=0, mode="fast")', EXIT_RUNTIME, "index -12", x=x, i=low)


@pytest.mark.parametrize("inner", [1, 3])
def test_few_columns_of_many_rows(inner):
    x, i = sample("float32", 700, 5, inner), np.int64([4, 0, 4])
    check_each({"take(%x, %i, axis=1)": x[:, i]}, x=x, i=i)


def test_extreme_indices_of_every_dtype():
    x = sample("float32", 7)
    inputs = {t: np.array([np.iinfo(t).min, 3, np.iinfo(t).max], t) for t in INTEGERS}
    cases = {}
    for name, i in inputs.items():
        cases[f"take(%x, %{name})"] = x[[0, 3, 6]]
        cases[f'take(%x, %{name}, mode="wrap")'] = x[[index % 7 for index in i.tolist()]]
    check_each(cases, x=x, **inputs)


def test_large_gathers():
    x, many, few = sample("float32", 3, 70001), indices(70001, 3, 50000), indices(3, 4)
    cases = {
        'take(%x, %few, axis=0, mode="fast")': x[few],
        'take(%x, %many, axis=1, mode="fast")': x[:, many],
        "gather(%x, %many, axis=1)": np.take_along_axis(x, many, 1),
    }
    check_each(cases, x=x, many=many, few=few)


def test_gather():
    x, i = sample("int16", 4, 5, 6), indices(4, 3, 4, 5)
    cases = {
        "gather(%x, %i, axis=0)": np.take_along_axis(x[:, :4, :5], i, 0),
        "gather(%x, %i, axis=1)": np.take_along_axis(x[:3, :, :5], i, 1),
        "gather(%x, %i, axis=-1)": np.take_along_axis(x[:3, :4], i, 2),
    }
    check_each(cases, x=x, i=i)


def test_coordinates():
    x, i, column = sample("float32", 4, 5, 6), indices(4, 2, 4, 3), indices(5, 4, 1)
    cases = {
        "gather_nd(%x, %i, index_rank=2)": x[i[0], i[1]],
        "gather_nd(%x, %i, batch_dims=1, index_rank=2)": x[np.arange(4)[:, None], i[0], i[1]],
        "adv_index((%x, %i))": x[i],
        "adv_index((%x, %i, %column, 2))": x[i, column, 2],
    }
    check_each(cases, x=x, i=i, column=column)


@pytest.mark.parametrize(
    "body, status, mentions",
    [
        ('take(%x, %i, axis=1, mode="fast")', EXIT_RUNTIME, "index 3 is outside axis 1 of size 3"),
        ("gather(%x, negative(%i), axis=0)", EXIT_RUNTIME, "index -3 is outside axis 0 of size 2"),
        ("gather_nd(%x, %i)", EXIT_RUNTIME, "index 3 is outside axis 1 of size 3"),
        ("adv_index((%x, %i))", EXIT_RUNTIME, "index 3 is outside axis 0 of size 2"),
        ('take(%x, %huge, mode="fast")', EXIT_RUNTIME, "index 18446744073709551615 is outside"),
        ("take(zeros(shape=[0]), %i)", EXIT_REFUSED, "no elements"),
        ("take(%x, %i, axis=0, batch_dims=1)", EXIT_REFUSED, "batch_dims"),
        ("gather(%x, tile(%i, reps=[2, 1]), axis=1)", EXIT_REFUSED, "fit within"),
        ("gather_nd(%x, %i, batch_dims=1)", EXIT_REFUSED, "index rows"),
        ("adv_index((%x, %x))", EXIT_REFUSED, "integer dtype"),
    ],
)
def test_errors(body, status, mentions):
    x, i = sample("float32", 2, 3), np.int32([[0, 1], [3, 4]])
    check_fails(body, status, mentions, x=x, i=i, huge=np.uint64(2**64 - 1))


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
def test_many_indices_on_every_axis(dtype):
    x = sample(dtype, 11, 11, 131)
    near = sample("int64", 9, 11, 127) % 11
    # Most chunks of these hold no negative index.
    mixed = np.where(sample("uint16", *near.shape) < 64, near - 11, near).astype("int32")
    cases = {"take(%x, %near)": x.take(near), 'take(%x, %mixed, mode="wrap")': x.take(mixed)}
    for axis in range(x.ndim):
        corner = x[tuple(slice(None if i == axis else n) for i, n in enumerate(near.shape))]
        cases[f"gather(%x, %near, axis={axis})"] = np.take_along_axis(corner, near, axis)
        cases[f"gather(%x, %mixed, axis={axis})"] = np.take_along_axis(corner, mixed, axis)
    check_each(cases, x=x, near=near, mixed=mixed)
    near[8, 3, 100] = 11
    message = "index 11 is outside axis 1"
    check_fails("gather(%x, %near, axis=1)", EXIT_RUNTIME, message, x=x, near=near)
