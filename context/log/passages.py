"""The numbers by which a model cites the passages that its searches showed."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ...records import CallFinished, Citation, ShownPassage, ToolCall

SEARCH_TOOL = "search_knowledge"
MAX_RANK = 500
_INDENT = "\n  "

_Place = tuple[str | None, str, int, int | None]


def indented(text: str) -> str:
    """A passage as a result shows it, so that none of its lines can pass for the heading of another."""
    return ("\n" + text).replace("\n", _INDENT)


class Passages:
    """A session's numbered passages. Safe across threads.

    Numbers run on through the session and not only the job, since a later job still sees the earlier ones' results.
    Each result records the passages that it shows, so masks, summaries and rewinds change no number.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._last = 0
        self._shown: dict[int, tuple[ShownPassage, str]] = {}
        """By number: the passage, and the content of the result that its offsets refer to."""
        self._numbers: dict[_Place, list[int]] = {}
        self._staged: dict[int, Citation] | None = None

    def __bool__(self) -> bool:
        return bool(self._shown)

    @property
    def last(self) -> int:
        """The highest number in use."""
        return self._last

    def apply(self, result: CallFinished, calls: Iterable[ToolCall]) -> None:
        """Take in a logged result. `calls` includes the one that it answers."""
        if result.passages is not None:
            with self._lock:
                for passage in result.passages:
                    self._add(passage, result.content)
        elif result.name == SEARCH_TOOL and not result.is_error:
            self._retire(next((_ranks(call) for call in calls if call.id == result.call_id), range(0)))

    def clear(self) -> None:
        """Make the passages so far uncitable. Their numbers are not used again."""
        self._retire(list(self._shown))

    def get(self, number: int) -> Citation | None:
        if not (found := self._shown.get(number)):
            return None
        shown, content = found
        text = content[shown.start : shown.stop].replace(_INDENT, "\n")[1:] if shown.text is None else shown.text
        return Citation(
            number=number, collection=shown.collection, key=shown.key, line=shown.line, page=shown.page, text=text
        )

    def all(self) -> list[Citation]:
        with self._lock:
            return [passage for number in self._shown if (passage := self.get(number))]

    def number(self, passage: Citation) -> Citation:
        """The passage under its number in this session: the one that it has had, or else the next."""
        with self._lock:
            for number in self._numbers.get(_place(passage), ()):
                if (known := self.get(number)) and known.text == passage.text:
                    return known
            passage = replace(passage, number=self._last + 1)
            self._add(stored(passage), "")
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

    def _add(self, passage: ShownPassage, content: str) -> None:
        if passage.number not in self._shown:
            self._numbers.setdefault(_place(passage), []).append(passage.number)
        self._shown[passage.number] = passage, content
        self._last = max(self._last, passage.number)

    def _retire(self, numbers: Iterable[int]) -> None:
        with self._lock:
            for number in numbers:
                self._shown.pop(number, None)
                self._last = max(self._last, number)


def stored(passage: Citation, content: str = "") -> ShownPassage:
    """The passage as a result records it: by its offsets in `content` if it stands there, and else with its text."""
    shown = ShownPassage(
        number=passage.number, collection=passage.collection, key=passage.key, line=passage.line, page=passage.page
    )
    start = content.find(block := indented(passage.text))
    return replace(shown, text=passage.text) if start < 0 else replace(shown, start=start, stop=start + len(block))


def _place(passage: Citation | ShownPassage) -> _Place:
    return passage.collection, passage.key, passage.line, passage.page


def _ranks(call: ToolCall) -> range:
    """The numbers that a search by the first release may have shown. It counted from 1, and recorded no passages."""
    offset, top_k = call.arguments.get("offset", 0), call.arguments.get("top_k", 5)
    if not isinstance(offset, int) or not isinstance(top_k, int):
        return range(1, MAX_RANK + 1)
    return range(max(offset, 0) + 1, min(offset + top_k, MAX_RANK) + 1)
