"""Conversions between ONNX Runtime's names of types, and NumPy's and PyTorch's types."""

import importlib
from typing import Any

import numpy as np

from tvmlite.onnxruntime._value import ELEMENT_TYPES, element_name

_DTYPES = {f"tensor({element_name(dtype)})": dtype for dtype in ELEMENT_TYPES}


def _dtype_of(ort_type: str) -> str:
    if ort_type not in _DTYPES:
        raise ValueError(f"expected a type such as tensor(float), but found {ort_type}")
    return _DTYPES[ort_type]


class TypeHelper:
    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return np.dtype(_dtype_of(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return getattr(importlib.import_module("torch"), _dtype_of(ort_type))

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return ELEMENT_TYPES[_dtype_of(ort_type)]

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        return getattr(importlib.import_module("torch"), np.dtype(numpy_type).name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> Any:
        return np.dtype(str(torch_type).removeprefix("torch.")).type

    @staticmethod
    def get_io_numpy_type_map(ort_session: Any) -> dict[str, Any]:
        described = *ort_session.get_inputs(), *ort_session.get_outputs()
        return {item.name: TypeHelper.ort_type_to_numpy_type(item.type) for item in described}
