"""NumPy's strings to and from tvmlite's: UTF-8 bytes along a last axis, padded with zeros."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tvmlite._errors import ArgumentTypeError, InputError
from tvmlite._values import as_array, show


def _of_objects(objects: NDArray[Any], parameter: str) -> NDArray[Any]:
    """NumPy would turn None and NaN, which mark missing values, into words."""
    items = objects.ravel().tolist()
    if set(map(type, items)) <= {str} and "\0" not in "".join(items):
        return objects.astype(str)
    for item in items:
        if not isinstance(item, str | bytes):
            raise ArgumentTypeError(f"expected strings for %{parameter}, but found {show(item)}")
    encoded = [item.encode() if isinstance(item, str) else item for item in items]
    if any(item.endswith(b"\0") for item in encoded):
        raise InputError(f"a string of %{parameter} ends with a null character, which is padding")
    return np.array(encoded, bytes).reshape(objects.shape)


def encode_strings(value: Any, parameter: str) -> NDArray[np.uint8]:
    is_list = isinstance(value, list | tuple)
    array = np.array(value, object) if is_list else as_array(value, parameter)
    try:
        if array.dtype.kind not in "SU":
            array = _of_objects(array.astype(object, copy=False), parameter)
        if array.dtype.kind == "U":
            codes = _with_last_axis(array.astype(array.dtype.newbyteorder("=")), np.uint32)
            if codes.max(initial=0) < 0x80:
                return codes.astype(np.uint8)
            array = np.char.encode(array, "utf-8")
    except UnicodeError as error:
        raise InputError(f"cannot encode a string of %{parameter}: {error}") from error
    return _with_last_axis(array, np.uint8)


def _with_last_axis(strings: NDArray[Any], unit: type) -> NDArray[Any]:
    width = max(strings.itemsize // np.dtype(unit).itemsize, 1)
    dense = np.ascontiguousarray(strings, f"{strings.dtype.kind}{width}")
    return dense.reshape(-1).view(unit).reshape(*strings.shape, width)


def decode_strings(encoded: NDArray[np.uint8]) -> NDArray[np.str_]:
    *shape, width = encoded.shape
    if encoded.max(initial=0) < 0x80:
        return encoded.astype(np.uint32).view(f"U{width}").reshape(shape)
    return np.char.decode(encoded.view(f"S{width}"), "utf-8", "replace").reshape(shape)
