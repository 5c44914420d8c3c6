"""The module behind a session, and its variants for inputs that are only declared as scalars."""

import threading
from pathlib import Path
from typing import Any

import numpy as np

import tvmlite
from tvmlite.onnxruntime._options import SessionOptions
from tvmlite.onnxruntime._runtime import default_settings
from tvmlite.onnxruntime._status import unsupported
from tvmlite.onnxruntime._types import onnx_shape

_MOST_THREADS = 256
_Shapes = tuple[tuple[str, tuple[int | None, ...]], ...]

# Threads that need the same variant must not each load it.
_loading_variant = threading.Lock()


def _version_of(source: Path | bytes) -> tuple[int, ...] | None:
    """Changes when the file does. It is None for what cannot be read again, such as a pipe."""
    if isinstance(source, bytes):
        return ()
    if not source.is_file():
        return None
    status = source.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class Model:
    """ONNX Runtime takes any array for a declared scalar, and its axes may reach the results."""

    def __init__(self, source: str | bytes, options: SessionOptions) -> None:
        options._check()
        self._settings = default_settings.copy()
        if options.intra_op_num_threads > 0:
            self._settings["threads"] = min(options.intra_op_num_threads, _MOST_THREADS)
        self.module = tvmlite.load(source, **self._settings)
        self._source = source if isinstance(source, bytes) else Path(source).absolute()
        self._version = _version_of(self._source)
        # Only the model can tell which inputs those two options are about.
        sizes, self._weights = options._dimensions, options._initializers.copy()
        shapes = {name: onnx_shape(type_) for name, type_, _ in self.module["main"].parameters}
        self._shapes = {
            name: tuple(map(sizes.get, shape))
            for name, shape in shapes.items()
            if shape and sizes.keys() & shape
        }
        defaults = self.module["main"].default_inputs
        for name in sorted(self._weights.keys() - defaults.keys()):
            raise unsupported(
                f"replacing the initializer {name}, which is not an input of the graph"
            )
        if self._shapes or self._weights:
            del self.module
            self.module = self._load(())
        shapes |= {name: onnx_shape(declared) for name, declared in defaults.items()}
        self._scalars = [name for name, shape in shapes.items() if shape == ()]
        self._variants: dict[_Shapes, tvmlite.Module | None] = {(): self.module}

    def module_for(self, arguments: dict[str, Any]) -> tvmlite.Module:
        """If no variant takes an array of one element, it becomes a scalar in `arguments`."""
        shapes = tuple(
            (name, (1 if array.size == 1 else None,) * array.ndim)
            for name in self._scalars
            if isinstance(array := arguments.get(name), np.ndarray) and array.ndim
        )
        if shapes not in self._variants:
            with _loading_variant:
                if shapes not in self._variants:
                    self._variants[shapes] = self._load_variant(shapes)
        if (variant := self._variants[shapes]) is not None:
            return variant
        for name, shape in shapes:
            if None not in shape:
                arguments[name] = arguments[name].reshape(())
        return self.module

    def _load(self, shapes: _Shapes) -> tvmlite.Module:
        settings = self._settings.copy()
        settings["shapes"] = self._shapes | dict(shapes)
        return tvmlite.load(self._source, weights=self._weights, **settings)

    def _load_variant(self, shapes: _Shapes) -> tvmlite.Module | None:
        try:
            is_same = self._version is not None and _version_of(self._source) == self._version
            return self._load(shapes) if is_same else None
        except (OSError, tvmlite.ProgramError, tvmlite.InputError):
            return None
