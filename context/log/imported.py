"""The texts of an imported history that a model can come to see, and the history with other texts in their place."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, cast

from ...records import AssistantMessage, RunItem, ToolCall, ToolMessage
from .said import SaidLog
from .tail import Tail
from .view import ViewEntry, WorkingView

Rewrite = Callable[[str], str]


def sources_of(history: Iterable[RunItem], said: SaidLog) -> dict[str, str]:
    """Each distinct text that `rewritten` can change, with its `source` for `on_input`."""
    sources: dict[str, str] = {}
    for item in history:
        source = "result" if isinstance(item, ToolMessage) else "message"
        _item(item, lambda text, source=source: sources.setdefault(text, source) and text)
    for each in said.items:
        sources.setdefault(each.text, "answer")
    return sources


def without_opaque(view: WorkingView) -> WorkingView:
    """No hook can check a provider's own parts of a reply, and malformed ones would fail every request."""

    def plain(item: RunItem) -> RunItem:
        return replace(item, opaque=None) if isinstance(item, AssistantMessage) and item.opaque else item

    def entry(old: ViewEntry) -> ViewEntry:
        whole = plain(old.whole)
        return replace(old, whole=whole, shown=whole if old.shown is old.whole else plain(old.shown))

    return WorkingView(map(entry, view.entries))


def rewritten(
    history: Iterable[RunItem], said: SaidLog, view: WorkingView, rewrite: Rewrite
) -> tuple[Tail[RunItem], SaidLog, WorkingView]:
    new_history, new_said = Tail[RunItem](), SaidLog()
    for item in history:
        new_history.append(_item(item, rewrite))
    for each in said.items:
        new_said.add(replace(each, text=rewrite(each.text), call=each.call and _call(each.call, rewrite)))
    return new_history, new_said, WorkingView(_entry(entry, rewrite) for entry in view.entries)


def _entry(entry: ViewEntry, rewrite: Rewrite) -> ViewEntry:
    """A changed entry loses its mask, which may show a part of the old text."""
    if (whole := _item(entry.whole, rewrite)) == entry.whole:
        return entry
    shown = whole
    if entry.image_stubs and not isinstance(whole, AssistantMessage):
        shown = replace(whole, content=whole.content + entry.image_stubs, attachments=entry.shown.attachments)
    return replace(entry, whole=whole, shown=shown, quote_chars=0)


def _item(item: RunItem, rewrite: Rewrite) -> RunItem:
    item = replace(item, content=rewrite(item.content))
    if isinstance(item, AssistantMessage):
        return replace(item, calls=tuple(_call(call, rewrite) for call in item.calls))
    return item


def _call(call: ToolCall, rewrite: Rewrite) -> ToolCall:
    return replace(call, arguments=_json(call.arguments, rewrite))


def _json(value: Any, rewrite: Rewrite) -> Any:
    if isinstance(value, dict):
        return {rewrite(key): _json(item, rewrite) for key, item in cast("dict[str, Any]", value).items()}
    if isinstance(value, list):
        return [_json(item, rewrite) for item in cast("list[Any]", value)]
    return rewrite(value) if isinstance(value, str) else value
