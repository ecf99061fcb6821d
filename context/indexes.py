"""The search indexes of one job."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Literal

from ..stores.knowledge.scratch.index import LazyIndex
from ..stores.knowledge.scratch.store import ScratchVectors

Owner = Literal["session", "notebook", "tools"]


class Indexes:
    """The indexes of a job's history, notes and files. Each is made on first use, and lasts until the claim ends."""

    def __init__(self, vectors: Callable[[Owner], ScratchVectors] = lambda _: ScratchVectors()) -> None:
        self.vectors = vectors

    @cached_property
    def history(self) -> LazyIndex:
        return LazyIndex(partial(self.vectors, "session"), searches_keys=False)

    @cached_property
    def notes(self) -> LazyIndex:
        return LazyIndex(partial(self.vectors, "notebook"))

    @cached_property
    def files(self) -> LazyIndex:
        return LazyIndex(partial(self.vectors, "session"))
