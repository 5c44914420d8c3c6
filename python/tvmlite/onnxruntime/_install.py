"""Standing in for the `onnxruntime` package, for imports and for checks of what is installed."""

import importlib
import importlib.metadata
import importlib.util
import sys
import warnings
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from tvmlite.onnxruntime._runtime import __version__

STAND_IN_FOLDER = str(Path(__file__).parent / "_path")


class _Distribution(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        return {
            "METADATA": f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {__version__}\n",
            "top_level.txt": "onnxruntime\n",
        }.get(filename)

    def locate_file(self, path: Any) -> Any:
        return Path(STAND_IN_FOLDER, path)


class _Importer:
    """Gives our modules a second name. Importing them again would make a second of each class."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        is_ours = _is_onnxruntime(name) and importlib.util.find_spec(f"tvmlite.{name}")
        loader: Any = self
        return ModuleSpec(name, loader) if is_ours else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"tvmlite.{module.__name__}")

    def find_distributions(self, context: Any = None) -> Iterator[_Distribution]:
        if (getattr(context, "name", None) or "onnxruntime").lower() == "onnxruntime":
            yield _Distribution()


_IMPORTER = _Importer()


def _is_onnxruntime(module_name: str) -> bool:
    return module_name.partition(".")[0] == "onnxruntime"


def install() -> None:
    """Makes `import onnxruntime` give this package, here and in `multiprocessing`'s children."""
    ours = sys.modules["tvmlite.onnxruntime"]
    if sys.modules.get("onnxruntime") not in (None, ours):
        warnings.warn(
            "onnxruntime was imported before install(), and the modules that imported it keep it",
            stacklevel=2,
        )
    for name in list(filter(_is_onnxruntime, sys.modules)):
        del sys.modules[name]
    sys.modules["onnxruntime"] = ours
    if _IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTER)
    if STAND_IN_FOLDER not in sys.path:
        sys.path.insert(1, STAND_IN_FOLDER)
