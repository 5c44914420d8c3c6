"""The options of a session and of a run. Most of them only tune ONNX Runtime, and do nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from tvmlite.onnxruntime._runtime import warn_of_missing
from tvmlite.onnxruntime._status import unsupported
from tvmlite.onnxruntime._value import OrtValue


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


# The entries that do more than tune.
_REFUSED_ENTRIES = {
    ("ep.context_enable", "1"),
    ("session.debug_layout_transformation", "1"),
    ("session.disable_cpu_ep_fallback", "1"),
    ("session.load_model_format", "ORT"),
}


@dataclass(slots=True, eq=False)
class _Options:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict)

    def _add_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def _get_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"{type(self).__name__} does not have configuration with key: {key}")
        return self._entries[key]


@dataclass(slots=True, eq=False)
class SessionOptions(_Options):
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _dimensions: dict[Any, int] = field(default_factory=dict)
    _initializers: dict[str, Any] = field(default_factory=dict)
    _has_providers: bool = False

    add_session_config_entry = _Options._add_entry
    get_session_config_entry = _Options._get_entry

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dimensions[name] = size

    def add_initializer(self, name: str, value: OrtValue) -> None:
        self._initializers[name] = value.numpy()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_provider(self, name: str, options: dict[str, str]) -> None:
        warn_of_missing([name])
        self._has_providers = True

    def has_providers(self) -> bool:
        return self._has_providers

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        raise unsupported("denotations: use add_free_dimension_override_by_name")

    def add_external_initializers_from_files_in_memory(self, *files: object) -> None:
        raise unsupported("external data in memory: load the model by its path")

    def register_custom_ops_library(self, path: str) -> None:
        raise unsupported(f"libraries of custom operators, such as {path}")

    def _check(self) -> None:
        if self.enable_profiling:
            raise unsupported("enable_profiling: use `tvmlite run --profile`")
        if self.optimized_model_filepath:
            raise unsupported("optimized_model_filepath: `tvmlite build` saves a compiled model")
        for key, value in sorted(_REFUSED_ENTRIES.intersection(self._entries.items())):
            raise unsupported(f"the entry {key}={value}")


@dataclass(slots=True, eq=False)
class RunOptions(_Options):
    only_execute_path_to_fetches: bool = False
    # A byte, which a running call can read without the GIL.
    _stop: bytearray = field(default_factory=lambda: bytearray(1))

    add_run_config_entry = _Options._add_entry
    get_run_config_entry = _Options._get_entry

    @property
    def terminate(self) -> bool:
        """Setting it ends the runs that have these options, also from another thread."""
        return bool(self._stop[0])

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._stop[0] = bool(value)

    def add_active_adapter(self, adapter: object) -> None:
        raise unsupported("LoRA adapters: pass their weights as inputs")
