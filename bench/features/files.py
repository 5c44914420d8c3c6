"""Loading and saving each format of tensor file."""

import os
import struct
from collections.abc import Callable
from ctypes import byref, c_void_p
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy

from bench.features.contest import Feature, Host, timed
from bench.runtimes.interface import Timer
from bench.tensors import Tensors, load_tensors, save_tensors


@dataclass(frozen=True)
class Format:
    extension: str
    save: Callable[[Path, Tensors], object]
    load: Callable[[Path], object] | None = None
    peer: str = ""


def save_params(path: Path, tensors: Tensors) -> None:
    """TVM's format, for float32 vectors."""
    parts = [struct.pack("<3Q", 0xF7E58D4F05049CB7, 0, len(tensors))]
    parts += [struct.pack("<Q", len(name)) + name.encode() for name in tensors]
    parts.append(struct.pack("<Q", len(tensors)))
    for x in tensors.values():
        header = 0xDD5E40F096B4A13F, 0, 1, 0, 1, 2, 32, 1, x.size, x.nbytes
        parts += [struct.pack("<2Q3i2BH2q", *header), x.tobytes()]
    path.write_bytes(b"".join(parts))


NPY = Format("npy", lambda path, tensors: np.save(path, tensors["x"]), np.load, "numpy")
NPZ = Format("npz", save_tensors, load_tensors, "numpy")
DEFLATED = Format(
    "npz", lambda path, x: np.savez_compressed(path, allow_pickle=False, **x), load_tensors, "numpy"
)
SAFETENSORS = Format(
    "safetensors",
    lambda path, tensors: safetensors.numpy.save_file(tensors, path),
    safetensors.numpy.load_file,
    "safetensors",
)
PARAMS = Format("params", save_params)


def large(megabytes: int) -> Tensors:
    return {"x": np.random.default_rng(0).random(megabytes * 250_000, np.float32)}


def many(count: int) -> Tensors:
    return {f"layer{i}.weight": np.full(16, i, np.float32) for i in range(count)}


def read(host: Host, path: Path) -> c_void_p:
    value = c_void_p()
    host.api.tl_tensors_load(host.vm, bytes(path), byref(value), None)
    return value


def load(form: Format, make: Callable[[int], Tensors], host: Host, size: int) -> list[Timer]:
    path = host.folder / f"tensors.{form.extension}"
    form.save(path, make(size))
    ours = timed(lambda: host.api.unchecked.tl_value_release(read(host, path)))
    return [ours, timed(partial(form.load, path))] if form.load else [ours]


def save(form: Format, make: Callable[[int], Tensors], host: Host, size: int) -> list[Timer]:
    ours, theirs = (host.folder / f"{name}.{form.extension}" for name in ("ours", "theirs"))
    tensors = make(size)
    form.save(theirs, tensors)
    value = read(host, theirs)
    return [
        timed(lambda: host.api.tl_tensors_save(host.vm, bytes(ours), value, None)),
        timed(lambda: form.save(theirs, tensors)),
    ]


def synced(form: Format) -> Format:
    """The peer then waits for the disk, as tvmlite always does."""

    def save_and_sync(path: Path, tensors: Tensors) -> None:
        form.save(path, tensors)
        with path.open() as file:
            os.fsync(file)

    return replace(form, save=save_and_sync, peer=f"{form.peer} and fsync")


FEATURES = [
    *(
        Feature(
            f"{verb} a .{form.extension} of {{}} {unit}", size, partial(act, form, make), form.peer
        )
        for verb, act, archives in [
            ("Load", load, [NPZ, SAFETENSORS, PARAMS]),
            ("Save", save, [NPZ, SAFETENSORS]),
        ]
        for unit, size, make, forms in [
            ("MB", 5, large, [NPY, *archives]),
            ("tensors", 1000, many, archives),
        ]
        for form in forms
    ),
    *(
        Feature(f"Save a .{form.extension} of {{}} MB", 5, partial(save, form, large), form.peer)
        for form in map(synced, [NPY, NPZ, SAFETENSORS])
    ),
    Feature("Load a compressed .npz of {} MB", 1, partial(load, DEFLATED, large), DEFLATED.peer),
]
