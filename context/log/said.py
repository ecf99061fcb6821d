"""Everything that the user has said in a session, ranked for the time when not all of it can be quoted."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Literal

from ...records import ToolCall
from ..tokens import as_json, clip
from .tail import Tail

SHORTEST_CHARS = 400
"""A quote is never cut to less than this: half from its start, and half from its end."""
MAX_ALIKE = 3
_CALL_CHARS = 160

# English words that set a rule or lift one. They decide only which messages stay longest.
_RULE = re.compile(
    r"\b(?:never|always|(?:do|does|should|may|can) ?n[o'’]?t|can['’]t|must(?:n['’]t)?|only|avoid|prefer\w*|remember"
    r"|rules?|forbid\w*|allerg\w+|make sure|from (?:now|here) on|going forward|in (?:the )?future|whenever|every time"
    r"|at (?:most|least)|no (?:more|longer)|any ?more|after all|instead|forget|ignore)\b"
)
_NUMBER = re.compile(r"\d+")


@dataclass(frozen=True, eq=False)
class Said:
    """A prompt, a message to a running job, an answer to a question, or the reason for a denial."""

    index: int
    """The item of the history that holds it."""
    kind: Literal["prompt", "message", "answer", "denial"]
    text: str
    path: str | None = None
    """The workspace file that holds the whole text."""
    call: ToolCall | None = None
    """The call that was answered or denied."""

    @cached_property
    def label(self) -> str:
        if not self.call:
            return self.kind
        call = f"{self.call.name}({clip(as_json(self.call.arguments), _CALL_CHARS)})"
        return f"answer to {call}" if self.kind == "answer" else f"reason for denying {call}"

    def excerpt(self, chars: int) -> str:
        """The start and the end in equal parts, since an instruction comes before or after a pasted text."""
        text, half, gap = self.text, chars // 2, " [...] "
        start = text.find("\n") + 1 if self.path and not self.call else 0  # a preview's first line is Airwing's
        if len(text) - start <= chars + len(gap):
            return text[start:]
        return text[start : start + half] + gap + text[-half:]

    def is_cut(self, chars: int) -> bool:
        return bool(self.path) or self.excerpt(chars) != self.text


class Rank(IntEnum):
    """How long a message stays quoted. The highest number gives way first."""

    FIRST = 0
    RULE = 1
    REACTION = 2
    """A message to a running job, an answer, or the reason for a denial."""
    PROMPT = 3
    REPEAT = 4
    """`MAX_ALIKE` later messages differ from it only in their numbers."""


class SaidLog:
    """The user's messages in order. Each is ranked once, and only when a summary needs it."""

    def __init__(self) -> None:
        self.items = Tail[Said]()
        self.decisions: set[int] = set()
        """The indexes of the answers and denials among them. The view holds these as tool results."""
        self._ranked = 0
        self._ranks: dict[Rank, dict[int, Said]] = {rank: {} for rank in Rank}
        self._alike = defaultdict[int, deque[tuple[Rank, int]]](deque)

    def add(self, said: Said) -> None:
        self.items.append(said)
        if said.call:
            self.decisions.add(said.index)

    def ranked(self, rank: Rank) -> Iterator[Said]:
        """The messages of one rank, from the newest and the oldest in turn, so that the middle comes last."""
        for said in self.items.since(self._ranked):
            self._rank(said)
            self._ranked += 1
        members = self._ranks[rank].values()
        ends = reversed(members), iter(members)
        return (next(ends[turn % 2]) for turn in range(len(members)))

    def _rank(self, said: Said) -> None:
        if not self._ranked:
            self._ranks[Rank.FIRST][said.index] = said
            return
        text = said.excerpt(SHORTEST_CHARS).casefold()
        rank = Rank.RULE if _RULE.search(text) else Rank.PROMPT if said.kind == "prompt" else Rank.REACTION
        self._ranks[rank][said.index] = said
        alike = self._alike[hash(_NUMBER.sub("0", said.label + text))]
        alike.append((rank, said.index))
        if len(alike) > MAX_ALIKE:
            rank, index = alike.popleft()
            self._ranks[Rank.REPEAT][index] = self._ranks[rank].pop(index)
