"""Keeps a client or a worker from using a store that the record does not name, or whose data is being moved."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any, cast

from ...records import ConfigError, StoreUnavailable
from ..protocols.abilities import methods_of
from ..protocols.blobs import BlobStore, blob_remover_of, reads_many
from ..protocols.documents import DocumentStore, MetadataKeeper, metadata_keeper_of
from ..protocols.notes import NoteStore, NoteStoreFactory
from ..protocols.vectors import VectorKeeper, vector_keeper_of
from ..redis.scripts import start_blocking
from . import stranding
from .locations import REDIS, Kind, Locations, describe, is_own

_WRITES = {"put", "save", "set_language", "set_embedding_model"}  # those that can put data into an empty store


class LocationGuard:
    """The `StoreGuard` that compares the settings with the record before a store is used, at most once a second."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._trusted_until: dict[tuple[Kind, bool], float] = {}

    def blobs(self, store: BlobStore) -> BlobStore:
        extras = ("remove",) * bool(blob_remover_of(store)) + ("_get_many",) * reads_many(store)
        return self._wrap("files", store, (*methods_of(BlobStore), *extras))

    def documents(self, store: DocumentStore) -> DocumentStore:
        extras = methods_of(MetadataKeeper) * bool(metadata_keeper_of(store))
        extras += methods_of(VectorKeeper) * bool(vector_keeper_of(store))
        return self._wrap("documents", store, (*methods_of(DocumentStore), *extras))

    def notes(self, factory: NoteStoreFactory) -> NoteStoreFactory:
        return lambda name, max_notes: self._wrap("notes", factory(name, max_notes), methods_of(NoteStore))

    def _wrap(self, kind: Kind, store: object, methods: tuple[str, ...]) -> Any:
        return _guarded_class(type(store).__name__, methods)(store, partial(self._check, kind))

    def _check(self, kind: Kind, writes: bool) -> None:
        if (now := time.monotonic()) < self._trusted_until.get((kind, writes), 0):
            return
        wanted = self._locations.wanted(kind)
        current, moving = self._locations.record.read(kind)
        if current is None and wanted != REDIS and not is_own(wanted):
            self._check_first_use(kind, wanted)
            if writes:
                self._locations.record.set_if_absent(kind, wanted)
                current, moving = self._locations.record.read(kind)
        if moving:
            raise StoreUnavailable(f"The {kind} are being moved to {describe(moving)}. Let `airwing migrate` finish.")
        if current not in (None, wanted):
            raise ConfigError(
                f"This namespace keeps its {kind} in {describe(current or '')}, but this process's settings name "
                f"{describe(wanted)}. Give it the workers' settings, or move the {kind} with `airwing migrate`."
            )
        self._trusted_until[kind, writes] = now + stranding.TRUST_SECONDS

    def _check_first_use(self, kind: Kind, wanted: str) -> None:
        """With no record, the data may be in Redis, and workers of 0.1 look nowhere else."""
        if problem := stranding.stranded(self._locations, kind, wanted):
            raise ConfigError(problem)
        # A newer worker has recorded where the files are, even if its database was down as it started.
        has_workers = any(start_blocking(self._locations.connection, "read_workers", {})[1])
        if has_workers and self._locations.record.read("files")[0] is None:
            raise ConfigError(f"The running workers cannot use {kind} in {describe(wanted)}. Upgrade them first.")


class _Guarded:
    """The base of the classes that stand in for a store."""

    def __init__(self, store: object, check: Callable[[bool], None]) -> None:
        self._guarded, self._check = store, check

    def __getattr__(self, name: str) -> Any:
        return getattr(self._guarded, name)

    def call_checked(self, method: str, /, *args: object, **kwargs: object) -> Any:
        self._check(method in _WRITES)
        return getattr(self._guarded, method)(*args, **kwargs)


@cache
def _guarded_class(name: str, methods: tuple[str, ...]) -> type[_Guarded]:
    """A class with exactly these methods, since a store's optional abilities are read from its class."""

    def forward(method: str) -> Callable[..., Any]:
        def call(self: _Guarded, *args: object, **kwargs: object) -> Any:
            return self.call_checked(method, *args, **kwargs)

        return call

    members = {"__module__": __name__, **{method: forward(method) for method in methods}}
    return cast("type[_Guarded]", type(name, (_Guarded,), members))
