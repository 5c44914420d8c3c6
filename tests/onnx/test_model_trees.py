"""Tree ensembles, beside a walk of the same trees in Python."""

import operator
from statistics import NormalDist

import numpy as np
import pytest
from command import assert_same, tvmlite
from onnx_model import (
    check_node,
    check_node_fails,
    graph,
    model,
    node,
    run_model,
    value,
)

ML = dict(domain="ai.onnx.ml")


def forest(mode, prefix, targets, weights):
    """A tree that tests feature 0 and then, if that fails, whether feature 1 is low; and a leaf."""
    votes = dict(treeids=[0, 0, 0, 1], nodeids=[1, 3, 4, 0], ids=targets, weights=weights)
    return dict(
        nodes_treeids=[0, 0, 0, 0, 0, 1],
        nodes_nodeids=[0, 1, 2, 3, 4, 0],
        nodes_modes=[f"BRANCH_{mode}", "LEAF", "BRANCH_LT", "LEAF", "LEAF", "LEAF"],
        nodes_featureids=[0, 0, 1, 0, 0, 0],
        nodes_values=[1.0, 0.0, 0.5, 0.0, 0.0, 0.0],
        nodes_truenodeids=[1, 0, 3, 0, 0, 0],
        nodes_falsenodeids=[2, 0, 4, 0, 0, 0],
        nodes_hitrates=[1.0] * 6,
        nodes_missing_value_tracks_true=[0, 0, 1, 0, 0, 0],
        **{f"{prefix}_{name}": values for name, values in votes.items()},
        **ML,
    )


SAMPLES = np.float32([[a, b] for a in (0, 1, 2, np.nan) for b in (0, 1, np.nan)])


def leaves(test):
    return np.where(test(SAMPLES[:, :1], 1), 0, np.where(SAMPLES[:, 1:] >= 0.5, 2, 1))


@pytest.mark.parametrize(
    "mode, test", dict(LEQ="le", LT="lt", GTE="ge", GT="gt", EQ="eq", NEQ="ne").items()
)
def test_tree_regressor(mode, test):
    options = forest(mode, "target", [0] * 4, [1.0, 2.0, 3.0, 10.0])
    expected = np.float32(leaves(getattr(operator, test)) + 111)
    check_node("TreeEnsembleRegressor", [SAMPLES], expected, base_values=[100.0], **options)


def test_trees_sum_float64_samples_votes_in_float64():
    options = forest("LT", "target", [0] * 4, [1.0, 2.0, 3.0, 2.0**30])
    expected = np.float32(leaves(operator.lt) + 1)
    inputs = [np.float64(SAMPLES)]
    check_node("TreeEnsembleRegressor", inputs, expected, base_values=[-(2.0**30)], **options)


@pytest.mark.parametrize("named", [0, 1])
def test_tree_classifier_with_votes_for_one_class(named):
    options = forest("LT", "class", [named] * 4, [0.0, 0.25, 0.5, 0.125])
    chance = np.float32(leaves(operator.lt) / 4 + 0.125)
    other = np.zeros_like(chance) if named else 1 - chance
    expected = [np.where(chance[:, 0] > 0.5, 8, 4), np.hstack([other, chance])]
    check_node("TreeEnsembleClassifier", [SAMPLES], expected, classlabels_int64s=[4, 8], **options)


def test_a_class_without_votes_does_not_win():
    options = forest("LT", "class", [1, 1, 1, 2], [-1.0, -2.0, -3.0, -2.5])
    voted = np.float32(-1 - leaves(operator.lt))
    scores = np.hstack([np.zeros_like(voted), voted, np.full_like(voted, -2.5)])
    expected = [np.where(voted[:, 0] > -2.5, 5, 6), scores]
    check_node(
        "TreeEnsembleClassifier", [SAMPLES], expected, classlabels_int64s=[4, 5, 6], **options
    )


@pytest.mark.parametrize(
    "mentions, change",
    [
        ("without cycles", dict(nodes_truenodeids=[1, 0, 0, 0, 0, 0])),
        ("no node 9 in tree 0", dict(nodes_truenodeids=[9, 0, 3, 0, 0, 0])),
        ("nodes_featureids to have 6", dict(nodes_featureids=[0])),
        ("no target 2", dict(n_targets=2, target_ids=[0, 1, 2, 0])),
        ("no target 1", dict(target_ids=[1] * 4)),
        ("no feature -1", dict(nodes_featureids=[-1] * 6)),
        ("2 base_values", dict(n_targets=2, base_values=[1.0])),
        ("post_transform", dict(post_transform="SQUARE")),
        ("at least 3 features", dict(nodes_featureids=[2] * 6)),
    ],
)
def test_damaged_trees_are_refused(mentions, change):
    options = {**forest("LT", "target", [0] * 4, [1.0] * 4), **change}
    check_node_fails("TreeEnsembleRegressor", [SAMPLES], mentions, **options)


