"""The numbers by which a model cites the passages that its searches showed."""

from __future__ import annotations

import hashlib
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from ...records import CallFinished, Citation, ShownPassage, ToolCall

SEARCH_TOOL = "search_knowledge"
MAX_RANK = 500
MARKER_START = re.compile(r"[\[［【] ?\^?\d")
"""How a citation begins, or a document's own footnote mark."""
_INDENT = "\n  "


def indented(text: str) -> str:
    """A passage as a result shows it, so that none of its lines can pass for the heading of another."""
    return ("\n" + text).replace("\n", _INDENT)


@dataclass
class SavedPassages:
    """What a snapshot keeps of the passages: enough to number them, and none of their text."""

    last: int
    fingerprints: dict[int, str]
    with_markers: set[int]


class Passages:
    """A session's numbered passages. Safe across threads.

    Numbers run on through the session and not only the job, since a later job still sees the earlier ones' results.
    Each result records the passages that it shows, so masks, summaries and rewinds change no number.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._last = 0
        self._fingerprints: dict[int, str] = {}
        """By number, for each passage that can be cited."""
        self._numbers: dict[str, list[int]] = {}
        """By fingerprint, the numbers that have had it."""
        self._with_markers: set[int] = set()
        self._shown: dict[int, Citation] = {}
        self._earlier: Callable[[], Passages] = Passages
        """Gives the passages that were last shown before the snapshot. It may block."""
        self._staged: dict[int, Citation] | None = None

    def __bool__(self) -> bool:
        return bool(self._fingerprints)

    @property
    def last(self) -> int:
        """The highest number in use."""
        return self._last

    def apply(self, result: CallFinished, calls: Iterable[ToolCall]) -> None:
        """Take in a logged result. `calls` includes the one that it answers."""
        if result.passages is not None:
            with self._lock:
                for passage in result.passages:
                    self._add(restored(passage, result.content))
        elif result.name == SEARCH_TOOL and not result.is_error:
            self._retire(next((_ranks(call) for call in calls if call.id == result.call_id), range(0)))

    def clear(self) -> None:
        """Make the passages so far uncitable. Their numbers are not used again."""
        self._retire(list(self._fingerprints))

    def get(self, number: int) -> Citation | None:
        """May block."""
        return (self._shown.get(number) or self._earlier().get(number)) if number in self._fingerprints else None

    def with_markers(self) -> list[Citation]:
        """The passages whose own text may have something that looks like a citation. May block."""
        with self._lock:
            numbers = list(self._with_markers)
        return [passage for number in numbers if (passage := self.get(number))]

    def number(self, passage: Citation) -> Citation:
        """The passage under its number in this session: the one that it has had, or else the next."""
        with self._lock:
            wanted = _fingerprint(passage)
            if known := [each for each in self._numbers.get(wanted, ()) if self._fingerprints.get(each) == wanted]:
                return replace(passage, number=min(known))
            self._add(passage := replace(passage, number=self._last + 1))
            return passage

    def show(self, passages: Sequence[Citation]) -> list[Citation]:
        """Number the passages that the running tool will return, and keep them for `take`."""
        with self._lock:
            numbered = [self.number(passage) for passage in passages]
            self._staged = (self._staged or {}) | {passage.number: passage for passage in numbered}
            return numbered

    def take(self) -> list[Citation] | None:
        """What `show` was given since the last take. None if it was not called."""
        with self._lock:
            staged, self._staged = self._staged, None
            return None if staged is None else list(staged.values())

    def save(self) -> SavedPassages:
        return SavedPassages(self._last, self._fingerprints, self._with_markers)

    def restore(self, saved: SavedPassages, earlier: Callable[[], Passages]) -> None:
        self._last, self._with_markers, self._earlier = saved.last, saved.with_markers, earlier
        for number, fingerprint in saved.fingerprints.items():
            self._index(number, fingerprint)

    def _add(self, passage: Citation) -> None:
        self._shown[passage.number] = passage
        self._index(passage.number, _fingerprint(passage))
        if MARKER_START.search(passage.text):
            self._with_markers.add(passage.number)
        self._last = max(self._last, passage.number)

    def _index(self, number: int, fingerprint: str) -> None:
        if self._fingerprints.get(number) != fingerprint:
            self._fingerprints[number] = fingerprint
            self._numbers.setdefault(fingerprint, []).append(number)

    def _retire(self, numbers: Iterable[int]) -> None:
        with self._lock:
            for number in numbers:
                self._fingerprints.pop(number, None)
                self._shown.pop(number, None)
                self._last = max(self._last, number)


def stored(passage: Citation, content: str = "") -> ShownPassage:
    """The passage as a result records it: by its offsets in `content` if it stands there, and else with its text."""
    shown = ShownPassage(
        number=passage.number, collection=passage.collection, key=passage.key, line=passage.line, page=passage.page
    )
    start = content.find(block := indented(passage.text))
    return replace(shown, text=passage.text) if start < 0 else replace(shown, start=start, stop=start + len(block))


def restored(shown: ShownPassage, content: str) -> Citation:
    text = content[shown.start : shown.stop].replace(_INDENT, "\n")[1:] if shown.text is None else shown.text
    return Citation(
        number=shown.number, collection=shown.collection, key=shown.key, line=shown.line, page=shown.page, text=text
    )


def _fingerprint(passage: Citation) -> str:
    """A hash of the passage's place and text."""
    place = ascii((passage.collection, passage.key, passage.line, passage.page))
    return hashlib.sha256((place + passage.text).encode(errors="replace")).hexdigest()[:20]


def _ranks(call: ToolCall) -> range:
    """The numbers that a search by 0.1 may have shown. It counted from 1, and recorded no passages."""
    offset, top_k = call.arguments.get("offset", 0), call.arguments.get("top_k", 5)
    if not isinstance(offset, int) or not isinstance(top_k, int):
        return range(1, MAX_RANK + 1)
    return range(max(offset, 0) + 1, min(offset + top_k, MAX_RANK) + 1)
