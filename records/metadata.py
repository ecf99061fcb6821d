"""A document's metadata, and the filters that select documents by it."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import cast

from .bounds import MAX_METADATA_BYTES, check_name
from .codec import clean_text
from .errors import InvalidInput

Value = str | int | float | bool
Metadata = Mapping[str, Value | Collection[Value]]
Where = Metadata
"""A document matches if, for every field, one of its values is among those given."""

MAX_FIELDS = 64
MAX_VALUES = 2_000
MAX_VALUE_CHARS = 2_048


def check_metadata(metadata: object, what: str = "metadata") -> dict[str, Value | list[Value]]:
    """A copy as JSON data. None is the same as no fields."""
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping):
        raise InvalidInput(f"The {what} must be a dict from fields to values, not {type(metadata).__name__}.")
    fields = cast("Mapping[object, object]", metadata)
    if len(fields) > MAX_FIELDS:
        raise InvalidInput(f"The {what} has {len(fields):,} fields; the limit is {MAX_FIELDS}.")
    checked: dict[str, Value | list[Value]] = {}
    room = MAX_VALUES
    for name, given in fields.items():
        field = check_name(f"name of a field in the {what}", name)
        many = isinstance(given, list | tuple | set | frozenset)
        items = cast("Collection[object]", given) if many else [given]
        if (room := room - len(items)) < 0:
            raise InvalidInput(f"The {what} is over the limit of {MAX_VALUES:,} values.")
        values = [_check_value(item, f"{field!r:.80} in the {what}") for item in items]
        if isinstance(given, set | frozenset):  # a set's order differs between processes, and so would the digest
            values.sort(key=_literal)
        checked[field] = values if many else values[0]
    if len(json.dumps(checked, ensure_ascii=False).encode()) > MAX_METADATA_BYTES:
        raise InvalidInput(f"The {what} is over the limit of {MAX_METADATA_BYTES:,} bytes.")
    return checked


def check_where(where: object, what: str = "filter") -> dict[str, list[Value]]:
    """The filter in canonical form: sorted fields, each with a sorted list of distinct values."""
    fields = check_metadata(where, what)
    return {name: [*map(json.loads, sorted({*map(_literal, _listed(fields[name]))}))] for name in sorted(fields)}


def intersect(one: Where, other: Where) -> dict[str, list[Value]]:
    """Combine two filters into one that is no wider than either. A field that both have keeps their common values."""
    fields = check_where(one)
    for name, values in check_where(other).items():
        allowed = {*map(_literal, fields.get(name, values))}
        fields[name] = [value for value in values if _literal(value) in allowed]
    return dict(sorted(fields.items()))


def tags_of(metadata: Metadata) -> set[str]:
    """One text for each pair of a field and a value. Two are equal only if the fields and the values are."""
    return {f"{json.dumps(name)}={_literal(value)}" for name, given in metadata.items() for value in _listed(given)}


@dataclass(frozen=True, slots=True)
class Filter:
    """Any number of `where`s together. A document matches if it has a tag of each clause."""

    clauses: tuple[frozenset[str], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.clauses)

    def narrowed(self, where: object) -> Filter:
        added = (frozenset(tags_of({name: values})) for name, values in check_where(where).items())
        return Filter((*self.clauses, *added))

    def matches(self, metadata: Metadata) -> bool:
        tags = tags_of(metadata) if self else set[str]()
        return not any(clause.isdisjoint(tags) for clause in self.clauses)


def _check_value(value: object, where: str) -> Value:
    if isinstance(value, str):
        if len(value) > MAX_VALUE_CHARS:
            raise InvalidInput(f"A value of {where} is over the limit of {MAX_VALUE_CHARS:,} characters.")
        if clean_text(value) != value:  # replacing it would make two different values equal
            raise InvalidInput(f"A value of {where} holds a lone surrogate, which is not text.")
    elif isinstance(value, int):
        if value.bit_length() > 128:
            raise InvalidInput(f"A number of {where} is over 128 bits long. Give it as text.")
    elif not isinstance(value, float) or not math.isfinite(value):
        raise InvalidInput(f"{where} must be text, a finite number, a boolean or a list of them, not {value!r:.60}.")
    return json.loads(json.dumps(value))  # an enum's member becomes its value


def _listed(given: Value | Collection[Value]) -> Collection[Value]:
    return [given] if isinstance(given, str | int | float) else given


def _literal(value: Value) -> str:
    """The value as JSON, in which 1.0 is 1, but neither is "1" or true."""
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)
