"""Data values, and the arguments that the extension cannot take as they are."""

import numbers
import reprlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.ma import MAError
from numpy.typing import NDArray

from tvmlite._errors import ArgumentTypeError, InputError

# What a literal is in Relay, by NumPy's kind, where no type says otherwise.
_RELAY_DTYPES = {"b": "bool", "i": "int32", "u": "int32"}
_MASKLESS = {bool, int, float, np.ndarray}


@dataclass(frozen=True, init=False, repr=False, eq=False, slots=True)
class Data:
    """A value of a program's data type: `Data("Cons", 1, Data("Nil"))`."""

    constructor: str
    fields: tuple[Any, ...]

    def __init__(self, constructor: str, *fields: Any) -> None:
        if not isinstance(constructor, str) or "\0" in constructor:
            raise ArgumentTypeError(f"expected a constructor's name, but found {show(constructor)}")
        object.__setattr__(self, "constructor", constructor)
        object.__setattr__(self, "fields", fields)

    def __repr__(self) -> str:
        return f"Data({', '.join(map(repr, (self.constructor, *self.fields)))})"


def data_of(constructor: str, fields: tuple[Any, ...]) -> Data:
    return Data(constructor, *fields)


def show(value: object) -> str:
    return "None" if value is None else f"{type(value).__name__} {reprlib.repr(value)}"


def _refusal(value: object, parameter: str) -> ArgumentTypeError:
    return ArgumentTypeError(f"expected a tensor for %{parameter}, but found {show(value)}")


def _refuse_masks(items: Sequence[Any], parameter: str) -> None:
    """NumPy drops the masks of arrays, also inside lists, and keeps what was under them."""
    if set(map(type, items)) <= _MASKLESS:
        return
    for item in items:
        if isinstance(item, list | tuple | deque):
            _refuse_masks(item, parameter)
        elif isinstance(item, np.ndarray) and np.any(getattr(item, "mask", False)):
            raise InputError(
                f"%{parameter} has masked elements, which a tensor cannot have; "
                "give them a value with .filled(...)"
            )


def as_array(value: Any, parameter: str) -> NDArray[Any]:
    try:
        array = np.asanyarray(value)
    except (TypeError, ValueError, RuntimeError, MAError) as error:
        raise InputError(f"cannot make a tensor for %{parameter}: {error}") from error
    if array.dtype.kind in "mM":
        raise _refusal(value, parameter)
    _refuse_masks([array, value], parameter)
    return np.asarray(array)


def _holds_exactly(dtype: str, number: Any) -> bool:
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return bool(low <= number <= high and number == int(number))


def array_of_literal(value: Any, parameter: str, dtype: str | None) -> NDArray[Any]:
    """Numbers or nested lists of them, in any dtype from which they convert to `dtype`."""
    array = as_array(value, parameter)
    kind = array.dtype.kind
    if dtype is None:
        return _checked(value, parameter, _RELAY_DTYPES.get(kind, "float32"))
    if kind in "biu" or (kind == "f" and "float" in dtype):
        return array
    # NumPy has found something other than numbers, or may have rounded large integers to floats.
    return _checked(value, parameter, "float64" if "float" in dtype else dtype)


def _checked(value: Any, parameter: str, dtype: str) -> NDArray[Any]:
    elements = np.array(value, dtype=object)
    for element in elements.ravel():
        if not isinstance(element, numbers.Real | np.bool_):
            raise _refusal(element, parameter)
        if "float" not in dtype and not _holds_exactly(dtype, element):
            raise InputError(f"{reprlib.repr(element)} in %{parameter} does not fit {dtype}")
    try:
        return elements.astype(dtype)
    except OverflowError as error:
        raise InputError(f"an integer in %{parameter} is too large for a float") from error


def array_of_other(value: object, parameter: str) -> NDArray[Any]:
    """NumPy's scalars and subclasses, buffers, and whatever else NumPy can view."""
    if isinstance(value, type | str | bytes):
        raise _refusal(value, parameter)
    array = as_array(value, parameter)
    if array.dtype.kind == "O":
        raise _refusal(value, parameter)
    return array


def export_dlpack(tensor: Any) -> object:
    try:
        try:
            # Only version 1 can hand over a read-only tensor.
            return tensor.__dlpack__(max_version=(1, 0))
        except TypeError:
            return tensor.__dlpack__()
    except (BufferError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot take a {type(tensor).__name__} by DLPack: {error}") from error
