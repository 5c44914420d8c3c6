"""What ONNX Runtime says about itself, and its settings for a whole process."""

import warnings
from collections.abc import Sequence
from typing import Any

import tvmlite

# The release whose interface this is, since packages compare it with the oldest that they support.
__version__ = "1.32.0"

CPU_PROVIDER = "CPUExecutionProvider"
Providers = Sequence[str | tuple[str, dict[Any, Any]]]

# For the sessions that are made from now on.
default_settings: tvmlite.Settings = {}


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"tvmlite {tvmlite.__version__}, with the interface of ONNX Runtime {__version__}"


def print_debug_info() -> None:
    print(get_build_info())


def has_collective_ops() -> bool:
    return False


def set_seed(seed: int) -> None:
    default_settings["seed"] = seed % 2**53


def _accept(*arguments: object, **keywords: object) -> None:
    """tvmlite has no log, telemetry, GPU libraries or global threads to set up."""


get_all_providers = get_available_providers
set_default_logger_severity = set_default_logger_verbosity = _accept
enable_telemetry_events = disable_telemetry_events = _accept
preload_dlls = set_global_thread_pool_sizes = _accept


def warn_of_missing(providers: Providers | None) -> None:
    """As in ONNX Runtime, the CPU takes the place of a provider that is not there."""
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider if isinstance(provider, str) else provider[0]
        if name != CPU_PROVIDER:
            warnings.warn(
                f"Specified provider '{name}' is not in available provider names. "
                f"tvmlite has only '{CPU_PROVIDER}'.",
                stacklevel=3,
            )
