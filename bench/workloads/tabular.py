"""Tree ensembles and support vector machines, in the forms that their converters write.

The trees are grown on seeded points, so that rows take their branches as unevenly as in a trained
model, and no library needs installing.
"""

from collections import defaultdict
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from bench.tensors import Array
from bench.workloads.graph import ML_DOMAIN, Graph

POINTS = 4096


def _grow(graph: Graph, points: Array, leaves: int, depth: int) -> list[list[Any]]:
    """Nodes as [feature, threshold, left, right], where a leaf's left is 0.

    Large leaves are the likeliest to be split next.
    """
    nodes: list[list[Any]] = [[0, 0.0, 0, 0]]
    splittable = [(0, 0, np.arange(len(points)))]
    while splittable and len(nodes) < 2 * leaves - 1:
        few = graph.random.integers(len(splittable), size=3)
        index, level, held = splittable.pop(max(few, key=lambda i: len(splittable[i][2])))
        feature = int(graph.random.integers(points.shape[1]))
        values = points[held, feature]
        threshold = float(graph.random.choice(values, 2, replace=False).mean())
        nodes[index] = [feature, threshold, len(nodes), len(nodes) + 1]
        for part in held[values <= threshold], held[values > threshold]:
            if len(part) > 1 and level + 1 < depth:
                splittable.append((len(nodes), level + 1, part))
            nodes.append([0, 0.0, 0, 0])
    return nodes


def _forest(
    graph: Graph, features: int, trees: int, leaves: int, depth: int, mode: str
) -> tuple[dict[str, Any], list[tuple[int, int]]]:
    """The attributes of the nodes, and each leaf's tree and number."""
    points = graph.normal((POINTS, features))
    shapes = [_grow(graph, points, leaves, depth) for _ in range(min(trees, 16))]
    lists = defaultdict(list)
    found = []
    for tree in range(trees):
        # The features are alike, so a shape serves many trees.
        order = graph.random.permutation(features).tolist()
        for number, (feature, threshold, left, right) in enumerate(shapes[tree % len(shapes)]):
            row = dict(treeids=tree, nodeids=number, featureids=order[feature], values=threshold)
            row |= dict(truenodeids=left, falsenodeids=right)
            for name, value in {**row, "modes": mode if left else "LEAF"}.items():
                lists[f"nodes_{name}"].append(value)
            if not left:
                found.append((tree, number))
    return dict(lists), found


def _votes(
    prefix: str, leaves: list[tuple[int, int]], ids: Array, weights: Array
) -> dict[str, Any]:
    """`ids` and `weights` have a row for each leaf."""
    trees, numbers = np.repeat(leaves, ids.shape[1], axis=0).T
    lists = dict(treeids=trees, nodeids=numbers, ids=ids, weights=weights)
    return {f"{prefix}_{name}": values.ravel().tolist() for name, values in lists.items()}


def _finish(graph: Graph, kind: str, rows: int, features: int, **attributes: Any) -> Graph:
    """The rows are drawn last, so that each number of them meets the same model."""
    results = ["labels", "scores"] if kind.endswith("Classifier") else ["scores"]
    types = dict(labels=TensorProto.INT64, scores=TensorProto.FLOAT)
    graph.declared = [helper.make_tensor_value_info(name, types[name], None) for name in results]
    samples = [graph.input(rows, features)]
    graph.nodes.append(helper.make_node(kind, samples, results, domain=ML_DOMAIN, **attributes))
    return graph


def boosted(rows: int, features: int, trees: int, leaves: int, depth: int, classes: int) -> Graph:
    """A regressor if there are no classes. Its NaNs go either way, as XGBoost's do."""
    graph = Graph()
    nodes, found = _forest(graph, features, trees, leaves, depth, "BRANCH_LT")
    nodes["nodes_missing_value_tracks_true"] = graph.random.integers(
        2, size=len(nodes["nodes_modes"])
    ).tolist()
    ids = np.array(found)[:, :1] % (classes if classes > 2 else 1)
    weights = graph.normal(ids.shape, deviation=0.1)
    if not classes:
        votes = _votes("target", found, ids, weights)
        return _finish(
            graph, "TreeEnsembleRegressor", rows, features, n_targets=1, **nodes, **votes
        )
    # On a grid, sums are exact, so that no label depends on their rounding.
    nodes |= _votes("class", found, ids, np.round(weights * 4096) / 4096)
    nodes |= dict(
        classlabels_int64s=range(1, classes + 1),
        post_transform="SOFTMAX" if classes > 2 else "LOGISTIC",
    )
    return _finish(graph, "TreeEnsembleClassifier", rows, features, **nodes)


def random_forest(
    rows: int, features: int, trees: int, leaves: int, classes: int, pure: bool
) -> Graph:
    """Each leaf lists all the classes, as scikit-learn's do."""
    graph = Graph()
    nodes, found = _forest(graph, features, trees, leaves, POINTS, "BRANCH_LEQ")
    counts = graph.random.multinomial(1 if pure else 64, [1 / classes] * classes, len(found))
    ids = np.broadcast_to(np.arange(classes), counts.shape)
    nodes |= _votes("class", found, ids, counts / counts[0].sum() / trees)
    return _finish(
        graph,
        "TreeEnsembleClassifier",
        rows,
        features,
        classlabels_int64s=range(1, classes + 1),
        **nodes,
    )


def svm(
    rows: int, features: int, vectors: int, kernel: str, classes: int, probability: bool = False
) -> Graph:
    """A regressor if there are no classes."""
    graph = Graph()
    pairs = max(classes * (classes - 1) // 2, 1)
    attributes: dict[str, Any] = dict(
        kernel_type=kernel,
        kernel_params=[1 / features, 1.0, 3.0],
        support_vectors=graph.normal([vectors * features]).tolist(),
        coefficients=graph.normal([vectors * max(classes - 1, 1)], deviation=0.3).tolist(),
        rho=graph.normal([pairs]).tolist(),
    )
    if not classes:
        return _finish(graph, "SVMRegressor", rows, features, n_supports=vectors, **attributes)
    if probability:
        attributes |= dict(prob_a=[-2.0] * pairs, prob_b=[0.1] * pairs)
    attributes |= dict(
        classlabels_ints=range(1, classes + 1), vectors_per_class=[vectors // classes] * classes
    )
    return _finish(graph, "SVMClassifier", rows, features, **attributes)
