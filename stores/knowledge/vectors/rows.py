"""The stored form of vectors. It is part of the stored format: see docs/reference/storage.md.

A row is one passage's unit vector: a float32 scale, and then a signed byte for each dimension.
"""

from __future__ import annotations

import hashlib
import json
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ....records.knowledge import Document
from ...protocols.vectors import PIECE_BYTES, Vectors
from ..chunks import Place, passages

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

SCALE_BYTES = 4

_FINGERPRINT_BYTES = 16
_HEADER = struct.Struct("<I")  # the length of each row of a piece
_ENTRY = struct.Struct(f"<II{_FINGERPRINT_BYTES}s")  # what goes before each row


class EmbeddedPassage(NamedTuple):
    """The row of a document's `text[start:stop]`."""

    start: int
    stop: int
    fingerprint: bytes
    row: bytes


def fingerprint(model: str, text: str) -> bytes:
    """The name of a row. A row is found by it, so no edit of a document can leave a passage with a wrong one."""
    return hashlib.sha256(json.dumps([model, text]).encode()).digest()[:_FINGERPRINT_BYTES]


def quantize(vectors: NDArray[np.float32]) -> list[bytes]:
    import numpy as np

    scales = (np.abs(vectors).max(axis=1, keepdims=True) / 127).astype("<f4")
    values = np.rint(vectors / np.where(scales > 0, scales, 1)).astype(np.int8)
    return [scale.tobytes() + row.tobytes() for scale, row in zip(scales, values, strict=True)]


def pack(passages: Sequence[EmbeddedPassage]) -> tuple[bytes, ...]:
    """The pieces of `Vectors`, for passages whose rows have one length."""
    width = len(passages[0].row) if passages else 0
    entries = [_ENTRY.pack(start, stop, name) + row for start, stop, name, row in passages]
    step = max(1, (PIECE_BYTES - _HEADER.size) // (_ENTRY.size + width))
    return tuple(_HEADER.pack(width) + b"".join(entries[at : at + step]) for at in range(0, len(entries) or 1, step))


def unpack(pieces: Iterable[bytes]) -> Iterator[EmbeddedPassage]:
    for piece in pieces:
        size = _ENTRY.size + _HEADER.unpack_from(piece)[0]
        for at in range(_HEADER.size, len(piece), size):
            start, stop, name = _ENTRY.unpack_from(piece, at)
            yield EmbeddedPassage(start, stop, name, piece[at + _ENTRY.size : at + size])


def embedded_passages(
    document: Document, model: str | None, vectors: Vectors | None
) -> Iterator[tuple[Place, tuple[str, ...], str, bytes | None]]:
    """Each passage with its headings, its text to embed, and its row if `vectors` has one for that text.

    Current vectors decide where the passages end, since another version of the splitter may cut elsewhere.
    """
    stored = list(unpack(vectors.pieces)) if vectors else []
    rows, stops = {each.fingerprint: each.row for each in stored}, None
    if stored and vectors and vectors.digest == document.digest:
        edges = {edge for each in stored for edge in (each.start, each.stop) if 0 < edge < len(document.text)}
        stops = [*sorted(edges), len(document.text)]
    for place, headings in passages(document, stops):
        text = _text_to_embed(document.title, headings, document.text[place.start : place.stop]) if model else ""
        yield place, headings, text, rows.get(fingerprint(model, text)) if model and rows else None


def _text_to_embed(title: str | None, headings: Sequence[str], text: str) -> str:
    """Empty for a blank passage, which needs no vector."""
    text = text.strip()
    context = [line for line in dict.fromkeys((title, *headings)) if line and not text.lstrip("# ").startswith(line)]
    return "\n".join((*context, text)).strip() if text else ""
