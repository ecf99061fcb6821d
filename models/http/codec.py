"""Encodes requests and parses responses: server-sent events, or one JSON object from a server that does not stream."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Callable
from typing import Any, Protocol

from pydantic_core import from_json, to_json

from ...records.codec import clean_text

Json = dict[str, Any]

DONE = "[DONE]"
UNSTREAMED = "[WHOLE]"
"""The `type` of the event that stands for a response that was not streamed. The response is under `body`."""

_DATA = re.compile(rb"\ndata:(.*)")
_DONE_EVENT = b'{"type":"[DONE]"}'
_PLACEHOLDER = secrets.token_hex(16)  # never sent, so no text can hold it


class Splitter(Protocol):
    """A parser that turns the bytes of one response into events."""

    def feed(self, data: bytes) -> list[Json]: ...

    def close(self) -> list[Json]: ...


class EventSplitter:
    """A parser of server-sent events."""

    def __init__(self) -> None:
        self._pending = bytearray(b"\n")
        self._streamed: bool | None = None

    def feed(self, data: bytes) -> list[Json]:
        """The events that `data` completes. Raises ValueError for one that is not JSON."""
        if self._streamed is None and (opening := data.lstrip()):
            self._streamed = not opening.startswith(b"{")
            data = opening.removeprefix(b"\xef\xbb\xbf")
        searched = len(self._pending) - 1
        self._pending += data.replace(b"\r", b"") if b"\r" in data else data
        if not self._streamed or (end := self._pending.rfind(b"\n\n", searched)) < 0:
            return []
        block = bytes(self._pending[:end])
        del self._pending[: end + 1]
        return _events(block)

    def close(self) -> list[Json]:
        if self._streamed is False:
            return [{"type": UNSTREAMED, "body": parse(bytes(self._pending))}]
        return _events(bytes(self._pending))


class Encoded:
    """Items of a list that are JSON already, with commas between them. `encode_request` splices them in."""

    def __init__(self, data: bytes = b"") -> None:
        self.data: bytes | memoryview = data

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Encoded) and self.data == other.data

    def __add__(self, items: list[Json]) -> Encoded:
        return Encoded(b",".join(filter(None, [self.data, encode(items)[1:-1]])))


def encode(data: Json | list[Json], convert: Callable[[Any], Any] = dict) -> bytes:
    """`convert` gets each value that is no JSON. By default that is a Mapping, as a tool's schema may be."""
    try:
        return to_json(data, fallback=convert)
    except ValueError:
        return clean_text(json.dumps(data, ensure_ascii=False, separators=(",", ":"), default=convert)).encode()


def encode_request(body: Json) -> bytes:
    """As `encode`, for a body that may hold one `Encoded`."""
    encoded: Encoded | None = None

    def convert(value: Any) -> Any:
        nonlocal encoded
        if not isinstance(value, Encoded):
            return dict(value)
        encoded = value
        return _PLACEHOLDER

    data = encode(body, convert)
    if encoded:
        before, _, after = data.partition(b'"%s"' % _PLACEHOLDER.encode())
        data = b"".join([before, encoded.data, after])
        encoded.data = memoryview(data)[len(before) : len(data) - len(after)]  # so that only one copy is held
    return data


def parse(data: bytes) -> Any:
    try:
        return from_json(data)
    except ValueError:
        # Slower, but it accepts half a surrogate pair, as when an emoji is split between two events.
        return json.loads(data.decode(errors="replace"))


def _events(block: bytes) -> list[Json]:
    lines: list[bytes] = _DATA.findall(block)
    if lines and lines[-1].strip() == b"[DONE]":
        lines[-1] = _DONE_EVENT
    try:
        return from_json(b"[%s]" % b",".join(lines))  # one call for all that arrived together
    except ValueError:
        events = (b"\n".join(_DATA.findall(b"\n" + event)).strip() for event in block.split(b"\n\n"))
        return [parse(_DONE_EVENT if data == b"[DONE]" else data) for data in events if data]
