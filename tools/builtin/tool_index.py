"""Ranks tools for a query, with the ranker of the knowledge collections."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Iterator
from functools import lru_cache

from ...records import ToolSpec
from ...records.knowledge import Document
from ...stores.knowledge.scratch.store import ScratchStore, ScratchVectors
from ...stores.loop_thread import PerProcess
from ..define.dialects import as_list, as_node, walk

MAX_INDEXES = 16
_PASSAGES_PER_TOOL = 4

# Jobs that search at once wait for one index, instead of each building its own.
_building = PerProcess(threading.Lock)


def rank_tools(specs: Iterable[ToolSpec], query: str, count: int, vectors: ScratchVectors) -> list[str]:
    """The names of the tools that fit the query best, best first. It blocks."""
    documents = tuple(map(_document, specs))
    with _building.get():
        index = _index(documents, vectors, vectors.embeddings.default)
    return list(dict.fromkeys(hit.key for hit in index.search(query, count * _PASSAGES_PER_TOOL)))[:count]


@lru_cache(maxsize=MAX_INDEXES)
def _index(documents: tuple[Document, ...], vectors: ScratchVectors, model: str | None) -> ScratchStore:
    """Cached by content, so jobs with the same tools share it, and a changed tool or model gets a new one."""
    index = ScratchStore(vectors)
    index.add_many(documents)
    return index


def name_words(name: str) -> list[str]:
    """The words of a name in snake case, kebab case or camel case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+", name)]


def _document(spec: ToolSpec) -> Document:
    title = " ".join(name_words(spec.name))
    return Document(spec.name, "\n".join([spec.description or title, *dict.fromkeys(_parameter_texts(spec))]), title)


def _parameter_texts(spec: ToolSpec) -> Iterator[str]:
    """The parameters' names, descriptions and choices, without the keywords of JSON Schema that every tool has."""
    for node in walk(dict(spec.parameters)):
        yield from as_node(node.get("properties"))
        yield from (text for text in (node.get("description"), *as_list(node.get("enum"))) if isinstance(text, str))
