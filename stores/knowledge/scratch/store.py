"""`ScratchStore`: a throwaway collection."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ....records.knowledge import Document
from ...protocols.documents import Manifest
from ...protocols.vector_cache import VectorCache
from ..embedders.service import Embeddings
from ..store import KnowledgeStore

_FROM_ENVIRONMENT = Embeddings()


@dataclass(frozen=True)
class ScratchVectors:
    """Where a scratch store gets its vectors: from the cache, or else from the model that the settings name."""

    embeddings: Embeddings = _FROM_ENVIRONMENT
    cache: VectorCache | None = field(default=None, compare=False)


class ScratchStore(KnowledgeStore):
    """A collection in memory that embeds nothing until it is searched, and without `vectors` nothing at all."""

    def __init__(self, vectors: ScratchVectors | None = None, *, searches_keys: bool = False) -> None:
        self._searches_keys = searches_keys
        super().__init__("scratch")
        if vectors and (model := vectors.embeddings.default):
            self._embeddings, self._vector_cache = vectors.embeddings, vectors.cache
            self._vector_keeper("A scratch store").set_embedding_model(self.name, model)

    def _put(self, batch: Sequence[Document], seen: Manifest | None = None) -> int:
        return self._documents.put(self.name, batch)
