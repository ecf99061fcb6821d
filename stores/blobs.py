"""The store of file contents."""

from __future__ import annotations

import hashlib
from typing import Protocol


class BlobStore(Protocol):
    """Immutable contents, filed under a scope: one session's private id.

    Methods block, are safe across threads, and are called off the event loop.
    """

    def put(self, scope: str, name: str, data: bytes) -> None:
        """Store `data`. A name always stands for the same data, so a repeat changes nothing."""
        ...

    def get(self, scope: str, name: str) -> bytes | None:
        """The data, or None if this scope has none under that name."""
        ...

    def delete(self, scope: str) -> None:
        """Drop everything in the scope. An unknown scope is no error."""
        ...


def blob_name(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
