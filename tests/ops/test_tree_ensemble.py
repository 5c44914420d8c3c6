"""The operator's tables are checked whether they are constants, weights or inputs."""

import numpy as np
import pytest
from command import assert_same, attempt, main_of, run

X = np.float32([[0, 0], [2, 0], [2, np.nan], [np.nan, 9]])
TABLES = dict(
    roots=np.int32([0, -1]),
    features=np.int32([0, 1]),
    thresholds=np.float32([1, 5]),
    nan_goes_left=np.array([True, False]),
    children=np.int32([[-1, 1], [-2, -3]]),
    vote_starts=np.int32([0, 1, 1, 3]),
    targets=np.int32([0, 0, 1]),
    weights=np.float32([1, 10, 100]),
    base_values=np.float32([0, 0.5]),
)


def ways(tables):
    """A program, its inputs and its weights."""
    everything = dict(x=X, **tables)
    body = f"ml.tree_ensemble({', '.join(f'%{name}' for name in everything)})"
    yield main_of(body, everything), dict(x=X), tables
    yield main_of(body, everything), everything, None
    yield main_of(body, everything, dynamic=everything), everything, None


def test_scores():
    for way in ways(TABLES):
        assert_same(run(*way), np.float32([[2, 0.5], [1, 0.5], [11, 100.5], [2, 0.5]]))


@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_a_deep_subtree_that_many_trees_share_can_be_stopped(flags):
    """One row takes 10**10 steps."""
    count = 100_000
    children = np.repeat([*range(1, count), -1], 2).reshape(count, 2)
    tables = {name: np.zeros(count, TABLES[name].dtype) for name in list(TABLES)[:4]}
    way = next(ways(TABLES | tables | dict(children=np.int32(children))))
    done, _ = attempt(*way, flags=[*flags, "--timeout", 0.05])
    assert "timeout" in done.stderr


@pytest.mark.parametrize(
    "name, table, mentions",
    [
        ("roots", [2], "link to branch 2"),
        ("roots", [], "from 1 to"),
        ("children", [[-1, 0], [-2, -3]], "branch 0 to link to a later one"),
        ("children", [[-1, 1], [-2, -(2**31)]], "link to leaf 2147483647"),
        ("features", [0, -1], "no feature -1"),
        ("features", [0, 2], "at least 3 features"),
        ("vote_starts", [0, 2, 1, 3], "ascend from 0 to 3"),
        ("vote_starts", [0, 1, 1, 4], "ascend from 0 to 3"),
        ("targets", [0, 2, 1], "no target 2"),
        ("weights", [1], "weights to have 3"),
    ],
)
def test_damaged_tables(name, table, mentions):
    for way in ways(TABLES | {name: np.array(table, TABLES[name].dtype)}):
        done, _ = attempt(*way)
        assert done.returncode in (1, 3) and mentions in done.stderr, done.stderr
