"""The messages that the model sees, and what a mask or a summary makes of them."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, Literal

from ...records import AssistantMessage, Attachment, RunItem, ToolCall
from ...records.context_events import ImagesMasked, Masked
from ...records.messages import names_of
from ..tokens import as_json, clip, item_tokens

Kind = Literal["prompt", "user", "notice", "summary", "reply", "result"]

_COUNT_STEP = 16
_IMAGE_STUBS = {
    "refused": "The model's provider refused to show you: {}.",
    "lost": "Can no longer be shown: {}.",
}


@dataclass(slots=True, eq=False)
class ViewEntry:
    """One item of the history, as the view shows it. Immutable: a mask makes a new one."""

    index: int
    kind: Kind
    whole: RunItem
    """What masks cut from. Once masked, a snapshot keeps only its ends: the history has all of it."""
    shown: RunItem
    path: str | None = None
    quote_chars: int = 0
    """For a summary: how many characters at its end quote the user."""
    image_stubs: str = ""
    """The end of the shown text, which names the images that were masked."""
    _tokens: int = field(default=0, init=False)

    @property
    def tokens(self) -> int:
        self._tokens = self._tokens or item_tokens(self.shown)  # on demand: most of a long log is never counted
        return self._tokens


class WorkingView:
    """The messages that the model sees. Append-only: other edits make a new view, so (view, length) is a snapshot."""

    def __init__(self, entries: Iterable[ViewEntry] = ()) -> None:
        self.entries = list(entries)
        self._counted = (0, 0)
        self._messages: tuple[RunItem, ...] = ()

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def messages(self) -> tuple[RunItem, ...]:
        known = self._messages
        self._messages = messages = known + tuple(entry.shown for entry in self.entries[len(known) :])
        return messages

    def tokens(self, stop: int | None = None) -> int:
        """The estimate for the first `stop` messages. Cached: the cost is the distance from the previous `stop`."""
        stop = len(self.entries) if stop is None else stop
        known, total = self._counted
        if stop != known:
            total += tokens_of(self.entries[known:stop]) if stop > known else -tokens_of(self.entries[stop:known])
            self._counted = (stop, total)
        return total

    async def count_in_steps(self) -> None:
        """Estimate the new messages a few at a time, so that many of them do not hold up the worker's other jobs."""
        while (stop := self._counted[0] + _COUNT_STEP) < len(self.entries):
            self.tokens(stop)
            await asyncio.sleep(0)

    def masked(self, mask: Masked, prompt: int | None) -> WorkingView:
        entries = self.entries.copy()
        entries[mask.start : mask.stop] = [masked(entry, mask, prompt) for entry in entries[mask.start : mask.stop]]
        return WorkingView(entries)

    @property
    def images(self) -> list[Attachment]:
        return [image for entry in self.entries for image in entry.shown.attachments]

    def without_images(self, mask: ImagesMasked) -> WorkingView:
        entries, numbers, first = self.entries.copy(), set(mask.images), 0
        for position, entry in enumerate(entries):
            images = dict(enumerate(entry.shown.attachments, first))
            first += len(images)
            if gone := [images.pop(number) for number in sorted(numbers & images.keys())]:
                stub = _image_stub(gone, mask)
                shown = replace(entry.shown, content=entry.shown.content + stub, attachments=tuple(images.values()))
                entries[position] = replace(entry, shown=shown, image_stubs=entry.image_stubs + stub)
        return WorkingView(entries)

    def summarised(self, stop: int, kept: Iterable[int], summary: ViewEntry) -> WorkingView:
        return WorkingView([*(self.entries[position] for position in kept), summary, *self.entries[stop:]])


def tokens_of(entries: Iterable[ViewEntry]) -> int:
    return sum(map(attrgetter("tokens"), entries))


def masked(entry: ViewEntry, mask: Masked, prompt: int | None) -> ViewEntry:
    """Apply a mask to an entry. Returns the same object if the mask does not apply or would not shorten it."""
    whole, shown = entry.whole, entry.shown
    if isinstance(whole, AssistantMessage) and isinstance(shown, AssistantMessage) and mask.what == "arguments":
        calls = tuple(_masked_call(entry, call, now, mask) for call, now in zip(whole.calls, shown.calls, strict=True))
        return entry if calls == shown.calls else replace(entry, shown=replace(shown, calls=calls))
    part = "prompt" if entry.index == prompt else {"tool": "results", "assistant": "replies"}.get(whole.role)
    if (part or "messages") != mask.what:
        return entry
    content = _stub(entry, whole.content, mask) + entry.image_stubs
    return replace(entry, shown=replace(shown, content=content)) if len(content) < len(shown.content) else entry


def _masked_call(entry: ViewEntry, call: ToolCall, shown: ToolCall, mask: Masked) -> ToolCall:
    def shortened(value: Any) -> Any:
        text = value if isinstance(value, str) else as_json(value)
        return value if (stub := _stub(entry, text, mask)) is text else stub

    arguments = {name: shortened(value) for name, value in call.arguments.items()}
    if len(as_json(arguments)) > 4 * mask.keep_chars + 400:  # very many arguments
        arguments = {"arguments": shortened(call.arguments)}
    return replace(call, arguments=arguments) if len(as_json(arguments)) < len(as_json(shown.arguments)) else shown


def _image_stub(images: list[Attachment], mask: ImagesMasked) -> str:
    hint = " See one with read_file." if mask.readable else ""
    wording = _IMAGE_STUBS.get(mask.reason) or f"Not shown, to save room: {{}}.{hint}"
    return f"\n[{wording.format(names_of(images))}]"


def _stub(entry: ViewEntry, text: str, mask: Masked) -> str:
    hint = ""
    if entry.path and "read_file" in mask.readers:
        hint = f" Read it with read_file(path={as_json(entry.path)})."
    elif "search_history" in mask.readers:
        hint = f" Read it with search_history(item={entry.index})."
    if mask.keep_chars:
        return clip(text, mask.keep_chars, f"\n[The middle was cut to save room.{hint}]\n")
    return clip(text, 0, f"[Cut to save room.{hint}]")
