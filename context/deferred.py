"""Deferred tools in a job's requests: which found ones are in the tool list, and calls made through `call_tool`.

The tool list opens the prefix that providers cache, so a search must not change it. A found schema is in the search's
result, and the model calls the tool through `call_tool`, since strict servers allow only listed names. A mask, a
summary or a rewind may remove that result, and breaks the cache itself. Only then do found tools join the list.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from ..records import AssistantMessage, Event, InvalidInput, ModelReplied, RunItem, ToolCall, ToolSpec
from ..records.bounds import MAX_TEXT_BYTES, check_json
from ..records.codec import digest
from ..records.context_events import StateChanged
from .tokens import tools_tokens

STATE_KEY = "found_tools"
"""In `Context.state`: the latest search, as `{"names": [...], "at": its place in the history}`."""
MAX_LISTED = 20
"""The most found tools in a request's tool list."""
_PROVIDER_MAX_TOOLS = 128


@dataclass
class SavedTools:
    """What a snapshot keeps of the deferred tools. Unlike the fold, it depends on the job's definition."""

    definition: str
    """A hash of the tools' names and of the limits under which the listed ones were chosen."""
    recent: dict[str, int]
    listed: list[str]
    at_last_count: int | None
    """The tokens of the listed tools at the provider's last count, if the list was chosen again since."""


class DeferredTools:
    """A job's deferred tools, and which of them the session has found or called. It follows from the log alone."""

    def __init__(self, specs: Sequence[ToolSpec], always_listed: Sequence[ToolSpec], proxy: str) -> None:
        """`proxy` is the name of `call_tool` in this job."""
        self._specs, self._proxy = {spec.name: spec for spec in specs}, proxy
        self._callable = {spec.name for spec in (*specs, *always_listed)} - {proxy}
        spare = _PROVIDER_MAX_TOOLS - len(always_listed)  # a job that starts under that limit must stay under it
        self._most = min(spare, MAX_LISTED) if spare >= 0 else MAX_LISTED
        self._recent: dict[str, int] = {}
        """The tokens of each tool that was found or called, the latest last."""

    def save(self, limits: object, listed: Iterable[ToolSpec], at_last_count: int | None) -> SavedTools:
        return SavedTools(self._definition(limits), self._recent, [spec.name for spec in listed], at_last_count)

    def restore(self, saved: SavedTools, limits: object) -> tuple[tuple[ToolSpec, ...], int] | None:
        """The listed tools and their tokens. None, with nothing changed, if the log might give others."""
        if saved.definition != self._definition(limits):
            return None
        if any(tools_tokens([self._specs[name]]) != size for name, size in saved.recent.items()):
            return None
        self._recent = saved.recent
        return tuple(self._specs[name] for name in saved.listed), sum(saved.recent[name] for name in saved.listed)

    def _definition(self, limits: object) -> str:
        return digest(ascii((sorted(self._specs), self._most, limits)))

    def apply(self, event: Event, state: Mapping[str, Any]) -> None:
        """`state` is the session's, with `event` applied."""
        if isinstance(event, ModelReplied):
            self._touch(call.name for call in event.calls)
        elif isinstance(event, StateChanged) and any(edit.path[0] == STATE_KEY for edit in event.edits):
            match state.get(STATE_KEY):  # any tool can write to the state
                case {"names": [*names]}:
                    self._touch(map(str, reversed(names)))
                case _:
                    pass

    def _touch(self, names: Iterable[str]) -> None:
        for name in names:
            if spec := self._specs.get(name):  # a deploy may have removed it
                self._recent[name] = self._recent.pop(name, 0) or tools_tokens([spec])

    def latest(self, tokens: int) -> tuple[tuple[ToolSpec, ...], int]:
        """The latest tools that fit in `tokens`, and their tokens. In order of name, so that use alone moves none."""
        names, total = list[str](), 0
        for name, size in reversed(self._recent.items()):
            if len(names) < self._most and total + size <= tokens:
                names.append(name)
                total += size
        return tuple(self._specs[name] for name in sorted(names)), total

    def unwrap(self, call: ToolCall) -> ToolCall:
        """A call through `call_tool` as a call of the tool that it names. Any other call is returned as it is."""
        rest = dict(call.arguments)
        name = rest.pop("name", None)
        if call.name != self._proxy or not isinstance(name, str) or name not in self._callable:
            return call
        try:
            # Small models put the tool's arguments beside its name.
            arguments, error = _as_object(rest["arguments"] if rest.keys() == {"arguments"} else rest), call.error
        except InvalidInput as problem:
            arguments, error = {}, call.error or str(problem)
        return replace(call, name=name, arguments=arguments, via=self._proxy, error=error)

    def as_written(self, messages: Sequence[RunItem]) -> tuple[RunItem, ...]:
        """The messages with `unwrap` undone. A model imitates its earlier calls, and a signature may cover them."""
        return tuple(
            replace(item, calls=tuple(map(self._wrap, item.calls)))
            if isinstance(item, AssistantMessage) and any(call.via for call in item.calls)
            else item
            for item in messages
        )

    def _wrap(self, call: ToolCall) -> ToolCall:
        if not call.via:
            return call
        return replace(call, name=self._proxy, arguments={"name": call.name, "arguments": call.arguments}, via="")


def record_search(state: dict[str, Any], names: Collection[str], at: int) -> None:
    """Note what a search found, best first. `at` makes it a change, even if the search before found the same."""
    state[STATE_KEY] = {"names": list(names), "at": at}


def _as_object(given: object) -> dict[str, Any]:
    """Some servers cannot write a free-form object, so its JSON as a string is taken too. Raises InvalidInput."""
    try:
        value = json.loads(given.strip() or "{}", strict=False) if isinstance(given, str) else given
    except (ValueError, RecursionError):
        value = given
    if not isinstance(value, dict | None):
        raise InvalidInput(f"`arguments` must be one JSON object of names and values, not {given!r:.200}")
    return check_json("arguments object", cast("object", value or {}), MAX_TEXT_BYTES)
