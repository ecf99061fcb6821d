"""Embeds documents: as they are added, and later those that still lack their vectors."""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ....records.knowledge import Document
from ...protocols.documents import DocumentStore
from ...protocols.vector_cache import VectorCache
from ...protocols.vectors import VectorKeeper, Vectors
from ..embedders.adapter import DOCUMENTS, Purpose
from ..embedders.service import EmbedderUnavailable, Embeddings
from .rows import EmbeddedPassage, embedded_passages, fingerprint, pack, quantize

log = logging.getLogger("airwing.knowledge")

# A claim is renewed after each slice, so this is how long a killed worker's documents wait for another.
CLAIM_SECONDS = 120
RETRY_SECONDS = 10
_CLAIMED_DOCUMENTS = 64
_CLAIMED_CHARS = 1 << 20
_SLICE_TEXTS = 128


class _Stopped(Exception):
    """The process is shutting down."""


@dataclass(frozen=True)
class VectorWriter:
    """Makes and stores the vectors of one collection, under one model. Its methods block."""

    documents: DocumentStore
    keeper: VectorKeeper
    name: str
    model: str
    embeddings: Embeddings
    cache: VectorCache | None = None
    purpose: Purpose = DOCUMENTS

    def make(self, documents: Sequence[Document]) -> dict[str, Vectors]:
        """The vectors of those documents that lack them. What an outage leaves out is left to `catch_up`."""
        made: dict[str, Vectors] = {}
        try:
            made.update(self._make(documents, lambda: None))
        except EmbedderUnavailable as error:
            log.debug("Documents of collection %r will be embedded later. %s", self.name, error)
        return made

    def catch_up(self, most_chars: float = math.inf, stop: threading.Event | None = None) -> bool:
        """Embed documents that lack vectors, until about `most_chars` are done. True if none lacks them now.

        Raises EmbedderUnavailable, after it has stored what it could.
        """
        while most_chars > 0:
            keys = self.keeper.claim_unembedded(self.name, _CLAIMED_DOCUMENTS, CLAIM_SECONDS)
            if not keys:
                return keys is None
            batch = self._load(keys, min(most_chars, _CLAIMED_CHARS))
            try:
                self._store(batch, stop)
            except _Stopped:
                self.keeper.postpone_embedding(self.name, keys, 0)
                break
            most_chars -= sum(len(document.text) + 1 for document in batch)
            if not (head := self.documents.head(self.name)) or head.embedding_model != self.model:
                self.keeper.postpone_embedding(self.name, keys, 0)
                break
        return False

    def _load(self, keys: list[str], room: float) -> list[Document]:
        """As many of the claimed documents as fit in `room`. The others are given back."""
        batch: list[Document] = []
        for count, key in enumerate(keys):
            if room <= 0:
                self.keeper.postpone_embedding(self.name, keys[count:], 0)
                break
            if document := self.documents.get(self.name, key):
                batch.append(document)
                room -= len(document.text)
        return batch

    def _store(self, batch: list[Document], stop: threading.Event | None) -> None:
        keys = [document.key for document in batch]

        def renew() -> None:
            if stop and stop.is_set():
                raise _Stopped
            self.keeper.postpone_embedding(self.name, keys, CLAIM_SECONDS)

        made: dict[str, Vectors] = {}
        try:
            made.update(self._make(batch, renew))
        except EmbedderUnavailable:
            self.keeper.postpone_embedding(self.name, keys, RETRY_SECONDS)
            raise
        finally:
            self.keeper.put_vectors(self.name, self.model, made)

    def _make(self, documents: Sequence[Document], before_slice: Callable[[], None]) -> Iterator[tuple[str, Vectors]]:
        """Each document's vectors, as soon as they are whole. Only a passage that has no row yet is embedded."""
        stored = self.keeper.vectors(self.name, [document.key for document in documents])
        rows: dict[bytes, bytes] = {}
        missing: dict[bytes, str] = {}
        waiting: list[tuple[Document, list[tuple[int, int, bytes]]]] = []

        def embed_missing() -> Iterator[tuple[str, Vectors]]:
            if missing:
                before_slice()
                rows.update(self._embed(missing))
                missing.clear()
            for document, passages in waiting:
                pieces = pack([EmbeddedPassage(start, stop, name, rows[name]) for start, stop, name in passages])
                yield document.key, Vectors(document.digest, pieces)
            waiting.clear()

        for document in documents:
            if (old := stored.get(document.key)) and old.digest == document.digest:
                continue
            passages: list[tuple[int, int, bytes]] = []
            for place, _, text, row in embedded_passages(document, self.model, old):
                if text:
                    passages.append((place.start, place.stop, name := fingerprint(self.model, text)))
                    if row:
                        rows[name] = row
                    elif name not in rows:
                        missing[name] = text
                if len(missing) >= _SLICE_TEXTS:
                    yield from embed_missing()
            waiting.append((document, passages))
        yield from embed_missing()

    def _embed(self, texts: dict[bytes, str]) -> dict[bytes, bytes]:
        rows = self.cache.get(list(texts)) if self.cache else {}
        if names := [name for name in texts if name not in rows]:
            vectors = self.embeddings.embed(self.model, [texts[name] for name in names], self.purpose)
            new = dict(zip(names, quantize(vectors), strict=True))
            if self.cache:
                self.cache.put(new)
            rows |= new
        return rows
