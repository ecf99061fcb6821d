"""Documents in Redis. `lua/documents/prelude.lua` describes the keys."""

from __future__ import annotations

import json
import secrets
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...records import StoreUnavailable
from ...records.errors import StoreFull
from ...records.knowledge import Document, slices
from ...records.metadata import Metadata
from ..protocols.documents import CHANGES_PAGE, DEFAULT_LANGUAGE, KEPT_DELETIONS, Changes, Head, Manifest, replaceable
from ..protocols.vectors import PIECE_BYTES, Vectors
from .connection import Argument, RedisConnection, Script
from .room import require_room
from .scripts import start_blocking

_SCRIPTS = {
    name: Script("format", "documents/prelude", f"documents/{name}")
    for name in (
        *("put", "remove", "get", "head", "changes", "language", "delete", "metadata"),
        *("model", "put_vectors", "claim_unembedded", "postpone", "to_embed"),
    )
}
_KINDS = (
    *("doc-head", "doc-entries", "doc-texts", "doc-large", "doc-feed", "doc-gone", "doc-marks"),
    *("doc-metadata", "doc-vectors", "doc-embedded", "doc-unembedded"),
)

# Redis serves one command at a time, so each is kept to a few milliseconds.
_CALL_DOCUMENTS = 250
_CALL_BYTES = 512 << 10
_LARGE_CHARS = 512 << 10
# The expiry of a large document's uploaded pieces, in case the writer dies before it stores the document.
_UPLOAD_SECONDS = 900
# How long a document that lacks vectors is left to its writer, who stores them next.
_GRACE_MILLIS = 2_000


