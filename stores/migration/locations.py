"""Naming the store that holds a kind of data, and opening a store by that name.

A location is `redis`, `sql:<the database's id>`, a bucket's URL, or the dotted path of the user's own factory. None
holds a secret.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from pydantic import SecretStr

from ...config.imports import import_object
from ...records import ConfigError
from ..bundle import SQL, open_blobs, open_database, open_documents, open_notes
from ..objects.blobs import canonical_url
from ..redis.locations import LocationRecord

if TYPE_CHECKING:
    from ...config.settings import Settings
    from ..redis.connection import RedisConnection
    from ..sql.database import Database

Kind = Literal["files", "documents", "notes"]
KINDS: tuple[Kind, ...] = ("files", "documents", "notes")
REDIS = "redis"

_FIELDS = {"files": "blob_store", "documents": "document_store", "notes": "note_store"}
_OPENERS = {"files": open_blobs, "documents": open_documents, "notes": open_notes}


def is_sql(location: str) -> bool:
    return location.partition(":")[0] == SQL


def is_own(location: str) -> bool:
    return location != REDIS and not is_sql(location) and "://" not in location


def describe(location: str) -> str:
    if is_sql(location):
        return f"the SQL database with the id {location.partition(':')[2]}"
    return "Redis" if location == REDIS else location


def canonical(text: str) -> str:
    """One spelling of `redis`, a URL or a dotted path."""
    if "://" in text:
        return canonical_url(text)
    return text if ".py:" in text else text.replace(":", ".")


class Locations:
    """The stores that one process's settings name, the record that they are compared with, and any other store."""

    def __init__(
        self,
        connection: RedisConnection,
        settings: Settings,
        database: Database | None = None,
        *,
        old_database: str | None = None,
    ) -> None:
        """`database` is the settings' own, if it is open already. `old_database` is the URL of another."""
        self.connection, self.settings, self.record = connection, settings, LocationRecord(connection)
        self.database = database or open_database(settings)
        old = old_database and open_database(settings.model_copy(update={"database_url": SecretStr(old_database)}))
        self._databases = [each for each in (self.database, old) if each]
        self._ids: dict[Database, str | None] = {}

    def wanted(self, kind: Kind, *, create: bool = True) -> str:
        """The location that the settings name. Without `create`, a new database is not given its id."""
        if kind != "files" and getattr(self.settings, _FIELDS[kind]) == SQL:
            self.open_wanted(kind)  # raises if there is no database
            assert self.database
            return f"{SQL}:{self._id(self.database, create) or '(none yet)'}"
        if kind == "files" and self.settings.blob_url:
            return canonical_url(self.settings.blob_url.get_secret_value())
        return canonical(getattr(self.settings, _FIELDS[kind]) or REDIS)

    def check_settings(self, kind: Kind) -> None:
        """Raise if they name a store that cannot be opened. The user's own factory is imported, but not called."""
        path: str | None = getattr(self.settings, _FIELDS[kind])
        if path and path != SQL and kind != "notes" and not (kind == "files" and self.settings.blob_url):
            import_object(path, f"AIRWING_{_FIELDS[kind].upper()}")
        else:
            self.open_wanted(kind)

    def close(self) -> None:
        for database in self._databases:
            database.close()

    def open_wanted(self, kind: Kind) -> Any:
        """A `BlobStore`, a `DocumentStore` or a `NoteStoreFactory`."""
        return _OPENERS[kind](self.connection, self.settings, self.database)

    def open(self, kind: Kind, location: str) -> Any:
        changes: dict[str, Any] = {"blob_url": None, _FIELDS[kind]: location if is_own(location) else None}
        database = self.database
        if "://" in location:
            changes["blob_url"] = SecretStr(location)
        elif is_sql(location):
            changes[_FIELDS[kind]] = SQL
            database = next((each for each in self._databases if f"{SQL}:{self._id(each, False)}" == location), None)
            if not database:
                raise ConfigError(
                    f"AIRWING_DATABASE_URL does not name {describe(location)}. "
                    "Set it, or give that database's URL to `airwing migrate --from-database`."
                )
        return _OPENERS[kind](self.connection, self.settings.model_copy(update=changes), database)

    def _id(self, database: Database, create: bool) -> str | None:
        from ..sql.identity import database_id

        if not self._ids.get(database):
            self._ids[database] = database_id(database, create=create)
        return self._ids[database]
