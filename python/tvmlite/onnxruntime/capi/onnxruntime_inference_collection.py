"""Where ONNX Runtime defines its Python classes."""

from tvmlite.onnxruntime._binding import IOBinding
from tvmlite.onnxruntime._session import InferenceSession
from tvmlite.onnxruntime._value import OrtValue

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue", "Session"]
