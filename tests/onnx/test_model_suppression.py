"""NonMaxSuppression on thousands of boxes, where it ranks lazily and skips distant boxes."""

import numpy as np
import pytest
from onnx_model import check_node

COUNT = 1500


def survivors(boxes, scores, limit, overlap, lowest):
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    rest = np.argsort(-scores, kind="stable")
    rest, kept = rest[scores[rest] > lowest], []
    with np.errstate(all="ignore"):
        area = np.prod(high - low, axis=1)
        while len(rest) and len(kept) < limit:
            best, rest = rest[0], rest[1:]
            sides = np.minimum(high[best], high[rest]) - np.maximum(low[best], low[rest])
            shared = np.prod(np.maximum(sides, 0), axis=1)
            rest = rest[~(shared / (area[best] + area[rest] - shared) > np.float32(overlap))]
            kept.append(best)
    return kept


def scattered(random, field=(100, 100), side=8):
    corners = random.uniform(0, field, (COUNT, 2))
    return np.hstack([corners, corners + random.uniform(-side, side, (COUNT, 2))])


def with_wild_values(random):
    boxes = scattered(random)
    boxes.flat[random.choice(boxes.size, 60)] = [np.nan, np.inf, -np.inf] * 20
    return boxes


LAYOUTS = {
    "scattered": scattered,
    "crowded": lambda random: scattered(random, (4, 4), 2) + [0, 0, 9, 9],
    "in_a_row": lambda random: scattered(random, (1, 900)),
    "classes_apart": lambda random: (
        scattered(random, (20, 20)) + 37 * random.integers(30, size=(COUNT, 1))
    ),
    "touching": lambda random: scattered(random, (60, 60), 4).round(),
    "a_few_huge": lambda random: scattered(
        random, side=random.choice([3, 200], (COUNT, 1), p=[0.97, 0.03])
    ),
    "wild": with_wild_values,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("limit, overlap", [(2**63 - 1, 0.3), (300, 0), (20, 0.5)])
def test_suppression_of_many_boxes(layout, limit, overlap):
    random = np.random.default_rng(1)
    boxes = np.float32([LAYOUTS[layout](random) for _ in range(2)])
    scores = np.float32(random.integers(0, 500, (2, 3, COUNT)) / 500)  # with ties
    scores[:, :, 5] = np.nan
    lowest = np.float32([0.1])
    expected = [
        [batch, group, index]
        for batch, group in np.ndindex(2, 3)
        for index in survivors(boxes[batch], scores[batch, group], limit, overlap, lowest)
    ]
    inputs = [boxes, scores, np.int64([limit]), np.float32([overlap]), lowest]
    check_node("NonMaxSuppression", inputs, np.int64(expected))
