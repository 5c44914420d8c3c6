"""Another name for ONNX Runtime's extension."""

from tvmlite.onnxruntime.capi.onnxruntime_pybind11_state import *  # noqa: F403
