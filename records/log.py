"""An event's stored form: a tag of its type and version, and its own fields as JSON, deflated if long."""

from __future__ import annotations

import json
import zlib
from datetime import UTC, datetime

from . import context_events
from . import events as e
from .bounds import is_count
from .codec import dump, load
from .errors import InvalidInput
from .upgrades import fill_in, upgrade

_NOT_LOGGED = (e.Event, e.TextDelta, e.CallProgress, e.ReplyRestarted, e.UnknownEvent)
LOGGED: tuple[type[e.Event], ...] = tuple(
    kind
    for kind in (vars(e) | vars(context_events)).values()
    if isinstance(kind, type) and issubclass(kind, e.Event) and kind not in _NOT_LOGGED
)
_KINDS = {f"{kind.type}/{version}": (kind, version) for kind in LOGGED for version in range(1, kind.version + 1)}
_TAGS = {known: tag.encode() for tag, known in _KINDS.items()}
_STAMP = {"id", "job_id", "time"}
_DEFLATE_BYTES = 512
"""Memory is what limits a Redis, and most of a log is text. zlib's format never begins with `{`, as the JSON does."""


def encode(event: e.Event) -> bytes:
    tag = _TAGS[type(event), event._stored_version]  # pyright: ignore[reportPrivateUsage]
    body = dump(event, _STAMP)
    return b"%s %s" % (tag, zlib.compress(body, 1) if len(body) >= _DEFLATE_BYTES else body)


def decode(data: bytes) -> e.Event:
    tag, _, body = data.partition(b" ")
    body = body if body.startswith(b"{") else zlib.decompress(body)
    if not (known := _KINDS.get(tag.decode())):
        return e.UnknownEvent(tag=tag.decode(), data=json.loads(body))
    kind, version = known
    return fill_in(
        load(kind, body if version == kind.version else json.dumps(upgrade(kind, version, json.loads(body))))
    )


def stamp(event: e.Event, position: int, job_id: str, millis: int) -> e.Event:
    """Set the store's fields, in place: only for an event that was just decoded or committed."""
    object.__setattr__(event, "id", str(position))
    object.__setattr__(event, "job_id", job_id)
    object.__setattr__(event, "time", moment(millis))
    return event


def position_of(event_id: object) -> int:
    if is_count(event_id):
        return int(event_id)
    raise InvalidInput(f"{event_id!r:.60} is not an event id. Pass the `id` of an event.")


def moment(millis: int) -> datetime:
    return datetime.fromtimestamp(millis / 1000, UTC)
