"""Listing, copying, verifying and deleting each kind of data. A unit is a scope, a collection or a notebook."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, Protocol

from ...records import AirwingError, ConfigError, Conflict
from ...records.knowledge import Document
from ..knowledge.batches import batches
from ..protocols.blobs import BlobStore, blob_lister_of
from ..protocols.documents import DocumentStore, metadata_keeper_of
from ..protocols.notes import MAX_NOTES, NoteEntry, NoteStoreFactory, by_worth, notebook_lister_of
from ..protocols.vectors import Vectors, vector_keeper_of
from .locations import Kind

Tick = Callable[[], None]


class Mover(Protocol):
    """The steps of a migration, on one store. Each is safe to repeat."""

    def units(self) -> Iterable[str]:
        """Raises ConfigError if the store cannot list them."""
        ...

    def is_empty(self) -> bool: ...

    def copy(self, unit: str, target: Any, tick: Tick) -> None:
        """Write what `target` lacks, and raise unless all of it then reads back the same. Ticks for each item."""
        ...

    def verify(self, unit: str, target: Any, tick: Tick) -> None: ...

    def delete(self, unit: str) -> None: ...

    def write_probe(self, unit: str) -> None:
        """Store a little under a unit that is no user's."""
        ...


def _not_the_same(what: str) -> AirwingError:
    return AirwingError(f"{what} does not read back from the new store as it is in the old one, which still has it.")


class FileMover:
    """The `Mover` of a `BlobStore`."""

    def __init__(self, store: BlobStore) -> None:
        self._store = store

    def units(self) -> Iterable[str]:
        return self._lister().scopes()

    def is_empty(self) -> bool:
        return not any(True for scope in self.units() for _ in self._lister().names(scope))

    def copy(self, unit: str, target: BlobStore, tick: Tick) -> None:
        self._compare(unit, target, tick, write=True)

    def verify(self, unit: str, target: BlobStore, tick: Tick) -> None:
        self._compare(unit, target, tick, write=False)

    def _compare(self, scope: str, target: BlobStore, tick: Tick, *, write: bool) -> None:
        for name in list(self._lister().names(scope)):
            if (data := self._store.get(scope, name)) is not None and target.get(scope, name) != data:
                if write:
                    target.put(scope, name, data)
                if target.get(scope, name) != data:
                    raise _not_the_same(f"The file {scope}/{name}")
            tick()

    def delete(self, unit: str) -> None:
        self._store.delete(unit)

    def write_probe(self, unit: str) -> None:
        self._store.put(unit, "probe", b"probe")

    def _lister(self) -> Any:
        if not (lister := blob_lister_of(self._store)):
            raise ConfigError(f"{type(self._store).__name__} cannot list its files: it has no `scopes` and `names`.")
        return lister


class DocumentMover:
    """The `Mover` of a `DocumentStore`."""

    def __init__(self, store: DocumentStore) -> None:
        self._store = store

    def units(self) -> Iterable[str]:
        return self._store.collections()

    def is_empty(self) -> bool:
        return not self.units()

    def copy(self, unit: str, target: DocumentStore, tick: Tick) -> None:
        if not (head := self._store.head(unit)):
            return
        keeper, model, name = vector_keeper_of(target), head.embedding_model, type(target).__name__
        if model and not keeper:
            raise ConfigError(f"The collection {unit!r} has an embedding model, but {name} is no VectorKeeper.")
        target.set_language(unit, head.language)
        if keeper and model:
            keeper.set_embedding_model(unit, model)
        for batch in _batches(self._store, unit):
            if not metadata_keeper_of(target) and any(document.metadata for document in batch):
                raise ConfigError(f"The collection {unit!r} has metadata, but {name} is no MetadataKeeper.")
            target.put(unit, batch)
            if keeper and model:
                keeper.put_vectors(unit, model, _current_vectors(self._store, unit, batch))
            for _ in batch:
                tick()
        self.verify(unit, target, lambda: None)

    def verify(self, unit: str, target: DocumentStore, tick: Tick) -> None:
        if not (old := self._store.head(unit)):
            return
        new = target.head(unit)
        if not new or new.language != old.language or old.embedding_model not in (None, new.embedding_model):
            raise _not_the_same(f"The collection {unit!r}")
        copies = dict(_fingerprints(target, unit))
        for key, (document, vectors) in _fingerprints(self._store, unit):
            if key not in copies or copies[key][0] != document or vectors not in (None, copies[key][1]):
                raise _not_the_same(f"The document {key!r} of {unit!r}")
            tick()

    def delete(self, unit: str) -> None:
        self._store.delete(unit)

    def write_probe(self, unit: str) -> None:
        self._store.put(unit, [Document("probe", "probe")])


