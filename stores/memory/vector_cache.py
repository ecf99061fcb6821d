"""The `VectorCache` in this process's memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence


class InMemoryVectorCache:
    """One owner's rows."""

    def __init__(self) -> None:
        self._rows: dict[bytes, bytes] = {}

    def get(self, names: Sequence[bytes]) -> dict[bytes, bytes]:
        return {name: row for name in names if (row := self._rows.get(name))}

    def put(self, rows: Mapping[bytes, bytes]) -> None:
        self._rows.update(rows)

    def clear(self) -> None:
        self._rows.clear()
