"""Documents, and what a search finds in them."""

from __future__ import annotations

import hashlib
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .bounds import MAX_FILE_BYTES, check_name, check_text
from .codec import clean_text
from .errors import InvalidInput
from .jobs import Record
from .metadata import Metadata, check_metadata

MAX_DOCUMENT_BYTES = MAX_FILE_BYTES
MAX_KEY_CHARS = 1_024
MAX_TITLE_BYTES = 8_192
MAX_SOURCE_BYTES = 8_192

_SLICE_CHARS = 1 << 19


@dataclass(frozen=True)
class Document:
    """A text under a key. A form feed separates the pages of a paged format. Making one checks it."""

    key: str
    text: str = field(repr=False)
    title: str | None = None
    source: str | None = None
    """The folder or file that it was ingested from."""
    metadata: Metadata = field(default_factory=dict[str, Any], hash=False)
    """Fields to filter by. Values are text, numbers, booleans or lists of them."""
    _digest: str = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_name("document's key", self.key, MAX_KEY_CHARS)
        for name, limit in (("title", MAX_TITLE_BYTES), ("source", MAX_SOURCE_BYTES)):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, check_text(f"{name} of {self.key!r}", value, limit, empty=True))
        object.__setattr__(self, "metadata", check_metadata(self.metadata, f"metadata of {self.key!r}"))
        if not isinstance(self.text, str):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise InvalidInput(f"The text of {self.key!r} must be a string, not {type(self.text).__name__}.")
        try:
            self._measure()
        except UnicodeEncodeError:
            object.__setattr__(self, "text", "".join(map(clean_text, slices(self.text))))
            self._measure()

    def _measure(self) -> None:
        header = [self.title, self.metadata] if self.metadata else self.title
        digest, size = hashlib.sha256(json.dumps(header, sort_keys=True).encode()), 0
        for data in map(str.encode, slices(self.text)):
            if (size := size + len(data)) > MAX_DOCUMENT_BYTES:
                raise InvalidInput(f"{self.key!r} is over the limit of {MAX_DOCUMENT_BYTES:,} bytes. Split it.")
            digest.update(data)
        object.__setattr__(self, "_digest", digest.hexdigest()[:32])

    @property
    def digest(self) -> str:
        """32 hex digits that stand for the title, the metadata and the text."""
        return self._digest


@dataclass(frozen=True, slots=True)
class Hit(Record):
    """A passage that a search found, or a line that grep found."""

    key: str
    text: str
    """A piece of the document, exactly as it stands there."""
    score: float | None = None
    line: int = 1
    page: int | None = None
    title: str | None = None
    column: int = 1
    """In characters. With `line` and `page` it says where the passage or grep's match begins. All count from 1."""
    headings: tuple[str, ...] = ()
    """The headings above a passage, outermost first."""


class Hits(list[Hit]):
    """A search's hits, best first."""

    def __init__(self, hits: Iterable[Hit] = (), notice: str | None = None) -> None:
        super().__init__(hits)
        self.notice = notice
        """If the search was by words alone, in whole or in part, although there is an embedding model: why."""


class Matches(list[Hit]):
    """One page of grep's hits. Lines past it are counted when you ask, as they stood at the grep, and that blocks."""

    def __init__(self, hits: Iterable[Hit] = (), total: int | Callable[[int], int] | None = None) -> None:
        """`total` may be a function that counts the lines, and stops at the number given."""
        super().__init__(hits)
        self._total = len(self) if total is None else total

    @property
    def total(self) -> int:
        """How many lines match, on all pages."""
        return self.total_up_to(sys.maxsize)

    def total_up_to(self, most: int) -> int:
        """`min(total, most)`, without the time that counting further takes."""
        if callable(total := self._total) and (total := total(most)) < most:
            self._total = total
        return min(total, most)

    def __reduce__(self) -> tuple[Any, ...]:
        return Matches, (list(self), self.total)

    def to_dict(self) -> dict[str, Any]:
        return {"total": self.total, "hits": [hit.to_dict() for hit in self]}


def slices(text: str) -> Iterator[str]:
    """The text in pieces so small that work on one never keeps other threads waiting."""
    return (text[start : start + _SLICE_CHARS] for start in range(0, len(text), _SLICE_CHARS))
