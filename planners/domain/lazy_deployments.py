"""The deployments of a large director, of which a plan reads only the few that it has to do with."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import TypeVar

T = TypeVar("T")


class LazyDeployments(Mapping[str, T]):
    """Deployments by name, each decoded when it is first asked for. Names and nesting are known without that."""

    def __init__(self, parents: Mapping[str, str | None], decode: Callable[[str], T]) -> None:
        self._parents = parents
        self._decode = cache(decode)

    def __getitem__(self, name: str) -> T:
        if name not in self._parents:
            raise KeyError(name)
        return self._decode(name)

    def __contains__(self, name: object) -> bool:
        return name in self._parents

    def __iter__(self) -> Iterator[str]:
        return iter(self._parents)

    def __len__(self) -> int:
        return len(self._parents)

    def children(self, name: str) -> list[T]:
        return [self[child] for child, parent in self._parents.items() if parent == name]
