"""A list of which a snapshot keeps only the length."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class Tail(Generic[T]):
    """An append-only list whose first `skipped` items are not in memory. Reading one calls `earlier`, which blocks."""

    def __init__(self, skipped: int = 0, earlier: Callable[[], Tail[T]] | None = None) -> None:
        self._skipped, self._earlier = skipped, earlier
        self._items: list[T] = []

    def __len__(self) -> int:
        return self._skipped + len(self._items)

    def __iter__(self) -> Iterator[T]:
        return iter(self.since(0))

    def __getitem__(self, index: int) -> T:
        if self._earlier and index < self._skipped:
            return self._earlier()[index]
        return self._items[index - self._skipped]

    def append(self, item: T) -> None:
        self._items.append(item)

    def since(self, start: int) -> list[T]:
        if self._earlier and start < self._skipped:
            return self._earlier().since(start) + self._items
        return self._items[start - self._skipped :]
