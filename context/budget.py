"""How many tokens a request may take, and how many the view takes now.

Two units meet here. `window`, `limit` and `used` are in the provider's tokens. `room` and the caps are in those of
Airwing's estimate, which the rest of the policy counts in.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..records import ToolSpec
from .fold import Count, Fold
from .tokens import MESSAGE_TOKENS, text_tokens, tools_tokens
from .view import View, tokens_of

DEFAULT_WINDOW_TOKENS = 128_000
MAX_REPLY_RESERVE = 16_000
MAX_RESULT_TOKENS = 20_000
MIN_RESULT_TOKENS = 150
PLAUSIBLE = (0.4, 4.0)
"""A provider's count is believed only between these multiples of the estimate."""
READERS = ("read_file", "search_history")


class Budget:
    def __init__(self, fold: Fold, working_tokens: int | None, window_tokens: int) -> None:
        self._fold = fold
        self._working_tokens = working_tokens
        self._window_tokens = window_tokens
        self._reply_tokens: int | None = None
        self._tools_tokens = 0
        self._instructions = ("", 0)
        self._calibration: tuple[int, Count | None, float] = (-1, None, 1.0)
        self.readers: tuple[str, ...] = ()
        """The bound tools that can fetch what has left the view."""

    def offer(self, tools: Sequence[ToolSpec], reply_tokens: int | None) -> None:
        self._tools_tokens, self._reply_tokens = tools_tokens(tools), reply_tokens
        self.readers = tuple(name for name in READERS if any(tool.name == name for tool in tools))
        self._calibration = (-1, None, 1.0)

    @property
    def window(self) -> int:
        return min(self._window_tokens, self._fold.window_tokens or self._window_tokens)

    def limit_in(self, window: int) -> int:
        """The most that a request may take of `window`: the rest is for the reply, and for the estimate's error."""
        return window - self._reserve(window) - window // 20

    def _reserve(self, window: int) -> int:
        return min(self._reply_tokens, window // 2) if self._reply_tokens else min(window // 5, MAX_REPLY_RESERVE)

    @property
    def limit(self) -> int:
        return min(self.limit_in(self.window), self._working_tokens or self.window)

    def reply_room(self, used: int) -> int:
        reserve = self._reserve(self.window)
        if ceiling := self._fold.ceiling:  # the true window is unknown, and the reply's cap may be what broke it
            return min(reserve, max(256, ceiling // 2))
        room = max(reserve, self.window - used - used // 4 - self.window // 20)
        return min(room, self._reply_tokens or room)

    @property
    def fixed(self) -> int:
        """The estimate for the instructions and the tools."""
        if self._instructions[0] is not (text := self._fold.system_prompt):
            self._instructions = (text, MESSAGE_TOKENS + text_tokens(text) if text else 0)
        return self._instructions[1] + self._tools_tokens

    @property
    def capacity(self) -> int:
        """The estimate that a whole request may reach."""
        capacity = int(self.limit / self.scale)
        return min(capacity, self._fold.ceiling or capacity)

    @property
    def room(self) -> int:
        """The estimate that the messages may reach."""
        return self.capacity - self.fixed

    def room_under(self, instructions: str) -> int:
        """The room of a job that is about to start."""
        return int(self.limit / self.scale) - self._tools_tokens - MESSAGE_TOKENS - text_tokens(instructions)

    @property
    def result_cap(self) -> int:
        """A larger result is offloaded. Where it could not be read back, more of it may stay."""
        cap = min(self.room // 4, MAX_RESULT_TOKENS) if "read_file" in self.readers else self.room // 2
        return max(cap, MIN_RESULT_TOKENS)

    def used(self, view: View) -> int:
        """The provider's last count, where `view` extends that request, and an estimate of the rest."""
        count, scale = self._calibrate()
        if count and count.view is view:
            return count.tokens + int(scale * tokens_of(view.entries[count.length :]))
        return int(scale * (self.fixed + view.tokens()))

    def fits(self, view: View) -> bool:
        if view.tokens() <= self.room:
            return True
        under_ceiling = self._fold.ceiling is None or self.fixed + view.tokens() <= self._fold.ceiling
        return under_ceiling and self.used(view) <= self.limit and len(self._fold.counts) > 1

    @property
    def scale(self) -> float:
        """The provider's tokens for one of the estimate's. Never under 1: the next text may be denser than the last."""
        return self._calibrate()[1]

    def _calibrate(self) -> tuple[Count | None, float]:
        if self._calibration[0] != (position := self._fold.position):
            self._calibration = (position, *self._judge(list(self._fold.counts)))
        return self._calibration[1:]

    def _judge(self, counts: list[Count]) -> tuple[Count | None, float]:
        """Believe the last count if it is near the estimate, and has moved as the requests have."""
        if not counts:
            return None, 1.0
        last = counts[-1]
        estimate = self._estimate(last)
        ratio = last.tokens / max(estimate, 1)
        if not PLAUSIBLE[0] <= ratio <= PLAUSIBLE[1] or last.tokens > self.window:
            return None, 1.0
        for earlier in reversed(counts[:-1]):
            if (grown := estimate - self._estimate(earlier)) != 0:
                return (last, max(ratio, 1.0)) if (last.tokens - earlier.tokens) / grown > 0.1 else (None, 1.0)
        return last, 1.0  # one count alone may be a constant, so it rescales nothing

    def _estimate(self, count: Count) -> int:
        return self.fixed + count.view.tokens(count.length)
