"""Checking a log from outside, so that no worker later meets an event that it cannot fold or send."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ...context.log.changes import MAX_STATE_BYTES
from ...context.log.fold import Fold
from ...context.workspace.files import MAX_VERSIONS
from ...records import (
    AssistantMessage,
    Attachment,
    CallFinished,
    Checkpointed,
    Event,
    FileWritten,
    HistoryChecked,
    HistoryImported,
    ImagesEnabled,
    ImagesMasked,
    InvalidInput,
    JobStarted,
    KnowledgeFiltered,
    Masked,
    MessageAdded,
    ModelReplied,
    Rewound,
    RunItem,
    StateChanged,
    Summarised,
    ToolMessage,
    UserMessage,
    bounds,
)
from ...records.codec import dump, load
from ...records.events import UNSTAMPED
from ...records.log import LOGGED
from ...records.metadata import check_where
from ...records.paths import check_path
from ...records.request_edits import MessageRange
from .storing import MAX_EVENTS, check_log_size, located

if TYPE_CHECKING:
    from pydantic import ValidationError

T = TypeVar("T")

MAX_EVENT_BYTES = 64 << 20
MAX_DEPTH = 2 * bounds.MAX_JSON_DEPTH
"""A record wraps its data, which may itself be as deep as the usual limit."""
MAX_FOLD_WORK = 20_000_000
"""About 20 seconds of folding. A small crafted log could otherwise take a worker hours."""
MAX_IMAGE_PIXELS = 4_000_000
_KINDS = {kind.type: kind for kind in LOGGED}
_JOB_ID = re.compile(r"[!-~]{0,256}")
_MEDIA_TYPE = re.compile(r"[ -~]{0,256}")
_LAST_TIME = datetime(9000, 1, 1, tzinfo=UTC)


def parse(kind: type[T], data: object, limit: int) -> tuple[T, int]:
    """A record from JSON data of up to `limit` bytes, and that data's size. Raises InvalidInput."""
    if bounds.too_deep(data, MAX_DEPTH):
        raise InvalidInput(f"It is nested more than {MAX_DEPTH} levels deep.")
    try:
        text = json.dumps(data, allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"It must be JSON data: {error}.") from None
    encoded = bounds.check_text("JSON", text, limit).encode()
    try:
        # Take it as it would be read back: a number that is too large for a float is stored as null.
        return load(kind, dump(load(kind, encoded))), len(encoded)
    except ValueError as error:
        first = cast("ValidationError", error).errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise InvalidInput(f"{first['msg']}, in {field!r:.80}." if field else f"{first['msg']}.") from None


