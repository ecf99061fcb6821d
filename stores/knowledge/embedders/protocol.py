"""What an application's own embedding model must provide."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol


class Embedder(Protocol):
    """A model that turns texts into vectors. Several threads may call it at once.

    A model that embeds questions and passages differently also defines `embed_query(text)`, which returns one vector.
    """

    def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """One vector for each text, in order, all of one length. This method blocks."""
        ...
