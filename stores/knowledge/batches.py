"""Turns what `add_many` is given into batches of documents."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

from ...records import InvalidInput
from ...records.knowledge import Document
from ...records.metadata import Metadata

_BATCH_DOCUMENTS = 500
_BATCH_CHARS = 4 << 20

DocumentTuple = tuple[str, str] | tuple[str, str, str | None] | tuple[str, str, str | None, Metadata | None]
Documents = Iterable[Document | DocumentTuple | Mapping[str, Any]] | Mapping[str, str]


def batches(documents: Documents) -> Iterator[list[Document]]:
    """Group documents into batches. If one is invalid, or the iterable raises, those before it are still yielded."""
    if isinstance(documents, str | bytes) or not isinstance(documents, Iterable):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise InvalidInput(
            f"add_many takes an iterable of documents, not {type(documents).__name__}. For one, use add."
        )
    items = cast("Iterable[object]", documents.items() if isinstance(documents, Mapping) else documents)
    batch: dict[str, Document] = {}
    chars = 0
    try:
        for document in map(_as_document, items):
            batch[document.key] = document
            chars += len(document.text) + len(str(document.metadata))
            if len(batch) >= _BATCH_DOCUMENTS or chars >= _BATCH_CHARS:
                yield list(batch.values())
                batch, chars = {}, 0
    except Exception:
        yield list(batch.values())
        raise
    yield list(batch.values())


def _as_document(item: Any) -> Document:
    match item:
        case Document():
            return item
        case [_, _] | [_, _, _]:
            return Document(*item)
        case [key, text, title, metadata]:
            return Document(key, text, title, metadata=metadata)
        case {"key": _, "text": _} if set(item) <= {"key", "text", "title", "source", "metadata"}:
            return Document(**item)
        case _:
            raise InvalidInput(
                "A document is a Document, a (key, text[, title[, metadata]]) tuple, "
                f"or a dict with those names, not {item!r:.100}."
            )
