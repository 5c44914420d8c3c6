"""Named tensors: their files, their alignment and the distance between two results."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]

CACHE_LINE = 64


def load_tensors(path: Path) -> Tensors:
    with np.load(path) as archive:
        return dict(archive)


def save_tensors(path: Path, tensors: Tensors) -> None:
    np.savez(path, allow_pickle=False, **tensors)


def save_samples(folder: Path, samples: dict[str, Tensors]) -> None:
    """A sample's name is its path within the folder, without the suffix."""
    for name, tensors in samples.items():
        path = folder / f"{name}.npz"
        path.parent.mkdir(exist_ok=True)
        save_tensors(path, tensors)


def numbered(folder: str, samples: Iterable[Tensors]) -> dict[str, Tensors]:
    return {f"{folder}/{index:02}": sample for index, sample in enumerate(samples)}


def aligned(array: Array) -> Array:
    """A copy that starts on a cache line, so that no runtime is favoured by chance."""
    block = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, block, -block.ctypes.data % CACHE_LINE)
    copy[...] = array
    return copy


def alike(found: Iterable[Array], expected: Iterable[Array]) -> bool:
    return [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in expected]


def relative_error(found: Sequence[Array], expected: Sequence[Array]) -> float:
    """The worst difference in any output, as a share of that output's largest element.

    A NaN, or a different count, shape or dtype, gives infinity.
    """
    if not alike(found, expected):
        return np.inf
    errors = [np.abs(a - b).max() / np.abs(b).max() for a, b in zip(found, expected)]
    return float(np.nan_to_num(np.max(errors), nan=np.inf))


def rms_error(found: Sequence[Array], expected: Tensors) -> float:
    """The worst output's root-mean-square difference, as a share of its root mean square.

    Logits are centred first: their offset means nothing, and GPT-2's would hide any error.
    """
    if not alike(found, expected.values()):
        return np.inf
    errors = []
    for a, (name, b) in zip(found, expected.items()):
        if name == "logits":
            a, b = (x - x.mean(-1, keepdims=True) for x in (a, b))
        errors.append(np.sqrt(np.mean((a - b) ** 2) / np.mean(b**2)))
    return float(np.nan_to_num(np.max(errors), nan=np.inf))
