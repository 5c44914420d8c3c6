"""OrtValue, and ONNX's names and numbers for the types of elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tvmlite.onnxruntime._status import unsupported

# By TensorProto.DataType.
DTYPES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64",
    8: "object", 9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64",
    16: "bfloat16",
}  # fmt: skip
ELEMENT_TYPES = {dtype: number for number, dtype in DTYPES.items()}
_OTHER_NAMES = {"float32": "float", "float64": "double", "object": "string", "utf8": "string"}


def element_name(dtype: str) -> str:
    return _OTHER_NAMES.get(dtype, dtype)


def dtype_name(array: NDArray[Any]) -> str:
    return "object" if array.dtype.kind in "SU" else array.dtype.name


def numeric_dtype(element_type: Any) -> np.dtype[Any]:
    """From ONNX's number or from NumPy's type."""
    named = DTYPES.get(element_type, "void") if isinstance(element_type, int) else element_type
    try:
        dtype: np.dtype[Any] = np.dtype(named)
    except TypeError as error:
        raise unsupported(f"buffers of {named}, which NumPy does not know") from error
    if dtype.name not in ELEMENT_TYPES or dtype.hasobject:
        raise unsupported(f"buffers of the element type {element_type}")
    return dtype


def check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise RuntimeError(f"tvmlite has only the device 'cpu', but found {device_type!r}")


class OrtValue:
    """An array, whose memory it shares, or a result of another kind."""

    def __init__(self, contents: Any, data_type: str | None = None) -> None:
        self._contents = contents
        self._data_type = data_type

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        check_device(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], onnx_element_type: int
    ) -> "OrtValue":
        dtype = numeric_dtype(onnx_element_type)
        if data.itemsize != dtype.itemsize:
            raise RuntimeError(f"cannot view elements of {data.dtype} as {dtype}")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        check_device(device_type)
        return cls(np.zeros(shape, numeric_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> NDArray[Any]:
        if not isinstance(self._contents, np.ndarray):
            raise RuntimeError(f"expected a tensor, but the OrtValue holds {self._data_type}")
        return self._contents

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **keywords: Any) -> Any:
        return self.numpy().__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        ours, theirs = self.numpy(), np.asarray(data)
        if (theirs.dtype, theirs.size) != (ours.dtype, ours.size):
            raise RuntimeError(
                f"expected {ours.size} elements of {ours.dtype}, "
                f"but found {theirs.size} of {theirs.dtype}"
            )
        ours[...] = theirs.reshape(ours.shape)

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def data_type(self) -> str:
        if self._data_type and not self.is_tensor():
            return self._data_type
        return f"tensor({element_name(dtype_name(self.numpy()))})"

    def element_type(self) -> int:
        return ELEMENT_TYPES[dtype_name(self.numpy())]

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._contents is not None

    def is_tensor(self) -> bool:
        return isinstance(self._contents, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return self.data_type().startswith("seq(tensor")

    def is_sparse_tensor(self) -> bool:
        return False
