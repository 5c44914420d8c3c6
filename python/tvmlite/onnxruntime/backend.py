"""`onnxruntime.backend`, whose `run` is the standard `run_model`."""

from tvmlite.backend import is_compatible, prepare, supports_device
from tvmlite.backend import run_model as run

__all__ = ["is_compatible", "prepare", "run", "supports_device"]
