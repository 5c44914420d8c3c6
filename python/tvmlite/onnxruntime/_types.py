"""Inputs and outputs as ONNX Runtime describes them, takes them and returns them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from tvmlite import Type
from tvmlite.onnxruntime._status import InvalidArgument
from tvmlite.onnxruntime._value import OrtValue, dtype_name, element_name

Keys = tuple[int, ...] | tuple[str, ...]


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    _shape: tuple[int | str | None, ...]

    @property
    def shape(self) -> list[Any]:
        """A size, a name or None for each dimension. It is empty if the rank is unknown."""
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


def _is_map(declared: Type) -> bool:
    """A map is its keys and its values, and a sequence has one field."""
    return len(declared.fields) == 2


def _type_name(declared: Type) -> str:
    if declared.dtype:
        return f"tensor({element_name(declared.dtype)})"
    if _is_map(declared):
        keys, values = declared.fields
        return f"map({element_name(keys.dtype or '')},{_type_name(values)})"
    return f"seq({''.join(map(_type_name, declared.fields))})"


def onnx_shape(declared: Type) -> tuple[int | str | None, ...] | None:
    """tvmlite's strings have an axis of bytes, and ONNX's do not."""
    return declared.shape[:-1] if declared.shape and declared.dtype == "utf8" else declared.shape


def describe(
    name: str, declared: Type, keys: Keys | None = None, sizes: Sequence[int | None] = ()
) -> NodeArg:
    """`keys` are those of a ZipMap's result, and `sizes` those that the model states for it."""
    text = _type_name(declared)
    if keys is not None:
        key_type = "string" if keys and isinstance(keys[0], str) else "int64"
        return NodeArg(name, f"seq(map({key_type},{text}))", ())
    shape = onnx_shape(declared) or ()
    shape = tuple(dim if size is None else size for dim, size in zip_longest(shape, sizes))
    return NodeArg(name, f"optional({text})" if declared.is_optional else text, shape)


def to_argument(value: Any, name: str, declared: Type) -> Any:
    if isinstance(value, OrtValue):
        value = value._contents
    if value is None:
        return None
    if declared.dtype:
        return _to_tensor(value, name, declared)
    if _is_map(declared) and isinstance(value, dict):
        return list(value), list(value.values())
    if not _is_map(declared) and isinstance(value, list | tuple):
        return [to_argument(item, name, declared.fields[0]) for item in value]
    raise InvalidArgument(
        f"expected {_type_name(declared)} for {name}, but found {type(value).__name__}"
    )


def _to_tensor(value: Any, name: str, declared: Type) -> Any:
    # NumPy has neither of these, so tvmlite's own rules apply.
    if declared.dtype == "utf8":
        return np.array(value, object) if isinstance(value, list | tuple) else value
    if declared.dtype == "bfloat16":
        return value
    is_literal = isinstance(value, list | tuple) or type(value) in (bool, int, float)
    try:
        array = np.asanyarray(value, declared.dtype if is_literal else None)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgument(f"cannot make a tensor for {name}: {error}") from error
    if array.dtype != declared.dtype and array.dtype.name != declared.dtype:
        raise InvalidArgument(
            f"Unexpected input data type. Actual: (tensor({element_name(dtype_name(array))})) , "
            f"expected: ({_type_name(declared)}) for {name}"
        )
    return array


def _maps(keys: Sequence[Any], rows: Any) -> list[dict[Any, Any]]:
    """ONNX Runtime's maps are sorted by key, and callers rely on it in `list(map.values())`."""
    order = sorted(range(len(keys)), key=keys.__getitem__)
    keys = [keys[i] for i in order]
    return [dict(zip(keys, row)) for row in np.atleast_2d(rows)[:, order].tolist()]


def from_result(result: Any, keys: Keys | None) -> Any:
    if keys is not None:
        return _maps(keys, result)
    if isinstance(result, list):
        return [from_result(item, None) for item in result]
    if isinstance(result, tuple):
        return _maps(result[0].tolist(), result[1])[0]
    return result.astype(object) if result is not None and result.dtype.kind == "U" else result