class RedisDocumentStore:
    """The `DocumentStore`, `MetadataKeeper` and `VectorKeeper` on Redis. `redis` is a URL."""

    def __init__(self, redis: str | RedisConnection, *, namespace: str = "airwing") -> None:
        self._connection = RedisConnection(redis, namespace) if isinstance(redis, str) else redis
        self._keys = self._connection.keys

    @property
    def location(self) -> str:
        return f"{self._connection.address} {self._connection.address.db} {self._keys.namespace}"

    def put(self, name: str, documents: Sequence[Document], seen: Manifest | None = None) -> int:
        changed = 0
        for start in range(0, len(documents), _CALL_DOCUMENTS):
            batch = documents[start : start + _CALL_DOCUMENTS]
            stored = self._connection.call("HMGET", self._keys("doc-entries", name), *(each.key for each in batch))
            differing = [each for each, entry in zip(batch, stored, strict=True) if entry != _entry(each)]
            for rows in self._put_arguments(differing, seen):
                require_room(self._connection, sum(len(text) for text in rows if isinstance(text, bytes)))
                if (written := self._run("put", name, name, uuid.uuid4().hex, _mark(), *rows)) < 0:
                    raise StoreUnavailable("Redis lost part of a large document while it was sent. Add it again.")
                changed += written
        return changed

    def _put_arguments(self, documents: Iterable[Document], seen: Manifest | None) -> Iterator[list[Argument]]:
        """Split the documents into the arguments of several script calls, each of a bounded size."""
        rows: list[Argument] = []
        room = _CALL_BYTES
        for document in documents:
            title = json.dumps(document.title) + "\n"
            rows += (document.key, _entry(document), "" if seen is None else json.dumps(replaceable(document, seen)[1]))
            if len(document.text) > _LARGE_CHARS:
                rows += ("", *self._upload(title, document.text))
                room = 0
            else:
                text = _pack(title + document.text)
                rows += (text, "", 0)
                room -= len(text)
            metadata = json.dumps(document.metadata, ensure_ascii=False).encode() if document.metadata else b""
            rows.append(metadata)
            room -= len(metadata)
            if room <= 0:
                yield rows
                rows, room = [], _CALL_BYTES
        if rows:
            yield rows

    def _upload(self, title: str, text: str) -> tuple[str, int]:
        key, count, stored = self._keys("doc-pieces", uuid.uuid4().hex), 0, 0
        try:
            for count, piece in enumerate(slices(text), 1):
                data = _pack(title + piece if count == 1 else piece)
                require_room(self._connection, len(data), stored)
                self._connection.pipeline([("HSET", key, count, data), ("EXPIRE", key, _UPLOAD_SECONDS)], atomic=True)
                stored += len(data)
        except StoreFull:
            self._connection.call("UNLINK", key)
            raise
        return key, count

    def remove(self, name: str, key: str) -> bool:
        return bool(self._run("remove", name, key, _mark(), KEPT_DELETIONS))

    def get(self, name: str, key: str) -> Document | None:
        missed = None
        while True:
            entry, text, pieces, metadata = self._run("get", name, key)
            if (parts := self._download(pieces) if pieces else [text]) is not None:
                return _document(key, entry, parts, metadata)
            missed = _check_replaced(key, pieces, missed)

    def changes(self, name: str, cursor: str | None, goal: str | None = None) -> Changes | None:
        missed = None
        while reply := self._run("changes", name, cursor or "", goal or "", CHANGES_PAGE, _CALL_BYTES):
            reached, more, page = reply
            pieces = page[-1][3] if page else b""  # a large document ends its page
            if (parts := self._download(pieces) if pieces else []) is not None:
                return Changes(_entries(page, parts), reached.decode(), bool(more))
            missed = _check_replaced(page[-1][0].decode(), pieces, missed)
        return None

    def _download(self, pieces: bytes) -> list[bytes] | None:
        """A large document's pieces. None if they are gone, because the document was replaced meanwhile."""
        parts = [self._connection.call("HGET", pieces, at + 1) for at in range(self._connection.call("HLEN", pieces))]
        return parts if parts and None not in parts else None

    def manifest(self, name: str) -> Manifest:
        entries = self._connection.scan_hash(self._keys("doc-entries", name), 1_000)
        return {key.decode(): (entry[:32].decode(), json.loads(entry[32:])) for key, entry in entries.items()}

    def head(self, name: str) -> Head | None:
        if not (reply := self._run("head", name)):
            return None
        id, language, cursor, model = (field.decode() for field in reply)
        return Head(id, language or DEFAULT_LANGUAGE, cursor, model or None)

    def set_language(self, name: str, language: str) -> None:
        self._run("language", name, name, uuid.uuid4().hex, language)

    def collections(self) -> dict[str, str]:
        found = self._connection.scan_hash(self._keys("collections"), 1_000)
        return {name.decode(): id.decode() for name, id in found.items()}

    def delete(self, name: str) -> None:
        if head := self.head(name):
            more_keys = self._keys("doc-deleted", head.id), self._keys("deferred")
            self._run("delete", name, name, head.id, more_keys=more_keys)
            deferred = [f"pieces:{head.id}"]
            while deferred:
                deferred = start_blocking(self._connection, "next_batch", {}, deferred)[1]

    def metadata(self, name: str, key: str) -> Metadata | None:
        found = self._run("metadata", name, key)
        return None if found is None else json.loads(found or "{}")

    def set_embedding_model(self, name: str, model: str | None, *, if_new: bool = False) -> None:
        self._run("model", name, name, uuid.uuid4().hex, _mark(), model or "", int(if_new))

    def put_vectors(self, name: str, model: str, vectors: Mapping[str, Vectors]) -> None:
        pieces = [
            (key, given.digest, number, len(given.pieces), piece)
            for key, given in vectors.items()
            for number, piece in enumerate(given.pieces, 1)
        ]
        rows: list[Argument] = []
        size = stored = 0
        for count, row in enumerate(pieces, 1):
            rows += row
            size += len(row[-1])
            if size >= _CALL_BYTES or not count % _CALL_DOCUMENTS or count == len(pieces):
                require_room(self._connection, size, stored)
                self._run("put_vectors", name, model, _mark(), *rows)
                rows, size, stored = [], 0, stored + size

    def vectors(self, name: str, keys: Sequence[str]) -> dict[str, Vectors]:
        stamps = self._read_fields("doc-embedded", name, keys, _CALL_DOCUMENTS)
        counts = {key: int(stamp[32:]) for key, stamp in stamps.items()}
        fields = {key: [f"{number + 1}:{key}" for number in range(count)] for key, count in counts.items()}
        wanted = [field for each in fields.values() for field in each]
        pieces = self._read_fields("doc-vectors", name, wanted, 8 * _CALL_BYTES // PIECE_BYTES)
        return {
            key: Vectors(stamps[key][:32].decode(), tuple(pieces[field] for field in each if field in pieces))
            for key, each in fields.items()
        }

    def _read_fields(self, kind: str, name: str, fields: Sequence[str], batch: int) -> dict[str, bytes]:
        """The fields of a hash that exist, `batch` to a command."""
        found: dict[str, bytes] = {}
        for start in range(0, len(fields), batch):
            asked = fields[start : start + batch]
            values = self._connection.call("HMGET", self._keys(kind, name), *asked)
            found.update((field, value) for field, value in zip(asked, values, strict=True) if value is not None)
        return found

    def collections_to_embed(self, limit: int) -> list[str]:
        return [name.decode() for name in self._run("to_embed", "", limit)]

    def claim_unembedded(self, name: str, limit: int, seconds: float) -> list[str] | None:
        while (
            keys := self._run("claim_unembedded", name, name, limit, round(seconds * 1000), _GRACE_MILLIS)
        ) == b"again":
            pass
        return keys and [key.decode() for key in keys]

    def postpone_embedding(self, name: str, keys: Sequence[str], seconds: float) -> None:
        self._run("postpone", name, name, round(seconds * 1000), *keys)

    def _run(self, script: str, name: str, *arguments: Argument, more_keys: Sequence[str] = ()) -> Any:
        own = (self._keys(kind, name) for kind in _KINDS)
        keys = [self._keys("collections"), *own, self._keys("to-embed"), *more_keys]
        return self._connection.eval(_SCRIPTS[script], keys, arguments)


def _mark() -> str:
    return secrets.token_hex(8)


def _entry(document: Document) -> bytes:
    return (document.digest + json.dumps(document.source)).encode()


def _pack(text: str) -> bytes:
    return zlib.compress(text.encode(), 1)


def _document(key: str, entry: bytes, parts: Sequence[bytes], metadata: bytes) -> Document | None:
    if not entry:
        return None
    title, _, text = zlib.decompress(parts[0]).decode().partition("\n")
    for part in parts[1:]:
        text += zlib.decompress(part).decode()  # grows in place, where one join would hold the GIL for up to a second
    return Document(key, text, json.loads(title), json.loads(entry[32:]), json.loads(metadata or "{}"))


def _entries(page: list[list[bytes]], parts: list[bytes]) -> Iterator[tuple[str, Document | None]]:
    for key, entry, text, pieces, metadata in page:
        yield key.decode(), _document(key.decode(), entry, parts if pieces else [text], metadata)


def _check_replaced(key: str, pieces: bytes, missed_before: bytes | None) -> bytes:
    """Raise if the same pieces are missing twice: they were evicted, not replaced."""
    if pieces == missed_before:
        raise StoreUnavailable(
            f"Redis has lost the text of {key!r}. Set its maxmemory-policy to noeviction, "
            "then remove the document and add it again."
        )
    return pieces