TESTS = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne]
MODES = [f"BRANCH_{mode}" for mode in ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]]
EDGES = [-np.inf, -1.5, -0.0, 0.0, 2.0**-149, 0.1, 1.0, 2.0, np.inf, np.nan]
VOTE_LISTS = "treeids", "nodeids", "ids", "weights"
AGGREGATES = dict(SUM=sum, MIN=min, MAX=max)


def grow(random, features, depth, votes):
    """A leaf is a list of votes, and a branch (mode, feature, value, NaN's way, true, false)."""
    if depth == 0 or random.random() < 0.15:
        return votes()
    test = random.integers(6), random.integers(features), random.choice(EDGES), random.integers(2)
    return *test, *(grow(random, features, depth - 1, votes) for _ in range(2))


def walk(tree, row):
    while isinstance(tree, tuple):
        mode, feature, threshold, tracks, if_true, if_false = tree
        x = float(row[feature])
        tree = if_true if TESTS[mode](x, float(threshold)) or (tracks and x != x) else if_false
    return tree


def predict(trees, rows, targets, aggregate=sum):
    def scores(row):
        votes = [vote for tree in trees for vote in walk(tree, row)]
        return [aggregate([w for t, w in votes if t == i] or [0]) for i in range(targets)]

    return np.float32([scores(row) for row in rows])


def attributes_of(trees, prefix="target", spacing=1):
    nodes, votes = [], []

    def add(index, tree, numbers):
        number = next(numbers)
        row = [index, number, "LEAF", 0, 0, 0, 0]
        nodes.append((row, tree[2] if isinstance(tree, tuple) else 0))
        if isinstance(tree, tuple):
            row[2:] = MODES[tree[0]], tree[1], tree[3], *(add(index, t, numbers) for t in tree[4:])
        else:
            votes.extend((index, number, target, float(weight)) for target, weight in tree)
        return number

    for index, tree in enumerate(trees):
        add(index, tree, iter(range(0, 10**6, spacing)))
    rows, values = zip(*nodes)
    names = "treeids nodeids modes featureids missing_value_tracks_true truenodeids falsenodeids"
    return dict(
        **{f"nodes_{name}": column for name, column in zip(names.split(), zip(*rows))},
        **{f"{prefix}_{name}": column for name, column in zip(VOTE_LISTS, zip(*votes))},
        nodes_values_as_tensor=np.float64(values),
        **ML,
    )


def ensemble(rows, kind="Regressor", **attributes):
    outputs = "label scores" if kind == "Classifier" else "scores"
    nodes = [node(f"TreeEnsemble{kind}", "x", outputs, **attributes)]
    return model(graph(nodes, [value("x", rows.dtype, [None, rows.shape[1]])], outputs))


def plan_of(content, folder):
    (folder / "model.onnx").write_bytes(content)
    return tvmlite("dis", "--plan", folder / "model.onnx").stdout


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("features", [3, 400])  # few enough to convert in advance, and too many
@pytest.mark.parametrize("aggregate, most_votes", [("SUM", 1), ("SUM", 3), ("MIN", 2), ("MAX", 1)])
def test_random_trees_on_edge_values(dtype, features, aggregate, most_votes, tmp_path):
    random = np.random.default_rng(features + most_votes)

    def votes(tree):
        targets = random.permutation(3) if most_votes > 1 else [tree % 3]
        return [(t, random.integers(-9, 9)) for t in targets[: random.integers(most_votes + 1)]]

    trees = [grow(random, features, 5, lambda i=i: votes(i)) for i in range(19)]
    rows = random.choice(EDGES, (45, features)).astype(dtype)
    options = attributes_of(trees, spacing=most_votes)
    content = ensemble(rows, n_targets=3, aggregate_function=aggregate, **options)
    expected = predict(trees, rows, 3, AGGREGATES[aggregate])
    for flags in [], ["-O0"]:
        assert_same(run_model(content, dict(x=rows), flags), expected, 0, 0)
    holds_weights = (aggregate, most_votes) == ("SUM", 1)
    assert ("with weights" if holds_weights else "with lists") in plan_of(content, tmp_path)


def test_a_chain_of_equalities_is_searched_by_halves(tmp_path):
    """As LightGBM's categories are written: each link has its own copy of the true subtree."""
    tree, members = [(0, 5)], range(0, 120, 3)
    for member in members:
        tree = (4, 0, member, member == 6, (0, 1, 0.5, 0, [(0, 1)], [(0, 2)]), tree)
    rows = np.float32([[a, a % 2] for a in [*range(-1, 121), 3.5, np.nan]])
    content = ensemble(rows, **attributes_of([tree]))
    assert_same(run_model(content, dict(x=rows)), predict([tree], rows, 1))
    assert "8 deep" in plan_of(content, tmp_path)


def test_a_tied_vote_goes_to_the_first_class():
    """In float32, ten votes of a twentieth add up to more than a half."""
    trees = [[(0, i % 2 / 20)] for i in range(20)]
    options = attributes_of(trees, "class")
    expected = [np.array(["no"] * 12), np.full((12, 2), 0.5, np.float32)]
    check_node(
        "TreeEnsembleClassifier", [SAMPLES], expected, classlabels_strings=["no", "yes"], **options
    )


