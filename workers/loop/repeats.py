"""Loop detection: counts the steps in a row that bring nothing new."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ...records import CallFinished, ToolCall
from ...records.codec import digest

CYCLE_STEPS = 3
"""A step is compared with this many before it, so short cycles count as repeats too."""

_sorted_json = json.JSONEncoder(sort_keys=True).encode
_VOLATILE = re.compile(
    r"""
      \d{4}-\d\d-\d\d[T ][\d:.,]{5,20}                                      # a timestamp
    | \b\d\d?:\d\d:\d\d(?:[.,]\d{1,9})?                                     # a time of day
    | \b1\d{9}(?:\d{3}|\.\d{1,9})?\b                                        # a Unix time
    | \b[\d.,]{1,24}\ ?(?:[nµμum]?s|m?secs?|(?:milli|micro)?seconds?)\b     # a duration
    | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b                       # a UUID
    | (?<![a-z0-9])(?=[a-z]{0,63}\d)(?=\d{0,63}[a-z])[a-z0-9]{8,64}(?![a-z0-9])   # a hash or a random id
    | (?:(?<![a-z])(?:p?id|ts|took|nonce|ms)|(?-i:Id|ID|Ms)|_at|time|timestamp|elapsed|duration|latency|seconds)
      ["']?\ ?[:=\#\ ]\ ?["'\#]?[a-z_-]{0,32}\d[\w.:+-]{0,64}               # a field that is named as one of these
    """,
    re.VERBOSE | re.IGNORECASE,
)


class _Result(NamedTuple):
    """One call with its result, as steps are compared."""

    call: str
    """A hash of the call's name and arguments, and of the result's images."""
    content: str
    """The whole result's text or, if that was offloaded, its blob's name."""
    shown: str


@dataclass
class _Step:
    """The results of one step, in an order that does not depend on which came first."""

    results: list[_Result]

    @cached_property
    def calls(self) -> list[str]:
        return [result.call for result in self.results]

    @property
    def contents(self) -> list[str]:
        return [result.content for result in self.results]

    @cached_property
    def normalised(self) -> list[tuple[str, str]]:
        """The results without their timings and ids. Made only once the calls have been seen to repeat."""
        return sorted((result.call, _VOLATILE.sub("#", result.shown)) for result in self.results)


@dataclass
class Repeats:
    """How many steps in a row made the same calls as a recent step, with the same or nearly the same results."""

    exact: int = 0
    near: int = 0
    """Also counts the steps whose results differ only in timings or ids."""
    _results: list[_Result] = field(default_factory=list[_Result])
    _recent: list[_Step] = field(default_factory=list[_Step])

    def add(self, call: ToolCall, result: CallFinished, last_blob: str, images: tuple[str, ...] = ()) -> None:
        """`images` are the blobs of the result's images: a screenshot that has changed is news, whatever the text."""
        key = digest(_sorted_json([call.name, call.arguments, images]))  # the same in every process
        if result.path:  # the preview names a file of its own, which is new each time
            self._results.append(_Result(key, last_blob, result.content.replace(result.path, "")))
        else:
            self._results.append(_Result(key, result.content, result.content))

    def end_step(self) -> None:
        if not self._results:  # it only polled or slept
            return
        step, self._results = _Step(sorted(self._results)), []
        alike = [earlier for earlier in self._recent if earlier.calls == step.calls]
        exact = any(earlier.contents == step.contents for earlier in alike)
        self.exact = self.exact + 1 if exact else 0
        self.near = self.near + 1 if exact or any(earlier.normalised == step.normalised for earlier in alike) else 0
        self._recent = [*self._recent, step][-CYCLE_STEPS:]

    def reset(self) -> None:
        self.exact = self.near = 0
