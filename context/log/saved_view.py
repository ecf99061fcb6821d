"""The view and the provider's counts of it, as a snapshot keeps them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, cast

from ...records import AssistantMessage, RunItem, ToolCall, ToolMessage, UserMessage
from ..tokens import as_json
from .fold import Count
from .view import Kind, ViewEntry, WorkingView


@dataclass
class SavedMessages:
    """Messages in one list for each role, which loads several times as fast as a list of a union."""

    roles: str = ""
    """The first letter of each message's role, in order."""
    user: list[UserMessage] = field(default_factory=list[UserMessage])
    assistant: list[AssistantMessage] = field(default_factory=list[AssistantMessage])
    tool: list[ToolMessage] = field(default_factory=list[ToolMessage])

    @classmethod
    def of(cls, messages: Iterable[RunItem]) -> SavedMessages:
        saved, roles = cls(), list[str]()
        for message in messages:
            roles.append(message.role[0])
            getattr(saved, message.role).append(message)
        return replace(saved, roles="".join(roles))

    def restore(self) -> list[RunItem]:
        sources = {"u": iter(self.user), "a": iter(self.assistant), "t": iter(self.tool)}
        return [next(sources[role]) for role in self.roles]


@dataclass
class SavedView:
    """A view, without the text that masks have hidden."""

    shown: SavedMessages
    entries: list[tuple[int, Kind, str | None, int, str, int]]
    """The `index`, `kind`, `path`, `quote_chars`, `image_stubs` and `tokens` of each entry."""
    masked: list[int]
    outlines: SavedMessages
    """What stands in for the whole messages at the positions in `masked`."""
    counts: list[tuple[int, int, int, int]]
    """Each count's view (0 is this one), length and tokens, and the estimate for those messages."""


class _FormerView(WorkingView):
    """A view that has since been edited. A count needs only its identity and its estimates."""

    def __init__(self) -> None:
        super().__init__()
        self.estimates: dict[int | None, int] = {}

    def tokens(self, stop: int | None = None) -> int:
        return self.estimates[stop]


def save_view(view: WorkingView, counts: Iterable[Count]) -> SavedView:
    masked = [position for position, entry in enumerate(view.entries) if entry.whole is not entry.shown]
    views = {view: 0}
    return SavedView(
        SavedMessages.of(view.messages),
        [(e.index, e.kind, e.path, e.quote_chars, e.image_stubs, e.tokens) for e in view.entries],
        masked,
        SavedMessages.of(_outline(view.entries[position]) for position in masked),
        [(views.setdefault(c.view, len(views)), c.length, c.tokens, c.view.tokens(c.length)) for c in counts],
    )


def restore_view(saved: SavedView) -> tuple[WorkingView, list[Count]]:
    view = WorkingView()
    for message, (index, kind, path, quote_chars, stubs, tokens) in zip(
        saved.shown.restore(), saved.entries, strict=True
    ):
        view.entries.append(entry := ViewEntry(index, kind, message, message, path, quote_chars, stubs))
        entry._tokens = tokens  # pyright: ignore[reportPrivateUsage]
    for position, outline in zip(saved.masked, saved.outlines.restore(), strict=True):
        view.entries[position].whole = outline
    view.tokens()  # a sum of known numbers, which need not be done in steps

    former, counts = dict[int, _FormerView](), list[Count]()
    for number, length, tokens, estimate in saved.counts:
        if number:
            former.setdefault(number, _FormerView()).estimates[length] = estimate
        counts.append(Count(former.get(number, view), length, tokens))
    return view, counts


def _outline(entry: ViewEntry) -> RunItem:
    """The whole message without the middle of its long texts.

    A mask applies only where it shortens what is shown. So no later mask uses more of either end than is shown now.
    """
    whole, shown = entry.whole, entry.shown
    whole = replace(whole, content=_ends(whole.content, len(shown.content)))
    if isinstance(whole, AssistantMessage) and isinstance(shown, AssistantMessage):
        return replace(whole, calls=tuple(map(_call_outline, whole.calls, shown.calls)), opaque=None)
    return whole


def _call_outline(whole: ToolCall, shown: ToolCall) -> ToolCall:
    return replace(whole, arguments=_ends(whole.arguments, len(as_json(shown.arguments))))


def _ends(value: Any, chars: int) -> Any:
    if isinstance(value, dict):
        return {key: _ends(item, chars) for key, item in cast("dict[str, Any]", value).items()}
    if isinstance(value, list):
        return [_ends(item, chars) for item in cast("list[Any]", value)]
    if isinstance(value, str) and len(value) > 2 * chars:
        return value[:chars] + value[len(value) - chars :]
    return value
