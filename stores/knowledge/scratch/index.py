"""`LazyIndex`: ranks texts that change between searches, in bounded memory however large they are."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ....records.knowledge import Document, Hit, Hits
from ....records.metadata import Filter, Metadata, Where
from ..store import CATCH_UP_CHARS, KnowledgeStore, check_query, search_together
from .store import ScratchStore, ScratchVectors
from .stretches import index_stretches

MAX_INDEXED_SIZE = 2 << 20
"""The index is rebuilt each time a worker claims the job, so only the smallest texts are in it, up to this in all."""
MAX_SEARCHED_SIZE = 256 << 20
"""The others are scanned at each search: the newest, up to this in all."""


@dataclass(frozen=True, slots=True)
class Text:
    """A text that is read only if it has to be. It is indexed again when `version` changes."""

    key: str
    version: object
    size: int
    read: Callable[[], str]
    metadata: Metadata = field(default_factory=dict[str, str])


class Part(NamedTuple):
    """A store to search, and the function that gives one of its hits the key and place of the original text."""

    store: KnowledgeStore
    locate: Callable[[Hit], Hit] = lambda hit: hit


class LazyIndex:
    """An index that costs nothing until a search, which brings it up to date. Methods block and are thread-safe."""

    def __init__(self, vectors: Callable[[], ScratchVectors] = ScratchVectors, *, searches_keys: bool = True) -> None:
        self._vectors, self._searches_keys = vectors, searches_keys
        self._indexed: dict[str, tuple[object, ScratchStore]] = {}
        self._lock = threading.Lock()

    @cached_property
    def _embedded(self) -> ScratchStore:
        return ScratchStore(self._vectors(), searches_keys=self._searches_keys)

    @cached_property
    def _by_words(self) -> ScratchStore:
        """For the texts that are too long to embed during a search."""
        return ScratchStore(searches_keys=self._searches_keys)

    def parts(self, texts: Sequence[Text], query: str, where: Where | None = None) -> list[Part]:
        """What to search for this query. `texts` are all that there are now, the newest first."""
        newest = _up_to(texts, MAX_SEARCHED_SIZE)
        small = {text.key: text for text in _up_to(sorted(newest, key=lambda text: text.size), MAX_INDEXED_SIZE)}
        parts = [Part(store.restricted(where)) for store in self._update(small)]
        wanted = Filter().narrowed(where)
        if large := [
            (text.key, text.read) for text in newest if text.key not in small and wanted.matches(text.metadata)
        ]:
            parts.append(Part(*index_stretches(large, check_query(query))))
        return parts

    def _update(self, texts: dict[str, Text]) -> list[ScratchStore]:
        with self._lock:
            for key, (version, store) in list(self._indexed.items()):
                if key not in texts or texts[key].version != version:
                    store.remove(key)
                    del self._indexed[key]
            for key, text in texts.items():
                if key not in self._indexed:
                    store = self._embedded if text.size <= CATCH_UP_CHARS else self._by_words
                    store.add_many([Document(key, text.read(), metadata=text.metadata)])
                    self._indexed[key] = text.version, store
            return list(dict.fromkeys(store for _, store in self._indexed.values()))


def search_parts(parts: Sequence[Part], query: str, top_k: int) -> Hits:
    """Rank the parts together."""
    found, notice = search_together([part.store for part in parts], query, top_k)
    return Hits((parts[number].locate(hit) for number, hit in found), notice)


def _up_to(texts: Sequence[Text], room: int) -> list[Text]:
    """The texts in order, without those that no longer fit."""
    kept: list[Text] = []
    for text in texts:
        if text.size <= room:
            kept.append(text)
            room -= text.size
    return kept
