"""Real photographs, from those that scikit-image and scikit-learn ship and credit."""

from collections.abc import Sequence
from importlib.metadata import distribution
from itertools import cycle, islice

import numpy as np
from PIL import Image

from bench.tensors import Array

SIDE = 224
FILES = {
    ("scikit-image", "skimage/data"): [
        *("chelsea.png", "coffee.png", "astronaut.png", "rocket.jpg", "motorcycle_left.png"),
        *("camera.png", "coins.png", "brick.png", "grass.png", "clock_motion.png"),
    ],
    ("scikit-learn", "sklearn/datasets/images"): ["china.jpg", "flower.jpg"],
}


def originals() -> list[Image.Image]:
    return [
        Image.open(str(distribution(package).locate_file(f"{folder}/{name}"))).convert("RGB")
        for (package, folder), names in FILES.items()
        for name in names
    ]


def crop(photo: Image.Image, random: np.random.Generator) -> Array:
    """A square of at least 60% of the shorter side, as channels of values from 0 to 1."""
    side = min(photo.size) * random.uniform(0.6, 1)
    left, top = (random.uniform(0, length - side) for length in photo.size)
    square = photo.resize(
        (SIDE, SIDE), Image.Resampling.BICUBIC, (left, top, left + side, top + side)
    )
    return np.asarray(square, np.float64).transpose(2, 0, 1) / 255


def crops(count: int, seed: int, mean: Sequence[float], deviation: Sequence[float]) -> list[Array]:
    """Normalised batches of one, from each photograph in turn."""
    random = np.random.default_rng(seed)
    pixels = np.stack([crop(photo, random) for photo in islice(cycle(originals()), count)])
    normalised = (pixels - np.reshape(mean, (3, 1, 1))) / np.reshape(deviation, (3, 1, 1))
    return np.split(np.ascontiguousarray(normalised, np.float32), count)
