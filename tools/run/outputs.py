"""Turns what a tool returned into the text that the model is shown.

A serialiser holds the GIL for the whole of a call, so a thread alone would not keep the event loop moving.
Large outputs go through in pieces.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any, cast

from pydantic import BaseModel
from pydantic_core import to_json, to_jsonable_python

from ...records.bounds import MAX_FILE_BYTES
from ...records.codec import clean_text
from .plain_data import SCALARS, Placeholder, members_of, plain
from .result_buffer import ResultBuffer
from .returned_files import OutputTooLarge

MAX_OUTPUT_BYTES = MAX_FILE_BYTES
NO_OUTPUT = "(no output)"

_PIECE = 3 << 18
_SMALL = 2_000
_BATCH_CHARS = 1 << 14
_SEQUENCES = (list, tuple, set, frozenset)
_BUILTIN = SCALARS | {*_SEQUENCES, dict}


class IteratorFailed(Exception):
    """The iterator that a tool returned raised `error`. That is the tool's failure, not the serialiser's."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error


def is_small(value: object, *, builtin: bool = False) -> bool:
    """Whether rendering takes well under a millisecond. A value weighs 1, and so do 100 characters.

    With `builtin`, the value must also be of Python's own types throughout, so that no application's code runs.
    """
    room, waiting = _SMALL, [value]
    while waiting:
        item = waiting.pop()
        if builtin and not _is_builtin(item):
            return False
        if isinstance(item, str | bytes | bytearray):
            room -= len(item) // 100
        elif type(item) in SCALARS or isinstance(item, int | float):
            continue
        elif (parts := _parts(item)) is None:
            return False  # an iterator or a table may hold any amount
        else:
            room -= len(parts)
            waiting.extend(parts if room >= 0 else ())
        if room < 0:
            return False
    return True


def _is_builtin(value: object) -> bool:
    keys = cast("Iterable[object]", value) if type(value) is dict else ()
    return type(cast("object", value)) in _BUILTIN and all(type(key) in SCALARS for key in islice(keys, _SMALL))


def _parts(value: Any) -> Any:
    if isinstance(value, _SEQUENCES):
        return cast("Any", value)
    members = vars(value) if isinstance(value, BaseModel) else members_of(value)
    return None if members is None else members.values()


class Renderer:
    """Writes one output into a buffer. An iterator is read only as fast as it is written."""

    def __init__(self, buffer: ResultBuffer) -> None:
        self._buffer = buffer
        self._bytes = 0
        self._batch: list[str] = []
        self._batch_chars = 0

    def render(self, value: object) -> str:
        """Text stays as it is, and data becomes JSON. Raises OutputTooLarge, IteratorFailed or any other error."""
        if isinstance(value, bytes | bytearray):
            value = _from_bytes(value)
        if value is None or isinstance(value, str):
            self._write_text(str.__str__(value or "") or NO_OUTPUT)  # a member of a string enum counts as its value
        elif isinstance(value, Iterator):
            with closing(self._read(cast("Iterator[Any]", value))) as items:
                self._write(_json_pieces(plain(items)))
        elif isinstance(data := plain(value), Placeholder):
            raise TypeError(f"The output is {data}.")
        else:
            self._write(_json_pieces(data))
        self._flush()
        return self._buffer.text()

    def _read(self, items: Iterator[Any]) -> Generator[Any]:
        try:
            yield from items  # which closes a generator that is left unfinished, on this thread
        except Exception as error:
            raise IteratorFailed(error) from None

    def _write_text(self, text: str) -> None:
        """Copies the text only if it has lone surrogates to replace."""
        try:
            self._count(len(text) if text.isascii() else sum(len(piece.encode()) for piece in _slices(text)))
        except UnicodeEncodeError:
            self._write(_slices(text))
        else:
            self._buffer.add(text)

    def _write(self, pieces: Iterable[str]) -> None:
        for piece in map(clean_text, pieces):
            self._buffer.check_open()
            self._count(len(piece.encode()))
            self._batch.append(piece)
            self._batch_chars += len(piece)
            if self._batch_chars >= _BATCH_CHARS:  # a string for each small value would take many times its size
                self._flush()

    def _count(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MAX_OUTPUT_BYTES:
            raise OutputTooLarge(MAX_OUTPUT_BYTES, "bytes")

    def _flush(self) -> None:
        if self._batch:
            self._buffer.add("".join(self._batch))
        self._batch, self._batch_chars = [], 0


def _slices(text: str) -> Iterator[str]:
    return (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))


def _from_bytes(data: bytes | bytearray) -> str:
    if len(data) > MAX_OUTPUT_BYTES:
        raise OutputTooLarge(MAX_OUTPUT_BYTES, "bytes")
    try:
        return data.decode()
    except UnicodeDecodeError:  # it is short, or it would have become a file
        return f"({len(data):,} bytes of binary data, in base64) {base64.b64encode(data).decode()}"


def _json_pieces(value: Any) -> Iterator[str]:
    """A large container gets a line for each member, which also suits grep and paging."""
    if is_small(value):
        yield _json(value)
    elif isinstance(value, str):
        yield '"'
        yield from (_json(piece)[1:-1] for piece in _slices(value))
        yield '"'
    elif (members := members_of(value)) is not None:
        yield "{"
        for number, (key, item) in enumerate(members.items()):
            yield (",\n" if number else "") + _json({key: 0})[1:-2]
            yield from _json_pieces(item)
        yield "}"
    elif isinstance(value, (*_SEQUENCES, Iterator)):
        yield "["
        for number, item in enumerate(cast("Iterable[Any]", value)):
            yield ",\n" if number else ""
            yield from _json_pieces(item)
        yield "]"
    else:
        yield _json(value)  # only a pydantic model's own serialiser knows what it hides


def _json(value: object) -> str:
    try:
        return to_json(value, inf_nan_mode="strings", fallback=plain).decode()
    except (ValueError, TypeError):  # lone surrogates, binary data and some of numpy, which pydantic refuses
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_encodable)


def _encodable(value: object) -> object:
    if isinstance(value, bytes | bytearray):
        return _from_bytes(value)
    if isinstance(value, BaseModel):
        return plain(value.model_dump(by_alias=True))
    return to_jsonable_python(value, fallback=plain)
