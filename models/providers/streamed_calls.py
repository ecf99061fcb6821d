"""Reassembles streamed tool calls, from the many ways in which servers split, repeat and index their pieces."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from ..http.codec import Json

_PLACEHOLDER = re.compile(r'\s*+(?:\{\s*\}|null|"")?\s*+')
_NOT_SPACE = re.compile(r"\S")
_DECODER = json.JSONDecoder(strict=False)  # models often leave raw newlines in strings
_STANDARD_FIELDS = frozenset(("index", "id", "type", "function"))


@dataclass(slots=True)
class PartialCall:
    """A tool call while it arrives."""

    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list[str])
    """The fragments of the arguments' JSON."""
    extra: Json = field(default_factory=dict[str, Any])
    """The provider's own fields."""
    times_named: int = 0

    def add(self, arguments: object) -> None:
        if arguments is not None and arguments != "":  # some servers send the object in place of its JSON
            self.pieces.append(arguments if isinstance(arguments, str) else json.dumps(arguments))

    def texts(self, *, repeats: bool = False) -> list[str]:
        """The JSON of each set of arguments that the pieces hold, without placeholders and, by default, repeats."""
        if _is_json(whole := "".join(self.pieces)):
            return [whole]
        values = _split_json(whole)
        if len(values) > 1 or not _is_json(values[0]):
            # Some servers send all of the arguments so far in every piece.
            cumulative = [piece for piece in self.pieces if not _PLACEHOLDER.fullmatch(piece)]
            if len(set(cumulative)) > 1 and all(later.startswith(earlier) for earlier, later in pairwise(cumulative)):
                return cumulative[-1:]
        if len(values) > 1:
            values = [text for text in values if not _PLACEHOLDER.fullmatch(text)] or values[:1]
        return values if repeats or len(values) == 1 else list({_canonical(text): text for text in values}.values())


class ChatCallAssembler:
    """Assembles the calls of one Chat Completions reply from its deltas."""

    def __init__(self) -> None:
        self._calls: list[PartialCall] = []
        self._by_index: dict[object, PartialCall] = {}
        self._by_id: dict[str, PartialCall] = {}

    def read(self, pieces: list[Json]) -> None:
        """Read one delta's `tool_calls`."""
        named: set[int] = set()
        for piece in pieces:
            function: Json = piece.get("function") or {}
            given_id, name, arguments = piece.get("id") or "", function.get("name") or "", function.get("arguments")
            call = self._call_for_piece(piece.get("index"), given_id, name, str(arguments or ""))
            if call is None or (name and id(call) in named):
                self._calls.append(call := PartialCall())
            self._by_index[piece.get("index")] = call
            call.id = call.id or given_id
            if given_id:
                self._by_id[given_id] = call
            if name:
                call.name = name if name.startswith(call.name) else call.name + name
                call.times_named += 1
                named.add(id(call))
            call.add(arguments)
            call.extra |= {key: value for key, value in piece.items() if value and key not in _STANDARD_FIELDS}

    def calls(self) -> list[PartialCall]:
        found: list[PartialCall] = []
        for call in self._calls:
            if call.times_named > 1:  # calls of one tool may share an index and an id, or have neither
                first, *more = call.texts(repeats=not call.id)
                found += [replace(call, pieces=[first]), *(PartialCall(call.id, call.name, [text]) for text in more)]
            elif call.name or call.pieces:
                found.append(call)
        return _without_duplicates(found)

    def _call_for_piece(self, index: object, given_id: str, name: str, arguments: str) -> PartialCall | None:
        """The call that a piece belongs to, or None if it opens a new one."""
        known, opens = self._by_id.get(given_id), arguments.lstrip().startswith("{")
        if (call := self._by_index.get(index)) is None:
            # Some servers count pieces, not calls, or give an index to only the first piece.
            if name or not self._calls or (given_id and not known):
                return None
            last = known or self._calls[-1]
            return None if not known and opens and _is_json("".join(last.pieces)) else last
        if known and known.id != call.id:  # interleaved under one index
            call = known
        if not name or not call.name:
            return call
        if given_id and call.id and given_id != call.id:
            # Some give every piece a fresh id.
            return call if name == call.name and arguments and not opens else None
        return call if name == call.name or (call.id and not call.pieces) else None  # the name may come in pieces too


def _without_duplicates(calls: list[PartialCall]) -> list[PartialCall]:
    """Drop a call that came again under another index, with the same id and name and the same arguments or none."""
    if len({call.id for call in calls}) == len(calls):
        return calls
    texts = ["".join(call.texts()) for call in calls]
    filled = {(call.id, call.name) for call, text in zip(calls, texts, strict=True) if not _PLACEHOLDER.fullmatch(text)}
    kept: dict[object, PartialCall] = {}
    for at, (call, text) in enumerate(zip(calls, texts, strict=True)):
        if not call.id:
            kept[at] = call
        elif (call.id, call.name) not in filled or not _PLACEHOLDER.fullmatch(text):
            kept.setdefault((call.id, call.name, _canonical(text)), call)
    return list(kept.values())


def _split_json(text: str) -> list[str]:
    """The JSON values that stand one after another in `text`. Whatever cannot be read is the last."""
    values: list[str] = []
    at = 0
    while opening := _NOT_SPACE.search(text, at):
        start = opening.start()
        try:
            end = _DECODER.raw_decode(text, start)[1] if text.startswith(("{", "null", '""'), start) else len(text)
        except (ValueError, RecursionError):
            end = len(text)
        values.append(text[at:end])
        at = end
    return values or [text]


def _is_json(text: str) -> bool:
    try:
        _DECODER.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


def _canonical(text: str) -> str:
    """A form of the JSON that is the same for two spellings of one value."""
    try:
        return json.dumps(_DECODER.decode(text.strip() or "{}"), sort_keys=True)
    except (ValueError, RecursionError):
        return text
