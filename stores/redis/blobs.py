"""File contents in Redis, one hash per scope: `<name>:<n>` holds a piece, and `<name>`, written last, counts them."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Sequence

from ...records.bounds import MAX_UNCHECKED_BYTES
from ..protocols.refusals import refusal
from .connection import RedisConnection
from .room import no_room, room_script
from .scripts import start_blocking

# Redis serves one command at a time, so a large file goes in pieces that each take it a millisecond or so.
# Writers of one blob share its pieces, so the size is part of the storage format.
_PIECE_BYTES = 1 << 20
_BATCH_BLOBS = 500
_DONE, _NO_ROOM = -1, -2
_PUT_PIECE = room_script("put_piece", PIECE_BYTES=_PIECE_BYTES, DONE=_DONE, NO_ROOM=_NO_ROOM)


class RedisBlobStore:
    """The `BlobStore` on Redis. `redis` is a URL. A large blob is refused if it would nearly fill Redis."""

    def __init__(self, redis: str | RedisConnection, *, namespace: str = "airwing") -> None:
        self._connection = RedisConnection(redis, namespace) if isinstance(redis, str) else redis

    def put(self, scope: str, name: str, data: bytes) -> None:
        key = self._connection.keys("blobs", scope)
        if len(data) <= MAX_UNCHECKED_BYTES:
            self._connection.call("HSET", key, *((f"{name}:0", data, name, 1) if data else (name, 0)))
            return
        number = self._connection.eval(_PUT_PIECE, [key], [name, len(data)])
        while number != _DONE:
            if number == _NO_ROOM:
                raise no_room(len(data))
            piece = data[number * _PIECE_BYTES : (number + 1) * _PIECE_BYTES]
            number = self._connection.eval(_PUT_PIECE, [key], [name, len(data), number, piece])

    def get(self, scope: str, name: str) -> bytes | None:
        data = self._get_live(scope, name)
        return self._get_archived(scope, name) if data is None and self._has_archived(scope) else data

    def _has_archived(self, scope: str) -> bool:
        """Whether some of the scope's files have moved to the archive."""
        return bool(start_blocking(self._connection, "archive/known", {"kind": "files"}, [scope])[2][0])

    def _get_archived(self, scope: str, name: str) -> bytes | None:
        raise refusal("archived", scope)

    def _get_live(self, scope: str, name: str) -> bytes | None:
        key, data = self._connection.keys("blobs", scope), io.BytesIO()
        if (count := self._connection.call("HGET", key, name)) is None:
            return None
        for number in range(int(count)):
            if (piece := self._connection.call("HGET", key, f"{name}:{number}")) is None:
                return None
            data.write(piece)
        return data.getvalue()

    def _get_many(self, scope: str, blobs: Sequence[tuple[str, int]]) -> list[bytes | None]:
        """What `get` gives for each name. Given their sizes too, it fetches small blobs about a piece at a time."""
        batches, room = list[list[str]](), 0
        for name, size in blobs:
            if 0 < size <= _PIECE_BYTES:  # such a blob is one piece
                if size > room or len(batches[-1]) == _BATCH_BLOBS:
                    batches.append([])
                    room = _PIECE_BYTES
                batches[-1].append(name)
                room -= size
        key, found = self._connection.keys("blobs", scope), dict[str, bytes | None]()
        for names in batches:
            found.update(zip(names, self._connection.call("HMGET", key, *(f"{n}:0" for n in names)), strict=True))
        return [found.get(name) or self.get(scope, name) for name, _ in blobs]

    def remove(self, scope: str, name: str) -> None:
        key = self._connection.keys("blobs", scope)
        if (count := self._connection.call("HGET", key, name)) is not None:
            self._connection.call("HDEL", key, name, *(f"{name}:{number}" for number in range(int(count))))

    def delete(self, scope: str) -> None:
        self._connection.call("UNLINK", self._connection.keys("blobs", scope))

    def scopes(self) -> Iterable[str]:
        return self._connection.scan_names("blobs")

    def names(self, scope: str) -> Iterable[str]:
        fields = (field.decode() for field in self._connection.call("HKEYS", self._connection.keys("blobs", scope)))
        return [field for field in fields if not re.search(r":\d+$", field)]
