"""The inputs of the zoo's models. Each is the same every time."""

from collections.abc import Callable

import numpy as np

from bench.models.photos import originals
from bench.tensors import Array


def photo(batch: int, channels: int, height: int, width: int) -> Array:
    picture = originals()[0].resize((width, height))
    pixels = np.asarray(picture, np.float32).transpose(2, 0, 1)[:channels] / 128 - 1
    return np.ascontiguousarray(np.broadcast_to(pixels, (batch, *pixels.shape)))


def noise(*shape: int) -> Array:
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def sound(*shape: int) -> Array:
    """A note with its overtones, over a hiss."""
    phases = 0.08 * np.arange(np.prod(shape)).reshape(shape)
    note = sum(np.sin(n * phases) / n for n in range(1, 9))
    return np.asarray(0.2 * note + 0.02 * noise(*shape), np.float32)


def tokens(dtype: str, vocabulary: int, *shape: int) -> Array:
    return np.random.default_rng(0).integers(1, vocabulary, shape).astype(dtype)


SIGNALS: dict[object, Callable[..., Array]] = {
    **{make.__name__: make for make in (photo, noise, sound, tokens)},
    "integers": lambda values: np.array(values, np.int64),
    "floats": lambda values: np.array(values, np.float32),
}


def make(recipes: list[tuple[object, ...]]) -> list[Array]:
    return [SIGNALS[name](*arguments) for name, *arguments in recipes]