class CheckedLog:
    """Takes an export's events in order, and folds each as a worker would."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.size = 0
        self._fold = Fold()
        self._work = self._versions = 0
        self._edited = 0
        """The bytes of the edits to the state since its size was last checked."""

    def add(self, given: object) -> Event:
        with located(f"events[{len(self.events)}]"):
            event = self._parse(given)
            self._check(event)
            self._work += self._work_of(event)
            _require(self._work <= MAX_FOLD_WORK, "The log has too many edits of too long a conversation to import.")
            self._apply(event)
            if self._edited > MAX_STATE_BYTES:
                self._check_state()
        self.events.append(event)
        return event

    def finish(self) -> None:
        with located(f"After events[{len(self.events) - 1}], the last"):
            self._apply(HistoryImported())
            self._check_state()
            _require(_are_todos(self._fold.state.get("todos", [])), "The todos must be a list of `item` and `done`.")

    def _parse(self, given: Any) -> Event:
        if not isinstance(given, Mapping):
            raise InvalidInput(f"An event must be an object, not {given!r:.60}.")
        data = dict(cast("Mapping[str, Any]", given))
        if not (kind := _KINDS.get(str(data.get("type")))):
            name = data.get("tag") or data.get("type")
            raise InvalidInput(f"There is no event of the type {name!r:.60}. If a newer Airwing wrote it, upgrade.")
        event, size = parse(kind, data, MAX_EVENT_BYTES)
        self.size += size
        self._edited += size if kind is StateChanged else 0
        check_log_size(len(self.events) + 1, self.size)
        if event.id != str(position := len(self.events) + 1):
            raise InvalidInput(f"Its id is {event.id!r:.40}, not '{position}'. Events are missing, or out of order.")
        if not _JOB_ID.fullmatch(event.job_id):
            raise InvalidInput(f"{event.job_id!r:.60} is not a job's id.")
        if not event.time.tzinfo or not UNSTAMPED <= event.time < _LAST_TIME:
            raise InvalidInput("Its time must have a time zone, and be from 1970 on.")
        return event

    def _check(self, event: Event) -> None:
        fold, shown = self._fold, len(self._fold.view)
        match event:
            case JobStarted() | MessageAdded():
                self._check_images(event.attachments)
            case CallFinished():
                self._check_images(event.attachments)
                _require(all(0 <= each.number < 1 << 31 for each in event.passages or ()), "A number is out of range.")
            case ModelReplied():
                _require(len({call.id for call in event.calls}) == len(event.calls), "Two of its calls have one id.")
                _require(shown or not (event.calls or event.content.strip()), "A reply comes before any prompt.")
                _require(_sent(event, fold) <= MAX_EVENTS, "Its request has too many messages.")
            case FileWritten():
                _require(check_path(event.path) == event.path, f"{event.path!r:.80} is not a path in normal form.")
                _require(_MEDIA_TYPE.fullmatch(event.media_type), f"{event.media_type!r:.60} is not a media type.")
                self._versions += 1
                _require(self._versions <= MAX_VERSIONS, f"A workspace holds up to {MAX_VERSIONS:,} versions of files.")
            case KnowledgeFiltered():
                canonical = json.dumps(check_where(event.where)) == json.dumps(event.where)
                _require(canonical, "The filter's fields and values must be sorted, and each value given once.")
            case Summarised():
                in_order = list(event.kept) == sorted({at for at in event.kept if 0 <= at < event.stop})
                _require(0 < event.stop <= shown and in_order, f"It does not fit the {shown:,} messages in the view.")
                kept = [fold.view.entries[at].whole for at in event.kept]
                _require(all(isinstance(item, UserMessage) for item in kept), "It keeps a reply or a result.")
                _require(not self._cuts_step(event.stop), "It parts a call from its result.")
            case Masked():
                _require(0 <= event.keep_chars < 1 << 31, "keep_chars is out of range.")
            case Rewound():
                _require(event.checkpoint in fold.checkpoints, f"There is no checkpoint {event.checkpoint}.")
            case Checkpointed():
                _require(fold.last_checkpoint < event.checkpoint < 1 << 31, "Checkpoints' numbers must rise.")
            case HistoryChecked():
                _require(fold.is_unchecked, "It follows no import.")
            case _:
                pass

    def _work_of(self, event: Event) -> int:
        """Roughly the microseconds that folding it takes, beyond what grows with its own size."""
        fold, shown = self._fold, len(self._fold.view)
        match event:
            case CallFinished():
                return len(event.passages or ()) * len(event.content) // 100
            case ModelReplied():
                return len(event.calls) ** 2 // 100 + ((shown + _sent(event, fold)) // 20 if event.request_edit else 0)
            case StateChanged():
                return sum(edit.op == "splice" for edit in event.edits) * (50 + self._edited // 10_000)
            case Masked():
                entries = fold.view.entries[event.start : event.stop]
                return shown // 10 + sum(_mask_work(entry.whole, event) for entry in entries)
            case Summarised():
                return shown // 10
            case Rewound():
                return shown + len(fold.said.items) + len(fold.checkpoints)
            case HistoryChecked():
                return self.size // 200 + 10 * len(fold.history)
            case ImagesMasked() | HistoryImported():
                return 5 * shown
            case _:
                return 0

    def _check_state(self) -> None:
        self._edited = 0
        bounds.check_json("session's state", self._fold.state, MAX_STATE_BYTES)

    def _cuts_step(self, stop: int) -> bool:
        entries = self._fold.view.entries
        if stop < len(entries):
            return isinstance(entries[stop].whole, ToolMessage)
        return self._fold._step is not None  # pyright: ignore[reportPrivateUsage]

    def _check_images(self, images: Collection[Attachment]) -> None:
        for image in images:
            _require(self._fold.has_images, f"It has images before any {ImagesEnabled.type} event.")
            known = 0 < image.version <= self._fold.versions_of(image.path)
            _require(known, f"It shows version {image.version} of {image.path!r:.80}, which was not written.")
            sized = min(image.width, image.height, image.page or 1) > 0 and 0 <= image.size <= bounds.MAX_FILE_BYTES
            _require(sized and image.width * image.height <= MAX_IMAGE_PIXELS, "An image's size is out of range.")

    def _apply(self, event: Event) -> None:
        try:
            self._fold.apply(event)
        except Exception as error:
            raise InvalidInput(f"It does not fit the events before it ({error!r:.100}).") from None


def _sent(reply: ModelReplied, fold: Fold) -> int:
    """At most how many messages the ranges of its request's edit stand for."""
    parts = (reply.request_edit and reply.request_edit.messages) or ()
    longest = range(max(len(fold.view), len(fold.sent.messages)))
    return sum(len(longest[part.start : part.stop]) for part in parts if isinstance(part, MessageRange))


def _mask_work(item: RunItem, mask: Masked) -> int:
    if mask.what == "arguments" and isinstance(item, AssistantMessage):
        return 5 + sum(len(json.dumps(call.arguments)) // 20 + 10 for call in item.calls)
    return 5 + min(len(item.content), mask.keep_chars) // 1_000


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise InvalidInput(problem)


def _are_todos(todos: Any) -> bool:
    return isinstance(todos, list) and all(
        isinstance(todo, dict) and {"item", "done"} <= cast("dict[str, Any]", todo).keys()
        for todo in cast("list[Any]", todos)
    )
