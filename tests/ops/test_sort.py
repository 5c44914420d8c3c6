"""Sorting, topk, searchsorted and unique."""

import numpy as np
import pytest
from arrays import NUMBERS, check_each, check_every_build, extremes, sample
from command import EXIT_REFUSED, EXIT_RUNTIME, check, check_fails


def order(x, axis, ascends=True):
    """Descending too, equal elements keep their order."""
    if ascends:
        return np.argsort(x, axis, kind="stable").astype("int32")
    return x.shape[axis] - 1 - np.flip(order(np.flip(x, axis), axis), axis)


def with_ties(dtype, *shape):
    values = np.concatenate([extremes(dtype), sample(dtype, 400)])
    return values[sample("uint32", *shape) % len(values)]


@pytest.mark.parametrize("dtype", NUMBERS)
def test_sorts_are_stable_with_nan_on_top(dtype):
    x = with_ties(dtype, 3, 3000, 2)
    cases = {}
    for axis in range(x.ndim):
        for ascends in (True, False):
            indices = order(x, axis, ascends)
            attributes = f"axis={axis}, is_ascend={ascends}"
            cases[f"argsort(%x, {attributes})"] = indices
            cases[f"sort(%x, {attributes})"] = np.take_along_axis(x, indices, axis)
            for k in (1, 5, 300, 2000) if axis == 1 else ():
                cases[f'topk(%x, k={k}, ret_type="indices", {attributes})'] = indices[:, :k]
    check_each(cases, x=x)


@pytest.mark.parametrize("dtype", ["bool", *NUMBERS])
def test_lengths_around_the_sorting_networks_blocks(dtype):
    lengths = [2, 7, 8, 9, 16, 17, 33, 63, 64, 65, 129, 200, 257, 1025, 4099]
    inputs, cases = {}, {}
    for length in lengths:
        x = inputs[f"x{length}"] = sample(dtype, 3, length)
        if dtype != "bool":
            # Only a row without NaN or -0 is sorted by its values alone.
            special = with_ties(dtype, length)
            x[1], x[2] = special, np.where((special == special) & (special != 0), special, 0)
        for ascends in (True, False):
            indices = order(x, 1, ascends)
            values = np.take_along_axis(x, indices, 1)
            arguments = f"%x{length}, is_ascend={ascends}"
            cases |= {f"sort({arguments})": values, f"argsort({arguments})": indices}
            for k in (1, 2):
                cases[f"topk({arguments}, k={k}).0"] = values[:, :k]
                cases[f"topk({arguments}, k={k}).1"] = indices[:, :k]
    check_every_build(cases, **inputs)


def test_zeros_keep_their_signs_in_order():
    x = np.tile(np.float32([0, -0.0, 1, -0.0, -1]), 9)
    expected = x[order(x, 0)].view("int32")
    check_every_build({'reinterpret(sort(%x), dtype="int32")': expected}, x=x)


def test_wide_keys_that_differ_only_in_their_lowest_bits():
    x = (sample("int64", 3, 1).repeat(700, 1) + sample("int8", 3, 700)).T.ravel()
    check_every_build({"argsort(%x)": order(x, 0), "sort(%x)": np.sort(x)}, x=x)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_a_row_that_is_long_enough_to_look_for_a_stop(dtype):
    x = sample(dtype, 300_007)
    check_every_build({"sort(%x)": np.sort(x)}, x=x)


def test_long_and_ordered_sequences():
    x = np.stack([sample("float64", 70_000), np.arange(70_000), np.zeros(70_000)])
    cases = {"argsort(%x)": order(x, 1), "topk(%x, k=3).1": order(x, 1, False)[:, :3]}
    check_each(cases, x=x)


def test_topk_where_a_sample_misleads():
    """A long list's cutoff is guessed from every 19th element here."""
    noise, ramp = sample("uint16", 5000).astype("int64"), np.arange(5000)
    is_sampled = ramp % 19 == 0
    lowest = np.full(5000, np.iinfo("int64").min)
    x = np.stack([noise, ramp, noise + 10**6 * is_sampled, noise % 2, lowest, ~lowest])
    cases = {
        f'topk(%x, k=300, ret_type="indices", is_ascend={ascends})': order(x, 1, ascends)[:, :300]
        for ascends in (True, False)
    }
    check_each(cases, x=x)


def test_topk_results():
    x = sample("float32", 2, 9)
    indices = order(x, 1, False)
    values = np.take_along_axis(x, indices, 1)
    check('topk(%x, k=2, dtype="int64")', [values[:, :2], indices[:, :2].astype("int64")], x=x)
    cases = {
        'topk(%x, k=0, ret_type="values")': values,
        'dyn.topk(%x, %k, ret_type="indices", dtype="float32")': indices[:, :4].astype("float32"),
    }
    check_each(cases, fixed=["k"], x=x, k=np.array([4]))


def test_refusals():
    x = sample("float32", 200)
    check_fails("topk(%x, k=201)", EXIT_REFUSED, "k to be at most 200", x=x)
    check_fails("dyn.topk(%x, %k)", EXIT_RUNTIME, "k to be at most 200", x=x, k=np.int64(201))
    check_fails('argsort(%x, dtype="int8")', EXIT_REFUSED, "holds the index 199", x=x)
    check_fails("searchsorted(%x, %y)", EXIT_REFUSED, "to be 2", x=x.reshape(2, -1), y=x[:, None])
    check_fails("unique(%x)", EXIT_REFUSED, "rank 1", x=x.reshape(2, -1))


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float32"])
def test_searchsorted(dtype):
    rows, values = np.sort(with_ties(dtype, 3, 301)), with_ties(dtype, 3, 200)
    each = np.stack([np.searchsorted(*pair, "right") for pair in zip(rows, values)])
    cases = {
        "searchsorted(%row, %values)": np.searchsorted(rows[0], values).astype("int32"),
        'searchsorted(%rows, %values, right=True, dtype="int64")': each,
        "searchsorted(%none, %values)": np.zeros(values.shape, "int32"),
    }
    check_each(cases, rows=rows, row=rows[0], none=rows[0, :0], values=values)


@pytest.mark.parametrize("is_sorted", [True, False])
@pytest.mark.parametrize("length", [0, 300])
def test_unique(is_sorted, length):
    x = sample("int8", length)
    items = x.tolist()
    distinct = sorted(set(items)) if is_sorted else list(dict.fromkeys(items))
    padding = [0] * (length - len(distinct))
    expected = [
        np.array(distinct + padding, "int8"),
        np.array([items.index(value) for value in distinct] + padding, "int32"),
        np.array([distinct.index(value) for value in items], "int32"),
        np.array([len(distinct)], "int32"),
        np.array([items.count(value) for value in distinct] + padding, "int32"),
    ]
    check(f"unique(%x, sorted={is_sorted}, return_counts=True)", expected, x=x)
