"""The blob store of a namespace whose files are in Redis, and move to the archive with their sessions."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import compress

from sqlalchemy import delete, select

from ..redis.blobs import RedisBlobStore
from .archive import Archive
from .tables import FILES


class TieredBlobStore(RedisBlobStore):
    """Writes to Redis. A read that misses there goes to the database, if Redis knows that the scope has files in it."""

    def __init__(self, archive: Archive) -> None:
        super().__init__(archive.redis)
        self._archive = archive

    def _get_archived(self, scope: str, name: str) -> bytes | None:
        with self._archive.read() as connection:
            return connection.scalar(select(FILES.c.data).where(*self._archive.where(FILES, scope=scope, name=name)))

    def delete(self, scope: str) -> None:
        super().delete(scope)
        if self._has_archived(scope):
            with self._archive.write() as connection:
                connection.execute(delete(FILES).where(*self._archive.where(FILES, scope=scope)))
            self._archive.script("archive/forget_files", scope=scope)

    def scopes(self) -> Iterable[str]:
        live = list(super().scopes())  # first, so that what is moving is not missed
        if not self._archive.state().in_use:
            return live
        with self._archive.read() as connection:
            rows = connection.scalars(select(FILES.c.scope).where(*self._archive.where(FILES)).distinct()).all()
        return dict.fromkeys([*live, *compress(rows, self._archive.known("files", rows))])

    def names(self, scope: str) -> Iterable[str]:
        live = list(super().names(scope))
        if not self._has_archived(scope):
            return live
        with self._archive.read() as connection:
            archived = connection.scalars(select(FILES.c.name).where(*self._archive.where(FILES, scope=scope))).all()
        return dict.fromkeys([*live, *archived])
