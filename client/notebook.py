"""A handle on a named notebook: notes that sessions and workers share."""

from __future__ import annotations

import asyncio

from ..records import bounds
from ..stores.backend import Backend
from ..stores.protocols.notes import NoteEntry
from .blocking import Blocking, blocking


class AsyncNotebook:
    """A handle on a notebook, from `AsyncClient.notebook`."""

    def __init__(self, backend: Backend, name: str) -> None:
        self._name = bounds.check_name("notebook", name)
        self._stores = backend.stores

    def __repr__(self) -> str:
        return f"AsyncNotebook({self._name!r})"

    async def save(self, key: str, content: str, importance: int = bounds.DEFAULT_NOTE_IMPORTANCE) -> NoteEntry:
        return await asyncio.to_thread(lambda: self._stores.notebook(self._name).save(key, content, importance, 0))

    async def recall(self, query: str | None = None) -> list[NoteEntry]:
        """The notes that match, or all, most important first."""
        return await asyncio.to_thread(lambda: self._stores.notebook(self._name).recall(query))

    async def keys(self) -> list[str]:
        return sorted(await asyncio.to_thread(lambda: self._stores.notebook(self._name).keys()))

    async def delete(self, key: str) -> bool:
        """Drop one note. A notebook without notes takes no room."""
        key = bounds.check_name("note's key", key)
        return await asyncio.to_thread(lambda: self._stores.notebook(self._name).delete(key))


class Notebook(Blocking[AsyncNotebook]):
    """The sync twin of `AsyncNotebook`."""

    save = blocking(AsyncNotebook.save)
    recall = blocking(AsyncNotebook.recall)
    keys = blocking(AsyncNotebook.keys)
    delete = blocking(AsyncNotebook.delete)
