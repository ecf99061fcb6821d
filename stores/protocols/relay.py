"""Sending a reply's text straight to its followers: an addition to the Redis session store."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from .abilities import probe


class TextPiece(NamedTuple):
    """Some text of the reply that will follow the log's `position`. `offset` counts the characters before it."""

    position: int
    offset: int
    text: str

    def encode(self) -> bytes:
        return b"%d %d %s" % (self.position, self.offset, self.text.encode())

    @classmethod
    def decode(cls, data: bytes) -> TextPiece:
        position, offset, text = data.split(b" ", 2)
        return cls(int(position), int(offset), text.decode())


class TextRelay(Protocol):
    """A store that can pass text on without storing it, which costs it a fraction of a draft's write and read."""

    async def relay_text(self, job_id: str, piece: TextPiece) -> bool:
        """Signal `text:<job>` with the encoded piece, and say whether anyone watches that."""
        ...


text_relay_of = probe(TextRelay)