def _batches(store: DocumentStore, name: str) -> Iterator[list[Document]]:
    """A collection's documents, from its feed."""
    cursor, more = None, True
    while more:
        if (page := store.changes(name, cursor)) is None:
            raise Conflict(f"The collection {name!r} changed while it was copied. Run `airwing migrate` again.")
        yield from filter(None, batches(document for _, document in page.entries if document))
        cursor, more = page.cursor, page.more


def _fingerprints(store: DocumentStore, name: str) -> Iterator[tuple[str, tuple[object, bytes | None]]]:
    """Each key, with what stands for its document and for its vectors. A digest is worked out from what was read."""
    for batch in _batches(store, name):
        vectors = _current_vectors(store, name, batch)
        for document in batch:
            found = vectors.get(document.key)
            pieces = (
                found and hashlib.sha256(b"".join(hashlib.sha256(piece).digest() for piece in found.pieces)).digest()
            )
            yield document.key, ((document.digest, document.source), pieces)


def _current_vectors(store: DocumentStore, name: str, documents: list[Document]) -> dict[str, Vectors]:
    """A store takes no stale vectors, so workers embed those documents again."""
    keeper, digests = vector_keeper_of(store), {document.key: document.digest for document in documents}
    found = keeper.vectors(name, list(digests)) if keeper else {}
    return {key: vectors for key, vectors in found.items() if vectors.digest == digests[key]}


class NoteMover:
    """The `Mover` of a `NoteStoreFactory`."""

    def __init__(self, store: NoteStoreFactory) -> None:
        self._open = store

    def units(self) -> Iterable[str]:
        if not (lister := notebook_lister_of(self._open)):
            raise ConfigError("The note store cannot list its notebooks: its factory has no `notebooks`.")
        return lister.notebooks()

    def is_empty(self) -> bool:
        return not any(self._open(name, MAX_NOTES).count() for name in self.units())

    def copy(self, unit: str, target: NoteStoreFactory, tick: Tick) -> None:
        notes, copies = by_worth(self._open(unit, MAX_NOTES).recall()), target(unit, MAX_NOTES)
        if not _holds(copies.recall(), notes):
            for note in reversed(notes):  # the next to be evicted first, since a save counts as a use
                copies.save(note.key, note.content, note.importance, note.turn)
        self.verify(unit, target, tick)

    def verify(self, unit: str, target: NoteStoreFactory, tick: Tick) -> None:
        notes = by_worth(self._open(unit, MAX_NOTES).recall())
        if not _holds(target(unit, MAX_NOTES).recall(), notes):
            raise _not_the_same(f"The notebook {unit!r}")
        for _ in notes:
            tick()

    def delete(self, unit: str) -> None:
        notes = self._open(unit, MAX_NOTES)
        for key in list(notes.keys()):
            notes.delete(key)

    def write_probe(self, unit: str) -> None:
        self._open(unit, MAX_NOTES).save("probe", "probe", 1, 0)


def _holds(copies: list[NoteEntry], notes: list[NoteEntry]) -> bool:
    """Whether `copies` has all of `notes`, to be evicted in the same order."""
    found = {copy.key: copy for copy in copies}
    for note in notes:
        copy = found.get(note.key)
        if not copy or (copy.content, copy.importance, copy.turn) != (note.content, note.importance, note.turn):
            return False
    neighbours = ((a, b) for a, b in pairwise(notes) if a.importance == b.importance and a.used_at > b.used_at)
    return all(found[later.key].used_at >= found[earlier.key].used_at for later, earlier in neighbours)


MOVERS: dict[Kind, Callable[[Any], Mover]] = {"files": FileMover, "documents": DocumentMover, "notes": NoteMover}