def test_a_margin_becomes_two_probabilities():
    options = forest("LT", "class", [0] * 4, [-40.0, 0.0, 0.25, 0.0])
    margins = np.array([-40, 0, 0.25])[leaves(operator.lt)]
    expected = [np.int64(margins[:, 0] > 0), np.float32(1 / (1 + np.exp(margins * [1, -1])))]
    options |= dict(classlabels_int64s=[0, 1], post_transform="LOGISTIC")
    check_node("TreeEnsembleClassifier", [SAMPLES], expected, atol=0, **options)


def test_two_base_values_for_one_score():
    options = forest("LT", "class", [0] * 4, [-1.0, 0.0, 1.0, 0.0])
    first = np.float32(leaves(operator.lt) - 0.5)
    expected = [np.where(first[:, 0] > 0, 8, 4), np.hstack([first, np.zeros_like(first)])]
    options |= dict(classlabels_int64s=[4, 8], base_values=[0.5, 0.25])
    check_node("TreeEnsembleClassifier", [SAMPLES], expected, **options)


@pytest.mark.parametrize(
    "transform, function, tolerance",
    [
        ("SOFTMAX", lambda s: np.exp(s) / np.exp(s).sum(), 1e-6),
        ("SOFTMAX_ZERO", lambda s: np.exp(s) * (s != 0) / np.exp(s[s != 0]).sum(), 1e-6),
        ("LOGISTIC", lambda s: 1 / (1 + np.exp(-s)), 1e-6),
        ("PROBIT", lambda s: [NormalDist().inv_cdf(p) if p else -np.inf for p in s], 2e-3),
    ],
)
def test_post_transforms(transform, function, tolerance):
    scores = np.float32([0.1, 0, 0.7])
    expected = np.float32([function(scores)])
    options = dict(
        inputs=[np.float32([[1]])], expected=expected, rtol=tolerance, post_transform=transform
    )
    trees = attributes_of([list(enumerate(2 * scores)), []])
    check_node(
        "TreeEnsembleRegressor", n_targets=3, aggregate_function="AVERAGE", **options, **trees
    )
    check_node("LinearRegressor", targets=3, coefficients=scores.tolist(), **options, **ML)


NUMBERED = dict(
    n_targets=2,
    tree_roots=[1, 2],
    nodes_modes=np.uint8([6, 0, 6]),
    nodes_featureids=[1, 0, 0],
    nodes_splits=np.float32([0, 1, 0]),
    membership_values=np.float32([1, 7, 1, np.nan, 2, np.nan]),
    nodes_missing_value_tracks_true=[1, 0, 0],
    nodes_trueleafs=[1, 1, 1],
    nodes_truenodeids=[0, 2, 1],
    nodes_falseleafs=[1, 0, 0],
    nodes_falsenodeids=[1, 0, 0],
    leaf_targetids=[0, 1, 1],
    leaf_weights=np.float32([1, 10, 100]),
    **ML,
)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_sets_and_shared_subtrees(dtype):
    shared = (4, 1, 1, 1, [(0, 1)], [(1, 10)])
    trees = [(0, 0, 1, 0, [(1, 100)], shared), (4, 0, 2, 0, [(1, 10)], shared)]
    expected = predict(trees, SAMPLES, 2).astype(dtype)
    check_node("TreeEnsemble", [SAMPLES.astype(dtype)], expected, **NUMBERED)


@pytest.mark.parametrize(
    "mentions, change",
    [
        ("no leaf 3", dict(nodes_truenodeids=[3, 2, 1])),
        ("no node 3", dict(tree_roots=[3])),
        ("no mode 7", dict(nodes_modes=np.uint8([7, 0, 0]))),
        ("without cycles", dict(nodes_falseleafs=[0, 0, 0])),
        ("membership_values for node 2", dict(membership_values=np.float32([1, np.nan]))),
        ("no aggregate_function 4", dict(aggregate_function=4)),
    ],
)
def test_damaged_numbered_trees_are_refused(mentions, change):
    check_node_fails("TreeEnsemble", [SAMPLES], mentions, **NUMBERED | change)


def test_memory_does_not_grow_with_the_rows():
    """The inputs and outputs take 10 MB, and another matrix of scores would take 8."""
    random = np.random.default_rng(0)
    trees = [
        (0, i % 2, random.normal(), 0, [(i % 20, -1)], [(i % 20, 1 + i / 64)]) for i in range(100)
    ]
    rows = random.normal(size=(100_000, 2)).astype(np.float32)
    options = dict(classlabels_int64s=list(range(20)), **attributes_of(trees, "class"))
    flags = ["--max-memory", "13M", "--threads", 2]
    labels, scores = run_model(ensemble(rows, "Classifier", **options), dict(x=rows), flags)
    expected = predict(trees, rows[::997], 20)
    assert_same([labels[::997], scores[::997]], [expected.argmax(1), expected], 0, 0)
