"""How many tokens a request may take, and how many the view takes now.

There are two units. `window`, `limit` and `used` are in the provider's tokens. `room` and the caps are in estimated
tokens, as is the rest of the window policy.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from copy import copy
from typing import NamedTuple

from ...records import JobStarted, ToolSpec
from ...records.context_events import WindowCorrected
from ..log.fold import Count, Fold
from ..log.view import WorkingView, tokens_of
from ..tokens import MESSAGE_TOKENS, text_tokens, tools_tokens

MAX_REPLY_RESERVE = 16_000
MAX_RESULT_TOKENS = 20_000
MIN_RESULT_TOKENS = 150
MIN_ROOM_TOKENS = 500
FOUND_TOOLS_SHARE = 1 / 4
"""The most that found tools may take of the room for messages."""
PLAUSIBLE = (0.4, 4.0)
"""A provider's count is trusted only between these multiples of the estimate."""
READERS = ("read_file", "search_history")


class _Calibration(NamedTuple):
    """The provider's last plausible count, its ratio to the estimate, and whether an earlier count confirms it."""

    last: Count | None = None
    scale: float = 1.0
    confirmed: bool = False


class Budget:
    """The token limits of one job's requests, calibrated by the provider's counts."""

    def __init__(self, fold: Fold, working_tokens: int | None, window_tokens: int) -> None:
        self._fold = fold
        self._working_tokens = working_tokens
        self._window_tokens = window_tokens
        self._ceiling: int | None = None
        self._reply_tokens: int | None = None
        self.tools_tokens = 0
        """The schemas that every request lists."""
        self._found_tokens = 0
        self._found_at_count: tuple[Count | None, int] = (None, 0)
        self._instructions = ("", 0)
        self._cached_calibration: tuple[object, _Calibration] = (None, _Calibration())
        self.readers: tuple[str, ...] = ()
        """The bound tools that can fetch what has left the view."""

    def offer(self, tools: Sequence[ToolSpec], reply_tokens: int | None, own: Collection[str]) -> None:
        self.tools_tokens, self._reply_tokens = tools_tokens(tools), reply_tokens
        self.readers = tuple(name for name in READERS if name not in own and any(tool.name == name for tool in tools))
        self._cached_calibration = (None, _Calibration())

    def list_found(self, tokens: int) -> None:
        """Set the size of the deferred tools that have joined the tool list."""
        if (counts := self._fold.counts) and counts[-1] is not self._found_at_count[0]:
            self._found_at_count = (counts[-1], self._found_tokens)
        self._found_tokens = tokens

    @property
    def found_at_last_count(self) -> int | None:
        """The found tools' size at the provider's last count, if `list_found` has been called since."""
        count, tokens = self._found_at_count
        return tokens if self._fold.counts and self._fold.counts[-1] is count else None

    def restore_found(self, tokens: int, at_last_count: int | None) -> None:
        self._found_tokens = tokens
        if at_last_count is not None:
            self._found_at_count = (self._fold.counts[-1], at_last_count)

    @property
    def terms(self) -> tuple[int | None, ...]:
        """The inputs of `found_allowance` that do not come from the log. A snapshot is valid only for these."""
        return self._working_tokens, self._window_tokens, self._reply_tokens, self.tools_tokens

    @property
    def found_allowance(self) -> int:
        """The most tokens for found tools. Uncalibrated, so that replaying a log need not count its messages."""
        fixed = self.fixed - self._found_tokens
        limit = self._limit_in(self.window, fixed)
        return int((min(limit, self.ceiling or limit) - fixed) * FOUND_TOOLS_SHARE)

    def narrowed(self, correction: WindowCorrected) -> Budget:
        """A budget for the same view in another model's window."""
        other = copy(self)
        other._window_tokens, other._ceiling = correction.window_tokens, correction.ceiling or self._ceiling
        other._cached_calibration = (None, _Calibration())
        return other

    @property
    def ceiling(self) -> int | None:
        """A cap on a request's estimate, after a refusal that the window does not explain."""
        return self._ceiling or self._fold.ceiling

    @property
    def window(self) -> int:
        return min(self._window_tokens, self._fold.window_tokens or self._window_tokens)

    def _limit_in(self, window: int, fixed: float) -> int:
        """The most tokens that a request can take of `window`. The rest is for the reply, and for the estimate's error.

        `working_tokens` only saves money, so it is raised if the instructions and tools (`fixed`) would use it up.
        """
        working = self._working_tokens or window
        working = max(working, int(fixed) + max(working // 4, MIN_ROOM_TOKENS))
        return min(window - self._reserve(window) - window // 20, working)

    def _reserve(self, window: int) -> int:
        return min(self._reply_tokens, window // 2) if self._reply_tokens else min(window // 5, MAX_REPLY_RESERVE)

    @property
    def limit(self) -> int:
        return self._limit_in(self.window, self.scale * self.fixed)

    def reply_room(self, estimate: int) -> int:
        """The tokens that are safely left for the reply to a request of this estimated size."""
        reserve = self._reserve(self.window)
        if ceiling := self.ceiling:  # the true window is unknown, and the reply's cap may be what broke it
            return min(reserve, max(256, ceiling // 2))
        room = max(reserve, int(0.95 * self.window - 1.25 * self.scale * estimate))
        return min(room, self._reply_tokens or room)

    @property
    def fixed(self) -> int:
        """The estimate for the instructions and the tools."""
        if self._instructions[0] is not (text := self._fold.system_prompt):
            self._instructions = (text, MESSAGE_TOKENS + text_tokens(text) if text else 0)
        return self._instructions[1] + self.tools_tokens + self._found_tokens

    @property
    def capacity(self) -> int:
        """The limit on a whole request, in estimated tokens."""
        scale = self.scale
        capacity = int(self._limit_in(self.window, scale * self.fixed) / scale)
        return min(capacity, self.ceiling or capacity)

    @property
    def room(self) -> int:
        """The limit on the messages, in estimated tokens."""
        return self.capacity - self.fixed

    def room_for(self, job: JobStarted) -> int:
        """The room of a job that is about to start."""
        window, scale = (self.window, self.scale) if self._fold.same_model(job) else (self._window_tokens, 1)
        fixed = self.tools_tokens + self._found_tokens + MESSAGE_TOKENS + text_tokens(job.instructions)
        return int(self._limit_in(window, scale * fixed) / scale) - fixed

    @property
    def result_cap(self) -> int:
        """The size above which a result is offloaded. It is higher if the model has no tool to read the result back."""
        cap = min(self.room // 4, MAX_RESULT_TOKENS) if "read_file" in self.readers else self.room // 2
        return max(cap, MIN_RESULT_TOKENS)

    def used(self, view: WorkingView) -> int:
        """The provider's last count, where `view` extends that request, and an estimate of the rest."""
        count, scale, _ = self._calibration
        if count and count.view is view:
            return count.tokens + int(scale * tokens_of(view.entries[count.length :]))
        return int(scale * (self.fixed + view.tokens()))

    def fits(self, view: WorkingView) -> bool:
        """Whether the view fits, by the estimate or else by a confirmed count of the provider's."""
        if view.tokens() <= self.room:
            return True
        return self._calibration.confirmed and not self.ceiling and self.used(view) <= self.limit

    @property
    def scale(self) -> float:
        """Provider tokens per estimated token. At least 1, since the next text may be denser than the last."""
        return self._calibration.scale

    @property
    def _calibration(self) -> _Calibration:
        counts = [*self._fold.counts]
        if self._cached_calibration[0] != (inputs := (counts, self._fold.system_prompt, self._fold.window_tokens)):
            self._cached_calibration = (inputs, self._calibrate(counts))
        return self._cached_calibration[1]

    def _calibrate(self, counts: list[Count]) -> _Calibration:
        """Trust the last count if it is near the estimate, and has changed in step with the size of the requests."""
        if not counts:
            return _Calibration()
        last = counts[-1]
        fixed = self.fixed
        if last is self._found_at_count[0]:  # the counted request had another tool list
            fixed += self._found_at_count[1] - self._found_tokens
        estimate = fixed + last.view.tokens(last.length)
        ratio = last.tokens / max(estimate, 1)
        if not PLAUSIBLE[0] <= ratio <= PLAUSIBLE[1] or last.tokens > self.window:
            return _Calibration()
        for earlier in reversed(counts[:-1]):
            if grown := estimate - fixed - earlier.view.tokens(earlier.length):
                slope = (last.tokens - earlier.tokens) / grown
                moved = slope > 0.1 if earlier.view is last.view else slope != 0
                return _Calibration(last, max(ratio, 1.0), confirmed=True) if moved else _Calibration()
        return _Calibration(last)  # a single count may be a constant, so the policy does not act on it
