"""The cache of vectors for texts that are in no collection: a history, a workspace, a notebook, the tools."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol


class VectorCache(Protocol):
    """One owner's rows, by fingerprint, so that the next worker to search need not embed them again. Methods block."""

    def get(self, names: Sequence[bytes]) -> dict[bytes, bytes]: ...

    def put(self, rows: Mapping[bytes, bytes]) -> None: ...

    def clear(self) -> None: ...
