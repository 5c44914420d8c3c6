"""What ONNX Runtime's extension holds: above all, the exceptions."""

# ruff: noqa: F403
from tvmlite.onnxruntime._options import *
from tvmlite.onnxruntime._runtime import *
from tvmlite.onnxruntime._session import ModelMetadata as ModelMetadata
from tvmlite.onnxruntime._status import *
from tvmlite.onnxruntime._types import NodeArg as NodeArg
