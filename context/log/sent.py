"""The requests that hooks changed: the difference to log for one, and the request again from that difference."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Literal

from ...records import AssistantMessage, ModelRequest, RunItem, ToolMessage, UserMessage
from ...records.request_edits import MessageRange, NewMessage, RequestEdit

Part = MessageRange | NewMessage


class SentRequests:
    """The last changed request. A hook mostly makes the same changes at each step, so an edit may refer to it."""

    def __init__(self) -> None:
        self.instructions = ""
        self.messages: tuple[RunItem, ...] = ()

    def edit(self, instructions: str, view: Sequence[RunItem], sent: ModelRequest) -> RequestEdit | None:
        """What turns the instructions and the view into `sent`, if they differ."""
        messages = None if tuple(sent.messages) == tuple(view) else self._parts(view, sent.messages)
        if sent.instructions == instructions:
            return None if messages is None else RequestEdit(messages=messages)
        if sent.instructions == self.instructions:
            return RequestEdit(same_instructions=True, messages=messages)
        return RequestEdit(instructions=sent.instructions, messages=messages)

    def _parts(self, view: Sequence[RunItem], sent: Sequence[RunItem]) -> tuple[Part, ...]:
        sources: dict[Literal["view", "previous"], Sequence[RunItem]] = {"view": view, "previous": self.messages}
        places = {name: {_key(item): index for index, item in enumerate(items)} for name, items in sources.items()}
        parts: list[Part] = []
        for item in sent:
            last = parts[-1] if parts else None
            if isinstance(last, MessageRange) and item in sources[last.source][last.stop : last.stop + 1]:
                parts[-1] = MessageRange(last.source, last.start, last.stop + 1)
                continue
            for name in ("previous", "view"):  # its ranges are the longer ones
                if (index := places[name].get(_key(item))) is not None and sources[name][index] == item:
                    parts.append(MessageRange(name, index, index + 1))
                    break
            else:
                parts.append(_stored(item))
        return tuple(parts)

    def apply(self, edit: RequestEdit, instructions: str, view: Sequence[RunItem]) -> None:
        """Take in the log's next edit, with the instructions and the view that it was made from."""
        if edit.same_instructions:
            instructions = self.instructions
        elif edit.instructions is not None:
            instructions = edit.instructions
        messages: list[RunItem] = []
        for part in [MessageRange("view", 0, len(view))] if edit.messages is None else edit.messages:
            if isinstance(part, NewMessage):
                messages.append(_message(part))
            else:
                messages += (view if part.source == "view" else self.messages)[part.start : part.stop]
        self.instructions, self.messages = instructions, tuple(messages)


def _key(item: RunItem) -> Hashable:
    """A call's arguments are a dict, so a message itself may have no hash."""
    if isinstance(item, AssistantMessage):
        return item.content, *(call.id for call in item.calls)
    return item.role, item.content, item.call_id if isinstance(item, ToolMessage) else None


def _stored(item: RunItem) -> NewMessage:
    match item:
        case UserMessage():
            return NewMessage("user", item.content, attachments=tuple(item.attachments))
        case AssistantMessage():
            return NewMessage("assistant", item.content, tuple(item.calls))
        case ToolMessage():
            return NewMessage("tool", item.content, (), item.call_id, item.name, item.is_error, tuple(item.attachments))


def _message(part: NewMessage) -> RunItem:
    match part.role:
        case "user":
            return UserMessage(part.content, attachments=part.attachments)
        case "assistant":
            return AssistantMessage(part.content, part.calls)
        case "tool":
            return ToolMessage(part.content, part.call_id, part.name, part.is_error, attachments=part.attachments)
