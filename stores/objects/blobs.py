"""`ObjectBlobStore`: one object for each blob, at `<prefix>/<namespace>/v1/blobs/<scope>/<name>`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol
from urllib.parse import quote, unquote, urlsplit

from ...config.imports import import_extra
from ...records import ConfigError, InvalidInput
from .folder import Folder

MAX_PART_CHARS = 200
_EXAMPLES = "s3://bucket/prefix, gs://bucket/prefix, az://container/prefix or file:///absolute/folder"


class Objects(Protocol):
    """A bucket or a folder. Paths are relative to it, and their parts are safe as file names."""

    def put(self, path: str, data: bytes) -> None: ...

    def get(self, path: str) -> bytes | None: ...

    def remove(self, path: str) -> None: ...

    def remove_folder(self, path: str) -> None: ...

    def folders(self, path: str) -> Iterable[str]: ...

    def files(self, path: str) -> Iterable[str]: ...


def canonical_url(url: str) -> str:
    """One spelling for each place. Refuses what could hold a secret, with a ConfigError that never quotes the URL."""
    url = url.strip()
    if found := re.fullmatch(r"(s3|gs|az)://([\w.-]+)((?:/[\w.=+-]*)*)", url, re.ASCII):
        parts = [part for part in found[3].split("/") if part]
        if not {".", ".."} & set(parts):
            return "/".join([f"{found[1]}://{found[2]}", *parts])
    elif re.fullmatch(r"file:///[^?#\0]*", url) and "%00" not in url:
        return f"file://{quote(str(Path(unquote(urlsplit(url).path))))}"
    raise ConfigError(
        f"AIRWING_BLOB_URL must be {_EXAMPLES}. A prefix has letters, digits and `/._=+-`. "
        "Credentials and options go in the cloud's own variables, such as AWS_ACCESS_KEY_ID, and not in the URL."
    )


class ObjectBlobStore:
    """The `BlobStore`, `BlobRemover` and `BlobLister` on a bucket or a folder, which must exist."""

    def __init__(self, url: str, namespace: str) -> None:
        self.url = canonical_url(url)
        self._root = f"{_escape(namespace)}/v1/blobs"
        self._objects: Objects
        if self.url.startswith("file:"):
            self._objects = Folder(Path(unquote(urlsplit(self.url).path)))
        else:
            module = import_extra("airwing.stores.objects.bucket", "objects", "AIRWING_BLOB_URL")
            self._objects = module.ForkSafeBucket(self.url)

    def put(self, scope: str, name: str, data: bytes) -> None:
        self._objects.put(self._path(scope, name), data)

    def get(self, scope: str, name: str) -> bytes | None:
        return self._objects.get(self._path(scope, name))

    def remove(self, scope: str, name: str) -> None:
        self._objects.remove(self._path(scope, name))

    def delete(self, scope: str) -> None:
        self._objects.remove_folder(self._path(scope))

    def scopes(self) -> Iterable[str]:
        return _unescaped(self._objects.folders(self._root))

    def names(self, scope: str) -> Iterable[str]:
        return _unescaped(self._objects.files(self._path(scope)))

    def _path(self, *parts: str) -> str:
        return "/".join([self._root, *map(_escape, parts)])


def _escape(part: str) -> str:
    """No slash, dot or capital is left, so no name leaves its scope or meets another on a disk that ignores case."""
    escaped = re.sub(rb"[^a-z0-9_-]", lambda found: b"=%02x" % found[0][0], part.encode()).decode() or "="
    if len(escaped) > MAX_PART_CHARS:
        raise InvalidInput(f"A blob's scope or name is over {MAX_PART_CHARS} characters once escaped: {part!r:.60}")
    return escaped


def _unescaped(parts: Iterable[str]) -> Iterable[str]:
    """Leaves out what `_escape` did not write, such as an unfinished upload."""
    for part in parts:
        if re.fullmatch(r"=|(?:[a-z0-9_-]|=[0-9a-f]{2})+", part):
            yield "" if part == "=" else unquote(part.replace("=", "%"))
