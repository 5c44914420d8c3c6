"""Modules, their functions, and the types that those declare."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from tvmlite import _native
from tvmlite._errors import ArgumentTypeError, InputError, UsageError
from tvmlite._values import show

Path = str | os.PathLike[str]


def encode_path(path: Path) -> bytes:
    if not isinstance(path, str | bytes | os.PathLike):
        raise ArgumentTypeError(f"expected a path, but found {show(path)}")
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise InputError(f"the path {encoded!r} holds a null character")
    return encoded


def check_name(name: str) -> str:
    if not isinstance(name, str) or not name.isprintable():
        raise ArgumentTypeError(f"expected a function's name, but found {show(name)}")
    return name.removeprefix("@")


class Type(NamedTuple):
    """A tensor type has a `dtype` and a `shape`, and a tuple type has `fields`."""

    text: str
    dtype: str | None
    shape: tuple[int | str | None, ...] | None
    fields: tuple["Type", ...]

    def __str__(self) -> str:
        return self.text


class Parameter(NamedTuple):
    """Calls leave out the parameters that are bound to weights."""

    name: str
    type: Type
    is_bound: bool


def _type_of(description: "_native.TypeDescription") -> Type:
    text, dtype, shape, fields = description
    return Type(text, dtype, None if shape is None else tuple(shape), tuple(map(_type_of, fields)))


class Program(_native.Program):
    """What a module and its functions share. It pickles as bytecode."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (b"<pickle>.tbc", self.to_bytes(), self.settings())


class Function(_native.Caller):
    """One of a module's functions. Call it with arguments by position or by name."""

    name: str
    signature: str
    parameters: tuple[Parameter, ...]
    result: Type

    def __init__(self, program: Program, name: str) -> None:
        self._program = program
        self.name = name
        self.signature, parameters, result = program.describe(name)
        self.parameters = tuple(Parameter(n, _type_of(t), bound) for n, t, bound in parameters)
        self.result = _type_of(result)

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self._program, self.name)

    def __repr__(self) -> str:
        return f"<tvmlite.Function {self.signature}>"


class Module(_native.Caller):
    """A program from `load` or `compile`. Calling it calls its entry, which is usually @main.

    `module[name]` is any of its functions, and iterating gives their names.
    """

    def __init__(self, program: Program, entry: str) -> None:
        self._program = program
        self._entry = entry
        self._functions: dict[str, Function] = {}

    def __getitem__(self, name: str) -> Function:
        name = check_name(name)
        if name not in self._functions:
            self._functions[name] = Function(self._program, name)
        return self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._program.function_names())

    def save(self, path: Path) -> None:
        """Writes a bytecode file, with the weights."""
        encoded = encode_path(path)
        # A slip must not overwrite the module's own source.
        if encoded.endswith((b".tir", b".onnx")):
            raise UsageError(f"expected a name such as model.tbc for bytecode, but found {path}")
        self._program.save(encoded)

    def __reduce__(self) -> tuple[Any, ...]:
        return Module, (self._program, self._entry)

    def __repr__(self) -> str:
        return f"<tvmlite.Module {', '.join(f'@{name}' for name in self)}>"
