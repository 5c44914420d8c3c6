"""Loading programs, and binding their weights."""

import operator
from array import array
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict, Unpack, runtime_checkable

from tvmlite._errors import ArgumentTypeError, InputError, UsageError
from tvmlite._module import Function, Module, Path, Program, Type, check_name, encode_path
from tvmlite._values import show

Weights = Path | Mapping[str, Any]
Links = Mapping[str, Path]
Shapes = Mapping[str, Sequence[int | None]]


@runtime_checkable
class Message(Protocol):
    """An `onnx.ModelProto`, known without importing `onnx`."""

    def SerializeToString(self) -> bytes: ...


class Settings(TypedDict, total=False):
    """The keywords of `load` and `compile`. None leaves a setting at its default."""

    threads: int | None
    optimise: bool | None
    shapes: Shapes | None
    results: Sequence[str] | None
    quantize: Literal["int8", "int4"] | None
    max_memory: int | None
    max_call_depth: int | None
    max_instructions: int | None
    timeout: float | None
    seed: int | None
    max_nesting: int | None
    max_rank: int | None


def load(
    path: Path | bytes | bytearray | memoryview | Message,
    *,
    weights: Weights | None = None,
    links: Links | None = None,
    entry: str = "main",
    **settings: Unpack[Settings],
) -> Module:
    """Loads a .tir, .tbc or .onnx file, the bytes of one, or an `onnx.ModelProto`.

    `weights` is a tensor file or a mapping, whose members become constants of the entry function.
    `links` gives each `extern def` that it names the @main of a .tir, .tbc or .onnx file.
    """
    program = Program(*_name_and_contents(path), _encode(settings), _encode_links(links))
    return _prepare(program, weights, entry)


def compile(
    source: str | bytes,
    *,
    weights: Weights | None = None,
    links: Links | None = None,
    entry: str = "main",
    **settings: Unpack[Settings],
) -> Module:
    """Like `load`, for Relay text or the contents of a file."""
    if not isinstance(source, str | bytes):
        raise ArgumentTypeError(f"expected a program's text or bytes, but found {show(source)}")
    contents = source.encode(errors="surrogatepass") if isinstance(source, str) else source
    program = Program(b"<text>", contents, _encode(settings), _encode_links(links))
    return _prepare(program, weights, entry)


def _encode_links(links: Links | None) -> tuple[tuple[str, bytes], ...]:
    if not isinstance(links, Mapping | None):
        raise ArgumentTypeError(
            f'expected links such as {{"net": "model.onnx"}}, but found {show(links)}'
        )
    return tuple((check_name(name), encode_path(path)) for name, path in (links or {}).items())


def _encode(settings: Settings) -> dict[str, Any]:
    shapes = settings.get("shapes") or {}
    try:
        encoded = [
            (name, array("q", [-1 if d is None else operator.index(d) for d in dims]).tobytes())
            for name, dims in shapes.items()
        ]
    except (AttributeError, TypeError, OverflowError) as error:
        raise ArgumentTypeError(
            f'expected shapes such as {{"x": (1, None, 4)}}, but found {show(shapes)}'
        ) from error
    for name, _ in encoded:
        if not isinstance(name, str) or "\0" in name:
            raise ArgumentTypeError(f"expected an input's name, but found {show(name)}")
    return {**settings, "shapes": encoded, "results": _result_names(settings.get("results"))}


def _result_names(names: Sequence[str] | None) -> tuple[str, ...]:
    if names is None:
        return ()
    is_list = isinstance(names, Sequence) and not isinstance(names, str) and names
    if not is_list or not all(isinstance(name, str) and "\0" not in name for name in names):
        raise ArgumentTypeError(f"expected a list of results' names, but found {show(names)}")
    return tuple(names)


def _name_and_contents(source: Any) -> tuple[bytes, bytes | None]:
    if isinstance(source, bytes | bytearray | memoryview):
        return b"<bytes>", bytes(source)
    if isinstance(source, Message):
        return b"<model>.onnx", source.SerializeToString()
    return encode_path(source), None


def _prepare(program: Program, weights: Weights | None, entry: str) -> Module:
    entry = check_name(entry)
    if entry != "main" and program.settings()["results"]:
        raise UsageError(f"`results` chooses from @main, but the entry is @{entry}")
    if isinstance(weights, Mapping):
        _bind(program, Function(program, entry), weights)
    elif weights is not None:
        _bind(program, Function(program, entry), program.read_tensors(encode_path(weights)))
    elif entry != "main":
        # A module need not have a @main, but an entry that is asked for must exist.
        program.describe(entry)
    program.plan()
    return Module(program, entry)


def _tensor_count(declared: Type) -> int:
    return 1 if declared.dtype else sum(map(_tensor_count, declared.fields))


def _places(program: Program, function: Function) -> dict[str, tuple[int, bool]]:
    """For each name that the command would take: an index, and whether it is a default input's."""
    places = {}
    position = 0
    for index, parameter in enumerate(function.parameters):
        if parameter.type.dtype:
            places[f"arr_{position}"] = index, False
        position += _tensor_count(parameter.type)
    *_, defaults = program.describe(function.name)
    named = {name: (index, True) for index, (name, _) in enumerate(defaults)}
    named |= {parameter.name: (index, False) for index, parameter in enumerate(function.parameters)}
    return places | {f"%{name}": place for name, place in named.items()} | named


def _bind(program: Program, function: Function, weights: Mapping[str, Any]) -> None:
    """Checkpoints often hold more than a program uses, so other names are passed over."""
    places = _places(program, function)
    names = [name for name in weights if name in places]
    if weights and not names:
        raise InputError(
            f"no weight is named after a parameter of @{function.name}: "
            f"the first is {next(iter(weights))!r}"
        )
    for name in names:
        weight = weights[name]
        if isinstance(weight, InputError):
            raise weight
        program.bind_weight(function.name, *places[name], weight)
