"""Modules, their functions, and the types that those declare."""

import json
import os
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tvmlite import _native
from tvmlite._errors import ArgumentTypeError, InputError, UsageError
from tvmlite._state import Pairs, Stateful, resolve_pairs
from tvmlite._values import show

Path = str | os.PathLike[str]

# Each holds its own packed weights.
_KEPT_VARIANTS = 4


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
    """A tensor type has a `dtype`, and a `shape` if its rank is known.

    A tuple type has `fields`, and a sequence has one, which is the type of its items.
    """

    text: str
    dtype: str | None
    shape: tuple[int | str | None, ...] | None
    fields: tuple["Type", ...]
    is_optional: bool = False

    def __str__(self) -> str:
        return self.text


class Parameter(NamedTuple):
    """Calls leave out the parameters that are bound to weights."""

    name: str
    type: Type
    is_bound: bool


def _type_of(description: "_native.TypeDescription") -> Type:
    text, dtype, shape, fields, is_optional = description
    dims = None if shape is None else tuple(shape)
    return Type(text, dtype, dims, tuple(map(_type_of, fields)), is_optional)


class Program(_native.Program):
    """What a module and its functions share. It pickles as bytecode."""

    def __init__(self, *_: object) -> None:
        self._variants: OrderedDict[frozenset[str], _native.Caller] = OrderedDict()
        self._variant_count = 0
        self._default_names: dict[str, frozenset[str]] = {}

    def caller_with_inputs(self, name: str, keywords: Iterable[str]) -> _native.Caller | None:
        """Calls a copy of the program that takes the default inputs among the keywords."""
        if name not in self._default_names:
            _, parameters, _, defaults = self.describe(name)
            taken = {parameter for parameter, _, is_bound in parameters if not is_bound}
            self._default_names[name] = frozenset(default for default, _ in defaults) - taken
        inputs = self._default_names[name].intersection(keywords)
        if not inputs:
            return None
        caller = self._variants.pop(inputs, None) or self._plan_variant(name, inputs)
        self._variants[inputs] = caller
        if len(self._variants) > _KEPT_VARIANTS:
            self._variants.popitem(last=False)
        return caller

    def _plan_variant(self, name: str, inputs: frozenset[str]) -> _native.Caller:
        settings = self.settings()
        self._variant_count += 1
        if settings.get("seed") not in (None, -1):
            settings["seed"] = hash((int(settings["seed"]), self._variant_count)) % 2**53
        variant = Program(b"<copy>.tbc", self.to_bytes(), settings)
        for default in sorted(inputs):
            variant.expose(name, default)
        variant.plan()
        return _native.Caller(variant, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (b"<pickle>.tbc", self.to_bytes(), self.settings())


class Function(_native.Caller):
    """One of a module's functions. Call it with arguments by position or by name."""

    name: str
    signature: str
    parameters: tuple[Parameter, ...]
    default_inputs: dict[str, Type]
    result: Type
    result_names: tuple[str | None, ...]

    def __init__(self, program: Program, name: str) -> None:
        self._program = program
        self.name = name
        self.signature, parameters, result, defaults = program.describe(name)
        self.parameters = tuple(Parameter(n, _type_of(t), bound) for n, t, bound in parameters)
        self.default_inputs = {n: _type_of(t) for n, t in defaults if t}
        self.result = _type_of(result)
        self.result_names = tuple(program.result_names(name))

    def stateful(self, pairs: Pairs | None = None) -> Stateful:
        """A callable that keeps some results as the next call's arguments.

        `pairs` maps a result's name or position to a parameter's name. Without it, the exporters'
        usual names are paired, such as `present.0.key` with `past_key_values.0.key`.
        """
        return Stateful(self._program, self.name, tuple(resolve_pairs(pairs, self.result_names)))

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

    @property
    def properties(self) -> dict[str, str]:
        """Text that the module carries, such as an ONNX model's `producer_name`."""
        return dict(self._program.properties())

    @property
    def metadata(self) -> dict[str, str]:
        """An ONNX model's `metadata_props`."""
        return {
            key.removeprefix("metadata."): value
            for key, value in self._program.properties()
            if key.startswith("metadata.")
        }

    @property
    def result_keys(self) -> dict[str, tuple[int, ...] | tuple[str, ...]]:
        """The keys of each result of @main that an ONNX model makes with ZipMap, by its name.

        Such a result is a matrix, with a column for each key.
        """
        properties = self.properties
        return {
            properties.get(key.removesuffix(".keys"), key): tuple(json.loads(value))
            for key, value in properties.items()
            if key.startswith("result.") and key.endswith(".keys")
        }

    def stateful(self, pairs: Pairs | None = None) -> Stateful:
        """The entry's `Function.stateful`."""
        return self[self._entry].stateful(pairs)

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
