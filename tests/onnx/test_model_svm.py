"""Support vector machines and linear classifiers, beside their definitions in float64."""

import os
from itertools import combinations

import numpy as np
import pytest
from command import assert_same, tvmlite
from onnx_model import check_node, check_node_fails, graph, model, node, run_model, value

ML = dict(domain="ai.onnx.ml")
GAMMA, COEF0, DEGREE = 0.125, 0.5, 3.0
KERNELS = dict(
    LINEAR=lambda x, v: x @ v.T,
    POLY=lambda x, v: (GAMMA * x @ v.T + COEF0) ** DEGREE,
    RBF=lambda x, v: np.exp(-GAMMA * ((x[:, None] - v) ** 2).sum(-1)),
    SIGMOID=lambda x, v: np.tanh(GAMMA * x @ v.T + COEF0),
)


def machine(kernel, counts, features=7, offset=0):
    """Rows, their decisions and the attributes."""
    random = np.random.default_rng(len(counts))
    spread = (7 / features) ** 0.5
    x, vectors = (
        np.float32(random.normal(offset, spread, (n, features))) for n in (53, sum(counts))
    )
    weights = np.float32(random.normal(0, 0.1, (max(len(counts) - 1, 1), sum(counts))))
    values = KERNELS[kernel](np.float64(x), np.float64(vectors))
    owner = np.repeat(range(len(counts)), counts)
    pairs = [
        weights[j - 1] * (owner == i) + weights[i] * (owner == j)
        for i, j in combinations(range(len(counts)), 2)
    ] or weights
    rho = np.float32(random.normal(0, 0.1, len(pairs)))
    lists = dict(support_vectors=vectors, coefficients=weights, rho=rho)
    attributes = {name: array.ravel().tolist() for name, array in lists.items()}
    attributes |= dict(kernel_type=kernel, kernel_params=[GAMMA, COEF0, DEGREE], **ML)
    return x, values @ np.transpose(pairs) + rho, attributes


def winners(decisions, classes):
    first, second = np.transpose(list(combinations(range(classes), 2)))
    return np.array([np.bincount(row).argmax() for row in np.where(decisions > 0, first, second)])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("counts", [[3, 2], [150, 0, 131, 22]])
def test_classifier(kernel, counts, tmp_path, monkeypatch):
    x, decisions, options = machine(kernel, counts)
    labels = np.arange(len(counts)) + 5
    scores = np.hstack([-decisions, decisions]) if len(counts) == 2 else decisions
    options |= dict(vectors_per_class=counts, classlabels_ints=labels.tolist())
    nodes = [node("SVMClassifier", "x", "y z", **options)]
    content = model(graph(nodes, [value("x", x.dtype, [None, 7])], "y z"))
    expected = [labels[winners(decisions, len(counts))], np.float32(scores)]
    for flags, simd in (["-O0"], ""), ([], os.environ.get("TVMLITE_SIMD", "")), ([], "avx2"):
        monkeypatch.setenv("TVMLITE_SIMD", simd)
        assert_same(run_model(content, dict(x=x), flags), expected, atol=2e-5)
    (tmp_path / "model.onnx").write_bytes(content)
    assert "gemm, weights float32" in tvmlite("dis", "--plan", tmp_path / "model.onnx").stdout


def test_probabilities_are_near_the_best_fit_to_those_of_the_pairs():
    counts = [4, 5, 6]
    x, decisions, options = machine("RBF", counts)
    chances = []
    for row in 1 / (1 + np.exp(-9 * decisions + 0.5)):
        wins = np.zeros((3, 3))
        wins[np.triu_indices(3, 1)] = row
        wins += np.tril(1 - wins.T, -1)
        solution = np.linalg.solve(np.diag((wins**2).sum(0)) - wins * wins.T + 1, np.ones(3))
        chances.append(solution / solution.sum())
    options |= dict(vectors_per_class=counts, prob_a=[-9.0] * 3, prob_b=[0.5] * 3)
    expected = [np.array(list("abc"))[winners(decisions, 3)], np.float32(chances)]
    check_node(
        "SVMClassifier", [x], expected, atol=4e-3, classlabels_strings=list("abc"), **options
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_regressor(kernel):
    x, decisions, options = machine(kernel, [40])
    check_node("SVMRegressor", [x], np.float32(decisions), atol=1e-5, n_supports=40, **options)
    signs = np.float32(np.sign(decisions))
    check_node("SVMRegressor", [x[0]], signs[:1], n_supports=40, one_class=1, **options)


@pytest.mark.parametrize("features", [3, 300])
def test_distances_keep_their_digits_far_from_zero(features):
    x, decisions, options = machine("RBF", [20], features, offset=10_000)
    check_node("SVMRegressor", [x], np.float32(decisions), n_supports=20, **options)


def test_a_machine_without_vectors_is_linear():
    x = np.float32([[1, 2], [-3, 1]])
    options = dict(coefficients=[1.0, 0.0, 0.0, 1.0, -1.0, 0.0], rho=[0.5], **ML)
    scores = np.float32([[1.5, 2.5, -0.5], [-2.5, 1.5, 3.5]])
    check_node(
        "SVMClassifier", [x], [np.int64([8, 9]), scores], classlabels_ints=[7, 8, 9], **options
    )
    options["coefficients"] = [2.0, 1.0]
    check_node("SVMRegressor", [x], np.float32([[4.5], [-4.5]]), **options)


@pytest.mark.parametrize(
    "mentions, change",
    [
        ("to suit 6 vectors", dict(vectors_per_class=[3, 3])),
        ("cannot have -1", dict(vectors_per_class=[6, -1])),
        ("vectors_per_class for each", dict(classlabels_ints=[0, 1, 2])),
        ("prob_b to have 1", dict(prob_a=[1.0])),
        ("number of features", dict(support_vectors=[1.0] * 5)),
    ],
)
def test_damaged_machines_are_refused(mentions, change):
    x, _, options = machine("RBF", [3, 2])
    options |= dict(vectors_per_class=[3, 2], classlabels_ints=[0, 1]) | change
    check_node_fails("SVMClassifier", [x], mentions, **options)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC"])
def test_a_linear_classifier_with_one_score(transform):
    x = np.float32([[-1], [0.25]])
    second = 1 / (1 + np.exp(-x)) if transform == "LOGISTIC" else x
    expected = [np.array(["no", "yes"]), np.hstack([1 - second, second])]
    options = dict(coefficients=[1.0], intercepts=[0.0], classlabels_strings=["no", "yes"], **ML)
    check_node("LinearClassifier", [x], expected, post_transform=transform, **options)
