"""Tuples of results that have names."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, ClassVar


class Results(tuple[Any, ...]):
    """A tuple that can also be indexed by the results' `names`."""

    __slots__ = ()
    names: ClassVar[tuple[str | None, ...]] = ()

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key not in self.names:
            raise KeyError(f"there is no result {key!r}; the results are {self.names}")
        return super().__getitem__(self.names.index(key))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.names, tuple(self))


@lru_cache(maxsize=256)
def results_type(names: tuple[str | None, ...]) -> type[Results]:
    return type("Results", (Results,), {"__slots__": (), "__module__": "tvmlite", "names": names})


def _restore(names: tuple[str | None, ...], items: Iterable[Any]) -> Results:
    return results_type(names)(items)
