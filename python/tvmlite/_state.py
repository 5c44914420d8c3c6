"""Functions that keep some of their results as the next call's arguments."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from tvmlite import _native
from tvmlite._errors import ArgumentTypeError, UsageError
from tvmlite._values import show

Pairs = Mapping[str, str] | Mapping[int, str] | Mapping[str | int, str]


def _position(result: object, names: Sequence[str | None]) -> int:
    if isinstance(result, str) and result in names:
        return names.index(result)
    if isinstance(result, int) and -len(names) <= result < len(names):
        return result % len(names)
    known = [name or position for position, name in enumerate(names)]
    raise UsageError(f"there is no result {result!r}; the results are {known}")


def resolve_pairs(pairs: Pairs | None, names: Sequence[str | None]) -> list[tuple[int, str]]:
    if pairs is None:
        return []
    if not isinstance(pairs, Mapping) or not all(isinstance(p, str) for p in pairs.values()):
        raise ArgumentTypeError(
            f"expected a mapping from results to parameters' names, but found {show(pairs)}"
        )
    if not pairs:
        raise UsageError("expected at least one pair, or None to find them by their names")
    return [(_position(result, names), parameter) for result, parameter in pairs.items()]


class State(Mapping[str, Any]):
    """What a `Stateful` holds, by parameter. Reading and assigning both copy the array."""

    def __init__(self, owner: _native.Stateful) -> None:
        self._owner = owner
        self._names = dict.fromkeys(parameter for _, parameter in owner._pairs())

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        return self._owner._read(name)

    def __setitem__(self, name: str, array: Any) -> None:
        self.update({name: array})

    def update(self, arrays: Mapping[str, Any]) -> None:
        """Assigns all of the arrays, or none if one does not fit."""
        for name in arrays:
            if name not in self._names:
                raise UsageError(f"the state does not hold {name!r}; it holds {list(self._names)}")
        self._owner._write(dict(arrays))

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<tvmlite.State {', '.join(self)}>"


class Stateful(_native.Stateful):
    """From `module.stateful()`. A call takes the other parameters, and gives the other results.

    A call that fails leaves the state as it was.
    """

    @property
    def state(self) -> State:
        return State(self)

    @state.setter
    def state(self, arrays: Mapping[str, Any]) -> None:
        if not isinstance(arrays, Mapping):
            raise ArgumentTypeError(f"expected a mapping of arrays, but found {show(arrays)}")
        State(self).update(arrays)

    @property
    def length(self) -> int:
        """How many tokens the cache holds."""
        return self._length()

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.copy()

    def __repr__(self) -> str:
        return f"<tvmlite.Stateful with {len(self._pairs())} tensors>"
