"""`TenantStores`: the four stores as one tenant sees them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from ...records import ConfigError
from ..bundle import Stores
from ..protocols.notes import MAX_NOTES, NoteEntry, NoteStore
from ..protocols.sessions import SessionStore
from .sessions import TenantSessionStore

if TYPE_CHECKING:
    from ..redis.sessions import LuaSessionStore


def keeps_tenants(store: object) -> LuaSessionStore | None:
    """The store, if it is Airwing's own or a subclass of it."""
    from ..redis.sessions import LuaSessionStore  # loads redis-py

    return store if isinstance(store, LuaSessionStore) else None


def require_own_store(store: object, what: str) -> LuaSessionStore:
    if not (keeper := keeps_tenants(store)):
        raise ConfigError(f"{what} need Airwing's own session store or a subclass of it, not {type(store).__name__}.")
    return keeper


def require_tenants(store: object) -> LuaSessionStore:
    return require_own_store(store, "Tenants")


class TenantStores(Stores):
    """The stores as one tenant sees them.

    Files and a session's own notes are under its scope, so only sessions, notebooks and collections need wrapping.
    With `create`, the first write creates the tenant. Without, as for a job or a key, an erased tenant stays erased.
    `shared` is its `shared_knowledge`, where that is known already.
    """

    def __init__(
        self,
        stores: Stores,
        tenant: str,
        *,
        create: bool,
        known_modes: Collection[str] = (),
        shared: Collection[str] | None = None,
    ) -> None:
        super().__init__(**{field.name: getattr(stores, field.name) for field in fields(Stores)})
        records = (store := require_tenants(stores.sessions)).tenants
        self._whole, self._enter = stores, partial(records.enter_blocking, tenant, create=create)
        # A digest, since a note store may take only what a user could have named.
        self._notebooks = f"tenant-{hashlib.sha256(tenant.encode()).hexdigest()[:32]}"
        self.sessions = cast("SessionStore", TenantSessionStore(store, tenant, known_modes, create=create))

        def read_shared() -> Collection[str]:
            return records.read_blocking(tenant).shared_knowledge if shared is None else shared

        self.library = stores.library.within(tenant, read_shared, self._enter)

    def owner_name(self, notebook: str | None, scope: str) -> str:
        return f"{self._notebooks}:{notebook}" if notebook else super().owner_name(None, scope)

    def notebook(self, name: str | None, scope: str = "", max_notes: int = MAX_NOTES) -> NoteStore:
        notes = super().notebook(name, scope, max_notes)
        return cast("NoteStore", _TenantNotebook(notes, partial(self._enter, name))) if name else notes

    def drop_scope(self, scope: str) -> None:
        self._whole.drop_scope(scope)


class _TenantNotebook:
    """A named notebook, which is recorded for an erasure before each save."""

    def __init__(self, notes: NoteStore, enter: Callable[[], None]) -> None:
        self._notes, self._enter = notes, enter

    def save(self, key: str, content: str, importance: int, turn: int) -> NoteEntry:
        self._enter()
        return self._notes.save(key, content, importance, turn)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._notes, name)
