"""Putting a reply's text together while it is written, from the stored draft and from relayed pieces."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

from ..stores.outages import CLIENT_SECONDS, retry_on_outage
from ..stores.protocols.relay import TextPiece
from ..stores.protocols.sessions import SessionStore

_WAITING_PIECES = 256


class DraftReader:
    """The text so far of the reply that will follow one position of the log. Its methods return what is new of it.

    The stored draft is whole but lags. Relayed pieces are prompt, but those before the subscription, or during a
    break in it, are missing.
    """

    def __init__(self, store: SessionStore, job_id: str) -> None:
        self._store, self._job_id = store, job_id
        self._waiting = deque[TextPiece](maxlen=_WAITING_PIECES)
        """Relayed, and ahead of the text or of the log."""
        self.restart()

    def restart(self) -> None:
        self._parts: list[str] = []
        self.length = self._stored_pieces = self._stored_length = 0
        self.is_live = False
        """Whether the latest relayed piece fitted, so that the stored draft has nothing to add."""

    @property
    def text(self) -> str:
        return "".join(self._parts)

    def receive(self, pieces: Iterable[TextPiece]) -> None:
        self._waiting += pieces

    def take_relayed(self, position: int) -> str:
        new = ""
        while self._waiting and (piece := self._waiting[0]).position <= position:
            if piece.position == position:
                self.is_live = piece.offset <= self.length
                if not self.is_live:
                    break
                new += self._extend(piece.offset, piece.text)
            self._waiting.popleft()
        return new

    async def read_stored(self, position: int) -> str:
        """Reads the store, and then takes the relayed pieces that follow on."""
        pieces = await retry_on_outage(
            lambda: self._store.read_draft(self._job_id, position, self._stored_pieces), CLIENT_SECONDS
        )
        new = self._extend(self._stored_length, text := "".join(pieces))
        self._stored_pieces, self._stored_length = self._stored_pieces + len(pieces), self._stored_length + len(text)
        return new + self.take_relayed(position)

    def _extend(self, offset: int, text: str) -> str:
        if new := text[self.length - offset :]:
            self._parts.append(new)
            self.length += len(new)
        return new
