"""A search of one or more collections: embeds the query, ranks, and says what was searched by words alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..embedders.service import EmbedderUnavailable, Embeddings
from ..lexical.view import View
from .ranker import Ranked, rank

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


def search_views(
    views: Sequence[View], embeddings: Sequence[Embeddings], query: str, top_k: int
) -> tuple[list[Ranked], str | None]:
    """The best passages, and a notice if some that should be were not compared by meaning."""
    vectors: dict[str, NDArray[np.float32]] = {}
    failures: dict[str, str] = {}
    unembedded = 0
    for view, service in zip(views, embeddings, strict=True):
        if not (model := view.embedding_model) or model in failures or not view.size:
            continue
        unembedded += view.unembedded()
        try:
            vector = vectors[model] = vectors[model] if model in vectors else service.embed_query(model, query)
            if view.matrix and view.matrix.dimensions != len(vector):
                raise EmbedderUnavailable(
                    f"The embedding model now gives {len(vector)} dimensions, and gave {view.matrix.dimensions} when "
                    "the documents were added. Unset the collection's model and set it again."
                )
        except EmbedderUnavailable as error:
            vectors.pop(model, None)
            failures[model] = f"Searched by words alone. {error}"
    behind = f"{unembedded:,} of the passages have no embedding yet, and were searched by words alone."
    return rank(views, query, vectors, top_k), next(iter(failures.values()), behind if unembedded else None)
